//! A cut takes no more than it must, and gives a true account of what it took.

use shellproof_probe::Kept;

use super::{SMALL_CAP, cut_flood, fewer_cases_if_large, known, over, within};
use crate::checks::prelude::*;

pub const ROWS: &[Row] = &[USES_CAP, GAP_MARKED];

const USES_CAP: Row = Row {
    id: "truncation/uses-cap",
    level: Should,
    tags: &[Heavy, Property, OneReply, Since(2)],
    needs: &[Need::KnownCap, Need::NoScreen],
    requirement: "A cut keeps more than half of the cap. Neither a tiny cap nor replacing invalid \
                  UTF-8 breaks it.",
    why: "The caller chose the cap by what it can afford to read.",
    fix: "Share the whole cap between head and tail, and measure the text after decoding it.",
    check: uses_cap,
};

fn uses_cap(lab: &mut Lab) -> Checked {
    fewer_cases_if_large(lab);
    lab.fewer_cases(2);
    // The cap, and how far past it the output goes, in percent.
    lab.for_all(
        (1024..20_000usize, 1..400usize),
        [(4096, 1), (4096, 400)],
        |lab, &(wanted, past)| {
            let cap = known(lab.switch_cap(wanted))?;
            keeps_half(lab, cap, cap.min(1 << 20) * past / 100 + 1)
        },
    )?;
    let cap = known(lab.switch_cap(SMALL_CAP))?;
    // A tail that begins where the head ends has hardly begun by then.
    unless_skipped(lab, |lab| keeps_half(lab, cap, 8))?;
    holds_for_invalid_text(lab, cap)?;
    holds_when_tiny(lab)
}

fn keeps_half(lab: &mut Lab, cap: usize, excess: usize) -> Checked {
    let (_, kept) = cut_flood(lab, Stream::Stdout, Pattern::ascii(cap + excess), Some(cap))?;
    if kept.head + kept.tail == 0 {
        return blocked(&["truncation/faithful"], "a flood brings back no output at all");
    }
    require(kept.head + kept.tail > cap / 2, format!("more than half of a cap of {cap}"), kept)
}

/// Below the length of a marker, the room that is left for output is negative.
fn holds_when_tiny(lab: &mut Lab) -> Checked {
    if lab.cap_control() != Control::PerCall {
        return Ok(());
    }
    [1, 7, 20].into_iter().try_for_each(|wanted| {
        let cap = known(lab.switch_cap(wanted))?;
        let flood = Flood(Stream::Stdout, Pattern::ascii(cap + 2 * SMALL_CAP));
        let Attempt { outcome, leader } = lab.attempt(Call::new([flood]).cap(cap))?;
        // A server may refuse such a cap, or raise it to a floor of its own.
        if leader.is_none() {
            return Ok(());
        }
        require(outcome.has_status(0), format!("exit code 0 at a cap of {cap}"), &outcome)
            .of_kind(Kind::WrongExit)?;
        within(&outcome, Stream::Stdout, cap.max(SMALL_CAP))
    })
}

fn holds_for_invalid_text(lab: &mut Lab, cap: usize) -> Checked {
    if cap > 256 << 10 || !lab.declares_a_cap_in_bytes() {
        return Ok(());
    }
    // Under the cap as written, and then over it too. Each is three times as long once replaced.
    let [under, over] = [cap * 3 / 4, cap * 2].map(|bytes| vec![0xff; bytes]);
    // For a cut that counts only the valid characters.
    let mixed = [0xff; 9].into_iter().chain([b'a'; 23]).cycle().take(cap * 2).collect();
    [under, over, mixed].into_iter().try_for_each(|bytes| {
        let steps = [out(), Bytes(Stream::Stdout, bytes)];
        let outcome = lab.run(Call::new(steps).cap(cap))?;
        let is_replaced = outcome.output(Stream::Stdout).contains(char::REPLACEMENT_CHARACTER);
        // That is a way of its own, and a third longer by design.
        let is_base64 = outcome.parts.everything().contains("////");
        if is_replaced && !is_base64 { within(&outcome, Stream::Stdout, cap) } else { Ok(()) }
    })
}

const GAP_MARKED: Row = Row {
    id: "truncation/gap-marked",
    level: Should,
    tags: &[Heavy, OneReply, Since(2)],
    needs: &[Need::CapIfAny(SMALL_CAP), Need::NoScreen],
    requirement: "A marker stands between a head and a tail, and a count of the bytes omitted or \
                  written is true.",
    why: "A head joined to a tail reads as one text, and a model sizes its next read by the count.",
    fix: "Count every byte as it is read, and say in the gap how many are missing.",
    check: gap_marked,
};

fn gap_marked(lab: &mut Lab) -> Checked {
    let cap = lab.cap();
    Stream::BOTH.into_iter().try_for_each(|stream| {
        let pattern = Pattern::ascii(over(cap, 50_000));
        let (outcome, kept) = cut_flood(lab, stream, pattern, cap)?;
        let output = outcome.output(stream);
        let gap = gap_in(&output, &pattern.text(), &kept);
        if let Some(gap) = gap {
            let is_marked = gap
                .contains(|it: char| !it.is_ascii_alphabetic() && !it.is_whitespace())
                || crate::lab::wording::cut().is_match(gap);
            require(
                is_marked,
                format!("a marker between the head and the tail of {stream}"),
                quote(gap),
            )?;
        }
        let omitted = pattern.bytes.saturating_sub(kept.head + kept.tail);
        // Which of these a count means is the server's choice.
        let truths =
            [omitted, pattern.bytes, kept.head + kept.tail, output.len(), cap.unwrap_or(omitted)];
        let in_gap =
            regex!(r"(?i)(\d[\d,]*) (?:more )?(?:bytes|char)").captures(gap.unwrap_or_default());
        let in_gap = in_gap.and_then(|found| found[1].replace(',', "").parse().ok());
        let field =
            outcome.parts.structured.as_ref().map(|fields| &fields[format!("{stream}_bytes")]);
        let in_field = field.and_then(Value::as_u64).map(|count| count as usize);
        in_gap.into_iter().chain(in_field).try_for_each(|count: usize| {
            // A marker's own length may be counted either way.
            let is_true =
                truths.iter().any(|truth| truth.abs_diff(count) <= gap.map_or(0, str::len) + 8);
            require(
                is_true,
                format!("a count of {omitted} omitted, or {} written", pattern.bytes),
                count,
            )
        })
    })
}

/// What stands between the head and the tail, if both were kept.
fn gap_in<'a>(output: &'a str, written: &str, kept: &Kept) -> Option<&'a str> {
    if kept.head == 0 || kept.tail == 0 {
        return None;
    }
    let (_, rest) = output.split_once(&written[..kept.head])?;
    Some(rest.split_once(&written[written.len() - kept.tail..])?.0)
}
