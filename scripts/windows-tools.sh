# shellcheck shell=bash
# Builds for Windows on Linux. Source it from the repository's root, after scripts/common.sh.

WINDOWS_TARGET=x86_64-pc-windows-gnu
WINDOWS_RUST=1.95.0
WINDOWS_CC=x86_64-w64-mingw32-gcc
WINDOWS_BUILDS=${WINDOWS_BUILDS:-$TOOLS/windows-target}

# from_debian PROGRAM PACKAGE...: unless the program is there.
from_debian() {
  command -v "$1" >/dev/null && return
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${@:2}"
}

# conda-forge's Rust would look for conda-forge's C compiler.
with_windows_rust() {
  PATH=$TOOLS/rust-windows/bin:$PATH CARGO_TARGET_DIR=$WINDOWS_BUILDS \
    CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=cc CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=cc "$@"
}

install_windows_rust() {
  from_conda_forge rust-windows {rust,rust-src,rust-std-x86_64-pc-windows-msvc}="$WINDOWS_RUST"
}

# conda-forge has no standard library for MinGW, so it is compiled once, and put where rustc looks.
install_windows_library() (
  local rustlib=$TOOLS/rust-windows/lib/rustlib name work
  local library=$rustlib/$WINDOWS_TARGET/lib
  [[ ! -e $library/installed ]] || return 0
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cd "$work" || return
  rm -rf "$library"
  mkdir -p src "$library"
  touch src/lib.rs
  printf '[package]\nname = "empty"\nedition = "2024"\n' >Cargo.toml
  export RUSTC_BOOTSTRAP=1
  for name in rsbegin rsend; do
    with_windows_rust rustc --target "$WINDOWS_TARGET" --emit obj --cap-lints allow \
      -o "$library/$name.o" "$rustlib/src/rust/library/rtstartup/$name.rs"
  done
  WINDOWS_BUILDS=$work/target CARGO_INCREMENTAL=0 RUSTFLAGS=-Cembed-bitcode=yes with_windows_rust \
    cargo build --quiet --release --target "$WINDOWS_TARGET" -Zbuild-std=std,test
  find "target/$WINDOWS_TARGET/release/deps" \( -name '*.rlib' -o -name '*.rmeta' \) \
    ! -name 'libempty-*' ! -name 'libpanic_abort-*' -exec cp -t "$library" {} +
  # Cargo would give it the strategy of the others.
  with_windows_rust rustc --target "$WINDOWS_TARGET" --crate-type rlib --crate-name panic_abort --edition 2024 \
    -O -Cpanic=abort -Zforce-unstable-if-unmarked --cap-lints allow --out-dir "$library" \
    "$rustlib/src/rust/library/panic_abort/src/lib.rs"
  touch "$library/installed"
)

install_windows_toolchain() {
  from_debian "$WINDOWS_CC" gcc-mingw-w64-x86-64-win32
  install_windows_rust
  install_windows_library
}

# cargo_for_windows SUBCOMMAND ARGUMENT...
cargo_for_windows() {
  with_windows_rust cargo "$1" --locked --target "$WINDOWS_TARGET" "${@:2}"
}
