//! A budget comes back to a service that has run for long.

use crate::checks::prelude::*;
use crate::checks::supervision::{BUDGET_SETTING, Career, RESET_SETTING, Run, policy};

pub const BUDGET_RESETS: Row = Row {
    id: "restart/budget-resets",
    level: Must,
    tags: &[Lengthy, Since(3)],
    needs: &[Need::Config, BUDGET_SETTING, RESET_SETTING],
    requirement: "A run of the declared length restores the budget.",
    why: "Otherwise three crashes in a week end a service for good.",
    fix: "Set the count of failures back when a run has lasted `reset_after`.",
    check: budget_resets,
};

fn budget_resets(lab: &mut Lab) -> Checked {
    let budget = policy(lab).restart.budget_for(3);
    let career = |runs| Career { budget, resets: true, gets_ready: false, runs };
    // The last run that the budget allows is the long one.
    let runs = [false, false, true].map(|is_long| Run { is_long, ..Run::default() });
    let restored = career(runs.into()).goes_as_declared(lab);
    unless_also(lab, restored, &["restart/budget"], |lab| {
        Career { resets: false, ..career(Vec::new()) }.goes_as_declared(lab)
    })
}
