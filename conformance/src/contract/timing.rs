//! Every duration that a check depends on. `--time-scale` stretches them all.

use std::time::Duration;

use crate::base::clock::scaled;

macro_rules! durations {
    ($($(#[$doc:meta])* $name:ident = $milliseconds:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name() -> Duration {
            scaled($milliseconds)
        }
    )*};
}

durations! {
    /// The contract's "promptly" and "gone".
    promptly = 2_000;
    /// How late after its deadline a call may be answered.
    timeout_grace = 5_000;
    /// How long a stop may take to turn to SIGKILL, where the adapter does not say.
    stop_grace = 15_000;
    /// How late a punctual one may be.
    punctual = 1_000;
    /// The timeout that checks set when they want it to fire.
    short_timeout = 1_000;
    /// The timeout where one must be given but should never fire.
    long_timeout = 60_000;
    /// Watched beyond a missed bound, to tell "late" from "never".
    overtime = 3_000;
    /// For what has no bound in the contract: beyond this it is a hang.
    patience = 15_000;
    /// From launch to the end of the handshake.
    startup = 30_000;
    /// How long a server that has met a fatal error may go on answering, while it flushes its logs.
    winding_down = 1_500;
    /// Long enough for a server to act on something, where no event would show it.
    settle_time = 300;
    /// Between the writes of a command that never stops writing.
    chatter = 50;
    /// A short wait whose only use is to make a flaw easier to see.
    short_pause = 40;
    /// Between the forks of a tree that keeps growing.
    fork_gap = 4;
    /// The work that `setsid job &` does before it has left the session.
    detach_work = 5;
    /// A server's time to go after each request to do so.
    dismissal = 500;
    /// Spent on making a failing case smaller.
    shrinking = 15_000;
    /// A probe's life, should everything else fail to end it.
    probe_lifetime = 400_000;
    /// The `delay` between restarts that checks configure.
    restart_delay = 50;
    /// Spent on the delays between one command's restarts.
    restarting = 6_000;
    /// The healthcheck `interval` that checks configure.
    health_interval = 250;
    /// The contract's "about", for healthchecks.
    about = 600;
}

// Fixed by the contract, so never scaled.
pub const LONGEST_DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
/// The least that a command gets between a signal that it can catch and SIGKILL.
pub const TIME_TO_CLEAN_UP: Duration = Duration::from_millis(20);
/// The same after a stop.
pub const TIME_TO_SAVE: Duration = Duration::from_secs(1);
/// Timers and reported durations round; this much is never held against a server.
pub const ROUNDING: Duration = Duration::from_millis(20);
/// What a history that is very long may take without `--slow`. It is the user's time, so never scaled.
pub const LONGEST_HISTORY: Duration = Duration::from_secs(60);
