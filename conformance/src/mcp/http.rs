//! Streamable HTTP: a connection for each message, answered with JSON or with events.

use std::collections::HashMap;
use std::io;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::{Arc, Mutex};

use anyhow::{Context, bail, ensure};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use hyper::{Method, Request, Response, Uri};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::runtime::{Builder, Handle};
use tokio::task::{JoinHandle, JoinSet};

use super::buffer::Received;
use super::events::Events;
use super::{Answer, Era, Inbox};
use crate::base::ends::Ends;
use crate::base::sync::lock;
use crate::base::{clock, trouble};

const SESSION: &str = "mcp-session-id";
const VERSION: &str = "mcp-protocol-version";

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

#[derive(Clone)]
pub struct Endpoint {
    pub uri: Uri,
    pub headers: HeaderMap,
    /// Looked up once, since tokio would take a thread for it and panic if it got none.
    addresses: Vec<SocketAddr>,
}

impl Endpoint {
    pub fn new(url: &str, headers: &[(String, String)]) -> anyhow::Result<Self> {
        let uri: Uri = url.parse().context("--url is not a URL")?;
        match uri.scheme_str() {
            Some("http") => {}
            Some("https") => bail!(
                "--url: https is not supported; the commands must run on this machine, so use \
                 the plain http address behind the proxy"
            ),
            _ => bail!("--url must start with http://"),
        }
        let has_login = uri.authority().is_some_and(|authority| authority.as_str().contains('@'));
        ensure!(!has_login, "--url must not hold a login; use --header 'Authorization: ...'");
        let mut map = HeaderMap::new();
        for (name, value) in headers {
            let invalid = || format!("--header {name} is not a valid HTTP header");
            let name = hyper::header::HeaderName::try_from(name).with_context(invalid)?;
            map.append(name, value.parse().with_context(invalid)?);
        }
        let mut endpoint = Self { uri, headers: map, addresses: Vec::new() };
        let found = endpoint.address().to_socket_addrs();
        endpoint.addresses.extend(found.context("--url: cannot find its host")?);
        Ok(endpoint)
    }

    /// Whether anything accepts connections there.
    pub fn answers(&self) -> bool {
        let connect = |address| TcpStream::connect_timeout(address, clock::chore_limit());
        self.addresses.iter().any(|address| connect(address).inspect_err(trouble::consider).is_ok())
    }

    pub fn address(&self) -> String {
        format!("{}:{}", self.uri.host().unwrap_or_default(), self.uri.port_u16().unwrap_or(80))
    }
}

struct Shared {
    endpoint: Mutex<Endpoint>,
    /// The session id and the agreed version.
    session: Mutex<HeaderMap>,
    inbox: Arc<Inbox>,
}

pub struct Http {
    runtime: Handle,
    shared: Arc<Shared>,
    open_requests: Mutex<HashMap<u64, JoinHandle<()>>>,
}

impl Http {
    pub fn new(endpoint: Endpoint, inbox: Arc<Inbox>) -> io::Result<Self> {
        let shared = Shared { endpoint: endpoint.into(), session: Mutex::default(), inbox };
        Ok(Self { runtime: runtime()?, shared: Arc::new(shared), open_requests: Mutex::default() })
    }

    /// Changes how later requests present themselves; the session stays.
    pub fn present_as(&self, endpoint: Endpoint) {
        *lock(&self.shared.endpoint) = endpoint;
    }

    pub fn endpoint(&self) -> Endpoint {
        lock(&self.shared.endpoint).clone()
    }

    pub fn agree_on(&self, version: &str) {
        lock(&self.shared.session).extend(header(VERSION, version));
    }

    pub fn post(&self, message: &Value, body: String, era: Era) {
        let mut request = self.shared.request(Method::POST, body);
        if era == Era::Modern {
            let headers = request.headers_mut();
            headers.extend(header(VERSION, era.version()));
            headers.extend(message["method"].as_str().and_then(|it| header("mcp-method", it)));
            headers
                .extend(message["params"]["name"].as_str().and_then(|it| header("mcp-name", it)));
        }
        let shared = self.shared.clone();
        let id = message["id"].as_u64();
        let task = self.runtime.spawn(async move {
            let answer = shared.exchange(request, id).await;
            let answer = answer.unwrap_or_else(|error| Answer::Lost(format!("{error:#}")));
            if let Some(id) = id {
                shared.inbox.settle(id, answer);
            }
            shared.inbox.bell.ring();
        });
        match id {
            Some(id) => drop(lock(&self.open_requests).insert(id, task)),
            // Connections keep no order between them, so let a notification land first.
            None => self.await_task(&task),
        }
    }

    pub fn disconnect(&self, id: &Value) {
        if let Some(task) = id.as_u64().and_then(|id| lock(&self.open_requests).remove(&id)) {
            self.shared.inbox.note_sent(&format!("(closed the connection of request {id})"));
            task.abort();
        }
    }

    fn await_task<T>(&self, task: &JoinHandle<T>) {
        let deadline = std::time::Instant::now() + clock::chore_limit();
        let pause = clock::poll_interval() / 20;
        while !task.is_finished() && std::time::Instant::now() < deadline {
            std::thread::sleep(pause);
        }
        task.abort();
    }
}

impl Drop for Http {
    fn drop(&mut self) {
        lock(&self.open_requests).values().for_each(JoinHandle::abort);
        if lock(&self.shared.session).contains_key(SESSION) {
            let shared = self.shared.clone();
            let request = self.shared.request(Method::DELETE, String::new());
            self.await_task(
                &self.runtime.spawn(async move { shared.exchange(request, None).await }),
            );
        }
    }
}

fn header(name: &'static str, value: &str) -> Option<(hyper::header::HeaderName, HeaderValue)> {
    Some((hyper::header::HeaderName::from_static(name), value.parse().ok()?))
}

impl Shared {
    fn request(&self, method: Method, body: String) -> Request<Full<Bytes>> {
        let Endpoint { uri, headers: given, .. } = lock(&self.endpoint).clone();
        let mut request = Request::new(Full::from(body));
        *request.method_mut() = method;
        *request.uri_mut() = uri.path_and_query().cloned().map_or_else(Uri::default, Uri::from);
        let headers = request.headers_mut();
        headers.extend(uri.authority().and_then(|authority| header("host", authority.as_str())));
        headers.extend(header("content-type", "application/json"));
        headers.extend(header("accept", "application/json, text/event-stream"));
        headers.extend(lock(&self.session).clone());
        headers.extend(given);
        request
    }

    /// The connection lives as long as the returned set.
    async fn send(
        &self,
        request: Request<Full<Bytes>>,
    ) -> anyhow::Result<(Response<Incoming>, JoinSet<()>)> {
        let endpoint = lock(&self.endpoint).clone();
        let socket = tokio::net::TcpStream::connect(&endpoint.addresses[..]).await;
        let socket = socket
            .inspect_err(trouble::consider)
            .with_context(|| format!("cannot connect to {}", endpoint.address()))?;
        socket.set_nodelay(true)?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
        let mut driver = JoinSet::new();
        driver.spawn(async { drop(connection.await) });
        Ok((sender.send_request(request).await?, driver))
    }

    /// Passes on every message of the response. Returns what to report if none was the reply.
    async fn exchange(
        &self,
        request: Request<Full<Bytes>>,
        id: Option<u64>,
    ) -> anyhow::Result<Answer> {
        let (response, _connection) = self.send(request).await?;
        if let Some(session) = response.headers().get(SESSION) {
            lock(&self.session).insert(SESSION, session.clone());
        }
        let kind = response.headers().get(CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
        let mut events = kind.starts_with(b"text/event-stream").then(Events::default);
        let status = response.status();
        let mut body = response.into_body();
        let mut buffer = self.inbox.buffer();
        let mut ends = Ends::default();
        while let Some(frame) = body.frame().await {
            let bytes = frame?.into_data().unwrap_or_default();
            ends.push(&bytes);
            let lines = match &mut events {
                Some(events) => events.split(&bytes, &mut buffer),
                None => buffer.push(&bytes).into_iter().collect(),
            };
            for line in lines {
                if let Some(response) = self.inbox.receive(line, id) {
                    self.send(self.request(Method::POST, response.to_string())).await?;
                }
            }
        }
        let is_our_reply = |line: &Received| match line {
            Received::Read { message: Some(message), .. } => message["id"].as_u64() == id,
            _ => false,
        };
        if let Some(last) = buffer.finish()
            && id.is_some()
            && (status.is_success() || is_our_reply(&last))
        {
            self.inbox.receive(last, id);
        }
        Ok(if status.is_success() {
            Answer::Lost("the response ended without one".into())
        } else {
            Answer::Status(status.as_u16(), ends.excerpt(200))
        })
    }
}
