//! The table of targets, printed as Markdown while it grows.

pub const HEADING: &str = "| | measured | ratio | target | |\n|---|---|---|---|---|";

pub enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

pub fn ratio(subject: &str, figures: &str, ratio: f64, bound: Bound) {
    let (target, met) = match bound {
        Bound::AtMost(limit) => (format!("at most {limit:.2}"), ratio <= limit),
        Bound::AtLeast(limit) => (format!("at least {limit:.2}"), ratio >= limit),
    };
    row([subject, figures, &format!("{ratio:.2}"), &target], met);
}

pub fn row(cells: [&str; 4], met: bool) {
    println!("| {} | {} |", cells.join(" | "), if met { "met" } else { "**missed**" });
}

/// A figure that has no target.
pub fn figure(subject: &str, figures: &str) {
    println!("| {subject} | {figures} | | | |");
}
