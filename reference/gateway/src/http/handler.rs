//! Has rmcp answer one message, as if there were no sessions. Dropping the future or the response
//! cancels the call.

use std::sync::Arc;

use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Method, Request};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::Value;
use shellproof_common::json::escape_line_breaks;

use super::response::{EVENTS, JSON, Response, is_events};
use crate::audit::Address;
use crate::service::{Caller, Router};

#[derive(Clone)]
pub struct Handler(Arc<StreamableHttpService<Router, NeverSessionManager>>);

/// What the messages of one POST share.
pub struct Envelope {
    pub headers: HeaderMap,
    pub address: Address,
}

impl Envelope {
    /// Only by name: `*/*` comes from clients that expect JSON.
    pub fn accepts_events(&self) -> bool {
        let values = self.headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
        values.flat_map(|value| value.split(',')).any(|range| {
            let mut parts = range.split(';').map(str::trim);
            let is_zero = |weight: &str| weight.parse() == Ok(0.0);
            parts.next().is_some_and(|kind| kind.eq_ignore_ascii_case(EVENTS))
                && !parts.any(|part| part.strip_prefix("q=").is_some_and(is_zero))
        })
    }
}

impl Handler {
    pub fn new(router: Router) -> Self {
        // The endpoint has checked Host, Origin and the size.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_max_request_body_bytes(usize::MAX)
            .with_legacy_session_mode(false)
            .with_json_response(true);
        Self(Arc::new(StreamableHttpService::new(
            move || Ok(router.clone()),
            Arc::default(),
            config,
        )))
    }

    /// The response is a stream only if there is progress to report.
    pub async fn answer(&self, envelope: &Envelope, mut message: Value) -> Response {
        let arguments = message.pointer_mut("/params/arguments").and_then(Value::as_object_mut);
        let arguments = arguments.map(std::mem::take).unwrap_or_default();
        if let Some(Value::Object(meta)) = message.pointer_mut("/params/_meta")
            && !envelope.accepts_events()
        {
            meta.remove("progressToken");
        }
        let mut request = Request::new(Full::<Bytes>::from(message.to_string()));
        drop(message);
        *request.method_mut() = Method::POST;
        request.extensions_mut().insert(Caller::new(envelope.address.clone(), arguments));
        let headers = request.headers_mut();
        headers.clone_from(&envelope.headers);
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));

        let response = self.0.handle(request).await;
        if is_events(&response) {
            // Each frame of a stream is a whole event.
            return response.map(|body| body.map_frame(|it| it.map_data(escape)).boxed_unsync());
        }
        let (head, body) = response.into_parts();
        let Ok(whole) = body.collect().await;
        Response::from_parts(head, Full::new(escape(whole.to_bytes())).boxed_unsync())
    }
}

fn escape(messages: Bytes) -> Bytes {
    if messages.is_ascii() {
        return messages;
    }
    escape_line_breaks(String::from_utf8_lossy(&messages).into_owned()).into()
}
