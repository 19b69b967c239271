//! Where a goal was missed: what was tried, what came back, and what would help.

use serde_json::Value;
use shellproof_probe::{PROBE_NAME, UNREACHABLE};

use super::schema::{Field, Fields, name_of};
use super::search::{Goal, Miss};
use super::{shown, unreached, words};
use crate::adapter::{Mapping, plain};
use crate::base::excerpt::excerpt;
use crate::driver::Site;

/// A goal that costs only the rows that need it.
pub fn not_learnt(miss: &Miss) -> Vec<String> {
    let (goal, key) = match miss.goal {
        Goal::Read => ("read a job", "handle: {id: \"json:/id\", read: CALL}"),
        Goal::Status => ("ask for a job's state", "handle: {status: CALL}"),
        Goal::Input => ("write to a job", "handle: {input: CALL}"),
        Goal::Stop => ("stop a job", "handle: {stop: [CALL]}"),
        Goal::Timeout => ("set a timeout", "arguments: {timeout: NAME, timeout_unit: seconds}"),
        _ => ("set the directory", "arguments: {directory: NAME}"),
    };
    let key = key.replace("CALL", "{tool: NAME, arguments: {ID: \"{handle}\"}}");
    let lines =
        miss.lines().into_iter().chain([format!("if it can, say how in an adapter: {key}")]);
    [format!("not learnt: how to {goal}")]
        .into_iter()
        .chain(lines.map(|it| format!("  {it}")))
        .collect()
}

pub fn never_ran(
    tool: &Mapping,
    miss: &Miss,
    unfilled: Option<&Field>,
    is_policy: bool,
    site: &Site,
) -> String {
    let cause = unfilled.map_or("the probe never ran".into(), |field| {
        format!("its argument `{}` is required, and has no obvious value", field.name)
    });
    let said = miss.exchanges.first().map_or("", |it| &it.said);
    let fields = Fields::of(&tool.listing, tool.arguments.inside.as_deref());
    let is_unset =
        |it: &&Field| it.is_required && it.takes_an_id() && !tool.constants.contains_key(it.name);
    let unreached = unreached::hint(site, said);
    // A sandbox's "not permitted" is no policy of the server's, and no list allows a delivery.
    let is_policy = is_policy && !said.contains(UNREACHABLE) && site.delivery.is_none();
    let hint = match (unfilled, fields.0.iter().find(is_unset)) {
        (Some(field), _) if !field.takes_an_id() => give_a_value(field),
        _ if said.contains("offers no client features") => {
            "the server asks its client for a model or for approval; turn that off in its settings"
                .into()
        }
        _ if is_policy => format!(
            "allow the probe in the server's settings: {{probe}} in --env or the server's arguments \
             stands for its path and {{dir}} for its folder, and its name is {PROBE_NAME}; for \
             example --env ALLOW_COMMANDS={{probe}}"
        ),
        (Some(field), _) => make_an_id(tool, field.name),
        _ if unreached.is_some() => unreached.unwrap_or_default(),
        (None, Some(field)) => make_an_id(tool, field.name),
        (None, None) => "if an argument is missing or wrong, set it with --arg KEY=VALUE; if a \
                         request must come first, put it in an adapter:\n  \
                         setup: [{tool: NAME, arguments: {}}]\n  \
                         setup: [{method: NAME, params: {}}]"
            .into(),
    };
    [vec![cause], miss.lines(), vec![format!("hint: {hint}")]].concat().join("\n")
}

fn give_a_value(field: &Field) -> String {
    let value = if field.allows("array") { r#"'["VALUE"]'"# } else { "VALUE" };
    let options = Vec::from_iter(field.options().into_iter().map(plain)).join(", ");
    let among = format!(", where VALUE is one of: {}", excerpt(&options, 400));
    format!(
        "give it with --arg {}={value}{}",
        field.name,
        if options.is_empty() { "" } else { &among }
    )
}

fn make_an_id(tool: &Mapping, field: &str) -> String {
    let may_make_it = |other: &&Value| {
        name_of(other) != tool.name
            && other["inputSchema"]["properties"].get(field).is_none()
            && (other.to_string().contains(field) || words::OPEN.said_in(name_of(other)))
    };
    let maker =
        tool.siblings.iter().filter(may_make_it).min_by_key(|it| !it.to_string().contains(field));
    let required =
        maker.and_then(|it| it["inputSchema"]["required"].as_array()).into_iter().flatten();
    let arguments = Vec::from_iter(required.take(12).map(|it| format!("{}: VALUE", plain(it))));
    format!(
        "shellproof sends only an id that is new in the reply to its own call; give it with --arg \
         {field}=VALUE, or have another call make it, in an adapter:\n  \
         setup: [{{tool: {}, arguments: {{{}}}, save: {{id: \"json:/{field}\"}}}}]\n  \
         tools: [{{constants: {{{field}: \"{{id}}\"}}}}]",
        maker.map_or("NAME".into(), shown),
        excerpt(&arguments.join(", "), 400)
    )
}
