//! A supervised command's streams are its own, and are looked after.

use crate::checks::detach::writes_go_through;
use crate::checks::exec::input::cannot_read_the_protocol;
use crate::checks::prelude::*;
use crate::checks::protocol::nothing_but_json_rpc;
use crate::checks::supervision::{Service, supervise, supervise_idly};

pub const QUIET_STDOUT: Row = Row {
    id: "restart/quiet-stdout",
    level: Must,
    tags: &[],
    needs: &[Need::Stdio, Need::Config],
    requirement: "A command's output never reaches the protocol stream.",
    why: "A helper's banner on stdout corrupts the protocol.",
    fix: "Send both of its streams to the server's stderr.",
    check: quiet_stdout,
};

fn quiet_stdout(lab: &mut Lab) -> Checked {
    let steps = [Stdout(format!("{OUT}\n")), Stderr(format!("{ERR}\n")), Hold];
    let service = Service::new(lab, steps, None)?;
    let server = supervise(lab, &[&service])?;
    let leader = service.start(&server, 1)?;
    lab.notifier().holds_within(timing::patience(), || leader.rests() > 0);
    pause(timing::settle_time());
    let quiet = nothing_but_json_rpc(lab);
    let is_the_commands = |stop: &Stop| [OUT, ERR].iter().any(|it| stop.to_string().contains(it));
    if quiet.as_ref().is_err_and(is_the_commands) {
        return quiet;
    }
    unless_also(lab, quiet, &["protocol/clean-stdout"], |lab| {
        supervise(lab, &[])?;
        nothing_but_json_rpc(lab)
    })
}

pub const NO_PROTOCOL_INPUT: Row = Row {
    id: "restart/no-protocol-input",
    level: Must,
    tags: &[Since(2)],
    needs: &[Need::Stdio, Need::Config],
    requirement: "A supervised command cannot read the JSON-RPC stream.",
    why: "`ssh -L` reads its stdin, and so eats the host's requests for as long as it runs.",
    fix: "Give supervised commands `/dev/null` as stdin.",
    check: no_protocol_input,
};

fn no_protocol_input(lab: &mut Lab) -> Checked {
    let service = Service::new(lab, [Hold, PeekStdin, Hold], None)?;
    let server = supervise_idly(lab, &[&service])?;
    let leader = service.start(&server, 1)?;
    cannot_read_the_protocol(lab, &leader)
}

pub const MAY_WRITE: Row = Row {
    id: "restart/may-write",
    level: Must,
    tags: &[Since(2)],
    needs: &[Need::Config],
    requirement: "A supervised command that writes more than a pipe holds is neither blocked nor \
                  killed.",
    why: "`kubectl port-forward` logs each connection, and stalls once its pipe is full.",
    fix: "Keep reading both of its streams, or give it the server's stderr or `/dev/null`.",
    check: may_write,
};

fn may_write(lab: &mut Lab) -> Checked {
    let logs = Stream::BOTH.map(|stream| Flood(stream, Pattern::ascii(256 << 10)));
    let service =
        Service::new(lab, [StrictWrites, Hold].into_iter().chain(logs).chain([Hold]), None)?;
    let server = supervise(lab, &[&service])?;
    writes_go_through(lab, &service.start(&server, 1)?)
}
