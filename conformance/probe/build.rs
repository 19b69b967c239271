//! Compiles this crate a second time, as a small static program, which the library then carries.
//! Stable Cargo has no other way to put one crate's program inside another.

use std::env::var;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-check-cfg=cfg(standalone)");
    println!("cargo::rustc-env=PROBE_VERSION={}", version());
    // Windows and macOS want programs that can be loaded at any address.
    let is_linux = var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux");
    let mut linking = vec!["target-feature=+crt-static"];
    linking.extend(is_linux.then_some("relocation-model=static"));
    let Err(complaint) = compile(&linking) else { return };
    // Fedora, for one, keeps the static C library in a package of its own.
    compile(&[]).unwrap_or_else(|_| panic!("{complaint}"));
    println!("cargo::warning=no static C library, so the probe runs only where this system's is");
}

/// A hash (FNV-1a) of the source, so the same for every processor and compiler.
fn version() -> u64 {
    let mut source = Vec::new();
    read_all("src".as_ref(), &mut source).expect("the source can be read");
    let add = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
    source.iter().filter(|byte| **byte != b'\r').fold(0xcbf2_9ce4_8422_2325, add)
}

fn read_all(path: &Path, source: &mut Vec<u8>) -> std::io::Result<()> {
    if path.is_dir() {
        let mut paths = Vec::from_iter(path.read_dir()?.flatten().map(|entry| entry.path()));
        paths.sort();
        paths.iter().try_for_each(|path| read_all(path, source))?;
    } else if path.extension().is_some_and(|it| it == "rs") {
        source.extend(std::fs::read(path)?);
    }
    Ok(())
}

fn compile(linking: &[&str]) -> Result<(), String> {
    let given = |name| var(name).expect("Cargo sets it");
    let mut rustc = Command::new(given("RUSTC"));
    rustc.args(["src/lib.rs", "--crate-type=bin", "--crate-name=probe", "--edition=2024"]);
    rustc.args(["--cfg=standalone", "--cap-lints=allow", "--target", &given("TARGET")]);
    rustc.env("PROBE_VERSION", version().to_string());
    // MinGW would add `.exe` to a name that has no ending.
    rustc.arg("-o").arg(given("OUT_DIR") + "/probe.bin");
    let options = ["opt-level=s", "panic=abort", "strip=symbols"].iter().chain(linking);
    rustc.args(options.map(|option| format!("-C{option}")));
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let output = rustc.output().expect("rustc runs");
    if output.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}
