//! What carries the bytes of a link.

use std::io;
use std::time::Duration;

pub trait Line: Send + Sync {
    /// Fills `message`, unless the line ends or stays silent for as long as `limit`.
    fn receive(&self, message: &mut [u8], limit: Duration) -> io::Result<()>;

    fn send(&self, bytes: &[u8]) -> io::Result<()>;

    /// Has the process continued, should it be stopped, when there is news such as a hang-up.
    fn continue_on_input(&self);

    /// For a line that has ended unannounced, which the witness would take for a death.
    fn report_loss(&self) {}
}
