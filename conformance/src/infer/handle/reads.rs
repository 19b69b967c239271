//! Learns what the replies about a job say: its output, its state, its code and its pages.

use std::time::{Duration, Instant};

use serde_json::Map;
use shellproof_probe::{Pattern, Step, Stream};

use super::find::at_once;
use super::{Study, add_signs};
use crate::adapter::{
    Expression, Mapping, Operation, Parts, ResultMap, Rule, Source, Terminal, Variables,
};
use crate::contract::{Checked, timing};
use crate::infer::locate::{CODES, ERR, OUT, Replies, add_flags, sample};
use crate::infer::schema::Fields;
use crate::infer::toolbox::{INPUT, LIST, STATUS, STOP, WAIT};
use crate::infer::values;
use crate::lab::Call;

impl Study<'_, '_> {
    pub(super) fn learn_results(&mut self) -> Checked {
        let read = self.result_of(&self.handle.read.clone())?;
        self.handle.read.result = Some(read.clone());
        if read.tells_state() && !read.exit_code.is_empty() {
            return Ok(());
        }
        for mut status in self.status_calls(read.tells_state()) {
            let result = self.result_of(&status)?;
            let says_more = !read.tells_state() || !result.exit_code.is_empty();
            if result.tells_state() && says_more && !self.takes_the_output(&status)? {
                status.result = Some(result);
                self.handle.status = Some(status);
                break;
            }
        }
        Ok(())
    }

    /// A list of all jobs is the last resort, since it tells of others than ours.
    fn status_calls(&self, has_state: bool) -> Vec<Operation> {
        let asks = self.toolbox.with(&format!("{STATUS} {WAIT}"));
        let asks = asks
            .into_iter()
            .filter(|it| !it.is(&self.handle.read) && !it.says(STOP) && !it.says(INPUT));
        let mut calls: Vec<_> =
            asks.filter_map(|it| self.about_the_job(it, at_once(it))).take(3).collect();
        let is_listed_by_name = self.handle.read.mentions("handle") && !has_state;
        for list in self.toolbox.with(LIST).into_iter().filter(|_| is_listed_by_name).take(2) {
            calls.extend(list.operation(Map::new()).map(|it| Operation { lists: true, ..it }));
        }
        calls
    }

    /// The replies to `operation` before and after the job's end.
    fn around_the_end(
        &mut self,
        operation: &Operation,
        code: u8,
        pause: Duration,
    ) -> Checked<[Parts; 2]> {
        let trial = self.start([Step::Hold].into_iter().chain(sample(code)))?;
        let before = trial.ask(operation)?;
        trial.end(pause);
        let after = trial.ask(operation)?;
        if operation.tool != self.handle.read.tool {
            trial.ask(&self.handle.read)?;
        }
        Ok([before, after])
    }

    /// One reply must show both the output and the end, so a slow server gets a longer pause.
    fn result_of(&mut self, operation: &Operation) -> Checked<ResultMap> {
        let mut pauses = vec![timing::glance() * 2, timing::moment(), timing::promptly()];
        let mut running = Vec::new();
        let mut ended = Vec::new();
        for code in [CODES[0], CODES[1], 0] {
            for (index, pause) in pauses.clone().into_iter().enumerate() {
                let [before, after] = self.around_the_end(operation, code, pause)?;
                let mut signs = ResultMap::default();
                add_signs(&mut signs, &[&before], &[&after]);
                let shows_code = code != 0
                    && after
                        .text
                        .split(|it: char| !it.is_alphanumeric())
                        .any(|it| it == code.to_string());
                let has_noticed = signs.tells_state() || shows_code;
                if has_noticed || index + 1 == pauses.len() {
                    running.push(before);
                    ended.push(after);
                    if !has_noticed {
                        pauses = vec![timing::moment()];
                    }
                    break;
                }
            }
        }
        let replies = Replies {
            success: ended[2].clone(),
            failures: [ended[0].clone(), ended[1].clone()],
            quiet: running.clone(),
            is_on_a_terminal: self.lab.tool().terminal.is_some(),
        };
        let mut result = replies.result_map();
        let is_only_output = running.iter().all(|it| it.text.is_empty())
            && replies.success.text.replace(OUT, "").replace(ERR, "").trim().is_empty();
        if result.stdout.is_none() && is_only_output {
            result.stdout = Some(Source::Text);
            result.stderr = Some(Source::Text);
        }
        add_signs(&mut result, &Vec::from_iter(&running), &Vec::from_iter(&ended));
        Ok(result)
    }

    fn takes_the_output(&mut self, status: &Operation) -> Checked<bool> {
        let trial = self.start([Step::Hold].into_iter().chain(sample(0)))?;
        trial.end(timing::glance() * 2);
        let shows_it = trial.ask(status)?.everything().contains(OUT);
        Ok(shows_it && trial.ask_until(&self.handle.read, OUT)?.is_none())
    }

    /// Whether the first reply can be made to wait for the end, and what follows from it.
    pub(super) fn learn_patience(&mut self, mapping: &Mapping) -> Checked {
        let fields = Fields::of(&mapping.listing, mapping.arguments.inside.as_deref());
        let field = self.handle.at_once.keys().find_map(|name| fields.named(name));
        let mut waits = Map::new();
        waits.extend(field.filter(|it| !it.allows("boolean") && it.options().is_empty()).map(
            |field| (field.name.to_owned(), values::length_of(field, timing::patience() * 2 / 3)),
        ));
        let is_optional = field
            .is_some_and(|it| !it.is_required && (waits.is_empty() || it.get("default").is_none()));
        if is_optional
            && self
                .quick_reply(&Map::new())?
                .is_some_and(|names_job| !names_job || waits.is_empty())
        {
            // A timeout that turned out to be a wait has a default, even if the schema keeps it quiet.
            if field.is_some_and(|it| !it.key.contains("timeout")) {
                self.handle.on_request = true;
                self.handle.patiently = Some(Map::new());
                return Ok(());
            }
        }
        for asked in [waits, self.handle.at_once.clone()] {
            if self.quick_reply(&asked)?.is_some() {
                self.handle.patiently = Some(asked);
                break;
            }
        }
        Ok(())
    }

    /// If the first reply soon shows a quick command's output: whether it names a job too.
    fn quick_reply(&mut self, asked: &Map<String, serde_json::Value>) -> Checked<Option<bool>> {
        let steps = [Step::Sleep(timing::glance())].into_iter().chain(sample(0));
        let sent = self.lab.send(Call::new(steps).with_arguments(asked))?;
        let first = sent.finish()?;
        let is_soon = first.round_trip < self.handle.after() + timing::timeout_grace();
        let shows_output = first.parts.everything().contains(OUT);
        self.lab.bell().holds_within(timing::promptly(), || {
            sent.leader().is_some_and(|it| it.ended().is_some())
        });
        let id = self.handle.id.as_ref().map(|source| source.read(&first.parts));
        if id != Some(None) {
            let mut variables =
                Variables::from([("cursor".into(), self.handle.first_cursor.clone())]);
            variables.extend(id.clone().flatten().map(|id| ("handle".into(), id)));
            let again = sent.ask(&self.handle.read, &variables)?.everything().contains(OUT);
            self.handle.repeats_start = shows_output && again && self.handle.reads == Rule::New;
        }
        Ok((shows_output && is_soon).then_some(id != Some(None)))
    }

    /// Learns the flags that only long output shows. One that says "there is more" is no cut.
    pub(super) fn learn_pages(&mut self) -> Checked<bool> {
        let mut result = self.handle.read.result.clone().unwrap_or_default();
        let mut is_paged = false;
        let mut page_flags = Vec::new();
        let began = Instant::now();
        for bytes in [300 << 10, 6 << 20] {
            // A server that is slow to take output would spend the rest of the study on it.
            if began.elapsed() > timing::promptly() {
                break;
            }
            let mut trial =
                self.start([Step::Hold, Step::Flood(Stream::Stdout, Pattern::ascii(bytes))])?;
            trial.end(timing::glance() * 3);
            let Ok(first) = trial.ask(&self.handle.read) else {
                self.lab.dismiss_server();
                break;
            };
            let next = self.handle.cursor.as_ref().and_then(|source| source.read(&first));
            trial.variables.extend(next.map(|next| ("cursor".into(), next)));
            let goes_on = self.handle.reads != Rule::Everything
                && trial.running.leader.ended().is_some()
                && trial.ask(&self.handle.read)?.everything().contains("zq0");
            add_flags(&mut result, &first);
            let text = first.everything();
            if goes_on && !is_paged {
                let flags = [&result.truncated, &result.stdout_truncated].into_iter().flatten();
                let starts_at_the_start = text.contains("zq0000000");
                page_flags.extend(
                    flags
                        .filter(|it| starts_at_the_start && it.flag(&first) == Some(true))
                        .cloned(),
                );
                is_paged = true;
            }
            if !is_paged && !text.contains("zq0004800") {
                break;
            }
        }
        for flag in [&mut result.truncated, &mut result.stdout_truncated] {
            flag.take_if(|flag| page_flags.contains(flag));
        }
        result.boilerplate.extend(page_flags.iter().filter_map(as_words));
        self.handle.read.result = Some(result);
        self.lab.end_all_probes();
        Ok(is_paged)
    }

    pub(super) fn learn_screen(&self, mapping: &mut Mapping) {
        let shows_the_session = mapping.session.is_some() && !self.handle.read.mentions("handle");
        if mapping.terminal.is_some() && shows_the_session && self.handle.reads == Rule::Everything
        {
            mapping.terminal = Some(Terminal::Screen);
        }
    }
}

/// How a raised flag reads in the text, where it would pass for word of a cut.
fn as_words(flag: &Source) -> Option<Expression> {
    let place = flag.to_string();
    format!(r"{}\W{{1,4}}[Tt]rue", regex::escape(place.rsplit('/').next()?)).try_into().ok()
}
