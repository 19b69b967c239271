//! A source's `tools` block, which renames and filters its tools.

use anyhow::ensure;
use regex_lite::Regex;
use serde::Deserialize;
use shellproof_config::ToolName;

use super::{Unknown, Warnings};

#[derive(Default, Deserialize)]
pub struct Block {
    prefix: Option<String>,
    remove: Option<Vec<String>>,
    enable_only: Option<Vec<String>>,
    read_only: Option<bool>,
    #[serde(flatten)]
    unknown: Unknown,
}

pub struct ToolRules {
    pub prefix: String,
    pub hidden: Vec<ToolName>,
}

impl Block {
    pub(super) fn compile(self, warnings: &mut Warnings) -> anyhow::Result<ToolRules> {
        warnings.ignore("tools.", &self.unknown);
        let prefix = self.prefix.unwrap_or_default();
        let remove = patterns(self.remove, warnings)?;
        let enable_only = patterns(self.enable_only, warnings)?;
        let is_hidden = |tool: &ToolName| {
            let name = format!("{prefix}{}", tool.as_str());
            let matches = |patterns: &[Regex]| patterns.iter().any(|it| it.is_match(&name));
            matches(&remove) || !(enable_only.is_empty() || matches(&enable_only))
        };
        let mut hidden = vec![ToolName::Exec, ToolName::RunCommand, ToolName::Job];
        // `run_command` is Go's only tool. Whoever hides it wants no other to run commands.
        if self.read_only == Some(true) || is_hidden(&ToolName::RunCommand) {
            warnings.add("tools: this block leaves no tool to serve".into());
        } else {
            hidden.retain(is_hidden);
        }
        Ok(ToolRules { prefix, hidden })
    }
}

/// Go skips a pattern that is not valid.
fn patterns(texts: Option<Vec<String>>, warnings: &mut Warnings) -> anyhow::Result<Vec<Regex>> {
    let mut patterns = Vec::new();
    for text in texts.unwrap_or_default() {
        match Regex::new(&text) {
            Ok(pattern) => patterns.push(pattern),
            Err(error) => {
                // Skipping one that Go accepts could serve a tool that it hides.
                let is_gos_own = [r"\p", r"\P", r"\Q", r"\C"].iter().any(|it| text.contains(it));
                ensure!(!is_gos_own, "the pattern {text:?} is not supported: {error}");
                warnings.add(format!("tools: the pattern {text:?} is ignored: {error}"));
            }
        }
    }
    Ok(patterns)
}
