//! The one search of inference: candidates are tried in their order until the witness confirms one.

use std::collections::VecDeque;

use serde_json::Value;

use crate::adapter::{Operation, Parts};
use crate::base::excerpt::excerpt;
use crate::contract::Checked;

const MOST_CALLS: usize = 24;
const MOST_CANDIDATES: usize = 200;
const SHOWN: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    Run,
    Open,
    Read,
    Status,
    Wait,
    List,
    Input,
    Stop,
    Close,
    Timeout,
    Directory,
}

/// A call that was tried, and its reply.
#[derive(Clone)]
pub struct Exchange {
    pub tried: String,
    pub said: String,
}

/// What came of one candidate.
pub enum Trial<C> {
    Confirmed,
    /// The server took it, and the witness saw nothing. If nothing else works it is kept, so that a
    /// defect is judged and not skipped.
    Accepted(Exchange),
    /// With the candidates that follow from it, which are tried next.
    Failed(Option<Exchange>, Vec<C>),
}

/// A goal that no candidate reached.
pub struct Miss {
    pub goal: Goal,
    pub exchanges: Vec<Exchange>,
}

/// `trial` may amend a candidate with what it learns.
pub fn search<C>(
    goal: Goal,
    candidates: impl IntoIterator<Item = C>,
    mut trial: impl FnMut(&mut C) -> Checked<Trial<C>>,
) -> Checked<Result<C, Miss>> {
    let mut queue = VecDeque::from_iter(candidates.into_iter().take(MOST_CANDIDATES));
    let mut exchanges = Vec::new();
    let mut accepted = None;
    for _ in 0..MOST_CANDIDATES {
        let Some(mut candidate) = queue.pop_front().filter(|_| exchanges.len() < MOST_CALLS) else {
            break;
        };
        match trial(&mut candidate)? {
            Trial::Confirmed => return Ok(Ok(candidate)),
            Trial::Accepted(exchange) => {
                exchanges.push(exchange);
                accepted.get_or_insert(candidate);
            }
            Trial::Failed(exchange, next) => {
                exchanges.extend(exchange);
                next.into_iter().rev().for_each(|it| queue.push_front(it));
            }
        }
    }
    Ok(accepted.ok_or(Miss { goal, exchanges }))
}

impl<C> Trial<C> {
    pub fn confirmed_if(holds: bool) -> Self {
        if holds { Self::Confirmed } else { Self::Failed(None, Vec::new()) }
    }

    pub fn of(is_confirmed: bool, is_accepted: bool, call: &Operation, reply: &Parts) -> Self {
        let exchange = Exchange::of(&call.tool, &call.arguments.clone().into(), reply);
        match (is_confirmed, is_accepted) {
            (true, _) => Self::Confirmed,
            (_, true) => Self::Accepted(exchange),
            _ => Self::Failed(Some(exchange), Vec::new()),
        }
    }
}

impl Exchange {
    pub fn of(tool: &str, arguments: &Value, reply: &Parts) -> Self {
        let said = excerpt(&reply.everything(), 2000);
        let said = excerpt(&Vec::from_iter(said.split_whitespace()).join(" "), 400);
        Self { tried: excerpt(&format!("{tool} {arguments}"), 240), said }
    }
}

impl Miss {
    /// What was tried, less the replies that only repeat the one before.
    pub fn lines(&self) -> Vec<String> {
        let news = self.exchanges.chunk_by(|a, b| a.said == b.said).map(|same| &same[0]);
        let show = |it: &Exchange| {
            [format!("tried {}", it.tried), format!("  the server said: {}", it.said)]
        };
        news.take(SHOWN).flat_map(show).collect()
    }
}
