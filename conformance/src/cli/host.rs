//! `--from`: a server's launch line, as a host's JSON file gives it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::{Map, Value};
use shellproof_common::file::read_text;

use super::options::ServerOptions;
use super::secrets::{note_host_variable, note_tokens_in};
use crate::base::console::complain;
use crate::base::regex;
use crate::base::words::{did_you_mean, text_of};

/// Some hosts keep their history in the same file.
const MAX_FILE_MIB: usize = 32;
const TABLES: [&str; 4] = ["/mcpServers", "/servers", "/context_servers", "/mcp/servers"];

/// `options`, with what the file says filled in. Its own `--env` and `--header` win.
pub fn fill_in(options: &ServerOptions, path: &Path) -> anyhow::Result<ServerOptions> {
    let file = path.display();
    let text = read_text(path, MAX_FILE_MIB)?;
    let contents: Value = jsonc_parser::parse_to_serde_value(&text, &Default::default())
        .map_err(|error| anyhow!("{file} is not JSON: {error}"))?;
    let (name, entry) =
        choose(&contents, options.name.as_deref()).with_context(|| file.to_string())?;
    Entry { entry, path }.fill_in(options).with_context(|| format!("{file}: {name}"))
}

fn choose<'a>(contents: &'a Value, name: Option<&str>) -> anyhow::Result<(&'a str, &'a Value)> {
    let tables = TABLES.iter().filter_map(|table| contents.pointer(table)?.as_object());
    let servers: BTreeMap<&str, &Value> =
        tables.flatten().map(|(name, entry)| (name.as_str(), entry)).collect();
    ensure!(!servers.is_empty(), "no server under mcpServers, servers or context_servers");
    let names: Vec<&str> = servers.keys().copied().collect();
    let name = match (name, &names[..]) {
        (Some(name), _) | (None, &[name]) => name,
        (None, _) => bail!("several servers; choose one with --name: {}", names.join(", ")),
    };
    let found = servers.get_key_value(name).map(|(name, entry)| (*name, *entry));
    found.with_context(|| {
        let nearest = did_you_mean(name, names.iter().copied());
        format!("no server {name}; there are: {}{nearest}", names.join(", "))
    })
}

/// No error quotes a value, since any may be a secret.
struct Entry<'a> {
    entry: &'a Value,
    path: &'a Path,
}

impl Entry<'_> {
    fn fill_in(&self, options: &ServerOptions) -> anyhow::Result<ServerOptions> {
        // Zed has also written the launch line as an object under `command`.
        let launch = Some(&self.entry["command"]).filter(|it| it.is_object()).unwrap_or(self.entry);
        let first = |object: &Value, keys: &[&str]| {
            let key = keys.iter().find(|key| !object[**key].is_null());
            key.map(|key| self.text(&object[*key], key)).transpose()
        };
        let mut filled = options.clone();
        if let Some(program) = first(launch, &["command", "path"])? {
            if let Some(directory) = first(self.entry, &["cwd"])? {
                ensure!(Path::new(&directory).is_dir(), "cwd: {directory} is no directory");
                let enter = ["/bin/sh", "-c", r#"cd -- "$0" && exec "$@""#, &directory];
                filled.command.extend(enter.map(String::from));
            }
            filled.command.push(program);
            let args = &launch["args"];
            ensure!(args.is_null() || args.is_array(), "args must be a list");
            for arg in args.as_array().into_iter().flatten() {
                filled.command.push(self.text(arg, "args")?);
            }
            let is_given = |name: &str| options.env.iter().any(|(given, _)| given == name);
            filled.env.splice(..0, self.pairs(launch, "env", is_given)?);
            if !self.entry["envFile"].is_null() {
                complain("envFile is not read; export its variables, or give them with --env");
            }
        } else {
            let url = first(self.entry, &["url", "httpUrl", "serverUrl"])?;
            filled.url = Some(url.context("it has neither a command nor a url")?);
            let is_given = |name: &str| {
                let names = options.headers.iter().filter_map(|it| it.split([':', '=']).next());
                names.map(str::trim).any(|given| given.eq_ignore_ascii_case(name))
            };
            let headers = self.pairs(self.entry, "headers", is_given)?;
            filled.headers.extend(headers.iter().map(|(name, value)| format!("{name}: {value}")));
        }
        filled.command.iter().chain(&filled.url).for_each(|word| note_tokens_in(word));
        Ok(filled)
    }

    fn pairs(
        &self,
        object: &Value,
        key: &str,
        is_given: impl Fn(&str) -> bool,
    ) -> anyhow::Result<Vec<(String, String)>> {
        ensure!(object[key].is_null() || object[key].is_object(), "{key} must be an object");
        let pairs = object[key].as_object().into_iter().flat_map(Map::iter);
        let pair = |(name, value): (&String, &Value)| {
            let value = self.text(value, &format!("{key}.{name}"))?;
            note_host_variable(name, &value);
            Ok((name.clone(), value))
        };
        pairs.filter(|(name, value)| !value.is_null() && !is_given(name)).map(pair).collect()
    }

    /// A scalar as text, with the `${…}` that hosts fill in.
    fn text(&self, value: &Value, key: &str) -> anyhow::Result<String> {
        let text = match value {
            Value::String(text) => text,
            Value::Number(_) | Value::Bool(_) => return Ok(value.to_string()),
            _ => bail!("{key} must hold text"),
        };
        let mut filled = String::new();
        let mut done = 0;
        for found in regex!(r"\$\{((?:env:|input:)?[\w.-]+)(?::-([^}]*))?\}").captures_iter(text) {
            let name = &found[1];
            let value = self.variable(name).or(found.get(2).map(|it| it.as_str().into()));
            let value = value.with_context(|| {
                format!("{key} needs ${{{name}}}, which is not set; export it, or override the entry with --env or --header")
            })?;
            filled.extend([&text[done..found.get_match().start()], &value]);
            done = found.get_match().end();
        }
        Ok(filled + &text[done..])
    }

    fn variable(&self, name: &str) -> Option<String> {
        match name {
            "userHome" => std::env::var("HOME").ok(),
            "workspaceFolder" => {
                let file = std::path::absolute(self.path).ok()?;
                let folder = file.parent()?;
                let is_the_hosts = [".vscode", ".cursor"].iter().any(|it| folder.ends_with(it));
                Some(text_of(if is_the_hosts { folder.parent()? } else { folder }))
            }
            _ => {
                let value = std::env::var(name.strip_prefix("env:").unwrap_or(name)).ok()?;
                note_host_variable(name, &value);
                Some(value)
            }
        }
    }
}
