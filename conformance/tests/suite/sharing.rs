//! Checks share servers, and no verdict depends on it.

use crate::support::*;

const ROWS: &str = "--jobs 1 --json - --only protocol/bad-arguments --only protocol/garbage-line \
                    --only exec/failure-* --only exec/streams-apart --only snapshot/success*";

/// The run, and how often it started the server.
fn count_launches(words: &str, flaw: &str) -> (Ran, usize) {
    let log = tempfile::NamedTempFile::new().unwrap();
    let ran = finish(
        shellproof()
            .args(words.split_whitespace())
            .args(["--", "sh", "-c", r#"echo >>"$0"; exec "$@""#])
            .arg(log.path())
            .arg(flawed_server())
            .args(flaw.split_whitespace()),
    );
    (ran, std::fs::read(log.path()).unwrap().len())
}

#[test]
fn a_sound_server_is_started_less_often_than_with_fresh() {
    let (shared, few) = count_launches(&format!("run {ROWS}"), "");
    let (fresh, many) = count_launches(&format!("run --fresh {ROWS}"), "");
    let passes = shared.exits(0).ids_with(&["pass"]);
    assert_eq!(passes, fresh.exits(0).ids_with(&["pass"]));
    assert!(many >= passes.len() && few * 2 < many, "{few} and {many} for {passes:?}");
}

#[test]
fn damage_by_one_check_is_not_blamed_on_the_next() {
    for flaw in ["crashes-on-failure", "dies-on-garbage", "dies-on-nul-in-cmd"] {
        let breaches = |option| {
            let (ran, _) =
                count_launches(&format!("run --strict {option} {ROWS}"), &format!("--flaw {flaw}"));
            ran.exits(1).ids_with(&["fail", "warn", "error"])
        };
        assert_eq!(breaches(""), breaches("--fresh"), "{flaw}");
    }
}

#[test]
fn a_server_that_a_check_had_to_itself_is_not_handed_on() {
    let launches = |option| {
        let rows = "--only confinement/inherits-basics --only snapshot/success";
        let (ran, count) = count_launches(&format!("run --jobs 1 --json - {option} {rows}"), "");
        assert_eq!(ran.exits(0).ids_with(&["pass"]).len(), 2);
        count
    };
    assert_eq!(launches(""), launches("--fresh"));
}

#[test]
fn fail_fast_ends_the_run_at_the_first_failure() {
    let failures = |option| {
        let words = format!("run {option} {ROWS}");
        finish(&mut against_flawed(&words, "--flaw swaps-streams")).exits(1).ids_with(&["fail"])
    };
    assert_eq!(failures("--fail-fast").len(), 1);
    assert!(failures("").len() > 1);
}

#[test]
fn late_checks_are_confirmed_together_with_the_same_verdicts() {
    let _whole = MACHINE.write();
    let confirmed = |option| {
        let words =
            format!("run {option} --json - --only reaping/held-pipe --only detach/does-not-pin");
        let ran = finish_now(&mut against_flawed(&words, "--flaw waits-for-eof")).exits(1);
        assert_eq!(ran.ids_with(&["fail"]).len(), 2, "{}", ran.stderr);
        Vec::from_iter(ran.rows().iter().map(|row| row["note"].to_string()))
    };
    // Other work on this machine may send them on to run alone.
    assert!(confirmed("").iter().all(|note| note.contains("confirmed by running it")));
    assert!(confirmed("--fresh").iter().all(|note| note.contains("confirmed by running it alone")));
}

/// Forty rows of one plain call each, which take turns on one server.
fn forty_plain_rows(options: &str, server: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    for number in 0..40 {
        let case = "about: A line.\ncall: {script: [stdout: zq]}\noutcome: {stdout: zq}\n";
        std::fs::write(folder.path().join(format!("plain-{number:02}.yaml")), case).unwrap();
    }
    let words = format!(
        "run --json - --jobs 1 --only snapshot/plain-* --snapshots {} {options}",
        folder.path().display()
    );
    finish(&mut against_flawed(&words, server))
}

#[test]
fn what_only_a_used_server_does_wrong_is_a_breach_with_its_history() {
    for flaw in ["wrong", "crashes", "hangs", "fails"] {
        let ran =
            forty_plain_rows("--time-scale 0.3", &format!("--flaw {flaw}-after-thirty-calls"))
                .exits(1);
        assert_eq!(ran.ids_with(&["fail", "error", "skip"]), ["history/used-server"], "{flaw}");
        let row = &ran.rows()[0];
        assert_eq!(row["history"].as_array().unwrap().len(), 31, "{row}");
        assert!(row["rerun"].as_str().unwrap().contains("--only snapshot/plain-30 --jobs 1"));
    }
    forty_plain_rows("--fresh", "--flaw crashes-after-thirty-calls").exits(0);
}

#[test]
fn a_server_that_is_at_work_or_whose_reply_is_on_its_way_is_only_late() {
    for way in ["--way toils-once", "--way pauses-within-one-reply"] {
        forty_plain_rows("--time-scale 0.15", way).exits(0).says("but on time");
    }
}

#[test]
fn an_idle_server_that_answers_just_after_the_wait_for_it_is_only_late() {
    // The wait is 3.6 s, and the server is then looked at for a second.
    forty_plain_rows("--time-scale 0.24", "--way waits-once").exits(0);
}
