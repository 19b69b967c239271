//! The `sources:` form means what it means to the Go server, or `--check` says how it differs.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::{PATIENCE, Scratch, assert_contains};

/// `source` and `rest` are further lines of the source and of the file.
fn file(connect: &str, source: &str, rest: &str) -> String {
    format!("sources:\n  s:\n    type: shell\n    connect: {{{connect}}}\n    {source}\n{rest}\n")
}

/// The stdout and the stderr of `--check`.
#[track_caller]
fn check(config: &str) -> (String, String) {
    let scratch = Scratch::new();
    let mut command = assert_cmd::Command::from_std(scratch.configured(config));
    let output = command.arg("--check").timeout(PATIENCE).assert().success().get_output().clone();
    let text = |bytes| scratch.redact(&String::from_utf8(bytes).unwrap());
    (text(output.stdout), text(output.stderr))
}

#[test]
fn empty_and_zero_values_mean_the_default() {
    let default = check(&file("", "", ""));
    assert_eq!(default.1, "");
    let connect = "shell: '', shell_flags: [], timeout: 0, max_output_bytes: 0.0, env: null";
    for tools in ["tools:", "tools: {}", "tools: {prefix: '', remove: [], read_only: false}"] {
        assert_eq!(check(&file(connect, tools, "before:")), default);
    }
    let scratch = Scratch::new();
    assert_eq!(scratch.serve(file(connect, "", "")).shell("echo hi"), "hi\n");
}

#[test]
fn a_cap_may_be_any_number_and_is_lowered_to_1_mib() {
    for (written, cap) in [("1e5", 100_000), ("65_536", 65_536), ("4194304", 1 << 20)] {
        let (settings, warnings) = check(&file(&format!("max_output_bytes: {written}"), "", ""));
        assert_contains(&settings, &format!("connect.max_output_bytes: {cap}\n"));
        assert_eq!(warnings.contains("4194304 is lowered to 1048576"), cap == 1 << 20);
    }
    Scratch::new().serve(file("max_output_bytes: 4194304", "", "")).logged("is lowered");
}

#[test]
fn what_go_passes_over_is_a_warning() {
    let before = "[{command: a, label: b, restart: {c: 1}, healthcheck: {grpc: d}}, null]";
    let rest = format!("x-shared: &shared {{A: b}}\nbefore: {before}");
    let config =
        file("timeot: 3s, env: {A=B: c}", "note: [1]\n    tools: {remove: ['*x'], y: }", &rest);
    insta::assert_snapshot!(check(&config).1);
}

#[test]
fn our_own_keys_and_anchors_work_in_this_form() {
    let connect = "<<: *base, max_timeout: 2m, inherit_env: [PATH], default_output_bytes: 300";
    let config = "x: &base {timeout: 1m}\n".to_owned() + &file(connect, "", "tools: [exec]");
    let settings = check(&config).0;
    for line in [r#"["exec"]"#, "timeout: 60s", "max_timeout: 120s", r#"["PATH"]"#, "bytes: 300"] {
        assert_contains(&settings, &format!("{line}\n"));
    }
    let scratch = Scratch::new();
    let mut server = scratch.serve(file("", "", "disable_command_execute: true"));
    assert_contains(&server.refusal("exec", json!({"cmd": "true"})), "disabled");
}

#[test]
fn the_tools_block_renames_and_then_filters() {
    let all = ["exec", "run_command", "job"];
    for (block, expected) in [
        ("{prefix: sh_}", &["sh_exec", "sh_run_command", "sh_job"][..]),
        ("{prefix: sh_, enable_only: ['^sh_run']}", &["sh_run_command"]),
        ("{prefix: sh_, remove: ['^run', xec]}", &["sh_run_command", "sh_job"]),
        ("{enable_only: ['('], remove: ['[']}", &all),
        // Go would serve nothing, so `exec` must not stay as a way to run commands.
        ("{remove: [run_command]}", &[]),
        ("{enable_only: [other]}", &[]),
        ("{read_only: true}", &[]),
    ] {
        let scratch = Scratch::new();
        let mut server = scratch.serve(file("", &format!("tools: {block}"), ""));
        let listed = server.request("tools/list", json!({}))["result"]["tools"].take();
        let names: Value = listed.as_array().unwrap().iter().map(|it| it["name"].clone()).collect();
        assert_eq!(names, json!(expected), "{block}");
        for name in ["exec", "server.exec", "run_command", "sh_exec", "sh_run_command"] {
            let is_served = server.call(name, json!({})).is_object();
            assert_eq!(is_served, expected.contains(&name.trim_start_matches("server.")), "{name}");
        }
    }
    assert_contains(
        &check(&file("", "tools: {read_only: true}", "preset: agent")).0,
        "tools: []\n",
    );
}

#[test]
fn a_bare_restart_is_one_start_and_a_negative_budget_has_no_limit() {
    let scratch = Scratch::new();
    // The last one outlasts the default delay, after which the others would have started again.
    let before = "before:
      - {command: 'echo >>bare; exit 1', restart: }
      - {command: 'echo >>null; exit 1', restart: null}
      - command: 'echo >>many; sleep 1; test $(wc -l <many) = 6'
        restart: {max_attempts: -1, delay: 1ms}";
    let mut server = scratch.serve(file("", "", before));
    server.logged("before command finished");
    assert_eq!(server.shell("cat bare null | wc -l").trim(), "2");
}

#[test]
fn a_healthcheck_needs_no_host_no_command_and_no_positive_durations() {
    let scratch = Scratch::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let before =
        format!("before: [{{healthcheck: {{tcp: ':{port}', interval: 0, timeout: -1s}}}}]");
    scratch.serve(file("", "", &before)).logged("healthcheck passed");
}

#[test]
fn check_names_the_differences_that_touch_the_file() {
    let differences = |config: &str| {
        let settings = check(config).0;
        let lines = settings.lines().filter(|line| line.starts_with("unlike the Go server"));
        lines.collect::<Vec<_>>().join("\n")
    };
    let touched = "working_dir: ., env: {A: 1.10, B: '1.10', C: 2, D: True}";
    insta::assert_snapshot!(differences(&file(touched, "", "before: [{command: 'a 2>&1 &'}]")));
    let untouched = "working_dir: /, max_output_bytes: 9, max_timeout: 1h, inherit_env: []";
    assert_eq!(differences(&file(untouched, "", "tools: [run_command]")), "");
    assert_eq!(differences("connect: {working_dir: .}"), "");
}
