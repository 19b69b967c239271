//! From the spawn to the sweep: feed the input, drain the output, and see what ends the command.

use std::ffi::{CString, OsString};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::unix::pipe::Sender;

use super::pipe::OutputPipe;
use super::{Command, Job, program};
use crate::process::{self, Engine, Exit, Launch, Session, lock};

pub struct Process {
    session: Session,
    stdin: Option<Sender>,
    /// stdout and stderr, unless the log has them.
    pipes: Option<[OutputPipe; 2]>,
}

#[derive(Clone, Copy, Default)]
pub struct Ending {
    pub cause: Cause,
    /// Absent only when the leader could not be killed.
    pub exit: Option<Exit>,
    pub duration: Duration,
    pub background_killed: usize,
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
    let word = |word: &String| CString::new(word.as_str());
    let entry = |(name, value): (&OsString, &OsString)| {
        CString::new([name.as_bytes(), b"=", value.as_bytes()].concat())
    };
    let argv: Vec<CString> = command.argv.iter().map(word).collect::<Result<_, _>>()?;
    let env: Vec<CString> = command.env.iter().map(entry).collect::<Result<_, _>>()?;
    let program = program::find(&command.argv[0], command.env, command.directory)?;

    let (their_stdin, stdin) = command.input.is_some().then(process::pipe).transpose()?.unzip();
    let their_stdin = their_stdin.as_ref().map_or(engine.null.as_fd(), AsFd::as_fd);
    let stdin = stdin.map(Sender::from_owned_fd).transpose()?;
    let (stdout, their_stdout) = process::pipe()?;
    let (stderr, their_stderr) = process::pipe()?;
    let session = engine.spawn(Launch {
        program: &program,
        argv: &argv,
        env: &env,
        directory: command.directory,
        stdio: [their_stdin, their_stdout.as_fd(), their_stderr.as_fd()],
    })?;

    let pipes = [OutputPipe::new(stdout)?, OutputPipe::new(stderr)?];
    if command.keep.is_some() {
        return Ok(Process { session, stdin, pipes: Some(pipes) });
    }
    for pipe in pipes {
        tokio::spawn(pipe.forward_to_log());
    }
    Ok(Process { session, stdin, pipes: None })
}

pub async fn live(job: Arc<Job>, Process { mut session, stdin, pipes }: Process) {
    let ended = job.ended.clone().drop_guard();
    let output = &job.output;
    let sink = |stream| move |bytes: &[u8]| lock(output).push(stream, bytes);
    let feed = async {
        if let Some((input, stdin)) = job.input.as_ref().zip(stdin) {
            input.feed(stdin).await;
        }
    };
    let collect = async {
        if let Some([stdout, stderr]) = &pipes {
            tokio::join!(stdout.pump(sink(0)), stderr.pump(sink(1)));
        }
    };
    // The end is never EOF: a background process may hold the pipes, and a command may close
    // them early.
    tokio::select! {
        biased;
        ending = end(&job, &mut session) => *lock(&job.ending) = ending,
        _ = async { tokio::join!(feed, collect, std::future::pending::<()>()) } => {}
    }
    for (stream, pipe) in pipes.iter().flatten().enumerate() {
        pipe.drain(sink(stream));
    }
    lock(output).close();
    drop((job, ended));

    // The reply goes first: reaping and closing are slow, and nobody waits for them.
    tokio::task::yield_now().await;
    drop(session);
    // A detached process may still hold a pipe. Closing it would kill that process with SIGPIPE,
    // and not reading would block it.
    if let Some([stdout, stderr]) = pipes {
        tokio::join!(stdout.discard(), stderr.discard());
    }
}

/// Waits until the leader exits, the timeout passes or the job is stopped, and then sweeps.
async fn end(job: &Job, session: &mut Session) -> Ending {
    let cause = tokio::select! {
        biased;
        _ = session.exited() => Cause::OwnExit,
        () = job.stop.cancelled() => Cause::Stop,
        () = tokio::time::sleep(job.timeout) => Cause::Timeout,
    };
    // An exit that we had not yet heard of came first.
    let cause = if session.exit().is_some() { Cause::OwnExit } else { cause };
    let duration = job.started.elapsed();
    let background_killed = session.sweep().await;
    Ending { cause, exit: session.exit(), duration, background_killed }
}
