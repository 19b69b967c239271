//! Takes a tool's reply apart into the places where a value may stand.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;

use serde_json::Value;

use crate::mcp::{Answer, Bulk};

#[derive(Clone, Default)]
pub struct Parts {
    pub is_rpc_error: bool,
    /// The server itself calls it a failure of its own.
    pub is_internal_error: bool,
    /// `isError`, or a JSON-RPC or HTTP error.
    pub is_error: bool,
    /// Every block's text, or the error's message.
    pub text: String,
    /// Each block without its text, and where in `text` that is.
    pub blocks: Vec<(Value, Range<usize>)>,
    pub structured: Option<Value>,
    embedded: OnceCell<Option<Value>>,
}

impl Parts {
    pub fn of(answer: Answer) -> Self {
        const INTERNAL_ERROR: i32 = -32603;
        let is_internal_error = match &answer {
            Answer::Error(error) => error["code"] == INTERNAL_ERROR,
            answer => matches!(answer, Answer::Status(500.., _)),
        };
        let failed = |text| Self {
            is_rpc_error: true,
            is_internal_error,
            is_error: true,
            text,
            ..Self::default()
        };
        let mut result = match answer {
            Answer::Result(result) => result,
            Answer::Error(error) => {
                let message = error["message"].as_str().unwrap_or_default();
                return failed(format!("{message}\n{}", flatten(&error["data"])).trim().into());
            }
            other => return failed(other.to_string()),
        };
        let mut take =
            |key: &str| result.get_mut(key).map(Value::take).filter(|value| !value.is_null());
        let mut parts = Self {
            is_error: take("isError") == Some(true.into()),
            structured: take("structuredContent"),
            ..Self::default()
        };
        let Some(Value::Array(blocks)) = take("content") else { return parts };
        for mut block in blocks {
            let place = if block.get("resource").is_some() { "/resource/text" } else { "/text" };
            let Some(Value::String(text)) = block.pointer_mut(place).map(Value::take) else {
                continue;
            };
            let start = if parts.blocks.is_empty() {
                parts.text = text;
                0
            } else {
                parts.text.push('\n');
                parts.text.push_str(&text);
                parts.text.len() - text.len()
            };
            parts.blocks.push((block, start..parts.text.len()));
        }
        parts
    }

    /// The result of a request that is no tool call.
    pub fn of_data(data: Value) -> Self {
        Self { text: data.to_string(), structured: Some(data), ..Self::default() }
    }

    /// A read and a status, to be shown and searched as one reply.
    pub(super) fn together(read: &Self, status: &Self) -> Self {
        let halves = [&read.structured, &status.structured].into_iter().flatten().cloned();
        let halves: Vec<Value> = halves.collect();
        Self {
            is_rpc_error: read.is_rpc_error || status.is_rpc_error,
            is_error: read.is_error || status.is_error,
            text: format!("{}\n{}", read.text, status.text),
            blocks: read.blocks.clone(),
            structured: (!halves.is_empty()).then(|| halves.into()),
            ..Self::default()
        }
    }

    /// Of a list of jobs, the object or the line that names `job`. It is empty if none does.
    pub fn entry_of(&self, job: &Value) -> Self {
        let job = plain(job);
        let in_data = |data: &Value| {
            let (pointer, _) = leaves(data).into_iter().find(|(_, leaf)| plain(leaf) == job)?;
            data.pointer(pointer.rsplit_once('/')?.0).filter(|it| it.is_object()).cloned()
        };
        if let Some(entry) = self.structured.iter().chain(self.embedded()).find_map(in_data) {
            return Self::of_data(entry);
        }
        let is_separator = |it: char| !it.is_alphanumeric() && !job.contains(it);
        let line = self.text.lines().find(|line| line.split(is_separator).any(|word| word == job));
        Self { text: line.unwrap_or_default().into(), ..Self::default() }
    }

    pub fn block(&self, name: &str) -> Option<&str> {
        let (_, range) = self.blocks.iter().find(|(block, _)| block["name"] == name)?;
        Some(&self.text[range.clone()])
    }

    /// JSON or a Python dict in the text, perhaps after a heading or inside a code fence.
    pub fn embedded(&self) -> Option<&Value> {
        let parse = |text: &str| {
            json_in(text).filter(Value::is_array).or_else(|| {
                let object = text.get(text.find('{')?..=text.rfind('}')?)?;
                json_in(object).or_else(|| json_in(&python_to_json(object)))
            })
        };
        let find = || self.blocks.iter().find_map(|(_, range)| parse(&self.text[range.clone()]));
        self.embedded.get_or_init(find).as_ref()
    }

    /// The half in which to look for output that has no place of its own.
    pub fn readable(&self) -> Cow<'_, str> {
        // Inside JSON the output is escaped, or split into an array of lines.
        let is_json = self.text.trim_start().starts_with(['{', '['])
            && self.text.trim_end().ends_with(['}', ']']);
        // Not so prose such as `[stdout] {} [exit 0]`, where the braces are the command's.
        let is_whole = |found: &&Value| found.is_array() || self.text.trim_start().starts_with('{');
        let embedded = is_json.then(|| self.embedded()).flatten().filter(is_whole);
        let document =
            embedded.or(self.structured.as_ref().filter(|it| strings(it).len() > self.text.len()));
        document.map_or(self.text.as_str().into(), |document| strings(document).into())
    }

    /// Everything that the reply says, in both halves.
    pub fn everything(&self) -> String {
        let structured = self.structured.iter().map(flatten);
        std::iter::once(self.text.clone()).chain(structured).collect::<Vec<_>>().join("\n")
    }
}

/// A string without its quotes, or any other value as JSON.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// Held to the same limit as a message.
fn json_in(text: &str) -> Option<Value> {
    if Bulk::of(text.as_bytes()).has_too_many_values() {
        return None;
    }
    serde_json::from_str(text).ok()
}

/// Every scalar in `value`, with its JSON pointer.
pub fn leaves(value: &Value) -> Vec<(String, &Value)> {
    let mut found = Vec::new();
    collect_leaves(String::new(), value, &mut found);
    found
}

fn collect_leaves<'a>(pointer: String, value: &'a Value, found: &mut Vec<(String, &'a Value)>) {
    /// Every leaf below a key repeats it, so a huge key must not be taken whole.
    const LONGEST_POINTER: usize = 256;
    let below = |key: &str| {
        let key = &key[..key.floor_char_boundary(LONGEST_POINTER)];
        let parent =
            &pointer[pointer.ceil_char_boundary(pointer.len().saturating_sub(LONGEST_POINTER))..];
        format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
    };
    match value {
        Value::Object(map) => {
            map.iter().for_each(|(key, child)| collect_leaves(below(key), child, found));
        }
        Value::Array(items) => {
            for (index, child) in items.iter().enumerate() {
                collect_leaves(below(&index.to_string()), child, found);
            }
        }
        _ => found.push((pointer, value)),
    }
}

fn strings(value: &Value) -> String {
    leaves(value).iter().filter_map(|(_, leaf)| leaf.as_str()).collect::<Vec<_>>().join("\n")
}

/// One `pointer: value` line for each value that says something.
fn flatten(value: &Value) -> String {
    let line = |(pointer, leaf): (String, &Value)| match leaf {
        Value::Null | Value::Bool(false) => None,
        Value::String(text) => (!text.is_empty()).then(|| format!("{pointer}: {text}\n")),
        other => Some(format!("{pointer}: {other}\n")),
    };
    leaves(value).into_iter().filter_map(line).collect()
}

/// Rewrites what Python's `repr` gives for dicts, lists, strings and constants.
fn python_to_json(python: &str) -> String {
    let token =
        crate::base::regex!(r#"(?s)b?'(?:[^'\\]|\\.)*'|b?"(?:[^"\\]|\\.)*"|True|False|None"#);
    let rewrite = |found: &regex::Captures| match &found[0] {
        "True" => "true".into(),
        "False" => "false".into(),
        "None" => "null".into(),
        quoted => Value::from(unquote(quoted)).to_string(),
    };
    token.replace_all(python, rewrite).into_owned()
}

fn unquote(quoted: &str) -> String {
    let is_bytes = quoted.starts_with('b');
    let quoted = quoted.trim_start_matches('b');
    let mut bytes = Vec::new();
    let mut rest = quoted[1..quoted.len() - 1].chars();
    while let Some(mut character) = rest.next() {
        if character == '\\' {
            let kind = rest.next().unwrap_or('\\');
            let mut hex = |digits| {
                let code = u32::from_str_radix(&rest.by_ref().take(digits).collect::<String>(), 16);
                code.ok().and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER)
            };
            character = match kind {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'x' => hex(2),
                'u' => hex(4),
                'U' => hex(8),
                other => other,
            };
        }
        match u8::try_from(character) {
            Ok(byte) if is_bytes => bytes.push(byte),
            _ => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_python_dict_reads_as_json() {
        let text =
            r#"Result: {'out': "it's\n\x1b True", 'raw': b'\xc3\xa9', 'ok': True, 'e': None}"#;
        let parts = Parts::of(Answer::Result(json!({"content": [{"type": "text", "text": text}]})));
        let expected = json!({"out": "it's\n\x1b True", "raw": "é", "ok": true, "e": null});
        assert_eq!(parts.embedded(), Some(&expected));
    }
}
