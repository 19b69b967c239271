//! `--expected-failures` and `--update-expected`.

use crate::support::*;

const TWO_CHECKS: &str = "run --only protocol/not-read-only --only protocol/handshake";

/// Runs with a file that holds `yaml`, and returns what it holds afterwards.
fn run(words: &str, flaws: &str, yaml: Option<&str>) -> (Ran, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("known.yaml");
    yaml.inspect(|yaml| std::fs::write(&path, yaml).unwrap());
    let ran = finish(&mut against_flawed(
        &format!("{words} --expected-failures {}", path.display()),
        flaws,
    ));
    (ran, std::fs::read_to_string(path).unwrap_or_default())
}

const KNOWN: &str =
    "format: 1\nexpected:\n  - id: protocol/not-read-only\n    reason: a legacy host needs it\n";

#[test]
fn a_listed_breach_passes_and_an_unlisted_one_does_not() {
    run(TWO_CHECKS, "--flaw claims-read-only", Some(KNOWN))
        .0
        .exits(0)
        .says("expected: a legacy host needs it");
    run(TWO_CHECKS, "--flaw claims-read-only --flaw invalid-schema", Some(KNOWN))
        .0
        .exits(1)
        .says("FAIL protocol/handshake");
}

#[test]
fn a_stale_or_unknown_entry_fails() {
    run(TWO_CHECKS, "", Some(KNOWN)).0.exits(1).says("known.yaml:3): it passes now");
    run(TWO_CHECKS, "", Some("- {id: protocol/handshak, reason: x}"))
        .0
        .exits(1)
        .says("did you mean protocol/handshake?");
    run(TWO_CHECKS, "", Some("- {id: cancel/silent, tool: gone, reason: x}"))
        .0
        .exits(1)
        .says("no tool gone");
}

#[test]
fn an_entry_for_a_check_that_was_left_out_is_not_stale() {
    run("run --only protocol/handshake", "", Some(KNOWN)).0.exits(0);
}

#[test]
fn an_entry_needs_a_reason() {
    run(TWO_CHECKS, "", Some("- id: cancel/silent\n")).0.exits(2).says("reason");
    run(TWO_CHECKS, "", Some("- {id: cancel/silent, reason: ' '}\n"))
        .0
        .exits(2)
        .says("known.yaml:1: cancel/silent needs a reason");
    run(TWO_CHECKS, "", None).0.exits(2).says("cannot read");
}

#[test]
fn an_error_is_never_excused() {
    let yaml = "- {id: snapshot/success-stdin, reason: x}\n";
    run("run --only snapshot/success-stdin", "--flaw throws-on-stdin", Some(yaml))
        .0
        .exits(2)
        .says("ERROR snapshot/success-stdin");
}

#[test]
fn updating_keeps_reasons_comments_and_line_ends() {
    let before = "# Ours.\r\nexpected:\r\n- id: protocol/annotations\r\n  reason: fixed since\r\n\
                  # Not run here.\r\n- id: cancel/silent\r\n  reason: the SDK replies # upstream\r\n";
    let (ran, after) = run(
        &format!("{TWO_CHECKS} --only */annotations --update-expected"),
        "--flaw invalid-schema",
        Some(before),
    );
    ran.exits(0).says("1 added, 1 removed");
    let kept = "# Ours.\r\ncontract: 3\r\nexpected:\r\n# Not run here.\r\n- id: cancel/silent\r\n  reason: the SDK replies # upstream\r\n";
    assert!(
        after.starts_with(&format!("{kept}- id: protocol/handshake\r\n  reason: \"TODO")),
        "{after}"
    );
    run(TWO_CHECKS, "--flaw invalid-schema", Some(&after)).0.exits(0);
}

#[test]
fn updating_creates_the_file_or_rewrites_one_in_flow_style() {
    for before in [None, Some(r#"{"expected": [{"id": "cancel/silent", "reason": "kept"}]}"#)] {
        let (ran, after) =
            run(&format!("{TWO_CHECKS} --update-expected"), "--flaw claims-read-only", before);
        ran.exits(0);
        assert_eq!(after.contains("\"kept\""), before.is_some(), "{after}");
        run(TWO_CHECKS, "--flaw claims-read-only", Some(&after)).0.exits(0);
    }
}
