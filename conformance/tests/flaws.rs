//! Every check is seen to fail: one test for each line of `fixtures/flawed/flaws.txt`.
//! Where `causes.txt` has the flaw too, the report must give that cause and no other.

#[allow(dead_code, reason = "the suite uses the rest")]
mod support;

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use libtest_mimic::{Arguments, Failed, Trial};

use crate::support::*;

/// The runs mostly wait.
const AT_ONCE: usize = 8;

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(AT_ONCE);
    let mut tests = vec![Trial::test("every_check_has_a_flaw", every_check_has_a_flaw)];
    tests.push(Trial::test("every_cause_has_a_flaw", every_cause_has_a_flaw));
    let causes: BTreeMap<_, _> = read("causes.txt").into_iter().collect();
    for (flaw, checks) in table() {
        let cause = causes.get(&flaw).cloned().unwrap_or_default();
        tests.push(Trial::test(flaw.clone(), move || trips_its_checks(&flaw, &checks, &cause)));
    }
    libtest_mimic::run(&arguments, tests).exit_code()
}

fn table() -> Vec<(String, Vec<String>)> {
    read("flaws.txt")
}

fn read(name: &str) -> Vec<(String, Vec<String>)> {
    let text = std::fs::read_to_string(repository().join("fixtures/flawed").join(name)).unwrap();
    let row = |line: &str| {
        let mut words = line.split_whitespace().map(String::from);
        Some((words.next()?, words.collect()))
    };
    text.lines().filter(|line| !line.starts_with('#')).filter_map(row).collect()
}

fn every_check_has_a_flaw() -> Result<(), Failed> {
    let listed = finish(shellproof().arg("list")).exits(0).stdout;
    let checks: BTreeSet<String> =
        listed.lines().map(|line| line.split(' ').next().unwrap().into()).collect();
    let tripped: BTreeSet<String> = table().into_iter().flat_map(|(_, checks)| checks).collect();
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
    let flaws: BTreeMap<_, _> = table().into_iter().collect();
    for (flaw, words) in read("causes.txt") {
        assert!(flaws.contains_key(&flaw), "causes.txt has {flaw}, and flaws.txt has not");
        unseen.remove(&words[0]);
    }
    assert_eq!(unseen, BTreeSet::new());
    Ok(())
}

/// `cause` is the rest of the flaw's line in `causes.txt`, if it has one.
fn trips_its_checks(flaw: &str, checks: &[String], cause: &[String]) -> Result<(), Failed> {
    let words = checks
        .iter()
        .chain(cause.iter().skip(1))
        .fold("run --strict --slow --json -".to_owned(), |words, id| {
            format!("{words} --only {id}")
        });
    let (name, style) = flaw.split_once('@').unwrap_or((flaw, "nezha"));
    let ran = finish_now(&mut match style {
        "http" => over_http(&words, &format!("--flaw {name}")),
        "ini" => {
            let adapter = repository().join(OTHER_POLICY);
            let words = format!("{words} --adapter {}", adapter.display());
            against_flawed(&words, &format!("--flaw {name} --services {{config}}"))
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
    if ran.code != Some(1) || !checks.iter().all(|id| tripped.contains(id)) {
        return Err(format!("it must trip {checks:?}\n{}", ran.stderr).into());
    }
    for row in ran.rows().iter().filter(|row| row["verdict"] == "fail" || row["verdict"] == "warn")
    {
        let is_named = cause.first().map_or(row["cause"].is_string(), |id| row["cause"] == **id);
        if !is_named || !row["fix"].is_string() {
            return Err(
                format!("{} must have the cause {cause:?}\n{}", row["id"], ran.stderr).into()
            );
        }
    }
    Ok(())
}
