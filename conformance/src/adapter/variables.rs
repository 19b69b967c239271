//! What `{name}` stands for, in a launch and in a call.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::{OwnedId, Parts, Source};

/// For a launch.
pub type Placeholders = BTreeMap<String, Value>;

/// For a call. Only the methods here fill it, so that no other value can pass for an id.
#[derive(Clone, Default)]
pub struct Variables {
    ids: BTreeMap<String, OwnedId>,
    others: Placeholders,
}

impl Variables {
    pub fn of_folder(launch: &Placeholders) -> Self {
        let mut others = launch.clone();
        others.retain(|name, _| name == "dir" || name == "probe");
        Self { others, ..Self::default() }
    }

    pub fn with_id(mut self, name: &str, id: OwnedId) -> Self {
        self.set_id(name, Some(id));
        self
    }

    pub fn set_id(&mut self, name: &str, id: Option<OwnedId>) {
        match id {
            Some(id) => self.ids.insert(name.into(), id),
            None => self.ids.remove(name),
        };
    }

    pub fn id(&self, name: &str) -> Option<&OwnedId> {
        self.ids.get(name)
    }

    /// Where nothing has saved that id, the caller names the thing.
    pub fn or_chosen(self, name: &str) -> Self {
        if self.ids.contains_key(name) { self } else { self.with_id(name, OwnedId::chosen()) }
    }

    pub(super) fn set_cursors(&mut self, first: &Value) {
        self.others.extend(["cursor", "stderr_cursor"].map(|name| (name.into(), first.clone())));
    }

    pub(super) fn move_cursor(&mut self, name: &str, source: &Option<Source>, reply: &Parts) {
        let next = source.as_ref().and_then(|source| source.read(reply));
        self.others.extend(next.map(|next| (name.into(), next)));
    }

    pub fn with_input(mut self, line: &str) -> Self {
        self.others.insert("input".into(), format!("{line}\n").into());
        self.others.insert("line".into(), line.into());
        self
    }

    pub fn with_wait(mut self, length: Duration) -> Self {
        let seconds = length.as_secs_f64().ceil() as u64;
        self.others.insert("wait_seconds".into(), seconds.into());
        self.others.insert("wait_ms".into(), (seconds * 1000).into());
        self
    }

    pub fn overridden_by(mut self, other: &Self) -> Self {
        self.ids.extend(other.ids.clone());
        self.others.extend(other.others.clone());
        self
    }

    pub fn fill(&self, template: &Value) -> Option<Value> {
        let ids = self.ids.iter().map(|(name, id)| (name.clone(), id.value().clone()));
        fill(template, &self.others.clone().into_iter().chain(ids).collect())
    }
}

/// Fills `{name}` placeholders. A string that is one placeholder takes the variable's type, and
/// a key whose variable is null is left out.
pub fn fill(template: &Value, variables: &Placeholders) -> Option<Value> {
    Some(match template {
        Value::String(text) => {
            let name = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
            if let Some(value) = name.and_then(|name| variables.get(name)) {
                return (!value.is_null()).then(|| value.clone());
            }
            let mut text = text.clone();
            for (name, value) in variables {
                let placeholder = format!("{{{name}}}");
                match value {
                    Value::Null if text.contains(&placeholder) => return None,
                    Value::String(value) => text = text.replace(&placeholder, value),
                    other => text = text.replace(&placeholder, &other.to_string()),
                }
            }
            text.into()
        }
        Value::Array(items) => items.iter().filter_map(|item| fill(item, variables)).collect(),
        Value::Object(map) => map
            .iter()
            .filter_map(|(key, value)| Some((key.clone(), fill(value, variables)?)))
            .collect(),
        other => other.clone(),
    })
}
