//! The command that is timed, and the floor: that same command started directly.

use anyhow::{Context, ensure};
use shellproof_probe::{Step, Stream};
use shellproof_stopwatch::Floor;

use crate::adapter::{Form, Outcome, Request};
use crate::base::words::{shell_line, text_of};
use crate::lab::{Call, Lab};

/// The command has two spaces between two of these and its output one, so a server that
/// merely repeats the command does not pass.
const WORD: &str = "zqb";
const OUTPUT: &str = "zqb zqb";

pub struct Workload {
    pub name: String,
    pub request: Request,
    /// The same, for the lab.
    pub call: Call,
    direct: Vec<String>,
}

impl Workload {
    /// `echo` through `sh -c`; for an allow-list that refuses that, `echo` alone; or the probe.
    pub fn simplest_allowed(lab: &mut Lab) -> anyhow::Result<Self> {
        let line = format!("echo {WORD}  {WORD}");
        let through_shell = ["sh", "-c", &line].map(String::from).to_vec();
        let plain = ["echo", WORD, WORD].map(String::from).to_vec();
        let form = lab.tool().arguments.form;
        // Where no reply tells of a command's end, only the witness can.
        let ways = if !lab.tool().tells_end() {
            0
        } else if form == Form::Shell {
            1
        } else {
            2
        };
        for argv in [through_shell, plain].into_iter().take(ways) {
            let request = Request {
                argv: argv.clone(),
                line: (form == Form::Shell).then(|| line.clone()),
                ..Request::default()
            };
            let call = match &request.line {
                Some(line) => Call::line(line),
                None => Call::verbatim(&argv.iter().map(String::as_str).collect::<Vec<_>>()),
            };
            if Self::verify(&lab.attempt(call.clone())?.outcome).is_ok() {
                return Ok(Self {
                    name: format!("`{}`", shell_line(&argv)),
                    request,
                    call,
                    direct: argv,
                });
            }
        }
        Self::of_probe(lab, &[Step::Stdout(OUTPUT.into())])
    }

    pub fn of_probe(lab: &mut Lab, steps: &[Step]) -> anyhow::Result<Self> {
        let script = lab.script(steps)?.to_string();
        let mut direct = vec![text_of(&lab.folder().probe()), script.clone()];
        if lab.tool().arguments.form == Form::Shell {
            direct = vec!["sh".into(), "-c".into(), shell_line(&direct)];
        }
        let request = Request { argv: vec![lab.probe(), script], ..Request::default() };
        Ok(Self { name: "the probe".into(), request, call: Call::new(steps.to_vec()), direct })
    }

    /// So that a fast error is never counted as a fast call.
    pub fn verify(outcome: &Outcome) -> anyhow::Result<()> {
        ensure!(
            outcome.has_status(0) && outcome.has(Stream::Stdout, OUTPUT),
            "a call went wrong: {outcome}"
        );
        Ok(())
    }

    pub fn floor(&self) -> anyhow::Result<Floor> {
        // With the program's full path, so that the floor does not pay for a search.
        let mut argv = self.direct.clone();
        let program = which::which_in(&argv[0], Some("/bin:/usr/bin"), "/");
        argv[0] = text_of(&program.with_context(|| format!("cannot find {}", argv[0]))?);
        Floor::new(&argv)
    }
}
