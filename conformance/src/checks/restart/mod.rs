//! The `restart` area: the config's `before` commands start as the declared policy says.

mod budget;
mod lifetime;
mod order;
mod recovery;
mod sequel;
mod streams;

use super::Row;

pub const ROWS: &[Row] = &[
    budget::OMITTED,
    budget::BUDGET,
    recovery::BUDGET_RESETS,
    budget::FOREVER,
    sequel::CLEAN_EXIT,
    sequel::SIGNAL_DEATH,
    sequel::DELAY,
    sequel::DEFAULT_DELAY,
    budget::EXHAUSTION_LOGGED,
    budget::INDEPENDENT,
    order::IN_ORDER,
    lifetime::STOP_DURING_DELAY,
    lifetime::ENDS_WITH_SERVER,
    lifetime::ENDS_ON_EOF,
    lifetime::NO_LEFTOVERS,
    streams::QUIET_STDOUT,
    streams::MAY_WRITE,
    streams::NO_PROTOCOL_INPUT,
];
