//! Decides from each check's needs, before any server is launched, whether and how it runs.

use std::path::Path;

use crate::adapter::policy::Readiness;
use crate::adapter::{Form, Handle, Mapping};
use crate::checks::{Check, Tag};
use crate::contract::{Level, Need, Verdict};
use crate::lab::{Control, NO_ROOT, NO_TIMEOUT, Route, cap_near};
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
            } else if !tool.runs_commands() && !check.needs.contains(&Need::Config) {
                plan.skipped.push(Skipped { task, reason: NO_TOOL.into(), left_out: false });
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

impl Task<'_> {
    pub fn breach(&self) -> Verdict {
        let is_binding =
            self.check.level == Level::Must || self.tool.promises.contains(&self.check.id);
        if is_binding { Verdict::Fail } else { Verdict::Warn }
    }

    /// The check runs once for each.
    pub fn routes(&self) -> &'static [Route] {
        let Some(handle) = &self.tool.handle else { return &[Route::Direct] };
        let needs = |need| self.check.needs.contains(&need);
        let ends_by_a_stop =
            handle.holds_descendants && (needs(Need::ClearingUp) || needs(Need::ClearingUpIfAny));
        if handle.patiently.is_none() || needs(Need::Handle) || ends_by_a_stop {
            &[Route::Handle]
        } else if handle.after_seconds > 0
            || !self.tool.tells_end()
            || self.check.has(Tag::OneReply)
        {
            &[Route::Direct]
        } else if self.check.has(Tag::BothRoutes) {
            &[Route::Direct, Route::Handle]
        } else if handle.on_request {
            &[Route::Direct]
        } else {
            &[Route::Handle]
        }
    }
}

const NO_TOOL: &str = "needs a tool that runs commands";
const ONLY_A_STOP: &str =
    "the tool has no timeout, and a wait is none; its jobs are stopped instead";

fn why_unmet(need: Need, target: &Target, tool: &Mapping) -> Option<String> {
    let unless = |is_met: bool, reason: &str| (!is_met).then(|| reason.to_owned());
    let argument = |field: &Option<String>, what: &str| {
        unless(field.is_some(), &format!("the tool has no {what} argument"))
    };
    let arguments = &tool.arguments;
    let root = || target.root(arguments.probe_by_name);
    let has_timeout = Control::of_timeout(target, tool) != Control::Nowhere;
    let of_handle = |holds: fn(&Handle) -> bool| tool.handle.as_ref().is_some_and(holds);
    let readiness = &target.adapter.supervisor.healthcheck.readiness;
    let no_terminal = || unless(tool.terminal.is_none(), "the tool runs commands on a terminal");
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
        Need::Timeout | Need::ShortTimeout | Need::TimeoutArgument | Need::NoStopInstead
            if !has_timeout && tool.can_stop() =>
        {
            Some(ONLY_A_STOP.into())
        }
        Need::OptionalTimeout
            if tool.hands_back() && tool.limits.default_timeout_seconds.is_none() =>
        {
            Some("no default is declared, and a job may be meant to run for ever".into())
        }
        Need::TimeoutArgument => argument(&arguments.timeout, "timeout"),
        Need::OptionalTimeout => {
            let is_required = arguments.timeout.as_ref().is_some_and(|field| tool.requires(field));
            unless(!is_required && !target.mentions("timeout"), "a timeout is always given")
        }
        Need::Timeout | Need::ShortTimeout => unless(has_timeout, NO_TIMEOUT),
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
        Need::Config if target.mentions("config") => {
            unless(target.can_set("before"), "the config template takes no services")
        }
        Need::Config => {
            unless(target.can_set("before"), "needs {config} in the server's arguments")
        }
        Need::Setting(name) => unless(
            target.can_set(name),
            &format!("the config template takes no {}", name.trim_start_matches("before.")),
        ),
        Need::Gate => unless(tool.runs_commands(), NO_TOOL)
            .or(unless(!readiness.is_empty(), "the adapter declares no healthchecks"))
            .or_else(|| why_unmet(Need::Setting("before.healthcheck"), target, tool)),
        Need::HttpReadiness => unless(
            readiness.contains(&Readiness::Http),
            "`supervisor.healthcheck.readiness` does not declare http",
        ),
        Need::NoTerminal => no_terminal(),
        Need::ClosedStdin => no_terminal().or(unless(
            !of_handle(|it| it.input.is_some() && it.for_input.is_empty() && !it.on_request),
            "stdin stays open for the input tool",
        )),
        Need::NoScreen => unless(!tool.shows_a_screen(), "results show a terminal's screen"),
        Need::Status
            if of_handle(|it| it.patiently.is_some()) && !tool.result.exit_code.is_empty() =>
        {
            None
        }
        Need::Status | Need::JobStatus => unless(
            tool.tells_end() || tool.terminal.is_none() || tool.session.is_none(),
            "a read of the terminal knows no command's status",
        ),
        Need::OpenCall => unless(!tool.hands_back(), "a call hands back a job, and is then over"),
        Need::EndsWithLeader => unless(
            !of_handle(|it| it.holds_descendants),
            "a job runs on, under its handle, for as long as its descendants do",
        ),
        Need::Detaching => unless(
            !of_handle(|it| it.holds_detached),
            "a detached process stays a part of its job, under the handle",
        ),
        Need::EndsWithServer => unless(
            !of_handle(|it| it.outlives_server),
            "the adapter declares that jobs outlive the server",
        ),
        Need::ClearingUp => unless(
            tool.session.is_none() || tool.closer().is_some(),
            "what a command leaves belongs to its session, which no tool closes",
        ),
        Need::NamedJob | Need::Handle if tool.disowned_handle.is_some() => {
            unless(need == Need::NamedJob, "its jobs cannot be read; see job/readable")
        }
        Need::NamedJob if !tool.fruitless_requests.is_empty() => None,
        Need::Handle | Need::NamedJob => {
            unless(tool.handle.is_some(), "the tool hands back no jobs")
        }
        Need::List => unless(of_handle(|it| it.list.is_some()), "no call lists the jobs"),
        Need::Wait => unless(of_handle(|it| it.wait.is_some()), "no tool waits for a job"),
        Need::Stop => unless(tool.can_stop(), "no tool stops a job"),
        Need::Input => unless(of_handle(|it| it.input.is_some()), "no tool writes to a job"),
        Need::Session => unless(tool.session.is_some(), "commands go into no lasting shell"),
        Need::Close => unless(tool.closer().is_some(), "no tool closes a session"),
        // These say how to launch, and rule nothing out.
        Need::NoStopInstead
        | Need::ClearingUpIfAny
        | Need::ShortTimeoutIfAny
        | Need::CapIfAny(_)
        | Need::Terminal
        | Need::ConfiguredVariable(_)
        | Need::ServerVariable(..) => None,
    }
}
