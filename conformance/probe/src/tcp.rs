//! The line over TCP, for a probe that does not share the harness's folder. The name of its script
//! says where the witness is.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use crate::line::Line;
use crate::script::Script;
use crate::wire::{self, wire};
use crate::{UNREACHABLE, os};

/// An installed probe may be another release's, and would misread its scripts.
pub const VERSION: &str = env!("PROBE_VERSION");

const CONNECTING: Duration = Duration::from_secs(5);
const FETCHING: Duration = Duration::from_secs(30);
/// For how long a process tries to tell of a lost link, and how often.
const REPORTING: Duration = Duration::from_secs(20);
const BETWEEN_REPORTS: Duration = Duration::from_millis(50);
/// They spell no word and no number, so a server that echoes a command says nothing by that.
const LETTERS: &[u8; 16] = b"bcdfghjklmnpqrst";

/// The first message of a connection. Its form is the same in every release.
pub struct Knock {
    pub script: String,
    pub version: String,
    /// It asks for no script: the process lives, and its link has broken.
    pub reports_loss: bool,
}
wire! { Knock has script, version, reports_loss }

pub fn spell(bytes: &[u8]) -> String {
    let halves = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    halves.map(|half| char::from(LETTERS[usize::from(half)])).collect()
}

/// What follows a script's own name. `token` is spelled already, and `address` is `HOST:PORT`.
pub fn suffix(token: &str, address: &str) -> String {
    format!("-{token}-{}", spell(address.as_bytes()))
}

pub fn token_in(script: &str) -> Option<&str> {
    script.split('-').nth(1)
}

pub fn address_in(script: &str) -> Option<String> {
    let half = |letter: &u8| LETTERS.iter().position(|it| it == letter).map(|it| it as u8);
    let byte = |pair: &[u8]| Some((half(&pair[0])? << 4) | half(pair.get(1)?)?);
    let bytes = script.split('-').nth(2)?.as_bytes().chunks(2).map(byte);
    String::from_utf8(bytes.collect::<Option<_>>()?).ok()
}

pub(crate) struct TcpLine {
    stream: TcpStream,
    address: String,
    script: String,
}

impl TcpLine {
    pub fn open(address: String, script: &str) -> io::Result<(Self, Script)> {
        let fetch = || {
            let stream = knock(&address, script, false)?;
            stream.set_read_timeout(Some(FETCHING))?;
            let script =
                wire::receive(&stream).ok_or_else(|| io::Error::other("no script came"))?;
            io::Result::Ok((stream, script))
        };
        let (stream, fetched) = fetch()
            .map_err(|error| io::Error::other(format!("{UNREACHABLE} at {address}: {error}")))?;
        Ok((Self { stream, address, script: script.into() }, fetched))
    }
}

fn knock(address: &str, script: &str, reports_loss: bool) -> io::Result<TcpStream> {
    let mut connected = Err(ErrorKind::AddrNotAvailable.into());
    for address in address.to_socket_addrs()? {
        connected = connected.or_else(|_| TcpStream::connect_timeout(&address, CONNECTING));
    }
    let stream = connected?;
    stream.set_nodelay(true)?;
    wire::send(&stream, &Knock { script: script.into(), version: VERSION.into(), reports_loss })?;
    Ok(stream)
}

impl Line for TcpLine {
    fn receive(&self, message: &mut [u8], limit: Duration) -> io::Result<()> {
        self.stream.set_read_timeout(Some(limit))?;
        (&self.stream).read_exact(message)
    }

    fn send(&self, bytes: &[u8]) -> io::Result<()> {
        (&self.stream).write_all(bytes)
    }

    fn continue_on_input(&self) {
        os::continue_on_input(&self.stream);
    }

    fn report_loss(&self) {
        // A forwarder accepts although it can pass nothing on, so only an answer counts.
        let report = || {
            let mut stream = knock(&self.address, &self.script, true)?;
            stream.set_read_timeout(Some(CONNECTING))?;
            stream.read_exact(&mut [0])
        };
        let began = Instant::now();
        while report().is_err() && began.elapsed() < REPORTING {
            std::thread::sleep(BETWEEN_REPORTS);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_carries_its_token_and_address_in_letters_alone() {
        let name = format!("s1{}", suffix(&spell(&[0x01, 0xfe]), "[::1]:127"));
        assert!(name[2..].chars().all(|it| it == '-' || it.is_ascii_lowercase()), "{name}");
        assert_eq!(token_in(&name), Some("bcts"));
        assert_eq!(address_in(&name).as_deref(), Some("[::1]:127"));
        for other in ["s1", "s1-bc", "s1-bc-b", "s1-bc-zz"] {
            assert_eq!(address_in(other), None, "{other}");
        }
    }
}
