//! A client can open the server, and keep the connection.

use super::{shapes, validator};
use crate::base::excerpt::excerpt;
use crate::checks::prelude::*;
use crate::mcp::{Answer, Era, marked_arguments};

pub const HANDSHAKE: Row = Row {
    id: "protocol/handshake",
    level: Must,
    tags: &[],
    needs: &[],
    requirement: "The server opens in at least one protocol revision and lists the tool with a \
                  valid input schema. The opening reply, the tool list and a call's result have \
                  what that revision requires.",
    why: "A host that cannot open the server, or parse the tool's schema, never offers the \
          tool. One that cannot parse a result throws it away.",
    fix: "Use an MCP SDK, and give the tool an input schema of `type: object`.",
    check: handshake,
};

fn handshake(lab: &mut Lab) -> Checked {
    let name = lab.tool().name.clone();
    let server = lab.server()?;
    let era = server.client().era;
    let opened = server.opened().cloned().unwrap_or_default();
    let revision = match era {
        Era::Legacy => opened["protocolVersion"].as_str().unwrap_or_default(),
        Era::Modern => era.version(),
    };
    has_shape(&opened, &shapes::opening(era), &format!("reply to {}", era.opening().0))?;

    let page = shapes::tool_list(era);
    let what = format!("tool list in {revision}");
    let listed = server.tools_inspecting(|listed| has_shape(listed, &page, &what))?;
    let tool = listed.iter().find(|tool| tool["name"] == name);
    let tool = tool.ok_or_else(|| breach(format!("{name} in tools/list"), "it is missing"))?;
    validator(&tool["inputSchema"], "input")?;
    if era == Era::Modern && server.client().http().is_some() {
        marked_arguments(&tool["inputSchema"])
            .map_err(|fault| breach("a tool that a client may offer", fault))?;
    }

    let inbox = server.client().inbox.clone();
    inbox.copy_next_result();
    let attempt = lab.attempt(Call::new([out()]));
    if let Some(fault) = inbox.malformed() {
        return Err(breach("replies in the form that MCP requires", fault));
    }
    let Some(result) = inbox.take_copy() else {
        let instead = attempt.map_or_else(|stop| stop.to_string(), |it| it.outcome.to_string());
        return skip(format!("a plain command got no result to look at: {instead}"));
    };
    has_shape(&result, &shapes::call_result(era, revision), &format!("result in {revision}"))
}

fn has_shape(message: &Value, shape: &Value, what: &str) -> Checked {
    jsonschema::validator_for(shape).map_err(undecided)?.validate(message).map_err(|error| {
        let place = match error.instance_path().as_str() {
            "" => String::new(),
            path => format!(" at {}", quote(path)),
        };
        breach(format!("a valid {what}"), excerpt(&error.to_string(), 200) + &place)
    })
}

pub const DISCOVER_FIRST: Row = Row {
    id: "protocol/discover-first",
    level: Should,
    tags: &[],
    needs: &[Need::Stdio, Need::OwnServer],
    requirement: "A `server/discover` sent first does not end the server.",
    why: "Clients of the 2026 protocol try `server/discover` before they fall back to \
          `initialize`.",
    fix: "Answer an unknown first request with an error, and keep reading.",
    check: discover_first,
};

fn discover_first(lab: &mut Lab) -> Checked {
    // A failure to start at all must not be blamed on the request.
    lab.server()?;
    lab.switch_era(Era::Modern);
    let server = lab.unopened_server()?;
    let discover = server.client().request("server/discover", json!({}));
    // Silence is allowed, so the next request goes out in any case.
    let answer =
        server.reply(discover, discover.sent + timing::timeout_grace()).map(|reply| reply.answer);
    let next = match answer {
        Some(Answer::Result(_)) => server.client().request("tools/list", json!({})),
        _ => server.client().request_in(Era::Legacy, "initialize", Era::Legacy.opening().1),
    };
    let expected = "the server still answers after server/discover";
    match server.reply(next, next.sent + timing::startup()).map(|reply| reply.answer) {
        Some(Answer::Result(_) | Answer::Error(_)) => Ok(()),
        Some(lost) => Err(breach(expected, lost)),
        None => Err(Basis::Silence.breach(expected, "no reply")),
    }
}

pub const PING: Row = Row {
    id: "protocol/ping",
    level: Must,
    tags: &[Since(2)],
    needs: &[],
    requirement: "In revisions that have it, `ping` is answered.",
    why: "Hosts ping to see whether a server lives, and drop or restart one that does not answer.",
    fix: "Answer `ping` with the empty result `{}`.",
    check: ping,
};

fn ping(lab: &mut Lab) -> Checked {
    let server = lab.server()?;
    if server.client().era == Era::Modern {
        return skip(format!("protocol {} has no ping", Era::Modern.version()));
    }
    let answer = server.ask("ping", json!({}))?;
    require(matches!(answer, Answer::Result(Value::Object(_))), "the result {}", answer)
}
