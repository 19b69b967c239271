//! The form that a revision gives each message. The types are `rust-mcp-schema`'s, which are
//! generated from the specification; here is only which one applies, and what no type can say.

use serde_json::Value;

use super::strict::{Departure, Fit, fits};
use crate::mcp::Era;

/// These share the types of the last, since each added to the one before and took nothing away.
const LEGACY_REVISIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];

/// Holds a value to the type of this name in the revision's era.
macro_rules! fit {
    ($revision:expr, $name:ident, $value:expr) => {
        match $revision.era() {
            Era::Legacy => fits::<mcp_legacy::$name>($value),
            Era::Modern => fits::<mcp_modern::$name>($value),
        }
    };
}

#[derive(Clone, Copy)]
pub struct Revision(pub &'static str);

impl Revision {
    /// The one that an opening's result agrees on, if we know it.
    pub fn agreed(era: Era, opened: &Value) -> Option<Self> {
        let name = match era {
            Era::Legacy => LEGACY_REVISIONS.into_iter().find(|it| opened["protocolVersion"] == *it),
            Era::Modern => {
                let offered = opened["supportedVersions"].as_array()?;
                Some(era.version()).filter(|ours| offered.iter().any(|it| it == ours))
            }
        };
        name.map(Self)
    }

    fn era(self) -> Era {
        if self.0 == Era::Modern.version() { Era::Modern } else { Era::Legacy }
    }

    pub fn result(self, method: &str, result: &Value) -> Fit {
        let era = self.era();
        match method {
            _ if method == era.opening().0 => self.opening(result),
            // What it asks for is judged when we answer it.
            "tools/call" if era == Era::Modern && result["resultType"] == "input_required" => {
                return fits::<mcp_modern::Result>(result);
            }
            "tools/call" => self.call_result(result),
            "tools/list" => fit!(self, ListToolsResult, result),
            _ => fit!(self, Result, result),
        }?;
        let is_complete = era == Era::Legacy || result["resultType"] == "complete";
        holds(is_complete, "resultType", "it is not \"complete\"")
    }

    pub fn error(self, error: &Value) -> Fit {
        fit!(self, RpcError, error)
    }

    /// A server's own request, or a notification.
    pub fn call(self, message: &Value) -> Fit {
        if message.get("id").is_some() {
            holds(self.era() == Era::Legacy, "", "in this revision a server sends no requests")?;
            return fits::<mcp_legacy::JsonrpcRequest>(message);
        }
        fit!(self, JsonrpcNotification, message)?;
        let params = &message["params"];
        let fit = match message["method"].as_str().unwrap_or_default() {
            "notifications/progress" => fit!(self, ProgressNotificationParams, params),
            "notifications/message" => fit!(self, LoggingMessageNotificationParams, params),
            "notifications/cancelled" => fit!(self, CancelledNotificationParams, params),
            "notifications/resources/updated" => {
                fit!(self, ResourceUpdatedNotificationParams, params)
            }
            _ => Ok(()),
        };
        within("params", fit)
    }

    fn opening(self, opened: &Value) -> Fit {
        let (fit, field, problem) = match self.era() {
            Era::Legacy => {
                (fits::<mcp_legacy::InitializeResult>(opened), "protocolVersion", "it is unknown")
            }
            Era::Modern => (
                fits::<mcp_modern::DiscoverResult>(&without_settings(opened)),
                "supportedVersions",
                "it lacks this revision",
            ),
        };
        fit?;
        holds(Self::agreed(self.era(), opened).is_some(), field, problem)
    }

    fn call_result(self, result: &Value) -> Fit {
        // One by one, since the type of the whole says only that a block is of no kind.
        for (index, block) in result["content"].as_array().into_iter().flatten().enumerate() {
            within(&format!("content[{index}]"), self.block(block))?;
        }
        fit!(self, CallToolResult, result)
    }

    fn block(self, block: &Value) -> Fit {
        let priority = block["annotations"]["priority"].as_f64().unwrap_or_default();
        holds((0.0..=1.0).contains(&priority), "annotations.priority", "it is not from 0 to 1")?;
        match block["type"].as_str().unwrap_or_default() {
            "text" => fit!(self, TextContent, block),
            "image" => fit!(self, ImageContent, block),
            "audio" if self.0 >= "2025-03-26" => fit!(self, AudioContent, block),
            "resource_link" if self.0 >= "2025-06-18" => fit!(self, ResourceLink, block),
            "resource" => {
                let contents = &block["resource"];
                let fit = fit!(self, BlobResourceContents, contents)
                    .or_else(|_| fit!(self, TextResourceContents, contents));
                within("resource", fit).and_then(|()| fit!(self, EmbeddedResource, block))
            }
            _ => holds(false, "type", "it names no kind of content that this revision has"),
        }
    }
}

/// A capability's settings may be any JSON. The generated schema, unlike the specification that it
/// comes from, refuses null and fractions there.
fn without_settings(opened: &Value) -> Value {
    let mut opened = opened.clone();
    let capabilities = opened.get_mut("capabilities").and_then(Value::as_object_mut);
    for (name, capability) in capabilities.into_iter().flatten() {
        match (name.as_str(), capability) {
            ("logging" | "completions", Value::Object(settings)) => settings.clear(),
            ("experimental" | "extensions", Value::Object(each)) => {
                each.values_mut().filter_map(Value::as_object_mut).for_each(|it| it.clear());
            }
            _ => {}
        }
    }
    opened
}

fn holds(condition: bool, path: &str, problem: &str) -> Fit {
    if condition { Ok(()) } else { Err(Departure { path: path.into(), problem: problem.into() }) }
}

fn within(outer: &str, fit: Fit) -> Fit {
    fit.map_err(|Departure { path, problem }| Departure {
        path: if path.is_empty() { outer.into() } else { format!("{outer}.{path}") },
        problem,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const LEGACY: Revision = Revision("2025-11-25");
    const MODERN: Revision = Revision("2026-07-28");

    fn place(fit: Fit) -> Option<String> {
        fit.err().map(|departure| departure.path)
    }

    #[test]
    fn what_serde_would_let_through_is_refused_at_its_place() {
        let text = |field: &str, value: Value| json!({"content": [{"type": "text", "text": "", field: value}]});
        for (result, path) in [
            (json!({"content": [], "isError": null}), "isError"),
            (json!({"content": [], "_meta": null}), "_meta"),
            (json!({"content": [], "structuredContent": []}), "structuredContent"),
            (text("annotations", json!([])), "content[0].annotations"),
            (text("annotations", json!(null)), "content[0].annotations"),
            (
                text("annotations", json!({"audience": [{"user": null}]})),
                "content[0].annotations.audience[0]",
            ),
            (json!({"content": [{"type": "resource", "resource": []}]}), "content[0].resource"),
            (text("annotations", json!({"priority": 5})), "content[0].annotations.priority"),
            (json!([[]]), ""),
        ] {
            assert_eq!(place(LEGACY.result("tools/call", &result)).unwrap(), path, "{result}");
        }
    }

    #[test]
    fn what_the_specification_leaves_open_is_taken() {
        let result = json!({"content": [], "own": null, "structuredContent": {"code": null}});
        assert_eq!(place(LEGACY.result("tools/call", &result)), None);
        let result = json!({"resultType": "complete", "content": [], "structuredContent": null});
        assert_eq!(place(MODERN.result("tools/call", &result)), None);
        let opened = json!({
            "resultType": "complete", "ttlMs": 60.0, "cacheScope": "public",
            "supportedVersions": ["2025-11-25", "2026-07-28"],
            "capabilities": {"extensions": {"a/b": {"share": 0.5, "limit": null}}},
        });
        assert_eq!(place(MODERN.result("server/discover", &opened)), None);
        assert_eq!(place(LEGACY.error(&json!({"code": 0, "message": "", "data": null}))), None);
        assert_eq!(place(MODERN.call(&json!({"jsonrpc": "2.0", "method": "acme/tick"}))), None);
    }

    #[test]
    fn each_revision_has_its_own_kinds_of_content_and_message() {
        let link = json!({"content": [{"type": "resource_link", "uri": "a:b", "name": "b"}]});
        let takes_links = |name| Revision(name).result("tools/call", &link).is_ok();
        assert_eq!(LEGACY_REVISIONS.map(takes_links), [false, false, true, true]);
        let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"});
        assert_eq!([LEGACY, MODERN].map(|it| it.call(&ping).is_ok()), [true, false]);
    }
}
