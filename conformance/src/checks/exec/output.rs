//! What a command writes comes back.

use base64::prelude::*;
use proptest::prop_oneof;
use serde::{Deserialize, Serialize};

use super::samples;
use crate::checks::prelude::*;
use crate::contract::Observed;

pub const ROWS: &[Row] =
    &[OUTPUT_EXACT, SPLIT_CHARACTER, BINARY_OUTPUT, TRAILING_OUTPUT, KEEPS_INDENT];

/// The rows that report output which does not come back.
pub const OUTPUT_ROWS: &[&str] =
    &["exec/split-character", "exec/output-exact", "exec/trailing-output"];

const OUTPUT_EXACT: Row = Row {
    id: "exec/output-exact",
    level: Must,
    tags: &[Property, BothRoutes],
    needs: &[Need::CapIfAny(64 << 10), Need::NoScreen],
    requirement: "Valid UTF-8 under the cap comes back once and unchanged, however the writes were \
                  chunked: source code, configs, logs, JSON and markup too. A prose result may trim the ends. A flagged cut to keep a reply \
                  under 10 MiB is allowed, here and in truncation/boundary.",
    why: "Models edit files from what `cat` showed them, so a changed byte becomes a wrong \
          edit.",
    fix: "Collect bytes and decode once; do not translate newlines, trim, redact, tidy or strip escapes.",
    check: output_exact,
};

fn output_exact(lab: &mut Lab) -> Checked {
    let noise = "([a-z ]{1,12}|[\r\n\t\"'\\\\{}<>&%$]|\x1b\\[31m|[\x01-\x08\x7f]|[é€😀\u{2028}\u{feff}\u{301}]){0,40}";
    let splits = proptest::collection::btree_set(1..150usize, 0..4).prop_map(Vec::from_iter);
    let writing = (any::<bool>(), prop_oneof![noise, samples::document()], splits)
        .prop_map(|(on_stderr, text, splits)| Writing { on_stderr, text, splits, bare: false });
    let edge = |text: &str| Writing { text: text.into(), ..Writing::default() };
    let cap = lab.cap().unwrap_or(usize::MAX);
    let edges = [
        Writing { splits: vec![5, 7, 11], ..edge("é€😀") },
        edge("a\r\nb\rc\n\n\td \n"),
        edge("\x1b[1m\\n\\u0041&amp;"),
        edge(&"x".repeat(cap.min(40_000) / 2)),
        edge("{dir}/src/main.c:1"),
    ];
    let documents = samples::each_kind()
        .flat_map(|text| [false, true].map(|on_stderr| Writing { on_stderr, ..edge(&text) }));
    // The reads of a job in prose are joined at our markers, which these lack.
    let finds_bare_text = lab.tool().handle.is_none() && lab.tool().terminal.is_none();
    let values = samples::VALUES.iter().filter(|_| finds_bare_text);
    let values = values.map(|text| Writing { bare: true, ..edge(text) });
    lab.for_all(writing, edges.into_iter().chain(documents).chain(values), |lab, writing| {
        let Writing { on_stderr, text, splits, bare } = writing;
        let stream = Stream::BOTH[usize::from(*on_stderr)];
        // Filled in only now, since a replay has another folder.
        let text = text.replace("{dir}", &text_of(&lab.folder().dir));
        // The frame keeps the trimming of prose away from the text, but not from its own ends.
        let written = if *bare { text.clone() } else { format!(" zq<{text}>zq\n") };
        if written.len() > cap {
            return unmet("the output would be over the cap");
        }
        let pieces = Pieces(stream, written.clone(), splits.clone(), timing::settle_time());
        let outcome = lab.run(Call::new([pieces]).cap(lab.cap()))?;
        // Output that looks like JSON, or like the server's labels, may mislead our reading.
        let stands_in_prose =
            !outcome.is_exact(stream) && outcome.parts.text.contains(written.trim());
        let expected = format!("{stream} {}", quote(&written));
        if outcome.is(stream, &written) || stands_in_prose {
            return Ok(());
        }
        let returned = outcome.output(stream);
        Err(match written.lines().find(|line| !returned.contains(line.trim())) {
            Some(line) => {
                breach(expected, format!("the line {} is changed: {outcome}", quote(line)))
                    .of_kinds(outcome.kinds())
            }
            None => breach(expected, &outcome),
        })
        .of_kind(Kind::WrongOutput)
    })?;
    let asked = [Kind::NoOutput, Kind::WrongOutput, Kind::Repeated];
    also_for_commands(lab, &asked, |it| it.ending == Ending::Success && it.output.is_short())
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
struct Writing {
    on_stderr: bool,
    text: String,
    /// The byte offsets at which one write ends and the next begins.
    splits: Vec<usize>,
    /// The text is all of the output, with no markers around it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    bare: bool,
}

const SPLIT_CHARACTER: Row = Row {
    id: "exec/split-character",
    level: Must,
    tags: &[BothRoutes],
    needs: &[],
    requirement: "A character split across two writes arrives whole.",
    why: "A pipe delivers bytes, and a read can end anywhere.",
    fix: "Decode after joining the chunks, or use a streaming decoder.",
    check: split_character,
};

fn split_character(lab: &mut Lab) -> Checked {
    let written = "zq<é€😀>zq";
    Stream::BOTH.into_iter().try_for_each(|stream| {
        let outcome = lab.run(Call::new([Pieces(
            stream,
            written.into(),
            vec![4, 6, 10],
            timing::promptly(),
        )]))?;
        require(outcome.is(stream, written), format!("{stream} {written:?}"), outcome)
            .of_kind(Kind::WrongOutput)
    })
}

const BINARY_OUTPUT: Row = Row {
    id: "exec/binary-output",
    level: Must,
    tags: &[BothRoutes],
    needs: &[],
    requirement: "Invalid UTF-8 and NUL bytes cost none of the readable output (replaced, \
                  escaped or base64).",
    why: "One Latin-1 byte in a log must not cost the whole log.",
    fix: "Decode with replacement, and do not treat NUL as the end.",
    check: binary_output,
};

fn binary_output(lab: &mut Lab) -> Checked {
    let readable = ["zqBEFORE", "zqBETWEEN", "zqAFTER"];
    let bytes = b"zqBEFORE \xff\xfe\xc3 zqBETWEEN \0 zqAFTER".to_vec();
    Stream::BOTH.into_iter().try_for_each(|stream| {
        let outcome = lab.run(Call::new([Bytes(stream, bytes.clone())]))?;
        let everything = outcome.parts.everything();
        let as_base64 = everything.contains(BASE64_STANDARD_NO_PAD.encode(&bytes).as_str());
        require(
            as_base64 || readable.iter().all(|word| outcome.has(stream, word)),
            format!("{readable:?} on {stream}"),
            outcome,
        )
        .of_kind(Kind::WrongOutput)
    })
}

const TRAILING_OUTPUT: Row = Row {
    id: "exec/trailing-output",
    level: Must,
    tags: &[BothRoutes],
    needs: &[Need::CapIfAny(64 << 10)],
    requirement: "The last bytes before exit always arrive, over many quick calls.",
    why: "The exit can be noticed before the last read, and the last line is usually the \
          verdict.",
    fix: "After the exit, drain what the pipes still hold.",
    check: trailing_output,
};

fn trailing_output(lab: &mut Lab) -> Checked {
    let bulk = lab.cap().map_or(24_000, |cap| (cap / 3).min(24_000));
    (0..40).try_for_each(|round| {
        let filler = Flood(Stream::Stdout, Pattern::ascii(if round % 2 == 0 { 0 } else { bulk }));
        let outcome = lab.run(Call::new([filler, out(), err()]).cap(lab.cap()))?;
        let expected = format!("the last bytes of both streams, in call {} of 40", round + 1);
        has_both_streams(&outcome, expected)
    })
}

const KEEPS_INDENT: Row = Row {
    id: "exec/keeps-indent",
    level: Should,
    tags: &[BothRoutes, Since(2)],
    needs: &[],
    requirement: "The first line of output keeps its indent, in prose too.",
    why: "The first column of `git status --short` is a space, and `sed -n` starts in the middle \
          of Python.",
    fix: "Do not trim the start of the output.",
    check: keeps_indent,
};

fn keeps_indent(lab: &mut Lab) -> Checked {
    const INDENTED: &str = "    zqFIRST";
    Stream::BOTH.into_iter().try_for_each(|stream| {
        let written = format!("{INDENTED}\nzqSECOND\n");
        let outcome = lab.run(Call::new([Bytes(stream, written.into())]))?;
        if !outcome.has(stream, INDENTED) {
            return blocked(OUTPUT_ROWS, format!("{stream} does not come back"));
        }
        let text = &outcome.parts.text;
        let in_text = text.contains(INDENTED) || !text.contains(INDENTED.trim());
        let is_kept = outcome.output(stream).contains(INDENTED);
        // Where the output stands in prose, our own pattern for it may have left the indent out.
        let holds = in_text && (is_kept || (!outcome.is_exact(stream) && text.contains(INDENTED)));
        require(holds, format!("{INDENTED:?} on {stream}"), quote(&outcome.parts.everything()))
            .of_kind(Kind::WrongOutput)
    })
}
