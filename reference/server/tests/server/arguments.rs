//! What a call may say, and how a refusal names the field.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::{Scratch, assert_contains};

#[test]
fn stringified_arguments_are_understood() {
    let scratch = Scratch::new();
    let arguments = json!({
        "cmd": "printenv",
        "args": "[\"WORD\"]",
        "env": "{\"WORD\": \"abcdef\"}",
        "timeout_seconds": "30",
        "max_output_bytes": "3",
    });
    assert_eq!(scratch.serve("").run("exec", arguments)["stdout"], "abc");
}

#[test]
fn null_and_empty_optionals_are_absent() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("");
    for unused in [json!(null), json!("")] {
        let mut exec = json!({"cmd": "true"});
        for field in ["args", "cwd", "env", "stdin", "timeout_seconds", "max_output_bytes"] {
            exec[field] = unused.clone();
        }
        assert_eq!(server.run("exec", exec)["exit_code"], 0);
        let shell =
            json!({"command": "true", "directory": unused, "env": unused, "timeout": unused});
        assert_eq!(server.run("run_command", shell)["exit_code"], 0);
    }
}

#[test]
fn anything_else_is_refused_by_name_and_nothing_runs() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("");
    let mut refusals = String::new();
    for (tool, field, value) in [
        ("exec", "server_id", json!(1)),
        ("exec", "timeout", json!(5)),
        ("exec", "cmd", json!(null)),
        ("exec", "cmd", json!(["touch", "ran"])),
        ("exec", "args", json!("ran")),
        ("exec", "args", json!(["ran", 1])),
        ("exec", "args", json!(["ran", "\0"])),
        ("exec", "cwd", json!(1)),
        ("exec", "env", json!({"A": 1})),
        ("exec", "env", json!({"A=B": "1"})),
        ("exec", "stdin", json!({})),
        ("exec", "timeout_seconds", json!(-1)),
        ("exec", "timeout_seconds", json!(1.5)),
        ("exec", "timeout_seconds", json!("30s")),
        ("exec", "timeout_seconds", json!(1e300)),
        ("exec", "max_output_bytes", json!(true)),
        ("run_command", "server_id", json!(1)),
        ("run_command", "cwd", json!(".")),
        ("run_command", "stdin", json!(1)),
        ("run_command", "wait", json!(5)),
        ("run_command", "until", json!(["ready"])),
        ("run_command", "keep_stdin", json!("maybe")),
        ("run_command", "background", json!(true)),
        ("run_command", "command", json!(" ")),
        ("run_command", "timeout", json!(30)),
        ("run_command", "timeout", json!("30")),
        ("run_command", "timeout", json!("-1s")),
        ("run_command", "timeout", json!("1h")),
    ] {
        let mut arguments = match tool {
            "exec" => json!({"cmd": "touch", "args": ["ran"]}),
            _ => json!({"command": "touch ran"}),
        };
        arguments[field] = value.clone();
        let refusal = server.refusal(tool, arguments);
        assert_contains(&refusal, field);
        refusals += &format!("{tool} {field}={value}\n    {refusal}\n");
    }
    assert!(!scratch.join("ran").exists());
    insta::assert_snapshot!(refusals);
}

#[test]
fn the_dotted_name_is_served() {
    let scratch = Scratch::new();
    let result = scratch.serve("").run("server.exec", json!({"cmd": "echo", "args": ["hi"]}));
    assert_eq!(result["stdout"], "hi\n");
}

#[test]
fn a_tool_that_the_config_leaves_out_is_unknown() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("tools: [run_command]");
    let tools = server.request("tools/list", json!({}));
    assert_eq!(tools["result"]["tools"].as_array().unwrap().len(), 1);
    for name in ["exec", "server.exec"] {
        let reply =
            server.request("tools/call", json!({"name": name, "arguments": {"cmd": "true"}}));
        assert_eq!(reply["error"]["message"], format!("unknown tool {name}"));
    }
}

#[test]
fn disable_command_execute_refuses_every_call() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("disable_command_execute: true");
    let exec = server.refusal("exec", json!({"cmd": "touch", "args": ["ran"]}));
    assert_contains(&exec, "disable_command_execute");
    assert_eq!(server.refusal("run_command", json!({"command": "touch ran"})), exec);
    assert!(!scratch.join("ran").exists());
}

#[test]
fn the_program_is_looked_up_on_the_calls_own_path() {
    let scratch = Scratch::new();
    symlink("/bin/sh", scratch.join("private-sh")).unwrap();
    std::fs::write(scratch.join("plain-file"), "").unwrap();
    let (mut server, env) = (scratch.serve(""), json!({"PATH": scratch.path()}));
    assert_eq!(server.run("exec", json!({"cmd": "private-sh", "env": env}))["exit_code"], 0);
    assert_contains(&server.refusal("exec", json!({"cmd": "private-sh"})), "not found on PATH");
    let denied = server.refusal("exec", json!({"cmd": "plain-file", "env": env}));
    assert_contains(&denied, "Permission denied");
}

#[test]
fn a_command_line_given_as_cmd_gets_a_hint() {
    let scratch = Scratch::new();
    assert_contains(&scratch.serve("").refusal("exec", json!({"cmd": "ls -l"})), "in args");
}
