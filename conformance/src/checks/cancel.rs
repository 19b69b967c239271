//! The `cancel` area: when the user presses Escape, the command stops and nothing else does.

use super::prelude::*;
use crate::wire::Answer;

pub const ROWS: &[Row] = &[KILLS_TREE, SILENT, HARMLESS];

const KILLS_TREE: Row = Row {
    id: "cancel/kills-tree",
    level: Should,
    tags: &[],
    requirement: "After `notifications/cancelled` the tree is gone.",
    why: "The user believes that a cancelled deployment has stopped.",
    fix: "Treat the cancellation like a timeout: sweep the command's session.",
    check: kills_tree,
};

fn kills_tree(lab: &mut Lab) -> Checked {
    let running = lab.start(Call::new(family()))?;
    lab.server()?.client.cancel(running.ticket.id);
    lab.gone(&lab.tree(&running), "the cancellation")?;
    let running = lab.start(Call::new([Step::job("stubborn", [Ignore(libc::SIGTERM)]), Hold]))?;
    lab.server()?.client.cancel(running.ticket.id);
    // It may have the same grace before SIGKILL as after a timeout.
    lab.await_ends(&lab.tree(&running), timing::timeout_grace() - timing::promptly());
    lab.gone(&lab.tree(&running), "the cancellation and a grace")
}

const SILENT: Row = Row {
    id: "cancel/silent",
    level: Should,
    tags: &[],
    requirement: "No reply follows for a call cancelled while its command was running.",
    why: "A reply to a request that the host has forgotten makes some hosts restart the server.",
    fix: "Drop the result of a cancelled call.",
    check: silent,
};

fn silent(lab: &mut Lab) -> Checked {
    if lab.server()?.client.cancels_by_disconnecting() {
        return skip("a disconnect leaves no way to reply");
    }
    let running = lab.start(Call::new([Hold]))?;
    lab.server()?.client.cancel(running.ticket.id);
    // A server that ignores the cancellation replies only when the command ends.
    lab.bell.within(timing::promptly(), || lab.witness.latest(&running.leader).ended);
    running.leader.go_on(0);
    match lab.reply_until(&running, Instant::now() + timing::promptly()).map(|reply| reply.answer) {
        Some(answer @ (Answer::Result(_) | Answer::Error(_))) => Err(breach("no reply", answer)),
        _ => Ok(()),
    }
}

const HARMLESS: Row = Row {
    id: "cancel/harmless",
    level: Must,
    tags: &[],
    requirement: "Cancelling at once, twice or an unknown id leaves the server and other calls \
                  working.",
    why: "Cancellations race with replies, so odd ones arrive every day.",
    fix: "Look the id up, and do nothing if it is not running.",
    check: harmless,
};

fn harmless(lab: &mut Lab) -> Checked {
    let other = lab.start(Call::new([Hold, out()]))?;
    let hasty = lab.send(Call::new([Sleep(timing::moment())]))?;
    let client = &lab.server()?.client;
    client.cancel(hasty.ticket.id);
    client.cancel(hasty.ticket.id);
    client.cancel(987_654);
    client.cancel("no-such-request");
    lab.alive_after(
        timing::moment() * 2,
        std::slice::from_ref(&other.leader),
        "other cancellations",
    )?;
    other.leader.go_on(0);
    let outcome = lab.finish(&other)?;
    require(
        outcome.has_status(0) && outcome.has(Stream::Stdout, OUT),
        "the other call succeeds",
        outcome,
    )?;
    lab.server()?.client.cancel(other.ticket.id);
    lab.carries_on("odd cancellations")
}
