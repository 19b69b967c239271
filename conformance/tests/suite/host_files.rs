//! `--from`: each host's file in its usual place, with that host's variables.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

/// A home folder with the project `app` in it, and a `server` that tells what it was given.
struct Home(tempfile::TempDir);

impl Home {
    fn new() -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        home.write("server", r#"printf '%s|' "$@" "$GIVEN" "$PWD" >~/told"#);
        home.write("app/.git/HEAD", "");
        home
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    /// `HOME/` in the text stands for the folder.
    fn write(&self, name: &str, text: &str) {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.replace("HOME/", &format!("{}/", self.path().display()))).unwrap();
    }

    fn run(&self, folder: &str, from: &str) -> Ran {
        let mut command = shellproof();
        command.args(["run", "--era", "legacy", "--from"]).arg(self.path().join(from));
        command.current_dir(self.path().join(folder)).env("HOME", self.path());
        finish(command.env("WORD", "word").env_remove("UNSET")).exits(2)
    }

    /// The arguments, `$GIVEN` and the folder that the server got, with `~` for the home folder.
    fn launched(&self, folder: &str, from: &str) -> String {
        let ran = self.run(folder, from);
        let told = fs::read_to_string(self.path().join("told")).expect(&ran.stderr);
        fs::remove_file(self.path().join("told")).unwrap();
        told.replace(self.path().to_str().unwrap(), "~")
    }
}

fn entry(args: &[&str]) -> Value {
    json!({"command": "sh", "args": ([&["HOME/server"], args].concat())})
}

fn servers(key: &str, entry: Value) -> String {
    json!({key: {"shell": entry}}).to_string()
}

#[test]
fn claude_code_prefers_the_projects_own_server() {
    let home = Home::new();
    let own = json!({"mcpServers": {"shell": entry(&["own", "${WORD}", "${UNSET:-else}"])}});
    let mut file = json!({"projects": {"HOME/app": own}, "statusLine": {"command": "true"}});
    home.write("app/src/main.c", "");
    home.write(".claude.json", &file.to_string());
    assert_eq!(home.launched("app/src", ".claude.json"), "own|word|else||~/app/src|");
    home.run("", ".claude.json").says("run shellproof in one of: ").says("/app");

    file["mcpServers"] = json!({"shell": entry(&["general"])});
    home.write(".claude.json", &file.to_string());
    assert_eq!(home.launched("app", ".claude.json"), "own|word|else||~/app|");
    home.write(".mcp.json", &servers("mcpServers", entry(&["shared"])));
    assert_eq!(home.launched("", ".claude.json"), "general||~|");
    home.run("", ".claude.json").says("Claude Code prefers the shell of .mcp.json");
}

#[test]
fn a_plugin_may_keep_its_server_in_any_of_three_places() {
    let entry = entry(&["${CLAUDE_PLUGIN_ROOT}/bin", "${CLAUDE_PROJECT_DIR}"]);
    let bare = json!({"shell": entry}).to_string();
    for (manifest, file) in [
        (json!({"author": {"url": "http://a.invalid"}, "name": "p"}), ".mcp.json"),
        (json!({"mcpServers": "./servers.json"}), "servers.json"),
        (json!({"mcpServers": {"shell": entry}}), "unused.json"),
    ] {
        let home = Home::new();
        home.write("plugin/.claude-plugin/plugin.json", &manifest.to_string());
        home.write(&format!("plugin/{file}"), &bare);
        for from in ["plugin", "plugin/.claude-plugin/plugin.json", &format!("plugin/{file}")] {
            assert_eq!(home.launched("app", from), "~/plugin/bin|~/app||~/app|", "{from}");
        }
    }
}

#[test]
fn codex_fills_in_nothing() {
    let home = Home::new();
    let file = "\u{feff}model = 'm'\r\n[projects.'/a']\r\ntrust_level = 'trusted'\r\n\
                [mcp_servers.shell]\r\ncommand = 'sh'\r\nargs = ['HOME/server', '${WORD}']\r\n\
                cwd = 'HOME/app'\r\nenv_vars = ['WORD']\r\n[mcp_servers.shell.env]\r\nGIVEN = 'x'\r\n";
    home.write(".codex/config.toml", file);
    assert_eq!(home.launched("", ".codex/config.toml"), "${WORD}|x|~/app|");
    home.write("bad.toml", "[mcp_servers.shell]\nenv = { KEY = swordfish }\n");
    let ran = home.run("", "bad.toml").says("bad.toml is not TOML").says("on line 2");
    assert!(!ran.stderr.contains("swordfish"), "{}", ran.stderr);
}

#[test]
fn codex_takes_headers_from_variables() {
    let home = Home::new();
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut server = std::process::Command::new(flawed_server());
    server.args(["--listen", &address.to_string()]).env("SHELLPROOF_TOKEN", TOKEN);
    let mut server = server.stderr(std::process::Stdio::null()).spawn().unwrap();
    while std::net::TcpStream::connect(address).is_err() {
        assert!(server.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    let run = |setting: &str| {
        let url = format!("url = 'http://{address}/mcp'");
        home.write("config.toml", &format!("[mcp_servers.shell]\n{url}\n{setting}"));
        let mut command = shellproof();
        command.args("run --adapter nezha --only */not-read-only --from config.toml".split(' '));
        let variables = [("BARE", TOKEN.to_owned()), ("WHOLE", format!("Bearer {TOKEN}"))];
        finish(command.current_dir(home.path()).envs(variables)).code
    };
    let codes = [
        run("bearer_token_env_var = 'BARE'"),
        run("env_http_headers = { Authorization = 'WHOLE', X-Other = 'UNSET' }"),
        run(&format!("http_headers = {{ Authorization = 'Bearer {TOKEN}' }}")),
        run("bearer_token_env_var = 'UNSET'"),
    ];
    server.kill().unwrap();
    server.wait().unwrap();
    assert_eq!(codes, [0, 0, 0, 2].map(Some));
}

#[test]
fn opencode_reads_variables_and_files_in_both_layouts() {
    let home = Home::new();
    let command = ["sh", "HOME/server", "{env:WORD}", "<{env:UNSET}>", "${WORD}", "{file:~/key}"];
    let entry =
        json!({"type": "local", "command": command, "environment": {"GIVEN": "{file:near}"}});
    home.write("key", "from home\n");
    home.write("app/near", "beside it\n");
    for mcp in [json!({"shell": entry}), json!({"servers": {"shell": entry}, "timeout": {}})] {
        home.write("app/opencode.jsonc", &format!("// Ours.\n{}", json!({"mcp": mcp})));
        assert_eq!(
            home.launched("", "app/opencode.jsonc"),
            "word|<>|${WORD}|from home|beside it|~|"
        );
    }
    home.run("", "app/opencode.jsonc").says("UNSET, which is not set");
}

#[test]
fn gemini_takes_a_variable_without_braces() {
    let (home, file) = (Home::new(), ".gemini/settings.json");
    let mut entry = entry(&["$WORD", "${WORD}s", "$UNSET"]);
    home.write(file, &servers("mcpServers", entry.clone()));
    assert_eq!(home.launched("app", file), "word|words|$UNSET||~/app|");
    entry["env"] = json!({"GIVEN": "$UNSET"});
    home.write(file, &servers("mcpServers", entry));
    home.run("app", file).says("env.GIVEN needs $UNSET, which is not set");
}

#[test]
fn the_editors_know_their_workspace() {
    let home = Home::new();
    let args = ["${workspaceFolder}${/}a", "${workspaceFolderBasename}", "<${env:UNSET}>", "~/b"];
    let mut entry = entry(&args);
    entry["envFile"] = ".env".into();
    entry["cwd"] = ".git".into();
    home.write("app/.env", "# Ours.\r\nGIVEN=first\r\nexport GIVEN=\"a # b\" # so\r\n");
    for (folder, file, key) in [
        ("", "app/.vscode/mcp.json", "servers"),
        ("", "app/.cursor/mcp.json", "mcpServers"),
        ("app", ".config/Code/User/mcp.json", "servers"),
        ("app", ".cursor/mcp.json", "mcpServers"),
    ] {
        home.write(file, &servers(key, entry.clone()));
        assert_eq!(home.launched(folder, file), "~/app/a|app|<>|~/b|a # b|~/app/.git|", "{file}");
    }
}

#[test]
fn an_editor_starts_a_server_in_its_workspace() {
    let (home, file) = (Home::new(), "app/.vscode/mcp.json");
    home.write(file, &servers("servers", entry(&[])));
    assert_eq!(home.launched("app/.git", file), "|~/app|");
}

#[test]
fn what_only_an_editor_knows_is_named() {
    let (home, file) = (Home::new(), "app/.vscode/mcp.json");
    let with = |variable| {
        let inputs = json!([{"id": "mode", "default": "safe"}, {"id": "key"}]);
        home.write(
            file,
            &json!({"inputs": inputs, "servers": {"a": entry(&[variable])}}).to_string(),
        );
    };
    with("${input:mode}");
    assert_eq!(home.launched("app", file), "safe||~/app|");
    for variable in [
        "${input:key}",
        "${config:python.path}",
        "${workspaceFolder:other}",
        "${user_config.token}",
    ] {
        with(variable);
        home.run("app", file).says(&format!("args needs {variable}, which only the host knows"));
    }
}

#[test]
fn what_a_file_brings_in_is_a_secret() {
    let home = Home::new();
    let secret = "plain words of value";
    home.write("app/.env", &format!("GIVEN={secret}"));
    home.write("app/key", secret);
    let echo = ["sh", "-c", "echo \"said $GIVEN\" >&2"];
    let editors = json!({"command": echo[0], "args": echo[1..], "envFile": ".env"});
    let opencodes =
        json!({"type": "local", "command": echo, "environment": {"GIVEN": "{file:key}"}});
    let asks = json!({
        "inputs": [{"id": "a", "password": true, "default": "short"}],
        "servers": {"a": {"command": echo[0], "args": echo[1..], "env": {"GIVEN": "${input:a}"}}},
    });
    for (file, text) in [
        ("app/.vscode/mcp.json", asks.to_string()),
        ("app/.vscode/mcp.json", servers("servers", editors)),
        ("app/opencode.json", servers("mcp", opencodes)),
    ] {
        home.write(file, &text);
        assert!(!home.run("app", file).says("said [redacted]").stderr.contains(secret));
    }
}
