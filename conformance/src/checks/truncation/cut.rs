//! Where a cut falls, what it keeps, and that it is owned up to.

use shellproof_probe::Kept;

use super::{PROSE, SMALL_CAP, UNKNOWN_CAP, cut_flood, fewer_cases_if_large, flood, known, over};
use crate::checks::prelude::*;

pub const ROWS: &[Row] =
    &[REPORTED, BOUNDARY, FAITHFUL, COUNTS_BYTES, WHOLE_CHARACTERS, KEEPS_TAIL, STDERR_SURVIVES];

/// Writes `text` so that one read spans the cap. Where a read happens to end would otherwise
/// decide the verdict on a server that cuts chunk by chunk.
pub fn across(stream: Stream, cap: usize, text: String) -> Step {
    let offsets =
        [cap.saturating_sub(1000), cap + 3000].map(|offset| text.floor_char_boundary(offset));
    Pieces(stream, text, offsets.into(), timing::settle_time())
}

const REPORTED: Row = Row {
    id: "truncation/reported",
    level: Must,
    tags: &[Heavy, Property, OneReply],
    needs: &[Need::CapIfAny(SMALL_CAP), Need::NoScreen],
    requirement: "A cut is flagged or marked, for the right stream where flags are per stream, \
                  also far below the declared cap.",
    why: "A model takes silently cut output for the whole of it.",
    fix: "Set a flag for the stream, and put a marker where the bytes are missing.",
    check: reported,
};

fn reported(lab: &mut Lab) -> Checked {
    let at_the_cap = reported_at_the_cap(lab);
    if matches!(at_the_cap, Ok(()) | Err(Stop::Skip(..) | Stop::Blocked(_))) {
        reported_below_the_cap(lab)?;
    }
    at_the_cap
}

fn reported_at_the_cap(lab: &mut Lab) -> Checked {
    let cap = lab.cap();
    Stream::BOTH.into_iter().try_for_each(|stream| {
        let (outcome, kept) = cut_flood(lab, stream, Pattern::ascii(over(cap, PROSE)), cap)?;
        require(
            outcome.admits_cut(stream),
            format!("the cut of {stream} is flagged or marked"),
            format!(
                "{kept}, and no word of a cut (if there is one, give `cut_wording` in an adapter)"
            ),
        )
        .of_kind(Kind::SilentCut)?;
        let other = stream.other();
        require(
            outcome.own_cut_flag(other) != Some(true),
            format!("no flag for the empty {other}"),
            "it is flagged",
        )
        .of_kind(Kind::FalseCut)
    })
}

/// A second limit that nobody declared: on bytes, on lines, or on the length of a line.
fn reported_below_the_cap(lab: &mut Lab) -> Checked {
    lab.switch_cap(256 << 10);
    also_for_commands(lab, &[Kind::SilentCut], |it| {
        it.ending == Ending::Success && !it.output.is_short()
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
    let is_declared = lab.declares_its_cap();
    lab.for_all(
        (256..20_000usize, any::<bool>()),
        [(1024, false), (1024, true)],
        |lab, &(wanted, on_stderr)| {
            let cap = known(lab.switch_cap(wanted))?;
            let stream = Stream::BOTH[usize::from(on_stderr && is_declared)];
            let (outcome, kept) = flood(lab, stream, Pattern::ascii(cap), Some(cap))?;
            let kept_whole = kept.whole;
            let flagged = outcome.admits_cut(stream);
            let observed = format!("{kept}, {}", if flagged { "flagged" } else { "not flagged" });
            require(
                kept.whole && !flagged,
                format!("{cap} bytes of {stream} whole and not flagged, at a cap of {cap}"),
                observed,
            )
            .of_kinds(kinds_where([(kept_whole, Kind::FalseCut)]))?;
            let (outcome, kept) = flood(lab, stream, Pattern::ascii(cap + 1), Some(cap))?;
            require(
                outcome.admits_cut(stream),
                format!("{} bytes of {stream} flagged, at a cap of {cap}", cap + 1),
                format!("{kept}, not flagged"),
            )
            .of_kind(Kind::SilentCut)
        },
    )
}

const FAITHFUL: Row = Row {
    id: "truncation/faithful",
    level: Must,
    tags: &[Heavy, Property, OneReply],
    needs: &[Need::CapIfAny(SMALL_CAP), Need::NoScreen],
    requirement: "What is kept is a head, a tail or both of what was written, and never nothing, \
                  also of one long line.",
    why: "Output with silent holes in it, or none at all, is worse than a clean cut.",
    fix: "Keep the first bytes, the last bytes or both, and drop only the middle.",
    check: faithful,
};

fn faithful(lab: &mut Lab) -> Checked {
    let cap = lab.cap();
    Stream::BOTH.into_iter().try_for_each(|stream| {
        let (_, kept) = cut_flood(lab, stream, Pattern::ascii(over(cap, 100_000)), cap)?;
        let is_faithful = kept.head + kept.tail > 0 && !kept.stray;
        require(is_faithful, format!("a head or a tail of {stream}"), kept)
            .of_kind(Kind::WrongOutput)
    })?;
    also_for_commands(lab, &[Kind::Emptied, Kind::Holed, Kind::Repeated], |it| {
        matches!(it.ending, Ending::Success | Ending::Code) && !it.output.is_short()
    })
}

const COUNTS_BYTES: Row = Row {
    id: "truncation/counts-bytes",
    level: Must,
    tags: &[Heavy, OneReply],
    needs: &[Need::KnownCap, Need::CapIfAny(SMALL_CAP), Need::NoScreen],
    requirement: "A cap that is declared in bytes counts the UTF-8 bytes returned, also for \
                  multi-byte text. Any other cap lets through no more characters than its number.",
    why: "A caller who asks for so many bytes may otherwise get four times as many.",
    fix: "Measure the encoded bytes, not the string's length, or say that the cap counts characters.",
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
            let (unit, length) = if lab.declares_a_cap_in_bytes() {
                ("bytes", kept.at_least)
            } else {
                ("characters", kept.characters)
            };
            let expected = format!("at most {cap} {unit} of multi-byte text on {stream}");
            require(length <= cap, expected, kept).of_kind(Kind::TooLong)?;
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
        if output.len() >= text.len() {
            return unmet("the output came back uncut");
        }
        if !output.contains('€') {
            return blocked(
                &["truncation/faithful", "exec/split-character"],
                "none of it came back",
            );
        }
        // Inside long output, a broken character may come from a read's end: another row's matter.
        let inner = regex!("[€😀]\u{fffd}+[€😀]");
        let output =
            if text.len() > 32 << 10 { inner.replace_all(&output, "") } else { output.clone() };
        let broken = output.contains(char::REPLACEMENT_CHARACTER);
        require(!broken, "only whole characters", format!("U+FFFD where {stream} was cut"))
            .of_kind(Kind::Garbled)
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
        let (_, kept) = cut_flood(lab, stream, Pattern::ascii(over(cap, 200_000) / 64 * 64), cap)?;
        require(kept.tail >= 64, format!("the last line of {stream}"), kept)
            .of_kind(Kind::WrongOutput)
    })?;
    if cap.is_none() {
        return Ok(());
    }
    // More than a server would store, before it takes its tail from what it has stored.
    let steps = [Deluge(Stream::Stdout, Pattern::ascii(1 << 20), 40), out()];
    let outcome = lab.run(Call::new(steps).cap(cap));
    let outcome = outcome.map_err(|stop| stop.unless_failed(&["truncation/bounded"]))?;
    require(outcome.has(Stream::Stdout, OUT), "the last line after 40 MiB", outcome)
        .of_kind(Kind::WrongOutput)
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
            .of_kind(Kind::WrongOutput)
    })
}
