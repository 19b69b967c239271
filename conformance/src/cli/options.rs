//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use serde_json::Value;

use super::code::Language;
use crate::contract::NEWEST_CONTRACT;
use crate::mcp::{Era, Rate};

pub const DEFAULT_SEED: u64 = 1;
pub const DEFAULT_CASES: usize = 24;

const PLACEHOLDERS: &str = "\
In the server's arguments, in --env values and in --url, shellproof fills in:
  {dir}               the check's scratch folder
  {probe}             the path of the program that checks run
  {timeout}           a timeout, in seconds
  {max_output_bytes}  an output cap
  {port}              a free port
  {config}            the path of a config file; turns on the restart and healthcheck areas";

/// Checks that an MCP server which runs commands times out, truncates and reaps as it should.
#[derive(Parser)]
#[command(name = "shellproof", version)]
#[command(
    after_help = "Exit status: 0 conforms, 1 a breach or a stale expectation, 2 bad usage, or nothing could be judged."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Check a server; with none, the bundled reference
    #[command(after_help = PLACEHOLDERS)]
    Run(Box<RunOptions>),
    /// Print the inferred adapter, to edit
    #[command(after_help = PLACEHOLDERS)]
    Init(ServerOptions),
    /// List the contract's rows
    List {
        /// As a Markdown page
        #[arg(long)]
        markdown: bool,
    },
    /// Say why a row matters, how to fix a cause, and show code that does
    Explain(ExplainOptions),
    /// Make a matrix of checks by server from JSON reports
    Compare(CompareOptions),
    /// Measure a server's spawn latency against this machine's floor
    #[command(after_help = PLACEHOLDERS)]
    Bench(BenchOptions),
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
}

#[derive(Args, Clone)]
#[command(next_help_heading = "The server")]
pub struct ServerOptions {
    /// Take the server's launch line or URL from a host's JSON file, such as .mcp.json
    #[arg(long, value_name = "FILE", conflicts_with_all = ["command", "url"])]
    pub from: Option<PathBuf>,
    /// Which of that file's servers
    #[arg(long, requires = "from")]
    pub name: Option<String>,
    /// How to use the server's tool, where inference is not enough
    #[arg(long, value_name = "FILE|NAME")]
    pub adapter: Option<String>,
    /// The tool to check (repeatable)
    #[arg(long = "tool", value_name = "NAME")]
    pub tools: Vec<String>,
    /// A constant argument for every call, such as server_id=1 (repeatable)
    #[arg(long = "arg", value_name = "KEY=JSON", value_parser = constant)]
    pub constants: Vec<(String, Value)>,
    /// A variable for the server (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = variable)]
    pub env: Vec<(String, String)>,
    /// Speak Streamable HTTP, or the old HTTP+SSE, to this URL
    #[arg(long)]
    pub url: Option<String>,
    /// An HTTP header, kept out of every report (repeatable)
    #[arg(long = "header", value_name = "'NAME: VALUE'")]
    pub headers: Vec<String>,
    /// Send no more requests than this, for a server with a rate limit
    #[arg(long, value_name = "N/s|N/m")]
    pub rate: Option<Rate>,
    /// The protocol era to speak [default: legacy if the server has it]
    #[arg(long)]
    pub era: Option<Era>,
    /// Where to put the folder that commands share with the harness
    #[arg(long, value_name = "DIR")]
    pub scratch_dir: Option<PathBuf>,
    /// Multiply every time allowance, for a slow machine
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = scale)]
    pub time_scale: f64,
    /// The server's command line
    #[arg(last = true, value_name = "SERVER ARGS")]
    pub command: Vec<String>,
}

#[derive(Args)]
pub struct RunOptions {
    /// Run only this area, id or glob (repeatable)
    #[arg(long, value_name = "PATTERN")]
    pub only: Vec<String>,
    /// Leave out this area, id or glob (repeatable)
    #[arg(long, value_name = "PATTERN")]
    pub skip: Vec<String>,
    /// Also run the rows that take from 30 s to 5 minutes
    #[arg(long)]
    pub slow: bool,
    /// Warnings fail too
    #[arg(long)]
    pub strict: bool,
    /// Rows added after this contract are shown, and decide nothing [default: that of the expected
    /// failures or the baseline, or else the newest]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=NEWEST_CONTRACT.into()))]
    pub contract: Option<u32>,
    /// Checks to run at once; they mostly wait
    #[arg(long, short, value_name = "N", default_value = "20")]
    pub jobs: NonZeroUsize,
    /// Give every check a server of its own
    #[arg(long)]
    pub fresh: bool,
    /// Stop at the first breach that fails the run
    #[arg(long, conflicts_with_all = ["expected_failures", "baseline", "contract"])]
    pub fail_fast: bool,
    /// The seed of the generated cases
    #[arg(long, value_name = "N", default_value_t = DEFAULT_SEED)]
    pub seed: u64,
    /// Generated cases for each property; slow properties take fewer
    #[arg(long, value_name = "N", default_value_t = DEFAULT_CASES, value_parser = cases)]
    pub cases: usize,
    /// Replay one case of the property that --only names
    #[arg(long, value_name = "JSON", requires = "only")]
    pub case: Option<String>,
    /// Add the snapshot cases in this folder
    #[arg(long, value_name = "DIR")]
    pub snapshots: Option<PathBuf>,
    /// Show the evidence for every row, and not only for each cause
    #[arg(long, short)]
    pub verbose: bool,
    /// Write a JSON report; - is stdout
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Write a JUnit XML report
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Write a Markdown summary
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
    /// Breaches that are known, each with a reason
    #[arg(long, value_name = "FILE")]
    pub expected_failures: Option<PathBuf>,
    /// Rewrite that file from this run, keeping its reasons
    #[arg(long, requires = "expected_failures")]
    pub update_expected: bool,
    /// Fail exactly where a row is worse than in this earlier JSON report, pass to skip included
    #[arg(long, value_name = "REPORT.json")]
    pub baseline: Option<PathBuf>,
    #[command(flatten)]
    pub server: ServerOptions,
}

#[derive(Args)]
pub struct ExplainOptions {
    /// A check, an area or a cause, such as reaping/any-tree; or a JSON report, to read it again
    #[arg(value_name = "ID|AREA|CAUSE|REPORT.json")]
    pub subject: String,
    /// Show tested code in this language
    #[arg(long)]
    pub lang: Option<Language>,
    /// Of a report, show the evidence for every row
    #[arg(long, short)]
    pub verbose: bool,
}

#[derive(Args)]
pub struct CompareOptions {
    /// Reports from `run --json`
    #[arg(required = true, value_name = "REPORT.json")]
    pub reports: Vec<PathBuf>,
    /// Show only the checks whose verdicts differ
    #[arg(long)]
    pub changes: bool,
    /// Write the matrix as Markdown [default: to stdout]
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
    /// Write it as one HTML page, where a cell opens its evidence
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

#[derive(Args)]
pub struct BenchOptions {
    /// Round trips to time
    #[arg(long, value_name = "N", default_value = "500")]
    pub calls: NonZeroUsize,
    /// Write the results as JSON too; with no FILE, to stdout in place of the table
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    pub json: Option<PathBuf>,
    #[command(flatten)]
    pub server: ServerOptions,
}

fn variable(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or_else(|| "expected KEY=VALUE".into())
}

/// What is not JSON is taken as a string, unless it was clearly meant as JSON.
fn constant(text: &str) -> Result<(String, Value), String> {
    let (name, value) = variable(text)?;
    let meant_as_json = value.starts_with(['[', '"']) || value.starts_with("{\"");
    match serde_json::from_str(&value) {
        Ok(json) => Ok((name, json)),
        Err(error) if meant_as_json => Err(format!("the value is not valid JSON: {error}")),
        Err(_) => Ok((name, value.into())),
    }
}

fn scale(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|scale| (0.1..=100.0).contains(scale))
        .ok_or_else(|| "expected a number from 0.1 to 100".into())
}

fn cases(text: &str) -> Result<usize, String> {
    text.parse()
        .ok()
        .filter(|cases| (1..=100_000).contains(cases))
        .ok_or_else(|| "expected a number from 1 to 100000".into())
}
