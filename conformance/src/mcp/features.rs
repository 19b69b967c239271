//! What a server may ask of us: a ping, and the roots.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value, json};

use crate::base::excerpt::excerpt;

const ESCAPED_IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(super) fn capabilities() -> Value {
    json!({"roots": {}})
}

fn roots(root: &str) -> Value {
    let uri = format!("file://{}", utf8_percent_encode(root, ESCAPED_IN_PATH));
    json!({"roots": [{"uri": uri, "name": "scratch"}]})
}

/// The response to a server's own request.
pub fn answer_request(request: &Value, root: &str) -> Value {
    let (key, value) = match request["method"].as_str() {
        Some("ping") => ("result", json!({})),
        Some("roots/list") => ("result", roots(root)),
        _ => ("error", json!({"code": -32601, "message": "shellproof offers only roots"})),
    };
    json!({"jsonrpc": "2.0", "id": request["id"], key: value})
}

/// Makes `params` those of the retry that an `input_required` result asks for.
pub(super) fn supply_input(params: &mut Value, asked: &Value, root: &str) -> Result<(), String> {
    let state = asked.get("requestState").filter(|state| state.is_string());
    let requests = asked["inputRequests"].as_object();
    if state.is_none() && requests.is_none() {
        return Err("input_required came with neither inputRequests nor requestState".into());
    }
    let mut responses = Map::new();
    for (key, request) in requests.into_iter().flatten() {
        if request["method"] != "roots/list" {
            let method = excerpt(&request["method"].to_string(), 80);
            return Err(format!("input_required asks for {method}, which we did not offer"));
        }
        responses.insert(key.clone(), roots(root));
    }
    if let Some(params) = params.as_object_mut() {
        params.retain(|key, _| key != "requestState" && key != "inputResponses");
        params.extend(state.map(|state| ("requestState".into(), state.clone())));
        params.extend(requests.map(|_| ("inputResponses".into(), responses.into())));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retry_carries_only_the_last_rounds_state() {
        let mut params = json!({"name": "run", "requestState": "old"});
        let asked = json!({"inputRequests": {"r": {"method": "roots/list"}}});
        supply_input(&mut params, &asked, "/a b/é").unwrap();
        let roots = json!({"roots": [{"uri": "file:///a%20b/%C3%A9", "name": "scratch"}]});
        assert_eq!(params, json!({"name": "run", "inputResponses": {"r": roots}}));
    }

    #[test]
    fn input_that_was_not_offered_is_not_made_up() {
        let elicit = json!({"inputRequests": {"e": {"method": "elicitation/create"}}});
        for asked in [elicit, json!({})] {
            assert!(supply_input(&mut json!({}), &asked, "/").is_err());
        }
    }
}
