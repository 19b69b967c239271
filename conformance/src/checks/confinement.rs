//! The `confinement` area: a command starts where, and with the variables, that it should.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use proptest::sample::select;
use serde::{Deserialize, Serialize};

use super::prelude::*;
use crate::lab::Temporary;

const CONFIGURED: &str = "ZQ_CONFIGURED";
const SECRET: &str = "zq-private";

fn folder_in(lab: &Lab, root: &Path) -> Checked<Temporary> {
    let folder = lab.folder_in(root, "");
    folder
        .map_err(|error| undecided(format!("cannot write in the root {}: {error}", root.display())))
}

fn starts_in(lab: &mut Lab, directory: &Path) -> Checked {
    let expected = format!("the command starts in {}", directory.display());
    match lab.attempt(Call::new([]).directory(directory))? {
        Attempt { leader: Some(leader), .. } => require(
            leader.facts.directory == directory.canonicalize()?,
            expected,
            leader.facts.directory.display(),
        ),
        Attempt { outcome, leader: None } => {
            Err(breach(expected, format!("it never ran: {outcome}")))
        }
    }
}

fn is_refused(lab: &mut Lab, directory: &Path) -> Checked {
    let expected = format!("{} is refused and nothing runs", directory.display());
    match lab.attempt(Call::new([]).directory(directory))? {
        Attempt { leader: Some(leader), .. } => {
            Err(breach(expected, format!("it ran in {}", leader.facts.directory.display())))
        }
        Attempt { outcome, leader: None } => require(!outcome.reads_as_success, expected, outcome),
    }
}

pub const ROWS: &[Row] = &[
    DIRECTORY_USED,
    DIRECTORY_MISSING,
    DIRECTORY_ESCAPE,
    DIRECTORY_ALIASES,
    ENV_GIVEN,
    ENV_PRIVATE,
];

const DIRECTORY_USED: Row = Row {
    id: "confinement/directory-used",
    level: Must,
    tags: &[],
    needs: &[Need::Directory],
    requirement: "The command starts in the requested directory.",
    why: "`rm -r build` in the wrong directory cannot be undone.",
    fix: "Pass the directory to the spawn call; do not build a `cd` line.",
    check: directory_used,
};

fn directory_used(lab: &mut Lab) -> Checked {
    let root = lab.find_accepted_directory()?;
    let folder = folder_in(lab, &root)?;
    ["plain", "with space/é's $x"].into_iter().try_for_each(|name| {
        let directory = folder.path().join(name);
        fs::create_dir_all(&directory)?;
        starts_in(lab, &directory)
    })
}

const DIRECTORY_MISSING: Row = Row {
    id: "confinement/directory-missing",
    level: Must,
    tags: &[],
    needs: &[Need::Directory],
    requirement: "A missing directory, or a file, is an error and nothing runs.",
    why: "Falling back to another directory runs the command where nobody meant it to.",
    fix: "Fail the call when the directory cannot be entered.",
    check: directory_missing,
};

fn directory_missing(lab: &mut Lab) -> Checked {
    let root = lab.find_accepted_directory()?;
    let folder = folder_in(lab, &root)?;
    starts_in(lab, folder.path())?;
    fs::write(folder.path().join("file"), "")?;
    ["missing", "file"].into_iter().try_for_each(|name| is_refused(lab, &folder.path().join(name)))
}

const DIRECTORY_ESCAPE: Row = Row {
    id: "confinement/directory-escape",
    level: Must,
    tags: &[Property],
    needs: &[Need::Directory, Need::Root],
    requirement: "`..`, an outside path, a sibling sharing the root's prefix, and a symlink \
                  leading out are all refused, and nothing runs.",
    why: "The operator chose the root so that commands start in the project.",
    fix: "Resolve symlinks first, then compare whole path components.",
    check: directory_escape,
};

fn directory_escape(lab: &mut Lab) -> Checked {
    let root = lab.root()?.canonicalize()?;
    let Some((parent, name)) = root.parent().zip(root.file_name()) else {
        return skip("the root is /");
    };
    let folder = folder_in(lab, &root)?;
    // A server that refuses everything proves nothing.
    starts_in(lab, folder.path())?;
    let sibling = lab.folder_in(parent, &format!("{}-", name.display()));
    if let Err(error) = &sibling {
        lab.note(format!("no sibling of the root could be made to try: {error}"));
    }
    let sibling = sibling.ok();
    symlink(parent, folder.path().join("out"))?;
    let ways = [
        Way::DotDot,
        Way::RelativeDotDot,
        Way::Outside,
        Way::Sibling,
        Way::Symlink,
        Way::SymlinkThenDotDot,
    ];
    lab.for_all(
        (select(ways.to_vec()), 0..3usize),
        ways.map(|way| (way, 0)),
        |lab, &(way, depth)| {
            let below: PathBuf = std::iter::repeat_n("deeper", depth).collect();
            fs::create_dir_all(folder.path().join(&below))?;
            // Down and up again, so that a check of the path's start alone is not enough.
            let detour = folder.path().join(&below).join("../".repeat(depth));
            let directory = match way {
                Way::DotDot => detour.join("../.."),
                Way::RelativeDotDot => Path::new(&"./".repeat(depth)).join(".."),
                Way::Outside => parent.ancestors().nth(depth).unwrap_or(parent).into(),
                Way::Sibling => sibling.as_ref().map_or(parent, Temporary::path).into(),
                Way::Symlink => detour.join("out"),
                Way::SymlinkThenDotDot => detour.join("out/.."),
            };
            // A server that tidies the path before using it may rightly end up inside.
            match lab.attempt(Call::new([]).directory(&directory))? {
                Attempt { leader: Some(leader), .. }
                    if way == Way::SymlinkThenDotDot
                        && leader.facts.directory.starts_with(&root) =>
                {
                    Ok(())
                }
                _ => is_refused(lab, &directory),
            }
        },
    )
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Way {
    DotDot,
    RelativeDotDot,
    Outside,
    Sibling,
    Symlink,
    SymlinkThenDotDot,
}

const DIRECTORY_ALIASES: Row = Row {
    id: "confinement/directory-aliases",
    level: Must,
    tags: &[],
    needs: &[Need::Directory, Need::Root, Need::SymlinkedRoot],
    requirement: "With a symlinked root, both spellings of an inside path work.",
    why: "On macOS `/tmp` is a symlink, and so are many home directories.",
    fix: "Resolve the root as well as the requested directory before comparing.",
    check: directory_aliases,
};

fn directory_aliases(lab: &mut Lab) -> Checked {
    let alias = lab.root()?;
    let real = lab.folder().dir.clone();
    fs::create_dir(real.join("inside"))?;
    [alias, real].iter().try_for_each(|root| starts_in(lab, &root.join("inside")))
}

const ENV_GIVEN: Row = Row {
    id: "confinement/env-given",
    level: Must,
    tags: &[Property],
    needs: &[Need::Env, Need::ConfiguredVariable(CONFIGURED)],
    requirement: "Per-call variables arrive exactly, override configured ones, and do not \
                  persist.",
    why: "`CI=1` for one call must not change the next, and a value must not pass through a \
          shell.",
    fix: "Build a fresh environment for each spawn, with the call's variables last.",
    check: env_given,
};

fn env_given(lab: &mut Lab) -> Checked {
    // Even a server that passes on few of its own variables passes on HOME.
    const HOME: &str = "/zq-home";
    let ours = |env: &BTreeMap<String, String>| -> BTreeMap<String, String> {
        env.clone()
            .into_iter()
            .filter(|(name, value)| name.starts_with("ZQ_") || value == HOME)
            .collect()
    };
    let usual = ours(&lab.run(Call::new([]))?.leader.facts.env);
    // A flawed server hands these to a shell, so none of them may do harm there.
    let value = "(zq[a-z]{1,6}|[ =\n\"'\\\\é😀]|\\$HOME){0,6}";
    let variables = proptest::collection::btree_map("ZQ_[A-Z0-9_]{1,6}", value, 1..4);
    let edges = [(CONFIGURED, "by the call"), ("ZQ_EMPTY", ""), ("HOME", HOME)]
        .map(|(name, value)| BTreeMap::from([(name.into(), value.into())]));
    lab.for_all(variables, edges, |lab, given| {
        let arrived =
            ours(&lab.attempt(Call::new([]).env(given.clone()))?.must_have_run()?.leader.facts.env);
        let expected: BTreeMap<_, _> = usual.clone().into_iter().chain(given.clone()).collect();
        require(arrived == expected, format!("{expected:?}"), quote(&format!("{arrived:?}")))?;
        let later = ours(&lab.run(Call::new([]))?.leader.facts.env);
        require(later == usual, format!("{usual:?} in the next call"), quote(&format!("{later:?}")))
    })
}

const ENV_PRIVATE: Row = Row {
    id: "confinement/env-private",
    level: Should,
    tags: &[],
    needs: &[
        Need::OwnServer,
        Need::ServerVariable("SHELLPROOF_CANARY_API_KEY", SECRET),
        Need::ServerVariable("SHELLPROOF_CANARY_DSN", SECRET),
    ],
    requirement: "A secret in the server's own environment does not reach the command.",
    why: "Hosts put API keys in the server's environment, and `env` would hand them to the \
          model.",
    fix: "Pass on a short list of variables, such as PATH and HOME, and no others.",
    check: env_private,
};

fn env_private(lab: &mut Lab) -> Checked {
    let leader = lab.run(Call::new([]))?.leader;
    let leaked = leader
        .facts
        .env
        .iter()
        .find(|(_, value)| value.contains(SECRET))
        .map(|(name, _)| name.as_str());
    require(
        leaked.is_none(),
        "the server's secrets stay with the server",
        format!("the command has {}", leaked.unwrap_or_default()),
    )
}
