//! The `snapshot` area: cases written as data, each a call and its normalised outcome.

use std::collections::BTreeMap;
use std::path::{Component, Path};
use std::sync::Arc;

use anyhow::{Context, ensure};
use include_dir::{Dir, include_dir};
use serde::Deserialize;

use super::prelude::*;
use super::{Check, Level};
use crate::adapter::Outcome;
use crate::files;
use crate::text::regex;

static BUNDLED: Dir = include_dir!("$CARGO_MANIFEST_DIR/snapshots");
const MAX_FLOOD: usize = 4 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    about: String,
    level: Option<Level>,
    call: Request,
    outcome: Expected,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Request {
    script: Vec<Step>,
    /// In place of the probe.
    command: Option<Vec<String>>,
    times_out: bool,
    cap: Option<usize>,
    stdin: Option<String>,
    /// Relative to the root.
    directory: Option<String>,
}

/// Only what is given is compared.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expected {
    ran: Option<bool>,
    status: Option<Status>,
    exit_code: Option<u8>,
    stdout: Option<String>,
    stderr: Option<String>,
    cut: Option<Vec<Stream>>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Success,
    Failure,
    Timeout,
}

pub fn bundled() -> Vec<Check> {
    let mut files: Vec<_> = BUNDLED.files().collect();
    files.sort_by_key(|file| file.path().with_extension(""));
    let parse =
        |file: &include_dir::File| check(file.path(), file.contents_utf8().unwrap_or_default());
    files.into_iter().map(|file| parse(file).expect("a bundled snapshot is valid")).collect()
}

pub fn load(folder: &Path) -> anyhow::Result<Vec<Check>> {
    let entries =
        std::fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let is_yaml =
        |path: &std::path::PathBuf| path.extension().is_some_and(|it| it == "yaml" || it == "yml");
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).filter(is_yaml).collect();
    ensure!(!paths.is_empty(), "{} holds no .yaml file", folder.display());
    paths.sort();
    paths.iter().map(|path| check(path, &files::read_text(path, files::MAX_YAML_MIB)?)).collect()
}

fn check(path: &Path, yaml: &str) -> anyhow::Result<Check> {
    let (file, name) =
        (path.display().to_string(), path.file_stem().unwrap_or_default().to_string_lossy());
    ensure!(
        regex!("^[A-Za-z0-9_.-]+$").is_match(&name),
        "{file}: name it with letters, digits and dashes"
    );
    let case: Case = files::parse_yaml(yaml, &file)?;
    let Expected { ran, status, exit_code, stdout, stderr, cut } = &case.outcome;
    let expects = [
        ran.is_some(),
        status.is_some(),
        exit_code.is_some(),
        stdout.is_some(),
        stderr.is_some(),
        cut.is_some(),
    ];
    ensure!(expects.contains(&true), "{file}: outcome: expects nothing");
    let too_large = |step: &Step| matches!(step, Flood(_, pattern) if pattern.bytes > MAX_FLOOD);
    ensure!(
        !case.call.script.iter().any(too_large),
        "{file}: flood: over the limit of {MAX_FLOOD} bytes"
    );
    Ok(Check {
        id: format!("snapshot/{name}"),
        level: case.level.unwrap_or(Must),
        tags: &[],
        requirement: case.about.trim().into(),
        why: "It pins one whole outcome, where the other rows each look at one aspect.",
        fix: "Read the diff: `-` lines were expected and `+` lines were observed.",
        run: Arc::new(move |lab| case.run(lab)),
    })
}

impl Case {
    fn run(&self, lab: &mut Lab) -> Checked {
        let request = &self.call;
        let mut call = match &request.command {
            Some(argv) => Call::verbatim(&argv.iter().map(String::as_str).collect::<Vec<_>>()),
            None => Call::new(request.script.clone()).replacing_shell(),
        };
        if let Some(cap) = request.cap {
            if !lab.can_set_cap() || lab.cap(cap) != Some(cap) {
                return skip(format!("the cap cannot be set to {cap}"));
            }
            call = call.cap(cap);
        }
        if let Some(stdin) = &request.stdin {
            lab.needs_stdin()?;
            call = call.stdin(stdin);
        }
        if let Some(directory) = &request.directory {
            let stays_inside =
                Path::new(directory).components().all(|it| matches!(it, Component::Normal(_)));
            let base = if stays_inside { lab.needs_directory()? } else { lab.needs_root()? };
            call = call.directory(&base.join(directory));
        }
        let (outcome, ran) = if request.times_out {
            let timeout = lab.short_timeout()?;
            let running = lab.start(call.timeout(timeout))?;
            (lab.expire(&running, timeout)?, true)
        } else if self.outcome.ran == Some(false) || request.command.is_some() {
            lab.attempt(call).map(|(outcome, leader)| (outcome, leader.is_some()))?
        } else {
            (lab.run(call)?, true)
        };
        let lines = self.outcome.compare(&outcome, ran);
        if lines.is_empty() {
            return skip("the tool's results show nothing that this case fixes");
        }
        let side = |pick: fn(&(String, String)) -> &String| -> String {
            lines.iter().map(|(key, pair)| format!("{key}: {}\n", pick(pair))).collect()
        };
        let (expected, observed) = (side(|pair| &pair.0), side(|pair| &pair.1));
        let diff = similar::TextDiff::from_lines(&expected, &observed);
        let diff: String = diff
            .iter_all_changes()
            .map(|change| format!("\n{} {}", change.tag(), change.value().trim_end()))
            .collect();
        require(
            expected == observed,
            "the outcome that the case gives",
            format!("this difference:{diff}"),
        )
    }
}

impl Expected {
    /// The expected and the observed value of everything that is both given and visible.
    fn compare(&self, outcome: &Outcome, ran: bool) -> BTreeMap<String, (String, String)> {
        let mut lines = BTreeMap::new();
        let mut line = |key: &str, expected: String, observed: String| {
            lines.insert(key.into(), (expected, observed))
        };
        let word = |value: &dyn std::fmt::Debug| format!("{value:?}").to_lowercase();
        self.ran.map(|expected| line("ran", word(&expected), word(&ran)));
        let status = match (outcome.reads_as_success, outcome.timed_out) {
            (true, _) => Status::Success,
            (false, true) => Status::Timeout,
            (false, false) => Status::Failure,
        };
        self.status.map(|expected| line("status", word(&expected), word(&status)));
        let code = outcome.exit_code.map_or("none".into(), |code| code.to_string());
        self.exit_code
            .filter(|_| outcome.shows_codes)
            .map(|expected| line("exit_code", expected.to_string(), code));
        for (stream, expected) in Stream::BOTH.into_iter().zip([&self.stdout, &self.stderr]) {
            let is_exact = outcome.is_exact(stream) && outcome.has_own_place(stream);
            // Where a stream has no exact place of its own, only its presence can be seen.
            let Some(expected) = expected.as_ref().filter(|text| is_exact || !text.is_empty())
            else {
                continue;
            };
            let matches =
                if is_exact { outcome.is(stream, expected) } else { outcome.has(stream, expected) };
            let observed = quote(&outcome.output(stream));
            let observed = if matches {
                quote(expected)
            } else if observed == quote(expected) {
                observed + " (differs in the middle)"
            } else {
                observed
            };
            line(&stream.to_string(), quote(expected), observed);
        }
        if let Some(expected) = &self.cut {
            match Stream::BOTH.map(|stream| outcome.own_cut_flag(stream)) {
                [Some(_), Some(_)] => Stream::BOTH.into_iter().for_each(|stream| {
                    line(
                        &format!("{stream} cut"),
                        word(&expected.contains(&stream)),
                        word(&outcome.admits_cut(stream)),
                    );
                }),
                _ => drop(line(
                    "cut",
                    word(&!expected.is_empty()),
                    word(&Stream::BOTH.iter().any(|it| outcome.admits_cut(*it))),
                )),
            }
        }
        lines
    }
}
