//! Finds the ways to wait for a job, to list it and to feed it.

use serde_json::{Map, Value};
use shellproof_probe::Step;

use super::Study;
use crate::adapter::{Operation, Unit, wording};
use crate::base::notifier::pause;
use crate::contract::{Checked, timing};
use crate::infer::schema::{Field, description_of};
use crate::infer::search::{Goal, Trial, search};
use crate::infer::toolbox::Draft;
use crate::infer::{values, words};

impl<'a> Study<'a, '_> {
    pub(super) fn wait(&self) -> Option<Operation> {
        self.candidates(Goal::Wait).into_iter().chain(self.reader.clone()).find_map(|mut draft| {
            let fields = &draft.action.fields;
            let is_a_length = |it: &&Field| {
                values::is_a_wait(it) || (it.key.contains("timeout") && it.is_number())
            };
            let field = fields.0.iter().find(is_a_length)?;
            // One that waits for a pattern is no wait for the job.
            if fields
                .0
                .iter()
                .any(|it| it.is_required && it.is(words::CONDITION) && it.allows("string"))
            {
                return None;
            }
            let length = match values::likely_unit(field) {
                Unit::Milliseconds => "{wait_ms}",
                Unit::Duration => "{wait_seconds}s",
                _ => "{wait_seconds}",
            };
            let cursors = self.reader.iter().flat_map(|it| it.arguments.clone());
            let is_shared = |(name, value): &(String, Value)| {
                value.to_string().contains("cursor}") && fields.named(name).is_some()
            };
            draft.arguments.extend(cursors.filter(is_shared));
            let waits = fields
                .switches(words::WAITING_SWITCH)
                .fold(draft, |draft, it| draft.with(it, true));
            Some(waits.with(field, length).operation())
        })
    }

    /// Only a list of "jobs", where reads speak of those too: one of processes or sessions may hold
    /// the user's own, and need not hold ours.
    pub(super) fn list(&self) -> Option<Operation> {
        let reader = self.reader.as_ref().filter(|_| self.handle.id.is_some())?.action;
        let of_jobs = |said: &[String]| said.iter().any(|word| word == "job" || word == "jobs");
        let reads_jobs = of_jobs(&reader.words) || reader.ids().any(|id| of_jobs(&id.words));
        let lists = self.toolbox.ranked(Goal::List, self.runner).into_iter();
        let lists = lists.filter(|it| of_jobs(&it.words) && it.is_akin_to(self.runner));
        let lists_too = words::LISTS_TOO.said_in(description_of(reader.listed));
        let list = lists.chain(lists_too.then_some(reader)).find_map(|it| it.draft(Map::new()));
        list.filter(|_| reads_jobs).map(|it| it.operation())
    }

    /// Each with the argument that takes the text.
    pub(super) fn writers(&self) -> Vec<(Draft<'a>, &'a Field<'a>)> {
        let reader = self
            .reader
            .clone()
            .filter(|it| it.action.fixed.is_empty() && !std::ptr::eq(it.action, self.runner));
        let writer = |draft: Draft<'a>| {
            let action = draft.action;
            let own = action
                .fields
                .0
                .iter()
                .find(|it| it.takes_any(&["string"]) && it.key == action.words.concat());
            let field = own.or(action.fields.first(words::TEXT_ARGUMENT, &["string"]))?;
            Some((
                action
                    .fields
                    .switches(words::ENTER_SWITCH)
                    .fold(draft, |draft, it| draft.with(it, false)),
                field,
            ))
        };
        self.candidates(Goal::Input).into_iter().chain(reader).filter_map(writer).collect()
    }

    pub(super) fn learn_input(&mut self) -> Checked {
        let keeps_it_open =
            |it: &Field| (it.name.to_owned(), Value::from(!words::CLOSING.among(&it.words)));
        let for_input =
            Map::from_iter(self.runner.fields.switches(words::STDIN_SWITCH).map(keeps_it_open));
        let asked = self.handle.at_once.clone().into_iter().chain(for_input.clone()).collect();
        let writers =
            self.writers().into_iter().map(|(draft, field)| (draft.with(field, "{input}"), field));
        let found = search(Goal::Input, writers, |(draft, field)| {
            let Some(mut job) = self.try_to_start([Step::Listen], &asked, timing::patience())?
            else {
                return Ok(Trial::Failed(None, Vec::new()));
            };
            job.variables = job.variables.with_input("zq");
            let call = draft.operation();
            let reply = job.ask(&call)?;
            let is_refused = wording::refuses(&reply);
            let leader = &job.running.leader;
            let heard = leader.stdin_within(if is_refused {
                timing::settle_time()
            } else {
                timing::promptly()
            });
            pause(timing::short_pause());
            let has_two_newlines =
                leader.stdin_within(Default::default()).is_some_and(|it| it.start == "zq\n\n");
            self.lab.end_all_probes();
            if has_two_newlines && words::TAKES_LINES.said_in(&draft.action.listed.to_string()) {
                *draft = draft.clone().with(field, "{line}");
            }
            let is_meant_for_it = draft.action.is_akin_to(self.runner) && !is_refused;
            Ok(Trial::of(heard.is_some(), is_meant_for_it, &call, &reply))
        })?;
        if let Some((draft, _)) = self.keep(found) {
            (self.handle.input, self.handle.for_input) = (Some(draft.operation()), for_input);
        }
        Ok(())
    }
}
