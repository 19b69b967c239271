//! A skip says how to turn its row on, and that is true.

use serde_json::Value;

use crate::support::*;

fn enable<'a>(rows: &'a [Value], id: &str) -> Option<&'a str> {
    rows.iter().find(|row| row["id"] == id).unwrap()["enable"].as_str()
}

#[test]
fn the_summary_names_the_step_that_turns_on_most_rows() {
    let words = "run --json - --adapter nezha --only restart/omitted --only restart/clean-exit \
                 --only healthcheck/optional --only job/listed --only http/token-required \
                 --only exec/shell-syntax --only healthcheck/default-timeout";
    let ran = finish(&mut against_flawed(words, ""));
    let ran = ran.says("To judge 3 more rows: If the server supervises services, pass it {config}");
    let rows = ran.rows();
    assert!(enable(&rows, "job/listed").unwrap().contains("`handle`"));
    let both = enable(&rows, "healthcheck/default-timeout").unwrap();
    assert!(both.matches("{config}").count() == 1 && both.ends_with("Add --slow."), "{both}");
    // These are the design of the tool, and of its transport.
    assert_eq!(["exec/shell-syntax", "http/token-required"].map(|id| enable(&rows, id)), [None; 2]);

    let ran = finish(&mut against_flawed(words, "--config {config}")).exits(0);
    assert_eq!(ran.ids_with(&["pass"]).len(), 3, "{}", ran.stderr);
    assert_eq!(enable(&ran.rows(), "healthcheck/default-timeout"), Some("Add --slow."));
}

#[test]
fn a_blocked_row_names_the_row_to_fix() {
    let words = "run --json - --only cancel/spares-detached";
    let ran = finish(&mut against_flawed(words, "--flaw ignores-cancel"));
    assert_eq!(enable(&ran.rows(), "cancel/spares-detached"), Some("Fix cancel/kills-tree."));
}
