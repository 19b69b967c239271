//! Admits a request by its path, Host, Origin, token and method, and hands it to its tenant.

use std::net::SocketAddr;
use std::sync::{Arc, PoisonError, RwLock};

use http_body_util::{BodyExt, Empty};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{ALLOW, AUTHORIZATION, CONNECTION, HeaderValue, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use hyper::{Method, Request, StatusCode};
use rmcp::ServerHandler;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use super::body;
use super::handler::Envelope;
use super::response::{Refusal, Response};
use super::tenant::Tenant;
use crate::audit::{Address, Audit};
use crate::config::Allowed;
use crate::fleet::Fleet;
use crate::token::{self, Token};

pub const PATH: &str = "/mcp";
const AUDITED_STATUSES: [StatusCode; 4] = [
    StatusCode::UNAUTHORIZED,
    StatusCode::FORBIDDEN,
    StatusCode::PAYLOAD_TOO_LARGE,
    StatusCode::TOO_MANY_REQUESTS,
];

pub struct Endpoint {
    access: RwLock<Arc<Access>>,
    fleet: Arc<Fleet>,
    audit: Arc<Audit>,
}

/// What a reload replaces.
struct Access {
    tenants: Vec<Tenant>,
    /// Serves nothing: it is there for rmcp's check of Host and Origin.
    doorman: StreamableHttpService<Nothing, NeverSessionManager>,
}

struct Nothing;

impl ServerHandler for Nothing {}

impl Endpoint {
    /// It refuses everyone until `allow` is called.
    pub fn new(fleet: &Arc<Fleet>, audit: &Arc<Audit>) -> Self {
        let access = Access::new(Vec::new(), Allowed::default());
        Self { access: RwLock::new(Arc::new(access)), fleet: fleet.clone(), audit: audit.clone() }
    }

    /// Revokes every token that is not among `tokens`.
    pub fn allow(&self, tokens: Vec<Token>, allowed: Allowed) {
        let mut former = self.access().tenants.clone();
        let mut tenants = Vec::new();
        for token in tokens {
            tenants.push(match former.iter().position(|it| it.token().has_secret_of(&token)) {
                Some(index) => former.swap_remove(index).renewed(token),
                None => Tenant::new(token, &self.fleet, &self.audit),
            });
        }
        former.into_iter().for_each(Tenant::revoke);
        let access = Arc::new(Access::new(tenants, allowed));
        *self.access.write().unwrap_or_else(PoisonError::into_inner) = access;
    }

    pub async fn respond(&self, request: Request<Incoming>, peer: SocketAddr) -> Response {
        let (mut head, mut body) = request.into_parts();
        // Taken out, so that the token goes no further.
        let credentials = head.headers.remove(AUTHORIZATION);
        let address = Address::new(peer, &head.headers);
        let answered = self.answer(head, &mut body, credentials.as_ref(), address.clone()).await;
        let response = match answered {
            Ok(response) => response,
            Err(refusal) if body.is_end_stream() => *refusal.0,
            // An unread body ends the connection, and a client that is not told would reuse it.
            Err(refusal) => *refusal.with(CONNECTION, "close").0,
        };
        if AUDITED_STATUSES.contains(&response.status()) {
            let token = self.authenticate(credentials.as_ref()).ok().map(|tenant| tenant.token());
            let name = token.as_ref().map(|token| token.name.as_str());
            self.audit.http_refusal(response.status().as_u16(), name, &address).await;
        }
        response
    }

    async fn answer(
        &self,
        head: Parts,
        body: &mut Incoming,
        credentials: Option<&HeaderValue>,
        address: Address,
    ) -> Result<Response, Refusal> {
        if head.uri.path() != PATH {
            return Err(Refusal::new(StatusCode::NOT_FOUND, format!("the endpoint is {PATH}")));
        }
        self.access().check_host_and_origin(&head).await?;
        let tenant = self.authenticate(credentials)?;
        match head.method {
            Method::POST => {
                let posted = body::read(&head.headers, body).await?;
                // The token may have been revoked while the body came.
                let tenant = self.authenticate(credentials)?;
                tenant.post(Envelope { headers: head.headers, address }, posted).await
            }
            Method::DELETE => tenant.delete(&head.headers),
            _ => {
                let reason = "send requests with POST; there is no stream to GET";
                let refusal = Refusal::new(StatusCode::METHOD_NOT_ALLOWED, reason);
                Err(refusal.with(ALLOW, "POST, DELETE"))
            }
        }
    }

    fn authenticate(&self, credentials: Option<&HeaderValue>) -> Result<Tenant, Refusal> {
        let refusal = |challenge| {
            let reason = "a valid token is required: send `Authorization: Bearer TOKEN`";
            Refusal::new(StatusCode::UNAUTHORIZED, reason).with(WWW_AUTHENTICATE, challenge)
        };
        let Some(offered) = credentials.and_then(|header| token::bearer(header.as_bytes())) else {
            return Err(refusal(r#"Bearer realm="shellproof-gateway""#));
        };
        let access = self.access();
        // Every token is compared, whichever one matches.
        let found = access.tenants.iter().fold(None, |found, tenant| {
            tenant.token().matches(offered).then_some(tenant).or(found)
        });
        let challenge = r#"Bearer realm="shellproof-gateway", error="invalid_token""#;
        found.cloned().ok_or_else(|| refusal(challenge))
    }

    fn access(&self) -> Arc<Access> {
        self.access.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Access {
    fn new(tenants: Vec<Tenant>, allowed: Allowed) -> Self {
        let config = StreamableHttpServerConfig::default()
            .with_allowed_hosts(allowed.hosts)
            .with_allowed_origins(allowed.origins)
            .enforce_origin_validation();
        Self {
            tenants,
            doorman: StreamableHttpService::new(|| Ok(Nothing), Arc::default(), config),
        }
    }

    /// rmcp checks both before the method, so one that it never serves asks no more than that.
    async fn check_host_and_origin(&self, head: &Parts) -> Result<(), Refusal> {
        let mut question = Request::from_parts(head.clone(), Empty::<Bytes>::new());
        *question.method_mut() = Method::OPTIONS;
        let verdict = self.doorman.handle(question).await;
        if verdict.status() == StatusCode::METHOD_NOT_ALLOWED {
            return Ok(());
        }
        Err(Refusal(Box::new(verdict.map(BodyExt::boxed_unsync))))
    }
}
