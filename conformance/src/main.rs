//! A conformance harness for MCP servers that run commands.
//!
//! The modules are layers, and ARCHITECTURE.md has the map. One binary plays four parts: the
//! harness, a keeper, the probe and the bundled reference.

mod adapter;
mod base;
mod checks;
mod cli;
mod contract;
mod driver;
mod infer;
mod lab;
mod mcp;
mod measure;
mod report;
mod run;
mod server;
mod witness;

use std::process::ExitCode;

use crate::server::keeper;

fn main() -> ExitCode {
    if std::env::args_os().next().is_some_and(|name| name == keeper::NAME) {
        return keeper::main().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let program = std::env::current_exe().unwrap_or_default();
    if program.ends_with(shellproof_probe::PROBE_NAME)
        && let Some(folder) = program.parent()
    {
        shellproof_probe::main(folder);
    }
    if std::env::args_os().nth(1).is_some_and(|first| first == cli::REFERENCE_SERVER) {
        return shellproof_server::main(std::env::args_os().skip(1));
    }
    cli::main()
}
