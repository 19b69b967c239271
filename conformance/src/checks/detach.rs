//! The `detach` area: a process that leaves the session on purpose is left alone.

use std::collections::BTreeMap;
use std::os::unix::fs::DirBuilderExt;

use nix::sys::signal::Signal::{SIGKILL, SIGTERM};

use super::prelude::*;

pub const DETACHED: &[&str] = &["detached", "detached-child"];

pub fn with_a_daemon() -> Call {
    Call::new([Step::job(DETACHED[0], [Setsid, Step::child(DETACHED[1], [])]), Hold])
}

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
    running.tree().only(DETACHED).survives("the reply")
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
    detached.alive_after(timing::moment(), "its call's timeout")?;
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

fn survives_server(lab: &mut Lab) -> Checked {
    let mut detached = Tree::default();
    for signal in [None, Some(SIGTERM), Some(SIGKILL)] {
        let server = match lab.find_server_process() {
            Err(Stop::Skip(_)) => lab.own_server()?.launched_process()?,
            found => found?,
        };
        let running = lab.start(with_a_daemon())?;
        running.let_end()?;
        detached.extend(running.tree().only(DETACHED));
        match signal {
            Some(signal) => server.signal(signal),
            None => lab.own_server()?.close_stdin(),
        }
        // A server that stays has rows of its own.
        poll(timing::promptly(), || !server.is_alive());
        let event =
            format!("the server's end by {}", signal.map_or("EOF", |signal| signal.as_str()));
        detached.alive_after(timing::moment(), &event)?;
        lab.dismiss_server();
    }
    detached.survives("the server's end")
}

const DOES_NOT_PIN: Row = Row {
    id: "detach/does-not-pin",
    level: Must,
    tags: &[],
    needs: &[Need::Detaching],
    requirement: "The reply is prompt although a detached process still holds stdout.",
    why: "Few people remember to redirect a daemon's output.",
    fix: "Finish when the leader exits, not at EOF.",
    check: does_not_pin,
};

fn does_not_pin(lab: &mut Lab) -> Checked {
    let running = lab.start(Call::new([Step::child("detached", [Setsid]), Hold, out()]))?;
    let outcome = running.release()?;
    require(
        outcome.has(Stream::Stdout, OUT) && outcome.has_status(0),
        format!("success with stdout {OUT:?}"),
        outcome,
    )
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
            return Err(undecided("the command did not get as far as launching its job"));
        }
        calls.push(sent);
    }
    let detached = || calls.iter().flat_map(|sent| sent.tree().without_leader()).collect::<Tree>();
    lab.bell().holds_within(timing::promptly(), || detached().len() == TRIES);
    require(
        detached().len() == TRIES,
        format!("{TRIES} of {TRIES} jobs survive"),
        format!("{} did", detached().len()),
    )?;
    detached().alive_after(timing::moment() * 2, "the reply")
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
        return skip("the call does not end while a detached process holds stdout");
    }
    let detached = running.tree().only(&["detached"]);
    detached.alive_after(timing::moment(), "the reply")?;
    writes_go_through(lab, &detached[0])
}

/// Lets `writer` go on from its first rest, and requires that it gets to its second.
pub fn writes_go_through(lab: &Lab, writer: &Probe) -> Checked {
    writer.go_on(0);
    let is_done = || writer.rests() > 1 || writer.ended().is_some();
    if !lab.bell().holds_within(timing::timeout_grace(), is_done) {
        return Err(Basis::Lateness.breach("its writes go through", "it is blocked"));
    }
    require(writer.ended().is_none(), "its writes go through", "they killed it")
}

const MULTIPLEXERS: Row = Row {
    id: "detach/multiplexers",
    level: Should,
    tags: &[],
    needs: &[Need::ClearingUpIfAny, Need::Detaching],
    requirement: "`tmux new -d` and `screen -dmS`, on private sockets, survive. Skipped where \
                  not installed.",
    why: "tmux is how many people keep a long job running from an agent.",
    fix: "Kill by session: both programs leave it.",
    check: multiplexers,
};

fn multiplexers(lab: &mut Lab) -> Checked {
    let sockets = lab.folder().dir.join("mux");
    std::fs::DirBuilder::new().mode(0o700).create(&sockets)?;
    let sockets = text_of(&sockets);
    let probe = text_of(&lab.folder().probe());
    let tmux_socket = format!("{sockets}/tmux");
    let programs: [(&str, &[&str]); 2] = [
        ("tmux", &["-f", "/dev/null", "-S", &tmux_socket, "new", "-d"]),
        ("screen", &["-c", "/dev/null", "-dmS", "shellproof"]),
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
        return skip("neither tmux nor screen runs here");
    }
    inside.survives("the reply")
}
