//! Holds messages back, for `--rate` and for a server's own limit, and keeps account of the time.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::signs::speaks_of_a_limit;
use super::{Life, Limit, Rate, Runs, Sign};
use crate::base::clock::scaled;
use crate::base::delays::{Hold, Stall};
use crate::base::notifier::{self, Notifier};
use crate::base::sync::lock;

/// More than a check has under way at once.
const COMMANDS_WATCHED: usize = 32;

/// What all connections of a run share.
#[derive(Default)]
pub struct Throttle {
    rate: Option<Rate>,
    booked_until: Mutex<Option<Instant>>,
    /// That of a server which we did not launch, and which all checks share.
    closure: Arc<Mutex<Closure>>,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    met_a_limit: bool,
    /// That of a refusal which is known to have run nothing.
    wording: Option<String>,
    /// Why a limit was given up on, if none has lifted since.
    dead_end: Option<String>,
}

/// A time in which a server takes no requests. All that wait for it go at once, so none starves.
#[derive(Default)]
struct Closure {
    since: Option<Instant>,
    until: Option<Instant>,
}

impl Throttle {
    pub fn new(rate: Option<Rate>) -> Arc<Self> {
        Arc::new(Self { rate, ..Self::default() })
    }

    pub fn met_a_limit(&self) -> bool {
        lock(&self.history).met_a_limit
    }

    pub fn dead_end(&self) -> Option<String> {
        lock(&self.history).dead_end.clone()
    }
}

/// One connection's.
pub struct Pacer {
    throttle: Arc<Throttle>,
    closure: Arc<Mutex<Closure>>,
    notifier: Notifier,
    commands: Mutex<VecDeque<Runs>>,
    /// Whether the server runs commands unasked.
    supervises: bool,
    output_speaks_of_limits: AtomicBool,
}

impl Pacer {
    pub fn new(
        throttle: &Arc<Throttle>,
        notifier: &Notifier,
        is_own: bool,
        supervises: bool,
    ) -> Arc<Self> {
        Arc::new(Self {
            throttle: throttle.clone(),
            closure: if is_own { Arc::default() } else { throttle.closure.clone() },
            notifier: notifier.clone(),
            commands: Mutex::default(),
            supervises,
            output_speaks_of_limits: AtomicBool::new(false),
        })
    }

    pub(in crate::mcp) fn watch(&self, command: &Runs) {
        let mut commands = lock(&self.commands);
        commands.push_front(command.clone());
        commands.truncate(COMMANDS_WATCHED);
    }

    pub(in crate::mcp) fn expect_output(&self, output: &str) {
        self.output_speaks_of_limits.fetch_or(speaks_of_a_limit(output), SeqCst);
    }

    pub(in crate::mcp) fn expects_refusals(&self) -> bool {
        self.throttle.met_a_limit()
    }

    fn count(&self, holds: impl Fn(Life) -> bool) -> usize {
        lock(&self.commands).iter().filter(|command| holds(command.life())).count()
    }

    fn started(&self) -> usize {
        self.count(|life| life != Life::Unseen)
    }

    /// Whether a delay now could change what a check sees.
    fn is_under_way(&self, is_about_a_command: bool) -> bool {
        self.supervises || self.count(|life| is_about_a_command || life == Life::Alive) > 0
    }

    /// Accounts for a message that has been held back `since` then, until the value is dropped.
    pub(in crate::mcp) fn wait(self: &Arc<Self>, is_about_a_command: bool, since: Instant) -> Wait {
        let delays = self.notifier.delays();
        // A running command goes on in real time whether or not it is asked about.
        let stops_the_clock = !is_about_a_command || self.count(|life| life == Life::Alive) == 0;
        Wait {
            pacer: self.clone(),
            since,
            started: self.started(),
            _hold: stops_the_clock.then(|| delays.hold()),
            stall: self.is_under_way(is_about_a_command).then(|| delays.stall(since)),
        }
    }

    /// Takes a place in the user's rate, and gives its moment.
    pub(in crate::mcp) fn book(&self, is_urgent: bool) -> Instant {
        let now = Instant::now();
        let Some(rate) = self.throttle.rate else { return now };
        rate.book(lock(&self.throttle.booked_until).get_or_insert(now), now, is_urgent)
    }

    /// Waits until a request may go, or is no longer wanted.
    pub(in crate::mcp) fn await_turn(
        self: &Arc<Self>,
        is_about_a_command: bool,
        is_wanted: impl Fn() -> bool,
    ) {
        let is_open = || lock(&self.closure).until.is_none_or(|until| until <= Instant::now());
        if is_open() && self.throttle.rate.is_none() {
            return;
        }
        let wait = self.wait(is_about_a_command, Instant::now());
        if !is_open() {
            self.notifier.delays().note(|it| it.met_a_limit = true);
            notifier::poll(patience(), || is_open() || !is_wanted());
        }
        notifier::pause_until(self.book(wait.stall.is_some()));
    }

    pub(in crate::mcp) fn note_lost_session(&self) {
        let is_under_way = self.is_under_way(false);
        self.notifier.delays().note(|it| {
            it.lost_session = true;
            it.lost_session_under_way |= is_under_way;
        });
    }

    /// Whether `limit` is the server's refusal, and not a command's output. It is an error if
    /// the request can neither be sent again nor count as answered.
    pub(in crate::mcp) fn believes(
        &self,
        limit: &Limit,
        runs: &Runs,
        is_tool_call: bool,
    ) -> Result<bool, String> {
        let has_run = runs.life() != Life::Unseen;
        if limit.sign == Sign::Code {
            return if has_run { Err(limit.withheld_result()) } else { Ok(true) };
        }
        let known = &mut lock(&self.throttle.history).wording;
        if has_run {
            return Ok(false);
        }
        if !is_tool_call || matches!(runs, Runs::Probe(_)) {
            *known = Some(limit.wording());
        }
        if *known == Some(limit.wording()) {
            return Ok(true);
        }
        if limit.sign == Sign::WordsInResult || self.output_speaks_of_limits.load(SeqCst) {
            return Ok(false);
        }
        match runs {
            Runs::OtherCommand => Err(format!(
                "this may be a rate limit or the command's own output: {}",
                limit.shown()
            )),
            _ => Ok(true),
        }
    }

    /// Holds requests back for a limit that has refused one message `since` then, and says until
    /// when. It is an error if that would be too long.
    pub(in crate::mcp) fn close_for(
        &self,
        limit: &Limit,
        since: Instant,
    ) -> Result<Instant, String> {
        self.notifier.delays().note(|it| it.met_a_limit = true);
        let now = Instant::now();
        let mut history = lock(&self.throttle.history);
        let mut closure = lock(&self.closure);
        history.met_a_limit = true;
        let closed_for = now - *closure.since.get_or_insert(now);
        let guess = (closed_for / 4).clamp(scaled(200), scaled(5_000));
        let wait = limit.retry_after.map_or(guess, |told| told.max(guess / 4));
        // Or each check would wait in turn for what did not come for the first.
        let allowed = if history.dead_end.is_some() { scaled(1_000) } else { patience() };
        if (now - since).saturating_add(wait) <= allowed {
            closure.until = closure.until.max(Some(now + wait));
            return Ok(now + wait);
        }
        closure.since = None;
        let outcome = match limit.retry_after {
            Some(told) if told > patience() => {
                format!("asks for a wait of {told:.0?}, which is over")
            }
            _ => "did not lift within".into(),
        };
        let reason = format!(
            "the server's rate limit {outcome} {:.0?}: {}\nhint: raise the limit, or keep below it \
             with --rate",
            patience(),
            limit.shown()
        );
        Err(history.dead_end.insert(reason).clone())
    }

    /// A message that was refused has now been taken.
    pub(in crate::mcp) fn note_admission(&self) {
        lock(&self.throttle.history).dead_end = None;
        lock(&self.closure).since = None;
    }
}

pub(in crate::mcp) struct Wait {
    pacer: Arc<Pacer>,
    since: Instant,
    started: usize,
    _hold: Option<Hold>,
    stall: Option<Stall>,
}

impl Drop for Wait {
    fn drop(&mut self) {
        // A command that was sent just before has got under way meanwhile.
        if self.pacer.started() > self.started {
            drop(self.pacer.notifier.delays().stall(self.since));
        }
    }
}

/// Enough for a limit that counts by the minute.
fn patience() -> Duration {
    scaled(90_000)
}
