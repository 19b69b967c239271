//! The witness's end of what carries one probe process's link.

use crate::base::os::Pid;

pub trait Line: Send + Sync {
    /// A failure shows on the reading side.
    fn send(&self, bytes: &[u8]);

    /// Tells the process to leave. It may be called again and again.
    fn hang_up(&self);

    /// The process at the other end, if it is on this machine and is the probe itself.
    fn process(&self, script: &str, own_id: u32) -> Option<Pid>;

    /// Whether it can end while the process lives, or stay open after its death.
    fn can_be_lost(&self) -> bool {
        false
    }
}
