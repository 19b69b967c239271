//! Runs checks side by side, then confirms alone whatever load could have caused.

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::adapter::Mapping;
use crate::bell::{interrupted, lock};
use crate::checks::{Check, Level, Tag};
use crate::headroom::Headroom;
use crate::lab::{Evidence, Generation, Lab};
use crate::report::{NEEDS_SLOW, Row, Verdict};
use crate::target::Target;
use crate::text::excerpt;
use crate::trouble;
use crate::verdict::{Basis, Checked, Stop, skip, undecided};

/// After this many checks in a row stay undecided alone, the trouble is not load.
const UNDECIDED_IN_A_ROW: usize = 3;

pub struct Runner<'a> {
    pub target: &'a Target,
    pub jobs: usize,
    pub generation: Generation,
}

#[derive(Clone, Copy)]
struct Job<'a> {
    /// Its place in the report.
    index: usize,
    check: &'a Check,
    tool: &'a Mapping,
}

struct Attempt {
    result: Checked,
    note: Option<String>,
    evidence: Evidence,
    took: Duration,
    /// A process limit that the checks beside this breach may have used up for a moment.
    crowded_by: Option<Headroom>,
}

impl Attempt {
    fn basis(&self) -> Option<Basis> {
        match &self.result {
            Err(Stop::Breach(breach)) => Some(breach.basis),
            _ => None,
        }
    }

    fn is_undecided(&self) -> bool {
        matches!(self.result, Err(Stop::Undecided(_)))
    }
}

#[derive(Default)]
struct Queue<'a> {
    waiting: Vec<Job<'a>>,
    heavy_is_running: bool,
    done: Vec<(Job<'a>, Attempt)>,
}

impl Runner<'_> {
    pub fn run(&self, checks: &[Check], tools: &[Mapping]) -> Vec<Row> {
        let pairs = checks.iter().flat_map(|check| tools.iter().map(move |tool| (check, tool)));
        let jobs = pairs.enumerate().map(|(index, (check, tool))| Job { index, check, tool });
        let (alone, together): (Vec<Job>, _) = jobs.partition(|job| job.check.has(Tag::Alone));
        let progress = ProgressBar::new((alone.len() + together.len()) as u64);
        progress.set_style(
            ProgressStyle::with_template("{bar:24} {pos}/{len} {elapsed} {wide_msg}")
                .expect("a valid template"),
        );
        keep_ticking(&progress);

        let mut done = self.run_together(together, &progress);
        done.extend(alone.into_iter().map(|job| (job, self.attempt(job, &progress))));
        done.sort_by_key(|(job, _)| job.index);
        let mut undecided_in_a_row = 0;
        for (job, first) in &mut done {
            let is_doubtful = first.crowded_by.is_some()
                || first.basis().is_some_and(|basis| basis != Basis::Fact)
                || (first.is_undecided() && undecided_in_a_row < UNDECIDED_IN_A_ROW);
            if is_doubtful && !interrupted() {
                progress.inc_length(1);
                confirm(first, self.attempt(*job, &progress));
                undecided_in_a_row = if first.is_undecided() { undecided_in_a_row + 1 } else { 0 };
            }
        }
        progress.finish_and_clear();
        done.into_iter().map(|(job, attempt)| row(job, attempt)).collect()
    }

    fn run_together<'a>(
        &self,
        mut waiting: Vec<Job<'a>>,
        progress: &ProgressBar,
    ) -> Vec<(Job<'a>, Attempt)> {
        // The longest first, so that the run does not end on one of them.
        waiting.sort_by_key(|job| {
            [Tag::Slow, Tag::Heavy, Tag::Lengthy].map(|tag| !job.check.has(tag))
        });
        let workers = self.jobs.min(waiting.len());
        let queue = Mutex::new(Queue { waiting, ..Queue::default() });
        let next = || {
            let mut queue = lock(&queue);
            let place = queue
                .waiting
                .iter()
                .position(|job| !(queue.heavy_is_running && job.check.has(Tag::Heavy)))?;
            let job = queue.waiting.remove(place);
            queue.heavy_is_running |= job.check.has(Tag::Heavy);
            Some(job)
        };
        // A worker that finds only heavy checks leaves them to the one that is running one.
        let work = || {
            while let Some(job) = next().filter(|_| !interrupted()) {
                let mut attempt = self.attempt(job, progress);
                if workers > 1 && attempt.basis() == Some(Basis::Fact) {
                    attempt.crowded_by = Headroom::now();
                }
                let mut queue = lock(&queue);
                queue.heavy_is_running &= !job.check.has(Tag::Heavy);
                queue.done.push((job, attempt));
            }
        };
        std::thread::scope(|scope| {
            // This thread works too, so the run goes on if no other can be had.
            for _ in 1..workers {
                let _ = std::thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        std::mem::take(&mut lock(&queue).done)
    }

    fn attempt(&self, Job { check, tool, .. }: Job, progress: &ProgressBar) -> Attempt {
        progress.set_message(check.id.clone());
        let (started, mut note, mut evidence) = (Instant::now(), None, Evidence::default());
        let run = || {
            if check.has(Tag::Slow) && !self.generation.slow {
                return skip(NEEDS_SLOW);
            }
            let mut lab = Lab::new(self.target, tool)?;
            // From the id, so that a check gets the same cases when it is run alone.
            let seed = check.id.bytes().fold(self.generation.seed, |seed, byte| {
                seed.wrapping_mul(31).wrapping_add(byte.into())
            });
            lab.generation = Generation { seed, ..self.generation.clone() };
            let result = (check.run)(&mut lab);
            (note, evidence) = (lab.note.take(), lab.evidence());
            // While the check's processes still take up their room.
            self.discount_trouble(result, started)
        };
        let result = catch_unwind(AssertUnwindSafe(run))
            .unwrap_or_else(|_| Err(undecided("the check panicked; this is a bug in shellproof")));
        progress.inc(1);
        Attempt { result, note, evidence, took: started.elapsed(), crowded_by: None }
    }

    /// What was seen while the machine was short of something says nothing about the server.
    fn discount_trouble(&self, result: Checked, started: Instant) -> Checked {
        if let Some(cause) = trouble::since(started) {
            return Err(undecided(cause));
        }
        if let Some(room) = Headroom::now().filter(Headroom::is_used_up) {
            return Err(undecided(room));
        }
        let inherits_tmpdir =
            self.target.launches() && self.target.env.iter().all(|(name, _)| name != "TMPDIR");
        if let Err(breach @ Stop::Breach(_)) = &result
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

/// indicatif's own ticker panics if it gets no thread.
fn keep_ticking(progress: &ProgressBar) {
    let progress = progress.clone();
    let _ = std::thread::Builder::new().spawn(move || {
        while !progress.is_finished() && !progress.is_hidden() {
            progress.tick();
            std::thread::sleep(Duration::from_millis(250));
        }
    });
}

/// Settles a doubtful first attempt by a second, made with nothing else running.
fn confirm(first: &mut Attempt, mut alone: Attempt) {
    let Err(doubt) = &first.result else { return };
    if let (Some(room), None) = (&first.crowded_by, alone.basis()) {
        let reason = format!("{room}, and it failed only beside other checks: {doubt}");
        first.result = Err(undecided(reason));
        return;
    }
    let passed = alone.result.is_ok();
    let note = match first.basis() {
        Some(Basis::Fact) => {
            "a process limit is near, so it was confirmed by running it alone".into()
        }
        Some(Basis::Silence) if passed => {
            first.result =
                Err(undecided(format!("it hung once, but passed when run alone: {doubt}")));
            return;
        }
        Some(_) if passed => {
            format!("late beside other checks, but on time alone (at first: {doubt})")
        }
        Some(_) if alone.basis().is_some() => {
            "it rests on a time bound, so it was confirmed by running it alone".into()
        }
        _ if alone.is_undecided() => "also when run alone".into(),
        _ => format!("decided by running it alone (at first: {doubt})"),
    };
    alone.note = Some(alone.note.map_or(note.clone(), |own| format!("{note}; {own}")));
    alone.took += first.took;
    *first = alone;
}

/// A bound for whatever a check has quoted whole, such as a path or a variable's name.
fn shown(text: &str) -> String {
    excerpt(text, 16 << 10)
}

fn row(Job { check, tool, .. }: Job, Attempt { result, note, evidence, took, .. }: Attempt) -> Row {
    let mut row = Row {
        requirement: check.requirement.clone(),
        promised: check.level == Level::Should && tool.promises.contains(&check.id),
        note: note.as_deref().map(shown),
        duration_ms: took.as_millis() as u64,
        ..Row::new(&check.id, &tool.name, check.level)
    };
    match result {
        Ok(()) => return row,
        Err(Stop::Skip(reason)) => {
            return Row { verdict: Verdict::Skip, reason: Some(shown(&reason)), ..row };
        }
        Err(Stop::Undecided(reason)) => {
            (row.verdict, row.reason) = (Verdict::Error, Some(shown(&reason)))
        }
        Err(Stop::Breach(breach)) => {
            row.verdict = if row.level == Level::Must || row.promised {
                Verdict::Fail
            } else {
                Verdict::Warn
            };
            (row.expected, row.observed) =
                (Some(shown(&breach.expected)), Some(shown(&breach.observed)));
            row.case = breach.case;
        }
    }
    Row {
        exchange: evidence.exchange,
        stderr: Some(evidence.stderr).filter(|log| !log.is_empty()),
        ..row
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settle(first: Stop, alone: Checked) -> Attempt {
        let attempt = |result| Attempt {
            result,
            note: None,
            evidence: Evidence::default(),
            took: Duration::ZERO,
            crowded_by: None,
        };
        let mut first = attempt(Err(first));
        confirm(&mut first, attempt(alone));
        first
    }

    #[test]
    fn lateness_that_does_not_recur_passes_and_says_so() {
        let settled = settle(Basis::Lateness.breach("a", "b"), Ok(()));
        assert!(settled.result.is_ok() && settled.note.unwrap().contains("on time alone"));
    }

    #[test]
    fn a_hang_is_never_retried_into_a_pass() {
        assert!(settle(Basis::Silence.breach("a", "b"), Ok(())).is_undecided());
    }
}
