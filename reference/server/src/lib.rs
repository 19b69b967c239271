//! A minimal MCP server that runs commands and leaves nothing behind.
//!
//! Read it top down: `mcp` answers the host, `tools` turns the two dialects into one request,
//! `job` runs it, and `process` owns everything that was started.

mod before;
mod config;
mod job;
mod mcp;
mod process;
mod tools;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use rmcp::ServiceExt;
use shellproof_common::exec::MAX_CALLS_IN_FLIGHT;
use shellproof_common::{log, startup};
use tracing_subscriber::filter::Targets;

use crate::config::{Config, MAX_BEFORE_COMMANDS};
use crate::job::Root;
use crate::mcp::{Shell, transport};
use crate::process::{Engine, Guardian};

/// A job lets go of its session only after it is reported, when the next may already have begun.
const MAX_SESSIONS: usize = 2 * (MAX_CALLS_IN_FLIGHT + MAX_BEFORE_COMMANDS);
/// How long the last replies may wait for a host that has stopped reading.
const FINAL_FLUSH: Duration = Duration::from_millis(500);

/// An MCP server on stdio that runs commands, with timeouts, output caps and process reaping.
#[derive(Parser)]
#[command(name = "shellproof-server", version)]
struct Flags {
    /// A YAML or JSON config file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The directory that commands start in or below; overrides the config
    #[arg(long, value_name = "DIR")]
    working_dir: Option<PathBuf>,
    /// Validate the config and exit
    #[arg(long)]
    check: bool,
}

/// Runs the server on this process's stdio, given its whole command line.
///
/// It forks and takes over signals and child processes, so call it from `main`, once, before
/// any thread has been started.
pub fn main(command_line: impl IntoIterator<Item = OsString>) -> ExitCode {
    match start(Flags::parse_from(command_line)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("shellproof-server: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn start(flags: Flags) -> anyhow::Result<()> {
    let config = match &flags.config {
        Some(path) => Config::load(path)?,
        None => Config::default(),
    };
    let root = match (&flags.working_dir, &config.connect.working_dir) {
        (Some(directory), _) => Root::open(directory).context("--working-dir")?,
        (None, Some(directory)) => {
            Root::open(directory).context(config.connect.working_dir_place.clone())?
        }
        (None, None) => Root::open(".".as_ref()).context("the launch directory")?,
    };
    if flags.check {
        println!("ok: commands start in {}", root.path().display());
        return Ok(());
    }

    process::prepare_this_process();
    let guardian = Guardian::start(MAX_SESSIONS).context("cannot start the guardian process")?;
    let chosen = std::env::var("RUST_LOG").ok().and_then(|filter| filter.parse().ok());
    log::install(
        chosen.unwrap_or(Targets::new().with_target("shellproof_server", tracing::Level::INFO)),
    );
    let runtime = tokio::runtime::Builder::new_current_thread()
        // Under a process limit, a thread that serves a terminal or a file may not come back.
        .thread_keep_alive(Duration::MAX)
        .enable_all()
        .build()?;
    // Not on the main thread, whose list of children is then one of orphans alone.
    let served = std::thread::scope(|scope| {
        let serving = || runtime.block_on(serve(config, root, guardian));
        let thread = std::thread::Builder::new().spawn_scoped(scope, serving);
        let joined = thread.context("cannot start a thread")?.join();
        joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    // A read of a terminal, or a name lookup, cannot be interrupted: do not wait for it.
    runtime.shutdown_background();
    log::flush();
    served
}

async fn serve(config: Config, root: Root, guardian: Guardian) -> anyhow::Result<()> {
    let shutdown = startup::shutdown_on(&process::SHUTDOWN_SIGNALS)?;
    let engine = Engine::start(guardian)?;
    let (transport, writer) = transport::stdio(shutdown.clone())?;
    let backlog = transport.backlog();
    let service = Shell::start(config, root, engine.clone(), backlog, shutdown.clone());
    let serving = tokio::spawn({
        let shutdown = shutdown.clone().drop_guard();
        async move {
            let _shutdown = shutdown;
            // An error here is a host that left before its first request, which is its right.
            if let Ok(running) = service.serve(transport).await {
                let _ = running.waiting().await;
            }
        }
    });

    shutdown.cancelled().await;
    engine.stop().await;
    let _ = tokio::time::timeout(FINAL_FLUSH, async { tokio::join!(serving, writer) }).await;
    Ok(())
}
