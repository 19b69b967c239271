//! Tries ways of calling a tool until one runs the probe. A refusal may say what to add.

use std::time::Instant;

use anyhow::anyhow;
use serde_json::Value;

use super::hints::{self, Refusal};
use super::schema::{Field, Fields};
use super::session::{self, Opened};
use super::toolbox::Toolbox;
use super::{values, with_evidence};
use crate::adapter::{Arguments, Form, Mapping, Outcome, Parts, Session, Terminal, Unit};
use crate::base::regex;
use crate::contract::{Checked, Stop, timing};
use crate::driver::Site;
use crate::lab::{Attempt, Call, Lab};

const MOST_ATTEMPTS: usize = 24;

pub struct Search<'a> {
    lab: Lab<'a>,
    toolbox: &'a Toolbox<'a>,
    fields: Fields<'a>,
    /// The user named the tool, and so accepts where it leads.
    has_consent: bool,
    refusals: Vec<Refusal>,
    /// A required argument for which there was no value.
    unfilled: Option<Field<'a>>,
}

/// Waits for the reply, and then for a probe that starts only after it.
pub fn run_to_its_end(lab: &mut Lab, call: Call) -> Checked<Attempt> {
    let sent = lab.send(call)?;
    let outcome = sent.finish()?;
    let is_final =
        outcome.is_refusal() || regex!("(?i)not found|no such").is_match(&outcome.parts.text);
    let limit = if is_final { timing::glance() } else { timing::promptly() + timing::overtime() };
    let leader = lab.bell().until(Instant::now() + limit, || sent.leader());
    leader.iter().for_each(|leader| _ = leader.ends_within(timing::promptly()));
    Ok(Attempt { outcome, leader })
}

impl<'a> Search<'a> {
    pub fn new(
        site: &'a Site,
        listed: &'a Value,
        mapping: &Mapping,
        toolbox: &'a Toolbox<'a>,
        has_consent: bool,
    ) -> Checked<Self> {
        Ok(Self {
            lab: Lab::new(site, mapping, &[])?,
            toolbox,
            fields: Fields::of(listed, mapping.arguments.inside.as_deref()),
            has_consent,
            refusals: Vec::new(),
            unfilled: None,
        })
    }

    /// `may_vary` is false where an adapter says which argument takes what.
    pub fn run(mut self, declared: &Mapping, may_vary: bool) -> anyhow::Result<(Mapping, Lab<'a>)> {
        let variants = if may_vary { variants(declared) } else { vec![declared.arguments.clone()] };
        for arguments in variants {
            let filled =
                [Some(&arguments.command), arguments.args.as_ref(), arguments.timeout.as_ref()];
            let is_missing = |field: &&Field| {
                field.is_required
                    && !declared.constants.contains_key(field.name)
                    && !filled.contains(&Some(&field.name.to_owned()))
            };
            let missing: Vec<Field> = self.fields.0.iter().filter(is_missing).cloned().collect();
            match self.fill(Mapping { arguments, ..declared.clone() }, &missing) {
                Ok(Some(found)) => return Ok((found, self.lab)),
                Ok(None) if self.refusals.is_empty() => break,
                Ok(None) => {}
                Err(stop) => return Err(with_evidence(&self.lab, &stop)),
            }
        }
        let folder = self.lab.folder().outer.parent();
        Err(anyhow!(hints::never_ran(declared, &self.refusals, self.unfilled.as_ref(), folder)))
    }

    /// As `run`, for a tool that works already, with one more argument.
    pub fn adding(mut self, tool: &Mapping, field: Field<'a>) -> Option<Mapping> {
        self.fill(Mapping { session: None, ..tool.clone() }, &[field]).ok().flatten()
    }

    /// Tries each value for the first of `missing`, with each for the rest.
    fn fill(&mut self, guess: Mapping, missing: &[Field<'a>]) -> Checked<Option<Mapping>> {
        let Some((field, rest)) = missing.split_first() else { return self.attempt(guess) };
        let mut candidates = values::obvious(field, &guess.arguments);
        if candidates.is_empty() && field.takes_an_id() {
            if let Some(found) = self.fill_by_opening(&guess, field, rest)? {
                return Ok(Some(found));
            }
            candidates.extend(name_of_our_own(field));
        }
        if candidates.is_empty() {
            self.unfilled.get_or_insert(field.clone());
        }
        for value in candidates {
            let mut guess = guess.clone();
            if value == "{session}" {
                let close = session::closer(self.toolbox, field.name);
                guess.session = Some(Session { open: Vec::new(), close });
            }
            guess.constants.insert(field.name.into(), value);
            if let Some(found) = self.fill(guess, rest)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn fill_by_opening(
        &mut self,
        guess: &Mapping,
        field: &Field<'a>,
        rest: &[Field<'a>],
    ) -> Checked<Option<Mapping>> {
        for opener in session::openers(self.toolbox, Some(field), self.has_consent) {
            if self.refusals.len() >= MOST_ATTEMPTS {
                break;
            }
            let opened = Opened::by(&mut self.lab, &opener)?;
            let names = if opened.reply.is_error { Vec::new() } else { opened.names(field) };
            if names.is_empty() {
                self.refusals.push(Refusal::of_opener(&opener, &opened.reply));
            }
            for (name, open) in names {
                let mut guess = guess.clone();
                guess.constants.insert(field.name.into(), as_typed(field, &name));
                let Some(mut found) = self.fill(guess, rest)? else { continue };
                let mut close = session::closer(self.toolbox, field.name);
                if let Some(call) = &close {
                    let params = found.params_of(call, &[("session".into(), name)].into());
                    let reply = Parts::of(self.lab.server()?.ask("tools/call", params)?);
                    close.take_if(|_| reply.is_error);
                }
                found.constants.insert(field.name.into(), "{session}".into());
                found.session = Some(Session { open: vec![open], close });
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn attempt(&mut self, mut guess: Mapping) -> Checked<Option<Mapping>> {
        if self.refusals.len() >= MOST_ATTEMPTS {
            return Ok(None);
        }
        *self.lab.tool_mut() = with_some_unit(guess.clone());
        let Attempt { outcome, leader } = match run_to_its_end(&mut self.lab, Call::new([])) {
            Err(Stop::Skip(_)) => return Ok(None),
            ran => ran?,
        };
        if let Some(leader) = leader {
            let is_on_a_terminal = leader.facts.terminals.iter().any(|stream| stream == "stdout");
            guess.terminal = is_on_a_terminal.then_some(Terminal::Stream);
            return Ok(Some(guess));
        }
        self.refusals.push(Refusal::of(&guess, &outcome));
        self.amend(guess, &outcome)
    }

    fn amend(&mut self, mut guess: Mapping, outcome: &Outcome) -> Checked<Option<Mapping>> {
        let said = outcome.parts.everything();
        let names = |name: &str| regex!(r"[\w-]+").find_iter(&said).any(|it| it.as_str() == name);
        let is_asked_for = |field: &&Field| {
            let is_given = guess.constants.contains_key(field.name)
                || field.name == guess.arguments.command
                || Some(field.name) == guess.arguments.args.as_deref();
            let has_value =
                field.takes_an_id() || !values::obvious(field, &guess.arguments).is_empty();
            let insists =
                regex!("(?i)requir|missing|must|need|provide|specify|expect").is_match(&said);
            !is_given && insists && names(field.name) && (has_value || !field.options().is_empty())
        };
        let asked_for: Vec<Field> = self.fields.0.iter().filter(is_asked_for).cloned().collect();
        for field in asked_for {
            if let Some(found) = self.fill(guess.clone(), &[field])? {
                return Ok(Some(found));
            }
        }
        let mut openers = session::openers(self.toolbox, None, self.has_consent).into_iter();
        let has_an_id = self
            .fields
            .0
            .iter()
            .any(|it| it.takes_an_id() && guess.constants.contains_key(it.name));
        if guess.setup.is_empty()
            && !has_an_id
            && let Some(first) = openers.find(|it| names(&it.tool))
        {
            guess.setup.push(first);
            self.lab.dismiss_server();
            return self.attempt(guess);
        }
        // What was typed may be waiting for its Enter. The line before it is then made a comment.
        if !outcome.is_refusal() && !guess.arguments.needs_newline && has_an_id {
            guess.arguments.needs_newline = true;
            *self.lab.tool_mut() = with_some_unit(guess.clone());
            self.lab.send(Call::line(" #"))?.finish()?;
            return self.attempt(guess);
        }
        Ok(None)
    }
}

/// A server may look the probe up by name. It may take a line or a list, but not both.
fn variants(tool: &Mapping) -> Vec<Arguments> {
    let declared = &tool.arguments;
    let mut variants = vec![declared.clone()];
    if let Some(args) = declared.args.as_ref().filter(|_| !tool.requires(&declared.command)) {
        let alone = Arguments { args: None, ..declared.clone() };
        variants.push(Arguments { form: Form::Shell, ..alone.clone() });
        variants.push(Arguments { form: Form::Argv, command: args.clone(), ..alone });
    }
    variants.insert(1, Arguments { probe_by_name: true, ..declared.clone() });
    variants
}

/// Never for an id that could choose a machine or anything else of the user's.
fn name_of_our_own(field: &Field) -> Option<Value> {
    let names_a_job =
        regex!("^(job|process|proc|task|execution|run|command)?(id|name|label|key|handle)?$");
    if !field.allows("string") {
        None
    } else if field.takes_a_session() {
        Some("{session}".into())
    } else {
        names_a_job.is_match(&field.key).then(|| "{handle}".into())
    }
}

fn as_typed(field: &Field, id: &Value) -> Value {
    let text = crate::adapter::plain(id);
    match text.parse::<i64>() {
        Ok(number) if field.is_number() => number.into(),
        _ => text.into(),
    }
}

/// Until its unit is known, a required timeout gets a value that is long in any unit.
pub fn with_some_unit(mut tool: Mapping) -> Mapping {
    if tool.arguments.timeout_unit.is_none() {
        let field = tool.arguments.timeout.as_deref().unwrap_or_default();
        let most = tool.schema()["properties"][field]["maximum"].as_u64().map(|most| most / 1000);
        let unit = if most == Some(0) { Unit::Seconds } else { Unit::Milliseconds };
        tool.limits.max_timeout_seconds = most;
        tool.arguments.timeout_unit = tool.arguments.timeout.as_ref().map(|_| unit);
    }
    tool
}
