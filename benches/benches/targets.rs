//! `cargo bench --bench targets`. The code is in the library, where lints reach it.

fn main() -> anyhow::Result<()> {
    shellproof_benches::targets::main(env!("CARGO_TARGET_TMPDIR").as_ref())
}
