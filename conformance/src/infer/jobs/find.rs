//! Finds the call that reads a job, and the ids that it takes.

use std::time::Duration;

use serde_json::{Map, Value};
use shellproof_probe::Step;

use super::start::{LONGEST_FIXED_WAIT, ways};
use super::{Job, Study};
use crate::adapter::{Handle, Mapping, Operation, Parts, mentions, rename_id, wording};
use crate::base::notifier::pause;
use crate::contract::{Checked, timing};
use crate::infer::ids::{self, Fit, Id, Making};
use crate::infer::locate::{OUT, leaves_of, sample};
use crate::infer::schema::Field;
use crate::infer::search::{Goal, Trial, search};
use crate::infer::toolbox::{Action, Draft};
use crate::infer::trial::run_to_its_end;
use crate::infer::words;
use crate::lab::Call;

pub const FIRST: &str = "zqFIRSTzq";

/// A job that has written `FIRST` since it was handed back, and the one that was started before it.
struct Twins {
    job: Job,
    earlier: Option<Job>,
    way: (Map<String, Value>, Duration),
}

/// A call that may read a job. The reply to `after` names an id that it takes.
#[derive(Clone)]
struct Reading<'a> {
    draft: Draft<'a>,
    after: Option<Operation>,
    reply: Parts,
}

impl<'a> Study<'a, '_> {
    /// Returns the reply that named the job.
    pub(super) fn find(
        &mut self,
        mapping: &mut Mapping,
        defers_long_waits: bool,
    ) -> Checked<Option<Parts>> {
        let readers = self.toolbox.ranked(Goal::Read, self.runner);
        let is_named =
            |it: &&Field| mapping.constants.get(it.name).is_some_and(|it| it == "{handle}");
        let names = self.runner.fields.0.iter().filter(is_named);
        self.ids.extend(names.map(|field| Id::taken_by(field, "handle", None)));
        let takes_an_id = |it: &&Action| it.may_take_a_job(self.runner);
        if !readers.iter().any(takes_an_id) && self.readings(mapping, 0).is_empty() {
            return Ok(None);
        }
        let given_ids = self.ids.len();
        let plain = run_to_its_end(self.lab, Call::new(sample(0)))?.outcome;
        for (asked, limit) in ways(mapping, !plain.parts.everything().contains(OUT)) {
            if limit == LONGEST_FIXED_WAIT && defers_long_waits && mapping.session.is_none() {
                mapping.may_hand_back_late = true;
                break;
            }
            let is_by_timeout = mapping.arguments.timeout.iter().any(|it| asked.contains_key(it));
            let job = self.try_to_start(script(), &asked, limit)?;
            let has_failed = job.as_ref().is_none_or(|job| job.first.reply.is_error);
            if has_failed && !is_by_timeout && !asked.is_empty() {
                mapping.fruitless_requests.push(asked.clone());
            }
            let Some(job) = job else { continue };
            let mut twins = Twins { job, earlier: None, way: (asked.clone(), limit) };
            let has_written =
                self.own_its_ids(&mut twins, mapping)? && twins.job.running.advance().is_ok();
            let found = if has_written {
                self.find_the_reader(&mut twins, mapping, !is_by_timeout)?
            } else {
                None
            };
            let mut job = twins.job;
            // A job that is called ended has had its timeout, and ought to be dead.
            if let Some(found) = found.filter(|it| !(is_by_timeout && is_called_ended(&it.reply))) {
                let reader = self.adopt(found.clone());
                job.variables = self.handle.variables_after(&job.first.reply, job.variables);
                self.learn_the_rule(&mut job, reader, &found.reply)?;
                job.end(timing::short_pause());
                job.ask(&self.handle.read)?;
                self.handle.at_once = asked;
                self.handle.after_seconds = (job.took + timing::settle_time()).as_secs();
                if is_by_timeout {
                    self.forget_the_timeout(mapping);
                }
                (mapping.disowned_handle, mapping.shared_handle) = (None, None);
                self.misses.clear();
                return Ok(Some(job.first.reply));
            }
            if mapping.disowned_handle.is_none() {
                mapping.disowned_handle = self.disowned(&job, mapping, asked);
            }
            self.ids.truncate(given_ids);
            self.handle.save.clear();
            self.lab.end_all_probes();
        }
        self.misses.truncate(1);
        Ok(None)
    }

    /// Where the first reply may hold an id, starts the job again, to see which is ours. Says
    /// whether the latest job lives.
    fn own_its_ids(&mut self, twins: &mut Twins, mapping: &mut Mapping) -> Checked<bool> {
        let may_hold_one = !ids::places(&twins.job.first.reply).is_empty();
        let mut has_repeated_one = false;
        // One server runs one job at a time, and another gives the id of an ended job again.
        for twin_number in 1..=4 {
            let is_beside_it = twin_number > 1;
            if !may_hold_one || (is_beside_it && mapping.has_one_session()) {
                break;
            }
            // A repeated id may come from the clock. Then two later jobs show where it is, and a row
            // shows the fault.
            if twin_number > 2 {
                if !has_repeated_one {
                    break;
                }
                pause(Duration::from_secs(1));
            }
            if !is_beside_it {
                self.lab.end_all_probes();
            }
            let Some(twin) = self.try_to_start(script(), &twins.way.0, twins.way.1)? else { break };
            let earlier = twins.earlier.insert(std::mem::replace(&mut twins.job, twin));
            let replies = [earlier.first.clone(), twins.job.first.clone()];
            if self.take_ids([earlier, &mut twins.job], &replies, self.runner) {
                break;
            }
            let place = ids::shared_by_jobs(replies.each_ref());
            has_repeated_one |= place.is_some();
            if is_beside_it && earlier.is_alive() {
                mapping.shared_handle = place.map(|place| (twins.way.0.clone(), place));
            }
        }
        Ok(twins.job.is_alive())
    }

    /// Keeps the new ids that the `replies` about two jobs show to be ours. Says whether any are.
    fn take_ids(&mut self, jobs: [&mut Job; 2], replies: &[Making; 2], maker: &Action) -> bool {
        let known = self.ids.len();
        let job = &*jobs[1];
        for mut id in ids::owned(replies.each_ref(), maker, &self.ids) {
            let Some(source) = id.source.clone() else { continue };
            let value = source.read(&replies[1].reply);
            // The driver reads it from the first reply if it can.
            let is_ambiguous = source.read(&job.first.reply).is_some_and(|it| Some(it) != value);
            if !is_ambiguous && self.ids.iter().all(|other| job.id(&other.name) != value) {
                let is_a_pid = value.is_some_and(|it| job.running.has_the_pid(it.value()));
                id.kinds
                    .extend(["process", "pid"].map(String::from).into_iter().filter(|_| is_a_pid));
                self.handle.save.insert(id.name.clone(), source);
                self.ids.push(id);
            }
        }
        for (job, making) in jobs.into_iter().zip(replies) {
            self.handle.save_ids(&making.reply, &mut job.variables);
        }
        self.ids.len() > known
    }

    /// The calls that take one of the ids from `from` on, the likeliest first.
    fn readings(&self, mapping: &Mapping, from: usize) -> Vec<Reading<'a>> {
        let mut found = Vec::new();
        for action in self.toolbox.ranked(Goal::Read, self.runner) {
            let mut ways = action.ways_to_name(&self.ids, Fit::Possible, self.runner);
            ways.retain(|(_, way)| self.ids[from..].iter().any(|id| mentions(way, &id.name)));
            let reads_the_one_shell = mapping.has_one_session()
                && action.is_akin_to(self.runner)
                && !std::ptr::eq(action, self.runner);
            ways.extend((reads_the_one_shell && from == 0).then(|| (Fit::Possible, Map::new())));
            found.extend(
                ways.into_iter().filter_map(|(fit, ids)| Some((fit, self.draft(action, ids)?))),
            );
        }
        // Of two such tools one reads and one stops. A third may do anything.
        let is_unknown = |it: &Draft| it.action.is_unknown() && !it.action.looks_like_a_reader();
        if found.iter().filter(|(_, it)| is_unknown(it)).count() > 2 {
            found.retain(|(_, it)| !is_unknown(it));
        }
        found.sort_by_key(|(_, draft)| is_unknown(draft));
        found.sort_by_key(|(fit, draft)| (draft.action.says(words::INPUT), *fit == Fit::Possible));
        found
            .into_iter()
            .map(|(_, draft)| Reading { draft, after: None, reply: Parts::default() })
            .collect()
    }

    /// The first that shows what the job has written since it was handed back, if need be once the
    /// job `may_end`.
    fn find_the_reader(
        &mut self,
        twins: &mut Twins,
        mapping: &Mapping,
        may_end: bool,
    ) -> Checked<Option<Reading<'a>>> {
        let mut candidates = self.readings(mapping, 0);
        let mut miss = None;
        // The server may take a while to notice it.
        let waits = [timing::short_pause(), timing::settle_time(), timing::promptly()];
        for wait in waits.map(Some).into_iter().chain(may_end.then_some(None)) {
            match wait {
                _ if candidates.is_empty() => break,
                Some(wait) => pause(wait),
                None => {
                    twins.job.running.advance()?;
                    twins.job.end(timing::short_timeout());
                }
            }
            let mut in_doubt = Vec::new();
            let found = search(Goal::Read, candidates, |reading| {
                let trial = self.try_reading(reading, twins, mapping)?;
                let is_refused = reading.reply.is_error || calls_it_unknown(&reading.reply);
                in_doubt.extend((!is_refused).then(|| reading.clone()));
                Ok(trial)
            })?;
            self.handle.output_at_end = wait.is_none() && found.is_ok();
            match found {
                Ok(reading) => return Ok(Some(reading)),
                Err(missed) => miss.get_or_insert(missed),
            };
            candidates = in_doubt;
        }
        Ok(miss.and_then(|miss| self.keep(Err(miss))))
    }

    fn try_reading(
        &mut self,
        reading: &mut Reading<'a>,
        twins: &mut Twins,
        mapping: &Mapping,
    ) -> Checked<Trial<Reading<'a>>> {
        let call = reading.draft.operation();
        let said_before = ids::said_so_far(self.lab);
        let may_stop_it = reading.draft.action.is_foreign && twins.job.is_alive();
        reading.reply = twins.job.ask(&call)?;
        let mut trial =
            Trial::of(reading.reply.everything().contains(FIRST), false, &call, &reading.reply);
        if may_stop_it && twins.job.running.leader.ends_within(timing::settle_time()) {
            // That was its stop.
            reading.reply.is_error = true;
            if let Some(job) = self.try_to_start(script(), &twins.way.0, twins.way.1)? {
                job.running.advance()?;
                pause(timing::settle_time());
                twins.job = job;
            }
            return Ok(Trial::Failed(None, Vec::new()));
        }
        // The reply may name the output by an id of its own.
        if let (Trial::Failed(_, next), Some(earlier)) = (&mut trial, &mut twins.earlier)
            && !reading.reply.is_error
            && reading.after.is_none()
        {
            let of_earlier =
                Making { reply: earlier.ask(&call)?, said_before: said_before.clone() };
            let replies = [of_earlier, Making { reply: reading.reply.clone(), said_before }];
            let from = self.ids.len();
            self.take_ids([earlier, &mut twins.job], &replies, reading.draft.action);
            *next = self.readings(mapping, from);
            next.iter_mut().for_each(|it| it.after = Some(call.clone()));
        }
        Ok(trial)
    }

    /// Keeps the call that has worked, in which the id that names the job becomes `{handle}`.
    fn adopt(&mut self, Reading { mut draft, after, .. }: Reading<'a>) -> Draft<'a> {
        self.handle.status = after;
        let names_it = self.handle.status.as_ref().map_or(&draft.arguments, |it| &it.arguments);
        let mut of_the_job = self.ids.iter().filter(|id| self.handle.save.contains_key(&id.name));
        let used = of_the_job.clone().find(|id| mentions(names_it, &id.name));
        let is_of_output = |id: &Id| words::STREAM.among(&id.label);
        let beside_it = used
            .filter(|it| is_of_output(it))
            .and_then(|_| of_the_job.find(|it| !is_of_output(it)));
        if let Some(Id { name, source, .. }) = beside_it.or(used).cloned() {
            self.handle.save.remove(&name);
            self.handle.id = source;
            self.ids.retain(|id| id.name != "handle");
            for id in self.ids.iter_mut().filter(|id| id.name == name) {
                id.name = "handle".into();
                // From now on a bare number is of the kind that its reader takes.
                id.kinds.extend(id.kinds.is_empty().then(|| "job".into()));
                self.proven.push(id.clone());
            }
            let calls = self.handle.status.iter_mut().map(|it| &mut it.arguments);
            calls.chain([&mut draft.arguments]).for_each(|it| rename_id(it, &name, "handle"));
        }
        for field in &draft.action.fields.0 {
            let is_taken = |id: &&Id| draft.arguments.get(field.name) == Some(&id.placeholder());
            let taken = self.ids.iter().find(is_taken);
            self.proven.extend(taken.map(|id| Id::taken_by(field, &id.name, Some(id))));
        }
        self.ids.extend(self.proven.clone());
        self.handle.read = draft.operation();
        self.reader.insert(draft).clone()
    }

    /// A handle that is beyond doubt meant for a reader, which calls it unknown. Without this,
    /// broken jobs would pass for no jobs.
    fn disowned(
        &self,
        job: &Job,
        mapping: &Mapping,
        at_once: Map<String, Value>,
    ) -> Option<Handle> {
        let is_a_job_id = |id: &&Id| id.source.is_some() && words::JOB.among(&id.label);
        let id = self.ids.iter().find(is_a_job_id)?;
        let is_meant_for_it = |Reading { draft, .. }: &Reading| {
            let fits =
                |field: &Field| id.fit(draft.action, field, self.runner) > Some(Fit::Possible);
            mentions(&draft.arguments, &id.name) && draft.action.ids().any(fits)
        };
        let mut read =
            self.readings(mapping, 0).into_iter().find(is_meant_for_it)?.draft.operation();
        let reply = job.ask(&read).ok()?;
        rename_id(&mut read.arguments, &id.name, "handle");
        (job.is_alive() && calls_it_unknown(&reply)).then(|| Handle {
            id: id.source.clone(),
            at_once,
            read,
            ..Handle::default()
        })
    }
}

/// Some servers hold back the last few bytes, in case they begin an end mark.
pub fn padding() -> String {
    "-".repeat(160)
}

fn script() -> [Step; 5] {
    let padded = |marker| Step::Stdout(format!("----{marker}\n{}\n", padding()));
    [Step::Hold, padded(FIRST), Step::Hold, padded(OUT), Step::Hold]
}

fn calls_it_unknown(reply: &Parts) -> bool {
    wording::unknown().is_match(&reply.everything()) && wording::refuses(reply)
}

pub(super) fn is_called_ended(read: &Parts) -> bool {
    let states = leaves_of(read).into_iter().filter(|leaf| words::STATE_FIELD.has(&leaf.key));
    let says_so = |word: &str| wording::ended().is_match(word) || wording::timeout().is_match(word);
    states.into_iter().any(|leaf| leaf.value.as_str().is_some_and(says_so))
}
