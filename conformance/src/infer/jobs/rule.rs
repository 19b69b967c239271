//! Learns how reads add up to a job's output: by a cursor, as what is new, or as everything each
//! time; and with one call or one for each stream.

use shellproof_probe::Step;

use super::find::{FIRST, padding};
use super::{Job, Study};
use crate::adapter::{Expression, Handle, Operation, Parts, Rule, Source, rename_id};
use crate::base::notifier::pause;
use crate::base::regex;
use crate::contract::{Checked, timing};
use crate::infer::locate::{ERR, OUT, leaves_of, sample};
use crate::infer::schema::Field;
use crate::infer::search::{Goal, Trial, search};
use crate::infer::toolbox::Draft;
use crate::infer::{values, words};

impl<'a> Study<'a, '_> {
    /// `first_read` has shown `FIRST`, and the job writes `OUT` next.
    pub(super) fn learn_the_rule(
        &mut self,
        job: &mut Job,
        reader: Draft<'a>,
        first_read: &Parts,
    ) -> Checked {
        if job.is_alive() {
            job.running.advance()?;
            pause(timing::short_pause());
            if self.learn_the_cursor(job, &reader, first_read)? {
                return Ok(());
            }
        }
        // Its default of a few lines would look like what is new, or like a silent cut.
        let lengths = reader
            .action
            .fields
            .0
            .iter()
            .filter(|it| it.is_number() && it.is(words::LENGTH_ARGUMENT));
        let at_length =
            lengths.fold(reader.clone(), |draft, it| draft.with(it, values::within(it, 1e6)));
        for read in [at_length, reader] {
            let Some(reply) = job.ask_until(&read.operation(), OUT)? else { continue };
            if reply.everything().contains(FIRST) {
                (self.handle.reads, self.handle.read) = (Rule::Everything, read.operation());
                self.reader = Some(read);
            }
            break;
        }
        Ok(())
    }

    /// Where an argument chooses the stream, or another tool is named for stderr.
    pub(super) fn learn_stderr(&mut self) -> Checked {
        let Some(reader) = self.reader.clone().filter(|_| self.lab.tool().terminal.is_none())
        else {
            return Ok(());
        };
        let by_argument = reader.action.fields.0.iter().filter_map(|field| {
            let is_described = field.takes_any(&["string"]) && field.is(words::STREAM);
            let value = |list, name: &str| field.option(list).or(is_described.then(|| name.into()));
            let [out, err] = [value(words::STDOUT, "stdout")?, value(words::STDERR, "stderr")?];
            Some([reader.clone().with(field, out), reader.clone().with(field, err)])
        });
        let by_name =
            self.candidates(Goal::Read).into_iter().filter(|it| it.action.says(words::STDERR));
        let by_name = by_name.map(|mut other| {
            let is_shared = |(name, _): &(String, _)| {
                other.action.fields.named(name).is_some() && !other.action.fixed.contains_key(name)
            };
            other
                .arguments
                .extend(Vec::from_iter(reader.arguments.clone().into_iter().filter(is_shared)));
            [reader.clone(), other]
        });
        let found =
            search(Goal::Read, Vec::from_iter(by_argument.chain(by_name)), |[out, err]| {
                rename_id(&mut err.arguments, "cursor", "stderr_cursor");
                let job = self.start([Step::Hold].into_iter().chain(sample(0)))?;
                job.end(timing::short_pause() * 2);
                let lacks_it = job
                    .ask_until(&out.operation(), OUT)?
                    .is_some_and(|it| !it.everything().contains(ERR));
                Ok(Trial::confirmed_if(lacks_it && job.ask_until(&err.operation(), ERR)?.is_some()))
            })?;
        if let Ok([out, err]) = found {
            let err = err.operation();
            self.handle.stderr_cursor =
                self.handle.cursor.clone().filter(|_| err.mentions("stderr_cursor"));
            self.handle.read_stderr =
                Some(Operation { result: Some(self.result_of(&err)?), ..err });
            (self.handle.read, self.reader) = (out.operation(), Some(out));
        }
        Ok(())
    }

    fn learn_the_cursor(
        &mut self,
        job: &mut Job,
        reader: &Draft<'a>,
        first_read: &Parts,
    ) -> Checked<bool> {
        let is_a_cursor = |it: &&Field| it.is(words::CURSOR_ARGUMENT) && !it.allows("boolean");
        let cursors = reader.action.fields.0.iter().filter(is_a_cursor);
        let (of_stderr, others): (Vec<_>, Vec<_>) = cursors.partition(|it| it.key.contains("err"));
        for field in others {
            for (source, is_declared) in cursors_in(first_read, field) {
                let second = of_stderr.first().zip(for_stderr(&source, first_read));
                let draft = reader.clone().with(field, "{cursor}");
                let draft =
                    second.iter().fold(draft, |it, (field, _)| it.with(field, "{stderr_cursor}"));
                let handle = Handle {
                    read: draft.operation(),
                    reads: Rule::Cursor,
                    cursor: Some(source),
                    stderr_cursor: second.map(|(_, source)| source),
                    first_cursor: reader.arguments.get(field.name).cloned().unwrap_or_default(),
                    ..self.handle.clone()
                };
                handle.move_cursors(first_read, &mut job.variables);
                let read = job.ask_until(&handle.read, OUT)?;
                // Each marker has a line after it, which a cursor that is one short would repeat.
                let lines = |read: &Parts| read.everything().matches(&padding()).count();
                let goes_on = |read: Parts| {
                    !read.everything().contains(FIRST) && lines(&read) <= lines(first_read)
                };
                if is_declared || read.is_some_and(goes_on) {
                    (self.handle, self.reader) = (handle, Some(draft));
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

/// The field of `read` that is named as `of_stdout` is, but for the other stream.
fn for_stderr(of_stdout: &Source, read: &Parts) -> Option<Source> {
    let name = |source: &Source| source.to_string().to_lowercase();
    let mut others =
        leaves_of(read).into_iter().map(|leaf| leaf.source).filter(|it| it != of_stdout);
    others.find(|it| name(it).replace("err", "out") == name(of_stdout))
}

/// Where `read` may hold the next value for `field`, and whether its name says so. A cursor that
/// is declared counts even if it does not work, or the defect would be learnt as the rule.
fn cursors_in(read: &Parts, field: &Field) -> Vec<(Source, bool)> {
    let is_declared = |key: &str| {
        let mut stems = field.words.iter().chain([&field.key]);
        stems.any(|stem| key == format!("next{stem}") || (key == "cursor" && stem == key))
    };
    let leaves = leaves_of(read).into_iter().filter(|leaf| {
        (leaf.value.is_u64() || leaf.value.is_string())
            && words::CURSOR_FIELD.has(&leaf.key)
            && !leaf.source.to_string().to_lowercase().contains("err")
    });
    let mut found = Vec::from_iter(leaves.map(|leaf| (leaf.source, is_declared(&leaf.key))));
    let in_prose = regex!(r"(?i)(?:next[ _-]?[a-z]*|cursor)\W{1,4}([0-9]+)");
    if found.is_empty() && in_prose.is_match(&read.text) {
        found.push((Source::Expression(Expression(in_prose.clone())), false));
    }
    found.sort_by_key(|(_, is_declared)| !is_declared);
    found.truncate(3);
    found
}
