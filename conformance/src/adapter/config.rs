//! The file that `{config}` names: JSON with placeholders, or text in any format.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use shellproof_probe::{DOOR_NAME, PROBE_NAME, SOCKET_NAME};

use super::policy::{Feature, Policy};
use super::{Placeholders, fill, is_default, text_template};
use crate::base::regex;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConfigTemplate {
    /// For a server that tells the format by the name.
    #[serde(skip_serializing_if = "is_default")]
    file: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    template: Option<Value>,
    /// The server's own names for the keys inside `{before}`.
    #[serde(skip_serializing_if = "is_default")]
    rename: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    text: Option<String>,
}

impl ConfigTemplate {
    pub fn file_name(&self) -> &str {
        self.file.as_deref().unwrap_or(if self.text.is_some() { "config" } else { "config.json" })
    }

    pub fn write(&self, mut variables: Placeholders) -> anyhow::Result<String> {
        if let Some(text) = &self.text {
            return text_template::render(text, &json!(variables));
        }
        if let Some(before) = variables.get_mut("before") {
            *before = rename(before.take(), &self.rename);
        }
        Ok(format!("{:#}\n", fill(&self.json(), &variables).unwrap_or_default()))
    }

    /// Whether a placeholder, or a part of one such as `before.restart.delay`, gets into the file.
    pub fn takes(&self, name: &str, policy: &Policy) -> bool {
        let feature = Feature::of_setting(name);
        // Where only quick exits are counted, any other restores the budget with no setting.
        if feature == Some(Feature::ResetAfter) && policy.restart.quick_exit_seconds.is_some() {
            return true;
        }
        let is_undeclared = feature.is_some_and(|it| !policy.features.contains(&it));
        match (&self.text, name.split('.').next()) {
            _ if is_undeclared && (self.template.is_some() || self.text.is_some()) => false,
            (Some(text), _) => text_template::takes(text, name, policy),
            (None, whole) => whole.is_some_and(|it| self.json_has(&format!("{{{it}}}"))),
        }
    }

    /// In a text, the folder is more often the place for a socket or a log.
    pub fn names_a_root(&self) -> bool {
        self.text.is_none() && self.json_has("\"{dir}\"")
    }

    pub(super) fn validate(&self, policy: &Policy) -> anyhow::Result<()> {
        let name = self.file_name();
        ensure!(
            regex!(r"^\.?\w[\w.-]{0,60}$").is_match(name),
            "config.file: {name:.80} is not a plain name for a file, such as services.toml"
        );
        ensure!(
            ![PROBE_NAME, SOCKET_NAME, DOOR_NAME].contains(&name)
                && !regex!(r"^s\d+$").is_match(name),
            "config.file: shellproof needs the name {name} for itself"
        );
        match (&self.template, &self.text) {
            (Some(Value::String(text)), None) if text.contains("{{") || text.contains("{%") => {
                bail!("config.template is written as JSON; give a Jinja template as config.text")
            }
            (Some(_), None) => Ok(()),
            (None, Some(text)) => {
                ensure!(self.rename.is_empty(), "config.rename goes with `template`, not `text`");
                text_template::validate(text, policy)
            }
            _ => bail!("config needs either `template` or `text`"),
        }
    }

    fn json_has(&self, part: &str) -> bool {
        self.json().to_string().contains(part)
    }

    fn json(&self) -> Value {
        let connect = json!({
            "working_dir": "{dir}",
            "timeout": "{timeout}s",
            "max_output_bytes": "{max_output_bytes}",
            "env": "{env}",
        });
        let sources = json!({"shell": {"type": "shell", "connect": connect}});
        self.template.clone().unwrap_or(json!({"sources": sources, "before": "{before}"}))
    }
}

fn rename(value: Value, names: &BTreeMap<String, String>) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(|item| rename(item, names)).collect(),
        Value::Object(map) => {
            let entry =
                |(key, value)| (names.get(&key).cloned().unwrap_or(key), rename(value, names));
            map.into_iter().map(entry).collect()
        }
        other => other,
    }
}
