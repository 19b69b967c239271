//! The targets for jobs and saved output.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use shellproof_stopwatch::{ENVIRONMENT, interleave};

use super::report::{self, Bound};
use super::{ROUNDS, milliseconds, start, system};
use crate::work::{Work, text_file};
use crate::{Server, result_in, server_command};

pub fn beside_jobs() -> Result<()> {
    let mut quiet = start()?;
    let mut busy = start()?;
    for _ in 0..200 {
        start_job(&mut busy, "exec sleep 300")?;
    }
    let work = Work::run_command();
    let times = interleave(
        ROUNDS / 2,
        [&mut || work.time_call(&mut quiet), &mut || work.time_call(&mut busy)],
    )?;
    ensure!(system::children(busy.pid()).len() >= 200, "the jobs were not running");
    let [quiet, busy] = times.map(|times| times.median());
    let figures = format!("{} with none", milliseconds(busy, quiet));
    report::ratio("the median with 200 jobs running", &figures, busy / quiet, Bound::AtMost(1.25));
    Ok(())
}

pub fn read() -> Result<()> {
    let mut server = start()?;
    let id = start_job(&mut server, "exec sleep 300")?;
    let work = Work::run_command();
    let mut floor = work.floor()?;
    let mut read = || {
        let (took, fields) = call(&mut server, "job", json!({"id": id}))?;
        ensure!(fields["running"] == true, "a wrong reply: {fields}");
        Ok(took)
    };
    let times = interleave(ROUNDS, [&mut || work.time_floor(&mut floor), &mut read])?;
    let [floor, served] = times.map(|times| times.median());
    let figures = milliseconds(served, floor);
    report::ratio("reading a job", &figures, served / floor, Bound::AtMost(0.25));
    Ok(())
}

pub fn saving(folder: &Path) -> Result<()> {
    const BYTES: u64 = 64 << 20;
    let source = text_file(BYTES, folder)?;
    let copy = folder.join("copy");
    let mut server = Server::start(server_command().arg("--preset=agent").env("TMPDIR", folder))?;
    // Given a file, `cat` has the kernel copy it, or only share its blocks. Output comes by a pipe.
    let producer = format!("cat {}", shlex::try_quote(&source.to_string_lossy())?);
    let mut to_a_file = || {
        let mut cat = Command::new("/bin/sh");
        cat.args(["-c", &format!("{producer} | cat")]).env_clear().envs(ENVIRONMENT);
        cat.stdout(File::create(&copy)?);
        let started = Instant::now();
        ensure!(cat.status()?.success(), "cat failed");
        let took = started.elapsed();
        check_and_remove(&copy, BYTES).map(|()| took)
    };
    let mut saved = || {
        let (took, fields) = call(&mut server, "run_command", json!({"command": producer}))?;
        let path = fields["stdout_file"].as_str().context("the output was not saved")?;
        check_and_remove(path.as_ref(), BYTES).map(|()| took)
    };
    let times = interleave(30, [&mut to_a_file, &mut saved])?;
    fs::remove_file(source)?;
    let [floor, served] = times.map(|times| 64_000.0 / times.median());
    let figures = format!("{served:.0} MiB/s against {floor:.0} MiB/s");
    report::ratio("saving 64 MiB", &figures, served / floor, Bound::AtLeast(0.7));
    Ok(())
}

pub fn unread() -> Result<()> {
    let mut server = start()?;
    let id = start_job(&mut server, "head -c 1G /dev/zero")?;
    let (_, fields) = call(&mut server, "job", json!({"id": id, "wait": "50s"}))?;
    ensure!(fields["stdout_bytes"] == 1 << 30, "the job wrote {}", fields["stdout_bytes"]);
    let peak = system::peak_resident_mib(server.pid());
    let subject = "peak resident memory over 1 GiB of a job's unread output";
    report::row([subject, &format!("{peak:.1} MiB"), "", "under 16 MiB"], peak < 16.0);
    Ok(())
}

fn start_job(server: &mut Server, command: &str) -> Result<Value> {
    let arguments = json!({"command": command, "wait": "0s", "timeout": "300s"});
    let (_, mut fields) = call(server, "run_command", arguments)?;
    ensure!(fields["running"] == true, "no job: {fields}");
    Ok(fields["job"].take())
}

/// How long a call took, and its structured result.
fn call(server: &mut Server, tool: &str, arguments: Value) -> Result<(Duration, Value)> {
    let timed = server.client.time_calls(&json!({"name": tool, "arguments": arguments}), 1, 1)?;
    let mut result = result_in(timed.replies().next().context("no reply")??)?;
    Ok((timed.took, result["structuredContent"].take()))
}

fn check_and_remove(path: &Path, bytes: u64) -> Result<()> {
    ensure!(fs::metadata(path)?.len() == bytes, "{} is incomplete", path.display());
    Ok(fs::remove_file(path)?)
}
