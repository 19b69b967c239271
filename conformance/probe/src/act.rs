//! Acts out a script.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::process::{Command, exit};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{F_GETFL, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, Signal, kill, raise};
use nix::unistd::{Pid, dup2_stderr, dup2_stdin, dup2_stdout, setpgid, setsid};

use crate::event::{Digest, Event, Facts};
use crate::link::{ABANDONED, Link};
use crate::script::{LEADER, Script, Step, Stream};
use crate::{facts, sys};

const BLOCK: usize = 64 << 10;

pub fn main(folder: &Path) -> ! {
    let facts = facts::gather();
    let begin = || -> io::Result<()> {
        let name = std::env::args_os().nth(1).ok_or(io::ErrorKind::InvalidInput)?;
        let Script { lifetime, steps } =
            serde_json::from_slice(&std::fs::read(folder.join(&name))?)?;
        let stage =
            Stage { folder: folder.into(), script: name.to_string_lossy().into(), lifetime };
        // Children that have been killed must not linger as zombies of a detached parent.
        sys::ignore(Signal::SIGCHLD);
        stage.play(LEADER, Some(facts), &steps)
    };
    if let Err(error) = begin() {
        eprintln!("shellproof-probe: cannot reach the harness in {}: {error}", folder.display());
    }
    exit(ABANDONED)
}

/// What the processes of one script share.
struct Stage {
    folder: PathBuf,
    script: String,
    lifetime: Duration,
}

impl Stage {
    /// Returns only an error.
    fn play(&self, name: &str, facts: Option<Facts>, steps: &[Step]) -> io::Result<()> {
        let pid = std::process::id();
        let hello = Event::Hello { script: self.script.clone(), name: name.into(), pid, facts };
        let link = Link::open(&self.folder, &hello, self.lifetime)?;
        let last_sign_of_life = Instant::now().into();
        let mut actor =
            Actor { stage: self, link, strict_writes: false, told: 0, last_sign_of_life };
        if let Err(error) = steps.iter().try_for_each(|step| actor.perform(step)) {
            eprintln!("shellproof-probe: {error}");
            actor.link.tell(&Event::trouble(&error));
            actor.exit(ABANDONED);
        }
        actor.exit(0)
    }
}

struct Actor<'a> {
    stage: &'a Stage,
    link: Link,
    strict_writes: bool,
    told: u8,
    last_sign_of_life: Cell<Instant>,
}

impl Actor<'_> {
    fn perform(&mut self, step: &Step) -> io::Result<()> {
        match step {
            Step::Stdout(text) => self.write(Stream::Stdout, text.as_bytes()),
            Step::Stderr(text) => self.write(Stream::Stderr, text.as_bytes()),
            Step::Bytes(stream, bytes) => self.write(*stream, bytes),
            Step::Pieces(stream, text, offsets, limit) => {
                // One allowance for all, since some servers read nothing before the exit.
                let mut allowance = *limit;
                let mut written = 0;
                for end in offsets.iter().copied().filter(|end| *end < text.len()) {
                    self.write(*stream, &text.as_bytes()[written..end.max(written)]);
                    written = end.max(written);
                    let started = Instant::now();
                    while sys::has_unread_output(*stream as i32 + 1)
                        && started.elapsed() < allowance
                    {
                        std::thread::sleep(Duration::from_millis(1));
                    }
                    allowance = allowance.saturating_sub(started.elapsed());
                }
                self.write(*stream, &text.as_bytes()[written..]);
            }
            Step::Flood(stream, pattern) => self.write(*stream, pattern.text().as_bytes()),
            Step::Deluge(stream, pattern, times) => {
                let text = pattern.text();
                (0..*times).for_each(|_| self.write(*stream, text.as_bytes()));
            }
            Step::Chatter(interval) => {
                self.link.tell(&Event::Resting);
                loop {
                    self.write(Stream::Stdout, b"tick\n");
                    std::thread::sleep(*interval);
                }
            }
            Step::ByPath(stream, text) => {
                let path = format!("/dev/{stream}");
                let file = File::options().write(true).truncate(true).open(&path);
                if let Err(error) = file.and_then(|mut file| file.write_all(text.as_bytes())) {
                    self.write(*stream, format!("{path}: {error}\n").as_bytes());
                }
            }
            Step::WidenPipe => {
                #[cfg(target_os = "linux")]
                let _ = fcntl(io::stdout(), nix::fcntl::F_SETPIPE_SZ(1 << 20));
            }
            Step::StrictWrites => self.strict_writes = true,
            Step::ReadStdin => {
                self.tell_if_nonblocking(io::stdin().as_fd());
                self.link.tell(&Event::Stdin(Digest::of(&read_stdin(true))));
            }
            Step::PeekStdin => self.link.tell(&Event::Stdin(Digest::of(&read_stdin(false)))),
            Step::Listen => {
                self.link.tell(&Event::Resting);
                let mut heard = Vec::new();
                while let bytes @ [_, ..] = read_stdin(false).as_slice() {
                    heard.extend(bytes);
                    self.link.tell(&Event::Stdin(Digest::of(&heard)));
                }
            }
            Step::EchoStdin => loop {
                match read_stdin(false).as_slice() {
                    [] => break,
                    bytes => self.write(Stream::Stdout, bytes),
                }
            },
            Step::LeaveStdio => {
                let null = File::options().read(true).write(true).open("/dev/null")?;
                dup2_stdin(&null).and(dup2_stdout(&null)).and(dup2_stderr(&null))?;
            }
            Step::Hold => {
                self.link.tell(&Event::Resting);
                self.told = self.link.wait();
            }
            Step::Sleep(length) => std::thread::sleep(*length),
            Step::Suspend => {
                sys::continue_on_input(self.link.socket());
                self.link.tell(&Event::Resting);
                raise(Signal::SIGSTOP)?;
            }
            Step::Ignore(signal) => sys::ignore(Signal::try_from(*signal)?),
            Step::ExitOnTerm => sys::exit_cleanly_on(Signal::SIGTERM),
            Step::AwaitSignal => {
                [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP].into_iter().for_each(sys::catch);
                self.link.tell(&Event::Resting);
                // Either thread may get the signal, so `pause` might never return.
                while !sys::has_caught() {
                    std::thread::sleep(Duration::from_millis(2));
                }
                self.link.tell(&Event::Resting);
            }
            Step::Setsid => drop(setsid()?),
            Step::NewGroup => setpgid(Pid::from_raw(0), Pid::from_raw(0))?,
            Step::KillGroup => kill(Pid::from_raw(0), Signal::SIGTERM)?,
            Step::Fork(name, steps) => drop(self.fork(|stage| stage.play(name, None, steps))?),
            Step::Orphan(name, steps) => {
                let parent = self.fork(|stage| match sys::fork() {
                    Ok(Some(_)) => Ok(()),
                    Ok(None) => stage.play(name, None, steps),
                    Err(error) => Link::complain(&stage.folder, &error),
                })?;
                // With SIGCHLD ignored this fails, but only once the parent has gone.
                let _ = nix::sys::wait::waitpid(parent, None);
            }
            Step::ForkDetaching(name, work) => drop(self.fork(|stage| {
                let started = Instant::now();
                while started.elapsed() < *work {}
                setsid()?;
                stage.play(name, None, &[Step::Hold])
            })?),
            Step::Swarm(count, interval) => {
                for index in 0..*count {
                    self.fork(|stage| stage.play(&format!("swarm-{index}"), None, &[Step::Hold]))?;
                    std::thread::sleep(*interval);
                }
            }
            Step::Run(argv, env) => {
                sys::restore_default(Signal::SIGCHLD);
                let (program, args) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
                Command::new(program).args(args).envs(env).status()?;
            }
            Step::Signal(number) => {
                let signal = Signal::try_from(*number)?;
                setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
                sys::restore_default(signal);
                SigSet::from(signal).thread_unblock()?;
                self.link.tell(&Event::Goodbye);
                raise(signal)?;
            }
            Step::Exit(code) => self.exit((*code).into()),
            Step::ExitAsTold => self.exit(self.told.into()),
        }
        Ok(())
    }

    fn fork(&self, child: impl FnOnce(&Stage) -> io::Result<()>) -> io::Result<Pid> {
        sys::fork().map(|forked| {
            forked.unwrap_or_else(|| {
                self.link.disown();
                exit(child(self.stage).map_or(ABANDONED, |()| 0))
            })
        })
    }

    fn write(&self, stream: Stream, mut bytes: &[u8]) {
        let stdout = io::stdout();
        let stderr = io::stderr();
        let fd = if stream == Stream::Stdout { stdout.as_fd() } else { stderr.as_fd() };
        self.tell_if_nonblocking(fd);
        while !bytes.is_empty() {
            match nix::unistd::write(fd, &bytes[..bytes.len().min(BLOCK)]) {
                Ok(written) => {
                    bytes = &bytes[written..];
                    if self.last_sign_of_life.get().elapsed() > Duration::from_secs(1) {
                        self.last_sign_of_life.set(Instant::now());
                        self.link.tell(&Event::Writing);
                    }
                }
                Err(Errno::EAGAIN | Errno::EINTR) => {
                    let _ = poll(&mut [PollFd::new(fd, PollFlags::POLLOUT)], PollTimeout::NONE);
                }
                Err(_) if self.strict_writes => {
                    sys::restore_default(Signal::SIGPIPE);
                    let _ = raise(Signal::SIGPIPE);
                    exit(ABANDONED);
                }
                Err(_) => return,
            }
        }
    }

    /// Most programs fail on EAGAIN. The probe waits it out, so that only one row is concerned.
    fn tell_if_nonblocking(&self, fd: BorrowedFd) {
        if fcntl(fd, F_GETFL).is_ok_and(|flags| flags & libc::O_NONBLOCK != 0) {
            self.link.tell(&Event::Nonblocking(fd.as_raw_fd()));
        }
    }

    fn exit(&self, code: i32) -> ! {
        self.link.tell(&Event::Goodbye);
        exit(code)
    }
}

/// One read, or all of them up to EOF.
fn read_stdin(to_the_end: bool) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut block = vec![0; BLOCK];
    let mut stdin = io::stdin();
    loop {
        match stdin.read(&mut block) {
            Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EINTR)) => {
                let _ =
                    poll(&mut [PollFd::new(stdin.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE);
            }
            Ok(0) | Err(_) => return bytes,
            Ok(length) if to_the_end => bytes.extend_from_slice(&block[..length]),
            Ok(length) => return block[..length].to_vec(),
        }
    }
}
