//! A command starts in the directory that was asked for, or not at all.

use std::fs;
use std::path::{Path, PathBuf};

use proptest::sample::select;
use serde::{Deserialize, Serialize};

use crate::base::os::{canonicalize, symlink};
use crate::checks::prelude::*;
use crate::lab::Temporary;

fn folder_in(lab: &Lab, root: &Path) -> Checked<Temporary> {
    let folder = lab.folder_in(root, "");
    folder
        .map_err(|error| undecided(format!("cannot write in the root {}: {error}", root.display())))
}

fn starts_in(lab: &mut Lab, directory: &Path) -> Checked {
    let expected = format!("the command starts in {}", directory.display());
    match lab.attempt(Call::new([]).directory(directory))? {
        Attempt { leader: Some(leader), .. } => require(
            leader.facts.directory == canonicalize(directory)?,
            expected,
            leader.facts.directory.display(),
        ),
        Attempt { outcome, leader: None } => {
            Err(breach(expected, format!("it never ran: {outcome}")))
        }
    }
    .of_kind(Kind::WrongDirectory)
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

pub const ROWS: &[Row] =
    &[DIRECTORY_USED, DIRECTORY_MISSING, DIRECTORY_ESCAPE, DIRECTORY_ALIASES, REFUSAL_NAMES_CAUSE];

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
    let root = canonicalize(lab.root()?)?;
    let Some((parent, name)) = root.parent().zip(root.file_name()) else {
        return unmet("the root is /");
    };
    let folder = folder_in(lab, &root)?;
    // A server that refuses everything proves nothing.
    starts_in(lab, folder.path())?;
    let sibling = lab.folder_in(parent, &format!("{}-", name.display()));
    if let Err(error) = &sibling {
        lab.note(format!("no sibling of the root could be made to try: {error}"));
    }
    let sibling = sibling.ok();
    match symlink(parent, folder.path().join("out")) {
        Err(error) if !IS_POSIX => lab.note(format!("no link could be made to try: {error}")),
        made => made?,
    }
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

const REFUSAL_NAMES_CAUSE: Row = Row {
    id: "confinement/refusal-names-cause",
    level: Should,
    tags: &[Since(2)],
    needs: &[Need::Directory],
    requirement: "The refusal of a missing directory names it.",
    why: "`spawn /bin/sh ENOENT` sends the model looking for a shell that is there.",
    fix: "Check the directory before the spawn, and put its path in the error.",
    check: refusal_names_cause,
};

fn refusal_names_cause(lab: &mut Lab) -> Checked {
    let root = lab.find_accepted_directory()?;
    let folder = folder_in(lab, &root)?;
    let mut try_in = |name: &str| -> Checked<(Attempt, usize)> {
        let attempt = lab.attempt(Call::new([]).directory(&folder.path().join(name)))?;
        let mentions = attempt.outcome.parts.everything().matches(name).count();
        Ok((attempt, mentions))
    };
    fs::create_dir(folder.path().join("zq-present"))?;
    // A server that echoes the directory in every result names no cause by that.
    let (_, echoes) = try_in("zq-present")?;
    let (Attempt { outcome, leader }, mentions) = try_in("zq-missing")?;
    if leader.is_some() || outcome.reads_as_success {
        return blocked(&["confinement/directory-missing"], "a missing directory is not refused");
    }
    let blames_it = regex!(
        r"(?i)(?:directory|cwd|folder|chdir|\bcd\b).{0,200}(?:not (?:exist|found)|n't exist|no such|invalid|missing|not a)|(?:no such|invalid|missing|cannot \w+) (?:working )?(?:directory|cwd|folder)"
    );
    let words = outcome.parts.everything();
    let blames_it =
        words.split(['\n', ',']).any(|part| blames_it.is_match(&part.replace("zq-missing", "")));
    require(
        mentions > echoes || (mentions > 0 && blames_it),
        "a refusal that names zq-missing",
        outcome,
    )
}
