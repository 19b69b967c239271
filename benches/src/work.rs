//! Times one thing once, for the floor or for a server, and checks that it really happened.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use shellproof_stopwatch::{Floor, Samples, interleave};

use crate::{Server, result_in, server_command};

pub const SH_TRUE: [&str; 3] = ["/bin/sh", "-c", "true"];

/// A tool call, and the command that the floor runs beside it.
pub struct Work {
    pub params: Value,
    argv: Vec<String>,
    output_bytes: u64,
    background_jobs: u64,
}

impl Work {
    pub fn exec(argv: &[&str], output_bytes: u64) -> Self {
        let arguments = json!({"cmd": argv[0], "args": argv[1..]});
        let argv = argv.iter().map(|word| word.to_string()).collect();
        Self {
            params: json!({"name": "exec", "arguments": arguments}),
            argv,
            output_bytes,
            background_jobs: 0,
        }
    }

    /// `sh -c true`, through the shell tool.
    pub fn run_command() -> Self {
        let params = json!({"name": "run_command", "arguments": {"command": "true"}});
        Self { params, ..Self::exec(&SH_TRUE, 0) }
    }

    /// The floor stays `sh -c true`: it has no way to end the job.
    pub fn background_job() -> Self {
        let params = json!({"name": "run_command", "arguments": {"command": "sleep 300 &"}});
        Self { params, background_jobs: 1, ..Self::run_command() }
    }

    pub fn flood(bytes: u64) -> Self {
        Self::exec(&["/usr/bin/head", "-c", &bytes.to_string(), "/dev/zero"], bytes)
    }

    /// Output that comes back whole, unlike a flood.
    pub fn returned_text(bytes: u64, folder: &Path) -> Result<Self> {
        let path = text_file(bytes, folder)?;
        Ok(Self::exec(&["/bin/cat", &path.to_string_lossy()], bytes).with_cap(bytes))
    }

    pub fn with_cap(mut self, bytes: u64) -> Self {
        self.params["arguments"]["max_output_bytes"] = bytes.into();
        self
    }

    pub fn floor(&self) -> Result<Floor> {
        Floor::new(&self.argv)
    }

    pub fn time_floor(&self, floor: &mut Floor) -> Result<Duration> {
        let run = floor.run()?;
        ensure!(run.bytes == self.output_bytes, "the floor wrote {} bytes", run.bytes);
        Ok(run.took)
    }

    pub fn time_call(&self, server: &mut Server) -> Result<Duration> {
        self.time_calls(server, 1, 1)
    }

    pub fn time_calls(
        &self,
        server: &mut Server,
        calls: usize,
        in_flight: usize,
    ) -> Result<Duration> {
        let timed = server.client.time_calls(&self.params, calls, in_flight)?;
        for reply in timed.replies() {
            self.verify(&result_in(reply?)?)?;
        }
        Ok(timed.took)
    }

    /// The floor's times, then the server's.
    pub fn beside_the_floor(&self, server: &mut Server, rounds: usize) -> Result<[Samples; 2]> {
        let mut floor = self.floor()?;
        interleave(rounds, [&mut || self.time_floor(&mut floor), &mut || self.time_call(server)])
    }

    fn verify(&self, result: &Value) -> Result<()> {
        let fields = &result["structuredContent"];
        // The two counts are the reference's own; another server may lack them.
        let agrees =
            |name: &str, expected: u64| fields.get(name).is_none_or(|count| *count == expected);
        let has_output = fields["stdout"].as_str().is_some_and(|text| !text.is_empty());
        ensure!(
            result["isError"] != true
                && fields["exit_code"] == 0
                && has_output == (self.output_bytes > 0)
                && agrees("stdout_bytes", self.output_bytes)
                && agrees("background_killed", self.background_jobs),
            "a wrong reply to {}: {:.1000}",
            self.params,
            result.to_string()
        );
        Ok(())
    }
}

pub fn text_file(bytes: u64, folder: &Path) -> Result<PathBuf> {
    let path = folder.join(format!("text-{bytes}"));
    let line = format!("{:<63}\n", "a line of text, such as a compiler prints");
    std::fs::write(&path, line.repeat(bytes as usize / line.len()))?;
    Ok(path)
}

/// From starting the server to holding its tool list.
pub fn time_launch() -> Result<Duration> {
    let mut command = server_command();
    let started = Instant::now();
    let mut server = Server::start(&mut command)?;
    let listed = server.ask("tools/list", &json!({}))?;
    let elapsed = started.elapsed();
    ensure!(listed["tools"][0]["name"].is_string(), "no tools in {listed}");
    Ok(elapsed)
}

/// Whether a `&` job is dead by the time of the reply, on the system's word.
pub fn kills_background_jobs(server: &mut Server) -> Result<bool> {
    let arguments = json!({"command": "sleep 300 >/dev/null 2>&1 & echo $!"});
    let result =
        server.ask("tools/call", &json!({"name": "run_command", "arguments": arguments}))?;
    let stdout = result["structuredContent"]["stdout"].as_str().unwrap_or_default();
    let pid = stdout.trim().parse().with_context(|| format!("no id of a job in {result}"))?;
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let dead = stat.is_empty() || stat.contains(") Z ");
    if !dead {
        let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
    }
    Ok(dead)
}
