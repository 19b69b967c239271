use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, RwLock};

use assert_cmd::Command;
use serde_json::Value;

pub const HARNESS: &str = env!("CARGO_BIN_EXE_shellproof");
/// The adapter for the flawed server's `--services`.
pub const OTHER_POLICY: &str = "fixtures/adapters/supervisors/flawed.yaml";
pub const TOKEN: &str = "t0k3n-for-these-tests";

/// A test that fills the machine takes this for writing, so that it skews no other test's verdicts.
pub static MACHINE: RwLock<()> = RwLock::new(());

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Cargo builds only a crate's own binaries for its tests.
pub fn flawed_server() -> &'static str {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        // As part of the workspace, so that it shares the tests' build of its dependencies.
        let build = escargot::CargoBuild::new().arg("--workspace").bin("shellproof-flawed");
        build.run().unwrap().path().into()
    });
    BUILT.to_str().unwrap()
}

pub fn free_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}

pub fn has_a_multiplexer() -> bool {
    which::which("tmux").or(which::which("screen")).is_ok()
}

pub fn shellproof() -> Command {
    let mut command = Command::new(HARNESS);
    for name in ["GITHUB_ACTIONS", "NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE"] {
        command.env_remove(name);
    }
    command
}

/// `shellproof WORDS -- flawed SERVER_WORDS`, split at spaces.
pub fn against_flawed(words: &str, server_words: &str) -> Command {
    let mut command = shellproof();
    command
        .args(words.split_whitespace())
        .args(["--", flawed_server()])
        .args(server_words.split_whitespace());
    command
}

pub fn over_http(words: &str, server_words: &str) -> Command {
    let mut command = shellproof();
    command.args(words.split_whitespace()).env("SHELLPROOF_TOKEN", TOKEN);
    command.args([
        "--url",
        "http://127.0.0.1:{port}/mcp",
        "--header",
        &format!("Authorization: Bearer {TOKEN}"),
    ]);
    command
        .args(["--", flawed_server(), "--listen", "127.0.0.1:{port}"])
        .args(server_words.split_whitespace());
    command
}

/// `unshare OPTIONS`, or `None` where users may not make namespaces.
pub fn in_namespaces(options: &[&str]) -> Option<Command> {
    let unshare = || {
        let mut command = Command::new("unshare");
        command.args(options);
        command
    };
    if unshare().arg("true").ok().is_err() {
        eprintln!("not tried, for want of user namespaces");
        return None;
    }
    Some(unshare())
}

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn finish(command: &mut Command) -> Ran {
    let _shared = MACHINE.read();
    finish_now(command)
}

pub fn finish_now(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code,
            Some(code),
            "{}\n{}",
            self.stderr,
            self.stdout.chars().take(6000).collect::<String>()
        );
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(
            self.stdout.contains(words) || self.stderr.contains(words),
            "no {words:?} in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// The rows of a run with `--json -`.
    pub fn rows(&self) -> Vec<Value> {
        serde_json::from_str::<Value>(&self.stdout)
            .ok()
            .and_then(|report| report["checks"].as_array().cloned())
            .unwrap_or_default()
    }

    pub fn ids_with(&self, verdicts: &[&str]) -> Vec<String> {
        let wanted = self
            .rows()
            .into_iter()
            .filter(|row| verdicts.iter().any(|verdict| row["verdict"] == *verdict));
        wanted.map(|row| row["id"].as_str().unwrap().to_owned()).collect()
    }
}
