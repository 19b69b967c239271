//! Maps a tool's arguments from its input schema.

use serde_json::Value;

use super::schema::{Field, Fields, words_of};
use crate::adapter::{Adapter, Arguments, Form, Limits, Tool, Unit};
use crate::base::regex;

pub fn from_schema(listed: &Value) -> Option<Arguments> {
    let outer = Fields::of(listed, None);
    let nested = || match &outer.0[..] {
        [only] => from_fields(&Fields::of(listed, Some(only.name)))
            .map(|it| Arguments { inside: Some(only.name.into()), ..it }),
        _ => None,
    };
    from_fields(&outer).or_else(nested)
}

/// For a tool that types text into a terminal.
pub fn for_typing(listed: &Value) -> Option<Arguments> {
    let fields = Fields::of(listed, None);
    let text = fields.first(TEXT, &["string"])?;
    Some(Arguments { command: text.name.into(), ..Arguments::default() })
}

/// The names of an argument that takes input for a running command.
pub const TEXT: &str =
    "input text data chars keys stdin content sendtext inputtext line message command";

fn from_fields(fields: &Fields) -> Option<Arguments> {
    const COMMAND: &str = "command cmd commandline cmdline shellcommand bashcommand commandstring \
                           argv program executable binary commands script line input code";
    let command =
        fields.first(COMMAND, &["string", "array"]).or(fields.first("args", &["array"]))?;
    let args = fields
        .first("args arguments argv params", &["array"])
        .filter(|args| args.name != command.name);
    let only_array = command.allows("array") && !command.allows("string");
    if only_array && command.key == "commands" {
        return None;
    }
    let timeout =
        fields.0.iter().filter(|field| field.is_number() || field.allows("string")).filter(
            |field| {
                regex!(
                "timeout|timelimit|deadline|^max(run|execution|exec)?(time|duration|seconds|secs)"
            )
            .is_match(&field.key)
                && !regex!(concat!("idle|inactiv|connect|output|kill|grace|yield|action|signal",
 "|^(read|ready|spawn|start|prompt|health|lock|queue|settle|quiet)"))
                    .is_match(&field.key)
            },
        );
    let timeout = timeout.min_by_key(|field| field.key.len());
    let cap = fields.0.iter().filter(|field| field.is_number()).find(|field| {
        regex!(concat!(
            "^(max(imum)?(output|buffer|stdout)?(bytes|size|length|len|chars|characters)",
            "|max(output|buffer)|output(limit|cap)(bytes|chars)?)$",
        ))
        .is_match(&field.key)
    });
    let name = |field: Option<&Field>| {
        field.filter(|field| field.name != command.name).map(|field| field.name.to_owned())
    };
    Some(Arguments {
        command: command.name.into(),
        form: match (only_array, args) {
            (true, _) => Form::Argv,
            (false, Some(_)) => Form::Program,
            (false, None) => Form::Shell,
        },
        args: name(args.filter(|_| !only_array)),
        timeout: name(timeout),
        timeout_unit: timeout.and_then(unit_of),
        directory: name(fields.first(
            "cwd workdir workingdir workingdirectory directory dir workdirectory folder path",
            &["string"],
        )),
        env: name(
            fields.first("env environment envvars envs environmentvariables extraenv", &["object"]),
        ),
        stdin: name(
            fields.first("stdin stdindata stdintext input inputdata inputtext", &["string"]),
        ),
        cap: name(cap),
        ..Arguments::default()
    })
}

/// What the schema says the unit is. Where it does not say, calibration finds out.
pub fn unit_of(field: &Field) -> Option<Unit> {
    let unit = |word: &str| match word.to_lowercase().as_str() {
        "ms" | "msec" | "msecs" | "millis" | "millisecond" | "milliseconds" => {
            Some(Unit::Milliseconds)
        }
        "s" | "sec" | "secs" | "second" | "seconds" => Some(Unit::Seconds),
        "min" | "mins" | "minutes" => Some(Unit::Minutes),
        _ => None,
    };
    let description = field.description();
    let by_name = words_of(field.name).iter().skip(1).find_map(|word| unit(word));
    // "In seconds" names the unit. "30 seconds" may only explain a default of 30000.
    let mut words = regex!(r"(?i)([0-9]\s*)?\b([a-z]{2,})\b").captures_iter(description);
    let by_description = words
        .find_map(|found| unit(&found[2]).filter(|_| found.get(1).is_none() && &found[2] != "min"));
    let declared = by_name.or(by_description);
    let shows_a_duration = regex!(r"(?i)[0-9](ms|s|m|h)\b|duration").is_match(description);
    if field.is_number() {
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
    cap.is_some_and(|cap| {
        regex!("bytes|char").is_match(&cap.key)
            || regex!(r"(?i)\b(bytes|char)").is_match(cap.description())
    })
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
    let number: &[&str] = &["integer", "number"];
    let named: [(Option<&String>, &[&str]); 7] = [
        (Some(&wanted.command), if wanted.form == Form::Argv { &["array"] } else { &["string"] }),
        (wanted.args.as_ref(), &["array"]),
        (
            wanted.timeout.as_ref(),
            if matches!(wanted.timeout_unit, Some(Unit::Duration | Unit::SecondsText)) {
                &["string"]
            } else {
                number
            },
        ),
        (wanted.directory.as_ref(), &["string"]),
        (wanted.env.as_ref(), &["object"]),
        (wanted.stdin.as_ref(), &["string"]),
        (wanted.cap.as_ref(), number),
    ];
    let fits = |name: &str, kinds: &[&str]| {
        fields.named(name).is_some_and(|field| {
            field.get("type").is_none() || kinds.iter().any(|kind| field.allows(kind))
        })
    };
    named
        .into_iter()
        .filter_map(|(name, kinds)| name.filter(|name| !fits(name, kinds)))
        .map(String::as_str)
        .collect()
}

/// Whether the tool has the arguments that define `wanted`. Of `env` and `stdin` it may lack.
pub fn takes(listed: &Value, wanted: &Arguments) -> bool {
    missing(listed, wanted)
        .iter()
        .all(|name| [&wanted.env, &wanted.stdin].iter().any(|it| it.as_deref() == Some(name)))
}

/// The dialect whose arguments the tool has. Its result has yet to agree.
pub fn dialect_of(listed: &Value) -> Option<(String, Tool)> {
    let tools = Adapter::bundled()
        .into_iter()
        .filter_map(|(name, adapter)| Some((name, adapter.tools.into_iter().next()?)));
    let own_form = from_schema(listed)?.form;
    tools.into_iter().find(|(_, tool)| {
        tool.arguments.as_ref().is_some_and(|it| it.form == own_form && takes(listed, it))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_unit_is_taken_only_from_what_names_it() {
        let cases = [
            ("timeoutMs", "number", "", Some(Unit::Milliseconds)),
            ("timeout_minutes", "integer", "", Some(Unit::Minutes)),
            ("timeout", "integer", "In seconds, min 1 (at most 10 minutes)", Some(Unit::Seconds)),
            ("timeout", "integer", "How long to wait (30000 = 30 seconds)", None),
            ("timeout", "string", "Timeout in seconds", Some(Unit::SecondsText)),
            ("timeout", "string", "Such as 30s", Some(Unit::Duration)),
        ];
        for (name, kind, description, unit) in cases {
            let properties = json!({"command": {"type": "string"}, name: {"type": kind, "description": description}});
            let arguments =
                from_schema(&json!({"inputSchema": {"properties": properties}})).unwrap();
            assert_eq!(arguments.timeout_unit, unit, "{name}: {description}");
        }
    }
}
