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
            cwd: given.text("cwd").map(|cwd| cwd.map(String::from)).map_err(invalid),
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
        // A server of the first release would refuse what hosts add.
        arguments.retain(|name, _| exec::FIELDS.contains(&name.as_str()));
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
    Ok(argv)
}

fn invalid(reason: anyhow::Error) -> Failure {
    Kind::InvalidArgument.because(reason.to_string())
}
