//! What a command is given arrives: its arguments, its syntax and its input.

use proptest::prop_oneof;
use proptest::sample::select;
use shellproof_probe::Digest;

use crate::checks::prelude::*;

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
    needs: &[Need::ArgumentList],
    requirement: "Argv tools: every argument arrives as sent, with no shell reading it.",
    why: "A caller chooses an argument list so that a file name cannot become code.",
    fix: "Pass the list to the spawn call as it is; never join it into a line.",
    check: arguments_verbatim,
};

fn arguments_verbatim(lab: &mut Lab) -> Checked {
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
        let leader = lab.attempt(Call::new([]).args(args.clone()))?.must_have_run()?.leader;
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
    needs: &[Need::Shell],
    requirement: "Shell tools: pipes, redirects, quoting and here-documents work as in `sh -c`.",
    why: "Models write pipelines and here-documents without a second thought.",
    fix: "Give the whole line to `sh -c`, unchanged.",
    check: shell_syntax,
};

fn shell_syntax(lab: &mut Lab) -> Checked {
    let writer = format!("{} {}", shell_word(&lab.probe()), lab.script(&[out(), err()])?);
    let file = shell_word(&text_of(&lab.folder().dir.join("redirected")));
    let inputs = [
        (format!("{writer} | {{}}"), OUT.to_owned()),
        (format!("{writer} 2>&1 | {{}}"), format!("{OUT}{ERR}")),
        (format!("{writer} >{file} && {{}} <{file}"), OUT.to_owned()),
        ("{} <<'END'\n  $zq 'one'\ntwo\nEND\n".to_owned(), "  $zq 'one'\ntwo\n".to_owned()),
    ];
    for (line, input) in inputs {
        let leader = lab.attempt(Call::new([ReadStdin]).within(&line))?.must_have_run()?.leader;
        received(&leader, &input)?;
    }
    let leader = lab
        .attempt(Call::new([]).within(r#"{} 'a  $b' "c \"d\"" e\ f $((6*7)) ''"#))?
        .must_have_run()?
        .leader;
    let expected = ["a  $b", "c \"d\"", "e f", "42", ""];
    require(
        leader.facts.args == expected,
        format!("{expected:?}"),
        quote(&format!("{:?}", leader.facts.args)),
    )
}

fn received(leader: &Probe, input: &str) -> Checked {
    let expected = Digest::of(input.as_bytes());
    let read = leader.stdin_within(timing::promptly());
    let observed = read.as_ref().map_or("no EOF".into(), Digest::to_string);
    require(read.as_ref() == Some(&expected), format!("stdin of {expected}"), observed)
}

const STDIN_DELIVERED: Row = Row {
    id: "exec/stdin-delivered",
    level: Must,
    tags: &[Property],
    needs: &[Need::Stdin],
    requirement: "Given stdin arrives exactly, then EOF.",
    why: "Patches and file contents travel on stdin, where a stray newline matters.",
    fix: "Write the bytes as they are, then close the pipe.",
    check: stdin_delivered,
};

fn stdin_delivered(lab: &mut Lab) -> Checked {
    let input = "([a-z ]{1,12}|[\r\n\t\"'\\\\$]|[\x01-\x08]|[é€😀]){1,30}";
    lab.for_all(input, ["no newline", "two\r\nlines\n\n", " \n"].map(String::from), |lab, input| {
        let leader = lab.attempt(Call::new([ReadStdin]).stdin(input))?.must_have_run()?.leader;
        received(&leader, input)
    })
}

const STDIN_LARGE: Row = Row {
    id: "exec/stdin-large",
    level: Must,
    tags: &[Heavy],
    needs: &[Need::Stdin],
    requirement: "1 MiB of stdin neither deadlocks nor, when unread, breaks the call.",
    why: "A pipe holds 64 KiB, and a command may write before it reads, or never read.",
    fix: "Write stdin while reading the output, and ignore a broken pipe.",
    check: stdin_large,
};

fn stdin_large(lab: &mut Lab) -> Checked {
    let input = Pattern::ascii(1 << 20).text();
    let writes_first = [Flood(Stream::Stdout, Pattern::ascii(768 << 10)), ReadStdin];
    let Ran { outcome, leader } =
        lab.attempt(Call::new(writes_first).stdin(&input))?.must_have_run()?;
    // A server that ends a command at its cap is not deadlocked; give that one less to cut.
    let ended_at_the_cap = !leader.ended_by_itself() && outcome.admits_cut(Stream::Stdout);
    let leader = if ended_at_the_cap {
        lab.attempt(Call::new([ReadStdin]).stdin(&input))?.must_have_run()?.leader
    } else {
        leader
    };
    received(&leader, &input)?;
    let outcome = lab.attempt(Call::new([out()]).stdin(&input))?.must_have_run()?;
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
    needs: &[Need::ClosedStdin],
    requirement: "With no stdin given, or an empty one, a read sees EOF at once.",
    why: "Otherwise `cat` or a prompt waits until the timeout, or for ever.",
    fix: "Give the command `/dev/null`, or a pipe that is already closed.",
    check: stdin_absent,
};

fn stdin_absent(lab: &mut Lab) -> Checked {
    let call = Call::new([Hold, PeekStdin]);
    sees_eof(lab, call.clone(), "no stdin")?;
    match lab.tool().arguments.stdin {
        Some(_) => sees_eof(lab, call.stdin(""), "an empty stdin"),
        None => Ok(()),
    }
}

fn sees_eof(lab: &mut Lab, call: Call, given: &str) -> Checked {
    let running = lab.start(call)?;
    let expected = format!("EOF at once with {given}");
    running.leader.go_on(0);
    match running.leader.stdin_within(timing::promptly()) {
        Some(read) => require(read.length == 0, expected, read),
        None => Err(Basis::Lateness.breach(expected, "the read blocks")),
    }
}

const STDIN_NOT_PROTOCOL: Row = Row {
    id: "exec/stdin-not-protocol",
    level: Must,
    tags: &[],
    needs: &[Need::Stdio],
    requirement: "A command cannot read the server's JSON-RPC stream.",
    why: "A command that reads the server's stdin eats the host's requests.",
    fix: "Never let a command inherit stdin.",
    check: stdin_not_protocol,
};

fn stdin_not_protocol(lab: &mut Lab) -> Checked {
    let running = lab.start(Call::new([Hold, PeekStdin, Hold]))?;
    cannot_read_the_protocol(lab, &running.leader)
}

/// For a probe that holds before it peeks at its stdin.
pub fn cannot_read_the_protocol(lab: &mut Lab, leader: &Probe) -> Checked {
    let servers = lab.server()?.client().stdio().map(|stdio| stdio.identity);
    let is_ours = servers.is_some() && servers == leader.facts.stdin_identity;
    require(!is_ours, "a stdin of its own", "the server's own stdin")?;
    // Behind a wrapper that relays stdin, only a read can tell.
    leader.go_on(0);
    for _ in 0..10 {
        lab.server()?.client().request("tools/list", json!({}));
        if let Some(read) = leader.stdin_within(timing::glance()) {
            return require(
                read.length == 0 || !read.start.contains('"'),
                "none of the protocol",
                format!("it read {read}"),
            );
        }
    }
    Ok(())
}
