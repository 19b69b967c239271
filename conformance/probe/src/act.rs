//! Acts out a script.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, exit};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::event::{Digest, Event, Facts};
use crate::line::Line;
use crate::link::{self, ABANDONED, Link};
use crate::os;
use crate::os::signal::*;
use crate::script::{LEADER, Script, Step, Stream};

const BLOCK: usize = 64 << 10;
/// Given to an orphan's parent.
const AS_PARENT: &str = "parent";
/// Given to a child that detaches, with the microseconds that it works first.
const DETACH_AFTER: &str = "detach-after-";

pub fn main() -> ! {
    let argument = |place| std::env::args_os().nth(place).unwrap_or_default();
    let program = std::env::current_exe().unwrap_or_else(|_| argument(0).into());
    let part = Part { program, address: argument(1).to_string_lossy().into() };
    if let Err(error) = part.begin(&argument(2).to_string_lossy()) {
        eprintln!("shellproof-probe: {error}");
    }
    exit(ABANDONED)
}

/// One process's part in a script.
struct Part {
    program: PathBuf,
    /// The script's name, and for a child the place of each step that led to it, as in `s1.2.0`.
    address: String,
}

impl Part {
    fn folder(&self) -> &Path {
        self.program.parent().unwrap_or(&self.program)
    }

    fn script(&self) -> &str {
        self.address.split('.').next().unwrap_or_default()
    }

    /// `detail` is what a parent added to the address. Returns only an error.
    fn begin(&self, detail: &str) -> io::Result<()> {
        let is_leader = self.address == self.script();
        let facts = is_leader.then(os::gather_facts);
        // Children that have been killed must not linger as zombies of a detached parent.
        os::ignore(SIGCHLD);
        if !is_leader {
            self.prepare_child(detail)?;
        }
        let (line, Script { lifetime, steps }) = link::dial(self.folder(), self.script())?;
        let mut origin = &Step::Fork(LEADER.into(), steps);
        for place in self.address.split('.').skip(1) {
            let step = match (origin, place.parse::<usize>()) {
                (Step::Fork(_, steps) | Step::Orphan(_, steps), Ok(place)) => steps.get(place),
                _ => None,
            };
            origin = step.ok_or(io::ErrorKind::InvalidInput)?;
        }
        match origin {
            Step::Fork(name, steps) | Step::Orphan(name, steps) => {
                self.play(line, name, facts, steps, lifetime)
            }
            Step::ForkDetaching(name, _) => self.play(line, name, None, &[Step::Hold], lifetime),
            _ => self.play(line, &format!("swarm-{detail}"), None, &[Step::Hold], lifetime),
        }
    }

    /// What a child does before it has its script, the wait for which would show as a sleep.
    fn prepare_child(&self, detail: &str) -> io::Result<()> {
        if detail == AS_PARENT {
            let Err(error) = self.run_again(&self.address, "", false) else { exit(0) };
            return Link::complain(self.folder(), self.script(), &error).and(Err(error));
        }
        if let Some(Ok(work)) = detail.strip_prefix(DETACH_AFTER).map(str::parse) {
            let started = Instant::now();
            while started.elapsed() < Duration::from_micros(work) {}
            os::leave_session()?;
        }
        Ok(())
    }

    fn play(
        &self,
        line: Arc<dyn Line>,
        name: &str,
        facts: Option<Facts>,
        steps: &[Step],
        lifetime: Duration,
    ) -> io::Result<()> {
        let hello = Event::Hello(
            self.script().into(),
            name.into(),
            std::process::id(),
            facts.map(Box::new),
        );
        let link = Link::open(line, &hello, lifetime)?;
        let last_sign_of_life = Instant::now().into();
        let mut actor =
            Actor { part: self, link, strict_writes: false, told: 0, last_sign_of_life };
        let perform = |(place, step)| actor.perform(place, step);
        if let Err(error) = steps.iter().enumerate().try_for_each(perform) {
            eprintln!("shellproof-probe: {error}");
            actor.link.tell(&Event::trouble(&error));
            actor.exit(ABANDONED);
        }
        actor.exit(0)
    }

    fn run_again(&self, address: &str, detail: &str, will_detach: bool) -> io::Result<Child> {
        os::start_child(Command::new(&self.program).args([address, detail]), will_detach)
    }
}

struct Actor<'a> {
    part: &'a Part,
    link: Link,
    strict_writes: bool,
    told: u8,
    last_sign_of_life: Cell<Instant>,
}

impl Actor<'_> {
    fn perform(&mut self, place: usize, step: &Step) -> io::Result<()> {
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
                    while os::has_unread_output(*stream) && started.elapsed() < allowance {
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
                let path = os::path_of(*stream);
                let file = File::options().write(true).truncate(true).open(&path);
                if let Err(error) = file.and_then(|mut file| file.write_all(text.as_bytes())) {
                    self.write(*stream, format!("{path}: {error}\n").as_bytes());
                }
            }
            Step::WidenPipe => os::widen_stdout(),
            Step::StrictWrites => self.strict_writes = true,
            Step::ReadStdin => {
                self.tell_if_nonblocking(0);
                self.link.tell(&Event::Stdin(Digest::of(&read_stdin(true))));
            }
            Step::PeekStdin => self.link.tell(&Event::Stdin(Digest::of(&read_stdin(false)))),
            Step::TakeStdin(length) => {
                let mut heard = Vec::new();
                while heard.len() < *length
                    && let bytes @ [_, ..] = read_stdin(false).as_slice()
                {
                    heard.extend(bytes);
                }
                self.link.tell(&Event::Stdin(Digest::of(&heard)));
            }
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
            Step::LeaveStdio => os::leave_stdio()?,
            Step::Hold => {
                self.link.tell(&Event::Resting);
                self.told = self.link.wait();
            }
            Step::Sleep(length) => std::thread::sleep(*length),
            Step::Suspend => {
                self.link.continue_on_input();
                self.link.tell(&Event::Resting);
                os::suffer(SIGSTOP)?;
            }
            Step::Ignore(signal) => {
                os::ignore(*signal);
                if *signal == SIGTERM {
                    self.link.tell(&Event::Stubborn);
                }
            }
            Step::ExitOnTerm => os::exit_cleanly_on(SIGTERM),
            Step::AwaitSignal => {
                let signals = [SIGTERM, SIGINT, SIGHUP];
                signals.into_iter().for_each(os::catch);
                self.link.tell(&Event::Resting);
                // Either thread may get the signal, so `pause` might never return.
                while !signals.into_iter().any(os::has_caught) {
                    std::thread::sleep(Duration::from_millis(2));
                }
                self.link.tell(&Event::Resting);
            }
            Step::Setsid => os::leave_session()?,
            Step::NewGroup => {
                os::leave_group()?;
                self.link.tell(&Event::Regrouped);
            }
            Step::KillGroup => os::terminate_own_group()?,
            Step::Fork(..) => drop(self.start_child(place, step, "")?),
            Step::ForkDetaching(_, work) => {
                drop(self.start_child(
                    place,
                    step,
                    &format!("{DETACH_AFTER}{}", work.as_micros()),
                )?);
            }
            // With SIGCHLD ignored the wait fails, but only once the parent has gone.
            Step::Orphan(..) => drop(self.start_child(place, step, AS_PARENT)?.wait()),
            Step::Swarm(count, interval) => {
                for index in 0..*count {
                    self.start_child(place, step, &index.to_string())?;
                    std::thread::sleep(*interval);
                }
            }
            Step::Run(argv, env) => {
                os::restore_default(SIGCHLD);
                let (program, args) = argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
                Command::new(program).args(args).envs(env).status()?;
            }
            Step::Signal(signal) => {
                self.link.tell(&Event::Goodbye);
                os::suffer(*signal)?;
            }
            Step::Exit(code) => self.exit((*code).into()),
            Step::ExitAsTold => self.exit(self.told.into()),
            Step::DieIfTold(value) if *value == self.told => {
                self.perform(place, &Step::Signal(SIGKILL))?;
            }
            Step::DieIfTold(_) => {}
        }
        Ok(())
    }

    fn start_child(&self, place: usize, step: &Step, detail: &str) -> io::Result<Child> {
        self.part.run_again(&format!("{}.{place}", self.part.address), detail, step.detaches())
    }

    fn write(&self, stream: Stream, mut bytes: &[u8]) {
        self.tell_if_nonblocking(stream.descriptor());
        while !bytes.is_empty() {
            match os::write(stream, &bytes[..bytes.len().min(BLOCK)]) {
                Ok(written) => {
                    bytes = &bytes[written..];
                    if self.last_sign_of_life.get().elapsed() > Duration::from_secs(1) {
                        self.last_sign_of_life.set(Instant::now());
                        self.link.tell(&Event::Writing);
                    }
                }
                Err(_) if self.strict_writes => {
                    let _ = os::suffer(SIGPIPE);
                    exit(ABANDONED);
                }
                Err(_) => return,
            }
        }
    }

    /// Most programs fail on EAGAIN. The probe waits it out, so that only one row is concerned.
    fn tell_if_nonblocking(&self, fd: i32) {
        if os::is_nonblocking(fd) {
            self.link.tell(&Event::Nonblocking(fd));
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
    loop {
        match os::read_stdin(&mut block) {
            Ok(0) | Err(_) => return bytes,
            Ok(length) if to_the_end => bytes.extend_from_slice(&block[..length]),
            Ok(length) => return block[..length].to_vec(),
        }
    }
}
