//! Finds the probe's known output and exit codes in a tool's results.
//!
//! A field whose name says what it is counts as that, whatever it held: otherwise swapped
//! streams or a wrong code would be learnt as the format, and pass.

use regex::Regex;
use serde_json::Value;
use shellproof_probe::Step;

use super::schema::words_of;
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
            let mut keys = pointer.rsplit('/').map(|key| words_of(key).concat());
            let key = keys.next().unwrap_or_default();
            let parent = keys.next().unwrap_or_default();
            found.push(Leaf { source: source(pointer), key, parent, value: value.clone() });
        }
    }
    for name in parts.blocks.iter().filter_map(|(block, _)| block["name"].as_str()) {
        let source = Source::Block(name.into());
        let value = parts.block(name).into();
        found.push(Leaf { source, key: words_of(name).concat(), parent: String::new(), value });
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
        let duration = leaves.iter().filter(|leaf| leaf.value.is_number()).find(|leaf| {
            regex!("^(duration|elapsed(time)?|(exec|execution|run|wall)(time|duration))")
                .is_match(&leaf.key)
        });
        match duration {
            Some(leaf) if regex!("(ms|millis|milliseconds)$").is_match(&leaf.key) => {
                map.duration_ms = Some(leaf.source.clone())
            }
            Some(leaf) if regex!("(secs?|seconds|[ned]s)$").is_match(&leaf.key) => {
                map.duration_seconds = Some(leaf.source.clone())
            }
            // With no unit there is nothing to hold the number to.
            _ => {}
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
        let is_named = |leaf: &&Leaf| regex!("^(exit|return)(code|status)$").is_match(&leaf.key);
        let named = leaves.iter().find(is_named).map(|leaf| leaf.source.clone());
        let mut found: Vec<Source> = named.into_iter().collect();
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
        regex!("evict|dropped|^lost|discarded|overwritten").is_match(&leaf.key)
            && !leaf.key.contains("err")
            && (leaf.value.is_boolean() || leaf.value.is_u64())
    };
    map.lost = map.lost.take().or(leaves.iter().find(is_a_loss).map(|leaf| leaf.source.clone()));
    for leaf in leaves.into_iter().filter(|leaf| leaf.value.is_boolean()) {
        let place = format!("{}{}", leaf.parent, leaf.key);
        let is_cut = regex!("truncat|clipped|capped|overflow|cut$").is_match(&place)
            && !regex!("command|cmd|input|stdin").is_match(&leaf.key);
        let slot = if regex!("timed?out(occurred|reached|exceeded|hit)?$").is_match(&leaf.key) {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::adapter::Outcome;
    use crate::mcp::Answer;

    fn prose(text: String) -> Parts {
        Parts::of(Answer::Result(json!({"content": [{"type": "text", "text": text}]})))
    }

    fn learn(reply: impl Fn(u8) -> Parts) -> ResultMap {
        Replies {
            success: reply(0),
            failures: CODES.map(&reply),
            quiet: Vec::new(),
            is_on_a_terminal: false,
        }
        .result_map()
    }

    fn read(map: &ResultMap, parts: Parts) -> Outcome {
        Outcome::read(map, parts, "/scratch", std::time::Duration::ZERO)
    }

    #[test]
    fn exit_codes_are_found_in_prose() {
        for template in [
            "Exit code: N\nOUT",
            "OUT\n[exited with N]",
            "**Status**\nN\nOUT",
            "OUT\nN",
            "pid 83 rc=N OUT",
        ] {
            let reply =
                |code: u8| prose(template.replace('N', &code.to_string()).replace("OUT", OUT));
            assert_eq!(read(&learn(reply), reply(7)).exit_code, Some(7), "{template}");
        }
    }

    #[test]
    fn an_echoed_setting_is_not_a_timeout() {
        let reply = |code: u8| prose(format!("Timeout: 30s\nExit code: {code}\n{OUT}"));
        let map = learn(reply);
        assert!(!read(&map, prose("Timeout: 1s\nExit code: 124".into())).timed_out);
        assert!(read(&map, prose("Timeout: 1s\nTimed out".into())).timed_out);
    }

    #[test]
    fn an_echo_stays_ordinary_beside_any_exit_code() {
        let reply = |code: i32| prose(format!("exit={code} timeout=60s\n{OUT}"));
        assert!(!read(&learn(|code| reply(code.into())), reply(-9)).timed_out);
    }

    #[test]
    fn a_count_of_cut_bytes_is_ordinary_only_at_zero() {
        let reply = |cut: u32| prose(format!("{OUT}\nTruncated bytes: {cut}"));
        let map = learn(|_| reply(0));
        assert!(!read(&map, reply(0)).marked && read(&map, reply(4096)).marked);
    }

    #[test]
    fn braces_in_bracketed_prose_are_output() {
        let reply = |output: &str| prose(format!("[stdout]\n{output}\n[exit code 0]"));
        assert!(
            read(&learn(|_| reply(OUT)), reply("a {} b"))
                .has(shellproof_probe::Stream::Stdout, "a {} b")
        );
    }

    #[test]
    fn flags_are_told_from_their_lookalikes() {
        let fields = json!({
            "command_truncated": false, "error_truncated": false, "output_truncated": false, "timeout_clamped": false,
        });
        let map = learn(|_| Parts::of(Answer::Result(json!({"structuredContent": fields}))));
        let places = [map.stdout_truncated, map.stderr_truncated, map.truncated, map.timed_out];
        let places = places.map(|source| source.map(String::from).unwrap_or_default());
        assert_eq!(places, ["structured:/output_truncated", "structured:/error_truncated", "", ""]);
    }

    #[test]
    fn defects_are_not_learnt_as_the_format() {
        let reply = |code: u8| {
            let fields = json!({"stdout": ERR, "stderr": OUT, "exit_code": 0, "raw": code});
            Parts::of(Answer::Result(json!({"structuredContent": fields})))
        };
        let outcome = read(&learn(reply), reply(7));
        assert_eq!(outcome.exit_code, Some(0));
        assert_eq!(outcome.output(shellproof_probe::Stream::Stdout), ERR);
    }
}
