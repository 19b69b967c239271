//! Makes the ids that a command needs, by a chain of calls: a session, say, and then its pane.
//!
//! Every call is made twice, on two sides, since only that shows which values are ours.

use serde_json::{Map, Value, json};

use super::ids::{self, Fit, Id, Making, kinds_of};
use super::schema::{Field, summary};
use super::search::{Exchange, Goal, Trial, search};
use super::toolbox::{Action, Draft, Toolbox};
use super::{hazard, words};
use crate::adapter::{
    Mapping, NEW_NAME, Operation, OwnedId, Parts, SetupCall, Variables, mentions,
};
use crate::contract::Checked;
use crate::lab::Lab;

const MOST_MAKERS: usize = 8;
const LONGEST_CHAIN: usize = 3;

pub struct Chain<'a> {
    toolbox: &'a Toolbox<'a>,
    runner: &'a Action<'a>,
    /// The user named the tool, and so accepts where it leads.
    has_consent: bool,
    pub ids: Vec<Id>,
    calls: Vec<SetupCall>,
    /// What the ids stand for. There is one side only if the server has no room for two.
    sides: Vec<Variables>,
    tried: Vec<&'a Action<'a>>,
    /// The calls that made nothing of ours.
    pub refusals: Vec<Exchange>,
}

impl<'a> Chain<'a> {
    pub fn new(toolbox: &'a Toolbox<'a>, runner: &'a Action<'a>, has_consent: bool) -> Self {
        let (ids, calls, sides, tried, refusals) = Default::default();
        Self { toolbox, runner, has_consent, ids, calls, sides, tried, refusals }
    }

    pub fn is_unused(&self) -> bool {
        self.tried.is_empty()
    }

    pub fn variables(&self) -> Variables {
        self.sides.last().cloned().unwrap_or_default()
    }

    /// The calls that can be made now, and may lead to an id of one of these `kinds`.
    pub fn makers(&self, kinds: &[String]) -> Vec<Draft<'a>> {
        let all = self.toolbox.ranked(Goal::Open, self.runner);
        let mut needed = kinds.to_vec();
        let names = |action: &Action, kinds: &[String]| {
            kinds_of(&action.all_words).iter().any(|kind| kinds.contains(kind))
        };
        let is_relevant = |action: &Action, needed: &[String]| {
            let is_akin = action.is_akin_to(self.runner);
            names(action, needed)
                || (is_akin && (action.is_about_a_session() || action.words.len() == 1))
        };
        for _ in 0..LONGEST_CHAIN {
            let relevant = all.iter().filter(|it| is_relevant(it, &needed)).take(MOST_MAKERS);
            let takes = relevant.flat_map(|it| it.ids()).filter(|id| id.is_required);
            needed.extend(Vec::from_iter(takes.flat_map(|id| kinds_of(&id.words))));
        }
        let is_untried = |it: &Action| !self.tried.iter().any(|old| std::ptr::eq(*old, it));
        let found = all.into_iter().filter(|it| is_untried(it) && is_relevant(it, &needed));
        let mut found =
            Vec::from_iter(found.filter_map(|it| self.draft(it, kinds)).take(MOST_MAKERS));
        // A pane that is split off soon has no room.
        let splits = |it: &Action| words::SPLITS.said_in(summary(it.listed));
        found.sort_by_key(|draft| (splits(draft.action), !names(draft.action, kinds)));
        found
    }

    fn draft(&self, action: &'a Action<'a>, wanted: &[String]) -> Option<Draft<'a>> {
        let about_ours =
            action.ways_to_name(&self.ids, Fit::SameKind, self.runner).into_iter().next();
        // What only lists or describes must be asked about something of ours.
        let opens = action.says(words::OPEN);
        let mut given = about_ours.map(|(_, ids)| ids).or(opens.then(Map::new))?;
        let makes = [kinds_of(&action.all_words), wanted.to_vec()].concat();
        for field in
            action.fields.0.iter().filter(|it| !given.contains_key(it.name)).collect::<Vec<_>>()
        {
            let kinds = kinds_of(&field.words);
            let is_its_name = opens
                && field.takes_an_id()
                && field.allows("string")
                && kinds.iter().all(|kind| makes.contains(kind))
                && (field.is_required || (!kinds.is_empty() && kinds == wanted));
            let value = if is_its_name {
                Some(json!(format!("{{{NEW_NAME}}}")))
            } else if field.is_required && field.is(words::COMMAND_ARGUMENT) {
                Some(field.holding(&json!("sh")))
            } else {
                field.option(words::LOCAL_OPTION)
            };
            given.extend(value.map(|value| (field.name.to_owned(), value)));
        }
        // An opener may want to be told that there is no earlier one.
        let is_unset = |id: &&Field| {
            opens
                && id.is_required
                && !id.is(words::RISKY)
                && id.allows("string")
                && self.ids.is_empty()
                && action.listed["name"] != self.runner.listed["name"]
        };
        for id in action.ids().filter(is_unset).filter(|id| !self.can_be_made(id)) {
            given.entry(id.name).or_insert(json!(""));
        }
        let draft = action.draft(given)?;
        (self.has_consent || hazard::stays_here(action.listed, &draft.arguments)).then_some(draft)
    }

    fn can_be_made(&self, id: &Field) -> bool {
        let makes_it = |it: &Action| {
            kinds_of(&it.all_words).iter().any(|kind| kinds_of(&id.words).contains(kind))
        };
        self.toolbox.0.iter().any(|it| it.says(words::OPEN) && makes_it(it))
    }

    /// Makes one more call that may lead to an id for `field`. Says whether there was one.
    pub fn extend(&mut self, lab: &mut Lab, field: &Field) -> Checked<bool> {
        let maker = self.makers(&kinds_of(&field.words)).into_iter().next();
        let Some(maker) = maker.filter(|_| self.tried.len() < MOST_MAKERS) else {
            return Ok(false);
        };
        self.tried.push(maker.action);
        let call = maker.operation();
        let name_field =
            maker.action.ids().find(|id| maker.arguments.get(id.name).is_some_and(is_new_name));
        let mut sides =
            [self.sides.first(), self.sides.last()].map(|it| it.cloned().unwrap_or_default());
        let first = make(lab, &call, &mut sides[0])?;
        let mut twin = None;
        let mut open = 0..1;
        if !first.reply.is_error {
            twin = Some(make(lab, &call, &mut sides[1])?).filter(|it| !it.reply.is_error);
            open.end += usize::from(twin.is_some());
            // A server may allow only one. Ours goes with the server, since we cannot yet name it.
            if twin.is_none()
                && self.calls.is_empty()
                && name_field.is_none()
                && lab.target().launches()
            {
                lab.dismiss_server();
                twin = Some(make(lab, &call, &mut sides[1])?);
                open = 1..2;
            }
        }
        let twins = twin.as_ref().map(|twin| [&first, twin]);
        let mut made = twins.map(|it| ids::owned(it, maker.action, &self.ids)).unwrap_or_default();
        for (side, making) in sides.iter_mut().zip(twins.into_iter().flatten()) {
            for id in &made {
                side.set_id(&id.name, id.source.as_ref().and_then(|it| it.read(&making.reply)));
            }
        }
        let save =
            made.iter().filter_map(|id| Some((id.name.clone(), id.source.clone()?))).collect();
        if let Some(field) = name_field.filter(|_| !first.reply.is_error) {
            let kinds = kinds_of(&maker.action.all_words);
            made.push(Id::taken_by(field, NEW_NAME, Some(&Id { kinds, ..Id::default() })));
        }
        if made.is_empty() {
            self.refusals.push(Exchange::of(&call.tool, &call.arguments.into(), &first.reply));
        } else {
            self.ids.extend(made);
            self.calls.push(SetupCall { save, ..call.into() });
            self.sides = sides[open].to_vec();
        }
        Ok(true)
    }

    /// Closes what was opened, and gives the call that did.
    pub fn close(&mut self, lab: &mut Lab) -> Checked<Option<Operation>> {
        let candidates = closers(self.toolbox, self.runner, &self.ids);
        let Some(last) = self.sides.pop() else { return Ok(candidates.into_iter().next()) };
        let found = search(Goal::Close, candidates, |call| {
            let reply = ask(lab, call, &last)?;
            Ok(Trial::of(!reply.is_error, false, call, &reply))
        })?;
        for (call, side) in found.iter().zip(self.sides.drain(..)) {
            ask(lab, call, &side)?;
        }
        Ok(found.ok())
    }

    /// Those that `users` need, each saving only what is used.
    pub fn calls_for(&self, users: &[&Map<String, Value>]) -> Vec<SetupCall> {
        let mut needed: Vec<SetupCall> = Vec::new();
        for mut call in self.calls.iter().rev().cloned() {
            let is_used = |name: &str| {
                users
                    .iter()
                    .copied()
                    .chain(needed.iter().map(|it| &it.arguments))
                    .any(|it| mentions(it, name))
            };
            call.save.retain(|name, _| is_used(name));
            if !call.save.is_empty() || (mentions(&call.arguments, NEW_NAME) && is_used(NEW_NAME)) {
                needed.insert(0, call);
            }
        }
        needed
    }
}

fn is_new_name(value: &Value) -> bool {
    value.as_str().is_some_and(|it| it.trim_matches(['{', '}']) == NEW_NAME)
}

/// The calls that may close a session that has `ids`. That of the outermost thing comes first.
fn closers<'a>(toolbox: &'a Toolbox<'a>, runner: &Action, ids: &[Id]) -> Vec<Operation> {
    let names_one = |it: &Action| {
        it.all_words.len() == 2
            && kinds_of(&it.all_words)
                .iter()
                .any(|kind| ids.iter().any(|id| id.kinds.contains(kind)))
    };
    let mut found = Vec::new();
    for action in toolbox.ranked(Goal::Close, runner) {
        let is_about_a_part = [words::INPUT, words::COMMAND, words::PROCESS, words::JOB]
            .into_iter()
            .any(|it| action.says(it));
        let only_signals = action.words.iter().any(|it| it == "signal" || it == "interrupt");
        let closes = (action.says(words::CLOSE) || action.is_about_a_session())
            && (action.is_akin_to(runner) || action.is_foreign || names_one(action));
        let least = if action.is_about_a_session() { Fit::Possible } else { Fit::SameKind };
        for (fit, mut given) in action.ways_to_name(ids, least, runner) {
            // Where one tool kills things of many kinds.
            for kind in
                action.fields.0.iter().filter(|it| it.is_required && it.is(words::KIND_ARGUMENT))
            {
                given.insert(
                    kind.name.into(),
                    kind.option(words::SESSION).unwrap_or("session".into()),
                );
            }
            let depth = ids.iter().position(|id| mentions(&given, &id.name));
            let draft = action.draft(given).filter(|_| closes && !is_about_a_part && !only_signals);
            found.extend(draft.map(|it| ((fit == Fit::Possible, depth), it.operation())));
        }
    }
    found.sort_by_key(|(rank, _)| *rank);
    found.into_iter().map(|(_, call)| call).collect()
}

fn make(lab: &mut Lab, call: &Operation, side: &mut Variables) -> Checked<Making> {
    let said_before = ids::said_so_far(lab);
    if side.id(NEW_NAME).is_none() {
        side.set_id(NEW_NAME, Some(OwnedId::chosen()));
    }
    Ok(Making { reply: ask(lab, call, side)?, said_before })
}

fn ask(lab: &mut Lab, call: &Operation, side: &Variables) -> Checked<Parts> {
    let tool: Mapping = lab.tool().clone();
    let server = lab.server()?;
    let params = tool.params_of(call, &server.variables().overridden_by(side));
    Ok(Parts::of(server.ask("tools/call", params)?))
}
