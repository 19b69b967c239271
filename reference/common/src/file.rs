//! Reads the text files that users keep.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Reads UTF-8, or UTF-16 with a byte order mark, as PowerShell's `>` writes it.
pub fn read_text(path: &Path, limit_mib: usize) -> anyhow::Result<String> {
    let read = || {
        let limit = limit_mib << 20;
        let mut bytes = Vec::new();
        File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= limit, "it is over the limit of {limit_mib} MiB");
        let mut decoder = DecodeReaderBytesBuilder::new();
        std::io::read_to_string(decoder.utf8_passthru(true).strip_bom(true).build(&bytes[..]))
            .ok()
            .context("it is not UTF-8; save it as UTF-8")
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// A path that stands in the file `config`: it may start with `~`, or be relative to that file.
pub fn resolve(path: &Path, config: &Path) -> anyhow::Result<PathBuf> {
    Ok(config.parent().unwrap_or(config).join(expand_home(path)?))
}

pub fn expand_home(path: &Path) -> anyhow::Result<PathBuf> {
    Ok(match path.strip_prefix("~") {
        Ok(rest) => std::env::home_dir().context("no home directory for ~")?.join(rest),
        Err(_) => path.into(),
    })
}
