//! Every check is seen to fail, and to pass.

use std::collections::BTreeSet;
use std::sync::Mutex;

use crate::support::*;

/// The runs mostly wait.
const AT_ONCE: usize = 8;

fn table() -> Vec<(String, Vec<String>)> {
    let text = std::fs::read_to_string(repository().join("fixtures/flawed/flaws.txt")).unwrap();
    let row = |line: &str| {
        let mut words = line.split_whitespace().map(String::from);
        Some((words.next()?, words.collect()))
    };
    text.lines().filter(|line| !line.starts_with('#')).filter_map(row).collect()
}

#[test]
fn every_check_has_a_flaw_that_trips_it() {
    let listed = finish(shellproof().arg("list")).exits(0).stdout;
    let checks: BTreeSet<String> =
        listed.lines().map(|line| line.split(' ').next().unwrap().into()).collect();
    let tripped: BTreeSet<String> = table().into_iter().flat_map(|(_, checks)| checks).collect();
    assert_eq!(checks.symmetric_difference(&tripped).collect::<Vec<_>>(), [""; 0]);
}

/// What went wrong, if the flaw did not trip all of its checks.
fn trial(flaw: &str, checks: &[String]) -> Option<String> {
    let words = checks.iter().fold("run --strict --slow --json -".to_owned(), |words, id| {
        format!("{words} --only {id}")
    });
    let (name, style) = flaw.split_once('@').unwrap_or((flaw, "nezha"));
    let ran = finish_now(&mut match style {
        "http" => over_http(&words, &format!("--flaw {name}")),
        "bare" => against_flawed(&words, &format!("--flaw {name}")),
        // Prose gets no config, so that its timeout and cap have to be inferred.
        "prose" => against_flawed(&words, &format!("--flaw {name} --style prose")),
        _ => against_flawed(&words, &format!("--flaw {name} --style {style} --config {{config}}")),
    });
    let mut tripped = ran.ids_with(&["fail", "warn"]);
    // That row needs programs that the machine may not have.
    tripped.extend(
        ran.ids_with(&["skip"])
            .into_iter()
            .filter(|id| id == "detach/multiplexers" && !has_a_multiplexer()),
    );
    (ran.code != Some(1) || tripped.len() != checks.len())
        .then(|| format!("== {flaw} must trip {checks:?}\n{}", ran.stderr))
}

fn has_a_multiplexer() -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap())
        .any(|folder| folder.join("tmux").exists() || folder.join("screen").exists())
}

/// `FLAW=name` tries only the flaws whose row contains that.
#[test]
fn each_flaw_trips_its_checks() {
    let only = std::env::var("FLAW").unwrap_or_default();
    let rows: Vec<_> =
        table().into_iter().filter(|row| format!("{row:?}").contains(&only)).collect();
    assert!(!rows.is_empty(), "no flaw matches {only}");
    let (rows, misses) = (Mutex::new(rows), Mutex::new(Vec::new()));
    let next = || rows.lock().unwrap().pop();
    let work = || {
        while let Some((flaw, checks)) = next() {
            let miss = trial(&flaw, &checks);
            misses.lock().unwrap().extend(miss);
        }
    };
    let _whole = MACHINE.write();
    std::thread::scope(|scope| (0..AT_ONCE).for_each(|_| drop(scope.spawn(work))));
    let misses = misses.into_inner().unwrap();
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}

/// The control: what trips a check above is the flaw, and not the rest of that server.
#[test]
fn without_a_flaw_the_same_server_conforms() {
    let _whole = MACHINE.write();
    let ran =
        finish_now(&mut against_flawed("run --strict --json -", "--config {config}")).exits(0);
    let skipped = ran.ids_with(&["skip"]);
    let skipped: Vec<_> = skipped
        .iter()
        .filter(|id| !id.starts_with("http/") && *id != "detach/multiplexers")
        .collect();
    assert_eq!(skipped, ["exec/shell-syntax", "timeout/default", "healthcheck/default-timeout"]);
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
    let ran = finish_now(shellproof().args(["run", "--strict", "--json", "-"])).exits(0);
    let rows = ran.rows();
    let is_telling = |row: &&serde_json::Value| {
        let id = row["id"].as_str().unwrap();
        row["verdict"] != "pass"
            && !id.starts_with("http/")
            && (id != "detach/multiplexers" || has_a_multiplexer())
    };
    let skipped = rows
        .iter()
        .filter(is_telling)
        .map(|row| format!("{} {}: {}\n", row["id"], row["tool"], row["reason"]));
    insta::assert_snapshot!("reference_skips", skipped.collect::<String>());
}
