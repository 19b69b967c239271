//! The gateway as its users meet it: a real process, raw HTTP on loopback, real servers behind it.

mod access;
mod audit;
mod config;
mod failures;
mod lifecycle;
mod limits;
mod protocol;
mod released;
mod reload;
mod resources;
mod routing;
mod support;
