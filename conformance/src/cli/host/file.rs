//! Whose file it is, and which servers it holds.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::Value;
use shellproof_common::file::read_text;

use crate::base::console::complain;
use crate::base::words::{did_you_mean, text_of};

/// Some hosts keep their history in the same file.
const MAX_FILE_MIB: usize = 32;
/// Of two servers with one name, that of the later table wins. The empty one is a plugin's bare map.
const TABLES: [&str; 7] =
    ["", "/mcp", "/mcp_servers", "/mcpServers", "/servers", "/context_servers", "/mcp/servers"];
const PLUGIN_MANIFEST: &str = ".claude-plugin/plugin.json";

#[derive(Clone, Copy, PartialEq)]
pub enum Host {
    Codex,
    Opencode,
    Gemini,
    /// VS Code or Cursor.
    Editor,
    /// Claude Code, or a host that the file gives no sign of.
    Other,
}

pub struct HostFile {
    pub host: Host,
    /// Absolute.
    pub path: PathBuf,
    pub contents: Value,
}

impl HostFile {
    /// A plugin's folder stands for its manifest.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let within = [PLUGIN_MANIFEST, ".mcp.json"].map(|name| path.join(name));
        let path = within.iter().find(|it| it.is_file()).map_or(path, PathBuf::as_path);
        let contents = parse(path)?;
        let path = std::path::absolute(path)?;
        Ok(Self { host: host_of(&path, &contents), path, contents })
    }

    pub fn choose(&self, name: Option<&str>) -> anyhow::Result<(String, Value)> {
        let servers = self.servers()?;
        let names: Vec<&str> = servers.keys().map(String::as_str).collect();
        ensure!(!names.is_empty(), self.why_empty());
        let name = match (name, &names[..]) {
            (Some(name), _) | (None, &[name]) => name,
            (None, _) => bail!("several servers; choose one with --name: {}", names.join(", ")),
        };
        let entry = servers.get(name).with_context(|| {
            let nearest = did_you_mean(name, names.iter().copied());
            format!("no server {name}; there are: {}{nearest}", names.join(", "))
        })?;
        self.warn_if_overridden(name);
        Ok((name.into(), entry.clone()))
    }

    fn servers(&self) -> anyhow::Result<BTreeMap<String, Value>> {
        let mut servers = BTreeMap::new();
        if self.path.ends_with(PLUGIN_MANIFEST) {
            let root = self.plugin_root();
            let default = Some(root.join(".mcp.json")).filter(|path| path.is_file());
            let named = &self.contents["mcpServers"];
            let named = named.as_array().into_iter().flatten().chain([named]);
            let named = named.filter_map(Value::as_str).map(|path| root.join(path));
            for path in default.into_iter().chain(named) {
                servers.extend(servers_in(&parse(&path)?));
            }
        }
        servers.extend(servers_in(&self.contents));
        servers.extend(servers_in(self.of_this_project()));
        Ok(servers)
    }

    /// Claude Code keeps a project's servers under its folder, or that of its repository.
    fn of_this_project(&self) -> &Value {
        let here = env::current_dir().unwrap_or_default();
        let repository = here.ancestors().find(|folder| folder.join(".git").exists());
        let folders = repository.into_iter().chain([&*here]);
        let mut projects = folders.map(|folder| &self.contents["projects"][text_of(folder)]);
        projects.find(|project| !servers_in(project).is_empty()).unwrap_or(&Value::Null)
    }

    /// We start nothing from a file that the user did not name.
    fn warn_if_overridden(&self, name: &str) {
        let has_it = |contents: &Value| servers_in(contents).contains_key(name);
        if self.path.ends_with(".claude.json")
            && !has_it(self.of_this_project())
            && parse(".mcp.json".as_ref()).is_ok_and(|shared| has_it(&shared))
        {
            complain(&format!(
                "here Claude Code prefers the {name} of .mcp.json, which is not used"
            ));
        }
    }

    fn why_empty(&self) -> String {
        let projects = self.contents["projects"].as_object().into_iter().flatten();
        let others = projects.filter(|(_, project)| !servers_in(project).is_empty());
        match Vec::from_iter(others.map(|(folder, _)| folder.as_str())).join(", ").as_str() {
            "" => "no server under mcpServers, mcp_servers, servers, mcp or context_servers".into(),
            others => format!("no server for this folder; run shellproof in one of: {others}"),
        }
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub fn plugin_root(&self) -> &Path {
        self.path
            .ancestors()
            .nth(2)
            .filter(|_| self.path.ends_with(PLUGIN_MANIFEST))
            .unwrap_or(self.folder())
    }

    /// The project that the file belongs to. A user's own file serves the one that we run in.
    pub fn workspace(&self) -> PathBuf {
        let folder = self.folder();
        let is_the_hosts = [".vscode", ".cursor"].iter().any(|name| folder.ends_with(name));
        let project = folder.parent().filter(|_| is_the_hosts).unwrap_or(folder);
        if env::home_dir().is_some_and(|home| home == project) || folder.ends_with("User") {
            return env::current_dir().unwrap_or_default();
        }
        project.into()
    }

    /// Where the host starts a server that has no `cwd`, unless that is where we are.
    pub fn default_directory(&self) -> Option<PathBuf> {
        let workspace = (self.host == Host::Editor).then(|| self.workspace())?;
        (workspace.canonicalize().ok() != Path::new(".").canonicalize().ok()).then_some(workspace)
    }

    /// A `cwd` or an `envFile`.
    pub fn resolve(&self, path: &str) -> PathBuf {
        if self.host == Host::Editor { self.workspace().join(path) } else { path.into() }
    }
}

fn parse(path: &Path) -> anyhow::Result<Value> {
    let (file, text) = (path.display(), read_text(path, MAX_FILE_MIB)?);
    if path.extension().is_some_and(|extension| extension == "toml") {
        // The error as a whole would quote the line.
        return toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            anyhow!("{file} is not TOML: {} on line {line}", error.message())
        });
    }
    jsonc_parser::parse_to_serde_value(&text, &Default::default())
        .map_err(|error| anyhow!("{file} is not JSON: {error}"))
}

fn host_of(path: &Path, contents: &Value) -> Host {
    let is_in = |name: &str| path.parent().is_some_and(|folder| folder.ends_with(name));
    let is_opencodes = |entry: &Value| entry["type"] == "local" || entry["type"] == "remote";
    if contents["mcp_servers"].is_object() {
        Host::Codex
    } else if contents["mcp"].is_object() && servers_in(contents).values().any(is_opencodes) {
        Host::Opencode
    } else if is_in(".gemini") {
        Host::Gemini
    } else if [".vscode", ".cursor", "User"].into_iter().any(is_in) {
        Host::Editor
    } else {
        Host::Other
    }
}

fn servers_in(contents: &Value) -> BTreeMap<String, Value> {
    let is_a_server = |entry: &Value| ["command", "url"].iter().any(|key| !entry[key].is_null());
    let mut servers = BTreeMap::new();
    for table in TABLES {
        let entries = contents.pointer(table).and_then(Value::as_object).into_iter().flatten();
        // The first two hold other settings too, and a bare map holds nothing else.
        let is_bare = || entries.clone().all(|(name, it)| name == "$schema" || is_a_server(it));
        let is_meant = |(_, entry): &(&String, &Value)| match table {
            "" => is_a_server(entry) && is_bare(),
            "/mcp" => is_a_server(entry),
            _ => true,
        };
        let meant = entries.clone().filter(is_meant);
        servers.extend(meant.map(|(name, entry)| (name.clone(), entry.clone())));
    }
    servers
}
