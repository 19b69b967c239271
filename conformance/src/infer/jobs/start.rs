//! The ways to ask a tool for a job that is still running.

use std::time::Duration;

use serde_json::{Map, Value};

use crate::adapter::{Mapping, mentions};
use crate::contract::timing;
use crate::infer::schema::{Field, Fields};
use crate::infer::search::Goal;
use crate::infer::toolbox::{Action, Toolbox};
use crate::infer::{values, words};

/// A tool that hands back only later than this is taken for one that never does.
pub const LONGEST_FIXED_WAIT: Duration = Duration::from_secs(12);

/// The arguments, and how long the reply may take. The quickest come first, and a timeout only
/// where nothing else hands back.
pub fn ways(mapping: &Mapping, only_starts: bool) -> Vec<(Map<String, Value>, Duration)> {
    let fields = Fields::of(&mapping.listing, mapping.arguments.inside.as_deref());
    let one = |field: &Field, value| Map::from_iter([(field.name.to_owned(), value)]);
    let asking = |field: &Field| match () {
        () if values::is_a_wait(field) => Some(values::soonest(field)),
        () if field.is_switch(words::BACKGROUND_SWITCH) => Some(true.into()),
        () if field.is_switch(words::WAITING_SWITCH) => Some(false.into()),
        () => field
            .option(words::BACKGROUND_OPTION)
            .filter(|it| mapping.constants.get(field.name) != Some(it)),
    };
    let mut asks =
        Vec::from_iter(fields.0.iter().filter_map(|field| Some((field, asking(field)?))));
    // A wait tells more than a switch does: it is how the usual call hands back too.
    asks.sort_by_key(|(field, _)| !values::is_a_wait(field));
    let mut ways = Vec::from_iter(
        asks.into_iter().map(|(field, value)| (one(field, value), timing::timeout_grace())),
    );
    if only_starts || replies_only_at_the_end(mapping) {
        ways.extend(only_starts.then(|| (Map::new(), timing::patience())));
        return ways;
    }
    ways.push((Map::new(), timing::short_timeout()));
    if let Some(field) = mapping.arguments.timeout.as_ref().and_then(|name| fields.named(name)) {
        ways.push((one(field, values::soonest(field)), timing::promptly()));
    }
    ways.push((Map::new(), LONGEST_FIXED_WAIT));
    ways
}

/// Gives jobs names of our own, by an optional argument that a read must be given too.
pub fn name_jobs(toolbox: &Toolbox, runner: &Action, tool: &mut Mapping) {
    let readers = toolbox.ranked(Goal::Read, runner);
    let is_a_name = |field: &&Field| {
        let needs_it = |it: &Field| it.is_required && it.key == field.key;
        let is_needed = |it: &&Action| it.is_akin_to(runner) && it.fields.0.iter().any(needs_it);
        // An optional id is more likely that of an earlier job.
        let is_taken = field.key.ends_with("id")
            || field.takes_a_session()
            || field.name == tool.arguments.command;
        let is_plain = field.takes_an_id() || values::obvious(field) == ["shellproof"];
        field.takes_any(&["string"]) && is_plain && !is_taken && readers.iter().any(is_needed)
    };
    if let Some(field) = runner.fields.0.iter().find(is_a_name) {
        tool.constants.entry(field.name).or_insert("{handle}".into());
    }
}

/// Its output schema demands an exit code of every result, and has no place for an id.
fn replies_only_at_the_end(mapping: &Mapping) -> bool {
    let schema = &mapping.listing["outputSchema"];
    let fields = Fields::in_object(schema, schema).0;
    let is_a_sure_code =
        |it: &Field| it.is(words::CODE_FIELD) && it.is_required && !it.allows("null");
    let may_hold_an_id =
        |it: &Field| it.is(words::ID_FIELD) || it.allows("object") || it.allows("array");
    fields.iter().any(is_a_sure_code)
        && !fields.iter().any(may_hold_an_id)
        && mapping.session.is_none()
        && !mentions(&mapping.constants, "handle")
}
