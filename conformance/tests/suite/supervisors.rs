//! A supervisor is held to the policy that its adapter declares, in a config of its own format.

use serde_json::Value;

use crate::inference::adapter;
use crate::support::*;

fn declared() -> String {
    std::fs::read_to_string(repository().join(OTHER_POLICY)).unwrap()
}

/// The adapter, less the lines that hold any of `keys`.
fn undeclared(keys: &[&str]) -> String {
    let whole = declared();
    let lines = whole.lines().filter(|line| !keys.iter().any(|key| line.contains(key)));
    lines.map(|line| format!("{line}\n")).collect()
}

fn run(yaml: &str, words: &str, server_words: &str) -> Ran {
    let file = adapter(yaml);
    finish(&mut against_flawed(
        &format!("{words} --adapter {}", file.path().display()),
        server_words,
    ))
}

fn row(ran: &Ran, id: &str) -> Value {
    ran.rows().into_iter().find(|row| row["id"] == id).unwrap()
}

const SERVICES: &str = "--services {config}";

#[test]
fn another_policy_passes_every_row_with_its_adapter() {
    let words =
        "run --strict --slow --json - --cases 6 --jobs 12 --only restart --only healthcheck";
    let ran = run(&declared(), words, SERVICES).exits(0);
    assert_eq!(ran.ids_with(&["pass"]).len(), 29, "{}", ran.stderr);
}

#[test]
fn undeclared_it_fails_and_each_breach_names_the_key_and_shows_the_config() {
    let keys = [
        ("restart/omitted", "restart.without_block"),
        ("restart/budget", "restart.budget_counts"),
        ("restart/clean-exit", "restart.after_exit_0"),
        ("restart/signal-death", "restart.after_signal"),
        ("restart/default-delay", "restart.default_delay_seconds"),
        ("restart/exhaustion-logged", "restart.exhausted_wording"),
        ("healthcheck/default-timeout", "healthcheck.default_timeout_seconds"),
    ];
    let left_out = keys.map(|(_, key)| key.split_once('.').unwrap().1);
    let only = keys.map(|(id, _)| format!("--only {id}")).join(" ");
    let yaml = undeclared(&[&left_out[..], &["quick_exit_seconds"]].concat());
    let ran =
        run(&yaml, &format!("run --slow --verbose --json - --cases 1 {only}"), SERVICES).exits(1);
    for (id, key) in keys {
        let row = row(&ran, id);
        assert_eq!(row["verdict"], "fail", "{row}");
        assert!(
            row["observed"].as_str().unwrap().contains(&format!("`supervisor.{key}`")),
            "{row}"
        );
        assert!(row["config"].as_str().unwrap().starts_with("[service1]\nrun = "), "{row}");
    }
    ran.says("| retries = 1");
}

#[test]
fn a_config_that_the_server_refuses_names_the_duration_syntax() {
    let words = "run --json - --only restart/delay --only healthcheck/gates";
    let ran = run(&undeclared(&["durations:"]), words, SERVICES).exits(1);
    for row in ran.rows() {
        assert!(row["observed"].as_str().unwrap().contains("`supervisor.durations`"), "{row}");
    }
    ran.says("pause = 600ms").says("pause is not a number");
}

#[test]
fn with_no_command_tool_the_restart_rows_run_and_no_tool_is_called() {
    let words = "run --json - --only restart/independent --only restart/ends-* \
        --only healthcheck/gates --only exec/exit-code";
    let opted_out = declared().replace("supervisor:", "supervisor:\n  command_tool: false");
    // The one server panics when any tool is called, and the other when its runner is.
    for (yaml, flags) in [(declared(), "--style database"), (opted_out, "--flaw crashes-on-call")] {
        let ran = run(&yaml, words, &format!("{SERVICES} {flags}")).exits(0);
        assert_eq!(ran.ids_with(&["skip"]), ["exec/exit-code", "healthcheck/gates"]);
        assert_eq!(ran.ids_with(&["pass"]).len(), 3);
        ran.says("only the restart rows and").says("Tools not checked");
    }
}

#[test]
fn with_no_command_tool_a_breach_can_be_rerun_and_init_keeps_the_adapter() {
    let server = format!("{SERVICES} --style database --flaw no-delay");
    let written = run(&declared(), "init", &server).exits(0).stdout;
    let ran = run(&written, "run --json - --only restart/delay", &server).exits(1);
    let row = row(&ran, "restart/delay");
    assert!(row["config"].as_str().unwrap().ends_with("retries = 2\npause = 600"), "{row}");
    assert!(!row["rerun"].as_str().unwrap().contains("--tool"), "{row}");
    let report = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&report, &ran.stdout).unwrap();
    run(&written, &format!("run --rerun-failed {}", report.path().display()), &server).exits(1);
    run(&declared(), "bench", &server).exits(2).says("no tool runs commands");
}

#[test]
fn a_row_skips_if_the_template_leaves_out_its_setting() {
    let words = "run --only restart/delay --only healthcheck/gives-up";
    run(
        &undeclared(&["pause =", "patience ="]),
        &format!("{words} --only restart/quiet-stdout"),
        SERVICES,
    )
    .exits(0)
    .says("takes no restart.delay")
    .says("takes no healthcheck.timeout");
}

#[test]
fn a_json_template_is_held_only_to_the_features_that_it_declares() {
    let words = "run --json - --only restart/in-order --only healthcheck/command";
    let yaml =
        "format: 1\nsupervisor: {features: [after]}\nconfig: {template: {before: '{before}'}}";
    let ran = run(yaml, words, "--config {config}").exits(0);
    assert_eq!(ran.ids_with(&["pass"]), ["restart/in-order"]);
    ran.says("takes no healthcheck.command");
}

#[test]
fn the_reference_passes_in_its_own_form_with_http_readiness() {
    let file = repository().join("fixtures/adapters/supervisors/reference.yaml");
    let words = "run --strict --json - --tool exec --only healthcheck/gates \
        --only healthcheck/hung-probe --only restart/in-order --only restart/signal-death --adapter";
    let ran = finish(shellproof().args(words.split_whitespace()).arg(file)).exits(0);
    assert_eq!(ran.ids_with(&["pass"]).len(), 4, "{}", ran.stderr);
}

#[test]
fn a_fault_that_another_row_judges_makes_a_row_skip() {
    for (flaw, id) in [
        ("counts-restarts-not-starts", "restart/independent"),
        ("logs-to-stdout", "restart/quiet-stdout"),
    ] {
        let words = format!("run --json - --only {id} --only restart/delay");
        let ran =
            finish(&mut against_flawed(&words, &format!("--flaw {flaw} --config {{config}}")));
        assert_eq!(ran.exits(0).ids_with(&["skip"]), [id]);
    }
}

#[test]
fn a_signal_that_a_shell_hides_is_noted() {
    let shell = std::process::Command::new("/bin/sh").args(["-c", "sh -c 'kill -9 $$'"]).output();
    let shell_stays = shell.unwrap().status.code().is_some();
    let words = "run --json - --only restart/signal-death";
    let ran = finish(&mut against_flawed(words, "--config {config}")).exits(0);
    assert_eq!(ran.stdout.contains("a killed command is restarted"), shell_stays);
}

#[test]
fn a_mistake_in_an_adapter_is_refused_before_anything_is_launched() {
    let in_a_loop = |body: &str| {
        format!(
            "config:\n  text: |\n    {{% for it in services %}}\n    {body}\n    {{% endfor %}}"
        )
    };
    let mistakes = [
        (
            in_a_loop("{{ it.comand }}"),
            "line 2 of config.text, \"{{ it.comand }}\": a name is undefined",
        ),
        (in_a_loop("{% if it.restat %}{% endif %}"), "a service has name, command"),
        (in_a_loop("{{ it.nme | tojson }}"), "a name is undefined"),
        (in_a_loop("{{ it.restart.delay }}"), "for a check that sets no restart block"),
        (in_a_loop("{{ timeout }}"), "{% if X is not none %}"),
        (in_a_loop("{{ it.name | shout }}"), "unknown filter"),
        (in_a_loop("{{ timeout ~ 's' }}"), "gives \"Nones\""),
        (in_a_loop("{{ it.healthcheck.http }}"), "`supervisor.healthcheck.readiness`"),
        (in_a_loop("{{ it.nme | default(1, true) }}"), "a name is undefined"),
        (in_a_loop("{% if %}"), "syntax error"),
        (
            in_a_loop(
                "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
            ),
            "steps",
        ),
        ("config: {template: 'a = {{ dir }}'}".into(), "as config.text"),
        ("config: {text: a, template: {}}".into(), "either `template` or `text`"),
        ("config: {text: a, file: ../a}".into(), "not a plain name"),
        ("config: {text: a, file: witness}".into(), "for itself"),
        ("supervisor: {restart: {after_signl: stop}}".into(), "after_signal"),
        ("supervisor: {restart: {default_delay_seconds: -1}}".into(), "between 0 and 300"),
        ("supervisor: {command_tool: false}\nconfig: {text: a}".into(), "no command tool"),
    ];
    for (yaml, error) in mistakes {
        let ran = run(&yaml, "run", "--flaw fails-to-start --config {config}").exits(2).says(error);
        assert!(!ran.stderr.contains("licence"), "{}", ran.stderr);
    }
}

#[test]
fn the_example_adapters_load() {
    for entry in std::fs::read_dir(repository().join("fixtures/adapters/supervisors")).unwrap() {
        let yaml = std::fs::read_to_string(entry.unwrap().path()).unwrap();
        run(&yaml, "run", "--flaw fails-to-start --services {config}").exits(2).says("its config:");
    }
}
