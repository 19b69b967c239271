//! How servers say "not so fast".

use std::time::{Duration, SystemTime};

use regex::Regex;
use serde_json::Value;

use crate::base::excerpt::excerpt;
use crate::base::regex;
use crate::mcp::{Answer, Reply};

/// A limiter says little. Anything longer is taken for output.
const LONGEST_REFUSAL: usize = 1000;

pub struct Limit {
    pub sign: Sign,
    pub retry_after: Option<Duration>,
    pub said: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sign {
    /// A status or an error code, which no output can pass for.
    Code,
    Words,
    /// Words, beside what looks like a command's status or streams.
    WordsInResult,
}

pub(super) fn speaks_of_a_limit(text: &str) -> bool {
    phrases().is_match(text)
}

fn phrases() -> &'static Regex {
    regex!(concat!(
        r"(?i)rate[ _-]?limit|too[ _-]?many[ _-]?(?:requests|calls)|throttl|slow[ _-]down",
        r"|(?:request|call)s? (?:per|a|each|/) ?(?:second|minute|hour)|(?:request|call) (?:quota",
        r"|limit|rate)|quota[ _-](?:exceeded|exhausted)|请求过于频繁|限流",
    ))
}

impl Limit {
    pub fn in_reply(reply: &Reply, request: &Value) -> Option<Self> {
        if reply.http.error_status == Some(429) {
            let told = Self::in_answer(&reply.answer, request).and_then(|limit| limit.retry_after);
            let said = reply.answer.to_string();
            return Some(Self::of_status(said, reply.http.retry_after.or(told)));
        }
        Self::in_answer(&reply.answer, request)
    }

    pub fn of_status(said: String, retry_after: Option<Duration>) -> Self {
        Self { sign: Sign::Code, retry_after, said }
    }

    fn in_answer(answer: &Answer, request: &Value) -> Option<Self> {
        let (whole, details) = match answer {
            Answer::Error(error) => (error, &error["data"]),
            Answer::Result(result) if result["isError"] == true => {
                (result, &result["structuredContent"])
            }
            _ => return None,
        };
        let codes =
            [&whole["code"], &details["error_code"], &details["code"], &details["error"]["code"]];
        let has_code =
            codes.iter().any(|code| **code == 429 || code.as_str().is_some_and(speaks_of_a_limit));
        let text = whole.to_string();
        // A refusal may quote the command.
        let is_servers_own = |found: regex::Match| !request.to_string().contains(found.as_str());
        let sign = if has_code {
            Sign::Code
        } else if text.len() > LONGEST_REFUSAL || !phrases().find_iter(&text).any(is_servers_own) {
            return None;
        } else if regex!(r"(?i)exit(?:ed|[ _-]?(?:code|status))|return[ _]?code|std(?:out|err)")
            .is_match(&text)
        {
            Sign::WordsInResult
        } else {
            Sign::Words
        };
        Some(Self { sign, retry_after: wait_named_in(&text), said: answer.to_string() })
    }

    /// The same for each refusal by one limiter.
    pub(super) fn wording(&self) -> String {
        self.said.chars().filter(|it| it.is_alphabetic()).collect()
    }

    pub fn withheld_result(&self) -> String {
        format!("the command ran, but a rate limit came in place of its result: {}", self.shown())
    }

    pub(super) fn shown(&self) -> String {
        excerpt(&self.said, 300)
    }
}

/// As in `retry_after_ms: 250`, `"retryAfter": 2` and "try again in 1.5 seconds".
fn wait_named_in(text: &str) -> Option<Duration> {
    let found = regex!(concat!(
        r"(?i)(?:retry|try again)[ _-]?(?:after|in)[ _-]?(ms|millis)?[a-z]*\W{0,4}",
        r"([0-9]+(?:\.[0-9]+)?) ?(ms|milli|min)?",
    ))
    .captures(text)?;
    let unit = found.get(1).or(found.get(3)).map(|unit| unit.as_str().to_lowercase());
    let seconds = match unit.as_deref() {
        None => 1.0,
        Some("min") => 60.0,
        Some(_) => 0.001,
    };
    Duration::try_from_secs_f64(found[2].parse::<f64>().ok()? * seconds).ok()
}

/// The value of a `Retry-After` header: seconds, or a date.
pub fn retry_after(header: &str) -> Option<Duration> {
    match header.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => httpdate::parse_http_date(header).ok()?.duration_since(SystemTime::now()).ok(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn result(text: &str, is_error: bool) -> Answer {
        Answer::Result(json!({"content": [{"type": "text", "text": text}], "isError": is_error}))
    }

    #[test]
    fn a_limit_is_told_from_other_refusals_and_from_output() {
        let coded = json!({"isError": true, "structuredContent": {"error_code": "rate_limited"}});
        for (answer, sign) in [
            (Answer::Result(coded), Some(Sign::Code)),
            (Answer::Error(json!({"code": 429, "message": "no"})), Some(Sign::Code)),
            (Answer::Error(json!({"code": 1, "message": "Too Many Requests"})), Some(Sign::Words)),
            (result("Rate limit exceeded", true), Some(Sign::Words)),
            (result("Exit code 1\nrate limit exceeded", true), Some(Sign::WordsInResult)),
            (result("rate limit exceeded", false), None),
            (result("not allowed: ./throttle.sh", true), None),
            (result("too many jobs", true), None),
            (result("time limit exceeded", true), None),
        ] {
            let request = json!({"command": "./throttle.sh"});
            assert_eq!(
                Limit::in_answer(&answer, &request).map(|limit| limit.sign),
                sign,
                "{answer}"
            );
        }
    }

    #[test]
    fn a_wait_is_read_in_its_own_unit() {
        for (text, milliseconds) in [
            (r#"{"retry_after_ms":250}"#, 250),
            (r#"{"retryAfter":2}"#, 2000),
            (r#"{"retry_after_seconds":3}"#, 3000),
            ("Try again in 1.5 seconds", 1500),
            ("retry in 2 minutes", 120_000),
        ] {
            assert_eq!(wait_named_in(text), Some(Duration::from_millis(milliseconds)), "{text}");
        }
        let in_a_minute = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(60));
        assert!(retry_after(&in_a_minute).is_some_and(|wait| wait.as_secs() > 30));
        assert_eq!(retry_after("-1"), None);
    }
}
