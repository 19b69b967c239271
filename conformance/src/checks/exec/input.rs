//! What a command is given arrives: its arguments and its input.

use std::fs;

use proptest::prop_oneof;
use proptest::sample::select;
use shellproof_probe::{Digest, PROBE_NAME};

use crate::checks::prelude::*;
use crate::lab::unless_refused;

pub const ROWS: &[Row] = &[
    ARGUMENTS_VERBATIM,
    PATH_SEARCH,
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

const PATH_SEARCH: Row = Row {
    id: "exec/path-search",
    level: Should,
    tags: &[Since(2)],
    needs: &[Need::Posix, Need::ArgumentList, Need::Env, Need::Folder],
    requirement: "Argv tools: a program is found on the call's PATH as a shell finds it, past a \
                  folder or a plain file of its name.",
    why: "A call sets PATH to choose a virtualenv's or a toolchain's program.",
    fix: "Search the PATH that the command gets, not the server's own.",
    check: path_search,
};

fn path_search(lab: &mut Lab) -> Checked {
    let dir = lab.folder().dir.clone();
    fs::create_dir_all(dir.join("folder").join(PROBE_NAME))?;
    fs::create_dir_all(dir.join("plain"))?;
    fs::write(dir.join("plain").join(PROBE_NAME), "")?;
    let script = lab.script(&[])?;
    let mut search = |folders: &[&str]| {
        let path =
            folders.iter().map(|name| text_of(&dir.join(name))).collect::<Vec<_>>().join(":");
        let call = Call::verbatim(&[PROBE_NAME, &script.to_string()]);
        let outcome = lab.attempt(call.env([("PATH".into(), path)]))?.outcome;
        unless_refused(&outcome).map(|()| outcome)
    };
    let outcome = search(&["missing", "folder", "plain", ""])?;
    require(script.leader().is_some(), "the program in the PATH's last folder runs", outcome)?;
    // As in a shell, the complaint is about what was found, if anything was.
    [("plain", true), ("missing", false)].into_iter().try_for_each(|(folder, is_found)| {
        let outcome = search(&[folder, "missing"])?;
        let is_denied =
            regex!("(?i)permission|EACCES|not executable").is_match(&outcome.parts.everything());
        // A server may go on to a PATH of its own, and find the probe there.
        let holds = is_denied == is_found || script.tree().len() > 1;
        let cause = if is_found { "that it is not executable" } else { "that it was not found" };
        require(holds, format!("an error {cause}"), outcome)
    })
}

fn received(leader: &Probe, input: &str) -> Checked {
    let expected = Digest::of(input.as_bytes());
    let read = leader.stdin_within(timing::promptly());
    let observed = read.as_ref().map_or("no EOF".into(), Digest::to_string);
    require(read.as_ref() == Some(&expected), format!("stdin of {expected}"), observed)
        .of_kinds(kinds_where([(read.is_none(), Kind::NoEof)]))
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
    gives(&outcome, 0, "success with its input unread")?;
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
    if lab.tool().arguments.stdin.is_some() {
        sees_eof(lab, call.clone().stdin(""), "an empty stdin")?;
    }
    if lab.tool().arguments.form != Form::Shell {
        return Ok(());
    }
    // A shell that reads the script from stdin leaves the rest of it there, past its first block.
    let script = format!("{{}}\n{}", "# zq\n".repeat(2000));
    // A redirection that is pasted on reaches only one part of a line.
    let lines = [
        (script.as_str(), "more of the script to come"),
        ("true & {}", "a job before it"),
        ("{}; true", "a command after it"),
    ];
    lines.into_iter().try_for_each(|(line, given)| {
        unless_skipped(lab, |lab| sees_eof(lab, call.clone().within(line), given)).map(drop)
    })
}

fn sees_eof(lab: &mut Lab, call: Call, given: &str) -> Checked {
    let running = lab.start(call)?;
    let expected = format!("EOF at once with {given}");
    require(!running.leader.facts.stdin_is_unreadable, &expected, "stdin is closed: EBADF")?;
    running.leader.go_on(0);
    match running.leader.stdin_within(timing::promptly()) {
        Some(read) => require(read.length == 0, expected, read),
        None => Err(Basis::Lateness.breach(expected, "the read blocks").of_kind(Kind::NoEof)),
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
        if let Some(read) = leader.stdin_within(timing::short_pause()) {
            return require(
                read.length == 0 || !read.start.contains('"'),
                "none of the protocol",
                format!("it read {read}"),
            );
        }
    }
    Ok(())
}
