//! Makes UTF-8 of a command's output. Newer programs write that, but `cmd` and the system's own
//! write the console's code page, and one command may run both kinds. So each line decides.

use crate::sys::from_oem;

#[derive(Default)]
pub struct Transcoder {
    /// What may be the start of a character.
    held: Vec<u8>,
}

impl Transcoder {
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(bytes);
        let mut bytes = std::mem::take(&mut self.held);
        if str::from_utf8(&bytes).is_ok() {
            return bytes;
        }
        let last_line = bytes.rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
        self.held = bytes.split_off(bytes.len() - unfinished(last_line));
        bytes.split_inclusive(|byte| *byte == b'\n').flat_map(transcode).collect()
    }

    pub fn finish(self) -> Vec<u8> {
        transcode(&self.held)
    }
}

/// How many of the last bytes are half a character.
fn unfinished(line: &[u8]) -> usize {
    let stray = line.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    let may_go_on = str::from_utf8(stray).is_err_and(|error| error.error_len().is_none());
    if may_go_on && !is_oem(&line[..line.len() - stray.len()]) {
        return stray.len();
    }
    // Some code pages have characters of two bytes.
    usize::from(is_oem(line) && from_oem(line).is_none())
}

fn transcode(line: &[u8]) -> Vec<u8> {
    is_oem(line).then(|| from_oem(line)).flatten().map_or_else(|| line.into(), String::into_bytes)
}

/// Neither binary data, nor UTF-8 with a stray byte.
fn is_oem(line: &[u8]) -> bool {
    let invalid: usize = line.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
    let valid = line.iter().filter(|byte| !byte.is_ascii()).count() - invalid;
    invalid > valid && !line.contains(&0)
}
