//! Checks single config values while they are parsed, so that an error has its line and key.

use std::ffi::OsString;
use std::fmt;
use std::time::Duration;

use hyper::Uri;
use hyper::http::uri::Authority;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::Spanned;

use super::Server;
use crate::server_id::ServerId;

pub type Servers = Vec<(ServerId, Spanned<Server>)>;

/// Keeps every entry: to YAML, `1` and `"1"` differ, and a map would drop one in silence.
pub fn servers<'de, D: Deserializer<'de>>(input: D) -> Result<Servers, D::Error> {
    input.deserialize_map(EveryEntry)
}

struct EveryEntry;

impl<'de> Visitor<'de> for EveryEntry {
    type Value = Servers;

    fn expecting(&self, output: &mut fmt::Formatter) -> fmt::Result {
        output.write_str("a map from server ids to servers")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Servers, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect()
    }
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(try_from = "Value")]
pub struct Seconds<const DEFAULT: u64>(pub Duration);

impl<const DEFAULT: u64> Default for Seconds<DEFAULT> {
    fn default() -> Self {
        Self(Duration::from_secs(DEFAULT))
    }
}

impl<const DEFAULT: u64> TryFrom<Value> for Seconds<DEFAULT> {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value.as_u64() {
            Some(seconds @ 1..) => Ok(Self(Duration::from_secs(seconds))),
            _ => Err(format!("expected a whole number of seconds, such as {DEFAULT}")),
        }
    }
}

/// A program and its arguments: a list, or a string that is split into words as a shell would.
#[derive(PartialEq)]
pub struct Argv(pub Vec<OsString>);

impl<'de> Deserialize<'de> for Argv {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let words = input.deserialize_any(Words)?;
        if words.first().is_none_or(String::is_empty) || words.concat().contains('\0') {
            return Err(D::Error::custom("must not be empty or contain a NUL character"));
        }
        Ok(Self(words.into_iter().map(OsString::from).collect()))
    }
}

struct Words;

impl<'de> Visitor<'de> for Words {
    type Value = Vec<String>;

    fn expecting(&self, output: &mut fmt::Formatter) -> fmt::Result {
        output.write_str("a command, such as [ssh, web, shellproof-server]")
    }

    fn visit_str<E: Error>(self, line: &str) -> Result<Self::Value, E> {
        shlex::split(line).ok_or_else(|| E::custom("a quote is not closed"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect()
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Host(pub String);

impl TryFrom<String> for Host {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.parse() {
            Ok(authority) if is_plain(&authority) => Ok(Self(text)),
            _ => Err(format!("{text:?} is not a host, such as \"mcp.example.com\"")),
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Origin(pub String);

impl TryFrom<String> for Origin {
    type Error = String;

    /// Spells out the port, since rmcp takes a missing one to mean any.
    fn try_from(text: String) -> Result<Self, String> {
        let with_port = |uri: Uri| {
            let scheme = uri.scheme_str()?;
            let authority = uri.authority()?;
            let usual = [("http", 80), ("https", 443)].into_iter().find(|pair| pair.0 == scheme)?;
            let port = authority.port_u16().unwrap_or(usual.1);
            (is_plain(authority) && uri.path() == "/")
                .then(|| Self(format!("{scheme}://{}:{port}", authority.host())))
        };
        let origin = text.parse().ok().and_then(with_port);
        origin.ok_or_else(|| format!("{text:?} is not an origin, such as \"https://example.com\""))
    }
}

/// A host with a valid port or none: no user, and no wildcard, which would never match.
fn is_plain(authority: &Authority) -> bool {
    let has_valid_port = authority.as_str() == authority.host() || authority.port_u16().is_some();
    has_valid_port && !authority.as_str().contains(['@', '*'])
}
