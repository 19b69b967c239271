//! pre-commit and Redis lose nothing, however they are ended. `.ci/run real_programs` installs
//! them and runs these.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::endings::{ENDINGS, end_by};
use crate::support::{AtOnce, Scratch, eventually};

const HOOK: &str = "repos:
- repo: local
  hooks:
  - {id: slow, name: slow, language: system, entry: sh -c 'cp work seen; touch ready; sleep 600'}
";

const REPOSITORY: &str =
    "git init -q && git config user.name Ada && git config user.email ada@localhost &&
    echo committed >work && git add work .pre-commit-config.yaml && git commit -qm first &&
    pre-commit install && echo staged >work && git add work && echo unstaged >work";

/// It saves only when it is asked to end, and each key then takes 100 ms.
const REDIS: &str =
    "redis-server --port 0 --unixsocket redis.sock --save '3600 1' --rdb-key-save-delay 100000";

/// The test's own PATH has the programs, and a scratch folder's does not.
fn on_our_path(command: &str) -> String {
    format!("PATH='{}'; {command}", std::env::var("PATH").unwrap())
}

#[test]
#[ignore = "needs git and pre-commit"]
fn pre_commit_restores_its_stash() {
    for command in ["git commit -m second; echo done", "git commit -m second 2>&1 | tail"] {
        // One by one, since each takes a core for a while.
        for ending in ENDINGS {
            let scratch = Scratch::new();
            fs::write(scratch.join(".pre-commit-config.yaml"), HOOK).unwrap();
            let made =
                scratch.command("sh").args(["-c", &on_our_path(REPOSITORY)]).output().unwrap();
            assert!(made.status.success(), "{made:?}");
            end_by(ending, &scratch, command);
            let files =
                ["seen", "work"].map(|name| fs::read_to_string(scratch.join(name)).unwrap());
            assert_eq!(files, ["staged\n", "unstaged\n"], "{command}: {ending:?}");
        }
    }
}

/// Stores so many keys, once Redis listens.
fn fill(scratch: &Scratch, keys: usize) {
    let connect = || UnixStream::connect(scratch.join("redis.sock"));
    assert!(eventually(|| connect().is_ok()), "Redis did not start");
    let mut redis = BufReader::new(connect().unwrap());
    for key in 0..keys {
        write!(redis.get_mut(), "SET key{key} value\r\n").unwrap();
        let mut answer = String::new();
        redis.read_line(&mut answer).unwrap();
        assert_eq!(answer, "+OK\r\n");
    }
}

fn saved_keys(scratch: &Scratch) -> usize {
    let dump = fs::read(scratch.join("dump.rdb")).unwrap_or_default();
    String::from_utf8_lossy(&dump).matches("value").count()
}

#[test]
#[ignore = "needs redis-server"]
fn redis_saves_as_a_command() {
    ENDINGS.at_once(|ending| {
        let scratch = Scratch::new();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                fill(&scratch, 8);
                fs::write(scratch.join("ready"), "").unwrap();
            });
            end_by(ending, &scratch, &on_our_path(&format!("{REDIS}; echo done")));
        });
        assert_eq!(saved_keys(&scratch), 8, "{ending:?}");
    });
}

#[test]
#[ignore = "needs redis-server"]
fn redis_saves_as_a_service_for_longer_than_the_server_stays() {
    [None, Some(Signal::SIGTERM), Some(Signal::SIGKILL)].at_once(|signal| {
        let scratch = Scratch::new();
        let server =
            scratch.serve(json!({"before": [{"command": on_our_path(REDIS)}]}).to_string());
        fill(&scratch, 30);
        signal.into_iter().for_each(|signal| server.signal(signal));
        drop(server);
        assert!(eventually(|| scratch.running().is_empty()));
        assert_eq!(saved_keys(&scratch), 30, "{signal:?}");
    });
}
