//! `--badge`, where a run falls short. `controls` has the badge of a whole run.

use crate::support::*;

/// The run and its badge, where that was `earlier`.
fn with_badge(words: &str, server: &str) -> (Ran, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "earlier").unwrap();
    let words = format!("run --adapter nezha --badge {} {words}", file.path().display());
    (finish(&mut against_flawed(&words, server)), std::fs::read_to_string(&file).unwrap())
}

#[test]
fn a_partial_run_gets_no_badge() {
    for (words, server) in
        [("--only protocol/ping", ""), ("--fail-fast --jobs 1", "--flaw crashes-on-failure")]
    {
        let (ran, badge) = with_badge(words, server);
        ran.says("this run is partial, so it gets no badge");
        assert_eq!(badge, "earlier");
    }
}

#[test]
fn a_server_that_cannot_be_checked_loses_its_earlier_badge() {
    let (ran, badge) = with_badge("", "--flaw fails-to-start");
    ran.exits(2);
    assert!(badge.contains(">not judged</text>"), "{badge}");
}
