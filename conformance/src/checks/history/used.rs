//! A server that has been used does as well as a fresh one.

use crate::checks::prelude::*;
use crate::contract::USED_SERVER_ID;

pub const USED_SERVER: Row = Row {
    id: USED_SERVER_ID,
    level: Must,
    tags: &[Lengthy, Since(3)],
    needs: &[],
    requirement: "A server that has served other calls passes what a fresh one passes.",
    why: "A host keeps one server for hours, so a fault that takes thirty calls to show is met \
          every day.",
    fix: "Look for what a call leaves behind: a counter, a table entry, a buffer or a descriptor.",
    check: used_server,
};

fn used_server(lab: &mut Lab) -> Checked {
    const CALLS: usize = 120;
    const LEAST_CALLS: usize = 40;
    const CODES: [u8; 2] = [0, 3];
    let first_calls: &[&str] = &["exec/exit-code", "exec/failure-keeps-output"];
    let fresh = CODES.iter().enumerate().map(|(number, code)| observe(lab, number, *code));
    let fresh = fresh.collect::<Checked<Vec<_>>>().map_err(|it| it.unless_failed(first_calls))?;
    let began = Instant::now();
    // A server that takes a second for each call must not hold up the whole run.
    let goes_on = |number: &usize| *number < LEAST_CALLS || began.elapsed() < timing::patience();
    (CODES.len()..CALLS).take_while(goes_on).try_for_each(|number| {
        let (code, (was, _)) = (CODES[number % CODES.len()], &fresh[number % CODES.len()]);
        let expected = format!("call {} goes as the first that exited with {code}", number + 1);
        let (is, outcome) = observe(lab, number, code).map_err(|it| it.expecting(&expected))?;
        require(is.iter().zip(was).all(|(is, was)| *is || !was), expected, outcome)
    })
}

/// What went right with a call. Whatever is wrong from the start is other rows' matter.
fn observe(lab: &mut Lab, number: usize, code: u8) -> Checked<([bool; 5], Outcome)> {
    let marker = |stream: Stream, number: usize| format!("zq{stream}{number}zq");
    let writes = Stream::BOTH.map(|it| Bytes(it, format!("{}\n", marker(it, number)).into()));
    let call = Call::new(writes.into_iter().chain([Exit(code)]));
    let Attempt { outcome, leader } = lab.attempt(call)?;
    let [has_stdout, has_stderr] = Stream::BOTH.map(|it| outcome.has(it, &marker(it, number)));
    let has_earlier = |it: &Stream| outcome.has(*it, &marker(*it, number.wrapping_sub(1)));
    // The first call has no earlier one to show, so the second speaks for both.
    let is_alone = number > 0 && !Stream::BOTH.iter().any(has_earlier);
    Ok(([leader.is_some(), has_stdout, has_stderr, outcome.has_status(code), is_alone], outcome))
}
