//! `--sandbox`, as an ordinary user with a home folder and a project in it.
//!
//! `SHELLPROOF_TEST_SERVER` names an installed server to try in place of the built one.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{AtOnce, PATIENCE, Scratch, Server, assert_contains, eventually};

struct User {
    home: Scratch,
    project: Scratch,
    server: String,
}

impl User {
    /// Not in /tmp, which the sandbox replaces.
    fn new() -> Self {
        let is_root = nix::unistd::geteuid().is_root();
        Self::below(if is_root { "/home".into() } else { std::env::home_dir().unwrap() })
    }

    fn below(parent: std::path::PathBuf) -> Self {
        let home = Scratch::below(&parent);
        let server =
            std::env::var("SHELLPROOF_TEST_SERVER").unwrap_or_else(|_| home.copy_of_server());
        let user = Self { project: Scratch::below(home.path()), home, server };
        if nix::unistd::geteuid().is_root() {
            for folder in [&user.home, &user.project] {
                std::os::unix::fs::chown(folder.path(), Some(65534), Some(65534)).unwrap();
            }
        }
        user
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.project.unprivileged(program);
        command.env("HOME", self.home.path());
        command
    }

    /// Runs a script in the project, unconfined.
    #[track_caller]
    fn outside(&self, script: &str) -> String {
        let output = self.command("/bin/sh").args(["-ec", script]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn sandboxed(&self, config: &str) -> Command {
        self.outside("rm -f config.yaml");
        let mut command = self.command("/bin/sh");
        let write = ["-c", "printf %s \"$0\" >config.yaml", config];
        assert!(command.args(write).status().unwrap().success());
        let mut command = self.command(&self.server);
        command.args(["--sandbox", "--preset", "agent", "--config", "config.yaml"]);
        command
    }

    fn serve(&self, config: &str) -> Server {
        Server::start(&mut self.sandboxed(config))
    }
}

#[track_caller]
fn fails(server: &mut Server, command: &str, cause: &str) {
    let result = server.run("run_command", json!({"command": command}));
    assert_ne!(result["exit_code"], 0, "{command}");
    assert_contains(result["stderr"].as_str().unwrap(), cause);
}

/// What a server says that exits 2.
#[track_caller]
fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(2), &b""[..]), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

fn fake_bubblewrap(folder: &Scratch, script: &str) {
    fs::write(folder.join("script"), format!("#!/bin/sh\n{script}\n")).unwrap();
    // By another process, or a fork in another test could hold it open for writing.
    let mut install = Command::new("install");
    assert!(
        install.args([folder.join("script"), folder.join("bwrap")]).status().unwrap().success()
    );
}

#[test]
fn without_a_working_bubblewrap_nothing_runs() {
    let user = User::below(std::env::temp_dir());
    let config = "before: [{command: ': >ran'}]";
    let tools = Scratch::new();
    fs::set_permissions(tools.path(), fs::Permissions::from_mode(0o755)).unwrap();
    let refused = |path: &Scratch| refusal(user.sandboxed(config).env("PATH", path.path()));
    assert_contains(&refused(&tools), "sudo apt install bubblewrap");

    fake_bubblewrap(&user.project, ": >ran");
    assert_contains(&refused(&user.project), "outside the writable folders");

    for (complaint, remedy) in [
        ("Can't mount proc on /newroot/proc", "--security-opt systempaths=unconfined"),
        ("setting up uid map: Permission denied", "sudo apparmor_parser"),
        ("loopback: Failed RTM_NEWADDR: Operation not permitted", "sudo apparmor_parser"),
        ("Creating new namespace failed: nesting depth (ENOSPC)", "user.max_user_namespaces"),
    ] {
        fake_bubblewrap(&tools, &format!("echo \"bwrap: {complaint}\" >&2; exit 1"));
        assert_contains(&refused(&tools), remedy);
    }
    fake_bubblewrap(&tools, "exit 0");
    assert_contains(&refused(&tools), "bubblewrap failed");
    assert_contains(
        &refusal(user.sandboxed(config).env("PATH", tools.path()).arg("--check")),
        "failed",
    );

    // The key is as good as the flag, in either form.
    for form in ["", "sources: {a: {type: shell}}"] {
        drop(user.sandboxed(&format!("{config}\nsandbox:\n{form}")));
        let mut unflagged = user.command(&user.server);
        unflagged.args(["--config", "config.yaml"]).env("PATH", tools.path());
        assert_contains(&refusal(&mut unflagged), "bubblewrap failed");
    }
    assert!(!user.project.join("ran").exists());
}

#[test]
fn what_would_make_it_a_sham_is_refused() {
    let user = User::below(std::env::temp_dir());
    for holds_home in [user.home.path(), "/".as_ref()] {
        let said = refusal(user.sandboxed("").arg("--working-dir").arg(holds_home));
        assert_contains(&said, "holds your home folder");
    }
    assert_contains(&refusal(&mut user.sandboxed("sandbox: {writable: [no]}")), "sandbox.writable");
    assert_contains(&refusal(&mut user.sandboxed("sandbox: {hiden: [a]}")), "did you mean hidden");
    let said = refusal(user.command(&user.server).args(["--inside-sandbox", "{}"]));
    assert_contains(&said, "not the first process of a sandbox");
    symlink(user.home.path(), user.project.join(".vscode")).unwrap();
    assert_contains(&refusal(&mut user.sandboxed("")), "could replace the symlink");
}

#[test]
#[ignore = "needs bubblewrap"]
fn only_the_project_and_a_private_tmp_are_writable() {
    let (user, elsewhere) = (User::new(), Scratch::new());
    user.outside("mkdir ~/notes; echo echo tool >~/tool; chmod +x ~/tool");
    let mut server = user.serve("");
    server.shell("echo yes >inside && mktemp && touch /var/tmp/shellproof-private");
    assert_eq!(user.outside("cat inside; test ! -e /var/tmp/shellproof-private"), "yes\n");
    server.shell(&format!("test ! -e {}", elsewhere.path().display()));
    assert_eq!(server.shell("~/tool"), "tool\n");
    fails(&mut server, "touch ~/notes/a", "Read-only file system");
    fails(&mut server, "echo >>~/.bashrc", "Read-only file system");
    server.shell(r"grep -Eq '^CapEff:\s0+$' /proc/self/status");
    assert_eq!(server.shell("cat /proc/1/comm"), "shellproof-init\n");

    let mut server = user.serve("sandbox: {writable: [~/notes]}");
    server.shell("touch ~/notes/a");
    assert!(user.home.join("notes/a").exists());
    let tools = server.request("tools/list", json!({}))["result"].take();
    assert_contains(
        tools["tools"][0]["description"].as_str().unwrap(),
        "/notes and a private /tmp",
    );
}

#[test]
#[ignore = "needs bubblewrap"]
fn what_runs_outside_cannot_be_changed_moved_or_replaced_and_git_still_commits() {
    let user = User::new();
    user.outside(
        "git init -q; git config user.name a; git config user.email a@b; git init -q --bare .git/modules/a/b
         mkdir -p .claude .vscode .git/hooks; touch .mcp.json .claude/settings.json .git/hooks/h",
    );
    let mut server = user.serve("");
    for file in
        [".git/config", ".git/hooks/h", ".git/modules/a/b/config", ".mcp.json", "config.yaml"]
    {
        fails(&mut server, &format!("echo x >>{file}"), "Read-only file system");
        fails(&mut server, &format!("touch new && mv -f new {file}"), file);
        fails(&mut server, &format!("ln {file} link"), "link");
    }
    fails(&mut server, "touch .git/hooks/pre-commit .claude/new", "Read-only file system");
    for folder in [".git", ".git/hooks", ".git/modules", ".git/modules/a", ".claude", ".vscode"] {
        fails(&mut server, &format!("mv {folder} {folder}.moved"), "busy");
    }
    server.shell("git add new && git commit -qm inside && git checkout -qb other");
    assert_eq!(user.outside("git log --format=%s"), "inside\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn credentials_and_sockets_are_hidden_unless_the_config_says_otherwise() {
    let user = User::new();
    user.outside(
        "mkdir -p ~/.ssh ~/.cargo ~/.aws a/b
         for f in ~/.ssh/id ~/.ssh/known_hosts ~/.netrc ~/.cargo/credentials.toml ~/.aws/c a/b/env ~/diary
         do echo secret >$f; done",
    );
    let sockets = [user.home.join("agent.sock"), user.project.join("own.sock")];
    let _listeners = sockets.each_ref().map(|path| UnixListener::bind(path).unwrap());
    let mut server = Server::start(user.sandboxed("").env("API_TOKEN", "secret"));
    let mut shown = |files: &str| server.shell(&format!("grep -rls secret {files}; true"));
    assert_eq!(shown("~/.ssh ~/.netrc ~/.cargo ~/.aws /proc/[0-9]*/environ"), "");
    assert_eq!(shown("a"), "a/b/env\n");
    server.shell("test ! -S ~/agent.sock && test -S own.sock && test -z \"$(find /run -type s)\"");
    fails(&mut server, "touch ~/.ssh/new", "Read-only file system");

    let keys = "sandbox: {readable: [~/.ssh/known_hosts, ~/.aws, ~/agent.sock], hidden: [a/b/env, ~/diary]}";
    let mut server = user.serve(keys);
    server.shell(
        "grep -q secret ~/.ssh/known_hosts && grep -q secret ~/.aws/c && test -S ~/agent.sock",
    );
    fails(&mut server, "cat ~/.ssh/id", "No such file");
    for command in ["cat ~/diary", "cat a/b/env", "echo lost >a/b/env"] {
        fails(&mut server, command, "Permission denied");
    }
    fails(&mut server, "mv a moved", "busy");
}

#[test]
#[ignore = "needs bubblewrap"]
fn caches_can_be_written_in_private_with_or_without_overlays() {
    let (user, tools) = (User::new(), Scratch::new());
    user.outside("mkdir -p ~/.cache ~/.cargo/registry; echo old >~/.cargo/registry/crate");
    fs::set_permissions(tools.path(), fs::Permissions::from_mode(0o755)).unwrap();
    let old =
        "case $* in *--overlay-src*) echo bwrap: Unknown option --overlay-src >&2; exit 1; esac";
    fake_bubblewrap(&tools, &format!("{old}; exec /usr/bin/bwrap \"$@\""));
    for path in ["/usr/bin:/bin".into(), format!("{}:/usr/bin:/bin", tools.path().display())] {
        let mut server = Server::start(user.sandboxed("").env("PATH", path));
        for cache in ["${XDG_CACHE_HOME:-~/.cache}", "${npm_config_cache:-~/.npm}"] {
            server.shell(&format!("mkdir -p {cache}/tool && touch {cache}/tool/new"));
        }
        assert_eq!(server.shell("cat ${CARGO_HOME:-~/.cargo}/registry/crate"), "old\n");
        assert_eq!(user.outside("find ~ -name new"), "");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_network_is_its_own_loopback_unless_asked_for() {
    let (user, listener) = (User::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let connect = format!(": </dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
    fails(&mut user.serve(""), &connect, "Connection refused");
    user.serve("sandbox: {network: true}").shell(&connect);
}

#[test]
#[ignore = "needs bubblewrap"]
fn however_it_ends_a_service_finishes_its_clean_up_and_nothing_stays() {
    [None, Some(Signal::SIGTERM), Some(Signal::SIGKILL)].at_once(|signal| {
        let user = User::new();
        // Longer than the server stays.
        let command =
            "trap 'sleep 2; echo saved >>log; exit' TERM; echo up >>log; sleep 600 & wait";
        let healthcheck = json!({"command": "test -e log", "interval": "10ms", "timeout": "5m"});
        let service = json!({"command": command, "stop_grace": "1m", "healthcheck": healthcheck});
        let config = json!({"before": [service]}).to_string();
        let mut server = user.serve(&config);
        user.outside("mkfifo held");
        server.shell("setsid -f cat held >/dev/null 2>&1");
        let detached = user.project.existing_fifo("held").reader();
        let ended = match signal {
            Some(signal) => {
                server.signal(signal);
                server.ended()
            }
            None => server.close(),
        };
        assert_eq!(ended.status.success(), signal != Some(Signal::SIGKILL), "{}", ended.log);

        // The next one's service must not start before that has ended.
        let mut next = user.serve(&config);
        next.shell("until test $(grep -c up log) = 2; do sleep 0.01; done");
        assert_eq!(user.outside("cat log"), "up\nsaved\nup\n");
        assert!(detached.is_gone_within(PATIENCE));
        next.close();
        assert!(eventually(|| user.project.running().is_empty()));
    });
}

#[test]
#[ignore = "needs bubblewrap"]
fn two_sandboxes_do_not_run_one_projects_services() {
    let user = User::new();
    let config = "connect: {stop_grace: 1ms}\nbefore: [{command: exec sleep 600, stop_grace: 1ms}]";
    let _first = user.serve(config);
    assert_contains(
        &refusal(&mut user.sandboxed(config)),
        "another sandboxed server runs services",
    );
    user.serve("").shell("true");
}

#[test]
#[ignore = "needs bubblewrap"]
fn check_tries_it_and_the_tool_list_stays_small() {
    let user = User::new();
    let config = "before: [{command: touch ran}]";
    let checked = user.sandboxed(config).arg("--check").output().unwrap();
    assert!(checked.status.success() && !user.project.join("ran").exists(), "{checked:?}");
    assert_contains(&String::from_utf8(checked.stdout).unwrap(), "sandbox: Sandboxed: only");
    assert_contains(&refusal(user.sandboxed("connect: {shell: /no}").arg("--check")), "/no");
    let tools = user.serve(config).request("tools/list", json!({}))["result"].to_string();
    assert!(tools.len() < 3500, "{}", tools.len());
}
