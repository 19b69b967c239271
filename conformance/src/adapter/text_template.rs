//! A config in any format, from a Jinja template.
//!
//! Every name is always defined, and is `none` where a check leaves it unset. So an undefined name
//! is a mistake, which trial renderings find before anything is launched.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior};
use serde_json::{Value, json};

use super::policy::{Policy, Readiness};
use crate::base::excerpt::quote;
use crate::base::regex;

/// Ends a loop that would not. A real config takes a few thousand steps.
const MOST_STEPS: u64 = 200_000;

/// What a check may leave unset, and the template's word for it.
const OPTIONAL: &[(&str, &str)] = &[
    ("timeout", "timeout"),
    ("max_output_bytes", "max_output_bytes"),
    ("env", "env"),
    ("before", "service"),
    ("before.after", "after"),
    ("before.restart", "restart block"),
    ("before.restart.max_attempts", "restart.max_attempts"),
    ("before.restart.delay", "restart.delay"),
    ("before.restart.reset_after", "restart.reset_after"),
    ("before.healthcheck", "healthcheck"),
    ("before.healthcheck.command", "healthcheck.command"),
    ("before.healthcheck.failures", "healthcheck.failures"),
    ("before.healthcheck.interval", "healthcheck.interval"),
    ("before.healthcheck.timeout", "healthcheck.timeout"),
];

const NAMES: &str = "the names are dir, probe, timeout, max_output_bytes, env and services; a \
    service has name, command, argv, after, restart (max_attempts, delay, reset_after) and \
    healthcheck (tcp, http, host, port, path, command, interval, timeout, failures); a block may be none";

const IS_NONE: &str =
    "it writes a value that is none; use `{% if X is not none %}` or `X | default(Y)`";

/// `variables` are those of a JSON template.
pub fn render(text: &str, variables: &Value) -> anyhow::Result<String> {
    let render = || environment()?.render_str(text, Serde(context(variables)));
    render().map_err(|error| explain(&error, text))
}

pub fn validate(text: &str, policy: &Policy) -> anyhow::Result<()> {
    let declared = policy.healthcheck.readiness.iter().copied().map(Some);
    let kinds = declared.chain(policy.healthcheck.readiness.is_empty().then_some(None));
    for full in kinds.map(|readiness| sample(policy, readiness)) {
        try_out(text, &full)?;
        for (name, word) in OPTIONAL {
            try_out(text, &without(name, &full))
                .with_context(|| format!("for a check that sets no {word}"))?;
        }
    }
    Ok(())
}

fn try_out(text: &str, variables: &Value) -> anyhow::Result<()> {
    let written = render(text, variables)?;
    // `~` and some filters make a word of none before the formatter can refuse it.
    match written.lines().find(|line| line.contains("None")) {
        Some(line) if !text.contains("None") => {
            bail!("config.text gives {}: {IS_NONE}", quote(line))
        }
        _ => Ok(()),
    }
}

/// Whether setting `name` changes the file.
pub fn takes(text: &str, name: &str, policy: &Policy) -> bool {
    let full = sample(policy, policy.healthcheck.readiness.first().copied());
    render(text, &full).ok() != render(text, &without(name, &full)).ok()
}

/// Its numbers are odd ones, which no template has as its fallback.
fn sample(policy: &Policy, readiness: Option<Readiness>) -> Value {
    let seconds = |count| policy.durations.express(Duration::from_secs(count));
    let healthcheck = readiness.map(|readiness| {
        let (key, address) = readiness.entry("127.0.0.1:4321");
        json!({
            key: address, "command": "/dir/probe s2", "interval": seconds(41), "timeout": seconds(43),
            "failures": 31,
        })
    });
    let restart = json!({"max_attempts": 37, "delay": seconds(39), "reset_after": seconds(53)});
    json!({
        "dir": "/dir",
        "probe": "/dir/probe",
        "timeout": 47,
        "max_output_bytes": 4747,
        "env": {"NAME": "value"},
        "before": [{
            "command": "/dir/probe s1", "after": ["other"], "restart": restart,
            "healthcheck": healthcheck,
        }],
    })
}

fn without(name: &str, variables: &Value) -> Value {
    let pointer = format!("/{}", name.replace("before.", "before.0.").replace('.', "/"));
    let mut variables = variables.clone();
    if let Some(value) = variables.pointer_mut(&pointer) {
        *value = Value::Null;
    }
    variables
}

fn context(variables: &Value) -> Value {
    let mut context = with_all(variables, &["dir", "probe", "timeout", "max_output_bytes"]);
    context["env"] = variables["env"].as_object().cloned().unwrap_or_default().into();
    let before = variables["before"].as_array().into_iter().flatten();
    context["services"] = before.zip(1..).map(|(entry, number)| service(entry, number)).collect();
    context
}

fn service(entry: &Value, number: usize) -> Value {
    let command = entry["command"].as_str().unwrap_or_default();
    let keys = ["tcp", "http", "command", "interval", "timeout", "failures"];
    let mut healthcheck = with_all(&entry["healthcheck"], &keys);
    let address = ["tcp", "http"].iter().find_map(|kind| entry["healthcheck"][kind].as_str());
    if let Some(parts) = address.and_then(|it| regex!(r"([\d.]+):(\d+)(/.*)?$").captures(it)) {
        healthcheck["host"] = parts[1].into();
        healthcheck["port"] = parts[2].parse::<u16>().ok().into();
        healthcheck["path"] = parts.get(3).map(|path| path.as_str()).into();
    }
    json!({
        "name": entry["name"].as_str().map_or(format!("service{number}"), String::from),
        "after": entry["after"].as_array().cloned().unwrap_or_default(),
        "command": command,
        "argv": shlex::split(command.strip_prefix("exec ").unwrap_or(command)),
        "restart": with_all(&entry["restart"], &["max_attempts", "delay", "reset_after"]),
        "healthcheck": healthcheck,
    })
}

/// A block with each of `keys`, or none where there is no block.
fn with_all(block: &Value, keys: &[&str]) -> Value {
    if block.is_null() {
        return Value::Null;
    }
    keys.iter().map(|key| (*key, block[key].clone())).collect()
}

fn environment() -> Result<Environment<'static>, Error> {
    let mut environment = Environment::new();
    let mut syntax = SyntaxConfig::builder();
    syntax.trim_blocks(true).lstrip_blocks(true).keep_trailing_newline(true);
    environment.set_syntax(syntax.build()?);
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_fuel(Some(MOST_STEPS));
    environment.add_filter("default", default);
    environment.add_filter("tojson", |value: minijinja::Value| {
        if value.is_undefined() {
            return Err(Error::from(ErrorKind::UndefinedError));
        }
        serde_json::to_string(&value)
            .map_err(|error| Error::new(ErrorKind::InvalidOperation, error.to_string()))
    });
    // Jinja would write Python's `None` and `True`, which hardly any format reads.
    environment.set_formatter(|out, state, value| match value.kind() {
        minijinja::value::ValueKind::None => Err(Error::new(ErrorKind::InvalidOperation, IS_NONE)),
        minijinja::value::ValueKind::Bool => Ok(write!(out, "{}", value.is_true())?),
        _ => minijinja::escape_formatter(out, state, value),
    });
    Ok(environment)
}

/// Jinja's, but it replaces none, and leaves a misspelt name to be reported.
fn default(
    value: minijinja::Value,
    other: minijinja::Value,
    if_false: Option<bool>,
) -> minijinja::Value {
    let is_false = if_false == Some(true) && !value.is_undefined() && !value.is_true();
    if value.is_none() || is_false { other } else { value }
}

fn explain(error: &Error, text: &str) -> anyhow::Error {
    let number = error.line().unwrap_or(1);
    let line = quote(text.lines().nth(number.saturating_sub(1)).unwrap_or_default().trim());
    let cause = match (error.kind(), error.detail()) {
        (ErrorKind::UndefinedError, _) => format!("a name is undefined\nhint: {NAMES}"),
        (_, Some(IS_NONE)) if regex!(r"\.(tcp|http|path)\b").is_match(&line) => {
            format!("{IS_NONE}\nhint: `supervisor.healthcheck.readiness` chooses tcp or http")
        }
        (ErrorKind::OutOfFuel, _) => format!("it takes more than {MOST_STEPS} steps"),
        (ErrorKind::InvalidOperation, Some(detail)) => detail.into(),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    };
    anyhow!("line {number} of config.text, {line}: {cause}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_keep_their_types() {
        let text = "{% for it in services %}\n{{ it.name }} {{ it.argv | tojson }} \
            {{ it.restart.max_attempts + 1 }} {{ it.restart.delay | default(7) }} \
            {{ it.restart is not none }} {{ it.healthcheck.port + 1 }}{{ it.healthcheck.path }}\n\
            {% endfor %}\n";
        let entry = json!({
            "command": "exec '/a b/probe' s1",
            "restart": {"max_attempts": 0},
            "healthcheck": {"http": "http://127.0.0.1:80/ready"},
        });
        let written = render(text, &json!({"before": [entry]})).unwrap();
        assert_eq!(written, "service1 [\"/a b/probe\",\"s1\"] 1 7 true 81/ready\n");
    }

    #[test]
    fn order_and_liveness_can_be_written() {
        let text = "{% for it in services %}{{ it.name }} {{ it.after | join(',') }} \
            {{ it.restart.reset_after }} {{ it.healthcheck.command }} {{ it.healthcheck.failures }}\
            {% endfor %}";
        let entry = json!({
            "name": "app", "after": ["db"], "command": "a",
            "restart": {"reset_after": 5}, "healthcheck": {"command": "b", "failures": 2},
        });
        assert_eq!(render(text, &json!({"before": [entry]})).unwrap(), "app db 5 b 2");
    }

    #[test]
    fn a_template_takes_only_what_changes_the_file() {
        let text = "{# timeout #}{% for it in services if it.restart %}\
            {{ it.restart.max_attempts | default(3) }}{% endfor %}";
        let names = OPTIONAL.iter().map(|(name, _)| *name);
        let taken: Vec<_> = names.filter(|name| takes(text, name, &Policy::default())).collect();
        assert_eq!(taken, ["before", "before.restart", "before.restart.max_attempts"]);
    }
}
