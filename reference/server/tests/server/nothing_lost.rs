//! Whatever a command writes is in a reply, in a named file, or counted as omitted.

use std::cell::RefCell;
use std::fs;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use regex::Regex;
use serde_json::{Value, json};

use crate::support::{AtOnce, BINARY, Scratch, Server, assert_contains, eventually};

/// Lines, redraws, whole and broken escapes, wide characters and bytes that are no text.
fn output() -> impl Strategy<Value = Vec<u8>> {
    let text = "[a-c1-3 é😀]{0,12}(\n|\r|\r\n|\x1b\\[1m|\x1b\\]|\x1bP|\x07|\x1b|\0)?";
    let piece = prop_oneof![30 => text.prop_map(String::into_bytes), 1 => Just(vec![0xff])];
    let count = prop_oneof![0..6usize, 0..200usize];
    let pieces = count.prop_flat_map(move |count| prop::collection::vec(piece.clone(), count));
    (pieces, prop_oneof![9 => Just(1), 1 => Just(400)])
        .prop_map(|(it, times)| it.concat().repeat(times))
}

fn number(text: &str, pattern: &str) -> Option<usize> {
    Regex::new(pattern).unwrap().captures(text).map(|found| found[1].parse().unwrap())
}

/// Requires that both halves of `result` account for what is new of `written`, and says how much
/// has been read then.
fn account(result: &Value, name: &str, written: &[u8], from: usize) -> usize {
    let (fields, text) =
        (&result["structuredContent"], result["content"][0]["text"].as_str().unwrap());
    let shown = fields[name].as_str().unwrap();
    let label = Regex::new(&format!("\n{name}( [^\n]*)?:\n")).unwrap().find(text);
    let Some(label) = label else {
        assert_eq!(shown, "");
        return from;
    };
    let tidied = number(label.as_str(), r"(\d+) bytes omitted").unwrap_or(0);
    let body = text[label.end()..].split("\nstderr").next().unwrap();
    assert_eq!(body.len() + tidied, shown.len(), "{text:?}");

    let replaced = number(text, &format!(r"bytes of {name} that are not UTF-8.*: (\d+)"));
    assert_eq!(replaced.unwrap_or(0), shown.matches('\u{fffd}').count());
    let bytes_of = |part: &str| part.replace('\u{fffd}', "?").len();
    let length = number(label.as_str(), r"truncated from (\d+)").unwrap_or(bytes_of(shown));
    let new = String::from_utf8_lossy(&written[from..from + length]);
    match shown.split_once("\n[... ") {
        Some((head, rest)) => {
            let (omitted, tail) = rest.split_once(" bytes omitted ...]\n").unwrap();
            assert!(new.starts_with(head) && new.ends_with(tail));
            assert_eq!(bytes_of(head) + omitted.parse::<usize>().unwrap() + bytes_of(tail), length);
        }
        None => assert!(new.starts_with(shown)),
    }
    if let Some(file) = fields[format!("{name}_file")].as_str() {
        assert_contains(text, &format!("all of {name} is in {file}"));
        let saved = fs::read(file).unwrap();
        assert!(saved.len() >= from + length && written.starts_with(&saved));
    }
    from + length
}

#[test]
fn every_byte_is_in_a_reply_or_a_file_or_is_counted() {
    ["preset: agent", "connect: {shell: bash}"].at_once(|config| {
        let scratch = Scratch::new();
        let server =
            RefCell::new(Server::start(scratch.configured(config).env("TMPDIR", scratch.path())));
        let routes = prop::sample::select(vec![
            "cat out; cat err >&2",
            "cat err >&2 & cat out; wait; kill -KILL $$",
            "cat out > >(sleep 0.02; cat); cat err > >(cat | cat >&2)",
            "exec > >(cat) 2> >(cat >&2); sleep 60 & cat out; cat err >&2; exit 3",
        ]);
        let waits = prop::sample::select(vec!["0s", "3ms", "60s"]);
        let cases = ([output(), output()], routes, waits, prop_oneof![1..600usize, Just(0)]);
        let seeded = Config {
            cases: 40,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        };
        let checked = TestRunner::new(seeded).run(&cases, |(written, command, wait, cap)| {
            let mut server = server.borrow_mut();
            fs::write(scratch.join("out"), &written[0]).unwrap();
            fs::write(scratch.join("err"), &written[1]).unwrap();
            let arguments = json!({"command": command, "wait": wait, "max_output_bytes": cap});
            let mut result = server.call("run_command", arguments);
            let mut read = [0, 0];
            loop {
                read = [0, 1]
                    .map(|it| account(&result, ["stdout", "stderr"][it], &written[it], read[it]));
                let fields = &result["structuredContent"];
                if fields["running"] == false {
                    prop_assert_eq!(read, written.each_ref().map(Vec::len));
                    return Ok(());
                }
                result = server.call("job", json!({"id": fields["job"], "wait": "5ms"}));
            }
        });
        checked.unwrap();
    });
}

#[test]
fn a_reader_may_finish_and_a_background_job_with_input_is_no_reader() {
    let scratch = Scratch::new();
    let mut server = scratch.serve("preset: agent");
    let reader = "while read -r line; do sleep 0.05 </dev/null; echo $line; done | tee -i log";
    for command in [format!("seq 9 > >({reader})"), format!("exec > >({reader}); sleep 60 & seq 9")]
    {
        let lines = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";
        assert_eq!(server.shell(&command), lines);
        assert_eq!(fs::read_to_string(scratch.join("log")).unwrap(), lines);
    }
    for command in ["echo | sleep 60 &", "sleep 60 <<<text &", "(sleep 60 &) <&0"] {
        let text = server.text("run_command", json!({"command": command, "stdin": "unread"}));
        assert!(
            text.contains("background processes killed: 1") && !text.contains("missing"),
            "{text}"
        );
    }
}

#[test]
fn a_reader_that_is_at_work_may_take_longer_than_an_idle_one() {
    let slow_behind_a_quick_one = "cat | while read -r line; do sleep 1; echo $line; done";
    let computing = "perl -e '@lines = <>; 1 while time < $^T + 6; print @lines'";
    [slow_behind_a_quick_one, computing].at_once(|reader| {
        let scratch = Scratch::new();
        let shown = scratch.serve("preset: agent").shell(&format!("seq 6 > >({reader})"));
        assert_eq!(shown, "1\n2\n3\n4\n5\n6\n", "{reader}");
    });
}

#[test]
fn a_reader_that_does_not_finish_is_ended_with_a_word() {
    ["100ms", "60s"].at_once(|timeout| {
        let scratch = Scratch::new();
        let arguments = json!({"command": "echo lost > >(sleep 600; cat)", "timeout": timeout});
        let text = scratch.serve("preset: agent").text("run_command", arguments);
        assert!(text.contains("output may be missing") || text.starts_with("timed out"), "{text}");
        assert_eq!(scratch.running(), []);
    });
}

fn has_ended(server: &mut Server) -> bool {
    !server.run("job", json!({}))["jobs"].to_string().contains(r#""running":true"#)
}

#[test]
fn a_finished_job_stays_until_it_is_read_or_is_dropped_with_a_word() {
    let scratch = Scratch::new();
    let (mut server, fifo) = (scratch.serve(""), scratch.fifo("hold"));
    let finish_unread = |server: &mut Server| {
        let id = server.start_job("exec <hold; cat; echo kept");
        drop(fifo.reader());
        assert!(eventually(|| has_ended(server)));
        id
    };
    let [first, second] = [(); 2].map(|()| finish_unread(&mut server));
    for _ in 0..70 {
        let id = server.start_job("exec sleep 60");
        server.run("job", json!({"id": id, "stop": true}));
    }
    assert_contains(&server.text("job", json!({})), "5 bytes unread");
    assert_eq!(server.run("job", json!({"id": first}))["stdout"], "kept\n");

    let (held, mut started) = (fifo.hold(), scratch.fifo("started").hold());
    (0..256).for_each(|_| drop(server.start_job("exec <hold; echo >started; exec cat")));
    std::io::Read::read_exact(&mut started, &mut [0; 256]).unwrap();
    drop(held);
    let mut told = String::new();
    assert!(eventually(|| {
        let list = server.text("job", json!({}));
        told += &list;
        !list.contains("running")
    }));
    told += &server.text("job", json!({}));
    let notice = format!("job {} ended unread", second.as_str().unwrap());
    assert_eq!(told.matches(&notice).count(), 1);
    assert_contains(&told, "5 bytes of output are omitted");
    assert_contains(&server.refusal("job", json!({"id": second})), "dropped with its output");
}

#[test]
fn until_looks_in_what_was_cut_and_denies_only_what_it_could_search() {
    for (flags, lines, expected) in [
        (&["--preset=agent"][..], 200_000, None),
        (&[], 200_000, Some("bytes that were dropped unsearched")),
        (&[], 9000, None),
    ] {
        let scratch = Scratch::new();
        let fifos = [scratch.fifo("a"), scratch.fifo("b")];
        let mut server =
            Server::start(scratch.command(BINARY).args(flags).env("TMPDIR", scratch.path()));
        let burst = |word| format!("seq {lines}; echo {word}; seq {lines}; echo end");
        let command = format!("cat a; {}; cat b; {}; cat a", burst("one"), burst("two"));
        let arguments = json!({"command": command, "wait": "0s", "max_output_bytes": 300});
        let id = &server.run("run_command", arguments)["job"];
        let mut until =
            |text: &str| server.text("job", json!({"id": id, "until": text, "wait": "0s"}));

        drop(fifos[0].reader());
        let paused = fifos[1].reader();
        let unread = until("one");
        assert!(!unread.contains("not written"), "{unread}");
        assert_eq!(unread.contains("unsearched"), expected.is_some(), "{unread}");

        drop(paused);
        let _paused = fifos[0].reader();
        until("end");
        assert_contains(&until("two"), expected.unwrap_or("in a part that an earlier reply cut"));
        assert!(!until("two").contains("an earlier reply cut"));
    }
}
