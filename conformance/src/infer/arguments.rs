//! Finds the timeout and the directory among arguments whose names are in another language.

use serde_json::Value;
use shellproof_probe::Step;

use super::schema::Field;
use super::search::{Goal, Trial, search};
use super::toolbox::Action;
use super::trial::with_some_unit;
use super::{fields, values};
use crate::adapter::Mapping;
use crate::base::words::text_of;
use crate::contract::{Checked, timing};
use crate::lab::{Call, Lab, Ran};

pub fn study(lab: &mut Lab, runner: &Action, mapping: &mut Mapping) -> Checked {
    *lab.tool_mut() = with_some_unit(mapping.clone());
    let command = mapping.arguments.command.clone();
    let of_kind = |kinds: &'static [&str]| {
        let is_free = |it: &&Field| {
            it.name != command && !it.takes_an_id() && !values::is_a_wait(it) && it.takes_any(kinds)
        };
        Vec::from_iter(runner.fields.0.iter().filter(is_free))
    };
    let known = &mut mapping.arguments;
    if known.timeout.is_none() {
        let found = search(Goal::Timeout, of_kind(&["integer", "number"]), |field| {
            let least = values::within(field, 1.0);
            let sent = lab.send(Call::new([Step::Hold]).raw(field.name, Some(least)))?;
            let reply =
                sent.reply_until(sent.sent_at() + timing::short_timeout() + timing::promptly());
            lab.dismiss_server();
            Ok(Trial::confirmed_if(reply.is_some()))
        })?;
        // A call that ends at once for another reason does so with a larger number too.
        let runs_with_more = |field: &&Field| {
            [100.0, 1e4].into_iter().any(|more| {
                let call = Call::new([Step::Sleep(timing::settle_time())]);
                let ran = lab.run(call.raw(field.name, Some(values::within(field, more))));
                ran.is_ok_and(|it| it.round_trip >= timing::settle_time())
            })
        };
        let field = found.ok().filter(runs_with_more);
        known.timeout = field.map(|it| it.name.into());
        known.timeout_unit = field.and_then(fields::unit_of);
    }
    if known.directory.is_none() {
        let folder = lab.folder().dir.clone();
        let found = search(Goal::Directory, of_kind(&["string"]), |field| {
            let ran = lab.run(Call::new([]).raw(field.name, Some(Value::from(text_of(&folder)))));
            let control = lab.run(Call::new([]));
            let is_there =
                |ran: Checked<Ran>| ran.is_ok_and(|it| it.leader.facts.directory == folder);
            Ok(Trial::confirmed_if(is_there(ran) && !is_there(control)))
        })?;
        known.directory = found.ok().map(|field| field.name.into());
    }
    Ok(())
}
