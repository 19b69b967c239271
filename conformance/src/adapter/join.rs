//! Makes one outcome of the several replies about one job.

use shellproof_probe::Stream;

use super::outcome::Output;
use super::{Outcome, Parts};

/// What starts a probe's markers, and no line of a server's own.
const MARKER: &str = "zq";

impl Outcome {
    /// How many bytes of output it brings, as far as can be told from a server's own words.
    pub fn output_size(&self) -> usize {
        if self.has_places {
            return self.streams.iter().flat_map(|it| &it.own).map(String::len).sum();
        }
        let text = self.parts.readable();
        marked_lines(&text).map_or(0, |(start, end)| end - start)
    }

    pub fn has_places(&self) -> bool {
        self.has_places
    }

    pub fn admits_loss(&self) -> bool {
        Stream::BOTH.iter().any(|stream| self.admits_cut(*stream))
    }

    /// With the exit code from the reply to a close, if it has none of its own.
    pub fn with_code_of(self, closed: &Outcome) -> Self {
        if self.shows_codes || !closed.shows_codes {
            return self;
        }
        let reads_as_success = !self.parts.is_error && closed.exit_code == Some(0);
        Self { shows_codes: true, exit_code: closed.exit_code, reads_as_success, ..self }
    }

    /// `self` told how the job stands, and `pages` hold its output, in order.
    pub fn joined_with(mut self, pages: &[Outcome]) -> Self {
        let flags_a_loss = self.lost || (!self.has_places && self.cut_flag == Some(true));
        self.streams = Stream::BOTH.map(|stream| join(pages, stream));
        self.merged = pages.iter().any(|page| page.merged);
        self.marked = pages.iter().any(|page| page.marked);
        self.lost = flags_a_loss || pages.iter().any(|page| page.lost);
        self.cut_flag = pages.iter().filter_map(|page| page.cut_flag).max();
        self.longest_text = pages.iter().map(|page| page.longest_text).max().unwrap_or(0);
        let shown = pages.iter().rfind(|page| page.output_size() > 0).or(pages.last());
        if let Some(page) = shown.filter(|page| page.parts.text != self.parts.text) {
            self.parts = Parts::together(&page.parts, &self.parts);
        }
        self
    }
}

fn join(pages: &[Outcome], stream: Stream) -> Output {
    let of_pages = || pages.iter().map(|page| &page.streams[stream as usize]);
    let has_places = pages.iter().all(|page| page.has_places);
    let own = if has_places {
        of_pages().filter_map(|output| output.own.as_deref()).collect()
    } else {
        join_prose(pages.iter().map(|page| page.output(stream).into_owned()).collect())
    };
    Output {
        own: Some(own),
        is_apart: has_places && of_pages().any(|output| output.is_apart),
        exact: has_places && of_pages().any(|output| output.exact),
        cut_flag: of_pages().filter_map(|output| output.cut_flag).max(),
        longest: of_pages().map(|output| output.longest).max().unwrap_or(0),
    }
}

/// Leaves out the server's words between one page's output and the next one's.
fn join_prose(pages: Vec<String>) -> String {
    let spans: Vec<_> = pages.iter().map(|page| marked_lines(page)).collect();
    let mut joined = String::new();
    for (index, page) in pages.iter().enumerate() {
        let follows_output = spans[..index].iter().any(Option::is_some);
        let precedes_output = spans[index + 1..].iter().any(Option::is_some);
        let kept = match spans[index] {
            Some((start, end)) => {
                let start = if follows_output { start } else { 0 };
                &page[start..if precedes_output { end } else { page.len() }]
            }
            None if follows_output && precedes_output => continue,
            None => page,
        };
        joined.extend([kept, "\n"]);
    }
    joined
}

/// From the first line with a marker to the end of the last.
fn marked_lines(text: &str) -> Option<(usize, usize)> {
    let first = text.find(MARKER)?;
    let last = text.rfind(MARKER)?;
    let start = text[..first].rfind('\n').map_or(0, |at| at + 1);
    Some((start, text[last..].find('\n').map_or(text.len(), |at| last + at)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_of_prose_join_at_their_output() {
        let pages = ["[1 of 2]\nzq1\nzq2\n[more]", "(nothing new)", "[2 of 2]\nzq3\n[exit 0]"];
        let joined = join_prose(pages.map(String::from).into());
        assert_eq!(joined, "[1 of 2]\nzq1\nzq2\nzq3\n[exit 0]\n");
    }
}
