//! The config's `before` commands: supervision, restart budgets and the healthcheck gate.

use std::io;
use std::net::ToSocketAddrs;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{debug, error, info};

use crate::config::{Before, Healthcheck};
use crate::job::{Cause, Command, Job, Root};
use crate::process::{Engine, Exit};

/// Starts every command at once. The returned token fires when tool calls may run.
pub fn start(
    commands: &[Before],
    engine: &Arc<Engine>,
    root: &Arc<Root>,
    shutdown: &CancellationToken,
) -> CancellationToken {
    for before in commands {
        tokio::spawn(supervise(before.clone(), engine.clone(), root.clone(), shutdown.clone()));
    }
    let checks = commands.iter().filter_map(|before| before.healthcheck.clone());
    let checks = join_all(checks.map(|check| await_health(check, shutdown.clone())));
    let gate = CancellationToken::new();
    let opens = gate.clone();
    tokio::spawn(async move {
        checks.await;
        opens.cancel();
    });
    gate
}

async fn supervise(
    before: Before,
    engine: Arc<Engine>,
    root: Arc<Root>,
    shutdown: CancellationToken,
) {
    let command = before.command.0.as_str();
    for attempt in (1..).take_while(|_| !shutdown.is_cancelled()) {
        match run_once(command, &engine, &root, &shutdown).await {
            Ok(None) => return,
            Ok(Some(Exit::Code(0))) => return info!(command, "before command finished"),
            Ok(Some(Exit::Signal(signal))) => {
                return info!(command, signal, "before command was killed");
            }
            Ok(Some(Exit::Code(code))) => error!(command, attempt, code, "before command failed"),
            Err(error) => error!(command, attempt, %error, "before command could not start"),
        }
        let Some(restart) = before.restart.filter(|restart| restart.max_attempts != 1) else {
            return;
        };
        if attempt == restart.max_attempts {
            return error!(command, attempts = attempt, "restart budget exhausted");
        }
        debug!(command, delay = ?restart.delay(), "restarting before command");
        shutdown.run_until_cancelled(sleep(restart.delay())).await;
    }
}

/// Returns how the command ended, or `None` if the server stopped it.
async fn run_once(
    command: &str,
    engine: &Arc<Engine>,
    root: &Root,
    shutdown: &CancellationToken,
) -> io::Result<Option<Exit>> {
    let argv = ["/bin/sh", "-c", command].map(String::from);
    let env = std::env::vars_os().collect();
    let directory = root.enter(None).map_err(io::Error::other)?;
    let command = Command {
        argv: &argv,
        env: &env,
        directory: directory.as_fd(),
        timeout: Duration::MAX,
        input: None,
        keep: None,
    };
    let ending = Job::start(engine, command, shutdown)?.ended().await;
    Ok(ending.exit.filter(|_| ending.cause == Cause::OwnExit))
}

async fn await_health(check: Healthcheck, shutdown: CancellationToken) {
    let tcp = check.tcp.0.as_str();
    let interval = check.interval();
    let dial = async {
        loop {
            match timeout(interval, connect(tcp)).await.unwrap_or_else(|late| Err(late.into())) {
                Ok(_) => return,
                Err(error) => debug!(tcp, %error, "healthcheck failed; retrying"),
            }
            sleep(interval).await;
        }
    };
    match shutdown.run_until_cancelled(timeout(check.timeout(), dial)).await {
        Some(Ok(())) => info!(tcp, "healthcheck passed"),
        Some(Err(_)) => error!(tcp, timeout = ?check.timeout(), "healthcheck timed out"),
        None => error!(tcp, "healthcheck cancelled"),
    }
}

/// Looks the name up on a thread of our own, since tokio panics if it cannot start one.
async fn connect(tcp: &str) -> io::Result<TcpStream> {
    let (found, addresses) = tokio::sync::oneshot::channel();
    let tcp = tcp.to_owned();
    std::thread::Builder::new().spawn(move || drop(found.send(tcp.to_socket_addrs())))?;
    let addresses = addresses.await.map_err(io::Error::other)??;
    TcpStream::connect(addresses.as_slice()).await
}
