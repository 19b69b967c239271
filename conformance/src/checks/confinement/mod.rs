//! The `confinement` area: a command starts where, and with the variables, that it should.

mod attributes;
pub mod directory;
pub mod environment;
