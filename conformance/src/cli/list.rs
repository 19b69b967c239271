//! `shellproof list`: the contract, from the registry.

use std::collections::BTreeMap;

use crate::base::console::print;
use crate::checks::{self, Check};
use crate::contract::area_of;
use crate::report::terminal::{BOLD, DIM};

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
| both eras | Judged in [each protocol era](wire.md#both-eras) that the server opens in. |
| since | The contract that added the row. |
| promptly | Within 2 s. |
| the reply | For a tool that hands back a [job](shapes.md), its final status. |
| gone | Dead within 2 s of the reply. |
| tree | Everything that the command started and that has not left its session. |
| declared | By the tool's schema or its [adapter](adapters.md). |

A row is `skip` when one of its [needs](#needs) cannot be met, or for
[three other reasons](trust.md#skips). `restart` and `healthcheck` are about
the `before` commands of a [config](config.md), or the services of
[another supervisor](supervisors.md). Rows that inspect or signal the server find its
process through the probe's ancestry, and skip where they cannot.

Where an adapter declares [`detached: killed`](ci.md#nothing-outlives-a-command), a detached process
must be gone wherever a row says that it survives.
"#;

pub fn list(as_markdown: bool) {
    let checks = checks::all();
    print(&if as_markdown { page(&checks) } else { checks.iter().map(line).collect() });
}

fn line(check @ Check { id, requirement, .. }: &Check) -> String {
    format!("{BOLD}{id:<35}{BOLD:#} {DIM}{:<16}{DIM:#} {requirement}\n", check.kind())
}

fn page(checks: &[Check]) -> String {
    let mut page = String::from(PREAMBLE);
    for area in checks.chunk_by(|a, b| area_of(&a.id) == area_of(&b.id)) {
        page += &format!("\n## {}\n\n", area_of(&area[0].id));
        page += "| id | level | since | requirement | needs |\n|---|---|--:|---|---|\n";
        for check @ Check { id, requirement, needs, .. } in area {
            let mut needs: Vec<&str> = needs.iter().map(|need| need.describe().0).collect();
            needs.dedup();
            page += &format!(
                "| {id} | {}{} | {} | {requirement} | {} |\n",
                check.kind(),
                if check.is_judged_in_both_eras() { ", both eras" } else { "" },
                check.since(),
                needs.join(", ")
            );
        }
    }
    page += "\n## Needs\n\n| need | meaning |\n|---|---|\n";
    let needs = checks.iter().flat_map(|check| &check.needs).map(|need| need.describe());
    let by_name: BTreeMap<_, _> = needs.map(|it| (it.0.to_lowercase(), it)).collect();
    for (name, meaning) in by_name.values() {
        page += &format!("| {name} | {meaning} |\n");
    }
    page
}
