//! An MCP gateway: one HTTP endpoint in front of many `shellproof-server`s.
//!
//! Read it top down: `http` admits a request, `service` answers MCP and writes the `audit` log,
//! and `fleet` carries the call to its machine.

mod audit;
mod config;
mod environment;
mod failure;
mod fleet;
mod http;
mod server_id;
mod service;
mod token;
mod tools;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use clap::Parser;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::socket::{Backlog, listen};
use shellproof_common::{log, startup};
use tokio::net::TcpListener;
use tracing_subscriber::filter::Targets;

use crate::audit::Audit;
use crate::config::Config;
use crate::fleet::Fleet;

/// Enough for every connection and the pipes of a large fleet.
const WANTED_DESCRIPTORS: u64 = 10_240;

/// An MCP gateway that serves /mcp over HTTP and routes `exec` calls by `server_id`.
///
/// A bearer token is always required: set SHELLPROOF_TOKEN, or name token files in the config.
#[derive(Parser)]
#[command(name = "shellproof-gateway", version)]
struct Flags {
    /// Where to listen, such as 127.0.0.1:8080; port 0 picks a free one
    #[arg(long, value_name = "ADDR", required_unless_present = "check")]
    listen: Option<String>,
    /// A YAML or JSON config file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Validate the config and the tokens, and exit
    #[arg(long)]
    check: bool,
    /// A command that starts a shellproof-server, which becomes server 1
    #[arg(last = true, value_name = "SERVER")]
    server: Vec<OsString>,
}

fn main() -> ExitCode {
    let token = environment::take_token();
    match start(Flags::parse(), token) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("shellproof-gateway: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn start(flags: Flags, token: Option<OsString>) -> anyhow::Result<()> {
    let config = Config::load(flags.config.as_deref(), flags.server, token)?;
    let Some(address) = flags.listen.filter(|_| !flags.check) else {
        println!("ok: servers: {}, tokens: {}", config.servers.len(), config.tokens.len());
        return Ok(());
    };

    // A supervisor may start us with signals blocked, and with room for only 1024 descriptors.
    SigSet::empty().thread_set_mask()?;
    startup::raise_descriptor_limit(WANTED_DESCRIPTORS);
    // `RUST_LOG` has no say: rmcp's own traces hold whole requests, with their env and stdin.
    log::install(Targets::new().with_target(env!("CARGO_CRATE_NAME"), tracing::Level::INFO));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(serve(&address, config));
    // A write to a stalled disk cannot be interrupted: do not wait for it.
    runtime.shutdown_background();
    log::flush();
    served
}

async fn serve(address: &str, config: Config) -> anyhow::Result<()> {
    // SIGHUP is left alone, so that nohup works.
    let shutdown = startup::shutdown_on(&[Signal::SIGINT, Signal::SIGTERM])?;

    let Config { servers, tokens, audit_log, allowed } = config;
    let audit = Arc::new(Audit::open(audit_log)?);
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("--listen: cannot listen on {address}"))?;
    // The usual backlog of 128 would make part of a burst of callers wait a second to retry.
    listen(&listener, Backlog::MAXCONN)?;
    let address = listener.local_addr()?;
    tracing::info!("listening on http://{address}{}", http::PATH);
    if !address.ip().is_loopback() {
        tracing::warn!("{address} is not loopback: tokens and commands travel unencrypted");
    }
    for token in tokens.iter().filter(|token| token.is_short()) {
        tracing::warn!("token {} is easy to guess; try `openssl rand -hex 32`", token.name);
    }

    let fleet = Arc::new(Fleet::new(servers, environment::for_children(&tokens), &shutdown));
    let endpoint = http::Endpoint::new(tokens, allowed.with(address), &fleet, &audit);
    tokio::join!(http::serve(listener, endpoint, &shutdown), fleet.stopped());
    Ok(())
}
