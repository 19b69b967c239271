//! The `timeout` area: a deadline ends the command, on time, and the result says so.

pub mod deadline;
pub mod ending;
pub mod setting;

use super::prelude::*;

/// Lets a call run into the lab's timeout. There is no `exec` in front, which would let a server
/// pass that kills only its shell.
fn time_out(lab: &mut Lab, call: Call) -> Checked<(Running, Outcome)> {
    let running = lab.start(call.timeout(lab.timeout()?))?;
    let outcome = running.expire()?;
    Ok((running, outcome))
}

fn ends_in_time(lab: &mut Lab, call: Call) -> Checked {
    let (running, _) = time_out(lab, call)?;
    running.leader.alone().gone("the reply")
}

/// Whether a flag says that it timed out, whatever the words are.
fn is_flagged(lab: &Lab, outcome: &Outcome) -> bool {
    lab.tool().result.timed_out.as_ref().and_then(|flag| flag.flag(&outcome.parts)) == Some(true)
}
