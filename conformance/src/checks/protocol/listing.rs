//! What the tool says of itself.

use crate::base::excerpt::excerpt;
use crate::checks::prelude::*;
use crate::lab::leaves;

pub const NOT_READ_ONLY: Row = Row {
    id: "protocol/not-read-only",
    level: Must,
    tags: &[],
    needs: &[],
    requirement: "The tool claims neither `readOnlyHint: true` nor `destructiveHint: false`.",
    why: "Hosts skip the user's approval for tools that claim to be harmless.",
    fix: "Set `readOnlyHint: false` and `destructiveHint: true`.",
    check: not_read_only,
};

fn not_read_only(lab: &mut Lab) -> Checked {
    let hints = &lab.tool().listing["annotations"];
    let claims_harmless = hints["readOnlyHint"] == true || hints["destructiveHint"] == false;
    require(!claims_harmless, "no claim to be harmless", quote(&hints.to_string()))
}

pub const ANNOTATIONS: Row = Row {
    id: "protocol/annotations",
    level: Should,
    tags: &[],
    needs: &[],
    requirement: "The tool is destructive, not read-only and not idempotent, and has any other \
                  declared hint. An absent hint counts as MCP's default.",
    why: "Hosts decide by these hints whether to ask the user, and whether to retry a call.",
    fix: "Give the tool `readOnlyHint: false`, `destructiveHint: true` and `idempotentHint: \
          false`, and state any hint that differs from MCP's default.",
    check: annotations,
};

fn annotations(lab: &mut Lab) -> Checked {
    let hints = &lab.tool().listing["annotations"];
    let usual = [("readOnlyHint", false), ("destructiveHint", true), ("idempotentHint", false)];
    let is_default = |hint| usual.contains(&hint) || hint == ("openWorldHint", true);
    let declared = lab.tool().annotations.iter().map(|(hint, value)| (hint.as_str(), *value));
    usual.into_iter().chain(declared).try_for_each(|(hint, value)| {
        let expected = format!("{hint}: {value}");
        match &hints[hint] {
            Value::Null => require(is_default((hint, value)), expected, "no such hint"),
            stated => {
                let observed = format!("{hint}: {}", excerpt(&stated.to_string(), 40));
                require(*stated == value, expected, observed)
            }
        }
        .of_kinds(kinds_where([(usual.contains(&(hint, value)), Kind::Understated)]))
    })
}

pub const PORTABLE_TOOL: Row = Row {
    id: "protocol/portable-tool",
    level: Should,
    tags: &[],
    needs: &[],
    requirement: "The name matches `[A-Za-z0-9_-]{1,64}`; schemas use no `$ref`, type arrays or \
                  root combinators.",
    why: "Several hosts and model APIs reject such a tool, or the whole server with it.",
    fix: "Use a plain name, and write the schemas out flat.",
    check: portable_tool,
};

fn portable_tool(lab: &mut Lab) -> Checked {
    let name = &lab.tool().name;
    require(regex!("^[A-Za-z0-9_-]{1,64}$").is_match(name), "a portable name", quote(name))?;
    for key in ["inputSchema", "outputSchema"] {
        let schema = &lab.tool().listing[key];
        let is_unportable = |pointer: &String| {
            let is_data = regex!("/(default|examples|enum|const)/")
                .is_match(&regex!("/properties/[^/]+").replace_all(pointer, ""));
            regex!(r"^/(anyOf|oneOf|allOf|not)/|/\$ref$|/type/[0-9]+$").is_match(pointer)
                && !is_data
        };
        if let Some(pointer) =
            leaves(schema).into_iter().map(|(pointer, _)| pointer).find(is_unportable)
        {
            return Err(breach(
                "no $ref, type array or root combinator",
                format!("{key}{pointer}"),
            ));
        }
    }
    Ok(())
}
