//! Finds the names of jobs and sessions in a reply, and says which arguments may take them.
//!
//! A value is ours if it is new there, and another in the reply to the same call made again.

use serde_json::{Map, Value};

use super::locate::leaves_of;
use super::schema::Field;
use super::toolbox::Action;
use super::words::{self, words_of};
use crate::adapter::{IdSource, Parts, Source, plain};
use crate::base::regex;
use crate::lab::Lab;

const TOKEN: &str = r"[%$@]?\w(?:[\w.-]*\w)?";
const MOST: usize = 8;
const LOOKED_AT: usize = 32;

/// The reply to a call that makes something, and what the server had said before it.
#[derive(Clone)]
pub struct Making {
    pub reply: Parts,
    pub said_before: String,
}

/// Something of ours that a call can name.
#[derive(Clone, Default)]
pub struct Id {
    /// Of its placeholder.
    pub name: String,
    /// The words of the field, the label or the argument that held it.
    pub label: Vec<String>,
    /// What it is known to be. With none it is a job or a process.
    pub kinds: Vec<String>,
    pub is_a_number: bool,
    /// Its place says that it is an id, and not a time or a count.
    pub is_labelled: bool,
    /// Without one, the caller chooses it.
    pub source: Option<IdSource>,
}

/// How well an argument suits an id.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Fit {
    Possible,
    SameKind,
    SameName,
}

impl Id {
    /// One that `field` has been seen to take, or is to be given.
    pub fn taken_by(field: &Field, name: &str, known: Option<&Id>) -> Self {
        let known = known.cloned().unwrap_or_default();
        let kinds = [known.kinds.clone(), kinds_of(&field.words)].concat();
        Self { name: name.into(), label: field.words.clone(), kinds, is_labelled: true, ..known }
    }

    pub fn placeholder(&self) -> Value {
        format!("{{{}}}", self.name).into()
    }

    /// `None` where it may not be sent. A bare number names something in every table, so it goes
    /// only where the same kind of thing is meant.
    pub fn fit(&self, action: &Action, field: &Field, runner: &Action) -> Option<Fit> {
        let has_its_name = field.key == self.label.concat();
        // Any field of a reply may hold an id, if another call demands it by that name.
        let demands_it = has_its_name && field.is_required && !field.is(words::CURSOR_ARGUMENT);
        let looks_like_one = self.label.is_empty() || self.is_labelled || self.source.is_none();
        if !(demands_it || (field.takes_an_id() && (looks_like_one || has_its_name))) {
            return None;
        }
        let own_kinds = kinds_of(&field.words);
        let is_specific = !own_kinds.is_empty();
        let kinds = if is_specific { own_kinds } else { things_in(&action.all_words) };
        let is_a_job = |kind: &String| words::JOB.has(kind) || words::PROCESS.has(kind);
        let may_be = |kind| self.kinds.contains(kind) || (self.kinds.is_empty() && is_a_job(kind));
        let is_same_kind = kinds.iter().any(may_be);
        let is_a_pid = |words: &[String]| words.iter().any(|word| word == "pid");
        if (self.is_a_number && !is_same_kind && !kinds.is_empty())
            || (is_a_pid(&field.words) && !is_a_pid(&self.label) && !is_a_pid(&self.kinds))
        {
            return None;
        }
        let is_akin = action.is_akin_to(runner) || (has_its_name && action.is_foreign);
        match () {
            () if !is_akin && field.takes_a_session() && !action.is_about_commands() => None,
            () if action.may_destroy && field.takes_a_session() && is_specific && !is_same_kind => {
                None
            }
            () if has_its_name && (is_specific || is_akin) => Some(Fit::SameName),
            () if is_same_kind && (is_specific || is_akin) => Some(Fit::SameKind),
            // As `ref` takes an `output_ref`.
            () if self.label.last() == Some(&field.key)
                && field.key != "id"
                && !action.may_destroy =>
            {
                Some(Fit::Possible)
            }
            () => (is_akin || !things_in(&field.words).is_empty()).then_some(Fit::Possible),
        }
    }
}

impl Action<'_> {
    /// The ways to tell it what a call is about: one for each of `ids` that an argument fits at
    /// least so well. Its other arguments get the ids that plainly fit them.
    pub fn ways_to_name(
        &self,
        ids: &[Id],
        least: Fit,
        runner: &Action,
    ) -> Vec<(Fit, Map<String, Value>)> {
        let fitting = |field: &Field| {
            let fits = ids.iter().filter_map(|id| Some((id.fit(self, field, runner)?, id)));
            Vec::from_iter(fits.map(|(fit, id)| (fit, field.name.to_owned(), id.placeholder())))
        };
        let mut pairs = Vec::from_iter(self.fields.0.iter().flat_map(fitting));
        pairs.sort_by_key(|(fit, ..)| std::cmp::Reverse(*fit));
        let mut ways: Vec<(Fit, Map<String, Value>)> = Vec::new();
        for (fit, name, id) in pairs.iter().filter(|(fit, ..)| *fit >= least) {
            let mut way = Map::from_iter([(name.clone(), id.clone())]);
            for (_, name, id) in pairs.iter().filter(|(fit, ..)| *fit > Fit::Possible) {
                if !way.contains_key(name) && way.values().all(|taken| taken != id) {
                    way.insert(name.clone(), id.clone());
                }
            }
            ways.extend(ways.iter().all(|(_, it)| *it != way).then_some((*fit, way)));
        }
        ways
    }
}

/// What the words of a name say that it is the id of.
pub fn kinds_of(name: &[String]) -> Vec<String> {
    let kind = |word: &String| match () {
        () if words::PROCESS.has(word) => "process".into(),
        () if words::SHELL.has(word) => "shell".into(),
        () => word.strip_suffix("id").or(word.strip_suffix('s')).unwrap_or(word).into(),
    };
    name.iter().filter(|word| !words::ID_WORD.has(word)).map(kind).collect()
}

/// The same, of those words alone that name a job, a session or the like.
fn things_in(text: &[String]) -> Vec<String> {
    let lists = [words::JOB, words::PROCESS, words::SESSION, words::SHELL];
    let things = text.iter().filter(|word| lists.iter().any(|list| list.has(word)));
    kinds_of(&Vec::from_iter(things.cloned()))
}

/// Not the tool list, whose examples are often the first ids that the server gives.
pub fn said_so_far(lab: &Lab) -> String {
    let lines = lab.evidence().transcript.lines().into_iter();
    lines.filter(|line| !line.contains("\"inputSchema\"")).collect()
}

/// The likeliest first. `maker` made both, and no name is one of `known`'s.
pub fn owned(twins: [&Making; 2], maker: &Action, known: &[Id]) -> Vec<Id> {
    let [first, second] = twins.map(|it| &it.reply);
    let [at_first, at_last] = [first, second].map(places);
    let is_named = |(place, label): &&(Source, Vec<String>)| {
        !place.is_data() || words::ID_FIELD.has(&label.concat())
    };
    let named_at_first =
        Vec::from_iter(at_first.iter().filter(is_named).filter_map(|it| it.0.read(first)));
    let is_new = |index: usize, value: &str| {
        let is_in = |text: &str| regex!(TOKEN).find_iter(text).any(|word| word.as_str() == value);
        // A small number stands in many a reply by chance.
        let is_telling = value.len() > 5 || value.parse::<u64>().is_err();
        let is_in_first = || {
            named_at_first.iter().any(|named| plain(named) == value)
                || (is_telling && is_in(&first.everything()))
        };
        !((is_telling && is_in(&twins[index].said_before)) || (index == 1 && is_in_first()))
    };
    let opening: String = second.everything().chars().take(4096).collect();
    let by_context = [kinds_of(&maker.all_words), things_in(&words_of(&opening))];
    let by_context = by_context.into_iter().map(|it| things_in(&it)).find(|it| !it.is_empty());
    let by_context = by_context.unwrap_or_default();
    let mut found: Vec<Id> = Vec::new();
    for found_at in at_last {
        let is_labelled = is_named(&&found_at);
        let (place, label) = found_at;
        let Some(source) = IdSource::confirm(place, [first, second], is_new) else { continue };
        let kinds =
            Some(kinds_of(&label)).filter(|it| !it.is_empty()).unwrap_or(by_context.clone());
        let mut name = format!("{}_id", kinds.first().map_or("job", String::as_str));
        while known.iter().chain(&found).any(|id| id.name == name) {
            name += "2";
        }
        let is_a_number = source.read(second).is_some_and(|it| it.is_a_number());
        found.push(Id { name, label, kinds, is_a_number, is_labelled, source: Some(source) });
    }
    found.truncate(MOST);
    found
}

/// Where both replies give the same job id. It is not known to be ours, so it is never sent.
pub fn shared_by_jobs(twins: [&Making; 2]) -> Option<Source> {
    let is_shared = |(place, label): &(Source, Vec<String>)| {
        let [first, second] = twins.map(|it| place.read(&it.reply).as_ref().map(plain));
        // A word with no digit may be a state or a name.
        let is_made_up = first.as_ref().is_some_and(|id| id.contains(char::is_numeric));
        let is_a_job_id = words::JOB.among(label) && words::ID_FIELD.has(&label.concat());
        is_a_job_id && is_made_up && first == second
    };
    places(&twins[1].reply).into_iter().find(is_shared).map(|(place, _)| place)
}

/// Where `parts` has something that looks like an id, whoever's it is, and its label.
pub fn places(parts: &Parts) -> Vec<(Source, Vec<String>)> {
    let mut leaves = leaves_of(parts);
    leaves.retain(|leaf| {
        let is_a_word =
            |it: &str| (1..=128).contains(&it.len()) && !it.contains(char::is_whitespace);
        leaf.value.as_str().is_some_and(is_a_word) || leaf.value.is_u64()
    });
    leaves.sort_by_key(|leaf| leaf.key.ends_with("pid"));
    let in_data = leaves.into_iter().map(|leaf| (leaf.source, leaf.words));
    let (named, others): (Vec<_>, Vec<_>) =
        in_data.partition(|it| words::ID_FIELD.has(&it.1.concat()));
    let all =
        named.into_iter().chain(others.into_iter().take(LOOKED_AT / 2)).chain(in_prose(parts));
    let mut found = Vec::from_iter(all.take(LOOKED_AT));
    let mut values = std::collections::HashSet::new();
    // A count may equal an id by chance, so only prose counts as a repeat.
    found.retain(|(source, _)| {
        values.insert(source.read(parts).as_ref().map(plain)) || source.is_data()
    });
    found
}

/// For each word that may be an id, a pattern made of the word before it.
fn in_prose(parts: &Parts) -> impl Iterator<Item = (Source, Vec<String>)> {
    let text = &parts.text[..parts.text.floor_char_boundary(2048)];
    let tokens = Vec::from_iter(regex!(TOKEN).find_iter(text));
    let pattern_for = |index: usize| {
        let (token, before) = (tokens[index], &tokens[index.saturating_sub(2)..index]);
        let gap = &text[before.last().map_or(0, |it| it.end())..token.start()];
        let mut label = Vec::from_iter(before.iter().flat_map(|it| words_of(it.as_str())));
        let is_labelled = label.last().is_some_and(|it| {
            words::ID_FIELD.has(it) || !things_in(std::slice::from_ref(it)).is_empty()
        });
        // "Job ID" says more than "ID", and "with PID" no more than "PID".
        let says_what = label.last().is_some_and(|it| words::ID_WORD.has(it))
            && !things_in(&label[label.len().saturating_sub(2)..]).is_empty();
        label.drain(..label.len().saturating_sub(1 + usize::from(says_what)));
        let is_odd = token.as_str().contains(|it: char| it.is_ascii_digit() || "-_".contains(it));
        let is_made_up = regex!(r"(?i)^[0-9a-f-]{8,}$|^[%$@a-z]\w*[\d_-]").is_match(token.as_str());
        let is_set_off = gap.contains([':', '=', '\'', '"', '`']);
        let is_likely = tokens.len() == 1 || is_made_up || (is_labelled && (is_odd || is_set_off));
        let context = before.last().map_or(r"^\W*?".into(), |it| {
            format!(r"\b{}", regex::escape(&text[it.start()..token.start()]).replace('\n', r"\n"))
        });
        let end = if tokens.len() == 1 { r"\W*$" } else { "" };
        let rank = (label == ["pid"], !is_labelled);
        // "Started" does not say what, as "project" does.
        label.retain(|it| is_labelled || !(words::is_familiar(it) || it.ends_with("ed")));
        (is_likely && !gap.contains('/')).then(|| (rank, format!("{context}({TOKEN}){end}"), label))
    };
    let mut patterns = Vec::from_iter((0..tokens.len()).filter_map(pattern_for));
    patterns.sort_by_key(|(rank, ..)| *rank);
    patterns
        .into_iter()
        .filter_map(|(_, it, label)| Some((Source::Expression(it.try_into().ok()?), label)))
}
