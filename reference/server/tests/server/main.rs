//! Drives the built server as a host would. The conformance harness covers the contract; these
//! tests cover what is the reference's own: its wire format, config, limits and logging.

#![cfg(target_os = "linux")]

mod arguments;
mod batches;
mod before;
mod config;
mod confinement;
mod endings;
mod environment;
mod faults;
mod go_configs;
mod hosts;
mod jobs;
mod limits;
mod memory;
mod nothing_lost;
mod preset;
mod real_programs;
mod sandbox;
mod saved;
mod services;
mod stopping;
mod support;
mod wire;
