//! Which of the server's variables commands get.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::sync::LazyLock;

use regex_lite::Regex;

use super::Connect;
use super::os::{INHERITED, folded, set_variable};

/// Each shell sets these anew, so no command lacks them.
const OF_A_SHELL: [&str; 4] = ["_", "OLDPWD", "PWD", "SHLVL"];
/// A name looks like a secret, or like an agent's socket, if it holds one of these,
const SECRET_PARTS: [&str; 7] =
    ["TOKEN", "SECRET", "PASSW", "PASSPHRASE", "CREDENTIAL", "COOKIE", "AUTHORIZATION"];
/// or if one of its words ends in one of these,
const SECRET_ENDINGS: [&str; 8] = ["KEY", "KEYS", "PASS", "PWD", "AUTH", "CREDS", "JWT", "DSN"];
/// or is one of these.
const SECRET_WORDS: [&str; 7] = ["PAT", "PW", "BEARER", "SESSION", "WEBHOOK", "SOCK", "AGENT"];

/// A password in a URL, with or without a scheme; a token in a user's place; an option such as
/// `-Dhttp.proxyPassword=`.
static SECRET_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    let forms = r"(?i)://[^\s@]*:[^\s@]*@|^[^\s/:]+:[^\s/]+@|https?://[^\s/]+@|(password|token|secret|key)=";
    Regex::new(forms).expect("it is valid")
});

impl Connect {
    /// The names and patterns of the server's variables that commands get.
    pub fn inherited(&self) -> Vec<&str> {
        self.asked_for().chain(self.preset_inherits.iter().map(String::as_str)).collect()
    }

    /// Those that are not the preset's.
    pub(super) fn asked_for(&self) -> impl Iterator<Item = &str> {
        let usual = if self.inherit_env.is_none() { INHERITED } else { &[] };
        let given = self.inherit_env.iter().flatten().chain(&self.also_inherit);
        usual.iter().copied().chain(given.map(String::as_str))
    }

    /// What every tool command starts from.
    pub fn environment(&self) -> BTreeMap<OsString, OsString> {
        let inherited = std::env::vars_os().filter(|(name, value)| self.passes(name, value));
        let mut env = inherited.collect();
        self.env.iter().for_each(|(name, value)| set_variable(&mut env, name, value));
        env
    }

    /// The names of the server's variables that commands lack, in order.
    pub fn withheld(&self) -> Vec<String> {
        let dropped = std::env::vars_os().filter(|(name, value)| !self.passes(name, value));
        let mut names: Vec<String> = dropped.map(|(name, _)| name.display().to_string()).collect();
        let is_set = |name: &str| self.env.keys().any(|set| folded(set) == folded(name));
        names.retain(|name| !is_set(name) && !OF_A_SHELL.contains(&name.as_str()));
        names.sort();
        names
    }

    /// The user's entries that no variable of this process matches, which may be misspelt.
    pub fn unmatched(&self) -> Vec<&String> {
        let is_set = |entry: &str| {
            std::env::vars_os().any(|(name, _)| matches(entry, &name.to_string_lossy()))
        };
        self.inherit_env
            .iter()
            .flatten()
            .chain(&self.also_inherit)
            .filter(|it| !is_set(it))
            .collect()
    }

    /// Only the user's naming it passes what looks like a secret.
    fn passes(&self, name: &OsStr, value: &OsStr) -> bool {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        let holds_a_secret = || value.contains(['@', '=']) && SECRET_VALUE.is_match(&value);
        self.asked_for().any(|entry| folded(entry) == folded(&name))
            || (self.inherited().iter().any(|pattern| matches(pattern, &name))
                && !looks_secret(&name)
                && !holds_a_secret())
    }
}

/// `*` stands for any run of characters.
fn matches(pattern: &str, name: &str) -> bool {
    let (pattern, name) = (&*folded(pattern), &*folded(name));
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    let after = |name: &'_ str| {
        middle.split('*').try_fold(name, |name, part| Some(name.split_once(part)?.1)).is_some()
    };
    between.is_some_and(after)
}

/// Of a pattern, it says that every name which matches does.
pub(super) fn looks_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let is_secret = |word: &str| {
        SECRET_WORDS.contains(&word) || SECRET_ENDINGS.iter().any(|it| word.ends_with(it))
    };
    // These describe a desktop's login, and open nothing.
    let words = name.strip_prefix("XDG_SESSION_").unwrap_or(&name);
    SECRET_PARTS.iter().any(|part| name.contains(part))
        || words.split(['_', '-', '.', ':']).any(is_secret)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_pattern_matches_as_its_regular_expression_does(pattern in "[ab*]{0,6}", name in "[ab]{0,6}") {
            let oracle = Regex::new(&format!("^{}$", pattern.replace('*', ".*"))).unwrap();
            prop_assert_eq!(matches(&pattern, &name), oracle.is_match(&name));
        }
    }
}
