//! The probe is a small static program, which needs nothing of the system that it runs in.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::time::Duration;

use shellproof_probe::{Event, PROGRAM, SOCKET_NAME, Script, Step, order, wire};

use crate::support::*;

#[test]
fn it_is_under_two_megabytes() {
    assert!(PROGRAM.len() < 2_000_000, "{}", PROGRAM.len());
}

#[test]
fn it_runs_and_starts_children_in_a_root_that_holds_nothing_else() {
    // A process that forked during the write would keep the program from running.
    let _whole = MACHINE.write();
    let root = tempfile::tempdir().unwrap();
    let program = root.path().join("probe");
    std::fs::write(&program, PROGRAM).unwrap();
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    let orphan = Step::Orphan("orphan".into(), vec![Step::Stdout("zq".into())]);
    let script = Script { lifetime: Duration::from_secs(60), steps: vec![orphan, Step::Exit(7)] };
    std::fs::write(root.path().join("s1"), wire::encode(&script)).unwrap();
    let witness = UnixListener::bind(root.path().join(SOCKET_NAME)).unwrap();
    let Some(mut command) = in_namespaces(&["--map-root-user"]) else { return };
    let welcome = move || {
        let (mut socket, _) = witness.accept().unwrap();
        let Some(Event::Hello(_, name, ..)) = wire::receive(&socket) else { panic!("no hello") };
        socket.write_all(&[order::WELCOME, 0]).unwrap();
        (name, socket)
    };
    let heard = std::thread::spawn(move || [welcome(), welcome()]);
    let ran = finish_now(command.arg("--root").arg(root.path()).args(["/probe", "s1"])).exits(7);
    assert_eq!(ran.stdout, "zq");
    assert_eq!(heard.join().unwrap().map(|(name, _)| name), ["leader", "orphan"]);
}
