//! Works out how to use a server that we have never seen.
//!
//! `toolbox` says what may be called, and `choose` what runs commands; `words` ranks for both.
//! `calibrate` then runs the probe: `reach` until it runs at all, `jobs` to follow it, and `locate`
//! to find its values in the results. Each goal is one `search`, which the witness decides.

mod arguments;
mod calibrate;
mod chain;
mod choose;
mod cuts;
mod describe;
mod fields;
mod hazard;
mod hints;
mod ids;
mod jobs;
mod locate;
mod reach;
mod schema;
mod screens;
mod search;
mod session;
#[cfg(test)]
mod tests;
mod timeouts;
mod toolbox;
mod trial;
mod unreached;
mod values;
mod words;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail, ensure};
use serde_json::{Map, Value};

use self::calibrate::Candidate;
use self::choose::Role;
pub use self::jobs::LONGEST_FIXED_WAIT;
use self::schema::name_of;
use self::toolbox::{Action, Toolbox};
use self::trial::with_evidence;
use crate::adapter::{Mapping, Tool};
use crate::base::excerpt::excerpt;
use crate::base::words::did_you_mean;
use crate::driver::Site;
use crate::lab::Lab;
use crate::mcp::Era;
use crate::server::Target;

/// Of tools that merely look right, no more are run than this.
const MOST_TRIED: usize = 4;

/// What the user fixed on the command line.
pub struct UserChoices<'a> {
    pub tools: &'a [String],
    pub constants: &'a Map<String, Value>,
    pub era: Option<Era>,
    /// The longest wait is left to the run, which can make it beside the checks.
    pub defers_long_waits: bool,
}

pub struct Survey {
    pub name: String,
    pub version: String,
    pub protocol: String,
    /// From the first launch to the list of tools.
    pub launch_time: Duration,
    pub tools: Vec<Mapping>,
    /// For each tool, a line for each thing that was inferred.
    pub notes: Vec<Vec<String>>,
    /// The listed tools that no check calls.
    pub unchecked: Vec<String>,
}

/// Opens the server, settles its era, and maps each tool that is to be checked.
pub fn survey(site: &mut Site, choices: &UserChoices) -> anyhow::Result<Survey> {
    let (opened, listing, launch_time) = open_in_any_era(site, choices.era)?;
    let listing: Arc<[Value]> = listing.into();
    // A host's file may name a tool, as in a list of those that are on.
    listing.iter().map(name_of).for_each(crate::base::secrets::acquit);
    let target = &site.target;
    let info =
        opened.get("serverInfo").unwrap_or(&opened["_meta"]["io.modelcontextprotocol/serverInfo"]);
    let short = |value: &Value, default: &str| excerpt(value.as_str().unwrap_or(default), 80);
    let mut survey = Survey {
        name: short(&info["name"], "unnamed server"),
        version: short(&info["version"], ""),
        protocol: short(&opened["protocolVersion"], target.era.version()),
        launch_time,
        tools: Vec::new(),
        notes: Vec::new(),
        unchecked: Vec::new(),
    };
    let toolbox = Toolbox::of(&listing);
    let runners = choose::runners(&toolbox);
    if let Some(reason) = why_no_tool(target, choices, runners.is_empty()) {
        survey.tools.push(Mapping::without_a_tool());
        survey.notes.push(vec![format!(
            "{reason}, so only the restart rows and protocol/clean-stdout apply"
        )]);
        survey.unchecked = survey.not_called(&listing);
        return Ok(survey);
    }
    let (candidates, all_wanted) = candidates(target, choices, &toolbox, &runners)?;
    let has_consent = |given: &Tool| !choices.tools.is_empty() || !given.name.is_empty();
    for (runner, given) in candidates.iter().filter(|(_, given)| !has_consent(given)) {
        hazard::require_none(&survey.name, &listing, runner.listed, &given.constants)?;
    }
    let mut first_failure = None;
    let mut passed_over = Vec::new();
    let mut tried = 0;
    for (runner, given) in candidates {
        let is_wanted = all_wanted || fields::dialect_of(runner.listed).is_some();
        let role = runners.iter().find(|it| std::ptr::eq(it.1, runner)).map(|it| it.0);
        // A reader that no checked tool uses is a sign of one that starts jobs, whatever its name.
        let may_start_jobs = role == Some(Role::Runs)
            && survey.tools.iter().all(|tool| tool.handle.is_none())
            && choose::has_a_reader(&toolbox, runner);
        let is_needed = survey.lacks(role) || may_start_jobs;
        let mut verdict = "which may also run commands; use --tool".to_owned();
        if is_wanted || (tried < MOST_TRIED && is_needed && !survey.calls(runner.listed)) {
            tried += 1;
            let (has_consent, defers_long_waits) = (has_consent(&given), choices.defers_long_waits);
            let (toolbox, siblings) = (&toolbox, &listing);
            let candidate =
                Candidate { runner, toolbox, siblings, given, has_consent, defers_long_waits };
            match calibrate::map(site, &candidate) {
                Ok((tool, notes))
                    if is_wanted || survey.tools.iter().all(|it| waits(it) != waits(&tool)) =>
                {
                    survey.tools.push(tool);
                    survey.notes.push(notes);
                }
                Ok(_) => {}
                Err(error) => {
                    let said = error.to_string();
                    let said = Vec::from_iter(said.lines().take(3).map(str::trim)).join("; ");
                    verdict = format!("since {}", excerpt(&said, 600));
                    let error = error
                        .context(format!("cannot check the tool \"{}\"", shown(runner.listed)));
                    if is_wanted {
                        return Err(error);
                    }
                    first_failure.get_or_insert(error);
                }
            }
        }
        passed_over.push((runner.listed, verdict));
    }
    passed_over.retain(|(listed, _)| !survey.calls(listed));
    passed_over.dedup_by_key(|(listed, _)| name_of(listed));
    let lines =
        passed_over.iter().map(|(it, why)| format!("not checked: \"{}\", {why}", shown(it)));
    survey.notes.first_mut().into_iter().for_each(|notes| notes.extend(lines.clone()));
    survey.unchecked = survey.not_called(&listing);
    match first_failure.filter(|_| survey.tools.is_empty()) {
        Some(error) if target.adapter.config.is_some() && target.can_set("before") => bail!(
            "{error:#}\nhint: to check only its restarts, declare `supervisor.command_tool: false`"
        ),
        Some(error) => Err(error),
        None => Ok(survey),
    }
}

/// A supervisor can be checked without a tool that runs commands.
fn why_no_tool(target: &Target, choices: &UserChoices, has_none: bool) -> Option<&'static str> {
    let adapter = &target.adapter;
    if !choices.tools.is_empty() || !adapter.tools.is_empty() || !target.can_set("before") {
        None
    } else if !adapter.supervisor.command_tool {
        Some("the adapter declares no command tool")
    } else {
        has_none.then_some("no tool looks like one that runs commands (--tool names one)")
    }
}

impl Survey {
    /// One tool that waits for its command is judged, and one that does not. The trial shows which
    /// a tool is, whatever its name says.
    fn lacks(&self, role: Option<Role>) -> bool {
        match role {
            Some(Role::Runs) => !self.tools.iter().any(waits),
            Some(Role::Starts) => self.tools.iter().all(waits),
            _ => self.tools.is_empty(),
        }
    }

    fn calls(&self, listed: &Value) -> bool {
        let name = name_of(listed);
        self.tools.iter().any(|tool| tool.name == name || tool.companions().any(|it| it == name))
    }

    fn not_called(&self, listing: &[Value]) -> Vec<String> {
        listing.iter().filter(|listed| !self.calls(listed)).map(shown).collect()
    }
}

fn waits(tool: &Mapping) -> bool {
    tool.handle.as_ref().is_none_or(|handle| handle.on_request)
}

fn shown(listed: &Value) -> String {
    excerpt(name_of(listed), 80)
}

/// Each era gets a fresh process: some servers exit on the other era's opening, or refuse
/// their own after it.
fn open_in_any_era(
    site: &mut Site,
    chosen: Option<Era>,
) -> anyhow::Result<(Value, Vec<Value>, Duration)> {
    let mut first_failure = None;
    for era in chosen.map_or(vec![Era::Legacy, Era::Modern], |era| vec![era]) {
        site.target.era = era;
        let mut lab = Lab::new(site, &Mapping::default(), &[])?;
        let began = Instant::now();
        let opened = lab.server().map(|server| server.opened().cloned().unwrap_or_default());
        match opened {
            Ok(opened) => {
                let tools = lab.server().and_then(|server| server.tools());
                let tools = tools.map_err(|stop| with_evidence(&lab, &stop))?;
                return Ok((opened, tools, began.elapsed()));
            }
            Err(stop) => first_failure.get_or_insert(with_evidence(&lab, &stop)),
        };
    }
    Err(first_failure.unwrap_or_else(|| anyhow!("no protocol era to try")))
}

/// The listed tools to try, each with what the adapter says of it, and whether all must work.
fn candidates<'a>(
    target: &Target,
    choices: &UserChoices,
    toolbox: &'a Toolbox<'a>,
    runners: &[(Role, &'a Action<'a>)],
) -> anyhow::Result<(Vec<(&'a Action<'a>, Tool)>, bool)> {
    // Of a tool that does several things, the one that runs commands stands for it.
    let tools = toolbox.0.chunk_by(|a, b| std::ptr::eq(a.listed, b.listed)).map(|actions| {
        let runner = runners.iter().find(|(_, it)| std::ptr::eq(it.listed, actions[0].listed));
        runner.map_or(&actions[0], |(_, action)| action)
    });
    let tools = Vec::from_iter(tools);
    let names = Vec::from_iter(tools.iter().map(|it| name_of(it.listed)));
    let offered = format!("it lists: {}", excerpt(&names.join(", "), 400));
    let given = &target.adapter.tools;
    let named = given.iter().map(|tool| &tool.name).filter(|name| !name.is_empty());
    for name in choices.tools.iter().chain(named) {
        let nearest = did_you_mean(name, names.iter().copied());
        ensure!(
            names.contains(&name.as_str()),
            "the server has no tool {name} ({offered}){nearest}"
        );
    }
    for tool in given {
        let described = Mapping {
            setup: tool.setup.clone(),
            teardown: tool.teardown.clone(),
            handle: tool.handle.clone(),
            session: tool.session.clone(),
            ..Mapping::default()
        };
        if let Some(name) = described.companions().find(|name| !names.contains(name)) {
            let nearest = did_you_mean(name, names.iter().copied());
            bail!("the adapter calls {name}, but the server has no such tool ({offered}){nearest}");
        }
    }
    let entry_for = |listed: &Value| {
        let describes = |tool: &&Tool| match (&tool.arguments, tool.name.is_empty()) {
            (_, false) => listed["name"] == tool.name,
            (Some(arguments), true) => fields::takes(listed, arguments),
            (None, true) => false,
        };
        given.iter().find(describes).cloned()
    };
    // An entry with neither a name nor arguments adds to whichever tool is inferred.
    let general = given.iter().find(|tool| tool.name.is_empty() && tool.arguments.is_none());
    let with_entry = |action: &&'a Action<'a>| {
        let mut entry = entry_for(action.listed).or(general.cloned()).unwrap_or_default();
        entry.constants.extend(choices.constants.clone());
        (*action, entry)
    };
    if !choices.tools.is_empty() {
        let chosen =
            tools.iter().filter(|it| choices.tools.iter().any(|name| it.listed["name"] == *name));
        return Ok((chosen.map(with_entry).collect(), true));
    }
    if given.len() > usize::from(general.is_some()) {
        let described = Vec::from_iter(
            tools.iter().filter(|it| entry_for(it.listed).is_some()).map(with_entry),
        );
        if described.is_empty() {
            let wanted = given.iter().filter_map(|tool| tool.arguments.as_ref());
            let lacking = wanted.flat_map(|it| {
                tools.iter().map(|tool| (tool.listed, fields::missing(tool.listed, it)))
            });
            let nearest = lacking.min_by_key(|(_, names)| names.len());
            let nearest = nearest
                .map(|(tool, names)| format!("; {} lacks {}", shown(tool), names.join(", ")));
            bail!("no tool has the adapter's arguments ({offered}){}", nearest.unwrap_or_default());
        }
        return Ok((described, true));
    }
    ensure!(
        !runners.is_empty(),
        "no tool looks like one that runs commands, so none was called ({offered})\n\
         hint: name it with --tool NAME"
    );
    Ok((runners.iter().map(|(_, action)| with_entry(action)).collect(), false))
}
