//! The variables that each host fills in.

use std::env;
use std::path::{MAIN_SEPARATOR_STR, PathBuf};

use anyhow::Context;
use regex::{Captures, Regex};
use shellproof_common::file::read_text;

use super::file::{Host, HostFile};
use crate::base::console::complain;
use crate::base::regex;
use crate::base::words::text_of;
use crate::cli::secrets::note_host_variable;

const MAX_FILE_MIB: usize = 1;

/// `key` is the text's place in its entry.
pub fn fill_in(text: &str, key: &str, file: &HostFile) -> anyhow::Result<String> {
    match file.host {
        Host::Codex => Ok(text.into()),
        Host::Opencode => replace(text, regex!(r"\{(env|file):([^}]+)\}"), |found| {
            if &found[1] == "env" {
                return Ok(or_empty(&found[2], key));
            }
            let contents = read_text(&file.folder().join(from_home(&found[2])), MAX_FILE_MIB);
            let contents = contents.with_context(|| key.to_owned())?;
            note_host_variable(key, contents.trim());
            Ok(contents.trim().into())
        }),
        Host::Gemini => {
            replace(text, regex!(r"\$\{(\w+)(?::-([^}]*))?\}|\$(\w+)"), |found| {
                match found.get(3) {
                    None => braced(found, key, file),
                    // Unset, it stays as it is in most places, and may become empty in `env`.
                    Some(name) if key.starts_with("env.") => {
                        required(inherited(name.as_str()), found, key)
                    }
                    Some(name) => Ok(inherited(name.as_str()).unwrap_or(found[0].into())),
                }
            })
        }
        Host::Editor | Host::Other => {
            let expands_home = file.host == Host::Editor && !key.contains('.');
            let text = if expands_home { &text_of(&from_home(text)) } else { text };
            let variable = regex!(
                r"\$\{((?:(?:env|input|config|command|workspaceFolder):)??[\w.-]+|/)(?::-([^}]*))?\}"
            );
            replace(text, variable, |found| braced(found, key, file))
        }
    }
}

/// `${name}` or `${name:-default}`.
fn braced(found: &Captures, key: &str, file: &HostFile) -> anyhow::Result<String> {
    let (name, default) = (&found[1], found.get(2).map(|it| it.as_str().to_owned()));
    let value = match name.split_once(':') {
        Some(("env", name)) if file.host == Host::Editor && default.is_none() => {
            Some(or_empty(name, key))
        }
        Some(("env", name)) => inherited(name),
        Some(("input", id)) => default_of_input(id, file),
        Some(_) => None,
        None => predefined(name, file).or_else(|| inherited(name)),
    };
    required(value.or(default), found, key)
}

fn required(value: Option<String>, found: &Captures, key: &str) -> anyhow::Result<String> {
    let variable = &found[0];
    let is_the_hosts = variable.contains([':', '.']) && !variable.starts_with("${env:");
    let why =
        if is_the_hosts { "only the host knows; replace it" } else { "is not set; export it" };
    let otherwise = match key.split_once('.') {
        Some(("env" | "environment", _)) => ", or override it with --env",
        Some(_) => ", or override it with --header",
        None => "",
    };
    value.with_context(|| format!("{key} needs {variable}, which {why}{otherwise}"))
}

fn predefined(name: &str, file: &HostFile) -> Option<String> {
    let path = match name {
        "userHome" => env::home_dir()?,
        "workspaceFolder" => file.workspace(),
        "workspaceFolderBasename" => file.workspace().file_name()?.into(),
        "pathSeparator" | "/" => MAIN_SEPARATOR_STR.into(),
        "CLAUDE_PLUGIN_ROOT" => file.plugin_root().into(),
        "CLAUDE_PROJECT_DIR" => env::current_dir().ok()?,
        _ => return None,
    };
    Some(text_of(&path))
}

/// VS Code would ask, and offer this.
fn default_of_input(id: &str, file: &HostFile) -> Option<String> {
    let inputs = file.contents["inputs"].as_array().or(file.contents["mcp"]["inputs"].as_array());
    let input = inputs?.iter().find(|input| input["id"] == id)?;
    let default = input["default"].as_str()?;
    note_host_variable(if input["password"] == true { "password" } else { id }, default);
    complain(&format!("the host would ask for the input {id}; its default is used"));
    Some(default.into())
}

pub fn inherited(name: &str) -> Option<String> {
    env::var(name).ok().inspect(|value| note_host_variable(name, value))
}

fn or_empty(name: &str, key: &str) -> String {
    inherited(name).unwrap_or_else(|| {
        complain(&format!("{key} uses {name}, which is not set; as in the host, it is empty"));
        String::new()
    })
}

fn from_home(path: &str) -> PathBuf {
    let inside = path.strip_prefix("~/").or((path == "~").then_some(""));
    env::home_dir().zip(inside).map_or(path.into(), |(home, inside)| home.join(inside))
}

fn replace(
    text: &str,
    variable: &Regex,
    value_of: impl Fn(&Captures) -> anyhow::Result<String>,
) -> anyhow::Result<String> {
    let (mut filled, mut done) = (String::new(), 0);
    for found in variable.captures_iter(text) {
        filled.extend([&text[done..found.get_match().start()], &value_of(&found)?]);
        done = found.get_match().end();
    }
    Ok(filled + &text[done..])
}
