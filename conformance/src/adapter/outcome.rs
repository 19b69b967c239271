//! What a reply says happened, in terms that are the same for every server.

use std::borrow::Cow;
use std::time::Duration;

use base64::prelude::*;
use serde_json::Value;
use shellproof_probe::Stream;

use super::prose::stands_across;
use super::{Parts, ResultMap, Source, State, screen, wording};
use crate::base::excerpt::quote;
use crate::base::regex;
use crate::contract::{Kind, Kinds, Observed, kinds_where};

#[derive(Clone)]
pub(super) struct Output {
    /// `None` where it has to be looked for in the whole reply.
    pub own: Option<String>,
    /// Whether such replies have a place for it, even if this one leaves that out.
    pub has_place: bool,
    /// Whether `own` comes from a place that is for this stream.
    pub is_apart: bool,
    pub exact: bool,
    pub cut_flag: Option<bool>,
    /// The most of it that any one reply held.
    pub longest: usize,
    /// Each of several reads in prose, whole.
    pub pages: Vec<String>,
}

/// Why a command may have been kept from running.
#[derive(Clone, Copy)]
pub enum Refusal {
    /// By a restriction that is declared, or was seen beside a control.
    Restricted(&'static str),
    /// By a limit on commands, although none of the check's own was running.
    ForWantOfRoom,
    /// Only its words speak of a policy or a limit.
    Unconfirmed,
}

#[derive(Clone)]
pub struct Outcome {
    pub parts: Parts,
    /// The reply to the runner's own call, where others followed it.
    pub opening: Option<Parts>,
    pub(super) streams: [Output; 2],
    pub(super) merged: bool,
    pub(super) is_rendered: bool,
    pub state: State,
    /// False where nothing tells even whether the command has ended.
    pub tells_status: bool,
    /// Whether this tool's results have a place for the exit code at all.
    pub shows_codes: bool,
    pub exit_code: Option<i64>,
    pub timed_out: bool,
    /// A flag for both streams together.
    pub(super) cut_flag: Option<bool>,
    pub(super) lost: bool,
    /// The length of the longest reply's text.
    pub longest_text: usize,
    /// Whether any text speaks of a cut.
    pub marked: bool,
    pub reads_as_success: bool,
    pub sounds_like_policy: bool,
    /// Set by the driver, which knows what was asked.
    pub refusal: Option<Refusal>,
    pub duration: Option<Duration>,
    pub round_trip: Duration,
}

impl Outcome {
    /// `own_words` are ours, such as the scratch path, so an echo of them says nothing.
    pub fn read(map: &ResultMap, parts: Parts, own_words: &str, round_trip: Duration) -> Self {
        let mut words = parts.everything().replace(own_words, "");
        for noise in [wording::denial()].into_iter().chain(map.boilerplate.iter().map(|p| &p.0)) {
            if let Cow::Owned(cleaned) = noise.replace_all(&words, "") {
                words = cleaned;
            }
        }
        let says_timeout = || {
            wording::timeout().is_match(&words)
                || map.timeout_wording.as_ref().is_some_and(|own| own.0.is_match(&words))
        };
        let flag = |source: &Option<Source>| source.as_ref()?.flag(&parts);
        let number = |source: &Option<Source>| source.as_ref()?.number(&parts);
        let output = |source: &Option<Source>, cut| {
            let own = source
                .as_ref()
                .and_then(|source| source.read(&parts))
                .map(|value| decode(value, map));
            let exact = own.is_some() && source.as_ref().is_some_and(Source::is_data);
            let longest = own.as_ref().map_or_else(|| parts.readable().len(), String::len);
            let (has_place, is_apart) = (source.is_some(), own.is_some());
            let (cut_flag, pages) = (flag(cut), Vec::new());
            Output { has_place, is_apart, own, exact, cut_flag, longest, pages }
        };
        let timed_out =
            flag(&map.timed_out).unwrap_or_else(says_timeout) || map.state_is_timeout(&parts);
        let shown =
            map.exit_code.iter().find_map(|source| source.number(&parts)).map(|code| code as i64);
        let shows_codes = !map.exit_code.is_empty();
        let sounds_fine = !parts.is_error && !timed_out && !wording::failure().is_match(&words);
        let exit_code = shown.or((map.zero_is_implied && sounds_fine).then_some(0));
        let seconds =
            number(&map.duration_ms).map(|ms| ms / 1000.0).or(number(&map.duration_seconds));
        Self {
            streams: [
                output(&map.stdout, &map.stdout_truncated),
                output(&map.stderr, &map.stderr_truncated),
            ],
            merged: map.stdout.is_some() && map.stdout == map.stderr,
            is_rendered: false,
            opening: None,
            state: map.state_in(&parts),
            tells_status: true,
            lost: flag(&map.lost) == Some(true),
            longest_text: parts.text.len(),
            shows_codes,
            exit_code,
            timed_out,
            cut_flag: flag(&map.truncated),
            marked: speaks_of_a_cut(&words)
                || map.cut_wording.as_ref().is_some_and(|own| own.0.is_match(&words)),
            reads_as_success: !parts.is_error
                && exit_code.map_or(!shows_codes && sounds_fine, |code| code == 0),
            sounds_like_policy: wording::policy().is_match(&words)
                && exit_code.is_none_or(|code| code <= 0 || code == 126),
            refusal: None,
            duration: seconds
                .map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or_default()),
            round_trip,
            parts,
        }
    }

    pub fn with_round_trip(self, round_trip: Duration) -> Self {
        Self { round_trip, ..self }
    }

    /// With the output as a terminal shows it.
    pub fn rendered(mut self) -> Self {
        for stream in Stream::BOTH {
            let shown = screen::render(&self.output(stream));
            let output = &mut self.streams[stream as usize];
            output.own = Some(shown);
            output.exact = false;
            output.is_apart = false;
        }
        Self { is_rendered: true, ..self }
    }

    /// The most of `stream` that any one reply held.
    pub fn longest(&self, stream: Stream) -> usize {
        self.streams[stream as usize].longest
    }

    /// The stream, or the text that it must be somewhere in.
    pub fn output(&self, stream: Stream) -> Cow<'_, str> {
        match &self.streams[stream as usize].own {
            Some(own) => own.into(),
            None => self.parts.readable(),
        }
    }

    pub fn has_own_place(&self, stream: Stream) -> bool {
        self.streams[stream as usize].is_apart && !self.merged
    }

    /// Whether the stream stands as data, where every byte counts.
    pub fn is_exact(&self, stream: Stream) -> bool {
        self.streams[stream as usize].exact
    }

    pub fn has(&self, stream: Stream, part: &str) -> bool {
        let output = self.output(stream);
        output.contains(part.trim())
            || stands_across(&self.streams[stream as usize].pages, part)
            || (self.is_rendered && screen::shows(&output, part))
    }

    /// Whether the stream is `written` and no more, as far as the result's form can show.
    pub fn is(&self, stream: Stream, written: &str) -> bool {
        if self.is_exact(stream) {
            self.output(stream) == written
        } else {
            self.has(stream, written)
        }
    }

    /// The flag that covers `stream`, if the reply has one.
    pub fn cut_flag(&self, stream: Stream) -> Option<bool> {
        self.own_cut_flag(stream).or(self.cut_flag)
    }

    pub fn own_cut_flag(&self, stream: Stream) -> Option<bool> {
        self.streams[stream as usize].cut_flag
    }

    /// A flag that denies the cut outweighs any marker: programs read the flag.
    pub fn admits_cut(&self, stream: Stream) -> bool {
        self.lost || self.cut_flag(stream).unwrap_or(self.marked)
    }

    /// For a tool that shows no codes, only success or failure can be compared.
    pub fn has_status(&self, code: u8) -> bool {
        if !self.tells_status {
            !self.parts.is_error
        } else if self.shows_codes {
            self.exit_code == Some(code.into()) && (code != 0 || self.reads_as_success)
        } else {
            self.reads_as_success == (code == 0)
        }
    }

    /// Success in the status, or in so many words beside another status.
    pub fn claims_success(&self) -> bool {
        self.reads_as_success || self.says_it_succeeded()
    }

    pub fn says_it_succeeded(&self) -> bool {
        !self.parts.is_error && wording::success().is_match(&self.parts.everything())
    }

    /// An error in either form, or in words where no command gave an exit code.
    pub fn is_refusal(&self) -> bool {
        self.parts.is_error
            || (!self.reads_as_success
                && self.exit_code.is_none_or(|code| code < 0)
                && wording::failure().is_match(&self.parts.everything()))
    }

    pub fn status(&self) -> String {
        let code = match self.exit_code {
            Some(code) => format!("exit code {code}"),
            None => "no exit code".into(),
        };
        let notes = [
            (self.parts.is_rpc_error, ", a JSON-RPC error"),
            (self.parts.is_error && !self.parts.is_rpc_error, ", isError"),
            (self.timed_out, ", timed out"),
            (self.state == State::Running, ", still running"),
            (self.reads_as_success && self.exit_code.is_none(), ", reads as success"),
            (!self.reads_as_success && self.claims_success(), ", yet says that it succeeded"),
        ];
        notes.iter().filter(|(holds, _)| *holds).fold(code, |status, (_, note)| status + note)
    }
}

/// "Deadline exceeded" and "took too long" use the words of a cut without being about one.
fn speaks_of_a_cut(words: &str) -> bool {
    const NEAR: usize = 40;
    wording::cut().find_iter(words).any(|found| {
        let before = words
            [words.floor_char_boundary(found.start().saturating_sub(NEAR))..found.start()]
            .rsplit('\n')
            .next();
        let after =
            words[found.start()..words.ceil_char_boundary(found.end() + NEAR)].split('\n').next();
        let is_unmistakable = found.as_str().to_lowercase().starts_with("truncat");
        is_unmistakable
            || !wording::timeout().is_match(&before.into_iter().chain(after).collect::<String>())
    })
}

fn decode(value: Value, map: &ResultMap) -> String {
    let text = match value {
        Value::String(text) => text,
        other => other.to_string(),
    };
    let encoded = map.base64_prefix.as_deref().and_then(|prefix| text.strip_prefix(prefix));
    match encoded.and_then(|encoded| BASE64_STANDARD.decode(encoded).ok()) {
        Some(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        None => text,
    }
}

impl Observed for Outcome {
    fn kinds(&self) -> Kinds {
        let is_garbled = regex!(r"\x{fffd}|codec|decod").is_match(&self.parts.everything());
        kinds_where([(self.timed_out, Kind::TimedOut), (is_garbled, Kind::Garbled)])
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.status())?;
        if !Stream::BOTH.iter().all(|stream| self.is_exact(*stream)) || self.parts.is_error {
            return write!(f, ": {}", quote(&self.parts.everything()));
        }
        Stream::BOTH
            .iter()
            .try_for_each(|stream| write!(f, ", {stream} {}", quote(&self.output(*stream))))
    }
}
