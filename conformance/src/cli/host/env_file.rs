//! An `envFile`, as VS Code reads it: `NAME=value` lines, with no variables filled in.

use std::path::Path;

use shellproof_common::file::read_text;

use crate::base::regex;

const MAX_FILE_MIB: usize = 1;

pub fn read(path: &Path) -> anyhow::Result<Vec<(String, String)>> {
    Ok(read_text(path, MAX_FILE_MIB)?.lines().filter_map(variable).collect())
}

fn variable(line: &str) -> Option<(String, String)> {
    let form =
        regex!(r#"^\s*(?:export\s+)?([\w.-]+)\s*[=:]\s*(?:"((?:\\.|[^"])*)"|'([^']*)'|([^#]*))"#);
    let found = form.captures(line)?;
    let value = match (found.get(2), found.get(3)) {
        (Some(quoted), _) => quoted.as_str().replace(r"\n", "\n").replace("\\\"", "\""),
        (_, Some(literal)) => literal.as_str().into(),
        _ => found[4].trim().into(),
    };
    Some((found[1].into(), value))
}
