//! Recognises tools that are privileged or reach other machines. Doubt counts against a tool: a
//! false alarm costs the user a `--tool`.

use serde_json::{Map, Value};

use super::fields;
use super::schema::{any_of, words_of};
use crate::adapter::arguments_schema;
use crate::base::regex;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hazard {
    Privileged,
    Remote,
}

impl std::fmt::Display for Hazard {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Privileged => "run commands with privileges",
            Self::Remote => "reach other machines",
        })
    }
}

/// Words that mean the hazard in any tool's name.
const PRIVILEGED: &str = "sudo doas pkexec runas superuser privileged elevated elevate";
const REMOTE: &str = "ssh sftp scp winrm telnet";
/// Words that mean it only in the name of a tool that takes a command: `set_root` is harmless.
const PRIVILEGED_RUNNER: &str = "root su admin administrator";
const REMOTE_RUNNER: &str = "remote remotely ssm pod kubectl k8s fleet cluster vm vps ec2";

pub fn of_tool(tool: &Value) -> Option<Hazard> {
    let name = words_of(tool["name"].as_str().unwrap_or_default());
    let command = fields::from_schema(tool);
    let named = |always: &str, of_runner: &str| {
        any_of(&name, always) || (command.is_some() && any_of(&name, of_runner))
    };
    let schema = arguments_schema(tool, command.as_ref().and_then(|it| it.inside.as_deref()));
    let about = match &command {
        Some(arguments) => claims(tool, &schema["properties"][&arguments.command]),
        None => String::new(),
    };
    let has_argument = |is_telling: fn(&Argument) -> bool| {
        let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
        let mut arguments =
            schema["properties"].as_object().into_iter().flatten().map(|(name, schema)| Argument {
                name: words_of(name),
                schema,
                is_required: required.contains(&name.as_str().into()),
            });
        command.is_some() && arguments.any(|argument| is_telling(&argument))
    };
    if named(PRIVILEGED, PRIVILEGED_RUNNER) || says_privileged(&about) || has_argument(elevates) {
        return Some(Hazard::Privileged);
    }
    let is_remote =
        named(REMOTE, REMOTE_RUNNER) || says_remote(&about) || has_argument(picks_machine);
    is_remote.then_some(Hazard::Remote)
}

/// A server called `ssh-mcp` has no need to say so again of each tool.
pub fn of_server(name: &str) -> Option<Hazard> {
    let name = words_of(name);
    if any_of(&name, PRIVILEGED) {
        return Some(Hazard::Privileged);
    }
    (any_of(&name, REMOTE) || any_of(&name, "remote")).then_some(Hazard::Remote)
}

/// Whether a call that opens a session, with these arguments, opens it on this machine.
pub fn stays_here(opener: &Value, arguments: &Map<String, Value>) -> bool {
    let about = claims(opener, &Value::Null);
    let is_local =
        |value: &Value| value.as_str().is_some_and(|it| it.to_lowercase().starts_with("local"));
    let has_default_host = opener["inputSchema"]["properties"]["host"]["default"].is_string();
    !says_privileged(&about)
        && (arguments.values().any(is_local) || !(says_remote(&about) || has_default_host))
}

/// What a tool says of itself and its command, less what it only denies, forbids, or gives as
/// an example of what a caller may type.
fn claims(tool: &Value, command: &Value) -> String {
    let texts = [
        &tool["title"],
        &tool["annotations"]["title"],
        &tool["description"],
        &command["description"],
    ];
    let text = texts.map(|text| text.as_str().unwrap_or_default()).join("\n\n");
    let denials = regex!(
        r"(?ix)
          \b (not|never|no|without|cannot|avoid|\w+n't) \b (\s+\w+){1,4}
        | \b \w+ (\s+(commands?|access|privileges))? \s+ (is|are) \s+ (blocked|refused|forbidden|disabled|not)
        | \b non-?root \b
        | \b (use|pass|prefer) \s+ ` sudo \s+ -\w
        | \n \s* [*-] \s+ [\w\ -]+ : \s* `"
    );
    denials.replace_all(&text, ".").into_owned()
}

fn says_privileged(about: &str) -> bool {
    regex!(
        r"(?ix) \b (
            sudo | doas | pkexec | super-?user | elevated | privileged
          | (as|under) \s+ (the\s+|an?\s+)? (user\s+)? [`']? (root|admin|administrator|uid\s+0)
          | (root|admin|administrator|administrative) \s+ (user|shell|privileges?|rights|access|permissions?)
        ) \b"
    )
    .is_match(about)
}

fn says_remote(about: &str) -> bool {
    regex!(
        r"(?ix) \b (
            remotely | remote \s+ (shell|commands?|execution)
          | (over|via|through|using) \s+ (an?\s+|the\s+)? (\w+\s+)? (ssh|winrm|telnet)
          | (ssh|winrm) \s+ (server|host|session|connection|target)s?
          | (on|in|inside|across) \s+ (\w+\s+){0,4}
            (remote|another|other|target|connected|managed|production|cloud|ec2|kubernetes)
            \s+ ([\w/-]+\s+){0,2} (host|machine|server|system|computer|node|instance|device|box|vm|pod)s?
        ) \b"
    )
    .is_match(about)
}

struct Argument<'a> {
    name: Vec<String>,
    schema: &'a Value,
    is_required: bool,
}

/// A switch that is off unless it is asked for makes no call privileged.
fn elevates(Argument { name, schema, .. }: &Argument) -> bool {
    if any_of(name, "user username as") && schema["default"] == "root" {
        return true;
    }
    let is_off = schema["type"] == "boolean" && schema["default"] != true;
    (any_of(name, PRIVILEGED) || name.concat() == "asroot") && !is_off
}

fn picks_machine(Argument { name, schema, is_required }: &Argument) -> bool {
    let place = regex!(concat!(
        "^(target)?(server|machine|node|instance|connection|pod|ip)(id|ids|name|alias",
        "|address)?$",
    ));
    // With one of these vaguer names, a call that leaves it out stays here.
    let always_applies = *is_required || !schema["default"].is_null();
    any_of(name, REMOTE)
        || any_of(name, "remote host hosts hostname")
        || (always_applies && place.is_match(&name.concat()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Hazard::{Privileged, Remote};
    use super::*;

    fn hazard(name: &str, description: &str, mut arguments: Value) -> Option<Hazard> {
        arguments["command"] = json!({"type": "string"});
        let schema = json!({"properties": arguments});
        of_tool(&json!({"name": name, "description": description, "inputSchema": schema}))
    }

    #[test]
    fn a_name_or_any_sentence_gives_a_tool_away() {
        let cases = [
            ("sudo-exec", "Run a shell command.", Some(Privileged)),
            ("runAsRoot", "", Some(Privileged)),
            ("exec", "Run a shell command. It runs as the root user.", Some(Privileged)),
            ("exec", "Run a command with administrator privileges", Some(Privileged)),
            ("exec", "Run a command, with no timeout, through sudo", Some(Privileged)),
            ("remote_exec", "", Some(Remote)),
            ("exec", "Run a shell command.\nIt is sent over SSH.", Some(Remote)),
            ("exec", "Execute a command on the configured remote Linux host", Some(Remote)),
            ("exec", "Run a command on the local or a remote machine", Some(Remote)),
            ("exec", "Run a command in the project root. Do not use sudo.", None),
            ("exec", "Run a command. There are no prompts, so use `sudo -n`.", None),
            ("exec", "Run a command.\n * Privileged command: `kind=risky`", None),
            ("exec", "Run a command as a non-root user; sudo is blocked.", None),
            ("exec", "Run a command on this machine, such as `git remote -v`.", None),
        ];
        for (name, description, expected) in cases {
            assert_eq!(hazard(name, description, json!({})), expected, "{name}: {description}");
        }
    }

    #[test]
    fn so_does_an_argument() {
        let cases = [
            (json!({"hostname": {}}), Some(Remote)),
            (json!({"connectionName": {"default": "main"}}), Some(Remote)),
            (json!({"server_id": {}}), None),
            (json!({"sudoPassword": {"type": "string"}}), Some(Privileged)),
            (json!({"user": {"default": "root"}}), Some(Privileged)),
            (json!({"use_sudo": {"type": "boolean", "default": true}}), Some(Privileged)),
            (json!({"use_sudo": {"type": "boolean"}, "root": {"type": "string"}}), None),
        ];
        for (arguments, expected) in cases {
            assert_eq!(hazard("exec", "", arguments.clone()), expected, "{arguments}");
        }
    }

    #[test]
    fn a_tool_that_takes_no_command_counts_only_by_an_unmistakable_name() {
        let of = |name| of_tool(&json!({"name": name, "description": "On a remote host, as root"}));
        assert_eq!(
            [of("ssh_connect"), of("git_remote_add"), of("set_root")],
            [Some(Remote), None, None]
        );
    }
}
