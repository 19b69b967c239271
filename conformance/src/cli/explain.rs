//! `shellproof explain`.

use anyhow::Context;

use crate::base::console::print;
use crate::base::words::did_you_mean;
use crate::checks::{self, Check};
use crate::report::terminal::BOLD;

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
        "{BOLD}{id}{BOLD:#} ({})\n\n{requirement}\n\n\
         {BOLD}Why it matters:{BOLD:#} {why}\n{BOLD}The usual fix:{BOLD:#} {fix}\n",
        check.kind()
    ));
    Ok(())
}
