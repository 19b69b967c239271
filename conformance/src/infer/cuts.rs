//! Learns how a tool cuts long output.

use shellproof_probe::{Kept, Pattern, Step, Stream};

use super::fields;
use super::locate::{Replies, add_flags, raised_in};
use super::trial::try_out;
use crate::adapter::Mapping;
use crate::contract::{Checked, timing};
use crate::driver::Site;
use crate::lab::{Call, Lab};

/// The contract's bound where no cap is known. A cap above it is as good as none.
const LARGEST_CAP: usize = 4 << 20;

/// Where reads go on from the last reply, its limit is the size of a page, and loses nothing.
pub fn take_for_a_page(mapping: &mut Mapping) {
    forget_the_cap(mapping);
    let of_reads =
        mapping.handle.as_ref().and_then(|it| it.read.result.clone()).unwrap_or_default();
    let result = &mut mapping.result;
    result.truncated.take_if(|_| of_reads.truncated.is_none());
    result.stdout_truncated.take_if(|_| of_reads.stdout_truncated.is_none());
    let usual = of_reads.boilerplate.into_iter().filter(|it| !result.boilerplate.contains(it));
    result.boilerplate.extend(usual.collect::<Vec<_>>());
}

fn forget_the_cap(mapping: &mut Mapping) {
    mapping.arguments.cap = None;
    mapping.limits.default_cap = None;
    mapping.limits.min_cap = None;
    mapping.limits.max_cap = None;
}

/// Learns the cut flags, and where a cap lies that nobody declares. A cut that the server does
/// not admit is lost output, not a cap. `foreign` has the usual replies of a tool in another language.
pub fn study(site: &Site, mapping: &mut Mapping, foreign: Option<&Replies>) -> anyhow::Result<()> {
    let mut lab = Lab::new(site, mapping, &[])?;
    let flood = |lab: &mut Lab, stream, bytes, cap| -> Checked<Option<(Kept, bool)>> {
        let call = Call::new([Step::Flood(stream, Pattern::ascii(bytes))]).cap(cap);
        Ok(try_out(lab, call, timing::patience())?.map(|(outcome, _)| {
            let result = &mut lab.tool_mut().result;
            add_flags(result, &outcome.parts);
            let kept = Pattern::ascii(bytes).kept_in(&outcome.output(stream));
            let is_admitted = outcome.admits_cut(stream) || outcome.marked;
            let raised = foreign.filter(|_| !kept.whole && !is_admitted);
            let raised = raised.and_then(|usual| raised_in(&outcome.parts, usual));
            result.truncated = result.truncated.take().or(raised.clone());
            (kept, is_admitted || raised.is_some())
        }))
    };
    let cap = lab.switch_cap(4096);
    let size = cap.unwrap_or(LARGEST_CAP) + 1024;
    let flooded = flood(&mut lab, Stream::Stdout, size, cap)?;
    let may_be_another_unit = mapping.arguments.cap.is_some()
        && !fields::cap_is_in_bytes(&mapping.listing, &mapping.arguments);
    // The control: an argument that changes nothing is an ignored cap, and is judged as one.
    let has_an_effect = |lab: &mut Lab| -> Checked<bool> {
        let mut kept_at = |cap| {
            let cap = lab.switch_cap(cap);
            let flooded = flood(lab, Stream::Stdout, 3 << 20, cap)?;
            Checked::Ok(flooded.map(|(kept, _)| kept.head + kept.tail))
        };
        Ok(kept_at(1)? != kept_at(4096)?)
    };
    let is_whole = flooded.as_ref().is_some_and(|(kept, _)| kept.whole);
    if may_be_another_unit && is_whole && has_an_effect(&mut lab)? {
        // It counts lines or kilobytes, so it is left at its default.
        forget_the_cap(mapping);
        drop(lab);
        return study(site, mapping, foreign);
    }
    if let Some((kept, _)) = flooded.filter(|(kept, admitted)| !kept.whole && *admitted) {
        let kept = kept.head + kept.tail;
        flood(&mut lab, Stream::Stderr, size.min(kept * 2 + 8192), cap)?;
        // What a job keeps may depend on when it is read.
        if cap.is_none() && !mapping.hands_back() {
            let is_whole = |bytes| {
                Ok(flood(&mut lab, Stream::Stdout, bytes, None)?
                    .is_some_and(|(kept, _)| kept.whole))
            };
            mapping.limits.observed_cap = largest_whole(kept, size, is_whole)?;
        }
    }
    mapping.result = lab.tool().result.clone();
    Ok(())
}

/// Bisects, then asks again: a cap that moves with timing would make verdicts flaky.
fn largest_whole(
    guess: usize,
    too_large: usize,
    mut is_whole: impl FnMut(usize) -> Checked<bool>,
) -> Checked<Option<usize>> {
    let mut whole = 0;
    let mut cut = too_large;
    let mut guesses = [guess, guess + 1024].into_iter();
    while cut - whole > 1 {
        let guess = guesses.next().filter(|guess| (whole + 1..cut).contains(guess));
        let size = guess.unwrap_or(whole.midpoint(cut));
        if is_whole(size)? {
            whole = size;
        } else {
            cut = size;
        }
    }
    for _ in 0..3 {
        if !is_whole(whole)? || is_whole(cut)? {
            return Ok(None);
        }
    }
    Ok((whole >= 256).then_some(whole))
}
