//! Finds the ways to wait for a job, to list it and to feed it.

use serde_json::{Map, Value};
use shellproof_probe::Step;

use super::Study;
use super::find::{at_once, caller_of};
use crate::adapter::{Mapping, Operation, Unit, wording};
use crate::base::bell::pause;
use crate::base::regex;
use crate::contract::{Checked, timing};
use crate::infer::fields::TEXT;
use crate::infer::schema::{Field, Fields};
use crate::infer::toolbox::{Action, INPUT, LIST, WAIT};
use crate::infer::values;

pub fn one(field: &Field, value: impl Into<Value>) -> Map<String, Value> {
    Map::from_iter([(field.name.to_owned(), value.into())])
}

impl Study<'_, '_> {
    pub(super) fn learn_controls(&mut self, mapping: &Mapping) -> Checked {
        self.handle.wait = self.wait();
        self.handle.list = self.list();
        self.learn_input(mapping)?;
        self.learn_stop(mapping)?;
        self.learn_close()?;
        self.learn_descendants(mapping)
    }

    /// A call of `action` that names the job as a read does.
    pub(super) fn about_the_job(
        &self,
        action: &Action,
        given: Map<String, Value>,
    ) -> Option<Operation> {
        let read = &self.handle.read;
        let job = if read.mentions("handle") { "{handle}" } else { "{session}" };
        let is_anonymous = !read.mentions("handle") && !read.mentions("session");
        let ids = match action.ids_like(&read.arguments, &job.into()) {
            _ if is_anonymous && action.ids().all(|id| !read.arguments.contains_key(id.name)) => {
                Map::new()
            }
            ids => ids?,
        };
        // A process id is not to be made of anything else.
        let is_foreign = |name: &String| {
            !read.arguments.contains_key(name) && name.to_lowercase().ends_with("pid")
        };
        if ids.keys().any(is_foreign) {
            return None;
        }
        action.operation(
            caller_of(action, self.lab.tool()).into_iter().chain(given).chain(ids).collect(),
        )
    }

    pub(super) fn reader(&self) -> Option<&Action<'_>> {
        self.toolbox.readers().into_iter().find(|action| action.is(&self.handle.read))
    }

    fn wait(&self) -> Option<Operation> {
        let mut candidates = self.toolbox.with(WAIT).into_iter().chain(self.reader());
        candidates.find_map(|action| {
            let is_a_length = |it: &&Field| {
                values::is_a_wait(it) || (it.key.contains("timeout") && it.is_number())
            };
            let field = action.fields.0.iter().find(is_a_length)?;
            // One that waits for a pattern is no wait for the job.
            if action.fields.matching(regex!("pattern|text|regex")).any(|it| it.is_required) {
                return None;
            }
            let mut given = at_once(action);
            given.extend(one(
                field,
                match values::likely_unit(field) {
                    Unit::Milliseconds => "{wait_ms}",
                    Unit::Duration => "{wait_seconds}s",
                    _ => "{wait_seconds}",
                },
            ));
            for switch in
                action.fields.matching(regex!("^(wait|block)")).filter(|it| it.allows("boolean"))
            {
                given.extend(one(switch, true));
            }
            given.extend(self.handle.read.arguments.clone().into_iter().filter(|(name, value)| {
                *value == "{cursor}" && action.fields.named(name).is_some()
            }));
            self.about_the_job(action, given)
        })
    }

    /// Only a list of "jobs", where reads speak of those too: one of processes or sessions may hold
    /// the user's own, and need not hold ours.
    fn list(&self) -> Option<Operation> {
        let reader = self.reader().filter(|_| self.handle.id.is_some())?;
        let reads_jobs = reader.says("job") || reader.ids().any(|id| id.key.starts_with("job"));
        let description = reader.listed["description"].as_str().unwrap_or_default();
        let lists_too = regex!(r"(?i)\b(?:no|without) (?:an? )?\w*id\b[^.]*\blists?\b");
        let lists = self.toolbox.with(LIST).into_iter().filter(|action| action.says("job jobs"));
        let mut candidates = lists.chain(lists_too.is_match(description).then_some(reader));
        candidates.find_map(|action| action.operation(Map::new())).filter(|_| reads_jobs)
    }

    fn writers(&self) -> Vec<(&Action<'_>, Operation)> {
        let writer = |action| {
            let action: &Action = action;
            let field = action.fields.first(TEXT, &["string"])?;
            let field = action.fields.first(&action.words.concat(), &["string"]).unwrap_or(field);
            let mut given = at_once(action);
            given.extend(one(field, "{input}"));
            for switch in action
                .fields
                .matching(regex!("newline|enter|submit"))
                .filter(|it| it.allows("boolean"))
            {
                given.extend(one(switch, false));
            }
            Some((action, self.about_the_job(action, given)?))
        };
        let reader =
            self.reader().filter(|it| it.fixed.is_empty() && it.name() != self.lab.tool().name);
        self.toolbox.with(INPUT).into_iter().chain(reader).filter_map(writer).collect()
    }

    fn learn_input(&mut self, mapping: &Mapping) -> Checked {
        let fields = Fields::of(&mapping.listing, mapping.arguments.inside.as_deref());
        let mut for_input = Map::new();
        for field in
            fields.matching(regex!("stdin|^interactive$")).filter(|it| it.allows("boolean"))
        {
            for_input.extend(one(
                field,
                !regex!("close|eof|no|end").is_match(&field.key.replace("open", "")),
            ));
        }
        let takes_lines = |action: &Action| {
            regex!(r"(?i)newline|\benter\b|\blines?\b|\bcommands?\b|REPL")
                .is_match(&action.listed.to_string())
        };
        let writers: Vec<_> =
            self.writers().into_iter().map(|(action, it)| (takes_lines(action), it)).collect();
        for (takes_lines, mut input) in writers {
            let asked = self.handle.at_once.clone().into_iter().chain(for_input.clone()).collect();
            let Some(mut trial) = self.try_to_start([Step::Listen], &asked, timing::patience())?
            else {
                continue;
            };
            trial.variables.insert("input".into(), "zq\n".into());
            let reply = trial.ask(&input)?;
            let is_refused = wording::refuses(&reply);
            let heard = trial.running.leader.stdin_within(if is_refused {
                timing::moment()
            } else {
                timing::promptly()
            });
            pause(timing::glance());
            let has_two_newlines = trial
                .running
                .leader
                .stdin_within(Default::default())
                .is_some_and(|it| it.start == "zq\n\n");
            self.lab.end_all_probes();
            if has_two_newlines && takes_lines {
                input
                    .arguments
                    .values_mut()
                    .filter(|it| *it == "{input}")
                    .for_each(|it| *it = "{line}".into());
            }
            if heard.is_some() || (!is_refused && self.handle.input.is_none()) {
                self.handle.input = Some(input);
                self.handle.for_input = for_input.clone();
            }
            if heard.is_some() {
                break;
            }
        }
        Ok(())
    }
}
