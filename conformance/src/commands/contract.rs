//! `shellproof list` and `explain`: the contract, from the registry.

use anyhow::Context;

use crate::checks::{self, Check, area_of};
use crate::report::print;
use crate::report::terminal::{BOLD, DIM};
use crate::text::did_you_mean;

const PREAMBLE: &str = r#"# The contract

<!-- Made by `shellproof list --markdown`; edit the rows in conformance/src/checks. -->

What an MCP server that runs commands owes its caller. MCP says nothing about child processes, so
this is shellproof's own specification. Each row is one check, and `shellproof explain ID` says why
it matters and how it is usually fixed.

| term | meaning |
|---|---|
| MUST | A breach hangs, leaks, loses output or lies about the outcome. Its verdict is `fail`. |
| SHOULD | A breach is `warn`, unless the tool's adapter lists the row among its `promises`. |
| property | The inputs are generated against the live server, and a failure is shrunk. |
| slow | Runs only with `--slow`. |
| promptly | Within 2 s. |
| gone | Dead within 2 s of the reply. |
| tree | Everything that the command started and that has not left its session. |
| declared | By the tool's schema or its [adapter](adapters.md). |

A row is `skip` when the tool lacks its feature. `directory-escape` and `directory-aliases` need a
known root; the other `directory` rows need one only if the server refuses the scratch folder.
`restart` and `healthcheck` are about the `before` commands of a [config](config.md), and need
`{config}`. Rows that inspect or signal the server find its process through the probe's ancestry,
and skip where they cannot.
"#;

pub fn list(as_markdown: bool) {
    let checks = checks::all();
    let mut page = String::from(if as_markdown { PREAMBLE } else { "" });
    for area in checks.chunk_by(|a, b| area_of(&a.id) == area_of(&b.id)) {
        if as_markdown {
            page += &format!(
                "\n## {}\n\n| id | level | requirement |\n|---|---|---|\n",
                area_of(&area[0].id)
            );
        }
        page.extend(area.iter().map(|check @ Check { id, requirement, .. }| match as_markdown {
            true => format!("| {id} | {} | {requirement} |\n", check.kind()),
            false => {
                format!("{BOLD}{id:<35}{BOLD:#} {DIM}{:<16}{DIM:#} {requirement}\n", check.kind())
            }
        }));
    }
    print(&page);
}

pub fn explain(id: &str) -> anyhow::Result<()> {
    let checks = checks::all();
    let check @ Check { requirement, why, fix, .. } =
        checks.iter().find(|check| check.id == id).with_context(|| {
            let by_name = checks.iter().find(|check| check.id.ends_with(&format!("/{id}")));
            let nearest = did_you_mean(
                by_name.map_or(id, |check| &check.id),
                checks.iter().map(|check| check.id.as_str()),
            );
            format!("no check {id} (see `shellproof list`){nearest}")
        })?;
    print(&format!(
        "{BOLD}{id}{BOLD:#} ({})\n\n{requirement}\n\n{BOLD}Why it matters:{BOLD:#} {why}\n{BOLD}The usual fix:{BOLD:#} {fix}\n",
        check.kind()
    ));
    Ok(())
}
