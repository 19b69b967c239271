//! Picks the actions that run commands. A wrong guess would call a tool with unknown effects, so
//! doubt counts against a tool.

use std::cmp::Reverse;

use super::schema::{Field, description_of, name_of, sounds_foreign, summary};
use super::search::Goal;
use super::toolbox::{Action, Toolbox};
use super::words::{self, is_familiar, words_of};
use super::{fields, hazard};
use crate::base::regex;

/// Each is checked against the whole list, so their number is bounded.
const MOST_RUNNERS: usize = 12;

/// What a listing says that an action does with a command. The plainest comes first.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Role {
    Runs,
    Starts,
    /// Such as in a batch, or with retries.
    RunsSpecially,
    Types,
    /// It can do without a command, so it is there to open a shell.
    Opens,
}

/// The best first.
pub fn runners<'a>(toolbox: &'a Toolbox<'a>) -> Vec<(Role, &'a Action<'a>)> {
    let rated = toolbox.0.iter().filter_map(|action| Some((rate(action)?, action)));
    let mut rated = Vec::from_iter(rated);
    // By name among equals, since some servers list their tools in a new order each time.
    rated.sort_by_key(|((role, points), action)| {
        (*role, Reverse(*points), name_of(action.listed).len(), name_of(action.listed))
    });
    let can_be_followed = |(role, runner): &(Role, &Action)| {
        matches!(role, Role::Runs | Role::RunsSpecially) || has_a_reader(toolbox, runner)
    };
    let best = rated.into_iter().take(MOST_RUNNERS).map(|((role, _), action)| (role, action));
    best.filter(can_be_followed).collect()
}

pub fn has_a_reader(toolbox: &Toolbox, runner: &Action) -> bool {
    let readers = toolbox.ranked(Goal::Read, runner);
    readers
        .iter()
        .any(|it| it.may_take_a_job(runner) || (it.is_akin_to(runner) && it.is_about_a_session()))
}

fn rate(action: &Action) -> Option<(Role, i32)> {
    let arguments = fields::at_a_guess(action.listed).filter(|_| !action.words.is_empty())?;
    let field = action.fields.named(&arguments.command)?;
    let is_dialect = fields::dialect_of(action.listed).is_some();
    // Nezha's tool does speak of remote machines, and only it has that exact set of arguments.
    if is_ruled_out(action, is_dialect && arguments.args.is_some()) {
        return None;
    }
    let summary = summary(action.listed);
    let names = [
        words::COMMAND_ARGUMENT,
        words::VAGUE_COMMAND_ARGUMENT,
        words::TEXT_ARGUMENT,
        words::ARGS_ARGUMENT,
    ];
    if !(names.iter().any(|it| field.is(*it))
        || action.is_foreign
        || words::COMMAND.said_in(field.description()))
    {
        return None;
    }
    let says_shell = says_shell(action, field);
    let is_plainly_named = action.all_words.iter().all(|word| is_familiar(word));
    let takes_a_command = field.is(words::COMMAND_ARGUMENT);
    let is_for_programs = is_plainly_named
        || (arguments.directory.is_some() || arguments.env.is_some())
        || (action.is_foreign && (sounds_foreign(summary) || arguments.timeout.is_some()))
        || (words::COMMAND.said_in(summary) && words::RUN.said_in(summary));
    // As in "a Kasa command".
    let is_qualified = regex!(r".\b[A-Z][A-Za-z]+ commands?\b").is_match(summary);
    let role = match role_of(action, field) {
        _ if is_dialect && !is_qualified => Role::Runs,
        Some(Role::Types) if says_shell || is_plainly_named => Role::Types,
        Some(role) if says_shell || (takes_a_command && is_for_programs && !is_qualified) => role,
        _ => return None,
    };
    let is_special = role == Role::Runs && action.says(words::VARIANT) && !is_dialect;
    let role = if is_special { Role::RunsSpecially } else { role };
    let points = [
        (is_dialect, 8),
        (is_plainly_named, 4),
        (takes_a_command, 4),
        (action.ids().any(|id| id.is_required), -3),
        (field.is(words::KEY_PRESS), -2),
        (arguments.timeout.is_some(), 2),
        (says_shell, 1),
    ];
    Some((role, points.iter().filter(|(holds, _)| *holds).map(|(_, points)| points).sum()))
}

fn is_ruled_out(action: &Action, is_certain: bool) -> bool {
    let claims = hazard::claims_in(summary(action.listed));
    let is_a_dispatch_to_a_shell = !action.fixed.is_empty() && action.says(words::SHELL);
    let is_here = is_certain || is_a_dispatch_to_a_shell || words::LOCAL.among(&claims);
    // Without that argument it may well run in every session.
    let is_for_many = action.fields.0.iter().any(|it| it.key.ends_with("ids"));
    is_for_many
        || words::NOT_A_RUNNER.among(&action.all_words)
        || (action.says(words::HARDLY_A_RUNNER) && !words::RUN.has(&action.words[0]))
        || (words::OTHER_THING.among(&claims) && !is_here)
}

fn says_shell(action: &Action, field: &Field) -> bool {
    let opening: String = description_of(action.listed).chars().take(600).collect();
    let results = &action.listed["outputSchema"];
    let about = words_of(&format!("{opening} {} {results}", field.description()));
    words::SHELL.among(&action.all_words)
        || words::SAYS_SHELL.among(&about)
        || (action.is_foreign && words::SHELL.among(&about))
}

fn role_of(action: &Action, field: &Field) -> Option<Role> {
    let is_whole = action.fixed.is_empty();
    // Of a tool that does many things, the description speaks for them all.
    let summary = words_of(if is_whole { summary(action.listed) } else { "" });
    let says_so_first = |said: &[String]| said.first().is_some_and(|it| words::RUN.has(it));
    let is_in_a_session = action.is_about_a_session() || action.ids().any(Field::takes_a_session);
    // A value such as `sync` only says how the tool does what its name says.
    let is_a_plain_mode = words::HARMLESS_OPTION.has(&action.words.concat());
    let name = if is_a_plain_mode { &action.all_words } else { &action.words };
    let is_named_for_it = words::RUN.among(name) || words::SHELL.among(name);
    let says_it = is_named_for_it || words::RUN.among(&summary) || (action.is_foreign && is_whole);
    let starts = action.says(words::START) || action.says(words::OPEN);
    match () {
        () if action.says(words::INPUT) && !says_so_first(&action.words) => {
            is_in_a_session.then_some(Role::Types)
        }
        // `input`, `code` and `script` take commands only where the tool says that it runs them.
        () if !says_it && !field.is(words::COMMAND_ARGUMENT) => None,
        () if action.words.len() == 1 && says_so_first(&summary) => Some(Role::Runs),
        () if starts && is_whole && !field.is_required && action.is_about_a_session() => {
            Some(Role::Opens)
        }
        () if starts => Some(Role::Starts),
        () if says_it || action.says(words::COMMAND) => Some(Role::Runs),
        () => words::START.among(&summary).then_some(Role::Starts),
    }
}
