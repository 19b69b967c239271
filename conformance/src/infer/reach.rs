//! The first goal: a way of calling the tool that runs the probe. A refusal may say what to add.

use anyhow::anyhow;
use serde_json::Value;
use shellproof_probe::PROBE_NAME;

use super::chain::Chain;
use super::ids::{Fit, Id, kinds_of};
use super::schema::Field;
use super::search::{Exchange, Goal, Trial, search};
use super::toolbox::{Action, Toolbox};
use super::trial::{run_to_its_end, with_evidence, with_some_unit};
use super::words::{self, words_of};
use super::{hints, values};
use crate::adapter::{
    Arguments, Form, Mapping, Outcome, Request, Session, Terminal, Variables, mentions,
};
use crate::base::os::IS_POSIX;
use crate::contract::{Checked, Stop};
use crate::lab::{Attempt, Call, Delivered, Lab};

/// A way of calling, and the arguments that it has yet to be given.
#[derive(Clone)]
struct Guess<'a> {
    tool: Mapping,
    wanted: Vec<&'a Field<'a>>,
    /// How many of the chain's ids the last of those has been offered, if it has been before.
    offered: Option<usize>,
}

struct Reach<'a, 'b> {
    lab: &'b mut Lab<'a>,
    runner: &'a Action<'a>,
    chain: Chain<'a>,
    /// A required argument for which there was no value.
    unfilled: Option<&'a Field<'a>>,
    meets_a_policy: Option<bool>,
}

/// What to start from. `also` is an optional argument that is to be filled too.
pub struct Start<'a> {
    pub tool: Mapping,
    pub also: Option<&'a Field<'a>>,
    /// False where an adapter says which argument takes what.
    pub may_vary: bool,
    pub has_consent: bool,
}

/// The tool as it runs the probe, and the ids of its sessions.
pub fn reach<'a>(
    lab: &mut Lab<'a>,
    toolbox: &'a Toolbox<'a>,
    runner: &'a Action<'a>,
    start: Start<'a>,
) -> anyhow::Result<(Mapping, Vec<Id>)> {
    let declared = &start.tool;
    let guess = |arguments: Arguments| {
        let tool = Mapping { arguments, ..declared.clone() };
        let is_missing = |field: &&Field| {
            field.is_required
                && !is_given(&tool, field)
                && tool.arguments.timeout.as_deref() != Some(field.name)
        };
        let mut wanted =
            Vec::from_iter(runner.fields.0.iter().filter(is_missing).chain(start.also));
        wanted.sort_by_key(|field| field.takes_a_session());
        Guess { tool, wanted, offered: None }
    };
    let variants = variants(declared).into_iter().take(if start.may_vary { usize::MAX } else { 1 });
    let chain = Chain::new(toolbox, runner, start.has_consent);
    let mut reach = Reach { lab, runner, chain, unfilled: None, meets_a_policy: None };
    let found = search(Goal::Run, variants.map(guess), |guess| reach.try_out(guess));
    match found.map_err(|stop| with_evidence(reach.lab, &stop))? {
        Ok(guess) => {
            reach.conclude(guess.tool, declared).map_err(|stop| with_evidence(reach.lab, &stop))
        }
        Err(mut miss) => {
            // The refusal is the news, even if the close fails too.
            let _ = reach.chain.close(reach.lab);
            miss.exchanges.splice(..0, reach.chain.refusals);
            let is_policy = reach.meets_a_policy == Some(true);
            let site = reach.lab.site();
            Err(anyhow!(hints::never_ran(declared, &miss, reach.unfilled, is_policy, site)))
        }
    }
}

impl<'a> Reach<'a, '_> {
    fn try_out(&mut self, guess: &mut Guess<'a>) -> Checked<Trial<Guess<'a>>> {
        if let Some(field) = guess.wanted.last() {
            return Ok(Trial::Failed(None, self.fill(guess, field)?));
        }
        let mut tool = with_some_unit(guess.tool.clone());
        let filled = self.chain.variables().fill(&tool.constants.clone().into());
        tool.constants = filled.and_then(|it| it.as_object().cloned()).unwrap_or_default();
        *self.lab.tool_mut() = tool;
        let Attempt { outcome, leader } = match self.run_the_probe() {
            Err(Stop::Skip(..)) => return Ok(Trial::Failed(None, Vec::new())),
            ran => ran?,
        };
        if let Some(leader) = leader {
            let is_on_a_terminal = leader.facts.terminals.iter().any(|stream| stream == "stdout");
            guess.tool.terminal = is_on_a_terminal.then_some(Terminal::Stream);
            return Ok(Trial::Confirmed);
        }
        self.meets_a_policy.get_or_insert(outcome.sounds_like_policy);
        let tool = &guess.tool;
        let probe = if tool.arguments.probe_by_name { PROBE_NAME } else { "{probe}" };
        let request =
            Request { argv: vec![probe.into()], line: Some(probe.into()), ..Request::default() };
        let sent = tool.params(&request, &Variables::default());
        let exchange = Exchange::of(&tool.name, &sent["arguments"], &outcome.parts);
        Ok(Trial::Failed(Some(exchange), self.amend(guess, &outcome)?))
    }

    /// A wrong way of calling shows first in the delivery, if there is one.
    fn run_the_probe(&mut self) -> Checked<Attempt> {
        let may_type =
            self.runner.says(words::INPUT) || self.runner.ids().any(Field::takes_a_session);
        match self.lab.deliver_probe(may_type)? {
            Delivered::Runs => run_to_its_end(self.lab, Call::new([])),
            Delivered::DoesNotRun(outcome) => Ok(Attempt { outcome: *outcome, leader: None }),
        }
    }

    /// One guess for each value that `field` may take.
    fn fill(&mut self, guess: &Guess<'a>, field: &'a Field<'a>) -> Checked<Vec<Guess<'a>>> {
        let with = |value: Value| {
            let mut next = Guess { offered: None, ..guess.clone() };
            next.wanted.pop();
            if value == "{session}" {
                next.tool.session.get_or_insert_default();
            }
            next.tool.constants.insert(field.name.into(), value);
            next
        };
        let mut values = values::obvious(field);
        let mut later = None;
        if values.is_empty() && field.takes_an_id() {
            let from = guess.offered.unwrap_or_default();
            while self.wants_more(field, from) && self.chain.extend(self.lab, field)? {}
            let mut fitting = self.fitting(field, from);
            fitting.sort_by_key(|(fit, _)| std::cmp::Reverse(*fit));
            values.extend(fitting.into_iter().map(|(_, id)| id.placeholder()));
            later = (!values.is_empty())
                .then(|| Guess { offered: Some(self.chain.ids.len()), ..guess.clone() });
            values.extend(name_of_our_own(field).filter(|_| later.is_none()));
        }
        if values.is_empty() && guess.offered.is_none() {
            if field.is_required {
                self.unfilled.get_or_insert(field);
            } else if self.chain.is_unused() && self.meets_a_policy.is_none() {
                // Nothing makes such an id, so there is only the one session.
                let wanted = guess.wanted[..guess.wanted.len() - 1].to_vec();
                later = Some(Guess { wanted, ..guess.clone() });
            }
        }
        Ok(values.into_iter().map(with).chain(later).collect())
    }

    fn fitting(&self, field: &Field, from: usize) -> Vec<(Fit, &Id)> {
        let fit = |id| Some((Id::fit(id, self.runner, field, self.runner)?, id));
        self.chain.ids[from..].iter().filter_map(fit).collect()
    }

    /// An id of another kind is tried only when no call is left that is named for this one.
    fn wants_more(&self, field: &Field, from: usize) -> bool {
        let kinds = kinds_of(&field.words);
        let names_a_job = !field.takes_a_session() && name_of_our_own(field).is_some();
        let is_named_for_it =
            |action: &Action| kinds_of(&action.all_words).iter().any(|it| kinds.contains(it));
        let leads_there = self.chain.makers(&kinds).iter().any(|it| {
            is_named_for_it(it.action)
                || it.action.ids().any(|id| id.is_required && it.arguments[id.name] != "")
        });
        match self.fitting(field, from).iter().map(|(fit, _)| *fit).max() {
            None => !(names_a_job && self.runner.says(words::START)),
            Some(fit) => fit == Fit::Possible && leads_there,
        }
    }

    fn amend(&mut self, guess: &Guess<'a>, outcome: &Outcome) -> Checked<Vec<Guess<'a>>> {
        let said = words_of(&outcome.parts.everything());
        let tool = &guess.tool;
        let is_named =
            |field: &Field| said.windows(field.words.len().max(1)).any(|it| it == field.words);
        // A server may need an argument that it calls optional, and not even say which.
        let is_basic = |field: &Field| {
            let roles = [&tool.arguments.directory, &tool.arguments.timeout];
            field.takes_a_session() || roles.iter().any(|it| it.as_deref() == Some(field.name))
        };
        let is_blind_try_due = !outcome.sounds_like_policy && !tool.arguments.probe_by_name;
        let unset = self.runner.fields.0.iter().filter(|field| !is_given(tool, field));
        let mut lacking =
            Vec::from_iter(unset.filter(|it| is_named(it) || (is_blind_try_due && is_basic(it))));
        lacking.sort_by_key(|field| !is_named(field));
        let mut next = Vec::from_iter(
            lacking.into_iter().map(|field| Guess { wanted: vec![field], ..guess.clone() }),
        );

        let has_an_id = self.runner.ids().any(|id| tool.constants.contains_key(id.name));
        let is_spoken_of = |action: &Action| {
            action.all_words.iter().all(|it| said.contains(it))
                || (action.is_about_a_session()
                    && (words::SESSION.among(&said) || words::OPEN.among(&said)))
        };
        let opener = self
            .chain
            .makers(&kinds_of(&said[..said.len().min(100)]))
            .into_iter()
            .find(|it| is_spoken_of(it.action));
        if let Some(opener) = opener.filter(|_| tool.setup.is_empty() && !has_an_id) {
            self.lab.dismiss_server();
            let setup = vec![opener.operation().into()];
            next.insert(0, Guess { tool: Mapping { setup, ..tool.clone() }, ..guess.clone() });
        }
        // What was typed may be waiting for its Enter. The line before it is then made a comment.
        if !outcome.is_refusal()
            && !tool.arguments.needs_newline
            && (has_an_id || self.runner.says(words::INPUT))
        {
            self.lab.tool_mut().arguments.needs_newline = true;
            self.lab.send(Call::line(" #"))?.finish()?;
            next.insert(0, guess.clone());
            next[0].tool.arguments.needs_newline = true;
        }
        Ok(next)
    }

    /// Gives `tool` the calls that open and close its sessions.
    fn conclude(&mut self, mut tool: Mapping, declared: &Mapping) -> Checked<(Mapping, Vec<Id>)> {
        let mut taken = Vec::new();
        for field in self.runner.ids().filter(|it| !declared.constants.contains_key(it.name)) {
            let Some(value) = tool.constants.get(field.name) else { continue };
            let known = self.chain.ids.iter().find(|id| id.placeholder() == *value);
            let name =
                known.map(|id| id.name.as_str()).or((value == "{session}").then_some("session"));
            taken.extend(
                name.map(|name| (!field.takes_a_session(), Id::taken_by(field, name, known))),
            );
        }
        taken.sort_by_key(|(is_other, _)| *is_other);
        self.chain.ids.extend(taken.iter().map(|(_, id)| id.clone()));
        let close = self.chain.close(self.lab)?;
        let Some((_, main)) = taken.first() else { return Ok((tool, Vec::new())) };
        let users = Vec::from_iter(
            [&tool.constants].into_iter().chain(close.iter().map(|it| &it.arguments)),
        );
        let open = self.chain.calls_for(&users);
        let is_made = |id: &Id| {
            users.iter().any(|it| mentions(it, &id.name))
                || open.iter().any(|it| it.save.contains_key(&id.name))
        };
        let mut ids = Vec::from_iter(self.chain.ids.iter().filter(|id| is_made(id)).cloned());
        ids.iter_mut().filter(|id| id.name == main.name).for_each(|id| id.name = "session".into());
        tool.session = Some(Session { open, close });
        tool.rename_id(&main.name, "session");
        Ok((tool, ids))
    }
}

fn is_given(Mapping { arguments, constants, .. }: &Mapping, field: &Field) -> bool {
    constants.contains_key(field.name)
        || field.name == arguments.command
        || Some(field.name) == arguments.args.as_deref()
}

/// A server may look the probe up by name. It may take a line or a list, but not both.
fn variants(tool: &Mapping) -> Vec<Arguments> {
    let declared = &tool.arguments;
    let mut variants =
        vec![declared.clone(), Arguments { probe_by_name: true, ..declared.clone() }];
    if let Some(args) = declared.args.as_ref().filter(|_| !tool.requires(&declared.command)) {
        let alone = Arguments { args: None, ..declared.clone() };
        let form = if IS_POSIX { Form::Shell } else { Form::Words };
        variants.push(Arguments { form, ..alone.clone() });
        variants.push(Arguments { form: Form::Argv, command: args.clone(), ..alone });
    }
    variants
}

/// Never for an id that could choose a machine or anything else of the user's.
fn name_of_our_own(field: &Field) -> Option<Value> {
    let lists = [words::JOB, words::PROCESS, words::COMMAND, words::RUN];
    let names_a_job = kinds_of(&field.words).iter().all(|it| lists.iter().any(|list| list.has(it)));
    let name =
        if field.takes_a_session() { "{session}" } else { names_a_job.then_some("{handle}")? };
    (field.allows("string") && field.key != "target").then(|| name.into())
}
