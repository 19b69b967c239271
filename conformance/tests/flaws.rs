//! Every check is seen to fail: one test for each line of `fixtures/flawed/flaws.txt`.
//! The report must also show the causes that the line gives, and no other.

#[allow(dead_code, reason = "the suite uses the rest")]
mod support;

use std::collections::BTreeSet;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Failed, Trial};
use regex::Regex;

use crate::support::*;

/// The runs mostly wait.
const AT_ONCE: usize = 12;

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(AT_ONCE);
    let mut tests = vec![Trial::test("every_check_has_a_flaw", every_check_has_a_flaw)];
    tests.push(Trial::test("every_cause_has_a_flaw", every_cause_has_a_flaw));
    for flaw in table() {
        tests.push(Trial::test(flaw.name.clone(), move || shows(&flaw)));
    }
    libtest_mimic::run(&arguments, tests).exit_code()
}

struct Flaw {
    name: String,
    trips: Vec<String>,
    also_runs: Vec<String>,
    causes: Vec<String>,
}

fn table() -> Vec<Flaw> {
    let text = std::fs::read_to_string(repository().join("fixtures/flawed/flaws.txt")).unwrap();
    let flaw = |line: &str| {
        let (rows, causes) = line.split_once("=>").unwrap_or((line, ""));
        let mut words = rows.split_whitespace().map(String::from);
        let name = words.next()?;
        let (also_runs, trips) = words.partition(|row| row.starts_with('+'));
        let causes = causes.split_whitespace().map(String::from).collect();
        Some(Flaw { name, trips, also_runs, causes })
    };
    text.lines().filter(|line| !line.starts_with('#')).filter_map(flaw).collect()
}

fn every_check_has_a_flaw() -> Result<(), Failed> {
    let listed = finish(shellproof().arg("list")).exits(0).stdout;
    let checks: BTreeSet<String> =
        listed.lines().map(|line| line.split(' ').next().unwrap().into()).collect();
    let tripped: BTreeSet<String> = table().into_iter().flat_map(|flaw| flaw.trips).collect();
    assert_eq!(checks.symmetric_difference(&tripped).collect::<Vec<_>>(), [""; 0]);
    Ok(())
}

fn every_cause_has_a_flaw() -> Result<(), Failed> {
    let mut unseen = BTreeSet::new();
    for file in std::fs::read_dir(repository().join("conformance/src/report/cause"))? {
        let text = std::fs::read_to_string(file?.path())?;
        unseen.extend(text.lines().filter_map(|it| it.strip_prefix("- id: ")).map(String::from));
    }
    assert!(!unseen.is_empty());
    table().iter().flat_map(|flaw| flaw.causes.first()).for_each(|cause| _ = unseen.remove(cause));
    assert_eq!(unseen, BTreeSet::new());
    Ok(())
}

/// Many flaws are races, which the flawed server can win on a busy machine. So one that does not
/// show beside the others must show alone.
fn shows(flaw: &Flaw) -> Result<(), Failed> {
    let shared = MACHINE.read();
    let beside_others = trips_its_checks(flaw);
    drop(shared);
    beside_others.or_else(|_| {
        eprintln!("{} did not show as listed beside other flaws, and is tried alone", flaw.name);
        let _whole = MACHINE.write();
        trips_its_checks(flaw)
    })
}

fn trips_its_checks(flaw: &Flaw) -> Result<(), Failed> {
    let Flaw { name, trips, also_runs, causes } = flaw;
    let only = |id: &String| format!(" --only {}", id.trim_start_matches('+'));
    let words = "run --strict --slow --json -".to_owned()
        + &trips.iter().chain(also_runs).map(only).collect::<String>();
    let (name, style) = name.split_once('@').unwrap_or((name, "nezha"));
    let ran = finish_now(&mut match style {
        "http" => over_http(&words, &format!("--flaw {name}")),
        "ini" => {
            let adapter = repository().join(OTHER_POLICY);
            let words = format!("{words} --adapter {}", adapter.display());
            against_flawed(&words, &format!("--flaw {name} --services {{config}}"))
        }
        "killed" => {
            let adapter = repository().join("fixtures/flawed/detached-killed.yaml");
            let words = format!("{words} --adapter {}", adapter.display());
            against_flawed(&words, &format!("--flaw {name}"))
        }
        "bare" => against_flawed(&words, &format!("--flaw {name}")),
        "nezha" | "shell" | "json-text" | "python-dict" => {
            against_flawed(&words, &format!("--flaw {name} --style {style} --config {{config}}"))
        }
        // The others get no config, so that their timeouts and caps have to be inferred.
        _ => against_flawed(&words, &format!("--flaw {name} --style {style}")),
    });
    let mut tripped = ran.ids_with(&["fail", "warn"]);
    // That row needs programs that the machine may not have.
    tripped.extend(
        ran.ids_with(&["skip"])
            .into_iter()
            .filter(|id| id == "detach/multiplexers" && !has_a_multiplexer()),
    );
    if ran.code != Some(1) || !trips.iter().all(|id| tripped.contains(id)) {
        return Err(format!("it must trip {trips:?}\n{}", ran.stderr).into());
    }
    let is_of_another_era = |row: &serde_json::Value| {
        name.split_once(':').is_some_and(|(_, era)| row["eras"] != serde_json::json!([era]))
    };
    if ran
        .rows()
        .iter()
        .any(|row| trips.iter().any(|id| row["id"] == *id) && is_of_another_era(row))
    {
        return Err(format!("it must be reported in its era alone\n{}", ran.stderr).into());
    }
    let shown = causes_shown(&ran.stderr);
    let are_its_own = causes.is_empty() && shown.iter().all(|cause| trips.contains(cause));
    if shown != *causes && !are_its_own {
        return Err(format!("it shows {shown:?}, and not {causes:?}\n{}", ran.stderr).into());
    }
    if std::env::var_os("PASTE_RERUN_LINES").is_some() { reruns_alike(&ran) } else { Ok(()) }
}

/// The first breach's rerun line, as a user would paste it.
fn reruns_alike(ran: &Ran) -> Result<(), Failed> {
    let rows = ran.rows();
    let breach = rows.iter().find(|row| row["verdict"] == "fail" || row["verdict"] == "warn");
    let Some(breach) = breach else { return Ok(()) };
    let line = breach["rerun"].as_str().ok_or("no rerun line")?.replace("[redacted]", TOKEN);
    let line = line.replacen("shellproof run", r#""$0" run --json -"#, 1);
    let mut shell = assert_cmd::Command::new("sh");
    let again = finish_now(shell.args(["-c", &line, HARNESS]).env("SHELLPROOF_TOKEN", TOKEN));
    let is_alike =
        |row: &serde_json::Value| ["id", "verdict"].iter().all(|it| row[it] == breach[it]);
    if again.rows().iter().any(is_alike) {
        Ok(())
    } else {
        Err(format!("{line}\n{}", again.stderr).into())
    }
}

/// A heading ends with the name of a cause, or else its row is its own.
fn causes_shown(report: &str) -> Vec<String> {
    let heading = Regex::new(r"(?m)^(?:FAIL|WARN) (\S+) .*?(?: \(([a-z-]+)\))?$").unwrap();
    let cause = |found: regex::Captures| found.get(2).map_or(&found[1], |it| it.as_str()).into();
    heading.captures_iter(report).map(cause).collect()
}
