//! The floor: a command started directly with `posix_spawn`, two pipes read, the exit awaited.
//!
//! Whatever can be prepared once is prepared off the clock, so no server can do less.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, posix_spawn};
use nix::sys::wait::{WaitStatus, waitpid};

/// The floor's whole environment. Cargo's own holds an `LD_LIBRARY_PATH` that would slow it.
pub const ENVIRONMENT: [(&str, &str); 2] =
    [("PATH", "/usr/local/bin:/usr/bin:/bin"), ("LANG", "C")];

pub struct Floor {
    words: Vec<String>,
    argv: Vec<CString>,
    env: Vec<CString>,
    null: File,
    buffer: Vec<u8>,
}

pub struct FloorRun {
    pub took: Duration,
    /// On stdout and stderr together.
    pub bytes: u64,
}

impl Floor {
    /// The first word is the program's path.
    pub fn new(words: &[String]) -> anyhow::Result<Self> {
        let env = ENVIRONMENT.map(|(name, value)| CString::new(format!("{name}={value}")));
        Ok(Self {
            words: words.to_vec(),
            argv: words.iter().map(|word| CString::new(word.as_str())).collect::<Result<_, _>>()?,
            env: env.into_iter().collect::<Result<_, _>>()?,
            null: File::open("/dev/null")?,
            buffer: vec![0; 1 << 16],
        })
    }

    /// It is an error unless the command succeeds.
    pub fn run(&mut self) -> anyhow::Result<FloorRun> {
        let started = Instant::now();
        let ran = self.spawn_and_wait();
        let took = started.elapsed();
        let failed = || format!("{:?} failed when started directly", self.words);
        let (status, bytes) = ran.with_context(failed)?;
        ensure!(matches!(status, WaitStatus::Exited(_, 0)), "{} ({status:?})", failed());
        Ok(FloorRun { took, bytes })
    }

    /// The time that `runs` runs take, shared among `threads`.
    pub fn run_in_parallel(&self, runs: usize, threads: usize) -> anyhow::Result<Duration> {
        let floors: Vec<Self> =
            (0..threads).map(|_| Self::new(&self.words)).collect::<Result<_, _>>()?;
        let begun = AtomicUsize::new(0);
        let work = |mut floor: Self| {
            while begun.fetch_add(1, Relaxed) < runs {
                floor.run()?;
            }
            anyhow::Ok(())
        };
        let started = Instant::now();
        std::thread::scope(|scope| {
            let spawn = |floor| std::thread::Builder::new().spawn_scoped(scope, || work(floor));
            let workers: io::Result<Vec<_>> = floors.into_iter().map(spawn).collect();
            for worker in workers.context("cannot start a thread")? {
                worker.join().ok().context("a worker panicked")??;
            }
            Ok(started.elapsed())
        })
    }

    fn spawn_and_wait(&mut self) -> io::Result<(WaitStatus, u64)> {
        let (stdout, their_stdout) = io::pipe()?;
        let (stderr, their_stderr) = io::pipe()?;
        let mut actions = PosixSpawnFileActions::init()?;
        actions.add_dup2(self.null.as_raw_fd(), 0)?;
        actions.add_dup2(their_stdout.as_raw_fd(), 1)?;
        actions.add_dup2(their_stderr.as_raw_fd(), 2)?;
        let program = self.argv[0].as_c_str();
        let attributes = PosixSpawnAttr::init()?;
        let child = posix_spawn(program, &actions, &attributes, &self.argv, &self.env)?;
        drop((their_stdout, their_stderr));

        let mut open = vec![stdout, stderr];
        let mut bytes = 0;
        while !open.is_empty() {
            let mut watched: Vec<_> =
                open.iter().map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
            match poll(&mut watched, PollTimeout::NONE) {
                Ok(_) | Err(nix::errno::Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
            let ready: Vec<bool> = watched.iter().map(|pipe| pipe.any() == Some(true)).collect();
            for index in (0..open.len()).rev().filter(|index| ready[*index]) {
                match open[index].read(&mut self.buffer)? {
                    0 => drop(open.remove(index)),
                    length => bytes += length as u64,
                }
            }
        }
        Ok((waitpid(child, None)?, bytes))
    }
}
