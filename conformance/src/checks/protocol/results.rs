//! Every kind of result is one that a host can take.

use super::{validator, well_formed};
use crate::checks::exec::status::LOST_REPLIES;
use crate::checks::prelude::*;
use crate::checks::truncation::cut::across;
use crate::mcp::Norm;

pub const OUTPUT_SCHEMA: Row = Row {
    id: "protocol/output-schema",
    level: Must,
    tags: &[OneReply],
    needs: &[Need::OutputSchema],
    requirement: "Every result of the run satisfies its tool's declared output schema. That \
                  includes a success, a failure, a timeout and a cut.",
    why: "TypeScript clients validate structured content, on errors too, and throw away a \
          result that fails.",
    fix: "Build every kind of result from one type, and derive the schema from it.",
    check: output_schema,
};

fn output_schema(lab: &mut Lab) -> Checked {
    validator(&lab.tool().listing["outputSchema"], "output")?;
    satisfies(lab, "success", Call::new([out()]))?;
    satisfies(lab, "failure", Call::new([err(), Exit(3)]))?;
    satisfies(lab, "signal", Call::new([Signal(SIGKILL)]).replacing_shell())?;
    if let Some(cap) = lab.switch_cap(1024).filter(|cap| *cap <= 256 << 10) {
        let floods = Stream::BOTH.map(|stream| Flood(stream, Pattern::ascii(cap * 2)));
        satisfies(lab, "truncation", Call::new(floods).cap(cap))?;
    }
    if let Ok(timeout) = lab.switch_timeout(timing::short_timeout()) {
        let running = lab.start(Call::new([out(), Hold]).timeout(timeout).replacing_shell())?;
        let outcome = running.expire()?;
        has_satisfied(lab, "timeout", &outcome)?;
    }
    Ok(())
}

fn satisfies(lab: &mut Lab, kind: &str, call: Call) -> Checked {
    let outcome = lab.run(call)?.outcome;
    has_satisfied(lab, kind, &outcome)
}

fn has_satisfied(lab: &mut Lab, kind: &str, outcome: &Outcome) -> Checked {
    let expected = format!("the {kind} result satisfies the output schema");
    let fault = lab.server()?.client().inbox.inspector.departure_from(Norm::OutputSchema);
    well_formed(fault).map_err(|stop| stop.expecting(&expected))?;
    let own_reply = outcome.opening.as_ref().unwrap_or(&outcome.parts);
    require(own_reply.structured.is_some() || own_reply.is_error, expected, "no structured content")
}

pub const BOTH_HALVES: Row = Row {
    id: "protocol/both-halves",
    level: Should,
    tags: &[OneReply],
    needs: &[],
    requirement: "Where there is structured content, it and the text each carry the output and \
                  the status.",
    why: "Some hosts show the model only the text, others only the structured content.",
    fix: "Put the output and the exit code in both.",
    check: both_halves,
};

fn both_halves(lab: &mut Lab) -> Checked {
    let mut any_structured = false;
    for code in [0, 173] {
        let outcome = lab.run(Call::new([out(), err(), Exit(code)]))?;
        let Some(structured) = &outcome.parts.structured else { continue };
        any_structured = true;
        for (half, content) in
            [("text", outcome.parts.text.clone()), ("structured content", structured.to_string())]
        {
            // A job with no exit code at all is the matter of exec/exit-code.
            let has_status = code == 0
                || (outcome.opening.is_some() && !outcome.shows_codes)
                || regex!(r"(^|\D)173(\D|$)").is_match(&content);
            let expected = format!("stdout, stderr and exit code {code} in the {half}");
            require(
                content.contains(OUT) && content.contains(ERR) && has_status,
                expected,
                quote(&content),
            )?;
        }
    }
    if any_structured { Ok(()) } else { unmet("results have no structured content") }
}

pub const VALID_UNICODE: Row = Row {
    id: "protocol/valid-unicode",
    level: Must,
    tags: &[BothRoutes, Since(2)],
    needs: &[Need::CapIfAny(1024)],
    requirement: "No message holds an unpaired surrogate, or a byte that is not UTF-8, after \
                  binary output or after a cut.",
    why: "Strict JSON parsers and model APIs reject such text, and it stays in the conversation.",
    fix: "Decode with replacement characters, and never cut between the halves of a UTF-16 pair.",
    check: valid_unicode,
};

fn valid_unicode(lab: &mut Lab) -> Checked {
    // Latin-1, a surrogate in UTF-8's form, and a character that the output's end cuts short.
    const BINARY: &[u8] = b"zq \xe9\xff \xed\xa0\xbd zq \xf0\x9f";
    let cap = lab.cap().unwrap_or(128 << 10).min(1 << 20);
    // Past the cap in bytes, and in UTF-16 units too.
    let pairs = "😀".repeat(cap * 3 / 4 + 64);
    lab.server()?.client().inbox.take_bad_unicode();
    for stream in Stream::BOTH {
        stays_unicode(lab, Bytes(stream, BINARY.into()), &format!("binary {stream}"))?;
        // Wherever a cut falls, counted from either end, it splits a pair in one of these.
        for padding in ["", "z"] {
            let text = format!("{padding}{pairs}{padding}");
            stays_unicode(lab, across(stream, cap, text), &format!("a long {stream} of emoji"))?;
        }
    }
    Ok(())
}

fn stays_unicode(lab: &mut Lab, step: Step, output: &str) -> Checked {
    let ran = lab.run(Call::new([step]).cap(lab.cap()));
    if let Some(fault) = lab.server()?.client().inbox.take_bad_unicode() {
        return Err(breach(format!("valid Unicode after {output}"), fault));
    }
    ran.map(drop).map_err(|stop| stop.unless_failed(LOST_REPLIES))
}
