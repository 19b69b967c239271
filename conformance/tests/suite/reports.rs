//! Every report format, from a server whose text tries to break out of each.

use std::path::Path;

use crate::support::*;

const RUN: &str = "run --only protocol/clean-stdout --only protocol/annotations --only protocol/handshake --only http/foreign-origin";
const SERVER: &str =
    "--style blocks --flaw logs-to-stdout --flaw no-annotations --flaw markup-in-name";

fn snapshot(name: &str, text: &str) {
    let filters = vec![
        (r"/[^ '\x22]*/shellproof-flawed", "flawed"),
        (r"in [0-9.]+ s", "in N s"),
        (r#"(time="|"duration_ms": )[0-9.]+"#, "${1}N"),
        // The exchange is cut at a length that depends on the scratch folder's path.
        (r#"(?m)^.*(jsonrpc|bytes in all).*\n"#, ""),
    ];
    insta::with_settings!({filters => filters}, { insta::assert_snapshot!(name, text) });
}

fn read(folder: &Path, name: &str) -> String {
    std::fs::read_to_string(folder.join(name)).unwrap()
}

#[test]
fn each_format_shows_the_servers_text_as_text() {
    let folder = tempfile::tempdir().unwrap();
    let mut command =
        against_flawed(&format!("{RUN} --json r.json --junit r.xml --markdown r.md"), SERVER);
    let ran = finish(command.current_dir(&folder).env("GITHUB_ACTIONS", "true")).exits(1);
    let matrix = finish(shellproof().args(["compare", "r.json", "r.json"]).current_dir(&folder))
        .exits(0)
        .stdout;
    finish(shellproof().args(["compare", "r.json", "--html", "r.html"]).current_dir(&folder))
        .exits(0);
    let [json, junit, markdown, html] =
        ["r.json", "r.xml", "r.md", "r.html"].map(|name| read(folder.path(), name));
    for (name, text) in [
        ("terminal", &ran.stdout),
        ("json", &json),
        ("junit", &junit),
        ("markdown", &markdown),
        ("matrix", &matrix),
    ] {
        assert!(!text.contains('\x1b'), "{name}");
        snapshot(name, text);
    }
    assert!(
        html.contains("&lt;script&gt;")
            && !html.contains("<script")
            && !html.contains("<img")
            && !html.contains('\x1b')
    );
    assert_eq!(html.matches("<div popover ").count(), 4);
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 4, "a temporary file was left");
}

#[test]
fn a_servers_log_cannot_give_commands_to_a_terminal_or_a_runner() {
    let ran = finish(&mut against_flawed("run", "--flaw fails-to-start")).exits(2).says("forged");
    assert!(
        !ran.stderr.contains('\x1b')
            && !ran.stderr.lines().any(|line| line.trim_start().starts_with("::"))
    );
}

#[test]
fn colour_is_for_terminals_and_yields_to_no_color() {
    let is_coloured = |env: &[(&str, &str)]| {
        finish(shellproof().arg("list").envs(env.iter().copied())).stdout.contains('\x1b')
    };
    assert!(!is_coloured(&[]));
    assert!(is_coloured(&[("CLICOLOR_FORCE", "1")]));
    assert!(!is_coloured(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]));
}

#[test]
fn no_report_shows_the_token() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = over_http(
        "run --only http/foreign-origin --json r.json --junit r.xml --markdown r.md",
        "--flaw ignores-origin",
    );
    let ran = finish(command.current_dir(&folder)).exits(1);
    for text in ["r.json", "r.xml", "r.md"]
        .map(|name| read(folder.path(), name))
        .into_iter()
        .chain([ran.stdout])
    {
        assert!(
            text.contains("Bearer [redacted]") && !text.contains(&TOKEN[..TOKEN.len() - 1]),
            "{text}"
        );
    }
}

#[test]
fn compare_tells_two_runs_of_one_server_apart() {
    let folder = tempfile::tempdir().unwrap();
    let row = r#"{"id": "timeout/fires", "tool": "t", "level": "MUST", "verdict": "pass"}"#;
    let report = format!(r#"{{"schema": 1, "server": {{"name": "mine"}}, "checks": [{row}]}}"#);
    for name in ["before.json", "after.json"] {
        std::fs::write(folder.path().join(name), &report).unwrap();
    }
    finish(shellproof().args(["compare", "before.json", "after.json"]).current_dir(&folder))
        .exits(0)
        .says("| before.json: mine (t) | after.json: mine (t) |");
}

#[test]
fn compare_reads_the_least_that_schema_1_promises() {
    let folder = tempfile::tempdir().unwrap();
    let row =
        r#"{"id": "timeout/fires", "tool": "t", "level": "MUST", "verdict": "fail", "later": 1}"#;
    std::fs::write(
        folder.path().join("old.json"),
        format!("\u{feff}{{\"schema\": 1, \"checks\": [{row}]}}"),
    )
    .unwrap();
    std::fs::write(folder.path().join("new.json"), r#"{"schema": 2, "checks": []}"#).unwrap();
    let compare = |name| finish(shellproof().args(["compare", name]).current_dir(&folder));
    compare("old.json").exits(0).says("old (t)").says("| timeout/fires | MUST | **fail** |");
    compare("new.json").exits(2).says("has schema 2");
}
