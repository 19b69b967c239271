//! Drives the `shellproof` binary against the reference and the flawed server.

mod cleanup;
mod cli;
mod controls;
mod expectations;
mod harm;
mod inference;
mod limits;
mod reports;
mod shapes;
mod structure;
#[path = "../support/mod.rs"]
mod support;
mod trouble;
mod wire;
