//! The agent preset, and the keys that it sets.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::{BINARY, Scratch, Server, assert_contains};

fn checked(scratch: &Scratch, config: &str) -> String {
    let output = scratch.configured(config).arg("--check").output().unwrap();
    scratch.redact(&String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn description(server: &mut Server) -> String {
    server.request("tools/list", json!({}))["result"]["tools"][0]["description"].to_string()
}

#[test]
fn the_shell_is_bash_where_the_path_has_it_and_is_named_either_way() {
    let scratch = Scratch::new();
    let mut server = Server::start(scratch.command(BINARY).args(["--preset", "agent"]));
    let result = server.run("run_command", json!({"command": "false &>log && echo PASSED"}));
    assert_eq!((&result["stdout"], &result["exit_code"]), (&json!(""), &json!(1)));
    assert_contains(&description(&mut server), "/bash, with no terminal");

    let mut server = Server::start(scratch.configured("preset: agent").env("PATH", "/missing"));
    assert_contains(&description(&mut server), "/bin/sh (not bash)");
    assert_eq!(server.shell("echo hi"), "hi\n");
}

#[test]
fn the_whole_tool_list_is_under_3_kb() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("preset: agent");
    server.send("tools/list", json!({}));
    let list = scratch.redact(&server.next_line());
    assert!(list.len() < 2900, "{} bytes leave no room for the directory", list.len());
}

#[test]
fn check_prints_the_settings_and_the_users_keys_win() {
    let scratch = Scratch::new();
    let config = "preset: agent\nconnect:\n  shell: /bin/sh\n  max_timeout: 10m\n  save_output: false\n  \
                  env: {PAGER: less, TOKEN: secret}\n  also_inherit: [SSH_AUTH_SOCK]";
    insta::assert_snapshot!(checked(&scratch, config));
    let mut command = scratch.configured(config);
    let mut server = Server::start(command.env("SSH_AUTH_SOCK", "socket").env("OTHER", "x"));
    let seen = server.shell("echo $PAGER $GIT_EDITOR $SSH_AUTH_SOCK $PATH $OTHER");
    assert_eq!(seen, "less true socket /usr/bin:/bin\n");
}

#[test]
fn check_fails_for_a_shell_that_cannot_start() {
    let scratch = Scratch::new();
    std::fs::write(scratch.join("plain"), "").unwrap();
    symlink("/bin/sh", scratch.join("linked")).unwrap();
    for shell in ["/missing/sh", "no-such-shell", "./plain", "/"] {
        let config = format!("connect: {{shell: {shell}}}");
        assert_contains(&checked(&scratch, &config), &format!("shell: cannot start {shell:?}"));
        assert_eq!(
            scratch.configured(config).arg("--check").output().unwrap().status.code(),
            Some(2)
        );
    }
    assert!(checked(&scratch, "connect: {shell: ./linked}").starts_with("ok: "));
}

#[test]
fn the_configs_wait_and_cap_serve_a_call_that_gives_none() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("connect: {wait: 10ms, default_output_bytes: 3}");
    assert_eq!(server.run("run_command", json!({"command": "sleep 60"}))["running"], true);
    let mut echo = |cap: u32| {
        let arguments = json!({"command": "echo abcdef", "wait": "60s", "max_output_bytes": cap});
        server.run("run_command", arguments)["stdout"].take()
    };
    assert_eq!([echo(0), echo(5)], ["abc", "abcde"]);
}

#[test]
fn the_text_is_tidy_and_the_structured_half_exact() {
    let scratch = Scratch::new();
    let output = "\x1b[31mred\x1b[0m\r\n10%\r50%\r100%\n\tend\x1b]0;title\x07\r";
    let result = scratch
        .serve("preset: agent")
        .call("run_command", json!({"command": "cat", "stdin": output}));
    let label = r"stdout (29 bytes omitted: terminal escapes, \r and what it redraws):";
    assert_eq!(result["content"][0]["text"], format!("exit code 0\n{label}\nred\n100%\n\tend"));
    assert_eq!(result["structuredContent"]["stdout"], output);
}

#[test]
fn without_structured_results_there_is_only_the_text() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("structured_results: false");
    assert!(!server.request("tools/list", json!({})).to_string().contains("outputSchema"));
    for arguments in [json!({"cmd": "echo", "args": ["hi"]}), json!({"cmd": "missing"})] {
        let result = server.call("exec", arguments);
        assert!(result.get("structuredContent").is_none() && result["content"][0]["text"] != "");
    }
}

#[test]
fn keep_stdin_gives_the_id_at_once_whatever_the_configs_wait() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("{preset: agent, connect: {wait: 30m}}");
    let id = &server.run("run_command", json!({"command": "head -n 1", "keep_stdin": true}))["job"];
    assert_eq!(
        server.run("job", json!({"id": id, "input": "Ada\n", "wait": "60s"}))["stdout"],
        "Ada\n"
    );
    let asking = json!({"command": "echo name?; cat", "keep_stdin": true, "until": "name?"});
    assert_eq!(server.run("run_command", asking)["stdout"], "name?\n");
}
