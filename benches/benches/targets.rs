//! `cargo bench --bench targets`. The code is in the library, where lints reach it.

fn main() {
    shellproof_benches::targets::main();
}
