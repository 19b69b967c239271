//! Directories in which a command may start.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Call, Lab, never_ran};
use crate::adapter::fill;
use crate::contract::{Checked, unmet};
use crate::witness::Temporary;

pub const NO_ROOT: &str =
    "no known root: launch with {config} or {dir}, or give `root` in an adapter";

impl Lab<'_> {
    /// The directory that commands are confined to, as the server was told it.
    pub fn root(&self) -> Checked<PathBuf> {
        let root = self.target().root(self.tool().arguments.probe_by_name);
        match root.and_then(|root| fill(&root.into(), &self.launcher.variables())) {
            Some(Value::String(root)) => Ok(std::path::absolute(root)?),
            _ => unmet(NO_ROOT),
        }
    }

    /// The root, or else a folder of ours if the server is seen to accept it.
    pub fn find_accepted_directory(&mut self) -> Checked<PathBuf> {
        self.root().or_else(|no_root| {
            let folder = self.folder().dir.join("elsewhere");
            std::fs::create_dir_all(&folder)?;
            let attempt = self.attempt(Call::new([]).directory(&folder))?;
            match attempt.leader {
                Some(_) => Ok(folder),
                None if attempt.outcome.parts.is_internal_error => Err(never_ran(&attempt.outcome)),
                None => Err(no_root),
            }
        })
    }

    /// A new folder in `parent`, which may be the user's own.
    pub fn folder_in(&self, parent: &Path, prefix: &str) -> io::Result<Temporary> {
        self.site.scratch.folder_in(parent, prefix)
    }
}
