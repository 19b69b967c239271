//! Server-sent events.

use super::buffer::{MessageBuffer, Received};

/// Picks the data of server-sent events out of a stream, without holding a whole line.
#[derive(Default)]
pub struct Events {
    /// The first bytes of the current line.
    field: Vec<u8>,
}

impl Events {
    pub fn split(&mut self, bytes: &[u8], buffer: &mut MessageBuffer) -> Vec<Received> {
        const DATA: &[u8] = b"data:";
        let mut lines = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let (field, value) = piece.split_at(piece.len().min(DATA.len() - self.field.len()));
            self.field.extend_from_slice(field);
            if self.field == DATA {
                lines.extend(buffer.push(value));
            }
            if piece.ends_with(b"\n") && std::mem::take(&mut self.field).trim_ascii().is_empty() {
                lines.extend(buffer.finish());
            }
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn events_survive_any_chunking() {
        let stream =
            b": hi\r\nid: 1\r\ndata:\r\n\r\nevent: message\ndata: [1,\ndata: 2]\n\ndata:3\n\n";
        for size in 1..stream.len() {
            let mut events = Events::default();
            let mut buffer = MessageBuffer::new("/".into());
            let lines = stream.chunks(size).flat_map(|chunk| events.split(chunk, &mut buffer));
            let message =
                |line| if let Received::Read { message, .. } = line { message } else { None };
            assert_eq!(Value::from_iter(lines.map(message)), serde_json::json!([[1, 2], 3]));
        }
    }
}
