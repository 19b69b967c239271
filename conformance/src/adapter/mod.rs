//! Adapters: data that maps an abstract call onto one tool, and its result onto an `Outcome`.
//!
//! The types here are the adapter file's format.

mod config;
mod document;
mod id;
mod join;
mod mapping;
mod outcome;
pub mod policy;
mod prose;
mod request;
mod schema;
mod screen;
mod source;
mod state;
mod text_template;
mod traits;
mod variables;
pub mod wording;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use include_dir::{Dir, include_dir};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use shellproof_common::{file, yaml};

pub use self::config::ConfigTemplate;
pub use self::document::{Parts, leaves, plain};
pub use self::id::{IdSource, OwnedId};
pub use self::mapping::{Mapping, Screens};
pub use self::outcome::{Outcome, Refusal};
use self::policy::Policy;
pub use self::request::Request;
pub use self::schema::{arguments_schema, variants};
pub use self::source::{Expression, Source};
pub use self::state::{Sign, State};
pub use self::traits::{
    Handle, NEW_NAME, Operation, Rule, Session, SetupCall, Terminal, mentions, rename_id,
};
pub use self::variables::{Placeholders, Variables, fill};
use crate::base::words::did_you_mean;

static BUNDLED: Dir = include_dir!("$CARGO_MANIFEST_DIR/adapters");
const FORMAT: u32 = 1;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Adapter {
    #[serde(skip_serializing_if = "is_default")]
    pub format: Option<u32>,
    /// Inferred when empty.
    pub tools: Vec<Tool>,
    /// The directory that the server confines commands to, or `none`.
    #[serde(skip_serializing_if = "is_default")]
    pub root: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub setup: Vec<SetupCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<ConfigTemplate>,
    #[serde(skip_serializing_if = "is_default")]
    pub supervisor: Policy,
    #[serde(skip_serializing_if = "is_default")]
    pub detached: Detached,
}

/// What is meant to become of a process that has left its command's session.
#[derive(Clone, Copy, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Detached {
    #[default]
    Survives,
    /// Nothing outlives its command or its server, as in a PID namespace.
    Killed,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tool {
    /// When absent, every tool that has these arguments.
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// Inferred when absent.
    pub arguments: Option<Arguments>,
    #[serde(skip_serializing_if = "is_default")]
    pub constants: Map<String, Value>,
    /// Calibrated when absent.
    pub result: Option<ResultMap>,
    /// Made once on each server, after the adapter's own.
    #[serde(skip_serializing_if = "is_default")]
    pub setup: Vec<SetupCall>,
    /// Undoes `setup`, before each server goes.
    #[serde(skip_serializing_if = "is_default")]
    pub teardown: Option<Operation>,
    /// The traits are inferred along with `result`.
    #[serde(skip_serializing_if = "is_default")]
    pub handle: Option<Handle>,
    #[serde(skip_serializing_if = "is_default")]
    pub session: Option<Session>,
    #[serde(skip_serializing_if = "is_default")]
    pub terminal: Option<Terminal>,
    #[serde(skip_serializing_if = "is_default")]
    pub limits: Limits,
    /// SHOULD rows that count as MUST for this tool.
    #[serde(skip_serializing_if = "is_default")]
    pub promises: Vec<String>,
    /// Hints that it must state, beyond the three that the contract asks of every tool.
    #[serde(skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, bool>,
}

/// Which argument takes what.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    pub command: String,
    pub form: Form,
    #[serde(default, skip_serializing_if = "is_default")]
    pub args: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout_unit: Option<Unit>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub directory: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub env: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub stdin: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cap: Option<String>,
    /// The one argument that holds all the others, if there is one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inside: Option<String>,
    /// For a server that refuses paths and looks the probe up on its own PATH.
    #[serde(default, skip_serializing_if = "is_default")]
    pub probe_by_name: bool,
    /// For a shell that cannot be replaced, or a policy that refuses `exec`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub no_exec: bool,
    /// For a tool that types the command, and does not press Enter.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs_newline: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// One string that a shell reads.
    #[default]
    Shell,
    /// One string that is split into words.
    Words,
    /// One array: the program, then its arguments.
    Argv,
    /// The program, with its arguments in `args`.
    Program,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Seconds,
    Milliseconds,
    Minutes,
    /// A string such as `30`.
    SecondsText,
    /// A string such as `30s`.
    Duration,
}

/// Where a result holds what. Output with no source is looked for in the whole text.
#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct ResultMap {
    #[serde(skip_serializing_if = "is_default")]
    pub stdout: Option<Source>,
    #[serde(skip_serializing_if = "is_default")]
    pub stderr: Option<Source>,
    /// The first that gives a number.
    #[serde(skip_serializing_if = "is_default")]
    pub exit_code: Vec<Source>,
    /// A success shows no exit code.
    #[serde(skip_serializing_if = "is_default")]
    pub zero_is_implied: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub timed_out: Option<Source>,
    #[serde(skip_serializing_if = "is_default")]
    pub stdout_truncated: Option<Source>,
    #[serde(skip_serializing_if = "is_default")]
    pub stderr_truncated: Option<Source>,
    #[serde(skip_serializing_if = "is_default")]
    pub truncated: Option<Source>,
    /// A flag or a count for output that a job's buffer no longer holds.
    #[serde(skip_serializing_if = "is_default")]
    pub lost: Option<Source>,
    /// What shows that a job still runs, or that it has ended.
    #[serde(skip_serializing_if = "is_default")]
    pub running: Option<Sign>,
    #[serde(skip_serializing_if = "is_default")]
    pub ended: Option<Sign>,
    #[serde(skip_serializing_if = "is_default")]
    pub duration_ms: Option<Source>,
    #[serde(skip_serializing_if = "is_default")]
    pub duration_seconds: Option<Source>,
    /// Output that starts with this is base64.
    #[serde(skip_serializing_if = "is_default")]
    pub base64_prefix: Option<String>,
    /// How a timeout or a cut is worded, where the usual English does not match.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout_wording: Option<Expression>,
    #[serde(skip_serializing_if = "is_default")]
    pub cut_wording: Option<Expression>,
    /// How the server words a refusal that it makes on purpose.
    #[serde(skip_serializing_if = "is_default")]
    pub refusal_wording: Option<Expression>,
    /// Text in every result that only sounds like a timeout, a cut or a failure.
    #[serde(skip_serializing_if = "is_default")]
    pub boilerplate: Vec<Expression>,
}

#[derive(Clone, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    #[serde(skip_serializing_if = "is_default")]
    pub default_timeout_seconds: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub min_timeout_seconds: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_timeout_seconds: Option<u64>,
    #[serde(skip_serializing_if = "is_default")]
    pub default_cap: Option<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub min_cap: Option<usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_cap: Option<usize>,
    /// Measured, not declared: it aims the truncation rows, but nobody promised it.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_cap: Option<usize>,
}

impl Limits {
    pub fn or(&self, other: &Self) -> Self {
        Self {
            default_timeout_seconds: self.default_timeout_seconds.or(other.default_timeout_seconds),
            min_timeout_seconds: self.min_timeout_seconds.or(other.min_timeout_seconds),
            max_timeout_seconds: self.max_timeout_seconds.or(other.max_timeout_seconds),
            default_cap: self.default_cap.or(other.default_cap),
            min_cap: self.min_cap.or(other.min_cap),
            max_cap: self.max_cap.or(other.max_cap),
            observed_cap: self.observed_cap.or(other.observed_cap),
        }
    }
}

impl Tool {
    /// How refusals are worded can be declared alone, with the rest left to inference.
    pub fn describes_results(&self) -> bool {
        self.result.as_ref().is_some_and(|result| {
            let refusal_wording = result.refusal_wording.clone();
            refusal_wording.is_none()
                || *result != ResultMap { refusal_wording, ..Default::default() }
        })
    }
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Adapter {
    /// A file, or else the name of a bundled adapter. It may promise any of `check_ids`.
    pub fn load(name: &str, check_ids: &[String]) -> anyhow::Result<Self> {
        if !Path::new(name).is_file() && !name.contains(['/', '.']) {
            let mut bundled = Self::bundled();
            let names = bundled.keys().cloned().collect::<Vec<_>>().join(", ");
            return bundled.remove(name).with_context(|| {
                format!("--adapter {name} is neither a file nor a bundled adapter ({names})")
            });
        }
        let text = file::read_text(name.as_ref(), yaml::MAX_FILE_MIB)?;
        let adapter = yaml::parse::<Option<Self>>(&text, name)?.unwrap_or_default();
        adapter.validate(check_ids).with_context(|| name.to_owned())?;
        Ok(adapter)
    }

    /// The two dialects, by name.
    pub fn bundled() -> BTreeMap<String, Self> {
        let parse = |file: &include_dir::File| {
            let name = file.path().file_stem()?.to_str()?.to_owned();
            let adapter = yaml::parse(file.contents_utf8()?, &name);
            Some((name, adapter.expect("a bundled adapter is valid")))
        };
        BUNDLED.files().filter_map(parse).collect()
    }

    pub fn with_tools(&self, tools: &[Mapping]) -> Self {
        let tools = tools.iter().filter(|tool| tool.runs_commands()).map(Tool::from).collect();
        Self { format: Some(FORMAT), tools, ..self.clone() }
    }

    /// With the `tools` that a report has kept, unless it has its own.
    pub fn with_kept_tools(self, tools: &Value, check_ids: &[String]) -> anyhow::Result<Self> {
        ensure!(self.tools.is_empty(), "the adapter describes the tools");
        let adapter = Self { tools: Vec::deserialize(tools)?, ..self };
        adapter.validate(check_ids).map(|()| adapter)
    }

    fn validate(&self, check_ids: &[String]) -> anyhow::Result<()> {
        if let Some(format) = self.format.filter(|format| *format != FORMAT) {
            bail!("format: {format} is not known to this shellproof, which reads format {FORMAT}");
        }
        if let Some(config) = &self.config {
            config.validate(&self.supervisor)?;
        }
        ensure!(
            self.supervisor.command_tool || self.tools.is_empty(),
            "`supervisor.command_tool: false` and `tools` exclude each other"
        );
        for (index, call) in self.setup.iter().enumerate() {
            call.validate().with_context(|| format!("setup[{index}]"))?;
        }
        for (index, tool) in self.tools.iter().enumerate() {
            for call in tool.setup.iter().chain(tool.session.iter().flat_map(|it| &it.open)) {
                call.validate().with_context(|| format!("tools[{index}]: a set-up call"))?;
            }
            if let Some(handle) = &tool.handle {
                handle.validate().with_context(|| format!("tools[{index}].handle"))?;
            }
            for promise in &tool.promises {
                let nearest = did_you_mean(promise, check_ids.iter().map(String::as_str));
                ensure!(
                    check_ids.contains(promise),
                    "tools[{index}].promises: no check {promise}{nearest}"
                );
            }
            let Some(arguments) = &tool.arguments else { continue };
            ensure!(
                (arguments.form == Form::Program) == arguments.args.is_some(),
                "tools[{index}].arguments: `args` and `form: program` go together"
            );
            ensure!(
                arguments.timeout.is_some() == arguments.timeout_unit.is_some(),
                "tools[{index}].arguments: `timeout` and `timeout_unit` go together"
            );
        }
        Ok(())
    }
}
