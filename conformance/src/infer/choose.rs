//! Picks the tools that run commands. A wrong guess would call a tool with unknown effects, so
//! doubt counts against a tool.

use serde_json::Value;

use super::fields;
use super::schema::{self, Fields, words_of};
use super::toolbox::{Action, INPUT, OPEN, SHELLS, Toolbox};
use crate::adapter::arguments_schema;
use crate::base::regex;

const RUNNING: &[&str] = &[
    "exec",
    "execute",
    "run",
    "shell",
    "bash",
    "sh",
    "zsh",
    "command",
    "commands",
    "cmd",
    "terminal",
    "spawn",
    "cli",
    "subprocess",
];
const NEUTRAL: &[&str] = &[
    "a",
    "local",
    "host",
    "system",
    "server",
    "os",
    "process",
    "program",
    "script",
    "sync",
    "tool",
    "mcp",
    "line",
    "in",
    "safe",
    "secure",
    "linux",
    "unix",
    "foreground",
    "once",
    "session",
    "persistent",
];
/// Tools about commands that do not run one to its end.
const OTHER_JOBS: &[&str] = &[
    "background",
    "bg",
    "async",
    "detached",
    "start",
    "schedule",
    "queue",
    "kill",
    "stop",
    "cancel",
    "list",
    "get",
    "read",
    "write",
    "send",
    "add",
    "remove",
    "delete",
    "update",
    "set",
    "save",
    "allow",
    "approve",
    "deny",
    "block",
    "whitelist",
    "check",
    "validate",
    "explain",
    "analyze",
    "parse",
    "search",
    "history",
    "suggest",
    "generate",
    "register",
    "create",
    "help",
    "which",
    "preview",
    "dry",
    "ssh",
    "remote",
    "sql",
    "query",
];

/// The best first: a tool that runs a command, then one that starts it, then one that types it.
pub fn command_runners(listing: &[Value]) -> Vec<&Value> {
    let rank = |tool: &Value| match score(tool) {
        Some(score) => Some((3, score)),
        // One that can do without a command is there to open a shell.
        None if starts_jobs(tool, listing) => {
            Some((if needs_its_command(tool) { 2 } else { 0 }, 0))
        }
        None => types_commands(tool, listing).then_some((1, 0)),
    };
    let mut ranked: Vec<_> = listing.iter().filter_map(|tool| Some((rank(tool)?, tool))).collect();
    // By name among equals, since some servers list their tools in a new order each time.
    ranked.sort_by_key(|(rank, tool)| {
        (std::cmp::Reverse(*rank), tool["name"].as_str().map(|it| (it.len(), it)))
    });
    ranked.into_iter().map(|(_, tool)| tool).collect()
}

/// What a tool is for stands in its first sentence; the rest may mention anything.
fn summary(tool: &Value) -> &str {
    let description = tool["description"].as_str().unwrap_or_default();
    regex!(r"[.!]\s|\n\s*\n").split(description.trim()).next().unwrap_or_default()
}

fn is_about_something_else(summary: &str) -> bool {
    let names_another_thing = regex!(concat!(
        r"(?i)\b(sql|redis|database|mongo\w*|minecraft|rcon|gdb|lldb|debugger|n?vim",
        r"|emacs|editor|vs ?code|browser|slack|discord|javascript|python|lua|router",
        r"|switch|device|robot|drone|printer|remote|ssh)\b",
    ))
    .is_match(summary);
    let names_a_shell =
        regex!(r"(?i)\bshell command|\bterminal (process|session)|\b(local|sh|bash|zsh)\b");
    let is_remote = regex!(r"(?i)\b(remote|over ssh|via ssh)\b").is_match(summary)
        && !regex!(r"(?i)\blocal").is_match(summary);
    (names_another_thing && !names_a_shell.is_match(summary)) || is_remote
}

/// It takes a command and says that it starts one, and another call can read what that writes.
fn starts_jobs(tool: &Value, listing: &[Value]) -> bool {
    const STARTING: &str =
        "start spawn launch run exec execute create open new background bg async";
    let Some(arguments) = fields::from_schema(tool) else { return false };
    let name = words_of(tool["name"].as_str().unwrap_or_default());
    let fields = Fields::of(tool, arguments.inside.as_deref());
    let can_start = schema::any_of(&name, STARTING)
        || fields.0.iter().any(|field| field.dispatches() && field.option(STARTING).is_some());
    let about = format!("{} {}", name.join(" "), summary(tool));
    can_start
        && plainly_takes_a_command(&arguments.command)
        && regex!(r"(?i)\b(process|command|shell|terminal|pty|job|program|bash)").is_match(&about)
        && !schema::any_of(&name, "docker container git kubectl schedule cron add register save")
        && !is_about_something_else(summary(tool))
        && Toolbox::beside(tool, listing).readers().iter().any(|it| it.ids().next().is_some())
}

fn needs_its_command(tool: &Value) -> bool {
    let Some(arguments) = fields::from_schema(tool) else { return false };
    let fields = Fields::of(tool, arguments.inside.as_deref());
    fields.named(&arguments.command).is_some_and(|field| field.is_required)
}

/// It sends text to a session, which another tool opens and calls a shell or a terminal.
fn types_commands(tool: &Value, listing: &[Value]) -> bool {
    let name = words_of(tool["name"].as_str().unwrap_or_default());
    let opens_a_shell = |opener: &Action| {
        let about = format!("{} {}", opener.words.join(" "), summary(opener.listed));
        opener.says(SHELLS)
            && regex!(r"(?i)\b(shell|terminal|pty|tmux|bash)\b").is_match(&about)
            && !is_about_something_else(summary(opener.listed))
    };
    schema::any_of(&name, INPUT)
        && !schema::any_of(&name, "file files message")
        && fields::for_typing(tool).is_some()
        && Fields::of(tool, None).0.iter().any(|field| field.takes_an_id())
        // Last, since it reads the whole list.
        && Toolbox::beside(tool, listing).with(OPEN).into_iter().any(opens_a_shell)
}

/// `input`, `code` and `script` take commands only where a shell is named.
fn plainly_takes_a_command(field: &str) -> bool {
    regex!("(?i)command|cmd|argv|program|executable").is_match(field)
}

fn score(tool: &Value) -> Option<u32> {
    let arguments = fields::from_schema(tool)?;
    let words = words_of(tool["name"].as_str()?);
    let any_of = |list: &[&str]| words.iter().any(|word| list.contains(&word.as_str()));
    let field =
        &arguments_schema(tool, arguments.inside.as_deref())["properties"][&arguments.command];
    let field = field["description"].as_str().unwrap_or_default();
    let summary = summary(tool);
    let about = format!("{summary}. {field}");

    let says_shell = regex!(concat!(
        r"(?i)\b(shell|bash|zsh|terminal|system|cli|os|unix|linux)[ -](command|script)",
        r"|command[ -]line",
        r"|\b(in|through|via|with|using|without) (a |an |the )?(\w+ )?(shell|bash",
        r"|terminal|subprocess)|\b(executable|argv|subprocess)\b|\bsh -c",
    ))
    .is_match(&about);
    let says_runs = regex!(r"(?i)\b(run|runs|running|execut\w+|spawns?|invokes?|launch\w*)\b")
        .is_match(summary);
    let says_plain_command = regex!(concat!(
        r"(?i)\b(runs?|executes?|spawns?) (an? |the |any |one )?((given|single|allowed",
        r"|local|external|arbitrary) )?(command|program|process)(e?s)?\b",
    ))
    .is_match(summary);

    let is_dialect = fields::dialect_of(tool).is_some();
    let plainly_named = any_of(RUNNING)
        && words.iter().all(|word| RUNNING.contains(&&**word) || NEUTRAL.contains(&&**word));
    let names_a_shell = any_of(&["shell", "bash", "sh", "zsh", "terminal"]);
    let plain_field = plainly_takes_a_command(&arguments.command);
    let qualified_command =
        regex!(r"\b[A-Z][A-Za-z]+ commands?\b").find_iter(summary).any(|found| found.start() > 0);
    let looks_right = if plainly_named {
        says_shell || names_a_shell || (plain_field && !qualified_command)
    } else {
        (says_shell && says_runs)
            || (plain_field && says_plain_command && !any_of(&["docker", "git", "kubectl"]))
    };
    let ruled_out = any_of(OTHER_JOBS) || is_about_something_else(summary);
    // Nezha's tool does speak of remote machines, and only it has that exact set of arguments.
    let is_certain = is_dialect && arguments.args.is_some() && !any_of(OTHER_JOBS);
    let is_likely = !ruled_out && (looks_right || (is_dialect && !qualified_command));
    (is_certain || is_likely).then(|| {
        let points = [
            (is_dialect, 8),
            (plainly_named, 4),
            (arguments.timeout.is_some(), 2),
            (says_shell, 1),
        ];
        points.iter().filter(|(holds, _)| *holds).map(|(_, points)| points).sum()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_runner(name: &str, field: &str, description: &str) -> bool {
        let schema = json!({"type": "object", "properties": {field: {"type": "string"}}});
        score(&json!({"name": name, "description": description, "inputSchema": schema})).is_some()
    }

    #[test]
    fn command_runners_are_recognised() {
        assert!(is_runner("run_command", "command", "Run a command on this linux machine"));
        assert!(is_runner(
            "exec",
            "input",
            "Execute a command using the given shell (sh/bash/python)"
        ));
        assert!(is_runner("Bash", "command", ""));
        assert!(is_runner(
            "executeCommand",
            "cmd",
            "Execute Shell commands. Use python for maths."
        ));
        assert!(is_runner("exec", "input", "Run a one-off shell command"));
        assert!(is_runner("acme_do", "commandLine", "Runs a shell command and returns its output"));
    }

    #[test]
    fn other_tools_are_left_alone() {
        assert!(!is_runner("execute_command", "command", "Execute a Redis command"));
        assert!(!is_runner("run_command", "command", "Send a Kasa command to the plug"));
        assert!(!is_runner("execute", "input", "Executes a trade"));
        assert!(!is_runner("run_background", "command", "Start a shell command in the background"));
        assert!(!is_runner("add_to_whitelist", "command", "Allow a shell command to run"));
        assert!(!is_runner("run_script", "script", "Run JavaScript in the page"));
        assert!(!is_runner("exec", "command", "Run a shell command on the remote host over SSH"));
        assert!(!is_runner("run_query", "query", "Run a query"));
        assert!(!is_runner("launch_missile", "command", "The command to give"));
    }
}
