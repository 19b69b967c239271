//! A lasting shell after whatever a script may do to it.

use crate::checks::prelude::*;
use crate::lab::generate::{History, Mishap, Move, Route};

pub const SESSION_RECOVERS: Row = Row {
    id: "history/session-recovers",
    level: Must,
    tags: &[Lengthy, Parts(3), Property, Since(3)],
    needs: &[Need::Session, Need::Shell],
    requirement: "Whatever earlier commands did to a lasting shell, the next gets its own result or \
                  a clear refusal, promptly.",
    why: "Scripts say `exit`, `exec` and `set -e`, and a shell can be killed while nobody is looking.",
    fix: "Watch for the shell's exit at all times, and then start a new one or refuse. Do not depend \
          on its prompt, or on where its stdout points.",
    check: session_recovers,
};

fn session_recovers(lab: &mut Lab) -> Checked {
    if !lab.owns_its_shell()? {
        return unmet("its one shell was not started by shellproof, and may be somebody's own");
    }
    let (repertoire, dice) = (lab.repertoire(), &mut lab.dice());
    let plain = Command { route: Route::LaterInSession, ..Command::default() };
    let ending_by = |ending| {
        let by = |route| Command { ending, route, output: Output::NoFinalNewline, ..plain };
        [Route::LaterInSession, Route::WhileRunning]
            .map(by)
            .into_iter()
            .find(|it| repertoire.allows(*it))
    };
    // A timeout that is set at launch would hold for the next command too.
    let is_per_call = lab.timeout_control() == Control::PerCall;
    let endings = Ending::ALL.iter().filter(|it| **it != Ending::Timeout || is_per_call);
    let endings = endings.filter(|it| !it.is_an_exit()).filter_map(|it| ending_by(*it));
    let mut upsets = Vec::from_iter(Mishap::ALL.map(Move::Disturb));
    upsets.extend(endings.map(|command| Move::Start(0, command)));

    let mut pasts = Vec::from_iter(upsets.iter().map(|it| vec![*it]));
    pasts.extend((0..lab.cases() / 8).map(|_| vec![dice.pick(&upsets), dice.pick(&upsets)]));
    let next = [Command { ending: Ending::Code, ..plain }, plain].map(|it| Move::Start(0, it));
    let histories = pasts.iter().map(|past| one_by_one(past.iter().chain(&next))).collect();
    lab.for_histories(None, histories)
}

/// Numbers the commands, and sees each through before the next move.
fn one_by_one<'a>(moves: impl Iterator<Item = &'a Move>) -> History {
    let whole = |(number, step): (usize, &Move)| match *step {
        Move::Start(_, command) => vec![Move::Start(number, command), Move::Collect(number)],
        other => vec![other],
    };
    History { moves: (1..).zip(moves).flat_map(whole).collect() }
}
