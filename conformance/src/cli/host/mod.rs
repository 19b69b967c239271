//! `--from`: a server's launch line, as a host's file gives it.
//!
//! `file` finds the entry and whose file it is, and `variables` fills in what that host would.
//! No error quotes a value, since any may be a secret.

mod env_file;
mod file;
mod variables;

use std::path::Path;

use anyhow::{Context, bail, ensure};
use serde_json::{Map, Value};

use self::file::{Host, HostFile};
use super::options::ServerOptions;
use super::secrets::{note_host_variable, note_options};
use crate::base::console::complain;
use crate::base::words::text_of;

type Pairs = Vec<(String, String)>;

/// `options`, with what the file says filled in. Its own `--env` and `--header` win.
pub fn fill_in(options: &ServerOptions, path: &Path) -> anyhow::Result<ServerOptions> {
    let file = HostFile::read(path)?;
    let shown = path.display();
    let (name, entry) = file.choose(options.name.as_deref()).with_context(|| shown.to_string())?;
    let filled = Entry { entry: &entry, file: &file }.fill_in(options.clone());
    filled.inspect(note_options).with_context(|| format!("{shown}: {name}"))
}

struct Entry<'a> {
    entry: &'a Value,
    file: &'a HostFile,
}

impl Entry<'_> {
    fn fill_in(&self, mut options: ServerOptions) -> anyhow::Result<ServerOptions> {
        // Zed has also written the launch line as an object under `command`.
        let launch = Some(&self.entry["command"]).filter(|it| it.is_object()).unwrap_or(self.entry);
        if let Some(words) = self.command_line(launch)? {
            options.command = words;
            let is_given = |name: &str| options.env.iter().any(|(given, _)| given == name);
            let variables = self.environment(launch, &is_given)?;
            options.env.splice(..0, variables);
        } else {
            let url = self.first(self.entry, &["httpUrl", "url", "serverUrl"])?;
            options.url = Some(url.context("it has neither a command nor a url")?);
            let is_given = |name: &str| {
                let names = options.headers.iter().filter_map(|it| it.split([':', '=']).next());
                names.map(str::trim).any(|given| given.eq_ignore_ascii_case(name))
            };
            let headers = self.headers(&is_given)?;
            options.headers.extend(headers.iter().map(|(name, value)| format!("{name}: {value}")));
        }
        Ok(options)
    }

    fn command_line(&self, launch: &Value) -> anyhow::Result<Option<Vec<String>>> {
        let mut words = match &launch["command"] {
            Value::Array(_) => self.list(launch, "command")?,
            _ => Vec::from_iter(self.first(launch, &["command", "path"])?),
        };
        if words.is_empty() {
            return Ok(None);
        }
        words.extend(self.list(launch, "args")?);
        let given = self.first(self.entry, &["cwd"])?.map(|it| self.file.resolve(&it));
        if let Some(directory) = given.or_else(|| self.file.default_directory()) {
            ensure!(directory.is_dir(), "cwd: {} is no directory", directory.display());
            ensure!(
                crate::base::os::IS_POSIX,
                "cwd: needs POSIX; start shellproof in that directory, with the command after --"
            );
            let enter = ["/bin/sh", "-c", r#"cd -- "$0" && exec "$@""#, &text_of(&directory)];
            words.splice(..0, enter.map(String::from));
        }
        Ok(Some(words))
    }

    /// Of two with one name, the later wins.
    fn environment(
        &self,
        launch: &Value,
        is_given: &dyn Fn(&str) -> bool,
    ) -> anyhow::Result<Pairs> {
        // The server inherits these in any case, but Codex names them because they are secrets.
        for name in self.entry["env_vars"].as_array().into_iter().flatten() {
            name.as_str().or(name["name"].as_str()).and_then(variables::inherited);
        }
        let mut variables = Pairs::new();
        if let Some(path) = self.first(self.entry, &["envFile"])? {
            variables = env_file::read(&self.file.resolve(&path)).context("envFile")?;
            variables.retain(|(name, _)| !is_given(name));
            variables.iter().for_each(|(name, value)| note_host_variable(name, value));
        }
        variables.extend(self.pairs(launch, "env", is_given)?);
        variables.extend(self.pairs(launch, "environment", is_given)?);
        Ok(variables)
    }

    fn headers(&self, is_given: &dyn Fn(&str) -> bool) -> anyhow::Result<Pairs> {
        if !self.entry["headersHelper"].is_null() {
            complain("headersHelper is not run; give its headers with --header");
        }
        let key = if self.file.host == Host::Codex { "http_headers" } else { "headers" };
        let mut headers = self.pairs(self.entry, key, is_given)?;
        let mut set = |name: &str, value: String| {
            headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
            headers.push((name.into(), value));
        };
        for (name, variable) in self.entry["env_http_headers"].as_object().into_iter().flatten() {
            let value = variable.as_str().and_then(variables::inherited);
            if let Some(value) = value.filter(|it| !it.trim().is_empty() && !is_given(name)) {
                set(name, value);
            }
        }
        let variable = self.entry["bearer_token_env_var"].as_str();
        if let Some(variable) = variable.filter(|_| !is_given("Authorization")) {
            let token = variables::inherited(variable).context(
                "the variable that bearer_token_env_var names is not set; export it, or give \
                 --header 'Authorization: ...'",
            )?;
            set("Authorization", format!("Bearer {token}"));
        }
        Ok(headers)
    }

    fn first(&self, object: &Value, keys: &[&str]) -> anyhow::Result<Option<String>> {
        let key = keys.iter().find(|key| !object[**key].is_null());
        key.map(|key| self.text(&object[*key], key)).transpose()
    }

    fn list(&self, object: &Value, key: &str) -> anyhow::Result<Vec<String>> {
        ensure!(object[key].is_null() || object[key].is_array(), "{key} must be a list");
        object[key].as_array().into_iter().flatten().map(|word| self.text(word, key)).collect()
    }

    fn pairs(
        &self,
        object: &Value,
        key: &str,
        is_given: &dyn Fn(&str) -> bool,
    ) -> anyhow::Result<Pairs> {
        ensure!(object[key].is_null() || object[key].is_object(), "{key} must be an object");
        let pairs = object[key].as_object().into_iter().flat_map(Map::iter);
        let pair = |(name, value): (&String, &Value)| {
            let value = self.text(value, &format!("{key}.{name}"))?;
            note_host_variable(name, &value);
            Ok((name.clone(), value))
        };
        pairs.filter(|(name, value)| !value.is_null() && !is_given(name)).map(pair).collect()
    }

    fn text(&self, value: &Value, key: &str) -> anyhow::Result<String> {
        match value {
            Value::String(text) => variables::fill_in(text, key, self.file),
            Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
            _ => bail!("{key} must hold text"),
        }
    }
}
