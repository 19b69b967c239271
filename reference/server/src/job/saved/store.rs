//! The way to the saved files. One thread does all that touches the disk, so a slow one holds up
//! no call but those that need it, and those only briefly.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use tokio::sync::oneshot;

use super::files::{Files, Ticket};
use super::folder::Folder;
use crate::job::Notices;
use crate::process::lock;

/// Past this, a command that writes waits for the disk.
const MAX_QUEUED_BYTES: usize = 8 << 20;
/// A disk that takes longer over what is queued costs the files, and not the calls.
const PATIENCE: Duration = Duration::from_secs(2);

type Task = Box<dyn FnOnce(&mut Files) + Send>;

pub struct Store {
    pub folder: Arc<Folder>,
    notices: Notices,
    /// The thread starts with the first file.
    tasks: Mutex<Option<mpsc::Sender<Task>>>,
    /// Not zero while any task waits.
    queued_bytes: Arc<AtomicUsize>,
    is_stalled: AtomicBool,
    issued: AtomicU64,
}

impl Store {
    pub fn new(parent: &Path, notices: Notices) -> io::Result<Self> {
        Ok(Self {
            folder: Arc::new(Folder::below(parent)?),
            notices,
            tasks: Mutex::default(),
            queued_bytes: Arc::default(),
            is_stalled: false.into(),
            issued: 0.into(),
        })
    }

    pub(super) fn ticket(&self, stream: &'static str) -> Arc<Ticket> {
        Arc::new(Ticket::new(self.issued.fetch_add(1, SeqCst) + 1, stream))
    }

    /// Never waits: a caller with more to come awaits `has_room`.
    pub(super) fn append(&self, ticket: &Arc<Ticket>, bytes: Vec<u8>) {
        let (queued, length) = (ticket.clone(), bytes.len());
        let append = move |files: &mut Files| files.append(&queued, &bytes);
        if let Err(error) = self.check_pace().and_then(|()| self.send(length, append)) {
            ticket.note_loss(error);
            self.close(ticket.clone());
        }
    }

    pub(super) fn close(&self, ticket: Arc<Ticket>) {
        let _ = self.send(0, move |files| files.close(&ticket));
    }

    pub async fn has_room(&self) {
        if self.queued_bytes.load(SeqCst) > MAX_QUEUED_BYTES {
            let _ = self.ask(|_| Ok(())).await;
        }
    }

    /// Runs `question` after all that is queued.
    pub(super) async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Files) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        self.check_pace()?;
        let (answer, answered) = oneshot::channel();
        self.send(0, move |files| drop(answer.send(question(files))))?;
        let Ok(answer) = tokio::time::timeout(PATIENCE, answered).await else {
            self.is_stalled.store(true, SeqCst);
            return Err(too_slow());
        };
        answer.map_err(io::Error::other)?
    }

    /// A disk that was too slow gets no more work until it has caught up.
    fn check_pace(&self) -> io::Result<()> {
        let is_behind = self.queued_bytes.load(SeqCst) > 0;
        let was_stalled = self.is_stalled.fetch_and(is_behind, SeqCst);
        if was_stalled && is_behind { Err(too_slow()) } else { Ok(()) }
    }

    fn send(&self, bytes: usize, task: impl FnOnce(&mut Files) + Send + 'static) -> io::Result<()> {
        let mut tasks = lock(&self.tasks);
        let tasks = match &mut *tasks {
            Some(tasks) => tasks,
            absent => absent.insert(self.start_thread()?),
        };
        let queued_bytes = self.queued_bytes.clone();
        queued_bytes.fetch_add(bytes + 1, SeqCst);
        let counted = move |files: &mut Files| {
            task(files);
            queued_bytes.fetch_sub(bytes + 1, SeqCst);
        };
        tasks.send(Box::new(counted)).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn start_thread(&self) -> io::Result<mpsc::Sender<Task>> {
        let (tasks, queue) = mpsc::channel::<Task>();
        let mut files = Files::new(self.folder.clone(), self.notices.clone());
        std::thread::Builder::new()
            .spawn(move || queue.iter().for_each(|task| task(&mut files)))?;
        Ok(tasks)
    }
}

fn too_slow() -> io::Error {
    io::Error::other("TMPDIR is too slow")
}
