//! Finds the probe's known output and exit codes in a tool's results.
//!
//! A field whose name says what it is counts as that, whatever it held: otherwise swapped
//! streams or a wrong code would be learnt as the format, and pass.

use regex::Regex;
use serde_json::Value;
use shellproof_probe::Step;

use super::words::{self, words_of};
use crate::adapter::{Expression, Parts, ResultMap, Source, leaves, wording};
use crate::base::regex;

pub const OUT: &str = "zqOUTzq";
pub const ERR: &str = "zqERRzq";
/// Unlikely to stand in a result by chance, and clear of the codes that shells use.
pub const CODES: [u8; 2] = [83, 57];

/// Writes both markers, and exits with `code`.
pub fn sample(code: u8) -> [Step; 3] {
    [Step::Stdout(format!("{OUT}\n")), Step::Stderr(format!("{ERR}\n")), Step::Exit(code)]
}

/// The replies to a success and to a failure with each of `CODES`, all writing both markers.
#[derive(Default)]
pub struct Replies {
    pub success: Parts,
    pub failures: [Parts; 2],
    /// Replies in which nothing has gone wrong, and there is no output.
    pub quiet: Vec<Parts>,
    /// Then an echo or a prompt may stand beside the output.
    pub is_on_a_terminal: bool,
}

/// A value in a result, and its name.
pub struct Leaf {
    pub source: Source,
    pub words: Vec<String>,
    /// The last two keys on the way to it, as words run together.
    pub key: String,
    parent: String,
    pub value: Value,
}

pub fn leaves_of(parts: &Parts) -> Vec<Leaf> {
    // Some SDKs repeat the text as the only structured field. That is still prose.
    let repeats_text = |value: &&Value| match &leaves(value)[..] {
        [(_, Value::String(only))] => only.trim() == parts.text.trim(),
        _ => false,
    };
    let structured = parts.structured.as_ref().filter(|value| !repeats_text(value));
    let documents = [
        (structured, Source::Structured as fn(String) -> Source),
        (parts.embedded(), Source::Json),
    ];
    let mut found = Vec::new();
    for (document, source) in documents {
        for (pointer, value) in document.map(leaves).unwrap_or_default() {
            let mut keys = pointer.rsplit('/').map(words_of);
            let (words, parent) =
                (keys.next().unwrap_or_default(), keys.next().unwrap_or_default());
            let (key, parent, value) = (words.concat(), parent.concat(), value.clone());
            found.push(Leaf { source: source(pointer), words, key, parent, value });
        }
    }
    for name in parts.blocks.iter().filter_map(|(block, _)| block["name"].as_str()) {
        let source = Source::Block(name.into());
        let (value, words) = (parts.block(name).into(), words_of(name));
        found.push(Leaf { source, key: words.concat(), words, parent: String::new(), value });
    }
    found
}

impl Replies {
    pub fn all(&self) -> impl Iterator<Item = &Parts> {
        [&self.success].into_iter().chain(&self.failures)
    }

    pub fn show_output(&self) -> bool {
        self.all().any(|parts| [OUT, ERR].iter().any(|marker| parts.everything().contains(marker)))
    }

    /// Whether the results have the fields that both dialects' results have.
    pub fn have_dialect_shape(&self) -> bool {
        let keys: Vec<String> =
            self.all().flat_map(leaves_of).map(|leaf| leaf.source.to_string()).collect();
        let has = |name| {
            keys.iter().any(|key| key.split_once(':').is_some_and(|(_, pointer)| pointer == name))
        };
        ["/exit_code", "/stdout", "/stderr", "/duration_ms"].into_iter().all(has)
    }

    pub fn result_map(&self) -> ResultMap {
        let leaves: Vec<Leaf> = self.all().flat_map(leaves_of).collect();
        let exit_code = self.exit_code(&leaves);
        let [stdout, stderr] =
            streams(&leaves, self.is_on_a_terminal).map(|leaf| leaf.map(|it| it.source.clone()));
        let mut map = ResultMap {
            stdout,
            stderr,
            zero_is_implied: !exit_code.is_empty()
                && exit_code.iter().all(|it| it.number(&self.success).is_none()),
            exit_code,
            boilerplate: self.boilerplate(),
            ..ResultMap::default()
        };
        self.all().for_each(|parts| add_flags(&mut map, parts));
        let mut durations = leaves.iter().filter(|it| it.value.is_number());
        // With no unit there is nothing to hold the number to.
        if let Some(leaf) = durations.find(|it| words::DURATION_FIELD.has(&it.key)) {
            let in_unit = |unit: words::Words| unit.among(&leaf.words).then(|| leaf.source.clone());
            map.duration_ms = in_unit(words::MILLISECONDS);
            map.duration_seconds = in_unit(words::SECONDS);
        }
        map
    }

    fn exit_code(&self, leaves: &[Leaf]) -> Vec<Source> {
        let tracks = |source: &Source| {
            self.failures
                .iter()
                .zip(CODES)
                .all(|(parts, code)| source.number(parts) == Some(code.into()))
        };
        let named = leaves.iter().find(|leaf| words::CODE_FIELD.has(&leaf.key));
        let mut found = Vec::from_iter(named.map(|leaf| leaf.source.clone()));
        // A failure may come in another shape than a success, such as an error in prose.
        if found.iter().all(|source| source.read(&self.failures[0]).is_none()) {
            let others =
                leaves.iter().map(|leaf| leaf.source.clone()).chain(labels(&self.failures[0].text));
            found.extend(others.into_iter().find(tracks));
        }
        // And prose may word a success differently, as in "succeeded (code 0)".
        if !found.is_empty() && found.iter().all(|source| source.read(&self.success).is_none()) {
            let usual = regex!(r"(?i)(?:exit|return)[ _-]?(?:code|status)\W{1,5}(0)\b");
            found.extend(
                usual
                    .is_match(&self.success.text)
                    .then(|| Source::Expression(Expression(usual.clone()))),
            );
        }
        found
    }

    /// Parts of ordinary replies that would be mistaken for news.
    fn boilerplate(&self) -> Vec<Expression> {
        let successes = [&self.success].into_iter().chain(&self.quiet).map(|parts| (parts, true));
        let mut found: Vec<Expression> = Vec::new();
        for (parts, succeeded) in successes.chain(self.failures.iter().map(|parts| (parts, false)))
        {
            let text = wording::denial()
                .replace_all(&parts.everything(), "")
                .replace(OUT, "\n")
                .replace(ERR, "\n");
            let text = wording::assertion().replace_all(&text, "\n");
            // Paths are ours, and differ from check to check.
            let text = regex!(r#"[^\s"']*/sp-[^\s"']*"#).replace_all(&text, "\n");
            for phrase in regex!(r#"\n|\\n|, |[{}]"#)
                .split(&text)
                .map(str::trim)
                .filter(|phrase| phrase.len() < 300)
            {
                let vocabularies = [
                    Some(wording::timeout()),
                    Some(wording::cut()),
                    succeeded.then(wording::failure),
                ];
                for hit in
                    vocabularies.into_iter().flatten().flat_map(|words| words.find_iter(phrase))
                {
                    let pattern = usual_form(phrase, hit.range()).try_into().ok();
                    found.extend(pattern.filter(|new| !found.contains(new)));
                }
            }
        }
        found.truncate(20);
        found
    }
}

fn streams(leaves: &[Leaf], has_echo: bool) -> [Option<&Leaf>; 2] {
    match [("stdout", OUT), ("stderr", ERR)].map(|(name, it)| stream(leaves, name, it, has_echo)) {
        [Some(out), Some(err)] if out.key.starts_with("err") && err.key.starts_with("out") => {
            [Some(err), Some(out)]
        }
        found => found,
    }
}

fn stream<'a>(leaves: &'a [Leaf], name: &str, marker: &str, has_echo: bool) -> Option<&'a Leaf> {
    let texts = || leaves.iter().filter_map(|leaf| Some((leaf, leaf.value.as_str()?)));
    let named = texts().find(|(leaf, _)| leaf.key == name);
    let only_markers = |text: &str| {
        text.contains(marker)
            && (has_echo || text.replace(OUT, "").replace(ERR, "").trim().is_empty())
    };
    // An element of an array is one line or one chunk, never the whole stream.
    let is_whole =
        |leaf: &Leaf| leaf.key.parse::<u32>().is_err() && leaf.parent.parse::<u32>().is_err();
    let holding = || texts().find(|(leaf, text)| only_markers(text) && is_whole(leaf));
    named.or_else(holding).map(|(leaf, _)| leaf)
}

/// Adds the flags that `parts` shows. Many appear only when they are true.
pub fn add_flags(map: &mut ResultMap, parts: &Parts) {
    let leaves = leaves_of(parts);
    let is_a_loss = |leaf: &&Leaf| {
        words::LOSS_FIELD.has(&leaf.key) && (leaf.value.is_boolean() || leaf.value.is_u64())
    };
    map.lost = map.lost.take().or(leaves.iter().find(is_a_loss).map(|leaf| leaf.source.clone()));
    for leaf in leaves.into_iter().filter(|leaf| leaf.value.is_boolean()) {
        let place = format!("{}{}", leaf.parent, leaf.key);
        let is_cut = words::CUT_FIELD.has(&place) && !words::ABOUT_INPUT.has(&leaf.key);
        let slot = if words::TIMEOUT_FIELD.has(&leaf.key) {
            &mut map.timed_out
        } else if !is_cut {
            continue;
        } else if place.contains("stdout") {
            &mut map.stdout_truncated
        } else if place.contains("stderr") || leaf.key.starts_with("err") {
            &mut map.stderr_truncated
        } else {
            &mut map.truncated
        };
        // Of two with a likely name, the one that goes up is the flag.
        let stays_down = |known: &Source| leaf.value == true && known.flag(parts) != Some(true);
        if slot.as_ref().is_none_or(stays_down) {
            *slot = Some(leaf.source);
        }
    }
    // Beside `error_truncated`, `output_truncated` is about stdout alone.
    if map.stderr_truncated.is_some() {
        let for_output =
            map.truncated.take_if(|source| regex!("(?i)/out[^/]*$").is_match(&source.to_string()));
        map.stdout_truncated = map.stdout_truncated.take().or(for_output);
    }
}

/// In another language a flag is known only by going up in `parts`, and in no `usual` reply.
pub fn raised_in(parts: &Parts, usual: &Replies) -> Option<Source> {
    let is_usual = |flag: &Source| usual.all().any(|it| flag.flag(it) == Some(true));
    let flags = leaves_of(parts).into_iter().filter(|leaf| leaf.value == true);
    flags.map(|leaf| leaf.source).find(|flag| !is_usual(flag))
}

/// For each place where the first code stands in prose, a pattern made of the words before it.
fn labels(text: &str) -> Vec<Source> {
    let code = Regex::new(&format!(r"\b{}\b", CODES[0])).ok();
    let label = |found: regex::Match| {
        let before =
            regex!(r"(?:[^\W\d]+[^\w\n/]*){0,3}\W{0,8}\z").find(&text[..found.start()])?.as_str();
        let before = before.rsplit("zq").next()?;
        let (start, end) = match before.trim() {
            "" => ("(?m)^", "$"),
            _ => ("", ""),
        };
        format!(r"{start}{}(-?\d+){end}", regex::escape(before.trim_start()).replace('\n', r"\n"))
            .try_into()
            .ok()
    };
    code.iter()
        .flat_map(|code| code.find_iter(text))
        .filter_map(label)
        .map(Source::Expression)
        .collect()
}

/// A pattern for a misleading word with the setting or count after it, or else for its phrase.
fn usual_form(phrase: &str, word: std::ops::Range<usize>) -> String {
    if let Some(value) =
        regex!(r"^([a-zA-Z_ ]{0,12}\W{0,4}?)([0-9]+(?:\.[0-9]+)?)").captures(&phrase[word.end..])
    {
        // "Truncated bytes: 0" is ordinary only while it is 0.
        let number = if &value[2] == "0" { r"0\b" } else { "[0-9.]+" };
        return regex::escape(&format!("{}{}", &phrase[word], &value[1])) + number;
    }
    let parts: Vec<String> =
        regex!(r"-?[0-9]+(?:\.[0-9]+)?").split(phrase).map(regex::escape).collect();
    parts.join(r"-?[0-9.]+")
}
