//! A shell tool runs the shell that it names, and gives it the command unchanged.

mod programs;
mod script;

use std::collections::BTreeSet;

use shellproof_probe::Digest;

use self::script::{Probes, Script};
use crate::checks::prelude::*;
use crate::lab::unless_refused;

pub const ROWS: &[Row] = &[SHELL_SYNTAX, NAMED_SHELL];

/// The shells that can be told from others, by the variable that each sets.
const SHELLS: [(&str, &str); 4] = [
    ("bash", "BASH_VERSION"),
    ("zsh", "ZSH_VERSION"),
    ("ksh", "KSH_VERSION"),
    ("fish", "FISH_VERSION"),
];

fn running_shell(lab: &mut Lab) -> Checked<&'static str> {
    let versions: String = SHELLS.map(|(_, variable)| format!(" \"${variable}\"")).concat();
    let leader = lab.run(Call::new([]).between("", &versions))?.leader;
    let is_set = |version: &String| !version.is_empty() && !version.starts_with('$');
    let found = SHELLS.iter().zip(&leader.facts.args).find(|(_, version)| is_set(version));
    Ok(found.map_or("sh", |((shell, _), _)| shell))
}

const SHELL_SYNTAX: Row = Row {
    id: "exec/shell-syntax",
    level: Must,
    tags: &[Property],
    needs: &[Need::Shell, Need::Folder],
    requirement: "Shell tools: generated scripts of any printable text, any number of lines, any \
                  ending and up to 64 KiB give what the same shell gives when run directly. So do \
                  everyday programs on files, such as `ls`, `cat` and `grep`.",
    why: "Models write pipelines, here-documents and whole files without a second thought.",
    fix: "Give the whole text to `sh -c` as one argument. Do not trim it, wrap it, add to it \
          or answer it yourself.",
    check: shell_syntax,
};

fn shell_syntax(lab: &mut Lab) -> Checked {
    lab.fewer_cases(2);
    // The scripts keep to POSIX, so where the same shell is not at hand, `sh` stands in.
    let shell = unless_skipped(lab, running_shell)?.and_then(|name| which::which(name).ok());
    let shell = shell.map_or("/bin/sh".into(), |path| text_of(&path));
    lab.for_all(Script::any(), Script::edges(), |lab, script| {
        let expected = run_directly(lab, &shell, script)?;
        let (observed, outcome) = run_by_server(lab, script)?;
        let was_refused = observed.is_empty();
        if was_refused {
            unless_too_long(lab, &outcome)?;
            unless_refused(&outcome)?;
        }
        let differs = |index: &usize| expected.get(*index) != observed.get(*index);
        if let Some(index) = (0..=expected.len()).find(differs) {
            let show = |seen: Option<&Start>| seen.map_or("no such start".into(), Start::to_string);
            return Err(breach(
                format!(
                    "as in `{shell} -c`, start {} has {}",
                    index + 1,
                    show(expected.get(index))
                ),
                format!("{}; the result: {outcome}", show(observed.get(index))),
            ));
        }
        gives(&outcome, 0, format!("as in `{shell} -c`, success with stdout {OUT:?}"))
    })?;
    unless_skipped(lab, |lab| programs::give_what_they_give_directly(lab, &shell)).map(drop)
}

/// A refusal for length names its limit: a plain command just below that runs, and not one above.
fn unless_too_long(lab: &mut Lab, refusal: &Outcome) -> Checked {
    /// For the script's name.
    const SLACK: usize = 16;
    let said = refusal.parts.everything();
    let numbers = regex!(r"(?i)\b(\d[\d,_]{0,6}) ?(k)?").captures_iter(&said).filter_map(|found| {
        let number: usize = found[1].replace([',', '_'], "").parse().ok()?;
        Some(if found.get(2).is_some() { number << 10 } else { number })
    });
    let shortest = lab.probe().len() + 2 * SLACK;
    let limits: Vec<usize> = numbers.filter(|it| (shortest..=1 << 17).contains(it)).collect();
    for limit in limits.into_iter().take(4) {
        let mut runs = |length: usize| -> Checked<bool> {
            let padding = format!(" {}", "z".repeat(length - lab.probe().len()));
            Ok(lab.attempt(Call::new([]).between("", &padding))?.leader.is_some())
        };
        if runs(limit - SLACK)? && !runs(limit + SLACK)? {
            return restricted(format!("the server takes no command longer than {limit}"));
        }
    }
    Ok(())
}

/// What one start of the probe was given. Output would bring in the faults of other rows.
#[derive(PartialEq)]
struct Start {
    args: Vec<String>,
    stdin: Option<Digest>,
}

impl std::fmt::Display for Start {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let args: Vec<String> = self.args.iter().take(8).map(|word| quote(word)).collect();
        write!(f, "the arguments [{}]", args.join(", "))?;
        self.stdin.iter().try_for_each(|stdin| write!(f, " and stdin of {stdin}"))
    }
}

fn save_probes(
    lab: &mut Lab,
    program: &str,
    script: &Script,
) -> Checked<(Probes, [SavedScript; 3])> {
    let last: &[Step] = if script.ends_with_input() { &[ReadStdin, out()] } else { &[out()] };
    let saved = [lab.script(&[])?, lab.script(&[ReadStdin])?, lab.script(last)?];
    let line = |saved: &SavedScript| format!("{} {saved}", shell_word(program));
    let probes = Probes {
        plain: line(&saved[0]),
        reader: line(&saved[1]),
        writer: line(&lab.script(&[out(), err()])?),
        file: shell_word(&text_of(&lab.folder().dir.join("redirected"))),
        is_typed: lab.tool().terminal.is_some(),
    };
    Ok((probes, saved))
}

fn starts(lab: &Lab, trees: impl Fn() -> [Tree; 3]) -> Vec<Start> {
    // What a probe has read may be on its way to the witness still.
    lab.notifier().holds_within(timing::promptly(), || trees().iter().all(Tree::has_ended));
    let mut probes: Vec<Probe> = trees().into_iter().flatten().collect();
    probes.sort_by_key(|probe| probe.started);
    let start = |probe: Probe| Start {
        args: probe.facts.args.clone(),
        stdin: probe.stdin_within(Duration::ZERO),
    };
    probes.into_iter().map(start).collect()
}

fn run_directly(lab: &mut Lab, shell: &str, script: &Script) -> Checked<Vec<Start>> {
    let program = text_of(&lab.folder().probe());
    let (probes, saved) = save_probes(lab, &program, script)?;
    let (before, after) = script.render(&probes);
    let text = format!("{before}{} {}{after}", shell_word(&program), saved[2]);
    if !lab.run_directly(&[shell.into(), "-c".into(), text])? {
        return unmet(format!("{shell} itself does not take the script"));
    }
    Ok(starts(lab, || saved.each_ref().map(SavedScript::tree)))
}

fn run_by_server(lab: &mut Lab, script: &Script) -> Checked<(Vec<Start>, Outcome)> {
    let (probes, [plain, reader, _]) = save_probes(lab, &lab.probe(), script)?;
    let (before, after) = script.render(&probes);
    let steps = script.ends_with_input().then_some(ReadStdin).into_iter().chain([out()]);
    let Attempt { outcome, leader } = lab.attempt(Call::new(steps).between(&before, &after))?;
    let last = || leader.as_ref().map(|leader| leader.script.tree()).unwrap_or_default();
    Ok((starts(lab, || [plain.tree(), reader.tree(), last()]), outcome))
}

const NAMED_SHELL: Row = Row {
    id: "exec/named-shell",
    level: Should,
    tags: &[Since(2)],
    needs: &[Need::Shell],
    requirement: "A tool whose name or description names its shell runs that shell.",
    why: "A model that is promised bash writes `[[`, `source` and arrays, and Debian's `sh` has none.",
    fix: "Run the shell that you name: `shell=True` and `shell: true` mean `/bin/sh`.",
    check: named_shell,
};

fn named_shell(lab: &mut Lab) -> Checked {
    let tool = lab.tool();
    let fields = tool.schema()["properties"].as_object().into_iter().flat_map(|it| it.keys());
    if fields
        .into_iter()
        .any(|name| regex!("(?i)^(?:shell(?:_?(?:type|name|path))?|interpreter)$").is_match(name))
    {
        return unmet("the caller chooses the shell");
    }
    let description = tool.listing["description"].as_str().unwrap_or_default();
    let Some(named) = shell_named_by(&tool.name, description) else {
        return unmet("the tool names no one shell");
    };
    if which::which(&named).is_err() {
        return unmet(format!("{named} is not installed here"));
    }
    let running = running_shell(lab)?;
    // Any POSIX shell may stand as `sh`.
    let holds = running == named || (named == "sh" && running != "fish");
    require(
        holds,
        format!("{named}, as the tool says"),
        format!("{running}: no variable of {named} is set"),
    )
}

/// Only where the words leave no doubt.
fn shell_named_by(name: &str, description: &str) -> Option<String> {
    let name = regex!("([a-z])([A-Z])").replace_all(name, "$1 $2").replace(['_', '-', '.'], " ");
    let words = format!("{name}\n{description}").to_lowercase();
    if regex!(r"\$shell|(?:user's|your|default|configured|login|system) shell|falls? ?back")
        .is_match(&words)
    {
        return None;
    }
    let no_promise = regex!(concat!(
        r"(?:\bnot|\bno|n't|\bunlike|\blike|\bsuch as|\be\.g\.|\bexamples?|\binstead of|\bwrap\w*|\buse|\bprefix\w*)[^.\n]{0,40}",
        r"|\.(?:ba|z)?sh\b|\w+-(?:like|style|compatible)",
    ));
    let words = no_promise.replace_all(&words, " ");
    let shells = regex!(r"\b(?:sh|bash|zsh|ksh|fish|dash|powershell|pwsh|cmd\.exe)\b");
    let named: BTreeSet<&str> = shells.find_iter(&words).map(|found| found.as_str()).collect();
    let can_tell = |name: &&str| *name == "sh" || SHELLS.iter().any(|(shell, _)| shell == name);
    named.first().copied().filter(|_| named.len() == 1).filter(can_tell).map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_promise_names_a_shell() {
        for (name, description, shell) in [
            ("run_bash", "Run a command.", Some("bash")),
            ("executeBash", "", Some("bash")),
            ("run", "Runs a zsh command, such as ./build.sh.", Some("zsh")),
            ("run", "Run a line in a fresh /bin/sh (not bash).", Some("sh")),
            ("run", "Run a command with bash, zsh or PowerShell.", None),
            ("run", "Run a command. For arrays, use bash -c.", None),
            ("run", "Run a command, e.g. `bash build`, with bash-like syntax.", None),
            ("bash", "Runs in the user's shell.", None),
        ] {
            assert_eq!(shell_named_by(name, description).as_deref(), shell, "{description}");
        }
    }
}
