//! Finds the secrets in whatever the user gives, so that nothing shows them.
//!
//! A value is one if its name says so, if it stands where credentials do, or if it looks like one.
//! Any value may hold more values: as JSON, as a URL, or as words for a shell.

use std::path::Path;

use base64::prelude::*;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::options::ServerOptions;
use crate::adapter::{Adapter, leaves, plain};
use crate::base::regex;
use crate::base::secrets::{is_credential, keep_secret, suspect};

/// Values inside values, as in a URL in JSON in a line for `sh -c`.
const DEEPEST: usize = 4;

pub fn note_options(server: &ServerOptions) {
    let mut search = Search::default();
    search.options(server);
    // A server inherits these, and may echo them.
    let inherited = std::env::vars_os().filter_map(|(name, value)| {
        name.into_string().ok().zip(value.into_string().ok()).filter(|(_, value)| value.len() >= 8)
    });
    for (name, value) in inherited {
        search.by_name(&name, &value);
        search.by_position(&value);
    }
    search.keep();
}

/// For a command line that did not parse, whose error may quote any word.
pub fn note_words(words: &[String]) {
    let mut search = Search::default();
    search.words(words);
    search.keep();
}

pub fn note_adapter(adapter: &Adapter) {
    let mut search = Search::default();
    let calls = adapter.tools.iter().flat_map(|tool| {
        tool.setup.iter().chain(tool.session.iter().flat_map(|session| &session.open))
    });
    let arguments = calls.chain(&adapter.setup).flat_map(|call| [&call.arguments, &call.params]);
    for map in arguments.chain(adapter.tools.iter().map(|tool| &tool.constants)) {
        search.json("", &map.clone().into());
    }
    search.json("", &serde_json::json!(adapter.config));
    search.keep();
}

/// People keep their credentials in a host's file under any name. So every long value is hidden,
/// other than a path or a placeholder.
pub fn note_host_variable(name: &str, value: &str) {
    let mut search = Search::default();
    search.value(name, value);
    search.keep();
    if value.len() >= 8 && !value.starts_with('/') && !is_open(value) {
        suspect(value);
    }
}

#[derive(Default)]
struct Search {
    found: Vec<String>,
    depth: usize,
}

impl Search {
    fn keep(self) {
        self.found.iter().for_each(|secret| keep_secret(secret));
    }

    fn options(&mut self, server: &ServerOptions) {
        server.headers.iter().for_each(|header| self.header(header));
        server.env.iter().for_each(|(name, value)| self.value(name, value));
        server.constants.iter().for_each(|(name, value)| self.json(name, value));
        // These are where credentials usually go, so less of a likeness is enough.
        let variables = server.env.iter().map(|(_, value)| value.as_str());
        let constants = server.constants.iter().filter_map(|(_, value)| value.as_str());
        let may_be_one = |value: &&str| {
            let word = regex!(r"^[^\s/,.]{7,}$").is_match(value);
            let is_odd = regex!("[A-Za-z]{3}[0-9]|[0-9][A-Za-z]{3}|[A-Za-z]{16}").is_match(value);
            word && is_odd && !is_open(value) && which::which(value).is_err()
        };
        self.found.extend(variables.chain(constants).filter(may_be_one).map(String::from));
        server.url.iter().for_each(|url| self.value("", url));
        self.words(&server.command);
    }

    /// A header is given for no other reason than to get in, unless it is one of these.
    fn header(&mut self, header: &str) {
        let (name, value) = header.split_once([':', '=']).unwrap_or(("", header));
        let is_plain = regex!("(?i)^(host|origin|accept|user-agent|content-type)$");
        if !is_plain.is_match(name.trim()) {
            let value = value.trim();
            let is_a_token = value.len() >= 4 && !value.contains(' ') && !is_a_switch(value);
            self.found.extend(is_a_token.then(|| value.into()));
            self.value(if value.contains(' ') { "token" } else { name }, value);
        }
    }

    fn words(&mut self, words: &[String]) {
        for (index, word) in words.iter().enumerate() {
            let before = index.checked_sub(1).map_or("", |index| words[index].as_str());
            let is_a_value = regex!(r"^--?[\w.-]+$").is_match(before) && !word.starts_with("--");
            let name = if is_a_value { before } else { "" };
            match (name, word.split_once(':')) {
                ("-H" | "--header", _) => self.header(word),
                ("-u" | "--user", Some((_, password))) => self.value("password", password),
                _ => self.value(name, word),
            }
        }
    }

    fn json(&mut self, name: &str, value: &Value) {
        for (pointer, leaf) in leaves(value).into_iter().filter(|(_, leaf)| !leaf.is_null()) {
            self.value(&format!("{name}{pointer}"), &plain(leaf));
        }
    }

    fn value(&mut self, name: &str, value: &str) {
        if self.depth == DEEPEST || is_a_path(value) {
            return;
        }
        self.depth += 1;
        match serde_json::from_str(value) {
            Ok(json @ (Value::Object(_) | Value::Array(_))) => self.json(name, &json),
            _ => {
                self.by_name(name, value);
                self.by_position(value);
                self.by_shape(value);
                self.parts_of(value);
            }
        }
        self.depth -= 1;
    }

    fn parts_of(&mut self, value: &str) {
        let pair = regex!(r#"([\w.-]+)["']?(?:=|: )\s*("[^"]*"|'[^']*'|[^\s&;]*)"#);
        // As a whole too, since a password may hold any of the marks that part the others.
        let whole = regex!(r"(?s)^([\w.-]+)(?:=|: )(.*)").captures(value);
        for found in whole.into_iter().chain(pair.captures_iter(value)) {
            let inner = found[2].trim_matches(['"', '\'']);
            self.value(&found[1], inner);
            self.by_name(&found[1], &percent_decode_str(inner).decode_utf8_lossy());
        }
        if let Some(words) = shlex::split(value).filter(|words| words.len() > 1) {
            self.words(&words);
        }
    }

    fn by_name(&mut self, name: &str, value: &str) {
        let is_about_one =
            regex!("(?i)(file|path|dir|url|uri|name|type|mode|env|var|header|ttl|sock)$");
        if is_credential(name) && !is_about_one.is_match(name) && !is_open(value) {
            let scheme = regex!("(?i)^(bearer|basic|token|digest) +");
            self.found.push(scheme.replace(value, "").into());
        }
    }

    /// In a URL's login, or after the name of a scheme.
    fn by_position(&mut self, value: &str) {
        for login in regex!(r"://([^/@\s:]*)(?::([^\s]*))?@").captures_iter(value) {
            let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
            let Some(password) = login.get(2).map(|it| it.as_str()) else {
                // With no password, a long name is a token.
                self.found.extend((login[1].len() >= 8).then(|| login[1].into()));
                continue;
            };
            let as_basic =
                BASE64_STANDARD_NO_PAD.encode(decoded(&format!("{}:{password}", &login[1])));
            self.found.extend([password.into(), decoded(password), as_basic]);
        }
        for found in regex!(r#"(?i)\b(?:bearer|basic) +([^\s"']+)"#).captures_iter(value) {
            let login =
                BASE64_STANDARD.decode(&found[1]).ok().and_then(|it| String::from_utf8(it).ok());
            self.found.extend(login.iter().filter_map(|it| Some(it.split_once(':')?.1.into())));
            self.found.push(found[1].into());
        }
    }

    fn by_shape(&mut self, value: &str) {
        for word in regex!(r#"[^\s=,;"']+"#).find_iter(value).map(|word| word.as_str()) {
            // The name of a temporary folder looks like a token too.
            let there = Path::new(word).ancestors().find(|path| path.exists());
            let rest = &word[there.map_or(0, |path| path.as_os_str().len())..];
            let tokens = regex!(r"[A-Za-z0-9_+-]{7,}").find_iter(rest).map(|token| token.as_str());
            self.found.extend(tokens.filter(|it| looks_random(it)).map(String::from));
        }
    }
}

/// A setting that no one would call a secret, whatever its name.
fn is_open(value: &str) -> bool {
    let placeholder =
        regex!(r"\{(dir|probe|config|port|timeout|max_output_bytes|session|handle)\}");
    is_a_switch(value) || placeholder.is_match(value) || is_a_path(value)
}

fn is_a_switch(value: &str) -> bool {
    regex!("(?i)^(|0|1|true|false|yes|no|on|off|none|null|auto|(dis|en)abled)$").is_match(value)
}

/// A password may well be the name of a folder here.
fn is_a_path(value: &str) -> bool {
    value.contains(['/', '.']) && Path::new(value).exists()
}

/// Words and versions change from letters to digits, or to capitals, far less often.
fn looks_random(token: &str) -> bool {
    let count = |pattern: &regex::Regex| pattern.find_iter(token).count();
    let is_dense = regex!("[A-Za-z0-9]{7,}").find_iter(token).any(|run| {
        let has_inner_digits = regex!("[A-Za-z][0-9]+[A-Za-z]|[0-9][A-Za-z]+[0-9]");
        let is_mixed = regex!("[A-Za-z][0-9]{3}|[0-9]{3}[A-Za-z]").is_match(run.as_str());
        has_inner_digits.is_match(run.as_str()) || (run.len() >= 10 && is_mixed) || run.len() >= 24
    });
    let is_a_program = || which::which(token).is_ok();
    (is_dense || count(regex!("[a-z][A-Z]")) * 5 >= token.len().max(16)) && !is_a_program()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found_in(line: &str) -> Vec<String> {
        let mut search = Search::default();
        search.words(&shlex::split(line).unwrap());
        search.found
    }

    #[test]
    fn a_secret_is_found_by_its_name_its_place_or_its_shape() {
        for (line, secret) in [
            ("--password abc", "abc"),
            ("--api-key=-odd;one&", "-odd;one&"),
            ("env PGPASS=swordfish server", "swordfish"),
            ("sh -c 'server --token swordfish'", "swordfish"),
            ("-u me:swordfish", "swordfish"),
            ("-H 'X-Tenant: swordfish'", "swordfish"),
            ("-H 'Authorization: Basic bWU6c3dvcmRmaXNo'", "swordfish"),
            ("redis://:sw%40rd@cache.invalid", "sw@rd"),
            ("https://example.invalid/mcp?a=b&access_token=swordfish", "swordfish"),
            ("https://example.invalid/s/9f86d081884c7d65/mcp", "9f86d081884c7d65"),
            ("'Server=db;Pwd=swordfish;Pooling=true'", "swordfish"),
            (r#"--config '{"db": {"auth": {"pass": "sword fish"}}}'"#, "sword fish"),
            ("-p hunt3r2", "hunt3r2"),
            ("ghp_aBcDeFgHiJkLmNoPqRsT", "ghp_aBcDeFgHiJkLmNoPqRsT"),
        ] {
            assert!(found_in(line).contains(&secret.into()), "{line}: {:?}", found_in(line));
        }
    }

    #[test]
    fn plain_settings_are_left_for_the_rerun_line() {
        for line in [
            "npx -y @scope/shell-mcp-server@1.2.3 --no-onboarding",
            "python3.11 -u server.py --log-level critical --max-tokens 4096",
            "--auth none --token-file /run/absent --config {config} --key={dir}/key",
            "--header X-Readonly:false",
            "--target x86_64-unknown-linux-gnu ALLOW_COMMANDS=ls,sha256sum",
            "--url http://127.0.0.1:{port}/mcp GIT_AUTHOR_NAME=someone",
        ] {
            assert_eq!(found_in(line), [""; 0], "{line}");
        }
    }
}
