//! Reads the files that users keep, and writes ours atomically.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde_saphyr::{Error, UserMessageFormatter};

use crate::text::did_you_mean;

pub const MAX_YAML_MIB: usize = 1;

/// Reads UTF-8, or UTF-16 with a byte order mark, as PowerShell's `>` writes it.
pub fn read_text(path: &Path, limit_mib: usize) -> anyhow::Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take((limit_mib << 20) as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= limit_mib << 20, "it is over the limit of {limit_mib} MiB");
        let unit = match bytes[..] {
            [0xff, 0xfe, ..] => u16::from_le_bytes,
            [0xfe, 0xff, ..] => u16::from_be_bytes,
            _ => return String::from_utf8(bytes).context("it is not UTF-8"),
        };
        let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).context("it is not UTF-16")
    };
    let text = read().with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// An error names the file, the line, the key and, for a typo, the nearest key.
pub fn parse_yaml<T: DeserializeOwned>(text: &str, file: &str) -> anyhow::Result<T> {
    let options = serde_saphyr::options! {
        with_snippet: false,
        budget: serde_saphyr::budget! { max_total_scalar_bytes: (4 * MAX_YAML_MIB) << 20 },
    };
    let mut key = String::new();
    let parsed = serde_saphyr::with_deserializer_from_str_with_options(text, options, |yaml| {
        serde_path_to_error::deserialize(yaml).map_err(|error| {
            key = error.path().to_string().replace(".value", "");
            error.into_inner()
        })
    });
    parsed.map_err(|error| {
        let reason = match error.original_error() {
            Error::SerdeUnknownField { field: word, expected, .. }
            | Error::SerdeUnknownVariant { variant: word, expected, .. } => {
                match did_you_mean(word, expected.iter().copied()).as_str() {
                    "" => format!("unknown {word:?}; expected one of: {}", expected.join(", ")),
                    nearest => format!("unknown {word:?}{nearest}"),
                }
            }
            other => other.render_with_formatter(&UserMessageFormatter),
        };
        let reason = match reason.rsplit_once(" at line ").map_or(&*reason, |(reason, _)| reason) {
            "invalid u32" | "invalid u64" | "invalid usize" => {
                "expected a whole number, zero or more, in digits and without quotes"
            }
            reason => reason,
        };
        let line = error.location().map_or(1, |location| location.line());
        let hint = match text.lines().nth(line.saturating_sub(1) as usize) {
            Some(line) if line.contains('\u{a0}') => " (this line holds a no-break space)",
            _ => "",
        };
        let key = if matches!(&*key, "" | "." | "?") { String::new() } else { format!(" {key}:") };
        anyhow!("{file}:{line}:{key} {reason}{hint}")
    })
}

/// Fails now if `write` would fail for want of a folder, so that a long run is not wasted.
pub fn check_writable(path: &Path) -> anyhow::Result<()> {
    ensure!(!path.is_dir(), "cannot write {}: it is a directory", path.display());
    if is_replaceable(path) {
        tempfile::tempfile_in(folder_of(path))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// A reader sees the old file or the new one, never a part. A device or a pipe is written to.
pub fn write(path: &Path, contents: &str) -> anyhow::Result<()> {
    let replace = || {
        if !is_replaceable(path) {
            return File::options().append(true).open(path)?.write_all(contents.as_bytes());
        }
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let mut file = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(folder_of(&target))?;
        if let Ok(old) = target.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(contents.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&target).map(drop).map_err(|failure| failure.error)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

fn is_replaceable(path: &Path) -> bool {
    let is_a_descriptor =
        ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|p| path.starts_with(p));
    !is_a_descriptor && path.metadata().map_or(true, |existing| existing.is_file())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(".".as_ref())
}
