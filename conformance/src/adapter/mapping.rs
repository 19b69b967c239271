//! A tool with nothing left to infer, and what follows from its traits.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value};
use shellproof_probe::Stream;

use super::{
    Arguments, Handle, Limits, Operation, ResultMap, Rule, Session, SetupCall, Source, Terminal,
    Tool, mentions, rename_id,
};

/// What a server was seen to refuse by policy, while it ran the bare probe.
#[derive(Clone, Copy, Default)]
pub struct Screens {
    /// Other programs, a shell's syntax, or arguments that look like it.
    pub commands: bool,
    pub variables: bool,
}

#[derive(Clone, Default)]
pub struct Mapping {
    pub name: String,
    /// Its entry in `tools/list`.
    pub listing: Value,
    /// All of `tools/list`.
    pub siblings: Arc<[Value]>,
    pub arguments: Arguments,
    pub constants: Map<String, Value>,
    pub result: ResultMap,
    pub setup: Vec<SetupCall>,
    pub teardown: Option<Operation>,
    pub handle: Option<Handle>,
    /// A tool that takes a job's id and was not understood, so that it may be the stop.
    pub untried_tool: Option<String>,
    /// In place of `handle`: one that the server gave, and then called unknown.
    pub disowned_handle: Option<Handle>,
    /// In place of `handle`: the arguments that brought two running jobs one id, and its place.
    pub shared_handle: Option<(Map<String, Value>, Source)>,
    /// Arguments that seem to ask for a job, and brought none.
    pub fruitless_requests: Vec<Map<String, Value>>,
    /// Inference has left it to the run to see whether a plain call is handed back after a while.
    pub may_hand_back_late: bool,
    pub screens: Screens,
    pub session: Option<Session>,
    pub terminal: Option<Terminal>,
    pub limits: Limits,
    pub promises: Vec<String>,
    pub annotations: BTreeMap<String, bool>,
}

impl Mapping {
    pub const NO_TOOL: &str = "(none)";

    /// Stands in for the tool of a supervisor that has none.
    pub fn without_a_tool() -> Self {
        Self { name: Self::NO_TOOL.into(), ..Self::default() }
    }

    /// Whether `Tool` holds all that was inferred.
    pub fn fits_an_adapter(&self) -> bool {
        self.runs_commands()
            && self.untried_tool.is_none()
            && !self.has_broken_handles()
            && self.fruitless_requests.is_empty()
    }

    pub fn has_broken_handles(&self) -> bool {
        self.disowned_handle.is_some() || self.shared_handle.is_some()
    }

    pub fn runs_commands(&self) -> bool {
        !self.arguments.command.is_empty()
    }

    pub fn result_of<'a>(&'a self, operation: &'a Operation) -> &'a ResultMap {
        operation.result.as_ref().unwrap_or(&self.result)
    }

    /// Whether anything says when a command has ended. A bare terminal does not.
    pub fn tells_end(&self) -> bool {
        self.handle.as_ref().is_none_or(|handle| {
            self.result_of(handle.status.as_ref().unwrap_or(&handle.read)).tells_state()
        })
    }

    /// Whether anything is meant to say how a command has ended. A terminal that is typed into and
    /// read may know when its shell is idle, and no more.
    pub fn tells_status(&self) -> bool {
        let is_typed_into =
            self.terminal.is_some() && (self.session.is_some() || !self.tells_end());
        let Some(handle) = self.handle.as_ref().filter(|_| is_typed_into) else { return true };
        let mut replies = [&handle.read].into_iter().chain(&handle.status);
        self.tells_end() && replies.any(|it| !self.result_of(it).exit_code.is_empty())
    }

    /// Whether a call that asks for nothing else may be answered with a handle.
    pub fn hands_back(&self) -> bool {
        self.handle.as_ref().is_some_and(|handle| !handle.on_request)
    }

    /// Whether reads of `stream` can be joined in the middle of a line.
    pub fn joins_anywhere(&self, stream: Stream) -> bool {
        self.handle.as_ref().is_some_and(|handle| {
            let ResultMap { stdout, stderr, .. } = self.result_of(&handle.read);
            handle.reads == Rule::Everything || [stdout, stderr][stream as usize].is_some()
        })
    }

    pub fn shows_a_screen(&self) -> bool {
        self.terminal == Some(Terminal::Screen)
    }

    pub fn closer(&self) -> Option<&Operation> {
        self.session.as_ref()?.close.as_ref()
    }

    pub fn can_stop(&self) -> bool {
        self.handle.as_ref().is_some_and(|it| !it.stop.is_empty() || self.closer().is_some())
    }

    /// Whether all commands go into the same shell.
    pub fn has_one_session(&self) -> bool {
        self.session.as_ref().is_some_and(|session| {
            session.open.iter().all(|call| call.save.is_empty())
                && !mentions(&self.constants, "session")
        })
    }

    /// In its constants, and in the calls that open and close a session.
    pub fn rename_id(&mut self, old: &str, new: &str) {
        rename_id(&mut self.constants, old, new);
        let Some(Session { open, close }) = &mut self.session else { return };
        close.iter_mut().for_each(|call| rename_id(&mut call.arguments, old, new));
        for call in open {
            rename_id(&mut call.arguments, old, new);
            let source = call.save.remove(old);
            call.save.extend(source.map(|source| (new.to_owned(), source)));
        }
    }

    /// The other tools that its commands take.
    pub fn companions(&self) -> impl Iterator<Item = &str> {
        let operations = self
            .handle
            .iter()
            .flat_map(Handle::operations)
            .chain(self.closer())
            .chain(&self.teardown);
        let calls = self.setup.iter().chain(self.session.iter().flat_map(|it| &it.open));
        let names = operations.map(|it| &*it.tool).chain(calls.map(|it| &*it.tool));
        names.filter(|name| !name.is_empty())
    }
}

impl From<&Mapping> for Tool {
    fn from(mapping: &Mapping) -> Self {
        let mapping = mapping.clone();
        Self {
            name: mapping.name,
            arguments: Some(mapping.arguments),
            constants: mapping.constants,
            result: Some(mapping.result),
            setup: mapping.setup,
            teardown: mapping.teardown,
            handle: mapping.handle,
            session: mapping.session,
            terminal: mapping.terminal,
            limits: mapping.limits,
            promises: mapping.promises,
            annotations: mapping.annotations,
        }
    }
}
