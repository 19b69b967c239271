//! Measures the reference against its performance targets, in one run.
//!
//! Arguments name the measurements to take. With `--write-docs` the table and the chart in
//! `docs/` are replaced.

mod chart;
mod crowd;
mod report;
mod system;

use serde_json::json;

use self::report::{Bound, Report};
use self::system::{Bystanders, Footprint};
use crate::measure::{SH_TRUE, Work, interleave, kills_background_jobs, time_launch};
use crate::{Client, server_command};

const ROUNDS: usize = 3000;

type Measurement = fn(&mut Report);
const MEASUREMENTS: [(&str, Measurement); 9] = [
    ("latency", latency),
    ("bystanders", bystanders),
    ("waiting", waiting),
    ("throughput", throughput),
    ("drain", drain),
    ("background", background),
    ("sweep", sweep),
    ("launch", launch),
    ("memory", memory),
];

pub fn main() {
    let arguments = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let (flags, chosen): (Vec<_>, Vec<_>) = arguments.partition(|word| word == "--write-docs");
    let names = MEASUREMENTS.map(|(name, _)| name);
    let known = chosen.iter().all(|name| names.contains(&name.as_str()));
    assert!(
        known && (flags.is_empty() || chosen.is_empty()),
        "give --write-docs, or any of {names:?}"
    );

    // This builds the server, whose messages must not land inside the table.
    server_command();
    let mut report = Report::new(system::describe());
    for (name, measure) in MEASUREMENTS {
        if chosen.is_empty() || chosen.iter().any(|wanted| wanted == name) {
            measure(&mut report);
        }
    }
    if !flags.is_empty() {
        report.write_docs().expect("docs/performance.md has its markers and is writable");
    }
}

fn start() -> Client {
    Client::start(&mut server_command())
}

fn milliseconds(server: f64, floor: f64) -> String {
    format!("{server:.2} ms against {floor:.2} ms")
}

fn latency(report: &mut Report) {
    let mut client = start();
    for (tool, work) in [("exec", Work::exec(&SH_TRUE, 0)), ("run_command", Work::run_command())] {
        let mut floor = work.floor();
        let [floor, server] = interleave(
            ROUNDS,
            [&mut || work.time_floor(&mut floor), &mut || work.time_call(&mut client)],
        );
        for (name, percent, limit) in [("median", 50.0, 1.2), ("p99", 99.0, 1.5)] {
            let (floor, server) = (floor.percentile(percent), server.percentile(percent));
            let subject = format!("`sh -c true` through `{tool}`, {name}");
            report.ratio(
                &subject,
                &milliseconds(server, floor),
                server / floor,
                Bound::AtMost(limit),
            );
        }
        report.chart = chart::percentiles(&floor, tool, &server);
    }
}

fn bystanders(report: &mut Report) {
    let (mut client, work) = (start(), Work::run_command());
    let mut floor = work.floor();
    let mut ratio = |rounds| {
        let [floor, server] = interleave(
            rounds,
            [&mut || work.time_floor(&mut floor), &mut || work.time_call(&mut client)],
        );
        server.median() / floor.median()
    };
    let before = ratio(ROUNDS / 4);
    let bystanders = Bystanders::start(2000);
    let crowded = ratio(ROUNDS / 2);
    drop(bystanders);
    let quiet = (before + ratio(ROUNDS / 4)) / 2.0;
    let figures = format!("{crowded:.2} against {quiet:.2} without them");
    let subject = "the median's ratio with 2,000 unrelated processes";
    report.ratio(subject, &figures, crowded / quiet, Bound::AtMost(1.1));
}

fn waiting(report: &mut Report) {
    let (mut quiet, mut busy, work) = (start(), start(), Work::run_command());
    let sleep = json!({"cmd": "sleep", "args": ["300"], "timeout_seconds": 300});
    for _ in 0..200 {
        let line = busy.encode("tools/call", &json!({"name": "exec", "arguments": sleep}));
        busy.write(&line);
    }
    let [quiet_times, busy_times] = interleave(
        ROUNDS / 2,
        [&mut || work.time_call(&mut quiet), &mut || work.time_call(&mut busy)],
    );
    assert!(system::children(busy.pid()).len() >= 200, "the other calls were not waiting");
    let (quiet, busy) = (quiet_times.median(), busy_times.median());
    let figures = format!("{} with none", milliseconds(busy, quiet));
    report.ratio(
        "the median with 200 other calls waiting",
        &figures,
        busy / quiet,
        Bound::AtMost(1.25),
    );
}

fn throughput(report: &mut Report) {
    const CALLS: u64 = 1000;
    let (mut client, work) = (start(), Work::run_command());
    let times = interleave(
        10,
        [&mut || work.time_floors(CALLS, 64), &mut || work.time_calls(&mut client, CALLS, 64)],
    );
    let [floor, server] = times.map(|times| CALLS as f64 / times.median() * 1000.0);
    let figures = format!("{server:.0} against {floor:.0}");
    report.ratio("calls per second, 64 in flight", &figures, server / floor, Bound::AtLeast(0.85));
}

fn drain(report: &mut Report) {
    let (mut client, work) = (start(), Work::flood(1 << 30));
    let mut floor = work.floor();
    let times =
        interleave(7, [&mut || work.time_floor(&mut floor), &mut || work.time_call(&mut client)]);
    let [floor, server] = times.map(|times| 1000.0 / times.median());
    let figures = format!("{server:.2} GiB/s against {floor:.2} GiB/s");
    report.ratio("draining 1 GiB", &figures, server / floor, Bound::AtLeast(0.9));
}

fn background(report: &mut Report) {
    let (mut client, work) = (start(), Work::background_job());
    assert!(kills_background_jobs(&mut client), "the job outlived the reply");
    let mut floor = work.floor();
    let times = interleave(
        ROUNDS / 6,
        [&mut || work.time_floor(&mut floor), &mut || work.time_call(&mut client)],
    );
    let [floor, server] = times.map(|times| times.median());
    let subject = "`sleep 300 &`, with the job dead";
    report.ratio(subject, &milliseconds(server, floor), server / floor, Bound::AtMost(5.0));
}

fn sweep(report: &mut Report) {
    const FEW: usize = 51;
    const MANY: usize = 512;
    let mut costs = [FEW, MANY].map(|_| Vec::new());
    for _ in 0..7 {
        for (calls, costs) in [FEW, MANY].into_iter().zip(&mut costs) {
            costs.push(crowd::end_together(&mut start(), calls));
        }
    }
    let mut row = |subject: &str, unit: &str, cost: fn(&crowd::Cost) -> f64| {
        let [few, many] = costs.each_mut().map(|costs| {
            costs.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
            cost(&costs[costs.len() / 2])
        });
        let subject = format!("{subject} for each of {MANY} calls that end together");
        let figures = format!("{many:.2}{unit} against {few:.2}{unit} with {FEW}");
        report.ratio(&subject, &figures, many / few, Bound::AtMost(1.5));
    };
    row("reads", "", |cost| cost.reads);
    row("processor time", " ms", |cost| cost.milliseconds);
}

fn launch(report: &mut Report) {
    let work = Work::run_command();
    let mut floor = work.floor();
    let times = interleave(ROUNDS / 10, [&mut || work.time_floor(&mut floor), &mut time_launch]);
    let [floor, server] = times.map(|times| times.median());
    report.ratio(
        "launch to tool list",
        &milliseconds(server, floor),
        server / floor,
        Bound::AtMost(10.0),
    );
}

fn memory(report: &mut Report) {
    let (mut client, work) = (start(), Work::run_command());
    work.time_calls(&mut client, 2000, 8);
    let early = Footprint::of(&mut client);
    work.time_calls(&mut client, 100_000, 8);
    let late = Footprint::of(&mut client);
    let idle = early.mib.max(late.mib);
    let cells =
        ["idle memory, guardian included (PSS)", &format!("{idle:.1} MiB"), "", "at most 8 MiB"];
    report.row(cells, idle <= 8.0);
    let (before, after) = (early.anonymous_mib, late.anonymous_mib);
    // The allocator takes a while to settle, but the smallest leak would be 32 bytes a call.
    let growth = (after - before) * f64::from(1 << 20) / 100_000.0;
    let figures = format!("{after:.2} MiB against {before:.2} MiB: {growth:.1} bytes a call");
    report.row(
        ["heap and stack after 100,000 calls", &figures, "", "under 4 bytes a call"],
        growth < 4.0,
    );
    let figures = format!("{} against {} before", late.descriptors, early.descriptors);
    let ratio = late.descriptors as f64 / early.descriptors as f64;
    report.ratio("descriptors after 100,000 calls", &figures, ratio, Bound::AtMost(1.0));
}
