//! The `protocol` rows about what a host may give the server at its launch.

use super::prelude::*;

pub const ROWS: &[Row] = &[STDERR_UNREAD, ODD_LAUNCH];

const STDERR_UNREAD: Row = Row {
    id: "protocol/stderr-unread",
    level: Should,
    tags: &[Since(2)],
    needs: &[Need::Stdio, Need::OwnServer],
    requirement: "Calls that total 256 KiB are answered although nobody reads the server's stderr.",
    why: "Some hosts make stderr a pipe and never read it, and a log then fills it within the hour.",
    fix: "Log through a bounded queue that drops lines, or do not log commands and their output.",
    check: stderr_unread,
};

fn stderr_unread(lab: &mut Lab) -> Checked {
    const CALLS: usize = 32;
    const BYTES: usize = (256 << 10) / CALLS;
    lab.run(Call::new([]))?;
    let unread = lab.own_server()?.ignore_stderr();
    // A server may log the command, or either stream. A terminal takes no long line.
    let mut padding = if lab.tool().terminal.is_some() { BYTES / 4 } else { BYTES };
    for number in 1..=CALLS {
        let floods = Stream::BOTH.map(|stream| Flood(stream, Pattern::ascii(BYTES)));
        let sent = lab.send(Call::new(floods).args(vec!["zqpadding".into(); padding / 10]))?;
        if !sent.answers_within(timing::promptly() + timing::overtime()) {
            drop(unread);
            if !sent.answers_within(timing::promptly()) {
                let observed = "a long call gets no reply, whether or not stderr is read";
                return Err(
                    Basis::Lateness.blocked(&["exec/shell-syntax", "exec/no-deadlock"], observed)
                );
            }
            return Err(Basis::Lateness.breach(
                format!("a reply to call {number} of {CALLS} while stderr is not read"),
                "it came only once stderr was read",
            ));
        }
        sent.finish()?;
        if sent.leader().is_none() {
            padding /= 4;
        }
    }
    Ok(())
}

const ODD_LAUNCH: Row = Row {
    id: "protocol/odd-launch",
    level: Should,
    tags: &[Since(2)],
    needs: &[Need::Posix, Need::OwnServer],
    requirement: "The server works with a variable in its environment that is not UTF-8.",
    why: "One Latin-1 path or prompt in the user's environment must not cost them the server.",
    fix: "Treat the environment as bytes, or leave out the variables that do not decode.",
    check: odd_launch,
};

fn odd_launch(lab: &mut Lab) -> Checked {
    let odd = crate::base::os::os_str;
    lab.switch_server_variable(odd(b"ZQ_LATIN_1"), odd(b"caf\xe9"));
    lab.switch_server_variable(odd(b"ZQ_CAF\xc9"), odd(b"1"));
    if let Err(stop) = lab.server() {
        // It may have met a lock that another launch holds.
        return Err(Basis::Lateness
            .breach("the server opens with Latin-1 in a variable", stop)
            .of_kind(Kind::ServerDied));
    }
    lab.still_works("a launch with Latin-1 in a variable")
}
