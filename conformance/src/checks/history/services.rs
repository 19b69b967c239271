//! A service after any sequence of runs.

use proptest::sample::select;

use crate::checks::prelude::*;
use crate::checks::supervision::{
    BUDGET_SETTING, Career, RESET_SETTING, Run, RunEnding, can_set, policy,
};

pub const SERVICES: Row = Row {
    id: "history/services",
    level: Must,
    tags: &[Lengthy, Parts(2), Property, Since(3)],
    needs: &[Need::Config, BUDGET_SETTING],
    requirement: "For any sequence of short and long runs and endings, a service is started exactly as \
                  often as the declared policy says.",
    why: "A counter that is right for three crashes in a row can be wrong after a long run or a signal.",
    fix: "Decide in one place what follows a run, from its ending, its length and the count so far.",
    check: services,
};

fn services(lab: &mut Lab) -> Checked {
    use RunEnding::*;
    lab.fewer_cases(8);
    let can_reset = can_set(lab, RESET_SETTING);
    let restart = &policy(lab).restart;
    let killed = if IS_POSIX { Signal } else { Failure };
    let run = (any::<bool>(), select(vec![Failure, Failure, Failure, Success, killed]))
        .prop_map(|(is_long, ending)| Run { is_long, ending });
    let has_healthchecks = !policy(lab).healthcheck.readiness.is_empty()
        && can_set(lab, Need::Setting("before.healthcheck"));
    let career = |(starts, resets, gets_ready, runs)| Career {
        budget: restart.budget_for(starts),
        resets: resets && can_reset,
        gets_ready: gets_ready && has_healthchecks,
        runs,
    };
    let any_career = (2..=3usize, any::<bool>(), any::<bool>(), vec(run, 1..4)).prop_map(career);
    // Each ending where it is a long run's, and the budget is all but spent.
    let edges = [Success, killed, Failure].map(|ending| {
        let is_failure = ending == Failure;
        career((2, !is_failure, is_failure, vec![Run::default(), Run { is_long: true, ending }]))
    });
    lab.for_all(any_career, edges, |lab, career| career.goes_as_declared(lab))
}
