//! Says what was inferred, so that a user can see a wrong guess.

use crate::adapter::{Form, Handle, Mapping, Operation, Rule, Source, Terminal, Unit};
use crate::server::Target;

pub fn arguments_and_results(
    target: &Target,
    mapping: &Mapping,
    timeout_reads: Option<String>,
) -> Vec<String> {
    let arguments = &mapping.arguments;
    let only_reads = mapping.handle.as_ref().filter(|handle| handle.patiently.is_none());
    let result = only_reads.map_or(&mapping.result, |handle| mapping.result_of(&handle.read));
    let told_later = mapping.handle.iter().flat_map(Handle::operations);
    let mut codes = [result].into_iter().chain(told_later.map(|it| mapping.result_of(it)));
    let codes = codes.find(|result| !result.exit_code.is_empty()).unwrap_or(result);
    let form = match arguments.form {
        Form::Shell => "a line that a shell reads",
        Form::Words if !crate::base::os::IS_POSIX => {
            "a line, in which shellproof uses no shell syntax"
        }
        Form::Words => "a line split into words, with no shell",
        Form::Argv => "an argument list",
        Form::Program => "a program, and a separate list of arguments",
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
        codes.exit_code.first().map_or("not found".into(), |source| format!("in {source}")),
        if codes.zero_is_implied { " (only when not zero)" } else { "" },
    ));
    notes.extend(
        mapping.limits.observed_cap.map(|cap| format!("cap: output is cut above {cap} bytes")),
    );
    notes
}

pub fn traits(mapping: &Mapping) -> Vec<String> {
    let session = mapping.session.as_ref().map(|session| {
        let opened = match Vec::from_iter(
            session.open.iter().map(|it| format!("`{}{}`", it.tool, it.method)),
        ) {
            calls if !calls.is_empty() => format!("opened by {}", calls.join(", then ")),
            _ if mapping.has_one_session() => "one lasting shell".into(),
            _ => "named by the caller".into(),
        };
        let closed = session.close.as_ref().map_or("no tool".into(), |it| format!("`{}`", it.tool));
        format!("session: {opened}, closed by {closed}")
    });
    let terminal = mapping.terminal.map(|terminal| match terminal {
        Terminal::Stream => "terminal: output is compared as rendered".to_owned(),
        Terminal::Screen => "terminal: results show its screen".to_owned(),
    });
    let screened =
        [(mapping.screens.commands, "commands"), (mapping.screens.variables, "variables")];
    let screened: Vec<&str> =
        screened.iter().filter(|(is, _)| *is).map(|(_, what)| *what).collect();
    let policy =
        (!screened.is_empty()).then(|| format!("policy: refuses some {}", screened.join(" and ")));
    [mapping.handle.as_ref().map(handle), session, terminal, policy].into_iter().flatten().collect()
}

fn handle(handle: &Handle) -> String {
    let id = match &handle.id {
        Some(source) => format!("in {source}"),
        None if handle.read.mentions("handle") => "named by the caller".into(),
        None => "the session".into(),
    };
    let asked = handle.at_once.iter().map(|(name, value)| format!(", with `{name}` = {value}"));
    let rule = match handle.reads {
        Rule::New => "what is new",
        Rule::Everything => "everything each time",
        Rule::Cursor => "by a cursor",
    };
    let mut line =
        format!("handle: {id}{}; read `{}` ({rule})", asked.collect::<String>(), handle.read.tool);
    let others: [(&str, Option<&Operation>); 6] = [
        ("stderr", handle.read_stderr.as_ref()),
        ("status", handle.status.as_ref()),
        ("wait", handle.wait.as_ref()),
        ("input", handle.input.as_ref()),
        ("stop", handle.stop.first()),
        ("close", handle.close.as_ref()),
    ];
    line.extend(others.iter().filter_map(|(role, it)| Some(format!(", {role} `{}`", (*it)?.tool))));
    if handle.output_at_end {
        line += "; output comes only at a job's end";
    }
    if handle.untimed {
        line += "; the timeout is declared not to apply to a job";
    }
    if handle.holds_descendants {
        line += "; a job runs on while its descendants do";
    }
    if handle.holds_detached {
        line += ", even detached ones";
    }
    line
}
