//! Durations in Go's syntax, such as `1m30s`, `1.5h` or `250ms`.

use std::time::Duration;

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let nanoseconds =
        parse_unsigned(text.strip_prefix(['+', '-']).unwrap_or(text)).ok_or_else(|| {
            format!(
                "{text:.40} is not a duration; give a unit, as in \"30s\", \"1m30s\" or \"250ms\""
            )
        })?;
    if text.starts_with('-') && nanoseconds > 0 {
        return Err(format!("{text:.40} is negative"));
    }
    match i64::try_from(nanoseconds) {
        Ok(_) => Ok(Duration::from_nanos(nanoseconds as u64)),
        Err(_) => Err(format!("{text:.40} is longer than 292 years")),
    }
}

fn parse_unsigned(mut rest: &str) -> Option<u128> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    if rest == "0" {
        return Some(0);
    }
    let mut total: u128 = 0;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let unit;
        (unit, rest) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        total = total.saturating_add(scale(number, unit)?);
        if rest.is_empty() {
            return Some(total);
        }
    }
}

fn scale(number: &str, unit: &str) -> Option<u128> {
    let unit: u128 = match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1_000,
        "ms" => 1_000_000,
        "s" => 1_000_000_000,
        "m" => 60_000_000_000,
        "h" => 3_600_000_000_000,
        _ => return None,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || whole.len() + fraction.len() == 0 {
        return None;
    }
    let digit = |byte: u8| u128::from(byte - b'0');
    let whole = whole.bytes().fold(0u128, |sum, b| sum.saturating_mul(10).saturating_add(digit(b)));
    let fraction = fraction.bytes().rev().fold(0, |sum, byte| (sum + digit(byte) * unit) / 10);
    Some(whole.saturating_mul(unit).saturating_add(fraction))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const UNITS: [(&str, u64); 8] = [
        ("ns", 1),
        ("us", 1_000),
        ("µs", 1_000),
        ("μs", 1_000),
        ("ms", 1_000_000),
        ("s", 1_000_000_000),
        ("m", 60_000_000_000),
        ("h", 3_600_000_000_000),
    ];

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 4000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn terms_add_up(terms in prop::collection::vec((0..9999u64, 0..1000u64, 0..8usize), 1..5)) {
            let mut text = String::new();
            let mut nanoseconds = 0;
            for (whole, thousandths, unit) in terms {
                let (name, size) = UNITS[unit];
                text += &format!("{whole}.{thousandths:03}{name}");
                nanoseconds += whole * size + thousandths * size / 1000;
            }
            prop_assert_eq!(parse_duration(&text), Ok(Duration::from_nanos(nanoseconds)));
        }

        #[test]
        fn accepts_exactly_gos_grammar(text in "(0|1|25|\\.|\\+| |ns|ms|s|m|h|d){0,5}") {
            let grammar = r"^\+?(0|((\d+\.?\d*|\.\d+)(ns|ms|s|m|h))+)$";
            thread_local!(static GO: std::cell::OnceCell<regex::Regex> = Default::default());
            let valid = GO.with(|go| go.get_or_init(|| grammar.parse().unwrap()).is_match(&text));
            let parsed = parse_duration(&text);
            let well_formed = !parsed.is_err_and(|reason| reason.contains("not a duration"));
            prop_assert_eq!(well_formed, valid, "{:?}", text);
        }
    }

    #[test]
    fn edges() {
        assert_eq!(parse_duration("-0"), Ok(Duration::ZERO));
        assert_eq!(
            parse_duration("9223372036854775807ns"),
            Ok(Duration::from_nanos(i64::MAX as u64))
        );
        assert!(parse_duration("9223372036854775808ns").unwrap_err().contains("292 years"));
        assert!(parse_duration("-1s").unwrap_err().contains("negative"));
    }
}
