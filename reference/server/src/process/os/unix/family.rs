//! Files each orphan that we adopt under the commands that it may concern, once. A sweep then
//! looks at its own command's orphans alone, however many calls end together.

use std::collections::{HashMap, HashSet};
use std::io;

use nix::unistd::{Pid, getsid};

use super::{WALKS, platform, sys};

#[derive(Default)]
pub struct Family {
    /// For each session that a command leads, the orphans at or below which it has members.
    sessions: HashMap<Pid, HashSet<Pid>>,
    /// Each child of ours that leads no command, with the sessions that it is filed under.
    orphans: HashMap<Pid, Vec<Pid>>,
    /// Each orphan that had left its session when we found it, with the leader that it likely
    /// comes from. Nothing ties it to one, so that is the last to start before it.
    strays: HashMap<Pid, Pid>,
    /// How often our children have been listed.
    pub listings: u64,
}

impl Family {
    pub fn add_leader(&mut self, leader: Pid) {
        self.sessions.insert(leader, HashSet::new());
    }

    pub fn remove_leader(&mut self, leader: Pid) {
        self.sessions.remove(&leader);
        self.strays.retain(|_, origin| *origin != leader);
    }

    pub fn leaders(&self) -> usize {
        self.sessions.len()
    }

    pub fn is_leader(&self, pid: Pid) -> bool {
        self.sessions.contains_key(&pid)
    }

    pub fn orphans_of(&self, leader: Pid) -> Vec<Pid> {
        self.sessions.get(&leader).into_iter().flatten().copied().collect()
    }

    /// The live orphans that have left the session of `leader`.
    pub fn detached_from(&self, leader: Pid) -> Vec<Pid> {
        let strays = self.strays.iter().filter(|(_, origin)| **origin == leader).map(|(it, _)| *it);
        let mut detached: Vec<Pid> = strays.chain(self.orphans_of(leader)).collect();
        detached.retain(|pid| getsid(Some(*pid)) != Ok(leader) && sys::peek_exit(*pid).is_none());
        detached.sort();
        detached.dedup();
        detached
    }

    pub fn note_reaped(&mut self, orphan: Pid) {
        self.strays.remove(&orphan);
        for session in self.orphans.remove(&orphan).unwrap_or_default() {
            if let Some(filed) = self.sessions.get_mut(&session) {
                filed.remove(&orphan);
            }
        }
    }

    pub fn file_new_orphans(&mut self, children: &platform::Children) -> io::Result<()> {
        for _ in 0..WALKS {
            let mut searched = false;
            for child in children.list()? {
                if !self.is_leader(child) && !self.orphans.contains_key(&child) {
                    searched |= self.file(child)?;
                }
            }
            // A member whose parent died during a search has become our child since the listing.
            if !searched {
                break;
            }
        }
        self.listings += 1;
        Ok(())
    }

    /// Returns whether it had to search below the orphan.
    fn file(&mut self, orphan: Pid) -> io::Result<bool> {
        let mut sessions = Vec::from_iter(getsid(Some(orphan)));
        if !sessions.iter().any(|session| self.is_leader(*session))
            && let Some(origin) = self.sessions.keys().filter(|leader| **leader < orphan).max()
        {
            self.strays.insert(orphan, *origin);
        }
        // It may have forked members before it detached. It can never gain any of another session.
        let has_detached = sessions == [orphan];
        if has_detached {
            let tree = platform::with_descendants(vec![orphan])?;
            sessions = tree.into_iter().flat_map(|pid| getsid(Some(pid))).collect();
        }
        sessions.retain(|session| {
            self.sessions.get_mut(session).is_some_and(|filed| filed.insert(orphan))
        });
        self.orphans.insert(orphan, sessions);
        Ok(has_detached)
    }
}
