//! Decides from each check's needs, before any server is launched, whether and how it runs.

use std::path::Path;

use crate::adapter::policy::Readiness;
use crate::adapter::{Detached, Form, Handle, Mapping};
use crate::base::os::IS_POSIX;
use crate::checks::{Check, Tag};
use crate::contract::{Basis, Level, Need, SkipKind, Stop, Verdict};
use crate::lab::{Control, NO_ROOT, NO_TIMEOUT, Part, Route, cap_near};
use crate::mcp::Era;
use crate::server::Target;

/// One check on one tool, in one era, by one route; or a part of that.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    /// Its row's place in the report.
    index: usize,
    pub check: &'a Check,
    pub tool: &'a Mapping,
    pub is_in_second_era: bool,
    pub route: Route,
    pub part: Part,
}

#[derive(Default)]
pub struct Plan<'a> {
    pub together: Vec<Task<'a>>,
    pub alone: Vec<Task<'a>>,
    pub skipped: Vec<(Task<'a>, Stop)>,
}

impl<'a> Plan<'a> {
    /// With `splits`, a check that has parts becomes a task for each.
    pub fn new(rows: Vec<Task<'a>>, target: &Target, slow: bool, splits: bool) -> Self {
        let mut plan = Self::default();
        for task @ Task { check, tool, .. } in rows {
            let parts = move || Part::all(if splits { check.parts() } else { 1 });
            let in_parts = |&route| parts().map(move |part| Task { route, part, ..task });
            let by_each_route = task.routes().iter().flat_map(in_parts);
            if check.has(Tag::Slow) && !slow {
                let reason = "runs only with --slow".into();
                plan.skipped.push((task, Stop::Skip(SkipKind::LeftOut, reason)));
            } else if !tool.runs_commands()
                && !check.needs.contains(&Need::Config)
                && !check.has(Tag::EvenWithoutATool)
            {
                plan.skipped.push((task, Stop::Skip(SkipKind::Need, NO_TOOL.into())));
            } else if let Some(why) = check.needs.iter().find_map(|it| why_not(*it, target, &task))
            {
                plan.skipped.push((task, why));
            } else if check.has(Tag::Alone) {
                plan.alone.extend(by_each_route);
            } else {
                plan.together.extend(by_each_route);
            }
        }
        // The first era's verdict, or its reason to skip, speaks for such a row.
        plan.skipped.retain(|(task, _)| !task.is_in_second_era);
        plan
    }
}

impl<'a> Task<'a> {
    /// One for each line of a report.
    pub fn all(checks: &'a [Check], tools: &'a [Mapping]) -> impl Iterator<Item = Self> {
        let pairs = checks.iter().flat_map(|check| tools.iter().map(move |tool| (check, tool)));
        pairs.enumerate().map(|(index, (check, tool))| Self {
            index,
            check,
            tool,
            is_in_second_era: false,
            route: Route::Direct,
            part: Part::default(),
        })
    }

    /// The same on that era's listing of its tool, if the row is judged there too.
    pub fn in_second_era(self, tools: &'a [Mapping]) -> Option<Self> {
        let tool = tools.iter().find(|tool| tool.name == self.tool.name)?;
        self.check.is_judged_in_both_eras().then_some(Self { tool, is_in_second_era: true, ..self })
    }

    pub fn era(&self, target: &Target) -> Era {
        if self.is_in_second_era { Era::Modern } else { target.era }
    }

    pub fn order(&self) -> (usize, bool, bool, usize) {
        (self.index, self.is_in_second_era, self.route == Route::Handle, self.part.index)
    }

    pub fn breach(&self) -> Verdict {
        let is_binding =
            self.check.level == Level::Must || self.tool.promises.contains(&self.check.id);
        if is_binding { Verdict::Fail } else { Verdict::Warn }
    }

    fn routes(&self) -> &'static [Route] {
        let Some(handle) = &self.tool.handle else { return &[Route::Direct] };
        let needs = |need| self.check.needs.contains(&need);
        let ends_by_a_stop =
            handle.holds_descendants && (needs(Need::ClearingUp) || needs(Need::ClearingUpIfAny));
        if handle.patiently.is_none() || needs(Need::Handle) || ends_by_a_stop {
            &[Route::Handle]
        } else if handle.after_seconds > 0
            || !(self.tool.tells_end() && self.tool.tells_status())
            || self.check.has(Tag::OneReply)
            || (handle.untimed && (needs(Need::ShortTimeout) || needs(Need::Timeout)))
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
    "the tool has no timeout that ends a command; a stop tool ends its jobs instead";

pub fn why_not(need: Need, target: &Target, task: &Task) -> Option<Stop> {
    let tool = task.tool;
    if need == Need::Handle && tool.has_broken_handles() {
        return Some(Basis::Fact.blocked(&["job/readable"], "its jobs cannot be read"));
    }
    let restriction = || Some(Stop::Skip(SkipKind::Restriction, restriction(need, tool)?.into()));
    why_unmet(need, target, task).map(|why| Stop::Skip(SkipKind::Need, why)).or_else(restriction)
}

/// What a tool's jobs are declared, or were seen, to do by design.
fn restriction(need: Need, tool: &Mapping) -> Option<&'static str> {
    let handle = tool.handle.as_ref()?;
    Some(match need {
        Need::EndsWithLeader if handle.holds_descendants => {
            "a job counts as running for as long as any of its descendants runs"
        }
        Need::Detaching if handle.holds_detached => {
            "a detached process still counts as a part of its job"
        }
        Need::EndsWithServer if handle.outlives_server => {
            "the adapter declares that jobs outlive the server"
        }
        Need::TimedJobs if handle.untimed => "the timeout is declared not to apply to a job",
        _ => return None,
    })
}

fn why_unmet(need: Need, target: &Target, task: &Task) -> Option<String> {
    let tool = task.tool;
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
        Need::Folder | Need::Directory | Need::Root | Need::Config
            if target.far_probe.is_some() =>
        {
            Some("with --probe or --deliver, commands do not share the harness's folder".into())
        }
        Need::Folder => None,
        Need::Posix => unless(IS_POSIX, "needs POSIX"),
        Need::Shell if !IS_POSIX => Some("needs POSIX, since its commands are for sh".into()),
        Need::Detaching if !IS_POSIX && target.adapter.detached != Detached::Killed => {
            Some("needs POSIX, unless an adapter declares `detached: killed`".into())
        }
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
            target.url.is_none() || task.era(target) != Era::Modern,
            "a call is cancelled by disconnecting, so no reply could follow",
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
            .or_else(|| why_unmet(Need::Setting("before.healthcheck"), target, task)),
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
        Need::Status | Need::JobStatus => {
            unless(tool.tells_status(), "a read of the terminal gives no exit status")
        }
        Need::OpenCall => {
            unless(!tool.hands_back(), "a call returns a job at once, so no call stays open")
        }
        Need::ClearingUp => unless(
            tool.session.is_none() || tool.closer().is_some(),
            "leftover processes belong to the session, and no tool closes it",
        ),
        Need::NamedJob if tool.has_broken_handles() || !tool.fruitless_requests.is_empty() => None,
        Need::Handle | Need::NamedJob => {
            unless(tool.handle.is_some(), "the tool hands back no jobs")
        }
        Need::List => unless(of_handle(|it| it.list.is_some()), "no call lists the jobs"),
        Need::Wait => unless(of_handle(|it| it.wait.is_some()), "no tool waits for a job"),
        Need::Stop => unless(tool.can_stop(), "no tool stops a job"),
        Need::Input => unless(of_handle(|it| it.input.is_some()), "no tool writes to a job"),
        Need::Session => unless(tool.session.is_some(), "commands do not share a lasting shell"),
        Need::Close => unless(tool.closer().is_some(), "no tool closes a session"),
        // Only a restriction stands in the way of these.
        Need::EndsWithLeader | Need::Detaching | Need::EndsWithServer | Need::TimedJobs => None,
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
