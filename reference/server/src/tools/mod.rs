//! The tools' arguments. `exec` and `run_command` are thin dialects over the same `Request`.

mod arguments;
mod fit;
pub mod outcome;
pub mod result;
mod schema;
mod text;
mod tidy;
mod withheld;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::bail;
use rmcp::model::JsonObject;
use shellproof_common::arguments::Arguments;
use shellproof_common::exec;
use shellproof_config::Config;

pub use self::arguments::JobRequest;
pub use self::schema::describe;
pub use self::withheld::Withheld;
use crate::job::Wait;

/// The last three need the `job` tool.
const RUN_COMMAND_FIELDS: [&str; 9] = [
    "command",
    "directory",
    "env",
    "timeout",
    "stdin",
    "max_output_bytes",
    "wait",
    "until",
    "keep_stdin",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Exec,
    RunCommand,
}

pub struct Request {
    pub dialect: Dialect,
    pub argv: Vec<String>,
    pub directory: Option<String>,
    pub env: BTreeMap<String, String>,
    pub stdin: String,
    pub keep_stdin: bool,
    pub timeout: Duration,
    /// For each stream in `exec`, for both together in `run_command`.
    pub cap: usize,
    /// With one, a command that outlasts it becomes a job.
    pub wait: Option<Wait>,
}

impl Dialect {
    pub fn directory_field(self) -> &'static str {
        match self {
            Self::Exec => "cwd",
            Self::RunCommand => "directory",
        }
    }

    fn timeout_field(self) -> &'static str {
        match self {
            Self::Exec => "timeout_seconds",
            Self::RunCommand => "timeout",
        }
    }
}

impl Request {
    pub fn parse(dialect: Dialect, given: JsonObject, config: &Config) -> anyhow::Result<Self> {
        let given = Arguments(&given);
        let connect = &config.connect;
        given.refuse_unknown(match dialect {
            Dialect::Exec => &exec::FIELDS,
            Dialect::RunCommand if config.offers_jobs() => &RUN_COMMAND_FIELDS,
            Dialect::RunCommand => &RUN_COMMAND_FIELDS[..6],
        })?;
        let cap = given.count("max_output_bytes")?.filter(|cap| *cap > 0);
        let mut request = Self {
            dialect,
            argv: Vec::new(),
            directory: arguments::path(given, dialect.directory_field())?,
            env: arguments::variables(given, "env")?,
            stdin: arguments::input(given, "stdin")?,
            keep_stdin: given.flag("keep_stdin")?,
            timeout: connect.timeout(),
            cap: cap.map_or(connect.default_cap(), |cap| connect.largest_cap().min(cap as usize)),
            wait: None,
        };
        let field = dialect.timeout_field();
        let timeout = match dialect {
            Dialect::Exec => {
                request.argv.push(arguments::command(given, "cmd")?);
                request.argv.extend(arguments::words(given, "args")?);
                given.count(field)?.map(Duration::from_secs)
            }
            Dialect::RunCommand => {
                request.argv.push(connect.shell().into());
                request.argv.extend(connect.shell_flags());
                request.argv.push(arguments::command(given, "command")?);
                // Nobody can feed a command before they have its id.
                let is_at_once = request.keep_stdin && given.text("until")?.is_none();
                let usual = if is_at_once { Some(Duration::ZERO) } else { config.wait() };
                request.wait = arguments::wait(given, usual)?;
                arguments::duration(given, field)?
            }
        };
        match timeout {
            None | Some(Duration::ZERO) => {}
            Some(timeout) if timeout <= connect.max_timeout() => request.timeout = timeout,
            Some(timeout) => {
                bail!("{field}: {timeout:?} is above the maximum of {:?}", connect.max_timeout())
            }
        }
        arguments::check_total(&request.argv, &request.env)?;
        Ok(request)
    }
}
