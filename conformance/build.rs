//! Turns inference's word lists into constants, so that a list that is missing or unused is found
//! by the compiler.

use std::fmt::Write;

const WORDS: &str = "src/infer/words.txt";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // `include_dir!` does not notice a new file by itself.
    for source in ["adapters", "snapshots", WORDS] {
        println!("cargo::rerun-if-changed={source}");
    }
    let text = std::fs::read_to_string(WORDS)?;
    let lines = Vec::from_iter(text.lines().filter(|line| !line.starts_with('#')));
    let mut code = String::new();
    for list in lines.join("\n").split('[').skip(1) {
        let (name, entries) = list.split_once(']').ok_or("a list's name lacks its ]")?;
        let name = name.to_uppercase().replace('-', "_");
        let entries = Vec::from_iter(entries.split_whitespace().flat_map(expand));
        writeln!(code, "pub const {name}: Words = Words(&{entries:?});")?;
    }
    Ok(std::fs::write(std::env::var("OUT_DIR")? + "/words.rs", code)?)
}

/// `a{b,c}` gives `ab` and `ac`.
fn expand(entry: &str) -> Vec<String> {
    let parts =
        entry.split_once('{').and_then(|(start, rest)| Some((start, rest.split_once('}')?)));
    let Some((start, (choices, end))) = parts else { return vec![entry.into()] };
    choices.split(',').flat_map(|choice| expand(&format!("{start}{choice}{end}"))).collect()
}
