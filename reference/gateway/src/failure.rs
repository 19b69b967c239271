//! The ways in which a call can fail at the gateway, each with a code that callers can match.

use rmcp::model::{CallToolResult, ContentBlock};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    InvalidArgument,
    /// Also for an id that the token may not use, so that a token cannot map the fleet.
    UnknownServer,
    Busy,
    Offline,
    Incompatible,
    ExecutionDisabled,
    AuditFailed,
    ShuttingDown,
    Cancelled,
    Revoked,
    NoAnswer,
    FateUnknown,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: Kind,
    reason: String,
    /// The server had the command, and has confirmed that it stops it.
    pub was_stopped: bool,
}

impl Kind {
    pub fn because(self, reason: impl Into<String>) -> Failure {
        Failure { kind: self, reason: reason.into(), was_stopped: false }
    }

    pub fn code(self) -> &'static str {
        match self {
            Self::InvalidArgument => "invalid_argument",
            Self::UnknownServer => "unknown_server",
            Self::Busy => "busy",
            Self::Offline => "offline",
            Self::Incompatible => "incompatible",
            Self::ExecutionDisabled => "execution_disabled",
            Self::AuditFailed => "audit_failed",
            Self::ShuttingDown => "shutting_down",
            Self::Cancelled => "cancelled",
            Self::Revoked => "revoked",
            Self::NoAnswer => "no_answer",
            Self::FateUnknown => "fate_unknown",
        }
    }
}

impl Failure {
    /// What a model needs in order to decide whether to try again.
    fn consequence(&self) -> &'static str {
        match self.kind {
            Kind::NoAnswer | Kind::FateUnknown => {
                "The command's fate is unknown: it may have run, in whole or in part. It was not \
                 sent again; check its effects before repeating it."
            }
            _ if self.was_stopped => "The command was stopped, and may have run in part.",
            _ => "The command was not run.",
        }
    }
}

/// Text alone: hosts hold structured content to the output schema, on errors too.
impl From<Failure> for CallToolResult {
    fn from(failure: Failure) -> Self {
        let Failure { kind, reason, .. } = &failure;
        let stop = if reason.ends_with(['.', '?']) { "" } else { "." };
        let text = format!("{}: {reason}{stop} {}", kind.code(), failure.consequence());
        Self::error(vec![ContentBlock::text(text)])
    }
}
