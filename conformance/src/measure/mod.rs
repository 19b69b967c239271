//! Measures any server's spawn latency, against starting the same command directly.

mod connection;
mod followed;
mod workload;

use std::time::Duration;

use anyhow::{Context, ensure};
use serde::Serialize;
use shellproof_probe::{Pattern, Step, Stream};
use shellproof_stopwatch::{Samples, interleave};

use self::connection::Connection;
use self::workload::Workload;
use crate::adapter::Mapping;
use crate::base::os::{self, Process};
use crate::driver::Site;
use crate::lab::{Call, Lab, Ran};

const LAUNCHES: usize = 5;
const IN_FLIGHT: usize = 8;
/// Each is tried only if the one before came back cut, so a server with no cap is spared.
const DRAIN_MIB: [usize; 2] = [4, 256];

#[derive(Serialize)]
pub struct Measured {
    pub tool: String,
    pub command: String,
    pub calls: usize,
    pub round_trip: Latency,
    pub floor: Latency,
    pub launch_ms: f64,
    pub in_flight: usize,
    pub calls_per_second: f64,
    pub floor_calls_per_second: f64,
    pub drain: Option<Drain>,
    /// Why there is no drain rate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain_failure: Option<String>,
    pub peak_memory_bytes: Option<u64>,
}

#[derive(Serialize)]
pub struct Latency {
    pub median_ms: f64,
    pub p95_ms: f64,
    pub p99_ms: f64,
}

#[derive(Serialize)]
pub struct Drain {
    pub mib: usize,
    pub mib_per_second: f64,
    pub floor_mib_per_second: f64,
}

impl Latency {
    fn of(samples: &Samples) -> Self {
        let [median_ms, p95_ms, p99_ms] = [50, 95, 99].map(|percent| samples.percentile(percent));
        Self { median_ms, p95_ms, p99_ms }
    }
}

pub fn measure(site: &Site, tool: &Mapping, calls: usize) -> anyhow::Result<Measured> {
    let mut lab = Lab::new(site, tool, &[])?;
    let workload = Workload::simplest_allowed(&mut lab)?;
    let is_plain = lab.server()?.client().inbox.is_plain();
    lab.dismiss_server();
    let (launcher, driver) = lab.parts();
    let connect = || Connection::open(&site.target, launcher, driver);
    let mut launches = Samples::default();
    for _ in 0..LAUNCHES {
        launches.push(connect()?.launch_time);
    }

    let mut floor = workload.floor()?;
    let takes_one_request = is_plain && tool.session.is_none() && !tool.hands_back();
    let mut connection = if takes_one_request { Some(connect()?) } else { None };
    let mut call = |calls, in_flight| match &mut connection {
        Some(connection) => connection.call(&workload, calls, in_flight),
        None => followed::call(&mut lab, &workload, calls, in_flight),
    };
    let [through_server, direct] =
        interleave(calls, [&mut || call(1, 1), &mut || Ok(floor.run()?.took)])?;
    let in_flight = if tool.has_one_session() { 1 } else { IN_FLIGHT };
    if tool.session.is_some() {
        // Off the clock, so that there is a session for each.
        call(in_flight, in_flight)?;
    }
    let rate = |took: Duration| calls as f64 / took.as_secs_f64();
    let calls_per_second = rate(call(calls, in_flight)?);
    let floor_calls_per_second = rate(floor.run_in_parallel(calls, in_flight)?);
    let peak_before_drain = connection.and_then(|connection| peak_memory(connection.pid()));

    let drain = drain(&mut lab);
    ensure!(!site.target.throttle.met_a_limit(), "its rate limit would be timed with it");
    let drained = lab.server().ok().and_then(|server| server.launched());
    let peak_in_drain = drained.and_then(|launched| peak_memory(launched.pid()));
    Ok(Measured {
        tool: tool.name.clone(),
        command: workload.name,
        calls,
        round_trip: Latency::of(&through_server),
        floor: Latency::of(&direct),
        launch_ms: launches.median(),
        in_flight,
        calls_per_second,
        floor_calls_per_second,
        drain_failure: drain.as_ref().err().map(|error| format!("{error:#}")),
        drain: drain.ok(),
        peak_memory_bytes: peak_before_drain.max(peak_in_drain),
    })
}

/// Counts only if the command wrote everything and its success was reported.
fn drain(lab: &mut Lab) -> anyhow::Result<Drain> {
    let mut measured = None;
    for mib in DRAIN_MIB {
        let steps =
            [Step::StrictWrites, Step::Deluge(Stream::Stdout, Pattern::ascii(64 << 10), mib * 16)];
        let Ran { outcome, leader } = lab.run(Call::new(steps.clone()))?;
        ensure!(
            leader.ended_by_itself() && outcome.has_status(0),
            "the server does not take {mib} MiB of output"
        );
        let floor = Workload::of_probe(lab, &steps)?.floor()?.run()?.took;
        let rate = |took: Duration| mib as f64 / took.as_secs_f64();
        measured = Some(Drain {
            mib,
            mib_per_second: rate(outcome.round_trip),
            floor_mib_per_second: rate(floor),
        });
        if outcome.output(Stream::Stdout).len() >= mib << 20 || lab.tool().terminal.is_some() {
            break;
        }
    }
    measured.context("nothing was measured")
}

/// The sum of the peaks of the launched process and of those below it.
fn peak_memory(launched: os::Pid) -> Option<u64> {
    let below: u64 = os::descendants(launched).iter().filter_map(Process::peak_memory).sum();
    Some(Process::find(launched)?.peak_memory()? + below)
}
