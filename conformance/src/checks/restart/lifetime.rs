//! A command ends with its server.

use crate::checks::prelude::*;
use crate::checks::shutdown::exits_within;
use crate::checks::supervision::{Block, DELAY_SETTING, Service, supervise, supervise_idly};

pub const STOP_DURING_DELAY: Row = Row {
    id: "restart/stop-during-delay",
    level: Must,
    tags: &[],
    needs: &[Need::Posix, Need::Config, DELAY_SETTING],
    requirement: "SIGINT or SIGTERM during the delay ends the server promptly, with no further \
                  start.",
    why: "A host kills a server that is slow to exit, and then nothing is cleaned up.",
    fix: "Race the delay against shutdown.",
    check: stop_during_delay,
};

fn stop_during_delay(lab: &mut Lab) -> Checked {
    [SIGINT, SIGTERM].into_iter().try_for_each(|signal| {
        let block = Block { budget: None, delay: Some(timing::long_timeout()) };
        let service = Service::new(lab, [Hold, Exit(1)], block)?;
        let server = supervise(lab, &[&service])?;
        let first = service.start(&server, 1)?;
        let process = server.process_above(&first)?;
        first.go_on(0);
        first.ended_by_itself();
        pause(timing::settle_time());
        process.signal(signal);
        exits_within(timing::promptly(), &process, signal_name(signal))?;
        service.starts_no_more(1, timing::settle_time())
    })
}

pub const ENDS_WITH_SERVER: Row = Row {
    id: "restart/ends-with-server",
    level: Must,
    tags: &[],
    needs: &[Need::Posix, Need::Config],
    requirement: "A running command, written as a user would, is gone after SIGINT or SIGTERM to \
                  an idle server.",
    why: "A port-forward that outlives its server holds the port against the next one.",
    fix: "At shutdown, kill each supervised command's group, not only its shell, and wait for it \
          before exiting.",
    check: ends_with_server,
};

fn ends_with_server(lab: &mut Lab) -> Checked {
    [SIGINT, SIGTERM].into_iter().try_for_each(|signal| {
        let service = Service::new(lab, [Hold], Block::ample(lab))?;
        let server = supervise_idly(lab, &[&service])?;
        let leader = service.start(&server, 1)?;
        server.process_above(&leader)?.signal(signal);
        leader.alone().gone(signal_name(signal))?;
        service.starts_no_more(1, timing::settle_time())
    })
}

pub const ENDS_ON_EOF: Row = Row {
    id: "restart/ends-on-eof",
    level: Should,
    tags: &[Since(2)],
    needs: &[Need::Stdio, Need::Config],
    requirement: "Supervised commands are gone when stdin closes.",
    why: "Closing stdin is how a host says goodbye, and all that happens when a host crashes.",
    fix: "Take the same way out on EOF as on SIGTERM.",
    check: ends_on_eof,
};

fn ends_on_eof(lab: &mut Lab) -> Checked {
    let restarted = Service::new(lab, [Hold], Block::ample(lab))?;
    let plain = Service::new(lab, [Hold], None)?;
    let server = supervise_idly(lab, &[&restarted, &plain])?;
    let leaders = Tree::from_iter([
        restarted.start(&server, 1)?.renamed("the restarted command"),
        plain.start(&server, 1)?.renamed("the plain command"),
    ]);
    server.close_stdin();
    leaders.gone("EOF")?;
    restarted.starts_no_more(1, timing::settle_time())
}

pub const NO_LEFTOVERS: Row = Row {
    id: "restart/no-leftovers",
    level: Should,
    tags: &[],
    needs: &[Need::Posix, Need::Config],
    requirement: "A command's whole tree is gone after SIGINT or SIGTERM, and an attempt's tree \
                  is gone before the next starts.",
    why: "A child of the failed attempt still holds the port that the next one needs.",
    fix: "Run supervised commands on the same engine as tool calls, and sweep after each \
          attempt.",
    check: no_leftovers,
};

fn no_leftovers(lab: &mut Lab) -> Checked {
    [SIGINT, SIGTERM].into_iter().try_for_each(|signal| {
        let steps = [Step::job("child", []), Hold, Exit(1)];
        let service = Service::new(lab, steps, Block::giving(2, lab))?;
        let server = supervise(lab, &[&service])?;
        let child = |attempt: usize| {
            let nth = || service.command.script.named("child").into_iter().nth(attempt - 1);
            let started = lab.notifier().within(timing::patience(), nth);
            started.ok_or_else(|| undecided("the command's child did not start"))
        };
        let first = service.start(&server, 1)?;
        let first_child = child(1)?;
        first.go_on(0);
        let second = service.start(&server, 2)?;
        // An answer to a ping sent now proves that both attempts overlap.
        let overlaps = match first_child.alone().alive_after(Duration::ZERO, "") {
            Err(Stop::Breach(_)) => false,
            alive => alive.map(|()| true)?,
        };
        require(
            !overlaps,
            "the first attempt's child is gone before the second starts",
            "it is still alive",
        )?;
        let second_child = child(2)?;
        server.process_above(&second)?.signal(signal);
        Tree::from_iter([second, second_child]).gone(signal_name(signal))
    })
}
