//! A call leaves nothing behind in the server itself.

use crate::base::os::{self, Process};
use crate::checks::prelude::*;

pub const ROWS: &[Row] = &[NO_ZOMBIES, NO_DESCRIPTOR_LEAK, NO_SPINNING];

const NO_ZOMBIES: Row = Row {
    id: "reaping/no-zombies",
    level: Must,
    tags: &[Lengthy],
    needs: &[Need::Posix, Need::OwnServer, Need::ShortTimeoutIfAny],
    requirement: "The server keeps no zombie children.",
    why: "Zombies use up process ids, and a container has few.",
    fix: "Wait for every child, also after killing it, and for any that you adopt.",
    check: no_zombies,
};

fn no_zombies(lab: &mut Lab) -> Checked {
    let server = lab.find_server_process()?;
    mixed_calls(lab, 2, 1)?;
    let zombies = || {
        os::all_processes()
            .iter()
            .filter(|process| process.parent == server.pid && process.is_zombie)
            .count()
    };
    let are_cleared = |after: &str| {
        let cleared = poll(timing::promptly() + timing::overtime(), || zombies() == 0);
        require(
            cleared,
            format!("no zombie children after {after}"),
            format!("{} of them", zombies()),
        )
    };
    are_cleared("mixed calls")?;
    if cancels_calls(lab, 1)? { are_cleared("a cancelled call") } else { Ok(()) }
}

/// Calls that end in every way, after which none of their processes is left.
fn mixed_calls(lab: &mut Lab, rounds: usize, timeouts: usize) -> Checked {
    for _ in 0..rounds {
        lab.run(Call::new([out()]))?;
        lab.run(Call::new([err(), Exit(3)]))?;
        lab.run(Call::new([Signal(SIGKILL)]).replacing_shell())?;
        lab.attempt(Call::verbatim(&[&format!("{}-missing", lab.probe())]))?;
        for job in [Step::job("job", []), Step::child("detached", [Setsid])] {
            let running = lab.start(Call::new([job, Hold]))?;
            running.leader.go_on(0);
            // A server that waits for the job has rows of its own.
            running.answers_within(timing::short_pause());
            running.tree().go_on();
            running.finish()?;
        }
    }
    if let Ok(timeout) = lab.timeout() {
        let doomed =
            (0..timeouts).map(|_| lab.send(Call::new([Hold]).timeout(timeout).replacing_shell()));
        // Where there is one session, only the first is sent.
        let doomed = doomed.filter(|sent| !matches!(sent, Err(Stop::Skip(..))));
        for sent in doomed.collect::<Checked<Vec<_>>>()? {
            sent.answers_within(timeout + timing::patience());
            sent.finish()?;
        }
    }
    lab.end_all_probes();
    Ok(())
}

/// Whether the server killed each of them. One that does not has rows of its own.
fn cancels_calls(lab: &mut Lab, count: usize) -> Checked<bool> {
    for _ in 0..count {
        let running = lab.start(Call::new([Hold]).replacing_shell());
        let running = running.map_err(|stop| stop.unless_failed(&["cancel/harmless"]))?;
        running.cancel();
        if !running.leader.ends_within(timing::promptly()) {
            return Ok(false);
        }
        running.close_session()?;
    }
    Ok(true)
}

const NO_DESCRIPTOR_LEAK: Row = Row {
    id: "reaping/no-descriptor-leak",
    level: Should,
    tags: &[Lengthy],
    needs: &[Need::OwnServer, Need::ShortTimeoutIfAny],
    requirement: "The server's descriptor count is flat over many mixed calls.",
    why: "A server lives for days, and fails every call once it reaches its limit.",
    fix: "Close both ends of every pipe on every path, timeouts and failed starts included.",
    check: no_descriptor_leak,
};

fn no_descriptor_leak(lab: &mut Lab) -> Checked {
    const SLACK: usize = Descriptors::SLACK;
    let server = lab.find_server_process()?;
    mixed_calls(lab, 1, 1)?;
    let before = Descriptors::of(&server)?;
    mixed_calls(lab, SLACK + 3, SLACK + 1)?;
    before.stay_flat("mixed calls")?;
    if !cancels_calls(lab, 2 * SLACK + 1)? {
        return Ok(());
    }
    let after_cancels = before.stay_flat("cancelled calls");
    if !server.is_alive() {
        let death = breach("the server carries on after cancelled calls", "it ended");
        return Err(death.unless_failed(&["cancel/harmless"]));
    }
    after_cancels
}

/// How many a server held, once it had come to rest.
pub struct Descriptors<'a> {
    server: &'a Process,
    count: usize,
}

impl<'a> Descriptors<'a> {
    /// Runtimes open a descriptor or two when they first need them.
    pub const SLACK: usize = 2;

    pub fn of(server: &'a Process) -> Checked<Self> {
        pause(timing::settle_time());
        Ok(Self { server, count: count_descriptors(server)? })
    }

    pub fn stay_flat(&self, after: &str) -> Checked {
        let now = || count_descriptors(self.server);
        let is_flat = || now().is_ok_and(|now| now <= self.count + Self::SLACK);
        let flat = poll(timing::promptly() + timing::overtime(), is_flat);
        require(flat, format!("about {} descriptors after {after}", self.count), now()?)
    }
}

fn count_descriptors(server: &Process) -> Checked<usize> {
    server.descriptor_count().map_or_else(|| unmet("the server's descriptors cannot be read"), Ok)
}

const NO_SPINNING: Row = Row {
    id: "reaping/no-spinning",
    level: Should,
    tags: &[Lengthy, Since(2)],
    needs: &[Need::OwnServer],
    requirement: "The server uses under a quarter of a core while it waits: for a command that has \
                  closed its pipes, and after its calls are over.",
    why: "A loop that spins on EOF drains a laptop's battery for as long as the host is open.",
    fix: "Stop reading a pipe at EOF, and wait on events, not in a tight loop.",
    check: no_spinning,
};

fn no_spinning(lab: &mut Lab) -> Checked {
    let server = lab.find_server_process()?;
    let running = lab.start(Call::new([out(), LeaveStdio, Hold]).replacing_shell())?;
    comes_to_rest(&server, "while a command with closed pipes runs")?;
    running.let_end()?;
    let running =
        lab.start(Call::new([Step::job("job", []), Step::job("detached", [Setsid]), Hold]))?;
    if lab.tool().handle.iter().any(|handle| handle.holds_descendants) {
        running.tree().without_leader().go_on();
    }
    running.let_end()?;
    lab.end_all_probes();
    comes_to_rest(&server, "after its calls are over")
}

/// One quiet spell is enough, since a runtime may still be compiling or collecting at first.
fn comes_to_rest(server: &Process, when: &str) -> Checked {
    let demand =
        || server.demand().map_or_else(|| unmet("the server's use of time cannot be read"), Ok);
    let mut least = f64::MAX;
    for _ in 0..8 {
        let before = demand()?;
        let started = Instant::now();
        pause(timing::settle_time() * 2);
        least = least.min(demand()?.saturating_sub(before).div_duration_f64(started.elapsed()));
        if least < 0.25 {
            return Ok(());
        }
    }
    // On a busy machine, a server that polls spends long in the queue.
    let expected = format!("under 25% of a core {when}");
    Err(Basis::Lateness.breach(expected, format!("it wants {:.0}% or more", least * 100.0)))
}
