//! Where any tool is privileged or reaches other machines, only one that the user named is called.

use anyhow::bail;
use serde_json::Value;

use super::hazard::{self, Hazard};
use super::{UserChoices, fields};
use crate::adapter::Tool;
use crate::base::excerpt::excerpt;

const SERVER_ID: &str = "server_id";

/// A server's hazards, each with the name of its source.
pub struct Hazards(Vec<(String, Hazard)>);

impl Hazards {
    pub fn of(server: &str, listing: &[Value]) -> Self {
        let of_tools =
            listing.iter().filter_map(|tool| Some((name_of(tool), hazard::of_tool(tool)?)));
        Self(of_tools.chain(hazard::of_server(server).map(|it| (server.into(), it))).collect())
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
        let Some((source, hazard)) = self.0.iter().find(|(_, hazard)| !is_chosen(*hazard)) else {
            return Ok(());
        };
        let mut hint = format!("name the tool to check, as in --tool {}", name_of(listed));
        if takes_id && !has_id {
            hint = format!("choose the machine with --arg {SERVER_ID}=VALUE, or {hint}");
        }
        bail!("{source} may {hazard}, so no tool was called\nhint: {hint}")
    }
}

fn name_of(tool: &Value) -> String {
    excerpt(tool["name"].as_str().unwrap_or_default(), 80)
}
