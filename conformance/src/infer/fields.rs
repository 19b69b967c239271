//! Maps a tool's arguments from its input schema.

use std::sync::LazyLock;

use serde_json::{Map, Value};

use super::schema::{Field, Fields, description_of, wrapper};
use super::words::{self, words_of};
use crate::adapter::{Adapter, Arguments, Form, Limits, Mapping, Tool, Unit};
use crate::base::regex;

const NUMBER: &[&str] = &["integer", "number"];

/// Where an argument's name says that it takes a command.
pub fn from_schema(listed: &Value) -> Option<Arguments> {
    let fields = Fields::of(listed, wrapper(listed));
    let command = fields
        .first(words::COMMAND_ARGUMENT, &["string", "array"])
        .or_else(|| fields.first(words::VAGUE_COMMAND_ARGUMENT, &["string", "array"]))
        .or_else(|| fields.first(words::ARGS_ARGUMENT, &["array"]))?;
    Some(around(command, &fields, listed))
}

/// The same, or else by the argument for text, or the only string that it must be given.
pub fn at_a_guess(listed: &Value) -> Option<Arguments> {
    from_schema(listed).or_else(|| {
        let fields = Fields::of(listed, wrapper(listed));
        let strings = fields.0.iter().filter(|it| it.takes_any(&["string"]) && !it.takes_an_id());
        let required = Vec::from_iter(strings.filter(|it| it.is_required));
        let only = required.first().copied().filter(|_| required.len() == 1);
        Some(around(fields.first(words::TEXT_ARGUMENT, &["string"]).or(only)?, &fields, listed))
    })
}

fn around(command: &Field, fields: &Fields, listed: &Value) -> Arguments {
    let other = |list, kinds| fields.first(list, kinds).filter(|it| it.name != command.name);
    let name = |field: Option<&Field>| field.map(|field| field.name.to_owned());
    let is_a_list = command.allows("array") && !command.allows("string");
    let args = other(words::ARGS_ARGUMENT, &["array"]).filter(|_| !is_a_list);
    let timeout = other(words::TIMEOUT_ARGUMENT, &["integer", "number", "string"]);
    Arguments {
        command: command.name.into(),
        form: match args {
            Some(_) => Form::Program,
            None if is_a_list && command.key != "commands" => Form::Argv,
            None => Form::Shell,
        },
        args: name(args),
        timeout: name(timeout),
        timeout_unit: timeout.and_then(unit_of),
        directory: name(other(words::DIRECTORY_ARGUMENT, &["string"])),
        env: name(other(words::ENV_ARGUMENT, &["object"])),
        stdin: name(other(words::STDIN_ARGUMENT, &["string"])),
        cap: name(other(words::CAP_ARGUMENT, NUMBER)),
        inside: wrapper(listed).map(String::from),
        ..Arguments::default()
    }
}

/// What the schema says the unit is. Where it does not say, calibration finds out.
pub fn unit_of(field: &Field) -> Option<Unit> {
    let units = [
        (words::MILLISECONDS, Unit::Milliseconds),
        (words::SECONDS, Unit::Seconds),
        (words::MINUTES, Unit::Minutes),
    ];
    let unit = |word: &str| units.iter().find(|(list, _)| list.has(word)).map(|(_, unit)| *unit);
    // "In seconds" names the unit. "30 seconds" may only explain a default of 30000.
    let said = words_of(&format!("- {}", field.description()));
    let names_it = |index: &usize| {
        let follows_a_number = said[index.saturating_sub(1)].ends_with(|it: char| it.is_numeric());
        !follows_a_number && !["s", "min"].contains(&said[*index].as_str())
    };
    let in_words = (0..said.len()).filter(names_it).map(|index| &said[index]);
    let declared = field.words.iter().skip(1).chain(in_words).find_map(|word| unit(word));
    let shows_a_duration = regex!(r"(?i)[0-9](ms|s|m|h)\b|duration").is_match(field.description());
    if field.is_number() || field.get("type").is_none() {
        declared
    } else if declared == Some(Unit::Seconds) && !shows_a_duration {
        Some(Unit::SecondsText)
    } else {
        Some(Unit::Duration)
    }
}

/// Whether the schema says that the cap counts bytes, or characters, which the contract forbids.
pub fn cap_is_in_bytes(listed: &Value, arguments: &Arguments) -> bool {
    let fields = Fields::of(listed, arguments.inside.as_deref());
    let cap = arguments.cap.as_deref().and_then(|name| fields.named(name));
    let said = cap.map(|cap| format!("{} {}", cap.key, cap.description()).to_lowercase());
    said.is_some_and(|said| said.contains("bytes") || said.contains("char"))
}

/// Whether the tool says that its timeout does not hold for a call that has `switches`.
pub fn spares_jobs(tool: &Mapping, switches: &Map<String, Value>) -> bool {
    let fields = Fields::of(&tool.listing, tool.arguments.inside.as_deref());
    let about = |name: &String| fields.named(name).map_or("", Field::description);
    let Some(timeout) = &tool.arguments.timeout else { return false };
    // A sentence about an argument need not name it.
    let says_so = |text: &str, of_timeout: bool, of_jobs: bool| {
        regex!(r"[.;]\s|\n").split(text).map(words_of).any(|said| {
            let names_jobs = of_jobs || words::BACKGROUND_SWITCH.among(&said);
            let is_for_the_foreground = words::FOREGROUND.among(&said)
                && (said.contains(&"only".into()) || (of_timeout && !names_jobs));
            (of_timeout || words::NAMES_A_TIMEOUT.among(&said))
                && (is_for_the_foreground || (names_jobs && words::DENIES.among(&said)))
        })
    };
    says_so(about(timeout), true, false)
        || says_so(description_of(&tool.listing), false, false)
        || switches.keys().any(|name| says_so(about(name), false, true))
}

/// The limits that the schema declares.
pub fn limits(listed: &Value, arguments: &Arguments) -> Limits {
    let fields = Fields::of(listed, arguments.inside.as_deref());
    let number = |field: &Option<String>, keyword: &str| {
        // Validators fill in the largest safe integer, which is no promise.
        fields
            .named(field.as_deref()?)?
            .get(keyword)?
            .as_f64()
            .filter(|number| (1e-9..2e9).contains(number))
    };
    let per_second = match arguments.timeout_unit {
        Some(Unit::Milliseconds) => 1000.0,
        Some(Unit::Minutes) => 1.0 / 60.0,
        _ => 1.0,
    };
    let timeout = arguments.timeout.as_deref().and_then(|name| fields.named(name));
    let in_whole_minutes = per_second < 1.0 && timeout.is_some_and(|field| !field.allows("number"));
    let seconds = |keyword| number(&arguments.timeout, keyword).map(|number| number / per_second);
    let bytes = |keyword| number(&arguments.cap, keyword).map(|bytes| bytes as usize);
    Limits {
        default_timeout_seconds: seconds("default")
            .filter(|it| it.fract() == 0.0)
            .map(|it| it as u64),
        min_timeout_seconds: seconds("minimum")
            .filter(|it| *it > 1.0)
            .map(|it| it.ceil() as u64)
            .or(in_whole_minutes.then_some(60)),
        max_timeout_seconds: seconds("maximum").map(|it| it as u64),
        default_cap: bytes("default"),
        min_cap: bytes("minimum").filter(|bytes| *bytes > 1),
        max_cap: bytes("maximum"),
        observed_cap: None,
    }
}

/// The arguments that an adapter names, but the tool does not have with that type.
pub fn missing<'a>(listed: &Value, wanted: &'a Arguments) -> Vec<&'a str> {
    let fields = Fields::of(listed, wanted.inside.as_deref());
    let is_text = matches!(wanted.timeout_unit, Some(Unit::Duration | Unit::SecondsText));
    let is_a_list = wanted.form == Form::Argv || wanted.command == "commands";
    let named: [(Option<&String>, &[&str]); 7] = [
        (Some(&wanted.command), if is_a_list { &["array"] } else { &["string"] }),
        (wanted.args.as_ref(), &["array"]),
        (wanted.timeout.as_ref(), if is_text { &["string"] } else { NUMBER }),
        (wanted.directory.as_ref(), &["string"]),
        (wanted.env.as_ref(), &["object"]),
        (wanted.stdin.as_ref(), &["string"]),
        (wanted.cap.as_ref(), NUMBER),
    ];
    let lacks = |(name, kinds): (Option<&'a String>, &[&str])| {
        name.filter(|name| !fields.named(name).is_some_and(|field| field.takes_any(kinds)))
    };
    named.into_iter().filter_map(lacks).map(String::as_str).collect()
}

/// Whether the tool has the arguments that define `wanted`. Of `env` and `stdin` it may lack.
pub fn takes(listed: &Value, wanted: &Arguments) -> bool {
    missing(listed, wanted)
        .iter()
        .all(|name| [&wanted.env, &wanted.stdin].iter().any(|it| it.as_deref() == Some(name)))
}

/// The dialect whose arguments the tool has. Its result has yet to agree.
pub fn dialect_of(listed: &Value) -> Option<&'static (String, Tool)> {
    static DIALECTS: LazyLock<Vec<(String, Tool)>> = LazyLock::new(|| {
        let first_tool = |(name, it): (_, Adapter)| Some((name, it.tools.into_iter().next()?));
        Adapter::bundled().into_iter().filter_map(first_tool).collect()
    });
    let own_form = from_schema(listed)?.form;
    DIALECTS.iter().find(|(_, tool)| {
        tool.arguments.as_ref().is_some_and(|it| it.form == own_form && takes(listed, it))
    })
}
