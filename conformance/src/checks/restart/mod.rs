//! The `restart` area: the config's `before` commands start as the declared policy says.

mod budget;
mod lifetime;
mod sequel;

use super::Row;

pub const ROWS: &[Row] = &[
    budget::OMITTED,
    budget::BUDGET,
    budget::FOREVER,
    sequel::CLEAN_EXIT,
    sequel::SIGNAL_DEATH,
    sequel::DELAY,
    sequel::DEFAULT_DELAY,
    budget::EXHAUSTION_LOGGED,
    budget::INDEPENDENT,
    lifetime::STOP_DURING_DELAY,
    lifetime::ENDS_WITH_SERVER,
    lifetime::ENDS_ON_EOF,
    lifetime::NO_LEFTOVERS,
    lifetime::QUIET_STDOUT,
    lifetime::NO_PROTOCOL_INPUT,
];
