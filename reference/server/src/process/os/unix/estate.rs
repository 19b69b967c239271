//! The sessions that a server has left behind, which its guardian ends as the server would have.

use std::fs::File;
use std::io::Read;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, getsid};

use super::member::{Member, State};
use super::slot::Slot;
use super::{platform, signals};
use crate::process::GIVE_UP;

const PAUSE: Duration = Duration::from_millis(10);
const TIME_TO_REST: Duration = Duration::from_millis(50);

pub struct Estate {
    sessions: Vec<Session>,
    /// With no reader, a clean-up that prints would die of SIGPIPE.
    outputs: Vec<File>,
    inner_pipes: Vec<File>,
}

struct Session {
    leader: Pid,
    stage: u32,
    grace: Duration,
    /// When its grace is over. It has none while it waits for lower stages.
    deadline: Option<Instant>,
}

impl Estate {
    /// Asks the first stage to end, unless it has been. `spent` is what has passed of their grace.
    pub fn take_over(table: &[Slot], spent: Duration) -> Self {
        let slots: Vec<_> = table.iter().filter_map(|slot| Some((slot.leader()?, slot))).collect();
        // They must not write before their pipes have a reader again.
        slots.iter().for_each(|(leader, _)| _ = killpg(*leader, Signal::SIGSTOP));
        let session = |&(leader, slot): &(Pid, &Slot)| {
            let (stage, grace) = (slot.stage(), slot.grace());
            // A later stage may have been asked only just now.
            let left = if stage == 0 { grace.saturating_sub(spent) } else { grace };
            let deadline = (stage == 0 || slot.was_asked()).then(|| Instant::now() + left);
            Session { leader, stage, grace, deadline }
        };
        let sessions = slots.iter().map(session).collect();
        let mut estate = Self { sessions, outputs: Vec::new(), inner_pipes: Vec::new() };
        for ((leader, slot), members) in slots.iter().zip(estate.members()) {
            for pipe in &slot.stdio()[1..] {
                let reopen = |member: &Member| platform::reopen_pipe(member.pid, *pipe);
                estate.outputs.extend(members.iter().find_map(reopen));
            }
            estate.inner_pipes.extend(signals::hold_pipes(&members, slot.stdio()));
            let _ = killpg(*leader, Signal::SIGCONT);
        }
        for ((leader, slot), members) in slots.into_iter().zip(estate.members_at_rest()) {
            if !slot.was_asked() && slot.stage() == 0 {
                signals::ask_to_end(&members, Some(leader));
            }
        }
        estate
    }

    /// A child's stop sends its parent SIGCHLD. A signal that lands in that handler interrupts no
    /// system call, so bash would go on with its `read` and never run its trap.
    fn members_at_rest(&self) -> Vec<Vec<Member>> {
        let began = Instant::now();
        loop {
            std::thread::sleep(PAUSE);
            let members = self.members();
            let is_busy = members.iter().flatten().any(|it| it.state == State::Busy);
            if !is_busy || began.elapsed() > TIME_TO_REST {
                return members;
            }
        }
    }

    /// Returns when all are gone, by SIGKILL for those whose grace is over.
    pub fn settle(mut self) {
        while !self.sessions.is_empty() {
            let mut listed = self.members().into_iter();
            let lowest = self.sessions.iter().map(|it| it.stage).min();
            self.sessions.retain_mut(|Session { leader, stage, grace, deadline }| {
                let (leader, members) = (*leader, listed.next().unwrap_or_default());
                if deadline.is_none() && !members.is_empty() {
                    if Some(*stage) != lowest {
                        return true;
                    }
                    signals::ask_to_end(&members, Some(leader));
                }
                let deadline = *deadline.get_or_insert(Instant::now() + *grace);
                // The group of an empty one too, for whatever no listing showed.
                if members.is_empty() || Instant::now() >= deadline {
                    signals::send(Signal::SIGKILL, &members, Some(leader));
                }
                !members.is_empty() && Instant::now() < deadline + GIVE_UP
            });
            self.outputs.iter().for_each(|mut pipe| _ = pipe.read(&mut [0; 64 << 10]));
            std::thread::sleep(PAUSE);
        }
    }

    /// Those of each session, in order.
    fn members(&self) -> Vec<Vec<Member>> {
        let leaders: Vec<Pid> = self.sessions.iter().map(|it| it.leader).collect();
        let Ok(all) = platform::members_anywhere(&leaders) else {
            let group =
                |leader| Vec::from_iter(killpg(leader, None).map(|()| Member::group_of(leader)));
            return leaders.into_iter().map(group).collect();
        };
        let all: Vec<_> =
            all.into_iter().map(|member| (getsid(Some(member.pid)), member)).collect();
        let of = |leader| all.iter().filter(|it| it.0 == Ok(leader)).map(|it| it.1).collect();
        leaders.into_iter().map(of).collect()
    }
}
