//! A blocking connection on the caller's own thread. The checks' wire has threads in between,
//! whose wake-ups would be counted against the server.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use nix::poll::{PollFd, PollFlags, poll};
use serde_json::{Value, json};

use super::timed;
use super::workload::Workload;
use crate::adapter::{Outcome, Parts};
use crate::lab::{Lab, run_setup};
use crate::launch::{Launched, Plumbing};
use crate::timing;
use crate::verdict::undecided;
use crate::wire::{Answer, Era};

const LONGEST_REPLY: usize = 4 << 20;

// The pipes close before the server is ended.
pub struct Line<'a> {
    stdin: File,
    stdout: BufReader<File>,
    launched: Launched,
    lab: &'a Lab<'a>,
    variables: BTreeMap<String, Value>,
    requests: u64,
    pub launch_time: Duration,
}

impl<'a> Line<'a> {
    pub fn open(lab: &'a Lab) -> anyhow::Result<Self> {
        let launch = lab.launch_line()?;
        let (launched, pipes) = Launched::start(
            &lab.target.keepers,
            &launch.argv,
            &launch.env,
            Plumbing::Pipes,
            &lab.bell,
        )?;
        let (stdin, stdout, variables) =
            (pipes.stdin, BufReader::new(pipes.stdout), lab.variables());
        let mut line = Self {
            stdin,
            stdout,
            launched,
            lab,
            variables,
            requests: 0,
            launch_time: Duration::ZERO,
        };
        let (method, params) = lab.target.era.opening();
        line.ask(method, params)?;
        if lab.target.era == Era::Legacy {
            line.stdin
                .write_all(b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n")?;
        }
        let listed = line.ask("tools/list", json!({}))?;
        line.launch_time = line.launched.started.elapsed();
        ensure!(matches!(listed, Answer::Result(_)), "tools/list got {listed}");
        let call = |params| line.ask("tools/call", params).map_err(undecided);
        line.variables = run_setup(&lab.target.adapter.setup, lab.variables(), call)?;
        Ok(line)
    }

    pub fn pid(&self) -> nix::unistd::Pid {
        self.launched.pid()
    }

    /// The time that `calls` take with `at_once` in flight. Replies are verified off the clock.
    pub fn call(
        &mut self,
        workload: &Workload,
        calls: usize,
        at_once: usize,
    ) -> anyhow::Result<Duration> {
        let params = self.lab.tool.params(&workload.request, &self.variables);
        let requests: Vec<String> =
            (0..calls).map(|_| self.request("tools/call", params.clone())).collect();
        let (mut unsent, mut replies) = (requests.iter(), Vec::with_capacity(calls));
        let took = timed(|| {
            unsent
                .by_ref()
                .take(at_once)
                .try_for_each(|request| self.stdin.write_all(request.as_bytes()))?;
            while replies.len() < calls {
                replies.push(self.next_reply()?);
                unsent
                    .next()
                    .map(|request| self.stdin.write_all(request.as_bytes()))
                    .transpose()?;
            }
            Ok(())
        })?;
        let mut ids = Vec::new();
        for reply in replies {
            let (id, answer) = parse(&reply)?;
            Workload::verify(&Outcome::read(
                &self.lab.tool.result,
                Parts::of(answer),
                &self.lab.own_words(),
                took,
            ))?;
            ids.push(id);
        }
        ids.sort();
        ensure!(
            ids.into_iter().eq(self.requests + 1 - calls as u64..=self.requests),
            "the replies do not match the requests"
        );
        Ok(took)
    }

    fn request(&mut self, method: &str, params: Value) -> String {
        self.requests += 1;
        format!("{}\n", self.lab.target.era.request(self.requests, method, params))
    }

    fn ask(&mut self, method: &str, params: Value) -> anyhow::Result<Answer> {
        let request = self.request(method, params);
        self.stdin.write_all(request.as_bytes())?;
        Ok(parse(&self.next_reply()?)?.1)
    }

    /// Skips notifications and stray lines.
    fn next_reply(&mut self) -> anyhow::Result<Vec<u8>> {
        #[derive(serde::Deserialize)]
        struct Envelope {
            #[serde(rename = "id")]
            _id: u64,
            method: Option<serde::de::IgnoredAny>,
        }
        let (deadline, mut line) = (Instant::now() + timing::startup(), Vec::new());
        while Instant::now() < deadline && line.len() < LONGEST_REPLY && !crate::bell::interrupted()
        {
            let readable = || {
                poll(&mut [PollFd::new(self.stdout.get_ref().as_fd(), PollFlags::POLLIN)], 100u8)
            };
            if self.stdout.buffer().is_empty() && readable() != Ok(1) {
                continue;
            }
            let piece = self.stdout.fill_buf()?.split_inclusive(|byte| *byte == b'\n').next();
            let length = piece
                .inspect(|piece| line.extend_from_slice(piece))
                .context("the server closed its stdout")?
                .len();
            self.stdout.consume(length);
            if line.ends_with(b"\n") {
                if serde_json::from_slice::<Envelope>(&line).is_ok_and(|it| it.method.is_none()) {
                    return Ok(line);
                }
                line.clear();
            }
        }
        bail!("no reply of under {} MiB within {:?}", LONGEST_REPLY >> 20, timing::startup())
    }
}

fn parse(reply: &[u8]) -> anyhow::Result<(u64, Answer)> {
    let message: Value = serde_json::from_slice(reply)?;
    Ok((message["id"].as_u64().unwrap_or_default(), Answer::of(message)))
}
