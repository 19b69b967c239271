//! Finds the ways to stop a job and to close it, and whether its descendants keep it running.
//!
//! Of several candidates the witness picks the one that works. Where none works, the one whose name
//! promises it is kept, so that the defect is judged.

use serde_json::{Map, Value};
use shellproof_probe::Step;

use super::Study;
use super::controls::one;
use super::find::at_once;
use crate::adapter::{Mapping, Operation};
use crate::base::regex;
use crate::contract::{Checked, timing};
use crate::infer::locate::{CODES, Replies};
use crate::infer::schema::Field;
use crate::infer::toolbox::{Action, CLOSE, INPUT, STOP};
use crate::lab::Call;

const CTRL_C: &str = "\u{3}";

impl Study<'_, '_> {
    /// Each is a call, and perhaps a harder one for a job that outlives it.
    fn stoppers(&self, mapping: &Mapping) -> Vec<Vec<Operation>> {
        let mut named = self.toolbox.with(STOP);
        if mapping.session.is_none() {
            named.extend(self.toolbox.with(CLOSE).into_iter().filter(|it| !it.says("stdin input")));
        }
        named.retain(|action| mapping.closer().is_none_or(|close| !action.is(close)));
        let mut found: Vec<_> = named.into_iter().map(|action| self.stop_by(action)).collect();
        for action in self.reader().into_iter() {
            let switches = action.fields.matching(regex!("^(stop|kill|terminate|cancel|abort)$"));
            let switch = switches.filter(|field| field.allows("boolean"));
            found.extend(
                switch.map(|field| Vec::from_iter(self.about_the_job(action, one(field, true)))),
            );
        }
        found.retain(|calls| !calls.is_empty());
        found
    }

    fn stop_by(&self, action: &Action) -> Vec<Operation> {
        let signal = action
            .fields
            .first("signal sig signalname signaltype", &["string", "integer", "number"]);
        let kill = |field: &Field| match field.option("sigkill kill force") {
            Some(option) => Some(one(field, option)),
            None if !field.options().is_empty() => None,
            None => {
                Some(if field.allows("string") { one(field, "SIGKILL") } else { one(field, 9) })
            }
        };
        let gentle = signal.filter(|field| field.is_required).map_or_else(Map::new, |field| {
            let option = field.option("sigterm terminate term sigint interrupt");
            option.map_or_else(
                || {
                    one(
                        field,
                        if field.allows("string") { Value::from("SIGTERM") } else { 15.into() },
                    )
                },
                |it| one(field, it),
            )
        });
        let force = action.fields.first("force kill", &["boolean"]).map(|field| one(field, true));
        // One that turns to SIGKILL by itself is held to that.
        let escalates = regex!(
            r"(?i)escalat|grace|force_?after|(then|followed by|falls? back to) \W?(SIG)?KILL"
        )
        .is_match(&action.listed.to_string());
        let hard = signal.and_then(kill).or(force).filter(|_| {
            !escalates
                || signal.is_some_and(|it| it.is_required)
                || action.fields.first("force", &["boolean"]).is_some()
        });
        let hard = hard.map(|hard| gentle.clone().into_iter().chain(hard).collect());
        [gentle]
            .into_iter()
            .chain(hard)
            .filter_map(|given| self.about_the_job(action, given))
            .collect()
    }

    /// Ctrl-C, as a byte or by the names that tools give to keys.
    fn keys(&self) -> Vec<Vec<Operation>> {
        let mut found = Vec::new();
        for action in self.toolbox.with(&format!("{INPUT} key control ctrl")) {
            for field in &action.fields.0 {
                let takes_keys =
                    regex!("key|special|control|ctrl|letter|char").is_match(&field.key);
                let mut spellings = Vec::from_iter(field.option("ctrlc cc controlc"));
                if takes_keys
                    && field.options().is_empty()
                    && (field.allows("string") || field.allows("array"))
                {
                    let spelled =
                        |it| if field.allows("string") { Value::from(it) } else { vec![it].into() };
                    spellings.extend(["C-c", "ctrl+c", "c"].map(spelled));
                }
                found.extend(spellings.into_iter().filter_map(|it| {
                    self.about_the_job(
                        action,
                        at_once(action).into_iter().chain(one(field, it)).collect(),
                    )
                }));
            }
        }
        let as_byte = self.handle.input.clone().map(|mut input| {
            let is_text = |value: &&mut Value| **value == "{input}" || **value == "{line}";
            input.arguments.values_mut().filter(is_text).for_each(|it| *it = CTRL_C.into());
            input
        });
        as_byte.into_iter().chain(found).take(6).map(|call| vec![call]).collect()
    }

    pub(super) fn learn_stop(&mut self, mapping: &Mapping) -> Checked {
        let named = self.stoppers(mapping);
        let keys = if mapping.terminal.is_some() { self.keys() } else { Vec::new() };
        for (index, calls) in named.iter().chain(&keys).enumerate() {
            let trial = self.start([Step::Hold])?;
            let reply = trial.ask(&calls[0])?;
            let works = trial.running.leader.ends_within(if reply.is_error {
                timing::moment()
            } else {
                timing::promptly()
            });
            self.lab.end_all_probes();
            if works || (index < named.len() && !reply.is_error && self.handle.stop.is_empty()) {
                self.handle.stop = calls.clone();
            }
            if works {
                break;
            }
        }
        Ok(())
    }

    /// A stop that is called a close is what a finished job is owed too.
    pub(super) fn learn_close(&mut self) -> Checked {
        let is_a_close = |stop: &&Operation| self.toolbox.with(CLOSE).iter().any(|it| it.is(stop));
        let Some(mut close) = self.handle.stop.first().filter(is_a_close).cloned() else {
            return Ok(());
        };
        let mut replies = Vec::new();
        for code in [0, CODES[0], CODES[1]] {
            let trial = self.start([Step::Hold, Step::Exit(code)])?;
            trial.end(timing::moment());
            replies.push(trial.ask(&close)?);
        }
        let replies = Replies {
            success: replies.remove(0),
            failures: [replies.remove(0), replies.remove(0)],
            quiet: Vec::new(),
            is_on_a_terminal: false,
        };
        close.result = Some(replies.result_map()).filter(|result| !result.exit_code.is_empty());
        self.handle.close = Some(close);
        Ok(())
    }

    /// The child lets go of the pipes, so that a server which waits for EOF is not excused.
    pub(super) fn learn_descendants(&mut self, mapping: &Mapping) -> Checked {
        let followed = Mapping { handle: Some(self.handle.clone()), ..self.lab.tool().clone() };
        if self.handle.stop.is_empty() || !followed.tells_end() || mapping.session.is_some() {
            return Ok(());
        }
        let bare = std::mem::replace(self.lab.tool_mut(), followed);
        let mut holds = |steps: &[Step]| {
            let call = Call::new([Step::job("child", steps.to_vec()), Step::Hold]);
            self.lab.start_job(call).is_ok_and(|job| {
                job.leader.go_on(0);
                let runs_on = !job.answers_within(timing::promptly());
                job.tree().go_on();
                runs_on && job.answers_within(timing::promptly())
            })
        };
        self.handle.holds_descendants = holds(&[]);
        self.handle.holds_detached = self.handle.holds_descendants && holds(&[Step::Setsid]);
        *self.lab.tool_mut() = bare;
        Ok(())
    }
}
