//! What every layer may use. Nothing here knows of MCP or of the contract.

pub mod clock;
pub mod console;
pub mod delays;
pub mod ends;
pub mod excerpt;
pub mod files;
pub mod headroom;
pub mod inert;
pub mod interrupt;
pub mod load;
pub mod notifier;
pub mod os;
pub mod secrets;
pub mod sync;
pub mod trouble;
pub mod words;

/// A regular expression, compiled once.
macro_rules! regex {
    ($pattern:expr) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("a valid pattern"));
        &*COMPILED
    }};
}
pub(crate) use regex;
