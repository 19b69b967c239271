//! A minimal MCP server that runs commands and leaves nothing behind.
//!
//! Read it top down: `mcp` answers the host, `tools` turns two dialects into one request,
//! `job` runs it, and `process` owns everything that was started.

mod before;
mod job;
mod mcp;
mod process;
mod sandbox;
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
use shellproof_common::log;
use shellproof_config::MAX_BEFORE_COMMANDS;
use tracing_subscriber::filter::Targets;

use crate::job::{Notices, Store};
use crate::mcp::Shell;
use crate::process::{Engine, Guardian, os};
use crate::settings::{Settings, Sources};

/// A job lets go of its session only after it is reported, when the next may already have begun.
/// A service may have a healthcheck running beside it.
const MAX_SESSIONS: usize = 2 * (MAX_CALLS_IN_FLIGHT + 2 * MAX_BEFORE_COMMANDS);
/// How long the last replies may wait for a host that has stopped reading.
const FINAL_FLUSH: Duration = Duration::from_millis(500);

/// An MCP server on stdio that runs commands, limits their time and output, and cleans up.
#[derive(Parser)]
#[command(name = "shellproof-server", version)]
struct Flags {
    #[command(flatten)]
    sources: Sources,
    /// Validate the config and any sandbox, print the settings in force, and exit
    #[arg(long)]
    check: bool,
    /// Confine the server and all that it runs with bubblewrap, or exit if that cannot be done
    #[arg(long)]
    sandbox: bool,
    /// What `--sandbox` passes to the copy of this program that it starts
    #[arg(long, hide = true, conflicts_with = "sandbox")]
    inside_sandbox: Option<String>,
}

/// Runs the server on this process's stdio, given its whole command line.
///
/// It forks and takes over signals and child processes, so call it from `main`, once, before
/// any thread has been started.
pub fn main(command_line: impl IntoIterator<Item = OsString>) -> ExitCode {
    let command_line = Vec::from_iter(command_line);
    // A program that carries the server may need a word of its own in front.
    let lead = std::env::args_os().len().saturating_sub(command_line.len());
    let lead = std::env::args_os().skip(1).take(lead).collect();
    match start(Flags::parse_from(command_line), lead) {
        Ok(code) => code,
        Err(error) => {
            eprintln!("shellproof-server: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn start(flags: Flags, lead: Vec<OsString>) -> anyhow::Result<ExitCode> {
    os::complete_environment();
    let enter = |handover: String| shellproof_sandbox::enter(&handover, os::Ward::NAME);
    let settings = Settings::resolve(flags.sources, flags.inside_sandbox.map(enter).transpose()?)?;
    if (flags.sandbox || settings.config.sandbox.is_some()) && settings.limits.is_none() {
        return sandbox::start_again(&settings, lead, flags.check);
    }
    if flags.check {
        for warning in &settings.warnings {
            eprintln!("shellproof-server: warning: {warning}");
        }
        let futile = &settings.config.futile;
        anyhow::ensure!(futile.is_empty(), futile.join("\nshellproof-server: "));
        settings.check_shell()?;
        print!("{}", settings.describe()?);
        return Ok(ExitCode::SUCCESS);
    }

    os::prepare_this_process();
    let saves = settings.config.connect.save_output();
    let notices = Notices::default();
    let store = saves.then(|| Store::new(&std::env::temp_dir(), notices.clone()).map(Arc::new));
    let store = store.transpose()?;
    let tidy_up = {
        let store = store.clone();
        Box::new(move || store.iter().for_each(|store| store.folder.remove()))
    };
    let guardian =
        Guardian::start(MAX_SESSIONS, tidy_up).context("cannot start the guardian process")?;
    let chosen = std::env::var("RUST_LOG").ok().and_then(|filter| filter.parse().ok());
    log::install(
        chosen.unwrap_or(Targets::new().with_target("shellproof_server", tracing::Level::INFO)),
    );
    let warnings = settings.warnings.iter().chain(&settings.config.futile);
    warnings.for_each(|warning| tracing::warn!("{warning}"));
    let runtime = tokio::runtime::Builder::new_current_thread()
        // Under a process limit, a thread that serves a terminal or a file may not come back.
        .thread_keep_alive(Duration::MAX)
        .enable_all()
        .build()?;
    // Not on the main thread, whose list of children is then one of orphans alone.
    let served = std::thread::scope(|scope| {
        let serving = || runtime.block_on(serve(settings, store, notices, guardian));
        let thread = std::thread::Builder::new().spawn_scoped(scope, serving);
        let joined = thread.context("cannot start a thread")?.join();
        joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    // A read of a terminal, or a name lookup, cannot be interrupted: do not wait for it.
    runtime.shutdown_background();
    log::flush();
    served.map(|()| ExitCode::SUCCESS)
}

async fn serve(
    settings: Settings,
    store: Option<Arc<Store>>,
    notices: Notices,
    guardian: Guardian,
) -> anyhow::Result<()> {
    let shutdown = os::shutdown_on_signals()?;
    let engine = Engine::start(guardian)?;
    let (transport, writer) = shellproof_transport::stdio(shutdown.clone())?;
    let replies = transport.replies();
    let service = Shell::start(settings, store, notices, engine.clone(), replies, shutdown.clone());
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
