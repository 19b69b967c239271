//! Cuts two streams to a call's cap, and to what one reply can carry.

use shellproof_common::json::LINE_BREAKS;

use super::Dialect;
use super::result::MAX_REPLY_BYTES;
use crate::job::{Capture, Rendered};

/// The rest is left for the envelope.
const MAX_OUTPUT_IN_REPLY: usize = MAX_REPLY_BYTES - (256 << 10);
const LONGEST_ESCAPE: usize = r"\u0000".len();

pub fn fit(captures: [&Capture; 2], dialect: Dialect, cap: usize) -> [Rendered; 2] {
    let mut streams = captures.map(|capture| capture.render(cap));
    if dialect == Dialect::RunCommand {
        // Each stream is sure of half the cap, and may have what the other leaves.
        let needs = [0, 1]
            .map(|index| if streams[index].truncated { cap } else { streams[index].text.len() });
        if needs[0] + needs[1] > cap {
            let for_stdout = needs[0].min(cap - needs[1].min(cap / 2));
            streams = [captures[0].render(for_stdout), captures[1].render(cap - for_stdout)];
        }
    }
    // Both halves of the reply carry the output, escaped.
    if 2 * LONGEST_ESCAPE * (streams[0].text.len() + streams[1].text.len()) <= MAX_OUTPUT_IN_REPLY {
        return streams;
    }
    loop {
        let sizes = [0, 1].map(|index| escaped_length(&streams[index].text));
        if 2 * (sizes[0] + sizes[1]) <= MAX_OUTPUT_IN_REPLY {
            return streams;
        }
        let larger = usize::from(sizes[1] > sizes[0]);
        streams[larger] = captures[larger].render(streams[larger].text.len() / 4 * 3);
    }
}

/// As a JSON string, at most.
fn escaped_length(text: &str) -> usize {
    let length = |character: char| match character {
        '"' | '\\' | '\n' | '\r' | '\t' => 2,
        ..' ' => LONGEST_ESCAPE,
        _ if LINE_BREAKS.contains(&character) => LONGEST_ESCAPE,
        _ => character.len_utf8(),
    };
    text.chars().map(length).sum()
}
