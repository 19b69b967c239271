//! Turns an abstract request into one tool's arguments.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Map, Value};

use super::{Form, Mapping, Operation, Unit, Variables, arguments_schema, variants};
use crate::base::words::shell_line;
use crate::contract::timing;

#[derive(Clone, Default)]
pub struct Request {
    pub argv: Vec<String>,
    /// Stands in for `argv` in a tool that takes one string.
    pub line: Option<String>,
    pub timeout: Option<Duration>,
    pub directory: Option<String>,
    pub env: BTreeMap<String, String>,
    pub stdin: Option<String>,
    pub cap: Option<usize>,
    /// Arguments set as they are, or left out where the value is `None`.
    pub raw: Vec<(String, Option<Value>)>,
}

impl Unit {
    pub fn express(self, timeout: Duration) -> Value {
        match self {
            Self::Seconds => timeout.as_secs().into(),
            Self::Milliseconds => u64::try_from(timeout.as_millis()).unwrap_or(u64::MAX).into(),
            Self::Minutes if timeout.as_secs().is_multiple_of(60) => {
                (timeout.as_secs() / 60).into()
            }
            Self::Minutes => (timeout.as_secs_f64() / 60.0).into(),
            Self::SecondsText => timeout.as_secs().to_string().into(),
            Self::Duration => format!("{}s", timeout.as_secs()).into(),
        }
    }
}

impl Mapping {
    /// The schema of the object that holds the arguments.
    pub fn schema(&self) -> &Value {
        arguments_schema(&self.listing, self.arguments.inside.as_deref())
    }

    pub fn requires(&self, field: &str) -> bool {
        self.schema()["required"]
            .as_array()
            .is_some_and(|required| required.contains(&field.into()))
    }

    /// The nearest timeout to `wanted` that the tool takes: whole seconds, within its limits.
    pub fn nearest_timeout(&self, wanted: Duration) -> Duration {
        let seconds = (wanted.as_secs_f64().ceil() as u64)
            .min(self.limits.max_timeout_seconds.unwrap_or(u64::MAX));
        let least = self.limits.min_timeout_seconds.unwrap_or(1).max(1);
        let in_whole_minutes = self.arguments.timeout_unit == Some(Unit::Minutes) && least >= 60;
        let step = if in_whole_minutes { 60 } else { 1 };
        Duration::from_secs(seconds.max(least).next_multiple_of(step))
    }

    /// The `params` of a `tools/call`. `variables` fill the placeholders in constants.
    pub fn params(&self, request: &Request, variables: &Variables) -> Value {
        let fields = &self.arguments;
        let mut arguments: Map<String, Value> = self
            .constants
            .iter()
            .filter_map(|(name, value)| Some((name.clone(), variables.fill(value)?)))
            .collect();
        convert_types(&mut arguments, &self.listing, self.schema());
        let (program, args) =
            request.argv.split_first().map_or(("", &[][..]), |(first, rest)| (first, rest));
        let command = match fields.form {
            Form::Shell | Form::Words => {
                let line = request.line.clone().unwrap_or_else(|| shell_line(&request.argv));
                let line = Value::from(line + if fields.needs_newline { "\n" } else { "" });
                let is_a_list = self.schema()["properties"][&fields.command]["type"] == "array";
                if is_a_list { vec![line].into() } else { line }
            }
            Form::Argv => request.argv.clone().into(),
            Form::Program => program.into(),
        };
        let must_give_timeout = fields
            .timeout
            .as_ref()
            .is_some_and(|field| self.requires(field) && !arguments.contains_key(field));
        let timeout = request
            .timeout
            .or(must_give_timeout.then(|| self.nearest_timeout(timing::long_timeout())));
        let given = [
            (Some(&fields.command), Some(command)),
            (fields.args.as_ref(), Some(args.into())),
            (
                fields.timeout.as_ref(),
                fields.timeout_unit.zip(timeout).map(|(unit, it)| unit.express(it)),
            ),
            (fields.directory.as_ref(), request.directory.clone().map(Value::from)),
            (
                fields.env.as_ref(),
                (!request.env.is_empty()).then(|| Value::from_iter(request.env.clone())),
            ),
            (fields.stdin.as_ref(), request.stdin.clone().map(Value::from)),
            (fields.cap.as_ref(), request.cap.map(Value::from)),
        ];
        arguments
            .extend(given.into_iter().filter_map(|(field, value)| Some((field?.clone(), value?))));
        for (field, value) in request.raw.iter().cloned() {
            match value {
                Some(value) => arguments.insert(field, value),
                None => arguments.remove(&field),
            };
        }
        let arguments = match &fields.inside {
            Some(outer) => Value::from_iter([(outer.clone(), arguments)]),
            None => arguments.into(),
        };
        serde_json::json!({"name": self.name, "arguments": arguments})
    }

    /// The same for a call about a job or a session.
    pub fn params_of(&self, operation: &Operation, variables: &Variables) -> Value {
        let mut arguments = variables.fill(&operation.arguments.clone().into());
        if let Some(Value::Object(arguments)) = &mut arguments
            && let Some(listed) = self.siblings.iter().find(|it| it["name"] == operation.tool)
        {
            convert_types(arguments, listed, &listed["inputSchema"]);
        }
        serde_json::json!({"name": operation.tool, "arguments": arguments})
    }
}

/// An id that was read from prose may be wanted as a number, and the other way round.
fn convert_types(arguments: &mut Map<String, Value>, listed: &Value, schema: &Value) {
    for (name, value) in arguments {
        let kinds = variants(&listed["inputSchema"], &schema["properties"][name]);
        let allows = |kind: &str| kinds.iter().any(|it| it["type"].to_string().contains(kind));
        let wants_number = allows("integer") || allows("number");
        match value {
            Value::Number(number) if allows("string") && !wants_number => {
                *value = number.to_string().into();
            }
            Value::String(text) if wants_number && !allows("string") => {
                *value = text.parse::<i64>().map_or(value.clone(), Value::from);
            }
            Value::Object(inner) => kinds.iter().for_each(|it| convert_types(inner, listed, it)),
            _ => {}
        }
    }
}
