//! Where any tool is privileged or reaches other machines, only one that the user named is called.

use anyhow::bail;
use serde_json::Value;

use super::hazard::{self, Hazard};
use super::{UserChoices, fields};
use crate::adapter::Tool;
use crate::base::excerpt::excerpt;

const SERVER_ID: &str = "server_id";

pub struct Hazards {
    /// Each with the name of its source.
    found: Vec<(String, Hazard)>,
    /// The tools that take a command, for the user to choose from.
    runners: String,
}

impl Hazards {
    pub fn of(server: &str, listing: &[Value]) -> Self {
        let of_tools =
            listing.iter().filter_map(|tool| Some((name_of(tool), hazard::of_tool(tool)?)));
        let found = of_tools.chain(hazard::of_server(server).map(|it| (server.into(), it)));
        let runners = listing.iter().filter(|tool| fields::from_schema(tool).is_some());
        let runners = runners.map(name_of).collect::<Vec<_>>().join(", ");
        Self { found: found.collect(), runners: excerpt(&runners, 400) }
    }

    pub fn require_consent(
        &self,
        listed: &Value,
        given: &Tool,
        choices: &UserChoices,
    ) -> anyhow::Result<()> {
        if is_given(given, choices) {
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
            Some(Hazard::Privileged) => format!("NAME (these take a command: {})", self.runners),
            _ => name_of(listed),
        };
        let mut hint = format!("name the tool to check, as in --tool {suggested}");
        if takes_id && !has_id {
            hint = format!("choose the machine with --arg {SERVER_ID}=VALUE, or {hint}");
        }
        bail!("{source} may {hazard}, so no tool was called\nhint: {hint}")
    }
}

/// The user has named the tool, on the command line or in the adapter.
pub fn is_given(entry: &Tool, choices: &UserChoices) -> bool {
    !choices.tools.is_empty() || !entry.name.is_empty()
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
        let hazards = Hazards::of("a", &listing);
        let refusal = hazards.require_consent(&listing[0], &Tool::default(), &choices).unwrap_err();
        let hint = "--tool NAME (these take a command: sudo_exec, ssh_exec)";
        assert!(refusal.to_string().ends_with(hint), "{refusal}");
    }
}
