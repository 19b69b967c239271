//! A tool with nothing left to infer, and what follows from its traits.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::{
    Arguments, Handle, Limits, Operation, ResultMap, Rule, Session, SetupCall, Terminal, Tool,
    mentions,
};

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
    pub handle: Option<Handle>,
    /// In place of `handle`: one that the server gave, and then called unknown.
    pub disowned_handle: Option<Handle>,
    /// Arguments that seem to ask for a job, and brought none.
    pub fruitless_requests: Vec<Map<String, Value>>,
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

    /// Whether a call that asks for nothing else may be answered with a handle.
    pub fn hands_back(&self) -> bool {
        self.handle.as_ref().is_some_and(|handle| !handle.on_request)
    }

    /// Whether reads can be joined in the middle of a line.
    pub fn joins_anywhere(&self) -> bool {
        self.handle.as_ref().is_some_and(|handle| {
            handle.reads == Rule::Everything || self.result_of(&handle.read).stdout.is_some()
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

    /// The other tools that its commands take.
    pub fn companions(&self) -> impl Iterator<Item = &str> {
        let operations = self.handle.iter().flat_map(Handle::operations).chain(self.closer());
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
            handle: mapping.handle,
            session: mapping.session,
            terminal: mapping.terminal,
            limits: mapping.limits,
            promises: mapping.promises,
            annotations: mapping.annotations,
        }
    }
}
