//! An SVG badge for a whole run. It holds no text of the server's.

use super::{Judgement, Report};
use crate::contract::{Level, Verdict};

/// In pixels, for 11-pixel Verdana. The text is fitted to it, whichever font is there.
const LETTER_WIDTH: f64 = 6.3;
const MARGIN: usize = 6;

pub fn render(report: &Report) -> String {
    let counted = || report.checks.iter().filter(|row| !row.advisory);
    let count = |is: fn(&Judgement) -> bool| {
        counted().filter(|row| row.level == Level::Must && is(row)).count()
    };
    let (passed, judged) = (count(|row| row.verdict == Verdict::Pass), count(Judgement::is_judged));
    let tally = format!("{passed} of {judged} MUST rows");
    // An expected failure is a failure all the same.
    let (message, colour) = if counted().any(|row| row.verdict == Verdict::Fail) {
        (tally, "#c62828")
    } else if judged == 0 || report.shortfall().is_some() {
        ("not judged".into(), "#6e6e6e")
    } else if report.undecided() > 0 {
        (format!("{tally}, some undecided"), "#6e6e6e")
    } else {
        (tally, "#2e7d32")
    };
    let label = format!("shellproof contract {}", report.contract);
    let (left, right) = (width_of(&label), width_of(&message));
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{}\" height=\"20\" role=\"img\" \
         font-family=\"Verdana,DejaVu Sans,sans-serif\" font-size=\"11\">\n\
         <title>{label}: {message}; {}</title>\n{}{}</svg>\n",
        left + right,
        report.coverage(),
        half(0, &label, "#444"),
        half(left, &message, colour),
    )
}

fn width_of(text: &str) -> usize {
    (text.len() as f64 * LETTER_WIDTH) as usize + 2 * MARGIN
}

fn half(left: usize, text: &str, colour: &str) -> String {
    let width = width_of(text);
    format!(
        "<rect x=\"{left}\" width=\"{width}\" height=\"20\" fill=\"{colour}\"/>\n\
         <text x=\"{}\" y=\"14\" fill=\"#fff\" textLength=\"{}\" \
         lengthAdjust=\"spacingAndGlyphs\">{text}</text>\n",
        left + MARGIN,
        width - 2 * MARGIN
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn badge(rows: Vec<Judgement>) -> String {
        render(&Report { checks: rows, ..Report::new() })
    }

    fn row(level: Level, verdict: Verdict) -> Judgement {
        Judgement { verdict, ..Judgement::new("a/b", "<tool>", level) }
    }

    #[test]
    fn it_is_green_only_if_no_row_failed_or_stayed_undecided() {
        let (must, should) = (Level::Must, Level::Should);
        let excused =
            Judgement { expected_failure: Some("known".into()), ..row(must, Verdict::Fail) };
        for (other, message, colour) in [
            (row(should, Verdict::Warn), "1 of 1 MUST rows", "#2e7d32"),
            (row(must, Verdict::Skip), "1 of 1 MUST rows", "#2e7d32"),
            (
                Judgement { advisory: true, ..row(must, Verdict::Fail) },
                "1 of 1 MUST rows",
                "#2e7d32",
            ),
            (excused, "1 of 2 MUST rows", "#c62828"),
            (row(must, Verdict::Error), "1 of 1 MUST rows, some undecided", "#6e6e6e"),
        ] {
            let svg = badge(vec![row(must, Verdict::Pass), other]);
            assert!(svg.contains(&format!(">{message}</text>")) && svg.contains(colour), "{svg}");
        }
    }
}
