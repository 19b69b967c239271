//! The options that describe a server: into a subject, and back into a command line.

use anyhow::{Context, ensure};
use clap::ValueEnum;

use super::host;
use super::options::ServerOptions;
use super::secrets::{note_adapter, note_options};
use crate::adapter::{Adapter, Detached, Mapping};
use crate::base::secrets::redact;
use crate::base::words::{shell_line, text_of};
use crate::base::{clock, os, regex};
use crate::checks;
use crate::infer::UserChoices;
use crate::mcp::tls;
use crate::report::ServerInfo;
use crate::run::{Description, Subject};

/// The hidden subcommand that runs the bundled reference, in a process of its own.
pub const REFERENCE_SERVER: &str = "reference-server";

impl ServerOptions {
    /// See `UserChoices` for the flag.
    pub fn open(&self, defers_long_waits: bool) -> anyhow::Result<Subject> {
        note_options(self);
        match &self.from {
            Some(file) => host::fill_in(self, file)?.open_as_given(defers_long_waits),
            None => self.open_as_given(defers_long_waits),
        }
    }

    fn open_as_given(&self, defers_long_waits: bool) -> anyhow::Result<Subject> {
        ensure!(
            self.headers.is_empty() || self.url.is_some(),
            "--header needs a server at a --url"
        );
        if let Some(file) = &self.ca {
            let is_secure = |url: &String| url.to_lowercase().starts_with("https:");
            ensure!(self.url.iter().any(is_secure), "--ca needs a server at an https:// --url");
            tls::trust(file)?;
        }
        clock::set_scale(self.time_scale);
        let headers = self.headers.iter().map(|header| parse_header(header));
        let headers: Vec<_> = headers.collect::<anyhow::Result<_>>()?;
        let adapter = match &self.adapter {
            Some(name) => Adapter::load(name, &checks::ids(&checks::all()))?,
            None => Adapter::default(),
        };
        let mut adapter = match &self.kept_tools {
            Some(tools) => adapter.with_kept_tools(tools, &checks::ids(&checks::all()))?,
            None => adapter,
        };
        // Its job objects let nothing break away.
        if self.is_the_reference() && !os::IS_POSIX {
            adapter.detached = Detached::Killed;
        }
        note_adapter(&adapter);
        let mut command = self.command.clone();
        if command.is_empty() && self.url.is_none() {
            command.push(text_of(&std::env::current_exe()?));
            command.extend([REFERENCE_SERVER, "--config", "{config}"].map(String::from));
        }
        ensure!(
            !command.is_empty() || self.env.is_empty(),
            "--env needs a server to launch, after --"
        );
        let constants = self.constants.iter().cloned().collect();
        Subject::open(Description {
            command,
            env: self.env.clone(),
            url: self.url.clone(),
            headers,
            rate: self.rate,
            adapter,
            scratch_dir: self.scratch_dir.as_deref(),
            elsewhere: self.elsewhere.resolve(),
            choices: UserChoices {
                tools: &self.tools,
                constants: &constants,
                era: self.era,
                defers_long_waits,
            },
        })
    }

    /// As a report gives it.
    pub fn adapter_name(&self) -> &str {
        self.adapter.as_deref().unwrap_or("inferred")
    }

    pub fn is_the_reference(&self) -> bool {
        self.from.is_none() && self.url.is_none() && self.command.is_empty()
    }

    /// What the command line alone says of the server.
    pub fn description(&self) -> ServerInfo {
        note_options(self);
        let command = match &self.from {
            Some(file) => {
                format!("({} in {})", self.name.as_deref().unwrap_or("the server"), file.display())
            }
            None if self.is_the_reference() => "(the bundled reference)".into(),
            None => shell_line(self.command.iter().map(|word| redact(word))),
        };
        ServerInfo { command, url: self.url.as_deref().map(redact), ..ServerInfo::default() }
    }

    /// `shellproof run OPTIONS` for one tool of this server, ready to paste but for its secrets.
    /// `options` are shown as they are.
    pub fn command_line(&self, options: Vec<String>, tool: &str) -> String {
        let mut words = Vec::new();
        let mut option = |flag: &str, value: String| words.extend([format!("--{flag}"), value]);
        if tool != Mapping::NO_TOOL {
            option("tool", tool.into());
        }
        if let Some(file) = &self.from {
            option("from", text_of(file));
        }
        if let Some(name) = &self.name {
            option("name", name.clone());
        }
        if let Some(adapter) = &self.adapter {
            option("adapter", adapter.clone());
        }
        for (name, value) in &self.constants {
            option("arg", format!("{name}={value}"));
        }
        for (name, value) in &self.env {
            option("env", format!("{name}={value}"));
        }
        if let Some(url) = &self.url {
            option("url", url.clone());
        }
        for header in &self.headers {
            option("header", header.clone());
        }
        if let Some(file) = &self.ca {
            option("ca", text_of(file));
        }
        if let Some(rate) = self.rate {
            option("rate", rate.to_string());
        }
        if let Some(era) = self.era.and_then(|era| era.to_possible_value()) {
            option("era", era.get_name().into());
        }
        if let Some(folder) = &self.scratch_dir {
            option("scratch-dir", text_of(folder));
        }
        if self.time_scale != 1.0 {
            option("time-scale", self.time_scale.to_string());
        }
        words.extend(self.elsewhere.words());
        if !self.command.is_empty() {
            words.push("--".into());
            words.extend(self.command.clone());
        }
        let start = ["shellproof", "run"].map(String::from).into_iter().chain(options);
        shell_line(start.chain(words.iter().map(|word| redact(word))))
    }
}

/// The error does not show the header, which may be a bare token.
fn parse_header(header: &str) -> anyhow::Result<(String, String)> {
    let is_name = |name: &str| regex!("^[A-Za-z0-9_-]+$").is_match(name.trim());
    let pair = header.split_once([':', '=']).filter(|(name, _)| is_name(name));
    let (name, value) = pair.context("--header takes 'NAME: VALUE'")?;
    Ok((name.trim().into(), value.trim().into()))
}
