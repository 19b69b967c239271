//! Plays a history on a server, and holds every reply to the model.

use std::cell::Cell;
use std::time::Instant;

use shellproof_probe::Step;

use super::budget::Budget;
use super::live::{Live, Planned};
use super::result::Expected;
use crate::adapter::{Outcome, Refusal};
use crate::base::notifier::pause;
use crate::base::regex;
use crate::base::words::shell_word;
use crate::contract::{Basis, Checked, Kind, OfKind, Rows, SkipKind, Stop, breach, timing, unmet};
use crate::driver;
use crate::lab::generate::{Command, Culprit, Ending, History, Mishap, Move, Route, Written};
use crate::lab::{Call, Control, Lab, ONE_AT_A_TIME, Sent, never_ran};
use crate::server::no_reply_to;

/// They report a command that does not start after others.
const LATER_STARTS: Rows =
    &["history/used-server", "history/capacity-returns", "history/results-own"];
/// How the reason for a skip begins.
pub const OUT_OF_TIME: &str = "there was time for only";
/// The number of a command that only makes a session a used one.
const PRELUDE: usize = 0;

/// The kinds of fault that a row asks about. `None` is all.
pub type Asked<'a> = Option<&'a [Kind]>;

pub struct Player<'p, 'a> {
    lab: &'p mut Lab<'a>,
    asked: Asked<'p>,
    culprit: &'p Cell<Culprit>,
    live: Vec<Live>,
    /// It falls to what the server is seen to take.
    most_at_once: usize,
    waits_for_children: bool,
    started: usize,
    mishaps: Vec<Mishap>,
    /// Something has been done to the lasting shell, so a command may be refused.
    is_disturbed: bool,
    has_blamed: bool,
}

enum Attempt {
    Started(Box<Live>),
    Refused(Box<Planned>, Result<Box<Outcome>, Stop>),
}

impl<'p, 'a> Player<'p, 'a> {
    pub fn new(lab: &'p mut Lab<'a>, asked: Asked<'p>, culprit: &'p Cell<Culprit>) -> Self {
        let (live, mishaps, most_at_once) = (Vec::new(), Vec::new(), usize::MAX);
        Self {
            lab,
            asked,
            culprit,
            live,
            most_at_once,
            waits_for_children: false,
            started: 0,
            mishaps,
            is_disturbed: false,
            has_blamed: false,
        }
    }

    pub fn play(mut self, history: &History, mut budget: Budget) -> Checked {
        self.arrange_the_timeout(history)?;
        self.lab.replay.begin_a_story();
        for (moves_made, step) in history.moves.iter().enumerate() {
            if matches!(step, Move::Start(..)) && !budget.allows_a_start(Instant::now()) {
                let (done, all) = (self.started, history.commands().count());
                let reason = format!("{OUT_OF_TIME} {done} of {all} commands");
                return Err(Stop::Skip(SkipKind::LeftOut, reason));
            }
            self.culprit.set(Culprit { moves_made, ..self.culprit.get() });
            self.make(*step)?;
        }
        self.make_room(0)
    }

    fn arrange_the_timeout(&mut self, history: &History) -> Checked {
        let lab = &mut *self.lab;
        if history.commands().any(|(_, it)| it.ending == Ending::Timeout) {
            lab.switch_timeout(timing::short_timeout())?;
        } else if lab.timeout_control() == Control::AtLaunch && lab.timeout().is_ok() {
            lab.switch_timeout(timing::long_timeout())?;
        }
        Ok(())
    }

    fn make(&mut self, step: Move) -> Checked {
        let place = self.live.iter().position(|it| Some(it.plan.number) == step.number());
        match (step, place) {
            (Move::Disturb(mishap), _) => self.disturb(mishap),
            (Move::Start(number, command), None) => self.start(number, command),
            (Move::Start(..), Some(_)) | (_, None) => Ok(()),
            (_, Some(place)) => {
                let Planned { number, command, .. } = self.live[place].plan;
                self.act(step, place).map_err(|stop| self.blame(stop, number, command))
            }
        }
    }

    fn act(&mut self, step: Move, place: usize) -> Checked {
        let (lab, live) = (&mut *self.lab, &mut self.live[place]);
        let number = live.plan.number;
        match step {
            Move::Read(_) => {
                lab.replay.remark(format!("read command {number}"));
                let read = live.read(lab.tool().tells_end());
                return self.if_asked(read);
            }
            Move::Wait(_) if live.begin_wait()? => {
                lab.replay.remark(format!("wait a second for command {number}"));
            }
            Move::Feed(_) | Move::End(_) | Move::Collect(_) if live.feed()? => {
                lab.replay.remark(format!("send a line to command {number}"));
            }
            _ => {}
        }
        if matches!(step, Move::End(_) | Move::Collect(_)) && !live.has_ended {
            lab.replay.remark(format!("command {number} ends"));
            live.end(lab)?;
        }
        if matches!(step, Move::Collect(_)) {
            let live = self.live.remove(place);
            self.collect(live)?;
        }
        Ok(())
    }

    /// Says which command a breach is about, if that has not been said.
    fn blame(&mut self, stop: Stop, number: usize, command: Command) -> Stop {
        let Stop::Breach(breach) = &stop else { return stop };
        if std::mem::replace(&mut self.has_blamed, true) {
            return stop;
        }
        self.culprit.set(Culprit { command: number, ..self.culprit.get() });
        let expected = format!("{}, from command {number}, which {command}", breach.expected);
        stop.expecting(expected)
    }

    fn asks_about(&self, kind: Kind) -> bool {
        self.asked.is_none_or(|kinds| kinds.contains(&kind))
    }

    /// Lets a wrong result pass that is another row's matter.
    fn if_asked(&self, result: Checked) -> Checked {
        let is_anothers = |kind: &Kind| !self.asks_about(*kind);
        match &result {
            Err(Stop::Breach(it)) if it.basis == Basis::Fact && !it.kinds.is_empty() => {
                if it.kinds.iter().all(is_anothers) { Ok(()) } else { result }
            }
            _ => result,
        }
    }

    /// Sees the oldest commands through, until at most `most` are left.
    fn make_room(&mut self, most: usize) -> Checked {
        while self.live.len() > most {
            self.make(Move::Collect(self.live[0].plan.number))?;
        }
        Ok(())
    }

    fn start(&mut self, number: usize, command: Command) -> Checked {
        let repertoire = self.lab.repertoire();
        if !repertoire.allows(command) {
            return unmet(format!("this tool can run no command that {command}"));
        }
        let awaits_a_line = repertoire.feeds_by_a_call(command);
        match command.route {
            Route::FirstInSession => self.lab.driver.sessions.retire_the_idle(),
            Route::LaterInSession
                if number != PRELUDE && !self.lab.driver.sessions.has_a_used_one() =>
            {
                self.start(PRELUDE, Command { route: command.route, ..Command::default() })?;
                self.make(Move::Collect(PRELUDE))?;
            }
            _ => {}
        }
        let written = Written::by(number, command, self.lab.cap());
        let started = self.insist(Planned { number, command, written, awaits_a_line });
        started.map_err(|stop| self.blame(stop, number, command))
    }

    /// A server may take only so many commands at once. With none under way it must take one.
    fn insist(&mut self, mut plan: Planned) -> Checked {
        let mut first_refused_alone = None;
        loop {
            self.make_room(self.most_at_once - 1)?;
            let refusal = match self.attempt(plan)? {
                Attempt::Started(live) => return self.admit(*live),
                Attempt::Refused(again, refusal) => {
                    plan = *again;
                    refusal
                }
            };
            if !self.live.is_empty() {
                self.most_at_once = self.live.len();
                continue;
            }
            let outcome = refusal?;
            // It may need a moment to see that the last has ended.
            let since = first_refused_alone.get_or_insert_with(Instant::now).elapsed();
            let is_full = matches!(outcome.refusal, Some(Refusal::ForWantOfRoom));
            if !is_full || since > timing::promptly() {
                return self.weigh_refusal(&outcome);
            }
            pause(timing::settle_time());
        }
    }

    fn attempt(&mut self, plan: Planned) -> Checked<Attempt> {
        let is_a_job = plan.command.route.is_a_job();
        self.lab.switch_route(if is_a_job { driver::Route::Handle } else { driver::Route::Direct });
        self.lab.replay.remark(format!("command {} {}", plan.number, plan.command));
        let sent = match self.lab.send(plan.call(self.lab)?) {
            Ok(sent) => sent,
            // No session could be had.
            Err(stop) => return Ok(Attempt::Refused(plan.into(), Err(stop))),
        };
        self.await_an_echo(&sent)?;
        // A server may answer at once, and run the command later.
        Ok(match self.lab.notifier().within(timing::settle_time(), || sent.leader()) {
            Some(leader) => Attempt::Started(Live::new(plan, sent, leader, self.lab)?.into()),
            None => Attempt::Refused(plan.into(), Ok(sent.finish()?.into())),
        })
    }

    /// Waits until the command has started or been answered, and ends those that it queues behind.
    fn await_an_echo(&mut self, sent: &Sent) -> Checked {
        let has_echoed = |limit| {
            sent.await_leader(limit);
            sent.leader().is_some() || sent.has_answered()
        };
        if !self.live.is_empty() && !has_echoed(timing::promptly()) {
            self.lab.note(ONE_AT_A_TIME);
            self.most_at_once = 1;
            let numbers = Vec::from_iter(self.live.iter().map(|it| it.plan.number));
            numbers.into_iter().try_for_each(|number| self.make(Move::End(number)))?;
        }
        let limit = if sent.script.is_hurried() { timing::promptly() } else { timing::patience() };
        if !has_echoed(limit) {
            return Err(self.leave_to_others(no_reply_to("the call, or a start", limit)));
        }
        let (took, bound) = (sent.sent_at().elapsed(), timing::timeout_grace());
        if self.is_disturbed && took > bound {
            let expected = format!("a start or a refusal within {bound:?}");
            return Err(Basis::Lateness.breach(expected, format!("after {took:.0?}")));
        }
        Ok(())
    }

    fn admit(&mut self, live: Live) -> Checked {
        self.started += 1;
        let number = live.plan.number;
        let is_named = self.lab.tool().handle.iter().any(|handle| handle.id.is_some());
        let name = live.sent.name().filter(|_| is_named && live.is_a_job());
        let runs = |it: &&Live| it.is_a_job() && it.leader.ended().is_none();
        let twin =
            self.live.iter().filter(runs).find(|it| name.is_some() && it.sent.name() == name);
        if let Some(twin) = twin.filter(|_| self.asks_about(Kind::SameHandle)) {
            let observed = format!("that of command {}", twin.plan.number);
            return Err(breach("a handle of its own", observed).of_kind(Kind::SameHandle));
        }
        self.live.push(live);
        // A server that queues calls may hold back the earlier replies until this one has ended.
        if self.live.len() > self.most_at_once {
            self.make(Move::End(number))?;
        }
        Ok(())
    }

    fn weigh_refusal(&self, outcome: &Outcome) -> Checked {
        if self.is_disturbed && is_a_clear_refusal(outcome) {
            return Ok(());
        }
        let is_entitled = matches!(outcome.refusal, Some(Refusal::Restricted(_)));
        if is_entitled || (!self.is_disturbed && (self.started == 0 || outcome.timed_out)) {
            return Err(never_ran(outcome));
        }
        let is_full = crate::adapter::wording::at_capacity().is_match(&outcome.parts.everything());
        // Others may be using a server that is not ours.
        let basis =
            if is_full && !self.lab.target().launches() { Basis::Lateness } else { Basis::Fact };
        let expected = if self.is_disturbed {
            "a start, or a clear refusal".into()
        } else {
            format!("a start after {} others have ended", self.started)
        };
        let refused = basis.breach(expected, format!("it never ran: {outcome}"));
        Err(self.leave_to_others(refused.of_kind(if is_full {
            Kind::NoRoom
        } else {
            Kind::NeverRan
        })))
    }

    fn leave_to_others(&self, no_start: Stop) -> Stop {
        if self.asks_about(Kind::NeverRan) {
            no_start
        } else {
            no_start.unless_failed(LATER_STARTS)
        }
    }

    fn collect(&mut self, mut live: Live) -> Checked {
        let Planned { number, command, .. } = live.plan;
        let keeps_to_one = self.lab.driver.sessions.keeps_to_one();
        let was_disturbed = self.is_disturbed;
        self.is_disturbed |= keeps_to_one && !command.ending.is_an_exit();
        let Some(outcome) = live.result(&mut self.waits_for_children)? else {
            let is_shared = keeps_to_one || self.lab.tool().has_one_session();
            return if is_shared { Ok(()) } else { live.sent.close_session() };
        };
        if was_disturbed
            && is_a_clear_refusal(&outcome)
            && outcome.exit_code.is_none_or(|it| it < 0)
        {
            return Ok(());
        }
        let expected = Expected {
            number,
            command,
            written: &live.plan.written,
            tool: self.lab.tool(),
            cap: self.lab.cap().filter(|_| self.lab.declares_its_cap()),
            may_lack_output: live.may_lack_output || self.mishaps.contains(&Mishap::Silenced),
            was_seen_through: live.was_seen_through,
        };
        let faults = expected.faults(&outcome);
        // The server's own timeout may pass while a command waits for its turn on a busy machine.
        let was_held_too_long = outcome.timed_out
            && command.ending != Ending::Timeout
            && outcome.round_trip > timing::short_timeout();
        let basis = if was_held_too_long { Basis::Lateness } else { Basis::Fact };
        let mut asked = faults.iter().filter(|(kind, _)| self.asks_about(*kind)).peekable();
        match asked.peek() {
            Some((_, expected)) => {
                let breach = basis.breach(expected, &outcome);
                let kinds = faults.iter().map(|(kind, _)| *kind);
                Err(breach.of_kinds(kinds.flat_map(with_the_wider).collect()))
            }
            None => self.if_asked(live.has_its_input()),
        }
    }

    fn disturb(&mut self, mishap: Mishap) -> Checked {
        self.make_room(0)?;
        self.is_disturbed = true;
        self.mishaps.push(mishap);
        let lab = &mut *self.lab;
        let [cue, done] = [lab.script(&[Step::Hold])?, lab.script(&[])?];
        let (probe, line) = (shell_word(&lab.probe()), mishap.line());
        let is_delayed = mishap == Mishap::KilledWhileIdle;
        let after = if is_delayed {
            format!("; {{ {probe} {cue}; {line}; {probe} {done}; }} >/dev/null 2>&1 &")
        } else {
            format!("; {line}")
        };
        let is_per_call = lab.timeout_control() == Control::PerCall;
        let timeout = is_per_call.then(|| lab.tool().nearest_timeout(timing::promptly()));
        lab.switch_route(driver::Route::Direct);
        let sent = lab.send(Call::new([]).between("", &after).timeout(timeout))?;
        let when = if is_delayed { ", once it is idle" } else { "" };
        lab.replay.tell_last_call_as(format!("the shell runs `{line}`{when}"));
        // Its own reply is no concern here. The next command's is.
        if sent.reply_until(Instant::now() + timing::promptly() + timing::punctual()).is_none() {
            sent.cancel();
        }
        if is_delayed && let Some(waiting) = cue.leader_within(timing::promptly()) {
            waiting.go_on(0);
            done.leader_within(timing::promptly());
        }
        pause(timing::short_pause() * 3);
        Ok(())
    }
}

fn with_the_wider(kind: Kind) -> Vec<Kind> {
    use Kind::*;
    match kind {
        NoOutput | Misplaced | Garbled | Emptied | Holed | Repeated | Foreign => {
            vec![kind, WrongOutput]
        }
        _ => vec![kind],
    }
}

fn is_a_clear_refusal(outcome: &Outcome) -> bool {
    let says_why = regex!("(?i)exited|closed|dead|died|terminated|not (running|alive)");
    !outcome.timed_out && (outcome.is_refusal() || says_why.is_match(&outcome.parts.everything()))
}
