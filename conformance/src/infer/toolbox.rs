//! Says from the tool list alone what may open, read, wait on, feed, stop or close the runner's
//! commands. Nothing else is ever tried, so doubt counts against a tool.

use serde_json::{Map, Value};

use super::hazard::{self, Hazard};
use super::schema::{Field, Fields, any_of, words_of};
use super::values;
use crate::adapter::{Arguments, Operation};
use crate::base::regex;

/// Each is in order of preference.
pub const READ: &str =
    "output read poll logs log capture screen snapshot view get fetch result tail peek check show";
pub const STATUS: &str = "status state info check poll result inspect get";
pub const WAIT: &str = "wait await";
pub const LIST: &str = "list ps";
pub const INPUT: &str = "input write stdin send interact feed type keys";
pub const STOP: &str = "stop terminate cancel kill abort interrupt signal";
pub const CLOSE: &str = "close destroy end dispose exit quit release remove delete";
pub const OPEN: &str = "open create new start init initialize spawn launch setup";
pub const SHELLS: &str = "session shell terminal term pty tty console bash tmux pane repl";
const JOBS: &str = "job process proc task execution exec command cmd run background bg async";
const FILLER: &str = "force with to from for by id more latest live text key special specials \
                      control ctrl character raw interactive persistent running active local \
                      manage manager tool mcp stdout full of and or";

/// One thing that a tool does: all of it, or one value of an argument such as `action`.
#[derive(Clone)]
pub struct Action<'a> {
    pub listed: &'a Value,
    pub fields: Fields<'a>,
    pub words: Vec<String>,
    pub fixed: Map<String, Value>,
}

pub struct Toolbox<'a>(Vec<Action<'a>>);

impl<'a> Toolbox<'a> {
    pub fn beside(runner: &Value, listing: &'a [Value]) -> Self {
        let name_of = |tool: &Value| words_of(tool["name"].as_str().unwrap_or_default());
        let own = name_of(runner);
        // A brand in front of every name says nothing.
        let is_brand = |word: &String| own.first() == Some(word) && own.len() > 1;
        let is_familiar = |word: &String| {
            let singular = word.strip_suffix("es").or(word.strip_suffix('s')).unwrap_or(word);
            let forms = [word.clone(), singular.into()];
            let lists = [READ, STATUS, WAIT, LIST, INPUT, STOP, CLOSE, OPEN, SHELLS, JOBS, FILLER];
            lists.iter().any(|list| any_of(&forms, list)) || is_brand(word)
        };
        let mut actions = Vec::new();
        for listed in listing {
            let is_runner = listed["name"] == runner["name"];
            let is_related = is_runner
                || (name_of(listed).iter().all(is_familiar)
                    && hazard::of_tool(listed) != Some(Hazard::Privileged));
            if is_related {
                let familiar = |action: &Action| is_runner || action.words.iter().all(is_familiar);
                actions.extend(Action::all_of(listed, is_runner).into_iter().filter(familiar));
            }
        }
        Self(actions)
    }

    /// Those with one of the space-separated `verbs`, in that order.
    pub fn with(&self, verbs: &str) -> Vec<&Action<'a>> {
        let rank = |action: &Action| verbs.split(' ').position(|verb| action.says(verb));
        let mut found: Vec<_> = self.0.iter().filter(|action| rank(action).is_some()).collect();
        found.sort_by_key(|action| (action.says("tail"), rank(action)));
        found
    }

    /// What may give a job's output, and do nothing else to it.
    pub fn readers(&self) -> Vec<&Action<'a>> {
        let verbs = [READ, STATUS, WAIT, LIST, INPUT, STOP, CLOSE, OPEN];
        let has_no_verb = |action: &&Action| !verbs.iter().any(|verbs| action.says(verbs));
        let mut found = self.with(&format!("{READ} {STATUS} {WAIT}"));
        found.extend(self.0.iter().filter(has_no_verb).filter(|it| !it.needs_a_command()));
        found.retain(|action| ![STOP, CLOSE, OPEN, LIST].iter().any(|verbs| action.says(verbs)));
        // Some only have a tool that writes, and is given nothing to write.
        found.extend(self.with(INPUT).into_iter().filter(|action| !action.says(READ)));
        found
    }
}

impl<'a> Action<'a> {
    fn all_of(listed: &'a Value, is_runner: bool) -> Vec<Self> {
        let fields = Fields::of(listed, None);
        let name = listed["name"].as_str().unwrap_or_default();
        let mut words = words_of(name);
        // A runner that types its command can type input too.
        words.retain(|word| !is_runner || any_of(std::slice::from_ref(word), INPUT));
        let whole = Self { listed, fields: fields.clone(), words, fixed: Map::new() };
        let Some(field) = fields.0.iter().find(|field| field.dispatches()) else {
            return vec![whole];
        };
        let mut choices: Vec<&str> = field.options().iter().filter_map(|it| it.as_str()).collect();
        if choices.is_empty() {
            let verbs =
                regex!(r"\b(read|poll|output|logs?|status|wait|write|send|stop|kill|close)\b");
            choices.extend(verbs.find_iter(field.description()).map(|found| found.as_str()));
        }
        let part = |choice: &&str| Self {
            words: words_of(choice),
            fixed: Map::from_iter([(field.name.to_owned(), (*choice).into())]),
            ..whole.clone()
        };
        let runs =
            |action: &Self| action.words.iter().all(|it| any_of(std::slice::from_ref(it), JOBS));
        let parts: Vec<Self> = choices.iter().map(part).filter(|action| !runs(action)).collect();
        let is_divided =
            parts.iter().any(|it| [READ, STATUS, STOP].iter().any(|verbs| it.says(verbs)));
        if is_divided { parts } else { vec![whole] }
    }

    pub fn name(&self) -> &'a str {
        self.listed["name"].as_str().unwrap_or_default()
    }

    pub fn says(&self, words: &str) -> bool {
        any_of(&self.words, words)
    }

    pub fn is(&self, operation: &Operation) -> bool {
        self.name() == operation.tool
            && self.fixed.iter().all(|(name, value)| operation.arguments.get(name) == Some(value))
    }

    pub fn ids(&self) -> impl Iterator<Item = &Field<'a>> {
        self.fields.0.iter().filter(|field| field.takes_an_id())
    }

    fn needs_a_command(&self) -> bool {
        let command = self.fields.first("command cmd script argv", &["string", "array"]);
        command.is_some_and(|field| field.is_required)
    }

    /// With `given`, and a harmless value for whatever else is required.
    pub fn operation(&self, given: Map<String, Value>) -> Option<Operation> {
        let mut arguments = self.fixed.clone();
        arguments.extend(given);
        for field in self.fields.0.iter().filter(|field| field.is_required) {
            if !arguments.contains_key(field.name) {
                let obvious = values::obvious(field, &Arguments::default()).into_iter().next();
                let empty = || values::empty(field).filter(|_| !field.takes_an_id());
                arguments.insert(field.name.into(), obvious.or_else(empty)?);
            }
        }
        Some(Operation { tool: self.name().into(), arguments, ..Operation::default() })
    }

    /// Its id arguments, each with the value that an argument of that name has in `known`. If no
    /// name matches, its one id takes `otherwise`.
    pub fn ids_like(
        &self,
        known: &Map<String, Value>,
        otherwise: &Value,
    ) -> Option<Map<String, Value>> {
        let value_for = |field: &Field| {
            let (_, value) = known.iter().find(|(name, _)| words_of(name).concat() == field.key)?;
            Some((field.name.to_owned(), value.clone()))
        };
        let mut ids: Map<String, Value> = self.ids().filter_map(value_for).collect();
        if ids.is_empty() {
            let field = self.ids().find(|field| field.is_required).or(self.ids().next())?;
            ids.insert(field.name.into(), otherwise.clone());
        }
        Some(ids)
    }
}
