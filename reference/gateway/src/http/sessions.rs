//! The sessions of one token, which the revisions before 2026-07-28 need.

use std::sync::Arc;
use std::time::Duration;

use hyper::HeaderMap;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::session::{SessionId, SessionManager};
use tokio::sync::Notify;

pub const MAX_SESSIONS_PER_TOKEN: usize = 1024;
const IDLE_LIMIT: Duration = Duration::from_secs(30 * 60);

pub struct Sessions {
    pub manager: Arc<LocalSessionManager>,
    pub deleted: Notify,
}

impl Sessions {
    pub fn new() -> Self {
        let mut manager = LocalSessionManager::default();
        manager.session_config.keep_alive = Some(IDLE_LIMIT);
        // rmcp would keep every result, of up to 10 MiB, for a minute in case a stream resumes.
        manager.session_config.completed_cache_ttl = Duration::ZERO;
        manager.session_config.sse_retry = None;
        Self { manager: Arc::new(manager), deleted: Notify::new() }
    }

    pub fn id_in(headers: &HeaderMap) -> Option<SessionId> {
        Some(headers.get("mcp-session-id")?.to_str().ok()?.into())
    }

    /// Ends when the session is deleted. rmcp alone would let its calls run for 5 s more.
    pub async fn ended(&self, id: &SessionId) {
        loop {
            let deleted = self.deleted.notified();
            if !self.manager.sessions.read().await.contains_key(id) {
                return;
            }
            deleted.await;
        }
    }

    /// Keeps a session that has just opened, unless it is one too many.
    pub async fn admit(&self, id: &SessionId) -> bool {
        let has_room = self.manager.sessions.read().await.len() <= MAX_SESSIONS_PER_TOKEN;
        if !has_room {
            let _ = self.manager.close_session(id).await;
        }
        has_room
    }
}
