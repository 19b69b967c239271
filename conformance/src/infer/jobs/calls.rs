//! The calls that may be made about a job, with their arguments filled.

use serde_json::{Map, Value};

use super::Study;
use crate::infer::ids::Fit;
use crate::infer::schema::{Field, name_of};
use crate::infer::search::Goal;
use crate::infer::toolbox::{Action, Draft};
use crate::infer::{shown, values, words};

impl<'a> Study<'a, '_> {
    /// Those that may reach `goal` for the job that has been read, the best first.
    pub(super) fn candidates(&self, goal: Goal) -> Vec<Draft<'a>> {
        let ranked = self.toolbox.ranked(goal, self.runner).into_iter();
        let drafts = ranked.filter_map(|action| self.about_the_job(action));
        let (mut unknown, mut known): (Vec<_>, Vec<_>) =
            drafts.partition(|it| it.action.is_unknown());
        // A tool that is not understood is called only if it is the one that is left.
        unknown.retain(|it| {
            let only_names_it = it.action.fields.0.len() == 1 && !it.action.looks_like_a_reader();
            let fits =
                if goal == Goal::Stop { only_names_it } else { it.action.looks_like_a_reader() };
            fits && !self.is_the_reader(it)
        });
        if unknown.len() == 1 {
            known.extend(unknown);
        }
        known
    }

    fn about_the_job(&self, action: &'a Action<'a>) -> Option<Draft<'a>> {
        let is_akin = action.is_akin_to(self.runner);
        let least = if is_akin { Fit::Possible } else { Fit::SameKind };
        let by_name = action.ways_to_name(&self.ids, Fit::SameName, self.runner);
        let by_proof = action.ways_to_name(&self.proven, least, self.runner);
        let in_the_one_shell = (self.proven.is_empty() && is_akin).then(Map::new);
        let ways = by_name.into_iter().chain(by_proof).map(|(_, ids)| ids);
        ways.chain(in_the_one_shell).find_map(|ids| self.draft(action, ids))
    }

    /// A call about `ids` that does not wait, and says who is calling as the runner's call does.
    pub(super) fn draft(
        &self,
        action: &'a Action<'a>,
        ids: Map<String, Value>,
    ) -> Option<Draft<'a>> {
        let given = |field: &Field| Some((field.name.to_owned(), self.value_for(action, field)?));
        action.draft(action.fields.0.iter().filter_map(given).chain(ids).collect())
    }

    fn value_for(&self, action: &Action, field: &Field) -> Option<Value> {
        if field.is_number() && (values::is_a_wait(field) || field.key.contains("timeout")) {
            let waits = field.is_required || field.get("default") != Some(&0.into());
            return waits.then(|| values::soonest(field));
        }
        if field.is_required && field.is(words::SIGNAL_ARGUMENT) && action.says(words::STOP) {
            return values::signal(field, words::GENTLE_SIGNAL, "SIGTERM", 15);
        }
        if field.is_switch(words::WAITING_SWITCH) {
            return Some(false.into());
        }
        let is_shared = !field.takes_an_id() && !field.is(words::DISPATCHER);
        let shared = self.lab.tool().constants.get(field.name).filter(|_| is_shared);
        shared.cloned().or_else(|| field.option(words::STDERR).and(field.option(words::STDOUT)))
    }

    pub(super) fn is_the_reader(&self, draft: &Draft) -> bool {
        self.reader.as_ref().is_some_and(|it| std::ptr::eq(it.action, draft.action))
    }

    /// One that takes the job's id, and of which nothing is known.
    pub(super) fn untried_tool(&self) -> Option<String> {
        let is_untried = |it: &&Action| {
            let mut calls = self.handle.operations();
            let is_used = it.fixed.is_empty() && calls.any(|call| call.tool == name_of(it.listed));
            let takes_it = !it.ways_to_name(&self.ids, Fit::SameName, self.runner).is_empty();
            it.is_a_riddle() && takes_it && !is_used && !it.says(words::UNTOUCHED)
        };
        self.toolbox.0.iter().find(is_untried).map(|it| shown(it.listed))
    }
}
