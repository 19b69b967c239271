//! One command's life. It runs in a task of its own, whether or not anyone waits for it.
//!
//! A tool call and a `before` command are each "start, then wait".

mod capture;
mod input;
mod life;
mod notices;
mod output;
mod root;
mod saved;
mod search;
mod series;
mod table;

use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::capture::{Capture, Rendered};
pub use self::input::{Input, MAX_INPUT_BYTES};
pub use self::life::{Cause, Ending};
pub use self::notices::{News, Notices};
pub use self::output::{Keep, Past, Stream, Transcript};
pub use self::root::Root;
pub use self::saved::{Saved, Store};
pub use self::search::MAX_UNTIL_BYTES;
pub use self::table::{Entry, Standing, Table};
use crate::process::os::Directory;
use crate::process::{Engine, Environment, Grace, lock};

pub struct Command<'a> {
    pub argv: &'a [String],
    pub env: &'a Environment,
    pub directory: &'a Directory,
    pub timeout: Duration,
    pub grace: Grace,
    /// Without one, stdin is `/dev/null`.
    pub input: Option<Input>,
    pub output: Transcript,
}

/// How long to wait for a job that has not ended.
#[derive(Default)]
pub struct Wait {
    pub limit: Duration,
    /// Or until either stream has written this.
    pub until: Option<String>,
}

pub struct Job {
    started: Instant,
    pub timeout: Duration,
    pub input: Option<Input>,
    output: Transcript,
    /// Fires when the leader has exited or is to be ended, and the sweep begins.
    pub is_ending: CancellationToken,
    /// Final once `ended` has fired.
    ending: Mutex<Ending>,
    ended: CancellationToken,
    stop: CancellationToken,
}

impl Job {
    pub fn start(
        engine: &Arc<Engine>,
        command: Command,
        shutdown: &CancellationToken,
    ) -> io::Result<Arc<Self>> {
        let started = Instant::now();
        let process = life::spawn(engine, &command)?;
        let Command { output, timeout, input, .. } = command;
        let job = Arc::new(Self { started, ..Self::new(output, timeout, input, shutdown) });
        tokio::spawn(life::live(job.clone(), process));
        Ok(job)
    }

    fn new(
        output: Transcript,
        timeout: Duration,
        input: Option<Input>,
        shutdown: &CancellationToken,
    ) -> Self {
        let (is_ending, ending, ended) = Default::default();
        let (started, stop) = (Instant::now(), shutdown.child_token());
        Self { started, timeout, input, output, is_ending, ending, ended, stop }
    }

    /// Waits until the whole tree is gone.
    pub async fn ended(&self) -> Ending {
        self.ended.cancelled().await;
        lock(&self.ending).clone()
    }

    /// `None` while it runs.
    pub fn ending(&self) -> Option<Ending> {
        self.ended.is_cancelled().then(|| lock(&self.ending).clone())
    }

    pub fn duration(&self) -> Duration {
        self.ending().map_or_else(|| self.started.elapsed(), |ending| ending.duration)
    }

    /// Waits for the end, or for what `wait` names. Returns its text unless that is in new output.
    pub async fn wait<'a>(&self, wait: Option<&'a Wait>) -> Option<(&'a str, Past)> {
        let Some(Wait { limit, until }) = wait else {
            self.ended().await;
            return None;
        };
        let found = CancellationToken::new();
        // The search ends when its caller leaves.
        let _abandoned = found.drop_guard_ref();
        let mut past = None;
        if let Some(text) = until {
            let in_what_was_cut = lock(&self.output).search(text, found.clone());
            past = found.run_until_cancelled(in_what_was_cut).await;
        }
        let was_written = matches!(past, Some(Past::Unread | Past::CutFromReply));
        // Even a timer of zero would wait for its next tick.
        if !limit.is_zero() && !was_written {
            let _ = tokio::time::timeout(*limit, found.run_until_cancelled(self.ended())).await;
        }
        let text = until.as_deref()?;
        if was_written || found.is_cancelled() {
            lock(&self.output).note_found(text);
        }
        Some((text, past.filter(|past| *past != Past::Unread && !found.is_cancelled())?))
    }

    /// What comes of it cannot be in what earlier replies cut, so searches pass over that.
    pub fn write(&self, text: &str) -> anyhow::Result<()> {
        ensure!(self.ending().is_none(), "the job has ended; read it without input");
        self.input.as_ref().context("the job was started without keep_stdin")?.write(text)?;
        lock(&self.output).forget_cuts();
        Ok(())
    }

    pub async fn stop(&self) {
        self.stop.cancel();
        self.ended().await;
    }

    pub fn stop_on_drop(&self) -> DropGuard {
        self.stop.clone().drop_guard()
    }

    /// Whether a stream that is cut is kept whole in a file.
    pub fn is_saved(&self) -> bool {
        lock(&self.output).is_saved
    }

    pub fn unread_bytes(&self) -> u64 {
        lock(&self.output).unread_bytes()
    }

    /// Takes what is new on stdout and stderr. `fit` cuts it to the size of a reply.
    pub async fn read(&self, fit: impl FnOnce([&Capture; 2]) -> [Rendered; 2]) -> [Stream; 2] {
        let [stdout, stderr] = lock(&self.output).read(self.ended.is_cancelled(), fit);
        let with_file = async |(stream, place): (Stream, saved::Place)| Stream {
            saved: place.saved(stream.total).await,
            ..stream
        };
        [with_file(stdout).await, with_file(stderr).await]
    }
}
