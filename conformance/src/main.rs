//! A conformance harness for MCP servers that run commands.
//!
//! ```text
//! check ──Call──▶ adapter ──▶ wire ──▶ server under test ──▶ probe
//!   ▲  ◀─Outcome──┘                                            │
//!   └──────────────────────── witness ◀────────────────────────┘
//!   └──verdict──▶ runner ──▶ report
//! ```

mod adapter;
mod bell;
mod bench;
mod checks;
mod cli;
mod commands;
mod ends;
mod expected;
mod files;
mod headroom;
mod infer;
mod keeper;
mod lab;
mod launch;
mod probe;
mod processes;
mod report;
mod runner;
mod scratch;
#[allow(unsafe_code)]
mod sys;
mod target;
mod text;
mod timing;
mod trouble;
mod verdict;
mod wire;
mod witness;

use std::process::ExitCode;
use std::sync::atomic::Ordering::SeqCst;

use clap::Parser;

/// The hidden subcommand that runs the bundled reference, in a process of its own.
const REFERENCE_SERVER: &str = "reference-server";

fn main() -> ExitCode {
    if std::env::args_os().next().is_some_and(|name| name == keeper::NAME) {
        return keeper::main().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let program = std::env::current_exe().unwrap_or_default();
    if let (true, Some(folder)) = (program.ends_with(probe::PROBE_NAME), program.parent()) {
        probe::main(folder);
    }
    if std::env::args_os().nth(1).is_some_and(|first| first == REFERENCE_SERVER) {
        return shellproof_server::main(std::env::args_os().skip(1));
    }
    // A panic's message may quote a server.
    std::panic::set_hook(Box::new(|panic| report::complain(&panic.to_string())));
    let outcome = commands::execute(cli::Cli::parse().command);
    match (outcome, bell::INTERRUPTED_BY.load(SeqCst)) {
        (Ok(true), 0) => ExitCode::SUCCESS,
        (Ok(false), 0) => ExitCode::FAILURE,
        (Err(error), 0) => {
            report::complain(&format!("{error:#}"));
            ExitCode::from(2)
        }
        (_, signal) => {
            report::complain("interrupted; everything that was started has been ended");
            ExitCode::from(128 + signal as u8)
        }
    }
}
