//! Runs the probe through a tool, with known output and exit codes, to learn what its schema
//! does not say. Whatever is declared stands, so that a defect is judged and not adapted to.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use serde_json::{Map, Value};
use shellproof_probe::Step;

use super::locate::{CODES, Replies, sample};
use super::reach::{Search, run_to_its_end, with_some_unit};
use super::toolbox::Toolbox;
use super::{cuts, fields, handle, session, timeouts, with_evidence};
use crate::adapter::{Form, Mapping, Outcome, ResultMap, Tool, arguments_schema};
use crate::base::excerpt::quote;
use crate::contract::{Checked, timing};
use crate::driver::Site;
use crate::lab::{Call, Lab};

const LARGEST_PLAIN_REPLY: usize = 128 << 10;

/// Where a mapping came from.
pub enum Origin {
    Adapter,
    Dialect(String),
    Inferred { timeout_reads: Option<String> },
}

/// One tool to map, and what the user has said of it.
pub struct Candidate<'a> {
    pub listed: &'a Value,
    pub siblings: &'a Arc<[Value]>,
    pub given: Tool,
    pub constants: &'a Map<String, Value>,
    /// The user named it.
    pub has_consent: bool,
}

pub fn map(site: &Site, candidate: &Candidate) -> anyhow::Result<(Mapping, Origin)> {
    let Candidate { listed, given, .. } = candidate;
    // Every check has a copy of the one, and every row of the other.
    ensure!(listed.to_string().len() <= 1 << 20, "its entry in the tool list is over 1 MiB");
    ensure!(listed["name"].to_string().len() <= 1 << 10, "its name is over 1 KiB long");
    let declared = from_declarations(candidate)?;
    let toolbox = Toolbox::beside(listed, candidate.siblings);
    let search = |tool| Search::new(site, listed, tool, &toolbox, candidate.has_consent);
    let (mut mapping, mut lab) = search(&declared)?.run(&declared, given.arguments.is_none())?;
    let infers_traits = given.result.is_none() && given.handle.is_none();
    mapping.terminal = given.terminal.or(mapping.terminal.filter(|_| given.result.is_none()));
    if given.result.is_none() && given.session.is_none() {
        session::study(&mut lab, &mut mapping)?;
        if let Some(field) = session::optional_name(listed, &mapping) {
            mapping = search(&declared)?.adding(&mapping, field).unwrap_or(mapping);
        }
    }
    *lab.tool_mut() = with_some_unit(mapping.clone());
    let found =
        if infers_traits { handle::study(&mut lab, &mut mapping, &toolbox) } else { Ok(None) };
    let found = found.map_err(|stop| with_evidence(&lab, &stop))?;
    if given.arguments.is_none() && mapping.arguments.timeout_unit.is_none() {
        mapping.arguments.timeout_unit = timeouts::find_unit(site, &mapping)?;
    }
    mapping.limits = given.limits.or(&fields::limits(listed, &mapping.arguments));

    let replies = first_replies(&mut lab, &mapping).map_err(|stop| with_evidence(&lab, &stop))?;
    drop(lab);
    let size = replies.as_ref().map_or(0, |replies| replies.success.everything().len());
    ensure!(
        size <= LARGEST_PLAIN_REPLY,
        "its reply to a command with two lines of output is {size} bytes long"
    );
    if given.result.is_some() {
        return Ok((mapping, Origin::Adapter));
    }
    mapping.result = first_result(&mapping, replies.as_ref(), found.as_ref())?;
    let is_plain = replies.is_some_and(|it| it.have_dialect_shape()) && !mapping.hands_back();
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
    if found.is_some_and(|found| found.is_paged) {
        cuts::take_for_a_page(&mut mapping);
    } else {
        cuts::study(site, &mut mapping)?;
    }
    let origin = match dialect {
        Some((name, _)) => Origin::Dialect(name),
        None => Origin::Inferred { timeout_reads: timeouts::study(site, &mut mapping)? },
    };
    Ok((mapping, origin))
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
    found: Option<&handle::Found>,
) -> anyhow::Result<ResultMap> {
    let Some(replies) = replies else {
        let of_reads = mapping.handle.as_ref().and_then(|handle| handle.read.result.clone());
        return Ok(ResultMap { running: None, ended: None, ..of_reads.unwrap_or_default() });
    };
    ensure!(
        replies.show_output() || replies.have_dialect_shape(),
        "the probe ran, but its output is nowhere in the reply, and no other tool showed it: {}\n\
         hint: make the tool wait with --arg, or say in an adapter how its jobs are read:\n  \
         tools: [{{handle: {{id: \"json:/id\", read: {{tool: NAME, arguments: {{id: \"{{handle}}\"}}}}}}}}]",
        quote(&replies.success.everything())
    );
    let mut result = replies.result_map();
    if let Some(found) = found {
        let ended: Vec<_> = replies.all().collect();
        handle::add_signs(&mut result, &[&found.while_running], &ended);
    }
    Ok(result)
}

fn from_declarations(candidate: &Candidate) -> anyhow::Result<Mapping> {
    let Candidate { listed, siblings, given, constants, .. } = candidate;
    let inferred = || fields::from_schema(listed).or_else(|| fields::for_typing(listed));
    let mut arguments = given.arguments.clone().or_else(inferred).context(
        "none of its arguments looks like a command\nhint: say which in an adapter: \
         tools: [{name: NAME, arguments: {command: FIELD, form: shell}}]",
    )?;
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
        name: listed["name"].as_str().unwrap_or_default().into(),
        listing: (*listed).clone(),
        siblings: Arc::clone(siblings),
        arguments,
        constants: given.constants.clone().into_iter().chain((*constants).clone()).collect(),
        result: given.result.clone().unwrap_or_default(),
        setup: given.setup.clone(),
        handle: given.handle.clone(),
        disowned_handle: None,
        fruitless_requests: Vec::new(),
        session: given.session.clone(),
        terminal: given.terminal,
        limits: given.limits.clone(),
        promises: given.promises.clone(),
        annotations: given.annotations.clone(),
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
        Err(_) if timeout.is_some() => gather_replies_within(lab, None),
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

/// Runs a call that a defect may well hang, which calibration must outlast: that gives `None`.
/// A server that does not open says nothing about its format, so that is an error.
pub fn try_out(
    lab: &mut Lab,
    call: Call,
    limit: Duration,
) -> Checked<Option<(Outcome, Vec<String>)>> {
    if lab.server().is_err() {
        lab.dismiss_server();
    }
    let sent = lab.send(call)?;
    let outcome = sent.reply_until(Instant::now() + limit).and_then(|reply| reply.outcome().ok());
    if outcome.is_none() {
        lab.end_all_probes();
        lab.dismiss_server();
    }
    Ok(outcome.zip(sent.leader().map(|leader| leader.facts.args.clone())))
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
            .is_none_or(|(outcome, _)| !outcome.has_status(CODES[0]))
            || run(Call::new([]))?.is_none();
    } else {
        mapping.arguments.form = Form::Words;
    }
    Ok(())
}
