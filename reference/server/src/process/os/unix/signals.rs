//! Asks processes to end, each by the one signal that it can act on.
//!
//! SIGTERM skips Python's `finally`, SIGINT breaks a program that handles only SIGTERM, and a
//! second signal cuts a clean-up short.

use std::collections::{HashMap, HashSet};
use std::fs::File;

use nix::sys::signal::Signal::{self, SIGCONT, SIGINT, SIGTERM};
use nix::sys::signal::{kill, killpg};
use nix::unistd::{Pid, getpgid};

use super::member::{Ancestry, Member};
use super::platform;

/// A shell catches SIGINT only to see what its child makes of it, and may go on to the next command.
const SHELLS: [&str; 11] =
    ["sh", "ash", "bash", "busybox", "csh", "dash", "fish", "ksh", "mksh", "tcsh", "zsh"];
const MAX_HELD_PIPES: usize = 64;

/// `group` is the leader's process group, unless some of it must be spared.
pub fn ask_to_end(members: &[Member], group: Option<Pid>) {
    let ancestry = Ancestry::of(members);
    let interrupted = those_to_interrupt(members, &ancestry);
    let relays = relays_among(members, &ancestry);
    if interrupted.is_empty() && relays.is_empty() && group.is_some() {
        send(SIGTERM, members, group);
    } else {
        // Parents first, or one would take its child's death for a failure and carry on.
        let mut members = members.to_vec();
        members.retain(|member| !relays.contains(&member.pid));
        members.sort_by_cached_key(|member| ancestry.lineage(member).count());
        for Member { pid, .. } in members {
            let _ = kill(pid, if interrupted.contains(&pid) { SIGINT } else { SIGTERM });
        }
    }
    // A stopped process acts on a signal only once it runs again.
    send(SIGCONT, members, group);
}

pub fn send(signal: Signal, members: &[Member], group: Option<Pid>) {
    // A signal to a group also reaches a child that is being forked right now.
    if let Some(group) = group {
        let _ = killpg(group, signal);
    }
    for member in members {
        if group.is_none() || getpgid(Some(member.pid)).is_ok_and(|own| Some(own) != group) {
            let _ = kill(member.pid, signal);
        }
    }
}

/// Keeps open the pipes that the members write to, other than `own`. In `cmd | tee log` the reader
/// dies first, and a clean-up that printed would die of SIGPIPE.
pub fn hold_pipes(members: &[Member], own: [u64; 3]) -> Vec<File> {
    let mut held = HashMap::new();
    // Each writer is tried, since one may be exiting.
    for (pid, fd) in members.iter().flat_map(|member| [(member.pid, 1), (member.pid, 2)]) {
        if held.len() < MAX_HELD_PIPES
            && let Some(inode) = platform::pipe_at(pid, fd)
            && !own.contains(&inode)
            && !held.contains_key(&inode)
        {
            held.extend(platform::reopen_pipe(pid, inode).map(|pipe| (inode, pipe)));
        }
    }
    // They stay unread, since a reader that lives on must miss nothing.
    held.into_values().inspect(platform::enlarge_pipe).collect()
}

/// GNU `timeout` would repeat its signal to all below it, and ends with its child anyway.
fn relays_among(members: &[Member], ancestry: &Ancestry) -> HashSet<Pid> {
    let parents = members.iter().filter_map(|member| ancestry.lineage(member).nth(1));
    let is_relay = |it: &&Member| {
        it.caught.has(SIGTERM)
            && platform::program_name(it.pid).is_some_and(|name| name == "timeout")
    };
    parents.filter(is_relay).map(|it| it.pid).collect()
}

/// Those that catch SIGINT alone, and their ancestors, which may pass on the signal that they get.
fn those_to_interrupt(members: &[Member], ancestry: &Ancestry) -> HashSet<Pid> {
    let only = |caught, other, it: &Member| it.caught.has(caught) && !it.caught.has(other);
    let can_take_it =
        |it: &&Member| !only(SIGTERM, SIGINT, it) && !it.ignored.has(SIGINT) && !is_shell(it.pid);
    let needing_it = members.iter().filter(|it| only(SIGINT, SIGTERM, it)).filter(can_take_it);
    needing_it.flat_map(|it| ancestry.lineage(it)).filter(can_take_it).map(|it| it.pid).collect()
}

fn is_shell(pid: Pid) -> bool {
    // Such as `ksh93`, `zsh-5.9` or `bash (deleted)`.
    let program = platform::program_name(pid).unwrap_or_default();
    program.split(|c: char| !c.is_ascii_alphabetic()).next().is_some_and(|it| SHELLS.contains(&it))
}
