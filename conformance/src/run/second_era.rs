//! Whether a server that opened in the legacy era opens in the modern one too.

use std::sync::Arc;

use serde_json::Value;

use super::Subject;
use crate::adapter::Mapping;
use crate::contract::{Checked, Need, timing};
use crate::lab::Lab;
use crate::mcp::Era;

impl Subject {
    /// The checked tools as the modern era lists them. Empty if the server lacks that era.
    pub fn tools_in_second_era(&mut self) -> anyhow::Result<Vec<Mapping>> {
        if self.site.target.era == Era::Modern {
            return Ok(Vec::new());
        }
        let siblings: Arc<[Value]> = match self.list_in_modern_era()? {
            Opening::Listed(tools) => tools.into(),
            Opening::Refused => return Ok(Vec::new()),
            Opening::Unanswered => {
                let note = "server/discover got no reply, so only the legacy era is judged";
                self.survey.notes.iter_mut().take(1).for_each(|notes| notes.push(note.into()));
                return Ok(Vec::new());
            }
        };
        // That a tool is missing there is for protocol/handshake to report.
        let relisted = |tool: &Mapping| match siblings.iter().find(|it| it["name"] == tool.name) {
            Some(listed) => {
                Mapping { listing: listed.clone(), siblings: siblings.clone(), ..tool.clone() }
            }
            None => tool.clone(),
        };
        Ok(self.survey.tools.iter().map(relisted).collect())
    }

    /// On a launch of its own: a server may keep to the era of its first request.
    fn list_in_modern_era(&self) -> Checked<Opening> {
        let mut lab = Lab::new(&self.site, &Mapping::default(), &[Need::OwnServer])?;
        lab.switch_era(Era::Modern);
        // A legacy server may leave a method that it does not know unanswered.
        let opened = lab.try_to_open(self.survey.launch_time * 3 + timing::timeout_grace());
        let server = lab.unopened_server()?;
        Ok(match (server.client().inbox.inspector.agreed(), opened) {
            (Some(_), _) => Opening::Listed(server.tools().unwrap_or_default()),
            (None, Ok(false)) => Opening::Unanswered,
            (None, _) => Opening::Refused,
        })
    }
}

enum Opening {
    Listed(Vec<Value>),
    Refused,
    Unanswered,
}
