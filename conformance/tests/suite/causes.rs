//! Breaches are told by cause, each with a fix and a command to paste.

use crate::support::*;

fn headings(page: &str) -> Vec<&str> {
    page.lines().filter(|line| line.starts_with("FAIL ") || line.starts_with("WARN ")).collect()
}

#[test]
fn one_mistake_reads_as_one_cause_and_verbose_has_every_row() {
    let folder = tempfile::tempdir().unwrap();
    let words = "run --only snapshot --only exec/exit-code --json r.json --markdown r.md";
    let mut command = against_flawed(words, "--flaw exit-code-is-boolean --config {config}");
    let ran = finish(command.current_dir(&folder).env("GITHUB_ACTIONS", "true")).exits(1);
    let title =
        "FAIL exec/exit-code [launch]: The exit code is missing or changed (wrong-exit-code)";
    assert_eq!(headings(&ran.stdout), [title]);
    assert_eq!(ran.stdout.matches("\n::error ").count(), 1);
    ran.says("fix      Return the exit code").says("snapshot/failure-255");
    let markdown = std::fs::read_to_string(folder.path().join("r.md")).unwrap();
    assert_eq!(markdown.matches("\n### ").count(), 1, "{markdown}");

    let again = finish(shellproof().args(["explain", "r.json", "--verbose"]).current_dir(&folder));
    let again = again.exits(0).says("tools/call").says("FAIL snapshot/failure-255");
    assert!(headings(&again.stdout).len() > 3);
}

#[test]
fn annotations_stay_within_githubs_limit_and_name_every_cause() {
    let flaws = "logs-to-stdout claims-read-only unknown-tool-succeeds type-arrays summary-only-text \
                 vague-spawn-error runs-empty-command duration-in-seconds inherits-ignored-sigpipe \
                 leaks-descriptor-to-child exit-code-is-signed";
    let rows = "protocol/clean-stdout protocol/not-read-only protocol/unknown-call protocol/portable-tool \
                protocol/both-halves exec/failed-start exec/empty-command exec/duration \
                exec/default-signals exec/no-extra-descriptors snapshot/failure-255";
    let each = |flag: &str, words: &str| {
        words.split_whitespace().map(|word| format!(" {flag} {word}")).collect::<String>()
    };
    let known = tempfile::NamedTempFile::new().unwrap();
    let stale = (0..12).map(|number| format!("- {{id: gone/row-{number}, reason: old}}\n"));
    std::fs::write(&known, stale.collect::<String>()).unwrap();
    let words = format!(
        "run --strict --expected-failures {}{}",
        known.path().display(),
        each("--only", rows)
    );
    let ran = finish(against_flawed(&words, &each("--flaw", flaws)).env("GITHUB_ACTIONS", "true"));
    let page = ran.exits(1).stdout;
    let errors: Vec<&str> = page.lines().filter(|line| line.starts_with("::error ")).collect();
    assert_eq!(errors.len(), 10, "{page}");
    for id in rows.split_whitespace().chain(["gone/row-11"]) {
        assert!(errors.iter().any(|line| line.contains(id)), "{id}: {page}");
    }
}

/// The command in the evidence for a snapshot case with this `call`, which is made to fail.
fn command_for(call: &str) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    let case = format!("about: Mine.\ncall: {call}\noutcome: {{exit_code: 99}}\n");
    std::fs::write(folder.path().join("mine.yaml"), case).unwrap();
    let words =
        format!("run --json - --only snapshot/mine --snapshots {}", folder.path().display());
    let ran = finish(&mut against_flawed(&words, "")).exits(1);
    ran.rows()[0]["command"].as_str().map(String::from)
}

#[test]
fn a_pasted_command_does_what_the_probe_did_and_spares_the_shell() {
    let text = "-v '$(echo no)' `echo no` \"%s\" \\n !! \u{1b}[2J é\u{202e}\n";
    let write = serde_json::json!({"stdout": text});
    for (ending, status) in [("{exit: 3}", 3), ("{signal: 9}", 137)] {
        let line =
            command_for(&format!("{{script: [{write}, {{stderr: zq}}, {ending}]}}")).unwrap();
        let pasted = format!("{line}\necho \"alive $?\"");
        let ran = finish(assert_cmd::Command::new("sh").args(["-c", &pasted])).exits(0);
        assert_eq!(ran.stdout, format!("{text}alive {status}\n"), "{line}");
        assert!(ran.stderr.starts_with("zq"));
    }
}

#[test]
fn a_command_that_is_not_the_probes_is_never_offered() {
    assert_eq!(command_for("{command: [echo, mine]}"), None);
    assert_eq!(command_for("{script: [{run: [[echo, mine], {}]}]}"), None);
}

#[test]
fn trees_and_group_signals_are_shown_as_a_shell_would_make_them() {
    let command = |row: &str, flaw: &str| {
        let ran = finish(&mut against_flawed(&format!("run --strict --json - --only {row}"), flaw));
        ran.exits(1).rows()[0]["command"].as_str().unwrap().to_owned()
    };
    assert_eq!(
        command("reaping/orphans", "--flaw no-sweep-on-return"),
        "( sleep 30 >/dev/null 2>&1 & ); sleep 1"
    );
    let signals = command("exec/group-signal", "--flaw shares-process-group");
    assert!(
        signals.contains("echo \"here it runs kill 0,") && signals.matches("kill").count() == 1,
        "{signals}"
    );
}

#[test]
fn a_ping_that_is_refused_is_not_put_down_to_blocking() {
    let words = "run --json - --only protocol/ping --only exec/concurrent";
    let ran = finish(&mut against_flawed(words, "--flaw no-ping --flaw one-call-at-a-time"));
    let causes: Vec<_> = ran.rows().iter().map(|row| row["cause"].clone()).collect();
    assert_eq!(causes, ["protocol/ping", "blocks-on-a-call"]);
}

#[test]
fn explain_takes_an_area_or_a_cause_and_shows_code() {
    let explain = |words: &str| finish(shellproof().arg("explain").args(words.split(' ')));
    explain("cancel").exits(0).says("cancel/silent").says("cancel/harmless");
    explain("no-sigkil").exits(2).says("did you mean no-sigkill?");
    explain("no-sigkill --lang node")
        .exits(0)
        .says("timeout/term-ignored")
        .says("\"SIGKILL\");\n}");
    explain("reaping/held-pipe --lang python").exits(0).says("def process_exited");
    explain("truncation/boundary --lang go").exits(0).says("func (c *capture) text()");
    explain("truncation --lang rust").exits(0).says("pub fn render");
    explain("restart/budget --lang node").exits(0).says("--lang rust has some");
}
