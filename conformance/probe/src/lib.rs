//! The probe: the program that a server is asked to run. It is the harness's binary under another
//! name, so that one install brings both.
//!
//! It acts out a script that one plain argument names, so checks need no shell, pass
//! allow-lists, and put no marker in a command line that the server may echo.

mod act;
mod event;
mod facts;
mod link;
mod pattern;
mod script;
#[allow(unsafe_code)]
pub mod sys;

pub use self::act::main;
pub use self::event::{Digest, Event, Facts, SOCKET_NAME, order};
pub use self::pattern::{Kept, Pattern};
pub use self::script::{LEADER, Script, Step, Stream, resting};

pub const PROBE_NAME: &str = "shellproof-probe";
