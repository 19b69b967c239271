//! The parts of a request that 2026-07-28 repeats in headers.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use base64::prelude::*;
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use crate::base::excerpt::excerpt;
use crate::base::sync::lock;

const MARK: &str = "x-mcp-header";

/// A header, and the pointer to the argument that it repeats.
type Mark = (HeaderName, String);

/// By tool. A run shares them, since a check calls a tool without listing it.
#[derive(Default)]
pub struct HeaderMarks(Mutex<HashMap<String, Vec<Mark>>>);

impl HeaderMarks {
    pub fn learn(&self, tools: &[Value]) {
        let marks = |tool: &Value| {
            let marks = marked_arguments(&tool["inputSchema"]).ok()?;
            Some((tool["name"].as_str()?.to_owned(), marks))
        };
        lock(&self.0).extend(tools.iter().filter_map(marks).filter(|(_, it)| !it.is_empty()));
    }

    pub(super) fn headers_for(&self, message: &Value) -> HeaderMap {
        let params = &message["params"];
        let mut headers = HeaderMap::new();
        let mut mirror = |name: HeaderName, value: Option<&Value>| {
            headers.extend(value.and_then(encode).map(|value| (name, value)));
        };
        mirror(HeaderName::from_static("mcp-method"), message.get("method"));
        mirror(HeaderName::from_static("mcp-name"), params.get("name").or(params.get("uri")));
        let tools = lock(&self.0);
        let tool = params["name"].as_str().filter(|_| message["method"] == "tools/call");
        for (name, pointer) in tool.and_then(|name| tools.get(name)).into_iter().flatten() {
            mirror(name.clone(), params["arguments"].pointer(pointer));
        }
        headers
    }
}

fn encode(value: &Value) -> Option<HeaderValue> {
    let text = match value {
        Value::String(text) => text.clone(),
        Value::Number(_) | Value::Bool(_) => value.to_string(),
        _ => return None,
    };
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    let text = if is_plain { text } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) };
    text.parse().ok()
}

/// The marks in an input schema, or why a client must reject the tool.
pub fn marked_arguments(schema: &Value) -> Result<Vec<Mark>, String> {
    let mut marks = Vec::new();
    collect(schema, Some(String::new()), &mut marks)?;
    let mut seen = HashSet::new();
    match marks.iter().find(|(name, _)| !seen.insert(name)) {
        Some((name, _)) => Err(format!("two arguments are marked as {name}")),
        None => Ok(marks),
    }
}

/// There is a `pointer` as long as only `properties` have led here.
fn collect(schema: &Value, pointer: Option<String>, marks: &mut Vec<Mark>) -> Result<(), String> {
    if let Some(mark) = schema.get(MARK) {
        let invalid = |why: &str| format!("{MARK} {} {why}", excerpt(&mark.to_string(), 80));
        let name = mark.as_str().filter(|name| !name.is_empty());
        let name = name.and_then(|name| format!("mcp-param-{name}").parse().ok());
        let name = name.ok_or_else(|| invalid("is no header name"))?;
        let pointer = pointer.clone().filter(|pointer| !pointer.is_empty());
        let pointer = pointer.ok_or_else(|| invalid("is not reached by `properties` alone"))?;
        if ["number", "object", "array"].iter().any(|kind| schema["type"] == *kind) {
            return Err(invalid("is not on a string, an integer or a boolean"));
        }
        marks.push((name, pointer));
    }
    for item in schema.as_array().into_iter().flatten() {
        collect(item, None, marks)?;
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match keyword.as_str() {
            "properties" => {
                for (name, property) in value.as_object().into_iter().flatten() {
                    let step = name.replace('~', "~0").replace('/', "~1");
                    collect(property, pointer.as_ref().map(|it| format!("{it}/{step}")), marks)?;
                }
            }
            "default" | "examples" | "const" | "enum" => {}
            _ => collect(value, None, marks)?,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_encoded_as_in_the_specifications_examples() {
        for (value, header) in [
            (json!("us-west1"), "us-west1"),
            (json!("Hello, 世界"), "=?base64?SGVsbG8sIOS4lueVjA==?="),
            (json!(" padded "), "=?base64?IHBhZGRlZCA=?="),
            (json!("line1\nline2"), "=?base64?bGluZTEKbGluZTI=?="),
            (json!("=?base64?literal?="), "=?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?="),
            (json!(-7), "-7"),
            (json!(true), "true"),
        ] {
            assert_eq!(encode(&value).unwrap(), header);
        }
    }

    #[test]
    fn nested_arguments_are_mirrored_and_absent_ones_are_not() {
        let marked = |name: &str| json!({"type": "string", MARK: name});
        let properties =
            json!({"a/b": {"properties": {"c": marked("C")}}, "d": marked("D"), "e": marked("E")});
        let marks = HeaderMarks::default();
        marks.learn(&[json!({"name": "t", "inputSchema": {"properties": properties}})]);
        let params = json!({"name": "t", "arguments": {"a/b": {"c": "x"}, "d": null}});
        let headers = marks.headers_for(&json!({"method": "tools/call", "params": params}));
        assert_eq!((headers.len(), headers["mcp-param-c"].as_bytes()), (3, &b"x"[..]));
    }

    #[test]
    fn marks_that_a_client_must_reject_are_errors() {
        for properties in [
            json!({"a": {MARK: ""}}),
            json!({"a": {MARK: "two words"}}),
            json!({"a": {MARK: "A"}, "b": {MARK: "a"}}),
            json!({"a": {MARK: "A", "type": "number"}}),
            json!({"a": {"anyOf": [{MARK: "A"}]}}),
        ] {
            assert!(marked_arguments(&json!({"properties": properties})).is_err(), "{properties}");
        }
    }
}
