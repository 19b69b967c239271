//! The command line, and servers that cannot be checked.

use crate::support::*;

#[test]
fn the_contract_page_is_current() {
    let page = finish(shellproof().args(["list", "--markdown"])).exits(0).stdout;
    let committed = std::fs::read_to_string(repository().join("docs/contract.md")).unwrap();
    assert!(page == committed, "run: cargo run -- list --markdown > docs/contract.md");
}

#[test]
fn explain_gives_the_why_and_the_fix() {
    insta::assert_snapshot!(
        finish(shellproof().args(["explain", "reaping/held-pipe"])).exits(0).stdout
    );
    finish(shellproof().args(["explain", "held-pipe"]))
        .exits(2)
        .says("did you mean reaping/held-pipe?");
}

#[test]
fn bad_usage_names_its_cause() {
    let cases = [
        ("run --only timeot", "did you mean timeout?"),
        ("run --skip nothing/*", "--skip nothing/* matches no check"),
        ("run --only cancel --skip cancel", "leaves no check"),
        ("run --only cancel --case 1", "one row that generates"),
        ("run --env NOVALUE", "KEY=VALUE"),
        ("run --header a:b", "--url"),
        ("run --arg a=[1", "not valid JSON"),
        ("run --time-scale 0", "from 0.1 to 100"),
        ("run --adapter nezah", "nezha, shell"),
        ("run --tool exce", "did you mean exec?"),
        ("run --json /no/such/folder/report.json", "cannot write /no/such/folder/report.json"),
        ("run --url ftp://127.0.0.1/", "must start with http://"),
        ("run --url http://127.0.0.1:{port}/", "must have it too"),
        ("run -- /no/such/server", "cannot start /no/such/server"),
        ("compare Cargo.toml", "Cargo.toml is not a report"),
    ];
    for (words, cause) in cases {
        finish(shellproof().args(words.split(' '))).exits(2).says(cause);
    }
}

#[test]
fn globs_select_checks() {
    let ran =
        finish(shellproof().args(
            "run --json - --tool exec --only protocol/*-only --only */annotations".split(' '),
        ))
        .exits(0);
    assert_eq!(ran.ids_with(&["pass"]), ["protocol/not-read-only", "protocol/annotations"]);
}

#[test]
fn a_warning_fails_only_under_strict_or_a_promise() {
    let run = |words: &str, style: &str| {
        finish(&mut against_flawed(
            &format!("run --only protocol/annotations {words}"),
            &format!("--flaw claims-idempotent --style {style}"),
        ))
    };
    run("", "nezha").exits(0).says("conforms, with warnings (in the chosen rows only)");
    run("--strict", "nezha").exits(1);
    run("", "shell").exits(1).says("promised by this tool");
}

#[test]
fn a_server_that_cannot_be_checked_exits_2_with_the_reason() {
    finish(&mut against_flawed("run", "--flaw fails-to-start"))
        .exits(2)
        .says("exit status: 3")
        .says("no licence file");
    finish(&mut against_flawed("run --time-scale 0.1", "--flaw never-answers"))
        .exits(2)
        .says("did not answer the handshake");
    finish(&mut against_flawed("run", "--flaw crashes-on-call"))
        .exits(2)
        .says("index out of bounds");
}

#[test]
fn a_run_that_cannot_start_still_writes_its_report() {
    let ran = finish(&mut against_flawed("run --json -", "--flaw fails-to-start")).exits(2);
    assert_eq!(ran.ids_with(&["error"]), ["protocol/handshake"]);
    assert!(ran.rows()[0]["reason"].as_str().unwrap().contains("no licence file"));
}

#[test]
fn a_wrong_token_is_named_but_never_shown() {
    let ran = finish(over_http("run", "").env("SHELLPROOF_TOKEN", "another"))
        .exits(2)
        .says("HTTP 401")
        .says("--header");
    assert!(!ran.stderr.contains(TOKEN), "{}", ran.stderr);
}

#[test]
fn a_failing_property_shrinks_and_its_command_replays_it() {
    let ran = finish(&mut against_flawed(
        "run --json - --only exec/exit-code",
        "--flaw exit-code-is-signed",
    ))
    .exits(1);
    let row = &ran.rows()[0];
    assert_eq!(row["case"], "128");
    let rerun = row["rerun"].as_str().unwrap().replacen("shellproof", HARNESS, 1);
    finish(assert_cmd::Command::new("sh").args(["-c", &rerun])).exits(1).says("exit code -128");
}

#[test]
fn a_leak_shrinks_to_the_smallest_tree() {
    let words = "run --json - --only reaping/any-tree --cases 60";
    let ran = finish(&mut against_flawed(words, "--flaw sends-only-sigterm")).exits(1);
    let case = ran.rows()[0]["case"].as_str().unwrap().to_owned();
    assert_eq!(case.matches("ignores_term").count(), 1, "{case}");
    assert!(!case.contains("orphaned") && !case.contains("detaches"), "{case}");
    assert!(ran.rows()[0]["note"].is_null(), "a leak is never retried");
}

#[test]
fn a_new_snapshot_case_needs_no_rust() {
    let folder = tempfile::tempdir().unwrap();
    let write = |yaml: &str| std::fs::write(folder.path().join("mine.yaml"), yaml).unwrap();
    let run = || {
        finish(
            shellproof().args(["run", "--only", "snapshot/mine", "--snapshots"]).arg(folder.path()),
        )
    };
    write("about: Mine.\ncall: {script: [{stdout: one}]}\noutcome: {stdout: one}\n");
    run().exits(0);
    write("about: Mine.\ncall: {script: [{stdout: one}]}\noutcome: {stdout: two}\n");
    run().exits(1).says("- stdout: \"two\"").says("+ stdout: \"one\"");
    write("about: Mine.\ncall: {}\noutcome:\n  stdot: one\n");
    run().exits(2).says("mine.yaml:4").says("did you mean stdout?");
}

#[test]
fn completions_know_the_options() {
    finish(shellproof().args(["completions", "bash"])).exits(0).says("--expected-failures");
}

#[test]
fn bench_reports_ratios_and_refuses_to_time_errors() {
    let ran = finish(&mut against_flawed("bench --calls 5 --json -", "")).exits(0);
    let results: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    for figure in [
        "/round_trip/p99_ms",
        "/floor/median_ms",
        "/launch_ms",
        "/calls_per_second",
        "/drain/mib_per_second",
        "/peak_memory_bytes",
    ] {
        assert!(
            results["tools"][0]
                .pointer(figure)
                .and_then(|it| it.as_f64())
                .is_some_and(|it| it > 0.0),
            "{figure}: {results}"
        );
    }
    let table = finish(&mut against_flawed("bench --calls 5", "")).exits(0).stdout;
    let median = table.lines().find_map(|line| line.strip_prefix("round trip, median (ms)"));
    let cells: Vec<f64> = median.unwrap().split_whitespace().flat_map(str::parse).collect();
    let [server, floor, ratio] = cells[..] else { panic!("{table}") };
    // The cells are rounded.
    assert!((server / floor / ratio - 1.0).abs() < 0.05, "{table}");
    finish(&mut against_flawed("bench --calls 50", "--flaw fails-after-thirty-calls"))
        .exits(2)
        .says("a call went wrong");
}
