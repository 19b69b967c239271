//! Which of the server's variables commands get, and how the others are named.

use serde_json::json;

use crate::support::{Scratch, Server, assert_contains};

const SETTINGS: [(&str, &str); 14] = [
    ("CARGO_HOME", "/opt/cargo"),
    ("RUSTUP_TOOLCHAIN", "nightly"),
    ("VIRTUAL_ENV", "/opt/venv"),
    ("JAVA_HOME", "/opt/openjdk@17"),
    ("PYENV_ROOT", "/opt/pyenv"),
    ("GOPRIVATE", "example.invalid"),
    ("XDG_CONFIG_HOME", "/opt/config"),
    ("XDG_DATA_DIRS", "/usr/share:/opt/node@20/share"),
    ("XDG_SESSION_TYPE", "tty"),
    ("LC_TIME", "C"),
    ("SSL_CERT_FILE", "/opt/ca.pem"),
    ("GIT_AUTHOR_EMAIL", "ada@example.invalid"),
    ("HTTP_PROXY", "http://proxy.invalid:3128"),
    ("no_proxy", "localhost"),
];

const SECRETS: [(&str, &str); 12] = [
    ("GITHUB_TOKEN", "hunter2"),
    ("CARGO_REGISTRY_TOKEN", "hunter2"),
    ("POETRY_HTTP_BASIC_MAIN_PASSWORD", "hunter2"),
    ("NPM_CONFIG__AUTH", "hunter2"),
    ("UV_APIKEY", "hunter2"),
    ("XDG_SESSION_COOKIE", "hunter2"),
    ("HTTPS_PROXY", "http://ada:hunter2@proxy.invalid:3128"),
    ("all_proxy", "ada:hunter2@proxy.invalid:3128"),
    ("PIP_INDEX_URL", "https://hunter2@index.invalid/simple"),
    ("GOPROXY", "direct,https://ada:hun/hunter2@proxy.invalid"),
    ("JAVA_TOOL_OPTIONS", "-Dhttp.proxyPassword=hunter2"),
    ("SSH_AUTH_SOCK", "/run/hunter2"),
];

fn launch(scratch: &Scratch, config: &str) -> Server {
    Server::launch(scratch.configured(config).envs(SETTINGS).envs(SECRETS))
}

fn serve(scratch: &Scratch, config: &str) -> Server {
    let mut server = launch(scratch, config);
    server.initialize();
    server
}

#[test]
fn the_preset_and_a_pattern_pass_settings_and_no_secret() {
    for config in
        ["preset: agent", "connect: {also_inherit: ['*']}", "connect: {inherit_env: ['*']}"]
    {
        let scratch = Scratch::new();
        let seen = serve(&scratch, config).shell("env");
        for (name, value) in SETTINGS {
            assert_contains(&seen, &format!("{name}={value}\n"));
        }
        assert!(!seen.contains("hunter2"), "{config}: {seen}");
    }
}

#[test]
fn naming_a_secret_passes_it_and_a_list_of_ones_own_replaces_the_presets() {
    let scratch = Scratch::new();
    let config =
        "preset: agent\nconnect: {inherit_env: [PATH, 'L*_T*'], also_inherit: [GITHUB_TOKEN]}";
    let seen = serve(&scratch, config).shell("env | grep -E '^(LC|CARGO|GITHUB)_' | sort");
    assert_eq!(seen, "GITHUB_TOKEN=hunter2\nLC_TIME=C\n");
}

#[test]
fn check_the_greeting_and_the_first_failure_name_what_is_withheld() {
    let scratch = Scratch::new();
    let checked =
        scratch.configured("preset: agent").envs(SETTINGS).envs(SECRETS).arg("--check").output();
    let mut server = launch(&scratch, "preset: agent");
    let greeting = server.initialize()["result"]["instructions"].to_string();
    assert_eq!(server.text("run_command", json!({"command": "true"})), "exit code 0");
    let failure = server.call("run_command", json!({"command": "false"}));
    let halves = [&failure["content"][0]["text"], &failure["structuredContent"]["note"]];
    let [text, note] = halves.map(ToString::to_string);
    for told in [String::from_utf8(checked.unwrap().stdout).unwrap(), greeting, text, note] {
        let line = told.lines().find(|line| line.contains("withheld")).unwrap();
        SECRETS.iter().for_each(|(name, _)| assert_contains(line, name));
        assert_contains(line, "also_inherit");
        assert!(!told.contains("hunter2") && !line.contains("CARGO_HOME"), "{told}");
    }
    assert_eq!(server.text("run_command", json!({"command": "false"})), "exit code 1");
}

#[test]
fn a_command_that_mentions_a_withheld_variable_is_told() {
    let scratch = Scratch::new();
    let mut server = serve(&scratch, "");
    let text =
        server.text("run_command", json!({"command": "echo ${CARGO_HOME:-x} $HOME $LC_TIMER"}));
    assert_contains(&text, "withheld from commands: CARGO_HOME (");
    let text = server.text("exec", json!({"cmd": "echo", "args": ["GITHUB_TOKEN"]}));
    assert_contains(&text, "withheld from commands: GITHUB_TOKEN (");
    let given = json!({"command": ": $CARGO_HOME", "env": {"CARGO_HOME": "here"}});
    assert_eq!(server.text("run_command", given), "exit code 0");
}

#[test]
fn check_refuses_a_setting_without_effect_and_a_launch_warns_of_it() {
    let inheriting = ["$MYAPP", "A,B", "A B", "A=hunter2", "MYAPP_.*", "MYAPP_?", "", "*_TOKEN"];
    let inheriting =
        inheriting.map(|entry| format!("connect:\n  also_inherit:\n  - HOME\n  - '{entry}'"));
    let others = [
        "sources: {a: {type: shell, connect: {inherit_env: [$PATH]}}}",
        "connect: {also_inherit: [CI], env: {CI: 1}}",
        "tools: [run_command]\nconnect: {wait: 1s}",
        "connect: {wait: 2m, max_timeout: 1m}",
        "connect: {wait: 10m}",
        "tools: [exec]\nconnect:\n  shell: bash\n  shell_flags: [-ec]",
        "before: [{command: 'true', restart: {max_attempts: 1, delay: 1s}}]",
    ];
    let mut messages = String::new();
    for config in inheriting.iter().map(String::as_str).chain(others) {
        let scratch = Scratch::new();
        let checked = scratch.configured(config).arg("--check").output().unwrap();
        assert_eq!(checked.status.code(), Some(2), "{config}");
        messages += str::from_utf8(&checked.stderr).unwrap();
        assert_contains(&scratch.serve(config).logged("has no effect"), "WARN");
    }
    insta::assert_snapshot!(messages);
}

#[test]
fn check_accepts_a_wait_that_only_the_preset_makes_room_for() {
    let scratch = Scratch::new();
    let mut check = scratch.configured("connect: {wait: 10m}");
    assert!(check.args(["--preset=agent", "--check"]).output().unwrap().status.success());
}
