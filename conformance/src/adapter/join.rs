//! Makes one outcome of the several replies about one job.

use shellproof_probe::Stream;

use super::outcome::Output;
use super::prose::{join_prose, marked_lines};
use super::{Outcome, Parts};

impl Outcome {
    /// How many bytes of output it brings, as far as can be told from a server's own words.
    pub fn output_size(&self) -> usize {
        let in_places = self.streams.iter().flat_map(|it| &it.own).map(String::len).sum();
        if self.has_places() {
            return in_places;
        }
        marked_lines(&self.parts.readable()).map_or(0, |(start, end)| end - start).max(in_places)
    }

    pub fn has_places(&self) -> bool {
        self.streams.iter().all(|stream| stream.has_place)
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

    /// One read of stdout, and `other` of stderr, as if they had been one.
    pub fn with_stderr_of(mut self, other: Outcome) -> Self {
        let own = Some(other.output(Stream::Stderr).into_owned());
        let cut_flag = other.cut_flag(Stream::Stderr);
        let [_, stderr] = other.streams;
        self.streams[0].cut_flag = self.cut_flag(Stream::Stdout);
        self.streams[1] = Output { own, cut_flag, ..stderr };
        Self {
            merged: false,
            lost: self.lost || other.lost,
            marked: self.marked || other.marked,
            ..self
        }
    }

    /// `self` told how the job stands, and `pages` hold its output, in order.
    pub fn joined_with(mut self, pages: &[Outcome]) -> Self {
        let flags_a_loss = self.lost || (!self.has_places() && self.cut_flag == Some(true));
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
    let has_place = of_pages().all(|output| output.has_place);
    let in_prose = pages.iter().filter(|_| !has_place);
    let in_prose: Vec<String> = in_prose.map(|page| page.output(stream).into_owned()).collect();
    let own = if has_place {
        of_pages().filter_map(|output| output.own.as_deref()).collect()
    } else {
        join_prose(&in_prose)
    };
    Output {
        pages: in_prose,
        own: Some(own),
        has_place,
        is_apart: has_place && of_pages().any(|output| output.is_apart),
        exact: has_place && of_pages().any(|output| output.exact),
        cut_flag: of_pages().filter_map(|output| output.cut_flag).max(),
        longest: of_pages().map(|output| output.longest).max().unwrap_or(0),
    }
}
