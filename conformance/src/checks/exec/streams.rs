//! A command's standard streams behave as a shell's would.

use super::output::OUTPUT_ROWS;
use crate::base::os::{self, Process};
use crate::checks::prelude::*;

pub const ROWS: &[Row] = &[STREAMS_APART, NO_DEADLOCK, BACKLOG, BLOCKING_STREAMS, STREAM_PATHS];

const STREAMS_APART: Row = Row {
    id: "exec/streams-apart",
    level: Should,
    tags: &[BothRoutes],
    needs: &[Need::NoTerminal],
    requirement: "stdout and stderr can be told apart, or one text holds both in the order written.",
    why: "A model that cannot tell where a warning belongs is misled by it.",
    fix: "Return two fields, label each stream, or give the command one pipe for both.",
    check: streams_apart,
};

fn streams_apart(lab: &mut Lab) -> Checked {
    let both = lab.run(Call::new([out(), err()]))?;
    let placed = Vec::from_iter(Stream::BOTH.into_iter().filter(|it| both.has_own_place(*it)));
    let has = |stream: Stream, of: Stream| both.has(stream, [OUT, ERR][of as usize]);
    let are_apart = placed.iter().all(|it| has(*it, *it) && !has(*it, it.other()));
    require(are_apart, "each stream in its own place", &both).of_kind(Kind::Misplaced)?;
    has_both_streams(&both, "both streams")?;
    if !placed.is_empty() {
        return Ok(());
    }
    let text = both.output(Stream::Stdout);
    let run_together = regex!("zqOUTzqzqERRzq|zqERRzqzqOUTzq").is_match(&text);
    let swapped = regex!(r"(?i)stderr\W*zqOUTzq").is_match(&text)
        && regex!(r"(?i)stdout\W*zqERRzq").is_match(&text);
    require(!swapped, "each stream under its own label", &both).of_kind(Kind::Misplaced)?;
    // Whatever the labels are, the same text must look different on the other stream.
    let shape = |outcome: &Outcome| {
        let blocks: Vec<&Value> = outcome.parts.blocks.iter().map(|(block, _)| block).collect();
        regex!(r"[0-9.\s]+|\\+n")
            .replace_all(&format!("{blocks:?} {}", outcome.parts.everything()), "")
            .into_owned()
    };
    let on_stdout = lab.run(Call::new([out()]))?;
    let on_stderr = lab.run(Call::new([Stderr(OUT.into())]))?;
    if !run_together && shape(&on_stdout) != shape(&on_stderr) { Ok(()) } else { keeps_order(lab) }
}

fn keeps_order(lab: &mut Lab) -> Checked {
    let lines = ["zqFIRST", "zqSECOND", "zqTHIRD", "zqFOURTH"];
    let write = |(line, stream): (&&str, Stream)| {
        [Bytes(stream, format!("{line}\n").into()), Sleep(timing::short_pause() * 2)]
    };
    let outcome = lab.run(Call::new(lines.iter().zip(Stream::BOTH.repeat(2)).flat_map(write)))?;
    let text = outcome.output(Stream::Stdout);
    if lines.map(|line| text.find(line)).is_sorted() {
        return Ok(());
    }
    // On a busy machine, a server with two pipes may find both of them filled.
    let expected = "a label for each stream, or their lines in the order written";
    Err(Basis::Lateness.breach(expected, &outcome).of_kind(Kind::Reordered))
}

const NO_DEADLOCK: Row = Row {
    id: "exec/no-deadlock",
    level: Must,
    tags: &[],
    needs: &[],
    requirement: "Filling stderr before writing stdout does not block.",
    why: "Compilers write more to stderr than a pipe holds.",
    fix: "Read both pipes at the same time.",
    check: no_deadlock,
};

fn no_deadlock(lab: &mut Lab) -> Checked {
    let call = Call::new([Flood(Stream::Stderr, Pattern::ascii(512 << 10)), out(), Exit(5)]);
    let Ran { outcome, leader } = lab.run(call)?;
    // Ending a command at the cap is no deadlock, and has a row of its own.
    let got_through = leader.ended_by_itself() || outcome.admits_cut(Stream::Stderr);
    require(got_through && !outcome.timed_out, "the command is not blocked", outcome)
}

const BACKLOG: Row = Row {
    id: "exec/backlog",
    level: Should,
    tags: &[OneReply, Since(2)],
    needs: &[Need::Posix, Need::OwnServer, Need::CapIfAny(256 << 10), Need::NoScreen],
    requirement: "What a command leaves in its pipe arrives, also when it has written and exited \
                  while the server was paused.",
    why: "A busy server hears of the exit first, and a pipe may hold up to 1 MiB by then.",
    fix: "After the exit, read until the pipe is empty, and not only once.",
    check: backlog,
};

fn backlog(lab: &mut Lab) -> Checked {
    let server = lab.find_server_process()?;
    let paused = arrives_to_its_end(lab, Some(&server));
    unless_also(lab, paused, OUTPUT_ROWS, |lab| arrives_to_its_end(lab, None))
}

fn arrives_to_its_end(lab: &mut Lab, to_pause: Option<&Process>) -> Checked {
    let bulk = lab.cap().unwrap_or(usize::MAX).min(256 << 10) * 3 / 4;
    // At a rest after the writes, the control gives the server time to read them.
    let rest = if to_pause.is_some() { Duration::ZERO } else { timing::settle_time() };
    let steps = [WidenPipe, Hold, Flood(Stream::Stdout, Pattern::ascii(bulk)), out(), Sleep(rest)];
    let running = lab.start(Call::new(steps).cap(lab.cap()).replacing_shell())?;
    if let Some(server) = to_pause {
        server.signal(SIGSTOP);
    }
    running.leader.go_on(0);
    if let Some(server) = to_pause {
        // On a socket or a terminal it may be blocked until the server reads again.
        running.leader.ends_within(timing::settle_time());
        pause(timing::short_pause());
        server.signal(SIGCONT);
    }
    let outcome = running.finish()?;
    let arrives = outcome.has(Stream::Stdout, OUT) || outcome.admits_cut(Stream::Stdout);
    require(arrives, format!("the last bytes, after {bulk} more"), outcome)
        .of_kind(Kind::WrongOutput)
}

const BLOCKING_STREAMS: Row = Row {
    id: "exec/blocking-streams",
    level: Must,
    tags: &[Since(2)],
    needs: &[Need::Posix],
    requirement: "stdout and stderr block when they are full, and a given stdin when it is empty.",
    why: "Most programs take EAGAIN for an error, and die in the middle of their output.",
    fix: "Set O_NONBLOCK on your own end of each pipe alone; `pipe2` sets it on both.",
    check: blocking_streams,
};

fn blocking_streams(lab: &mut Lab) -> Checked {
    // After a rest, since the server may set the flag once the command has started.
    let mut call = Call::new([Hold, out(), err(), Hold]);
    if lab.tool().arguments.stdin.is_some() {
        call = Call::new([Hold, out(), err(), ReadStdin, Hold]).stdin("zq");
    }
    let running = lab.start(call)?;
    running.leader.go_on(0);
    lab.notifier().holds_within(timing::timeout_grace(), || running.leader.rests() > 1);
    let streams = running.leader.nonblocking_streams();
    require(
        streams.is_empty(),
        "streams that block",
        format!("O_NONBLOCK on {}", streams.join(", ")),
    )?;
    running.let_end()
}

const STREAM_PATHS: Row = Row {
    id: "exec/stream-paths",
    level: Should,
    tags: &[Since(2)],
    needs: &[Need::Posix],
    requirement: "`/dev/stdout` and `/dev/stderr` can be opened and written.",
    why: "`echo oops >/dev/stderr` fails on a socket, and on a file it wipes what came before.",
    fix: "Give the command pipes. Node's `stdio: 'pipe'` makes sockets.",
    check: stream_paths,
};

fn stream_paths(lab: &mut Lab) -> Checked {
    let lines = ["zqBEFORE\n", "zqBY-PATH\n", "zqAFTER\n"];
    let [before, by_path, after] = lines.map(String::from);
    Stream::BOTH.into_iter().try_for_each(|stream| {
        let has_all = |outcome: &Outcome| lines.iter().all(|line| outcome.has(stream, line));
        let write = |text: &str| Bytes(stream, text.into());
        if !has_all(&lab.run(Call::new([write(&lines.concat())]))?.outcome) {
            return blocked(OUTPUT_ROWS, format!("{stream} does not come back"));
        }
        let steps = [write(&before), ByPath(stream, by_path.clone()), write(&after)];
        let outcome = lab.run(Call::new(steps))?;
        if outcome.has(stream, os::NO_SUCH_FILE) {
            return unmet(format!("there is no /dev/{stream} where the commands run"));
        }
        let expected = format!("three lines, the second written to /dev/{stream}");
        require(has_all(&outcome), expected, outcome)
    })
}
