//! Learns what a server's policy screens. Only that can later be skipped when it is refused.

use super::trial::try_out;
use crate::adapter::{Form, Screens};
use crate::contract::{Checked, timing};
use crate::lab::{Call, Lab};

/// A flawed server hands these to a shell, so none of them may do harm there.
const LINE: &str = "true && {} \"$(true)\" `true` /* ~ >/dev/null 2>&1; true | true";
const ARGUMENTS: [&str; 8] = ["zq;true", "|", "true", "$(true)", "`true`", "/*", "~", "--zq=1"];

pub fn study(lab: &mut Lab) -> Checked<Screens> {
    let syntax = match lab.tool().arguments.form {
        Form::Shell | Form::Words => Call::new([]).within(LINE),
        Form::Argv | Form::Program => Call::new([]).args(ARGUMENTS.map(String::from).into()),
    };
    // In a lasting shell nothing may tell when another program has ended.
    let mut calls = vec![syntax];
    if lab.tool().session.is_none() {
        calls.extend([Call::verbatim(&["true"]), Call::new([]).args(vec!["zq\ntrue".into()])]);
    }
    let mut commands = false;
    for call in calls {
        commands = commands || is_refused(lab, call)?;
    }
    let variables = ["ZQ_GIVEN", "HOME", "PATH"]
        .map(|name| (name.to_owned(), std::env::var(name).unwrap_or("/".into())));
    let variables =
        lab.tool().arguments.env.is_some() && is_refused(lab, Call::new([]).env(variables))?;
    Ok(Screens { commands, variables })
}

/// In a policy's words, by a server that goes on to run the bare probe.
fn is_refused(lab: &mut Lab, call: Call) -> Checked<bool> {
    let sent = lab.send(call)?;
    let Ok(outcome) = sent.finish() else {
        // A crash or a hang is for the checks to judge.
        lab.end_all_probes();
        lab.dismiss_server();
        return Ok(false);
    };
    let sounds_so = outcome.sounds_like_policy && !outcome.parts.is_internal_error;
    if sent.leader().is_some() || !sounds_so {
        return Ok(false);
    }
    let control = try_out(lab, Call::new([]), timing::patience())?;
    Ok(control.is_some_and(|(outcome, _)| !outcome.sounds_like_policy))
}
