//! Where commands start while the file system changes under the server.

use std::fs;
use std::os::unix::fs::symlink;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::json;

use crate::support::{Scratch, Server, assert_contains};

fn serve_in_root(scratch: &Scratch) -> Server {
    fs::create_dir_all(scratch.join("root/inside")).unwrap();
    fs::create_dir(scratch.join("outside")).unwrap();
    scratch.serve("connect: {working_dir: root}")
}

#[test]
fn a_symlink_swapped_during_calls_never_leads_outside() {
    let scratch = Scratch::new();
    let (mut server, done) = (serve_in_root(&scratch), AtomicBool::new(false));
    let swap = || {
        for target in ["inside", "../outside"].iter().cycle().take_while(|_| !done.load(Relaxed)) {
            symlink(target, scratch.join("root/next")).unwrap();
            fs::rename(scratch.join("root/next"), scratch.join("root/link")).unwrap();
        }
    };
    let (mut started, mut refused) = (Vec::new(), 0);
    std::thread::scope(|scope| {
        scope.spawn(swap);
        let calls = scope.spawn(|| {
            let server = &mut server;
            while started.len() < 50 || refused < 50 {
                let result = server.call("exec", json!({"cmd": "pwd", "cwd": "link"}));
                match result["structuredContent"]["stdout"].as_str() {
                    Some(directory) => started.push(scratch.redact(directory)),
                    None => refused += 1,
                }
            }
        });
        let outcome = calls.join();
        done.store(true, Relaxed);
        outcome.unwrap();
    });
    assert!(started.iter().all(|path| path.starts_with("[scratch]/root")), "{started:?}");
}

#[test]
fn a_root_that_is_moved_stays_the_root() {
    let scratch = Scratch::new();
    let mut server = serve_in_root(&scratch);
    fs::rename(scratch.join("root"), scratch.join("moved")).unwrap();
    symlink("outside", scratch.join("root")).unwrap();
    assert_eq!(scratch.redact(&server.shell("pwd")), "[scratch]/moved\n");
    let refusal = server.refusal("exec", json!({"cmd": "pwd", "cwd": scratch.join("root")}));
    assert_contains(&refusal, "is outside the working directory");
}

#[test]
fn a_new_directory_at_the_path_of_a_moved_root_is_the_root() {
    let scratch = Scratch::new();
    let mut server = serve_in_root(&scratch);
    assert_contains(
        &server.text("run_command", json!({"command": "mv ../root ../old"})),
        "was moved",
    );
    assert_eq!(server.text("run_command", json!({"command": "mkdir ../root"})), "exit code 0");
    assert_eq!(scratch.redact(&server.shell("pwd")), "[scratch]/root\n");
}

#[test]
fn a_command_can_bring_a_deleted_root_back_but_not_as_a_symlink() {
    let scratch = Scratch::new();
    let (mut server, root) = (serve_in_root(&scratch), scratch.join("root"));
    let removal = server.text("exec", json!({"cmd": "rm", "args": ["-r", root]}));
    assert_contains(&removal, &format!("mkdir -p {root:?}"));
    for directory in ["inside".as_ref(), scratch.path(), &root] {
        assert_contains(
            &server.refusal("exec", json!({"cmd": "pwd", "cwd": directory})),
            "was deleted",
        );
    }
    symlink("outside", &root).unwrap();
    assert_contains(&server.text("exec", json!({"cmd": "touch", "args": ["file"]})), "was deleted");
    assert!(!scratch.join("outside/file").exists());
    server.shell(&format!("rm {root:?} && mkdir -p {root:?}"));
    assert_eq!(
        scratch.redact(&server.text("exec", json!({"cmd": "pwd"}))),
        "exit code 0\nstdout:\n[scratch]/root\n"
    );
}

#[test]
fn a_relative_program_is_found_from_the_calls_directory() {
    let scratch = Scratch::new();
    let mut server = serve_in_root(&scratch);
    symlink("/bin/sh", scratch.join("root/inside/sh")).unwrap();
    let result = server.run("exec", json!({"cmd": "./sh", "args": ["-c", "pwd"], "cwd": "inside"}));
    assert_eq!(scratch.redact(result["stdout"].as_str().unwrap()), "[scratch]/root/inside\n");
}
