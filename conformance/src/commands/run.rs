//! `shellproof run`.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, bail, ensure};

use super::Subject;
use crate::checks::{self, Check, Tag, area_of};
use crate::cli::{DEFAULT_CASES, DEFAULT_SEED, Run};
use crate::expected::Expectations;
use crate::lab::Generation;
use crate::report::{self, Report, Row, Verdict, github, junit, markdown, terminal};
use crate::runner::Runner;
use crate::text::{did_you_mean, redact, shell_line};
use crate::{bell, files};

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
        .try_for_each(|path| files::check_writable(path))?;
    // A report on stdout pushes the terminal's to stderr.
    let stdout_is_taken = outputs.into_iter().flatten().any(|path| report::is_stdout(path));
    let show = if stdout_is_taken { report::print_to_stderr } else { report::print };

    let subject = Subject::open(&options.server)?;
    let mut report = begin_report(options, &subject);
    show(&terminal::heading(&report));
    // Two servers cannot listen on one port.
    let shares_a_port = subject.target.launches()
        && subject.target.url.is_some()
        && !subject.target.mentions("port");
    let runner = Runner {
        target: &subject.target,
        jobs: if shares_a_port { 1 } else { options.jobs.get() },
        slow: options.slow,
        generation: Generation {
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
            show(&expectations.update(&report, all_tools)?);
        }
        expectations.apply(&mut report, all_tools);
    }
    report.conclude(started.elapsed());

    show(&terminal::body(&report));
    if std::env::var("GITHUB_ACTIONS").is_ok_and(|value| value == "true") {
        show(&github::annotations(&report));
    }
    let formats: [fn(&Report) -> anyhow::Result<String>; 3] =
        [Report::to_json, junit::render, |it| Ok(markdown::summary(it))];
    // One file that cannot be written must not cost the others.
    let wanted = outputs
        .into_iter()
        .zip(formats)
        .filter_map(|(path, render)| Some((path.as_ref()?, render)));
    let written: Vec<_> =
        wanted.map(|(path, render)| report::save(path, &render(&report)?)).collect();
    written.into_iter().collect::<anyhow::Result<()>>()?;
    match (report.breaches().count() + report.stale_expectations.len(), report.summary.error) {
        (0, 0) => Ok(true),
        (0, undecided) => bail!("{undecided} checks could not be decided"),
        _ => Ok(false),
    }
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

fn begin_report(options: &Run, Subject { target, findings, .. }: &Subject) -> Report {
    let command = match &options.server.command[..] {
        [] if target.url.is_none() => "(the bundled reference)".into(),
        words => shell_line(words.iter().map(|word| redact(word))),
    };
    let tool = |(mapping, notes): (&crate::adapter::Mapping, &Vec<String>)| report::Tool {
        name: mapping.name.clone(),
        notes: notes.iter().map(|note| redact(note)).collect(),
    };
    Report {
        server: report::Server {
            name: findings.name.clone(),
            version: findings.version.clone(),
            protocol: findings.protocol.clone(),
            command,
            url: target.url.as_deref().map(redact),
        },
        adapter: options.server.adapter.clone().unwrap_or("inferred".into()),
        tools: findings.tools.iter().zip(&findings.notes).map(tool).collect(),
        seed: options.seed,
        cases: options.cases,
        strict: options.strict,
        ..Report::new()
    }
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
