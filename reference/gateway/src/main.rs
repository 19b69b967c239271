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
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use clap::Parser;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::socket::{Backlog, listen};
use shellproof_common::{log, startup};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tracing_subscriber::filter::Targets;

use crate::audit::Audit;
use crate::config::{Config, Inputs};
use crate::fleet::Fleet;
use crate::http::Endpoint;

/// Enough for every connection and the pipes of a large fleet.
const WANTED_DESCRIPTORS: u64 = 10_240;

/// Puts many shell servers behind one MCP endpoint, /mcp, and routes `exec` calls by `server_id`.
///
/// A bearer token is always required: set SHELLPROOF_TOKEN, or name token files in the config.
/// SIGHUP reloads the config and the token files.
#[derive(Parser)]
#[command(name = "shellproof-gateway", version)]
struct Flags {
    /// Where to listen, such as 127.0.0.1:8080; port 0 picks a free one
    #[arg(long, value_name = "ADDR", required_unless_present = "check")]
    listen: Option<String>,
    /// A YAML or JSON file that names the servers, the tokens and the audit log
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Validate the config and the tokens, and exit without starting a server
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
    let inputs = Inputs { path: flags.config, first_server: flags.server, variable: token };
    let config = Config::load(inputs.clone())?;
    let Some(address) = flags.listen.filter(|_| !flags.check) else {
        println!("ok: {}", config.summary());
        return Ok(());
    };

    // A supervisor may start us with signals blocked, and with room for only 1024 descriptors.
    SigSet::empty().thread_set_mask()?;
    startup::raise_descriptor_limit(WANTED_DESCRIPTORS);
    // `RUST_LOG` has no say: rmcp's own traces hold whole requests, with their env and stdin.
    log::install(Targets::new().with_target(env!("CARGO_CRATE_NAME"), tracing::Level::INFO));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(serve(&address, config, inputs));
    log::flush();
    served
}

async fn serve(address: &str, config: Config, inputs: Inputs) -> anyhow::Result<()> {
    let shutdown = startup::shutdown_on(&[Signal::SIGINT, Signal::SIGTERM])?;
    let mut hangups = signal(SignalKind::hangup())?;
    // With a handler, a write past the limit on a file's size fails, and does not kill us.
    let _file_too_large = signal(SignalKind::from_raw(Signal::SIGXFSZ as i32))?;

    let listener =
        bind(address).with_context(|| format!("--listen: cannot listen on {address}"))?;
    let address = listener.local_addr()?;
    let audit = Arc::new(Audit::new());
    let fleet = Arc::new(Fleet::new(&shutdown));
    let endpoint = Arc::new(Endpoint::new(&fleet, &audit));
    let gateway = Gateway { address, audit, fleet, endpoint };

    let warnings = config.warnings();
    gateway.apply(config)?;
    tracing::info!("listening on http://{address}{}", http::PATH);
    if !address.ip().is_loopback() {
        tracing::warn!("{address} is not loopback: tokens and commands travel unencrypted");
    }
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let reloads = shutdown.run_until_cancelled(async {
        while hangups.recv().await.is_some() {
            if let Err(error) = gateway.reload(inputs.clone()).await {
                tracing::error!("not reloaded, so nothing has changed: {error:#}");
            }
        }
    });
    let serving = http::serve(listener, &gateway.endpoint, &shutdown);
    tokio::join!(serving, reloads, gateway.fleet.stopped());
    Ok(())
}

/// Not with tokio, which panics if it cannot start a thread to look up a name.
fn bind(address: &str) -> std::io::Result<TcpListener> {
    let listener = std::net::TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    // The usual backlog of 128 would make part of a burst of callers wait a second to retry.
    listen(&listener, Backlog::MAXCONN)?;
    TcpListener::from_std(listener)
}

struct Gateway {
    address: SocketAddr,
    audit: Arc<Audit>,
    fleet: Arc<Fleet>,
    endpoint: Arc<Endpoint>,
}

impl Gateway {
    /// All of it, or after an error none.
    fn apply(&self, Config { servers, tokens, audit_log, allowed }: Config) -> anyhow::Result<()> {
        self.audit.write_to(audit_log)?;
        self.fleet.enlist(servers, &tokens);
        self.endpoint.allow(tokens, allowed.with(self.address));
        Ok(())
    }

    async fn reload(&self, inputs: Inputs) -> anyhow::Result<()> {
        // On a thread, since reading a pipe or a network disk may hang.
        let (loaded, config) = oneshot::channel();
        let load = move || drop(loaded.send(Config::load(inputs)));
        std::thread::Builder::new().spawn(load).context("cannot start a thread")?;
        let config = config.await??;
        let summary = config.summary();
        config.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        self.apply(config)?;
        tracing::info!("reloaded: {summary}");
        Ok(())
    }
}
