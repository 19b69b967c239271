//! Finds the ways to stop a job and to close it, and whether its descendants keep it running.

use shellproof_probe::Step;

use super::Study;
use crate::adapter::{Mapping, Variables};
use crate::contract::{Checked, timing};
use crate::infer::ids::Id;
use crate::infer::locate::{CODES, Replies};
use crate::infer::schema::summary;
use crate::infer::search::{Goal, Trial, search};
use crate::infer::toolbox::Draft;
use crate::infer::{values, words};
use crate::lab::Call;

const CTRL_C: &str = "\u{3}";

/// A call that may stop a job.
struct Stopper<'a> {
    gentle: Draft<'a>,
    /// For a job that outlives it.
    hard: Option<Draft<'a>>,
    /// Its name promises it, so that it is judged even if it does not work.
    is_named_for_it: bool,
}

impl<'a> Study<'a, '_> {
    fn may_stop_only_the_job(&self, draft: &Draft, mapping: &Mapping) -> bool {
        let action = draft.action;
        let is_plural = |word: &String| word.ends_with('s') && !word.ends_with("ss");
        // Without an id it can only mean the command in the server's one shell.
        let is_vague = self.proven.is_empty()
            && (action.ids().next().is_some()
                || action.is_about_a_session()
                || action.words.iter().any(is_plural));
        let closes_something_else = !action.says(words::STOP)
            && action.says(words::CLOSE)
            && (mapping.session.is_some() || action.says(words::INPUT));
        let is_the_close = mapping.closer().is_some_and(|close| {
            close.tool == draft.operation().tool
                && action.fixed.iter().all(|(name, it)| close.arguments.get(name) == Some(it))
        });
        let may_be_a_strangers_pid = |id: &Id| id.is_a_number && !id.kinds.contains(&"pid".into());
        let may_hit_a_stranger = words::SYSTEM_WIDE.said_in(summary(action.listed))
            && self.proven.iter().any(may_be_a_strangers_pid);
        !(is_vague || closes_something_else || is_the_close || may_hit_a_stranger)
    }

    fn stoppers(&self, mapping: &Mapping) -> Vec<Stopper<'a>> {
        let is_fit =
            |it: &Draft| self.may_stop_only_the_job(it, mapping) && !self.is_the_reader(it);
        let named =
            self.candidates(Goal::Stop).into_iter().filter(is_fit).map(|it| self.stopper(it));
        let by_a_switch = self.reader.iter().flat_map(|reader| {
            let switches =
                reader.action.fields.switches(words::STOP).map(|it| reader.clone().with(it, true));
            switches.map(|mut gentle| {
                gentle.arguments.retain(|_, value| !value.to_string().contains("cursor}"));
                Stopper { gentle, hard: None, is_named_for_it: true }
            })
        });
        let keys = self.keys().into_iter().filter(|_| mapping.terminal.is_some());
        let keys = keys.map(|gentle| Stopper { gentle, hard: None, is_named_for_it: false });
        named.chain(by_a_switch).chain(keys).collect()
    }

    fn stopper(&self, gentle: Draft<'a>) -> Stopper<'a> {
        let action = gentle.action;
        let signal = action.fields.0.iter().find(|it| it.is(words::SIGNAL_ARGUMENT));
        let force = action.fields.switches(words::FORCE_SWITCH).next();
        let kill =
            signal.and_then(|it| Some((it, values::signal(it, words::HARD_SIGNAL, "SIGKILL", 9)?)));
        // One that turns to SIGKILL by itself is held to that.
        let must_be_told = !words::ESCALATES.said_in(&action.listed.to_string())
            || signal.is_some_and(|it| it.is_required)
            || force.is_some_and(|it| it.key == "force");
        let hard = kill.or(force.map(|it| (it, true.into()))).filter(|_| must_be_told);
        let hard = hard.map(|(field, value)| gentle.clone().with(field, value));
        let has_the_verb = action.says(words::STOP) || action.says(words::CLOSE);
        Stopper { gentle, hard, is_named_for_it: has_the_verb && action.is_akin_to(self.runner) }
    }

    /// Ctrl-C, as a byte or by the names that tools give to keys.
    fn keys(&self) -> Vec<Draft<'a>> {
        let is_the_input = |(draft, _): &(Draft, _)| {
            self.handle.input.as_ref().is_some_and(|it| it.tool == draft.operation().tool)
        };
        let as_byte = self.writers().into_iter().find(is_the_input);
        let mut found = Vec::from_iter(as_byte.map(|(draft, field)| draft.with(field, CTRL_C)));
        for draft in self.candidates(Goal::Input) {
            for field in &draft.action.fields.0 {
                let takes_keys =
                    field.is(words::KEY_PRESS) && field.takes_any(&["string", "array"]);
                let spelled = ["C-c", "ctrl+c", "c"].map(|it| field.holding(&it.into()));
                let spellings = field
                    .option(words::CTRL_C)
                    .into_iter()
                    .chain(spelled.into_iter().filter(|_| takes_keys));
                found.extend(spellings.map(|it| draft.clone().with(field, it)));
            }
        }
        found.truncate(6);
        found
    }

    pub(super) fn learn_stop(&mut self, mapping: &Mapping) -> Checked {
        let found = search(Goal::Stop, self.stoppers(mapping), |stopper| {
            let job = self.start([Step::Hold])?;
            let call = stopper.gentle.operation();
            let reply = job.ask(&call)?;
            let wait = if reply.is_error { timing::settle_time() } else { timing::promptly() };
            let works = job.running.leader.ends_within(wait);
            self.lab.end_all_probes();
            Ok(Trial::of(works, stopper.is_named_for_it && !reply.is_error, &call, &reply))
        })?;
        let Some(Stopper { gentle, hard, .. }) = self.keep(found) else { return Ok(()) };
        self.handle.stop = [&gentle].into_iter().chain(&hard).map(Draft::operation).collect();
        Ok(())
    }

    /// A finished job may keep its place, even after its server has gone, until it is closed.
    pub(super) fn learn_close(&mut self) -> Checked {
        let closes_a_job = |it: &Draft| {
            it.action.says(words::CLOSE)
                && !it.action.says(words::INPUT)
                && it.operation().mentions("handle")
        };
        let candidates = self.candidates(Goal::Close).into_iter().filter(closes_a_job);
        let found = search(Goal::Close, candidates.map(|it| it.operation()), |close| {
            // Earlier jobs may have taken all the room.
            self.handle.close = Some(close.clone());
            let mut reply_after = |code| {
                let job = self.start([Step::Hold, Step::Exit(code)])?;
                job.end(timing::settle_time());
                self.lab.unclosed.pop();
                job.ask(close)
            };
            let (success, failures) =
                (reply_after(0)?, [reply_after(CODES[0])?, reply_after(CODES[1])?]);
            let replies = Replies { success, failures, ..Replies::default() };
            close.result = Some(replies.result_map()).filter(|it| !it.exit_code.is_empty());
            Ok(Trial::of(!replies.success.is_error, false, close, &replies.success))
        })?;
        self.handle.close = found.ok();
        Ok(())
    }

    pub(super) fn close_earlier_jobs(&mut self) -> Checked {
        let Some(close) = &self.handle.close else { return Ok(()) };
        for first in std::mem::take(&mut self.lab.unclosed) {
            let variables = self.handle.variables_after(&first, Variables::default());
            if variables.id("handle").is_some() {
                let params = self.lab.tool().params_of(close, &variables);
                self.lab.server()?.ask("tools/call", params)?;
            }
        }
        Ok(())
    }

    /// The child lets go of the pipes, so that a server which waits for EOF is not excused.
    pub(super) fn learn_descendants(&mut self, mapping: &Mapping) -> Checked {
        let followed = Mapping { handle: Some(self.handle.clone()), ..self.lab.tool().clone() };
        if self.handle.stop.is_empty() || !followed.tells_end() || mapping.session.is_some() {
            return Ok(());
        }
        let bare = std::mem::replace(self.lab.tool_mut(), followed);
        let mut holds = |steps: &[Step]| {
            let call = Call::new([Step::job("child", steps.to_vec()), Step::Hold]);
            self.lab.start_job(call).is_ok_and(|job| {
                job.leader.go_on(0);
                let runs_on = !job.answers_within(timing::promptly());
                job.tree().go_on();
                runs_on && job.answers_within(timing::promptly())
            })
        };
        self.handle.holds_descendants = holds(&[]);
        self.handle.holds_detached = self.handle.holds_descendants && holds(&[Step::Setsid]);
        *self.lab.tool_mut() = bare;
        Ok(())
    }
}
