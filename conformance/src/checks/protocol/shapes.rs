//! What each revision requires of the three results that every client needs, as JSON Schema.

use serde_json::{Value, json};

use crate::mcp::Era;

const LEGACY_REVISIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];

fn of_type(kind: &str) -> Value {
    json!({"type": kind})
}

fn list_of(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

fn object(required: &[&str], properties: Value) -> Value {
    json!({"type": "object", "required": required, "properties": properties})
}

fn strings(required: &[&str]) -> Value {
    object(required, required.iter().map(|name| (*name, of_type("string"))).collect())
}

/// Adds what every result has in the era.
fn result(era: Era, own: Value) -> Value {
    let common = match era {
        Era::Legacy => object(&[], json!({"_meta": of_type("object")})),
        Era::Modern => object(
            &["resultType"],
            json!({"_meta": of_type("object"), "resultType": {"const": "complete"}}),
        ),
    };
    json!({"allOf": [own, common]})
}

fn cacheable(era: Era, own: Value) -> Value {
    let hints = json!({
        "ttlMs": {"type": "integer", "minimum": 0},
        "cacheScope": {"enum": ["private", "public"]},
    });
    match era {
        Era::Legacy => result(era, own),
        Era::Modern => {
            json!({"allOf": [result(era, own), object(&["ttlMs", "cacheScope"], hints)]})
        }
    }
}

pub fn opening(era: Era) -> Value {
    let mut capabilities: Value =
        ["experimental", "logging", "completions", "prompts", "resources"]
            .into_iter()
            .map(|name| (name, of_type("object")))
            .collect();
    capabilities["tools"] = object(&[], json!({"listChanged": of_type("boolean")}));
    let capabilities = object(&["tools"], capabilities);
    let server = strings(&["name", "version"]);
    let mut properties = json!({"capabilities": capabilities, "instructions": of_type("string")});
    let required: &[&str] = match era {
        Era::Legacy => {
            properties["protocolVersion"] = json!({"enum": LEGACY_REVISIONS});
            properties["serverInfo"] = server;
            &["protocolVersion", "capabilities", "serverInfo"]
        }
        Era::Modern => {
            properties["supportedVersions"] = list_of(of_type("string"));
            properties["supportedVersions"]["contains"] = json!({"const": era.version()});
            properties["_meta"] =
                object(&[], json!({"io.modelcontextprotocol/serverInfo": server}));
            &["supportedVersions", "capabilities"]
        }
    };
    cacheable(era, object(required, properties))
}

/// A client refuses the whole list for one bad tool, so this holds for each.
pub fn tool_list(era: Era) -> Value {
    let mut input = object(&["type"], json!({"type": {"const": "object"}}));
    let mut output = of_type("object");
    if era == Era::Legacy {
        let properties = json!({"type": "object", "additionalProperties": of_type("object")});
        input["properties"]["properties"] = properties;
        input["properties"]["required"] = list_of(of_type("string"));
        output = input.clone();
    }
    let mut hints: Value = ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"]
        .into_iter()
        .map(|hint| (hint, of_type("boolean")))
        .collect();
    hints["title"] = of_type("string");
    let tool = json!({
        "name": of_type("string"),
        "title": of_type("string"),
        "description": of_type("string"),
        "inputSchema": input,
        "outputSchema": output,
        "annotations": object(&[], hints),
        "icons": list_of(strings(&["src"])),
        "_meta": of_type("object"),
    });
    let tools = list_of(object(&["name", "inputSchema"], tool));
    cacheable(era, object(&["tools"], json!({"tools": tools, "nextCursor": of_type("string")})))
}

pub fn call_result(era: Era, revision: &str) -> Value {
    let contents = json!({"anyOf": [strings(&["uri", "text"]), strings(&["uri", "blob"])]});
    let kinds = [
        ("text", "2024-11-05", strings(&["text"])),
        ("image", "2024-11-05", strings(&["data", "mimeType"])),
        ("resource", "2024-11-05", object(&["resource"], json!({"resource": contents}))),
        ("audio", "2025-03-26", strings(&["data", "mimeType"])),
        ("resource_link", "2025-06-18", strings(&["uri", "name"])),
    ];
    let known = || kinds.iter().filter(|(_, since, _)| *since <= revision);
    let names: Vec<&str> = known().map(|(name, ..)| *name).collect();
    let common = json!({"type": {"enum": names}, "annotations": of_type("object"), "_meta": of_type("object")});
    let by_kind = known().map(|(name, _, shape)| {
        json!({"if": object(&["type"], json!({"type": {"const": name}})), "then": shape})
    });
    let block: Vec<Value> = [object(&["type"], common)].into_iter().chain(by_kind).collect();
    let mut properties =
        json!({"content": list_of(json!({"allOf": block})), "isError": of_type("boolean")});
    if era == Era::Legacy {
        properties["structuredContent"] = of_type("object");
    }
    result(era, object(&["content"], properties))
}
