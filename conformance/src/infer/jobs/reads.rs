//! Learns what the replies about a job say: its output, its state, its code and its pages.

use std::time::{Duration, Instant};

use serde_json::Map;
use shellproof_probe::{Pattern, Step, Stream};

use super::find::is_called_ended;
use super::{Study, add_signs};
use crate::adapter::{
    Expression, Mapping, Operation, Parts, ResultMap, Rule, Source, Terminal, Variables,
};
use crate::contract::{Checked, timing};
use crate::infer::locate::{CODES, ERR, OUT, Replies, add_flags, sample};
use crate::infer::schema::summary;
use crate::infer::search::{Goal, Trial, search};
use crate::infer::{fields, values, words};
use crate::lab::Call;

impl Study<'_, '_> {
    pub(super) fn learn_results(&mut self) -> Checked {
        let read = self.result_of(&self.handle.read.clone())?;
        self.handle.read.result = Some(read.clone());
        // The call that names the output has to be made in any case.
        if let Some(status) = self.handle.status.clone() {
            self.handle.status =
                Some(Operation { result: Some(self.result_of(&status)?), ..status });
        } else if !read.tells_state() || read.exit_code.is_empty() {
            let found = search(Goal::Status, self.status_calls(read.tells_state()), |status| {
                let result = self.result_of(status)?;
                let says_more = !read.tells_state() || !result.exit_code.is_empty();
                let is_fit = result.tells_state() && says_more && !self.takes_the_output(status)?;
                status.result = Some(result);
                Ok(Trial::confirmed_if(is_fit))
            })?;
            self.handle.status = found.ok();
        }
        Ok(())
    }

    /// A list of all jobs is the last resort, since it tells of others than ours.
    fn status_calls(&self, has_state: bool) -> Vec<Operation> {
        let asks = self.candidates(Goal::Status).into_iter().filter(|it| !self.is_the_reader(it));
        let is_listed_by_name = self.handle.read.mentions("handle") && !has_state;
        let lists = self.toolbox.ranked(Goal::List, self.runner).into_iter();
        let lists = lists.filter(|it| is_listed_by_name && it.is_akin_to(self.runner));
        let lists = lists.filter_map(|it| it.draft(Map::new())).take(2);
        let lists = lists.map(|it| Operation { lists: true, ..it.operation() });
        asks.take(3).map(|it| it.operation()).chain(lists).collect()
    }

    /// The replies to `operation` before and after the job's end.
    fn around_the_end(
        &mut self,
        operation: &Operation,
        code: u8,
        pause: Duration,
    ) -> Checked<[Parts; 2]> {
        let job = self.start([Step::Hold].into_iter().chain(sample(code)))?;
        let before = job.ask(operation)?;
        job.end(pause);
        let after = job.ask(operation)?;
        if operation.tool != self.handle.read.tool {
            job.ask(&self.handle.read)?;
        }
        Ok([before, after])
    }

    /// One reply must show both the output and the end, so a slow server gets a longer pause.
    pub(super) fn result_of(&mut self, operation: &Operation) -> Checked<ResultMap> {
        let mut pauses = vec![timing::short_pause() * 2, timing::settle_time(), timing::promptly()];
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
                        pauses = vec![timing::settle_time()];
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
        let job = self.start([Step::Hold].into_iter().chain(sample(0)))?;
        job.end(timing::short_pause() * 2);
        let shows_it = job.ask(status)?.everything().contains(OUT);
        Ok(shows_it && job.ask_until(&self.handle.read, OUT)?.is_none())
    }

    /// Whether the first reply can be made to wait for the end, and what follows from it.
    pub(super) fn learn_patience(&mut self) -> Checked {
        let field = self.handle.at_once.keys().find_map(|name| self.runner.fields.named(name));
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
        let switch = field.filter(|it| it.allows("boolean"));
        waits.extend(
            switch.map(|it| (it.name.to_owned(), (self.handle.at_once[it.name] != true).into())),
        );
        for asked in [waits, self.handle.at_once.clone()] {
            if self.quick_reply(&asked)?.is_some() {
                self.handle.patiently = Some(asked);
                break;
            }
        }
        Ok(())
    }

    /// A timeout after which the job lives on, and can be read, is only a wait.
    pub(super) fn learn_the_timeout(&mut self, mapping: &mut Mapping) -> Checked {
        let timeout =
            mapping.arguments.timeout.as_ref().and_then(|it| self.runner.fields.named(it));
        let Some((field, mut asked)) = timeout.zip(self.handle.patiently.clone()) else {
            return Ok(());
        };
        // Where another wait is set, a reply would not show which of the two has ended.
        if asked.values().any(|it| !it.is_boolean())
            || fields::dialect_of(&mapping.listing).is_some()
        {
            return Ok(());
        }
        asked.insert(field.name.into(), values::length_of(field, timing::short_timeout()));
        if let Some(job) = self.try_to_start([Step::Hold], &asked, timing::timeout_grace())?
            && (self.handle.id.is_none() || job.variables.id("handle").is_some())
            && !job.running.leader.ends_within(timing::promptly())
            && !is_called_ended(&job.ask(&self.handle.read)?)
        {
            self.forget_the_timeout(mapping);
            let long = values::length_of(field, timing::patience() * 2 / 3);
            self.handle
                .patiently
                .iter_mut()
                .for_each(|it| _ = it.insert(field.name.into(), long.clone()));
            self.handle.on_request = false;
        }
        self.lab.end_all_probes();
        Ok(())
    }

    pub(super) fn forget_the_timeout(&mut self, mapping: &mut Mapping) {
        (mapping.arguments.timeout, mapping.arguments.timeout_unit) = (None, None);
        self.lab.tool_mut().arguments = mapping.arguments.clone();
    }

    /// If the first reply soon shows a quick command's output: whether it names a job too.
    fn quick_reply(&mut self, asked: &Map<String, serde_json::Value>) -> Checked<Option<bool>> {
        let steps = [Step::Sleep(timing::short_pause())].into_iter().chain(sample(0));
        let sent = self.lab.send(Call::new(steps).with_arguments(asked))?;
        let first = sent.finish()?;
        self.lab.unclosed.push(first.parts.clone());
        let is_soon = first.round_trip < self.handle.after() + timing::timeout_grace();
        let shows_output = first.parts.everything().contains(OUT);
        self.lab.notifier().holds_within(timing::promptly(), || {
            sent.leader().is_some_and(|it| it.ended().is_some())
        });
        let id = self.handle.id.as_ref().map(|source| source.read(&first.parts));
        if id != Some(None) {
            let variables = self.handle.variables_after(&first.parts, Variables::default());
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
            let mut job =
                self.start([Step::Hold, Step::Flood(Stream::Stdout, Pattern::ascii(bytes))])?;
            job.end(timing::short_pause() * 3);
            let Ok(first) = job.ask(&self.handle.read) else {
                self.lab.dismiss_server();
                break;
            };
            self.handle.move_cursors(&first, &mut job.variables);
            let goes_on = self.handle.reads != Rule::Everything
                && job.running.leader.ended().is_some()
                && job.ask(&self.handle.read)?.everything().contains("zq0");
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
        let shows_the_session = (mapping.session.is_some() && !self.handle.read.mentions("handle"))
            || self.reader.iter().any(|it| {
                it.action.says(words::SCREEN) || words::SCREEN.said_in(summary(it.action.listed))
            });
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
