//! The two tools. Each is a thin dialect over the same `Request`.

mod arguments;
pub mod result;
mod schema;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::bail;
use rmcp::model::JsonObject;
use shellproof_common::arguments::Arguments;
use shellproof_common::exec;

pub use self::schema::describe;
use crate::config::{Connect, Dialect};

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

pub fn named(name: &str) -> Option<Dialect> {
    match name {
        // Listed without the dot, which several hosts reject.
        "exec" | "server.exec" => Some(Dialect::Exec),
        "run_command" => Some(Dialect::RunCommand),
        _ => None,
    }
}

pub fn directory_field(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Exec => "cwd",
        Dialect::RunCommand => "directory",
    }
}

impl Request {
    pub fn parse(dialect: Dialect, given: JsonObject, config: &Connect) -> anyhow::Result<Self> {
        let given = Arguments(&given);
        given.refuse_unknown(match dialect {
            Dialect::Exec => &exec::FIELDS,
            Dialect::RunCommand => &["command", "directory", "env", "timeout"],
        })?;
        let mut request = Self {
            dialect,
            argv: Vec::new(),
            directory: arguments::path(given, directory_field(dialect))?,
            env: arguments::variables(given, "env")?,
            stdin: arguments::input(given, "stdin")?,
            timeout: config.timeout(),
            cap: config.default_cap(),
        };
        match dialect {
            Dialect::Exec => {
                request.argv.push(arguments::command(given, "cmd")?);
                request.argv.extend(arguments::words(given, "args")?);
                let timeout = given.count("timeout_seconds")?.map(Duration::from_secs);
                request.set_timeout("timeout_seconds", timeout, config)?;
                if let Some(cap) = given.count("max_output_bytes")?.filter(|cap| *cap > 0) {
                    request.cap = cap.min(config.largest_cap() as u64) as usize;
                }
            }
            Dialect::RunCommand => {
                request.argv.push(config.shell().into());
                request.argv.extend(config.shell_flags());
                request.argv.push(arguments::command(given, "command")?);
                request.set_timeout("timeout", arguments::duration(given, "timeout")?, config)?;
            }
        }
        arguments::check_total(&request.argv, &request.env)?;
        Ok(request)
    }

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
}
