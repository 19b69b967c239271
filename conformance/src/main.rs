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
mod expected;
mod files;
mod infer;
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
mod verdict;
mod wire;
mod witness;

use std::process::ExitCode;
use std::sync::atomic::Ordering::SeqCst;

use clap::Parser;

/// The hidden subcommand that runs the bundled reference, in a process of its own.
const REFERENCE_SERVER: &str = "reference-server";

fn main() -> ExitCode {
    let program = std::env::current_exe().unwrap_or_default();
    if let (true, Some(folder)) = (program.ends_with(probe::PROBE_NAME), program.parent()) {
        probe::main(folder);
    }
    if std::env::args_os().nth(1).is_some_and(|first| first == REFERENCE_SERVER) {
        return shellproof_server::main(std::env::args_os().skip(1));
    }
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
