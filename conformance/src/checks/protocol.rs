//! The `protocol` area: the server speaks MCP in a way that real hosts can use.

use super::prelude::*;
use crate::base::excerpt::excerpt;
use crate::lab::leaves;
use crate::mcp::{Answer, Era};

pub const ROWS: &[Row] = &[
    HANDSHAKE,
    CLEAN_STDOUT,
    SOCKET_STDIO,
    OUTPUT_SCHEMA,
    UNKNOWN_CALL,
    BAD_ARGUMENTS,
    NOT_READ_ONLY,
    ANNOTATIONS,
    BOTH_HALVES,
    PORTABLE_TOOL,
    GARBAGE_LINE,
    DISCOVER_FIRST,
    NO_LATE_PROGRESS,
];

const HANDSHAKE: Row = Row {
    id: "protocol/handshake",
    level: Must,
    tags: &[],
    needs: &[],
    requirement: "The server opens in at least one protocol revision and lists the tool with a \
                  valid input schema.",
    why: "A host that cannot open the server, or parse the tool's schema, never offers the \
          tool.",
    fix: "Use an MCP SDK, and give the tool an input schema of `type: object`.",
    check: handshake,
};

fn handshake(lab: &mut Lab) -> Checked {
    let name = lab.tool().name.clone();
    let listed = lab.server()?.tools()?;
    let tool = listed.iter().find(|tool| tool["name"] == name);
    let tool = tool.ok_or_else(|| breach(format!("{name} in tools/list"), "it is missing"))?;
    let schema = &tool["inputSchema"];
    require(
        schema["type"] == "object",
        "an input schema of type object",
        quote(&schema.to_string()),
    )?;
    validator(schema, "input").map(drop)
}

fn validator(schema: &Value, kind: &str) -> Checked<jsonschema::Validator> {
    jsonschema::validator_for(schema)
        .map_err(|error| breach(format!("a valid {kind} schema"), quote(&error.to_string())))
}

const CLEAN_STDOUT: Row = Row {
    id: "protocol/clean-stdout",
    level: Must,
    tags: &[],
    needs: &[Need::Stdio],
    requirement: "The server's stdout carries JSON-RPC only, at start and around commands.",
    why: "One stray line on stdout makes many hosts drop the connection.",
    fix: "Log to stderr, and never let a command inherit the server's stdout.",
    check: clean_stdout,
};

fn clean_stdout(lab: &mut Lab) -> Checked {
    for code in [0, 3] {
        lab.run(Call::new([Stdout(format!("{OUT}\n")), Stderr(format!("{ERR}\n")), Exit(code)]))?;
    }
    nothing_but_json_rpc(lab)
}

pub fn nothing_but_json_rpc(lab: &mut Lab) -> Checked {
    // The reply to a later request shows that everything before it has been read.
    lab.server()?.tools()?;
    match lab.server()?.client().inbox.junk() {
        Some(line) => Err(breach("only JSON-RPC on stdout", format!("the line {line:?}"))),
        None => Ok(()),
    }
}

const SOCKET_STDIO: Row = Row {
    id: "protocol/socket-stdio",
    level: Must,
    tags: &[],
    needs: &[Need::Stdio],
    requirement: "The server works when stdin and stdout are sockets, as Node hosts provide \
                  them.",
    why: "Node gives a child socket pairs, not pipes, and most hosts are written in Node.",
    fix: "Check the descriptor's type before treating it as a pipe, and do not reopen \
          `/dev/stdin`.",
    check: socket_stdio,
};

fn socket_stdio(lab: &mut Lab) -> Checked {
    // First on pipes, so that a failure on sockets is known to come from the sockets.
    lab.server()?;
    lab.switch_to_sockets();
    if let Err(stop) = lab.server() {
        return Err(Basis::Silence.breach("the server opens on sockets", stop));
    }
    lab.carries_on("opening on sockets")
}

const OUTPUT_SCHEMA: Row = Row {
    id: "protocol/output-schema",
    level: Must,
    tags: &[OneReply],
    needs: &[Need::OutputSchema],
    requirement: "Success, failure, timeout and truncation results all satisfy a declared \
                  output schema.",
    why: "TypeScript clients validate structured content, on errors too, and throw away a \
          result that fails.",
    fix: "Build every kind of result from one type, and derive the schema from it.",
    check: output_schema,
};

fn output_schema(lab: &mut Lab) -> Checked {
    let validator = validator(&lab.tool().listing["outputSchema"], "output")?;
    let satisfies = |kind: &str, outcome: &Outcome| {
        let expected = format!("the {kind} result satisfies the output schema");
        let own_reply = outcome.opening.as_ref().unwrap_or(&outcome.parts);
        match &own_reply.structured {
            Some(content) => validator.validate(content).map_err(|error| {
                breach(
                    expected,
                    format!(
                        "{} at {:?}",
                        quote(&error.to_string()),
                        error.instance_path().as_str()
                    ),
                )
            }),
            None => require(own_reply.is_error, expected, "no structured content"),
        }
    };
    satisfies("success", &lab.run(Call::new([out()]))?.outcome)?;
    satisfies("failure", &lab.run(Call::new([err(), Exit(3)]))?.outcome)?;
    satisfies("signal", &lab.run(Call::new([Signal(libc::SIGKILL)]).replacing_shell())?.outcome)?;
    if let Some(cap) = lab.switch_cap(1024).filter(|cap| *cap <= 256 << 10) {
        let floods = Stream::BOTH.map(|stream| Flood(stream, Pattern::ascii(cap * 2)));
        satisfies("truncation", &lab.run(Call::new(floods).cap(cap))?.outcome)?;
    }
    if let Ok(timeout) = lab.switch_timeout(timing::short_timeout()) {
        let running = lab.start(Call::new([out(), Hold]).timeout(timeout).replacing_shell())?;
        satisfies("timeout", &running.expire()?)?;
    }
    Ok(())
}

const UNKNOWN_CALL: Row = Row {
    id: "protocol/unknown-call",
    level: Must,
    tags: &[],
    needs: &[],
    requirement: "An unknown tool or method gets an error, in either form, and the server \
                  carries on.",
    why: "Models invent tool names, and hosts probe for methods.",
    fix: "Answer with a JSON-RPC error or an `isError` result.",
    check: unknown_call,
};

fn unknown_call(lab: &mut Lab) -> Checked {
    let unknown_tool = ("tools/call", json!({"name": "shellproof_no_such_tool", "arguments": {}}));
    for (method, params) in [unknown_tool, ("shellproof/no-such-method", json!({}))] {
        let answer = lab.server()?.ask(method, params)?;
        let is_error = match &answer {
            Answer::Error(_) | Answer::Status(400..500, _) => true,
            Answer::Result(result) => result["isError"] == true,
            _ => false,
        };
        require(is_error, format!("an error for an unknown {method}"), answer)?;
    }
    lab.carries_on("an unknown call")
}

const BAD_ARGUMENTS: Row = Row {
    id: "protocol/bad-arguments",
    level: Must,
    tags: &[],
    needs: &[],
    requirement: "A missing or ill-typed command gets an error, and the server carries on.",
    why: "Models get arguments wrong, and correct themselves only when told.",
    fix: "Validate the arguments before using them, and name the field in the error.",
    check: bad_arguments,
};

fn bad_arguments(lab: &mut Lab) -> Checked {
    let field = lab.tool().arguments.command.clone();
    for (kind, value) in
        [("missing", None), ("numeric", Some(json!(424_242))), ("object", Some(json!({"zq": 1})))]
    {
        let outcome = lab.attempt(Call::verbatim(&[]).raw(&field, value))?.outcome;
        require(outcome.is_refusal(), format!("an error for a {kind} `{field}`"), outcome)?;
    }
    lab.carries_on("bad arguments")
}

const NOT_READ_ONLY: Row = Row {
    id: "protocol/not-read-only",
    level: Must,
    tags: &[],
    needs: &[],
    requirement: "The tool claims neither `readOnlyHint: true` nor `destructiveHint: false`.",
    why: "Hosts skip the user's approval for tools that claim to be harmless.",
    fix: "Set `readOnlyHint: false` and `destructiveHint: true`.",
    check: not_read_only,
};

fn not_read_only(lab: &mut Lab) -> Checked {
    let hints = &lab.tool().listing["annotations"];
    let claims_harmless = hints["readOnlyHint"] == true || hints["destructiveHint"] == false;
    require(!claims_harmless, "no claim to be harmless", quote(&hints.to_string()))
}

const ANNOTATIONS: Row = Row {
    id: "protocol/annotations",
    level: Should,
    tags: &[],
    needs: &[],
    requirement: "The tool states that it is destructive, not read-only and not idempotent, and \
                  any other declared hint.",
    why: "Hosts differ in what they assume when a hint is absent.",
    fix: "Give the tool `readOnlyHint: false`, `destructiveHint: true` and `idempotentHint: \
          false`.",
    check: annotations,
};

fn annotations(lab: &mut Lab) -> Checked {
    let hints = &lab.tool().listing["annotations"];
    let usual = [("readOnlyHint", false), ("destructiveHint", true), ("idempotentHint", false)];
    let declared = lab.tool().annotations.iter().map(|(hint, value)| (hint.as_str(), *value));
    usual.into_iter().chain(declared).try_for_each(|(hint, value)| {
        require(
            hints[hint] == value,
            format!("{hint}: {value}"),
            match &hints[hint] {
                Value::Null => "no such hint".into(),
                stated => format!("{hint}: {}", excerpt(&stated.to_string(), 40)),
            },
        )
    })
}

const BOTH_HALVES: Row = Row {
    id: "protocol/both-halves",
    level: Should,
    tags: &[OneReply],
    needs: &[],
    requirement: "Where there is structured content, it and the text each carry the output and \
                  the status.",
    why: "Some hosts show the model only the text, others only the structured content.",
    fix: "Put the output and the exit code in both.",
    check: both_halves,
};

fn both_halves(lab: &mut Lab) -> Checked {
    let mut any_structured = false;
    for code in [0, 173] {
        let outcome = lab.run(Call::new([out(), err(), Exit(code)]))?;
        let Some(structured) = &outcome.parts.structured else { continue };
        any_structured = true;
        for (half, content) in
            [("text", outcome.parts.text.clone()), ("structured content", structured.to_string())]
        {
            // A job with no exit code at all is the matter of exec/exit-code.
            let has_status = code == 0
                || (outcome.opening.is_some() && !outcome.shows_codes)
                || regex!(r"(^|\D)173(\D|$)").is_match(&content);
            let expected = format!("stdout, stderr and exit code {code} in the {half}");
            require(
                content.contains(OUT) && content.contains(ERR) && has_status,
                expected,
                quote(&content),
            )?;
        }
    }
    if any_structured { Ok(()) } else { skip("results have no structured content") }
}

const PORTABLE_TOOL: Row = Row {
    id: "protocol/portable-tool",
    level: Should,
    tags: &[],
    needs: &[],
    requirement: "The name matches `[A-Za-z0-9_-]{1,64}`; schemas use no `$ref`, type arrays or \
                  root combinators.",
    why: "Several hosts and model APIs reject such a tool, or the whole server with it.",
    fix: "Use a plain name, and write the schemas out flat.",
    check: portable_tool,
};

fn portable_tool(lab: &mut Lab) -> Checked {
    let name = &lab.tool().name;
    require(regex!("^[A-Za-z0-9_-]{1,64}$").is_match(name), "a portable name", quote(name))?;
    for key in ["inputSchema", "outputSchema"] {
        let schema = &lab.tool().listing[key];
        let is_unportable = |pointer: &String| {
            let is_data = regex!("/(default|examples|enum|const)/")
                .is_match(&regex!("/properties/[^/]+").replace_all(pointer, ""));
            regex!(r"^/(anyOf|oneOf|allOf|not)/|/\$ref$|/type/[0-9]+$").is_match(pointer)
                && !is_data
        };
        if let Some(pointer) =
            leaves(schema).into_iter().map(|(pointer, _)| pointer).find(is_unportable)
        {
            return Err(breach(
                "no $ref, type array or root combinator",
                format!("{key}{pointer}"),
            ));
        }
    }
    Ok(())
}

const GARBAGE_LINE: Row = Row {
    id: "protocol/garbage-line",
    level: Should,
    tags: &[],
    needs: &[],
    requirement: "A malformed line does not end the server. No error reply is required.",
    why: "A wrapper or a crashing host can write a partial line.",
    fix: "Skip a line that does not parse, and read on.",
    check: garbage_line,
};

fn garbage_line(lab: &mut Lab) -> Checked {
    lab.server()?.client().send_raw(r#"{"jsonrpc": "2.0", "method": this is not JSON"#);
    lab.carries_on("a malformed line")
}

const DISCOVER_FIRST: Row = Row {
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

const NO_LATE_PROGRESS: Row = Row {
    id: "protocol/no-late-progress",
    level: Should,
    tags: &[Lengthy],
    needs: &[],
    requirement: "No progress arrives for a request after its result.",
    why: "A message for a finished request makes some hosts restart the server.",
    fix: "Stop the progress timer before sending the result.",
    check: no_late_progress,
};

fn no_late_progress(lab: &mut Lab) -> Checked {
    let running = lab.start(Call::new([out(), Hold]).with_progress())?;
    pause(timing::short_timeout() + timing::moment());
    running.leader.go_on(0);
    running.finish()?;
    let inbox = lab.server()?.client().inbox.clone();
    let late = lab.bell().within(timing::promptly(), || inbox.saw_late_progress().then_some(()));
    require(late.is_none(), "no progress after the result", "a progress notification")
}
