//! Finds what to measure, building it first, so that `cargo bench` needs no set-up.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use shellproof_stopwatch::ENVIRONMENT;

/// Builds one of the workspace's binaries as `cargo build --release` does.
pub fn release_binary(name: &str) -> PathBuf {
    eprintln!("building {name}");
    let build = escargot::CargoBuild::new().release().arg("--workspace").bin(name);
    build.run().unwrap_or_else(|error| panic!("cannot build {name}: {error}")).path().into()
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
    // Resolved here, since the server's own environment has another PATH.
    let mut command = Command::new(which::which(program).unwrap_or_else(|_| program.into()));
    command.args(arguments).env_clear().envs(ENVIRONMENT);
    command
}
