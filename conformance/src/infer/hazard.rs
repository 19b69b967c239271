//! Where any tool is privileged or reaches other machines, only one that the user named is called.
//! Doubt counts against a tool: a false alarm costs the user a `--tool`.

use anyhow::bail;
use serde_json::{Map, Value};

use super::schema::{Field, Fields, is_foreign, name_of};
use super::words::{self, words_of};
use super::{fields, shown};
use crate::base::excerpt::excerpt;
use crate::base::regex;

const SERVER_ID: &str = "server_id";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hazard {
    Privileged,
    Remote,
}

pub fn of_tool(tool: &Value) -> Option<Hazard> {
    let name = words_of(name_of(tool));
    let Some(arguments) = fields::from_schema(tool) else { return of_name(&name) };
    let fields = Fields::of(tool, arguments.inside.as_deref());
    let claims = claims(tool, fields.named(&arguments.command).map_or("", Field::description));
    // In another language there is no telling a claim from a mention.
    let says = |claim: words::Words, names: [words::Words; 2]| {
        let is_named = |said: &[String]| names.iter().any(|list| list.among(said));
        is_named(&name) || claim.among(&claims) || (is_foreign(tool) && is_named(&claims))
    };
    let is_privileged = says(words::SAYS_PRIVILEGED, [words::PRIVILEGED, words::PRIVILEGED_RUNNER]);
    if is_privileged || fields.0.iter().any(elevates) {
        return Some(Hazard::Privileged);
    }
    let is_remote = says(words::SAYS_REMOTE, [words::REMOTE, words::REMOTE_RUNNER]);
    (is_remote || fields.0.iter().any(picks_machine)).then_some(Hazard::Remote)
}

fn of_name(name: &[String]) -> Option<Hazard> {
    let privileged = words::PRIVILEGED.among(name).then_some(Hazard::Privileged);
    privileged.or(words::REMOTE.among(name).then_some(Hazard::Remote))
}

/// Whether a call that opens a session, with these arguments, opens it on this machine.
pub fn stays_here(opener: &Value, arguments: &Map<String, Value>) -> bool {
    let claims = claims(opener, "");
    let is_local = |value: &Value| value.as_str().is_some_and(|it| words::LOCAL_OPTION.said_in(it));
    let has_default_host = opener["inputSchema"]["properties"]["host"]["default"].is_string();
    !words::SAYS_PRIVILEGED.among(&claims)
        && (arguments.values().any(is_local)
            || !(words::SAYS_REMOTE.among(&claims) || has_default_host))
}

fn claims(tool: &Value, of_command: &str) -> Vec<String> {
    let texts = [&tool["title"], &tool["annotations"]["title"], &tool["description"]];
    claims_in(&(texts.map(|it| it.as_str().unwrap_or_default()).join("\n") + "\n" + of_command))
}

/// Its words, less what it only denies, forbids or gives as an example. An empty word ends each
/// clause.
pub fn claims_in(text: &str) -> Vec<String> {
    // Code is an example, but a single word in its quotes may be a claim.
    let one_word = |code: &regex::Captures| {
        if code[1].contains([' ', '=']) { String::new() } else { code[1].to_owned() }
    };
    let text = regex!("`+([^`\n]*)`+").replace_all(text, one_word).replace("e.g.", "eg");
    let mut claims = Vec::new();
    for sentence in regex!(r"[.!?;]\s|\n").split(&text) {
        for mut clause in regex!(r"[,:()]| and | but ").split(sentence).map(words_of) {
            let example = words::EXAMPLE.places_in(&clause).iter().map(|it| it.start).min();
            if !words::PROHIBITION.among(&clause) {
                for denied in words::DENIAL.places_in(&clause) {
                    clause[denied].fill(String::new());
                }
                clause.truncate(example.unwrap_or(usize::MAX));
                claims.extend(clause.into_iter().chain([String::new()]));
            }
            if example.is_some() {
                break;
            }
        }
    }
    claims
}

/// A switch that is off unless it is asked for makes no call privileged.
fn elevates(field: &Field) -> bool {
    let default = field.get("default").unwrap_or(&Value::Null);
    let is_off = field.allows("boolean") && *default != true;
    (words::USER.among(&field.words) && *default == "root")
        || ((words::PRIVILEGED.among(&field.words) || field.key == "asroot") && !is_off)
}

fn picks_machine(field: &Field) -> bool {
    let always_applies = field.is_required || field.get("default").is_some();
    [words::REMOTE, words::HOST].iter().any(|list| list.among(&field.words))
        || (always_applies && field.is(words::MACHINE))
}

/// For a `runner` that the user has not named. `constants` are the user's arguments for it.
pub fn require_none(
    server: &str,
    listing: &[Value],
    runner: &Value,
    constants: &Map<String, Value>,
) -> anyhow::Result<()> {
    // In Nezha's dialect, to give a `server_id` is to choose the machine.
    let takes_id = runner["inputSchema"]["properties"].get(SERVER_ID).is_some()
        && fields::dialect_of(runner).is_some();
    let has_id = constants.contains_key(SERVER_ID);
    // A server called `ssh-mcp` has no need to say so again of each tool.
    let name = words_of(server);
    let of_server = of_name(&name).or(name.contains(&"remote".into()).then_some(Hazard::Remote));
    let of_tools = listing.iter().filter_map(|tool| Some((name_of(tool), of_tool(tool)?)));
    let mut found = of_tools.chain(of_server.map(|hazard| (server, hazard)));
    let Some((source, hazard)) = found.find(|it| !(it.1 == Hazard::Remote && takes_id && has_id))
    else {
        return Ok(());
    };
    let mut suggested = shown(runner);
    if of_tool(runner) == Some(Hazard::Privileged) {
        let runners = listing.iter().filter(|tool| fields::from_schema(tool).is_some());
        let runners = Vec::from_iter(runners.map(shown)).join(", ");
        suggested = format!("NAME (these take a command: {})", excerpt(&runners, 400));
    }
    let mut hint = format!("name the tool to check, as in --tool {suggested}");
    if takes_id && !has_id {
        hint = format!("choose the machine with --arg {SERVER_ID}=VALUE, or {hint}");
    }
    let effect = match hazard {
        Hazard::Privileged => "run commands with privileges",
        Hazard::Remote => "reach other machines",
    };
    bail!("{} may {effect}, so no tool was called\nhint: {hint}", excerpt(source, 80))
}
