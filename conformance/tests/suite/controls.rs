//! Every check is seen to pass: on the reference, and on the flawed server with no flaw.

use crate::support::*;

/// The control: what trips a check in the flaw table is the flaw, and not the rest of that server.
#[test]
fn without_a_flaw_the_same_server_conforms() {
    let _whole = MACHINE.write();
    let ran =
        finish_now(&mut against_flawed("run --strict --json -", "--config {config}")).exits(0);
    let skipped = ran.ids_with(&["skip"]);
    let skipped: Vec<_> = skipped
        .iter()
        .filter(|id| *id != "detach/multiplexers" && *id != "healthcheck/hung-probe")
        .filter(|id| !["http/", "job/", "session/"].iter().any(|area| id.starts_with(area)))
        .collect();
    assert_eq!(
        skipped,
        [
            "exec/shell-syntax",
            "exec/named-shell",
            "timeout/default",
            "history/jobs-own",
            "history/session-recovers",
            "healthcheck/default-timeout"
        ]
    );
}

#[test]
fn with_no_known_root_a_directory_is_judged_only_if_the_server_accepts_it() {
    let words = "run --json - --only confinement/directory-* --only snapshot/success";
    let judged = |server| finish(&mut against_flawed(words, server)).exits(0).ids_with(&["pass"]);
    let root = tempfile::tempdir().unwrap();
    let config = root.path().join("config.json");
    let source = serde_json::json!({"sources": {"a": {"connect": {"working_dir": root.path()}}}});
    std::fs::write(&config, source.to_string()).unwrap();
    let confined = format!("--config {}", config.display());
    assert_eq!(judged(&confined), ["snapshot/success"]);
    assert_eq!(
        judged(""),
        ["confinement/directory-used", "confinement/directory-missing", "snapshot/success"]
    );
}

#[test]
fn without_a_flaw_it_conforms_over_http_too() {
    for (era, replies) in [("legacy", "sse"), ("modern", "json")] {
        let words = format!(
            "run --strict --json - --only http --only cancel/kills-tree --only timeout/fires --era {era}"
        );
        let ran = finish(&mut over_http(&words, &format!("--replies {replies}"))).exits(0);
        assert_eq!(ran.ids_with(&["pass"]).len(), 5, "{}", ran.stderr);
    }
}

#[test]
fn the_reference_passes_every_row_through_both_tools() {
    let _whole = MACHINE.write();
    let badge = tempfile::NamedTempFile::new().unwrap();
    let words = ["run", "--strict", "--json", "-", "--badge"];
    let rows = finish_now(shellproof().args(words).arg(badge.path())).exits(0).rows();
    let passed =
        rows.iter().filter(|row| row["level"] == "MUST" && row["verdict"] == "pass").count();
    let badge = std::fs::read_to_string(&badge).unwrap();
    assert!(badge.contains(&format!("contract 3: {passed} of {passed} MUST rows;")), "{badge}");
    let is_telling = |row: &&serde_json::Value| {
        let id = row["id"].as_str().unwrap();
        let is_of_another_shape = id.starts_with("http/")
            || id.starts_with("session/")
            || (id.starts_with("job/") && row["tool"] == "exec");
        row["verdict"] != "pass"
            && !is_of_another_shape
            && (id != "detach/multiplexers" || has_a_multiplexer())
    };
    let skipped = rows
        .iter()
        .filter(is_telling)
        .map(|row| format!("{} {}: {}\n", row["id"], row["tool"], row["reason"]));
    insta::assert_snapshot!("reference_skips", skipped.collect::<String>());
}

/// A row asks what it states, so a fault that another row covers must not trip it.
#[test]
fn a_row_leaves_other_faults_to_other_rows() {
    for (flaw, rows) in [
        ("exit-code-is-boolean", "reaping/held-pipe"),
        ("swaps-streams", "reaping/held-pipe exec/stream-paths exec/keeps-indent"),
        ("slow-to-reply", "detach/survives-return detach/survives-timeout"),
        ("missing-directory-falls-back", "confinement/refusal-names-cause"),
        ("ignores-cancel", "cancel/spares-detached"),
    ] {
        let words = rows
            .split(' ')
            .fold("run --strict --json -".to_owned(), |words, row| format!("{words} --only {row}"));
        let ran =
            finish(&mut against_flawed(&words, &format!("--flaw {flaw} --config {{config}}")));
        assert_eq!(ran.ids_with(&["pass", "skip"]).join(" ").len(), rows.len(), "{}", ran.stderr);
    }
}

#[test]
fn the_two_signals_are_reported_apart() {
    let words = "run --only shutdown/signal-reaps";
    let ran = finish(&mut against_flawed(words, "--flaw handles-only-sigterm")).exits(1);
    ran.says("exit on SIGINT").says("SIGTERM is handled");
}
