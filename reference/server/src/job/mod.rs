//! One command's life. It runs in a task of its own, whether or not anyone waits for it.
//!
//! A tool call and a `before` command are each "start, then wait".

mod capture;
mod input;
mod life;
mod output;
mod pipe;
mod program;
mod root;
mod saved;
mod search;
mod table;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::capture::{Capture, Rendered};
pub use self::input::{Input, MAX_INPUT_BYTES};
pub use self::life::{Cause, Ending};
use self::output::Output;
pub use self::output::{Keep, Stream};
pub use self::program::{check as check_program, find as find_program};
pub use self::root::Root;
pub use self::saved::{Saved, Store};
pub use self::search::MAX_UNTIL_BYTES;
pub use self::table::{Entry, MAX_FINISHED_JOBS, Table};
use crate::process::{Engine, lock};

pub type Environment = BTreeMap<OsString, OsString>;

pub struct Command<'a> {
    pub argv: &'a [String],
    pub env: &'a Environment,
    pub directory: BorrowedFd<'a>,
    pub timeout: Duration,
    /// Without one, stdin is `/dev/null`.
    pub input: Option<Input>,
    /// Without one, the output goes to the server's log.
    pub keep: Option<Keep>,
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
    /// Whether a stream that is cut is kept whole in a file.
    pub is_saved: bool,
    output: Mutex<Output>,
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
        let job = Arc::new(Self {
            started,
            timeout: command.timeout,
            input: command.input,
            is_saved: command.keep.as_ref().is_some_and(|keep| keep.store.is_some()),
            output: Mutex::new(Output::new(command.keep.unwrap_or_default())),
            ending: Mutex::default(),
            ended: CancellationToken::new(),
            stop: shutdown.child_token(),
        });
        tokio::spawn(life::live(job.clone(), process));
        Ok(job)
    }

    /// Waits until the whole tree is gone.
    pub async fn ended(&self) -> Ending {
        self.ended.cancelled().await;
        *lock(&self.ending)
    }

    /// `None` while it runs.
    pub fn ending(&self) -> Option<Ending> {
        self.ended.is_cancelled().then(|| *lock(&self.ending))
    }

    pub fn duration(&self) -> Duration {
        self.ending().map_or_else(|| self.started.elapsed(), |ending| ending.duration)
    }

    /// Waits for the end, or for what `wait` names. Returns its text if that has not been written.
    pub async fn wait<'a>(&self, wait: Option<&'a Wait>) -> Option<&'a str> {
        let Some(Wait { limit, until }) = wait else {
            self.ended().await;
            return None;
        };
        let found = CancellationToken::new();
        // The search ends when its caller leaves.
        let _abandoned = found.drop_guard_ref();
        if let Some(text) = until {
            lock(&self.output).search(text, found.clone());
        }
        // Even a timer of zero would wait for its next tick.
        if !limit.is_zero() {
            let _ = tokio::time::timeout(*limit, found.run_until_cancelled(self.ended())).await;
        }
        until.as_deref().filter(|_| !found.is_cancelled())
    }

    pub async fn stop(&self) {
        self.stop.cancel();
        self.ended().await;
    }

    pub fn stop_on_drop(&self) -> DropGuard {
        self.stop.clone().drop_guard()
    }

    pub fn unread_bytes(&self) -> u64 {
        lock(&self.output).unread_bytes()
    }

    /// Takes what is new on stdout and stderr. `fit` cuts it to the size of a reply.
    pub fn read(&self, fit: impl FnOnce([&Capture; 2]) -> [Rendered; 2]) -> [Stream; 2] {
        lock(&self.output).read(self.ended.is_cancelled(), fit)
    }
}
