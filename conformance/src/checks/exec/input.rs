//! What a command is given arrives: its arguments, its syntax and its input.

use proptest::prop_oneof;
use proptest::sample::select;

use crate::adapter::Form;
use crate::checks::prelude::*;
use crate::probe::Digest;
use crate::probe::pattern::Pattern;
use crate::wire::Transport;
use crate::witness::Seen;

pub const ROWS: &[Row] = &[
    ARGUMENTS_VERBATIM,
    SHELL_SYNTAX,
    STDIN_DELIVERED,
    STDIN_LARGE,
    STDIN_ABSENT,
    STDIN_NOT_PROTOCOL,
];

const ARGUMENTS_VERBATIM: Row = Row {
    id: "exec/arguments-verbatim",
    level: Must,
    tags: &[Property],
    requirement: "Argv tools: every argument arrives as sent, with no shell reading it.",
    why: "A caller chooses an argument list so that a file name cannot become code.",
    fix: "Pass the list to the spawn call as it is; never join it into a line.",
    check: arguments_verbatim,
};

fn arguments_verbatim(lab: &mut Lab) -> Checked {
    lab.needs_argv()?;
    // A flawed server hands these to a shell, so none of them may do harm there.
    const AWKWARD: &[&str] = &[
        "",
        "zq a",
        " zq ",
        "$HOME",
        "/*",
        "~",
        "'",
        "\"",
        "\\",
        "$(true)",
        "`true`",
        "zq;zq",
        "zq|zq",
        "#zq",
        "-zq",
        "--zq=1",
        "zq\nzq",
        "é€😀",
        "%s",
        "{a,b}",
    ];
    let argument = prop_oneof!["zq[a-z0-9]{1,6}", select(AWKWARD).prop_map(String::from)];
    let edges = AWKWARD.iter().map(|word| vec![word.to_string()]);
    lab.for_all(vec(argument, 0..5), edges, |lab, args| {
        let (_, leader) = lab.observe_or_fail(Call::new([]).args(args.clone()))?;
        require(
            leader.facts.args == *args,
            format!("{args:?}"),
            quote(&format!("{:?}", leader.facts.args)),
        )
    })
}

const SHELL_SYNTAX: Row = Row {
    id: "exec/shell-syntax",
    level: Must,
    tags: &[],
    requirement: "Shell tools: pipes, redirects, quoting and here-documents work as in `sh -c`.",
    why: "Models write pipelines and here-documents without a second thought.",
    fix: "Give the whole line to `sh -c`, unchanged.",
    check: shell_syntax,
};

fn shell_syntax(lab: &mut Lab) -> Checked {
    if lab.tool.arguments.form != Form::Shell {
        return skip("no shell reads the tool's command");
    }
    let writer =
        format!("{} {}", crate::text::shell_word(&lab.probe()), lab.script(&[out(), err()])?);
    let file =
        crate::text::shell_word(&crate::scratch::text_of(&lab.folder.dir.join("redirected")));
    let inputs = [
        (format!("{writer} | {{}}"), OUT.to_owned()),
        (format!("{writer} 2>&1 | {{}}"), format!("{OUT}{ERR}")),
        (format!("{writer} >{file} && {{}} <{file}"), OUT.to_owned()),
        ("{} <<'END'\n  $zq 'one'\ntwo\nEND\n".to_owned(), "  $zq 'one'\ntwo\n".to_owned()),
    ];
    for (line, input) in inputs {
        let (_, leader) = lab.observe_or_fail(Call::new([ReadStdin]).within(&line))?;
        received(lab, &leader, &input)?;
    }
    let (_, leader) =
        lab.observe_or_fail(Call::new([]).within(r#"{} 'a  $b' "c \"d\"" e\ f $((6*7)) ''"#))?;
    let expected = ["a  $b", "c \"d\"", "e f", "42", ""];
    require(
        leader.facts.args == expected,
        format!("{expected:?}"),
        quote(&format!("{:?}", leader.facts.args)),
    )
}

fn received(lab: &Lab, leader: &Seen, input: &str) -> Checked {
    let expected = Digest::of(input.as_bytes());
    let read = lab.bell.within(timing::promptly(), || lab.witness.latest(leader).stdin);
    let observed = read.as_ref().map_or("no EOF".into(), Digest::to_string);
    require(read.as_ref() == Some(&expected), format!("stdin of {expected}"), observed)
}

const STDIN_DELIVERED: Row = Row {
    id: "exec/stdin-delivered",
    level: Must,
    tags: &[Property],
    requirement: "Given stdin arrives exactly, then EOF.",
    why: "Patches and file contents travel on stdin, where a stray newline matters.",
    fix: "Write the bytes as they are, then close the pipe.",
    check: stdin_delivered,
};

fn stdin_delivered(lab: &mut Lab) -> Checked {
    lab.needs_stdin()?;
    let input = "([a-z ]{1,12}|[\r\n\t\"'\\\\$]|[\x01-\x08]|[é€😀]){1,30}";
    lab.for_all(input, ["no newline", "two\r\nlines\n\n", " \n"].map(String::from), |lab, input| {
        let (_, leader) = lab.observe_or_fail(Call::new([ReadStdin]).stdin(input))?;
        received(lab, &leader, input)
    })
}

const STDIN_LARGE: Row = Row {
    id: "exec/stdin-large",
    level: Must,
    tags: &[Heavy],
    requirement: "1 MiB of stdin neither deadlocks nor, when unread, breaks the call.",
    why: "A pipe holds 64 KiB, and a command may write before it reads, or never read.",
    fix: "Write stdin while reading the output, and ignore a broken pipe.",
    check: stdin_large,
};

fn stdin_large(lab: &mut Lab) -> Checked {
    lab.needs_stdin()?;
    let input = Pattern::ascii(1 << 20).text();
    let writes_first = [Flood(Stream::Stdout, Pattern::ascii(768 << 10)), ReadStdin];
    let (outcome, leader) = lab.observe_or_fail(Call::new(writes_first).stdin(&input))?;
    // A server that ends a command at its cap is not deadlocked; give that one less to cut.
    let ended_at_the_cap = !lab.ended_by_itself(&leader) && outcome.admits_cut(Stream::Stdout);
    let leader = if ended_at_the_cap {
        lab.observe_or_fail(Call::new([ReadStdin]).stdin(&input))?.1
    } else {
        leader
    };
    received(lab, &leader, &input)?;
    let outcome = lab.run_or_fail(Call::new([out()]).stdin(&input))?;
    require(
        outcome.has_status(0) && outcome.has(Stream::Stdout, OUT),
        "success with its input unread",
        outcome,
    )?;
    lab.carries_on("unread input")
}

const STDIN_ABSENT: Row = Row {
    id: "exec/stdin-absent",
    level: Must,
    tags: &[],
    requirement: "With no stdin given, or an empty one, a read sees EOF at once.",
    why: "Otherwise `cat` or a prompt waits until the timeout, or for ever.",
    fix: "Give the command `/dev/null`, or a pipe that is already closed.",
    check: stdin_absent,
};

fn stdin_absent(lab: &mut Lab) -> Checked {
    let call = Call::new([Hold, PeekStdin]);
    sees_eof(lab, call.clone(), "no stdin")?;
    match lab.tool.arguments.stdin {
        Some(_) => sees_eof(lab, call.stdin(""), "an empty stdin"),
        None => Ok(()),
    }
}

fn sees_eof(lab: &mut Lab, call: Call, given: &str) -> Checked {
    let (running, expected) = (lab.start(call)?, format!("EOF at once with {given}"));
    running.leader.go_on(0);
    match lab.bell.within(timing::promptly(), || lab.witness.latest(&running.leader).stdin) {
        Some(read) => require(read.length == 0, expected, read),
        None => Err(Basis::Lateness.breach(expected, "the read blocks")),
    }
}

const STDIN_NOT_PROTOCOL: Row = Row {
    id: "exec/stdin-not-protocol",
    level: Must,
    tags: &[],
    requirement: "A command cannot read the server's JSON-RPC stream.",
    why: "A command that reads the server's stdin eats the host's requests.",
    fix: "Never let a command inherit stdin.",
    check: stdin_not_protocol,
};

fn stdin_not_protocol(lab: &mut Lab) -> Checked {
    lab.needs_stdio()?;
    let running = lab.start(Call::new([Hold, PeekStdin, Hold]))?;
    let client = &lab.server()?.client;
    let is_ours = matches!(&client.transport, Transport::Stdio(stdio) if Some(stdio.identity) == running.leader.facts.stdin_identity);
    require(!is_ours, "a stdin of its own", "the server's own stdin")?;
    // Behind a wrapper that relays stdin, only a read can tell.
    running.leader.go_on(0);
    for _ in 0..10 {
        lab.server()?.client.request("tools/list", json!({}));
        if let Some(read) =
            lab.bell.within(timing::glance(), || lab.witness.latest(&running.leader).stdin)
        {
            return require(
                read.length == 0 || !read.start.contains('"'),
                "none of the protocol",
                format!("it read {read}"),
            );
        }
    }
    Ok(())
}
