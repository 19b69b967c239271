//! What one token's holder meets: its rate limit, its sessions, and each revision's rules for them.

use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::header::{ALLOW, HeaderName, HeaderValue};
use hyper::{HeaderMap, StatusCode};
use rmcp::model::{ErrorData, ProtocolVersion};
use serde_json::Value;
use shellproof_common::json::{BATCH_REVISION, check_batch};
use tokio::sync::watch;

use super::exchange::{Exchange, Kind};
use super::handler::{Envelope, Handler};
use super::rate::Limiter;
use super::response::{self, Refusal, Response};
use super::sessions::{MAX_SESSIONS_PER_TOKEN, Session, Sessions};
use crate::audit::Audit;
use crate::fleet::Fleet;
use crate::service::Router;
use crate::token::Token;

const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";

/// Each token has sessions of its own, so that none can enter another's.
#[derive(Clone)]
pub struct Tenant {
    /// The calls in flight watch it.
    token: watch::Sender<Arc<Token>>,
    limiter: Arc<Limiter>,
    sessions: Arc<Sessions>,
    handler: Handler,
}

impl Tenant {
    pub fn new(token: Token, fleet: &Arc<Fleet>, audit: &Arc<Audit>) -> Self {
        let limiter = Arc::new(Limiter::new(token.rate_limit));
        let (token, watched) = watch::channel(Arc::new(token));
        let router = Router { token: watched, fleet: fleet.clone(), audit: audit.clone() };
        Self { token, limiter, sessions: Arc::default(), handler: Handler::new(router) }
    }

    pub fn token(&self) -> Arc<Token> {
        self.token.borrow().clone()
    }

    /// Keeps the sessions, and those calls that `token` still allows.
    pub fn renewed(mut self, token: Token) -> Self {
        if token.rate_limit != self.token().rate_limit {
            self.limiter = Arc::new(Limiter::new(token.rate_limit));
        }
        self.token.send_replace(Arc::new(token));
        self
    }

    pub fn revoke(self) {
        self.token.send_modify(|token| Arc::make_mut(token).servers.clear());
    }

    pub async fn post(&self, envelope: Envelope, posted: Value) -> Result<Response, Refusal> {
        let messages = posted.as_array().map_or(std::slice::from_ref(&posted), Vec::as_slice);
        check_batch(messages).map_err(invalid)?;
        // A cancellation must always get through.
        self.limiter
            .admit(messages.iter().filter(|it| Kind::of(it) != Kind::Unanswered).count())?;
        if posted["method"] == "initialize" {
            return self.open_session(self.handler.answer(&envelope, posted).await).await;
        }

        let version = header(&envelope.headers, VERSION)?;
        let own_version =
            posted["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str();
        let has_sessions = [version, own_version].into_iter().flatten().all(has_sessions);
        let session = match header(&envelope.headers, SESSION)?.filter(|_| has_sessions) {
            Some(id) => Some(self.sessions.enter(id).ok_or_else(unknown_session)?),
            None => None,
        };
        if !posted.is_array() && (session.is_none() || Kind::of(&posted) == Kind::Invalid) {
            return Ok(self.handler.answer(&envelope, posted).await);
        }

        version.map(check_version).transpose()?;
        let is_alone = session.is_none();
        // With neither a session nor the header, the specification assumes this revision.
        let session = session.unwrap_or_else(|| Session::new(version.unwrap_or(BATCH_REVISION)));
        if posted.is_array() && session.version != BATCH_REVISION {
            return Err(invalid(format!("only protocol {BATCH_REVISION} has batches")));
        }
        let handler = self.handler.clone();
        Ok(Exchange { handler, envelope, session, is_alone }.answer(posted).await)
    }

    pub fn delete(&self, headers: &HeaderMap) -> Result<Response, Refusal> {
        let version = header(headers, VERSION)?;
        version.map(check_version).transpose()?;
        if !version.is_none_or(has_sessions) {
            let reason = "this protocol revision has no sessions";
            return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, reason).with(ALLOW, "POST"));
        }
        let id =
            header(headers, SESSION)?.ok_or_else(|| invalid(format!("{SESSION} is required")))?;
        self.sessions.end(id).ok_or_else(unknown_session)?;
        Ok(response::accepted())
    }

    /// Adds a session to a successful reply to `initialize`.
    async fn open_session(&self, reply: Response) -> Result<Response, Refusal> {
        let (mut head, body) = reply.into_parts();
        let Ok(body) = body.collect().await.map(|body| body.to_bytes());
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        if let Some(version) = reply["result"]["protocolVersion"].as_str() {
            let id = self.sessions.open(version).ok_or_else(too_many_sessions)?;
            head.headers.extend(
                HeaderValue::from_str(&id).map(|id| (HeaderName::from_static(SESSION), id)),
            );
        }
        Ok(Response::from_parts(head, Full::new(body).boxed_unsync()))
    }
}

fn has_sessions(version: &str) -> bool {
    version < ProtocolVersion::V_2026_07_28.as_str()
}

fn check_version(version: &str) -> Result<(), Refusal> {
    if ProtocolVersion::KNOWN_VERSIONS.iter().any(|known| known.as_str() == version) {
        return Ok(());
    }
    Err(invalid(format!("{VERSION}: {version:.40} is not supported")))
}

/// A proxy might go by another value than we do, so there must not be two.
fn header<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, Refusal> {
    let mut values = headers.get_all(name).iter().map(HeaderValue::to_str);
    match (values.next(), values.next()) {
        (None, _) => Ok(None),
        (Some(Ok(value)), None) => Ok(Some(value)),
        _ => Err(invalid(format!("{name} must be given once, in ASCII"))),
    }
}

fn invalid(reason: String) -> Refusal {
    Refusal::bad_request(ErrorData::invalid_request(reason, None))
}

fn unknown_session() -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, "the session has ended, or never was; initialize again")
}

fn too_many_sessions() -> Refusal {
    let reason = format!(
        "too many sessions for this token (the limit is {MAX_SESSIONS_PER_TOKEN}); end some with \
         DELETE"
    );
    Refusal::new(StatusCode::TOO_MANY_REQUESTS, reason).retry_after(Duration::from_secs(60))
}
