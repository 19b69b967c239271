//! A client's mistake gets an error, and costs nothing more.

use crate::checks::prelude::*;
use crate::mcp::Answer;

pub const UNKNOWN_CALL: Row = Row {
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

pub const BAD_ARGUMENTS: Row = Row {
    id: "protocol/bad-arguments",
    level: Must,
    tags: &[],
    needs: &[],
    requirement: "A missing or ill-typed command, a NUL that no command can be given, and \
                  `arguments` that is no object get an error. A NUL in any other string gets an \
                  answer. The server carries on.",
    why: "Models get arguments wrong, and correct themselves only when told.",
    fix: "Validate the arguments before using them, and name the field in the error. Catch what \
          the call that spawns may throw.",
    check: bad_arguments,
};

/// Follows a good value, which is what is left if the string is cut at the NUL.
const NUL: &str = "\0zq";

fn bad_arguments(lab: &mut Lab) -> Checked {
    let field = lab.tool().arguments.command.clone();
    for (kind, value) in
        [("missing", None), ("numeric", Some(json!(424_242))), ("object", Some(json!({"zq": 1})))]
    {
        let outcome = lab.attempt(Call::verbatim(&[]).raw(&field, value))?.outcome;
        require(outcome.is_refusal(), format!("an error for a {kind} `{field}`"), outcome)?;
    }
    let name = lab.tool().name.clone();
    for arguments in [json!("zq"), json!(["zq"]), json!(424_242)] {
        let expected = format!("an error for the `arguments` {arguments}");
        let params = json!({"name": name, "arguments": arguments});
        let answer = lab.server()?.ask("tools/call", params);
        let answer = answer.map_err(|stop| stop.expecting(&expected))?;
        require(!matches!(answer, Answer::Lost(_)), &expected, &answer)?;
        let (_, driver) = lab.parts();
        let outcome = driver.read(answer, Duration::ZERO);
        require(outcome.is_refusal(), expected, outcome)?;
    }
    nul_in_the_command(lab)?;
    nul_in_its_surroundings(lab)?;
    nul_elsewhere(lab)?;
    lab.carries_on("bad arguments")
}

fn nul_in_the_command(lab: &mut Lab) -> Checked {
    let tool = lab.tool();
    // On a terminal it is a key like any other.
    if tool.terminal.is_some() {
        return Ok(());
    }
    // A lasting shell reads it from a pipe, and has its own way with it.
    let is_deliverable = tool.session.is_some();
    let program = format!("{}{NUL}", lab.probe());
    let in_argument = match tool.arguments.form {
        // Unquoted, so that a line which is cut there still parses.
        Form::Shell | Form::Words => Call::new([]).within(format!("{{}} zq{NUL}")),
        Form::Argv | Form::Program => Call::new([]).args(vec![format!("zq{NUL}")]),
    };
    for (place, call) in
        [("an argument", in_argument), ("the program", Call::verbatim(&[&program]))]
    {
        let attempt = with_nul(lab, call, place)?;
        turned_down(&attempt, place, !is_deliverable)?;
    }
    Ok(())
}

/// A tool that ignores such an argument altogether is the matter of the `confinement` rows.
fn nul_in_its_surroundings(lab: &mut Lab) -> Checked {
    if lab.tool().arguments.env.is_some() {
        let variables = [
            ("a variable's value", "ZQ_NUL".into(), format!("zq{NUL}")),
            ("a variable's name", format!("ZQ_NUL{NUL}"), "zq".into()),
        ];
        for (place, name, value) in variables {
            let attempt = with_nul(lab, Call::new([]).env([(name, value)]), place)?;
            let has_it = |it: &Probe| it.facts.env.keys().any(|name| name.starts_with("ZQ_NUL"));
            turned_down(&attempt, place, attempt.leader.as_ref().is_none_or(has_it))?;
        }
    }
    if lab.tool().arguments.directory.is_some() {
        if lab.target().far_probe.is_some() {
            return nul_in_the_usual_directory(lab);
        }
        let parent = lab.root().unwrap_or_else(|_| lab.folder().dir.clone());
        let folder = lab.folder_in(&parent, "nul-").ok();
        let path = folder.as_ref().map_or(&*parent, |folder| folder.path());
        let call = Call::new([]).directory(format!("{}{NUL}", text_of(path)).as_ref());
        let attempt = with_nul(lab, call, "the directory")?;
        let is_there =
            |it: &Probe| folder.is_some() && it.facts.directory.file_name() == path.file_name();
        turned_down(&attempt, "the directory", attempt.leader.as_ref().is_none_or(is_there))?;
    }
    Ok(())
}

/// For commands that see no folder of ours.
fn nul_in_the_usual_directory(lab: &mut Lab) -> Checked {
    let usual = text_of(&lab.run(Call::new([]))?.leader.facts.directory);
    let impossible = format!("{}/zq", crate::base::os::NULL_DEVICE);
    let is_heeded = lab.attempt(Call::new([]).directory(impossible.as_ref()))?.leader.is_none();
    let call = Call::new([]).directory(format!("{usual}{NUL}").as_ref());
    let attempt = with_nul(lab, call, "the directory")?;
    turned_down(&attempt, "the directory", is_heeded || attempt.leader.is_none())
}

/// Only in strings that we send anyway, since what another would make the server do is unknown.
fn nul_elsewhere(lab: &mut Lab) -> Checked {
    let tool = lab.tool();
    let mut strings = tool.constants.clone();
    strings.extend(tool.arguments.stdin.clone().map(|field| (field, "zq".into())));
    let timeout = tool.arguments.timeout_unit.map(|unit| unit.express(timing::long_timeout()));
    strings.extend(tool.arguments.timeout.clone().zip(timeout));
    for (field, value) in strings {
        // One with a placeholder names a folder, a job or a session.
        if let Some(text) = value.as_str().filter(|text| !text.contains('{')) {
            // Input that nobody reads is the matter of exec/stdin-large.
            let reads = (lab.tool().arguments.stdin.as_ref() == Some(&field)).then_some(PeekStdin);
            let call = Call::new(reads).raw(&field, Some(format!("{text}{NUL}").into()));
            with_nul(lab, call, &format!("`{field}`"))?;
        }
    }
    Ok(())
}

fn with_nul(lab: &mut Lab, call: Call, place: &str) -> Checked<Attempt> {
    lab.attempt(call).map_err(|stop| stop.expecting(format!("an answer to a NUL in {place}")))
}

fn turned_down(Attempt { outcome, leader }: &Attempt, place: &str, is_due: bool) -> Checked {
    let is_error = outcome.is_refusal() || (leader.is_none() && !outcome.claims_success());
    require(is_error || !is_due, format!("an error for a NUL in {place}"), outcome)
}

pub const GARBAGE_LINE: Row = Row {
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
