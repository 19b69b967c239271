//! What the server does first.

use std::io;

use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};
use tokio_util::sync::CancellationToken;

use crate::sys;

/// Hosts pass on only a few variables. Without these, programs are not found or do not start.
pub fn complete_environment() {
    let system = sys::system_folder();
    let essentials = [
        ("PATHEXT", ".COM;.EXE;.BAT;.CMD".into()),
        ("ComSpec", system.join("cmd.exe")),
        ("SystemRoot", system.parent().unwrap_or(&system).into()),
    ];
    for (name, value) in essentials {
        if std::env::var_os(name).is_none_or(|given| given.is_empty()) {
            sys::set_variable(name, value.as_os_str());
        }
    }
}

/// A token that Ctrl-C, Ctrl-Break or the closing of our console fires.
pub fn shutdown_on_signals() -> io::Result<CancellationToken> {
    let (mut interrupt, mut quit, mut close) = (ctrl_c()?, ctrl_break()?, ctrl_close()?);
    let shutdown = CancellationToken::new();
    let fired = shutdown.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = quit.recv() => {}
            _ = close.recv() => {}
        }
        fired.cancel();
    });
    Ok(shutdown)
}
