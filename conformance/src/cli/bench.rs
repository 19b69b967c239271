//! `shellproof bench`.

use anyhow::{Context, ensure};
use serde::Serialize;

use super::options::BenchOptions;
use crate::adapter::Mapping;
use crate::base::console;
use crate::base::inert::one_line;
use crate::measure::{Measured, measure};
use crate::run::Subject;

#[derive(Serialize)]
struct Results {
    schema: u32,
    shellproof: &'static str,
    server: String,
    version: String,
    tools: Vec<Measured>,
}

pub fn bench(options: &BenchOptions) -> anyhow::Result<()> {
    ensure!(
        crate::base::os::IS_POSIX,
        "bench needs POSIX, to start the same commands without a server"
    );
    ensure!(options.server.url.is_none(), "bench measures a server on stdio; it takes no --url");
    ensure!(options.server.rate.is_none(), "bench calls as fast as it can; it takes no --rate");
    options.json.iter().try_for_each(|path| console::check_savable(path))?;
    let Subject { site, survey, .. } = &options.server.open(false)?;
    ensure!(site.target.url.is_none(), "bench measures a server on stdio, not one at a URL");
    ensure!(survey.tools.iter().all(Mapping::runs_commands), "no tool runs commands to measure");
    let measure = |tool: &Mapping| {
        measure(site, tool, options.calls.get())
            .with_context(|| format!("cannot measure {}", tool.name))
    };
    let tools = survey.tools.iter().map(measure).collect::<anyhow::Result<_>>()?;
    let results = Results {
        schema: 1,
        shellproof: env!("CARGO_PKG_VERSION"),
        server: survey.name.clone(),
        version: survey.version.clone(),
        tools,
    };
    if !options.json.as_deref().is_some_and(console::is_stdout) {
        results.tools.iter().for_each(|measured| console::print(&table(&results, measured)));
    }
    let json = console::to_json(&results)?;
    options.json.iter().try_for_each(|path| console::save(path, &json))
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
