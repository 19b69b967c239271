//! The `http` area: an endpoint that runs commands is closed to strangers.

use hyper::header::{HeaderValue, ORIGIN};

use super::prelude::*;
use crate::base::secrets::{is_credential, keep_secret};
use crate::mcp::{Endpoint, Era};

pub const ROWS: &[Row] = &[TOKEN_REQUIRED, FOREIGN_ORIGIN, DISCONNECT_KILLS];

const TOKEN_REQUIRED: Row = Row {
    id: "http/token-required",
    level: Must,
    tags: &[],
    needs: &[Need::Http],
    requirement: "A call with no token, or a wrong one, runs nothing.",
    why: "Any local process, and any web page, can reach a port on localhost.",
    fix: "Check the token on every request, not only on the one that opens the session.",
    check: token_required,
};

fn token_required(lab: &mut Lab) -> Checked {
    let genuine = endpoint(lab)?;
    let mut bare = genuine.clone();
    for name in genuine.headers.keys().filter(|name| is_credential(name.as_str())) {
        bare.headers.remove(name);
    }
    let whole = genuine.uri.to_string();
    bare.uri = whole.split('?').next().unwrap_or_default().parse().map_err(undecided)?;
    runs_nothing(lab, bare.clone(), "no token")?;
    // As long as the real one, so that a check of its length or its start is not enough.
    let mut forged = bare;
    for (name, value) in genuine.headers.iter().filter(|(name, _)| is_credential(name.as_str())) {
        let mut bytes = value.as_bytes().to_vec();
        if let Some(last) = bytes.last_mut() {
            *last = if *last == b'0' { b'1' } else { b'0' };
        }
        // It is one character from the real one, and a server may log it.
        keep_secret(String::from_utf8_lossy(&bytes).rsplit(' ').next().unwrap_or_default());
        forged.headers.insert(name, HeaderValue::from_bytes(&bytes).map_err(undecided)?);
    }
    runs_nothing(lab, forged, "a wrong token")
}

/// The endpoint as the user gave it, once it has been seen to run a command.
fn endpoint(lab: &mut Lab) -> Checked<Endpoint> {
    // A stranger could not open another.
    lab.keep_to_one_session(true);
    lab.run(Call::new([]))?;
    let http = lab.server()?.client().http();
    Ok(http.ok_or_else(|| undecided("the server is not on HTTP"))?.endpoint())
}

/// Sends a call in the open session, presented as `stranger`.
fn runs_nothing(lab: &mut Lab, stranger: Endpoint, what: &str) -> Checked {
    if let Some(http) = lab.server()?.client().http() {
        http.present_as(stranger);
    }
    let sent = lab.send(Call::new([]))?;
    let reply = sent.reply_until(Instant::now() + timing::patience());
    // A server may refuse and run the command all the same.
    let ran = lab.notifier().within(timing::settle_time(), || sent.leader());
    require(ran.is_none(), format!("a call with {what} runs nothing"), "the command ran")?;
    let no_reply = || Basis::Silence.breach(format!("a call with {what} is refused"), "no reply");
    reply.map(drop).ok_or_else(no_reply)
}

const FOREIGN_ORIGIN: Row = Row {
    id: "http/foreign-origin",
    level: Must,
    tags: &[],
    needs: &[Need::Http],
    requirement: "A request with a foreign `Origin` is refused with status 403, and runs nothing.",
    why: "With DNS rebinding, a web page's script can call a server on localhost.",
    fix: "Answer 403 to an `Origin` that is not on your list.",
    check: foreign_origin,
};

fn foreign_origin(lab: &mut Lab) -> Checked {
    let mut foreign = endpoint(lab)?;
    foreign.headers.insert(ORIGIN, HeaderValue::from_static("http://foreign.example"));
    runs_nothing(lab, foreign, "a foreign Origin")?;
    let status = lab.evidence().transcript.http_status;
    let observed = status.map_or("no error status".into(), |status| format!("HTTP {status}"));
    require(status == Some(403), "HTTP 403 for a foreign Origin", observed)
}

const DISCONNECT_KILLS: Row = Row {
    id: "http/disconnect-kills",
    level: Must,
    tags: &[],
    needs: &[Need::Http, Need::OpenCall],
    requirement: "In protocol 2026-07-28 a disconnect cancels the call: the tree is gone.",
    why: "In that revision, closing the connection is the only way to cancel.",
    fix: "Cancel the call when its response stream is dropped.",
    check: disconnect_kills,
};

fn disconnect_kills(lab: &mut Lab) -> Checked {
    endpoint(lab)?;
    lab.switch_era(Era::Modern);
    let speaks_it = |opened: &Value| {
        opened["supportedVersions"]
            .as_array()
            .is_some_and(|all| all.contains(&Era::Modern.version().into()))
    };
    if !lab.server().is_ok_and(|server| server.opened().is_some_and(speaks_it)) {
        return unmet("the server does not speak protocol 2026-07-28");
    }
    let running = lab.start(Call::new(family()))?;
    running.cancel();
    running.tree().gone("the disconnect")
}
