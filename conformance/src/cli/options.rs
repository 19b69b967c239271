//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use serde_json::Value;

use super::code::Language;
use super::elsewhere::ElsewhereOptions;
use crate::contract::NEWEST_CONTRACT;
use crate::mcp::{Era, Rate};

pub const DEFAULT_SEED: u64 = 1;
use crate::lab::DEFAULT_CASES;

const PLACEHOLDERS: &str = "\
In the server's arguments, in --env values and in --url, shellproof fills in:
  {dir}               the check's scratch folder
  {probe}             the path of the probe, the test program that the server is asked to run
  {timeout}           a timeout, in seconds
  {max_output_bytes}  a limit on a result's output, in bytes
  {port}              a free port
  {config}            the path of a config file; turns on the restart and healthcheck areas";

/// Checks how an MCP shell server handles timeouts, long output, leftover processes and more.
#[derive(Parser)]
#[command(name = "shellproof", version)]
#[command(
    after_help = "Exit status: 0 if the server conforms, 1 if not, 2 for bad usage or no verdict."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Check a server, or the bundled reference server if you name none
    #[command(after_help = PLACEHOLDERS)]
    Run(Box<RunOptions>),
    /// Print how shellproof would call the server's tool, as an adapter file that you can edit
    #[command(after_help = PLACEHOLDERS)]
    Init(ServerOptions),
    /// List the requirements that are checked, which are called the contract's rows
    List {
        /// Print them as a Markdown page
        #[arg(long)]
        markdown: bool,
    },
    /// Explain a row or the cause of a failure, and show how to fix it
    Explain(ExplainOptions),
    /// Compare JSON reports in one table
    Compare(CompareOptions),
    /// Time commands through a server, and compare that with starting them directly
    #[command(after_help = PLACEHOLDERS)]
    Bench(BenchOptions),
    /// Save the probe (the test program), to install in a container or on another machine
    Probe {
        /// The file to write; - is stdout
        #[arg(long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
}

#[derive(Args, Clone)]
#[command(next_help_heading = "The server")]
pub struct ServerOptions {
    /// Read the server's command or URL from an MCP host's file, such as .mcp.json or config.toml
    #[arg(long, value_name = "FILE", conflicts_with_all = ["command", "url"])]
    pub from: Option<PathBuf>,
    /// The server to take from that file, if it has several
    #[arg(long, requires = "from")]
    pub name: Option<String>,
    /// A file that says how to call the server's tool, or a bundled one: nezha or shell
    #[arg(long, value_name = "FILE|NAME")]
    pub adapter: Option<String>,
    /// The tool to check (repeatable)
    #[arg(long = "tool", value_name = "NAME")]
    pub tools: Vec<String>,
    /// Add an argument to every call, such as server_id=1; a value that is not JSON is a string
    /// (repeatable)
    #[arg(long = "arg", value_name = "KEY=JSON", value_parser = constant)]
    pub constants: Vec<(String, Value)>,
    /// Set an environment variable for the server (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = variable)]
    pub env: Vec<(String, String)>,
    /// Reach the server at this URL, by Streamable HTTP or the old HTTP+SSE
    #[arg(long)]
    pub url: Option<String>,
    /// Send this HTTP header, whose value stays out of reports (repeatable)
    #[arg(long = "header", value_name = "'NAME: VALUE'")]
    pub headers: Vec<String>,
    /// Also trust the certificate authorities in this PEM file
    #[arg(long, value_name = "FILE")]
    pub ca: Option<PathBuf>,
    /// Send no more requests than this, for a server with a rate limit
    #[arg(long, value_name = "N/s|N/m")]
    pub rate: Option<Rate>,
    /// Speak only the old or the new MCP protocol [default: `run` checks both, if the server does]
    #[arg(long)]
    pub era: Option<Era>,
    /// Where to make the temporary folder that shellproof shares with commands; a path of at most
    /// 64 bytes, not mounted noexec
    #[arg(long, value_name = "DIR")]
    pub scratch_dir: Option<PathBuf>,
    #[command(flatten)]
    pub elsewhere: ElsewhereOptions,
    /// Multiply every time limit by this, for a slow machine
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, value_parser = scale)]
    pub time_scale: f64,
    /// What an earlier run inferred, in place of inference
    #[arg(skip)]
    pub kept_tools: Option<Value>,
    /// The server's command line
    #[arg(last = true, value_name = "SERVER ARGS")]
    pub command: Vec<String>,
}

#[derive(Args)]
pub struct RunOptions {
    /// Run only these rows: an area such as timeout, a row's id, or a glob (repeatable)
    #[arg(long, value_name = "PATTERN")]
    pub only: Vec<String>,
    /// Leave out these rows: an area, a row's id, or a glob (repeatable)
    #[arg(long, value_name = "PATTERN")]
    pub skip: Vec<String>,
    /// Run only the rows with fail, warn or error in this JSON report; name the server again too
    #[arg(long, value_name = "REPORT.json", conflicts_with_all = ["case", "seed", "cases"])]
    pub rerun_failed: Option<PathBuf>,
    /// Also run the checks that take from 30 s to 5 minutes, such as those of default timeouts
    #[arg(long)]
    pub slow: bool,
    /// Fail the run on warnings too
    #[arg(long)]
    pub strict: bool,
    /// Do not let rows that are newer than this version of the contract fail the run [default: the
    /// version in the expected failures or the baseline, or else the newest]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=NEWEST_CONTRACT.into()))]
    pub contract: Option<u32>,
    /// How many checks run at once; use 1 if the server cannot run twice [default: 20, or 96 for a
    /// server that starts within 40 ms]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Start a new server for every check
    #[arg(long)]
    pub fresh: bool,
    /// Stop at the first row that fails the run
    #[arg(long, conflicts_with_all = ["expected_failures", "baseline", "contract"])]
    pub fail_fast: bool,
    /// The random seed for generated test cases
    #[arg(long, value_name = "N", default_value_t = DEFAULT_SEED)]
    pub seed: u64,
    /// How many cases to generate for each row that generates them; slow rows take fewer
    #[arg(long, value_name = "N", default_value_t = DEFAULT_CASES, value_parser = cases)]
    pub cases: usize,
    /// Replay one generated case from a report, for the row that --only names
    #[arg(long, value_name = "JSON", requires = "only")]
    pub case: Option<String>,
    /// Also run the snapshot cases (checks written in YAML) in this folder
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
    /// Write an SVG badge that counts the MUST rows passed; only a whole run gets one
    #[arg(long, value_name = "FILE.svg")]
    pub badge: Option<PathBuf>,
    /// Accept the known failures that this YAML file lists
    #[arg(long, value_name = "FILE")]
    pub expected_failures: Option<PathBuf>,
    /// Update the --expected-failures file from this run, and keep its reasons
    #[arg(long, requires = "expected_failures")]
    pub update_expected: bool,
    /// Fail only if a row is worse than in this earlier JSON report; a skip is worse than a pass
    #[arg(long, value_name = "REPORT.json")]
    pub baseline: Option<PathBuf>,
    #[command(flatten)]
    pub server: ServerOptions,
}

#[derive(Args)]
pub struct ExplainOptions {
    /// A row such as reaping/any-tree, an area, a cause, or a JSON report to print again
    #[arg(value_name = "ID|AREA|CAUSE|REPORT.json")]
    pub subject: String,
    /// Show tested code in this language
    #[arg(long)]
    pub lang: Option<Language>,
    /// For a report, show the evidence for every row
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
    /// Write the table as Markdown [default: to stdout]
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
    /// Write the table as one HTML page, where each cell opens its evidence
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

#[derive(Args)]
pub struct BenchOptions {
    /// How many calls to time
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
