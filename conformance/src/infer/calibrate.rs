//! Runs the probe through a tool, with known output and exit codes, to learn what its schema
//! does not say. Whatever is declared stands, so that a defect is judged and not adapted to.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::{Map, Value};
use shellproof_probe::{Kept, PROBE_NAME, Pattern, Step, Stream};

use super::locate::{CODES, ERR, OUT, Replies, add_flags};
use super::{fields, with_evidence};
use crate::adapter::{Arguments, Form, Mapping, Outcome, Tool, Unit, arguments_schema};
use crate::base::excerpt::{excerpt, quote};
use crate::contract::{Checked, timing};
use crate::driver::Site;
use crate::lab::{Attempt, Call, Lab};

/// The contract's bound where no cap is known. A cap above it is as good as none.
const LARGEST_CAP: usize = 4 << 20;
const LARGEST_PLAIN_REPLY: usize = 128 << 10;

/// Where a mapping came from.
pub enum Origin {
    Adapter,
    Dialect(String),
    Inferred { timeout_reads: Option<String> },
}

pub fn map(
    site: &Site,
    listed: &Value,
    given: &Tool,
    constants: &Map<String, Value>,
) -> anyhow::Result<(Mapping, Origin)> {
    // Every check has a copy of the one, and every row of the other.
    ensure!(listed.to_string().len() <= 1 << 20, "its entry in the tool list is over 1 MiB");
    ensure!(listed["name"].to_string().len() <= 1 << 10, "its name is over 1 KiB long");
    let mut mapping = from_declarations(listed, given, constants)?;
    let mut lab = reach_the_probe(site, &mut mapping, given.arguments.is_none())?;
    if given.arguments.is_none()
        && mapping.arguments.timeout.is_some()
        && mapping.arguments.timeout_unit.is_none()
    {
        mapping.arguments.timeout_unit = Some(find_unit(site, &mapping)?);
    }
    mapping.limits = given.limits.or(&fields::limits(listed, &mapping.arguments));
    *lab.tool_mut() = mapping.clone();
    let replies = gather_replies(&mut lab).map_err(|stop| with_evidence(&lab, &stop))?;
    drop(lab);
    let size = replies.success.everything().len();
    ensure!(
        size <= LARGEST_PLAIN_REPLY,
        "its reply to a command with two lines of output is {size} bytes long"
    );
    if let Some(result) = &given.result {
        mapping.result = result.clone();
        return Ok((mapping, Origin::Adapter));
    }
    ensure!(
        replies.show_output() || replies.have_dialect_shape(),
        "the probe ran, but its output is nowhere in the reply: {}\nhint: a tool that only starts \
         commands cannot be checked; choose another with --tool, or make it wait with --arg",
        quote(&replies.success.everything())
    );
    mapping.result = replies.result_map();
    let dialect = fields::dialect_of(listed).filter(|_| replies.have_dialect_shape());
    if let Some((_, dialect)) = &dialect {
        adopt(&mut mapping, dialect);
    }
    if given.arguments.is_none() && mapping.arguments.form == Form::Shell {
        study_the_shell(site, &mut mapping, dialect.is_some())?;
    }
    study_cuts(site, &mut mapping)?;
    let origin = match dialect {
        Some((name, _)) => Origin::Dialect(name),
        None => Origin::Inferred { timeout_reads: study_a_timeout(site, &mut mapping)? },
    };
    Ok((mapping, origin))
}

fn from_declarations(
    listed: &Value,
    given: &Tool,
    constants: &Map<String, Value>,
) -> anyhow::Result<Mapping> {
    let mut arguments = given.arguments.clone().or_else(|| fields::from_schema(listed)).context(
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
        listing: listed.clone(),
        arguments,
        constants: given.constants.clone().into_iter().chain(constants.clone()).collect(),
        result: given.result.clone().unwrap_or_default(),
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

/// Tries the ways of naming the probe and of filling required arguments until one runs it.
fn reach_the_probe<'a>(
    site: &'a Site,
    mapping: &mut Mapping,
    may_vary: bool,
) -> anyhow::Result<Lab<'a>> {
    let mut lab = Lab::new(site, mapping, &[])?;
    let declared = mapping.arguments.clone();
    let mut variants = vec![declared.clone()];
    variants.extend(may_vary.then_some(Arguments { probe_by_name: true, ..declared }));
    let mut first_refusal = None;
    for arguments in variants {
        for constants in fields::constants(mapping)? {
            let variant = Mapping { arguments: arguments.clone(), constants, ..mapping.clone() };
            *lab.tool_mut() = with_some_unit(variant.clone());
            let Attempt { outcome, leader } =
                lab.attempt(Call::new([])).map_err(|stop| with_evidence(&lab, &stop))?;
            if leader.is_some() {
                *mapping = variant;
                return Ok(lab);
            }
            first_refusal.get_or_insert(outcome);
        }
    }
    let said = first_refusal.as_ref().map(|outcome| outcome.parts.everything()).unwrap_or_default();
    let hint = if first_refusal.is_some_and(|outcome| outcome.sounds_like_policy) {
        format!(
            "allow the probe in the server's settings: {{probe}} in --env or the server's arguments \
             stands for its path and {{dir}} for its folder, and its name is {PROBE_NAME}; for \
             example --env ALLOW_COMMANDS={{probe}}"
        )
    } else {
        format!(
            "commands must be able to reach the probe in {}; if they run in a container or on \
             another machine, share a folder at the same path and give it as --scratch-dir; if an \
             argument is wrong, set it with --arg KEY=VALUE",
            lab.folder().outer.parent().unwrap_or(&lab.folder().outer).display()
        )
    };
    Err(anyhow!(
        "the probe never ran; the server said: {}\nhint: {hint}",
        excerpt(said.trim(), 400)
    ))
}

/// Until its unit is known, a required timeout gets a value that is long in any unit.
fn with_some_unit(mut tool: Mapping) -> Mapping {
    if tool.arguments.timeout_unit.is_none() {
        let field = tool.arguments.timeout.as_deref().unwrap_or_default();
        let most = tool.schema()["properties"][field]["maximum"].as_u64().map(|most| most / 1000);
        let unit = if most == Some(0) { Unit::Seconds } else { Unit::Milliseconds };
        tool.limits.max_timeout_seconds = most;
        tool.arguments.timeout_unit = tool.arguments.timeout.as_ref().map(|_| unit);
    }
    tool
}

fn gather_replies(lab: &mut Lab) -> Checked<Replies> {
    // With a timeout, so that an echo of it is among the ordinary words.
    let timeout = lab
        .tool()
        .arguments
        .timeout
        .as_ref()
        .map(|_| lab.tool().nearest_timeout(timing::patience()));
    let sample = |code| {
        let steps =
            [Step::Stdout(format!("{OUT}\n")), Step::Stderr(format!("{ERR}\n")), Step::Exit(code)];
        Call::new(steps).timeout(timeout)
    };
    let success = lab.run(sample(0))?.outcome.parts;
    // A server that crashes or hangs on a failing command is for the checks to judge.
    let mut failure = |code| {
        try_out(lab, sample(code), timing::patience())
            .map(|ran| ran.map(|(it, _)| it.parts).unwrap_or_default())
    };
    let failures = [failure(CODES[0])?, failure(CODES[1])?];
    let quiet =
        lab.run(Call::new([])).ok().map(|ran| ran.outcome.parts).filter(|parts| !parts.is_error);
    Ok(Replies { success, failures, quiet })
}

/// A timeout of 20 leaves a short command alone if it means seconds, and not if milliseconds.
fn find_unit(site: &Site, mapping: &Mapping) -> anyhow::Result<Unit> {
    let field = mapping.arguments.timeout.clone().unwrap_or_default();
    let declared = |keyword: &str| mapping.schema()["properties"][&field][keyword].as_f64();
    if declared("default").or(declared("minimum")).is_some_and(|number| number >= 1000.0) {
        return Ok(Unit::Milliseconds);
    }
    let value = declared("maximum").map_or(20, |most| 20.min(most as u64));
    let mut lab = Lab::new(site, mapping, &[])?;
    lab.server()?;
    let call = Call::new([Step::Sleep(timing::moment() * 3), Step::Stdout(OUT.into())])
        .raw(&field, Some(value.into()));
    let ran_out = lab.attempt(call).is_ok_and(|it| it.outcome.parts.everything().contains(OUT));
    Ok(if ran_out { Unit::Seconds } else { Unit::Milliseconds })
}

/// Runs a call that a defect may well hang, which calibration must outlast: that gives `None`.
/// A server that does not open says nothing about its format, so that is an error.
fn try_out(lab: &mut Lab, call: Call, limit: Duration) -> Checked<Option<(Outcome, Vec<String>)>> {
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

/// Returns the words in which the server reported it, if it did.
fn study_a_timeout(site: &Site, mapping: &mut Mapping) -> anyhow::Result<Option<String>> {
    let mut lab = Lab::new(site, mapping, &[])?;
    let Ok(timeout) = lab.switch_timeout(timing::short_timeout()) else { return Ok(None) };
    let call = Call::new([Step::Hold]).timeout(timeout).replacing_shell();
    let Some((outcome, _)) = try_out(&mut lab, call, timeout + timing::timeout_grace())? else {
        return Ok(None);
    };
    add_flags(&mut mapping.result, &outcome.parts);
    let words = outcome.parts.everything();
    let is_news =
        |line: &&str| !mapping.result.boilerplate.iter().any(|usual| usual.0.is_match(line));
    let line = words
        .lines()
        .filter(is_news)
        .find(|line| crate::adapter::wording::timeout().is_match(line));
    Ok(line.filter(|_| outcome.timed_out).map(|line| excerpt(line.trim(), 80)))
}

/// Learns the cut flags, and where a cap lies that nobody declares. A cut that the server does
/// not admit is lost output, not a cap.
fn study_cuts(site: &Site, mapping: &mut Mapping) -> anyhow::Result<()> {
    let mut lab = Lab::new(site, mapping, &[])?;
    let flood = |lab: &mut Lab, stream, bytes, cap| -> Checked<Option<(Kept, bool)>> {
        let call = Call::new([Step::Flood(stream, Pattern::ascii(bytes))]).cap(cap);
        Ok(try_out(lab, call, timing::patience())?.map(|(outcome, _)| {
            add_flags(&mut lab.tool_mut().result, &outcome.parts);
            let kept = Pattern::ascii(bytes).kept_in(&outcome.output(stream));
            (kept, outcome.admits_cut(stream) || outcome.marked)
        }))
    };
    let cap = lab.switch_cap(4096);
    let size = cap.unwrap_or(LARGEST_CAP) + 1024;
    let flooded = flood(&mut lab, Stream::Stdout, size, cap)?;
    let may_be_another_unit = mapping.arguments.cap.is_some()
        && !fields::cap_is_in_bytes(&mapping.listing, &mapping.arguments);
    if may_be_another_unit && flooded.as_ref().is_some_and(|(kept, _)| kept.whole) {
        // It counts lines or kilobytes, so it is left at its default.
        mapping.arguments.cap = None;
        mapping.limits.default_cap = None;
        mapping.limits.min_cap = None;
        mapping.limits.max_cap = None;
        return study_cuts(site, mapping);
    }
    if let Some((kept, _)) = flooded.filter(|(kept, admitted)| !kept.whole && *admitted) {
        let kept = kept.head + kept.tail;
        flood(&mut lab, Stream::Stderr, size.min(kept * 2 + 8192), cap)?;
        if cap.is_none() {
            let is_whole = |bytes| {
                Ok(flood(&mut lab, Stream::Stdout, bytes, None)?
                    .is_some_and(|(kept, _)| kept.whole))
            };
            mapping.limits.observed_cap = largest_whole(kept, size, is_whole)?;
        }
    }
    mapping.result = lab.tool().result.clone();
    Ok(())
}

/// Bisects, then asks again: a cap that moves with timing would make verdicts flaky.
fn largest_whole(
    guess: usize,
    too_large: usize,
    mut is_whole: impl FnMut(usize) -> Checked<bool>,
) -> Checked<Option<usize>> {
    let mut whole = 0;
    let mut cut = too_large;
    let mut guesses = [guess, guess + 1024].into_iter();
    while cut - whole > 1 {
        let guess = guesses.next().filter(|guess| (whole + 1..cut).contains(guess));
        let size = guess.unwrap_or(whole.midpoint(cut));
        if is_whole(size)? {
            whole = size;
        } else {
            cut = size;
        }
    }
    for _ in 0..3 {
        if !is_whole(whole)? || is_whole(cut)? {
            return Ok(None);
        }
    }
    Ok((whole >= 256).then_some(whole))
}
