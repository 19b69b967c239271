//! A minimal MCP server that runs commands and leaves nothing behind.
//!
//! Read it top down: `mcp` answers the host, `tools` turns two dialects into one request,
//! `job` runs it, and `process` owns everything that was started.

mod before;
mod config;
mod job;
mod mcp;
mod process;
mod settings;
mod tools;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use rmcp::ServiceExt;
use shellproof_common::exec::MAX_CALLS_IN_FLIGHT;
use shellproof_common::{log, startup};
use tracing_subscriber::filter::Targets;

use crate::config::MAX_BEFORE_COMMANDS;
use crate::job::Store;
use crate::mcp::{Shell, transport};
use crate::process::{Engine, Guardian};
use crate::settings::{Settings, Sources};

/// A job lets go of its session only after it is reported, when the next may already have begun.
const MAX_SESSIONS: usize = 2 * (MAX_CALLS_IN_FLIGHT + MAX_BEFORE_COMMANDS);
/// How long the last replies may wait for a host that has stopped reading.
const FINAL_FLUSH: Duration = Duration::from_millis(500);

/// An MCP server on stdio that runs commands, with timeouts, output caps and process reaping.
#[derive(Parser)]
#[command(name = "shellproof-server", version)]
struct Flags {
    #[command(flatten)]
    sources: Sources,
    /// Validate the config, print the settings in force, and exit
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
    let settings = Settings::resolve(flags.sources)?;
    if flags.check {
        for warning in &settings.config.go.warnings {
            eprintln!("shellproof-server: warning: {warning}");
        }
        settings.check_shell()?;
        print!("{}", settings.describe()?);
        return Ok(());
    }

    process::prepare_this_process();
    let saves = settings.config.connect.save_output();
    let store = saves.then(|| Store::new(&std::env::temp_dir()).map(Arc::new)).transpose()?;
    let tidy_up = {
        let store = store.clone();
        Box::new(move || store.iter().for_each(|store| store.remove_folder()))
    };
    let guardian =
        Guardian::start(MAX_SESSIONS, tidy_up).context("cannot start the guardian process")?;
    let chosen = std::env::var("RUST_LOG").ok().and_then(|filter| filter.parse().ok());
    log::install(
        chosen.unwrap_or(Targets::new().with_target("shellproof_server", tracing::Level::INFO)),
    );
    settings.config.go.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let runtime = tokio::runtime::Builder::new_current_thread()
        // Under a process limit, a thread that serves a terminal or a file may not come back.
        .thread_keep_alive(Duration::MAX)
        .enable_all()
        .build()?;
    // Not on the main thread, whose list of children is then one of orphans alone.
    let served = std::thread::scope(|scope| {
        let serving = || runtime.block_on(serve(settings, store, guardian));
        let thread = std::thread::Builder::new().spawn_scoped(scope, serving);
        let joined = thread.context("cannot start a thread")?.join();
        joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    // A read of a terminal, or a name lookup, cannot be interrupted: do not wait for it.
    runtime.shutdown_background();
    log::flush();
    served
}

async fn serve(
    Settings { config, root }: Settings,
    store: Option<Arc<Store>>,
    guardian: Guardian,
) -> anyhow::Result<()> {
    let shutdown = startup::shutdown_on(&process::SHUTDOWN_SIGNALS)?;
    let engine = Engine::start(guardian)?;
    let (transport, writer) = transport::stdio(shutdown.clone())?;
    let replies = transport.replies();
    let service = Shell::start(config, root, store, engine.clone(), replies, shutdown.clone());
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
