//! What a command is given, and what comes back.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

tests![
    exit_codes_keep_all_their_bits,
    arguments_arrive_verbatim,
    a_cmd_file_is_found_past_a_script_of_its_name,
    a_line_reaches_cmd_with_its_quotes,
    several_lines_are_refused_for_cmd,
    text_survives_in_either_encoding,
    a_character_may_be_split_between_writes,
    commands_get_the_essentials_from_a_host_that_gives_none,
    a_variable_is_replaced_in_any_case,
    a_directory_lies_inside_the_root,
    large_input_comes_back,
    cut_output_is_saved_until_the_server_goes,
    the_description_names_the_shell_and_no_unix_program,
    the_sandbox_is_refused,
];

fn exit_codes_keep_all_their_bits() {
    let mut server = Server::usual();
    for code in [0, 259, 0xC000_013A, u32::MAX] {
        assert_eq!(server.call("exec", acting(&["exit", &code.to_string()]))["exit_code"], code);
    }
    assert_eq!(server.call("run_command", json!({"command": line("exit 300")}))["exit_code"], 300);
}

fn arguments_arrive_verbatim() {
    let words = ["", "a b", "\"", "a\\", "a b\\", "\\\"", "%PATH%", "^&|<>", "a\nb", "é€😀", "*"];
    let echoed = Server::usual().stdout_of("exec", acting(&[&["args"], &words[..]].concat()));
    assert_eq!(echoed, json!(words).to_string());
}

fn a_cmd_file_is_found_past_a_script_of_its_name() {
    let mut server = Server::usual();
    let path = server.folder.path().join("with space");
    fs::create_dir(&path).unwrap();
    fs::write(path.join("npx"), "#!/bin/sh\n").unwrap();
    fs::write(path.join("npx.cmd"), format!("@{} %*\r\n", line("args"))).unwrap();
    let call = json!({"cmd": "npx", "args": ["a b", "c&d"], "env": {"path": path}});
    assert_eq!(server.stdout_of("exec", call.clone()), r#"["a b","c&d"]"#);
    let refused = server.call("exec", with(call, "args", json!(["a\nb"])));
    assert!(refused["error"].is_string(), "{refused}");
}

fn a_line_reaches_cmd_with_its_quotes() {
    let command = format!("{} && {}\n", line(r#"args "a  b" "c&d""#), line("args e"));
    let echoed = Server::usual().stdout_of("run_command", json!({"command": command}));
    assert_eq!(echoed, r#"["a  b","c&d"]["e"]"#);
}

fn several_lines_are_refused_for_cmd() {
    let mut server = Server::usual();
    let script = "echo a>first\necho b";
    for (tool, arguments) in [
        ("run_command", json!({"command": script})),
        ("exec", json!({"cmd": "cmd", "args": ["/c", "echo", script]})),
    ] {
        let refused = server.call(tool, arguments);
        assert!(refused["error"].to_string().contains("first line"), "{refused}");
    }
    assert!(!server.folder.path().join("first").exists());
}

/// For the code pages of western Europe and America.
fn text_survives_in_either_encoding() {
    let command = format!("echo déjà vu&& {}", line("args é€😀"));
    let written = Server::usual().stdout_of("run_command", json!({"command": command}));
    assert_eq!(written, "déjà vu\r\n[\"é€😀\"]");
}

fn a_character_may_be_split_between_writes() {
    let mut server = Server::usual();
    let command = line("pieces 41f09f 988042e2 82ac");
    let id =
        server.call("run_command", json!({"command": command, "keep_stdin": true}))["job"].take();
    for (until, expected) in [("A", "A"), ("B", "😀B"), ("€", "€")] {
        let read = server.call("job", json!({"id": id, "input": ".", "until": until}));
        assert_eq!(read["stdout"], expected, "{read}");
    }
}

/// The names are in capitals.
fn variables(server: &mut Server, env: Value) -> Vec<(String, Value)> {
    let all = server.stdout_of("exec", with(acting(&["env"]), "env", env));
    let all: serde_json::Map<_, _> = serde_json::from_str(&all).unwrap();
    all.into_iter().map(|(name, value)| (name.to_uppercase(), value)).collect()
}

fn commands_get_the_essentials_from_a_host_that_gives_none() {
    let mut server = Server::start(json!({}), |command| {
        for name in ["PATH", "PATHEXT", "ComSpec", "SystemRoot"] {
            command.env_remove(name);
        }
        command.env("ZQ_TOKEN", "secret").env("LocalAppData", "here");
    });
    let given = variables(&mut server, json!({}));
    let has = |name: &str| given.iter().any(|it| it.0 == name);
    assert!(["PATHEXT", "COMSPEC", "SYSTEMROOT", "LOCALAPPDATA"].into_iter().all(has), "{given:?}");
    assert!(!has("ZQ_TOKEN"));
    assert_eq!(server.stdout_of("run_command", json!({"command": "echo a"})), "a\r\n");
}

fn a_variable_is_replaced_in_any_case() {
    let config = json!({"connect": {"env": {"zq_a": "config"}, "also_inherit": ["zq_*"]}});
    let mut server = Server::start(config, |it| _ = it.envs([("ZQ_A", "host"), ("ZQ_B", "host")]));
    let mut ours = |env| {
        let all = variables(&mut server, env).into_iter().filter(|it| it.0.starts_with("ZQ_"));
        Value::from_iter(all)
    };
    assert_eq!(ours(json!({})), json!({"ZQ_A": "config", "ZQ_B": "host"}));
    assert_eq!(ours(json!({"ZQ_A": "call"})), json!({"ZQ_A": "call", "ZQ_B": "host"}));
}

fn a_directory_lies_inside_the_root() {
    let mut server = Server::usual();
    fs::create_dir(server.folder.path().join("é in")).unwrap();
    let start_in = |directory: &str| with(acting(&["directory"]), "cwd", directory.into());
    let inside = server.stdout_of("exec", start_in("É IN"));
    assert!(inside.ends_with(r"\é in") && !inside.starts_with(r"\\?"), "{inside}");
    for outside in ["..", r"é in\..\..", r"\", "config.json"] {
        let refused = server.call("exec", start_in(outside));
        assert_eq!(refused["isError"], true, "{outside}: {refused}");
    }
}

fn large_input_comes_back() {
    let input = "é€😀\r\n".repeat(30_000);
    let call = with(acting(&["copy"]), "max_output_bytes", (1 << 20).into());
    assert!(Server::usual().stdout_of("exec", with(call, "stdin", input.clone().into())) == input);
}

fn cut_output_is_saved_until_the_server_goes() {
    let mut server = Server::start(json!({"connect": {"save_output": true}}), |_| ());
    let result = server.call("exec", acting(&["lines", "50000"]));
    assert!(result["stdout"].as_str().unwrap().ends_with("line 49999\n"));
    let file = std::path::Path::new(result["stdout_file"].as_str().expect("a file"));
    assert_eq!(fs::read_to_string(file).unwrap().lines().count(), 50_000);
    assert!(server.child.wait().unwrap().success());
    assert!(!file.parent().unwrap().exists());
}

fn the_description_names_the_shell_and_no_unix_program() {
    let config = json!({"tools": ["exec", "run_command"]});
    let listed = Server::start(config, |_| ()).ask("tools/list", json!({})).to_string();
    assert!(
        listed.contains("cmd.exe (not PowerShell") || listed.contains("(PowerShell "),
        "{listed}"
    );
    assert!(!listed.contains("setsid") && !listed.contains("nohup"), "{listed}");
}

fn the_sandbox_is_refused() {
    let refused = std::process::Command::new(BINARY).arg("--sandbox").output().unwrap();
    assert_eq!(refused.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("sandbox: it needs Linux"));
}
