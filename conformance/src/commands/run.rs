//! `shellproof run`.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};

use super::Subject;
use crate::bell;
use crate::checks::{self, Check, Tag, area_of};
use crate::cli::{DEFAULT_CASES, DEFAULT_SEED, Run};
use crate::expected::Expectations;
use crate::infer::Findings;
use crate::lab::Generation;
use crate::report::{self, Console, Report, Row, Verdict, github, junit, markdown, terminal};
use crate::runner::Runner;
use crate::text::{did_you_mean, redact, shell_line};

/// A longer case is replayed from its seed.
const LONGEST_CASE_ARGUMENT: usize = 600;

pub fn run(options: &Run) -> anyhow::Result<bool> {
    let started = Instant::now();
    let known = known_checks(options.snapshots.as_deref())?;
    let selected = select(&known, options)?;
    let load = |path: &Path| Expectations::load(path, &known, options.update_expected);
    let mut expectations = options.expected_failures.as_deref().map(load).transpose()?;
    let outputs = [&options.json, &options.junit, &options.markdown];
    let updated = options.expected_failures.as_ref().filter(|_| options.update_expected);
    outputs
        .into_iter()
        .flatten()
        .chain(updated)
        .try_for_each(|path| report::check_savable(path))?;
    // A report on stdout pushes the terminal's to stderr.
    let stdout_is_taken = outputs.into_iter().flatten().any(|path| report::is_stdout(path));
    let console = if stdout_is_taken { Console::Stderr } else { Console::Stdout };

    let subject = match Subject::open(&options.server) {
        Ok(subject) => subject,
        // So that CI shows the cause, and never an earlier run's report.
        Err(error) if !bell::interrupted() => {
            return save(options, &could_not_run(options, &error)).and(Err(error));
        }
        Err(error) => return Err(error),
    };
    let mut report = begin_report(options, &subject.findings);
    console.print(&terminal::heading(&report));
    // Two servers cannot listen on one port.
    let shares_a_port = subject.target.launches()
        && subject.target.url.is_some()
        && !subject.target.mentions("port");
    let runner = Runner {
        target: &subject.target,
        jobs: if shares_a_port { 1 } else { options.jobs.get().min(subject.checks_at_once) },
        generation: Generation {
            slow: options.slow,
            seed: options.seed,
            cases: options.cases,
            replay: options.case.clone(),
        },
    };
    report.checks = runner.run(&selected, &subject.findings.tools);
    drop(subject);
    ensure!(!bell::interrupted(), "interrupted");
    for row in
        report.checks.iter_mut().filter(|row| !matches!(row.verdict, Verdict::Pass | Verdict::Skip))
    {
        row.rerun = Some(rerun_command(options, row));
    }
    if let Some(expectations) = &mut expectations {
        let all_tools = options.server.tools.is_empty();
        if options.update_expected {
            console.print(&expectations.update(&report, all_tools)?);
        }
        expectations.apply(&mut report, all_tools);
    }
    report.conclude(started.elapsed());

    console.print(&terminal::body(&report));
    if std::env::var("GITHUB_ACTIONS").is_ok_and(|value| value == "true") {
        console.print_commands(&github::annotations(&report));
    }
    save(options, &report)?;
    match (report.breaches().count() + report.stale_expectations.len(), report.summary.error) {
        (0, 0) => Ok(true),
        (0, undecided) => bail!("{undecided} checks could not be decided"),
        _ => Ok(false),
    }
}

fn save(options: &Run, report: &Report) -> anyhow::Result<()> {
    // One file that cannot be written must not cost the others.
    let written = [
        options.json.as_ref().map(|path| report::save(path, &report::to_json(report)?)),
        options.junit.as_ref().map(|path| report::save(path, &junit::render(report)?)),
        options.markdown.as_ref().map(|path| report::save(path, &markdown::summary(report))),
    ];
    written.into_iter().flatten().collect()
}

/// A report of one undecided row, for a server that could not be checked at all.
fn could_not_run(options: &Run, error: &anyhow::Error) -> Report {
    const NO_TOOL: &str = "(none)";
    let check = &checks::all()[0];
    let mut report = empty_report(options);
    report.server.name = "the server".into();
    report.tools.push(report::Tool { name: NO_TOOL.into(), notes: Vec::new() });
    report.checks.push(Row {
        verdict: Verdict::Error,
        requirement: check.requirement.clone(),
        reason: Some(redact(&format!("{error:#}"))),
        ..Row::new(&check.id, NO_TOOL, check.level)
    });
    report.conclude(Duration::ZERO);
    report
}

fn known_checks(snapshots: Option<&Path>) -> anyhow::Result<Vec<Check>> {
    let mut known = checks::all();
    for case in snapshots.map(checks::snapshot::load).transpose()?.unwrap_or_default() {
        // So that a bundled case can be edited and tried without a rebuild.
        known.retain(|check| check.id != case.id);
        known.push(case);
    }
    Ok(known)
}

fn select(known: &[Check], options: &Run) -> anyhow::Result<Vec<Check>> {
    let matching = |flag: &str, patterns: &[String]| {
        let mut ids = Vec::new();
        for pattern in patterns {
            let glob = globset::Glob::new(pattern.trim_end_matches('/'));
            let glob = glob.with_context(|| format!("--{flag} {pattern}"))?.compile_matcher();
            let before = ids.len();
            ids.extend(
                known
                    .iter()
                    .map(|check| check.id.as_str())
                    .filter(|id| glob.is_match(id) || glob.is_match(area_of(id))),
            );
            let nearest = did_you_mean(
                pattern,
                known.iter().flat_map(|check| [&check.id, area_of(&check.id)]),
            );
            ensure!(
                ids.len() > before,
                "--{flag} {pattern} matches no check (see `shellproof list`){nearest}"
            );
        }
        Ok(ids)
    };
    let (only, skip) = (matching("only", &options.only)?, matching("skip", &options.skip)?);
    let is_selected = |check: &&Check| {
        (only.is_empty() || only.contains(&&*check.id)) && !skip.contains(&&*check.id)
    };
    let selected: Vec<Check> = known.iter().filter(is_selected).cloned().collect();
    ensure!(!selected.is_empty(), "--skip leaves no check to run");
    let is_one_property = matches!(&selected[..], [check] if check.has(Tag::Property));
    ensure!(options.case.is_none() || is_one_property, "--case needs --only to name one property");
    Ok(selected)
}

/// What the command line alone says of a run.
fn empty_report(options: &Run) -> Report {
    let command = match (&options.server.url, &options.server.command[..]) {
        (None, []) => "(the bundled reference)".into(),
        (_, words) => shell_line(words.iter().map(|word| redact(word))),
    };
    let url = options.server.url.as_deref().map(redact);
    Report {
        server: report::Server { command, url, ..report::Server::default() },
        adapter: options.server.adapter.clone().unwrap_or("inferred".into()),
        seed: options.seed,
        cases: options.cases,
        strict: options.strict,
        ..Report::new()
    }
}

fn begin_report(options: &Run, findings: &Findings) -> Report {
    let mut report = empty_report(options);
    report.server.name.clone_from(&findings.name);
    report.server.version.clone_from(&findings.version);
    report.server.protocol.clone_from(&findings.protocol);
    for (tool, notes) in findings.tools.iter().zip(&findings.notes) {
        report.tools.push(report::Tool {
            name: tool.name.clone(),
            notes: notes.iter().map(|note| redact(note)).collect(),
        });
    }
    report
}

fn rerun_command(options: &Run, row: &Row) -> String {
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
    options.snapshots.iter().for_each(|folder| option("snapshots", folder.display().to_string()));
    words.extend(
        [(options.slow, "--slow"), (options.strict, "--strict")]
            .iter()
            .filter(|(on, _)| *on)
            .map(|(_, flag)| flag.to_string()),
    );
    options.server.command_line("run", words, std::slice::from_ref(&row.tool))
}
