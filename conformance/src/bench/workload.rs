//! The command that is timed, and the floor: that same command started directly.

use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, ensure};

use super::timed;
use crate::adapter::{Form, Outcome, Request};
use crate::lab::{Call, Lab};
use crate::probe::{Step, Stream};
use crate::scratch::text_of;
use crate::text::shell_line;

/// The command has two spaces between two of these and its output one, so a server that
/// merely repeats the command does not pass.
const WORD: &str = "zqb";
const OUTPUT: &str = "zqb zqb";

pub struct Workload {
    pub name: String,
    pub request: Request,
    direct: Vec<String>,
}

impl Workload {
    /// `echo` through `sh -c`; for an allow-list that refuses that, `echo` alone; or the probe.
    pub fn simplest_allowed(lab: &mut Lab) -> anyhow::Result<Self> {
        let line = format!("echo {WORD}  {WORD}");
        let through_shell = ["sh", "-c", &line].map(String::from).to_vec();
        let plain = ["echo", WORD, WORD].map(String::from).to_vec();
        let form = lab.tool.arguments.form;
        for argv in [through_shell, plain].into_iter().take(if form == Form::Shell { 1 } else { 2 })
        {
            let request = Request {
                argv: argv.clone(),
                line: (form == Form::Shell).then(|| line.clone()),
                ..Request::default()
            };
            let mut call = Call::verbatim(&argv.iter().map(String::as_str).collect::<Vec<_>>());
            if let Some(line) = &request.line {
                call = call.within(line);
            }
            if Self::verify(&lab.attempt(call)?.0).is_ok() {
                return Ok(Self {
                    name: format!("`{}`", shell_line(&argv)),
                    request,
                    direct: located(argv),
                });
            }
        }
        Self::of_probe(lab, &[Step::Stdout(OUTPUT.into())])
    }

    pub fn of_probe(lab: &mut Lab, steps: &[Step]) -> anyhow::Result<Self> {
        let script = lab.script(steps)?;
        let mut direct = vec![text_of(&lab.folder.probe()), script.clone()];
        if lab.tool.arguments.form == Form::Shell {
            direct = vec!["sh".into(), "-c".into(), shell_line(&direct)];
        }
        let request = Request { argv: vec![lab.probe(), script], ..Request::default() };
        Ok(Self { name: "the probe".into(), request, direct: located(direct) })
    }

    /// So that a fast error is never counted as a fast call.
    pub fn verify(outcome: &Outcome) -> anyhow::Result<()> {
        ensure!(
            outcome.has_status(0) && outcome.has(Stream::Stdout, OUTPUT),
            "a call went wrong: {outcome}"
        );
        Ok(())
    }

    /// Spawns it (std uses `posix_spawn` here), reads both pipes and awaits its exit.
    pub fn run_directly(&self) -> anyhow::Result<Duration> {
        let mut command = Command::new(&self.direct[0]);
        command
            .args(&self.direct[1..])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        // The least that a server would pass on, so that the floor is a floor.
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        let mut block = vec![0; 64 << 10];
        timed(|| {
            let mut child = command.spawn()?;
            let (mut stdout, mut stderr) =
                child.stdout.take().zip(child.stderr.take()).context("no pipes")?;
            // The workloads write to stdout alone, so the pipes can be read in turn.
            while stdout.read(&mut block)? > 0 {}
            while stderr.read(&mut block)? > 0 {}
            let status = child.wait()?;
            ensure!(status.success(), "{} failed when started directly ({status})", self.name);
            Ok(())
        })
    }

    pub fn run_directly_in_parallel(
        &self,
        calls: usize,
        at_once: usize,
    ) -> anyhow::Result<Duration> {
        let begun = AtomicUsize::new(0);
        let work = || {
            (0..)
                .take_while(|_| begun.fetch_add(1, Relaxed) < calls)
                .try_for_each(|_| self.run_directly().map(drop))
        };
        timed(|| {
            std::thread::scope(|scope| {
                let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work);
                let workers: Result<Vec<_>, _> = (0..at_once).map(spawn).collect();
                workers
                    .context("cannot start a thread")?
                    .into_iter()
                    .try_for_each(|worker| worker.join().ok().context("a worker panicked")?)
            })
        })
    }
}

/// With the program's full path, so that the floor does not pay for a search.
fn located(mut argv: Vec<String>) -> Vec<String> {
    let found = ["/bin", "/usr/bin"]
        .iter()
        .map(|folder| PathBuf::from(folder).join(&argv[0]))
        .find(|path| path.is_file());
    argv[0] = found.map_or(argv[0].clone(), |path| text_of(&path));
    argv
}
