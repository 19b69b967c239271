//! One server under test: how it is launched, opened and asked, and where its process is.

mod ancestry;
mod handshake;
mod launch;
mod line;
mod reapers;
mod target;

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::Path;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use self::handshake::Handshake;
pub use self::handshake::run_setup;
pub use self::launch::{Launched, StdioKind};
pub use self::line::LaunchLine;
pub use self::reapers::Reapers;
pub use self::target::{Settings, Target};
use crate::base::interrupt::interrupted;
use crate::base::load::Load;
use crate::base::notifier::{self, Notifier};
use crate::base::{clock, trouble};
use crate::contract::{
    Basis, Checked, Kind, Kinds, Observed, OfKind, Stop, breach, timing, undecided,
};
use crate::mcp::{
    Answer, Bulk, Client, Departures, Endpoint, Http, Inbox, Inspector, Pacer, Reply, Stdio,
    Ticket, Transcript, Transport,
};

/// Also the most pages.
const MAX_TOOLS: usize = 5_000;
/// In memory, over all pages.
const MAX_TOOL_LIST_BYTES: usize = 16 << 20;

// The client drops first, which closes the server's stdin.
pub struct Server {
    client: Client,
    launched: Option<Launched>,
    handshake: Handshake,
    config: Option<String>,
    /// Tool calls that close what we opened, and that might outlive the server.
    farewells: RefCell<Vec<Value>>,
}

/// What a server leaves to show.
#[derive(Clone, Default)]
pub struct Evidence {
    pub transcript: Transcript,
    pub departures: Departures,
    pub stderr: String,
    /// Whether the server had been through other checks.
    pub is_shared: bool,
    pub config: Option<String>,
    /// What the tool was last asked to run, as a line for a shell. The lab knows it.
    pub command: Option<String>,
}

impl Server {
    /// Launches it if the target says how, and says nothing to it yet. Long messages wait in
    /// `spill` while they arrive.
    pub fn start(
        target: &Target,
        settings: &Settings,
        line: &LaunchLine,
        notifier: &Notifier,
        spill: &Path,
    ) -> Checked<Self> {
        let era = settings.era.unwrap_or(target.era);
        let inspector = Inspector::new(era, target.output_schemas.clone());
        let inbox = Inbox::new(notifier.clone(), spill.into(), inspector);
        let pacer =
            Pacer::new(&target.throttle, notifier, target.launches(), settings.before.is_some());
        let launch = || {
            Launched::start(&target.reapers, &line.argv, &line.env, settings.stdio, notifier)
                .inspect_err(trouble::consider)
                .map_err(|error| undecided(format!("cannot start {}: {error}", line.argv[0])))
        };
        let mut launched = None;
        let transport = if let Some(url) = &line.url {
            let endpoint = Endpoint::new(url, &target.headers).map_err(undecided)?;
            if target.launches() {
                require_vacant(target, &endpoint)?;
                let (process, pipes) = launch()?;
                launched.insert(process).ignore(pipes)?;
            }
            Transport::Http(Http::new(
                endpoint,
                inbox.clone(),
                pacer.clone(),
                target.header_marks.clone(),
            )?)
        } else {
            let (process, pipes) = launch()?;
            launched = Some(process);
            Transport::Stdio(Stdio::attach(pipes, inbox.clone())?)
        };
        let client = Client::new(era, transport, inbox, pacer);
        Ok(Self {
            client,
            launched,
            handshake: Handshake::default(),
            config: line.shown_config.clone(),
            farewells: RefCell::default(),
        })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Absent for a server that was already running.
    pub fn launched(&self) -> Option<&Launched> {
        self.launched.as_ref()
    }

    pub fn evidence(&self) -> Evidence {
        let stderr = self.launched.as_ref().map(|it| it.stderr_excerpt(900)).unwrap_or_default();
        Evidence {
            command: None,
            transcript: self.client.inbox.transcript(),
            departures: self.client.inbox.inspector.departures(),
            stderr,
            config: self.config.clone(),
            is_shared: false,
        }
    }

    pub fn exit(&self) -> Option<(ExitStatus, Instant)> {
        self.launched.as_ref()?.exit()
    }

    /// How it ended, if it has. A wrapper that has handed the server on may well exit with 0.
    pub fn death(&self) -> Option<String> {
        let crash = self.exit().filter(|(status, _)| !status.success());
        let crash = crash.map(|(status, _)| format!("the server ended ({status})"));
        crash.or_else(|| self.client.inbox.why_closed())
    }

    /// Tells a slow server from one that hangs: whether it answers all that is open. It is waited
    /// for as long as something may be working on that.
    pub fn works_its_way_to_an_answer(&self) -> bool {
        const LEAST_SHARE_OF_A_CORE: f64 = 0.25;
        /// Never scaled, since time in the queue is counted only once a thread has had its turn.
        const LOOK: Duration = Duration::from_secs(1);
        let inbox = &self.client.inbox;
        let demand = || self.launched.as_ref()?.demand();
        let mut is_open = !inbox.is_idle() && self.death().is_none();
        let (began, mut used) = (Instant::now(), Duration::ZERO);
        while is_open && began.elapsed() < timing::patience() * 3 && !interrupted() {
            let (before, load, was_receiving) = (demand(), Load::from_now(), inbox.is_receiving());
            is_open = !inbox.notifier.holds_within(LOOK, || inbox.is_idle());
            let more = before.zip(demand()).map(|(before, now)| now.abs_diff(before));
            used += more.unwrap_or_default();
            // One whose processes cannot be seen may be at work.
            let is_at_work =
                more.is_none() || used.div_duration_f64(began.elapsed()) >= LEAST_SHARE_OF_A_CORE;
            // What it waits for, such as an sshd, may get no turn.
            let is_starved = began.elapsed() < timing::patience() && load.is_full();
            if !(is_at_work || is_starved || was_receiving) {
                break;
            }
            if !is_open && is_at_work {
                return true;
            }
        }
        inbox.is_idle() && inbox.holds_a_reply_that_took(timing::patience())
    }

    /// Whether waiting for `ticket` is over.
    pub fn has_answered(&self, ticket: Ticket) -> bool {
        // A command that it leaked may hold the server's stdout open after a crash.
        if let Some((status, _)) = self
            .exit()
            .filter(|(status, at)| !status.success() && at.elapsed() > timing::settle_time())
        {
            self.client.inbox.close(&format!("the server ended ({status})"));
        }
        self.client.inbox.answered_at(ticket.id).is_some()
    }

    pub fn reply(&self, ticket: Ticket, deadline: Instant) -> Option<Reply> {
        let notifier = &self.client.inbox.notifier;
        notifier.until(deadline, || self.has_answered(ticket).then_some(()))?;
        let mut reply = self.client.inbox.take(ticket.id)?;
        if let Answer::Lost(reason) = &mut reply.answer
            && self.launched.is_some()
            && let Some((status, _)) = notifier.within(timing::promptly(), || self.exit())
        {
            *reason = format!("the server ended ({status})");
        }
        Some(reply)
    }

    /// Sends a request that any server must answer, and waits for that.
    pub fn ask(&self, method: &str, params: Value) -> Checked<Answer> {
        let ticket = self.client.request(method, params);
        match self.reply(ticket, ticket.sent + timing::patience()) {
            Some(reply) => Ok(reply.answer),
            None => Err(no_reply_to(method, timing::patience())),
        }
    }

    /// Sees to it that this tool call is made, at the latest when the server is dismissed.
    pub fn owe(&self, call: Value) {
        self.farewells.borrow_mut().push(call);
    }

    /// Makes a call that was owed, if it still is.
    pub fn pay(&self, call: &Value) -> Checked {
        let owed: Vec<_> = self.farewells.borrow_mut().extract_if(.., |it| it == call).collect();
        owed.into_iter().try_for_each(|call| self.ask("tools/call", call).map(drop))
    }

    pub fn tools(&self) -> Checked<Vec<Value>> {
        self.tools_inspecting(|_| Ok(()))
    }

    /// As `tools`, and shows each page as it came.
    pub fn tools_inspecting(
        &self,
        mut inspect: impl FnMut(&Value) -> Checked,
    ) -> Checked<Vec<Value>> {
        let mut tools: Vec<Value> = Vec::new();
        let mut cursors = HashSet::new();
        let mut params = json!({});
        let mut size = 0;
        loop {
            let mut page = match self.ask("tools/list", params)? {
                Answer::Result(page) if page["tools"].is_array() => page,
                other => return Err(breach("a list of tools", other)),
            };
            size += Bulk::of(page.to_string().as_bytes()).in_memory;
            if size > MAX_TOOL_LIST_BYTES {
                let limit = MAX_TOOL_LIST_BYTES >> 20;
                return Err(undecided(format!("the tool list is over the limit of {limit} MiB")));
            }
            inspect(&page)?;
            tools.extend(page["tools"].as_array_mut().into_iter().flat_map(std::mem::take));
            if tools.len().max(cursors.len()) > MAX_TOOLS {
                return Err(undecided(format!(
                    "the tool list is over the limit of {MAX_TOOLS} tools or pages"
                )));
            }
            // A list that goes round in a circle is for protocol/handshake to report.
            match page["nextCursor"].as_str() {
                Some(cursor) if cursors.insert(cursor.to_owned()) => {
                    params = json!({"cursor": cursor})
                }
                _ => break,
            }
        }
        let mut names = HashSet::new();
        tools.retain(|tool| cursors.is_empty() || names.insert(tool["name"].to_string()));
        self.client.http().inspect(|http| http.learn_tools(&tools));
        self.client.inbox.inspector.learn_tools(&tools);
        Ok(tools)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let send = |call| self.client.request("tools/call", call);
        let tickets: Vec<Ticket> = self.farewells.take().into_iter().map(send).collect();
        // Not the notifier, whose waits Ctrl-C ends.
        let delays = self.client.inbox.notifier.delays();
        let held_before = delays.total();
        let held = || if interrupted() { Duration::ZERO } else { delays.total() - held_before };
        let deadline = Instant::now() + clock::chore_limit();
        while !tickets.iter().all(|it| self.has_answered(*it)) && Instant::now() < deadline + held()
        {
            std::thread::sleep(clock::poll_interval() / 4);
        }
    }
}

impl Observed for Answer {
    fn kinds(&self) -> Kinds {
        match self {
            Self::Lost(_) => [Kind::ServerDied].into(),
            Self::Oversized => [Kind::TooLong].into(),
            Self::Result(_) | Self::Error(_) | Self::Status(..) => Kinds::new(),
        }
    }
}

pub fn no_reply_to(request: &str, waited: Duration) -> Stop {
    Basis::Silence
        .breach(format!("a reply to {request}"), format!("none within {waited:.1?}"))
        .of_kind(Kind::NoReply)
}

/// Otherwise the checks would go to somebody else's server, and take it for ours.
fn require_vacant(target: &Target, endpoint: &Endpoint) -> Checked {
    // The last launch may have gone through a wrapper that frees the port a little later.
    let wait = if target.reapers.any_started() { timing::promptly() } else { Duration::ZERO };
    if notifier::poll(wait, || !endpoint.answers()) {
        return Ok(());
    }
    Err(undecided(format!(
        "something already answers at {}, so the server was not launched\nhint: put {{port}} in \
         --url and in the server's arguments; or leave out the command, to check what is running \
         there",
        endpoint.address()
    )))
}
