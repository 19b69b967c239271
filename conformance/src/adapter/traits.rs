//! The three traits that a tool may have, and the further requests that each brings.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::ensure;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{IdSource, Parts, ResultMap, Source, Variables, is_default};

/// In set-up calls, the placeholder for a name that shellproof chooses.
pub const NEW_NAME: &str = "new_name";

/// A reply may name a job that is still running.
#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Handle {
    /// Where the first reply names the job. Without it the caller does, or the session is the job.
    #[serde(skip_serializing_if = "is_default")]
    pub id: Option<IdSource>,
    /// Further ids, from the first reply or from that to `status`.
    #[serde(skip_serializing_if = "is_default")]
    pub save: BTreeMap<String, IdSource>,
    /// The arguments that bring the handle soonest.
    #[serde(skip_serializing_if = "is_default")]
    pub at_once: Map<String, Value>,
    /// How long it takes even so.
    #[serde(skip_serializing_if = "is_default")]
    pub after_seconds: u64,
    /// The arguments that make the first reply wait. Absent for a tool that only starts.
    #[serde(skip_serializing_if = "is_default")]
    pub patiently: Option<Map<String, Value>>,
    /// A call that does not ask for a handle stays open until its command ends.
    #[serde(skip_serializing_if = "is_default")]
    pub on_request: bool,
    pub read: Operation,
    /// Where `read` gives stdout alone.
    #[serde(skip_serializing_if = "is_default")]
    pub read_stderr: Option<Operation>,
    pub reads: Rule,
    /// Where a reply holds the next `{cursor}`.
    #[serde(skip_serializing_if = "is_default")]
    pub cursor: Option<Source>,
    /// The same for `{stderr_cursor}`, where each stream has its own.
    #[serde(skip_serializing_if = "is_default")]
    pub stderr_cursor: Option<Source>,
    #[serde(skip_serializing_if = "is_default")]
    pub first_cursor: Value,
    /// The first read gives again what the first reply showed.
    #[serde(skip_serializing_if = "is_default")]
    pub repeats_start: bool,
    /// Reads give nothing until the job has ended.
    #[serde(skip_serializing_if = "is_default")]
    pub output_at_end: bool,
    /// For a read that does not say whether or how the job has ended.
    #[serde(skip_serializing_if = "is_default")]
    pub status: Option<Operation>,
    #[serde(skip_serializing_if = "is_default")]
    pub wait: Option<Operation>,
    /// Names all jobs.
    #[serde(skip_serializing_if = "is_default")]
    pub list: Option<Operation>,
    #[serde(skip_serializing_if = "is_default")]
    pub input: Option<Operation>,
    /// The arguments that keep stdin open for `input`.
    #[serde(skip_serializing_if = "is_default")]
    pub for_input: Map<String, Value>,
    /// The next is tried only if the job outlives the one before.
    #[serde(skip_serializing_if = "is_default")]
    pub stop: Vec<Operation>,
    /// Closes a job that has ended, which otherwise keeps its place. It may give the exit code.
    #[serde(skip_serializing_if = "is_default")]
    pub close: Option<Operation>,
    #[serde(skip_serializing_if = "is_default")]
    pub stop_grace_seconds: Option<u64>,
    /// A job counts as running for as long as any of its tree does.
    #[serde(skip_serializing_if = "is_default")]
    pub holds_descendants: bool,
    /// Also one that has called `setsid`.
    #[serde(skip_serializing_if = "is_default")]
    pub holds_detached: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub outlives_server: bool,
    /// The timeout holds only for a call that waits for its command.
    #[serde(skip_serializing_if = "is_default")]
    pub untimed: bool,
}

/// How reads join up to the whole output.
#[derive(Clone, Copy, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    #[default]
    New,
    Everything,
    Cursor,
}

/// Commands go into a lasting shell.
#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Session {
    #[serde(skip_serializing_if = "is_default")]
    pub open: Vec<SetupCall>,
    #[serde(skip_serializing_if = "is_default")]
    pub close: Option<Operation>,
}

/// Output passes through a pseudo-terminal.
#[derive(Clone, Copy, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Terminal {
    /// Results hold what the command wrote to it.
    Stream,
    /// Results hold what it shows, earlier commands included, less what has scrolled away.
    Screen,
}

/// A call of a tool about a job or a session.
#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Operation {
    pub tool: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub arguments: Map<String, Value>,
    /// It answers about all jobs, so only the entry that names ours is read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lists: bool,
    /// Where absent, its results look like the runner's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub result: Option<ResultMap>,
}

/// A request that comes before any command: a call of `tool`, or any `method`.
#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct SetupCall {
    #[serde(skip_serializing_if = "is_default")]
    pub tool: String,
    #[serde(skip_serializing_if = "is_default")]
    pub arguments: Map<String, Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub method: String,
    #[serde(skip_serializing_if = "is_default")]
    pub params: Map<String, Value>,
    /// Values from the result, for `{name}` in later arguments.
    #[serde(skip_serializing_if = "is_default")]
    pub save: BTreeMap<String, IdSource>,
}

impl Operation {
    pub fn mentions(&self, placeholder: &str) -> bool {
        mentions(&self.arguments, placeholder)
    }
}

pub fn mentions(arguments: &Map<String, Value>, placeholder: &str) -> bool {
    arguments.values().any(|value| value.to_string().contains(&format!("{{{placeholder}}}")))
}

/// Makes `{old}` `{new}` wherever it is a whole value.
pub fn rename_id(arguments: &mut Map<String, Value>, old: &str, new: &str) {
    for value in arguments.values_mut() {
        match value {
            Value::Object(inner) => rename_id(inner, old, new),
            _ if *value == format!("{{{old}}}") => *value = format!("{{{new}}}").into(),
            _ => {}
        }
    }
}

impl From<Operation> for SetupCall {
    fn from(Operation { tool, arguments, .. }: Operation) -> Self {
        Self { tool, arguments, ..Self::default() }
    }
}

impl Handle {
    /// `variables` with the ids that a job's `first` reply gives, and the cursors at their start.
    pub fn variables_after(&self, first: &Parts, mut variables: Variables) -> Variables {
        if let Some(source) = &self.id {
            variables.set_id("handle", source.read(first));
        }
        self.save_ids(first, &mut variables);
        variables.set_cursors(&self.first_cursor);
        variables
    }

    /// Those that `variables` do not have yet.
    pub fn save_ids(&self, reply: &Parts, variables: &mut Variables) {
        for (name, source) in &self.save {
            variables.set_id(name, variables.id(name).cloned().or_else(|| source.read(reply)));
        }
    }

    /// Whether a read must wait for the reply to `status`.
    pub fn lacks_an_id(&self, variables: &Variables) -> bool {
        self.save.keys().any(|name| self.read.mentions(name) && variables.id(name).is_none())
    }

    /// After a reply to `read`.
    pub fn move_cursors(&self, reply: &Parts, variables: &mut Variables) {
        variables.move_cursor("cursor", &self.cursor, reply);
        if self.read_stderr.is_none() {
            self.move_stderr_cursor(reply, variables);
        }
    }

    pub fn move_stderr_cursor(&self, reply: &Parts, variables: &mut Variables) {
        variables.move_cursor("stderr_cursor", &self.stderr_cursor, reply);
    }

    pub fn after(&self) -> Duration {
        Duration::from_secs(self.after_seconds)
    }

    pub fn operations(&self) -> impl Iterator<Item = &Operation> {
        let optional =
            [&self.read_stderr, &self.status, &self.wait, &self.list, &self.input, &self.close];
        [&self.read].into_iter().chain(optional.into_iter().flatten()).chain(&self.stop)
    }

    pub(super) fn validate(&self) -> anyhow::Result<()> {
        ensure!(!self.read.tool.is_empty(), "`read` must name the tool that gives a job's output");
        let has_cursor = self.cursor.is_some() && self.read.mentions("cursor");
        ensure!(
            (self.reads == Rule::Cursor) == has_cursor,
            "`reads: cursor`, `cursor` and {{cursor}} in the arguments of `read` go together"
        );
        ensure!(
            self.stderr_cursor.is_some()
                == self.read_stderr.as_ref().unwrap_or(&self.read).mentions("stderr_cursor"),
            "`stderr_cursor` and {{stderr_cursor}} in the call that reads stderr go together"
        );
        ensure!(
            self.input.iter().all(|input| input.mentions("input") || input.mentions("line")),
            "the arguments of `input` must hold {{input}} or {{line}}"
        );
        let seconds = self.stop_grace_seconds.unwrap_or_default().max(self.after_seconds);
        ensure!(seconds <= 300, "{seconds} seconds is over the limit of 300");
        Ok(())
    }
}

impl SetupCall {
    pub(super) fn validate(&self) -> anyhow::Result<()> {
        let is_call = !self.tool.is_empty() && self.method.is_empty() && self.params.is_empty();
        let is_request =
            !self.method.is_empty() && self.tool.is_empty() && self.arguments.is_empty();
        ensure!(is_call || is_request, "give `tool` with `arguments`, or `method` with `params`");
        Ok(())
    }
}
