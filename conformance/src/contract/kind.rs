//! What went wrong in a breach, as data. Causes are found from this, and never from a message.

use std::collections::BTreeSet;
use std::fmt::Display;

use serde::{Deserialize, Serialize};

pub type Kinds = BTreeSet<Kind>;

/// A breach has any number of these. With none, its row says all that is known.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    NoReply,
    NoReplyAtExit,
    NoReplyAtDeadline,
    LateAtDeadline,
    /// A call waited for another.
    Queued,
    /// A command did not start after others had ended, for want of room or for another reason.
    NoRoom,
    NeverRan,
    ServerDied,
    ServerStayed,
    /// Something other than JSON-RPC was on the server's stdout.
    Junk,

    Survived,
    LeaderSurvived,
    ChildSurvived,
    /// It was put in the background by the shell itself.
    ShellJobSurvived,
    /// Every survivor ignores SIGTERM.
    OnlyStubbornSurvived,
    OnlyOtherGroupsSurvived,
    /// The processes should have gone with a timeout.
    AfterTimeout,
    Killed,
    EndedEarly,
    NoEof,

    WrongExit,
    FalseSuccess,
    /// The result says that it timed out.
    TimedOut,
    TimeoutUntold,
    /// The reply to a cancelled call speaks of the cancellation.
    Acknowledged,
    /// A job that runs reads as ended.
    WrongState,
    SameHandle,
    WrongInput,

    WrongOutput,
    NoOutput,
    /// A stream came back in the other's place.
    Misplaced,
    /// Decoding broke a character, or failed.
    Garbled,
    TooLong,
    SilentCut,
    FalseCut,
    /// A cut left nothing.
    Emptied,
    /// A cut left something besides a head and a tail.
    Holed,
    /// A cursor passed over output that no reply held.
    CursorSkips,
    Repeated,
    /// It is another command's output.
    Foreign,
    /// One text holds both streams, and not in the order written.
    Reordered,

    WrongDirectory,
    /// A feature or a message that the row asks for is not there at all.
    Absent,
    /// Input that should have been refused was not.
    Accepted,
    /// An annotation makes the tool seem safer than it is.
    Understated,

    /// From the report of a later release.
    #[serde(other)]
    Unknown,
}

/// What a check saw in place of what it expected.
pub trait Observed: Display {
    fn kinds(&self) -> Kinds {
        Kinds::new()
    }
}

impl Observed for str {}
impl Observed for String {}
impl Observed for usize {}
impl Observed for std::path::Display<'_> {}
impl Observed for shellproof_probe::Kept {}
impl Observed for shellproof_probe::Digest {}

impl<T: Observed + ?Sized> Observed for &T {
    fn kinds(&self) -> Kinds {
        T::kinds(self)
    }
}

/// Each kind whose condition holds.
pub fn kinds_where(conditions: impl IntoIterator<Item = (bool, Kind)>) -> Kinds {
    conditions.into_iter().filter_map(|(holds, kind)| holds.then_some(kind)).collect()
}
