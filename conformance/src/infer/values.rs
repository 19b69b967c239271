//! Values for arguments that no check cares about, but that a tool insists on.

use std::time::Duration;

use serde_json::{Value, json};

use super::fields::unit_of;
use super::schema::Field;
use crate::adapter::{Arguments, Unit};
use crate::base::regex;
use crate::base::words::text_of;

/// The plainest way to run a command, and then the least that can be claimed or asked for.
const HARMLESS: &str = "sh /bin/sh bash /bin/bash run exec execute command runcommand sync \
                        foreground start spawn create new open firstcall init local localhost \
                        none no safe readonly read low minimal default auto normal standard plain \
                        text other general unknown";

/// The likeliest first. `roles` are the runner's, where the argument is one of its own.
pub fn obvious(field: &Field, roles: &Arguments) -> Vec<Value> {
    let is = |role: &Option<String>| role.as_deref() == Some(field.name);
    let options = field.options();
    if let Some(value) = field.get("const").or(field.get("default")) {
        return vec![value.clone()];
    }
    let is_directory = regex!("^(cwd|dir)$|(dir|directory|folder|workspace|workspacepath|root)$");
    match field.key.as_str() {
        _ if options.len() == 1 && !field.allows("array") => vec![options[0].clone()],
        _ if !options.is_empty() => Vec::from_iter(field.option(HARMLESS)),
        _ if field.dispatches() => {
            let verbs = regex!(r"\b(run|exec|execute|start|spawn)\b");
            verbs.find_iter(field.description()).take(1).map(|it| it.as_str().into()).collect()
        }
        key if is(&roles.directory) || (is_directory.is_match(key) && field.allows("string")) => {
            let here = std::env::current_dir().map(|here| text_of(&here));
            [json!("{dir}")].into_iter().chain(here.map(Value::from)).collect()
        }
        _ if is(&roles.env) => vec![json!({})],
        _ if is(&roles.stdin) => vec![json!("")],
        _ if is(&roles.cap) => vec![json!(65536)],
        _ if is(&roles.timeout) => vec![length_of(field, Duration::from_secs(60))],
        _ if is_a_wait(field) => vec![length_of(field, Duration::from_secs(1))],
        "shell" | "interpreter" | "shelltype" | "shellpath" if field.allows("string") => {
            vec![json!("sh"), json!("bash"), json!("/bin/sh")]
        }
        "description" | "reason" | "explanation" | "purpose" | "justification" | "intent"
        | "title" | "summary" | "comment" | "goal" => {
            vec![json!("A conformance check by shellproof")]
        }
        "owner" | "caller" | "agent" | "agentid" | "clientid" | "author" | "tag" => {
            vec![json!("shellproof")]
        }
        "cols" | "columns" | "width" if field.is_number() => vec![within(field, 200.0)],
        "rows" | "height" if field.is_number() => vec![within(field, 50.0)],
        key if field.allows("boolean")
            && regex!("background|async|detach|interactive|pty|tty|sudo|dryrun").is_match(key) =>
        {
            vec![json!(false)]
        }
        key if field.allows("boolean") && regex!("^wait|^block|^capture|enter").is_match(key) => {
            vec![json!(true)]
        }
        _ => Vec::new(),
    }
}

/// For a tool that only opens or reads, where an empty value asks for nothing.
pub fn empty(field: &Field) -> Option<Value> {
    let risky = regex!(concat!(
        "(?i)host|server|remote|ssh|docker|container|url|address|user|password|root|admin|sudo",
        "|prod|delete|reset|danger|full|all",
    ));
    if let Some(first) = field.options().first().filter(|_| !field.allows("array")) {
        return (!risky.is_match(&first.to_string())).then(|| (*first).clone());
    }
    let empties = [
        ("array", json!([])),
        ("object", json!({})),
        ("boolean", json!(false)),
        ("string", json!("")),
    ];
    let found = empties.into_iter().find(|(kind, _)| field.allows(kind));
    found.map(|(_, value)| value).filter(|value| *value != "" || !risky.is_match(&field.key))
}

/// Whether it says, by its name, how long a call waits before it hands back a job.
pub fn is_a_wait(field: &Field) -> bool {
    let is_named = regex!(concat!(
        "yield|wait|^block|(background|return|detach|async)after",
        "|(foreground|sync)(timeout|ms|sec)",
    ))
    .is_match(&field.key);
    let takes_text =
        regex!("for|until|pattern|regex|text|prompt|string|match").is_match(&field.key);
    is_named && (field.is_number() || (field.allows("string") && !takes_text))
}

/// Where the schema does not say, a large default means milliseconds.
pub fn likely_unit(field: &Field) -> Unit {
    let is_large =
        |keyword| field.get(keyword).and_then(Value::as_f64).is_some_and(|it| it > 600.0);
    unit_of(field).unwrap_or(if is_large("default") { Unit::Milliseconds } else { Unit::Seconds })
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
        _ if is_a_wait(field) => within(field, 0.0),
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
