//! The probe: the small static program that a server is asked to run, and what it shares with the
//! harness. Under another name, the same program is the reaper.
//!
//! It acts out a script that one plain argument names, so checks need no shell, pass
//! allow-lists, and put no marker in a command line that the server may echo.

mod act;
mod event;
mod line;
mod link;
pub mod os;
mod pattern;
pub mod reaper;
mod script;
pub mod tcp;
pub mod wire;

pub use self::event::{DOOR_NAME, Digest, Event, Facts, SOCKET_NAME, order, pipe_names};
pub use self::os::PROBE_NAME;
pub use self::pattern::{Kept, Pattern};
pub use self::script::{LEADER, Script, Step, Stream, resting};

/// What it says on stderr, after its name, when no link can be made.
pub const UNREACHABLE: &str = "cannot reach the harness";

/// The program itself.
#[cfg(not(standalone))]
pub static PROGRAM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/probe.bin"));

pub fn main() -> std::io::Result<()> {
    match std::env::args_os().next() {
        Some(name) if name == reaper::NAME => os::serve_as_reaper(),
        _ => act::main(),
    }
}
