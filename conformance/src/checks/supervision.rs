//! What the `restart` and `healthcheck` areas share: supervised probes, ports, and the gate.

use std::os::fd::{AsRawFd, OwnedFd};

use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, SockaddrIn};

use super::prelude::*;
use crate::lab::Sent;
use crate::probe::LEADER;
use crate::scratch::text_of;
use crate::text::shell_word;
use crate::witness::Seen;

pub fn go_duration(length: Duration) -> String {
    format!("{}ms", length.as_millis().max(1))
}

/// A `before` command.
pub struct Subject {
    pub script: String,
    entry: Value,
}

impl Subject {
    /// `entry` is its config, less the command.
    pub fn new(
        lab: &mut Lab,
        steps: impl IntoIterator<Item = Step>,
        mut entry: Value,
    ) -> Checked<Self> {
        if !lab.target.can_set("before") {
            return skip("needs {config} in the server's arguments");
        }
        let script = lab.script(&steps.into_iter().collect::<Vec<_>>())?;
        // With `exec`, since a shell in between would turn a signal into an exit code.
        entry["command"] =
            format!("exec {} {script}", shell_word(&text_of(&lab.folder.probe()))).into();
        Ok(Self { script, entry })
    }

    pub fn starts(&self, lab: &Lab) -> Vec<Seen> {
        lab.witness.named(&self.script, LEADER)
    }

    /// Waits for start number `attempt`, counted from 1.
    pub fn start(&self, lab: &Lab, attempt: usize) -> Checked<Seen> {
        let ended = || lab.exit_status().map(|_| None);
        let start = lab.bell.within(timing::patience(), || {
            self.starts(lab).into_iter().nth(attempt - 1).map(Some).or_else(ended)
        });
        start.flatten().ok_or_else(|| {
            let basis = if lab.exit_status().is_some() { Basis::Fact } else { Basis::Silence };
            let server = lab
                .exit_status()
                .map(|status| format!("; the server ended ({status})"))
                .unwrap_or_default();
            basis.breach(
                format!("start {attempt} of {}", self.settings()),
                format!("{} starts{server}", self.starts(lab).len()),
            )
        })
    }

    /// Requires `count` starts, and no more within `watch` of the last.
    pub fn starts_exactly(&self, lab: &Lab, count: usize, watch: Duration) -> Checked {
        self.start(lab, count)?;
        lab.bell.within(watch, || (self.starts(lab).len() > count).then_some(()));
        let starts = self.starts(lab).len();
        require(
            starts == count,
            format!("{count} starts of {}", self.settings()),
            format!("{starts} or more"),
        )
    }

    fn settings(&self) -> String {
        self.entry
            .get("restart")
            .map_or("a command with no restart block".into(), |block| format!("restart: {block}"))
    }
}

/// Launches a new server with these `before` commands, and says nothing to it yet.
pub fn configure(lab: &mut Lab, subjects: &[&Subject]) -> Checked {
    lab.dismiss();
    lab.settings.before = Some(subjects.iter().map(|subject| subject.entry.clone()).collect());
    lab.launch().map(drop)
}

/// Launches and opens a new server with these `before` commands.
pub fn supervise(lab: &mut Lab, subjects: &[&Subject]) -> Checked {
    configure(lab, subjects)?;
    // The call is for a gateway, which starts the configured server on first use.
    match lab.send(Call::new([])) {
        // The same launch opened without them, so the commands are what ended it.
        Err(stop) if lab.exit_status().is_some() => {
            Err(breach("the server runs its `before` commands and serves", stop))
        }
        sent => sent.map(drop),
    }
}

/// A loopback port that refuses connections until it is opened. It is bound all along, so
/// nothing else can take it.
pub struct Port(OwnedFd);

impl Port {
    pub fn closed() -> Checked<Self> {
        #[cfg(target_os = "linux")]
        let flags = SockFlag::SOCK_CLOEXEC;
        #[cfg(not(target_os = "linux"))]
        let flags = SockFlag::empty();
        let fd = socket::socket(AddressFamily::Inet, SockType::Stream, flags, None)
            .map_err(std::io::Error::from)?;
        nix::fcntl::fcntl(&fd, nix::fcntl::F_SETFD(nix::fcntl::FdFlag::FD_CLOEXEC))
            .map_err(std::io::Error::from)?;
        socket::bind(fd.as_raw_fd(), &SockaddrIn::new(127, 0, 0, 1, 0))
            .map_err(std::io::Error::from)?;
        Ok(Self(fd))
    }

    pub fn address(&self) -> String {
        socket::getsockname::<SockaddrIn>(self.0.as_raw_fd())
            .map(|address| address.to_string())
            .unwrap_or_default()
    }

    pub fn open(&self) -> Checked {
        Ok(socket::listen(&self.0, Backlog::MAXCONN).map_err(std::io::Error::from)?)
    }
}

/// A tool call that waits on a server's healthchecks.
///
/// A server may hold back the call, or the handshake too; both count as a shut gate.
pub struct Gate {
    pub ports: Vec<Port>,
    /// The first `before` command.
    pub subject: Option<Seen>,
    /// The healthchecks began no sooner than `launched`, and about when the command did.
    launched: Instant,
    pub began: Instant,
    knock: Option<Sent>,
}

impl Gate {
    /// One command and one closed port for each of `healthchecks`.
    pub fn shut(lab: &mut Lab, healthchecks: impl IntoIterator<Item = Value>) -> Checked<Self> {
        let (mut ports, mut subjects) = (Vec::new(), Vec::new());
        for mut healthcheck in healthchecks {
            let port = Port::closed()?;
            healthcheck["tcp"] = port.address().into();
            subjects.push(Subject::new(lab, [Hold], json!({"healthcheck": healthcheck}))?);
            ports.push(port);
        }
        configure(lab, &subjects.iter().collect::<Vec<_>>())?;
        Self::watching(lab, subjects.first(), ports)
    }

    /// Waits until the server has started `subject`, or with none, until it has opened.
    pub fn watching(lab: &mut Lab, subject: Option<&Subject>, ports: Vec<Port>) -> Checked<Self> {
        let launched = lab.launch()?.launched.as_ref().map_or_else(Instant::now, |it| it.started);
        let mut gate = Self { ports, subject: None, launched, began: launched, knock: None };
        let has_begun = |lab: &Lab, gate: &Self| {
            subject.map_or(gate.knock.is_some(), |it| !it.starts(lab).is_empty())
        };
        while !has_begun(lab, &gate)
            && launched.elapsed() < timing::startup()
            && !crate::bell::interrupted()
        {
            if gate.passed_within(lab, timing::poll())?.is_some() {
                break;
            }
        }
        gate.subject = subject.map(|subject| subject.start(lab, 1)).transpose()?;
        gate.began = gate.subject.as_ref().map_or_else(Instant::now, |subject| subject.started);
        Ok(gate)
    }

    /// When the tool's command started, if it does within `limit`.
    fn passed_within(&mut self, lab: &mut Lab, limit: Duration) -> Checked<Option<Instant>> {
        let deadline = Instant::now() + limit;
        if self.knock.is_none() && lab.try_to_open(limit)? {
            self.knock = Some(lab.send(Call::new([]))?);
        }
        let Some(knock) = &self.knock else { return Ok(None) };
        lab.bell.until(deadline, || {
            (lab.leader(knock).is_some() || lab.has_answered(knock)).then_some(())
        });
        match lab.leader(knock) {
            None if lab.has_answered(knock) => {
                Err(breach("the call waits at the gate", lab.finish(knock)?))
            }
            leader => Ok(leader.map(|leader| leader.started)),
        }
    }

    pub fn stays_shut(&mut self, lab: &mut Lab, watch: Duration, when: &str) -> Checked {
        require(
            self.passed_within(lab, watch)?.is_none(),
            format!("no tool command runs {when}"),
            "one ran",
        )
    }

    /// Requires that the command runs within `bound` of now, which is just after `event`.
    pub fn opens_within(&mut self, lab: &mut Lab, bound: Duration, event: &str) -> Checked {
        let late = || {
            Basis::Lateness
                .breach(format!("a tool command runs within {bound:?} of {event}"), "none by then")
        };
        self.passed_within(lab, bound)?.map(drop).ok_or_else(late)
    }

    /// Requires that the command runs once `timeout` has passed, and no sooner.
    pub fn gives_up_after(&mut self, lab: &mut Lab, timeout: Duration) -> Checked {
        let expected = format!("a tool command runs when the timeout of {timeout:?} has passed");
        let limit =
            (self.began + timeout + timing::promptly()).saturating_duration_since(Instant::now());
        let passed = self.passed_within(lab, limit)?;
        let waited = passed.ok_or_else(|| {
            Basis::Lateness.breach(&expected, format!("none {:?} later", timing::promptly()))
        })? - self.launched;
        require(
            waited + timing::ROUNDING >= timeout,
            expected,
            format!("one ran {waited:.1?} after the launch"),
        )
    }
}
