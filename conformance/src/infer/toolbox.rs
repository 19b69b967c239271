//! Says from the tool list alone what may be tried for each goal, and in which order. Nothing else
//! is ever called, so doubt counts against a tool.

use std::rc::Rc;

use serde_json::{Map, Value};

use super::hazard::{self, Hazard};
use super::schema::{Field, Fields, is_foreign, name_of, sounds_foreign, summary, wrapper};
use super::search::Goal;
use super::values;
use super::words::{self, VERBS, Words, is_familiar, words_of};
use crate::adapter::Operation;

/// One thing that a tool does: all of it, or one value of an argument such as `action`.
#[derive(Clone)]
pub struct Action<'a> {
    pub listed: &'a Value,
    pub fields: Rc<Fields<'a>>,
    /// Those of its value, or else of the tool's name.
    pub words: Vec<String>,
    /// Those of both.
    pub all_words: Vec<String>,
    pub fixed: Map<String, Value>,
    /// So are most tools of its server, and the lists of words may well miss what it says.
    pub is_foreign: bool,
    /// Then it is called only to stop or close something of ours.
    pub may_destroy: bool,
}

/// A call of an action, with placeholders for ids.
#[derive(Clone)]
pub struct Draft<'a> {
    pub action: &'a Action<'a>,
    pub arguments: Map<String, Value>,
}

pub struct Toolbox<'a>(pub Vec<Action<'a>>);

impl<'a> Toolbox<'a> {
    pub fn of(listing: &'a [Value]) -> Self {
        // Some SDKs give every tool this hint, and then it says nothing.
        let heeds_hints = !listing.iter().all(is_called_destructive);
        let mut actions = Vec::from_iter(listing.iter().flat_map(Action::all_of));
        let is_mostly_foreign =
            listing.iter().filter(|it| is_foreign(it)).count() * 2 > listing.len();
        for action in &mut actions {
            action.is_foreign = is_foreign(action.listed)
                && (is_mostly_foreign || sounds_foreign(summary(action.listed)));
            action.may_destroy = [words::STOP, words::CLOSE, words::DESTROYS]
                .into_iter()
                .any(|list| action.says(list))
                || (action.fixed.is_empty() && action.is_described_as_destroying(heeds_hints));
        }
        Self(actions)
    }

    /// The best first. None of them is called unless it takes an id of ours, or opens something.
    pub fn ranked(&self, goal: Goal, runner: &Action) -> Vec<&Action<'a>> {
        let ends = matches!(goal, Goal::Stop | Goal::Close);
        let is_permitted = |action: &Action| {
            let is_runner = action.listed["name"] == runner.listed["name"];
            // A runner that types its command can type input too.
            let is_another_use = action.fixed != runner.fixed || action.says(words::INPUT);
            (if is_runner { is_another_use } else { !action.says(words::UNTOUCHED) })
                && (ends || !action.may_destroy || (is_runner && action.fixed.is_empty()))
                && !(ends && action.words.contains(&"all".into()))
                && hazard::of_tool(action.listed) != Some(Hazard::Privileged)
        };
        let ranked = self.0.iter().filter_map(|action| Some((action.rank(goal)?, action)));
        let mut found = Vec::from_iter(ranked.filter(|(_, action)| is_permitted(action)));
        found.sort_by_key(|((list, place), it)| (*list, it.words.contains(&"tail".into()), *place));
        found.into_iter().map(|(_, action)| action).collect()
    }
}

fn is_called_destructive(listed: &Value) -> bool {
    listed["annotations"]["destructiveHint"] == true
        && listed["annotations"]["readOnlyHint"] != true
}

impl<'a> Action<'a> {
    fn all_of(listed: &'a Value) -> Vec<Self> {
        let fields = Rc::new(Fields::of(listed, wrapper(listed)));
        let mut words = words_of(name_of(listed));
        let (all_words, fixed) = (words.clone(), Map::new());
        // Where a name such as `server_down` has no known verb, the description starts with one.
        let is_a_verb =
            |it: &String| VERBS.iter().chain(&[words::RUN, words::START]).any(|list| list.has(it));
        if !words.iter().any(is_a_verb) && !words.iter().all(|it| is_familiar(it)) {
            let first = words_of(summary(listed)).into_iter().next();
            let forms =
                first.into_iter().flat_map(|it| [it.clone(), it.trim_end_matches('s').into()]);
            words.extend(forms.filter(is_a_verb).take(1));
        }
        let whole =
            Self { listed, fields, words, all_words, fixed, is_foreign: false, may_destroy: false };
        let parts_by = |field: &Field| {
            let options = field.options().into_iter().filter_map(Value::as_str);
            let mut choices = Vec::from_iter(options.take(64).map(String::from));
            if choices.is_empty() && field.is(words::DISPATCHER) && field.allows("string") {
                choices
                    .extend(words_of(field.description()).into_iter().filter(is_a_verb).take(16));
            }
            let part = |choice: String| Self {
                all_words: [whole.words.clone(), words_of(&choice)].concat(),
                words: words_of(&choice),
                fixed: Map::from_iter([(field.name.to_owned(), choice.into())]),
                ..whole.clone()
            };
            let parts = Vec::from_iter(choices.into_iter().map(part));
            let any_says =
                |lists: &[Words]| parts.iter().any(|it| lists.iter().any(|list| it.says(*list)));
            let runs = any_says(&[words::RUN, words::START, words::SHELL, words::COMMAND]);
            let follows = any_says(&[words::READ, words::STATUS, words::STOP]);
            // A mode of reading, or a kind of signal, is no other thing to do.
            let has_a_verb = VERBS.iter().any(|list| whole.says(*list));
            let is_divided = (runs && (field.is_required || field.is(words::DISPATCHER)))
                || (follows && field.is(words::DISPATCHER) && !has_a_verb);
            // The whole stays for a call that needs no such value, or whose value the user gives.
            let words = if field.is_required || follows { Vec::new() } else { whole.words.clone() };
            (is_divided && !field.allows("array") && !field.is(words::SHELL_ARGUMENT))
                .then(|| [Self { words, ..whole.clone() }].into_iter().chain(parts).collect())
        };
        whole.fields.0.iter().find_map(parts_by).unwrap_or_else(|| vec![whole.clone()])
    }

    fn rank(&self, goal: Goal) -> Option<(usize, usize)> {
        use words::{CLOSE, INPUT, LIST, OPEN, READ, STATUS, STOP, WAIT};
        let (verbs, not): (&[Words], &[Words]) = match goal {
            // Some only have a tool that writes, and is given nothing to write.
            Goal::Read => (&[READ, STATUS, WAIT, INPUT], &[OPEN, LIST]),
            Goal::Status => (&[STATUS, WAIT], &[INPUT, OPEN]),
            Goal::Wait => (&[WAIT], &[]),
            Goal::List => (&[LIST], &[]),
            Goal::Input => (&[INPUT, words::KEY_PRESS], &[]),
            Goal::Stop => (&[STOP, CLOSE], &[]),
            Goal::Close => (&[CLOSE, STOP], &[]),
            _ => (&[OPEN, LIST, STATUS], &[]),
        };
        let mut ranks = verbs.iter().map(|list| list.rank(&self.words)).enumerate();
        let by_verb = ranks.find_map(|(list, place)| Some((list, place?)));
        // A name with no verb may read. One that cannot be understood may do anything.
        let may_do_it = match goal {
            Goal::Read | Goal::Status | Goal::Stop if self.is_foreign => true,
            Goal::Read => self.words.iter().all(|word| is_familiar(word)),
            _ => false,
        };
        let has_a_verb = VERBS.iter().any(|list| self.says(*list));
        let command = self.fields.first(words::COMMAND_ARGUMENT, &["string", "array"]);
        let runs = command.is_some_and(|it| it.is_required) || self.says(words::RUN);
        let by_default = (may_do_it && !has_a_verb && !runs && !self.words.is_empty())
            .then_some((2, usize::MAX));
        let is_ruled_out = not.iter().any(|list| self.says(*list))
            || (runs && goal != Goal::Open && !self.says(INPUT) && command.is_some());
        by_verb.filter(|_| !is_ruled_out).or(by_default)
    }

    /// By anything but its name. What only an argument of the caller's would destroy is no danger.
    fn is_described_as_destroying(&self, heeds_hints: bool) -> bool {
        let mut switches = self.fields.switches(words::STOP_SWITCH).peekable();
        let is_optional =
            switches.peek().is_some() || self.says(words::INPUT) || self.says(words::OPEN);
        let dispatchers = self.fields.0.iter().filter(|field| field.is(words::DISPATCHER));
        let mut defaults = dispatchers.filter_map(|field| field.get("default")?.as_str());
        let ends_by_default = switches.any(|it| it.get("default") == Some(&true.into()))
            || defaults.any(|default| words::DESTROYS.said_in(default));
        let summary = words_of(summary(self.listed));
        let verb = summary.iter().find(|word| !word.ends_with("ly"));
        let names_its_use = VERBS[..4].iter().any(|list| self.says(*list));
        let is_marked = (heeds_hints && is_called_destructive(self.listed))
            || (!names_its_use && words::DESTROYS.among(&summary));
        ends_by_default
            || verb.is_some_and(|it| words::DESTROYS.has(it))
            || (is_marked && !is_optional)
    }

    pub fn says(&self, list: Words) -> bool {
        list.among(&self.words)
    }

    /// Nothing that is known says what it does.
    pub fn is_a_riddle(&self) -> bool {
        !VERBS.iter().any(|list| self.says(*list)) && !self.words.iter().all(|it| is_familiar(it))
    }

    /// The same in another language, where it may yet be what is needed.
    pub fn is_unknown(&self) -> bool {
        self.is_foreign && self.is_a_riddle()
    }

    /// By its schema: it only reads, names stdout, or takes a position or a length.
    pub fn looks_like_a_reader(&self) -> bool {
        let is_a_readers =
            |it: &Field| it.is(words::CURSOR_ARGUMENT) || it.is(words::LENGTH_ARGUMENT);
        self.listed["annotations"]["readOnlyHint"] == true
            || self.listed.to_string().contains("stdout")
            || self.fields.0.iter().any(is_a_readers)
    }

    pub fn may_take_a_job(&self, runner: &Action) -> bool {
        let is_akin = self.is_akin_to(runner) || self.is_foreign;
        self.fields.0.iter().any(|it| {
            if is_akin {
                it.is_required || it.takes_an_id()
            } else {
                it.takes_an_id() && it.key != "id"
            }
        })
    }

    pub fn is_about_a_session(&self) -> bool {
        words::SESSION.among(&self.all_words) || words::SHELL.among(&self.all_words)
    }

    /// Whether its name says nothing that is not about commands, or in the runner's name too.
    pub fn is_akin_to(&self, runner: &Action) -> bool {
        let is_the_runners = |word| {
            runner.all_words.contains(word) || runner.ids().any(|id| id.words.contains(word))
        };
        self.all_words.iter().all(|word| is_the_runners(word) || is_familiar(word))
    }

    /// A session's id is for many things, such as a list of notes.
    pub fn is_about_commands(&self) -> bool {
        let said = [self.all_words.clone(), words_of(summary(self.listed))].concat();
        [words::SHELL, words::PROCESS, words::COMMAND, words::STREAM]
            .iter()
            .any(|it| it.among(&said))
    }

    pub fn ids(&self) -> impl Iterator<Item = &Field<'a>> {
        self.fields.0.iter().filter(|field| field.takes_an_id())
    }

    /// With `given`, and a harmless value for whatever else is required.
    pub fn draft(&'a self, given: Map<String, Value>) -> Option<Draft<'a>> {
        let mut arguments = given;
        arguments.extend(self.fixed.clone());
        for field in self.fields.0.iter().filter(|field| field.is_required) {
            if !arguments.contains_key(field.name) {
                arguments.insert(field.name.into(), values::obvious(field).into_iter().next()?);
            }
        }
        Some(Draft { action: self, arguments })
    }
}

impl Draft<'_> {
    pub fn with(mut self, field: &Field, value: impl Into<Value>) -> Self {
        self.arguments.insert(field.name.into(), value.into());
        self
    }

    pub fn operation(&self) -> Operation {
        let (listed, arguments) = (self.action.listed, self.arguments.clone());
        let wrapped =
            wrapper(listed).map(|it| Map::from_iter([(it.into(), arguments.clone().into())]));
        let arguments = wrapped.unwrap_or(arguments);
        Operation { tool: name_of(listed).into(), arguments, ..Operation::default() }
    }
}
