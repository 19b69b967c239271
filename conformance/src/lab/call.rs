//! What a check asks a tool to run.

use std::time::Duration;

use serde_json::{Map, Value};
use shellproof_probe::Step;

use crate::adapter::{Arguments, Form, Request};
use crate::base::words::{shell_line, text_of};

/// A script for the probe, and how to ask for it.
#[derive(Clone, Default)]
pub struct Call {
    pub(super) steps: Vec<Step>,
    /// Its `argv` holds the arguments after the script's name.
    request: Request,
    /// The text before the probe in a command line, and after it.
    around: Option<(String, String)>,
    replaces_shell: bool,
    pub(super) wants_progress: bool,
    /// A whole command, in place of the probe's own.
    pub(super) verbatim: bool,
    pub(super) fetches_all: bool,
}

impl Call {
    pub fn new(steps: impl IntoIterator<Item = Step>) -> Self {
        Self { steps: steps.into_iter().collect(), ..Self::default() }
    }

    /// A command that is not the probe.
    pub fn verbatim(argv: &[&str]) -> Self {
        Self { verbatim: true, ..Self::default() }
            .args(argv.iter().map(|word| word.to_string()).collect())
    }

    /// The same, as a line for a shell.
    pub fn line(text: &str) -> Self {
        let mut call = Self::verbatim(&[]);
        call.request.line = Some(text.into());
        call
    }

    /// Wraps the probe in a command line, where `{}` stands for it.
    pub fn within(self, line: impl AsRef<str>) -> Self {
        let (before, after) = line.as_ref().rsplit_once("{}").expect("a place for the probe");
        self.between(before, after)
    }

    /// The same, for text that may itself hold `{}`.
    pub fn between(self, before: &str, after: &str) -> Self {
        Self { around: Some((before.into(), after.into())), ..self }
    }

    pub fn args(mut self, args: Vec<String>) -> Self {
        self.request.argv = args;
        self
    }

    /// Takes what `Lab::timeout` returned.
    pub fn timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.request.timeout = timeout.into();
        self
    }

    /// Takes what `Lab::cap` returned.
    pub fn cap(mut self, cap: impl Into<Option<usize>>) -> Self {
        self.request.cap = cap.into();
        self
    }

    pub fn stdin(mut self, stdin: impl Into<String>) -> Self {
        self.request.stdin = Some(stdin.into());
        self
    }

    pub fn directory(mut self, directory: &std::path::Path) -> Self {
        self.request.directory = Some(text_of(directory));
        self
    }

    pub fn env(mut self, env: impl IntoIterator<Item = (String, String)>) -> Self {
        self.request.env.extend(env);
        self
    }

    /// Sets an argument to any value at all, or with `None` leaves it out.
    pub fn raw(mut self, field: &str, value: Option<Value>) -> Self {
        self.request.raw.push((field.into(), value));
        self
    }

    pub fn with_arguments(self, arguments: &Map<String, Value>) -> Self {
        arguments.iter().fold(self, |call, (name, value)| call.raw(name, Some(value.clone())))
    }

    /// In a shell tool, runs the probe with `exec`, so that no shell softens what it does.
    pub fn replacing_shell(self) -> Self {
        Self { replaces_shell: true, ..self }
    }

    pub fn with_progress(self) -> Self {
        Self { wants_progress: true, ..self }
    }

    /// Fetches every page of a job's output, and not only the first few megabytes.
    pub fn fetching_all(self) -> Self {
        Self { fetches_all: true, ..self }
    }

    pub(super) fn is_bare(&self) -> bool {
        !self.verbatim && self.around.is_none() && self.request.argv.is_empty()
    }

    /// The request that runs `probe` on the saved `script`.
    pub(super) fn into_request(self, tool: &Arguments, probe: String, script: String) -> Request {
        let mut request = self.request;
        if !self.verbatim {
            request.argv.splice(..0, [probe, script]);
            let exec = self.replaces_shell && tool.form == Form::Shell && !tool.no_exec;
            let around = self.around.or(exec.then(|| ("exec ".into(), String::new())));
            request.line =
                around.map(|(before, after)| before + &shell_line(&request.argv) + &after);
        }
        request
    }
}
