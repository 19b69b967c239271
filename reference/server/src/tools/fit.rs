//! Cuts two streams to a call's cap, and to what one reply can carry.

use shellproof_common::json::{LONGEST_ESCAPE, escaped_length};

use shellproof_transport::MAX_REPLY_BYTES;

use super::Dialect;
use crate::job::{Capture, Rendered};

/// Both halves of a reply carry the output, escaped. The rest is left for the envelope.
const MAX_OUTPUT_IN_HALF: usize = (MAX_REPLY_BYTES - (256 << 10)) / 2;
/// No host cuts this much: with `LINE_WEIGHT` it is under 12 KB and 2,000 lines.
const LEAST_FOR_HOSTS: usize = 10 << 10;
const LINE_WEIGHT: usize = 6;

pub fn fit(captures: [&Capture; 2], dialect: Dialect, cap: usize, is_saved: bool) -> [Rendered; 2] {
    let mut streams = captures.map(|capture| capture.render(cap));
    if dialect == Dialect::RunCommand {
        // Each stream is sure of half the cap, and may have what the other leaves.
        let needs = [0, 1]
            .map(|index| if streams[index].is_cut() { cap } else { streams[index].text.len() });
        if needs[0] + needs[1] > cap {
            let for_stdout = needs[0].min(cap - needs[1].min(cap / 2));
            streams = [captures[0].render(for_stdout), captures[1].render(cap - for_stdout)];
        }
    }
    // Hosts cut a long result again, some by its size as JSON and some by its lines. Where the
    // whole is in a file anyway, we can afford to stay clear of that.
    if is_saved && streams.iter().any(|stream| stream.is_cut()) {
        let to_hosts = |text: &str| escaped_length(text).max(LINE_WEIGHT * text.lines().count());
        let together = if dialect == Dialect::Exec { 2 * cap } else { cap };
        shrink(&mut streams, captures, (together + together / 4).max(LEAST_FOR_HOSTS), to_hosts);
    }
    if LONGEST_ESCAPE * (streams[0].text.len() + streams[1].text.len()) > MAX_OUTPUT_IN_HALF {
        shrink(&mut streams, captures, MAX_OUTPUT_IN_HALF, escaped_length);
    }
    streams
}

fn shrink(
    streams: &mut [Rendered; 2],
    captures: [&Capture; 2],
    limit: usize,
    size_of: impl Fn(&str) -> usize,
) {
    loop {
        let sizes = streams.each_ref().map(|stream| size_of(&stream.text));
        if sizes[0] + sizes[1] <= limit {
            return;
        }
        let larger = usize::from(sizes[1] > sizes[0]);
        streams[larger] = captures[larger].render(streams[larger].text.len() / 4 * 3);
    }
}
