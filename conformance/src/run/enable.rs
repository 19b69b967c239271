//! What an author can do to have a skipped row judged.

use super::plan::{Task, why_not};
use crate::adapter::Mapping;
use crate::checks::Tag;
use crate::contract::{Need, SkipKind};
use crate::lab::OUT_OF_TIME;
use crate::report::Judgement;
use crate::server::Target;

const SLOW: &str = "Add --slow.";
const POLICY: &str = "Loosen the server's policy for this run, so that it takes the row's command.";
const TIMEOUT: &str = "Give the tool a timeout argument, or pass {timeout} to the server.";
const CAP: &str = "Give the tool a cap argument, or pass {max_output_bytes} to the server.";
const ROOT: &str = "If the server confines commands to a folder, pass it {dir} as that folder.";
const LAUNCH: &str = "Give the server's command line after --, so that shellproof starts it.";
const CONFIG: &str = "If the server supervises services, pass it {config} as its config file.";
const JOBS: &str = "If the tool can hand back a job, describe its `handle` in an adapter.";
const SESSION: &str = "If commands share a lasting shell, describe its `session` in an adapter.";

/// Every step that it takes. `None` unless the row was skipped, and steps are enough.
pub fn sentence(row: &Judgement, task: &Task, target: &Target, slow: bool) -> Option<String> {
    let unmet = task.check.needs.iter().filter(|need| why_not(**need, target, task).is_some());
    let unmet = Vec::from_iter(unmet.map(|need| step_to_meet(*need, target, task.tool)));
    let is_out_of_time = row.reason.as_ref().is_some_and(|it| it.starts_with(OUT_OF_TIME));
    let lacks_slow = (task.check.has(Tag::Slow) || is_out_of_time) && !slow;
    let all: Vec<&str> = match row.skip_kind? {
        SkipKind::Blocked => return Some(format!("Fix {}.", row.blocked_by.as_ref()?)),
        SkipKind::Restriction if unmet.is_empty() => vec![POLICY],
        _ if !task.tool.runs_commands() && !task.check.needs.contains(&Need::Config) => {
            return None;
        }
        _ => unmet.into_iter().chain(lacks_slow.then_some(Some(SLOW))).collect::<Option<_>>()?,
    };
    let is_first = |(index, step): &(usize, &&str)| !all[..*index].contains(step);
    let steps = Vec::from_iter(all.iter().enumerate().filter(is_first).map(|(_, step)| *step));
    (!steps.is_empty()).then(|| steps.join(" "))
}

/// `None` where the need is unmet by the design of the tool or of its transport.
fn step_to_meet(need: Need, target: &Target, tool: &Mapping) -> Option<&'static str> {
    use Need::*;
    let has_jobs = tool.handle.is_some();
    Some(match need {
        Stdin => "Give the tool a stdin argument, or name it as `arguments.stdin` in an adapter.",
        Env => "Give the tool an env argument, or name it as `arguments.env` in an adapter.",
        Directory => {
            "Give the tool a directory argument, or name it as `arguments.directory` in an adapter."
        }
        OutputSchema => "Declare an `outputSchema` for the tool.",
        TimeoutArgument => "Give the tool a timeout argument.",
        Timeout | ShortTimeout | NoStopInstead => TIMEOUT,
        KnownCap | ExactCap(_) => CAP,
        Root | SymlinkedRoot => ROOT,
        OwnServer => LAUNCH,
        Gate if !tool.runs_commands() => return None,
        Config | Setting(_) | Gate if !target.mentions("config") => CONFIG,
        Gate if target.adapter.supervisor.healthcheck.readiness.is_empty() => return None,
        Config | Setting(_) | Gate => "Add the row's setting to the adapter's `config` template.",
        HttpReadiness => {
            "If healthchecks can use HTTP, add http to `supervisor.healthcheck.readiness` in an \
             adapter."
        }
        Handle | NamedJob | List | Wait | Stop | Input if !has_jobs => JOBS,
        List => "If a call lists the jobs, give it as `handle.list` in an adapter.",
        Wait => "If a call waits for a job, give it as `handle.wait` in an adapter.",
        Stop => "If a call stops a job, give it as `handle.stop` in an adapter.",
        Input => "If a call writes to a job, give it as `handle.input` in an adapter.",
        Session | Close if tool.session.is_none() => SESSION,
        Close | ClearingUp => {
            "If a call closes a session, give it as `session.close` in an adapter."
        }
        _ => return None,
    })
}
