//! The `truncation` area: long output is cut to a bound, honestly, and at no other cost.

pub mod cost;
pub mod cut;
pub mod measure;

use shellproof_probe::Kept;

use super::prelude::*;

/// The contract's bound where no cap is known.
const UNKNOWN_CAP: usize = 4 << 20;
const SMALL_CAP: usize = 4096;
const MARKER: usize = 512;
/// Labels, a status line and an echo of the command, besides the marker.
const PROSE: usize = 2048;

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

fn within(outcome: &Outcome, stream: Stream, cap: usize) -> Checked {
    let expected = format!("at most {cap} bytes of {stream}, and a marker");
    let returned = outcome.longest(stream);
    require(
        returned <= cap + if outcome.is_exact(stream) { MARKER } else { PROSE },
        &expected,
        format!("{returned} bytes"),
    )
    .of_kind(Kind::TooLong)?;
    // The text half may escape or repeat the output, but must not be left uncut.
    let text = outcome.longest_text;
    require(text <= 3 * (cap + PROSE), expected, format!("{text} bytes of text"))
        .of_kind(Kind::TooLong)
}

/// Floods past the cap, and skips if that cuts nothing.
fn cut_flood(
    lab: &mut Lab,
    stream: Stream,
    pattern: Pattern,
    cap: Option<usize>,
) -> Checked<(Outcome, Kept)> {
    match flood(lab, stream, pattern, cap)? {
        (_, Kept { whole: true, .. }) => unmet(format!("{} bytes came back uncut", pattern.bytes)),
        cut => Ok(cut),
    }
}

/// For a row that needs a known cap.
fn known(cap: Option<usize>) -> Checked<usize> {
    cap.ok_or_else(|| undecided("no cap was arranged for this check"))
}

/// For a property that would try the same few megabytes again and again.
fn fewer_cases_if_large(lab: &mut Lab) {
    if lab.cap_control() != Control::PerCall {
        lab.fewer_cases(6);
    }
}
