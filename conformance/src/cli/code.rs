//! The code that `explain` shows, cut from servers that CI holds to the contract.

use clap::ValueEnum;
use regex::Regex;

use crate::base::words::names_any;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Language {
    Go,
    Node,
    Python,
    Rust,
}

/// A file's path in the repository, and its text. `excerpts/` holds links, for `cargo package`.
type Source = (&'static str, &'static str);

const GO: Source = ("reference/examples/go/server.go", include_str!("../../excerpts/go.go"));
const NODE: Source = ("reference/examples/node/server.ts", include_str!("../../excerpts/node.ts"));
const PYTHON: Source =
    ("reference/examples/python/server.py", include_str!("../../excerpts/python.py"));

macro_rules! rust {
    ($file:literal) => {
        (
            concat!("reference/server/src/", $file),
            include_str!(concat!("../../excerpts/rust/", $file)),
        )
    };
}

/// The functions and classes that meet some rows, by name.
struct Topic {
    rows: &'static str,
    go: &'static [&'static str],
    node: &'static [&'static str],
    python: &'static [&'static str],
    rust: &'static [(Source, &'static str)],
}

const TOPICS: &[Topic] = &[
    Topic {
        rows: "reaping/* detach/* cancel/kills-tree cancel/spares-* timeout/fires timeout/term-* timeout/stopped \
               job/stop-*",
        go: &["endGroup"],
        node: &["signalGroup", "endGroup"],
        python: &["end_group"],
        rust: &[(rust!("process/session.rs"), "end"), (rust!("process/session.rs"), "signal")],
    },
    Topic {
        rows: "exec/stdin-* exec/no-*terminal exec/group-signal exec/shell-syntax exec/named-shell \
               exec/missing-program exec/failed-start exec/blocking-streams reaping/on-timeout \
               timeout/blocked-stdin confinement/directory-used confinement/directory-missing \
               confinement/env-private confinement/inherits-basics confinement/refusal-names-cause",
        go: &["start"],
        node: &["run"],
        python: &["start"],
        rust: &[(rust!("job/life.rs"), "spawn")],
    },
    Topic {
        rows: "reaping/held-pipe detach/does-not-pin detach/may-keep-writing exec/closed-pipes \
               exec/trailing-output exec/no-deadlock exec/concurrent timeout/keeps-output job/status",
        go: &["start", "run"],
        node: &["run"],
        python: &["Command", "start", "run"],
        rust: &[(rust!("job/life.rs"), "live")],
    },
    Topic {
        rows: "timeout/* reaping/on-* cancel/* exec/exit-code exec/signal-death exec/failure-* \
               exec/streams-apart exec/runs-once snapshot/timeout-* snapshot/signal-* \
               snapshot/failure*",
        go: &["run"],
        node: &["run"],
        python: &["run"],
        rust: &[(rust!("job/life.rs"), "end")],
    },
    Topic {
        rows: "truncation/* exec/output-exact exec/split-character exec/binary-output \
               exec/keeps-indent protocol/valid-unicode snapshot/cut-* snapshot/success*",
        go: &["Write", "text"],
        node: &["Capture"],
        python: &["Capture"],
        rust: &[(rust!("job/capture.rs"), "push"), (rust!("job/capture.rs"), "render")],
    },
    Topic {
        rows: "shutdown/exits-on-eof shutdown/eof-reaps shutdown/signal-reaps job/ends-with-server",
        go: &["main"],
        node: &["endCommandsOnShutdown", "createServer"],
        python: &["end_commands_on_shutdown", "main"],
        rust: &[(rust!("lib.rs"), "serve")],
    },
    Topic {
        rows: "protocol/handshake protocol/not-read-only protocol/annotations protocol/both-halves \
               protocol/output-schema protocol/bad-arguments exec/failure-* exec/empty-command",
        go: &["run", "main"],
        node: &["createServer"],
        python: &["run"],
        rust: &[(rust!("tools/result.rs"), "into_result")],
    },
    Topic {
        rows: "shutdown/kill-reaps",
        go: &[],
        node: &[],
        python: &[],
        rust: &[(rust!("process/guardian.rs"), "guard")],
    },
    Topic {
        rows: "confinement/directory-escape confinement/directory-aliases",
        go: &[],
        node: &[],
        python: &[],
        rust: &[(rust!("job/root.rs"), "enter"), (rust!("job/root.rs"), "is_inside")],
    },
    Topic {
        rows: "restart/*",
        go: &[],
        node: &[],
        python: &[],
        rust: &[(rust!("before.rs"), "supervise")],
    },
    Topic {
        rows: "healthcheck/*",
        go: &[],
        node: &[],
        python: &[],
        rust: &[(rust!("before.rs"), "await_health")],
    },
];

/// The examples meet every other row that they are shown for.
const ONLY_IN_RUST: &str = "reaping/other-groups";

impl Topic {
    fn items(&self, language: Language) -> Vec<(Source, &'static str)> {
        match language {
            Language::Go => self.go.iter().map(|name| (GO, *name)).collect(),
            Language::Node => self.node.iter().map(|name| (NODE, *name)).collect(),
            Language::Python => self.python.iter().map(|name| (PYTHON, *name)).collect(),
            Language::Rust => self.rust.into(),
        }
    }
}

/// Each piece of code that meets one of the rows, after the path of its file.
pub fn meeting(ids: &[&str], language: Language) -> Vec<(&'static str, String)> {
    let is_shown = |id: &&&str| language == Language::Rust || **id != ONLY_IN_RUST;
    let is_wanted = |it: &&Topic| ids.iter().filter(is_shown).any(|id| names_any(it.rows, id));
    let mut pieces = Vec::new();
    for ((path, text), name) in TOPICS.iter().filter(is_wanted).flat_map(|it| it.items(language)) {
        let piece = (path, cut(text, name).expect("a test finds every item"));
        if !pieces.contains(&piece) {
            pieces.push(piece);
        }
    }
    pieces
}

/// The definition of `name`, with the comments and decorators above it.
fn cut(source: &str, name: &str) -> Option<String> {
    let header =
        Regex::new(&format!(r"^[\w() ]*\b(fn|func|function|def|class) (\(.*?\) )?{name}\b"))
            .ok()?;
    let lines: Vec<&str> = source.lines().collect();
    let at = lines.iter().position(|line| header.is_match(line))?;
    let indent_of = |line: &str| line.len() - line.trim_start().len();
    let indent = indent_of(lines[at]);
    let is_inside = |line: &&&str| {
        line.is_empty() || indent_of(line) > indent || line.trim_start().starts_with([')', '}'])
    };
    let is_within_parent = |line: &&&str| line.is_empty() || indent_of(line) >= indent;
    let above = lines[..at].iter().rev().take_while(|it| !it.is_empty() && is_within_parent(it));
    let below = lines[at + 1..].iter().take_while(|it| is_inside(it) && is_within_parent(it));
    let item = lines[at - above.count()..=at + below.count()].iter();
    let text: Vec<&str> = item.map(|line| line.get(indent..).unwrap_or_default()).collect();
    Some(text.join("\n").trim_end().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_is_cut_whole() {
        for language in Language::value_variants() {
            for ((path, text), name) in TOPICS.iter().flat_map(|topic| topic.items(*language)) {
                let code = cut(text, name).unwrap_or_else(|| panic!("no {name} in {path}"));
                let count = |bracket| code.matches(bracket).count();
                assert!(code.lines().count() > 2, "{code}");
                assert!(count('{') == count('}') && count('(') == count(')'), "{code}");
            }
        }
    }
}
