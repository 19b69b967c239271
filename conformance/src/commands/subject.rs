//! From the command line to a server that is ready to be checked.

use anyhow::{Context, ensure};
use clap::ValueEnum;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::adapter::Adapter;
use crate::cli::Server;
use crate::infer::{self, Findings, Wishes};
use crate::keeper::Keepers;
use crate::scratch::{Scratch, text_of};
use crate::target::Target;
use crate::text::{keep_secret, redact, shell_line};
use crate::wire::{Endpoint, Era, is_credential};
use crate::{headroom, sys, timing, trouble};

/// A socket for each of several hundred probe processes.
const DESCRIPTORS_WANTED: u64 = 4096;

pub struct Subject {
    pub target: Target,
    pub findings: Findings,
    /// As far as the limits on processes and descriptors go.
    pub checks_at_once: usize,
}

impl Subject {
    pub fn open(server: &Server) -> anyhow::Result<Self> {
        timing::set_scale(server.time_scale);
        let headers = server
            .headers
            .iter()
            .map(|header| parse_header(header))
            .collect::<anyhow::Result<Vec<_>>>()?;
        note_secrets(server, &headers);
        let adapter = server.adapter.as_deref().map(Adapter::load).transpose()?.unwrap_or_default();
        let command = match (&server.url, &server.command[..]) {
            (None, []) => {
                let rest = [crate::REFERENCE_SERVER, "--config", "{config}"].map(String::from);
                [text_of(&std::env::current_exe()?)].into_iter().chain(rest).collect()
            }
            _ => server.command.clone(),
        };
        ensure!(
            !command.is_empty() || server.env.is_empty(),
            "--env needs a server to launch, after --"
        );

        sys::catch_interrupts();
        sys::restore_default(nix::sys::signal::Signal::SIGCHLD);
        sys::keep_inherited_descriptors_private();
        sys::return_large_allocations();
        if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
            let _ =
                setrlimit(Resource::RLIMIT_NOFILE, soft.max(DESCRIPTORS_WANTED.min(hard)), hard);
        }
        // So that a limit on a file's size is an error, and not the end of us.
        sys::ignore(nix::sys::signal::Signal::SIGXFSZ);
        let began = std::time::Instant::now();
        let checks_at_once = headroom::checks_at_once()?;
        let keepers = Keepers::default();
        let scratch = Scratch::create(server.scratch_dir.as_deref())?;
        let (env, url) = (server.env.clone(), server.url.clone());
        let mut target =
            Target { command, env, url, headers, era: Era::Legacy, adapter, keepers, scratch };
        if let Some(url) = &target.url {
            Endpoint::new(&url.replace("{port}", "1"), &target.headers)?;
            let is_told = !url.contains("{port}") || target.mentions("port");
            ensure!(
                is_told,
                "--url has {{port}}, so the server's arguments or --env must have it too"
            );
        }

        let constants = server.constants.iter().cloned().collect();
        let findings = infer::survey(
            &mut target,
            &Wishes { tools: &server.tools, constants: &constants, era: server.era },
        );
        ensure!(!crate::bell::interrupted(), "interrupted");
        // Or the trouble would be learnt as the server's ways.
        if let Some(cause) = trouble::since(began) {
            anyhow::bail!(cause);
        }
        Ok(Self { target, findings: findings?, checks_at_once })
    }
}

/// The error does not show the header, which may be a bare token.
fn parse_header(header: &str) -> anyhow::Result<(String, String)> {
    let is_name = |name: &str| crate::text::regex!("^[A-Za-z0-9_-]+$").is_match(name.trim());
    let pair = header.split_once([':', '=']).filter(|(name, _)| is_name(name));
    let (name, value) = pair.context("--header takes 'NAME: VALUE'")?;
    Ok((name.trim().into(), value.trim().into()))
}

fn note_secrets(server: &Server, headers: &[(String, String)]) {
    for (name, value) in headers {
        if !["host", "origin", "accept", "user-agent"].contains(&name.to_lowercase().as_str()) {
            // The token alone too, without its `Bearer`.
            keep_secret(value.split_once(' ').map_or(value, |(_, token)| token.trim()));
        }
    }
    let login =
        server.url.as_deref().and_then(|url| crate::text::regex!("://([^/@]+)@").captures(url));
    login.inspect(|found| keep_secret(&found[1]));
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

impl Server {
    /// `shellproof SUBCOMMAND OPTIONS` for this server, ready to paste but for its secrets.
    pub fn command_line(&self, subcommand: &str, options: Vec<String>, tools: &[String]) -> String {
        let mut words = vec!["shellproof".to_owned(), subcommand.into()];
        words.extend(options);
        let mut option = |flag: &str, value: String| words.extend([format!("--{flag}"), value]);
        tools.iter().for_each(|tool| option("tool", tool.clone()));
        self.adapter.iter().for_each(|adapter| option("adapter", adapter.clone()));
        self.constants.iter().for_each(|(name, value)| option("arg", format!("{name}={value}")));
        self.env.iter().for_each(|(name, value)| option("env", format!("{name}={value}")));
        self.url.iter().for_each(|url| option("url", url.clone()));
        self.headers.iter().for_each(|header| option("header", header.clone()));
        self.era
            .iter()
            .filter_map(Era::to_possible_value)
            .for_each(|era| option("era", era.get_name().into()));
        self.scratch_dir.iter().for_each(|folder| option("scratch-dir", text_of(folder)));
        if self.time_scale != 1.0 {
            option("time-scale", self.time_scale.to_string());
        }
        words.extend(
            (!self.command.is_empty()).then(|| "--".into()).into_iter().chain(self.command.clone()),
        );
        shell_line(words.iter().map(|word| redact(word)))
    }
}
