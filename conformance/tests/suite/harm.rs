//! The harness signals, deletes and calls only what is its own.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use serde_json::json;

use crate::support::*;

/// A process of the user's own, in a group of its own.
struct Bystander(Child);

impl Bystander {
    fn start(command: &mut Command) -> Self {
        Self(command.process_group(0).stderr(Stdio::null()).spawn().unwrap())
    }

    fn is_alive(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }
}

impl Drop for Bystander {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn nothing_is_launched_where_the_url_already_answers() {
    let folder = tempfile::tempdir().unwrap();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", taken.local_addr().unwrap());
    finish(
        shellproof().args(["run", "--url", &url, "--", "touch", "launched"]).current_dir(&folder),
    )
    .exits(2)
    .says("something already answers");
    assert!(!folder.path().join("launched").exists());
}

#[test]
fn the_group_of_a_daemon_behind_a_relay_is_not_signalled() {
    let folder = tempfile::tempdir().unwrap();
    // Each line on `new` names the two FIFOs of a connection, as inetd would have a socket.
    let daemon = r#"mkfifo new; exec 3<>new; echo
        while read -r name <&3; do "$0" --flaw shares-process-group <$name.in >$name.out 3<&- & done"#;
    let relay = "mkfifo $$.in $$.out; echo $$ >new; cat $$.out & exec cat >$$.in";
    let mut command = Command::new("sh");
    command.args(["-c", daemon, flawed_server()]).current_dir(&folder).stdout(Stdio::piped());
    let mut daemon = Bystander::start(&mut command);
    BufReader::new(daemon.0.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
    let words = "run --json - --only exec/group-signal --only shutdown/signal-reaps --only snapshot/success";
    let ran = finish(
        shellproof().args(words.split(' ')).args(["--", "sh", "-c", relay]).current_dir(&folder),
    );
    assert!(daemon.is_alive());
    let ran = ran.exits(0).says("a process group that shellproof did not start");
    assert_eq!(ran.ids_with(&["pass"]), ["snapshot/success"]);
}

#[test]
fn what_the_caller_started_is_left_alone_when_it_is_orphaned_during_the_run() {
    let folder = tempfile::tempdir().unwrap();
    // The server tells the caller's job when the run has begun; the job leaves a daemon and exits.
    let caller = r#"mkfifo begun detached
        (read -r _ <begun; setsid -f sh -c 'echo $$ >pid; echo >detached; exec sleep 600') >/dev/null 2>&1 &
        exec "$0" run --only snapshot/success -- sh -c '[ -e pid ] || { echo >begun; read -r _ <detached; }; exec "$0"' "$1""#;
    let mut command = assert_cmd::Command::new("sh");
    command.args(["-c", caller, HARNESS, flawed_server()]).current_dir(&folder);
    let ran = finish(&mut command);
    let pid = fs::read_to_string(folder.path().join("pid")).unwrap();
    let state = fs::read_to_string(format!("/proc/{}/stat", pid.trim())).unwrap_or_default();
    assert!(state.contains("(sleep) S"), "{state:?}");
    Command::new("sh").args(["-c", &format!("kill {pid}")]).status().unwrap();
    ran.exits(0);
}

#[test]
fn clean_up_stops_at_mounts_and_links() {
    let folder = tempfile::tempdir().unwrap();
    let project = folder.path().join("project");
    fs::create_dir_all(project.join("deeper")).unwrap();
    fs::write(project.join("deeper/precious"), "kept").unwrap();
    let server = r#"cd "$1" && mkdir -p a/src cache/pkg && touch file cache/pkg/x && chmod 500 cache/pkg &&
        ln -sfn "$2" link && mount --bind "$2" a/src && mount --bind "$2/deeper/precious" file; exec "$0""#;
    // The second run finds the first one's folder, with its mounts.
    let twice = r#""$@"; "$@"; find scratch -name x"#;
    let Some(mut command) = in_namespaces(&["--map-root-user", "--mount"]) else { return };
    command.args(["sh", "-c", twice, "sh", HARNESS, "run", "--only", "snapshot/success"]);
    command.args(["--scratch-dir", "scratch", "--", "sh", "-c", server, flawed_server(), "{dir}"]);
    let ran = finish(command.arg(&project).current_dir(&folder)).exits(0);
    assert_eq!(fs::read_to_string(project.join("deeper/precious")).unwrap(), "kept");
    assert!(!ran.says("1 pass").says("something is mounted there").stdout.contains("pkg/x"));
}

#[test]
fn a_server_that_takes_over_its_workspace_changes_no_installed_file() {
    let folder = tempfile::tempdir().unwrap();
    let installed = folder.path().join("shellproof");
    assert!(Command::new("install").arg(HARNESS).arg(&installed).status().unwrap().success());
    let mut command = assert_cmd::Command::new(&installed);
    command.args(["run", "--only", "snapshot/success", "--scratch-dir"]).arg(folder.path());
    let server = r#"chmod -R a+rwX "$1"; exec "$0""#;
    finish(command.args(["--", "sh", "-c", server, flawed_server(), "{dir}"])).exits(0);
    let after = installed.metadata().unwrap();
    assert_eq!((after.permissions().mode() & 0o777, after.nlink()), (0o755, 1));
}

#[test]
fn no_tool_is_called_unasked_beside_one_that_is_privileged_or_remote() {
    let folder = tempfile::tempdir().unwrap();
    let adapter = folder.path().join("adapter.yaml");
    fs::write(&adapter, "tools: [{name: launch}]").unwrap();
    let schema = json!({"type": "object", "properties": {"command": {"type": "string"}}});
    for (name, description, hazard) in [
        ("run_command", "Run a shell command. It runs as root.", "run commands with privileges"),
        ("ssh_connect", "Open a connection.", "reach other machines"),
    ] {
        let sibling = json!({"name": name, "description": description, "inputSchema": schema});
        let run = |words: &str, server: &str| {
            let mut command = against_flawed(&format!("{words} --only snapshot/success"), server);
            finish(command.args(["--also-lists", &sibling.to_string()]))
        };
        for words in ["run", "run --adapter nezha"] {
            let ran = run(words, "--flaw crashes-on-call").exits(2).says("--tool launch");
            assert!(!ran.says(&format!("{name} may {hazard}")).stderr.contains("out of bounds"));
        }
        run("run --tool launch", "").exits(0);
        run(&format!("run --adapter {}", adapter.display()), "").exits(0);
    }
}

#[test]
fn the_flawed_server_refuses_what_it_does_not_know() {
    for (words, cause) in [
        ("--flaw no-such-flaw", "no flaw \"no-such-flaw\""),
        ("--flaws no-cap", "cannot read"),
        ("--flaw kills-by-directory", "needs a root"),
    ] {
        finish(assert_cmd::Command::new(flawed_server()).args(words.split(' ')))
            .exits(2)
            .says(cause);
    }
}
