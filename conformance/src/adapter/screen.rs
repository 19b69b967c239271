//! Output as a terminal would show it.

const COLUMNS: u16 = 256;
/// A screen takes some 30 bytes for each cell, so long output is rendered a piece at a time.
const PIECE_BYTES: usize = 32 << 10;
const PIECE_LINES: usize = 256;

pub fn render(output: &str) -> String {
    let output = output.replace("\r\n", "\n");
    let mut rendered = String::with_capacity(output.len());
    let mut rest = output.as_str();
    while !rest.is_empty() {
        let window = &rest[..rest.floor_char_boundary(PIECE_BYTES)];
        let last_line = window.match_indices('\n').take(PIECE_LINES).last();
        let (piece, after) = rest.split_at(last_line.map_or(window.len(), |(at, _)| at + 1));
        if piece.contains(|it: char| it.is_control() && it != '\n') {
            rendered += &on_a_screen(piece);
        } else {
            rendered += piece;
        }
        rest = after;
    }
    rendered
}

fn on_a_screen(piece: &str) -> String {
    let rows = piece.lines().count() + piece.len() / usize::from(COLUMNS) + 2;
    let mut terminal = vt100::Parser::new(rows as u16, COLUMNS, 0);
    terminal.process(piece.replace('\n', "\r\n").as_bytes());
    terminal.screen().contents() + if piece.ends_with('\n') { "\n" } else { "" }
}

/// Whether `rendered` shows `written`. Where lines wrap and tabs end is the terminal's business,
/// and a server may drop a carriage return in place of obeying it.
pub fn shows(rendered: &str, written: &str) -> bool {
    let ink = |text: &str| text.replace(char::is_whitespace, "");
    let rendered = ink(rendered);
    let in_plain_order = written.replace(['\r', '\x08'], "");
    [written, &in_plain_order].iter().any(|text| rendered.contains(&ink(&render(text))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_overwritten_text_are_gone() {
        assert_eq!(render("\x1b[?2004l\r$ \x1b[1mone\x1b[0m\r\n10%\r99%\r\n"), "$ one\n99%\n");
    }

    #[test]
    fn long_output_keeps_every_line() {
        let lines: String = (0..3000).map(|line| format!("line {line} é\n")).collect();
        assert_eq!(render(&lines.replace('\n', "\x1b[K\r\n")), lines);
    }

    #[test]
    fn a_lost_character_is_seen_through_wrapping() {
        assert!(shows("zq<é\n€>zq", "zq<é€>zq") && !shows("zq<é\n>zq", "zq<é€>zq"));
    }
}
