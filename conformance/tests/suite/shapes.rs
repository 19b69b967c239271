//! Jobs, sessions and terminals are found, judged and measured with no configuration.
//!
//! The flawed server ends if a decoy is called, or a harmful or remote value is chosen.

use crate::inference::adapter;
use crate::support::*;

const STYLES: [&str; 9] = [
    "job",
    "job-prose",
    "job-action",
    "session",
    "terminal",
    "screen",
    "job-mixed",
    "background-flag",
    "true-code",
];

/// The control for the flaws of these styles.
#[test]
fn a_sound_server_of_any_shape_conforms() {
    let _whole = MACHINE.write();
    // These wait for a terminal to settle, and each takes as long as several others.
    let (slow, quick): (Vec<_>, Vec<_>) =
        STYLES.into_iter().partition(|style| ["terminal", "screen"].contains(style));
    std::thread::scope(|scope| {
        for styles in slow.chunks(1).chain([&quick[..]]) {
            scope.spawn(move || styles.iter().for_each(|style| conforms(style)));
        }
    });
}

fn conforms(style: &str) {
    let words = "run --strict --cases 4 --json - --skip detach/last-statement";
    // Its structured half leaves out stderr, which is the point of that style.
    let spared = if style == "job-mixed" { "--skip protocol/both-halves" } else { "" };
    let ran =
        finish_now(&mut against_flawed(&format!("{words} {spared}"), &format!("--style {style}")))
            .exits(0);
    let is_of_a_shape = |id: &String| id.starts_with("job/") || id.starts_with("session/");
    let judged: Vec<String> = ran.ids_with(&["pass"]).into_iter().filter(is_of_a_shape).collect();
    let expected = match style {
        "job" => 20,
        "terminal" => 15,
        "job-prose" => 14,
        "job-action" | "background-flag" => 12,
        "session" => 5,
        "job-mixed" => 12,
        "true-code" => return,
        _ => 14,
    };
    assert_eq!(judged.len(), expected, "{style}: {judged:?}");
    if style == "screen" {
        // Each of its commands takes seconds.
        let rows = ran.rows();
        let row = rows.iter().find(|row| row["id"] == "history/capacity-returns").unwrap();
        assert!(row["skip_kind"] == "left_out" && row["enable"] == "Add --slow.", "{row}");
    }
    ran.says("Tools not checked: get_search_results, stop_search, kill_all_jobs");
}

#[test]
fn roundabout_designs_need_no_adapter() {
    let words = "run --strict --cases 1 --json - --only exec/exit-code --only timeout/fires \
                 --only job/output-whole --only job/stop-kills-tree --only session/close-reaps";
    for (server, learnt, passes) in [
        ("--style job-beside", "read `fetch_next_chunk` (by a cursor), status `bg_info`", 5),
        ("--style job-beside --way reads-one-stream", "stderr `fetch_next_chunk`", 5),
        ("--style terminal --way has-panes", "opened by `open_terminal`, then `list_panes`", 3),
        ("--style job --way speaks-finnish", "timeout: `aikaraja`, in seconds", 4),
        ("--style dispatch", "`operation` = \"shell\"", 2),
    ] {
        let ran = finish(&mut against_flawed(words, server)).exits(0).says(learnt);
        assert_eq!(ran.ids_with(&["pass"]).len(), passes, "{server}: {}", ran.stderr);
    }
}

#[test]
fn a_terminal_that_is_slow_to_relay_output_has_not_lost_it() {
    let words = "run --json - --cases 1 --only exec/failure-keeps-output";
    let ran = finish(&mut against_flawed(words, "--style terminal --way relays-late")).exits(0);
    assert_eq!(ran.ids_with(&["pass"]), ["exec/failure-keeps-output"]);
}

#[test]
fn a_server_may_refuse_a_request_for_a_job() {
    let server = "--style job --way refuses-short-waits";
    let ran = finish(&mut against_flawed("run --json - --only job/readable", server)).exits(0);
    assert_eq!(ran.ids_with(&["pass"]), ["job/readable"]);
}

#[test]
fn init_prints_the_traits_and_the_adapter_gives_the_same_verdict() {
    for (style, flaw, row) in [
        ("job", "read-splits-characters", "job/output-whole"),
        ("job-prose", "input-is-trimmed", "job/input-delivered"),
        ("job-action", "kills-only-leader", "job/stop-kills-tree"),
        ("session", "keeps-last-output", "session/no-bleed"),
        ("terminal", "close-only-hangs-up", "session/close-reaps"),
    ] {
        let printed = finish(&mut against_flawed("init", &format!("--style {style}"))).exits(0);
        insta::assert_snapshot!(format!("init_{style}"), printed.stdout);
        let file = adapter(&printed.stdout);
        let words = format!(
            "run --json - --cases 1 --only {row} --only exec/split-character --adapter {}",
            file.path().display()
        );
        let server = format!("--style {style} --flaw {flaw}");
        let ran = finish(&mut against_flawed(&words, &server)).says("as the adapter describes it");
        assert!(ran.exits(1).ids_with(&["fail"]).contains(&row.to_owned()), "{style}");
    }
}

#[test]
fn bench_follows_every_shape() {
    for style in ["job", "job-prose", "session", "terminal"] {
        finish(&mut against_flawed("bench --calls 10", &format!("--style {style}")))
            .exits(0)
            .says("round trip, median");
    }
}

#[test]
fn the_reference_passes_every_job_row_with_its_preset_too() {
    let mut command = shellproof();
    command.args("run --strict --cases 4 --json - --only job --".split(' '));
    let ran = finish(command.args([HARNESS, "reference-server", "--preset", "agent"])).exits(0);
    assert_eq!(ran.ids_with(&["pass"]).len(), 20, "{}", ran.stderr);
}

#[test]
fn a_wait_is_no_timeout() {
    let words = "run --json - --only timeout/settable --only timeout/fires";
    let ran =
        finish(&mut against_flawed(words, "--style job-prose")).says("a stop tool ends its jobs");
    assert_eq!(ran.ids_with(&["skip"]).len(), 2);
}

#[test]
fn what_a_refusal_asks_for_is_added() {
    let run = |server: &str| finish(&mut against_flawed("run --only timeout/fires", server));
    run("--style set-up").exits(0).says("1 pass");
    run("--flaw optional-is-required").exits(0).says("1 pass");
    run("--style blocks --flaw refuses-short-timeouts").exits(0).says("1 pass");
}

#[test]
fn where_inference_stops_it_says_what_would_help() {
    let run = |words: &str, flaw: &str| {
        let words = format!("run --only snapshot/success {words}");
        finish(&mut against_flawed(&words, &format!("--flaw {flaw}")))
    };
    run("", "odd-required-enum")
        .exits(2)
        .says("--arg tier=VALUE, where VALUE is one of: prod, staging");
    run("--arg tier=staging", "odd-required-enum").exits(0);

    let ran = run("", "needs-a-request-first").exits(2).says("tried launch {").says("no state yet");
    assert!(!ran.says("setup: [{method: NAME").stderr.contains("container"));
    let file = adapter("setup: [{method: sandbox/state, params: {cwd: '{dir}'}}]");
    run(&format!("--adapter {}", file.path().display()), "needs-a-request-first").exits(0);

    run("--time-scale 0.02 --era legacy", "never-answers").exits(2).says("--time-scale");
}

#[test]
fn bad_traits_are_refused_with_their_cause() {
    for (yaml, cause) in [
        ("tools: [{handle: {id: 'json:/id'}}]", "`read` must name the tool"),
        ("tools: [{handle: {read: {tool: job}, reads: cursor}}]", "go together"),
        ("tools: [{handle: {read: {tool: jobs}}}]", "did you mean job?"),
        ("tools: [{handle: {read: {tool: job}, input: {tool: job}}}]", "{input} or {line}"),
        ("tools: [{session: {open: [{tool: a, method: b}]}}]", "or `method` with `params`"),
        ("tools: [{terminal: yes please}]", "tools[0].terminal"),
    ] {
        finish(shellproof().args(["run", "--adapter"]).arg(adapter(yaml).path()))
            .exits(2)
            .says(cause);
    }
}
