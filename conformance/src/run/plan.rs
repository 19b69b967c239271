//! Decides from each check's needs, before any server is launched, whether and how it runs.

use std::path::Path;

use crate::adapter::{Form, Mapping};
use crate::checks::{Check, Tag};
use crate::contract::Need;
use crate::lab::{Control, NO_ROOT, NO_TIMEOUT, cap_near};
use crate::mcp::Era;
use crate::server::Target;

/// One check on one tool.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    /// Its place in the report.
    pub index: usize,
    pub check: &'a Check,
    pub tool: &'a Mapping,
}

pub struct Skipped<'a> {
    pub task: Task<'a>,
    pub reason: String,
    /// By the choice of this run, and not for anything about the server.
    pub left_out: bool,
}

#[derive(Default)]
pub struct Plan<'a> {
    pub together: Vec<Task<'a>>,
    pub alone: Vec<Task<'a>>,
    pub skipped: Vec<Skipped<'a>>,
}

impl<'a> Plan<'a> {
    pub fn new(checks: &'a [Check], tools: &'a [Mapping], target: &Target, slow: bool) -> Self {
        let mut plan = Self::default();
        let pairs = checks.iter().flat_map(|check| tools.iter().map(move |tool| (check, tool)));
        for (index, (check, tool)) in pairs.enumerate() {
            let task = Task { index, check, tool };
            let unmet = || check.needs.iter().find_map(|need| why_unmet(*need, target, tool));
            if check.has(Tag::Slow) && !slow {
                let reason = "runs only with --slow".into();
                plan.skipped.push(Skipped { task, reason, left_out: true });
            } else if let Some(reason) = unmet() {
                plan.skipped.push(Skipped { task, reason, left_out: false });
            } else if check.has(Tag::Alone) {
                plan.alone.push(task);
            } else {
                plan.together.push(task);
            }
        }
        plan
    }
}

fn why_unmet(need: Need, target: &Target, tool: &Mapping) -> Option<String> {
    let unless = |is_met: bool, reason: &str| (!is_met).then(|| reason.to_owned());
    let argument = |field: &Option<String>, what: &str| {
        unless(field.is_some(), &format!("the tool has no {what} argument"))
    };
    let arguments = &tool.arguments;
    let root = || target.root(arguments.probe_by_name);
    match need {
        Need::ArgumentList => unless(
            matches!(arguments.form, Form::Argv | Form::Program),
            "the tool takes a command line, not an argument list",
        ),
        Need::Shell => unless(arguments.form == Form::Shell, "no shell reads the tool's command"),
        Need::Stdin => argument(&arguments.stdin, "stdin"),
        Need::Env => argument(&arguments.env, "env"),
        Need::Directory => argument(&arguments.directory, "directory"),
        Need::OutputSchema => {
            unless(tool.listing["outputSchema"].is_object(), "the tool declares no output schema")
        }
        Need::TimeoutArgument => argument(&arguments.timeout, "timeout"),
        Need::OptionalTimeout => {
            let is_required = arguments.timeout.as_ref().is_some_and(|field| tool.requires(field));
            unless(!is_required && !target.mentions("timeout"), "a timeout is always given")
        }
        Need::Timeout | Need::ShortTimeout => {
            unless(Control::of_timeout(target, tool) != Control::Nowhere, NO_TIMEOUT)
        }
        Need::KnownCap => unless(
            cap_near(usize::MAX, target, tool).is_some(),
            "no cap is known: none is declared, can be set, or was found",
        ),
        Need::ExactCap(cap) => unless(
            Control::of_cap(target, tool) != Control::Nowhere
                && cap_near(cap, target, tool) == Some(cap),
            &format!("the cap cannot be set to {cap}"),
        ),
        Need::Root => unless(root().is_some(), NO_ROOT),
        Need::SymlinkedRoot => unless(
            root().map(Path::new) == Some("{dir}".as_ref()),
            "the root is not {dir}, so it cannot be given as a symlink",
        ),
        Need::Stdio => unless(target.url.is_none(), "only makes sense on stdio"),
        Need::Http => unless(target.url.is_some(), "only makes sense over HTTP"),
        Need::CancelNotification => unless(
            target.url.is_none() || target.era != Era::Modern,
            "a disconnect leaves no way to reply",
        ),
        Need::OwnServer => unless(target.launches(), "needs a server that shellproof launches"),
        Need::Config => {
            unless(target.can_set("before"), "needs {config} in the server's arguments")
        }
        // These say how to launch, and rule nothing out.
        Need::ShortTimeoutIfAny
        | Need::CapIfAny(_)
        | Need::Terminal
        | Need::ConfiguredVariable(_)
        | Need::ServerVariable(..) => None,
    }
}
