//! What the server and the gateway share. It is no interface for other programs.

pub mod json;
pub mod log;
