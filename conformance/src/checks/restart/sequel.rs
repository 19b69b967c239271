//! What follows an attempt's end, and how soon.

use crate::checks::prelude::*;
use crate::checks::supervision::{
    Block, DELAY_SETTING, Service, can_set, or_declare, policy, supervise,
};
use crate::lab::OwnServer;
use crate::lab::policy::Sequel;

/// It ends with `last`, and too late for the declared policy to take that for a failed start.
fn ending_with(lab: &mut Lab, last: Step) -> Checked<Service> {
    let quick = policy(lab).restart.quick_exit_seconds;
    let life = quick.map(|quick| Sleep(quick.0 + timing::settle_time()));
    Service::new(lab, life.into_iter().chain([last]), Block::ample(lab))
}

fn is_followed_by(lab: &Lab, sequel: Sequel, service: &Service, server: &OwnServer) -> Checked {
    let life = policy(lab).restart.quick_exit_seconds.map_or(Duration::ZERO, |quick| quick.0);
    service.start(server, 1)?.ends_within(life + timing::patience());
    match sequel {
        Sequel::Stop => service.starts_exactly(server, 1),
        Sequel::Restart => service.start(server, 2).map(drop),
    }
}

pub const CLEAN_EXIT: Row = Row {
    id: "restart/clean-exit",
    level: Must,
    tags: &[],
    needs: &[Need::Config],
    requirement: "Exit 0 ends the restarts, or is followed by one if that is declared.",
    why: "A set-up step that worked is done.",
    fix: "Restart on a non-zero exit only.",
    check: clean_exit,
};

fn clean_exit(lab: &mut Lab) -> Checked {
    let service = ending_with(lab, Exit(0))?;
    let server = supervise(lab, &[&service])?;
    let followed = is_followed_by(lab, policy(lab).restart.after_exit_0, &service, &server);
    or_declare(followed, &["restart.after_exit_0", "restart.quick_exit_seconds"])
}

pub const SIGNAL_DEATH: Row = Row {
    id: "restart/signal-death",
    level: Must,
    tags: &[],
    needs: &[Need::Posix, Need::Config],
    requirement: "When the process that the server started dies by a signal, the restarts end, or \
                  one follows if that is declared.",
    why: "Someone who kills the command means it to stay dead.",
    fix: "Tell a signal from an exit code before deciding to restart.",
    check: signal_death,
};

fn signal_death(lab: &mut Lab) -> Checked {
    let mut dying_by = |signal| {
        let mut service = ending_with(lab, Signal(signal))?;
        // A shell in between would not die, but exit with a code that a command may give too.
        service.command.replaces_shell = policy(lab).shell;
        Checked::Ok(service)
    };
    let [killed, terminated, crashed] =
        [dying_by(SIGKILL)?, dying_by(SIGTERM)?, dying_by(SIGSEGV)?];
    let plain = ending_with(lab, Signal(SIGKILL))?;
    let server = supervise(lab, &[&killed, &terminated, &crashed, &plain])?;
    let sequel = policy(lab).restart.after_signal;
    for service in [killed, terminated, crashed] {
        or_declare(is_followed_by(lab, sequel, &service, &server), &["restart.after_signal"])?;
    }
    if sequel == Sequel::Stop && plain.starts().len() > 1 {
        lab.note(
            "without `exec` in front, a killed command is restarted: its shell exits with a code",
        );
    }
    Ok(())
}

pub const DELAY: Row = Row {
    id: "restart/delay",
    level: Must,
    tags: &[],
    needs: &[Need::Config, DELAY_SETTING],
    requirement: "Starts are at least `delay` apart.",
    why: "Without it, a command that fails at once spins a core and floods the log.",
    fix: "Wait `delay` after each failure.",
    check: delay,
};

fn delay(lab: &mut Lab) -> Checked {
    let block = Block { delay: Some(timing::settle_time() * 2), ..Block::giving(3, lab) };
    let service = Service::new(lab, [Exit(1)], block)?;
    let server = supervise(lab, &[&service])?;
    let kept = (1..3).try_for_each(|attempt| waits_after(attempt, &service, &server));
    or_declare(kept, &["durations"])
}

fn waits_after(attempt: usize, service: &Service, server: &OwnServer) -> Checked {
    // A probe goes on only once the witness has noted its start, so load cannot shorten this.
    let gap = service.start(server, attempt + 1)?.started - service.start(server, attempt)?.started;
    require(
        gap + timing::ROUNDING >= service.delay,
        format!("starts at least {:?} apart", service.delay),
        format!("{gap:.0?}"),
    )
}

pub const DEFAULT_DELAY: Row = Row {
    id: "restart/default-delay",
    level: Must,
    tags: &[Lengthy, Since(2)],
    needs: &[Need::Config],
    requirement: "With `delay` omitted, the declared default applies: 5 s unless declared.",
    why: "Most configs give no delay, and a default of zero spins a core.",
    fix: "Default `delay` to what the documentation says.",
    check: default_delay,
};

fn default_delay(lab: &mut Lab) -> Checked {
    let unsaid = Service::new(lab, [Exit(1)], Block { delay: None, ..Block::ample(lab) })?;
    let control = Service::new(lab, [Exit(1)], Block::giving(2, lab))?;
    let server = supervise(lab, &[&unsaid, &control])?;
    let first = unsaid.start(&server, 1)?;
    first.ends_within(timing::patience());
    let bound = unsaid.delay + timing::promptly();
    let deadline = first.ended().unwrap_or(first.started) + bound;
    let second = lab.notifier().until(deadline, || unsaid.starts().get(1).cloned());
    let kept = match second {
        Some(second) if second.started <= deadline => waits_after(1, &unsaid, &server),
        _ if can_set(lab, DELAY_SETTING) && control.starts().len() < 2 => {
            let observed = "a command with a `delay` is not restarted either";
            Err(Basis::Lateness.blocked(&["restart/delay"], observed))
        }
        _ => {
            let expected = format!("a second start of {unsaid} after {:?}", unsaid.delay);
            Err(Basis::Lateness.breach(expected, format!("none within {bound:?}")))
        }
    };
    or_declare(kept, &["restart.default_delay_seconds"])
}
