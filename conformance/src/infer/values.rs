//! Values for arguments that no check cares about, but that a tool insists on.

use std::time::Duration;

use serde_json::{Map, Value, json};

use super::fields::unit_of;
use super::schema::Field;
use super::words::{self, words_of};
use crate::adapter::{Unit, plain};
use crate::base::words::text_of;

/// The likeliest first. There is none for an id, nor where a value could choose something of the
/// user's.
pub fn obvious(field: &Field) -> Vec<Value> {
    let is_text = field.allows("string");
    let is_a_place = field.is(words::DIRECTORY_ARGUMENT) || field.is(words::PLACE_ARGUMENT);
    if let Some(value) = field.get("const").filter(|_| field.options().len() == 1) {
        vec![value.clone()]
    } else if is_text && is_a_place && field.options().is_empty() && field.get("default").is_none()
    {
        let here = std::env::current_dir().map(|here| text_of(&here));
        [json!("{dir}")].into_iter().chain(here.map(Value::from)).collect()
    } else if field.takes_an_id() {
        // Its default names something that was there before us.
        Vec::new()
    } else if is_text && field.is(words::SHELL_ARGUMENT) && field.options().is_empty() {
        field
            .get("default")
            .cloned()
            .into_iter()
            .chain(["sh", "bash", "/bin/sh"].map(Value::from))
            .collect()
    } else {
        Vec::from_iter(field.get("default").cloned().or_else(|| made_up(field)))
    }
}

fn made_up(field: &Field) -> Option<Value> {
    let options = field.options();
    let is_risky = field.is(words::RISKY) || words::DESTROYS.among(&field.words);
    let is_safe = |value: &&Value| {
        let said = words_of(&plain(value));
        !is_risky && !words::RISKY.among(&said) && !words::DESTROYS.among(&said)
    };
    let example = field.get("examples").and_then(|it| it.get(0)).or(field.get("example"));
    let least_length = field.get("minLength").and_then(Value::as_u64).unwrap_or_default();
    Some(match () {
        () if !options.is_empty() => {
            let only = options.first().copied().filter(|_| options.len() == 1);
            let any = only.or(options.first().copied().filter(is_safe));
            return field.option(words::HARMLESS_OPTION).or(any.map(|it| field.holding(it)));
        }
        () if field.allows("boolean") => field.is(words::ON_SWITCH).into(),
        () if field.is(words::TIMEOUT_ARGUMENT) => length_of(field, Duration::from_secs(60)),
        () if is_a_wait(field) => length_of(field, Duration::from_secs(1)),
        () if field.allows("object") => {
            let children = field.children().0.into_iter().filter(|it| it.is_required);
            // One level deep, since a schema may refer to itself.
            let fill = |it: Field| {
                let value = if it.allows("object") { json!({}) } else { obvious(&it).pop()? };
                Some((it.name.to_owned(), value))
            };
            children.map(fill).collect::<Option<Map<_, _>>>()?.into()
        }
        () if field.allows("array") => json!([]),
        () if is_risky => return None,
        () if field.is_number() => {
            let usual = [
                (words::CURSOR_ARGUMENT, 0.0),
                (words::LENGTH_ARGUMENT, 1e6),
                (words::CAP_ARGUMENT, 65536.0),
                (words::WIDE, 200.0),
                (words::HIGH, 50.0),
            ];
            let usual = usual.into_iter().find(|(list, _)| field.is(*list));
            usual
                .map(|(_, it)| within(field, it))
                .or(example.cloned())
                .unwrap_or(within(field, 1.0))
        }
        () if field.is(words::TEXT_ARGUMENT) || field.is(words::CURSOR_ARGUMENT) => json!(""),
        () if field.is(words::PURPOSE) || least_length > 10 => {
            json!("A conformance check by shellproof")
        }
        () => example.filter(is_safe).cloned().unwrap_or(json!("shellproof")),
    })
}

/// By the first of `options` that it has, or else by its name or number.
pub fn signal(field: &Field, options: words::Words, name: &str, number: u8) -> Option<Value> {
    let free = if field.allows("string") { Value::from(name) } else { number.into() };
    if field.options().is_empty() { Some(free) } else { field.option(options) }
}

/// Whether it says, by its name, how long a call waits before it hands back a job.
pub fn is_a_wait(field: &Field) -> bool {
    field.is(words::WAIT_ARGUMENT)
        && (field.is_number() || (field.takes_any(&["string"]) && !field.is(words::CONDITION)))
}

/// Where the schema does not say, a large default means milliseconds.
pub fn likely_unit(field: &Field) -> Unit {
    let is_large = field.get("default").and_then(Value::as_f64).is_some_and(|it| it > 600.0);
    unit_of(field).unwrap_or(if is_large { Unit::Milliseconds } else { Unit::Seconds })
}

pub fn length_of(field: &Field, length: Duration) -> Value {
    let value = likely_unit(field).express(length);
    value.as_f64().map_or(value, |number| within(field, number))
}

/// The shortest wait. Zero often stands for the default, or for ever, so it is the last resort.
pub fn soonest(field: &Field) -> Value {
    match likely_unit(field) {
        Unit::Duration => "1ms".into(),
        Unit::SecondsText => "0".into(),
        Unit::Milliseconds => within(field, 1.0),
        _ if field.allows("number") => within(field, 0.01),
        _ if is_a_wait(field) && !field.is_required => within(field, 0.0),
        _ => within(field, 1.0),
    }
}

/// The nearest to `wanted` that the schema allows.
pub fn within(field: &Field, wanted: f64) -> Value {
    let bound = |keyword| field.get(keyword).and_then(Value::as_f64);
    let above = bound("exclusiveMinimum").filter(|least| wanted <= *least).map(|least| least + 1.0);
    let least = bound("minimum").or(above).unwrap_or(f64::MIN);
    let number = wanted.min(bound("maximum").unwrap_or(f64::MAX)).max(least);
    if number.fract() == 0.0 { (number as i64).into() } else { number.into() }
}
