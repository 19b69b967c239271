//! Finds output in several reads that wrap it in a server's own words.

/// What starts a probe's markers, and no line of a server's own.
pub const MARKER: &str = "zq";

/// Leaves out the server's words between one page's output and the next one's.
pub fn join_prose(pages: &[String]) -> String {
    let spans: Vec<_> = pages.iter().map(|page| marked_lines(page)).collect();
    let mut joined = String::new();
    for (index, page) in pages.iter().enumerate() {
        let follows_output = spans[..index].iter().any(Option::is_some);
        let precedes_output = spans[index + 1..].iter().any(Option::is_some);
        let kept = match spans[index] {
            Some((start, end)) => {
                let start = if follows_output { start } else { 0 };
                &page[start..if precedes_output { end } else { page.len() }]
            }
            None if follows_output && precedes_output => continue,
            None => page,
        };
        joined.extend([kept, "\n"]);
    }
    joined
}

/// Whether `text` stands in `pages` piece by piece. A read can end anywhere in a line, and prose
/// does not show where, so each page takes as much of what is left as it holds.
pub fn stands_across(pages: &[String], text: &str) -> bool {
    let left = pages.iter().fold(text.trim(), |left, page| {
        let ends = Vec::from_iter(left.char_indices().map(|(at, it)| at + it.len_utf8()));
        let held = &ends[..ends.partition_point(|end| page.contains(&left[..*end]))];
        left[held.last().map_or(0, |end| *end)..].trim_start()
    });
    left.is_empty()
}

/// From the first line with a marker to the end of the last.
pub fn marked_lines(text: &str) -> Option<(usize, usize)> {
    let first = text.find(MARKER)?;
    let last = text.rfind(MARKER)?;
    let start = text[..first].rfind('\n').map_or(0, |at| at + 1);
    Some((start, text[last..].find('\n').map_or(text.len(), |at| last + at)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_of_prose_join_at_their_output() {
        let pages = ["[1 of 2]\nzq1\nzq2\n[more]", "(nothing new)", "[2 of 2]\nzq3\n[exit 0]"];
        let joined = join_prose(&pages.map(String::from));
        assert_eq!(joined, "[1 of 2]\nzq1\nzq2\nzq3\n[exit 0]\n");
    }

    #[test]
    fn a_line_may_be_spread_over_pages_of_prose() {
        let pages = |pieces: [&str; 3]| pieces.map(|it| format!("[running]\n{it}\n[more]"));
        assert!(stands_across(&pages([" zq<", "é€", "😀>zq"]), " zq<é€😀>zq\n"));
        assert!(!stands_across(&pages([" zq<", "é", "😀>zq"]), " zq<é€😀>zq\n"));
        assert!(!stands_across(&pages([" zq<é", "\u{fffd}", "😀>zq"]), " zq<é€😀>zq\n"));
    }
}
