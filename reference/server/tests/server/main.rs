//! Drives the built server as a host would. The conformance harness covers the contract; these
//! tests cover what is the reference's own: its wire format, config, limits and logging.

#![cfg(target_os = "linux")]

mod arguments;
mod batches;
mod before;
mod config;
mod confinement;
mod faults;
mod go_configs;
mod hosts;
mod jobs;
mod limits;
mod memory;
mod preset;
mod saved;
mod support;
mod wire;
