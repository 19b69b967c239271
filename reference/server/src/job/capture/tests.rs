use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn render(bytes: &[u8], cap: usize, chunk: usize) -> Rendered {
    let mut capture = Capture::new(cap);
    bytes.chunks(chunk).for_each(|piece| capture.push(piece));
    capture.render(cap)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_bytes_stay_within_the_cap(
        bytes in prop::collection::vec(any::<u8>(), 0..2000),
        cap in 1..900usize,
        chunk in 1..700usize,
    ) {
        let rendered = render(&bytes, cap, chunk);
        let whole = String::from_utf8_lossy(&bytes);
        prop_assert!(rendered.text.len() <= cap);
        prop_assert_eq!(rendered.is_cut(), whole.len() > cap);
        prop_assert!(rendered.is_cut() || rendered.text == whole);
    }

    #[test]
    fn a_cut_keeps_both_ends_and_counts_the_rest(
        text in "[a-zé€😀]{900,1500}",
        cap in 256..900usize,
        chunk in 1..700usize,
    ) {
        let cut = render(text.as_bytes(), cap, chunk).text;
        let head = cut.lines().next().unwrap();
        let tail = cut.lines().last().unwrap();
        prop_assert!(text.starts_with(head) && text.ends_with(tail));
        prop_assert!(head.len().min(tail.len()) > cap / 3);
        let omitted = (text.len() - head.len() - tail.len()) as u64;
        prop_assert_eq!(&cut, &format!("{head}{}{tail}", marker(omitted)));
    }
}

#[test]
fn a_small_cap_keeps_whole_characters_of_the_head() {
    assert_eq!(render("a😀😀".as_bytes(), 8, 1).text, "a😀");
}
