//! Streamable HTTP, and the HTTP+SSE transport that came before it.
//!
//! `link` makes one request and `exchange` reads what comes of it, with `events` for streams.
//! This file runs them as tasks, for a caller that is not asynchronous.

mod endpoint;
mod events;
mod exchange;
mod link;
mod mirror;
pub mod tls;

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use hyper::Method;
use serde_json::Value;
use tokio::runtime::{Builder, Handle};
use tokio::task::JoinHandle;

pub use self::endpoint::Endpoint;
use self::events::Cursor;
use self::link::{Link, Outgoing, SESSION, VERSION, header};
pub use self::mirror::{HeaderMarks, marked_arguments};
use super::{Answer, Era, Inbox, Pacer, Reply};
use crate::base::interrupt::interrupted;
use crate::base::sync::lock;
use crate::base::{clock, trouble};

/// One for the whole run, started on first use.
fn runtime() -> io::Result<Handle> {
    static STARTED: Mutex<Option<Handle>> = Mutex::new(None);
    let mut started = lock(&STARTED);
    if let Some(handle) = &*started {
        return Ok(handle.clone());
    }
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    trouble::spawn_thread(move || runtime.block_on(std::future::pending()))?;
    Ok(started.insert(handle).clone())
}

pub struct Http {
    runtime: Handle,
    link: Arc<Link>,
    marks: Arc<HeaderMarks>,
    open_requests: Mutex<HashMap<u64, Task>>,
    listener: Mutex<Option<Task>>,
}

/// It ends, and its connection closes, when it is dropped.
struct Task(JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Http {
    pub fn new(
        endpoint: Endpoint,
        inbox: Arc<Inbox>,
        pacer: Arc<Pacer>,
        marks: Arc<HeaderMarks>,
    ) -> io::Result<Self> {
        let link = Link {
            endpoint: endpoint.into(),
            session: Mutex::default(),
            post_to: Mutex::default(),
            inbox,
            pacer,
        };
        Ok(Self {
            runtime: runtime()?,
            link: Arc::new(link),
            marks,
            open_requests: Mutex::default(),
            listener: Mutex::default(),
        })
    }

    /// Changes how later requests present themselves; the session stays.
    pub fn present_as(&self, endpoint: Endpoint) {
        *lock(&self.link.endpoint) = endpoint;
    }

    pub fn endpoint(&self) -> Endpoint {
        lock(&self.link.endpoint).clone()
    }

    pub fn learn_tools(&self, tools: &[Value]) {
        self.marks.learn(tools);
    }

    pub(super) fn agree_on(&self, version: &str) {
        lock(&self.link.session).extend(header(VERSION, version));
    }

    pub(super) fn request(&self, message: &Value, body: String, era: Era) {
        let Some(id) = message["id"].as_u64() else { return };
        let opens = message["method"] == "initialize";
        let mut outgoing = self.post(message, body.clone(), era);
        if opens {
            outgoing.headers.remove(SESSION);
            outgoing.headers.remove(VERSION);
        }
        let link = self.link.clone();
        let task = self.runtime.spawn(async move {
            let mut outcome = link.exchange(outgoing, id, era).await;
            let mut old_stream = None;
            if opens && outcome.iter().flatten().any(may_be_the_old_transport) {
                match link.open_old_transport().await {
                    Ok(None) => {}
                    Ok(stream) => old_stream = stream,
                    Err(error) => outcome = Err(error),
                }
            }
            let settle = |outcome: anyhow::Result<Option<Reply>>| {
                let lost = |error| Some(Answer::Lost(format!("{error:#}")).into());
                outcome.unwrap_or_else(lost).into_iter().for_each(|it| link.inbox.settle(id, it));
            };
            let Some(stream) = old_stream else { return settle(outcome) };
            let again = async {
                link.pacer.book(true);
                settle(link.exchange(link.outgoing(Method::POST, body), id, era).await);
            };
            tokio::join!(again, link.clone().read_old_stream(stream));
        });
        let mut open = lock(&self.open_requests);
        open.retain(|_, task| !task.0.is_finished());
        open.insert(id, Task(task));
    }

    /// Connections keep no order between them, so this waits for the message to land.
    pub(super) fn notify(&self, message: &Value, body: String, era: Era) {
        self.deliver(self.post(message, body, era));
    }

    /// Opens the stream for a server's own requests. Without a session it could match no answer.
    pub(super) fn listen(&self) {
        if !lock(&self.link.session).contains_key(SESSION) {
            return;
        }
        let link = self.link.clone();
        let (opening, opened) = mpsc::channel();
        let task = self.runtime.spawn(async move {
            let stream = link.open_stream(Cursor::default()).await;
            drop(opening);
            if let Ok(stream) = stream {
                let _ = link.listen(stream).await;
            }
        });
        *lock(&self.listener) = Some(Task(task));
        // Some servers send no head until they have an event.
        self.await_end(&opened, clock::scaled(300));
    }

    pub(super) fn disconnect(&self, id: &Value) {
        if id.as_u64().and_then(|id| lock(&self.open_requests).remove(&id)).is_some() {
            self.link.inbox.note_sent(&format!("(closed the connection of request {id})"));
        }
    }

    pub(super) fn close(&self) {
        lock(&self.open_requests).clear();
        *lock(&self.listener) = None;
        if lock(&self.link.session).contains_key(SESSION) {
            self.deliver(self.link.outgoing(Method::DELETE, String::new()));
        }
    }

    fn post(&self, message: &Value, body: String, era: Era) -> Outgoing {
        let mut outgoing = self.link.outgoing(Method::POST, body);
        if era == Era::Modern {
            outgoing.headers.extend(header(VERSION, era.version()));
            outgoing.headers.extend(self.marks.headers_for(message));
        }
        outgoing
    }

    fn deliver(&self, outgoing: Outgoing) {
        let link = self.link.clone();
        let (sending, sent) = mpsc::channel();
        let _task = Task(self.runtime.spawn(async move {
            link.deliver(outgoing).await;
            drop(sending);
        }));
        self.await_end(&sent, clock::chore_limit());
    }

    /// Waits for a task to drop its end. Ctrl-C only stops the limit from moving, so that a
    /// session is still closed.
    fn await_end(&self, end: &mpsc::Receiver<()>, limit: Duration) {
        let delays = self.link.inbox.notifier.delays();
        let held_before = delays.total();
        let began = Instant::now();
        while end.recv_timeout(clock::poll_interval()) == Err(mpsc::RecvTimeoutError::Timeout) {
            let held = if interrupted() { Duration::ZERO } else { delays.total() - held_before };
            if began.elapsed() > limit + held {
                return;
            }
        }
    }
}

/// A JSON-RPC error comes from a server that has understood the POST.
fn may_be_the_old_transport(refusal: &Reply) -> bool {
    matches!(refusal.answer, Answer::Status(400 | 404 | 405, _))
}
