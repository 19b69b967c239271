//! Reads the few arguments of `exec` that the gateway needs. The server judges the rest.
//!
//! They are read as the server reads them, so that the audit log shows what really runs.

pub mod schema;

use std::time::Duration;

use rmcp::model::JsonObject;
use shellproof_common::arguments::Arguments;
use shellproof_common::exec;

use crate::failure::{Failure, Kind};
use crate::server_id::ServerId;

/// Twice what a server takes. The audit log copies these several times.
const MAX_AUDITED_BYTES: usize = 2 << 20;

/// Each part stands alone, so that a refusal is audited with whatever could be read.
pub struct Summary {
    pub server_id: Result<ServerId, Failure>,
    pub argv: Result<Vec<String>, Failure>,
    pub cwd: Result<Option<String>, Failure>,
}

/// A call that is fit to send.
pub struct Exec {
    pub server_id: ServerId,
    pub timeout: Option<Duration>,
    /// As they came, less `server_id`.
    pub arguments: JsonObject,
}

impl Summary {
    pub fn of(arguments: &JsonObject) -> Self {
        let given = Arguments(arguments);
        Self {
            server_id: server_id(given).map_err(invalid),
            argv: argv(given).map_err(invalid),
            cwd: cwd(given).map_err(invalid),
        }
    }
}

impl Exec {
    pub fn new(mut arguments: JsonObject, summary: &Summary) -> Result<Self, Failure> {
        let given = Arguments(&arguments);
        given.refuse_unknown(&[&["server_id"][..], &exec::FIELDS].concat()).map_err(invalid)?;
        let server_id = summary.server_id.clone()?;
        if let Some(failure) = summary.argv.as_ref().err().or(summary.cwd.as_ref().err()) {
            return Err(failure.clone());
        }
        let seconds = given.count("timeout_seconds").map_err(invalid)?;
        let timeout = seconds.filter(|seconds| *seconds > 0).map(Duration::from_secs);
        arguments.remove("server_id");
        Ok(Self { server_id, timeout, arguments })
    }
}

fn server_id(given: Arguments) -> anyhow::Result<ServerId> {
    match given.count("server_id")? {
        Some(id) => Ok(ServerId(id)),
        None => anyhow::bail!("server_id: required; list_servers shows the ids"),
    }
}

fn argv(given: Arguments) -> anyhow::Result<Vec<String>> {
    let mut argv = vec![given.required_text("cmd")?.to_owned()];
    argv.extend(given.strings("args")?);
    check_size("cmd and args", argv.iter().map(String::len).sum())?;
    Ok(argv)
}

fn cwd(given: Arguments) -> anyhow::Result<Option<String>> {
    let cwd = given.text("cwd")?;
    check_size("cwd", cwd.map_or(0, str::len))?;
    Ok(cwd.map(String::from))
}

fn check_size(fields: &str, bytes: usize) -> anyhow::Result<()> {
    anyhow::ensure!(
        bytes <= MAX_AUDITED_BYTES,
        "{fields}: {bytes} bytes is over the limit of {MAX_AUDITED_BYTES}"
    );
    Ok(())
}

fn invalid(reason: anyhow::Error) -> Failure {
    Kind::InvalidArgument.because(reason.to_string())
}
