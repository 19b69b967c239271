//! A client can open the server, and keep the connection.

use super::{validator, well_formed};
use crate::checks::prelude::*;
use crate::mcp::{Answer, Era, Norm, marked_arguments};

pub const HANDSHAKE: Row = Row {
    id: "protocol/handshake",
    level: Must,
    tags: &[],
    needs: &[],
    requirement: "The server opens in at least one protocol revision and lists the tool with a \
                  valid input schema. Every message of the run has the form that the agreed \
                  revision gives it, and the tool list repeats no cursor.",
    why: "A host that cannot open the server, or parse the tool's schema, never offers the \
          tool. One that cannot parse a result throws it away.",
    fix: "Use an MCP SDK, and give the tool an input schema of `type: object`. Leave out an \
          optional field, and do not send it as null.",
    check: handshake,
};

fn handshake(lab: &mut Lab) -> Checked {
    let name = lab.tool().name.clone();
    let server = lab.server()?;
    let (era, inbox) = (server.client().era, server.client().inbox.clone());
    let so_far = || well_formed(inbox.inspector.departure_from(Norm::Revision));
    let opened = server.opened().cloned().unwrap_or_default();
    well_formed(inbox.inspector.fault_in(era.opening().0, &opened))?;
    let offers_tools = opened["capabilities"]["tools"].is_object();
    require(offers_tools, "`tools` among the server's capabilities", "it is missing")?;

    let mut cursors = std::collections::HashSet::new();
    let listed = server.tools_inspecting(|listed| {
        let repeated = listed["nextCursor"].as_str().filter(|it| !cursors.insert(it.to_string()));
        let observed = format!("the cursor {} comes again", quote(repeated.unwrap_or_default()));
        require(repeated.is_none(), "a tool list that has a last page", observed)?;
        so_far()
    })?;
    let tool = listed.iter().find(|tool| tool["name"] == name);
    let tool = tool.ok_or_else(|| breach(format!("{name} in tools/list"), "it is missing"))?;
    validator(&tool["inputSchema"], "input")?;
    if era == Era::Modern && server.client().http().is_some() {
        marked_arguments(&tool["inputSchema"])
            .map_err(|fault| breach("a tool that a client may offer", fault))?;
    }

    let attempt = lab.attempt(Call::new([out()]));
    so_far()?;
    if inbox.inspector.has_seen_a_call_result() {
        return Ok(());
    }
    let instead = attempt.map_err(|stop| stop.unless_failed(PLAIN_CALLS))?.outcome;
    blocked(PLAIN_CALLS, format!("a plain command got no result to look at: {instead}"))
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
        return unmet(format!("protocol {} has no ping", Era::Modern.version()));
    }
    let answer = server.ask("ping", json!({}))?;
    require(matches!(answer, Answer::Result(Value::Object(_))), "the result {}", answer)
}
