//! An MCP client that blocks the caller's own thread. With a thread in between, that thread's
//! wake-ups would be counted against the server.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::os::is_readable_within;

const LONGEST_REPLY: usize = 16 << 20;
/// How often a wait asks whether to give up.
const LOOK_UP_MS: u8 = 100;

pub struct BlockingClient {
    stdin: File,
    stdout: BufReader<File>,
    line: Vec<u8>,
    /// What is left of a batch.
    batched: VecDeque<Value>,
    last_id: u64,
    patience: Duration,
    is_interrupted: fn() -> bool,
    answer: Option<Answerer>,
}

type Answerer = Box<dyn Fn(&Value) -> Value + Send>;

pub struct Timed {
    /// From the first byte of the first request to the last byte of the last reply.
    pub took: Duration,
    replies: Vec<Vec<u8>>,
}

impl Timed {
    /// Whole JSON-RPC responses, parsed off the clock.
    pub fn replies(&self) -> impl Iterator<Item = serde_json::Result<Value>> {
        self.replies.iter().map(|line| serde_json::from_slice(line))
    }
}

impl BlockingClient {
    /// Takes the server's two streams. No wait for a reply lasts longer than `patience`.
    pub fn new(
        stdin: File,
        stdout: File,
        patience: Duration,
        is_interrupted: fn() -> bool,
    ) -> Self {
        let stdout = BufReader::with_capacity(1 << 16, stdout);
        Self {
            stdin,
            stdout,
            line: Vec::new(),
            batched: VecDeque::new(),
            last_id: 0,
            patience,
            is_interrupted,
            answer: None,
        }
    }

    /// Gives the response to each request of the server's own. Without it they are ignored.
    pub fn answering(self, answer: impl Fn(&Value) -> Value + Send + 'static) -> Self {
        Self { answer: Some(Box::new(answer)), ..self }
    }

    pub fn notify(&mut self, method: &str) -> anyhow::Result<()> {
        self.write(&format!("{}\n", json!({"jsonrpc": "2.0", "method": method})))
    }

    /// Sends a request without waiting for its reply.
    pub fn send(&mut self, method: &str, params: &Value) -> anyhow::Result<()> {
        let request = self.encode(method, params);
        self.write(&request)
    }

    /// The next response, to whichever request.
    pub fn receive(&mut self) -> anyhow::Result<Value> {
        self.await_reply()?;
        Ok(serde_json::from_slice(&self.line)?)
    }

    pub fn ask(&mut self, method: &str, params: &Value) -> anyhow::Result<Value> {
        self.send(method, params)?;
        self.receive()
    }

    /// Makes `calls` tool calls, with a new one sent for each reply once `in_flight` are out.
    pub fn time_calls(
        &mut self,
        params: &Value,
        calls: usize,
        in_flight: usize,
    ) -> anyhow::Result<Timed> {
        let first_id = self.last_id + 1;
        let requests: Vec<String> = (0..calls).map(|_| self.encode("tools/call", params)).collect();
        let mut unsent = requests.iter();
        let mut ids = Vec::with_capacity(calls);
        let mut timed = Timed { took: Duration::ZERO, replies: Vec::with_capacity(calls) };
        let started = Instant::now();
        for request in unsent.by_ref().take(in_flight) {
            self.write(request)?;
        }
        while ids.len() < calls {
            let (id, arrived) = self.await_reply()?;
            if let Some(request) = unsent.next() {
                self.write(request)?;
            }
            ids.push(id);
            timed.took = arrived - started;
            timed.replies.push(self.line.clone());
        }
        ids.sort();
        ensure!(
            ids.into_iter().eq(first_id..=self.last_id),
            "the replies do not match the requests"
        );
        Ok(timed)
    }

    fn encode(&mut self, method: &str, params: &Value) -> String {
        self.last_id += 1;
        let id = self.last_id;
        format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
    }

    fn write(&mut self, line: &str) -> anyhow::Result<()> {
        self.stdin.write_all(line.as_bytes()).context("the server does not read its stdin")
    }

    /// Leaves a response in `line`, and returns its id and when it arrived. Notifications and
    /// stray lines are skipped.
    fn await_reply(&mut self) -> anyhow::Result<(u64, Instant)> {
        #[derive(Deserialize)]
        struct Envelope {
            id: u64,
            method: Option<serde::de::IgnoredAny>,
        }
        let deadline = Instant::now() + self.patience;
        loop {
            match self.batched.pop_front() {
                Some(message) => self.line = message.to_string().into(),
                None => self.read_line(deadline)?,
            }
            let arrived = Instant::now();
            if self.line.starts_with(b"[") {
                self.batched
                    .extend(serde_json::from_slice::<Vec<Value>>(&self.line).into_iter().flatten());
                continue;
            }
            if let Ok(Envelope { id, method: None }) = serde_json::from_slice(&self.line) {
                return Ok((id, arrived));
            }
            if let Some(answer) = &self.answer
                && let Ok(message) = serde_json::from_slice::<Value>(&self.line)
                && message.get("method").and(message.get("id")).is_some()
            {
                self.write(&format!("{}\n", answer(&message)))?;
            }
        }
    }

    fn read_line(&mut self, deadline: Instant) -> anyhow::Result<()> {
        self.line.clear();
        while !self.line.ends_with(b"\n") {
            ensure!(!(self.is_interrupted)(), "interrupted");
            if Instant::now() > deadline || self.line.len() > LONGEST_REPLY {
                bail!("no reply of under {} MiB within {:?}", LONGEST_REPLY >> 20, self.patience);
            }
            if self.stdout.buffer().is_empty()
                && !is_readable_within(self.stdout.get_ref(), LOOK_UP_MS)
            {
                continue;
            }
            let length = self.stdout.fill_buf()?.read_until(b'\n', &mut self.line)?;
            ensure!(length > 0, "the server closed its stdout");
            self.stdout.consume(length);
        }
        Ok(())
    }
}
