//! Works out how to use a server that we have never seen.
//!
//! `choose` picks the tool, `fields` maps its arguments from the schema, and `toolbox` says which
//! other tools may go with it. `calibrate` then runs the probe: `reach` until it runs at all,
//! `session` and `handle` to learn those traits, and `locate` to find its values in the results.

mod calibrate;
mod choose;
mod consent;
mod cuts;
mod describe;
mod fields;
mod handle;
mod hazard;
mod hints;
mod ids;
mod locate;
mod reach;
mod schema;
mod session;
mod timeouts;
mod toolbox;
mod values;

use std::sync::Arc;

use anyhow::{anyhow, bail, ensure};
use serde_json::{Map, Value};

use self::calibrate::Candidate;
use self::consent::Hazards;
use crate::adapter::{Mapping, Tool};
use crate::base::excerpt::excerpt;
use crate::base::words::did_you_mean;
use crate::contract::Stop;
use crate::driver::Site;
use crate::lab::Lab;
use crate::mcp::Era;
use crate::server::Target;

/// What the user fixed on the command line.
pub struct UserChoices<'a> {
    pub tools: &'a [String],
    pub constants: &'a Map<String, Value>,
    pub era: Option<Era>,
}

pub struct Survey {
    pub name: String,
    pub version: String,
    pub protocol: String,
    pub tools: Vec<Mapping>,
    /// For each tool, a line for each thing that was inferred.
    pub notes: Vec<Vec<String>>,
    /// The listed tools that no check calls.
    pub unchecked: Vec<String>,
}

/// Opens the server, settles its era, and maps each tool that is to be checked.
pub fn survey(site: &mut Site, choices: &UserChoices) -> anyhow::Result<Survey> {
    let (opened, listing) = open_in_any_era(site, choices.era)?;
    let listing: Arc<[Value]> = listing.into();
    let target = &site.target;
    let info =
        opened.get("serverInfo").unwrap_or(&opened["_meta"]["io.modelcontextprotocol/serverInfo"]);
    let short = |value: &Value, default: &str| excerpt(value.as_str().unwrap_or(default), 80);
    let mut survey = Survey {
        name: short(&info["name"], "unnamed server"),
        version: short(&info["version"], ""),
        protocol: short(&opened["protocolVersion"], target.era.version()),
        tools: Vec::new(),
        notes: Vec::new(),
        unchecked: Vec::new(),
    };
    if let Some(reason) = why_no_tool(target, choices, &listing) {
        survey.tools.push(Mapping::without_a_tool());
        survey.notes.push(vec![format!("{reason}, so only the restart rows apply")]);
        survey.unchecked = unchecked(&listing, &[]);
        return Ok(survey);
    }
    let (candidates, all_wanted) = candidates(target, choices, &listing)?;
    let hazards = Hazards::of(&survey.name, &listing);
    for (listed, given) in &candidates {
        hazards.require_consent(listed, given, choices)?;
    }
    let mut first_failure = None;
    for (listed, given) in candidates {
        // Of the tools that merely look right, the best one that works is enough.
        let is_wanted = all_wanted || fields::dialect_of(listed).is_some();
        if !is_wanted
            && survey.tools.iter().any(|tool| tool.companions().any(|it| listed["name"] == it))
        {
            continue;
        }
        if !is_wanted && !survey.tools.is_empty() {
            let passed_over = format!(
                "not checked: {}, which may also run commands; use --tool",
                excerpt(&listed["name"].to_string(), 80)
            );
            survey.notes[0].push(passed_over);
            continue;
        }
        let has_consent = consent::is_given(&given, choices);
        let candidate = Candidate {
            listed,
            siblings: &listing,
            given,
            constants: choices.constants,
            has_consent,
        };
        match calibrate::map(site, &candidate) {
            Ok((mapping, origin)) => {
                survey.notes.push(describe::mapping(target, &mapping, &origin));
                survey.tools.push(mapping);
            }
            Err(error) => {
                let error = error.context(format!(
                    "cannot check the tool {}",
                    excerpt(&listed["name"].to_string(), 80)
                ));
                if is_wanted {
                    return Err(error);
                }
                first_failure.get_or_insert(error);
            }
        }
    }
    survey.unchecked = unchecked(&listing, &survey.tools);
    match first_failure.filter(|_| survey.tools.is_empty()) {
        Some(error) if target.adapter.config.is_some() && target.can_set("before") => bail!(
            "{error:#}\nhint: to check only its restarts, declare `supervisor.command_tool: false`"
        ),
        Some(error) => Err(error),
        None => Ok(survey),
    }
}

/// A supervisor can be checked without a tool that runs commands.
fn why_no_tool(target: &Target, choices: &UserChoices, listing: &[Value]) -> Option<&'static str> {
    let adapter = &target.adapter;
    if !choices.tools.is_empty() || !adapter.tools.is_empty() || !target.can_set("before") {
        None
    } else if !adapter.supervisor.command_tool {
        Some("the adapter declares no command tool")
    } else {
        let has_none = choose::command_runners(listing).is_empty();
        has_none.then_some("no tool looks like one that runs commands (--tool names one)")
    }
}

fn unchecked(listing: &[Value], checked: &[Mapping]) -> Vec<String> {
    let is_called = |name: &&str| {
        checked.iter().any(|tool| tool.name == *name || tool.companions().any(|it| it == *name))
    };
    let names = listing.iter().filter_map(|tool| tool["name"].as_str());
    names.filter(|name| !is_called(name)).map(|it| excerpt(it, 80)).collect()
}

/// Each era gets a fresh process: some servers exit on the other era's opening, or refuse
/// their own after it.
fn open_in_any_era(site: &mut Site, chosen: Option<Era>) -> anyhow::Result<(Value, Vec<Value>)> {
    let mut first_failure = None;
    for era in chosen.map_or(vec![Era::Legacy, Era::Modern], |era| vec![era]) {
        site.target.era = era;
        let mut lab = Lab::new(site, &Mapping::default(), &[])?;
        let opened = lab.server().map(|server| server.opened().cloned().unwrap_or_default());
        match opened {
            Ok(opened) => {
                let tools = lab.server().and_then(|server| server.tools());
                return Ok((opened, tools.map_err(|stop| with_evidence(&lab, &stop))?));
            }
            Err(stop) => first_failure.get_or_insert(with_evidence(&lab, &stop)),
        };
    }
    Err(first_failure.unwrap_or_else(|| anyhow!("no protocol era to try")))
}

fn with_evidence(lab: &Lab, stop: &Stop) -> anyhow::Error {
    let evidence = lab.evidence();
    let mut message = stop.to_string();
    if matches!(evidence.transcript.http_status, Some(401 | 403)) {
        message += "\nhint: give a token with --header 'Authorization: Bearer ...'";
    }
    if let Some(line) = evidence.transcript.last_heard() {
        message += &format!("\nlast heard: {line}");
    }
    if !evidence.stderr.is_empty() {
        message +=
            &format!("\nthe server's stderr:\n  | {}", evidence.stderr.replace('\n', "\n  | "));
    }
    if let Some(config) = evidence.config {
        message += &format!("\nits config:\n  | {}", config.replace('\n', "\n  | "));
    }
    anyhow!(message)
}

/// The listed tools to try, each with what the adapter says of it, and whether all must work.
fn candidates<'a>(
    target: &Target,
    choices: &UserChoices,
    listing: &'a [Value],
) -> anyhow::Result<(Vec<(&'a Value, Tool)>, bool)> {
    let names: Vec<&str> = listing.iter().filter_map(|tool| tool["name"].as_str()).collect();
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
    let with_entry =
        |listed: &'a Value| (listed, entry_for(listed).or(general.cloned()).unwrap_or_default());
    if !choices.tools.is_empty() {
        let chosen = listing
            .iter()
            .filter(|listed| choices.tools.iter().any(|name| listed["name"] == *name));
        return Ok((chosen.map(with_entry).collect(), true));
    }
    if given.len() > usize::from(general.is_some()) {
        let described: Vec<_> =
            listing.iter().filter(|listed| entry_for(listed).is_some()).map(with_entry).collect();
        if described.is_empty() {
            let wanted = given.iter().filter_map(|tool| tool.arguments.as_ref());
            let lacking =
                wanted.flat_map(|it| listing.iter().map(|tool| (tool, fields::missing(tool, it))));
            let nearest = lacking.min_by_key(|(_, names)| names.len()).map(|(tool, names)| {
                let tool = excerpt(tool["name"].as_str().unwrap_or_default(), 80);
                format!("; {tool} lacks {}", names.join(", "))
            });
            bail!("no tool has the adapter's arguments ({offered}){}", nearest.unwrap_or_default());
        }
        return Ok((described, true));
    }
    match choose::command_runners(listing).into_iter().map(with_entry).collect::<Vec<_>>() {
        runners if runners.is_empty() => bail!(
            "no tool looks like one that runs commands, so none was called ({offered})\n\
             hint: name it with --tool NAME"
        ),
        runners => Ok((runners, false)),
    }
}
