//! The guardian's parts, which have nothing to do: the system ends every job with the server.

use std::ffi::CStr;
use std::io;
use std::time::Duration;

use crate::process::Grace;

pub struct Ward {
    pub pid: u32,
}

impl Ward {
    pub const NAME: &CStr = c"";

    pub fn start(_life: impl FnOnce(Lifeline)) -> io::Result<Self> {
        Ok(Self { pid: 0 })
    }

    /// So the server tidies up by itself.
    pub fn wake(&mut self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn end(self) {}
}

/// One serves every command.
pub struct Slot;

impl Slot {
    pub fn shared_table(_slots: usize) -> io::Result<&'static [Self]> {
        Ok(&[Self])
    }

    pub fn leader(&self) -> Option<u32> {
        None
    }

    pub fn prepare(&self, _: Grace) {}

    pub fn note_asked(&self) {}
}

/// There is none, so no `Estate` is ever taken over.
pub enum Lifeline {}

impl Lifeline {
    pub fn wait(&self) -> io::Result<bool> {
        match *self {}
    }

    pub fn close(self) {}
}

pub struct Estate;

impl Estate {
    pub fn take_over(_: &[Slot], _spent: Duration) -> Self {
        Self
    }

    pub fn settle(self) {}
}
