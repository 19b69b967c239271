//! The `cancel` area: when the user presses Escape, the command stops and nothing else does.

use super::detach::{DETACHED, with_a_daemon};
use super::prelude::*;

pub const ROWS: &[Row] = &[KILLS_TREE, SILENT, HARMLESS, SPARES_DETACHED];

const KILLS_TREE: Row = Row {
    id: "cancel/kills-tree",
    level: Should,
    tags: &[],
    needs: &[],
    requirement: "After a cancellation the tree is gone. Where a call hands back a job, its stop tool \
                  cancels.",
    why: "The user believes that a cancelled deployment has stopped.",
    fix: "Treat the cancellation like a timeout: sweep the command's session.",
    check: kills_tree,
};

fn kills_tree(lab: &mut Lab) -> Checked {
    let running = lab.start(Call::new(family()))?;
    running.cancel();
    running.tree().gone("the cancellation")?;
    let running = lab.start(Call::new([Step::job("stubborn", [Ignore(libc::SIGTERM)]), Hold]))?;
    running.cancel();
    // It may have the same grace before SIGKILL as after a timeout.
    running.tree().await_end(running.cancel_grace().saturating_sub(timing::promptly()));
    running.tree().gone("the cancellation and a grace")
}

const SILENT: Row = Row {
    id: "cancel/silent",
    level: Should,
    tags: &[],
    needs: &[Need::CancelNotification, Need::OpenCall],
    requirement: "No reply follows for a call cancelled while its command was running.",
    why: "A reply to a request that the host has forgotten makes some hosts restart the server.",
    fix: "Drop the result of a cancelled call.",
    check: silent,
};

fn silent(lab: &mut Lab) -> Checked {
    let running = lab.start(Call::new([Hold]))?;
    running.cancel();
    // A server that ignores the cancellation replies only when the command ends.
    running.leader.ends_within(timing::promptly());
    running.leader.go_on(0);
    match running.reply_until(Instant::now() + timing::promptly()) {
        Some(reply) if reply.is_json_rpc => Err(breach("no reply", reply.outcome()?)),
        _ => Ok(()),
    }
}

const HARMLESS: Row = Row {
    id: "cancel/harmless",
    level: Must,
    tags: &[],
    needs: &[],
    requirement: "Cancelling at once, twice or an unknown id leaves the server and other calls \
                  working.",
    why: "Cancellations race with replies, so odd ones arrive every day.",
    fix: "Look the id up, and do nothing if it is not running.",
    check: harmless,
};

fn harmless(lab: &mut Lab) -> Checked {
    let other = lab.start(Call::new([Hold, out()]))?;
    let hasty = lab.send(Call::new([Sleep(timing::moment())]))?;
    hasty.cancel();
    hasty.cancel();
    let client = lab.server()?.client();
    client.cancel(987_654);
    client.cancel("no-such-request");
    other.leader.alone().alive_after(timing::moment() * 2, "other cancellations")?;
    other.leader.go_on(0);
    let outcome = other.finish()?;
    require(
        outcome.has_status(0) && outcome.has(Stream::Stdout, OUT),
        "the other call succeeds",
        outcome,
    )?;
    other.cancel();
    lab.carries_on("odd cancellations")
}

const SPARES_DETACHED: Row = Row {
    id: "cancel/spares-detached",
    level: Must,
    tags: &[Since(2)],
    needs: &[Need::Detaching],
    requirement: "A cancellation leaves detached processes alone.",
    why: "Escape during a slow step must not take down the daemon that an earlier step started.",
    fix: "On a cancellation, kill by session; do not walk the tree of descendants.",
    check: spares_detached,
};

fn spares_detached(lab: &mut Lab) -> Checked {
    let running = lab.start(with_a_daemon())?;
    running.cancel();
    let has_acted = running.leader.ends_within(timing::promptly());
    running.tree().only(DETACHED).survives("the cancellation")?;
    if has_acted { Ok(()) } else { skip("a cancellation ends nothing") }
}
