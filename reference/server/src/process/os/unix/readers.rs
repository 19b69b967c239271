//! Tells the reader in `cmd > >(reader)` from a background job. The shell waits for neither, but
//! the reader has the rest of the command's output, and ends by itself.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{SIGINT, SIGQUIT};
use nix::unistd::Pid;

use super::member::{Ancestry, Member};
use super::platform;

/// How long readers may be idle.
const PATIENCE: Duration = Duration::from_secs(4);
/// A tenth of a core for that long: more than timers take.
const TICKS_OF_WORK: u64 = 40;

#[derive(Default)]
pub struct Readers(Vec<Pid>);

impl Readers {
    /// The orphans whose stdin is a pipe other than the command's own, which is `stdin`.
    pub(super) fn among(members: &[Member], stdin: u64) -> Self {
        let ancestry = Ancestry::of(members);
        // A shell marks what it starts with `&` so, whatever feeds it: a pipe or a here-document.
        let is_job = |it: &Member| it.ignored.has(SIGINT) && it.ignored.has(SIGQUIT);
        let orphans = members.iter().filter(|it| ancestry.lineage(it).count() == 1 && !is_job(it));
        let reads = |pid: &Pid| platform::pipe_at(*pid, 0).is_some_and(|pipe| pipe != stdin);
        Self(orphans.map(|it| it.pid).filter(reads).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The members that are neither readers nor started by one.
    pub fn others(&self, members: &[Member]) -> Vec<Member> {
        let ancestry = Ancestry::of(members);
        let is_other =
            |it: &&Member| !ancestry.lineage(it).any(|above| self.0.contains(&above.pid));
        members.iter().filter(is_other).copied().collect()
    }
}

/// Says at each look whether the readers have stopped both taking input and computing.
pub fn watch_for_idleness() -> impl FnMut(&[Member]) -> bool {
    let (mut last_backlog, mut ticks_then, mut since) = (usize::MAX, 0, Instant::now());
    move |members| {
        // One for each pipe, since a reader's children come and go.
        let unread = |it: &Member| platform::pipe_at(it.pid, 0).zip(platform::unread_stdin(it.pid));
        let backlog = members.iter().filter_map(unread).collect::<HashMap<_, _>>().values().sum();
        let ticks: u64 = members.iter().map(|it| it.ticks).sum();
        if backlog < last_backlog || ticks >= ticks_then + TICKS_OF_WORK {
            (ticks_then, since) = (ticks, Instant::now());
        }
        last_backlog = backlog;
        since.elapsed() > PATIENCE
    }
}
