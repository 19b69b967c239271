//! From the spawn to the sweep: feed the input, drain the output, and see what ends the command.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::{Command, Job, Transcript};
use crate::process::os::{self, InputPipe, Launch, OutputPipe};
use crate::process::{Engine, Exit, Session, Sweep, lock};

pub struct Process {
    session: Session,
    stdin: Option<InputPipe>,
    /// stdout and stderr.
    pipes: [OutputPipe; 2],
}

#[derive(Clone, Default)]
pub struct Ending {
    pub cause: Cause,
    /// Absent only when the leader could not be killed.
    pub exit: Option<Exit>,
    pub duration: Duration,
    pub sweep: Sweep,
}

/// What ended a job.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Cause {
    #[default]
    OwnExit,
    Timeout,
    Stop,
}

pub fn spawn(engine: &Arc<Engine>, command: &Command) -> io::Result<Process> {
    // Never the server's own stdin or stdout, which carry the protocol.
    let (their_stdin, stdin) = command.input.is_some().then(os::pipe).transpose()?.unzip();
    let stdin = stdin.map(InputPipe::new).transpose()?;
    let (stdout, their_stdout) = os::pipe()?;
    let (stderr, their_stderr) = os::pipe()?;
    let launch = Launch {
        argv: command.argv,
        env: command.env,
        directory: command.directory,
        stdin: their_stdin.as_ref(),
        output: [&their_stdout, &their_stderr],
    };
    let session = engine.spawn(launch, command.grace)?;
    Ok(Process { session, stdin, pipes: [OutputPipe::new(stdout)?, OutputPipe::new(stderr)?] })
}

pub async fn live(job: Arc<Job>, Process { mut session, stdin, pipes }: Process) {
    let ended = job.ended.clone().drop_guard();
    let output = &job.output;
    let feed = async {
        if let Some((input, stdin)) = job.input.as_ref().zip(stdin) {
            input.feed(stdin).await;
        }
    };
    // The end is never EOF: a background process may hold the pipes, and a command may close
    // them early.
    tokio::select! {
        biased;
        ending = end(&job, &mut session) => *lock(&job.ending) = ending,
        _ = async { tokio::join!(feed, collect(output, &pipes), std::future::pending::<()>()) } => {}
    }
    for (stream, pipe) in pipes.iter().enumerate() {
        pipe.drain(|bytes| lock(output).push(stream, bytes));
    }
    lock(output).close();
    let logged = lock(output).for_log.is_some().then(|| output.clone());
    drop((job, ended));

    // The reply goes first: reaping and closing are slow, and nobody waits for them.
    tokio::task::yield_now().await;
    if let Some(output) = &logged {
        pass_on_to_log(output).await;
    }
    drop(session);
    // A detached process may still hold a pipe. Closing it would kill that process with SIGPIPE,
    // and not reading would block it.
    if let Some(output) = logged {
        collect(&output, &pipes).await;
    } else {
        let [stdout, stderr] = pipes;
        tokio::join!(stdout.discard(), stderr.discard());
    }
}

async fn collect(output: &Transcript, pipes: &[OutputPipe; 2]) {
    let pump = async |stream: usize| {
        while pipes[stream].next(|bytes| lock(output).push(stream, bytes)).await {
            pass_on_to_log(output).await;
            let store = lock(output).store_in_use(stream);
            if let Some(store) = store {
                store.has_room().await;
            }
        }
    };
    tokio::join!(pump(0), pump(1));
}

async fn pass_on_to_log(output: &Transcript) {
    if lock(output).for_log.as_ref().is_some_and(|waiting| !waiting.is_empty()) {
        let take = || lock(output).for_log.as_mut().map(std::mem::take).unwrap_or_default();
        shellproof_common::log::forward(take).await;
    }
}

/// Waits until the leader exits, the timeout passes or the job is stopped, and then sweeps.
async fn end(job: &Job, session: &mut Session) -> Ending {
    let interruption = || async {
        let left = job.timeout.saturating_sub(job.started.elapsed());
        let timed_out = job.stop.run_until_cancelled(tokio::time::sleep(left)).await;
        timed_out.map_or(Cause::Stop, |()| Cause::Timeout)
    };
    let cause = tokio::select! {
        biased;
        _ = session.tree.exited() => Cause::OwnExit,
        cause = interruption() => cause,
    };
    // An exit that we had not yet heard of came first.
    let cause = if session.tree.exit().is_some() { Cause::OwnExit } else { cause };
    let duration = job.started.elapsed();
    job.is_ending.cancel();
    let sweep = session.sweep(interruption()).await;
    Ending { cause, exit: session.tree.exit(), duration, sweep }
}
