//! Every check is seen to fail: one test for each line of `fixtures/flawed/flaws.txt`.

#[allow(dead_code, reason = "the suite uses the rest")]
mod support;

use std::collections::BTreeSet;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Failed, Trial};

use crate::support::*;

/// The runs mostly wait.
const AT_ONCE: usize = 8;

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(AT_ONCE);
    let mut tests = vec![Trial::test("every_check_has_a_flaw", every_check_has_a_flaw)];
    for (flaw, checks) in table() {
        tests.push(Trial::test(flaw.clone(), move || trips_its_checks(&flaw, &checks)));
    }
    libtest_mimic::run(&arguments, tests).exit_code()
}

fn table() -> Vec<(String, Vec<String>)> {
    let text = std::fs::read_to_string(repository().join("fixtures/flawed/flaws.txt")).unwrap();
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

fn trips_its_checks(flaw: &str, checks: &[String]) -> Result<(), Failed> {
    let words = checks.iter().fold("run --strict --slow --json -".to_owned(), |words, id| {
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
    if ran.code != Some(1) || tripped.len() != checks.len() {
        return Err(format!("it must trip {checks:?}\n{}", ran.stderr).into());
    }
    Ok(())
}
