//! Every report format, from a server whose text tries to break out of each.

use std::path::Path;

use crate::support::*;

const RUN: &str = "run --only protocol/clean-stdout --only protocol/annotations --only protocol/handshake --only http/foreign-origin";
const SERVER: &str =
    "--style blocks --flaw logs-to-stdout --flaw claims-idempotent --flaw markup-in-name";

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
fn no_stream_carries_a_ci_command_and_json_keeps_the_text() {
    let said = "##[error]a ###vso[task.complete] ##TeamCity[buildProblem] \u{9b}2J\n::stop";
    let has_command = |text: &str| {
        ["##[", "##vso[", "##TeamCity[", "\u{9b}", "\n::stop"].iter().any(|it| text.contains(it))
    };
    for format in ["--json", "--junit", "--markdown"] {
        let mut command = shellproof();
        command.args(["run", format, "-", "--", "sh", "-c", "echo \"$0\" >&2; exit 1", said]);
        let ran = finish(command.env("GITHUB_ACTIONS", "true")).exits(2).says("buildProblem");
        assert!(!has_command(&ran.stdout) && !has_command(&ran.stderr), "{}", ran.stdout);
        if format == "--json" {
            assert!(ran.rows()[0]["reason"].as_str().unwrap().contains("##[error]a ###vso["));
        }
    }
    for words in ["bench --calls 1", "bench --calls 1 --json", "init", "run --only */handshake"] {
        let ran = finish(&mut against_flawed(words, "--flaw ci-command-in-name")).exits(0);
        let page = format!("\n{}", ran.says("task.complete").stdout);
        assert!(!has_command(&page), "{page}");
    }
}

#[test]
fn evidence_is_shortened_once_and_gives_true_sizes() {
    let line = "head -c 100000 /dev/zero | tr '\\0' '\\377'; echo";
    let log = "head -c 3000000 /dev/zero | tr '\\0' x >&2";
    let server = format!("{log}; {line}; exec \"$0\"");
    let mut command = shellproof();
    command.args(["run", "--json", "-", "--only", "protocol/clean-stdout"]);
    let ran = finish(command.args(["--", "sh", "-c", &server, flawed_server()])).exits(1);
    let row = &ran.rows()[0];
    assert_eq!(sizes_in(row["observed"].as_str().unwrap()), [100_000]);
    assert_eq!(sizes_in(row["stderr"].as_str().unwrap()), [3_000_000]);
    let in_json = sizes_in(&ran.stdout);
    assert!(sizes_in(&ran.stderr).iter().all(|size| in_json.contains(size)), "{}", ran.stderr);
    let ran = finish(shellproof().args(["run", "--", "sh", "-c", line])).exits(2);
    assert_eq!(sizes_in(&ran.stderr), [100_000]);
}

/// The size in each marker, all of which must be whole.
fn sizes_in(text: &str) -> Vec<usize> {
    let size = |rest: &str| rest.split_once(" bytes in all ...] ").unwrap().0.parse().unwrap();
    text.split("[... ").skip(1).map(size).collect()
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
