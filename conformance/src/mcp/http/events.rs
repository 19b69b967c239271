//! Server-sent events, as the HTML standard reads them, without ever holding a whole line.

use std::time::Duration;

use crate::mcp::buffer::{MessageBuffer, Received};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// Of any field but the data, and of an endpoint's address.
const LONGEST_VALUE: usize = 8 << 10;

pub enum Event {
    Message(Received),
    /// Where the old transport takes its messages.
    Endpoint(String),
}

/// What outlasts a connection.
#[derive(Clone, Default)]
pub struct Cursor {
    pub last_id: Option<Vec<u8>>,
    pub retry: Option<Duration>,
}

pub struct Events {
    pub cursor: Cursor,
    is_first_line: bool,
    follows_return: bool,
    /// The current line's, with the colon once it has come.
    field: Vec<u8>,
    value: Vec<u8>,
    has_value: bool,
    kind: Vec<u8>,
    id: Option<Vec<u8>>,
    data: MessageBuffer,
    start_of_data: Vec<u8>,
}

impl Events {
    pub fn new(data: MessageBuffer, cursor: Cursor) -> Self {
        Self {
            id: cursor.last_id.clone(),
            cursor,
            is_first_line: true,
            follows_return: false,
            field: Vec::new(),
            value: Vec::new(),
            has_value: false,
            kind: Vec::new(),
            data,
            start_of_data: Vec::new(),
        }
    }

    /// An event that no blank line has ended counts for nothing.
    pub fn is_within_an_event(&self) -> bool {
        !self.start_of_data.is_empty()
    }

    pub fn read(&mut self, bytes: &[u8]) -> Vec<Event> {
        let mut events = Vec::new();
        for piece in bytes.split_inclusive(|byte| b"\r\n".contains(byte)) {
            let followed_return =
                std::mem::replace(&mut self.follows_return, piece.ends_with(b"\r"));
            match piece {
                b"\n" if followed_return => {}
                [line @ .., b'\r' | b'\n'] => {
                    events.extend(self.extend_line(line));
                    events.extend(self.end_line());
                }
                part => events.extend(self.extend_line(part)),
            }
        }
        events
    }

    fn extend_line(&mut self, mut bytes: &[u8]) -> Option<Event> {
        if !self.field.ends_with(b":") {
            let colon = bytes.iter().position(|byte| *byte == b':');
            let (name, rest) = bytes.split_at(colon.unwrap_or(bytes.len()));
            append(&mut self.field, name);
            bytes = rest.strip_prefix(b":")?;
            self.field.push(b':');
        }
        if !self.has_value && !bytes.is_empty() {
            self.has_value = true;
            bytes = bytes.strip_prefix(b" ").unwrap_or(bytes);
        }
        if self.name() == b"data" {
            return self.extend_data(bytes);
        }
        append(&mut self.value, bytes);
        None
    }

    fn extend_data(&mut self, bytes: &[u8]) -> Option<Event> {
        append(&mut self.start_of_data, bytes);
        self.data.push(bytes).filter(|_| self.is_message()).map(Event::Message)
    }

    fn line(&self) -> &[u8] {
        let unmarked = self.field.strip_prefix(BYTE_ORDER_MARK).filter(|_| self.is_first_line);
        unmarked.unwrap_or(&self.field)
    }

    fn name(&self) -> &[u8] {
        self.line().strip_suffix(b":").unwrap_or(self.line())
    }

    fn is_message(&self) -> bool {
        self.kind.is_empty() || self.kind == b"message"
    }

    fn end_line(&mut self) -> Option<Event> {
        let value = std::mem::take(&mut self.value);
        let mut event = None;
        match self.name() {
            _ if self.line().is_empty() => event = self.dispatch(),
            b"data" => event = self.extend_data(b"\n"),
            b"event" => self.kind = value,
            b"id" if !value.contains(&0) => self.id = Some(value).filter(|id| !id.is_empty()),
            b"retry" if value.iter().all(u8::is_ascii_digit) => {
                let milliseconds = String::from_utf8_lossy(&value).parse().ok();
                self.cursor.retry = milliseconds.map(Duration::from_millis).or(self.cursor.retry);
            }
            _ => {}
        }
        self.field.clear();
        self.has_value = false;
        self.is_first_line = false;
        event
    }

    fn dispatch(&mut self) -> Option<Event> {
        self.cursor.last_id.clone_from(&self.id);
        let message = self.data.finish().filter(|_| self.is_message());
        let start = std::mem::take(&mut self.start_of_data);
        if std::mem::take(&mut self.kind) == b"endpoint" {
            return Some(Event::Endpoint(String::from_utf8_lossy(start.trim_ascii()).into()));
        }
        message.map(Event::Message)
    }
}

fn append(kept: &mut Vec<u8>, bytes: &[u8]) {
    kept.extend_from_slice(&bytes[..bytes.len().min(LONGEST_VALUE.saturating_sub(kept.len()))]);
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn events_survive_any_line_ending_and_any_chunking() {
        let lines = "\u{feff}data:0\n\n: hi\nid: 1\nretry: 250\ndata\n\nevent: message\ndata: [1,\n\
                     :\ndatum: 9\ndata: 2]\n\ndata: 8\nevent: ping\nretry: 1s\n\n\u{feff}data:7\n\n\
                     event:endpoint\ndata: /m?a=b:c\n\nid:2\ndata:3\n\nid: 3\ndata: 4\n";
        for ending in ["\n", "\r", "\r\n"] {
            let stream = lines.replace('\n', ending).into_bytes();
            for size in 1..=stream.len() {
                let buffer = MessageBuffer::new("/".into(), Default::default());
                let mut events = Events::new(buffer, Cursor::default());
                let shown = |event| match event {
                    Event::Message(Received::Read { message, .. }) => message,
                    Event::Message(_) => None,
                    Event::Endpoint(address) => Some(address.into()),
                };
                let read = stream.chunks(size).flat_map(|chunk| events.read(chunk)).map(shown);
                assert_eq!(Value::from_iter(read), json!([0, [1, 2], "/m?a=b:c", 3]));
                assert_eq!(events.cursor.last_id.as_deref(), Some(&b"2"[..]));
                assert_eq!(events.cursor.retry, Some(Duration::from_millis(250)));
                assert!(events.is_within_an_event());
            }
        }
    }
}
