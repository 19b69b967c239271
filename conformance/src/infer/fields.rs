//! Maps a tool's arguments from its input schema.

use anyhow::bail;
use serde_json::{Map, Value, json};

use crate::adapter::{
    Adapter, Arguments, Form, Limits, Mapping, Tool, Unit, arguments_schema, variants,
};
use crate::base::regex;

/// `timeoutSeconds` and `timeout_seconds` both give `timeout`, `seconds`.
pub fn words_of(name: &str) -> Vec<String> {
    let words = regex!("[A-Z]+[a-z0-9]*|[a-z0-9]+").find_iter(name);
    words.map(|word| word.as_str().to_lowercase()).collect()
}

struct Field<'a> {
    name: &'a str,
    /// The name's words, run together.
    key: String,
    variants: Vec<&'a Value>,
}

impl Field<'_> {
    fn allows(&self, kind: &str) -> bool {
        let mut types = self.variants.iter().map(|variant| &variant["type"]);
        types.any(|types| {
            types == kind || types.as_array().is_some_and(|types| types.contains(&kind.into()))
        })
    }

    fn is_number(&self) -> bool {
        self.allows("integer") || self.allows("number")
    }

    fn get(&self, keyword: &str) -> Option<&Value> {
        self.variants.iter().map(|variant| &variant[keyword]).find(|value| !value.is_null())
    }

    fn description(&self) -> &str {
        self.get("description").and_then(Value::as_str).unwrap_or_default()
    }
}

struct Fields<'a>(Vec<Field<'a>>);

impl<'a> Fields<'a> {
    fn of(listed: &'a Value, inside: Option<&str>) -> Self {
        let properties =
            arguments_schema(listed, inside)["properties"].as_object().into_iter().flatten();
        let field = |(name, schema): (&'a String, _)| Field {
            name,
            key: words_of(name).concat(),
            variants: variants(&listed["inputSchema"], schema),
        };
        Self(properties.map(field).collect())
    }

    fn named(&self, name: &str) -> Option<&Field<'a>> {
        self.0.iter().find(|field| field.name == name)
    }

    /// The first of the space-separated `keys` that names a field of one of these types.
    fn first(&self, keys: &str, kinds: &[&str]) -> Option<&Field<'a>> {
        let fits = |field: &&Field| {
            kinds.iter().any(|kind| field.allows(kind)) || field.get("type").is_none()
        };
        keys.split(' ').find_map(|key| self.0.iter().filter(fits).find(|field| field.key == key))
    }
}

pub fn from_schema(listed: &Value) -> Option<Arguments> {
    let outer = Fields::of(listed, None);
    let nested = || match &outer.0[..] {
        [only] => from_fields(&Fields::of(listed, Some(only.name)))
            .map(|it| Arguments { inside: Some(only.name.into()), ..it }),
        _ => None,
    };
    from_fields(&outer).or_else(nested)
}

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
                && !regex!("idle|inactiv|connect|output|kill|grace|yield|action|signal")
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
fn unit_of(field: &Field) -> Option<Unit> {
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

/// Values to try for the required arguments that calls do not fill: the likeliest first.
pub fn constants(mapping: &Mapping) -> anyhow::Result<Vec<Map<String, Value>>> {
    let fields = Fields::of(&mapping.listing, mapping.arguments.inside.as_deref());
    let known = &mapping.arguments;
    let filled = [Some(&known.command), known.args.as_ref(), known.timeout.as_ref()];
    let mut choices = vec![mapping.constants.clone()];
    for field in fields
        .0
        .iter()
        .filter(|field| mapping.requires(field.name) && !mapping.constants.contains_key(field.name))
    {
        if filled.into_iter().flatten().any(|name| name == field.name) {
            continue;
        }
        let values = obvious_values(field, known);
        if values.is_empty() {
            bail!(
                "its required argument `{0}` has no obvious value\nhint: give it with --arg {0}=VALUE, \
                 or with `setup` in an adapter if another call must make it",
                field.name
            );
        }
        let with = |choice: &Map<String, Value>, value: &Value| {
            choice.clone().into_iter().chain([(field.name.to_owned(), value.clone())]).collect()
        };
        choices = choices
            .iter()
            .flat_map(|choice| values.iter().map(|value| with(choice, value)))
            .take(6)
            .collect();
    }
    Ok(choices)
}

fn obvious_values(field: &Field, known: &Arguments) -> Vec<Value> {
    let is = |role: &Option<String>| role.as_deref() == Some(field.name);
    let options = field.get("enum").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    let usual =
        ["sh", "/bin/sh", "bash", "/bin/bash", "run", "exec", "execute", "sync", "foreground"];
    let option = usual.into_iter().find(|usual| options.contains(&(*usual).into()));
    if let Some(value) = field
        .get("const")
        .or(field.get("default"))
        .or(options.first().filter(|_| options.len() == 1))
    {
        return vec![value.clone()];
    }
    match field.key.as_str() {
        _ if !options.is_empty() => option.map(Value::from).into_iter().collect(),
        _ if is(&known.directory) => {
            let here = std::env::current_dir().map(|here| crate::base::words::text_of(&here));
            [json!("{dir}")].into_iter().chain(here.map(Value::from)).collect()
        }
        _ if is(&known.env) => vec![json!({})],
        _ if is(&known.stdin) => vec![json!("")],
        _ if is(&known.cap) => vec![json!(65536)],
        "shell" | "interpreter" | "shelltype" | "shellpath" if field.allows("string") => {
            vec![json!("sh"), json!("bash"), json!("/bin/sh")]
        }
        "description" | "reason" | "explanation" | "purpose" | "justification" | "intent" => {
            vec![json!("A conformance check by shellproof")]
        }
        key if field.allows("boolean")
            && regex!("background|async|detach|interactive|pty|tty|sudo|dryrun").is_match(key) =>
        {
            vec![json!(false)]
        }
        key if field.allows("boolean") && regex!("^wait|^block|^capture").is_match(key) => {
            vec![json!(true)]
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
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
