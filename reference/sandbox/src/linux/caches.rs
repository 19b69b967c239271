//! Package caches. Tools must write them, and what is in them later runs outside.

use std::path::{Path, PathBuf};

/// Where a cache goes that gets no overlay.
const ELSEWHERE: &str = "/tmp/.cache";

pub struct Cache {
    variable: Option<&'static str>,
    in_home: &'static str,
    /// Without the network a build needs what is in it, and can do with reading that.
    holds_sources: bool,
}

pub const CACHES: [Cache; 7] = [
    Cache { variable: Some("XDG_CACHE_HOME"), in_home: ".cache", holds_sources: false },
    Cache { variable: Some("npm_config_cache"), in_home: ".npm", holds_sources: false },
    Cache { variable: Some("CARGO_HOME"), in_home: ".cargo", holds_sources: true },
    Cache { variable: Some("GOMODCACHE"), in_home: "go/pkg/mod", holds_sources: true },
    Cache { variable: Some("GRADLE_USER_HOME"), in_home: ".gradle", holds_sources: false },
    Cache { variable: None, in_home: ".m2", holds_sources: true },
    Cache { variable: None, in_home: ".local/share/pnpm/store", holds_sources: true },
];

impl Cache {
    /// If it exists.
    pub fn path(&self, home: Option<&Path>) -> Option<PathBuf> {
        let chosen = self.variable.and_then(std::env::var_os).map(PathBuf::from);
        let path = chosen.or_else(|| Some(home?.join(self.in_home)))?;
        path.canonicalize().ok().filter(|it| it.is_dir())
    }

    /// The variable that gives it an empty place, unless it is of more use as it is.
    pub fn redirection(&self, is_readable: bool, has_network: bool) -> Option<(String, String)> {
        let variable =
            self.variable.filter(|_| has_network || !(is_readable && self.holds_sources))?;
        Some((variable.into(), format!("{ELSEWHERE}/{}", variable.to_lowercase())))
    }
}
