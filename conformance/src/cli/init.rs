//! `shellproof init`: the inferred adapter, with a comment above each part.

use super::options::ServerOptions;
use crate::base::console::print;
use crate::base::inert::{inert, one_line};
use crate::base::secrets::redact;
use crate::run::Subject;

const COMMENTS: &[(&str, &str)] = &[
    ("arguments:", "Which argument takes what. `form` is shell, words, argv or program."),
    ("constants:", "Sent with every call."),
    (
        "result:",
        "Where the result holds what: structured:/KEY, json:/KEY, block:NAME or pattern:REGEX.",
    ),
    ("boilerplate:", "Text in every result that only sounds like a timeout, a cut or a failure."),
    ("handle:", "A reply may name a running job. {handle} in these calls stands for its name."),
    ("session:", "Commands go into a lasting shell. {session} stands for its name."),
    ("limits:", "The checks hold the server to these, except `observed_cap`, which was measured."),
    ("promises:", "SHOULD rows that count as MUST for this tool."),
];

const OPTIONAL_PARTS: &str = "\
# The directory that the server confines commands to; turns on the directory rows.
# root: \"{dir}\"
# Calls to make first. What they save can stand in `constants` as {session}.
# setup:
#   - {tool: open_session, arguments: {}, save: {session: \"structured:/id\"}}
";

pub fn init(server: &ServerOptions) -> anyhow::Result<()> {
    let Subject { site, survey, .. } = &server.open(false)?;
    let target = &site.target;
    let mut page = format!(
        "# A shellproof adapter for {}. Use it with --adapter FILE.\n",
        one_line(format!("{} {}", survey.name, survey.version).trim())
    );
    for (tool, notes) in survey.tools.iter().zip(&survey.notes) {
        page += &format!("#\n# {}\n", one_line(&tool.name));
        page.extend(notes.iter().map(|note| format!("#   {}\n", one_line(note))));
    }
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    for line in
        serde_saphyr::to_string_with_options(&target.adapter.with_tools(&survey.tools), options)?
            .lines()
    {
        let (indent, key) = line.split_at(line.len() - line.trim_start().len());
        page.extend(
            COMMENTS
                .iter()
                .filter(|(name, _)| *name == key && (indent.len() == 2 || key == "boilerplate:"))
                .map(|(_, comment)| format!("{indent}# {comment}\n")),
        );
        page.extend([line, "\n"]);
    }
    if target.adapter.root.is_none() && target.adapter.setup.is_empty() {
        page += OPTIONAL_PARTS;
    }
    print(&inert(&redact(&page)));
    Ok(())
}
