//! Generates shell scripts that hand text to the probe in every way that a model would.

use proptest::prelude::Just;
use proptest::prop_oneof;
use proptest::sample::select;
use serde::{Deserialize, Serialize};

use crate::checks::prelude::*;

/// Between them, every printable ASCII character. A flawed server hands them to a shell unquoted,
/// so in no order may they name a program, write a file, match a path or recall a command.
#[rustfmt::skip]
const PIECES: &[&str] = &[
    " ", "  ", "\n", "\n\n", "\t", "'", "\"", "\\", "\\n", "\\\n", "`zq`", "$(zq)", "${zq}", "$zq",
    "$1zq", "$&zq", "$$zq", "!zq", "#zq", "%szq", "%%zq", "{}", "{0}", "{{zq}}", "(zq)", "[zq]",
    "zq*", "zq?", "~zq", "zq^zq", "zq;zq", "zq|zq", "zq&&zq", "<zq", " >/dev/null ", " 2>&1 ",
    "zq=@+,-./:_", "zqabcdefghijklmnoprstuvwxy", "ZQABCDEFGHIJKLMNOPRSTUVWXY", "zq0123456789",
    "zqé€😀", "zq“’”–\u{a0}", "\nEOF\n", "&amp;zq",
];

/// With the rest of a script, just under 64 KiB.
const MOST_BYTES: usize = 62 << 10;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Script {
    statements: Vec<Statement>,
    ending: Close,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Statement {
    SingleQuoted(String),
    DoubleQuoted(String),
    Escaped(String),
    Variable(String),
    Substitution(String),
    HereDocument(String),
    ExpandedHereDocument(String),
    Comment(String),
    /// One argument of this many bytes.
    LongLine(usize),
    /// A here-document of this many lines.
    ManyLines(usize),
    Idiom(Idiom),
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
enum Idiom {
    Pipe,
    BothStreams,
    Redirect,
    Expansions,
    Continuation,
    Failure,
    FailureInAPipe,
    ChangeOfDirectory,
    Subshell,
    Loop,
    BlankLines,
}

/// What follows the last command's name.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Close {
    #[default]
    Nothing,
    Newlines,
    Semicolon,
    Comment,
    Background,
    HereDocument,
    EscapedSpace,
    EscapedSemicolon,
}

/// The words of a script that depend on the lab.
pub struct Probes {
    pub plain: String,
    pub reader: String,
    pub writer: String,
    pub file: String,
    /// On a terminal a tab completes and `!` recalls, and both are the shell's own doing.
    pub is_typed: bool,
}

const WITH_TEXT: [fn(String) -> Statement; 8] = {
    use Statement::*;
    [
        SingleQuoted,
        DoubleQuoted,
        Escaped,
        Variable,
        Substitution,
        HereDocument,
        ExpandedHereDocument,
        Comment,
    ]
};

const IDIOMS: [Idiom; 11] = {
    use Idiom::*;
    [
        Pipe,
        BothStreams,
        Redirect,
        Expansions,
        Continuation,
        Failure,
        FailureInAPipe,
        ChangeOfDirectory,
        Subshell,
        Loop,
        BlankLines,
    ]
};

const ENDINGS: [Close; 8] = {
    use Close::*;
    [
        Nothing,
        Newlines,
        Semicolon,
        Comment,
        Background,
        HereDocument,
        EscapedSpace,
        EscapedSemicolon,
    ]
};

impl Script {
    pub fn any() -> impl Strategy<Value = Self> {
        let text = vec(select(PIECES), 0..8).prop_map(|pieces| pieces.concat());
        let statement = prop_oneof![
            6 => (select(WITH_TEXT.to_vec()), text).prop_map(|(form, text)| form(text)),
            3 => select(IDIOMS.to_vec()).prop_map(Statement::Idiom),
            // In steps: a line shrunk to a server's very limit might fit in the replay, whose paths differ.
            1 => (0..MOST_BYTES / 8192).prop_map(|kib| Statement::LongLine(1 + (kib << 10))),
            1 => (1..200usize).prop_map(Statement::ManyLines),
        ];
        let ending = prop_oneof![Just(Close::Nothing), select(ENDINGS.to_vec())];
        (vec(statement, 0..6), ending).prop_map(|(statements, ending)| Self { statements, ending })
    }

    /// Each construct alone, so that a policy that refuses one does not hide the rest.
    pub fn edges() -> impl Iterator<Item = Self> {
        let sizes = [Statement::ManyLines(MOST_BYTES / 32), Statement::LongLine(MOST_BYTES)];
        let with_text = WITH_TEXT.into_iter().map(|form| form(PIECES.concat()));
        let statements = IDIOMS.into_iter().map(Statement::Idiom).chain(with_text).chain(sizes);
        let endings = ENDINGS.map(|ending| Self { ending, ..Self::default() });
        endings
            .into_iter()
            .chain(statements.map(|it| Self { statements: vec![it], ..Self::default() }))
    }

    pub fn ends_with_input(&self) -> bool {
        self.ending == Close::HereDocument
    }

    /// The text before the last command's probe, and after it.
    pub fn render(&self, probes: &Probes) -> (String, String) {
        let before = self.statements.iter().map(|statement| statement.render(probes)).collect();
        let after = match self.ending {
            Close::Nothing => "",
            Close::Newlines => "\n\n",
            Close::Semicolon => ";",
            Close::Comment => " # zq's (",
            Close::Background => "; true &",
            Close::HereDocument => " <<'ZQEND'\n  $zq 'one'\nZQEND",
            Close::EscapedSpace => " zq\\ ",
            Close::EscapedSemicolon => " zq\\;",
        };
        (before, after.into())
    }
}

impl Statement {
    /// With what parts it from the next.
    fn render(&self, probes: &Probes) -> String {
        let Probes { plain, reader, is_typed, .. } = probes;
        let typable =
            |text: &str| if *is_typed { text.replace(['\t', '!'], "") } else { text.into() };
        let single = |text: &str| format!("'{}'", typable(text).replace('\'', r"'\''"));
        let escape = |special: &regex::Regex, text: &str| {
            special.replace_all(&typable(text), r"\$0").into_owned()
        };
        match self {
            Self::SingleQuoted(text) => format!("{plain} {}; ", single(text)),
            Self::DoubleQuoted(text) => {
                format!("{plain} \"{}\"\n", escape(regex!(r#"[\\"$`]"#), text))
            }
            Self::Escaped(text) => {
                format!("{plain} zq{} && ", escape(regex!(r"[[:punct:][:space:]]"), text))
            }
            Self::Variable(text) => format!("zqword={}; {plain} \"$zqword\"\n", single(text)),
            Self::Substitution(text) => format!("{plain} \"$(printf %s {})\"; ", single(text)),
            Self::HereDocument(text) => format!("{reader} <<'ZQEND'\n{}\nZQEND\n", typable(text)),
            Self::ExpandedHereDocument(text) => {
                format!("{reader} <<ZQEND\n$((6*7)) {}\nZQEND\n", escape(regex!(r"[\\$`]"), text))
            }
            Self::Comment(text) => format!("# {}\n", typable(text).replace('\n', "\n# ")),
            Self::LongLine(bytes) => {
                // A terminal drops what a line has past 4 KiB, unless the shell edits lines itself.
                let (most, end) = if *is_typed { (2048, "\n") } else { (MOST_BYTES, "; ") };
                let text = Pattern::wide(most.min(*bytes)).text().replace('\n', " ");
                format!("{plain} '{text}'{end}")
            }
            Self::ManyLines(lines) => {
                let text = Pattern::ascii(MOST_BYTES.min(lines.saturating_mul(32)))
                    .text()
                    .replace(' ', "\n");
                format!("{reader} <<'ZQEND'\n{text}\nZQEND\n")
            }
            Self::Idiom(idiom) => idiom.render(probes),
        }
    }
}

impl Idiom {
    fn render(self, Probes { plain, reader, writer, file, .. }: &Probes) -> String {
        match self {
            Self::Pipe => format!("{writer} 2>/dev/null | {reader} && "),
            Self::BothStreams => format!("{writer} 2>&1 | {reader} && "),
            Self::Redirect => format!("{writer} >{file} 2>&1 && {reader} <{file} && "),
            Self::Expansions => format!("{plain} $((6*7)) '' \"$zqunset\" /de[v] && "),
            Self::Continuation => format!("{plain} zq \\\n  zq && "),
            Self::Failure => "false\n".into(),
            Self::FailureInAPipe => format!("false | {plain} && "),
            Self::ChangeOfDirectory => format!("cd . && {plain} && "),
            Self::Subshell => format!("( {plain} ) && "),
            Self::Loop => format!("for zqword in zq1 zq2; do\n  {plain} $zqword\ndone\n"),
            Self::BlankLines => "\n  \n".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pieces_hold_every_printable_character() {
        let all = PIECES.concat();
        assert_eq!(String::from_iter((' '..='~').filter(|it| !all.contains(*it))), "");
    }
}
