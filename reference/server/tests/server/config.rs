//! The config file: its forms, the ways people save it, and its errors.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::support::{BINARY, PATIENCE, Scratch, Server, assert_contains};

fn finish(command: Command) -> assert_cmd::assert::Assert {
    assert_cmd::Command::from_std(command).timeout(PATIENCE).assert()
}

/// What `--check` says, which a real launch must say too.
fn error(config: impl AsRef<[u8]>) -> String {
    let scratch = Scratch::new();
    let mut check = scratch.configured(&config);
    check.arg("--check");
    let stderr = finish(check).code(2).stdout("").get_output().stderr.clone();
    finish(scratch.configured(&config)).code(2).stdout("").stderr(stderr.clone());
    scratch.redact(&String::from_utf8(stderr).unwrap())
}

#[test]
fn both_forms_load_however_they_were_saved() {
    let plain = "connect:\n  timeout: 1m30s\n  env:\n    WORD: \"é😀/\"\n";
    let connect = r#"{"timeout": "1m30s", "env": {"WORD": "\u00e9\ud83d\ude00\/"}}"#;
    let utf16 = |text: String| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for config in [
        plain.into(),
        format!("\u{feff}{}", plain.replace('\n', "\r\n")).into(),
        utf16(format!("\u{feff}{plain}")),
        format!("---\nsources:\n  any:\n    type: shell\n    connect: {connect}\n").into(),
        format!("{{\n\t\"connect\":\t{connect}\n}}").into(),
        format!("\u{feff}{{\"sources\":{{\"any\":{{\"connect\":{connect},\"type\":\"shell\"}}}}}}")
            .into(),
    ] {
        let scratch = Scratch::new();
        let mut server = scratch.serve(config);
        assert_eq!(server.shell("printenv WORD"), "é😀/\n");
        assert_contains(&server.request("tools/list", json!({})).to_string(), "Default 90s");
    }
}

#[test]
fn unquoted_env_values_are_kept_as_written() {
    let scratch = Scratch::new();
    let config = "connect: {env: {A: 1.10, B: 007, C: 0x1F, D: True, E: no, F: 1e3, G: , 8: 1_0}}";
    let names = json!({"cmd": "printenv", "args": ["A", "B", "C", "D", "E", "F", "G", "8"]});
    let printed = scratch.serve(config).run("exec", names);
    assert_eq!(printed["stdout"], "1.10\n007\n0x1F\nTrue\nno\n1e3\n\n1_0\n");
}

#[test]
fn a_key_with_no_value_means_the_default() {
    let scratch = Scratch::new();
    let observe = |config: &str| {
        let mut server = scratch.serve(config);
        (server.request("tools/list", json!({})), server.shell("env | sort"))
    };
    let default = observe("");
    let outer =
        ["name", "title", "version", "tools", "disable_command_execute", "before", "sources"];
    let inner =
        "working_dir timeout max_timeout max_output_bytes shell shell_flags env inherit_env";
    for nothing in ["", "null"] {
        let outer = outer.map(|key| format!("{key}: {nothing}\n")).concat();
        let inner: String = inner.split(' ').map(|key| format!("  {key}: {nothing}\n")).collect();
        assert_eq!(observe(&format!("{outer}connect:\n{inner}")), default);
    }
    for config in
        ["# only a comment", "{}", "connect:", "connect: {timeout: '0', max_output_bytes: 0}"]
    {
        assert_eq!(observe(config), default, "{config}");
    }
}

#[test]
fn errors_name_the_file_the_line_and_the_key() {
    let configs = [
        "connect:\n  timeot: 3s",
        "conect: {}",
        "{\n  \"connect\": {\n    \"workingDir\": \".\"\n  }\n}",
        "colour: blue",
        "connect:\n  timeout: 30",
        "connect:\n  timeout: 2 minutes",
        "connect:\n  timeout: 2m\n  # max_timeout: 5m\n  max_timeout: 1m",
        "connect:\n  max_output_bytes: 64k",
        "connect:\n  max_output_bytes: 1048577",
        "connect:\n  working_dir: missing",
        "connect:\n  shell: ''",
        "connect:\n  shell_flags: -c",
        "connect:\n  env:\n    - A=1",
        "connect:\n  env:\n    A=B: 1",
        "connect:\n  env:\n    A: 1\n    A: 2",
        "connect:\n\ttimeout: 3s",
        "tools: [exec, run-command]",
        "connect:\n  timeout:\u{a0}3s",
        "// a note\n{}",
        "tools: []",
        "disable_command_execute: 'false'",
        "sources:\n  db:\n    connect: {dsn: x}\n    type: postgres",
        "sources:\n  a:\n    type: shell\n    connect:\n      timeout: 3",
        "sources:\n  a: {type: shell}\n  b: {type: shell}",
        "sources:\n  a: {type: shell, connect: {}}\nconnect: {}",
        "before:\n  - restart: {}",
        "before:\n  - command:",
        "before:\n  - command: a\n    restart: {max_attempts: -1}",
        "before:\n  - command: a\n    healthcheck: {interval: 1s}",
        "before:\n  - command: a\n    healthcheck: {tcp: 5432}",
        "before:\n  - command: a\n    healthcheck:\n      tcp: [::1]:80",
    ];
    insta::assert_snapshot!(
        configs.map(|config| format!("{config}\n=> {}", error(config))).join("\n")
    );
}

#[test]
fn an_error_does_not_quote_a_secret() {
    assert!(!error("connect: {env: {TOKEN: hunter2}, timeot: 3s}").contains("hunter2"));
}

#[test]
fn huge_and_exploding_files_are_refused() {
    assert_contains(&error("#".repeat((1 << 20) + 1)), "over the limit of 1 MiB");
    let mut doubling = String::from("connect:\n  env:\n    <<:\n      - &m0 {A: a}\n");
    for level in 1..40 {
        doubling += &format!("      - &m{level} {{<<: [*m{0}, *m{0}]}}\n", level - 1);
    }
    assert_contains(&error(doubling), "too large or too complex");
    let repeated =
        format!("connect:\n  shell_flags: [&a {}{}]", "x".repeat(1 << 17), ", *a".repeat(90));
    assert_contains(&error(repeated), "too large or too complex");
}

#[test]
fn nothing_starts_on_a_bad_config_or_under_check() {
    let (scratch, before) = (Scratch::new(), "before: [{command: touch ran}]\n");
    finish(scratch.configured(format!("{before}connect: {{working_dir: missing}}"))).code(2);
    let mut check = scratch.configured(before);
    check.arg("--check");
    let verdict = format!("ok: commands start in {}\n", scratch.path().display());
    let checked = finish(check).success().stderr("");
    assert!(checked.get_output().stdout.starts_with(verdict.as_bytes()));
    assert!(!scratch.join("ran").exists());
}

#[test]
fn working_dir_is_relative_to_the_file_or_home_and_the_flag_wins() {
    let scratch = Scratch::new();
    for folder in ["etc/project", "home/project", "flag"] {
        fs::create_dir_all(scratch.join(folder)).unwrap();
    }
    for (working_dir, flags, expected) in [
        ("project", &[][..], "etc/project"),
        ("~/project", &[], "home/project"),
        ("~", &[], "home"),
        ("missing", &["--working-dir", "flag"], "flag"),
    ] {
        fs::write(
            scratch.join("etc/config.yaml"),
            format!("connect:\n  working_dir: {working_dir}"),
        )
        .unwrap();
        let mut command = scratch.command(BINARY);
        command.args(["--config", "etc/config.yaml"]).args(flags).env("HOME", scratch.join("home"));
        assert_eq!(
            scratch.redact(&Server::start(&mut command).shell("pwd")),
            format!("[scratch]/{expected}\n")
        );
    }
}

#[test]
fn the_shell_the_inherited_variables_and_the_name_can_be_chosen() {
    let scratch = Scratch::new();
    let config = "{name: box, version: 1.10, connect: {shell: env, shell_flags: [printenv], inherit_env: [KEPT]}}";
    let mut server = Server::launch(scratch.configured(config).env("KEPT", "yes"));
    assert_eq!(
        server.initialize()["result"]["serverInfo"],
        json!({"name": "box", "version": "1.10"})
    );
    assert_eq!(server.run("exec", json!({"cmd": "env"}))["stdout"], "KEPT=yes\n");
    assert_eq!(server.shell("KEPT"), "yes\n");
}

#[test]
fn the_examples_are_valid() {
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/configs");
    for name in ["project.yaml", "services.yaml", "sources.json"] {
        let mut check = Command::new(BINARY);
        check.args(["--check", "--config", &format!("{examples}/{name}")]);
        finish(check).success();
    }
}
