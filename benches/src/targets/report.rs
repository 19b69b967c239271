//! The table of targets, as Markdown: printed as it grows, and written into the docs on request.

use std::{fs, io};

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs");
const START: &str = "<!-- targets -->\n";
const END: &str = "<!-- /targets -->";

pub enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

pub struct Report {
    text: String,
    pub chart: String,
}

impl Report {
    pub fn new(machine: String) -> Self {
        let text =
            format!("{machine}\n\n| | measured | ratio | target | |\n|---|---|---|---|---|\n");
        print!("{text}");
        Self { text, chart: String::new() }
    }

    pub fn ratio(&mut self, subject: &str, figures: &str, ratio: f64, bound: Bound) {
        let (target, met) = match bound {
            Bound::AtMost(limit) => (format!("at most {limit:.2}"), ratio <= limit),
            Bound::AtLeast(limit) => (format!("at least {limit:.2}"), ratio >= limit),
        };
        self.row([subject, figures, &format!("{ratio:.2}"), &target], met);
    }

    pub fn row(&mut self, cells: [&str; 4], met: bool) {
        let row =
            format!("| {} | {} |\n", cells.join(" | "), if met { "met" } else { "**missed**" });
        print!("{row}");
        self.text += &row;
    }

    pub fn write_docs(&self) -> io::Result<()> {
        let path = format!("{DOCS}/performance.md");
        let page = fs::read_to_string(&path)?;
        let parts = page.split_once(START).zip(page.split_once(END));
        let ((above, _), (_, below)) = parts.ok_or(io::ErrorKind::InvalidData)?;
        fs::write(path, format!("{above}{START}{}{END}{below}", self.text))?;
        fs::write(format!("{DOCS}/latency.svg"), &self.chart)
    }
}
