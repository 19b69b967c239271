//! What one service can do: start a command, check its health, and tell of its fate.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use shellproof_config::{Before, Healthcheck, Test};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::network;
use super::status::Status;
use crate::job::{Cause, Command, Job, Keep, News, Notices, Root, Transcript};
use crate::process::os::{SYSTEM_SHELL, signal_name};
use crate::process::{Engine, Exit, Grace};

/// So much of what a failed check printed is shown.
const CHECK_OUTPUT_BYTES: usize = 200;
const CHECK_GRACE: Duration = Duration::from_millis(500);

/// What all services share.
pub struct Site {
    pub engine: Arc<Engine>,
    pub root: Arc<Root>,
    pub notices: Notices,
    pub shutdown: CancellationToken,
    pub entries: Vec<(Before, watch::Sender<Status>)>,
}

#[derive(Clone)]
pub struct Service {
    pub site: Arc<Site>,
    pub index: usize,
    /// Of all its runs.
    pub output: Transcript,
}

impl Service {
    pub fn config(&self) -> &Before {
        &self.site.entries[self.index].0
    }

    pub fn status(&self) -> Status {
        self.site.entries[self.index].1.borrow().clone()
    }

    pub fn update(&self, change: impl FnOnce(&mut Status)) {
        self.site.entries[self.index].1.send_modify(change);
    }

    pub async fn until(&self, holds: impl FnMut(&Status) -> bool) -> Status {
        self.site.until(self.index, holds).await
    }

    pub fn note_ready(&self) {
        self.update(|it| (it.is_ready, it.is_given_up) = (true, false));
    }

    /// The model never sees the log. Of each `topic` it hears only the latest.
    pub fn tell(&self, topic: News, what: &str) {
        let Before { command, place, .. } = self.config();
        let notice = format!("the service {} {:?} {what}", place.id, format!("{:.100}", command.0));
        self.site.notices.replace((topic, self.index), notice);
    }

    pub fn start_run(&self) -> io::Result<Arc<Job>> {
        let config = self.config();
        let grace = Grace::for_service(config.stop_grace(), config.place.stage);
        self.start(&config.command.0, Duration::MAX, grace, self.output.clone())
    }

    /// One attempt.
    pub async fn check(&self, check: &Healthcheck) -> anyhow::Result<()> {
        let limit = check.attempt_limit();
        let in_time = match &check.test {
            Test::Tcp(address) => {
                let dialled = timeout(limit, network::connect(&address.0)).await.ok();
                dialled.map(|stream| stream.map(drop).map_err(Into::into))
            }
            Test::Http(url) => timeout(limit, network::get(url)).await.ok(),
            Test::Command(command) => self.run_check(&command.0, limit).await.transpose(),
        };
        in_time.with_context(|| format!("no answer within {limit:?}"))?
    }

    /// `None` if it took too long.
    async fn run_check(&self, line: &str, limit: Duration) -> anyhow::Result<Option<()>> {
        let output = Keep { bytes: CHECK_OUTPUT_BYTES, ..Keep::default() }.begin();
        let job = self.start(line, limit, Grace::for_command(CHECK_GRACE), output)?;
        let _ends_with_its_check = job.stop_on_drop();
        let ending = job.ended().await;
        match ending.exit.filter(|_| ending.cause == Cause::OwnExit) {
            None => Ok(None),
            Some(Exit::Code(0)) => Ok(Some(())),
            Some(exit) => {
                let streams = job.read(|all| all.map(|it| it.render(CHECK_OUTPUT_BYTES))).await;
                let said = streams.map(|stream| stream.text).concat();
                let words: Vec<_> = said.split_whitespace().collect();
                let joint = if words.is_empty() { "" } else { ": " };
                bail!("{}{joint}{}", in_words(exit), words.join(" "))
            }
        }
    }

    fn start(
        &self,
        line: &str,
        timeout: Duration,
        grace: Grace,
        output: Transcript,
    ) -> io::Result<Arc<Job>> {
        let directory = self.site.root.enter(None).map_err(io::Error::other)?;
        if directory.is_deleted() {
            return Err(io::Error::other("the working directory was deleted"));
        }
        let argv: Vec<_> = SYSTEM_SHELL.into_iter().chain([line]).map(String::from).collect();
        let env = &std::env::vars_os().collect();
        let command = Command {
            argv: &argv,
            env,
            directory: &directory,
            timeout,
            grace,
            input: None,
            output,
        };
        // At shutdown its supervisor stops it, when its turn has come.
        Job::start(&self.site.engine, command, &CancellationToken::new())
    }
}

impl Site {
    pub async fn until(&self, index: usize, holds: impl FnMut(&Status) -> bool) -> Status {
        let mut statuses = self.entries[index].1.subscribe();
        statuses.wait_for(holds).await.expect("the sender is ours").clone()
    }
}

pub fn in_words(exit: Exit) -> String {
    match exit {
        Exit::Code(code) => format!("exit code {code}"),
        Exit::Signal(number) => format!("signal {}", signal_name(number)),
    }
}
