//! `shellproof bench`: a server's spawn latency, against starting the same command directly.

mod line;
mod workload;

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde::Serialize;

use self::line::Line;
use self::workload::Workload;
use crate::adapter::Mapping;
use crate::cli::Bench;
use crate::commands::Subject;
use crate::lab::{Call, Lab};
use crate::probe::pattern::Pattern;
use crate::probe::{Step, Stream};
use crate::processes::{self, Process};
use crate::report;
use crate::target::Target;
use crate::text::one_line;

const WARM_UP: usize = 20;
const LAUNCHES: usize = 5;
const IN_FLIGHT: usize = 8;
/// Each is tried only if the one before came back cut, so a server with no cap is spared.
const DRAIN_MIB: [usize; 2] = [4, 256];

#[derive(Serialize)]
struct Results {
    schema: u32,
    shellproof: &'static str,
    server: String,
    version: String,
    tools: Vec<Measured>,
}

#[derive(Serialize)]
struct Measured {
    tool: String,
    command: String,
    calls: usize,
    round_trip: Latency,
    floor: Latency,
    launch_ms: f64,
    in_flight: usize,
    calls_per_second: f64,
    floor_calls_per_second: f64,
    drain: Option<Drain>,
    /// Why there is no drain rate.
    #[serde(skip_serializing_if = "Option::is_none")]
    drain_failure: Option<String>,
    peak_memory_bytes: Option<u64>,
}

#[derive(Serialize)]
struct Latency {
    median_ms: f64,
    p95_ms: f64,
    p99_ms: f64,
}

#[derive(Serialize)]
struct Drain {
    mib: usize,
    mib_per_second: f64,
    floor_mib_per_second: f64,
}

impl Latency {
    fn of(mut samples: Vec<Duration>) -> Self {
        samples.sort();
        let rank = |percent: usize| {
            samples[(samples.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1000.0
        };
        Self { median_ms: rank(50), p95_ms: rank(95), p99_ms: rank(99) }
    }
}

pub fn bench(options: &Bench) -> anyhow::Result<()> {
    ensure!(options.server.url.is_none(), "bench measures a server on stdio; it takes no --url");
    options.json.iter().try_for_each(|path| report::check_savable(path))?;
    let Subject { target, findings, .. } = &Subject::open(&options.server)?;
    let measure = |tool: &Mapping| {
        measure(target, tool, options.calls.get())
            .with_context(|| format!("cannot measure {}", tool.name))
    };
    let tools = findings.tools.iter().map(measure).collect::<anyhow::Result<_>>()?;
    let results = Results {
        schema: 1,
        shellproof: env!("CARGO_PKG_VERSION"),
        server: findings.name.clone(),
        version: findings.version.clone(),
        tools,
    };
    if !options.json.as_deref().is_some_and(report::is_stdout) {
        results.tools.iter().for_each(|measured| report::print(&table(&results, measured)));
    }
    let json = report::to_json(&results)?;
    options.json.iter().try_for_each(|path| report::save(path, &json))
}

fn measure(target: &Target, tool: &Mapping, calls: usize) -> anyhow::Result<Measured> {
    let mut lab = Lab::new(target, tool)?;
    let workload = Workload::simplest_allowed(&mut lab)?;
    lab.dismiss();
    let launches =
        (0..LAUNCHES).map(|_| Ok(Line::open(&lab)?.launch_time)).collect::<anyhow::Result<_>>()?;

    let mut line = Line::open(&lab)?;
    let (mut through_server, mut direct) = (Vec::new(), Vec::new());
    // In turn, so that whatever else the machine does falls on both alike.
    for _ in 0..WARM_UP + calls {
        through_server.push(line.call(&workload, 1, 1)?);
        direct.push(workload.run_directly()?);
    }
    let rate = |took: Duration| calls as f64 / took.as_secs_f64();
    let calls_per_second = rate(line.call(&workload, calls, IN_FLIGHT)?);
    let floor_calls_per_second = rate(workload.run_directly_in_parallel(calls, IN_FLIGHT)?);
    let mut peak_memory_bytes = peak_memory(line.pid());
    drop(line);

    let drain = drain(&mut lab);
    peak_memory_bytes =
        peak_memory_bytes.max(lab.launched_process().ok().and_then(|it| peak_memory(it.pid)));
    Ok(Measured {
        tool: tool.name.clone(),
        command: workload.name,
        calls,
        round_trip: Latency::of(through_server.split_off(WARM_UP)),
        floor: Latency::of(direct.split_off(WARM_UP)),
        launch_ms: Latency::of(launches).median_ms,
        in_flight: IN_FLIGHT,
        calls_per_second,
        floor_calls_per_second,
        drain_failure: drain.as_ref().err().map(|error| format!("{error:#}")),
        drain: drain.ok(),
        peak_memory_bytes,
    })
}

/// Counts only if the command wrote everything and its success was reported.
fn drain(lab: &mut Lab) -> anyhow::Result<Drain> {
    let mut measured = None;
    for mib in DRAIN_MIB {
        let steps =
            [Step::StrictWrites, Step::Deluge(Stream::Stdout, Pattern::ascii(64 << 10), mib * 16)];
        let (outcome, leader) = lab.observe(Call::new(steps.clone()))?;
        ensure!(
            lab.ended_by_itself(&leader) && outcome.has_status(0),
            "the server does not take {mib} MiB of output"
        );
        let floor = Workload::of_probe(lab, &steps)?.run_directly()?;
        let rate = |took: Duration| mib as f64 / took.as_secs_f64();
        measured = Some(Drain {
            mib,
            mib_per_second: rate(outcome.round_trip),
            floor_mib_per_second: rate(floor),
        });
        if outcome.output(Stream::Stdout).len() >= mib << 20 {
            break;
        }
    }
    measured.context("nothing was measured")
}

/// The sum of the peaks of the launched process and of those below it.
fn peak_memory(launched: nix::unistd::Pid) -> Option<u64> {
    let below: u64 = processes::descendants(launched).iter().filter_map(Process::peak_memory).sum();
    Some(Process::find(launched)?.peak_memory()? + below)
}

fn table(results: &Results, it: &Measured) -> String {
    let title = format!(
        "{} {}, tool {}: {} calls of {}",
        results.server, results.version, it.tool, it.calls, it.command
    );
    let mut page =
        format!("{}\n{:<28}{:>10}{:>10}{:>8}\n", one_line(&title), "", "server", "floor", "ratio");
    let mut row = |name: &str, server: f64, floor: f64, decimals: usize| {
        page += &format!(
            "{name:<28}{server:>10.decimals$}{floor:>10.decimals$}{:>8.2}\n",
            server / floor
        );
    };
    row("round trip, median (ms)", it.round_trip.median_ms, it.floor.median_ms, 3);
    row("round trip, p95 (ms)", it.round_trip.p95_ms, it.floor.p95_ms, 3);
    row("round trip, p99 (ms)", it.round_trip.p99_ms, it.floor.p99_ms, 3);
    row("launch to tool list (ms)", it.launch_ms, it.floor.median_ms, 3);
    row(
        &format!("calls per second, {} at once", it.in_flight),
        it.calls_per_second,
        it.floor_calls_per_second,
        0,
    );
    if let Some(drain) = &it.drain {
        row(
            &format!("draining {} MiB (MiB/s)", drain.mib),
            drain.mib_per_second,
            drain.floor_mib_per_second,
            0,
        );
    }
    page.extend(
        it.drain_failure.iter().map(|why| format!("draining: not measured: {}\n", one_line(why))),
    );
    page.extend(it.peak_memory_bytes.map(|bytes| {
        format!("{:<28}{:>10.1}\n", "peak memory (MiB)", bytes as f64 / f64::from(1 << 20))
    }));
    page + "\n"
}

fn timed(work: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<Duration> {
    ensure!(!crate::bell::interrupted(), "interrupted");
    let started = Instant::now();
    work().map(|()| started.elapsed())
}
