//! However a command is ended, it gets one signal that it can act on, and time to act.

use std::fs;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::endings::{ENDINGS, Ending, end_by};
use crate::support::{AtOnce, PATIENCE, Scratch, assert_contains, eventually};

/// `perl catch.pl NAME SIGNAL... [-- PROGRAM...]` writes each signal that it catches to NAME.
/// With no program to run, it makes `ready`.
const CATCHER: &str = r#"
my $name = shift;
my @caught;
while (my $signal = shift) {
    last if $signal eq "--";
    $SIG{$signal} = sub { push @caught, $signal };
}
if (!@ARGV) { open my $ready, ">", "ready" } elsif (!fork) { exec @ARGV }
select undef, undef, undef, 0.01 until @caught;
1 until wait == -1 && !$!{EINTR};
open my $file, ">", $name;
print $file "@caught";
"#;

/// It takes its time, and has more to say than a pipe holds.
const SLOW_CLEAN_UP: &str = "trap 'sleep 0.4 && seq 30000 && seq 30000 >&2 && echo >>saved; exit' TERM; \
                             mkfifo never; touch ready; read _ <>never";

fn read(scratch: &Scratch, name: &str) -> String {
    fs::read_to_string(scratch.join(name)).unwrap_or_default()
}

#[test]
fn each_process_gets_the_one_signal_that_it_can_act_on() {
    let command = "perl catch.pl only-term TERM -- perl catch.pl parent INT TERM -- bash -c '\
                   trap \"echo INT >shell; exit\" INT; trap \"echo TERM >shell; exit\" TERM; \
                   perl catch.pl only-int INT -- perl catch.pl child INT TERM; true'; true";
    ENDINGS.at_once(|ending| {
        let scratch = Scratch::new();
        fs::write(scratch.join("catch.pl"), CATCHER).unwrap();
        end_by(ending, &scratch, command);
        let names = ["only-term", "parent", "shell", "only-int", "child"];
        let caught = names.map(|name| read(&scratch, name));
        assert_eq!(caught, ["TERM", "INT", "TERM\n", "INT", "TERM"], "{ending:?}");
    });
}

#[test]
fn a_shell_that_waits_for_a_command_gets_sigterm_although_it_catches_sigint() {
    let scratch = Scratch::new();
    let (mut server, fifo) = (scratch.serve("preset: agent"), scratch.fifo("hold"));
    let id = server.start_job("cat hold; touch went-on");
    let _running = fifo.reader();
    assert_eq!(server.run("job", json!({"id": id, "stop": true}))["signal"], "SIGTERM");
    assert!(!scratch.join("went-on").exists());
}

#[test]
fn a_slow_clean_up_that_writes_is_finished_on_every_ending() {
    ENDINGS.at_once(|ending| {
        let scratch = Scratch::new();
        end_by(ending, &scratch, SLOW_CLEAN_UP);
        assert_eq!(read(&scratch, "saved"), "\n", "{ending:?}");
    });
}

#[test]
fn a_clean_up_outlives_the_reader_of_its_output() {
    let forms = ["bash slow 2>&1 | tail", "exec > >(cat); bash slow", "echo $(bash slow)"];
    forms.at_once(|command| {
        [Ending::Stop, Ending::Signalled(Signal::SIGKILL)].at_once(|ending| {
            let scratch = Scratch::new();
            fs::write(scratch.join("slow"), SLOW_CLEAN_UP).unwrap();
            end_by(ending, &scratch, command);
            assert_eq!(read(&scratch, "saved"), "\n", "{command}: {ending:?}");
        });
    });
}

#[test]
fn gnu_timeout_gets_no_signal_to_repeat() {
    let scratch = Scratch::new();
    fs::write(scratch.join("catch.pl"), CATCHER).unwrap();
    // With its own signal, it would say that it passes one on.
    end_by(Ending::Stop, &scratch, "timeout --verbose 60 perl catch.pl caught INT 2>said");
    assert_eq!([read(&scratch, "caught"), read(&scratch, "said")], ["INT", ""]);
}

#[test]
fn what_a_command_leaves_behind_may_clean_up_too() {
    let scratch = Scratch::new();
    let command = format!("({SLOW_CLEAN_UP}) & until [ -e ready ]; do sleep 0.01; done");
    let text = scratch.serve("").text("run_command", json!({"command": command}));
    assert_eq!(read(&scratch, "saved"), "\n");
    assert!(!text.contains("SIGKILL"), "{text}");
}

#[test]
fn a_service_finishes_its_stop_after_the_server_has_left() {
    [None, Some(Signal::SIGTERM), Some(Signal::SIGKILL)].at_once(|signal| {
        let scratch = Scratch::new();
        let (fifo, _never) = (scratch.fifo("hold"), scratch.fifo("never"));
        let command = "trap 'echo >>signals; cat hold && seq 30000 && touch saved; exit' TERM; \
                       echo up; read _ <>never";
        let mut server = scratch.serve(json!({"before": [{"command": command}]}).to_string());
        server.logged("up");
        match signal {
            Some(signal) => server.signal(signal),
            None => drop(server.take_stdin()),
        }
        let saving = fifo.reader();
        server.ended();
        drop(saving);
        assert!(eventually(|| scratch.running().is_empty()));
        assert!(scratch.join("saved").exists(), "{signal:?}");
        assert_eq!(read(&scratch, "signals"), "\n");
    });
}

#[test]
fn a_stop_under_way_gets_no_second_signal_when_the_server_goes() {
    [Signal::SIGTERM, Signal::SIGKILL].at_once(|signal| {
        let scratch = Scratch::new();
        let (mut server, _never) = (scratch.serve(""), scratch.fifo("never"));
        let command =
            "trap 'echo >>signals' TERM; echo up; exec 3<>never; while :; do read _ <&3; done";
        let id = &server.run("run_command", json!({"command": command, "until": "up"}))["job"];
        server.send("tools/call", json!({"name": "job", "arguments": {"id": id, "stop": true}}));
        assert!(eventually(|| scratch.join("signals").exists()));
        server.signal(signal);
        assert!(eventually(|| scratch.running().is_empty()));
        assert_eq!(read(&scratch, "signals"), "\n", "{signal}");
    });
}

#[test]
fn a_service_that_ignores_its_signal_is_killed_after_its_grace() {
    [Signal::SIGTERM, Signal::SIGKILL].at_once(|signal| {
        let scratch = Scratch::new();
        let fifo = scratch.fifo("hold");
        let server = scratch.serve("before: [{command: trap '' TERM; cat hold, stop_grace: 2s}]");
        let running = fifo.reader();
        server.signal(signal);
        assert!(running.is_gone_within(PATIENCE));
    });
}

#[test]
fn the_text_says_when_sigkill_was_needed() {
    let scratch = Scratch::new();
    let (mut server, fifo) = (scratch.serve("connect: {stop_grace: 300ms}"), scratch.fifo("hold"));
    let mut stopped = |command| {
        let id = server.start_job(command);
        let running = fifo.reader();
        let result = server.call("job", json!({"id": id, "stop": true}));
        assert!(running.is_gone_within(Duration::ZERO));
        [&result["content"][0]["text"], &result["structuredContent"]["note"]]
            .map(|it| it.to_string())
    };
    for half in stopped("(trap '' TERM; exec cat hold); true") {
        assert_contains(&half, "SIGKILL was needed");
        assert_contains(&half, "300ms");
    }
    assert!(!stopped("cat hold; true").concat().contains("SIGKILL"));
}

#[test]
fn the_text_names_a_detached_process_once() {
    let daemon = "sh -c 'echo $$ >pid; exec cat hold' >/dev/null 2>&1";
    for (command, is_stopped) in [
        (format!("setsid {daemon} &"), false),
        (format!("setsid -f {daemon}"), false),
        ("setsid sh -c \"$DAEMON &\"".into(), false),
        (format!("setsid {daemon}; true"), true),
    ] {
        let scratch = Scratch::new();
        let (mut server, fifo) = (scratch.serve(""), scratch.fifo("hold"));
        let bystander = server.start_job("exec sleep 60");
        let command = format!("{command}\nuntil [ -s pid ]; do sleep 0.01; done");
        let wait = if is_stopped { "0s" } else { "60s" };
        let arguments = json!({"command": command, "wait": wait, "env": {"DAEMON": daemon}});
        let mut result = server.run("run_command", arguments);
        let running = fifo.reader();
        if is_stopped {
            result = server.run("job", json!({"id": result["job"], "stop": true}));
        }
        let pid = read(&scratch, "pid").trim().to_owned();
        let note = result["note"].as_str().unwrap_or_default();
        assert!(note.contains("detached") && note.contains(&pid), "{command}: {result}");
        assert!(!server.text("exec", json!({"cmd": "true"})).contains("detached"));
        assert!(!server.text("job", json!({"id": bystander, "stop": true})).contains("detached"));
        assert!(!running.is_gone_within(Duration::ZERO));
        kill(Pid::from_raw(pid.parse().unwrap()), Signal::SIGKILL).unwrap();
    }
}
