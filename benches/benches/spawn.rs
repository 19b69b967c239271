//! Round trips over real stdio, each beside the floor, ending with a table of ratios.
//!
//! Criterion reports the server's time. The floor runs between its iterations, off that clock.

use std::time::Duration;

use anyhow::{Result, ensure};
use criterion::{Criterion, SamplingMode};
use serde_json::json;
use shellproof_benches::work::{SH_TRUE, Work, kills_background_jobs, time_launch};
use shellproof_benches::{Server, server_command};
use shellproof_stopwatch::Samples;

const CALLS_PER_BATCH: usize = 256;

struct Bench {
    criterion: Criterion,
    server: Server,
    tools: Vec<String>,
    table: String,
}

fn main() -> Result<()> {
    // `cargo test --all-targets` runs this without the flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let mut bench = Bench::new()?;
    let sh_true = Work::exec(&SH_TRUE, 0);
    let mut floor = sh_true.floor()?;
    bench.criterion.bench_function("floor", |timer| {
        timer.iter(|| floor.run().expect("`sh -c true` runs").took);
    });

    bench.round_trip("exec", &sh_true)?;
    bench.round_trip("run_command", &Work::run_command())?;
    if bench.lists_tool_for(&Work::background_job()) && kills_background_jobs(&mut bench.server)? {
        bench.round_trip("background job", &Work::background_job())?;
    }
    let available = if bench.lists_tool_for(&sh_true) { &sh_true } else { &Work::run_command() };
    for in_flight in [1, 8, 64] {
        bench.compare(&format!("{CALLS_PER_BATCH} calls, {in_flight} in flight"), |server| {
            let directly = floor.run_in_parallel(CALLS_PER_BATCH, in_flight)?;
            Ok((directly, available.time_calls(server, CALLS_PER_BATCH, in_flight)?))
        });
    }
    let folder = env!("CARGO_TARGET_TMPDIR").as_ref();
    bench.round_trip("64 KiB of output", &Work::returned_text(64 << 10, folder)?)?;
    bench.round_trip("1 MiB of output", &Work::returned_text(1 << 20, folder)?)?;
    bench.round_trip("256 MiB of output", &Work::flood(256 << 20))?;
    bench.compare("launch to tool list", |_| Ok((floor.run()?.took, time_launch()?)));

    bench.criterion.final_summary();
    println!("| {:<24} | {:>12} | {:>12} | ratio |", "median", "floor", "server");
    print!("|{:-<26}|{:-<13}:|{:-<13}:|------:|\n{}", "", "", "", bench.table);
    Ok(())
}

impl Bench {
    fn new() -> Result<Self> {
        let criterion = Criterion::default()
            .sample_size(10)
            .warm_up_time(Duration::from_millis(500))
            .measurement_time(Duration::from_secs(4))
            .configure_from_args();
        let mut server = Server::start(&mut server_command())?;
        let listed = server.ask("tools/list", &json!({}))?;
        let names =
            listed["tools"].as_array().into_iter().flatten().map(|tool| tool["name"].as_str());
        let tools: Vec<String> = names.flatten().map(String::from).collect();
        ensure!(
            tools.iter().any(|tool| tool == "exec" || tool == "run_command"),
            "the server has neither exec nor run_command; measure it with `shellproof bench`"
        );
        Ok(Self { criterion, server, tools, table: String::new() })
    }

    fn lists_tool_for(&self, work: &Work) -> bool {
        self.tools.iter().any(|tool| work.params["name"] == *tool)
    }

    fn round_trip(&mut self, name: &str, work: &Work) -> Result<()> {
        if !self.lists_tool_for(work) {
            println!("{name}: skipped, since the server has no {}", work.params["name"]);
            return Ok(());
        }
        let mut floor = work.floor()?;
        self.compare(name, |server| Ok((work.time_floor(&mut floor)?, work.time_call(server)?)));
        Ok(())
    }

    /// `once` returns the floor's time, then the server's. Criterion can take no error.
    fn compare(
        &mut self,
        name: &str,
        mut once: impl FnMut(&mut Server) -> Result<(Duration, Duration)>,
    ) {
        let mut samples: Option<[Samples; 2]> = None;
        let mut iteration = |_| {
            let (floor, server) = once(&mut self.server).expect(name);
            let [floors, servers] = samples.get_or_insert_default();
            floors.push(floor);
            servers.push(server);
            server
        };
        let mut group = self.criterion.benchmark_group("server");
        group.sampling_mode(SamplingMode::Flat).bench_function(name, |timer| {
            timer.iter_custom(|iterations| (0..iterations).map(&mut iteration).sum());
        });
        group.finish();
        // There are none when a filter left it out.
        if let Some([floor, server]) = samples.map(|both| both.map(|samples| samples.median())) {
            let ratio = server / floor;
            self.table +=
                &format!("| {name:<24} | {floor:>9.3} ms | {server:>9.3} ms | {ratio:>5.2} |\n");
        }
    }
}
