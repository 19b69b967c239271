//! A conformance harness for MCP servers that run commands.
//!
//! The modules are layers, and ARCHITECTURE.md has the map. The binary also carries the probe,
//! and can play the bundled reference.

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

fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|first| first == cli::REFERENCE_SERVER) {
        return shellproof_server::main(std::env::args_os().skip(1));
    }
    cli::main()
}
