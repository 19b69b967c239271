//! Keeps a row to what it states, where one of its cases runs into something else.

use super::prelude::*;

/// Goes on where a further case does not apply, as when the server's policy refuses it.
pub fn unless_skipped(case: Checked) -> Checked {
    if matches!(case, Err(Stop::Skip(_))) { Ok(()) } else { case }
}

/// A breach counts only if the server passes `control`, a plainer case that `row` judges.
pub fn unless_also(
    lab: &mut Lab,
    result: Checked,
    row: &str,
    control: impl Fn(&mut Lab) -> Checked,
) -> Checked {
    let Err(Stop::Breach(_)) = result else { return result };
    let evidence = lab.evidence();
    // Twice, since a skip is final and load may spoil one try. It causes no leak, though.
    let controlled = match control(lab) {
        Err(Stop::Breach(plain)) if plain.is_leak => Err(Stop::Breach(plain)),
        first => first.or_else(|_| control(lab)),
    };
    match controlled {
        Ok(()) => {
            lab.dismiss_server_showing(evidence);
            result
        }
        Err(plain @ Stop::Breach(_)) => {
            skip(format!("a plainer case, which is for {row}, fails too: {plain}"))
        }
        Err(stop) => Err(stop),
    }
}
