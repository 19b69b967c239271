//! The server holds when it is killed, blinded, crowded or short of processes.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::{BINARY, PATIENCE, Scratch, Server, assert_contains, eventually};

fn children(server: &Server) -> Vec<Pid> {
    let list = fs::read_to_string(format!("/proc/{0}/task/{0}/children", server.pid())).unwrap();
    list.split_whitespace().map(|pid| Pid::from_raw(pid.parse().unwrap())).collect()
}

/// `KILLS=1000` makes it a measurement.
#[test]
fn sigkill_during_a_burst_of_spawns_leaves_no_command() {
    let kills: usize = std::env::var("KILLS").map_or(25, |kills| kills.parse().unwrap());
    for round in 0..kills {
        let scratch = Scratch::new();
        let mut started = scratch.fifo("started").hold();
        let mut server = scratch.serve("");
        for _ in 0..60 {
            // It lets go of its pipes, so only its id can lead the guardian to it.
            server.send_shell("exec >/dev/null 2>&1; echo >started; exec sleep 600");
        }
        started.read_exact(&mut vec![0; 1 + round % 20]).unwrap();
        server.signal(Signal::SIGKILL);
        drop(server);
        let is_empty = eventually(|| scratch.running().is_empty());
        scratch.running().into_iter().for_each(|pid| _ = kill(pid, Signal::SIGKILL));
        assert!(is_empty, "kill {round} left a command running");
    }
}

#[test]
fn a_guardian_that_dies_is_logged_and_replaced() {
    let scratch = Scratch::new();
    let (mut server, fifo) = (scratch.serve(""), scratch.fifo("hold"));
    let guardian = children(&server)[0];
    server.send_shell("cat hold");
    let running = fifo.reader();
    kill(guardian, Signal::SIGKILL).unwrap();
    assert_contains(&server.logged("the guardian died"), "ERROR");
    // The new one holds none of the server's pipes open.
    let counted = server.run("exec", json!({"cmd": "wc", "args": ["-c"], "stdin": "abc"}));
    assert_eq!(counted["stdout"], "3\n");
    server.signal(Signal::SIGKILL);
    assert!(running.is_gone_within(PATIENCE));
}

#[test]
fn a_stopped_guardian_does_not_hold_up_the_exit() {
    let scratch = Scratch::new();
    let server = scratch.serve("");
    kill(children(&server)[0], Signal::SIGSTOP).unwrap();
    assert!(server.close().status.success());
}

/// The server in namespaces of its own, after `mount`. `None` where users may not make any.
pub fn confined(scratch: &Scratch, mount: &str) -> Option<Command> {
    let script =
        format!("{mount} && setpriv --bounding-set=-all --inh-caps=-all \"$0\" \"$@\"; exit");
    let unshare = |script: &str| {
        let mut command = scratch.command("unshare");
        command.args(["--map-root-user", "--mount", "--pid", "--fork", "sh", "-c", script, BINARY]);
        command
    };
    if !unshare(mount).output().is_ok_and(|tried| tried.status.success()) {
        eprintln!("not tried, for want of user namespaces: {mount}");
        return None;
    }
    Some(unshare(&script))
}

#[test]
fn a_job_is_ended_whatever_proc_shows_and_the_log_says_so_once() {
    let mounts = ["mount -t tmpfs none /proc", "true", "mount -t proc -o hidepid=4 proc /proc"];
    for mount in mounts {
        let scratch = Scratch::new();
        // A process that runs an unreadable program is hidden even from its own user.
        let hidden = scratch.join("cat");
        assert!(Command::new("install").arg("/bin/cat").arg(&hidden).status().unwrap().success());
        fs::set_permissions(&hidden, fs::Permissions::from_mode(0o111)).unwrap();
        let Some(mut command) = confined(&scratch, mount) else { continue };
        let mut server = Server::start(&mut command);
        let (job, leader, daemon) = (scratch.fifo("a"), scratch.fifo("b"), scratch.fifo("c"));

        for prefix in ["", "trap '' TERM;"] {
            let id = server.send_shell(&format!("{prefix} ./cat a & cat b"));
            let job = job.reader();
            drop(leader.reader());
            assert_eq!(server.reply(id)["result"]["structuredContent"]["background_killed"], 1);
            assert!(job.is_gone_within(Duration::ZERO), "{mount}");
        }
        server.shell("setsid ./cat c >/dev/null 2>&1 &");
        assert!(!daemon.reader().is_gone_within(Duration::ZERO), "{mount}");
        let log = server.close().log;
        assert_eq!(log.matches("WARN").count(), 1, "{mount}: {log}");
    }
}

#[test]
fn calls_that_end_together_cost_reads_in_proportion() {
    let reads = |calls: usize, leftover: &str| {
        let scratch = Scratch::new();
        let (mut server, started) = (scratch.serve(""), scratch.fifo("started"));
        let (daemons, leaders) = (scratch.fifo("daemons"), scratch.fifo("leaders"));
        let (daemons, leaders) = (daemons.hold(), leaders.hold());
        let mut started = started.hold();
        let command = format!("({leftover} cat <daemons &); exec <leaders; echo >started; cat");
        let reads_so_far = |server: &Server| -> usize {
            let io = fs::read_to_string(format!("/proc/{}/io", server.pid())).unwrap();
            io.lines().find_map(|line| line.strip_prefix("syscr: ")).unwrap().parse().unwrap()
        };
        (0..calls).for_each(|_| _ = server.send_shell(&command));
        started.read_exact(&mut vec![0; calls]).unwrap();
        let before = reads_so_far(&server);
        drop(leaders);
        for _ in 0..calls {
            assert_eq!(server.next()["result"]["structuredContent"]["exit_code"], 0);
        }
        let reads = reads_so_far(&server) - before;
        drop(daemons);
        reads
    };
    for leftover in ["", "setsid"] {
        let (few, many) = (reads(20, leftover), reads(200, leftover));
        assert!(many < 25 * few, "{leftover}: {few} reads for 20 calls, {many} for 200");
    }
}

#[test]
fn a_process_limit_at_launch_silences_neither_the_log_nor_the_healthchecks() {
    let scratch = Scratch::new();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("localhost:{}", port.local_addr().unwrap().port());
    let healthcheck = json!({"tcp": address, "interval": "10ms"});
    let before =
        json!({"command": "true", "healthcheck": healthcheck, "restart": {"delay": "10ms"}});
    fs::write(scratch.join("config.json"), json!({"before": [before]}).to_string()).unwrap();
    // In a user namespace the limit counts the server's two threads and its guardian alone.
    let limited = |program: &str| {
        let mut command = scratch.unprivileged("unshare");
        command.args(["--map-current-user", "prlimit", "--nproc=3:", program]);
        command
    };
    if !limited("true").status().is_ok_and(|status| status.success()) {
        return eprintln!("not tried, for want of user namespaces");
    }
    let mut server =
        Server::start(limited(&scratch.copy_of_server()).args(["--config", "config.json"]));
    server.set_limit(scratch.unprivileged("prlimit"), "nproc", 100);
    server.logged("healthcheck passed");
    assert_eq!(server.shell("echo alive"), "alive\n");
}
