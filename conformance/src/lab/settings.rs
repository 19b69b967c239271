//! Meets a check's needs. Only a method named `switch_` may cost the running server.

use std::ffi::OsStr;
use std::time::Duration;

use serde_json::json;

use super::{Lab, Route};
use crate::adapter::Mapping;
use crate::base::os::{IS_POSIX, symlink};
use crate::base::regex;
use crate::base::words::text_of;
use crate::contract::{Checked, Need, timing, undecided, unmet};
use crate::mcp::Era;
use crate::server::{StdioKind, Target};

pub const NO_TIMEOUT: &str =
    "no way to set a timeout: no such argument, and no {timeout} or {config} at launch";

/// Where a timeout or a cap can be set.
#[derive(Clone, Copy, PartialEq)]
pub enum Control {
    PerCall,
    AtLaunch,
    Nowhere,
}

impl Control {
    pub fn of_timeout(target: &Target, tool: &Mapping) -> Self {
        Self::of(&tool.arguments.timeout, target, "timeout")
    }

    pub fn of_cap(target: &Target, tool: &Mapping) -> Self {
        Self::of(&tool.arguments.cap, target, "max_output_bytes")
    }

    fn of(argument: &Option<String>, target: &Target, placeholder: &str) -> Self {
        if argument.is_some() {
            Self::PerCall
        } else if target.can_set(placeholder) {
            Self::AtLaunch
        } else {
            Self::Nowhere
        }
    }
}

/// The cap that is in force when `wanted` is asked for, if any is known.
pub fn cap_near(wanted: usize, target: &Target, tool: &Mapping) -> Option<usize> {
    let limits = &tool.limits;
    if Control::of_cap(target, tool) == Control::Nowhere {
        return limits.default_cap.or(limits.observed_cap);
    }
    Some(wanted.min(limits.max_cap.unwrap_or(usize::MAX)).max(limits.min_cap.unwrap_or(1)))
}

impl Lab<'_> {
    pub(super) fn meet(&mut self, need: Need) -> Checked {
        match need {
            Need::ShortTimeout | Need::ShortTimeoutIfAny => {
                self.timeout = self.switch_timeout(timing::short_timeout()).ok();
            }
            Need::CapIfAny(bytes) | Need::ExactCap(bytes) => self.cap = self.switch_cap(bytes),
            Need::OwnServer | Need::Config => self.owns_server = true,
            Need::ClearingUp | Need::ClearingUpIfAny => self.clears_up = true,
            Need::Session => self.keep_to_one_session(true),
            Need::Terminal => self.switch_stdio(StdioKind::Terminal),
            Need::SymlinkedRoot => {
                let alias = self.folder().outer.join("alias");
                match symlink(&self.folder().dir, &alias) {
                    Err(error) if !IS_POSIX => {
                        return unmet(format!("no link can be made: {error}"));
                    }
                    made => made?,
                }
                self.launcher.change_settings(|it| it.dir = Some(text_of(&alias)));
            }
            Need::ConfiguredVariable(name) if self.target().can_set("env") => {
                let variables = json!({name: "by the config"});
                self.launcher.change_settings(|it| it.configured_env = Some(variables));
            }
            Need::ConfiguredVariable(name) => self.meet(Need::ServerVariable(name, "at launch"))?,
            Need::ServerVariable(name, value) => {
                self.switch_server_variable(name.as_ref(), value.as_ref());
            }
            // The tool has these or lacks them, however it is launched.
            Need::ArgumentList
            | Need::Posix
            | Need::Shell
            | Need::Stdin
            | Need::Env
            | Need::Directory
            | Need::OutputSchema
            | Need::TimeoutArgument
            | Need::OptionalTimeout
            | Need::Timeout
            | Need::KnownCap
            | Need::Setting(_)
            | Need::Gate
            | Need::HttpReadiness
            | Need::Root
            | Need::Folder
            | Need::Stdio
            | Need::Http
            | Need::CancelNotification
            | Need::NoStopInstead
            | Need::NoTerminal
            | Need::ClosedStdin
            | Need::NoScreen
            | Need::Status
            | Need::JobStatus
            | Need::OpenCall
            | Need::EndsWithLeader
            | Need::EndsWithServer
            | Need::Detaching
            | Need::TimedJobs
            | Need::Handle
            | Need::NamedJob
            | Need::List
            | Need::Wait
            | Need::Stop
            | Need::Input
            | Need::Close => {}
        }
        Ok(())
    }

    pub fn timeout_control(&self) -> Control {
        Control::of_timeout(self.target(), self.tool())
    }

    pub fn cap_control(&self) -> Control {
        Control::of_cap(self.target(), self.tool())
    }

    /// Whether the cap in force was promised, and not only measured.
    pub fn declares_its_cap(&self) -> bool {
        self.cap_control() != Control::Nowhere || self.tool().limits.default_cap.is_some()
    }

    /// Whether the argument or the setting that takes the cap says that it counts bytes.
    pub fn declares_a_cap_in_bytes(&self) -> bool {
        const PLACEHOLDER: &str = "{max_output_bytes}";
        let (tool, target) = (self.tool(), self.target());
        let said = if let Some(name) = &tool.arguments.cap {
            format!("{name} {}", tool.schema()["properties"][name]["description"])
        } else if target.mentions("max_output_bytes") {
            let variables = target.env.iter().map(|(name, value)| format!("{name}={value}"));
            let options = target.command.windows(2).map(|pair| pair.join(" "));
            let carrier = variables.chain(options).find(|it| it.contains(PLACEHOLDER));
            carrier.unwrap_or_default().replace(PLACEHOLDER, "")
        } else {
            return self.declares_its_cap();
        };
        // The name comes first, and outweighs the description.
        let unit = regex!("(?i)byte|char").find(&said);
        unit.is_some_and(|it| it.as_str().eq_ignore_ascii_case("byte"))
    }

    /// The timeout that the check's needs arranged, which its calls should ask for.
    pub fn timeout(&self) -> Checked<Duration> {
        self.timeout.ok_or_else(|| undecided("no timeout was arranged for this check"))
    }

    /// The cap that the check's needs arranged, or else the one that is known to be in force.
    pub fn cap(&self) -> Option<usize> {
        self.cap
    }

    /// Changes to a timeout of about `wanted`, and returns the one that calls should ask for.
    pub fn switch_timeout(&mut self, wanted: Duration) -> Checked<Duration> {
        let timeout = self.tool().nearest_timeout(wanted);
        match self.timeout_control() {
            Control::PerCall => {}
            Control::AtLaunch => self.launcher.change_settings(|it| it.timeout = Some(timeout)),
            Control::Nowhere => return unmet(NO_TIMEOUT),
        }
        self.timeout = Some(timeout);
        Ok(timeout)
    }

    /// Changes to a cap of about `wanted` if one can be set, and returns the cap in force.
    pub fn switch_cap(&mut self, wanted: usize) -> Option<usize> {
        let cap = cap_near(wanted, self.target(), self.tool());
        if self.cap_control() == Control::AtLaunch {
            self.launcher.change_settings(|it| it.cap = cap);
        }
        self.cap = cap;
        cap
    }

    /// Launches with a cap of about `wanted`, if the launch takes one.
    pub fn switch_launch_cap(&mut self, wanted: usize) -> Option<usize> {
        let can_set = self.target().can_set("max_output_bytes");
        let cap = cap_near(wanted, self.target(), self.tool()).filter(|_| can_set)?;
        self.launcher.change_settings(|it| it.cap = Some(cap));
        Some(cap)
    }

    /// While it is on, commands go into the same session, whatever happened in it.
    pub fn keep_to_one_session(&self, on: bool) {
        self.driver.sessions.keep_to_one(on);
    }

    pub fn switch_server_variable(&mut self, name: &OsStr, value: &OsStr) {
        self.launcher.change_settings(|it| it.server_env.push((name.into(), value.into())));
    }

    pub fn reads_by_handle(&self) -> bool {
        self.route == Route::Handle
    }

    pub fn switch_route(&mut self, route: Route) {
        self.route = route;
    }

    pub fn switch_era(&mut self, era: Era) {
        self.launcher.change_settings(|it| it.era = Some(era));
    }

    pub fn switch_to_sockets(&mut self) {
        self.switch_stdio(StdioKind::Sockets);
    }

    /// Returns the descriptor's number.
    pub fn switch_to_a_stray_descriptor(&mut self) -> i32 {
        self.switch_stdio(StdioKind::Stray);
        shellproof_probe::reaper::STRAY
    }

    fn switch_stdio(&mut self, kind: StdioKind) {
        self.launcher.change_settings(|it| it.stdio = kind);
    }
}
