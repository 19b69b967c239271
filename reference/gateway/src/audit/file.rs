//! Appends lines to the audit log, from a thread of its own.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use rmcp::model::JsonObject;
use tokio::sync::oneshot;

const OWNER_ONLY: u32 = 0o600;

/// Its thread starts at once: under a process limit, a later one might not.
pub struct Appender {
    pub path: PathBuf,
    lines: mpsc::Sender<(JsonObject, oneshot::Sender<io::Result<()>>)>,
}

impl Appender {
    pub fn start(path: &Path) -> io::Result<Self> {
        open(path)?;
        let (lines, queue) = mpsc::channel();
        let appender = Self { path: path.into(), lines };
        let path = appender.path.clone();
        std::thread::Builder::new().spawn(move || {
            for (line, written) in queue {
                let outcome = append(&path, &line).inspect_err(|error| {
                    tracing::error!("cannot write the audit log {}: {error}", path.display());
                });
                let _ = written.send(outcome);
            }
        })?;
        Ok(appender)
    }

    /// The line is written whether or not anyone waits for the outcome.
    pub fn queue(&self, line: JsonObject) -> oneshot::Receiver<io::Result<()>> {
        let (written, outcome) = oneshot::channel();
        let _ = self.lines.send((line, written));
        outcome
    }
}

/// Opens the file anew for each line, so that rotating it needs no signal.
fn append(path: &Path, line: &JsonObject) -> io::Result<()> {
    let (mut file, length) = open(path)?;
    let mut last = [b'\n'];
    if let Some(offset) = length.checked_sub(1) {
        file.read_at(&mut last, offset)?;
    }
    // A full disk may have torn the previous line. It must not spoil this one.
    let mut bytes = if last == [b'\n'] { Vec::new() } else { vec![b'\n'] };
    serde_json::to_writer(&mut bytes, line)?;
    bytes.push(b'\n');
    file.write_all(&bytes)
}

fn open(path: &Path) -> io::Result<(File, u64)> {
    let file = File::options().read(true).append(true).create(true).mode(OWNER_ONLY).open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    if metadata.permissions().mode() & 0o777 != OWNER_ONLY {
        file.set_permissions(Permissions::from_mode(OWNER_ONLY))?;
    }
    Ok((file, metadata.len()))
}
