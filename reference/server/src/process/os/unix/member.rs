//! What is known of the live processes in a command's session.

use std::collections::HashMap;

use nix::sys::signal::Signal;
use nix::unistd::Pid;

#[derive(Clone, Copy)]
pub struct Member {
    pub pid: Pid,
    pub state: State,
    pub parent: Option<Pid>,
    pub caught: SignalMask,
    pub ignored: SignalMask,
    /// Processor time, with that of the children that it has waited for.
    pub ticks: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Idle,
    /// Running or in disk wait: it may be on its way to `setsid`.
    Busy,
    /// `/proc` does not show it, so it may be either.
    Hidden,
}

impl Member {
    /// One of which no more is known.
    pub fn bare(pid: Pid, state: State) -> Self {
        Self { pid, state, parent: None, caught: SignalMask(0), ignored: SignalMask(0), ticks: 0 }
    }

    /// Stands for a whole group that cannot be listed, by a negative id as in `kill`.
    pub fn group_of(leader: Pid) -> Self {
        Self::bare(Pid::from_raw(-leader.as_raw()), State::Hidden)
    }
}

#[derive(Clone, Copy)]
pub struct SignalMask(pub u64);

impl SignalMask {
    pub fn has(self, signal: Signal) -> bool {
        self.0 & (1 << (signal as u32 - 1)) != 0
    }
}

pub struct Ancestry<'a>(HashMap<Pid, &'a Member>);

impl<'a> Ancestry<'a> {
    pub fn of(members: &'a [Member]) -> Self {
        Self(members.iter().map(|member| (member.pid, member)).collect())
    }

    /// The member, and then its ancestors in the session.
    pub fn lineage(&self, member: &'a Member) -> impl Iterator<Item = &'a Member> {
        let parent = |member: &&Member| self.0.get(&member.parent?).copied();
        // A listing is no snapshot, so a reused id could close a circle.
        std::iter::successors(Some(member), parent).take(self.0.len())
    }
}
