//! Says what was inferred, so that a user can see a wrong guess.

use super::calibrate::Origin;
use crate::adapter::{Form, Mapping, Source, Unit};
use crate::server::Target;

pub fn mapping(target: &Target, mapping: &Mapping, origin: &Origin) -> Vec<String> {
    let timeout_reads = match origin {
        Origin::Adapter => return vec!["as the adapter describes it".into()],
        Origin::Dialect(name) => return vec![format!("the {name} dialect")],
        Origin::Inferred { timeout_reads } => timeout_reads,
    };
    let arguments = &mapping.arguments;
    let result = &mapping.result;
    let form = match arguments.form {
        Form::Shell => "a line that a shell reads",
        Form::Words => "a line split into words, with no shell",
        Form::Argv => "an argument list",
        Form::Program => "a program, with its arguments apart",
    };
    let mut notes = vec![format!("command: `{}`, {form}", arguments.command)];
    let mut timeout = match (&arguments.timeout, arguments.timeout_unit) {
        (Some(field), Some(Unit::Duration)) => format!("`{field}`, a duration string"),
        (Some(field), Some(Unit::Milliseconds)) => format!("`{field}`, in milliseconds"),
        (Some(field), Some(Unit::Minutes)) => format!("`{field}`, in minutes"),
        (Some(field), _) => format!("`{field}`, in seconds"),
        (None, _) if target.can_set("timeout") => "set at launch".into(),
        (None, _) => "no argument; if it is set at launch, pass {timeout} there".into(),
    };
    timeout.extend(timeout_reads.iter().map(|words| format!("; reported as {words:?}")));
    notes.push(format!("timeout: {timeout}"));
    let roles = [
        ("directory", &arguments.directory),
        ("env", &arguments.env),
        ("stdin", &arguments.stdin),
        ("cap", &arguments.cap),
    ];
    let roles =
        roles.iter().filter_map(|(role, field)| Some(format!("{role} `{}`", field.as_ref()?)));
    let others: Vec<String> = roles
        .chain(mapping.constants.iter().map(|(name, value)| format!("`{name}` = {value}")))
        .collect();
    notes.extend((!others.is_empty()).then(|| format!("other arguments: {}", others.join(", "))));
    let place =
        |source: Option<&Source>, default: &str| source.map_or(default.into(), Source::to_string);
    notes.push(format!(
        "result: stdout in {}, stderr in {}, exit code {}{}",
        place(result.stdout.as_ref(), "the text"),
        place(result.stderr.as_ref(), "the text"),
        result.exit_code.first().map_or("not found".into(), |source| format!("in {source}")),
        if result.zero_is_implied { " (only when not zero)" } else { "" },
    ));
    notes.extend(
        mapping.limits.observed_cap.map(|cap| format!("cap: output is cut above {cap} bytes")),
    );
    notes
}
