//! Drives the `shellproof` binary against the reference and the flawed server.

mod baseline;
mod causes;
mod cleanup;
mod cli;
mod contracts;
mod controls;
mod expectations;
mod harm;
mod hosts;
mod inference;
mod limits;
mod progress;
mod reports;
mod shapes;
mod sharing;
mod structure;
mod supervisors;
#[path = "../support/mod.rs"]
mod support;
mod trouble;
mod wire;
