//! Tells the model which of the server's variables its commands lack: their names, never a value.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Request;
use super::text::some_of;

pub struct Withheld {
    names: Vec<String>,
    was_told: AtomicBool,
}

impl Withheld {
    pub fn new(names: Vec<String>) -> Self {
        Self { names, was_told: false.into() }
    }

    pub fn all(&self) -> Option<String> {
        note(&self.names)
    }

    /// All of them at the first failure, which may be their doing, and else those that the command
    /// mentions.
    pub fn note_for(&self, request: Option<&Request>, has_failed: bool) -> Option<String> {
        if has_failed && !self.was_told.swap(true, Relaxed) {
            return self.all();
        }
        let Request { argv, env, .. } = request.filter(|_| !self.names.is_empty())?;
        let words = argv.iter().flat_map(|it| it.split(|c: char| !c.is_alphanumeric() && c != '_'));
        let is_lacking = |word: &&str| {
            self.names.binary_search_by(|name| name.as_str().cmp(word)).is_ok()
                && !env.contains_key(*word)
        };
        let mut mentioned: Vec<&str> = words.filter(is_lacking).collect();
        mentioned.sort_unstable();
        mentioned.dedup();
        note(&mentioned)
    }
}

fn note(names: &[impl ToString]) -> Option<String> {
    (!names.is_empty()).then(|| {
        format!(
            "variables withheld from commands: {} (the user can pass one on with also_inherit in \
             the server's config)",
            some_of(names)
        )
    })
}
