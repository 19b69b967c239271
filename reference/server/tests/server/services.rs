//! Services as jobs: their states, their order, their budgets and their health.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{AtOnce, PATIENCE, Scratch, Server, assert_contains, eventually};

const HOLD: &str = "exec sleep 600";

fn serve(scratch: &Scratch, services: Value) -> Server {
    let mut command = scratch.configured(json!({"before": services}).to_string());
    Server::start(command.env("RUST_LOG", "shellproof_server=debug"))
}

fn check(command: &str) -> Value {
    json!({"command": command, "interval": "10ms", "timeout": "5m"})
}

/// Waits for the state, and returns the service's line in the list.
#[track_caller]
fn await_state(server: &mut Server, name: &str, state: &str, starts: u64) -> Value {
    let mut found = Value::Null;
    let came = eventually(|| {
        let jobs = server.run("job", json!({}))["jobs"].take();
        found = jobs.as_array().unwrap().iter().find(|it| it["id"] == name).unwrap().clone();
        found["state"] == state && found["starts"] == starts
    });
    assert!(came, "{found}");
    found
}

fn lines(scratch: &Scratch, file: &str) -> Vec<String> {
    fs::read_to_string(scratch.join(file)).unwrap_or_default().lines().map(Into::into).collect()
}

#[test]
fn the_job_tool_lists_reads_stops_and_restarts_them() {
    let scratch = Scratch::new();
    let db = json!({"name": "db", "command": format!("echo up; {HOLD}"), "restart": {}});
    let mut server = serve(&scratch, json!([db, {"command": "true"}, {"command": "exit 3"}]));
    assert_eq!(await_state(&mut server, "db", "ready", 1)["running"], true);
    assert_eq!(await_state(&mut server, "service2", "exited", 1)["exit_code"], 0);
    assert_eq!(await_state(&mut server, "service3", "failed", 1)["exit_code"], 3);

    let text = server.text("job", json!({"id": "db", "until": "up\n"}));
    assert_eq!(text, "service db: ready, 1 start\nstdout:\nup\n");
    let stopped = server.run("job", json!({"id": "db", "stop": true}));
    assert_eq!([&stopped["state"], &stopped["stopped"]], [&json!("stopped"), &json!(true)]);
    let again = server.run("job", json!({"id": "db", "restart": true, "until": "up\n"}));
    assert_eq!(
        json!([again["state"], again["starts"], again["stdout"]]),
        json!(["ready", 2, "up\n"])
    );
    assert_eq!(server.run("job", json!({"id": "db", "restart": true}))["starts"], 3);

    let job = server.start_job(HOLD);
    assert_contains(&server.refusal("job", json!({"id": job, "restart": true})), "only a service");
    let both = json!({"id": "db", "restart": true, "stop": true});
    assert_contains(&server.refusal("job", both), "one of them");
    assert_contains(&server.refusal("job", json!({"restart": true})), "id: required");
    server.close();
    assert!(eventually(|| scratch.running().is_empty()));
}

#[test]
fn the_output_of_every_run_is_kept_and_a_restart_has_a_full_budget() {
    let scratch = Scratch::new();
    let restart = json!({"max_attempts": 2, "delay": "1ms"});
    let command = "echo >>runs; echo run $(wc -l <runs) >&2; exit 1";
    let mut server = serve(&scratch, json!([{"command": command, "restart": restart}]));
    let first = server.run("job", json!({"id": "service1", "wait": "5m"}));
    assert_eq!(json!([first["state"], first["stderr"]]), json!(["failed", "run 1\nrun 2\n"]));
    let second = server.run("job", json!({"id": "service1", "restart": true, "wait": "5m"}));
    assert_eq!(json!([second["starts"], second["stderr"]]), json!([4, "run 3\nrun 4\n"]));
    server.logged("run 4");
}

#[test]
fn a_crash_that_is_mended_is_told_once() {
    let scratch = Scratch::new();
    let command = format!("test -e once || {{ touch once; kill -KILL $$; }}; echo up; {HOLD}");
    let mut server = serve(&scratch, json!([{"command": command, "restart": {"delay": "1ms"}}]));
    server.logged("restarting");
    let text = server.text("exec", json!({"cmd": "true"}));
    assert_contains(&text, "has ended with signal SIGKILL, and is restarted");
    assert_eq!(server.text("exec", json!({"cmd": "true"})), "exit code 0");
}

#[test]
fn the_delay_doubles_up_to_its_limit_and_a_long_run_restores_it_with_the_budget() {
    let scratch = Scratch::new();
    let doubling = json!({"max_attempts": 5, "delay": "2ms", "max_delay": "7ms"});
    let mut server = serve(&scratch, json!([{"command": "exit 1", "restart": doubling}]));
    for delay in ["delay=2ms", "delay=4ms", "delay=7ms", "delay=7ms"] {
        assert_contains(&server.logged("restarting"), delay);
    }
    await_state(&mut server, "service1", "failed", 5);

    // Every run is a long one.
    let restart =
        json!({"max_attempts": 2, "delay": "2ms", "max_delay": "1h", "reset_after": "1ms"});
    let mut server =
        serve(&scratch, json!([{"command": "sleep 0.01; exit 1", "restart": restart}]));
    (0..4).for_each(|_| assert_contains(&server.logged("restarting"), "delay=2ms"));
    // None is.
    let restart = json!({"max_attempts": 2, "delay": "2ms", "reset_after": "1h"});
    let mut server = serve(&scratch, json!([{"command": "exit 1", "restart": restart}]));
    await_state(&mut server, "service1", "failed", 2);
}

#[test]
fn a_follower_waits_and_starts_when_its_predecessor_is_mended() {
    let scratch = Scratch::new();
    let db = "test -e mended && touch up && exec sleep 600";
    let mut server = serve(
        &scratch,
        json!([
            {"name": "app", "command": HOLD, "after": ["db"], "healthcheck": check("true")},
            {"name": "db", "command": db, "healthcheck": check("test -e up")},
        ]),
    );
    let text = server.text("run_command", json!({"command": "touch mended"}));
    assert_contains(&text, "has not started, since it follows db, which is not ready");
    await_state(&mut server, "app", "starting", 0);
    assert_eq!(server.run("job", json!({"id": "db", "restart": true}))["state"], "ready");
    await_state(&mut server, "app", "ready", 1);
}

#[test]
fn they_stop_in_the_reverse_order_however_the_server_goes() {
    // With the longer pause, the guardian takes over half way.
    [(None, "0.2"), (None, "2"), (Some(Signal::SIGKILL), "0.2")].at_once(|(signal, pause)| {
        let scratch = Scratch::new();
        let service = |name: &str, pause: &str, after: &[&str]| {
            let command = format!(
                "trap 'sleep {pause}; echo {name} >>order; exit' TERM; touch {name}; sleep 600 & wait"
            );
            let healthcheck = check(&format!("test -e {name}"));
            json!({"name": name, "command": command, "after": after, "stop_grace": "1m",
                   "healthcheck": healthcheck})
        };
        let between = json!({"name": "migrate", "command": "true", "after": ["db"]});
        let services =
            json!([service("db", "0", &[]), between, service("app", pause, &["migrate"])]);
        let mut server = serve(&scratch, services);
        server.shell("true");
        signal.into_iter().for_each(|signal| server.signal(signal));
        server.close();
        assert!(eventually(|| scratch.running().is_empty()));
        assert_eq!(lines(&scratch, "order"), ["app", "db"]);
    });
}

#[test]
fn a_command_check_runs_as_the_service_does_and_one_that_hangs_is_ended() {
    let scratch = Scratch::new();
    let hang = scratch.fifo("hang");
    let command = "test -e hung || { cat hang & wait; }; test $SECRET = s3 -a -e config.yaml";
    let config = json!({"before": [{"command": HOLD, "healthcheck": check(command)}]});
    let mut server = Server::start(scratch.configured(config.to_string()).env("SECRET", "s3"));
    assert!(hang.reader().is_gone_within(PATIENCE));
    fs::write(scratch.join("hung"), "").unwrap();
    await_state(&mut server, "service1", "ready", 1);
}

#[test]
fn a_check_that_gives_up_says_why_and_a_late_service_still_gets_ready() {
    let scratch = Scratch::new();
    let command = "test -e late || { echo no route >&2; exit 7; }";
    let healthcheck = json!({"command": command, "interval": "10ms", "timeout": "1ms"});
    let mut server = serve(&scratch, json!([{"command": HOLD, "healthcheck": healthcheck}]));
    assert_contains(&server.text("exec", json!({"cmd": "true"})), "was not ready");
    assert!(eventually(|| {
        server.text("job", json!({"id": "service1"})).contains("exit code 7: no route")
    }));
    fs::write(scratch.join("late"), "").unwrap();
    await_state(&mut server, "service1", "ready", 1);
}

#[test]
fn only_failures_in_a_row_end_a_ready_service_and_they_spend_its_budget() {
    let scratch = Scratch::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/health?deep=1", listener.local_addr().unwrap());
    // So many that a busy machine, on which some answers come late, cannot add up to them.
    let healthcheck = json!({"http": url, "interval": "10ms", "timeout": "5m", "failures": 30});
    let restart = json!({"max_attempts": 2, "delay": "1ms"});
    let mut server = serve(
        &scratch,
        json!([{"command": "sleep 600 & wait", "healthcheck": healthcheck, "restart": restart}]),
    );
    let answer = |status: u16| loop {
        let (mut caller, _) = listener.accept().unwrap();
        let head = BufReader::new(&caller).lines().map_while(Result::ok);
        let head: Vec<_> = head.take_while(|line| !line.is_empty()).collect();
        // Before each start, the server only looks whether the port is taken.
        if let Some(request) = head.first() {
            assert_eq!(request, "GET /health?deep=1 HTTP/1.1");
            break drop(write!(caller, "HTTP/1.1 {status} Status\r\n\r\n"));
        }
    };
    let answer_until = |server: &mut Server, status, state: &str, starts: u64| loop {
        answer(status);
        let job = server.run("job", json!({"id": "service1"}));
        if job["state"] == state && job["starts"] == starts {
            break;
        }
    };
    [503, 302].into_iter().for_each(answer);
    await_state(&mut server, "service1", "starting", 1);
    answer_until(&mut server, 204, "ready", 1);
    (0..3).for_each(|_| [[500; 15].as_slice(), &[200; 3]].concat().into_iter().for_each(answer));
    await_state(&mut server, "service1", "ready", 1);

    (0..30).for_each(|_| answer(500));
    server.logged("before command is unhealthy");
    answer_until(&mut server, 200, "ready", 2);
    drop(listener);
    let text = server.text("job", json!({"id": "service1", "wait": "5m"}));
    assert_contains(&text, "service service1: failed, 2 starts");
    assert_contains(&text, "30 failed healthchecks in a row");
    server.close();
    assert!(eventually(|| scratch.running().is_empty()));
}

#[test]
fn a_failed_service_lets_no_follower_start_whoever_holds_its_port() {
    let (scratch, port) = (Scratch::new(), crate::before::ClosedPort::new());
    let healthcheck = json!({"tcp": port.address(), "interval": "10ms", "timeout": "5m"});
    let mut server = serve(
        &scratch,
        json!([
            {"command": "exit 1", "healthcheck": healthcheck},
            {"command": HOLD, "after": ["service1"]},
        ]),
    );
    await_state(&mut server, "service1", "failed", 1);
    port.open();
    assert_contains(&server.text("exec", json!({"cmd": "true"})), "another process holds");
    await_state(&mut server, "service1", "failed", 1);
    await_state(&mut server, "service2", "starting", 0);
}

#[test]
fn bad_services_are_config_errors_in_both_forms() {
    for (services, error) in [
        ("- {command: a, name: x}\n- {command: a, name: x}", ":3: before[1].name: \"x\" is taken"),
        ("- {command: a, name: service2}\n- {command: a}", ":2: before[0].name: \"service2\" is"),
        ("- {command: a, name: ''}", ":2: before[0].name: must be"),
        ("- command: a\n  after: [db]", ":3: before[0].after: no service is named \"db\""),
        ("- {command: a, after: [service1]}", ":2: before[0].after: a circle: service1, service1"),
        (
            "- {command: a, after: [b]}\n- {command: a, name: b, after: [c]}\n\
             - {command: a, name: c, after: [b]}",
            ":4: before[2].after: a circle: b, c, b",
        ),
        ("- command: a\n  healthcheck: {tcp: 'a:1', command: b}", "one of tcp, http and command"),
        ("- command: a\n  healthcheck: {http: 'https://a/'}", ":3: before[0].healthcheck.http:"),
        ("- command: a\n  healthcheck: {command: b, failures: -1}", ":3: before[0].healthcheck.f"),
        ("- command: a\n  restart: {max_delay: 1s}", "max_delay: 1s is shorter than delay, 5s"),
    ] {
        for form in ["", "sources: {a: {type: shell}}"] {
            let scratch = Scratch::new();
            let output =
                scratch.configured(format!("before:\n{services}\n{form}")).output().unwrap();
            assert_eq!(output.status.code(), Some(2), "{services}");
            let said = String::from_utf8(output.stderr).unwrap();
            assert_contains(&said, error);
            assert!((2..=4).any(|line| said.contains(&format!("config.yaml:{line}: "))), "{said}");
        }
    }
}
