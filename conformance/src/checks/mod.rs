//! The registry: every row of the contract, each beside the check that decides it.

mod cancel;
mod cases;
mod confinement;
mod detach;
mod eras;
mod exec;
mod healthcheck;
mod history;
mod http;
mod job;
mod launch;
pub mod protocol;
mod reaping;
mod restart;
mod results;
mod session;
mod shutdown;
pub mod snapshot;
mod supervision;
mod timeout;
mod truncation;

use std::sync::Arc;

use crate::contract::{Checked, Level, Need};
use crate::lab::Lab;

/// What every area uses.
mod prelude {
    pub use std::time::{Duration, Instant};

    pub use proptest::collection::vec;
    pub use proptest::prelude::{Strategy, any};
    pub use serde_json::{Value, json};
    pub use shellproof_probe::Step::{self, *};
    pub use shellproof_probe::{LEADER, Pattern, Stream};

    pub use crate::base::excerpt::quote;
    pub use crate::base::notifier::{pause, pause_until, poll};
    pub use crate::base::os::signal::*;
    pub use crate::base::os::{IS_POSIX, signal_name};
    pub(crate) use crate::base::regex;
    pub use crate::base::words::{shell_word, text_of};
    pub use crate::checks::Row;
    pub use crate::checks::Tag::*;
    pub use crate::checks::cases::{LOST_OUTPUT, also_for_commands, unless_also, unless_skipped};
    pub use crate::checks::results::{gives, has_both_streams};
    pub use crate::contract::Level::{Must, Should};
    pub use crate::contract::{
        Basis, Checked, Kind, Need, OfKind, Stop, blocked, breach, kinds_where, require,
        restricted, timing, undecided, unmet,
    };
    pub use crate::lab::generate::{Command, Ending, Output};
    pub use crate::lab::{
        Attempt, Call, Control, Form, Lab, Outcome, PLAIN_CALLS, Probe, Ran, Running, SavedScript,
        Tree,
    };

    /// Output that no server says by itself.
    pub const OUT: &str = "zqOUTzq";
    pub const ERR: &str = "zqERRzq";

    pub fn out() -> Step {
        Stdout(OUT.into())
    }

    pub fn err() -> Step {
        Stderr(ERR.into())
    }

    /// A line on which the shell itself puts `job` in the background before it runs the probe.
    pub fn after_a_shell_job(lab: &Lab, job: &SavedScript) -> String {
        format!("{} {job} >/dev/null 2>&1 & {{}}", shell_word(&lab.probe()))
    }

    /// A leader with a child and a grandchild, all holding.
    pub fn family() -> [Step; 2] {
        [Step::job("child", [Step::child("grandchild", [])]), Hold]
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tag {
    /// Its inputs are generated.
    Property,
    /// Runs only with `--slow`.
    Slow,
    /// Takes seconds, so it starts first.
    Lengthy,
    /// Its cases each wait, so they may be dealt out among this many servers.
    Parts(usize),
    /// May get huge replies, so few such checks run at once.
    Heavy,
    /// Is about a race that load would decide, so nothing runs beside it.
    Alone,
    /// Runs twice where a result can come both in the first reply and through a handle.
    BothRoutes,
    /// Is about what one reply holds, so the first is made to wait where it can be.
    OneReply,
    /// Applies to a supervisor that has no tool for commands too.
    EvenWithoutATool,
    /// The contract that added the row. Without this tag it is the first.
    Since(u32),
}

/// A row of the contract, as an area writes it.
pub struct Row {
    id: &'static str,
    level: Level,
    tags: &'static [Tag],
    needs: &'static [Need],
    requirement: &'static str,
    why: &'static str,
    fix: &'static str,
    check: fn(&mut Lab) -> Checked,
}

/// A row of the contract, or a snapshot case.
#[derive(Clone)]
pub struct Check {
    pub id: String,
    pub level: Level,
    pub tags: &'static [Tag],
    /// The first that cannot be met is the reason for a skip.
    pub needs: Vec<Need>,
    pub requirement: String,
    pub why: &'static str,
    pub fix: &'static str,
    pub run: Procedure,
}

type Procedure = Arc<dyn Fn(&mut Lab) -> Checked + Send + Sync>;

impl Check {
    pub fn has(&self, tag: Tag) -> bool {
        self.tags.contains(&tag)
    }

    /// The contract that added it.
    pub fn since(&self) -> u32 {
        let contract = |tag: &Tag| if let Tag::Since(it) = tag { Some(*it) } else { None };
        self.tags.iter().find_map(contract).unwrap_or(1)
    }

    pub fn parts(&self) -> usize {
        let parts = |tag: &Tag| if let Tag::Parts(it) = tag { Some(*it) } else { None };
        self.tags.iter().find_map(parts).unwrap_or(1)
    }

    /// Such as `MUST, property`.
    pub fn kind(&self) -> String {
        let tags = [(Tag::Property, ", property"), (Tag::Slow, ", slow")];
        tags.iter()
            .filter(|(tag, _)| self.has(*tag))
            .fold(self.level.to_string(), |kind, (_, name)| kind + name)
    }
}

pub fn ids(checks: &[Check]) -> Vec<String> {
    checks.iter().map(|check| check.id.clone()).collect()
}

pub fn all() -> Vec<Check> {
    let areas = [
        protocol::ROWS,
        launch::ROWS,
        exec::status::ROWS,
        exec::concurrent::ROWS,
        exec::output::ROWS,
        exec::streams::ROWS,
        exec::input::ROWS,
        exec::shell::ROWS,
        exec::isolation::ROWS,
        timeout::deadline::ROWS,
        timeout::ending::ROWS,
        timeout::setting::ROWS,
        truncation::cut::ROWS,
        truncation::measure::ROWS,
        truncation::cost::ROWS,
        reaping::ROWS,
        reaping::any_tree::ROWS,
        reaping::upkeep::ROWS,
        detach::ROWS,
        cancel::ROWS,
        job::reading::ROWS,
        job::waiting::ROWS,
        job::searching::ROWS,
        job::ending::ROWS,
        job::input::ROWS,
        job::bookkeeping::ROWS,
        session::ROWS,
        history::ROWS,
        shutdown::ROWS,
        confinement::directory::ROWS,
        confinement::environment::ROWS,
        restart::ROWS,
        healthcheck::ROWS,
        http::ROWS,
    ];
    let check = |&Row { id, level, tags, needs, requirement, why, fix, check }: &Row| Check {
        id: id.into(),
        level,
        tags,
        needs: needs.into(),
        requirement: requirement.into(),
        why,
        fix,
        run: Arc::new(move |lab| check(lab).and_then(|()| lab.has_read_the_case())),
    };
    areas.into_iter().flatten().map(check).chain(snapshot::bundled()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::regex;

    #[test]
    fn ids_are_unique_and_well_formed() {
        let mut seen = std::collections::HashSet::new();
        for check in all() {
            assert!(regex!("^[a-z]+/[a-z0-9]+(-[a-z0-9]+)*$").is_match(&check.id), "{}", check.id);
            assert!(
                check.requirement.ends_with('.')
                    && check.why.ends_with('.')
                    && check.fix.ends_with('.'),
                "{}",
                check.id
            );
            assert!(seen.insert(check.id.clone()), "{} twice", check.id);
        }
    }

    #[test]
    fn bundled_adapters_promise_only_should_rows() {
        let should: Vec<String> =
            all().into_iter().filter(|c| c.level == Level::Should).map(|c| c.id).collect();
        for tool in
            crate::adapter::Adapter::bundled().into_values().flat_map(|adapter| adapter.tools)
        {
            assert!(
                !tool.promises.is_empty() && tool.promises.iter().all(|id| should.contains(id))
            );
        }
    }
}
