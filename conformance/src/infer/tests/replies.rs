//! Results and ids are found in made-up replies.

use serde_json::json;

use crate::adapter::Outcome;
use crate::adapter::{Parts, ResultMap, plain};
use crate::infer::ids::{self, Making};
use crate::infer::locate::{CODES, ERR, OUT, Replies};
use crate::infer::toolbox::Toolbox;
use crate::mcp::Answer;

fn prose(text: String) -> Parts {
    Parts::of(Answer::Result(json!({"content": [{"type": "text", "text": text}]})))
}

fn learn(reply: impl Fn(u8) -> Parts) -> ResultMap {
    Replies {
        success: reply(0),
        failures: CODES.map(&reply),
        quiet: Vec::new(),
        is_on_a_terminal: false,
    }
    .result_map()
}

fn read(map: &ResultMap, parts: Parts) -> Outcome {
    Outcome::read(map, parts, "/scratch", std::time::Duration::ZERO)
}

#[test]
fn exit_codes_are_found_in_prose() {
    for template in [
        "Exit code: N\nOUT",
        "OUT\n[exited with N]",
        "**Status**\nN\nOUT",
        "OUT\nN",
        "pid 83 rc=N OUT",
    ] {
        let reply = |code: u8| prose(template.replace('N', &code.to_string()).replace("OUT", OUT));
        assert_eq!(read(&learn(reply), reply(7)).exit_code, Some(7), "{template}");
    }
}

#[test]
fn an_echoed_setting_is_not_a_timeout() {
    let reply = |code: u8| prose(format!("Timeout: 30s\nExit code: {code}\n{OUT}"));
    let map = learn(reply);
    assert!(!read(&map, prose("Timeout: 1s\nExit code: 124".into())).timed_out);
    assert!(read(&map, prose("Timeout: 1s\nTimed out".into())).timed_out);
}

#[test]
fn an_echo_stays_ordinary_beside_any_exit_code() {
    let reply = |code: i32| prose(format!("exit={code} timeout=60s\n{OUT}"));
    assert!(!read(&learn(|code| reply(code.into())), reply(-9)).timed_out);
}

#[test]
fn a_count_of_cut_bytes_is_ordinary_only_at_zero() {
    let reply = |cut: u32| prose(format!("{OUT}\nTruncated bytes: {cut}"));
    let map = learn(|_| reply(0));
    assert!(!read(&map, reply(0)).marked && read(&map, reply(4096)).marked);
}

#[test]
fn braces_in_bracketed_prose_are_output() {
    let reply = |output: &str| prose(format!("[stdout]\n{output}\n[exit code 0]"));
    assert!(
        read(&learn(|_| reply(OUT)), reply("a {} b"))
            .has(shellproof_probe::Stream::Stdout, "a {} b")
    );
}

#[test]
fn flags_are_told_from_their_lookalikes() {
    let fields = json!({
        "command_truncated": false, "error_truncated": false, "output_truncated": false, "timeout_clamped": false,
    });
    let map = learn(|_| Parts::of(Answer::Result(json!({"structuredContent": fields}))));
    let places = [map.stdout_truncated, map.stderr_truncated, map.truncated, map.timed_out];
    let places = places.map(|source| source.map(String::from).unwrap_or_default());
    assert_eq!(places, ["structured:/output_truncated", "structured:/error_truncated", "", ""]);
}

#[test]
fn defects_are_not_learnt_as_the_format() {
    let reply = |code: u8| {
        let fields = json!({"stdout": ERR, "stderr": OUT, "exit_code": 0, "raw": code});
        Parts::of(Answer::Result(json!({"structuredContent": fields})))
    };
    let outcome = read(&learn(reply), reply(7));
    assert_eq!(outcome.exit_code, Some(0));
    assert_eq!(outcome.output(shellproof_probe::Stream::Stdout), ERR);
}

#[test]
fn only_an_id_that_is_new_each_time_is_ours() {
    let listing = [json!({"name": "start"})];
    let maker = &Toolbox::of(&listing).0[0];
    for (first, second, before, ours) in [
        (r#"{"id": 1}"#, r#"{"id": 2}"#, "", vec!["2"]),
        (r#"{"id": "main"}"#, r#"{"id": "main"}"#, "", vec![]),
        ("Session main. Job ID: a1", "Session main. Job ID: a2", "", vec!["a2"]),
        (r#"{"id": 7, "last_id": 3}"#, r#"{"id": 8, "last_id": 7}"#, "", vec!["8"]),
        (r#"[{"id": 7}, {"id": 3}]"#, r#"[{"id": 8}, {"id": 7}, {"id": 3}]"#, "", vec!["8"]),
        (r#"{"id": "ws-a"}"#, r#"{"id": "ws-b"}"#, "there are ws-a and ws-b", vec![]),
        ("3f2a", "77b0", "", vec!["77b0"]),
        ("bash_3 is running", "bash_4 is running", "", vec!["bash_4"]),
        (
            "Started (pid 47). Job ID: red-fox.",
            "Started (pid 48). Job ID: old-owl.",
            "",
            vec!["old-owl", "48"],
        ),
        ("Created session 'one'", "Created session 'two'", "", vec!["two"]),
        (r#"{"pid": 47, "job_id": "a"}"#, r#"{"pid": 48, "job_id": "b"}"#, "", vec!["b", "48"]),
    ] {
        let twins = [first, second]
            .map(|it| Making { reply: prose(it.into()), said_before: before.into() });
        let owned = ids::owned(twins.each_ref(), maker, &[]).into_iter();
        let values = owned.filter_map(|id| Some(plain(id.source?.read(&twins[1].reply)?.value())));
        assert_eq!(Vec::from_iter(values), ours, "{second}");
    }
}
