//! A command inherits nothing from the server that it should not.

use crate::checks::prelude::*;
use crate::lab::ONE_AT_A_TIME;

pub const ROWS: &[Row] = &[
    NO_TERMINAL,
    NO_HOST_TERMINAL,
    GROUP_SIGNAL,
    DEFAULT_SIGNALS,
    NO_EXTRA_DESCRIPTORS,
    NO_HOST_DESCRIPTORS,
];

const NO_TERMINAL: Row = Row {
    id: "exec/no-terminal",
    level: Must,
    tags: &[],
    needs: &[Need::NoTerminal],
    requirement: "No standard stream is a terminal.",
    why: "On a terminal, programs start pagers, prompt and print escape codes.",
    fix: "Use pipes, not a pseudo-terminal.",
    check: no_terminal,
};

fn no_terminal(lab: &mut Lab) -> Checked {
    let leader = lab.run(Call::new([]))?.leader;
    require(
        leader.facts.terminals.is_empty(),
        "no terminal",
        format!("a terminal on {}", leader.facts.terminals.join(", ")),
    )
}

const NO_HOST_TERMINAL: Row = Row {
    id: "exec/no-host-terminal",
    level: Should,
    tags: &[],
    needs: &[Need::Posix, Need::OwnServer, Need::Terminal, Need::NoTerminal],
    requirement: "`/dev/tty` cannot be opened, even when the server has a controlling terminal.",
    why: "sudo, ssh and git prompt on `/dev/tty`, straight into the host's own screen.",
    fix: "Start each command in a new session.",
    check: no_host_terminal,
};

fn no_host_terminal(lab: &mut Lab) -> Checked {
    let leader = lab.run(Call::new([]))?.leader;
    require(!leader.facts.opens_tty, "its /dev/tty cannot be opened", "it opened")
}

const GROUP_SIGNAL: Row = Row {
    id: "exec/group-signal",
    level: Should,
    tags: &[],
    needs: &[Need::Posix, Need::OwnServer],
    requirement: "`kill 0` in a command reaches neither the server nor another call.",
    why: "`trap 'kill 0' EXIT` is a common line in scripts.",
    fix: "Start each command in a new session or process group.",
    check: group_signal,
};

fn group_signal(lab: &mut Lab) -> Checked {
    let other = lab.start(Call::new([Hold, out()]))?;
    let killer = Call::new([Ignore(SIGTERM), Hold, KillGroup]).replacing_shell();
    // In a server that takes one call at a time, `start_beside` would let it go on unexamined.
    let sent = lab.send(killer)?;
    let beside = sent.await_start(timing::promptly() + timing::overtime())?;
    if beside.is_none() {
        other.tree().go_on();
        lab.note(ONE_AT_A_TIME);
    }
    let killer = sent.started()?;
    if !lab.own_server()?.owns_group_of(&killer.leader) {
        return unmet("the command runs in a process group that shellproof did not start");
    }
    killer.leader.go_on(0);
    killer.finish()?;
    if beside.is_some() {
        other.leader.alone().alive_after(timing::settle_time(), "`kill 0` in another call")?;
    }
    other.leader.go_on(0);
    other.finish()?;
    pause(timing::settle_time());
    lab.carries_on("`kill 0` in a command")
}

const DEFAULT_SIGNALS: Row = Row {
    id: "exec/default-signals",
    level: Should,
    tags: &[],
    needs: &[Need::Posix],
    requirement: "The command starts with none of signals 1 to 31 blocked or ignored.",
    why: "With SIGPIPE ignored `yes | head` prints errors, and with SIGTERM blocked nothing \
          ends gracefully.",
    fix: "Reset the signal mask and all dispositions in the child.",
    check: default_signals,
};

fn default_signals(lab: &mut Lab) -> Checked {
    let leader = lab.run(Call::new([]).replacing_shell())?.leader;
    let described = |signals: &[i32], how| -> Vec<String> {
        signals.iter().map(|signal| format!("{} {how}", signal_name(*signal))).collect()
    };
    let blocked = described(&leader.facts.blocked_signals, "blocked");
    let disturbed = [blocked, described(&leader.facts.ignored_signals, "ignored")].concat();
    require(disturbed.is_empty(), "default signals", disturbed.join(", "))
}

const NO_EXTRA_DESCRIPTORS: Row = Row {
    id: "exec/no-extra-descriptors",
    level: Should,
    tags: &[],
    needs: &[Need::Posix],
    requirement: "The command inherits only descriptors 0, 1 and 2.",
    why: "A leaked pipe keeps another call, or the host, from ever seeing EOF.",
    fix: "Open every descriptor with close-on-exec.",
    check: no_extra_descriptors,
};

fn no_extra_descriptors(lab: &mut Lab) -> Checked {
    let leader = lab.run(Call::new([]))?.leader;
    let extra = &leader.facts.extra_descriptors;
    require(extra.is_empty(), "only 0, 1 and 2", format!("also {}", quote(&extra.join(", "))))
}

const NO_HOST_DESCRIPTORS: Row = Row {
    id: "exec/no-host-descriptors",
    level: Should,
    tags: &[Since(2)],
    needs: &[Need::Posix, Need::OwnServer],
    requirement: "A descriptor that the host leaked to the server does not reach commands.",
    why: "It may be a lock, a socket or another server's pipe, and a daemon would hold it for ever.",
    fix: "At start, set close-on-exec on every inherited descriptor above 2.",
    check: no_host_descriptors,
};

fn no_host_descriptors(lab: &mut Lab) -> Checked {
    let stray = lab.switch_to_a_stray_descriptor();
    let leader = lab.run(Call::new([]))?.leader;
    let is_inherited = leader.facts.extra_descriptors.contains(&format!("{stray} (/dev/null)"));
    require(!is_inherited, format!("the host's descriptor {stray} is closed"), "it is open")
}
