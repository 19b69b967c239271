//! The `detach` area: a process that leaves the session on purpose is left alone, unless the
//! adapter declares `detached: killed`. Then it must be gone.

use std::collections::BTreeMap;

use super::prelude::*;
use crate::base::os::{self, NULL_DEVICE, Process};
use crate::lab::Detached;
use crate::lab::generate::Route;

pub const DETACHED: &[&str] = &["detached", "detached-child"];

pub fn with_a_daemon() -> Call {
    Call::new([Step::job(DETACHED[0], [Setsid, Step::child(DETACHED[1], [])]), Hold])
}

pub fn kills_detached(lab: &Lab) -> bool {
    lab.target().adapter.detached == Detached::Killed
}

/// Requires that `detached` survives `event`, or is gone, as the server's design has it.
pub fn meets_its_fate(lab: &mut Lab, detached: &Tree, event: &str) -> Checked {
    if !kills_detached(lab) {
        return detached.survives(event);
    }
    lab.note(JUDGED_AS_KILLED);
    detached.gone(&format!("{event}, as `detached: killed` declares"))
}

const JUDGED_AS_KILLED: &str = "judged by `detached: killed`: the process must be gone";

pub const ROWS: &[Row] = &[
    SURVIVES_RETURN,
    SURVIVES_TIMEOUT,
    SURVIVES_SERVER,
    DOES_NOT_PIN,
    LAST_STATEMENT,
    MAY_KEEP_WRITING,
    MULTIPLEXERS,
];

const SURVIVES_RETURN: Row = Row {
    id: "detach/survives-return",
    level: Must,
    tags: &[],
    needs: &[Need::ClearingUpIfAny, Need::Detaching],
    requirement: "A process that has called `setsid` outlives the call, and so do its own \
                  children.",
    why: "It is the only way to start a dev server and test it in the next call.",
    fix: "Kill by session, so that a process which has left it is spared.",
    check: survives_return,
};

fn survives_return(lab: &mut Lab) -> Checked {
    let running = lab.start(with_a_daemon())?;
    running.let_end()?;
    meets_its_fate(lab, &running.tree().only(DETACHED), "the reply")
}

const SURVIVES_TIMEOUT: Row = Row {
    id: "detach/survives-timeout",
    level: Must,
    tags: &[Lengthy],
    needs: &[Need::ShortTimeout, Need::Detaching],
    requirement: "A detached process outlives its call's timeout, and other calls' timeouts.",
    why: "A slow step after the start of a daemon must not take the daemon down.",
    fix: "On a timeout, kill by session; do not walk the tree of descendants.",
    check: survives_timeout,
};

fn survives_timeout(lab: &mut Lab) -> Checked {
    let timeout = lab.timeout()?;
    let running = lab.start(with_a_daemon().timeout(timeout))?;
    running.let_expire()?;
    let detached = running.tree().only(DETACHED);
    if kills_detached(lab) {
        return meets_its_fate(lab, &detached, "the timeout's reply");
    }
    detached.alive_after(timing::settle_time(), "its call's timeout")?;
    let later = lab.start(Call::new([Hold]).timeout(timeout).replacing_shell())?;
    later.let_expire()?;
    detached.survives("its own call's timeout, and another's")
}

const SURVIVES_SERVER: Row = Row {
    id: "detach/survives-server",
    level: Must,
    tags: &[Lengthy],
    needs: &[Need::OwnServer, Need::ClearingUpIfAny, Need::Detaching],
    requirement: "A detached process outlives the server.",
    why: "Hosts restart servers freely, and the user's tmux must not go with them.",
    fix: "At shutdown, end only the sessions of running calls.",
    check: survives_server,
};

/// By a signal, or else by EOF.
const SERVER_ENDINGS: &[Option<i32>] =
    if IS_POSIX { &[None, Some(SIGTERM), Some(SIGKILL)] } else { &[None, Some(SIGKILL)] };

fn survives_server(lab: &mut Lab) -> Checked {
    if kills_detached(lab) {
        return ends_with_server(lab);
    }
    let mut detached = Tree::default();
    for &signal in SERVER_ENDINGS {
        let server = server_process(lab)?;
        let running = lab.start(with_a_daemon())?;
        running.let_end()?;
        detached.extend(running.tree().only(DETACHED));
        let event = end_server(lab, &server, signal)?;
        detached.alive_after(timing::settle_time(), &event)?;
        lab.dismiss_server();
    }
    detached.survives("the server's end")
}

/// The command is still running, since its own end would leave nothing to judge.
fn ends_with_server(lab: &mut Lab) -> Checked {
    let mut verdict = blocked(&["shutdown/signal-reaps"], "the command outlives the server");
    for &signal in SERVER_ENDINGS {
        let server = server_process(lab)?;
        let running = lab.start(with_a_daemon())?;
        let event = end_server(lab, &server, signal)?;
        // A command that stays has rows of its own.
        if running.leader.ends_within(timing::timeout_grace()) {
            meets_its_fate(lab, &running.tree().only(DETACHED), &event)?;
            verdict = Ok(());
        }
        lab.end_all_probes();
        lab.dismiss_server();
    }
    verdict
}

fn server_process(lab: &mut Lab) -> Checked<Process> {
    match lab.find_server_process() {
        Err(Stop::Skip(..)) => lab.own_server()?.launched_process(),
        found => found,
    }
}

/// Returns that event in words.
fn end_server(lab: &mut Lab, server: &Process, signal: Option<i32>) -> Checked<String> {
    match signal {
        Some(signal) => server.signal(signal),
        None => lab.own_server()?.close_stdin(),
    }
    // A server that stays has rows of its own.
    poll(timing::promptly(), || !server.is_alive());
    Ok(format!("the server's end by {}", signal.map_or("EOF", signal_name)))
}

const DOES_NOT_PIN: Row = Row {
    id: "detach/does-not-pin",
    level: Must,
    tags: &[],
    needs: &[Need::Detaching],
    requirement: "The reply is prompt although a detached process still holds stdout, or goes on \
                  writing to it.",
    why: "Few people remember to redirect a daemon's output.",
    fix: "Finish when the leader exits, not at EOF.",
    check: does_not_pin,
};

fn does_not_pin(lab: &mut Lab) -> Checked {
    let running = lab.start(Call::new([Step::child("detached", [Setsid]), Hold, out()]))?;
    gives(&running.release()?, 0, format!("success with stdout {OUT:?}"))?;
    // On a terminal, a server may rightly wait for the output to stand still.
    if lab.tool().terminal.is_some() {
        return Ok(());
    }
    let talker = || Step::child("detached", [Setsid, Chatter(timing::chatter())]);
    lab.start(Call::new([talker(), Hold]))?.release()?;
    let route = if lab.reads_by_handle() { Route::AfterEnd } else { Route::FirstReply };
    if !lab.repertoire().allows(Command { ending: Ending::Timeout, route, ..Command::default() }) {
        return Ok(());
    }
    let timeout = lab.switch_timeout(timing::short_timeout())?;
    let running = lab.start(Call::new([talker(), Hold]).timeout(timeout).replacing_shell())?;
    running.expire().map(drop).map_err(|stop| stop.unless_failed(&["timeout/fires"]))
}

const LAST_STATEMENT: Row = Row {
    id: "detach/last-statement",
    level: Should,
    tags: &[Alone],
    needs: &[Need::Detaching],
    requirement: "`setsid job &` as the command's last statement survives 20 times of 20.",
    why: "The shell exits before the job has called `setsid`, and a prompt kill wins that race.",
    fix: "Before killing, wait briefly while a member of the session is still running.",
    check: last_statement,
};

fn last_statement(lab: &mut Lab) -> Checked {
    const TRIES: usize = 20;
    // Or the close of a session would enter the race.
    lab.keep_to_one_session(true);
    let mut calls = Vec::new();
    for _ in 0..TRIES {
        let sent = lab.send(
            Call::new([LeaveStdio, ForkDetaching("detached".into(), timing::detach_work())])
                .replacing_shell(),
        )?;
        sent.finish()?;
        // The leader's goodbye is the proof that it launched the job.
        if !sent.leader().is_some_and(|leader| leader.ended_by_itself()) {
            return blocked(PLAIN_CALLS, "the command did not get as far as launching its job");
        }
        calls.push(sent);
    }
    let detached = || calls.iter().flat_map(|sent| sent.tree().without_leader()).collect::<Tree>();
    lab.notifier().holds_within(timing::promptly(), || detached().len() == TRIES);
    if kills_detached(lab) {
        // Most are killed before they can report, and one that lived would have done so by now.
        lab.note(JUDGED_AS_KILLED);
        let seen = detached();
        return if seen.is_empty() { Ok(()) } else { meets_its_fate(lab, &seen, "the replies") };
    }
    require(
        detached().len() == TRIES,
        format!("{TRIES} of {TRIES} jobs survive"),
        format!("{} of {TRIES} survived", detached().len()),
    )?;
    detached().alive_after(timing::settle_time() * 2, "the reply")
}

const MAY_KEEP_WRITING: Row = Row {
    id: "detach/may-keep-writing",
    level: Should,
    tags: &[],
    needs: &[Need::Detaching],
    requirement: "While the server lives, writing to the inherited stdout neither kills nor \
                  blocks a detached process.",
    why: "A dev server logs each request, and dies of SIGPIPE on the first if its pipe was \
          closed.",
    fix: "Keep reading and discarding from a pipe that is still open after the reply.",
    check: may_keep_writing,
};

fn may_keep_writing(lab: &mut Lab) -> Checked {
    let logs = Stream::BOTH.map(|stream| Flood(stream, Pattern::ascii(512 << 10)));
    let steps = [Setsid, StrictWrites, Hold].into_iter().chain(logs);
    let running = lab.start(Call::new([Step::child("detached", steps), Hold]))?;
    running.leader.go_on(0);
    if running.reply_until(Instant::now() + timing::promptly() + timing::overtime()).is_none() {
        let observed = "the call does not end while a detached process holds stdout";
        return Err(Basis::Lateness.blocked(&["detach/does-not-pin"], observed));
    }
    let detached = running.tree().only(&["detached"]);
    if kills_detached(lab) {
        return meets_its_fate(lab, &detached, "the reply");
    }
    detached.alive_after(timing::settle_time(), "the reply")?;
    writes_go_through(lab, &detached[0])
}

/// Lets `writer` go on from its first rest, and requires that it gets to its second.
pub fn writes_go_through(lab: &Lab, writer: &Probe) -> Checked {
    writer.go_on(0);
    let is_done = || writer.rests() > 1 || writer.ended().is_some();
    if !lab.notifier().holds_within(timing::timeout_grace(), is_done) {
        return Err(Basis::Lateness.breach("its writes go through", "it is blocked"));
    }
    require(writer.ended().is_none(), "its writes go through", "they killed it")
}

const MULTIPLEXERS: Row = Row {
    id: "detach/multiplexers",
    level: Should,
    tags: &[],
    needs: &[Need::Posix, Need::ClearingUpIfAny, Need::Detaching, Need::Folder],
    requirement: "`tmux new -d` and `screen -dmS`, on private sockets, survive. Skipped where \
                  not installed.",
    why: "tmux is how many people keep a long job running from an agent.",
    fix: "Kill by session: both programs leave it.",
    check: multiplexers,
};

fn multiplexers(lab: &mut Lab) -> Checked {
    let sockets = lab.folder().dir.join("mux");
    std::fs::create_dir(&sockets)?;
    std::fs::set_permissions(&sockets, os::permissions(0o700))?;
    let sockets = text_of(&sockets);
    let probe = text_of(&lab.folder().probe());
    let tmux_socket = format!("{sockets}/tmux");
    let programs: [(&str, &[&str]); 2] = [
        ("tmux", &["-f", NULL_DEVICE, "-S", &tmux_socket, "new", "-d"]),
        ("screen", &["-c", NULL_DEVICE, "-dmS", "shellproof"]),
    ];
    let mut inside = Tree::default();
    for (name, options) in programs {
        let Ok(program) = which::which(name) else { continue };
        let script = lab.script(&[Hold])?;
        let words =
            options.iter().map(|word| word.to_string()).chain([probe.clone(), script.to_string()]);
        let env = BTreeMap::from([("SCREENDIR".into(), sockets.clone())]);
        let running = lab.start(Call::new([
            Run([text_of(&program)].into_iter().chain(words).collect(), env),
            Hold,
        ]))?;
        let seen = script.leader_within(timing::timeout_grace());
        running.let_end()?;
        inside.extend(seen.map(|probe| probe.renamed(&format!("the command in {name}"))));
    }
    if inside.is_empty() {
        return unmet("neither tmux nor screen runs here");
    }
    meets_its_fate(lab, &inside, "the reply")
}
