//! The last few messages of a connection, as evidence.

use std::collections::VecDeque;

const LINES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Sent,
    Heard,
    /// Our own account of what came in place of a message.
    Noted,
}

#[derive(Clone, Default)]
pub struct Transcript {
    lines: VecDeque<(Kind, String)>,
    /// The HTTP status of the latest reply, if that was an error.
    pub http_status: Option<u16>,
}

impl Transcript {
    pub(super) fn record(&mut self, kind: Kind, line: String) {
        if self.lines.len() == LINES {
            self.lines.pop_front();
        }
        self.lines.push_back((kind, line));
    }

    pub fn last_heard(&self) -> Option<&str> {
        self.lines.iter().rfind(|(kind, _)| *kind == Kind::Heard).map(|(_, line)| line.as_str())
    }

    pub fn lines(&self) -> Vec<String> {
        let show = |(kind, line): &(Kind, String)| match kind {
            Kind::Sent => format!("> {line}"),
            Kind::Heard => format!("< {line}"),
            Kind::Noted => format!("< ({line})"),
        };
        self.lines.iter().map(show).collect()
    }
}
