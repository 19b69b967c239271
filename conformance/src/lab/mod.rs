//! A check's workbench: its own server, scratch folder and witness.
//!
//! `server` launches and opens, `calls` runs probes through the tool, `observe` judges what the
//! witness saw, and `property` generates inputs.

mod calls;
mod observe;
mod property;
mod server;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

pub use self::calls::{Call, ONE_AT_A_TIME, Running, Sent, refusal};
pub use self::property::Generation;
pub use self::server::{Server, run_setup};
use crate::adapter::{Form, Mapping, fill};
use crate::bell::Bell;
use crate::probe::{PROBE_NAME, Script, Step};
use crate::scratch::{Folder, text_of};
use crate::target::{Settings, Target};
use crate::timing;
use crate::verdict::{Checked, skip};
use crate::witness::Witness;

// Fields drop in this order: the probes end before their server, and the folder goes last.
pub struct Lab<'a> {
    pub witness: Witness,
    server: Option<Server>,
    pub folder: Folder,
    pub target: &'a Target,
    pub tool: Mapping,
    /// Takes effect at the next launch.
    pub settings: Settings,
    pub bell: Bell,
    pub generation: Generation,
    /// Set while shrinking, when a hint of failure is enough.
    hurried: bool,
    scripts: usize,
    /// What the last server left to show, once it has gone.
    last_evidence: Evidence,
    /// Something that the report should say although the check passed.
    pub note: Option<String>,
}

#[derive(Clone, Default)]
pub struct Evidence {
    pub exchange: Vec<String>,
    pub stderr: String,
}

impl<'a> Lab<'a> {
    pub fn new(target: &'a Target, tool: &Mapping) -> Checked<Self> {
        let (folder, bell) = (target.scratch.folder()?, Bell::default());
        Ok(Self {
            witness: Witness::listen(&folder.dir, bell.clone())?,
            server: None,
            folder,
            target,
            tool: tool.clone(),
            settings: Settings::default(),
            bell,
            generation: Generation::default(),
            hurried: false,
            scripts: 0,
            last_evidence: Evidence::default(),
            note: None,
        })
    }

    pub fn evidence(&self) -> Evidence {
        self.server.as_ref().map_or_else(|| self.last_evidence.clone(), Server::evidence)
    }

    /// Saves `steps` for the probe, and returns the argument that names them.
    pub fn script(&mut self, steps: &[Step]) -> Checked<String> {
        self.scripts += 1;
        let name = format!("s{}", self.scripts);
        let script = Script {
            lifetime: timing::probe_lifetime().max(timing::LONGEST_DEFAULT_TIMEOUT * 2),
            steps: steps.to_vec(),
        };
        let json = serde_json::to_vec(&script).map_err(std::io::Error::from)?;
        self.folder.write(&name, &json)?;
        Ok(name)
    }

    /// The probe as a command names it.
    pub fn probe(&self) -> String {
        if self.tool.arguments.probe_by_name {
            PROBE_NAME.into()
        } else {
            text_of(&self.folder.probe())
        }
    }

    /// What a server may echo without meaning anything by it.
    pub fn own_words(&self) -> String {
        text_of(&self.folder.outer)
    }

    /// The placeholders that stand for this check's folder.
    pub fn variables(&self) -> BTreeMap<String, Value> {
        let dir = self.settings.dir.clone().unwrap_or_else(|| text_of(&self.folder.dir));
        BTreeMap::from([
            ("dir".into(), dir.into()),
            ("probe".into(), text_of(&self.folder.probe()).into()),
        ])
    }

    pub fn can_time_out(&self) -> bool {
        self.tool.arguments.timeout.is_some() || self.target.can_set("timeout")
    }

    /// Arranges for a timeout of about `wanted`, and returns the one that calls should ask for.
    pub fn timeout(&mut self, wanted: Duration) -> Checked<Duration> {
        let timeout = self.tool.nearest_timeout(wanted);
        if !self.can_time_out() {
            return skip(
                "no way to set a timeout: no such argument, and no {timeout} or {config} at launch",
            );
        }
        if self.tool.arguments.timeout.is_none() && self.settings.timeout != Some(timeout) {
            self.settings.timeout = Some(timeout);
            self.dismiss();
        }
        Ok(timeout)
    }

    pub fn short_timeout(&mut self) -> Checked<Duration> {
        self.timeout(timing::short_timeout())
    }

    /// For a check that will want a short timeout later, from the same server.
    pub fn short_timeout_at_launch(&mut self) {
        let _ = self.short_timeout();
    }

    pub fn can_set_cap(&self) -> bool {
        self.tool.arguments.cap.is_some() || self.target.can_set("max_output_bytes")
    }

    /// Arranges for a cap of about `wanted` if one can be set, and returns the cap in force.
    pub fn cap(&mut self, wanted: usize) -> Option<usize> {
        let limits = &self.tool.limits;
        if !self.can_set_cap() {
            return limits.default_cap.or(limits.observed_cap);
        }
        let cap = wanted.min(limits.max_cap.unwrap_or(usize::MAX)).max(limits.min_cap.unwrap_or(1));
        if self.tool.arguments.cap.is_none() && self.settings.cap != Some(cap) {
            self.settings.cap = Some(cap);
            self.dismiss();
        }
        Some(cap)
    }

    /// Skips unless the tool has the argument that `field` picks.
    pub fn needs(
        &self,
        what: &str,
        field: fn(&crate::adapter::Arguments) -> &Option<String>,
    ) -> Checked {
        match field(&self.tool.arguments) {
            Some(_) => Ok(()),
            None => skip(format!("the tool has no {what} argument")),
        }
    }

    pub fn needs_stdin(&self) -> Checked {
        self.needs("stdin", |arguments| &arguments.stdin)
    }

    pub fn needs_argv(&self) -> Checked {
        match self.tool.arguments.form {
            Form::Argv | Form::Program => Ok(()),
            Form::Shell | Form::Words => {
                skip("the tool takes a command line, not an argument list")
            }
        }
    }

    pub fn needs_launch(&self) -> Checked {
        if self.target.launches() {
            Ok(())
        } else {
            skip("needs a server that shellproof launches")
        }
    }

    pub fn needs_stdio(&self) -> Checked {
        if self.target.url.is_none() { Ok(()) } else { skip("only makes sense on stdio") }
    }

    /// A folder where commands may start: the root, or else one that the server accepts.
    pub fn needs_directory(&mut self) -> Checked<PathBuf> {
        self.needs("directory", |arguments| &arguments.directory)?;
        self.needs_root().or_else(|no_root| {
            let folder = self.folder.dir.join("elsewhere");
            std::fs::create_dir_all(&folder)?;
            let (_, leader) = self.attempt(Call::new([]).directory(&folder))?;
            leader.map(|_| folder).ok_or(no_root)
        })
    }

    pub fn needs_root(&self) -> Checked<PathBuf> {
        self.needs("directory", |arguments| &arguments.directory)?;
        let root = self.target.root(self.tool.arguments.probe_by_name);
        match root.and_then(|root| fill(&root.into(), &self.variables())) {
            Some(Value::String(root)) => Ok(std::path::absolute(root)?),
            _ => skip("no known root: launch with {config} or {dir}, or give `root` in an adapter"),
        }
    }
}
