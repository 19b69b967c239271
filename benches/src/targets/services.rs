//! The targets for the sandbox and for services.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use shellproof_stopwatch::interleave;

use super::report::{self, Bound};
use super::{ROUNDS, milliseconds, start};
use crate::work::Work;
use crate::{Server, server_command};

const SERVICES: usize = 50;
const IDLE: Duration = Duration::from_secs(20);

pub fn sandbox(folder: &Path) -> Result<()> {
    let start_sandboxed =
        || Server::start(server_command().args(["--sandbox", "--working-dir"]).arg(folder));
    compare("a call under `--sandbox`", &mut start_sandboxed()?, 1.05)?;

    let work = Work::run_command();
    let mut floor = work.floor()?;
    let mut launch = || {
        let started = Instant::now();
        let mut server = start_sandboxed()?;
        server.ask("tools/list", &json!({}))?;
        Ok(started.elapsed())
    };
    let times = interleave(ROUNDS / 10, [&mut || work.time_floor(&mut floor), &mut launch])?;
    let [floor, served] = times.map(|times| times.median());
    let subject = "launch to tool list under `--sandbox`";
    report::ratio(subject, &milliseconds(served, floor), served / floor, Bound::AtMost(10.0));
    Ok(())
}

pub fn checked(folder: &Path) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let healthcheck = json!({"tcp": listener.local_addr()?.to_string(), "failures": 3});
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let service = json!({"command": "exec sleep 600", "healthcheck": healthcheck});
    let config = folder.join("services.json");
    fs::write(&config, json!({"before": vec![service; SERVICES]}).to_string())?;
    let mut command = server_command();
    let mut server = Server::start(command.arg("--config").arg(config).env("RUST_LOG", "error"))?;
    // The first call waits at the gate.
    server.ask("tools/call", &json!({"name": "exec", "arguments": {"cmd": "true"}}))?;

    let before = processor_time(server.pid())?;
    std::thread::sleep(IDLE);
    let percent = 100.0 * (processor_time(server.pid())? - before).div_duration_f64(IDLE);
    let subject = format!("share of a core for {SERVICES} services with TCP checks each second");
    report::row([&subject, &format!("{percent:.2}%"), "", "under 1%"], percent < 1.0);
    compare("a call beside those services", &mut server, 1.1)?;

    let listed = server.ask("tools/call", &json!({"name": "job", "arguments": {}}))?;
    let jobs = listed["structuredContent"]["jobs"].as_array().into_iter().flatten();
    let is_well = |job: &&Value| job["state"] == "ready" && job["starts"] == 1;
    ensure!(jobs.filter(is_well).count() == SERVICES, "not all stayed ready: {listed}");
    Ok(())
}

fn compare(subject: &str, server: &mut Server, limit: f64) -> Result<()> {
    let (mut plain, work) = (start()?, Work::run_command());
    let times =
        interleave(ROUNDS, [&mut || work.time_call(&mut plain), &mut || work.time_call(server)])?;
    let [plain, other] = times.map(|times| times.median());
    let figures = format!("{} without", milliseconds(other, plain));
    report::ratio(subject, &figures, other / plain, Bound::AtMost(limit));
    Ok(())
}

/// Of all its threads.
fn processor_time(pid: u32) -> Result<Duration> {
    let mut nanoseconds = 0;
    for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
        let counts = fs::read_to_string(thread?.path().join("schedstat"))?;
        nanoseconds += counts.split(' ').next().unwrap_or_default().parse::<u64>()?;
    }
    Ok(Duration::from_nanos(nanoseconds))
}
