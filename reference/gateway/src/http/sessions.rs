//! The sessions of one token, in which the revisions before 2026-07-28 cancel a request by its id.
//!
//! rmcp's own sessions mix up requests with the same id, and number their events, which invites
//! clients to resume streams that are not kept.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rmcp::model::RequestId;
use rmcp::transport::common::server_side_http::{SessionId, session_id};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub const MAX_SESSIONS_PER_TOKEN: usize = 1024;
const IDLE_LIMIT: Duration = Duration::from_secs(30 * 60);
/// Nezha's clients initialize and ignore the session. After this, theirs make room for others.
const UNUSED_LIMIT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<SessionId, Arc<Session>>>);

pub struct Session {
    pub version: String,
    pub ended: CancellationToken,
    opened: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    requests: HashMap<RequestId, CancellationToken>,
    last_used: Option<Instant>,
}

/// Holds a request's id while it awaits its reply.
pub struct Claim {
    pub cancelled: CancellationToken,
    id: RequestId,
    session: Arc<Session>,
}

impl Sessions {
    /// `None` if there is no room.
    pub fn open(&self, version: &str) -> Option<SessionId> {
        let mut sessions = lock(&self.0);
        if sessions.len() >= MAX_SESSIONS_PER_TOKEN {
            sessions.retain(|_, session| !session.has_expired() && !session.is_ignored());
        }
        if sessions.len() >= MAX_SESSIONS_PER_TOKEN {
            return None;
        }
        let id = session_id();
        sessions.insert(id.clone(), Session::new(version));
        Some(id)
    }

    pub fn enter(&self, id: &str) -> Option<Arc<Session>> {
        let session = lock(&self.0).get(id).filter(|session| !session.has_expired())?.clone();
        lock(&session.state).last_used = Some(Instant::now());
        Some(session)
    }

    pub fn end(&self, id: &str) -> Option<()> {
        lock(&self.0).remove(id).filter(|session| !session.has_expired())?.ended.cancel();
        Some(())
    }
}

impl Session {
    pub fn new(version: &str) -> Arc<Self> {
        Arc::new(Self {
            version: version.into(),
            ended: CancellationToken::new(),
            opened: Instant::now(),
            state: Mutex::default(),
        })
    }

    /// `None` if another request has that id.
    pub fn claim(self: &Arc<Self>, id: &RequestId) -> Option<Claim> {
        let requests = &mut lock(&self.state).requests;
        if requests.contains_key(id) {
            return None;
        }
        let cancelled = self.ended.child_token();
        requests.insert(id.clone(), cancelled.clone());
        Some(Claim { cancelled, id: id.clone(), session: self.clone() })
    }

    /// The id is free at once.
    pub fn cancel(&self, id: &RequestId) {
        if let Some(request) = lock(&self.state).requests.remove(id) {
            request.cancel();
        }
    }

    fn has_expired(&self) -> bool {
        let state = lock(&self.state);
        state.requests.is_empty() && state.last_used.unwrap_or(self.opened).elapsed() >= IDLE_LIMIT
    }

    fn is_ignored(&self) -> bool {
        lock(&self.state).last_used.is_none() && self.opened.elapsed() >= UNUSED_LIMIT
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut state = lock(&self.session.state);
        state.last_used = Some(Instant::now());
        // After a cancellation the id may be another request's.
        if !self.cancelled.is_cancelled() {
            state.requests.remove(&self.id);
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
