//! Which rows are judged in both eras, for a server that opens in both.

use super::Check;
use crate::contract::area_of;

/// The areas that are about the protocol itself.
const WHOLE_AREAS: [&str; 3] = ["protocol", "cancel", "http"];
/// Rows of those whose question belongs to one era.
const OF_ONE_ERA: [&str; 3] = ["protocol/ping", "protocol/discover-first", "http/disconnect-kills"];
/// Both eras seldom differ below the protocol, so one row stands for each other area.
const SAMPLES: [&str; 13] = [
    "exec/failure-keeps-output",
    "timeout/reported",
    "truncation/gap-marked",
    "reaping/on-timeout",
    "detach/survives-return",
    "job/readable",
    "session/usable-after-timeout",
    "history/used-server",
    "shutdown/eof-reaps",
    "confinement/directory-used",
    "restart/quiet-stdout",
    "healthcheck/gates",
    "snapshot/failure",
];

impl Check {
    pub fn is_judged_in_both_eras(&self) -> bool {
        let id = self.id.as_str();
        SAMPLES.contains(&id) || (WHOLE_AREAS.contains(&area_of(id)) && !OF_ONE_ERA.contains(&id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_area_has_a_row_in_both_eras() {
        let all = crate::checks::all();
        for area in all.chunk_by(|a, b| area_of(&a.id) == area_of(&b.id)) {
            assert!(area.iter().any(Check::is_judged_in_both_eras), "{}", area[0].id);
        }
        for id in SAMPLES.iter().chain(&OF_ONE_ERA) {
            assert!(all.iter().any(|check| check.id == *id), "{id}");
        }
    }
}
