//! Launches a check's server, opens the protocol, and finds the server's own process.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Call, Evidence, Lab};
use crate::adapter::{Parts, SetupCall, fill};
use crate::bell::{self, Turnstile};
use crate::launch::Launched;
use crate::probe::{PROBE_NAME, Step};
use crate::processes::{self, Process};
use crate::scratch::text_of;
use crate::text::excerpt;
use crate::timing;
use crate::verdict::{Basis, Checked, skip, undecided};
use crate::wire::{Answer, Bulk, Client, Endpoint, Http, Inbox, Reply, Stdio, Ticket, Transport};
use crate::witness::Seen;

const DEFAULT_CAP: usize = 64 << 10;
const CONFIG_NAME: &str = "config.json";
const MAX_TOOL_PAGES: usize = 50;
/// In memory, over all pages.
const MAX_TOOL_LIST_BYTES: usize = 16 << 20;

/// Start-up is the one part of a check that is heavy on the processor.
static STARTING: LazyLock<Turnstile> =
    LazyLock::new(|| Turnstile::new(std::thread::available_parallelism().map_or(2, usize::from)));

// The client drops first, which closes the server's stdin.
pub struct Server {
    pub client: Client,
    pub launched: Option<Launched>,
    /// The result of the opening request, once it has come.
    pub opened: Option<Value>,
    opening: Option<Ticket>,
    /// Why it did not open.
    failure: Option<String>,
    /// What set-up calls gave.
    pub(super) saved: BTreeMap<String, Value>,
}

impl Server {
    pub fn evidence(&self) -> Evidence {
        let stderr = self.launched.as_ref().map(|it| it.stderr_excerpt(900)).unwrap_or_default();
        Evidence { exchange: self.client.inbox.transcript(), stderr }
    }

    pub fn exit(&self) -> Option<(std::process::ExitStatus, Instant)> {
        self.launched.as_ref()?.exit()
    }

    /// Whether waiting for `ticket` is over.
    pub fn has_answered(&self, ticket: Ticket) -> bool {
        // A command that it leaked may hold the server's stdout open after a crash.
        if let Some((status, _)) =
            self.exit().filter(|(status, at)| !status.success() && at.elapsed() > timing::moment())
        {
            self.client.inbox.close(&format!("the server ended ({status})"));
        }
        self.client.inbox.answered_at(ticket.id).is_some()
    }

    pub fn reply(&self, ticket: Ticket, deadline: Instant) -> Option<Reply> {
        let bell = &self.client.inbox.bell;
        bell.until(deadline, || self.has_answered(ticket).then_some(()))?;
        let mut reply = self.client.inbox.take(ticket.id)?;
        if let (Answer::Lost(reason), Some(_)) = (&mut reply.answer, &self.launched)
            && let Some((status, _)) = bell.within(timing::promptly(), || self.exit())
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
            None => {
                Err(Basis::Silence
                    .breach(format!("a reply to {method}"), silence(timing::patience())))
            }
        }
    }

    pub fn tools(&self) -> Checked<Vec<Value>> {
        let (mut tools, mut params) = (Vec::new(), json!({}));
        let mut size = 0;
        for _ in 0..MAX_TOOL_PAGES {
            let mut page = match self.ask("tools/list", params)? {
                Answer::Result(page) if page["tools"].is_array() => page,
                other => return Err(crate::verdict::breach("a list of tools", other)),
            };
            size += Bulk::of(page.to_string().as_bytes()).in_memory;
            if size > MAX_TOOL_LIST_BYTES {
                let limit = MAX_TOOL_LIST_BYTES >> 20;
                return Err(undecided(format!("the tool list is over the limit of {limit} MiB")));
            }
            tools.extend(page["tools"].as_array_mut().into_iter().flat_map(std::mem::take));
            let Some(cursor) = page["nextCursor"].as_str().filter(|_| tools.len() < 5_000) else {
                break;
            };
            params = json!({"cursor": cursor});
        }
        Ok(tools)
    }

    pub fn close_stdin(&self) {
        if let Transport::Stdio(stdio) = &self.client.transport {
            stdio.close();
        }
    }
}

pub fn silence(waited: Duration) -> String {
    format!("none within {waited:.1?}")
}

/// Makes an adapter's set-up calls, and returns `variables` with what they saved.
pub fn run_setup(
    setup: &[SetupCall],
    mut variables: BTreeMap<String, Value>,
    mut call_tool: impl FnMut(Value) -> Checked<Answer>,
) -> Checked<BTreeMap<String, Value>> {
    for call in setup {
        let answer = call_tool(
            json!({"name": call.tool, "arguments": fill(&call.arguments.clone().into(), &variables)}),
        );
        let failed = |why: String| undecided(format!("the set-up call to {} {why}", call.tool));
        let parts = Parts::of(answer.map_err(|stop| failed(format!("failed: {stop}")))?);
        let said = excerpt(&parts.everything(), 300);
        if parts.is_error {
            return Err(failed(format!("failed: {said}")));
        }
        for (name, source) in &call.save {
            let value =
                source.read(&parts).ok_or_else(|| failed(format!("gave no {source}: {said}")))?;
            variables.insert(name.clone(), value);
        }
    }
    Ok(variables)
}

/// A launch with its placeholders filled.
pub struct LaunchLine {
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    url: Option<String>,
}

impl Lab<'_> {
    /// The open server, launched now if need be.
    pub fn server(&mut self) -> Checked<&Server> {
        if self.server.as_ref().is_none_or(|server| server.opened.is_none()) {
            let turn = STARTING.enter();
            let opened = self.try_to_open(timing::timeout_grace())?;
            // A server that is slow without being busy must not hold up the others.
            drop(turn);
            if !opened && !self.try_to_open(timing::startup())? {
                let waited = timing::startup();
                return Err(undecided(format!(
                    "the server did not answer the handshake within {waited:?}"
                )));
            }
        }
        self.launch()
    }

    /// Ends the server, so that the next call starts a new one.
    pub fn dismiss(&mut self) {
        if let Some(server) = self.server.take() {
            self.last_evidence = server.evidence();
        }
    }

    /// The server, launched now if need be, without a word sent to it.
    pub fn launch(&mut self) -> Checked<&Server> {
        let server = match self.server.take() {
            Some(server) => server,
            None if bell::interrupted() => return Err(undecided("interrupted")),
            None => self.start_server()?,
        };
        Ok(self.server.insert(server))
    }

    pub fn launch_line(&self) -> Checked<LaunchLine> {
        let (target, settings, mut variables) = (self.target, &self.settings, self.variables());
        if target.mentions("config") {
            let config = format!("{:#}\n", target.config(settings, variables.clone()));
            self.folder.write(CONFIG_NAME, config.as_bytes())?;
        }
        let port = match target.mentions("port") {
            true => TcpListener::bind("127.0.0.1:0")?.local_addr()?.port(),
            false => 0,
        };
        let timeout =
            settings.timeout.unwrap_or_else(|| self.tool.nearest_timeout(timing::long_timeout()));
        variables.extend([
            ("config".into(), text_of(&self.folder.dir.join(CONFIG_NAME)).into()),
            ("port".into(), port.to_string().into()),
            ("timeout".into(), timeout.as_secs().to_string().into()),
            ("max_output_bytes".into(), settings.cap.unwrap_or(DEFAULT_CAP).to_string().into()),
        ]);
        let filled = |word: &String| match fill(&word.as_str().into(), &variables) {
            Some(Value::String(word)) => word,
            _ => word.clone(),
        };
        let env = target.env.iter().map(|(name, value)| (name.clone(), filled(value)));
        let env = env.chain(settings.server_env.iter().cloned()).collect();
        Ok(LaunchLine {
            argv: target.command.iter().map(filled).collect(),
            env,
            url: target.url.as_ref().map(filled),
        })
    }

    fn start_server(&mut self) -> Checked<Server> {
        let (LaunchLine { argv, env, url }, inbox) =
            (self.launch_line()?, Inbox::new(self.bell.clone(), self.target.scratch.path().into()));
        let start = || {
            Launched::start(&self.target.keepers, &argv, &env, self.settings.plumbing, &self.bell)
                .inspect_err(crate::trouble::consider)
                .map_err(|error| undecided(format!("cannot start {}: {error}", argv[0])))
        };
        let (launched, transport) = match url {
            None => {
                let (launched, pipes) = start()?;
                (Some(launched), Transport::Stdio(Stdio::attach(pipes, inbox.clone())?))
            }
            Some(url) => {
                let endpoint = Endpoint::new(&url, &self.target.headers).map_err(undecided)?;
                if self.target.launches() {
                    self.require_vacant(&endpoint)?;
                }
                let launched = self.target.launches().then(start).transpose()?;
                let launched =
                    launched.map(|(mut launched, pipes)| launched.ignore(pipes).map(|()| launched));
                (launched.transpose()?, Transport::Http(Http::new(endpoint, inbox.clone())?))
            }
        };
        let client = Client { era: self.settings.era.unwrap_or(self.target.era), transport, inbox };
        Ok(Server {
            client,
            launched,
            opened: None,
            opening: None,
            failure: None,
            saved: BTreeMap::new(),
        })
    }

    /// Otherwise the checks would go to somebody else's server, and take it for ours.
    fn require_vacant(&self, endpoint: &Endpoint) -> Checked {
        // The last launch may have gone through a wrapper that frees the port a little later.
        let wait =
            if self.target.keepers.any_started() { timing::promptly() } else { Duration::ZERO };
        bell::poll(wait, || (!endpoint.answers()).then_some(())).ok_or_else(|| {
            undecided(format!(
                "something already answers at {}, so the server was not launched\nhint: put \
                 {{port}} in --url and in the server's arguments; or leave out the command, to \
                 check what is running there",
                endpoint.address()
            ))
        })
    }

    /// Takes the handshake as far as `limit` allows, and says whether it is done.
    pub fn try_to_open(&mut self, limit: Duration) -> Checked<bool> {
        let deadline = Instant::now() + limit;
        self.launch()?;
        let (variables, setup) = (self.variables(), &self.target.adapter.setup);
        let Some(server) = self.server.as_mut().filter(|server| server.opened.is_none()) else {
            return Ok(true);
        };
        if let (Transport::Http(http), Some(_), None) =
            (&server.client.transport, &server.launched, server.opening)
        {
            let endpoint = http.endpoint();
            let listens_or_ended = || (endpoint.answers() || server.exit().is_some()).then_some(());
            if bell::poll(limit, listens_or_ended).is_none() {
                return Ok(false);
            }
        }
        if let Some(failure) = &server.failure {
            return Err(undecided(failure));
        }
        let (method, params) = server.client.era.opening();
        let ticket = *server.opening.get_or_insert_with(|| server.client.request(method, params));
        let opened = match server.reply(ticket, deadline).map(|reply| reply.answer) {
            None => return Ok(false),
            Some(Answer::Result(opened)) if opened.is_object() => opened,
            Some(other) => {
                return Err(undecided(
                    server.failure.insert(format!("the server did not open: {method} got {other}")),
                ));
            }
        };
        server.client.acknowledge(&opened);
        server.opened = Some(opened);
        server.saved = run_setup(setup, variables, |params| server.ask("tools/call", params))?;
        Ok(true)
    }

    /// Finds the server's own process behind any wrapper: the probe's nearest ancestor that was
    /// there before the first call and is not a shell. Call it before any other call.
    pub fn server_process(&mut self) -> Checked<Process> {
        self.needs_launch()?;
        let launched = self.server()?.launched.as_ref().map(Launched::pid);
        let mut older: Vec<_> =
            launched.into_iter().flat_map(processes::descendants).map(|p| p.pid).collect();
        older.extend(launched);
        let running = self.start(Call::new([Step::Hold]))?;
        let found = self.server_above(&running.leader, |process| older.contains(&process.pid));
        running.leader.go_on(0);
        self.finish(&running)?;
        found
    }

    /// The server's process among the `eligible` ancestors of a live probe.
    pub fn server_above(
        &self,
        probe: &Seen,
        eligible: impl Fn(&Process) -> bool,
    ) -> Checked<Process> {
        let launched =
            self.server.as_ref().and_then(|server| server.launched.as_ref()).map(Launched::pid);
        let ancestors: Vec<Process> =
            probe.pid.and_then(Process::find).iter().flat_map(Process::ancestors).collect();
        let top = ancestors.iter().position(|process| Some(process.pid) == launched);
        // Such as `timeout 60 sh -c COMMAND`.
        let command = format!("{PROBE_NAME} {}", probe.script);
        let wraps_the_command =
            |it: &Process| it.command_line().replace('\'', "").contains(&command);
        let candidates = || {
            let below_launch = ancestors[..top.map_or(0, |top| top + 1)].iter();
            below_launch.filter(|process| eligible(process) && !wraps_the_command(process))
        };
        match candidates().find(|process| !process.is_shell()).or(candidates().next()) {
            Some(process) => Ok(process.clone()),
            None => skip("the server's process is not among the command's ancestors"),
        }
    }

    /// Whether a signal to the group of a live probe can reach only what this check has started.
    pub fn owns_group_of(&self, probe: &Seen) -> bool {
        let keeper = self.server.as_ref().and_then(|it| it.launched.as_ref()).map(|it| it.keeper);
        let mut ancestors =
            probe.pid.and_then(Process::find).into_iter().flat_map(|it| it.ancestors());
        // A group lies within a session, and every session below a keeper was begun there.
        probe.facts.leads_group || ancestors.any(|ancestor| Some(ancestor.pid) == keeper)
    }

    /// The process that was launched, which may be a wrapper.
    pub fn launched_process(&mut self) -> Checked<Process> {
        let launched = self.server()?.launched.as_ref().and_then(|it| Process::find(it.pid()));
        launched.map_or_else(|| skip("the server's process cannot be found"), Ok)
    }

    pub fn exit_status(&self) -> Option<std::process::ExitStatus> {
        self.server.as_ref()?.exit().map(|(status, _)| status)
    }

    pub fn stderr(&self) -> String {
        self.server
            .as_ref()
            .and_then(|it| it.launched.as_ref())
            .map(Launched::stderr)
            .unwrap_or_default()
    }

    /// Requires that the server still lists its tools and runs a command.
    pub fn carries_on(&mut self, after: &str) -> Checked {
        let listed = self.server()?.tools();
        let ran =
            listed.and_then(|_| self.run_or_fail(Call::new([Step::Stdout("zqcarries-on".into())])));
        let outcome =
            ran.map_err(|stop| stop.expecting(format!("the server carries on after {after}")))?;
        let works =
            outcome.has(crate::probe::Stream::Stdout, "zqcarries-on") && outcome.has_status(0);
        crate::verdict::require(works, format!("a later call works after {after}"), outcome)
    }
}
