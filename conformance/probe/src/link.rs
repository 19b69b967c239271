//! One probe process's link to the witness.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::event::{Event, order};
use crate::line::Line;
use crate::script::Script;
use crate::tcp::{self, TcpLine};
use crate::{UNREACHABLE, os, wire};

/// The status of a probe that outlived its use.
pub const ABANDONED: i32 = 70;

/// A line to the witness, and the script: through `folder` if that is the harness's, or else by TCP.
pub fn dial(folder: &Path, name: &str) -> io::Result<(Arc<dyn Line>, Script)> {
    let through_the_folder = || {
        let file = BufReader::new(File::open(folder.join(name))?);
        let script = wire::receive(file).ok_or(io::ErrorKind::InvalidData)?;
        io::Result::Ok((os::FolderLine::open(folder)?, script))
    };
    match (through_the_folder(), tcp::address_in(name)) {
        (Ok((line, script)), _) => Ok((Arc::new(line), script)),
        (Err(_), Some(address)) => {
            let (line, script) = TcpLine::open(address, name)?;
            Ok((Arc::new(line), script))
        }
        (Err(error), None) => {
            Err(io::Error::other(format!("{UNREACHABLE} in {}: {error}", folder.display())))
        }
    }
}

pub struct Link {
    line: Arc<dyn Line>,
    go_on: mpsc::Receiver<u8>,
}

impl Link {
    /// Returns once the witness has the process on record, so that no reply can overtake that.
    pub fn open(line: Arc<dyn Line>, hello: &Event, lifetime: Duration) -> io::Result<Self> {
        send(&*line, hello);
        let (sender, go_on) = mpsc::channel();
        let listener = line.clone();
        // A thread, so that a probe blocked on its stdio still answers, and still ends.
        let listening = std::thread::Builder::new().spawn(move || {
            let mut message = [0; 2];
            let is_lost = loop {
                match listener.receive(&mut message, lifetime).map(|()| message) {
                    Ok([order::PING, _]) => send(&*listener, &Event::Pong),
                    Ok([order::LEAVE, _]) => break false,
                    Ok([_, value]) => drop(sender.send(value)),
                    Err(_) => break true,
                }
            };
            send(&*listener, &Event::Goodbye);
            if is_lost {
                listener.report_loss();
            }
            std::process::exit(ABANDONED);
        });
        listening.inspect_err(|error| send(&*line, &Event::trouble(error)))?;
        let link = Self { line, go_on };
        link.wait();
        Ok(link)
    }

    /// For a process that has no link of its own.
    pub fn complain(folder: &Path, script: &str, error: &io::Error) -> io::Result<()> {
        send(&*dial(folder, script)?.0, &Event::trouble(error));
        Ok(())
    }

    pub fn tell(&self, event: &Event) {
        send(&*self.line, event);
    }

    pub fn wait(&self) -> u8 {
        self.go_on.recv().unwrap_or_else(|_| std::process::exit(ABANDONED))
    }

    pub fn continue_on_input(&self) {
        self.line.continue_on_input();
    }
}

fn send(line: &dyn Line, event: &Event) {
    let _ = line.send(&wire::encode(event));
}
