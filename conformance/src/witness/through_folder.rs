//! Links through a check's folder: a socket, and named pipes for a probe that may use no socket.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use shellproof_probe::{DOOR_NAME, PROBE_NAME, SOCKET_NAME, order, pipe_names};

use super::line::Line;
use super::listener::Record;
use crate::base::os::{self, NamedPipe, Pid, Process, Socket};
use crate::base::{clock, trouble};
use crate::contract::timing;

/// Its threads end when it is dropped, if the record is closed by then.
pub struct Entrances {
    socket: PathBuf,
    door: Option<Arc<NamedPipe>>,
}

impl Entrances {
    pub fn open(folder: &Path, record: &Arc<Record>) -> io::Result<Self> {
        let socket = folder.join(SOCKET_NAME);
        let listener = os::listen_at(&socket)?;
        serve(
            record,
            move || listener.accept(),
            |record, (socket, _)| {
                let socket = Arc::new(socket);
                record.hear(&*socket, socket.clone(), || {});
            },
        )?;
        // Not every file system has named pipes, and few probes need them.
        let door = NamedPipe::from_many(&folder.join(DOOR_NAME)).inspect_err(trouble::consider);
        let entrances = Self { socket, door: door.ok().map(Arc::new) };
        if let Some(door) = entrances.door.clone() {
            let folder = folder.to_owned();
            let next = move || {
                let mut number = [0; 8];
                (&*door).read_exact(&mut number)?;
                Ok(pipe_names(u64::from_le_bytes(number)).map(|name| folder.join(name)))
            };
            serve(record, next, |record, paths| {
                let _ = hear_through_pipes(record, paths).inspect_err(trouble::consider);
            })?;
        }
        Ok(entrances)
    }
}

impl Drop for Entrances {
    fn drop(&mut self) {
        let _ = Socket::connect(&self.socket);
        let _ = self.door.as_ref().map(|door| door.send(&[0; 8]));
    }
}

/// Gives each caller that `next` finds a thread.
fn serve<C: Send + 'static>(
    record: &Arc<Record>,
    next: impl FnMut() -> io::Result<C> + Send + 'static,
    hear: fn(&Record, C),
) -> io::Result<()> {
    let shared = record.clone();
    trouble::spawn_thread(move || {
        for caller in std::iter::repeat_with(next).take_while(|_| !shared.closed.load(SeqCst)) {
            let record = shared.clone();
            let heard = caller.and_then(|it| trouble::spawn_thread(move || hear(&record, it)));
            if let Err(error) = heard {
                trouble::consider(&error);
                std::thread::sleep(clock::poll_interval());
            }
        }
    })
}

fn hear_through_pipes(record: &Record, [up, down]: [PathBuf; 2]) -> io::Result<()> {
    let down = NamedPipe::to_one(&down)?;
    let up = NamedPipe::from_one(&up).inspect_err(|_| down.remove_name())?;
    // The process may have been killed since it asked.
    let has_come = up.has_news_within(Some(timing::patience()));
    [&up, &down].into_iter().for_each(NamedPipe::remove_name);
    if has_come {
        record.hear(&up, Arc::new(down), || {});
    }
    Ok(())
}

impl Line for Socket {
    fn send(&self, bytes: &[u8]) {
        let _ = (&*self).write_all(bytes);
    }

    fn hang_up(&self) {
        let _ = self.shutdown(Shutdown::Write);
    }

    fn process(&self, _script: &str, own_id: u32) -> Option<Pid> {
        os::peer(self).filter(|peer| is_the_probe(*peer, own_id))
    }
}

impl Line for NamedPipe {
    fn send(&self, bytes: &[u8]) {
        let _ = Self::send(self, bytes);
    }

    fn hang_up(&self) {
        Line::send(self, &[order::LEAVE, 0]);
    }

    fn process(&self, _script: &str, own_id: u32) -> Option<Pid> {
        self.locked_by().filter(|holder| is_the_probe(*holder, own_id))
    }
}

/// Not so where the socket is forwarded: the peer is then `sshd`, say, and not ours to end.
fn is_the_probe(peer: Pid, own_id: u32) -> bool {
    // In a container it has another id, and the kernel keeps 15 bytes of its name.
    peer.as_raw() as u32 == own_id
        || Process::find(peer).is_some_and(|it| it.name == PROBE_NAME[..15])
}
