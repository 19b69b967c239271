//! Rows that a later contract adds break nobody's CI unasked.

use std::collections::BTreeSet;

use crate::support::*;

const NEWER_BREACH: &str = "--style job --flaw forgets-finished-jobs";
const RUN: &str = "run --only protocol/handshake --only job/finished-readable";

/// Runs with `known.yaml` holding `yaml`, and returns what it holds afterwards.
fn with_file(words: &str, server: &str, yaml: &str) -> (Ran, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, yaml).unwrap();
    let words = format!("{words} --expected-failures {}", file.path().display());
    let ran = finish(against_flawed(&words, server).env("GITHUB_ACTIONS", "true"));
    (ran, std::fs::read_to_string(&file).unwrap())
}

#[track_caller]
fn fails_nowhere(ran: Ran) -> Ran {
    let ran = ran.exits(0).says("::warning ");
    assert!(!ran.stderr.contains("::error "), "{}", ran.stderr);
    assert!(!ran.stdout.contains("<failure") && !ran.stdout.contains("<error"), "{}", ran.stdout);
    ran
}

#[test]
fn the_rows_of_contract_1_are_frozen() {
    let page = finish(shellproof().args(["list", "--markdown"])).exits(0).stdout;
    let row = regex::Regex::new(r"(?m)^\| (\w+/\S+) \| [^|]+ \| 1 \|").unwrap();
    let now: BTreeSet<&str> = row.captures_iter(&page).map(|it| it.extract::<1>().1[0]).collect();
    let released: BTreeSet<&str> = include_str!("contract-1.txt").lines().collect();
    let changed: Vec<_> = now.symmetric_difference(&released).collect();
    assert!(changed.is_empty(), "a new row needs a Since tag, and an old one stays: {changed:?}");
}

#[test]
fn a_newer_breach_is_shown_and_decides_nothing() {
    finish(&mut against_flawed(RUN, NEWER_BREACH)).exits(1);
    let ran = finish(&mut against_flawed(&format!("{RUN} --contract 1 --json -"), NEWER_BREACH));
    let ran = ran.exits(0).says("new in contract 2").says("conforms to contract 1");
    let row = &ran.rows()[1];
    assert!(row["verdict"] == "fail" && row["since"] == 2 && row["advisory"] == true, "{row}");
    finish(shellproof().args(["run", "--contract", "99"])).exits(2).says("--contract");
}

#[test]
fn a_file_that_expects_nothing_excuses_nothing() {
    for yaml in ["", "# Nothing yet.\n", "expected:\n", "format: 1\nexpected: []\n", "[]"] {
        with_file(RUN, NEWER_BREACH, yaml).0.exits(1).says("contract 3");
    }
}

#[test]
fn entries_without_a_contract_mean_the_first() {
    let entry = "- {id: cancel/silent, reason: x}\n";
    fails_nowhere(with_file(&format!("{RUN} --junit -"), NEWER_BREACH, entry).0)
        .says("1 are newer than contract 1 and do not count");
    with_file(&format!("{RUN} --contract 2"), NEWER_BREACH, entry).0.exits(1);
    with_file(RUN, NEWER_BREACH, "contract: 2\n").0.exits(1);
    with_file(RUN, NEWER_BREACH, "contract: 99\n").0.exits(2).says("contract: 99 is not known");
}

#[test]
fn a_newer_row_that_is_stale_or_undecided_decides_nothing() {
    let stale = "expected: [{id: job/finished-readable, reason: x}]\n";
    fails_nowhere(with_file(&format!("{RUN} --junit -"), "--style job", stale).0).says("STALE");
    with_file(&format!("{RUN} --contract 2"), "--style job", stale).0.exits(1);

    // A case that does not parse leaves its row undecided.
    let undecided = "run --only job/status --case nonsense --junit -";
    fails_nowhere(with_file(undecided, "--style job", "contract: 1").0).says("ERROR");
    with_file(undecided, "--style job", "contract: 2\n").0.exits(2);
}

#[test]
fn updating_raises_the_contract_in_every_layout() {
    let entry = "- {id: cancel/silent, reason: kept}\n";
    for before in [format!("contract: 1 # ours\nexpected:\n{entry}"), format!("# ours\n{entry}")] {
        let (ran, after) = with_file(&format!("{RUN} --update-expected"), NEWER_BREACH, &before);
        ran.exits(0).says("1 added, 0 removed, now at contract 3");
        assert!(["contract: 3", "# ours", entry].iter().all(|it| after.contains(it)), "{after}");
        with_file(RUN, NEWER_BREACH, &after).0.exits(0).says("matches its expected failures");
    }
    let pinned = format!("{RUN} --update-expected --contract 1");
    assert_eq!(with_file(&pinned, NEWER_BREACH, entry).1, entry);
}
