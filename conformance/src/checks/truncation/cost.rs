//! However much a command writes, the reply and the server stay bounded, and the command runs on.

use super::{SMALL_CAP, UNKNOWN_CAP, flood, over, within};
use crate::checks::prelude::*;

pub const ROWS: &[Row] = &[BOUNDED, KEEPS_DRAINING, FLAT_MEMORY, LIMITS];

const BOUNDED: Row = Row {
    id: "truncation/bounded",
    level: Must,
    tags: &[Heavy, BothRoutes],
    needs: &[Need::CapIfAny(64 << 10)],
    requirement: "32 MiB on stdout, and on stderr, and one line of 8 MiB, yield at most the cap plus a marker (4 MiB \
                  where no cap is known, and in each read of a job).",
    why: "One `cat` of a large file overflows the model's context, or the host's message limit.",
    fix: "Keep a fixed number of bytes of each stream.",
    check: bounded,
};

fn bounded(lab: &mut Lab) -> Checked {
    let cap = lab.cap();
    let lines = Pattern::ascii(1 << 20);
    let one_line = (Stream::Stdout, Pattern { one_line: true, ..lines }, 8);
    let cases = [(Stream::Stdout, lines, 32), (Stream::Stderr, lines, 32), one_line];
    cases.into_iter().try_for_each(|(stream, pattern, times)| {
        // A cap that was only measured may count lines.
        let holds = !lab.reads_by_handle() && (lab.declares_its_cap() || !pattern.one_line);
        let bound = cap.filter(|_| holds).unwrap_or(UNKNOWN_CAP);
        let outcome = lab
            .run(Call::new([Deluge(stream, pattern, times)]).cap(cap))
            .map_err(|stop| stop.expecting(format!("at most {bound} bytes of {stream}")))?;
        within(&outcome, stream, bound)
    })
}

const KEEPS_DRAINING: Row = Row {
    id: "truncation/keeps-draining",
    level: Must,
    tags: &[Heavy, OneReply],
    needs: &[Need::CapIfAny(SMALL_CAP)],
    requirement: "The command runs to its end and its status is reported.",
    why: "A build must not fail, or hang, because it was verbose.",
    fix: "Past the cap, go on reading and discard.",
    check: keeps_draining,
};

fn keeps_draining(lab: &mut Lab) -> Checked {
    let cap = lab.cap();
    Stream::BOTH.into_iter().try_for_each(|stream| {
        let steps = [
            StrictWrites,
            Flood(stream, Pattern::ascii(over(cap, 1 << 20))),
            Sleep(timing::short_pause()),
            Exit(7),
        ];
        let Ran { outcome, leader } = lab.run(Call::new(steps).cap(cap))?;
        require(
            leader.ended_by_itself(),
            format!("the command outlives the cap on {stream}"),
            format!("it did not: {}", outcome.status()),
        )
        .of_kind(Kind::EndedEarly)?;
        require(outcome.has_status(7), "exit code 7", outcome.status()).of_kind(Kind::WrongExit)
    })
}

const FLAT_MEMORY: Row = Row {
    id: "truncation/flat-memory",
    level: Should,
    tags: &[Heavy, OneReply],
    needs: &[Need::OwnServer, Need::CapIfAny(64 << 10)],
    requirement: "256 MiB of output grows the server's peak memory by under 64 MiB.",
    why: "A server that cuts only at the end can be killed for memory by one command.",
    fix: "Drop the excess as it is read.",
    check: flat_memory,
};

fn flat_memory(lab: &mut Lab) -> Checked {
    const ALLOWED: u64 = 64 << 20;
    let cap = lab.cap();
    let server = lab.find_server_process()?;
    let before =
        server.peak_memory().map_or_else(|| unmet("the server's memory cannot be read"), Ok)?;
    let growth = || server.peak_memory().map(|peak| peak.saturating_sub(before));
    let halves = Stream::BOTH.map(|stream| Deluge(stream, Pattern::ascii(1 << 20), 128));
    let sent = lab.send(Call::new(halves).cap(cap))?;
    // No need to let a server that has already failed take a gigabyte.
    let is_over = || sent.has_answered() || growth().is_none_or(|growth| growth >= ALLOWED);
    poll(timing::patience() * 2, is_over);
    let growth = growth().ok_or_else(|| breach("the server survives the output", "it ended"))?;
    require(growth < ALLOWED, "growth under 64 MiB", format!("{} MiB or more", growth >> 20))?;
    Attempt { outcome: sent.finish()?, leader: sent.leader() }.taken_for_granted().map(drop)
}

const LIMITS: Row = Row {
    id: "truncation/limits",
    level: Must,
    tags: &[Heavy, OneReply],
    needs: &[Need::NoScreen],
    requirement: "The declared default cap and hard ceiling hold.",
    why: "Callers size their requests by what the tool declares.",
    fix: "Apply the default when no cap is given, and clamp a larger one to the ceiling.",
    check: limits,
};

fn limits(lab: &mut Lab) -> Checked {
    let limits = lab.tool().limits.clone();
    // Where the only cap is a launch setting, that setting is the declaration.
    let default = if lab.cap_control() == Control::AtLaunch {
        lab.switch_cap(100_000)
    } else {
        limits.default_cap.filter(|_| !lab.target().mentions("max_output_bytes"))
    };
    let ceiling =
        limits.max_cap.filter(|most| lab.tool().arguments.cap.is_some() && *most <= UNKNOWN_CAP);
    if default.is_none() && ceiling.is_none() {
        // Beside an argument, a launch setting may be the default or the ceiling. Either bounds
        // a call that gives no cap.
        let Some(cap) = lab.switch_launch_cap(SMALL_CAP) else {
            return unmet("no default cap or ceiling is declared");
        };
        let (outcome, _) = flood(lab, Stream::Stdout, Pattern::ascii(cap * 4), None)?;
        return within(&outcome, Stream::Stdout, cap);
    }
    // Each limit, what to ask for, and whether a refusal is a way of keeping to it.
    let trials = [
        (default, None, false),
        (ceiling, ceiling, false),
        (ceiling, ceiling.map(|most| most * 4), true),
    ];
    for (limit, asked, may_refuse) in
        trials.into_iter().filter_map(|(limit, asked, may)| Some((limit?, asked, may)))
    {
        let Attempt { outcome, leader } =
            lab.attempt(Call::new([Flood(Stream::Stdout, Pattern::ascii(limit * 2))]).cap(asked))?;
        if may_refuse && leader.is_none() && !outcome.reads_as_success {
            continue;
        }
        within(&outcome, Stream::Stdout, limit)?;
        let (_, kept) = flood(lab, Stream::Stdout, Pattern::ascii(limit), asked)?;
        require(kept.whole, format!("{limit} bytes whole, at a declared limit of {limit}"), kept)?;
    }
    Ok(())
}
