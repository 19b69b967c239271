//! Servers of many shapes are judged with no adapter, and adapters cover the rest.

use crate::support::*;

/// The rows that depend on reading a result rightly.
const READING: &str = "run --json - --cases 4 --only snapshot --only exec/exit-code --only exec/signal-death \
    --only exec/streams-apart --only exec/*output* --only timeout/reported --only timeout/only-when-true \
    --only timeout/fires --only truncation/reported --only truncation/boundary --only truncation/faithful";

pub fn adapter(yaml: &str) -> tempfile::NamedTempFile {
    let file = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap();
    std::fs::write(file.path(), yaml).unwrap();
    file
}

#[test]
fn a_sound_server_passes_whatever_its_results_look_like() {
    for style in ["prose", "blocks", "json-text", "python-dict", "shell"] {
        let ran = finish(&mut against_flawed(READING, &format!("--style {style}"))).exits(0);
        let skipped = ran.ids_with(&["warn", "skip"]);
        assert!(skipped.iter().all(|id| id.starts_with("snapshot/")), "{style}: {}", ran.stderr);
    }
}

#[test]
fn init_prints_an_adapter_that_gives_the_same_verdicts() {
    for style in ["prose", "blocks", "json-text", "python-dict"] {
        let server = format!("--style {style} --flaw exit-code-is-signed");
        let printed = finish(&mut against_flawed("init", &server)).exits(0).stdout;
        insta::assert_snapshot!(format!("init_{style}"), printed);
        let file = adapter(&printed);
        let words =
            format!("run --json - --only snapshot/failure* --adapter {}", file.path().display());
        let ran = finish(&mut against_flawed(&words, &server))
            .exits(1)
            .says("as the adapter describes it");
        assert_eq!(ran.ids_with(&["fail", "error"]), ["snapshot/failure-255"]);
    }
}

#[test]
fn the_dialects_are_recognised_as_their_originals_speak_them() {
    finish(&mut against_flawed("run", "--style nezha-original"))
        .exits(2)
        .says("--arg server_id=VALUE");
    let nezha = finish(&mut against_flawed(
        &format!("{READING} --arg server_id=1"),
        "--style nezha-original",
    ));
    nezha.exits(0).says("tool server.exec: the nezha dialect");
    // Its timeouts and signals are JSON-RPC errors, which lose the output.
    let shell = finish(&mut against_flawed(READING, "--style shell-original"))
        .exits(1)
        .says("the shell dialect");
    let lost = ["signal-kill", "signal-segv", "timeout-with-output"]
        .map(|name| format!("snapshot/{name}"));
    assert_eq!(shell.ids_with(&["fail", "warn", "error"]), lost);
}

#[test]
fn a_dialects_name_alone_proves_nothing() {
    let ran = finish(&mut against_flawed("init", "--style json-text")).exits(0).says("name: exec");
    assert!(!ran.stdout.contains("dialect") && !ran.stdout.contains("promises"), "{}", ran.stdout);
}

#[test]
fn either_era_alone_is_enough() {
    for (era, version) in [("legacy", "2025-11-25"), ("modern", "2026-07-28")] {
        let mut command = against_flawed(
            "run --strict --only protocol/*-first --only cancel/kills-tree",
            &format!("--era {era}"),
        );
        finish(&mut command).exits(0).says(&format!(
            "Checking flawed 1.0 (shellproof {}, contract 3, protocol {version}",
            env!("CARGO_PKG_VERSION")
        ));
    }
    finish(shellproof().args("run --strict --era modern --only protocol --only cancel".split(' ')))
        .exits(0);
}

#[test]
fn a_tool_that_runs_no_commands_is_never_called() {
    let ran = finish(&mut against_flawed("run", "--style database"))
        .exits(2)
        .says("none was called")
        .says("--tool NAME");
    assert!(!ran.stderr.contains("panicked"), "{}", ran.stderr);
}

#[test]
fn an_allow_list_gets_a_hint_that_works() {
    finish(&mut against_flawed("run", "--allow ls"))
        .exits(2)
        .says("command not allowed")
        .says("{probe}");
    finish(&mut against_flawed("run --only snapshot/success", "--allow {probe}")).exits(0);
}

#[test]
fn a_server_that_takes_no_path_finds_the_probe_by_its_name() {
    finish(&mut against_flawed("run --only snapshot/success", "--allow shellproof-probe")).exits(0);
}

#[test]
fn set_up_calls_feed_later_arguments() {
    let file = adapter(
        "\u{feff}setup:\r\n  - {tool: open_session, save: {id: 'pattern:session (\\S+)'}}\r\n\
         tools:\r\n  - constants: {session: '{id}'}\r\n",
    );
    let words = format!("run --only timeout/fires --adapter {}", file.path().display());
    finish(&mut against_flawed(&words, "--style set-up"))
        .exits(0)
        .says("in milliseconds")
        .says("1 pass");
}

#[test]
fn a_config_template_replaces_the_usual_form() {
    let run = |rename: &str| {
        let file = adapter(&format!(
            "config:\n  template: {{connect: {{working_dir: '{{dir}}'}}, before: '{{before}}'}}\n{rename}"
        ));
        finish(
            shellproof()
                .args(["run", "--tool", "exec", "--only", "restart/delay", "--adapter"])
                .arg(file.path()),
        )
    };
    run("").exits(0).says("1 pass");
    run("  rename: {max_attempts: tries}\n").exits(1).says("restart.tries");
}

#[test]
fn a_bad_adapter_is_refused_with_its_line_and_key() {
    let bomb: String =
        (1..30).map(|n| format!("      k{n}: &k{n} [*k{0}, *k{0}, *k{0}]\n", n - 1)).collect();
    let cases = [
        (
            "tools:\n  - promisses: []\n".to_owned(),
            ":2: tools[0].promisses: unknown key; did you mean promises?",
        ),
        ("tools:\n  - promises: [exec/duraton]\n".into(), "did you mean exec/duration?"),
        (
            "tools:\n  - result: {stdout: out}\n".into(),
            ":2: tools[0].result.stdout: \"out\" is not structured:/KEY",
        ),
        (
            "tools:\n  - {name: exec, arguments: {command: line, form: shell}}\n".into(),
            "no such argument",
        ),
        (
            "tools:\n  - arguments: {command: Cmd, args: args, form: program}\n".into(),
            "exec lacks Cmd",
        ),
        ("format: 2\n".into(), "reads format 1"),
        ("format: '1'\n".into(), ":1: format: expected a whole number"),
        ("format:\u{a0}1\n".into(), "no-break space"),
        (format!("tools:\n  - constants:\n      k0: &k0 x\n{bomb}"), "tools[0].constants"),
        ("#".repeat(2 << 20), "over the limit of 1 MiB"),
    ];
    for (yaml, cause) in cases {
        finish(shellproof().args(["run", "--adapter"]).arg(adapter(&yaml).path()))
            .exits(2)
            .says(cause);
    }
}
