//! Reads a request's body within its limits, and in little more memory than its size.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Bytes, Incoming};
use hyper::http::request::Parts;
use serde_json::Value;
use shellproof_common::json::{MAX_REQUEST_BYTES, check_values};

use crate::service::LargeArguments;

const PATIENCE: Duration = Duration::from_secs(60);
/// From this size on, a call's arguments go around rmcp's parser, which copies them seven times.
const LARGE: usize = 1 << 20;

type Refusal = (StatusCode, String);

/// What rmcp is to parse.
pub async fn read(request: &mut Parts, body: Incoming) -> Result<Bytes, Refusal> {
    let Ok(bytes) = tokio::time::timeout(PATIENCE, collect(body)).await else {
        return Err((StatusCode::REQUEST_TIMEOUT, format!("the body took over {PATIENCE:?}")));
    };
    let bytes = bytes?;
    check_values(&bytes).map_err(too_large)?;
    if bytes.len() >= LARGE
        && let Ok(mut message) = serde_json::from_slice::<Value>(&bytes)
        && message["method"] == "tools/call"
        && let Some(Value::Object(arguments)) = message.pointer_mut("/params/arguments")
    {
        LargeArguments::attach(std::mem::take(arguments), request);
        return Ok(message.to_string().into());
    }
    Ok(bytes.into())
}

async fn collect(mut body: Incoming) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    while bytes.len() as u64 + body.size_hint().lower() <= MAX_REQUEST_BYTES as u64 {
        match body.frame().await {
            None => return Ok(bytes),
            Some(Ok(frame)) => bytes.extend_from_slice(&frame.into_data().unwrap_or_default()),
            Some(Err(error)) => {
                return Err((StatusCode::BAD_REQUEST, format!("cannot read the body: {error}")));
            }
        }
    }
    Err(too_large(format!("over the limit of {} MiB", MAX_REQUEST_BYTES >> 20)))
}

fn too_large(limit: String) -> Refusal {
    (StatusCode::PAYLOAD_TOO_LARGE, format!("the request is {limit}"))
}
