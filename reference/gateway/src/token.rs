//! Bearer tokens, and the servers that each may use.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use anyhow::ensure;
use serde::Deserialize;
use subtle::ConstantTimeEq;

use crate::server_id::ServerId;

const MAX_TOKEN_BYTES: usize = 512;
const ADVISED_TOKEN_BYTES: usize = 16;

/// Has no `Debug` or `Display`, so that the secret cannot be logged.
#[derive(Clone)]
pub struct Token {
    pub name: String,
    pub servers: BTreeSet<ServerId>,
    pub rate_limit: RateLimit,
    secret: Vec<u8>,
}

/// In requests.
#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct RateLimit {
    pub per_second: Option<NonZeroU32>,
    pub per_minute: Option<NonZeroU32>,
}

impl Token {
    pub fn new(name: &str, secret: &[u8], servers: BTreeSet<ServerId>) -> anyhow::Result<Self> {
        let secret = secret.trim_ascii().to_vec();
        ensure!(!secret.is_empty(), "the token is empty");
        ensure!(secret.len() <= MAX_TOKEN_BYTES, "the token is over {MAX_TOKEN_BYTES} bytes long");
        ensure!(
            secret.iter().all(u8::is_ascii_graphic),
            "the token must be one word of printable ASCII"
        );
        Ok(Self { name: name.into(), servers, rate_limit: RateLimit::default(), secret })
    }

    /// Takes a time that depends on the length of `offered` alone, not on the secret's.
    pub fn matches(&self, offered: &[u8]) -> bool {
        let same_length = self.secret.len().ct_eq(&offered.len());
        let pairs = offered.iter().take(MAX_TOKEN_BYTES).zip(self.secret.iter().cycle());
        pairs.fold(same_length, |same, (offered, secret)| same & offered.ct_eq(secret)).into()
    }

    pub fn has_secret_of(&self, other: &Self) -> bool {
        self.matches(&other.secret)
    }

    pub fn is_short(&self) -> bool {
        self.secret.len() < ADVISED_TOKEN_BYTES
    }

    /// A short token counts only as the whole text, since it could be part of any by chance.
    pub fn appears_in(&self, text: &[u8]) -> bool {
        if self.is_short() {
            return text == self.secret;
        }
        text.windows(self.secret.len()).any(|part| part == self.secret)
    }
}

/// The credentials in the value of an `Authorization` header.
pub fn bearer(header: &[u8]) -> Option<&[u8]> {
    let (scheme, credentials) = header.split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then(|| credentials.trim_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_secret_matches() {
        let token = Token::new("ci", b"abc\r\n", BTreeSet::new()).unwrap();
        assert!(token.matches(b"abc"));
        for offered in ["", "ab", "abd", "Abc", "abca", "abcabc", "abc\0"] {
            assert!(!token.matches(offered.as_bytes()), "{offered:?}");
        }
    }

    #[test]
    fn the_scheme_is_case_insensitive() {
        assert_eq!(bearer(b"bearer  abc"), Some(&b"abc"[..]));
        assert_eq!([bearer(b"Basic abc"), bearer(b"Bearerabc"), bearer(b"abc")], [None; 3]);
    }
}
