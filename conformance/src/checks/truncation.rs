//! The `truncation` area: long output is cut to a bound, honestly, and at no other cost.

use shellproof_probe::Kept;

use super::prelude::*;

/// The contract's bound where no cap is known.
const UNKNOWN_CAP: usize = 4 << 20;
const SMALL_CAP: usize = 4096;
const MARKER: usize = 512;
/// Labels, a status line and an echo of the command, besides the marker.
const PROSE: usize = 2048;

pub const ROWS: &[Row] = &[
    BOUNDED,
    REPORTED,
    BOUNDARY,
    FAITHFUL,
    COUNTS_BYTES,
    WHOLE_CHARACTERS,
    KEEPS_DRAINING,
    KEEPS_TAIL,
    STDERR_SURVIVES,
    FLAT_MEMORY,
    LIMITS,
];

const BOUNDED: Row = Row {
    id: "truncation/bounded",
    level: Must,
    tags: &[Heavy, OneReply],
    needs: &[Need::CapIfAny(64 << 10)],
    requirement: "32 MiB on stdout, and on stderr, yields at most the cap plus a marker (4 MiB \
                  where no cap is known).",
    why: "One `cat` of a large file overflows the model's context, or the host's message limit.",
    fix: "Keep a fixed number of bytes of each stream.",
    check: bounded,
};

fn bounded(lab: &mut Lab) -> Checked {
    let cap = lab.cap();
    Stream::BOTH.into_iter().try_for_each(|stream| {
        let call = Call::new([Deluge(stream, Pattern::ascii(1 << 20), 32)]).cap(cap);
        let bound = cap.unwrap_or(UNKNOWN_CAP);
        let outcome = lab
            .run(call)
            .map_err(|stop| stop.expecting(format!("at most {bound} bytes of {stream}")))?;
        within(&outcome, stream, bound)
    })
}

fn within(outcome: &Outcome, stream: Stream, cap: usize) -> Checked {
    let expected = format!("at most {cap} bytes of {stream}, and a marker");
    let returned = outcome.longest(stream);
    require(
        returned <= cap + if outcome.is_exact(stream) { MARKER } else { PROSE },
        &expected,
        format!("{returned} bytes"),
    )?;
    // The text half may escape or repeat the output, but must not be left uncut.
    let text = outcome.longest_text;
    require(text <= 3 * (cap + PROSE), expected, format!("{text} bytes of text"))
}

fn flood(
    lab: &mut Lab,
    stream: Stream,
    pattern: Pattern,
    cap: Option<usize>,
) -> Checked<(Outcome, Kept)> {
    let outcome = lab.run(Call::new([Flood(stream, pattern)]).cap(cap))?.outcome;
    let kept = pattern.kept_in(&outcome.output(stream));
    Ok((outcome, kept))
}

/// Enough to be cut, and little enough that a server with no cap can still return it.
fn over(cap: Option<usize>, excess: usize) -> usize {
    cap.map_or(UNKNOWN_CAP + excess, |cap| cap + cap.min(64 << 10) + excess)
}

/// Floods past the cap, and skips if that cuts nothing.
fn cut(
    lab: &mut Lab,
    stream: Stream,
    pattern: Pattern,
    cap: Option<usize>,
) -> Checked<(Outcome, Kept)> {
    match flood(lab, stream, pattern, cap)? {
        (_, Kept { whole: true, .. }) => skip(format!("{} bytes came back uncut", pattern.bytes)),
        cut => Ok(cut),
    }
}

/// For a row that needs a known cap.
fn known(cap: Option<usize>) -> Checked<usize> {
    cap.ok_or_else(|| undecided("no cap was arranged for this check"))
}

/// Writes `text` so that one read spans the cap. Where a read happens to end would otherwise
/// decide the verdict on a server that cuts chunk by chunk.
fn across(stream: Stream, cap: usize, text: String) -> Step {
    let offsets =
        [cap.saturating_sub(1000), cap + 3000].map(|offset| text.floor_char_boundary(offset));
    Pieces(stream, text, offsets.into(), timing::moment())
}

/// For a property that would try the same few megabytes again and again.
fn fewer_cases_if_large(lab: &mut Lab) {
    if lab.cap_control() != Control::PerCall {
        lab.fewer_cases(6);
    }
}

const REPORTED: Row = Row {
    id: "truncation/reported",
    level: Must,
    tags: &[Heavy, OneReply],
    needs: &[Need::CapIfAny(SMALL_CAP), Need::NoScreen],
    requirement: "A cut is flagged or marked, for the right stream where flags are per stream.",
    why: "A model takes silently cut output for the whole of it.",
    fix: "Set a flag for the stream, and put a marker where the bytes are missing.",
    check: reported,
};

fn reported(lab: &mut Lab) -> Checked {
    let cap = lab.cap();
    Stream::BOTH.into_iter().try_for_each(|stream| {
        let (outcome, kept) = cut(lab, stream, Pattern::ascii(over(cap, PROSE)), cap)?;
        require(
            outcome.admits_cut(stream),
            format!("the cut of {stream} is flagged or marked"),
            format!(
                "{kept}, and no word of a cut (if there is one, give `cut_wording` in an adapter)"
            ),
        )?;
        let other = stream.other();
        require(
            outcome.own_cut_flag(other) != Some(true),
            format!("no flag for the empty {other}"),
            "it is flagged",
        )
    })
}

const BOUNDARY: Row = Row {
    id: "truncation/boundary",
    level: Must,
    tags: &[Heavy, Property, OneReply],
    needs: &[Need::KnownCap, Need::NoScreen],
    requirement: "Output up to the cap is whole and unflagged; one byte more is flagged.",
    why: "A flag that is off by one either cries wolf or hides a loss.",
    fix: "Flag a cut exactly when more bytes were written than the cap.",
    check: boundary,
};

fn boundary(lab: &mut Lab) -> Checked {
    fewer_cases_if_large(lab);
    // A measured cap is known for stdout alone.
    let is_declared =
        lab.cap_control() != Control::Nowhere || lab.tool().limits.default_cap.is_some();
    lab.for_all(
        (256..20_000usize, any::<bool>()),
        [(1024, false), (1024, true)],
        |lab, &(wanted, on_stderr)| {
            let cap = known(lab.switch_cap(wanted))?;
            let stream = Stream::BOTH[usize::from(on_stderr && is_declared)];
            let (outcome, kept) = flood(lab, stream, Pattern::ascii(cap), Some(cap))?;
            let flagged = outcome.admits_cut(stream);
            let observed = format!("{kept}, {}", if flagged { "flagged" } else { "not flagged" });
            require(
                kept.whole && !flagged,
                format!("{cap} bytes of {stream} whole and not flagged, at a cap of {cap}"),
                observed,
            )?;
            let (outcome, kept) = flood(lab, stream, Pattern::ascii(cap + 1), Some(cap))?;
            require(
                outcome.admits_cut(stream),
                format!("{} bytes of {stream} flagged, at a cap of {cap}", cap + 1),
                format!("{kept}, not flagged"),
            )
        },
    )
}

const FAITHFUL: Row = Row {
    id: "truncation/faithful",
    level: Must,
    tags: &[Heavy, Property, OneReply],
    needs: &[Need::NoScreen],
    requirement: "What is kept is a head, a tail or both of what was written.",
    why: "Output with silent holes in it, or none at all, is worse than a clean cut.",
    fix: "Keep the first bytes, the last bytes or both, and drop only the middle.",
    check: faithful,
};

fn faithful(lab: &mut Lab) -> Checked {
    fewer_cases_if_large(lab);
    lab.for_all(
        (1024..20_000usize, 0..200_000usize, any::<bool>()),
        [],
        |lab, &(wanted, excess, on_stderr)| {
            let cap = lab.switch_cap(wanted);
            let stream = Stream::BOTH[usize::from(on_stderr)];
            let (_, kept) = cut(lab, stream, Pattern::ascii(over(cap, excess)), cap)?;
            require(
                kept.head + kept.tail > 0 && !kept.stray,
                format!("a head or a tail of {stream}"),
                kept,
            )
        },
    )
}

const COUNTS_BYTES: Row = Row {
    id: "truncation/counts-bytes",
    level: Must,
    tags: &[Heavy, OneReply],
    needs: &[Need::KnownCap, Need::CapIfAny(SMALL_CAP), Need::NoScreen],
    requirement: "The cap counts the UTF-8 bytes returned, also for multi-byte text.",
    why: "A cap in characters lets through up to four times as many bytes.",
    fix: "Measure the encoded bytes, not the string's length.",
    check: counts_bytes,
};

fn counts_bytes(lab: &mut Lab) -> Checked {
    let cap = known(lab.cap())?;
    let kept = |lab: &mut Lab, stream, pattern: Pattern| -> Checked<Kept> {
        let outcome = lab.run(Call::new([across(stream, cap, pattern.text())]).cap(cap))?;
        Ok(pattern.kept_in(&outcome.output(stream)))
    };
    for stream in Stream::BOTH {
        // A measured cap is known for stdout alone.
        if stream == Stream::Stderr
            && kept(lab, stream, Pattern::ascii(cap + PROSE))?.at_least > cap
        {
            break;
        }
        // Over the cap in bytes and under it in characters, then over it in both.
        for bytes in [cap + cap / 4, cap * 2 + PROSE] {
            let kept = kept(lab, stream, Pattern::wide(bytes))?;
            let expected = format!("at most {cap} bytes of multi-byte text on {stream}");
            require(kept.at_least <= cap, expected, kept)?;
        }
    }
    Ok(())
}

const WHOLE_CHARACTERS: Row = Row {
    id: "truncation/whole-characters",
    level: Should,
    tags: &[Heavy, Property, OneReply],
    needs: &[Need::NoScreen],
    requirement: "A cut never splits a character.",
    why: "Half a character shows as garbage, or makes the reply invalid.",
    fix: "Move each end of the cut to a character boundary.",
    check: whole_characters,
};

fn whole_characters(lab: &mut Lab) -> Checked {
    fewer_cases_if_large(lab);
    let edges = (0..4).map(|step| (1024 + 3 * step, step, step));
    lab.for_all((1024..8192usize, 0..32usize, 0..32usize), edges, |lab, &(wanted, lead, excess)| {
        let cap = lab.switch_cap(wanted);
        let stream = Stream::BOTH[lead % 2];
        // The lead moves the characters against a cap that cannot itself be moved.
        let text = format!("{}{}", "-".repeat(lead), "€😀".repeat(over(cap, excess) / 7));
        let write = across(stream, cap.unwrap_or(UNKNOWN_CAP), text.clone() + &"-".repeat(excess));
        let outcome = lab.run(Call::new([write]).cap(cap))?;
        let output = outcome.output(stream);
        if output.len() >= text.len() || !output.contains('€') {
            return skip("the output came back uncut, or not at all");
        }
        // Inside long output, a broken character may come from a read's end: another row's matter.
        let inner = regex!("[€😀]\u{fffd}+[€😀]");
        let output =
            if text.len() > 32 << 10 { inner.replace_all(&output, "") } else { output.clone() };
        let broken = output.contains(char::REPLACEMENT_CHARACTER);
        require(!broken, "only whole characters", format!("U+FFFD where {stream} was cut"))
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
            Sleep(timing::glance()),
            Exit(7),
        ];
        let Ran { outcome, leader } = lab.run(Call::new(steps).cap(cap))?;
        require(
            leader.ended_by_itself(),
            format!("the command outlives the cap on {stream}"),
            format!("it did not: {}", outcome.status()),
        )?;
        require(outcome.has_status(7), "exit code 7", outcome.status())
    })
}

const KEEPS_TAIL: Row = Row {
    id: "truncation/keeps-tail",
    level: Should,
    tags: &[Heavy, OneReply],
    needs: &[Need::CapIfAny(SMALL_CAP), Need::NoScreen],
    requirement: "The last line survives the cut.",
    why: "The error and the summary come last.",
    fix: "Keep a ring buffer of the last bytes besides the head.",
    check: keeps_tail,
};

fn keeps_tail(lab: &mut Lab) -> Checked {
    let cap = lab.cap();
    Stream::BOTH.into_iter().try_for_each(|stream| {
        let (_, kept) = cut(lab, stream, Pattern::ascii(over(cap, 200_000) / 64 * 64), cap)?;
        require(kept.tail >= 64, format!("the last line of {stream}"), kept)
    })
}

const STDERR_SURVIVES: Row = Row {
    id: "truncation/stderr-survives",
    level: Should,
    tags: &[Heavy, OneReply],
    needs: &[Need::CapIfAny(SMALL_CAP), Need::NoTerminal],
    requirement: "A stdout flood does not evict a short stderr.",
    why: "The one line on stderr is the one that explains the failure.",
    fix: "Give each stream its own share of the cap.",
    check: stderr_survives,
};

fn stderr_survives(lab: &mut Lab) -> Checked {
    let cap = lab.cap();
    // More than any buffer holds, so that a server which stops reading is always seen to.
    let flood = Flood(Stream::Stdout, Pattern::ascii(over(cap, 1 << 20)));
    // Before the flood and after it, since a shared buffer loses one or the other.
    [[flood.clone(), err()], [err(), flood]].into_iter().try_for_each(|steps| {
        let outcome = lab.run(Call::new(steps).cap(cap))?;
        require(outcome.has(Stream::Stderr, ERR), format!("stderr {ERR:?}"), outcome)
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
        server.peak_memory().map_or_else(|| skip("the server's memory cannot be read"), Ok)?;
    let growth = || server.peak_memory().map(|peak| peak.saturating_sub(before));
    let halves = Stream::BOTH.map(|stream| Deluge(stream, Pattern::ascii(1 << 20), 128));
    let sent = lab.send(Call::new(halves).cap(cap))?;
    // No need to let a server that has already failed take a gigabyte.
    let is_over = || sent.has_answered() || growth().is_none_or(|growth| growth >= ALLOWED);
    poll(timing::patience() * 2, is_over);
    let growth = growth().ok_or_else(|| breach("the server survives the output", "it ended"))?;
    require(growth < ALLOWED, "growth under 64 MiB", format!("{} MiB or more", growth >> 20))?;
    sent.finish()?;
    sent.leader().map(drop).ok_or_else(|| undecided("the probe never ran"))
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
            return skip("no default cap or ceiling is declared");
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
