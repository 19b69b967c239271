//! The one function from a check's trials to its verdict, or to the next trial.
//!
//! Only lateness is ever cleared. A fault is judged, or goes to `history/used-server`.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Seen {
    Pass,
    Skip,
    /// A wrong result, a leak, a crash or a hang.
    Fault,
    /// The same, where another row may be the one to report it.
    Blocked,
    Late,
    /// Nothing about the server.
    Void,
    /// The same, because of a rate limit that has since lifted.
    Stalled,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conditions {
    /// On a server that had been through other checks.
    Used,
    /// Beside other checks, which may have used up a process limit that is near.
    Crowded,
    /// On a new server, beside other checks.
    Fresh,
    /// The same, while the processors were seen to have time to spare.
    Quiet,
    /// On a new server, with no other check running.
    Alone,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retry {
    Fresh,
    Quiet,
    Alone,
}

/// Each number is a trial's place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    Retry(Retry),
    /// The row gets what this trial saw.
    Stands(usize),
    /// The same, and `history/used-server` gets the fault of the second.
    Worn(usize, usize),
    /// An error: this trial's breach neither came again nor was cleared.
    Unconfirmed(usize),
}

pub fn next(trials: &[(Seen, Conditions)]) -> Next {
    use Conditions::*;
    use Seen::*;
    let first = |seen: &[Seen], conditions: &[Conditions]| {
        trials.iter().position(|trial| seen.contains(&trial.0) && conditions.contains(&trial.1))
    };
    if let Some(fault) = first(&[Fault], &[Fresh, Quiet, Alone]) {
        return Next::Stands(fault);
    }
    let used_fault = first(&[Fault], &[Used]);
    let crowded = first(&[Fault, Blocked], &[Crowded]);
    let unconfirmed = crowded.map(Next::Unconfirmed);
    if let Some(blocked) = first(&[Blocked], &[Fresh, Quiet, Alone]) {
        let hidden = first(&[Fault], &[Crowded]).map(Next::Unconfirmed);
        return used_fault.map(Next::Stands).or(hidden).unwrap_or(Next::Stands(blocked));
    }
    let worn = first(&[Fault, Blocked], &[Used]);
    let late = trials.iter().position(|(seen, _)| *seen == Late);
    let Some((&(seen, conditions), earlier)) = trials.split_last() else {
        return Next::Retry(Retry::Fresh);
    };
    let last = earlier.len();
    let was_alone_before = earlier.iter().any(|(_, conditions)| *conditions == Alone);
    match (seen, conditions) {
        (Fault | Blocked | Skip, Used) => Next::Retry(Retry::Fresh),
        (Fault | Blocked, _) => Next::Retry(Retry::Alone),
        (Late, Quiet | Alone) if last > 0 => Next::Stands(used_fault.unwrap_or(last)),
        (Late, _) if late == Some(last) => Next::Retry(Retry::Quiet),
        (Late, _) => Next::Retry(Retry::Alone),
        // A limit leaves the most room just after it has lifted.
        (Stalled, Alone) if !was_alone_before => Next::Retry(Retry::Alone),
        (Void | Stalled, Alone) if last > 0 => Next::Stands(worn.unwrap_or(last)),
        (Void | Stalled, _) => Next::Retry(Retry::Alone),
        (Pass | Skip, _) => {
            let uncleared = late.filter(|_| seen == Skip).map(Next::Unconfirmed);
            let worn = worn.map(|worn| Next::Worn(last, worn));
            worn.or(unconfirmed).or(uncleared).unwrap_or(Next::Stands(last))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Conditions::*;
    use super::Next::{Stands, Unconfirmed, Worn};
    use super::Seen::*;
    use super::*;

    type Trials = Vec<(Seen, Conditions)>;

    const SEEN: [Seen; 7] = [Pass, Skip, Fault, Blocked, Late, Void, Stalled];
    const CONDITIONS: [Conditions; 5] = [Used, Crowded, Fresh, Quiet, Alone];

    fn followed_by(trials: &Trials, conditions: &[Conditions]) -> Vec<Trials> {
        let all = SEEN.iter().flat_map(|seen| conditions.iter().map(|it| (*seen, *it)));
        all.map(|trial| [&trials[..], &[trial]].concat()).collect()
    }

    fn every_sequence_of_up_to_three() -> Vec<Trials> {
        let longer = |all: &[Trials]| -> Vec<Trials> {
            all.iter().flat_map(|trials| followed_by(trials, &CONDITIONS)).collect()
        };
        let one = longer(&[Vec::new()]);
        let two = longer(&one);
        let three = longer(&two);
        [one, two, three].concat()
    }

    #[test]
    fn the_table() {
        let again = Next::Retry;
        let table: &[(&[(Seen, Conditions)], Next)] = &[
            (&[(Pass, Used)], Stands(0)),
            (&[(Skip, Fresh)], Stands(0)),
            (&[(Skip, Used)], again(Retry::Fresh)),
            (&[(Skip, Used), (Pass, Fresh)], Stands(1)),
            (&[(Fault, Fresh)], Stands(0)),
            (&[(Blocked, Fresh)], Stands(0)),
            (&[(Fault, Used)], again(Retry::Fresh)),
            (&[(Fault, Used), (Fault, Fresh)], Stands(1)),
            (&[(Fault, Used), (Pass, Fresh)], Worn(1, 0)),
            (&[(Fault, Used), (Skip, Fresh)], Worn(1, 0)),
            (&[(Fault, Used), (Blocked, Fresh)], Stands(0)),
            (&[(Blocked, Used), (Pass, Fresh)], Worn(1, 0)),
            (&[(Fault, Used), (Late, Fresh), (Pass, Quiet)], Worn(2, 0)),
            (&[(Fault, Used), (Void, Fresh), (Void, Alone)], Stands(0)),
            (&[(Fault, Crowded)], again(Retry::Alone)),
            (&[(Fault, Crowded), (Fault, Alone)], Stands(1)),
            (&[(Fault, Crowded), (Pass, Alone)], Unconfirmed(0)),
            (&[(Late, Used)], again(Retry::Quiet)),
            (&[(Late, Alone)], again(Retry::Quiet)),
            (&[(Late, Fresh), (Pass, Quiet)], Stands(1)),
            (&[(Late, Fresh), (Late, Quiet)], Stands(1)),
            (&[(Late, Fresh), (Skip, Quiet)], Unconfirmed(0)),
            (&[(Late, Fresh), (Late, Fresh)], again(Retry::Alone)),
            (&[(Late, Fresh), (Late, Fresh), (Late, Alone)], Stands(2)),
            (&[(Void, Used)], again(Retry::Alone)),
            (&[(Void, Fresh), (Pass, Alone)], Stands(1)),
            (&[(Void, Fresh), (Void, Alone)], Stands(1)),
            (&[(Stalled, Fresh), (Stalled, Alone)], again(Retry::Alone)),
            (&[(Stalled, Fresh), (Stalled, Alone), (Stalled, Alone)], Stands(2)),
        ];
        for (trials, expected) in table {
            assert_eq!(next(trials), *expected, "{trials:?}");
        }
    }

    #[test]
    fn in_no_sequence_does_a_fault_go_unreported() {
        for trials in every_sequence_of_up_to_three() {
            let has = |seen| trials.iter().any(|trial| trial.0 == seen);
            let shown = match next(&trials) {
                Next::Retry(_) => continue,
                Stands(place) | Worn(_, place) => trials[place].0,
                Unconfirmed(_) => Void,
            };
            if has(Fault) || has(Blocked) {
                assert!(shown != Pass && shown != Skip, "{trials:?}");
            }
            if has(Fault) && matches!(next(&trials), Stands(_)) && shown == Blocked {
                // Only where no fresh server could be asked, and then the block itself is judged.
                assert!(matches!(trials.last(), Some((Void | Stalled, Alone))), "{trials:?}");
            }
            assert!(!(has(Late) && shown == Skip), "{trials:?}");
        }
    }

    #[test]
    fn in_no_sequence_is_load_held_against_a_server() {
        for trials in every_sequence_of_up_to_three() {
            if let Stands(place) | Worn(place, _) = next(&trials) {
                match trials[place] {
                    (Late, conditions) => {
                        assert!(place > 0 && [Quiet, Alone].contains(&conditions), "{trials:?}");
                    }
                    (Fault | Blocked, conditions) => assert_ne!(conditions, Crowded, "{trials:?}"),
                    _ => {}
                }
            }
        }
    }

    #[test]
    fn every_check_ends_within_five_trials() {
        let mut open = followed_by(&Vec::new(), &CONDITIONS);
        for _ in 0..5 {
            let retried = |trials: &Trials| match next(trials) {
                Next::Retry(Retry::Fresh) => followed_by(trials, &[Fresh, Crowded]),
                Next::Retry(Retry::Quiet) => followed_by(trials, &[Fresh, Quiet, Alone]),
                Next::Retry(Retry::Alone) => followed_by(trials, &[Alone]),
                _ => Vec::new(),
            };
            open = open.iter().flat_map(retried).collect();
        }
        assert_eq!(open, Vec::<Trials>::new());
    }
}
