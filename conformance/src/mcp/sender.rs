//! Sends each request, and again where a server may ask for that: after a rate limit, after
//! `input_required`, and in a new session. A command that has run is never asked for twice.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::{Value, json};

use super::features::supply_input;
use super::limits::{Limit, Sign, Wait};
use super::{Answer, Era, Http, Inbox, Life, Pacer, Reply, Runs, Stdio, Ticket};
use crate::base::sync::lock;
use crate::base::{clock, notifier, trouble};

pub enum Transport {
    Stdio(Stdio),
    Http(Http),
}

pub(super) struct RequestSender {
    era: Era,
    pub transport: Transport,
    pub pacer: Arc<Pacer>,
    inbox: Arc<Inbox>,
    /// Those that have had no final answer, by ticket.
    requests: Mutex<HashMap<u64, Request>>,
    /// By ticket, when a refused request last went out.
    resent: Mutex<HashMap<u64, Instant>>,
    /// How many HTTP sessions have been replaced.
    session: AtomicU64,
    renewing: Mutex<()>,
}

#[derive(Clone)]
struct Request {
    /// With the id under which it last went out.
    message: Arc<Value>,
    runs: Runs,
    session: u64,
    limited_since: Option<Instant>,
    has_outlived_a_session: bool,
    rounds: u32,
    is_withdrawn: bool,
}

/// Why an answer is not the last.
enum Again {
    AfterLimit(Limit),
    InNewSession,
    WithInput(Value),
}

impl RequestSender {
    pub fn new(era: Era, transport: Transport, inbox: Arc<Inbox>, pacer: Arc<Pacer>) -> Arc<Self> {
        let sender = Arc::new(Self {
            era,
            transport,
            pacer,
            inbox,
            requests: Mutex::default(),
            resent: Mutex::default(),
            session: AtomicU64::new(0),
            renewing: Mutex::default(),
        });
        sender.inbox.report_to(&sender);
        sender
    }

    pub fn http(&self) -> Option<&Http> {
        match &self.transport {
            Transport::Http(http) => Some(http),
            Transport::Stdio(_) => None,
        }
    }

    pub fn request(&self, id: u64, method: &str, params: Value, runs: Runs) -> Ticket {
        let request = Request {
            message: json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).into(),
            runs,
            session: self.session.load(SeqCst),
            limited_since: None,
            has_outlived_a_session: false,
            rounds: 0,
            is_withdrawn: false,
        };
        self.pacer.await_turn(request.is_about_a_command(), || true);
        let message = request.message.clone();
        lock(&self.requests).insert(id, request);
        let sent = Instant::now();
        self.transmit(&message);
        Ticket { id, sent }
    }

    fn transmit(&self, request: &Value) {
        let line = request.to_string();
        self.inbox.note_sent(&line);
        match &self.transport {
            Transport::Stdio(stdio) => stdio.send(line),
            Transport::Http(http) => http.request(request, line, self.era),
        }
    }

    pub fn notify(&self, method: &str, params: Value) {
        let message = json!({"jsonrpc": "2.0", "method": method, "params": params});
        self.send_aside(&message, message.to_string());
    }

    /// Sends what gets no reply.
    pub fn send_aside(&self, message: &Value, line: String) {
        self.inbox.note_sent(&line);
        match &self.transport {
            Transport::Stdio(stdio) => stdio.send(line),
            Transport::Http(http) => http.notify(message, line, self.era),
        }
    }

    pub fn acknowledge(&self, opened: &Value) {
        if let Some((http, version)) = self.http().zip(opened["protocolVersion"].as_str()) {
            http.agree_on(version);
        }
        self.notify("notifications/initialized", json!({}));
        self.http().into_iter().for_each(Http::listen);
    }

    pub fn resent_at(&self, ticket: u64) -> Option<Instant> {
        lock(&self.resent).get(&ticket).copied()
    }

    /// Sees to it that the request goes out no more, and gives the id that the server knows.
    pub fn withdraw(&self, ticket: u64) -> Option<u64> {
        let mut requests = lock(&self.requests);
        let request = requests.get_mut(&ticket)?;
        request.is_withdrawn = true;
        request.message["id"].as_u64()
    }

    pub fn close(&self) {
        lock(&self.requests).clear();
        match &self.transport {
            Transport::Stdio(stdio) => stdio.close(),
            Transport::Http(http) => http.close(),
        }
    }

    /// Takes the answer to a request's latest sending.
    pub fn hear(self: Arc<Self>, ticket: u64, reply: Reply) {
        let Some(request) = lock(&self.requests).get(&ticket).cloned() else {
            return self.inbox.keep(ticket, reply);
        };
        self.inbox.inspector.see_answer(&request.message, &reply.answer);
        let again = match self.reason_to_resend(&request, &reply) {
            Ok(Some(again)) => again,
            Ok(None) => return self.conclude(ticket, reply),
            Err(reason) => return self.abandon(ticket, reason),
        };
        // From this moment, so that no deadline passes before the thread has started.
        let since = request.limited_since.unwrap_or(reply.at);
        let wait = matches!(again, Again::AfterLimit(_))
            .then(|| self.pacer.wait(request.is_about_a_command(), since));
        let sender = self.clone();
        let started = trouble::spawn_thread(move || {
            sender.follow_up(ticket, request, again, reply, wait);
        });
        if let Err(error) = started {
            self.abandon(ticket, format!("shellproof could not send it again: {error}"));
        }
    }

    fn reason_to_resend(&self, request: &Request, reply: &Reply) -> Result<Option<Again>, String> {
        if let Some(limit) = Limit::in_reply(reply, &request.message)
            && self.pacer.believes(&limit, &request.runs, request.is_tool_call())?
        {
            return Ok(Some(Again::AfterLimit(limit)));
        }
        if request.limited_since.is_some() {
            self.pacer.note_admission();
        }
        Ok(match &reply.answer {
            _ if reply.http.session_has_ended && !request.has_outlived_a_session => {
                Some(Again::InNewSession)
            }
            Answer::Result(result)
                if result["resultType"] == "input_required"
                    && self.era == Era::Modern
                    && request.is_tool_call() =>
            {
                Some(Again::WithInput(result.clone()))
            }
            _ => None,
        })
    }

    fn follow_up(
        &self,
        ticket: u64,
        mut request: Request,
        again: Again,
        reply: Reply,
        wait: Option<Wait>,
    ) {
        let is_wanted = || lock(&self.requests).get(&ticket).is_some_and(|it| !it.is_withdrawn);
        let mut message = Value::clone(&request.message);
        let is_about_a_command = request.is_about_a_command();
        match &again {
            Again::AfterLimit(limit) => {
                let since = *request.limited_since.get_or_insert(reply.at);
                if let Err(reason) = self.pacer.close_for(limit, since) {
                    return self.abandon(ticket, reason);
                }
                self.pacer.await_turn(is_about_a_command, is_wanted);
            }
            Again::InNewSession => {
                request.has_outlived_a_session = true;
                if !self.renew_session(request.session) {
                    return self.conclude(ticket, reply);
                }
                self.pacer.await_turn(is_about_a_command, is_wanted);
            }
            Again::WithInput(asked) => {
                if let Err(why) = supply_input(&mut message["params"], asked, &self.inbox.root()) {
                    return self.conclude(ticket, Answer::Lost(why).into());
                }
                // A server may hold a long call open like this.
                notifier::pause(clock::poll_interval() * request.rounds.min(10));
                request.rounds += 1;
                request.limited_since = None;
                self.pacer.await_turn(true, is_wanted);
                if request.runs.life() != Life::Unseen {
                    request.runs = Runs::Nothing;
                }
            }
        }
        // A server may refuse, and start the command a little later all the same.
        if request.runs.life() != Life::Unseen {
            return match again {
                Again::AfterLimit(limit) if limit.sign == Sign::Code => {
                    self.abandon(ticket, limit.withheld_result())
                }
                _ => self.conclude(ticket, reply),
            };
        }
        // Before its own command can start, and be taken for another.
        drop(wait);
        // Under the lock, so that a cancellation either stops it or names its new id.
        let mut requests = lock(&self.requests);
        let Some(entry) = requests.get_mut(&ticket).filter(|it| !it.is_withdrawn) else { return };
        let Some(id) = self.inbox.expect_again(ticket) else { return };
        if request.rounds == 0 {
            lock(&self.resent).insert(ticket, Instant::now());
        }
        message["id"] = id.into();
        *entry = Request { message: message.into(), session: self.session.load(SeqCst), ..request };
        self.transmit(&entry.message);
    }

    /// Replaces the session with this number, unless another request has. Says whether it is done.
    fn renew_session(&self, ended: u64) -> bool {
        let _alone = lock(&self.renewing);
        if self.session.load(SeqCst) != ended {
            return true;
        }
        let (method, params) = self.era.opening();
        let id = self.request(self.inbox.expect_own_reply(), method, params, Runs::Nothing).id;
        let reply = self.inbox.notifier.within(clock::scaled(15_000), || self.inbox.take(id));
        let Some(Answer::Result(opened)) = reply.map(|reply| reply.answer) else { return false };
        self.acknowledge(&opened);
        self.pacer.note_lost_session();
        self.session.fetch_add(1, SeqCst);
        true
    }

    fn conclude(&self, ticket: u64, reply: Reply) {
        lock(&self.requests).remove(&ticket);
        self.inbox.keep(ticket, reply);
    }

    /// The check can have no verdict now.
    fn abandon(&self, ticket: u64, reason: String) {
        lock(&self.requests).remove(&ticket);
        self.inbox.notifier.delays().note(|it| it.dead_end = Some(reason.clone()));
        self.inbox.keep(ticket, Answer::Lost(reason).into());
    }
}

impl Request {
    fn method(&self) -> &str {
        self.message["method"].as_str().unwrap_or_default()
    }

    fn is_tool_call(&self) -> bool {
        self.method() == "tools/call"
    }

    /// Whether it may be a read, a wait or a stop, whose delay a check would feel.
    fn is_about_a_command(&self) -> bool {
        self.is_tool_call() && matches!(self.runs, Runs::Nothing)
    }
}
