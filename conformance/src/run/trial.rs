//! Runs one check once, and discounts what the machine's own trouble could explain.

use std::collections::BTreeSet;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use super::decide::{Conditions, Seen};
use super::share::IdleServer;
use super::{Runner, Task};
use crate::base::headroom::Headroom;
use crate::base::trouble;
use crate::contract::{Basis, Checked, Kind, OfKind, SkipKind, Stop, timing, undecided};
use crate::lab::{Generation, Lab};
use crate::mcp::Era;
use crate::server::Evidence;

#[derive(Clone)]
pub struct Trial {
    pub result: Checked,
    pub conditions: Conditions,
    /// Its own; and once it speaks for a row, each other one in which that went as badly.
    pub eras: BTreeSet<Era>,
    /// Only the second era, or another row's message, kept its row from passing.
    pub widens_its_row: bool,
    /// The row that it was a trial of, where it speaks for another.
    pub seen_in: Option<String>,
    pub note: Option<String>,
    pub evidence: Evidence,
    pub took: Duration,
    /// The checks that its server had been through.
    pub history: Vec<String>,
    /// How the server ended, where that came too late for the check to see.
    pub died_afterwards: Option<String>,
    /// A process limit that the checks beside this one may have used up for a moment.
    pub crowded_by: Option<Headroom>,
    /// Whether a rate limit held a message back while a command was under way, and then lifted.
    pub was_stalled: bool,
}

impl Trial {
    pub fn of(result: Checked) -> Self {
        Self {
            result,
            conditions: Conditions::Fresh,
            eras: BTreeSet::new(),
            widens_its_row: false,
            seen_in: None,
            note: None,
            evidence: Evidence::default(),
            took: Duration::ZERO,
            history: Vec::new(),
            died_afterwards: None,
            crowded_by: None,
            was_stalled: false,
        }
    }

    pub fn seen(&self) -> Seen {
        match &self.result {
            Ok(()) => Seen::Pass,
            Err(stop) if stop.basis() == Some(Basis::Lateness) => Seen::Late,
            Err(Stop::Breach(_)) => Seen::Fault,
            Err(Stop::Blocked(_)) => Seen::Blocked,
            Err(Stop::Skip(..)) => Seen::Skip,
            Err(Stop::Undecided(_)) if self.was_stalled => Seen::Stalled,
            Err(Stop::Undecided(_)) => Seen::Void,
        }
    }

    pub fn in_words(&self) -> String {
        self.result.as_ref().err().map_or("a pass".into(), Stop::to_string)
    }

    pub fn add_note(&mut self, note: &str) {
        self.note = Some(self.note.take().map_or(note.into(), |own| format!("{note}; {own}")));
    }
}

impl<'a> Runner<'a> {
    /// It uses up the idle server, and may leave one.
    pub(super) fn try_once(&self, task: Task<'a>, idle: &mut Option<IdleServer<'a>>) -> Trial {
        let started = Instant::now();
        let run = || {
            // From the id, so that a check gets the same cases when it is run alone.
            let seed = task.check.id.bytes().fold(self.generation.seed, |seed, byte| {
                seed.wrapping_mul(31).wrapping_add(byte.into())
            });
            let (lab, history) = self.lab_for(task, idle)?;
            let mut lab = lab.generating(Generation { seed, ..self.generation.clone() });
            lab.switch_route(task.route);
            lab.switch_part(task.part);
            let mut trial = self.observe(task, &mut lab, started);
            trial.history = if trial.evidence.is_shared { history } else { Vec::new() };
            let (link, lab) = self.confirm_the_link(task, lab, started);
            trial.result = link.and(trial.result);
            if let Some(lab) = lab.filter(|lab| leaves_its_server_fit(&trial, task, lab)) {
                *idle = self.hand_on(lab, task, &trial.history);
            }
            Checked::Ok(trial)
        };
        let trial = catch_unwind(AssertUnwindSafe(run))
            .unwrap_or_else(|_| Err(undecided("the check panicked; this is a bug in shellproof")));
        Trial {
            took: started.elapsed(),
            eras: [task.era(&self.site.target)].into(),
            widens_its_row: task.is_in_second_era,
            ..trial.unwrap_or_else(|stop| Trial::of(Err(stop)))
        }
    }

    fn observe(&self, task: Task, lab: &mut Lab, started: Instant) -> Trial {
        let result = (task.check.run)(lab).map_err(|stop| match stop.basis() {
            Some(Basis::Silence) if lab.is_only_slow() => stop.resting_on(Basis::Lateness),
            _ => stop,
        });
        let result = lab.call_the_roll().and(super::setbacks::weigh(result, lab));
        let mut trial = Trial {
            note: lab.take_note(),
            was_stalled: lab.notifier().delays().setbacks().has_a_lifted_stall(),
            evidence: lab.evidence(),
            // While the check's processes still take up their room.
            ..Trial::of(self.discount_trouble(result, started))
        };
        if matches!(trial.seen(), Seen::Fault | Seen::Blocked) {
            trial.crowded_by = Headroom::now();
            // A command that dies with its server may be heard of first.
            let has_died = || lab.how_the_server_died().is_some();
            if !task.handles_its_server()
                && lab.notifier().holds_within(timing::short_pause(), has_died)
            {
                trial.result = trial.result.of_kind(Kind::ServerDied);
            }
        } else if !task.handles_its_server() {
            look_at_the_aftermath(&mut trial, lab, started);
        }
        trial
    }

    /// What was seen while the machine was short of something says nothing about the server.
    fn discount_trouble(&self, result: Checked, started: Instant) -> Checked {
        if let Some(cause) = trouble::since(started) {
            return Err(undecided(cause));
        }
        if let Some(room) = Headroom::now().filter(Headroom::is_used_up) {
            return Err(undecided(room));
        }
        let target = &self.site.target;
        let inherits_tmpdir =
            target.launches() && target.env.iter().all(|(name, _)| name != "TMPDIR");
        if let Err(breach @ (Stop::Breach(_) | Stop::Blocked(_))) = &result
            && inherits_tmpdir
            && let Err(error) = tempfile::tempfile().and_then(|mut file| file.write_all(b"\n"))
        {
            let folder = std::env::temp_dir();
            return Err(undecided(format!(
                "TMPDIR ({}) is not writable, and the server may need it: {error}; {breach}",
                folder.display()
            )));
        }
        result
    }
}

/// After a breach, a job or a session may be left in any state.
fn leaves_its_server_fit(trial: &Trial, task: Task, lab: &Lab) -> bool {
    let is_plain = task.tool.handle.is_none() && task.tool.session.is_none();
    match &trial.result {
        Ok(()) => true,
        Err(Stop::Skip(SkipKind::Need, _)) => is_plain,
        Err(stop) => is_plain && stop.basis() == Some(Basis::Fact) && lab.clear_up(false),
    }
}

/// A crash or a hang must not hide behind a pass, or behind lateness that a later trial clears.
fn look_at_the_aftermath(trial: &mut Trial, lab: &Lab, started: Instant) {
    let is_late = trial.seen() == Seen::Late;
    let has_answered = lab.clear_up(is_late);
    if trouble::since(started).is_some() {
        return;
    }
    trial.died_afterwards = lab.how_the_server_died();
    if is_late && (!has_answered || trial.died_afterwards.is_some()) {
        let never = trial.died_afterwards.take().unwrap_or("no reply came".into());
        trial.add_note(&format!("it was not merely late: once the command had ended, {never}"));
        trial.result = trial.result.clone().map_err(|stop| stop.resting_on(Basis::Silence));
    }
}
