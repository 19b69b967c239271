//! The `truncation` area: long output is cut to a bound, honestly, and at no other cost.

pub mod cost;
pub mod cut;

use shellproof_probe::Kept;

use super::prelude::*;

/// The contract's bound where no cap is known.
const UNKNOWN_CAP: usize = 4 << 20;
const SMALL_CAP: usize = 4096;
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
