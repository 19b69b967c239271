//! `shellproof run`.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::ensure;

use super::compare::diagnose;
use super::options::{DEFAULT_CASES, DEFAULT_SEED, RunOptions};
use super::select::{known_checks, select};
use super::standards::Standards;
use crate::base::console::{self, Console};
use crate::base::interrupt::interrupted;
use crate::base::secrets::redact;
use crate::base::words::shell_line;
use crate::checks;
use crate::contract::Verdict;
use crate::infer::Survey;
use crate::lab::Generation;
use crate::report::{Judgement, Report, ServerInfo, ToolNotes, github, junit, markdown, terminal};
use crate::run::Runner;

/// A longer case is replayed from its seed.
const LONGEST_CASE_ARGUMENT: usize = 600;

pub fn run(options: &RunOptions) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    let known = known_checks(options.snapshots.as_deref())?;
    let selected = select(&known, options)?;
    let mut standards = Standards::load(options, &known)?;
    let console = check_outputs(options)?;

    let subject = match options.server.open() {
        Ok(subject) => subject,
        // So that CI shows the cause, and never an earlier run's report.
        Err(error) => return save(options, &could_not_run(options, &error)).and(Err(error)),
    };
    let contract = standards.contract();
    let mut report = Report { contract, ..begin_report(options, &subject.survey) };
    console.print(&terminal::heading(&report));
    let runner = Runner {
        site: &subject.site,
        jobs: options.jobs.get().min(subject.checks_at_once),
        shares_servers: !options.fresh,
        stops_at: options.fail_fast.then_some(if options.strict {
            Verdict::Warn
        } else {
            Verdict::Fail
        }),
        generation: Generation {
            slow: options.slow,
            seed: options.seed,
            cases: options.cases,
            replay: options.case.clone(),
        },
    };
    report.checks = runner.run(&selected, &subject.survey.tools);
    report.partial = interrupted();
    drop(subject);
    diagnose(&mut report, &known);
    standards.apply(&mut report, console)?;
    for row in &mut report.checks {
        if row.verdict.is_breach() || row.is_news() {
            row.rerun = Some(rerun_command(options, row));
        }
    }
    report.conclude(started.elapsed());

    console.print(&terminal::body(&report, options.verbose));
    if std::env::var("GITHUB_ACTIONS").is_ok_and(|value| value == "true") {
        console.print_commands(&github::annotations(&report));
    }
    save(options, &report)?;
    if report.fails() {
        return Ok(ExitCode::FAILURE);
    }
    ensure!(report.undecided() == 0, "{} checks could not be decided", report.undecided());
    ensure!(!report.judged_nothing(), "nothing was judged: every check was skipped");
    Ok(ExitCode::SUCCESS)
}

/// Fails now for a file that cannot be written, and says where the terminal's report goes.
fn check_outputs(options: &RunOptions) -> anyhow::Result<Console> {
    let outputs = [&options.json, &options.junit, &options.markdown].into_iter().flatten();
    let updated = options.expected_failures.as_ref().filter(|_| options.update_expected);
    outputs.clone().chain(updated).try_for_each(|path| console::check_savable(path))?;
    let is_taken = outputs.clone().any(|path| console::is_stdout(path));
    Ok(if is_taken { Console::Stderr } else { Console::Stdout })
}

fn save(options: &RunOptions, report: &Report) -> anyhow::Result<()> {
    // One file that cannot be written must not cost the others.
    let written = [
        options.json.as_ref().map(|path| console::save(path, &console::to_json(report)?)),
        options.junit.as_ref().map(|path| console::save(path, &junit::render(report)?)),
        options
            .markdown
            .as_ref()
            .map(|path| console::save(path, &markdown::summary(report, options.verbose))),
    ];
    written.into_iter().flatten().collect()
}

/// A report of one undecided row, for a server that could not be checked at all.
fn could_not_run(options: &RunOptions, error: &anyhow::Error) -> Report {
    const NO_TOOL: &str = "(none)";
    let check = &checks::all()[0];
    let mut report = empty_report(options);
    report.partial = interrupted();
    report.server.name = "the server".into();
    report.tools.push(ToolNotes { name: NO_TOOL.into(), notes: Vec::new() });
    report.checks.push(Judgement {
        verdict: Verdict::Error,
        requirement: check.requirement.clone(),
        reason: Some(redact(&format!("{error:#}"))),
        ..Judgement::new(&check.id, NO_TOOL, check.level)
    });
    report.conclude(Duration::ZERO);
    report
}

/// What the command line alone says of a run.
fn empty_report(options: &RunOptions) -> Report {
    let server = &options.server;
    let command = match (&server.from, &server.url, &server.command[..]) {
        (Some(file), ..) => {
            format!("({} in {})", server.name.as_deref().unwrap_or("the server"), file.display())
        }
        (_, None, []) => "(the bundled reference)".into(),
        (.., words) => shell_line(words.iter().map(|word| redact(word))),
    };
    let url = options.server.url.as_deref().map(redact);
    Report {
        server: ServerInfo { command, url, ..ServerInfo::default() },
        adapter: options.server.adapter.clone().unwrap_or("inferred".into()),
        seed: options.seed,
        cases: options.cases,
        strict: options.strict,
        ..Report::new()
    }
}

fn begin_report(options: &RunOptions, survey: &Survey) -> Report {
    let mut report = empty_report(options);
    report.server.name = redact(&survey.name);
    report.server.version = redact(&survey.version);
    report.server.protocol.clone_from(&survey.protocol);
    report.unchecked_tools.clone_from(&survey.unchecked);
    for (tool, notes) in survey.tools.iter().zip(&survey.notes) {
        report.tools.push(ToolNotes {
            name: tool.name.clone(),
            notes: notes.iter().map(|note| redact(note)).collect(),
        });
    }
    report
}

fn rerun_command(options: &RunOptions, row: &Judgement) -> String {
    let mut words = vec!["--only".to_owned(), row.id.clone()];
    let mut option = |flag: &str, value: String| words.extend([format!("--{flag}"), value]);
    match row.case.as_ref().filter(|case| case.len() <= LONGEST_CASE_ARGUMENT) {
        Some(case) => option("case", case.clone()),
        None if (options.seed, options.cases) == (DEFAULT_SEED, DEFAULT_CASES) => {}
        None => {
            option("seed", options.seed.to_string());
            option("cases", options.cases.to_string());
        }
    }
    if let Some(folder) = &options.snapshots {
        option("snapshots", folder.display().to_string());
    }
    if options.slow {
        words.push("--slow".into());
    }
    if options.strict {
        words.push("--strict".into());
    }
    options.server.command_line(words, &row.tool)
}
