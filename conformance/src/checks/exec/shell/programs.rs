//! Everyday programs on files, which some servers answer themselves.

use std::fs;

use crate::checks::prelude::*;

const NOTES: &str = "zqONE needle\n  zqTWO\nzqTHREE Needle\nzqFOUR needle.\nzqFIVE\n";
const FILES: [&str; 3] = ["zqfile.txt", "zqother.log", ".zqhidden"];

/// `DIR` and `FILE` stand for paths. No marker is in a line, so an echo of one adds none.
const LINES: [&str; 13] = [
    "ls DIR",
    "ls -a DIR",
    "cat FILE",
    "cat -n FILE",
    "cat DIR/missing",
    "head -n 2 FILE",
    "tail -n 2 FILE",
    "grep needle FILE",
    "grep -v 'ne.dle$' FILE",
    "grep absent FILE",
    "sed -n 2,3p FILE",
    "sort FILE",
    "find DIR -name '*.log'",
];

pub fn give_what_they_give_directly(lab: &mut Lab, shell: &str) -> Checked {
    // On a terminal `ls` and `grep` rightly write something else.
    if lab.tool().terminal.is_some() {
        return Ok(());
    }
    let dir = lab.folder().dir.join("files");
    fs::create_dir_all(&dir)?;
    ["notes"].iter().chain(&FILES).try_for_each(|name| fs::write(dir.join(name), NOTES))?;
    let [output, status] = ["output", "status"].map(|name| lab.folder().dir.join(name));
    let word = |path: &std::path::Path| shell_word(&text_of(path));
    lab.for_each(LINES.map(String::from), |lab, line| {
        if !LINES.contains(&line.as_str()) {
            return Err(undecided("--case names no line of this row"));
        }
        let line = regex!("DIR|FILE").replace(line, |found: &regex::Captures| match &found[0] {
            "DIR" => word(&dir),
            _ => word(&dir.join("notes")),
        });
        let oracle = format!("{line} >{}; echo $? >{}", word(&output), word(&status));
        lab.run_directly(&[shell.into(), "-c".into(), oracle])?;
        let expected = fs::read_to_string(&output)?;
        let code = fs::read_to_string(&status)?.trim().parse().map_err(undecided)?;
        if code > 1 {
            return unmet(format!("`{line}` does not run here"));
        }
        let outcome = lab.attempt(Call::line(&line))?.outcome;
        let returned = outcome.output(Stream::Stdout);
        let is_same = markers(&returned) == markers(&expected)
            && expected.lines().all(|it| outcome.has(Stream::Stdout, it));
        if is_same && outcome.has_status(code) {
            return Ok(());
        }
        if outcome.refusal.is_some() && markers(&returned).is_empty() {
            return unmet(format!("the server does not run `{line}`: {outcome}"));
        }
        let faults = kinds_where([(!is_same, Kind::WrongOutput), (is_same, Kind::WrongExit)]);
        let expected =
            format!("as in `{shell} -c`, `{line}` gives {} and {code}", quote(&expected));
        Err(breach(expected, &outcome).of_kinds(faults))
    })
}

/// Each where it first stands.
fn markers(text: &str) -> Vec<&str> {
    let mut found = Vec::new();
    for marker in regex!("zq(?:[A-Z]+|file|other|hidden)").find_iter(text).map(|it| it.as_str()) {
        if !found.contains(&marker) {
            found.push(marker);
        }
    }
    found
}
