//! Finds the secrets on the command line and in a host's file, so that nothing shows them.

use super::options::ServerOptions;
use crate::base::regex;
use crate::base::secrets::{is_credential, keep_secret};

pub fn note_secrets(server: &ServerOptions, headers: &[(String, String)]) {
    for (name, value) in headers {
        if !["host", "origin", "accept", "user-agent"].contains(&name.to_lowercase().as_str()) {
            // The token alone too, without its `Bearer`.
            keep_secret(value.split_once(' ').map_or(value, |(_, token)| token.trim()));
        }
    }
    let login = server.url.as_deref().and_then(|url| regex!("://([^/@]+)@").captures(url));
    if let Some(login) = login {
        keep_secret(&login[1]);
    }
    let query = server
        .url
        .iter()
        .filter_map(|url| url.split_once('?'))
        .flat_map(|(_, query)| query.split('&'));
    let flags = server.command.windows(2).map(|pair| (pair[0].as_str(), pair[1].as_str())).filter(
        |(flag, value)| flag.starts_with("--") && !flag.contains('=') && !value.starts_with('-'),
    );
    let assigned = query
        .chain(server.command.iter().map(String::as_str))
        .filter_map(|word| word.split_once('='));
    let variables = server.env.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let constants =
        server.constants.iter().filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)));
    for (name, value) in variables.chain(constants).chain(assigned).chain(flags) {
        // Eight characters, so that `--auth none` does not blank a common word.
        if is_credential(name) && !name.contains(' ') && value.len() >= 8 && !value.contains('{') {
            keep_secret(value);
        }
    }
}

/// People keep their credentials in a host's file under any name, such as DATABASE_URL. So every
/// long value is hidden, other than a path or a placeholder.
pub fn note_host_variable(name: &str, value: &str) {
    let is_open = value.len() < 8 || value.starts_with('/') || regex!(r"\{\w+\}").is_match(value);
    let is_a_switch = regex!("(?i)^(true|false|none)$").is_match(value);
    if (is_credential(name) && !is_a_switch) || !is_open {
        keep_secret(value);
    }
    note_tokens_in(value);
}

/// What looks like a secret in an argument or a URL, with no name to say so.
pub fn note_tokens_in(word: &str) {
    let named = regex!(r"(?i)://[^/@:]*:([^/@]+)@|(?:bearer|basic) +(\S+)").captures_iter(word);
    for found in named.filter_map(|found| found.get(1).or(found.get(2))) {
        keep_secret(found.as_str());
    }
    let tokens = regex!(r"[\w-]{20,}").find_iter(word).map(|token| token.as_str());
    if !std::path::Path::new(word).exists() {
        tokens.filter(|token| token.contains(|it: char| it.is_ascii_digit())).for_each(keep_secret);
    }
}
