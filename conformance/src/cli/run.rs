//! `shellproof run`.

use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use serde_json::Value;

use super::options::{DEFAULT_SEED, RunOptions, ServerOptions};
use super::rerun::{Rerun, inference_to_keep};
use super::select::{Selection, known_checks, select};
use super::standards::Standards;
use crate::adapter::Mapping;
use crate::base::console::{self, Console};
use crate::base::interrupt::interrupted;
use crate::base::secrets::redact;
use crate::checks;
use crate::contract::Verdict;
use crate::infer::Survey;
use crate::lab::{DEFAULT_CASES, Generation};
use crate::mcp::Era;
use crate::report::{
    Judgement, Report, ToolNotes, badge, cause, github, junit, markdown, terminal,
};
use crate::run::{Runner, Subject};

/// A longer case is replayed from its seed.
const LONGEST_CASE_ARGUMENT: usize = 600;

pub fn run(mut options: RunOptions) -> anyhow::Result<ExitCode> {
    let started = Instant::now();
    let known = known_checks(options.snapshots.as_deref())?;
    let mut selection = select(&known, &options)?;
    let rerun =
        options.rerun_failed.as_ref().map(|path| Rerun::load(path, &options)).transpose()?;
    if let Some(rerun) = &rerun {
        rerun.narrow(&mut selection, &mut options, &known)?;
    }
    let options = &options;
    let mut standards = Standards::load(options, &known)?;
    let console = check_outputs(options)?;

    let run = Run { options, selection, contract: standards.contract(), console };
    let mut report = match run.judge(rerun.as_ref()) {
        Ok(report) => report,
        // So that CI shows the cause, and never an earlier run's report.
        Err(error) => return save(options, &could_not_run(options, &error)).and(Err(error)),
    };
    cause::diagnose(&mut report.checks, |id| Some(known.iter().find(|check| check.id == id)?.fix));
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
    if let Some(shortfall) = report.shortfall() {
        bail!("the server was not judged: {shortfall}");
    }
    Ok(ExitCode::SUCCESS)
}

struct Run<'a> {
    options: &'a RunOptions,
    selection: Selection,
    contract: u32,
    console: Console,
}

impl Run<'_> {
    fn judge(&self, rerun: Option<&Rerun>) -> anyhow::Result<Report> {
        let Self { options, console, .. } = self;
        let kept = rerun.and_then(|rerun| rerun.inference(options));
        let mut quick = kept.and_then(|tools| self.check_as_inferred(tools));
        // A fix may have changed the tool, so a failure stands only if the inference still holds.
        let stands = |report: &mut Report| {
            report.partial || rerun.is_some_and(|rerun| !rerun.still_fails(&report.checks))
        };
        if let Some(report) = quick.take_if(stands) {
            return Ok(report);
        }
        let mut defers_long_waits =
            !options.fail_fast && options.jobs.is_none_or(|it| it.get() > 1);
        loop {
            let subject = options.server.open(defers_long_waits)?;
            rerun.map_or(Ok(()), |rerun| rerun.require_its_tools(&subject.survey, options))?;
            if let Some(report) = quick.take() {
                if inference_to_keep(&subject.survey.tools).as_ref() == kept {
                    return Ok(report);
                }
                console.print("The tool has changed since that run, so the rows run again.\n");
            }
            if let Some(report) = self.check(subject)? {
                return Ok(report);
            }
            console.print(
                "The tool may hand back a job after some seconds, so the run starts again.\n",
            );
            defers_long_waits = false;
        }
    }

    /// `None` if the server cannot be opened that way.
    fn check_as_inferred(&self, tools: &Value) -> Option<Report> {
        let kept_tools = Some(tools.clone());
        let mut subject =
            ServerOptions { kept_tools, ..self.options.server.clone() }.open(false).ok()?;
        subject.survey.notes.fill(vec!["as the earlier run inferred it".into()]);
        self.check(subject).ok()?
    }

    /// `None` if inference must be made again, with all of its waits.
    fn check(&self, mut subject: Subject) -> anyhow::Result<Option<Report>> {
        let options = self.options;
        let second_era = match options.server.era {
            Some(_) => Vec::new(),
            None => subject.tools_in_second_era()?,
        };
        let mut report =
            Report { contract: self.contract, ..begin_report(options, &subject.survey) };
        report.server.second_protocol = second_era.first().map(|_| Era::Modern.version().into());
        self.console.print(&terminal::heading(&report));
        let bystander = Mutex::default();
        let runner = runner_for(&subject, &second_era, options, &bystander);
        let Selection { allowed, wanted } = &self.selection;
        let checks = runner.run(allowed, wanted, &subject.survey.tools);
        Ok(checks.map(|checks| Report { checks, partial: interrupted(), ..report }))
    }
}

fn runner_for<'a>(
    subject: &'a Subject,
    second_era: &'a [Mapping],
    options: &RunOptions,
    bystander: &'a Mutex<()>,
) -> Runner<'a> {
    let launches_quickly = subject.launches_quickly();
    let jobs = options.jobs.map_or(if launches_quickly { 96 } else { 20 }, NonZeroUsize::get);
    Runner {
        site: &subject.site,
        second_era,
        bystander,
        jobs: jobs.min(subject.checks_at_once),
        launches_quickly,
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
    }
}

/// Fails now for a file that cannot be written, and says where the terminal's report goes.
fn check_outputs(options: &RunOptions) -> anyhow::Result<Console> {
    let outputs =
        [&options.json, &options.junit, &options.markdown, &options.badge].into_iter().flatten();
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
        options.badge.as_ref().map(|path| save_badge(path, options, report)),
    ];
    written.into_iter().flatten().collect()
}

fn save_badge(path: &Path, options: &RunOptions, report: &Report) -> anyhow::Result<()> {
    if report.partial || report.rerun_failed || report.chosen || options.server.era.is_some() {
        console::complain("this run is partial, so it gets no badge");
        return Ok(());
    }
    console::save(path, &badge::render(report))
}

/// A report of one undecided row, for a server that could not be checked at all.
fn could_not_run(options: &RunOptions, error: &anyhow::Error) -> Report {
    let check = &checks::all()[0];
    let mut report = empty_report(options);
    report.partial = interrupted();
    report.server.name = "the server".into();
    report.tools.push(ToolNotes { name: Mapping::NO_TOOL.into(), notes: Vec::new() });
    report.checks.push(Judgement {
        verdict: Verdict::Error,
        requirement: check.requirement.clone(),
        reason: Some(redact(&format!("{error:#}"))),
        ..Judgement::new(&check.id, Mapping::NO_TOOL, check.level)
    });
    report.conclude(Duration::ZERO);
    report
}

/// What the command line alone says of a run.
fn empty_report(options: &RunOptions) -> Report {
    Report {
        server: options.server.description(),
        adapter: options.server.adapter_name().into(),
        seed: options.seed,
        cases: options.cases,
        strict: options.strict,
        slow: options.slow,
        chosen: !options.only.is_empty() || !options.skip.is_empty(),
        rerun_failed: options.rerun_failed.is_some(),
        ..Report::new()
    }
}

fn begin_report(options: &RunOptions, survey: &Survey) -> Report {
    let mut report = empty_report(options);
    report.server.name = redact(&survey.name);
    report.server.version = redact(&survey.version);
    report.server.protocol.clone_from(&survey.protocol);
    // An `--arg` may choose a machine, so it must not outlive its command line.
    report.inference =
        inference_to_keep(&survey.tools).filter(|_| options.server.constants.is_empty());
    report.unchecked_tools.clone_from(&survey.unchecked);
    for (tool, notes) in survey.tools.iter().zip(&survey.notes) {
        report.tools.push(ToolNotes {
            name: redact(&tool.name),
            notes: notes.iter().map(|note| redact(note)).collect(),
        });
    }
    report
}

fn rerun_command(options: &RunOptions, row: &Judgement) -> String {
    let mut words = Vec::new();
    let mut option = |flag: &str, value: String| words.extend([format!("--{flag}"), value]);
    row.rows_to_rerun().for_each(|id| option("only", id.clone()));
    if row.needs_its_history() {
        option("jobs", "1".into());
    }
    match row.case.as_ref().filter(|case| case.len() <= LONGEST_CASE_ARGUMENT) {
        Some(case) => option("case", case.clone()),
        None if (options.seed, options.cases) == (DEFAULT_SEED, DEFAULT_CASES) => {}
        None => {
            option("seed", options.seed.to_string());
            option("cases", options.cases.to_string());
        }
    }
    if let Some(folder) = &options.snapshots {
        option("snapshots", redact(&folder.display().to_string()));
    }
    if options.slow {
        words.push("--slow".into());
    }
    if options.strict {
        words.push("--strict".into());
    }
    options.server.command_line(words, &row.tool)
}
