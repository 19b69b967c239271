//! Draws the round trip and the floor, percentile by percentile, as SVG.

use shellproof_stopwatch::Samples;

const LEFT: f64 = 64.0;
const RIGHT: f64 = 530.0;
const TOP: f64 = 44.0;
const BOTTOM: f64 = 260.0;

pub fn percentiles(floor: &Samples, tool: &str, server: &Samples) -> String {
    let slowest = floor.percentile(99).max(server.percentile(99));
    let step = (slowest / 5.0 / 0.25).ceil() * 0.25;
    let steps = (slowest / step).ceil();
    let x = |percent: usize| LEFT + (RIGHT - LEFT) * percent as f64 / 99.0;
    let y = |milliseconds: f64| BOTTOM - (BOTTOM - TOP) * milliseconds / (step * steps);
    let text = |x: f64, y: f64, anchor: &str, colour: &str, text: &str| {
        format!(
            r#"<text x="{x:.0}" y="{y:.0}" text-anchor="{anchor}" fill="{colour}">{text}</text>"#
        )
    };

    let mut svg = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 300" width="640" font-family="sans-serif" font-size="12">"#.into(),
        r#"<rect width="640" height="300" fill="white"/>"#.into(),
        text(LEFT, 24.0, "start", "black", "Time to run sh -c true, by percentile"),
    ];
    for level in (0..=steps as u32).map(|index| f64::from(index) * step) {
        svg.push(format!(r##"<path d="M{LEFT} {:.0}H{RIGHT}" stroke="#ddd"/>"##, y(level)));
        svg.push(text(LEFT - 8.0, y(level) + 4.0, "end", "#555", &format!("{level:.2} ms")));
    }
    for percent in [1, 25, 50, 75, 90, 99] {
        svg.push(text(x(percent), BOTTOM + 20.0, "middle", "#555", &format!("p{percent}")));
    }
    for (name, samples, colour, shift) in
        [("floor", floor, "#666", 12.0), (tool, server, "#0b5fbf", -2.0)]
    {
        let point = |percent| format!("{:.1},{:.1}", x(percent), y(samples.percentile(percent)));
        let points = (1..=99).map(point).collect::<Vec<_>>().join(" ");
        svg.push(format!(
            r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>"#
        ));
        svg.push(text(RIGHT + 8.0, y(samples.percentile(99)) + shift, "start", colour, name));
    }
    svg.join("\n") + "\n</svg>\n"
}
