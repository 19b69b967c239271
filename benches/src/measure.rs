//! Times one thing once, for the floor or for a server, and checks that it really happened.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::{Client, Floor, server_command};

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

    pub fn floor(&self) -> Floor {
        Floor::new(&self.argv.iter().map(String::as_str).collect::<Vec<_>>())
    }

    pub fn time_floor(&self, floor: &mut Floor) -> Duration {
        let started = Instant::now();
        let output = floor.run();
        let elapsed = started.elapsed();
        assert_eq!((output.exit_code, output.bytes), (0, self.output_bytes));
        elapsed
    }

    /// From the first byte of the request to the last byte of the reply.
    pub fn time_call(&self, client: &mut Client) -> Duration {
        let line = client.encode("tools/call", &self.params);
        let started = Instant::now();
        client.write(&line);
        client.read();
        let elapsed = started.elapsed();
        self.verify(client);
        elapsed
    }

    /// `runs` runs, shared among `in_flight` threads.
    pub fn time_floors(&self, runs: u64, in_flight: u64) -> Duration {
        let mut floors: Vec<Floor> = (0..in_flight).map(|_| self.floor()).collect();
        let (taken, started) = (AtomicU64::new(0), Instant::now());
        std::thread::scope(|scope| {
            for floor in &mut floors {
                scope.spawn(|| {
                    while taken.fetch_add(1, Relaxed) < runs {
                        self.time_floor(floor);
                    }
                });
            }
        });
        started.elapsed()
    }

    /// `calls` calls, with a new one sent for each reply.
    pub fn time_calls(&self, client: &mut Client, calls: u64, in_flight: u64) -> Duration {
        let started = Instant::now();
        for step in 0..calls + in_flight {
            if step >= in_flight {
                client.read();
                self.verify(client);
            }
            if step < calls {
                let line = client.encode("tools/call", &self.params);
                client.write(&line);
            }
        }
        started.elapsed()
    }

    fn verify(&self, client: &Client) {
        let result = client.result();
        let fields = &result["structuredContent"];
        // The two counts are the reference's own; another server may lack them.
        let agrees =
            |name: &str, expected: u64| fields.get(name).is_none_or(|count| *count == expected);
        let has_output = fields["stdout"].as_str().is_some_and(|text| !text.is_empty());
        assert!(
            result["isError"] != true
                && fields["exit_code"] == 0
                && has_output == (self.output_bytes > 0)
                && agrees("stdout_bytes", self.output_bytes)
                && agrees("background_killed", self.background_jobs),
            "a wrong reply to {}: {:.1000}",
            self.params,
            result.to_string()
        );
    }
}

/// From starting the server to holding its tool list.
pub fn time_launch() -> Duration {
    let mut command = server_command();
    let started = Instant::now();
    let mut client = Client::start(&mut command);
    let listed = client.request("tools/list", &json!({}));
    let elapsed = started.elapsed();
    assert!(listed["tools"][0]["name"].is_string(), "no tools in {listed}");
    elapsed
}

/// Whether a `&` job is dead by the time of the reply, on the system's word.
pub fn kills_background_jobs(client: &mut Client) -> bool {
    let result =
        client.call("run_command", &json!({"command": "sleep 300 >/dev/null 2>&1 & echo $!"}));
    let pid =
        result["stdout"].as_str().and_then(|text| text.trim().parse().ok()).expect("the job's id");
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let dead = stat.is_empty() || stat.contains(") Z ");
    if !dead {
        let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
    }
    dead
}

#[derive(Default)]
pub struct Samples(Vec<Duration>);

impl Samples {
    pub fn push(&mut self, sample: Duration) {
        self.0.push(sample);
    }

    /// In milliseconds.
    pub fn percentile(&self, percent: f64) -> f64 {
        let rank = ((self.0.len() - 1) as f64 * percent / 100.0).round() as usize;
        self.0.clone().select_nth_unstable(rank).1.as_secs_f64() * 1000.0
    }

    pub fn median(&self) -> f64 {
        self.percentile(50.0)
    }
}

/// Takes turns, so that a change in the machine's speed falls on all alike. The first tenth of
/// the rounds is a warm-up, and comes on top.
pub fn interleave<const N: usize>(
    rounds: usize,
    mut subjects: [&mut dyn FnMut() -> Duration; N],
) -> [Samples; N] {
    let mut samples = std::array::from_fn(|_| Samples::default());
    for round in 0..rounds + rounds / 10 {
        for (subject, samples) in subjects.iter_mut().zip(&mut samples) {
            let elapsed = subject();
            if round >= rounds / 10 {
                samples.push(elapsed);
            }
        }
    }
    samples
}
