//! Reads a request's body within its limits.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::CONTENT_TYPE;
use hyper::{HeaderMap, StatusCode};
use rmcp::model::ErrorData;
use serde_json::Value;
use shellproof_common::json::{MAX_REQUEST_BYTES, check_values};

use super::response::{JSON, Refusal};

const PATIENCE: Duration = Duration::from_secs(60);
/// All but a call's arguments goes through rmcp, which copies it many times.
const MAX_ENVELOPE_BYTES: usize = 1 << 20;
/// What `curl -d` and Python's urllib send unasked. Nezha reads it as JSON.
const UNCHOSEN_TYPE: &str = "application/x-www-form-urlencoded";

pub async fn read(headers: &HeaderMap, body: &mut Incoming) -> Result<Value, Refusal> {
    let kind = headers.get(CONTENT_TYPE).map_or(JSON, |kind| kind.to_str().unwrap_or_default());
    let kind = kind.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    if kind != JSON && kind != UNCHOSEN_TYPE {
        let reason = format!("the Content-Type must be {JSON}");
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason));
    }
    let Ok(bytes) = tokio::time::timeout(PATIENCE, collect(body)).await else {
        let reason = format!("the body took over {PATIENCE:?}");
        return Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, reason));
    };
    let bytes = bytes?;
    check_values(&bytes).map_err(too_large)?;
    let posted = serde_json::from_slice(&bytes).map_err(|error| {
        Refusal::bad_request(ErrorData::parse_error(format!("the body is not JSON: {error}"), None))
    })?;
    if bytes.len() > MAX_ENVELOPE_BYTES && envelope_bytes(&posted) > MAX_ENVELOPE_BYTES {
        let limit = MAX_ENVELOPE_BYTES >> 20;
        return Err(too_large(format!("over the limit of {limit} MiB outside its arguments")));
    }
    Ok(posted)
}

fn envelope_bytes(posted: &Value) -> usize {
    let messages = posted.as_array().map_or(std::slice::from_ref(posted), Vec::as_slice);
    let arguments = messages.iter().map(|message| &message["params"]["arguments"]);
    text_bytes(posted) - arguments.filter(|it| it.is_object()).map(text_bytes).sum::<usize>()
}

fn text_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(fields) => fields.iter().map(|(key, it)| key.len() + text_bytes(it)).sum(),
        _ => 0,
    }
}

async fn collect(body: &mut Incoming) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    while body.size_hint().lower().saturating_add(bytes.len() as u64) <= MAX_REQUEST_BYTES as u64 {
        let Some(frame) = body.frame().await else { return Ok(bytes) };
        let frame = frame.map_err(|error| {
            Refusal::new(StatusCode::BAD_REQUEST, format!("cannot read the body: {error}"))
        })?;
        let data = frame.into_data().unwrap_or_default();
        let announced = body.size_hint().lower().min(MAX_REQUEST_BYTES as u64) as usize;
        bytes.try_reserve(data.len() + announced).map_err(|_| {
            Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "no memory is left for the body")
                .retry_after(Duration::from_secs(1))
        })?;
        bytes.extend_from_slice(&data);
    }
    Err(too_large(format!("over the limit of {} MiB", MAX_REQUEST_BYTES >> 20)))
}

fn too_large(limit: String) -> Refusal {
    Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the request is {limit}"))
}
