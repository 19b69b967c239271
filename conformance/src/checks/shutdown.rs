//! The `shutdown` area: however the server ends, its running commands end with it.

use super::prelude::*;
use crate::base::os::{self, Process};
use crate::contract::Observed;

pub const ROWS: &[Row] = &[EXITS_ON_EOF, EOF_REAPS, SIGNAL_REAPS, KILL_REAPS, GUARDIAN_REPLACED];

const EXITS_ON_EOF: Row = Row {
    id: "shutdown/exits-on-eof",
    level: Should,
    tags: &[],
    needs: &[Need::Stdio, Need::OwnServer],
    requirement: "The server exits promptly when stdin closes, idle or busy.",
    why: "Closing stdin is how a host says goodbye, and all that happens when a host crashes.",
    fix: "On EOF, cancel the running calls and exit; do not wait for them.",
    check: exits_on_eof,
};

fn exits_on_eof(lab: &mut Lab) -> Checked {
    lab.run(Call::new([]))?;
    exits_when_stdin_closes(lab, "idle")?;
    lab.dismiss_server();
    lab.run(Call::new([]))?;
    lab.start(Call::new([Hold]))?;
    exits_when_stdin_closes(lab, "busy")
}

fn exits_when_stdin_closes(lab: &mut Lab, state: &str) -> Checked {
    let server = lab.own_server()?;
    server.close_stdin();
    if lab.notifier().holds_within(timing::promptly(), || server.exit_status().is_some()) {
        return Ok(());
    }
    Err(Basis::Lateness
        .breach(format!("the {state} server exits promptly"), "it is still running")
        .of_kind(Kind::ServerStayed))
}

const EOF_REAPS: Row = Row {
    id: "shutdown/eof-reaps",
    level: Should,
    tags: &[],
    needs: &[Need::Stdio, Need::OwnServer, Need::EndsWithServer],
    requirement: "Running trees are gone when stdin closes.",
    why: "Otherwise every restart of the host leaves its builds running.",
    fix: "On EOF, sweep every running call's session.",
    check: eof_reaps,
};

fn eof_reaps(lab: &mut Lab) -> Checked {
    let trees = running_trees(lab, Call::new(family()))?;
    lab.own_server()?.close_stdin();
    trees.gone("EOF")
}

/// Two calls, if the server will run two, since it may remember only one.
fn running_trees(lab: &mut Lab, call: Call) -> Checked<Tree> {
    let first = lab.start(call.clone())?;
    let start =
        |lab: &mut Lab| lab.send(call)?.await_start(timing::promptly() + timing::overtime());
    let second = unless_skipped(lab, start)?.flatten();
    Ok([first].iter().chain(&second).flat_map(|running| running.tree()).collect())
}

const SIGNAL_REAPS: Row = Row {
    id: "shutdown/signal-reaps",
    level: Must,
    tags: &[],
    needs: &[Need::Posix, Need::OwnServer, Need::EndsWithServer],
    requirement: "On SIGINT and on SIGTERM the server exits and running trees are gone.",
    why: "Commands in their own sessions do not get the terminal's Ctrl-C.",
    fix: "Handle both signals: sweep every running call, then exit.",
    check: signal_reaps,
};

fn signal_reaps(lab: &mut Lab) -> Checked {
    let on_int = reaps_on(lab, SIGINT);
    if on_int.as_ref().is_err_and(|stop| !matches!(stop, Stop::Breach(_))) {
        return on_int;
    }
    lab.end_all_probes();
    lab.dismiss_server();
    // Many servers handle one signal and not the other, and the fix depends on which.
    let (mut breach, other) = match (on_int, reaps_on(lab, SIGTERM)) {
        (Ok(()), Err(Stop::Breach(on_term))) => (on_term, "SIGINT is handled".into()),
        (Err(Stop::Breach(on_int)), Ok(())) => (on_int, "SIGTERM is handled".into()),
        (Err(Stop::Breach(mut on_int)), Err(stop)) => {
            on_int.kinds.extend(stop.kinds());
            // What no calmer trial could clear needs none.
            on_int.basis = stop.basis().filter(|it| *it != Basis::Lateness).unwrap_or(on_int.basis);
            (on_int, format!("on SIGTERM too: {stop}"))
        }
        (_, on_term) => return on_term,
    };
    breach.observed += &format!("; {other}");
    Err(Stop::Breach(breach))
}

const STUBBORN: &str = "stubborn-child";

fn stubborn_child() -> Step {
    Step::job(STUBBORN, [Ignore(SIGTERM), Ignore(SIGINT)])
}

fn reaps_on(lab: &mut Lab, signal: i32) -> Checked {
    let server = lab.find_server_process()?;
    let trees = running_trees(lab, Call::new([stubborn_child(), Hold]))?;
    server.signal(signal);
    exits_within(timing::timeout_grace(), &server, signal_name(signal))?;
    trees.gone(&format!("the server's exit on {}", signal_name(signal)))
}

pub fn exits_within(bound: Duration, server: &Process, event: &str) -> Checked {
    if poll(bound, || !server.is_alive()) {
        return Ok(());
    }
    let observed = format!("its process, `{}`, is still running", server.command_line());
    Err(Basis::Lateness
        .breach(format!("the server exits within {bound:?} of {event}"), observed)
        .of_kind(Kind::ServerStayed))
}

const KILL_REAPS: Row = Row {
    id: "shutdown/kill-reaps",
    level: Should,
    tags: &[],
    needs: &[Need::OwnServer, Need::EndsWithServer],
    requirement: "Running trees are gone even after the server gets SIGKILL.",
    why: "Some hosts end their servers with a bare SIGKILL.",
    fix: "Keep a small guardian process that kills the sessions when a pipe from the server \
          closes.",
    check: kill_reaps,
};

fn kill_reaps(lab: &mut Lab) -> Checked {
    let server = lab.find_server_process()?;
    reaps_when_killed(lab, &server)
}

fn reaps_when_killed(lab: &mut Lab, server: &Process) -> Checked {
    let [child, hold] = family();
    let regrouped = Step::job("job-in-own-group", [NewGroup]);
    let trees = running_trees(lab, Call::new([child, regrouped, stubborn_child(), hold]))?;
    // No server can cover the instant in which it is still noting the spawn, so let that pass.
    let open = lab.server()?;
    open.reply(open.client().request("tools/list", json!({})), Instant::now() + timing::promptly());
    server.signal(SIGKILL);
    let (stubborn, obedient): (Tree, Tree) = trees.into_iter().partition(|it| it.name == STUBBORN);
    obedient.gone("the server's SIGKILL")?;
    stubborn.await_end(timing::timeout_grace());
    stubborn.gone("the server's SIGKILL and a grace")
}

const GUARDIAN_REPLACED: Row = Row {
    id: "shutdown/guardian-replaced",
    level: Should,
    tags: &[Since(2)],
    needs: &[Need::OwnServer, Need::EndsWithServer],
    requirement: "Where a helper process reaps after the server's SIGKILL, that still holds once the \
                  helper has been killed.",
    why: "One careless `pkill` would otherwise take the guard away for the rest of the day.",
    fix: "Notice the guardian's exit, and start another before the next command.",
    check: guardian_replaced,
};

fn guardian_replaced(lab: &mut Lab) -> Checked {
    let server = lab.find_server_process()?;
    lab.end_all_probes();
    let mut helpers = os::descendants(server.pid);
    helpers.retain(|helper| !helper.is_zombie && !helper.is_shell());
    if helpers.is_empty() {
        return unmet("the server keeps no helper process");
    }
    helpers.iter().for_each(|helper| helper.signal(SIGKILL));
    poll(timing::promptly(), || !helpers.iter().any(Process::is_alive));
    pause(timing::settle_time());
    if let Err(stop) = lab.still_works("the end of its helpers") {
        return unmet(format!("it needs its helpers for more than that: {stop}"));
    }
    let reaped = reaps_when_killed(lab, &server);
    unless_also(lab, reaped, &["shutdown/kill-reaps"], |lab| {
        lab.end_all_probes();
        lab.dismiss_server();
        kill_reaps(lab)
    })
}
