//! Gets a tool to hand back a running job, and finds the tool that reads it, and by which rule.

use std::time::{Duration, Instant};

use serde_json::{Map, Value};
use shellproof_probe::Step;

use super::{Study, Trial};
use crate::adapter::{Expression, Handle, Mapping, Operation, Parts, Rule, Source, wording};
use crate::base::bell::pause;
use crate::base::regex;
use crate::contract::{Checked, timing};
use crate::infer::locate::{OUT, leaves_of};
use crate::infer::schema::{Field, Fields, words_of};
use crate::infer::toolbox::Action;
use crate::infer::{ids, values};

const FIRST: &str = "zqFIRSTzq";
/// A tool that hands back only later than this is taken for one that never does.
const LONGEST_FIXED_WAIT: Duration = Duration::from_secs(12);

/// One way to ask for a handle.
struct Way {
    arguments: Map<String, Value>,
    limit: Duration,
}

impl Study<'_, '_> {
    /// Returns the reply that named the job.
    pub(super) fn find(&mut self, mapping: &mut Mapping) -> Checked<Option<Parts>> {
        self.name_jobs_if_reads_need_it(mapping);
        if self.toolbox.readers().iter().all(|action| reads_by(action, mapping).is_empty()) {
            return Ok(None);
        }
        // Some servers hold back the last few bytes, in case they begin an end mark.
        let padded = |marker| Step::Stdout(format!("----{marker}\n{}\n", "-".repeat(160)));
        let steps = [Step::Hold, padded(FIRST), Step::Hold, padded(OUT), Step::Hold];
        for Way { arguments, limit } in ways(mapping) {
            let is_by_timeout =
                mapping.arguments.timeout.iter().any(|it| arguments.contains_key(it));
            let trial = self.try_to_start(steps.clone(), &arguments, limit)?;
            let has_failed = trial.as_ref().is_none_or(|trial| trial.first.is_rpc_error);
            if has_failed && !is_by_timeout && !arguments.is_empty() {
                mapping.fruitless_requests.push(arguments.clone());
            }
            let Some(mut trial) = trial else { continue };
            let read = match trial.running.advance() {
                Ok(()) => self.find_the_reader(&mut trial, mapping)?,
                Err(_) => None,
            };
            // A job that is called ended has had its timeout, and ought to be dead.
            if let Some(read) = read.filter(|read| !(is_by_timeout && is_called_ended(read))) {
                self.learn_the_rule(&mut trial, &read)?;
                trial.end(timing::glance());
                trial.ask(&self.handle.read)?;
                self.handle.at_once = arguments;
                self.handle.after_seconds = (trial.took + timing::moment()).as_secs();
                if is_by_timeout {
                    mapping.arguments.timeout = None;
                    mapping.arguments.timeout_unit = None;
                    self.lab.tool_mut().arguments = mapping.arguments.clone();
                }
                mapping.disowned_handle = None;
                return Ok(Some(trial.first));
            }
            if mapping.disowned_handle.is_none() {
                mapping.disowned_handle = self.disowned(&mut trial, mapping, arguments);
            }
            self.handle.id = None;
            self.lab.end_all_probes();
        }
        Ok(None)
    }

    /// Where the runner's optional `name` is the only thing that a read takes.
    fn name_jobs_if_reads_need_it(&mut self, mapping: &mut Mapping) {
        let listing = mapping.listing.clone();
        let is_needed = |field: &&Field| {
            let needs_it = |action: &&Action| {
                action.name() != mapping.name
                    && action.ids().any(|id| id.is_required && id.key == field.key)
            };
            regex!("(name|label|key)$").is_match(&field.key)
                && self.toolbox.readers().iter().any(needs_it)
        };
        let fields = Fields::of(&listing, mapping.arguments.inside.as_deref());
        if let Some(field) = fields.0.iter().filter(|field| field.takes_an_id()).find(is_needed) {
            mapping.constants.entry(field.name).or_insert("{handle}".into());
            self.lab.tool_mut().constants = mapping.constants.clone();
        }
    }

    /// The first that shows what the job has written since it was handed back.
    fn find_the_reader(&mut self, trial: &mut Trial, mapping: &Mapping) -> Checked<Option<Parts>> {
        let mut candidates = Vec::new();
        for action in self.toolbox.readers() {
            for operation in reads_by(action, mapping) {
                let taker = action
                    .ids()
                    .find(|id| operation.arguments.get(id.name) == Some(&"{handle}".into()));
                let is_ours = mapping.constants.values().any(|value| value == "{handle}");
                let mut places = Vec::from_iter((taker.is_none() || is_ours).then_some(None));
                places.extend(
                    taker.into_iter().flat_map(|id| ids::places(&trial.first, &id.key)).map(Some),
                );
                candidates.extend(places.into_iter().map(|place| (operation.clone(), place)));
            }
        }
        let deadline = Instant::now() + timing::promptly();
        while !candidates.is_empty() && Instant::now() < deadline {
            pause(timing::glance());
            let mut refused = Vec::new();
            for (operation, place) in &candidates {
                trial.variables.remove("handle");
                let id = place.as_ref().and_then(|source| source.read(&trial.first));
                trial.variables.extend(id.map(|id| ("handle".into(), id)));
                let reply = trial.ask(operation)?;
                if reply.everything().contains(FIRST) {
                    self.handle.read = operation.clone();
                    self.handle.id = place.clone();
                    return Ok(Some(reply));
                }
                refused.push(reply.is_error);
            }
            let mut refused = refused.into_iter();
            candidates.retain(|_| refused.next() == Some(false));
        }
        Ok(None)
    }

    /// A handle that is beyond doubt meant for a reader, which calls it unknown. Without this,
    /// broken jobs would pass for no jobs.
    fn disowned(
        &self,
        trial: &mut Trial,
        mapping: &Mapping,
        at_once: Map<String, Value>,
    ) -> Option<Handle> {
        let leaves = leaves_of(&trial.first);
        self.toolbox.readers().into_iter().find_map(|action| {
            let is_its_id = |key: &str| match key.strip_suffix("id").unwrap_or(key) {
                noun @ ("job" | "task") => {
                    action.ids().any(|id| id.key == key || (id.key == "id" && action.says(noun)))
                }
                _ => false,
            };
            let id = leaves.iter().find(|leaf| is_its_id(&leaf.key) && !leaf.value.is_null())?;
            let read = reads_by(action, mapping).into_iter().find(|it| it.mentions("handle"))?;
            trial.variables.insert("handle".into(), id.value.clone());
            let reply = trial.ask(&read).ok()?;
            let is_alive = trial.running.leader.ended().is_none();
            let says_unknown = wording::unknown().is_match(&reply.everything());
            (is_alive && says_unknown && wording::refuses(&reply)).then(|| Handle {
                id: Some(id.source.clone()),
                at_once: at_once.clone(),
                read,
                ..Handle::default()
            })
        })
    }

    fn learn_the_rule(&mut self, trial: &mut Trial, first_read: &Parts) -> Checked {
        trial.running.advance()?;
        pause(timing::glance());
        let readers = self.toolbox.readers();
        let Some(action) = readers.iter().find(|it| it.is(&self.handle.read)) else {
            return Ok(());
        };
        if let [field] = action.fields.0.iter().filter(|it| is_a_cursor(it)).collect::<Vec<_>>()[..]
        {
            let mut by_cursor = self.handle.read.clone();
            let first = by_cursor.arguments.insert(field.name.into(), "{cursor}".into());
            for (source, is_declared) in cursors_in(first_read, field) {
                trial.variables.insert("cursor".into(), source.read(first_read).into());
                let read = trial.ask_until(&by_cursor, OUT)?;
                if is_declared || read.is_some_and(|read| !read.everything().contains(FIRST)) {
                    self.handle.reads = Rule::Cursor;
                    self.handle.cursor = Some(source);
                    self.handle.first_cursor = first.unwrap_or_default();
                    self.handle.read = by_cursor;
                    return Ok(());
                }
            }
        }
        let read = trial.ask_until(&self.handle.read, OUT)?;
        if read.is_some_and(|read| read.everything().contains(FIRST)) {
            self.handle.reads = Rule::Everything;
            // Its default of a few lines would look like a silent cut.
            for field in action.fields.0.iter().filter(|field| counts_lines(field)) {
                self.handle.read.arguments.insert(field.name.into(), values::within(field, 1e6));
            }
        }
        Ok(())
    }
}

/// The quickest first, and a timeout only where nothing else hands back.
fn ways(mapping: &Mapping) -> Vec<Way> {
    let fields = Fields::of(&mapping.listing, mapping.arguments.inside.as_deref());
    let way = |field: &Field, value: Value, limit| Way {
        arguments: Map::from_iter([(field.name.to_owned(), value)]),
        limit,
    };
    let mut ways = Vec::new();
    for field in &fields.0 {
        let is_a_switch =
            |pattern: &regex::Regex| field.allows("boolean") && pattern.is_match(&field.key);
        let value = if values::is_a_wait(field) {
            Some(values::soonest(field))
        } else if is_a_switch(regex!("background|async|^bg$")) {
            Some(true.into())
        } else if is_a_switch(regex!("^(wait|block|sync)")) {
            Some(false.into())
        } else {
            field
                .option("background async start spawn")
                .filter(|it| mapping.constants.get(field.name) != Some(it))
        };
        ways.extend(value.map(|value| way(field, value, timing::timeout_grace())));
    }
    // A wait tells more than a switch does: it is how the usual call hands back too.
    ways.sort_by_key(|way| {
        way.arguments.keys().all(|name| fields.named(name).is_none_or(|it| !values::is_a_wait(it)))
    });
    ways.push(Way { arguments: Map::new(), limit: timing::short_timeout() });
    if let Some(field) = mapping.arguments.timeout.as_ref().and_then(|name| fields.named(name)) {
        ways.push(way(field, values::soonest(field), timing::promptly()));
    }
    ways.push(Way { arguments: Map::new(), limit: LONGEST_FIXED_WAIT });
    ways
}

/// The calls of `action` that may read a job at once, one for each way of filling its ids.
fn reads_by(action: &Action, mapping: &Mapping) -> Vec<Operation> {
    let runner = Fields::of(&mapping.listing, mapping.arguments.inside.as_deref());
    let constant = |field: &Field| mapping.constants.get(field.name).cloned();
    let known = |id: &Field| runner.0.iter().find(|own| own.key == id.key).and_then(constant);
    let session = runner.0.iter().filter(|field| field.takes_a_session()).find_map(constant);
    let mut given = at_once(action);
    given.extend(caller_of(action, mapping));
    given.extend(action.ids().filter_map(|id| Some((id.name.to_owned(), known(id)?))));
    let is_named = action.ids().any(|id| known(id).is_some());
    let mut choices = Vec::new();
    for id in action.ids().filter(|id| known(id).is_none()) {
        for value in
            [Some("{handle}".into()), session.clone().filter(|_| !is_named)].into_iter().flatten()
        {
            choices.push(given.clone().into_iter().chain([(id.name.to_owned(), value)]).collect());
        }
    }
    let reads_the_one_shell = mapping.has_one_session() && action.name() != mapping.name;
    choices.extend((is_named || reads_the_one_shell).then_some(given));
    choices.into_iter().filter_map(|given| action.operation(given)).collect()
}

/// What the runner was told of who is calling, for the arguments of `action` that take the same.
pub(super) fn caller_of(action: &Action, runner: &Mapping) -> Map<String, Value> {
    let is_shared = |(name, _): &(String, Value)| {
        action.fields.named(name).is_some_and(|it| !it.takes_an_id() && !it.dispatches())
    };
    runner.constants.clone().into_iter().filter(is_shared).collect()
}

/// The arguments that keep a call from waiting, and have it start at the beginning.
pub(super) fn at_once(action: &Action) -> Map<String, Value> {
    let value = |field: &Field| {
        let is_a_time =
            field.is_number() && (values::is_a_wait(field) || field.key.contains("timeout"));
        let value = if is_a_time && field.get("default").is_none_or(|it| *it != 0) {
            values::soonest(field)
        } else if field.allows("boolean") && regex!("^(wait|block)").is_match(&field.key) {
            false.into()
        } else if field.is_required && is_a_cursor(field) {
            if field.is_number() { 0.into() } else { "".into() }
        } else if field.is_required && counts_lines(field) {
            values::within(field, 1e6)
        } else {
            return None;
        };
        Some((field.name.to_owned(), value))
    };
    action.fields.0.iter().filter_map(value).collect()
}

fn is_a_cursor(field: &Field) -> bool {
    let is_named = regex!("cursor|since|offset|^from|^after|seq|^pos|^start(line|byte|at|index)")
        .is_match(&field.key);
    is_named && !field.allows("boolean") && !regex!("ms$|time|sec").is_match(&field.key)
}

fn counts_lines(field: &Field) -> bool {
    field.is_number()
        && regex!("^(max|num|n|tail|last|history)?(lines|tail|limit)(count)?$").is_match(&field.key)
}

/// Where `read` may hold the next value for `field`, and whether its name says so. A cursor that
/// is declared counts even if it does not work, or the defect would be learnt as the rule.
fn cursors_in(read: &Parts, field: &Field) -> Vec<(Source, bool)> {
    let stems = words_of(field.name);
    let is_declared = |key: &str| {
        stems.iter().any(|stem| key == format!("next{stem}") || (key == "cursor" && stem == key))
    };
    let is_named = regex!("next|cursor|offset|seq|pos|total|^end|last");
    let leaves = leaves_of(read).into_iter().filter(|leaf| is_named.is_match(&leaf.key));
    let leaves = leaves.filter(|leaf| leaf.value.is_u64() || leaf.value.is_string());
    let mut found: Vec<_> = leaves.map(|leaf| (leaf.source, is_declared(&leaf.key))).collect();
    let in_prose = regex!(r"(?i)(?:next[ _-]?[a-z]*|cursor)\W{1,4}([0-9]+)");
    if found.is_empty() && in_prose.is_match(&read.text) {
        found.push((Source::Expression(Expression(in_prose.clone())), false));
    }
    found.sort_by_key(|(_, is_declared)| !is_declared);
    found.truncate(3);
    found
}

fn is_called_ended(read: &Parts) -> bool {
    leaves_of(read).iter().any(|leaf| {
        regex!("(status|state)$").is_match(&leaf.key)
            && leaf.value.as_str().is_some_and(|word| {
                wording::ended().is_match(word) || wording::timeout().is_match(word)
            })
    })
}
