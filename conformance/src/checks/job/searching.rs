//! A wait for a text finds it, wherever it lies in the output.

use crate::checks::prelude::*;
use crate::lab::{Job, Parts, leaves};

pub const ROWS: &[Row] = &[WAIT_FOR_TEXT];

const TEXT: &str = "zqREADY€zq";

const WAIT_FOR_TEXT: Row = Row {
    id: "job/wait-for-text",
    level: Should,
    tags: &[Lengthy, Since(2)],
    needs: &[Need::Handle, Need::Wait],
    requirement: "A wait for a text returns promptly once the job has written it, and does not deny \
                  it: in pieces, across a read, before the wait began, and anywhere in the unread \
                  output that the server still has.",
    why: "A dev server may print \"ready\" before the model gets round to waiting for it.",
    fix: "Search the unread output first, and keep the end of each chunk for the next search.",
    check: wait_for_text,
};

#[derive(Default)]
struct Case {
    when: String,
    /// What the job writes before the wait, and during it.
    before: Vec<Step>,
    during: Vec<Step>,
    is_read_first: bool,
    /// So much follows the text that a bounded buffer may have dropped it.
    is_buried: bool,
}

fn wait_for_text(lab: &mut Lab) -> Checked {
    cases().into_iter().try_for_each(|case| is_found(lab, case))
}

fn cases() -> Vec<Case> {
    let line = format!("{TEXT}\n");
    let whole = || Stdout(line.clone());
    let flood = |bytes| Flood(Stream::Stdout, Pattern::ascii(bytes));
    let case =
        |when: &str, before, during| Case { when: when.into(), before, during, ..Case::default() };
    // Inside the character of three bytes.
    let (start, end) = line.as_bytes().split_at(8);
    let [start, end] = [start, end].map(|half| vec![Bytes(Stream::Stdout, half.into())]);
    let in_pieces = Pieces(Stream::Stderr, line.clone(), vec![5], timing::settle_time());
    let mut cases = vec![
        case("in two pieces", vec![], vec![in_pieces]),
        case("before the wait", vec![whole()], vec![]),
        case("after long output", vec![flood(3 << 19), whole()], vec![]),
        case("half before the wait", start.clone(), end.clone()),
        Case { is_read_first: true, ..case("half before a read", start, end) },
    ];
    // Where buffers and pages end.
    for edge in [64 << 10, 256 << 10, 1 << 20] {
        let across = vec![flood(edge - 1), whole()];
        cases.push(case(&format!("across byte {edge}"), across.clone(), vec![]));
        let buried = [across, vec![flood(512 << 10)]].concat();
        let when = format!("across byte {edge}, with more after it");
        cases.push(Case { is_buried: true, ..case(&when, buried, vec![]) });
    }
    cases
}

fn is_found(lab: &mut Lab, case: Case) -> Checked {
    let is_to_come = !case.during.is_empty();
    let steps = [vec![Hold], case.before, vec![Hold], case.during, vec![Hold]].concat();
    let job = lab.start_job(Call::new(steps).fetching_all())?;
    job.look()?;
    job.advance()?;
    pause(timing::short_pause() * 3);
    if case.is_read_first {
        job.look()?;
    }
    let wait = job.begin_wait_for(TEXT, timing::patience())?;
    if is_to_come && lab.wait_ended(wait, wait.sent + timing::settle_time())?.is_some() {
        return Err(breach("a wait for a text goes on until it is written", "it returned at once"));
    }
    job.advance()?;
    let expected = format!("the wait returns for a text written {}", case.when);
    match lab.wait_ended(wait, Instant::now() + timing::promptly())? {
        Some(reply) => require(!denies_the_text(&reply), expected, quote(&reply.everything()))?,
        None if case.is_buried && !still_has_the_text(&job)? => lab.cancel_wait(wait)?,
        None => return Err(Basis::Lateness.breach(expected, "it goes on")),
    }
    job.let_end()
}

fn denies_the_text(reply: &Parts) -> bool {
    let denial = regex!(
        r"(?i)(?:\bnot|n't|never) (?:yet |been )*(?:writ|print|found|find|see|appear|match)"
    );
    reply.is_error || denial.is_match(&reply.everything())
}

/// In a read, or in a file that the read names.
fn still_has_the_text(job: &Job) -> Checked<bool> {
    const LONGEST_FILE: u64 = 8 << 20;
    let outcome = job.look()?;
    let is_in_file = |path: &str| {
        std::fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() < LONGEST_FILE)
            && std::fs::read_to_string(path).is_ok_and(|text| text.contains(TEXT))
    };
    let fields = outcome.parts.structured.iter().flat_map(leaves);
    let mut paths = fields.filter_map(|(_, it)| it.as_str()).filter(|it| it.starts_with('/'));
    Ok(outcome.has(Stream::Stdout, TEXT) || paths.any(is_in_file))
}
