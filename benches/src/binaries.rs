//! Finds what to measure, building it first, so that `cargo bench` needs no set-up.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

use crate::ENVIRONMENT;

/// Builds a workspace package in release mode, and returns its binary of the same name.
pub fn release_binary(package: &str) -> PathBuf {
    let build = Command::new(env!("CARGO"))
        .args(["build", "--release", "--message-format=json-render-diagnostics"])
        .args(["--package", package, "--bin", package])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stderr(Stdio::inherit())
        .output()
        .expect("cargo starts");
    assert!(build.status.success(), "cannot build {package}");
    let messages = serde_json::Deserializer::from_slice(&build.stdout).into_iter::<Value>();
    let mut binaries =
        messages.flatten().filter_map(|line| line["executable"].as_str().map(PathBuf::from));
    binaries.next().expect("cargo names the binary")
}

/// The server under test: the command line in `SHELLPROOF_BENCH_SERVER`, or the reference.
pub fn server_command() -> Command {
    static WORDS: LazyLock<Vec<String>> =
        LazyLock::new(|| match std::env::var("SHELLPROOF_BENCH_SERVER") {
            Ok(line) => shlex::split(&line).expect("SHELLPROOF_BENCH_SERVER has balanced quotes"),
            Err(_) => vec![release_binary("shellproof-server").display().to_string()],
        });
    let (program, arguments) =
        WORDS.split_first().expect("SHELLPROOF_BENCH_SERVER names a program");
    let mut command = Command::new(on_our_path(program));
    command.args(arguments).env_clear().envs(ENVIRONMENT);
    command
}

/// Resolved here, since the server's own environment has another PATH.
fn on_our_path(program: &str) -> PathBuf {
    let path = std::env::var_os("PATH").filter(|_| !program.contains('/')).unwrap_or_default();
    let mut candidates = std::env::split_paths(&path).map(|folder| folder.join(program));
    candidates.find(|candidate| candidate.is_file()).unwrap_or_else(|| program.into())
}
