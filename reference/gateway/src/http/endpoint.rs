//! Admits a request (path, token, size) and hands it to rmcp, which checks Host and Origin.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;

use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE};
use hyper::{HeaderMap, Method, Request, StatusCode};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use shellproof_common::json::{MAX_REQUEST_BYTES, escape_line_breaks};

use super::body;
use crate::audit::Audit;
use crate::config::Allowed;
use crate::fleet::Fleet;
use crate::service::{MAX_SESSIONS_PER_TOKEN, Router, Sessions};
use crate::token::{self, Token};

pub const PATH: &str = "/mcp";
const AUDITED_STATUSES: [StatusCode; 4] = [
    StatusCode::UNAUTHORIZED,
    StatusCode::FORBIDDEN,
    StatusCode::PAYLOAD_TOO_LARGE,
    StatusCode::TOO_MANY_REQUESTS,
];

type Response = hyper::Response<BoxBody<Bytes, Infallible>>;

pub struct Endpoint {
    tenants: Vec<Tenant>,
    audit: Arc<Audit>,
}

/// Each token has an MCP service of its own, so that none can enter another's session.
struct Tenant {
    token: Arc<Token>,
    sessions: Arc<Sessions>,
    mcp: StreamableHttpService<Router, LocalSessionManager>,
}

impl Endpoint {
    pub fn new(
        tokens: Vec<Token>,
        allowed: Allowed,
        fleet: &Arc<Fleet>,
        audit: &Arc<Audit>,
    ) -> Self {
        let config = StreamableHttpServerConfig::default()
            .with_allowed_hosts(allowed.hosts)
            .with_allowed_origins(allowed.origins)
            .enforce_origin_validation()
            .with_max_request_body_bytes(MAX_REQUEST_BYTES)
            .with_json_response(true)
            .with_sse_retry(None);
        let tenant = |token: Token| {
            let token = Arc::new(token);
            let sessions = Arc::new(Sessions::new());
            let router = Router {
                token: token.clone(),
                sessions: sessions.clone(),
                fleet: fleet.clone(),
                audit: audit.clone(),
            };
            let manager = sessions.manager.clone();
            let mcp =
                StreamableHttpService::new(move || Ok(router.clone()), manager, config.clone());
            Tenant { token, sessions, mcp }
        };
        Self { tenants: tokens.into_iter().map(tenant).collect(), audit: audit.clone() }
    }

    pub async fn respond(&self, mut request: Request<Incoming>, peer: SocketAddr) -> Response {
        if request.uri().path() != PATH {
            return refusal(StatusCode::NOT_FOUND, format!("the endpoint is {PATH}"));
        }
        let tenant = self.authenticate(request.headers_mut());
        let response = match tenant {
            Some(tenant) => tenant.respond(request).await,
            None => unauthorized(),
        };
        if AUDITED_STATUSES.contains(&response.status()) {
            let token = tenant.map(|tenant| tenant.token.name.as_str());
            self.audit.http_refusal(response.status().as_u16(), token, peer).await;
        }
        response
    }

    /// Takes the header out, so that the token goes no further.
    fn authenticate(&self, headers: &mut HeaderMap) -> Option<&Tenant> {
        let header = headers.remove(AUTHORIZATION)?;
        let offered = token::bearer(header.as_bytes())?;
        // Every token is compared, whichever one matches.
        let tenants = self.tenants.iter();
        tenants
            .fold(None, |found, tenant| tenant.token.matches(offered).then_some(tenant).or(found))
    }
}

impl Tenant {
    async fn respond(&self, request: Request<Incoming>) -> Response {
        let (mut head, body) = request.into_parts();
        let body = match body::read(&mut head, body).await {
            Ok(body) => body,
            Err((status, reason)) => return refusal(status, reason),
        };
        let is_delete = head.method == Method::DELETE;
        let response = self.mcp.handle(Request::from_parts(head, Full::new(body))).await;
        if is_delete {
            self.sessions.deleted.notify_waiters();
        }
        if let Some(opened) = Sessions::id_in(response.headers())
            && !self.sessions.admit(&opened).await
        {
            let reason = format!(
                "too many sessions for this token (the limit is {MAX_SESSIONS_PER_TOKEN}); end \
                 some with DELETE"
            );
            return refusal(StatusCode::TOO_MANY_REQUESTS, reason);
        }
        escaping_line_breaks(response).await
    }
}

async fn escaping_line_breaks(response: Response) -> Response {
    let escape = |messages: Bytes| -> Bytes {
        if messages.is_ascii() {
            return messages;
        }
        escape_line_breaks(String::from_utf8_lossy(&messages).into_owned()).into()
    };
    let (head, body) = response.into_parts();
    if head.headers.get(CONTENT_TYPE).is_some_and(|kind| kind == "text/event-stream") {
        // Each frame of a stream is a whole event.
        let events = body.map_frame(move |frame| frame.map_data(escape));
        return Response::from_parts(head, events.boxed());
    }
    let Ok(whole) = body.collect().await;
    Response::from_parts(head, Full::new(escape(whole.to_bytes())).boxed())
}

fn unauthorized() -> Response {
    let reason = "a valid token is required: send `Authorization: Bearer TOKEN`";
    let mut response = refusal(StatusCode::UNAUTHORIZED, reason.into());
    let challenge = HeaderValue::from_static("Bearer realm=\"shellproof-gateway\"");
    response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    response
}

fn refusal(status: StatusCode, reason: String) -> Response {
    let mut response = Response::new(Full::from(reason + "\n").boxed());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    response
}
