//! The stream carries what it should, and nothing else.

use crate::checks::prelude::*;

pub const CLEAN_STDOUT: Row = Row {
    id: "protocol/clean-stdout",
    level: Must,
    tags: &[EvenWithoutATool],
    needs: &[Need::Stdio],
    requirement: "The server's stdout carries JSON-RPC only, at start and around commands.",
    why: "One stray line on stdout makes many hosts drop the connection.",
    fix: "Log to stderr, and never let a command inherit the server's stdout.",
    check: clean_stdout,
};

fn clean_stdout(lab: &mut Lab) -> Checked {
    let codes = if lab.tool().runs_commands() { vec![0, 3] } else { Vec::new() };
    for code in codes {
        lab.run(Call::new([Stdout(format!("{OUT}\n")), Stderr(format!("{ERR}\n")), Exit(code)]))?;
    }
    nothing_but_json_rpc(lab)
}

pub fn nothing_but_json_rpc(lab: &mut Lab) -> Checked {
    // The reply to a later request shows that everything before it has been read.
    lab.server()?.tools()?;
    match lab.server()?.client().inbox.junk() {
        Some(line) => {
            Err(breach("only JSON-RPC on stdout", format!("the line {line:?}")).of_kind(Kind::Junk))
        }
        None => Ok(()),
    }
}

pub const SOCKET_STDIO: Row = Row {
    id: "protocol/socket-stdio",
    level: Must,
    tags: &[],
    needs: &[Need::Posix, Need::Stdio],
    requirement: "The server works when stdin and stdout are sockets, as Node hosts provide \
                  them.",
    why: "Node gives a child socket pairs, not pipes, and most hosts are written in Node.",
    fix: "Check the descriptor's type before treating it as a pipe, and do not reopen \
          `/dev/stdin`.",
    check: socket_stdio,
};

fn socket_stdio(lab: &mut Lab) -> Checked {
    // First on pipes, so that a failure on sockets is known to come from the sockets.
    lab.server()?;
    lab.switch_to_sockets();
    if let Err(stop) = lab.server() {
        // It may have met a lock that another launch holds.
        return Err(Basis::Lateness
            .breach("the server opens on sockets", stop)
            .of_kind(Kind::ServerDied));
    }
    lab.still_works("opening on sockets")
}

pub const NO_LATE_PROGRESS: Row = Row {
    id: "protocol/no-late-progress",
    level: Should,
    tags: &[Lengthy],
    needs: &[],
    requirement: "No progress arrives for a request after its result.",
    why: "A message for a finished request makes some hosts restart the server.",
    fix: "Stop the progress timer before sending the result.",
    check: no_late_progress,
};

fn no_late_progress(lab: &mut Lab) -> Checked {
    let running = lab.start(Call::new([out(), Hold]).with_progress())?;
    pause(timing::short_timeout() + timing::settle_time());
    running.leader.go_on(0);
    running.finish()?;
    let inbox = lab.server()?.client().inbox.clone();
    let late =
        lab.notifier().within(timing::promptly(), || inbox.saw_late_progress().then_some(()));
    require(late.is_none(), "no progress after the result", "a progress notification")
}
