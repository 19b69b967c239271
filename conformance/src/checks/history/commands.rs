//! Long runs of commands and jobs on one server.

use crate::checks::prelude::*;
use crate::contract::Observed;
use crate::lab::generate::{Input, Route, Weave};

/// Short enough to be read in a report, should it not shrink.
const COMMANDS_IN_A_HISTORY: usize = 24;

pub const RESULTS_OWN: Row = Row {
    id: "history/results-own",
    level: Must,
    tags: &[Lengthy, Parts(3), Property, Since(3)],
    needs: &[Need::CapIfAny(64 << 10)],
    requirement: "In any sequence of commands, with any endings and overlaps, each result is its \
                  own command's, whole and once. A cut is admitted, and leaves something.",
    why: "Bugs sit where two conditions meet, such as one long line and a cut, or a signal and \
          output with no newline.",
    fix: "Keep each command's buffers and status with that command, and build its result in one \
          place, however it has ended.",
    check: results_own,
};

fn results_own(lab: &mut Lab) -> Checked {
    let dice = &mut lab.dice();
    let has_slow_jobs = lab.repertoire().is_slow_to_hand_back();
    let commands = lab.draw(dice, |it| !(has_slow_jobs && it.route.is_a_job()));
    let how = Weave { width: 3, waits: false };
    lab.for_histories(None, lab.weave(&commands, how, COMMANDS_IN_A_HISTORY, dice))
}

pub const JOBS_OWN: Row = Row {
    id: "history/jobs-own",
    level: Must,
    tags: &[Lengthy, Property, Since(3)],
    needs: &[Need::Handle, Need::CapIfAny(64 << 10)],
    requirement: "In any interleaving of starts, reads, waits, input and stops, each job has its own \
                  handle, output and status, and each call is answered.",
    why: "A model starts a server, a watcher and a test run in one turn, and then goes back and forth.",
    fix: "Name jobs by a counter or at random, keep each one's state with it, and hold no lock \
          while you wait.",
    check: jobs_own,
};

fn jobs_own(lab: &mut Lab) -> Checked {
    let (repertoire, dice) = (lab.repertoire(), &mut lab.dice());
    // Many short ones can be under way at once. Long output is the matter of history/results-own.
    let suits = |it: &Command| {
        it.route.is_a_job() && it.output.is_short() && it.input != Input::MoreThanAPipe
    };
    let possible = Vec::from_iter(repertoire.commands().filter(suits));
    let count = if repertoire.is_slow_to_hand_back() { lab.cases() / 8 } else { lab.cases() };
    let commands = Vec::from_iter((0..count.max(2)).map(|_| dice.pick(&possible)));
    let how = Weave { width: 6, waits: true };
    lab.for_histories(None, lab.weave(&commands, how, COMMANDS_IN_A_HISTORY, dice))
}

pub const CAPACITY_RETURNS: Row = Row {
    id: "history/capacity-returns",
    level: Must,
    tags: &[Lengthy, Since(3)],
    needs: &[],
    requirement: "What has ended, in any way, and has been read, takes no room: after 200 commands \
                  and jobs the next one starts.",
    why: "A limit that counts what is over is reached within an hour, and then only a restart helps.",
    fix: "Count only what is running, and give a place back on every path: an exit, a timeout, a \
          cancellation and a stop.",
    check: capacity_returns,
};

fn capacity_returns(lab: &mut Lab) -> Checked {
    const COMMANDS: usize = 200;
    /// Each ending that takes time comes this often, which is more than usual limits allow.
    const SLOW_ONES: usize = 12;
    let (repertoire, dice) = (lab.repertoire(), &mut lab.dice());
    let routes = [Route::AfterEnd, Route::FirstReply, Route::LaterInSession];
    let routes = &routes[usize::from(repertoire.is_slow_to_hand_back())..];
    let with = |ending| {
        let all = routes.iter().map(|&route| Command { ending, route, ..Command::default() });
        all.into_iter().find(|it| repertoire.allows(*it))
    };
    let slow = [Ending::Timeout, Ending::Cancel, Ending::Stop].into_iter().filter_map(with);
    let quick = [Ending::Success, Ending::Code, Ending::Signal].into_iter().filter_map(with);
    let mut commands = Vec::from_iter(slow.flat_map(|it| [it; SLOW_ONES]));
    let quick = Vec::from_iter(quick);
    commands.extend(quick.iter().cycle().take(COMMANDS));
    dice.shuffle(&mut commands);
    commands.extend(quick.first());
    let histories = lab.weave(&commands, Weave::ONE_BY_ONE, usize::MAX, dice);
    lab.play_each(&[Kind::NoRoom, Kind::NeverRan], &histories).map_err(|stop| {
        let is_full = stop.kinds().contains(&Kind::NoRoom);
        if is_full { stop } else { stop.unless_failed(&["cancel/harmless", "history/results-own"]) }
    })
}
