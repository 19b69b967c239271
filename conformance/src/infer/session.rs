//! Finds the call that makes a required id, and whether commands go into a lasting shell.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::reach::{run_to_its_end, with_some_unit};
use super::schema::{Field, Fields, words_of};
use super::toolbox::{Action, CLOSE, OPEN, SHELLS, STOP, Toolbox};
use super::{hazard, ids, values};
use crate::adapter::{
    Arguments, Form, Mapping, Operation, Parts, Session, SetupCall, Source, fill,
};
use crate::base::regex;
use crate::contract::Checked;
use crate::driver::fresh_name;
use crate::lab::{Call, Lab};

const SESSION: &str = "{session}";

/// The calls that may make what `field` takes, or with none, that may have to come first.
pub fn openers(toolbox: &Toolbox, field: Option<&Field>, may_be_remote: bool) -> Vec<SetupCall> {
    let nouns = field.map(|field| words_of(field.name)).unwrap_or_default().join(" ");
    let is_about_it =
        |action: &&Action| action.says(SHELLS) || action.says(&nouns) || action.words.len() == 1;
    let call = |action: &Action| {
        let mut given = Map::new();
        for own in &action.fields.0 {
            let is_the_name = field.is_some_and(|field| field.key == own.key && !own.is_required)
                || (own.is_required
                    && ["name", "id", "sessionid", "sessionname"].contains(&&*own.key));
            if is_the_name && own.allows("string") {
                given.insert(own.name.into(), SESSION.into());
            } else if own.is_required && ["command", "cmd", "program"].contains(&&*own.key) {
                given.insert(
                    own.name.into(),
                    if own.allows("array") { json!(["sh"]) } else { json!("sh") },
                );
            } else if own.is_required && own.takes_an_id() {
                given.insert(own.name.into(), values::empty(own)?);
            } else if let Some(local) = own.option("local localhost") {
                given.insert(own.name.into(), local);
            }
        }
        let Operation { tool, arguments, .. } = action.operation(given)?;
        let stays_here = hazard::stays_here(action.listed, &arguments);
        (stays_here || may_be_remote).then(|| SetupCall { tool, arguments, ..SetupCall::default() })
    };
    toolbox.with(OPEN).into_iter().filter(is_about_it).filter_map(call).take(3).collect()
}

/// The call that closes the session that `field` names.
pub fn closer(toolbox: &Toolbox, field: &str) -> Option<Operation> {
    let known = Map::from_iter([(field.to_owned(), SESSION.into())]);
    let kills_a_shell =
        toolbox.with(STOP).into_iter().filter(|it| it.says(SHELLS) && !it.says("signal interrupt"));
    let mut candidates = toolbox.with(CLOSE).into_iter().chain(kills_a_shell);
    candidates.find_map(|action| {
        let takes_it = action.ids().any(|id| id.name == field) || action.says(SHELLS);
        let is_about_a_part = action.says("stdin input command process job");
        let mut given = action.ids_like(&known, &SESSION.into())?;
        // Where one tool kills things of many kinds.
        for kind in
            action.fields.matching(regex!("^(kind|what|scope)$")).filter(|it| it.is_required)
        {
            given.insert(kind.name.into(), kind.option("session").unwrap_or("session".into()));
        }
        action.operation(given).filter(|_| takes_it && !is_about_a_part)
    })
}

/// A session that has been opened by hand, to learn where the reply names it.
pub struct Opened {
    pub reply: Parts,
    call: SetupCall,
    name: Value,
}

impl Opened {
    pub fn by(lab: &mut Lab, call: &SetupCall) -> Checked<Self> {
        let server = lab.server()?;
        let name = fresh_name();
        let mut variables = server.variables();
        variables.insert("session".into(), name.clone());
        let arguments = fill(&call.arguments.clone().into(), &variables);
        let answer =
            server.ask("tools/call", json!({"name": call.tool, "arguments": arguments}))?;
        Ok(Self { reply: Parts::of(answer), call: call.clone(), name })
    }

    /// Each value that may name it, with the call that saves that value.
    pub fn names(&self, field: &Field) -> Vec<(Value, SetupCall)> {
        let saving = |source: Source| {
            let value = source.read(&self.reply)?;
            let save = BTreeMap::from([("session".to_owned(), source)]);
            Some((value, SetupCall { save, ..self.call.clone() }))
        };
        let ours = self.call.arguments.values().any(|value| value == SESSION);
        let given = ids::places(&self.reply, &field.key).into_iter().filter_map(saving);
        given.chain(ours.then(|| (self.name.clone(), self.call.clone()))).collect()
    }
}

/// Keeps the session trait only if a variable lasts from one command to the next, and gives it to
/// a tool that has no sessions to open if one does.
pub fn study(lab: &mut Lab, mapping: &mut Mapping) -> Checked {
    let is_typed = mapping.session.is_some() && mapping.terminal.is_some();
    if is_typed || (mapping.arguments.form == Form::Shell && keeps_a_variable(lab, mapping)) {
        mapping.session.get_or_insert_default();
        mapping.arguments.no_exec = true;
    } else if let Some(Session { open, .. }) = mapping.session.take() {
        mapping.setup.extend(open);
        lab.dismiss_server();
    }
    Ok(())
}

fn keeps_a_variable(lab: &mut Lab, tool: &Mapping) -> bool {
    const NAME: &str = "ZQ_LASTING";
    *lab.tool_mut() = with_some_unit(tool.clone());
    lab.keep_to_one_session(true);
    let mut has_it = |call: Call| {
        let leader = run_to_its_end(lab, call).ok().and_then(|attempt| attempt.leader);
        leader.is_some_and(|leader| leader.facts.env.contains_key(NAME))
    };
    let is_kept =
        has_it(Call::new([]).within(format!("export {NAME}=1; {{}}"))) && has_it(Call::new([]));
    lab.keep_to_one_session(false);
    is_kept
}

/// An optional argument by which a tool with one default session could be given more.
pub fn optional_name<'a>(listed: &'a Value, mapping: &Mapping) -> Option<Field<'a>> {
    let Arguments { inside, .. } = &mapping.arguments;
    let fields = Fields::of(listed, inside.as_deref()).0.into_iter();
    let mut free = fields.filter(|field| !mapping.constants.contains_key(field.name));
    free.find(Field::takes_a_session).filter(|_| mapping.has_one_session())
}
