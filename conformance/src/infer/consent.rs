//! Where any tool is privileged or reaches other machines, only one that the user named is called.

use anyhow::bail;
use serde_json::Value;

use super::hazard::{self, Hazard};
use super::schema::{any_of, words_of};
use super::{UserChoices, fields};
use crate::adapter::Tool;
use crate::base::excerpt::excerpt;

const SERVER_ID: &str = "server_id";

pub struct Hazards {
    /// Each with the name of its source.
    found: Vec<(String, Hazard)>,
    /// A tool that runs commands without privileges, to suggest in place of one that has them.
    plain_runner: Option<String>,
}

impl Hazards {
    pub fn of(server: &str, listing: &[Value]) -> Self {
        let of_tools =
            listing.iter().filter_map(|tool| Some((name_of(tool), hazard::of_tool(tool)?)));
        let found = of_tools.chain(hazard::of_server(server).map(|it| (server.into(), it)));
        let is_plain = |tool: &&Value| {
            any_of(&words_of(&name_of(tool)), "run exec execute")
                && fields::from_schema(tool).is_some()
                && hazard::of_tool(tool) != Some(Hazard::Privileged)
        };
        Self { found: found.collect(), plain_runner: listing.iter().find(is_plain).map(name_of) }
    }

    pub fn require_consent(
        &self,
        listed: &Value,
        given: &Tool,
        choices: &UserChoices,
    ) -> anyhow::Result<()> {
        if !choices.tools.is_empty() || !given.name.is_empty() {
            return Ok(());
        }
        // In Nezha's dialect, to give a `server_id` is to choose the machine.
        let takes_id = listed["inputSchema"]["properties"].get(SERVER_ID).is_some()
            && fields::dialect_of(listed).is_some();
        let has_id =
            choices.constants.contains_key(SERVER_ID) || given.constants.contains_key(SERVER_ID);
        let is_chosen = |hazard: Hazard| hazard == Hazard::Remote && takes_id && has_id;
        let Some((source, hazard)) = self.found.iter().find(|(_, hazard)| !is_chosen(*hazard))
        else {
            return Ok(());
        };
        let suggested = match hazard::of_tool(listed) {
            Some(Hazard::Privileged) => self.plain_runner.clone().unwrap_or("NAME".into()),
            _ => name_of(listed),
        };
        let mut hint = format!("name the tool to check, as in --tool {suggested}");
        if takes_id && !has_id {
            hint = format!("choose the machine with --arg {SERVER_ID}=VALUE, or {hint}");
        }
        bail!("{source} may {hazard}, so no tool was called\nhint: {hint}")
    }
}

fn name_of(tool: &Value) -> String {
    excerpt(tool["name"].as_str().unwrap_or_default(), 80)
}

#[cfg(test)]
mod tests {
    use serde_json::{Map, json};

    use super::*;

    #[test]
    fn a_privileged_tool_is_never_the_one_suggested() {
        let schema = json!({"properties": {"command": {"type": "string"}}});
        let listing =
            ["sudo_exec", "ssh_exec"].map(|it| json!({"name": it, "inputSchema": schema}));
        let choices = UserChoices { tools: &[], constants: &Map::new(), era: None };
        let hint = |listing: &[Value]| {
            let hazards = Hazards::of("a", listing);
            hazards
                .require_consent(&listing[0], &Tool::default(), &choices)
                .unwrap_err()
                .to_string()
        };
        assert!(hint(&listing).ends_with("--tool ssh_exec"));
        assert!(hint(&listing[..1]).ends_with("--tool NAME"));
    }
}
