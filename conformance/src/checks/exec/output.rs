//! What a command writes comes back.

use base64::prelude::*;
use serde::{Deserialize, Serialize};

use crate::checks::prelude::*;

pub const ROWS: &[Row] =
    &[STREAMS_APART, OUTPUT_EXACT, SPLIT_CHARACTER, BINARY_OUTPUT, TRAILING_OUTPUT, NO_DEADLOCK];

const STREAMS_APART: Row = Row {
    id: "exec/streams-apart",
    level: Should,
    tags: &[BothRoutes],
    needs: &[Need::NoTerminal],
    requirement: "stdout and stderr can be told apart.",
    why: "A model that parses stdout is misled by warnings mixed into it.",
    fix: "Return two fields, or label each stream.",
    check: streams_apart,
};

fn streams_apart(lab: &mut Lab) -> Checked {
    let both = lab.run(Call::new([out(), err()]))?;
    if Stream::BOTH.iter().all(|stream| both.has_own_place(*stream)) {
        let holds_only = |stream, own, other| both.has(stream, own) && !both.has(stream, other);
        let apart = holds_only(Stream::Stdout, OUT, ERR) && holds_only(Stream::Stderr, ERR, OUT);
        return require(apart, "each stream in its own place", both);
    }
    let text = both.output(Stream::Stdout);
    require(text.contains(OUT) && text.contains(ERR), "both streams", &both)?;
    let run_together = regex!("zqOUTzqzqERRzq|zqERRzqzqOUTzq").is_match(&text);
    let swapped = regex!(r"(?i)stderr\W*zqOUTzq").is_match(&text)
        && regex!(r"(?i)stdout\W*zqERRzq").is_match(&text);
    require(!run_together && !swapped, "each stream under its own label", &both)?;
    // Whatever the labels are, the same text must look different on the other stream.
    let shape = |outcome: &Outcome| {
        let blocks: Vec<&Value> = outcome.parts.blocks.iter().map(|(block, _)| block).collect();
        regex!("[0-9.]+")
            .replace_all(&format!("{blocks:?} {}", outcome.parts.everything()), "")
            .into_owned()
    };
    let on_stdout = lab.run(Call::new([out()]))?;
    let on_stderr = lab.run(Call::new([Stderr(OUT.into())]))?;
    require(
        shape(&on_stdout) != shape(&on_stderr),
        "stdout and stderr look different",
        format!("both as {on_stderr}"),
    )
}

const OUTPUT_EXACT: Row = Row {
    id: "exec/output-exact",
    level: Must,
    tags: &[Property, BothRoutes],
    needs: &[Need::CapIfAny(64 << 10), Need::NoScreen],
    requirement: "Valid UTF-8 under the cap comes back unchanged, however the writes were \
                  chunked. A prose result may trim the ends. A flagged cut to keep a reply \
                  under 10 MiB is allowed, here and in truncation/boundary.",
    why: "Models edit files from what `cat` showed them, so a changed byte becomes a wrong \
          edit.",
    fix: "Collect bytes and decode once; do not translate newlines, trim data or strip escapes.",
    check: output_exact,
};

fn output_exact(lab: &mut Lab) -> Checked {
    let text = "([a-z ]{1,12}|[\r\n\t\"'\\\\{}<>&%$]|\x1b\\[31m|[\x01-\x08\x7f]|[é€😀\u{2028}\u{feff}\u{301}]){0,40}";
    let writing = (
        any::<bool>(),
        text,
        proptest::collection::btree_set(1..150usize, 0..4).prop_map(Vec::from_iter),
    )
        .prop_map(|(on_stderr, text, splits)| Writing { on_stderr, text, splits });
    let edge = |text: &str| Writing { on_stderr: false, text: text.into(), splits: Vec::new() };
    let cap = lab.cap().unwrap_or(usize::MAX);
    let edges = [
        Writing { splits: vec![5, 7, 11], ..edge("é€😀") },
        edge("a\r\nb\rc\n\n\td \n"),
        edge("\x1b[1m\\n\\u0041&amp;"),
        edge(&"x".repeat(cap.min(40_000) / 2)),
    ];
    lab.for_all(writing, edges, |lab, Writing { on_stderr, text, splits }| {
        let stream = Stream::BOTH[usize::from(*on_stderr)];
        // The frame keeps the trimming of prose away from the text, but not from its own ends.
        let written = format!(" zq<{text}>zq\n");
        if written.len() > cap {
            return skip("the output would be over the cap");
        }
        let pieces = Pieces(stream, written.clone(), splits.clone(), timing::moment());
        let outcome = lab.run(Call::new([pieces]).cap(lab.cap()))?;
        require(outcome.is(stream, &written), format!("{stream} {}", quote(&written)), outcome)
    })
}

#[derive(Debug, Deserialize, Serialize)]
struct Writing {
    on_stderr: bool,
    text: String,
    /// The byte offsets at which one write ends and the next begins.
    splits: Vec<usize>,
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
        require(
            outcome.has(Stream::Stdout, OUT) && outcome.has(Stream::Stderr, ERR),
            expected,
            outcome,
        )
    })
}

const NO_DEADLOCK: Row = Row {
    id: "exec/no-deadlock",
    level: Must,
    tags: &[],
    needs: &[],
    requirement: "Filling stderr before writing stdout does not block.",
    why: "Compilers write more to stderr than a pipe holds.",
    fix: "Read both pipes at the same time.",
    check: no_deadlock,
};

fn no_deadlock(lab: &mut Lab) -> Checked {
    let call = Call::new([Flood(Stream::Stderr, Pattern::ascii(512 << 10)), out(), Exit(5)]);
    let Ran { outcome, leader } = lab.run(call)?;
    // Ending a command at the cap is no deadlock, and has a row of its own.
    let got_through = leader.ended_by_itself() || outcome.admits_cut(Stream::Stderr);
    require(got_through && !outcome.timed_out, "the command is not blocked", outcome)
}
