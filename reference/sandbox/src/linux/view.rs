//! What the file system looks like from inside. The rule for the longer path wins.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use shellproof_config::Sandbox;

use super::caches::CACHES;
use super::places;
use crate::Request;

#[derive(Clone, Copy, PartialEq)]
pub enum Mount {
    ReadOnly,
    Writable,
    /// Readable, and what is written stays in the sandbox.
    Overlay,
    /// Empty, and the same.
    Private,
    HiddenFolder,
    HiddenFile,
}

/// What a path should be. Whether that takes a mount depends on what lies above it.
#[derive(Clone, Copy, PartialEq)]
enum Wish {
    Private,
    Cache,
    /// Hidden, unless it is the project's own.
    Socket,
    /// Not writable, if it can be seen.
    Protected,
    Hidden,
    /// At least readable.
    Visible,
    ReadOnly,
    Writable,
}

#[derive(PartialEq)]
pub struct View {
    /// Parents come first. No path holds a symlink.
    pub mounts: BTreeMap<PathBuf, Mount>,
    /// Each symlink to make, and its target.
    pub links: BTreeMap<PathBuf, PathBuf>,
    pub folders: Vec<PathBuf>,
    pub variables: BTreeMap<String, String>,
    pub has_network: bool,
    /// This very program.
    pub program: PathBuf,
    /// Besides the working directory.
    also_writable: Vec<PathBuf>,
}

impl View {
    pub fn plan(request: &Request, with_overlays: bool) -> anyhow::Result<Self> {
        let default = Sandbox::default();
        let keys = request.config.sandbox.as_ref().unwrap_or(&default);
        let (writable, readable) =
            (real(&keys.writable, "writable")?, real(&keys.readable, "readable")?);
        let (root, homes) = (request.working_dir, places::homes());
        ensure!(
            root.parent().is_some() && !homes.iter().any(|home| home.starts_with(root))
                || writable.iter().any(|it| it == root),
            "the working directory {root:?} holds your home folder, whose start-up files would be \
             writable\ngive a project's folder as --working-dir"
        );
        ensure!(
            request.config_file.is_none_or(Path::is_file),
            "the config must be a regular file, since it is read again inside"
        );
        let mut view = Self {
            mounts: [("/".into(), Mount::ReadOnly)].into(),
            links: BTreeMap::new(),
            folders: Vec::new(),
            variables: BTreeMap::new(),
            has_network: keys.network,
            program: std::env::current_exe().context("cannot find this program's own file")?,
            also_writable: writable.clone(),
        };
        let roots = [&writable[..], &[root.into()]].concat();
        let config = Vec::from_iter(request.config_file.map(PathBuf::from));
        let protected: Vec<_> = roots.iter().flat_map(|root| places::runs_outside(root)).collect();
        let home = homes.first().map(PathBuf::as_path);
        let caches = CACHES.iter().filter_map(|cache| cache.path(home).filter(|_| with_overlays));
        let mut needed = vec![view.program.clone()];
        needed.extend(keys.network.then(|| "/etc/resolv.conf".into()));

        // For one path, the later wins.
        let mut wishes = BTreeMap::new();
        for (paths, wish) in [
            (&places::PRIVATE.map(PathBuf::from).to_vec(), Wish::Private),
            (&caches.collect(), Wish::Cache),
            (&places::sockets(), Wish::Socket),
            (&needed, Wish::Visible),
            (&protected, Wish::Protected),
            (&places::credentials(&homes), Wish::Hidden),
            (&readable, Wish::ReadOnly),
            (&roots, Wish::Writable),
            (&keys.hidden, Wish::Hidden),
            (&config, Wish::ReadOnly),
        ] {
            let existing = paths.iter().filter(|path| path.exists());
            wishes.extend(existing.filter_map(|path| Some((path.canonicalize().ok()?, wish))));
        }
        wishes.into_iter().for_each(|(path, wish)| view.grant(path, wish));
        ensure!(view.is_writable(root), "sandbox.hidden: it holds the working directory");
        for path in protected.iter().chain(&config) {
            view.refuse_loose_links(path, &[&readable[..], &writable].concat())?;
        }
        view.make_places_to_write(home);
        let named = keys.writable.iter().chain(&keys.readable).map(PathBuf::as_path);
        let named = named.chain([request.working_dir_as_given]).flat_map(links_on_the_way);
        for link in named.chain(places::entries_of_run()) {
            if let (Mount::Private, Ok(target)) = (view.cover(&link).1, link.read_link()) {
                view.links.insert(link, target);
            }
        }
        Ok(view)
    }

    pub fn is_writable(&self, path: &Path) -> bool {
        self.cover(path).1 == Mount::Writable
    }

    pub fn has_overlays(&self) -> bool {
        self.mounts.values().any(|mount| *mount == Mount::Overlay)
    }

    pub fn limits(&self) -> String {
        let others = self.also_writable.iter().map(|path| format!(", {}", path.display()));
        let network =
            if self.has_network { "" } else { ", and the only network is its own loopback" };
        format!(
            "Sandboxed: only the working directory{} and a private /tmp are writable, but not git's \
             hooks and config or editor settings. Credentials are hidden{network}.",
            others.collect::<String>()
        )
    }

    /// The mount that `path` lies in.
    fn cover<'a>(&self, path: &'a Path) -> (&'a Path, Mount) {
        let found = path.ancestors().find_map(|above| Some((above, *self.mounts.get(above)?)));
        found.unwrap_or((path, Mount::ReadOnly))
    }

    fn grant(&mut self, path: PathBuf, wish: Wish) {
        use Mount::*;
        let (above, cover) = self.cover(&path);
        let hidden = if path.is_dir() { HiddenFolder } else { HiddenFile };
        let mount = match (wish, cover) {
            (Wish::Private, _) => Private,
            (Wish::Cache, ReadOnly) => Overlay,
            (Wish::Socket, ReadOnly | Overlay) | (Wish::Hidden, ReadOnly | Writable | Overlay) => {
                hidden
            }
            (Wish::Protected | Wish::ReadOnly, Writable) => ReadOnly,
            (Wish::Visible | Wish::ReadOnly, Private | HiddenFolder) => ReadOnly,
            (Wish::Writable, _) if cover != Writable => Writable,
            _ => return,
        };
        // A mount point cannot be renamed, but a folder above it could, and then be replaced.
        if cover == Writable {
            let between = path.ancestors().skip(1).take_while(|folder| *folder != above);
            self.mounts.extend(between.map(|folder| (folder.into(), Writable)));
        }
        self.mounts.insert(path, mount);
    }

    /// Nothing can be mounted on a symlink, so one in a writable folder can be replaced.
    fn refuse_loose_links(&self, path: &Path, accepted: &[PathBuf]) -> anyhow::Result<()> {
        if !path.exists() || path.canonicalize().is_ok_and(|target| accepted.contains(&target)) {
            return Ok(());
        }
        if let Some(link) = links_on_the_way(path).iter().find(|link| self.is_writable(link)) {
            bail!(
                "{path:?} is used outside the sandbox, and a command could replace the symlink \
                 {link:?}\nput the real thing in its place, or accept that by listing {path:?} \
                 under sandbox.readable in the config"
            );
        }
        Ok(())
    }

    fn make_places_to_write(&mut self, home: Option<&Path>) {
        for cache in &CACHES {
            let cover = cache.path(home).map(|path| self.cover(&path).1);
            if !matches!(cover, Some(Mount::Overlay | Mount::Writable)) {
                let is_readable = cover == Some(Mount::ReadOnly);
                self.variables.extend(cache.redirection(is_readable, self.has_network));
            }
        }
        for name in ["TMPDIR", "XDG_RUNTIME_DIR"] {
            let Some(path) = std::env::var_os(name).map(PathBuf::from) else { continue };
            match path.canonicalize().map(|real| (self.cover(&real).1, real)) {
                Ok((Mount::Writable, _)) => {}
                Ok((Mount::Private, real)) if real == path => self.folders.push(real),
                _ => drop(self.variables.insert(name.into(), "/tmp".into())),
            }
        }
    }
}

fn real(paths: &[PathBuf], key: &str) -> anyhow::Result<Vec<PathBuf>> {
    let real = |path: &PathBuf| {
        path.canonicalize().with_context(|| format!("sandbox.{key}: cannot open {path:?}"))
    };
    paths.iter().map(real).collect()
}

/// Where each symlink stands that is followed to reach `path`, which exists.
fn links_on_the_way(path: &Path) -> Vec<PathBuf> {
    let follow = |link: &Path| {
        let target = link.read_link().ok()?;
        let folder = link.parent()?.canonicalize().ok()?;
        Some(
            [vec![folder.join(link.file_name()?)], links_on_the_way(&folder.join(target))].concat(),
        )
    };
    // With a final slash, a link would be read as its target.
    path.components().as_path().ancestors().filter_map(follow).flatten().collect()
}
