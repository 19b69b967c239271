//! The `cancel` area: when the user presses Escape, the command stops and nothing else does.

use super::detach::{DETACHED, kills_detached, meets_its_fate, with_a_daemon};
use super::prelude::*;

pub const ROWS: &[Row] = &[KILLS_TREE, SILENT, HARMLESS, SPARES_DETACHED];

const KILLS_TREE: Row = Row {
    id: "cancel/kills-tree",
    level: Should,
    tags: &[],
    needs: &[],
    requirement: "After a cancellation the tree is gone, also if it comes at once, or after a later \
                  call. Where a call hands back a job, its stop tool cancels.",
    why: "The user believes that a cancelled deployment has stopped.",
    fix: "Treat the cancellation like a timeout: sweep the command's session.",
    check: kills_tree,
};

fn kills_tree(lab: &mut Lab) -> Checked {
    let running = lab.start(Call::new(family()))?;
    running.cancel();
    running.tree().gone("the cancellation")?;
    let running = lab.start(Call::new([Step::job("stubborn", [Ignore(SIGTERM)]), Hold]))?;
    running.cancel();
    // It may have the same grace before SIGKILL as after a timeout.
    running.tree().await_end(running.cancel_grace().saturating_sub(timing::promptly()));
    running.tree().gone("the cancellation and a grace")?;
    // A job can be stopped only once it has a handle, and the rows about jobs run several.
    if lab.tool().handle.is_some() || lab.tool().session.is_some() {
        return Ok(());
    }
    let earlier = lab.start(Call::new([Hold]))?;
    if let Some(later) =
        unless_skipped(lab, |lab| lab.start_beside(&earlier, Call::new([Hold])))?.flatten()
    {
        earlier.cancel();
        earlier.tree().gone("its cancellation, with a later call running")?;
        later.let_end()?;
    }
    // Over HTTP the cancellation could overtake its call.
    if lab.target().url.is_some() {
        return Ok(());
    }
    lab.end_all_probes();
    let hasty = lab.send(Call::new([Hold]))?;
    hasty.cancel();
    // It may rightly never start.
    match lab.notifier().within(timing::settle_time() * 2, || hasty.leader()) {
        Some(leader) => leader.alone().gone("a cancellation that came at once"),
        None => Ok(()),
    }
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
        Some(reply) if reply.is_json_rpc => {
            let outcome = reply.outcome()?;
            let knows = regex!("(?i)cancel").is_match(&outcome.parts.everything());
            Err(breach("no reply", outcome).of_kinds(kinds_where([(knows, Kind::Acknowledged)])))
        }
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
    let hasty = lab.send(Call::new([Sleep(timing::settle_time())]))?;
    hasty.cancel();
    hasty.cancel();
    let client = lab.server()?.client();
    client.cancel(987_654);
    client.cancel("no-such-request");
    other.leader.alone().alive_after(timing::settle_time() * 2, "other cancellations")?;
    other.leader.go_on(0);
    let outcome = other.finish()?;
    gives(&outcome, 0, "the other call succeeds")?;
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
    if has_acted || !kills_detached(lab) {
        meets_its_fate(lab, &running.tree().only(DETACHED), "the cancellation")?;
    }
    if !has_acted {
        return Err(Basis::Lateness.blocked(&["cancel/kills-tree"], "a cancellation ends nothing"));
    }
    Ok(())
}
