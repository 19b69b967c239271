//! Drives the `shellproof` binary against the reference and the flawed server.

mod cleanup;
mod cli;
mod expectations;
mod flaws;
mod harm;
mod inference;
mod reports;
mod support;
mod trouble;
