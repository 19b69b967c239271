//! Where the probe never ran: what was tried, what came back, and what would help.

use std::path::Path;

use serde_json::Value;
use shellproof_probe::PROBE_NAME;

use super::schema::Field;
use crate::adapter::{Mapping, Outcome, Parts, Request, SetupCall, Variables, plain};
use crate::base::excerpt::excerpt;
use crate::base::regex;

const SHOWN: usize = 3;

pub struct Refusal {
    tried: String,
    said: String,
    is_policy: bool,
}

impl Refusal {
    pub fn of(tool: &Mapping, outcome: &Outcome) -> Self {
        let probe = if tool.arguments.probe_by_name { PROBE_NAME } else { "{probe}" };
        let request =
            Request { argv: vec![probe.into()], line: Some(probe.into()), ..Request::default() };
        let arguments = &tool.params(&request, &Variables::new())["arguments"];
        Self {
            is_policy: outcome.sounds_like_policy,
            ..Self::new(&tool.name, arguments, &outcome.parts)
        }
    }

    pub fn of_opener(call: &SetupCall, reply: &Parts) -> Self {
        Self::new(&call.tool, &call.arguments.clone().into(), reply)
    }

    fn new(tool: &str, arguments: &Value, reply: &Parts) -> Self {
        let said = reply.everything().split_whitespace().collect::<Vec<_>>().join(" ");
        let tried = excerpt(&format!("{tool} {arguments}"), 240);
        Self { tried, said: excerpt(&said, 400), is_policy: false }
    }
}

pub fn never_ran(
    tool: &Mapping,
    refusals: &[Refusal],
    unfilled: Option<&Field>,
    scratch: Option<&Path>,
) -> String {
    let mut message = match unfilled {
        Some(field) => {
            format!("its argument `{}` is required, and has no obvious value", field.name)
        }
        None => "the probe never ran".into(),
    };
    let news = refusals.chunk_by(|a, b| a.said == b.said).map(|same| &same[0]);
    for Refusal { tried, said, .. } in news.take(SHOWN) {
        message += &format!("\ntried {tried}\n  the server said: {said}");
    }
    let first = refusals.first();
    let cannot_find = regex!(
        "(?i)no such file|command not found|: not found|ENOENT|cannot reach the harness|\\b127\\b"
    );
    let id = tool.listing["inputSchema"]["required"].as_array().into_iter().flatten();
    let id = id.filter_map(Value::as_str).find(|name| regex!("(?i)id$|session").is_match(name));
    let hint = match (unfilled, id.filter(|id| !tool.constants.contains_key(*id))) {
        (Some(field), _) if !field.takes_an_id() => give_a_value(field),
        _ if first.is_some_and(|it| it.said.contains("offers no client features")) => {
            "the server asks its client for a model or for approval; turn that off in its settings"
                .into()
        }
        _ if first.is_some_and(|it| it.is_policy) => format!(
            "allow the probe in the server's settings: {{probe}} in --env or the server's arguments \
             stands for its path and {{dir}} for its folder, and its name is {PROBE_NAME}; for \
             example --env ALLOW_COMMANDS={{probe}}"
        ),
        _ if first.is_some_and(|it| cannot_find.is_match(&it.said)) => format!(
            "commands must be able to reach the probe in {}; if they run in a container or on \
             another machine, share a folder at the same path and give it as --scratch-dir",
            scratch.unwrap_or(Path::new("the scratch folder")).display()
        ),
        (Some(field), _) => make_an_id(tool, field.name),
        (None, Some(id)) => make_an_id(tool, id),
        (None, None) => "if an argument is missing or wrong, set it with --arg KEY=VALUE; if a \
                         request must come first, put it in an adapter:\n  \
                         setup: [{tool: NAME, arguments: {}}]\n  \
                         setup: [{method: NAME, params: {}}]"
            .into(),
    };
    format!("{message}\nhint: {hint}")
}

fn give_a_value(field: &Field) -> String {
    let name = field.name;
    let options: Vec<String> = field.options().into_iter().map(plain).collect();
    let value = if field.allows("array") { r#"'["VALUE"]'"# } else { "VALUE" };
    let among = if options.is_empty() {
        String::new()
    } else {
        format!(", where VALUE is one of: {}", excerpt(&options.join(", "), 400))
    };
    format!("give it with --arg {name}={value}{among}")
}

fn make_an_id(tool: &Mapping, field: &str) -> String {
    let others = tool.siblings.iter().filter(|other| other["name"] != tool.name);
    let makes_it = |other: &&Value| {
        let takes_it = other["inputSchema"]["properties"].get(field).is_some();
        let about = format!("{} {}", other["description"], other["outputSchema"]);
        let opens = regex!("(?i)open|create|start|new|init|connect|spawn");
        !takes_it && (about.contains(field) || opens.is_match(&other["name"].to_string()))
    };
    let mut makers: Vec<&Value> = others.filter(makes_it).collect();
    makers.sort_by_key(|other| !other.to_string().contains(field));
    let maker = makers.first().map_or(&Value::Null, |maker| maker);
    let name = excerpt(maker["name"].as_str().unwrap_or("NAME"), 80);
    let required = maker["inputSchema"]["required"].as_array().into_iter().flatten();
    let arguments: Vec<String> =
        required.take(12).map(|it| format!("{}: VALUE", plain(it))).collect();
    format!(
        "give it with --arg {field}=VALUE, or have another call make it, in an adapter:\n  \
         setup: [{{tool: {name}, arguments: {{{}}}, save: {{id: \"json:/{field}\"}}}}]\n  \
         tools: [{{constants: {{{field}: \"{{id}}\"}}}}]",
        excerpt(&arguments.join(", "), 400)
    )
}
