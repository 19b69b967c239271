//! `--from`: a server as a host's file describes it.

use std::process::Stdio;

use serde_json::json;

use crate::support::*;

const RUN: &str = "run --only protocol/clean-stdout --from mcp.json";

/// Runs in a folder where `mcp.json` holds `text`.
fn with_file(words: &str, text: &str) -> (Ran, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("mcp.json"), text).unwrap();
    let mut command = shellproof();
    command.args(words.split(' ')).current_dir(&folder).env("OUR_FLAW", "logs-to-stdout");
    (finish(command.env("GITHUB_ACTIONS", "true")), folder)
}

#[test]
fn each_hosts_layout_gives_the_launch_line() {
    let server = json!(flawed_server());
    let launch = r#""args": ["--flaw", "logs-to-stdout"]"#;
    let files = [
        format!(r#"{{"mcpServers": {{"a": {{"command": {server}, {launch}}}}}}}"#),
        format!(
            "\u{feff}// Ours.\r\n{{\"servers\": {{\"a\": {{\"command\": {server}, /* so */ {launch},}}}},}}"
        ),
        format!(r#"{{"context_servers": {{"a": {{"command": {{"path": {server}, {launch}}}}}}}}}"#),
        format!(
            r#"{{"servers": {{"a": {{"command": {server}, "args": ["${{UNSET_HERE:---flaw}}", "${{env:OUR_FLAW}}"]}}}}}}"#
        ),
        json!({"mcpServers": {"a": {
            "command": "sh",
            "args": ["-c", "test \"$PWD\" = / && exec \"$0\" --flaw \"$GIVEN\"", server],
            "env": {"GIVEN": "logs-to-stdout"},
            "cwd": "/",
        }}})
        .to_string(),
    ];
    for file in files {
        with_file(RUN, &file).0.exits(1).says("server ready").says("--from mcp.json");
    }
}

#[test]
fn of_several_servers_none_starts_unless_it_is_named() {
    let marks = json!({"command": "touch", "args": ["started"]});
    let file = json!({"mcpServers": {"marks": marks, "shell": {"command": flawed_server()}}});
    let (ran, folder) = with_file(RUN, &file.to_string());
    ran.exits(2).says("--name: marks, shell");
    assert!(!folder.path().join("started").exists());
    with_file(&format!("{RUN} --name shel"), &file.to_string())
        .0
        .exits(2)
        .says("did you mean shell?");
    with_file(&format!("{RUN} --name shell"), &file.to_string()).0.exits(0);
}

#[test]
fn a_bad_file_names_its_fault() {
    let cases = [
        ("{\n\"servers\": [", "line 2"),
        ("", "no server under"),
        (r#"{"servers": {"a": 1}}"#, "neither a command nor a url"),
        (r#"{"servers": {"a": {"command": "x", "args": "y"}}}"#, "args must be a list"),
        (
            r#"{"servers": {"a": {"command": "x", "env": {"K": "${input:key}"}}}}"#,
            "env.K needs ${input:key}",
        ),
    ];
    for (file, fault) in cases {
        with_file(RUN, file).0.exits(2).says("mcp.json").says(fault);
    }
}

#[test]
fn no_report_shows_the_files_secrets() {
    let secrets =
        ["postgres://u:hunter2@db", "plain words of value", "k3y!", "ghp_0123456789abcdefghijklmn"];
    for then in ["exec \"$0\" --flaw logs-to-stdout", "exit 1"] {
        let file = json!({"mcpServers": {"a": {
            "command": "sh",
            "args": ["-c", format!("echo \"said $DB $OTHER $API_KEY $1\" >&2; {then}"), flawed_server(), secrets[3]],
            "env": {"DB": secrets[0], "OTHER": secrets[1], "API_KEY": secrets[2]},
        }}});
        let words = format!("{RUN} --verbose --json json --junit xml --markdown md");
        let (ran, folder) = with_file(&words, &file.to_string());
        let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
        for text in ["json", "xml", "md"].map(read).into_iter().chain([ran.stdout + &ran.stderr]) {
            assert!(text.contains("said [redacted]"), "{text}");
            assert!(secrets.iter().all(|secret| !text.contains(secret)), "{text}");
        }
    }
}

#[test]
fn a_setting_that_names_a_tool_or_a_row_leaves_the_rerun_line_whole() {
    let file = json!({"mcpServers": {"a": {
        "command": flawed_server(),
        "args": ["--style", "job", "--flaw", "logs-to-stdout"],
        "env": {"TOOLS": "run_command", "LOG": "protocol"},
    }}});
    let (ran, _folder) = with_file(RUN, &file.to_string());
    ran.exits(1).says("run --only protocol/clean-stdout --tool run_command --from mcp.json");
}

#[test]
fn a_url_is_taken_with_its_headers() {
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut server = std::process::Command::new(flawed_server());
    server.args(["--listen", &address.to_string(), "--flaw", "ignores-origin"]);
    let mut server = server
        .env("SHELLPROOF_TOKEN", TOKEN)
        .stdin(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    while std::net::TcpStream::connect(address).is_err() {
        assert!(server.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    let headers = json!({"Authorization": format!("Bearer {TOKEN}")});
    let file =
        json!({"servers": {"a": {"url": format!("http://{address}/mcp"), "headers": headers}}});
    let (ran, _) =
        with_file("run --only http/foreign-origin --from mcp.json --json -", &file.to_string());
    server.kill().unwrap();
    server.wait().unwrap();
    assert!(!ran.exits(1).stdout.contains(TOKEN));
}
