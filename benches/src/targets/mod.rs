//! Measures the reference against its performance targets, in one run.
//!
//! Arguments name the measurements to take. The given folder takes their files, and the chart
//! that `latency` draws, as `latency.svg`.

mod chart;
mod crowd;
mod jobs;
mod report;
mod services;
mod system;

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::json;
use shellproof_stopwatch::interleave;

use self::report::Bound;
use self::system::{Bystanders, Footprint};
use crate::work::{SH_TRUE, Work, kills_background_jobs, time_launch};
use crate::{Server, server_command};

const ROUNDS: usize = 3000;

pub fn main(folder: &Path) -> Result<()> {
    let measurements: [(&str, &dyn Fn() -> Result<()>); _] = [
        ("latency", &|| latency(folder)),
        ("output", &|| output(folder)),
        ("bystanders", &bystanders),
        ("waiting", &waiting),
        ("jobs", &jobs::beside_jobs),
        ("read", &jobs::read),
        ("saving", &|| jobs::saving(folder)),
        ("unread", &jobs::unread),
        ("throughput", &throughput),
        ("drain", &drain),
        ("background", &background),
        ("sweep", &sweep),
        ("launch", &launch),
        ("sandbox", &|| services::sandbox(folder)),
        ("services", &|| services::checked(folder)),
        ("memory", &memory),
        ("peaks", &peaks),
    ];
    let chosen: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let names = measurements.map(|(name, _)| name);
    ensure!(chosen.iter().all(|name| names.contains(&name.as_str())), "give any of {names:?}");

    // This builds the server, whose messages must not land inside the table.
    server_command();
    println!("{}", report::HEADING);
    for (name, measure) in measurements {
        if chosen.is_empty() || chosen.iter().any(|wanted| wanted == name) {
            measure()?;
        }
    }
    Ok(())
}

fn start() -> Result<Server> {
    Server::start(&mut server_command())
}

fn milliseconds(server: f64, floor: f64) -> String {
    format!("{server:.2} ms against {floor:.2} ms")
}

fn latency(folder: &Path) -> Result<()> {
    let mut server = start()?;
    for (tool, work) in [("exec", Work::exec(&SH_TRUE, 0)), ("run_command", Work::run_command())] {
        let [floor, served] = work.beside_the_floor(&mut server, ROUNDS)?;
        for (name, percent, limit) in [("median", 50, 1.08), ("p99", 99, 1.5)] {
            let [floor, served] = [&floor, &served].map(|times| times.percentile(percent));
            let subject = format!("`sh -c true` through `{tool}`, {name}");
            let figures = milliseconds(served, floor);
            report::ratio(&subject, &figures, served / floor, Bound::AtMost(limit));
        }
        let chart = chart::percentiles(&floor, tool, &served);
        std::fs::write(folder.join("latency.svg"), chart)?;
    }
    Ok(())
}

fn output(folder: &Path) -> Result<()> {
    let mut server = start()?;
    for (size, bytes, limit) in [("64 KiB", 64 << 10, 1.3), ("1 MiB", 1 << 20, 3.0)] {
        let times =
            Work::returned_text(bytes, folder)?.beside_the_floor(&mut server, ROUNDS / 3)?;
        let [floor, served] = times.map(|times| times.median());
        let subject = format!("{size} of output, returned whole");
        report::ratio(&subject, &milliseconds(served, floor), served / floor, Bound::AtMost(limit));
    }
    Ok(())
}

fn bystanders() -> Result<()> {
    let mut server = start()?;
    let mut ratio = |rounds| {
        let [floor, served] = Work::run_command().beside_the_floor(&mut server, rounds)?;
        anyhow::Ok(served.median() / floor.median())
    };
    let before = ratio(ROUNDS / 4)?;
    let bystanders = Bystanders::start(2000);
    let crowded = ratio(ROUNDS / 2)?;
    drop(bystanders);
    let quiet = (before + ratio(ROUNDS / 4)?) / 2.0;
    let figures = format!("{crowded:.2} against {quiet:.2} without them");
    let subject = "the median's ratio with 2,000 unrelated processes";
    report::ratio(subject, &figures, crowded / quiet, Bound::AtMost(1.1));
    Ok(())
}

fn waiting() -> Result<()> {
    let mut quiet = start()?;
    let mut busy = start()?;
    let work = Work::run_command();
    let sleep = json!({"cmd": "sleep", "args": ["300"], "timeout_seconds": 300});
    for _ in 0..200 {
        busy.client.send("tools/call", &json!({"name": "exec", "arguments": sleep}))?;
    }
    let times = interleave(
        ROUNDS / 2,
        [&mut || work.time_call(&mut quiet), &mut || work.time_call(&mut busy)],
    )?;
    ensure!(system::children(busy.pid()).len() >= 200, "the other calls were not waiting");
    let [quiet, busy] = times.map(|times| times.median());
    let figures = format!("{} with none", milliseconds(busy, quiet));
    let subject = "the median with 200 other calls waiting";
    report::ratio(subject, &figures, busy / quiet, Bound::AtMost(1.25));
    Ok(())
}

fn throughput() -> Result<()> {
    const CALLS: usize = 1000;
    let mut server = start()?;
    let work = Work::run_command();
    let floor = work.floor()?;
    let times = interleave(
        10,
        [&mut || floor.run_in_parallel(CALLS, 64), &mut || work.time_calls(&mut server, CALLS, 64)],
    )?;
    let [floor, served] = times.map(|times| CALLS as f64 / times.median() * 1000.0);
    let figures = format!("{served:.0} against {floor:.0}");
    report::ratio("calls per second, 64 in flight", &figures, served / floor, Bound::AtLeast(0.85));
    Ok(())
}

fn drain() -> Result<()> {
    let times = Work::flood(1 << 30).beside_the_floor(&mut start()?, 7)?;
    let [floor, served] = times.map(|times| 1000.0 / times.median());
    let figures = format!("{served:.2} GiB/s against {floor:.2} GiB/s");
    report::ratio("draining 1 GiB", &figures, served / floor, Bound::AtLeast(0.9));
    Ok(())
}

fn background() -> Result<()> {
    let mut server = start()?;
    ensure!(kills_background_jobs(&mut server)?, "the job outlived the reply");
    let times = Work::background_job().beside_the_floor(&mut server, ROUNDS / 6)?;
    let [floor, served] = times.map(|times| times.median());
    let subject = "`sleep 300 &`, with the job dead";
    report::ratio(subject, &milliseconds(served, floor), served / floor, Bound::AtMost(5.0));
    Ok(())
}

fn sweep() -> Result<()> {
    const FEW: usize = 51;
    const MANY: usize = 512;
    let mut costs = [FEW, MANY].map(|_| Vec::new());
    for _ in 0..7 {
        for (calls, costs) in [FEW, MANY].into_iter().zip(&mut costs) {
            costs.push(crowd::end_together(&mut start()?, calls)?);
        }
    }
    let mut row = |subject: &str, unit: &str, cost: fn(&crowd::Cost) -> f64| {
        let [few, many] = costs.each_mut().map(|costs| {
            costs.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
            cost(&costs[costs.len() / 2])
        });
        let subject = format!("{subject} for each of {MANY} calls that end together");
        let figures = format!("{many:.2}{unit} against {few:.2}{unit} with {FEW}");
        report::ratio(&subject, &figures, many / few, Bound::AtMost(1.5));
    };
    row("reads", "", |cost| cost.reads);
    row("processor time", " ms", |cost| cost.milliseconds);
    Ok(())
}

fn launch() -> Result<()> {
    let work = Work::run_command();
    let mut floor = work.floor()?;
    let times = interleave(ROUNDS / 10, [&mut || work.time_floor(&mut floor), &mut time_launch])?;
    let [floor, served] = times.map(|times| times.median());
    let figures = milliseconds(served, floor);
    report::ratio("launch to tool list", &figures, served / floor, Bound::AtMost(10.0));
    Ok(())
}

fn memory() -> Result<()> {
    let mut server = start()?;
    let work = Work::run_command();
    work.time_calls(&mut server, 2000, 8)?;
    let early = Footprint::of(&mut server)?;
    work.time_calls(&mut server, 100_000, 8)?;
    let late = Footprint::of(&mut server)?;
    let idle = early.mib.max(late.mib);
    let cells =
        ["idle memory, guardian included (PSS)", &format!("{idle:.1} MiB"), "", "at most 8 MiB"];
    report::row(cells, idle <= 8.0);
    let before = early.anonymous_mib;
    let after = late.anonymous_mib;
    // The allocator takes a while to settle, but the smallest leak would be 32 bytes a call.
    let growth = (after - before) * f64::from(1 << 20) / 100_000.0;
    let figures = format!("{after:.2} MiB against {before:.2} MiB: {growth:.1} bytes a call");
    report::row(
        ["heap and stack after 100,000 calls", &figures, "", "under 4 bytes a call"],
        growth < 4.0,
    );
    let figures = format!("{} against {} before", late.descriptors, early.descriptors);
    let ratio = late.descriptors as f64 / early.descriptors as f64;
    report::ratio("descriptors after 100,000 calls", &figures, ratio, Bound::AtMost(1.0));
    Ok(())
}

fn peaks() -> Result<()> {
    let cases = [
        ("1 GiB of output", Work::flood(1 << 30)),
        ("1 GiB of NUL bytes, with a cap of 1 MiB", Work::flood(1 << 30).with_cap(1 << 20)),
    ];
    for (output, work) in cases {
        let mut server = start()?;
        work.time_call(&mut server)?;
        let peak = format!("{:.1} MiB", system::peak_resident_mib(server.pid()));
        report::figure(&format!("peak resident memory over {output}"), &peak);
    }
    Ok(())
}
