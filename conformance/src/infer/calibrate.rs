//! Runs the probe through a tool, with known output and exit codes, to learn what its schema
//! does not say. Whatever is declared stands, so that a defect is judged and not adapted to.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use serde_json::Value;
use shellproof_probe::Step;

use super::ids::Id;
use super::jobs::{self, Study};
use super::locate::{CODES, Replies, sample};
use super::reach::{Start, reach};
use super::schema::name_of;
use super::search::Goal;
use super::toolbox::{Action, Toolbox};
use super::trial::{run_to_its_end, try_out, with_evidence, with_some_unit};
use super::{arguments, cuts, describe, fields, hints, screens, session, timeouts};
use crate::adapter::{Arguments, Form, Mapping, ResultMap, Tool, arguments_schema};
use crate::base::excerpt::quote;
use crate::base::os::IS_POSIX;
use crate::contract::{Checked, Stop, timing};
use crate::driver::Site;
use crate::lab::{Call, Lab};

const LARGEST_PLAIN_REPLY: usize = 128 << 10;

/// One tool to map, and what the user has said of it.
pub struct Candidate<'a> {
    pub runner: &'a Action<'a>,
    pub toolbox: &'a Toolbox<'a>,
    pub siblings: &'a Arc<[Value]>,
    pub given: Tool,
    /// The user named it.
    pub has_consent: bool,
    pub defers_long_waits: bool,
}

/// The mapping, and a line for each thing that was inferred or could not be.
pub fn map<'a>(
    site: &'a Site,
    candidate: &Candidate<'a>,
) -> anyhow::Result<(Mapping, Vec<String>)> {
    let &Candidate { runner, toolbox, ref given, .. } = candidate;
    let listed = runner.listed;
    // Every check has a copy of the one, and every row of the other.
    ensure!(listed.to_string().len() <= 1 << 20, "its entry in the tool list is over 1 MiB");
    ensure!(listed["name"].to_string().len() <= 1 << 10, "its name is over 1 KiB long");
    let mut tool = from_declarations(candidate)?;
    let infers_traits = !given.describes_results() && given.handle.is_none();
    if infers_traits {
        jobs::name_jobs(toolbox, runner, &mut tool);
    }
    let (mut lab, mut mapping, ids) = run_the_probe(site, candidate, tool)?;
    if given.arguments.is_none() && runner.is_foreign {
        arguments::study(&mut lab, runner, &mut mapping)?;
    }
    *lab.tool_mut() = with_some_unit(mapping.clone());
    let mut study = Study::new(&mut lab, toolbox, runner, ids);
    let found = infers_traits.then(|| study.learn(&mut mapping, candidate.defers_long_waits));
    let misses = Vec::from_iter(study.misses.iter().flat_map(hints::not_learnt));
    let found = found.unwrap_or(Ok(None)).map_err(|stop| with_evidence(&lab, &stop))?;
    if given.arguments.is_none() && mapping.arguments.timeout_unit.is_none() {
        mapping.arguments.timeout_unit = timeouts::find_unit(site, &mapping)?;
    }
    mapping.limits = given.limits.or(&fields::limits(listed, &mapping.arguments));

    let replies = first_replies(&mut lab, &mapping).map_err(|stop| with_evidence(&lab, &stop))?;
    let size = replies.as_ref().map_or(0, |replies| replies.success.everything().len());
    ensure!(
        size <= LARGEST_PLAIN_REPLY,
        "its reply to a command with two lines of output is {size} bytes long"
    );
    if !given.describes_results() {
        let learnt = first_result(&mapping, replies.as_ref(), found.as_ref(), &misses)?;
        mapping.result = ResultMap { refusal_wording: mapping.result.refusal_wording, ..learnt };
    }
    *lab.tool_mut() = mapping.clone();
    mapping.screens = screens::study(&mut lab).map_err(|stop| with_evidence(&lab, &stop))?;
    drop(lab);
    if given.describes_results() {
        return Ok((mapping, vec!["as the adapter describes it".into()]));
    }
    let is_plain =
        replies.as_ref().is_some_and(Replies::have_dialect_shape) && !mapping.hands_back();
    let dialect = fields::dialect_of(listed).filter(|_| is_plain);
    if let Some((_, dialect)) = &dialect {
        adopt(&mut mapping, dialect);
    }
    if given.arguments.is_none()
        && mapping.arguments.form == Form::Shell
        && mapping.session.is_none()
    {
        study_the_shell(site, &mut mapping, dialect.is_some())?;
    }
    let foreign = replies.as_ref().filter(|_| runner.is_foreign);
    if found.is_some_and(|found| found.is_paged) {
        cuts::take_for_a_page(&mut mapping);
    } else {
        cuts::study(site, &mut mapping, foreign)?;
    }
    let notes = match dialect {
        Some((name, _)) => vec![format!("the {name} dialect")],
        None => {
            let timeout_reads = timeouts::study(site, &mut mapping, foreign)?;
            describe::arguments_and_results(&site.target, &mapping, timeout_reads)
        }
    };
    let notes = [notes, describe::traits(&mapping), misses].concat();
    Ok((mapping, notes))
}

/// The tool as it runs the probe, in a session of its own where it has such, and that session's ids.
fn run_the_probe<'a>(
    site: &'a Site,
    candidate: &Candidate<'a>,
    tool: Mapping,
) -> anyhow::Result<(Lab<'a>, Mapping, Vec<Id>)> {
    let &Candidate { runner, toolbox, ref given, has_consent, .. } = candidate;
    // Its server is launched so that either way of naming the probe can be tried.
    let by_name = Arguments { probe_by_name: true, ..tool.arguments.clone() };
    let mut lab = Lab::new(site, &Mapping { arguments: by_name, ..tool.clone() }, &[])?;
    let optional_session = runner.ids().find(|it| {
        it.takes_a_session() && !it.is_required && !tool.constants.contains_key(it.name)
    });
    // Where a read too can do without one, the default session may be the user's own terminal.
    let has_a_default = |it: &&Action| it.ids().any(|id| id.takes_a_session() && !id.is_required);
    let also =
        optional_session.filter(|_| toolbox.ranked(Goal::Read, runner).iter().any(has_a_default));
    let start = Start { tool, also, may_vary: given.arguments.is_none(), has_consent };
    let (mut mapping, mut ids) = reach(&mut lab, toolbox, runner, start)?;
    mapping.terminal = given.terminal.or(mapping.terminal.filter(|_| !given.describes_results()));
    if !given.describes_results() && given.session.is_none() {
        session::study(&mut lab, &mut mapping);
        // An optional argument may give a tool with one default session more of them.
        let also = optional_session.filter(|it| !mapping.constants.contains_key(it.name));
        if also.is_some() && mapping.has_one_session() {
            let tool = Mapping { session: None, ..mapping.clone() };
            let start = Start { tool, also, may_vary: false, has_consent };
            (mapping, ids) = reach(&mut lab, toolbox, runner, start).unwrap_or((mapping, ids));
            lab.dismiss_server();
        }
    }
    Ok((lab, mapping, ids))
}

/// Of the runner's own call, with no handle followed. A tool that only starts has none to give.
fn first_replies(lab: &mut Lab, mapping: &Mapping) -> Checked<Option<Replies>> {
    let mut bare = mapping.clone();
    match bare.handle.take().map(|handle| handle.patiently) {
        Some(None) => return Ok(None),
        Some(Some(patiently)) => bare.constants.extend(patiently),
        None => {}
    }
    *lab.tool_mut() = bare;
    gather_replies(lab).map(Some)
}

fn first_result(
    mapping: &Mapping,
    replies: Option<&Replies>,
    found: Option<&jobs::Found>,
    misses: &[String],
) -> anyhow::Result<ResultMap> {
    let Some(replies) = replies else {
        let of_reads = mapping.handle.as_ref().and_then(|handle| handle.read.result.clone());
        return Ok(ResultMap { running: None, ended: None, ..of_reads.unwrap_or_default() });
    };
    ensure!(
        replies.show_output() || replies.have_dialect_shape(),
        "the probe ran, but its output is nowhere in the reply, and no other tool showed it: {}\n{}\
         hint: make the tool wait with --arg, or say in an adapter how its jobs are read:\n  \
         tools: [{{handle: {{id: \"json:/id\", read: {{tool: NAME, arguments: {{id: \"{{handle}}\"}}}}}}}}]",
        quote(&replies.success.everything()),
        String::from_iter(
            misses
                .iter()
                .filter(|it| it.contains("tried ") || it.contains("said: "))
                .map(|it| format!("{}\n", &it[2..]))
        )
    );
    let mut result = replies.result_map();
    if let Some(found) = found {
        let ended: Vec<_> = replies.all().collect();
        jobs::add_signs(&mut result, &[&found.while_running], &ended);
    }
    Ok(result)
}

fn from_declarations(candidate: &Candidate) -> anyhow::Result<Mapping> {
    let Candidate { runner, siblings, given, .. } = candidate;
    let listed = runner.listed;
    let mut arguments = given.arguments.clone().or_else(|| fields::at_a_guess(listed)).context(
        "none of its arguments looks like a command\nhint: say which in an adapter: \
         tools: [{name: NAME, arguments: {command: FIELD, form: shell}}]",
    )?;
    // Whatever a check adds to the line of a shell tool is written for `sh`.
    if !IS_POSIX && arguments.form == Form::Shell {
        arguments.form = Form::Words;
    }
    let missing: Vec<String> =
        fields::missing(listed, &arguments).into_iter().map(String::from).collect();
    if given.name.is_empty() {
        for optional in [&mut arguments.env, &mut arguments.stdin] {
            optional.take_if(|name| missing.contains(name));
        }
    } else if !missing.is_empty()
        && arguments_schema(listed, arguments.inside.as_deref())["properties"].is_object()
    {
        bail!(
            "the adapter names {}, but the tool has no such argument of that type",
            missing.join(", ")
        );
    }
    Ok(Mapping {
        name: name_of(listed).into(),
        listing: listed.clone(),
        siblings: Arc::clone(siblings),
        arguments,
        constants: runner.fixed.clone().into_iter().chain(given.constants.clone()).collect(),
        result: given.result.clone().unwrap_or_default(),
        setup: given.setup.clone(),
        teardown: given.teardown.clone(),
        handle: given.handle.clone(),
        session: given.session.clone(),
        terminal: given.terminal,
        limits: given.limits.clone(),
        promises: given.promises.clone(),
        annotations: given.annotations.clone(),
        ..Mapping::default()
    })
}

/// Adds what a dialect declares: its limits, its promises, and flags that false leaves out.
fn adopt(mapping: &mut Mapping, dialect: &Tool) {
    mapping.limits = mapping.limits.or(&dialect.limits);
    mapping.promises.extend(dialect.promises.iter().cloned());
    mapping.promises.sort();
    mapping.promises.dedup();
    mapping.annotations =
        dialect.annotations.clone().into_iter().chain(mapping.annotations.clone()).collect();
    let own = &mut mapping.result;
    let declared = dialect.result.clone().unwrap_or_default();
    own.base64_prefix = declared.base64_prefix;
    own.timed_out = own.timed_out.take().or(declared.timed_out);
    own.truncated = own.truncated.take().or(declared.truncated);
    own.stdout_truncated = own.stdout_truncated.take().or(declared.stdout_truncated);
    own.stderr_truncated = own.stderr_truncated.take().or(declared.stderr_truncated);
}

fn gather_replies(lab: &mut Lab) -> Checked<Replies> {
    // With a timeout, so that an echo of it is among the ordinary words.
    let timeout = lab
        .tool()
        .arguments
        .timeout
        .as_ref()
        .map(|_| lab.tool().nearest_timeout(timing::patience()));
    match gather_replies_within(lab, timeout) {
        // A timeout that fires far too early is for the checks to judge.
        Err(Stop::Blocked(_)) if timeout.is_some() => gather_replies_within(lab, None),
        replies => replies,
    }
}

fn gather_replies_within(lab: &mut Lab, timeout: Option<Duration>) -> Checked<Replies> {
    let call = |code| Call::new(sample(code)).timeout(timeout);
    let success = run_to_its_end(lab, call(0))?.taken_for_granted()?.outcome.parts;
    // A server that crashes or hangs on a failing command is for the checks to judge.
    let mut failure = |code| {
        try_out(lab, call(code), timing::patience())
            .map(|ran| ran.map(|(it, _)| it.parts).unwrap_or_default())
    };
    let failures = [failure(CODES[0])?, failure(CODES[1])?];
    let quiet =
        lab.run(Call::new([])).ok().map(|ran| ran.outcome.parts).filter(|parts| !parts.is_error);
    let is_on_a_terminal = lab.tool().terminal.is_some();
    Ok(Replies { success, failures, quiet: Vec::from_iter(quiet), is_on_a_terminal })
}

fn study_the_shell(site: &Site, mapping: &mut Mapping, is_declared: bool) -> Checked {
    let mut lab = Lab::new(site, mapping, &[])?;
    let mut run = |call| try_out(&mut lab, call, timing::patience());
    // A policy may refuse the first line, but hardly the second.
    let is_shell = is_declared
        || match run(Call::new([]).within("{} $((6*7))"))? {
            Some((_, args)) => args == ["42"],
            None => run(Call::new([]).within("{} #zq"))?.is_some_and(|(_, args)| args.is_empty()),
        };
    if is_shell {
        let replaced = run(Call::new([Step::Exit(CODES[0])]).replacing_shell())?;
        mapping.arguments.no_exec = replaced
            .is_none_or(|(outcome, _)| !outcome.tells_status || !outcome.has_status(CODES[0]))
            || run(Call::new([]))?.is_none();
    } else {
        mapping.arguments.form = Form::Words;
    }
    Ok(())
}
