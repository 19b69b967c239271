//! One HTTP request and the head of its response, on a connection of its own.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;

use super::endpoint::{Endpoint, is_secure, on_same_origin};
use super::tls;
use crate::base::excerpt::excerpt;
use crate::base::sync::lock;
use crate::base::{clock, trouble};
use crate::mcp::limits::{Limit, retry_after};
use crate::mcp::{Inbox, Pacer};

pub const SESSION: &str = "mcp-session-id";
pub const VERSION: &str = "mcp-protocol-version";
const MOST_REDIRECTS: usize = 5;

pub struct Link {
    pub endpoint: Mutex<Endpoint>,
    /// The session id and the agreed version.
    pub session: Mutex<HeaderMap>,
    /// Where messages go, on the old HTTP+SSE transport.
    pub post_to: Mutex<Option<Uri>>,
    pub inbox: Arc<Inbox>,
    pub pacer: Arc<Pacer>,
}

#[derive(Clone)]
pub struct Outgoing {
    method: Method,
    uri: Uri,
    pub headers: HeaderMap,
    body: Bytes,
}

pub struct Opened {
    pub response: Response<Incoming>,
    /// After any redirects.
    pub uri: Uri,
    /// The connection lives as long as this.
    _driver: JoinSet<()>,
}

pub fn header(name: &'static str, value: &str) -> Option<(HeaderName, HeaderValue)> {
    Some((HeaderName::from_static(name), value.parse().ok()?))
}

impl Opened {
    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    fn header(&self, name: HeaderName) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }

    /// In lower case, and without parameters.
    pub fn media_type(&self) -> String {
        let kind = self.header(header::CONTENT_TYPE).and_then(|it| it.split(';').next());
        kind.unwrap_or_default().trim().to_lowercase()
    }

    pub fn is_event_stream(&self) -> bool {
        self.status().is_success() && self.media_type() == "text/event-stream"
    }

    /// Lets the server finish, so that its log shows no broken pipe.
    pub async fn discard(mut self) {
        let read_all = async { while let Some(Ok(_)) = self.response.frame().await {} };
        let _ = tokio::time::timeout(clock::poll_interval() * 5, read_all).await;
    }

    pub fn retry_after(&self) -> Option<Duration> {
        retry_after(self.header(header::RETRY_AFTER)?)
    }
}

impl Link {
    pub fn outgoing(&self, method: Method, body: String) -> Outgoing {
        let Endpoint { uri, headers: given, .. } = lock(&self.endpoint).clone();
        let mut headers = HeaderMap::new();
        headers.extend(uri.authority().and_then(|authority| header("host", authority.as_str())));
        if method == Method::GET {
            headers.extend(header("accept", "text/event-stream"));
        } else {
            headers.extend(header("content-type", "application/json"));
            headers.extend(header("accept", "application/json, text/event-stream"));
        }
        headers.extend(lock(&self.session).clone());
        headers.extend(given);
        let uri = lock(&self.post_to).clone().unwrap_or(uri);
        Outgoing { method, uri, headers, body: body.into() }
    }

    /// Follows redirects on the same origin, and no others: every request carries the token.
    pub async fn send(&self, mut outgoing: Outgoing) -> anyhow::Result<Opened> {
        for _ in 0..=MOST_REDIRECTS {
            let head = self.send_once(outgoing.clone()).await?;
            let status = head.status().as_u16();
            let location = head.header(header::LOCATION).filter(|_| (300..400).contains(&status));
            let Some(location) = location else { return Ok(head) };
            let shown = excerpt(location, 200);
            let Some(next) = on_same_origin(&outgoing.uri, location) else {
                bail!(
                    "HTTP {status} leads to {shown}, and no redirect to another origin is \
                     followed; if you trust it, give it as --url"
                );
            };
            if outgoing.method == Method::POST && ![307, 308].contains(&status) {
                bail!("HTTP {status} leads to {shown}, but only 307 and 308 keep a POST");
            }
            head.discard().await;
            outgoing.uri = next;
            self.pacer.book(true);
        }
        bail!("more than {MOST_REDIRECTS} redirects")
    }

    /// Sends what gets no reply. If it does not arrive, the server's next move will show that.
    pub async fn deliver(&self, outgoing: Outgoing) {
        if let Ok(head) = self.send_in_turn(outgoing).await {
            head.discard().await;
        }
    }

    /// For all but requests, which the sender paces: waits its turn, and waits out a 429.
    pub async fn send_in_turn(&self, outgoing: Outgoing) -> anyhow::Result<Opened> {
        let delays = self.inbox.notifier.delays();
        let began = Instant::now();
        let mut limited_since = None;
        loop {
            let turn = self.pacer.book(true);
            if turn > Instant::now() {
                self.hold_until(turn, began).await;
            }
            let head = self.send(outgoing.clone()).await?;
            if head.status() != StatusCode::TOO_MANY_REQUESTS {
                limited_since.inspect(|_| self.pacer.note_admission());
                return Ok(head);
            }
            let limit = Limit::of_status("HTTP 429".into(), head.retry_after());
            head.discard().await;
            match self.pacer.close_for(&limit, *limited_since.get_or_insert_with(Instant::now)) {
                Ok(until) => self.hold_until(until, began).await,
                Err(reason) => {
                    delays.note(|it| it.dead_end = Some(reason.clone()));
                    bail!(reason);
                }
            }
        }
    }

    async fn hold_until(&self, moment: Instant, began: Instant) {
        let _wait = self.pacer.wait(false, began);
        tokio::time::sleep_until(moment.into()).await;
    }

    async fn send_once(&self, outgoing: Outgoing) -> anyhow::Result<Opened> {
        let Outgoing { method, uri, headers, body } = outgoing;
        let mut request = Request::new(Full::new(body));
        *request.method_mut() = method;
        *request.uri_mut() = uri.path_and_query().cloned().map_or_else(Uri::default, Uri::from);
        *request.headers_mut() = headers;
        let endpoint = lock(&self.endpoint).clone();
        let socket = tokio::net::TcpStream::connect(&endpoint.addresses[..]).await;
        let socket = socket
            .inspect_err(trouble::consider)
            .with_context(|| format!("cannot connect to {}", endpoint.address()))?;
        socket.set_nodelay(true)?;
        if is_secure(&endpoint.uri) {
            let host = endpoint.uri.host().unwrap_or_default();
            send_on(tls::secure(socket, host).await?, request, uri).await
        } else {
            send_on(socket, request, uri).await
        }
    }
}

async fn send_on(
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<Full<Bytes>>,
    uri: Uri,
) -> anyhow::Result<Opened> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
    let mut driver = JoinSet::new();
    driver.spawn(async { drop(connection.await) });
    Ok(Opened { response: sender.send_request(request).await?, uri, _driver: driver })
}
