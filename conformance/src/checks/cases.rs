//! Keeps a row to what it states, where one of its cases runs into something else.

use super::prelude::*;
use crate::contract::{Rows, SkipKind};

/// Goes on where a further case does not apply, as when the server's policy refuses it.
pub fn unless_skipped<T>(
    lab: &mut Lab,
    case: impl FnOnce(&mut Lab) -> Checked<T>,
) -> Checked<Option<T>> {
    match case(lab) {
        Err(Stop::Skip(_, reason)) => {
            lab.note(format!("a further case was skipped: {reason}"));
            Ok(None)
        }
        done => done.map(Some),
    }
}

/// The faults of a command whose output is too short to be cut.
pub const LOST_OUTPUT: &[Kind] = &[Kind::NoOutput, Kind::WrongOutput];

/// Generated commands, for a row that has cases of its own too.
pub fn also_for_commands(lab: &mut Lab, asked: &[Kind], is_wanted: fn(Command) -> bool) -> Checked {
    match lab.for_commands(asked, is_wanted) {
        Err(Stop::Skip(SkipKind::Need, _)) => Ok(()),
        judged => unless_skipped(lab, |_| judged).map(drop),
    }
}

/// A breach counts only if the server passes `control`, a plainer case that `rows` judge.
pub fn unless_also(
    lab: &mut Lab,
    result: Checked,
    rows: Rows,
    control: impl FnOnce(&mut Lab) -> Checked,
) -> Checked {
    let Err(breach @ Stop::Breach(_)) = result else { return result };
    let evidence = lab.evidence();
    let fails_too = control(lab).is_err_and(|stop| stop.basis().is_some());
    lab.dismiss_server_showing(evidence);
    Err(if fails_too { breach.unless_failed(rows) } else { breach })
}
