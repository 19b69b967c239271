//! Drives the `shellproof` binary against the reference and the flawed server.

mod badges;
mod baseline;
mod causes;
mod cleanup;
mod cli;
mod contracts;
mod controls;
mod elsewhere;
mod enabling;
mod eras;
mod expectations;
mod forwarder;
mod harm;
mod histories;
mod host_files;
mod hosts;
mod https;
mod inference;
mod limits;
mod ownership;
mod probe;
mod progress;
mod refusals;
mod reports;
mod reruns;
mod secrets;
mod shapes;
mod sharing;
mod structure;
mod supervisors;
#[path = "../support/mod.rs"]
mod support;
mod trouble;
mod wire;
