//! The options for commands that run elsewhere, and `shellproof probe`.

use std::io::{IsTerminal, Write};
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use anyhow::{Context, ensure};
use clap::Args;
use shellproof_probe::PROGRAM;

use crate::base::{console, files, regex};
use crate::run::Elsewhere;

#[derive(Args, Clone)]
pub struct ElsewhereOptions {
    /// Upload the probe through the tool, if commands share no folder with shellproof
    #[arg(long, conflicts_with = "probe")]
    deliver: bool,
    /// Use the probe installed at this path where commands run; `shellproof probe` writes it
    #[arg(long, value_name = "PATH", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    probe: Option<String>,
    /// Listen for probes over TCP at this IP or IP:PORT [default: a free port on loopback]
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    listen: Option<SocketAddr>,
    /// The HOST or HOST:PORT by which probes reach the --listen address, if it differs
    #[arg(long, value_name = "ADDRESS", value_parser = host_and_port)]
    reach: Option<(String, Option<u16>)>,
}

impl ElsewhereOptions {
    pub fn resolve(&self) -> Elsewhere {
        let Self { deliver, probe, listen, reach } = self.clone();
        Elsewhere { listen, reach, probe, delivers: deliver }
    }

    /// As they stand in a command line.
    pub fn words(&self) -> Vec<String> {
        let reach = self.reach.as_ref().map(|(host, port)| match port {
            Some(port) => format!("{host}:{port}"),
            None => host.clone(),
        });
        let listen = self.listen.map(|address| address.to_string());
        let values = [("--probe", self.probe.clone()), ("--listen", listen), ("--reach", reach)];
        let pairs = values.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?]));
        self.deliver.then(|| "--deliver".into()).into_iter().chain(pairs.flatten()).collect()
    }
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let alone = |_| text.trim_matches(['[', ']']).parse::<IpAddr>().map(|ip| (ip, 0).into());
    text.parse().or_else(alone).map_err(|_| "expected IP or IP:PORT, such as 172.17.0.1".into())
}

/// The host is part of a file's name, at two letters for each of its own.
fn host_and_port(text: &str) -> Result<(String, Option<u16>), String> {
    let parse = || {
        let found = regex!(r"^([A-Za-z0-9._-]{1,100}|\[[0-9A-Fa-f:.]{2,45}\])(?::([1-9][0-9]*))?$")
            .captures(text)?;
        let port = found.get(2).map(|port| port.as_str().parse()).transpose().ok()?;
        Some((found[1].to_owned(), port))
    };
    parse().ok_or_else(|| {
        "expected HOST or HOST:PORT, with a host of up to 100 characters, and IPv6 in [ ]".into()
    })
}

pub fn write_probe(output: &Path) -> anyhow::Result<()> {
    if !console::is_stdout(output) {
        return files::write_program(output, PROGRAM);
    }
    let mut stdout = std::io::stdout();
    ensure!(!stdout.is_terminal(), "the probe is a program; redirect stdout, or name a file");
    stdout.write_all(PROGRAM).and_then(|()| stdout.flush()).context("cannot write to stdout")
}
