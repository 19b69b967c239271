//! The command line and the config file.

use assert_cmd::Command;
use tempfile::TempDir;

use crate::support::{GATEWAY, PATIENCE, TOKEN};

const ONE_SERVER: &str = "servers:\n  1:\n    name: web\n    command: [ssh, -p, 22, web]\n";

/// The config stands in a folder of its own, beside `ci.token` and `empty.token`.
fn gateway(config: impl AsRef<[u8]>) -> (Command, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let etc = folder.path().join("etc");
    std::fs::create_dir(&etc).unwrap();
    for (name, bytes) in
        [("g.yaml", config.as_ref()), ("ci.token", b"ci\n"), ("empty.token", b"\n")]
    {
        std::fs::write(etc.join(name), bytes).unwrap();
    }
    let mut command = Command::new(GATEWAY);
    command.current_dir(&folder).env("SHELLPROOF_TOKEN", TOKEN).timeout(PATIENCE);
    command.args(["--config", "etc/g.yaml"]);
    (command, folder)
}

#[track_caller]
fn assert_refused(command: &mut Command, expected: &str) {
    let output = command.assert().code(2).get_output().clone();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(stderr.contains(expected) && !stderr.contains(TOKEN), "{expected:?} in {stderr:?}");
}

#[test]
fn errors_name_the_file_line_and_key() {
    let token = |name: &str, file: &str, id: u8| {
        format!("  {name}:\n    file: {file}\n    servers: [{id}]\n")
    };
    let tokens = |file, id| format!("tokens:\n{}", token("ci", file, id));
    let twins = tokens("ci.token", 1) + &token("twin", "ci.token", 1);
    for (rest, expected) in [
        ("audit_lgo: x", "5: audit_lgo: unknown key; did you mean audit_log?"),
        ("    comand: x", "5: servers.1.comand: unknown key; did you mean command?"),
        (
            "    connect_timeout_seconds: 5s",
            "5: servers.1.connect_timeout_seconds: expected a whole",
        ),
        ("  2: {name: db}", "5: servers.2: missing field `command`"),
        ("  2: {name: db, command: []}", "5: servers.2.command: must not be empty"),
        ("  2: {name: db, command: \"a 'b\"}", "5: servers.2.command: a quote is not closed"),
        ("  db: {name: db, command: x}", "5: servers.db: db is not a server id"),
        ("  1: {name: db, command: x}", "5: servers: duplicate"),
        ("  \"1\": {name: db, command: x}", "5: servers.1: listed twice"),
        (
            "allowed_hosts: [\"https://a.example\"]",
            "5: allowed_hosts[0]: \"https://a.example\" is not",
        ),
        ("allowed_origins: [a.example]", "5: allowed_origins[0]: \"a.example\" is not an origin"),
        ("audit_log: missing/log", "5: audit_log: cannot write etc/missing/log"),
        ("tokens:\n  ci: {file: ci.token}", "6: tokens.ci: missing field `servers`"),
        (&tokens("ci.token", 2), "8: tokens.ci.servers: there is no server 2"),
        (&tokens("missing", 1), "7: tokens.ci.file: cannot read etc/missing"),
        (&tokens("empty.token", 1), "7: tokens.ci.file: the token is empty"),
        (
            &(tokens("ci.token", 1) + "    rate_limit: {per_hour: 1}"),
            "9: tokens.ci.rate_limit.per_hour: unknown key",
        ),
        (
            &(tokens("ci.token", 1) + "    rate_limit: {per_second: 0}"),
            "9: tokens.ci.rate_limit.per_second: invalid value",
        ),
        (&twins, "10: tokens.twin.file: the same token as ci"),
    ] {
        let (mut command, _folder) = gateway(format!("{ONE_SERVER}{rest}\n"));
        assert_refused(
            command.args(["--listen", "127.0.0.1:0"]),
            &format!("etc/g.yaml:{expected}"),
        );
    }
}

#[test]
fn files_from_windows_load() {
    let text = format!("\u{feff}{ONE_SERVER}tokens:\n  ci: {{file: ci.token, servers: [1]}}\n");
    let text = text.replace('\n', "\r\n");
    for bytes in [text.encode_utf16().flat_map(u16::to_le_bytes).collect(), text.into_bytes()] {
        let (mut command, _folder) = gateway(bytes);
        command.arg("--check").assert().success().stdout("ok: servers: 1, tokens: 2\n");
    }
}

#[test]
fn the_config_and_a_token_are_bounded() {
    let (mut command, _folder) =
        gateway(ONE_SERVER.to_owned() + &"#".repeat((1 << 20) - ONE_SERVER.len()));
    command.arg("--check").env("SHELLPROOF_TOKEN", "x".repeat(512)).assert().success();
    assert_refused(command.env("SHELLPROOF_TOKEN", "x".repeat(513)), "over 512 bytes");
    let (mut command, _folder) = gateway("#".repeat((1 << 20) + 1));
    assert_refused(command.arg("--check"), "cannot read etc/g.yaml: it is over the limit of 1 MiB");
}

#[test]
fn it_does_not_start_without_a_usable_token() {
    let (mut command, _folder) = gateway(ONE_SERVER);
    command.args(["--listen", "127.0.0.1:0"]);
    assert_refused(command.env_remove("SHELLPROOF_TOKEN"), "a token is required");
    assert_refused(command.env("SHELLPROOF_TOKEN", ""), "SHELLPROOF_TOKEN: the token is empty");
    assert_refused(command.env("SHELLPROOF_TOKEN", format!("Bearer {TOKEN}")), "one word");
}

#[test]
fn it_needs_a_server_and_only_one_server_1() {
    let (mut command, _folder) = gateway("");
    assert_refused(command.arg("--check"), "no servers");
    let (mut command, _folder) = gateway(ONE_SERVER);
    assert_refused(command.args(["--check", "--", "x"]), "servers.1: the command after -- is");
}

#[test]
fn an_address_in_use_is_named() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let (mut command, _folder) = gateway(ONE_SERVER);
    assert_refused(command.args(["--listen", &address]), &format!("cannot listen on {address}"));
}
