//! The saved files and their limits. Everything here may block.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use super::folder::Folder;
use crate::job::Notices;
use crate::process::os;

const MAX_TOTAL_BYTES: u64 = 256 << 20;
const MAX_FILES: u64 = 4096;
/// We take at most one part in so many of the room that the disk would have without us.
const SHARES: u64 = 4;
/// Files take their room in whole blocks.
const BLOCK: u64 = 4096;

/// Stands for a stream's file, which may not have been made yet.
pub struct Ticket {
    number: u64,
    stream: &'static str,
    /// Why the file is no more.
    loss: OnceLock<String>,
}

impl Ticket {
    pub fn new(number: u64, stream: &'static str) -> Self {
        Self { number, stream, loss: OnceLock::new() }
    }

    pub fn note_loss(&self, reason: impl ToString) {
        let _ = self.loss.set(reason.to_string());
    }

    pub fn check(&self) -> io::Result<()> {
        self.loss.get().map_or(Ok(()), |reason| Err(io::Error::other(reason.clone())))
    }
}

pub struct Files {
    folder: Arc<Folder>,
    notices: Notices,
    /// The oldest has the lowest.
    by_number: BTreeMap<u64, SavedFile>,
    room_taken: u64,
}

struct SavedFile {
    ticket: Arc<Ticket>,
    path: PathBuf,
    /// Absent once it is complete or full.
    writer: Option<File>,
    bytes: u64,
    /// As we left it.
    stamp: (u64, SystemTime),
    /// A reply has given its path.
    is_named: bool,
}

impl Files {
    pub fn new(folder: Arc<Folder>, notices: Notices) -> Self {
        Self { folder, notices, by_number: BTreeMap::new(), room_taken: 0 }
    }

    /// After an error the file is gone, which gives a full disk its room back.
    pub fn append(&mut self, ticket: &Arc<Ticket>, bytes: &[u8]) {
        if let Err(error) = ticket.check().and_then(|()| self.try_to_append(ticket, bytes)) {
            ticket.note_loss(error);
            self.remove(ticket.number);
        }
    }

    pub fn close(&mut self, ticket: &Ticket) {
        self.by_number.entry(ticket.number).and_modify(|file| file.writer = None);
        if ticket.check().is_err() {
            self.remove(ticket.number);
        }
    }

    /// The file's path, and how many of the stream's first bytes it holds.
    pub fn look_up(&mut self, ticket: &Ticket, for_a_reply: bool) -> io::Result<(PathBuf, u64)> {
        ticket.check()?;
        let file = self.intact(ticket)?;
        file.is_named |= for_a_reply;
        Ok((file.path.clone(), file.bytes))
    }

    fn try_to_append(&mut self, ticket: &Arc<Ticket>, bytes: &[u8]) -> io::Result<()> {
        if !self.by_number.contains_key(&ticket.number) {
            let (path, writer) =
                self.folder.create(&format!("{}.{}", ticket.number, ticket.stream))?;
            let (ticket, stamp, writer) =
                (ticket.clone(), stamp(&writer.metadata()?)?, Some(writer));
            let file = SavedFile { ticket, path, writer, bytes: 0, stamp, is_named: false };
            self.by_number.insert(file.ticket.number, file);
        }
        let file = self.intact(ticket)?;
        let (Some(mut writer), held) = (file.writer.take(), file.bytes) else { return Ok(()) };
        let (most_bytes, most_files) = self.allowance(&writer)?;
        if most_bytes == 0 {
            return Err(io::Error::other("TMPDIR has too little room"));
        }
        let fitting = &bytes[..bytes.len().min(most_bytes.saturating_sub(held) as usize)];
        let length = held + fitting.len() as u64;
        self.by_number.entry(ticket.number).and_modify(|file| file.bytes = length);
        self.room_taken += length.next_multiple_of(BLOCK) - held.next_multiple_of(BLOCK);
        while (self.room_taken > most_bytes || self.by_number.len() as u64 > most_files)
            && let Some(&oldest) = self.by_number.keys().find(|it| **it != ticket.number)
        {
            self.displace(oldest);
        }
        writer.write_all(fitting)?;
        let stamp = stamp(&writer.metadata()?)?;
        let writer = (fitting.len() == bytes.len()).then_some(writer);
        self.by_number
            .entry(ticket.number)
            .and_modify(|it| (it.stamp, it.writer) = (stamp, writer));
        Ok(())
    }

    /// The most bytes and files that we may keep on the disk of `file`.
    fn allowance(&self, file: &File) -> io::Result<(u64, u64)> {
        let room = os::room(file)?;
        let bytes =
            room.bytes.map(|it| it.saturating_add(self.room_taken) / SHARES / BLOCK * BLOCK);
        let files = room.files.map(|free| free / SHARES + self.by_number.len() as u64 / SHARES);
        Ok((
            bytes.unwrap_or(u64::MAX).min(MAX_TOTAL_BYTES),
            files.unwrap_or(u64::MAX).min(MAX_FILES),
        ))
    }

    /// Commands can reach the files, so one must be seen to hold what we wrote.
    fn intact(&mut self, ticket: &Ticket) -> io::Result<&mut SavedFile> {
        let file = self.by_number.get_mut(&ticket.number).ok_or(io::ErrorKind::NotFound)?;
        let now =
            file.path.symlink_metadata().map_err(|_| io::Error::other("its file was deleted"))?;
        if now.len() != file.bytes || stamp(&now)? != file.stamp {
            return Err(io::Error::other("its file was changed by another program"));
        }
        Ok(file)
    }

    fn displace(&mut self, number: u64) {
        let Some(file) = self.remove(number) else { return };
        file.ticket.note_loss("its file was removed to make room for newer output");
        if file.is_named {
            self.notices.add(format!("{} was removed to make room", file.path.display()));
        }
    }

    fn remove(&mut self, number: u64) -> Option<SavedFile> {
        let file = self.by_number.remove(&number)?;
        self.room_taken -= file.bytes.next_multiple_of(BLOCK);
        let _ = fs::remove_file(&file.path);
        Some(file)
    }
}

fn stamp(file: &Metadata) -> io::Result<(u64, SystemTime)> {
    Ok((os::file_number(file), file.modified()?))
}
