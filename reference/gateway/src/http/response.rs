//! The kinds of HTTP response.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::stream::{StreamExt, unfold};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::StatusCode;
use hyper::body::{Bytes, Frame};
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderName, HeaderValue, RETRY_AFTER};
use rmcp::model::{ErrorData, RequestId, ServerJsonRpcMessage};
use serde_json::json;
use shellproof_common::json::escape_line_breaks;
use tokio::sync::mpsc::Receiver;
use tokio::time::timeout;

pub const JSON: &str = "application/json";
pub const EVENTS: &str = "text/event-stream";
/// Proxies and clients give up on a stream that is silent.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub type Response = hyper::Response<UnsyncBoxBody<Bytes, Infallible>>;

pub struct Refusal(pub Box<Response>);

impl Refusal {
    pub fn new(status: StatusCode, reason: impl Into<String>) -> Self {
        Self(Box::new(whole(status, "text/plain", reason.into() + "\n")))
    }

    /// A 400 that holds a JSON-RPC error.
    pub fn bad_request(error: ErrorData) -> Self {
        Self(Box::new(whole(StatusCode::BAD_REQUEST, JSON, error_message(error, None))))
    }

    pub fn with(mut self, name: HeaderName, value: &'static str) -> Self {
        self.0.headers_mut().insert(name, HeaderValue::from_static(value));
        self
    }

    pub fn retry_after(mut self, wait: Duration) -> Self {
        let seconds = wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
        self.0.headers_mut().insert(RETRY_AFTER, seconds.into());
        self
    }
}

pub fn whole(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()).boxed_unsync());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}

pub fn accepted() -> Response {
    let mut response = Response::default();
    *response.status_mut() = StatusCode::ACCEPTED;
    response
}

/// Ends when `chunks` does, and keeps `held` until then or until the client leaves.
pub fn events(chunks: Receiver<Bytes>, held: impl Send + 'static) -> Response {
    let chunks = unfold((chunks, held), |(mut chunks, held)| async move {
        let comment = Some(Bytes::from_static(b":\n\n"));
        let chunk = timeout(KEEP_ALIVE, chunks.recv()).await.unwrap_or(comment)?;
        Some((chunk, (chunks, held)))
    });
    let body = StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk))));
    let mut response = Response::new(body.boxed_unsync());
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(EVENTS));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

pub fn is_events<B>(response: &hyper::Response<B>) -> bool {
    response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == EVENTS)
}

pub fn error_message(error: ErrorData, id: Option<RequestId>) -> Bytes {
    escape_line_breaks(json!(ServerJsonRpcMessage::error(error, id)).to_string()).into()
}
