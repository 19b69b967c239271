//! The `detach` area: a process that leaves the session on purpose is left alone.

use std::collections::BTreeMap;
use std::os::unix::fs::DirBuilderExt;

use nix::sys::signal::Signal::{SIGKILL, SIGTERM};

use super::prelude::*;
use crate::probe::LEADER;
use crate::scratch::text_of;

const DETACHED: &[&str] = &["detached", "detached-child"];

fn with_a_daemon() -> Call {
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
    requirement: "A process that has called `setsid` outlives the call, and so do its own \
                  children.",
    why: "It is the only way to start a dev server and test it in the next call.",
    fix: "Kill by session, so that a process which has left it is spared.",
    check: survives_return,
};

fn survives_return(lab: &mut Lab) -> Checked {
    let running = lab.start(with_a_daemon())?;
    lab.release(&running)?;
    lab.survive(&lab.members(&running, DETACHED), "the reply")
}

const SURVIVES_TIMEOUT: Row = Row {
    id: "detach/survives-timeout",
    level: Must,
    tags: &[Lengthy],
    requirement: "A detached process outlives its call's timeout, and other calls' timeouts.",
    why: "A slow step after the start of a daemon must not take the daemon down.",
    fix: "On a timeout, kill by session; do not walk the tree of descendants.",
    check: survives_timeout,
};

fn survives_timeout(lab: &mut Lab) -> Checked {
    let timeout = lab.short_timeout()?;
    let running = lab.start(with_a_daemon().timeout(timeout))?;
    lab.expire(&running, timeout)?;
    let detached = lab.members(&running, DETACHED);
    lab.alive_after(timing::moment(), &detached, "its call's timeout")?;
    let later = lab.start(Call::new([Hold]).timeout(timeout).replacing_shell())?;
    lab.expire(&later, timeout)?;
    lab.survive(&detached, "its own call's timeout, and another's")
}

const SURVIVES_SERVER: Row = Row {
    id: "detach/survives-server",
    level: Must,
    tags: &[Lengthy],
    requirement: "A detached process outlives the server.",
    why: "Hosts restart servers freely, and the user's tmux must not go with them.",
    fix: "At shutdown, end only the sessions of running calls.",
    check: survives_server,
};

fn survives_server(lab: &mut Lab) -> Checked {
    lab.needs_launch()?;
    let mut detached = Vec::new();
    for signal in [None, Some(SIGTERM), Some(SIGKILL)] {
        let server = match lab.server_process() {
            Err(crate::verdict::Stop::Skip(_)) => lab.launched_process()?,
            found => found?,
        };
        let running = lab.start(with_a_daemon())?;
        lab.release(&running)?;
        detached.extend(lab.members(&running, DETACHED));
        match signal {
            Some(signal) => server.signal(signal),
            None => lab.server()?.close_stdin(),
        }
        // A server that stays has rows of its own.
        crate::bell::poll(timing::promptly(), || (!server.is_alive()).then_some(()));
        let event =
            format!("the server's end by {}", signal.map_or("EOF", |signal| signal.as_str()));
        lab.alive_after(timing::moment(), &detached, &event)?;
        lab.dismiss();
    }
    lab.survive(&detached, "the server's end")
}

const DOES_NOT_PIN: Row = Row {
    id: "detach/does-not-pin",
    level: Must,
    tags: &[],
    requirement: "The reply is prompt although a detached process still holds stdout.",
    why: "Few people remember to redirect a daemon's output.",
    fix: "Finish when the leader exits, not at EOF.",
    check: does_not_pin,
};

fn does_not_pin(lab: &mut Lab) -> Checked {
    let running = lab.start(Call::new([Step::child("detached", [Setsid]), Hold, out()]))?;
    let outcome = lab.release(&running)?;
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
    requirement: "`setsid job &` as the command's last statement survives 20 times of 20.",
    why: "The shell exits before the job has called `setsid`, and a prompt kill wins that race.",
    fix: "Before killing, wait briefly while a member of the session is still running.",
    check: last_statement,
};

fn last_statement(lab: &mut Lab) -> Checked {
    const TRIES: usize = 20;
    let mut calls = Vec::new();
    for _ in 0..TRIES {
        let sent = lab.send(
            Call::new([Silence, ForkDetaching("detached".into(), timing::detach_work())])
                .replacing_shell(),
        )?;
        lab.finish(&sent)?;
        // The leader's goodbye is the proof that it launched the job.
        if !lab.leader(&sent).is_some_and(|leader| lab.ended_by_itself(&leader)) {
            return Err(undecided("the command did not get as far as launching its job"));
        }
        calls.push(sent);
    }
    let detached =
        || calls.iter().flat_map(|sent| lab.members(sent, &["detached"])).collect::<Vec<_>>();
    lab.bell.within(timing::promptly(), || (detached().len() == TRIES).then_some(()));
    require(
        detached().len() == TRIES,
        format!("{TRIES} of {TRIES} jobs survive"),
        format!("{} did", detached().len()),
    )?;
    lab.alive_after(timing::moment() * 2, &detached(), "the reply")
}

const MAY_KEEP_WRITING: Row = Row {
    id: "detach/may-keep-writing",
    level: Should,
    tags: &[],
    requirement: "While the server lives, writing to the inherited stdout neither kills nor \
                  blocks a detached process.",
    why: "A dev server logs each request, and dies of SIGPIPE on the first if its pipe was \
          closed.",
    fix: "Keep reading and discarding from a pipe that is still open after the reply.",
    check: may_keep_writing,
};

fn may_keep_writing(lab: &mut Lab) -> Checked {
    let logs =
        Stream::BOTH.map(|stream| Flood(stream, crate::probe::pattern::Pattern::ascii(512 << 10)));
    let steps = [Setsid, StrictWrites, Hold].into_iter().chain(logs);
    let running = lab.start(Call::new([Step::child("detached", steps), Hold]))?;
    running.leader.go_on(0);
    if lab.reply_until(&running, Instant::now() + timing::promptly() + timing::overtime()).is_none()
    {
        return skip("the call does not end while a detached process holds stdout");
    }
    let detached = lab.members(&running, &["detached"]);
    lab.alive_after(timing::moment(), &detached, "the reply")?;
    detached[0].go_on(0);
    let done = || {
        Some(lab.witness.latest(&detached[0])).filter(|seen| seen.rests > 1 || seen.ended.is_some())
    };
    let wrote = lab.bell.within(timing::timeout_grace(), done);
    let wrote =
        wrote.ok_or_else(|| Basis::Lateness.breach("its writes go through", "it is blocked"))?;
    require(wrote.ended.is_none(), "its writes go through", "they killed it")
}

const MULTIPLEXERS: Row = Row {
    id: "detach/multiplexers",
    level: Should,
    tags: &[],
    requirement: "`tmux new -d` and `screen -dmS`, on private sockets, survive. Skipped where \
                  not installed.",
    why: "tmux is how many people keep a long job running from an agent.",
    fix: "Kill by session: both programs leave it.",
    check: multiplexers,
};

fn multiplexers(lab: &mut Lab) -> Checked {
    let sockets = lab.folder.dir.join("mux");
    std::fs::DirBuilder::new().mode(0o700).create(&sockets)?;
    let (sockets, probe) = (text_of(&sockets), text_of(&lab.folder.probe()));
    let tmux_socket = format!("{sockets}/tmux");
    let programs: [(&str, &[&str]); 2] = [
        ("tmux", &["-f", "/dev/null", "-S", &tmux_socket, "new", "-d"]),
        ("screen", &["-c", "/dev/null", "-dmS", "shellproof"]),
    ];
    let mut inside = Vec::new();
    for (name, options) in programs {
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let Some(program) = std::env::split_paths(&folders)
            .map(|folder| folder.join(name))
            .find(|path| path.is_file())
        else {
            continue;
        };
        let script = lab.script(&[Hold])?;
        let words =
            options.iter().map(|word| word.to_string()).chain([probe.clone(), script.clone()]);
        let env = BTreeMap::from([("SCREENDIR".into(), sockets.clone())]);
        let running = lab.start(Call::new([
            Run([text_of(&program)].into_iter().chain(words).collect(), env),
            Hold,
        ]))?;
        let seen =
            lab.bell.within(timing::timeout_grace(), || lab.witness.named(&script, LEADER).pop());
        lab.release(&running)?;
        inside.extend(seen.map(|seen| seen.renamed(&format!("the command in {name}"))));
    }
    if inside.is_empty() {
        return skip("neither tmux nor screen runs here");
    }
    lab.survive(&inside, "the reply")
}
