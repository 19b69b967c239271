//! Whether commands go into a lasting shell.

use super::trial::{run_to_its_end, with_some_unit};
use crate::adapter::{Form, Mapping, Session};
use crate::lab::{Call, Lab};

/// Keeps the session trait only if a variable lasts from one command to the next, and gives it to
/// a tool that has no sessions to open if one does.
pub fn study(lab: &mut Lab, mapping: &mut Mapping) {
    let is_typed = mapping.session.is_some() && mapping.terminal.is_some();
    if is_typed || (mapping.arguments.form == Form::Shell && keeps_a_variable(lab, mapping)) {
        mapping.session.get_or_insert_default();
        mapping.arguments.no_exec = true;
    } else if let Some(Session { open, close }) = mapping.session.take() {
        mapping.setup.extend(open);
        mapping.teardown = close;
        lab.dismiss_server();
    }
}

fn keeps_a_variable(lab: &mut Lab, tool: &Mapping) -> bool {
    const NAME: &str = "ZQ_LASTING";
    *lab.tool_mut() = with_some_unit(tool.clone());
    lab.keep_to_one_session(true);
    let mut has_it = |call: Call| {
        let leader = run_to_its_end(lab, call).ok().and_then(|attempt| attempt.leader);
        leader.is_some_and(|leader| leader.facts.env.contains_key(NAME))
    };
    let is_kept =
        has_it(Call::new([]).within(format!("export {NAME}=1; {{}}"))) && has_it(Call::new([]));
    lab.keep_to_one_session(false);
    is_kept
}
