//! A session's entry in the memory that the server shares with its guardian.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use nix::sys::stat::fstat;
use nix::unistd::Pid;

use crate::process::Grace;

const FREE: i32 = 0;

/// All zeroes is a free slot.
pub struct Slot {
    /// Written last, by the spawn.
    pub leader: AtomicI32,
    /// The inodes of its stdin, stdout and stderr, where those are pipes.
    stdio: [AtomicU64; 3],
    grace_ms: AtomicU64,
    stage: AtomicU32,
    was_asked: AtomicBool,
}

impl Slot {
    /// A table that the guardian sees too.
    pub fn shared_table(slots: usize) -> io::Result<&'static [Self]> {
        super::sys::shared_table(slots)
    }

    pub fn prepare(&self, grace: Grace) {
        self.grace_ms.store(grace.unasked.as_millis() as u64, SeqCst);
        self.stage.store(grace.stage, SeqCst);
        self.was_asked.store(false, SeqCst);
    }

    pub(super) fn note_pipes(&self, stdio: [Option<&OwnedFd>; 3]) -> nix::Result<()> {
        for (inode, pipe) in self.stdio.iter().zip(stdio) {
            inode.store(pipe.map(fstat).transpose()?.map_or(0, |it| it.st_ino), SeqCst);
        }
        Ok(())
    }

    pub fn leader(&self) -> Option<Pid> {
        Some(self.leader.load(SeqCst)).filter(|id| *id != FREE).map(Pid::from_raw)
    }

    pub fn stdio(&self) -> [u64; 3] {
        self.stdio.each_ref().map(|inode| inode.load(SeqCst))
    }

    pub fn grace(&self) -> Duration {
        Duration::from_millis(self.grace_ms.load(SeqCst))
    }

    pub fn stage(&self) -> u32 {
        self.stage.load(SeqCst)
    }

    /// Whether the session has had its signal.
    pub fn was_asked(&self) -> bool {
        self.was_asked.load(SeqCst)
    }

    pub fn note_asked(&self) {
        self.was_asked.store(true, SeqCst);
    }

    pub fn free(&self) {
        self.leader.store(FREE, SeqCst);
    }
}
