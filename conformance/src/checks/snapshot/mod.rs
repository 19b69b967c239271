//! The `snapshot` area: cases written as data, each a call and its normalised outcome.

mod expected;

use std::path::{Component, Path};
use std::sync::Arc;

use anyhow::{Context, ensure};
use include_dir::{Dir, include_dir};
use serde::Deserialize;
use shellproof_common::{file, yaml};

use self::expected::Expected;
use super::Check;
use super::prelude::*;
use crate::contract::Level;

static BUNDLED: Dir = include_dir!("$CARGO_MANIFEST_DIR/snapshots");
const MAX_FLOOD: usize = 4 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    about: String,
    level: Option<Level>,
    call: CaseCall,
    outcome: Expected,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct CaseCall {
    script: Vec<Step>,
    /// In place of the probe.
    command: Option<Vec<String>>,
    times_out: bool,
    cap: Option<usize>,
    stdin: Option<String>,
    /// Relative to the root.
    directory: Option<String>,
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
    paths.iter().map(|path| check(path, &file::read_text(path, yaml::MAX_FILE_MIB)?)).collect()
}

fn check(path: &Path, text: &str) -> anyhow::Result<Check> {
    let file = path.display().to_string();
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    ensure!(
        regex!("^[A-Za-z0-9_.-]+$").is_match(&name),
        "{file}: name it with letters, digits and dashes"
    );
    let case: Case = yaml::parse(text, &file)?;
    ensure!(case.outcome != Expected::default(), "{file}: outcome: expects nothing");
    let too_large = |step: &Step| matches!(step, Flood(_, pattern) if pattern.bytes > MAX_FLOOD);
    ensure!(
        !case.call.script.iter().any(too_large),
        "{file}: flood: over the limit of {MAX_FLOOD} bytes"
    );
    Ok(Check {
        id: format!("snapshot/{name}"),
        level: case.level.unwrap_or(Must),
        tags: if case.call.cap.is_some() { &[OneReply] } else { &[] },
        needs: case.call.needs(),
        requirement: case.about.trim().into(),
        why: "It pins one whole outcome, where the other rows each look at one aspect.",
        fix: "Read the diff: `-` lines were expected and `+` lines were observed.",
        run: Arc::new(move |lab| case.run(lab)),
    })
}

impl CaseCall {
    fn needs(&self) -> Vec<Need> {
        let mut needs =
            Vec::from_iter(self.script.iter().any(Step::needs_posix).then_some(Need::Posix));
        needs.extend(self.cap.map(Need::ExactCap));
        if self.stdin.is_some() {
            needs.push(Need::Stdin);
        }
        if let Some(directory) = &self.directory {
            needs.push(Need::Directory);
            if !Path::new(directory).components().all(|it| matches!(it, Component::Normal(_))) {
                needs.push(Need::Root);
            }
        }
        if self.times_out {
            needs.push(Need::ShortTimeout);
        }
        needs
    }
}

impl Case {
    fn run(&self, lab: &mut Lab) -> Checked {
        let given = &self.call;
        let mut call = match &given.command {
            Some(argv) => Call::verbatim(&argv.iter().map(String::as_str).collect::<Vec<_>>()),
            None => Call::new(given.script.clone()).replacing_shell(),
        };
        let is_wide = |step: &Step| matches!(step, Flood(_, pattern) if pattern.wide);
        if given.cap.is_some() && given.script.iter().any(is_wide) && !lab.declares_a_cap_in_bytes()
        {
            return unmet("the cap is not declared to count bytes");
        }
        call = call.cap(given.cap);
        if let Some(stdin) = &given.stdin {
            call = call.stdin(stdin);
        }
        if let Some(directory) = &given.directory {
            call = call.directory(&lab.find_accepted_directory()?.join(directory));
        }
        let is_signalled = given.times_out || given.script.iter().any(|it| matches!(it, Signal(_)));
        let shell_speaks = is_signalled && lab.tool().arguments.no_exec;
        if given.times_out {
            let running = lab.start(call.timeout(lab.timeout()?))?;
            self.outcome.verify(&running.expire()?, true, shell_speaks)
        } else if self.outcome.ran == Some(false) || given.command.is_some() {
            let Attempt { outcome, leader } = lab.attempt(call)?;
            self.outcome.verify(&outcome, leader.is_some(), shell_speaks)
        } else {
            self.outcome.verify(&lab.run(call)?.outcome, true, shell_speaks)
        }
    }
}
