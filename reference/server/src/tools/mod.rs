//! The two tools. Each is a thin dialect over the same `Request`.

mod arguments;
pub mod result;
mod schema;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{bail, ensure};
use rmcp::model::JsonObject;
use serde::Deserialize;

use self::arguments::Arguments;
use crate::config::Connect;

const MAX_STDIN_BYTES: usize = 8 << 20;
/// Linux's limit on one argument or variable, less its terminating NUL.
const MAX_WORD_BYTES: usize = (128 << 10) - 1;
const MAX_COMMAND_BYTES: usize = 1 << 20;
const MAX_PATH_BYTES: usize = 4095;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    #[serde(alias = "server.exec")]
    Exec,
    RunCommand,
}

pub struct Request {
    pub dialect: Dialect,
    pub argv: Vec<String>,
    pub directory: Option<String>,
    pub env: BTreeMap<String, String>,
    pub stdin: String,
    pub timeout: Duration,
    /// For each stream in `exec`, for both together in `run_command`.
    pub cap: usize,
}

impl Dialect {
    pub const ALL: [Self; 2] = [Self::Exec, Self::RunCommand];

    pub fn named(name: &str) -> Option<Self> {
        match name {
            // Listed without the dot, which several hosts reject.
            "exec" | "server.exec" => Some(Self::Exec),
            "run_command" => Some(Self::RunCommand),
            _ => None,
        }
    }

    pub fn directory_field(self) -> &'static str {
        match self {
            Self::Exec => "cwd",
            Self::RunCommand => "directory",
        }
    }

    pub fn parse(self, arguments: JsonObject, config: &Connect) -> anyhow::Result<Request> {
        let known: &[&str] = match self {
            Self::Exec => {
                &["cmd", "args", "cwd", "env", "stdin", "timeout_seconds", "max_output_bytes"]
            }
            Self::RunCommand => &["command", "directory", "env", "timeout"],
        };
        let mut arguments = Arguments::new(arguments, known)?;
        let mut request = Request {
            dialect: self,
            argv: Vec::new(),
            directory: arguments.path(self.directory_field())?,
            env: arguments.variables("env")?,
            stdin: arguments.text("stdin")?.unwrap_or_default(),
            timeout: config.timeout(),
            cap: config.default_cap(),
        };
        match self {
            Self::Exec => {
                request.argv.push(arguments.command("cmd")?);
                request.argv.extend(arguments.words("args")?);
                let timeout = arguments.count("timeout_seconds")?.map(Duration::from_secs);
                request.set_timeout("timeout_seconds", timeout, config)?;
                if let Some(cap) = arguments.count("max_output_bytes")?.filter(|cap| *cap > 0) {
                    request.cap = cap.min(config.largest_cap() as u64) as usize;
                }
            }
            Self::RunCommand => {
                request.argv.push(config.shell().into());
                request.argv.extend(config.shell_flags());
                request.argv.push(arguments.command("command")?);
                request.set_timeout("timeout", arguments.duration("timeout")?, config)?;
            }
        }
        request.check_sizes()?;
        Ok(request)
    }
}

impl Request {
    fn set_timeout(
        &mut self,
        field: &str,
        timeout: Option<Duration>,
        config: &Connect,
    ) -> anyhow::Result<()> {
        match timeout {
            None | Some(Duration::ZERO) => {}
            Some(timeout) if timeout <= config.max_timeout() => self.timeout = timeout,
            Some(timeout) => {
                bail!("{field}: {timeout:?} is above the maximum of {:?}", config.max_timeout())
            }
        }
        Ok(())
    }

    fn check_sizes(&self) -> anyhow::Result<()> {
        let stdin = self.stdin.len();
        ensure!(
            stdin <= MAX_STDIN_BYTES,
            "stdin: {stdin} bytes is over the limit of {MAX_STDIN_BYTES}; use a file"
        );
        let variables = self.env.iter().map(|(name, value)| name.len() + value.len() + 2);
        let total: usize = self.argv.iter().map(|word| word.len() + 1).chain(variables).sum();
        ensure!(
            total <= MAX_COMMAND_BYTES,
            "args and env: {total} bytes together is over the limit of {MAX_COMMAND_BYTES}"
        );
        Ok(())
    }
}
