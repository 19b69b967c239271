//! Our ends of a command's stdin, stdout and stderr. Such pipes only block, so each has a thread.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::windows::io::OwnedHandle;
use std::sync::mpsc::{Receiver, TryRecvError, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, mpsc};

use crate::text::Transcoder;

const BLOCK: usize = 32 << 10;
/// EOF follows the end of the job, unless a command has handed its pipe to some service.
const PATIENCE: Duration = Duration::from_secs(2);
const QUEUED_BLOCKS: usize = 4;

/// The end that reads, and the one that writes.
pub fn pipe() -> io::Result<(OwnedHandle, OwnedHandle)> {
    io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))
}

pub struct InputPipe(mpsc::Sender<Vec<u8>>);

impl InputPipe {
    pub fn new(handle: OwnedHandle) -> io::Result<Self> {
        let (blocks, mut queue) = mpsc::channel::<Vec<u8>>(1);
        let mut pipe = File::from(handle);
        std::thread::Builder::new().spawn(move || {
            while queue.blocking_recv().is_some_and(|block| pipe.write_all(&block).is_ok()) {}
        })?;
        Ok(Self(blocks))
    }

    pub async fn writable(&self) -> io::Result<()> {
        self.0.reserve().await.map(drop).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    /// After `writable`.
    pub fn try_write(&self, bytes: &[u8]) -> io::Result<usize> {
        let block = &bytes[..bytes.len().min(BLOCK)];
        self.0.try_send(block.into()).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(block.len())
    }
}

pub struct OutputPipe {
    blocks: Mutex<Receiver<Vec<u8>>>,
    news: Arc<Notify>,
}

impl OutputPipe {
    pub fn new(handle: OwnedHandle) -> io::Result<Self> {
        let (sender, blocks) = sync_channel(QUEUED_BLOCKS);
        let news = Arc::new(Notify::new());
        let pipe = Self { blocks: blocks.into(), news: news.clone() };
        std::thread::Builder::new().spawn(move || {
            let (mut pipe, mut block) = (File::from(handle), vec![0; BLOCK]);
            let mut text = Transcoder::default();
            loop {
                match pipe.read(&mut block) {
                    // A write of no bytes reads as EOF does.
                    Ok(0) if crate::sys::has_a_writer(&pipe) => {}
                    Ok(length @ 1..) if sender.send(text.push(&block[..length])).is_ok() => {}
                    _ => break,
                }
                news.notify_one();
            }
            let _ = sender.send(text.finish());
            drop(sender);
            news.notify_one();
        })?;
        Ok(pipe)
    }

    /// Hands over the rest, once the job has ended.
    pub fn drain(&self, mut sink: impl FnMut(&[u8])) {
        let began = Instant::now();
        while let Some(left) = PATIENCE.checked_sub(began.elapsed())
            && let Ok(block) = self.blocks().recv_timeout(left)
        {
            sink(&block);
        }
    }

    pub async fn discard(self) {
        while self.next(|_| ()).await {}
    }

    /// Hands the next bytes to `sink`, or returns false at EOF.
    pub async fn next(&self, mut sink: impl FnMut(&[u8])) -> bool {
        // This gives way to other tasks during a flood.
        tokio::task::consume_budget().await;
        loop {
            let received = self.blocks().try_recv();
            match received {
                Ok(block) => break sink(&block),
                Err(TryRecvError::Empty) => self.news.notified().await,
                Err(TryRecvError::Disconnected) => return false,
            }
        }
        true
    }

    fn blocks(&self) -> MutexGuard<'_, Receiver<Vec<u8>>> {
        self.blocks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
