//! Joins the config file, the command line and the token variable into one checked `Config`.

mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde_saphyr::Spanned;
use shellproof_common::{file, yaml};

use self::values::{Argv, Host, Origin, Seconds, Servers};
use crate::environment::TOKEN_VARIABLE;
use crate::server_id::ServerId;
use crate::token::{RateLimit, Token};

const LOOPBACK_HOSTS: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];

pub struct Config {
    pub servers: BTreeMap<ServerId, Server>,
    pub tokens: Vec<Token>,
    pub audit_log: Option<Located<PathBuf>>,
    pub allowed: Allowed,
}

/// A value with its file, line and key, for an error that shows only later.
pub struct Located<T> {
    pub value: T,
    pub place: String,
}

/// The `Host` and `Origin` headers that a request may carry.
#[derive(Default)]
pub struct Allowed {
    pub hosts: Vec<String>,
    pub origins: Vec<String>,
}

#[derive(Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct Server {
    pub name: String,
    pub command: Argv,
    /// The server's own default timeout, for calls that give none.
    #[serde(default)]
    pub default_timeout_seconds: Seconds<30>,
    #[serde(default)]
    pub connect_timeout_seconds: Seconds<15>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Document {
    #[serde(deserialize_with = "values::servers")]
    servers: Servers,
    tokens: BTreeMap<String, TokenEntry>,
    audit_log: Option<Spanned<PathBuf>>,
    allowed_hosts: Vec<Host>,
    allowed_origins: Vec<Origin>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TokenEntry {
    file: Spanned<PathBuf>,
    servers: Spanned<BTreeSet<ServerId>>,
    rate_limit: Option<RateLimit>,
}

/// What a `Config` is made from, at the start and at each reload.
#[derive(Clone)]
pub struct Inputs {
    pub path: Option<PathBuf>,
    pub first_server: Vec<OsString>,
    pub variable: Option<OsString>,
}

impl Config {
    pub fn load(Inputs { path, first_server, variable }: Inputs) -> anyhow::Result<Self> {
        let path = path.as_deref();
        let document: Document = path.map(read).transpose()?.flatten().unwrap_or_default();
        let source = Source(path.unwrap_or("".as_ref()));
        let servers = source.servers(document.servers, first_server)?;

        let mut tokens = Vec::new();
        if let Some(secret) = variable {
            let token =
                Token::new(TOKEN_VARIABLE, secret.as_bytes(), servers.keys().copied().collect());
            tokens.push(token.context(TOKEN_VARIABLE)?);
        }
        for (name, entry) in document.tokens {
            tokens.push(source.token(&name, entry, &servers, &tokens)?);
        }
        ensure!(
            !tokens.is_empty(),
            "a token is required: set {TOKEN_VARIABLE}, or list token files under `tokens` in \
             the config"
        );

        let audit_log = document.audit_log.map(|path| source.path(&path, "audit_log"));
        let allowed = Allowed {
            hosts: document.allowed_hosts.into_iter().map(|host| host.0).collect(),
            origins: document.allowed_origins.into_iter().map(|origin| origin.0).collect(),
        };
        Ok(Self { servers, tokens, audit_log: audit_log.transpose()?, allowed })
    }

    pub fn summary(&self) -> String {
        format!("servers: {}, tokens: {}", self.servers.len(), self.tokens.len())
    }

    pub fn warnings(&self) -> Vec<String> {
        let short = self.tokens.iter().filter(|token| token.is_short());
        let advice = "try `openssl rand -hex 32`";
        short.map(|token| format!("token {} is easy to guess; {advice}", token.name)).collect()
    }
}

fn read(path: &Path) -> anyhow::Result<Option<Document>> {
    yaml::parse(&file::read_text(path, yaml::MAX_FILE_MIB)?, &path.display().to_string())
}

impl Allowed {
    /// Adds what no DNS rebinding can forge: loopback, and the address that we listen on.
    pub fn with(mut self, listening: SocketAddr) -> Self {
        self.hosts.push(listening.to_string());
        for host in LOOPBACK_HOSTS {
            self.hosts.push(host.into());
            self.origins.push(format!("http://{host}:*"));
        }
        self
    }
}

/// The config file's path. Errors name it, and relative paths start beside it.
struct Source<'a>(&'a Path);

impl Source<'_> {
    fn place<T>(&self, value: &Spanned<T>, key: &str) -> String {
        format!("{}:{}: {key}", self.0.display(), value.referenced.line())
    }

    fn path(&self, path: &Spanned<PathBuf>, key: &str) -> anyhow::Result<Located<PathBuf>> {
        let place = self.place(path, key);
        let value = file::resolve(&path.value, self.0).context(place.clone())?;
        Ok(Located { value, place })
    }

    fn servers(
        &self,
        listed: Servers,
        first: Vec<OsString>,
    ) -> anyhow::Result<BTreeMap<ServerId, Server>> {
        let mut servers = BTreeMap::new();
        if !first.is_empty() {
            if let Some((_, clash)) = listed.iter().find(|(id, _)| *id == ServerId::FIRST) {
                bail!("{}: the command after -- is server 1 too", self.place(clash, "servers.1"));
            }
            let server = Server {
                name: "default".into(),
                command: Argv(first),
                default_timeout_seconds: Seconds::default(),
                connect_timeout_seconds: Seconds::default(),
            };
            servers.insert(ServerId::FIRST, server);
        }
        for (id, server) in listed {
            let place = self.place(&server, &format!("servers.{id}"));
            ensure!(servers.insert(id, server.value).is_none(), "{place}: listed twice");
        }
        ensure!(
            !servers.is_empty(),
            "no servers: give a command after --, or list them under `servers` in the config"
        );
        Ok(servers)
    }

    fn token(
        &self,
        name: &str,
        entry: TokenEntry,
        servers: &BTreeMap<ServerId, Server>,
        earlier: &[Token],
    ) -> anyhow::Result<Token> {
        if let Some(id) = entry.servers.value.iter().find(|id| !servers.contains_key(id)) {
            let place = self.place(&entry.servers, &format!("tokens.{name}.servers"));
            bail!("{place}: there is no server {id}");
        }
        let Located { value: path, place } =
            self.path(&entry.file, &format!("tokens.{name}.file"))?;
        let secret = file::read_text(&path, yaml::MAX_FILE_MIB).context(place.clone())?;
        let token = Token::new(name, secret.as_bytes(), entry.servers.value);
        let mut token = token.context(place.clone())?;
        token.rate_limit = entry.rate_limit.unwrap_or_default();
        if let Some(twin) = earlier.iter().find(|other| other.has_secret_of(&token)) {
            bail!("{place}: the same token as {}; give each its own", twin.name);
        }
        Ok(token)
    }
}
