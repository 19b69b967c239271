//! The code keeps the shape that ARCHITECTURE.md describes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::repository;

/// Each crate's modules, lowest first. A module may import only those of earlier entries.
const LAYERS: [(&str, &[&str]); 3] = [
    (
        "conformance",
        &[
            "base",
            "contract mcp",
            "adapter report",
            "server witness",
            "driver",
            "lab",
            "checks infer",
            "measure run",
            "cli",
            "main",
        ],
    ),
    (
        "reference/server",
        &["process", "job", "before settings tools", "mcp sandbox", "lib", "main"],
    ),
    (
        "reference/gateway",
        &[
            "failure server_id",
            "token tools",
            "environment",
            "config",
            "fleet",
            "audit",
            "service",
            "http",
            "main",
        ],
    ),
];

/// Every source file of a crate, with the path of its module.
fn sources(package: &str) -> Vec<(PathBuf, Vec<String>)> {
    let root = repository().join(package).join("src");
    let mut files = Vec::new();
    let mut folders = vec![root.clone()];
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|it| it == "rs") {
                let name = path.strip_prefix(&root).unwrap().with_extension("");
                let parts = name.iter().map(|part| part.to_str().unwrap().to_owned());
                files.push((path, parts.filter(|part| part != "mod").collect()));
            }
        }
    }
    files
}

/// Without its tests.
fn code_of(file: &Path) -> String {
    fs::read_to_string(file).unwrap().split("#[cfg(test)]").next().unwrap().into()
}

/// The crate's other top-level modules that a file names, outside its tests.
fn imports(file: &Path, module: &[String]) -> BTreeSet<String> {
    let code = &code_of(file);
    assert!(!code.contains("crate::{"), "{file:?}: give each layer a `use` of its own");
    let to_the_root = format!(r"(?:\bcrate::|(?:super::){{{}}})(\w+)", module.len());
    let pattern = Regex::new(&to_the_root).unwrap();
    let named = pattern.captures_iter(code).map(|found| found[1].to_owned());
    named.filter(|name| *name != module[0]).collect()
}

#[test]
fn imports_point_only_downwards() {
    for (package, layers) in LAYERS {
        let names = |(height, names): (usize, &&'static str)| {
            names.split(' ').map(move |name| (name, height))
        };
        let heights: BTreeMap<&str, usize> = layers.iter().enumerate().flat_map(names).collect();
        for (file, module) in sources(package) {
            let own = heights.get(&*module[0]).unwrap_or_else(|| panic!("{file:?} has no layer"));
            for import in imports(&file, &module) {
                let is_below = heights.get(&*import).is_some_and(|height| height < own);
                assert!(is_below, "{file:?} imports {import}, which is not below it");
            }
        }
    }
}

/// Within a folder too, no file imports one that imports it, directly or not.
#[test]
fn imports_form_no_circle() {
    let sibling = Regex::new(r"use super::(?:\{([^}]*)\}|(\w+))").unwrap();
    for (package, _) in LAYERS {
        let mut imports = BTreeMap::new();
        for (file, module) in sources(package) {
            let code = code_of(&file);
            let lists = sibling.captures_iter(&code).filter_map(|it| it.get(1).or(it.get(2)));
            let names = lists.flat_map(|list| list.as_str().split(',').map(str::trim));
            let beside = |name: &str| [&module[..module.len() - 1], &[name.to_owned()]].concat();
            imports.insert(module.clone(), Vec::from_iter(names.map(beside)));
        }
        // What imports nothing that is left is in no circle.
        while let Some(leaf) = imports
            .keys()
            .find(|module| imports[*module].iter().all(|import| !imports.contains_key(import)))
        {
            imports.remove(&leaf.clone());
        }
        assert!(imports.is_empty(), "{package}: {:?}", imports.keys());
    }
}

#[test]
fn only_the_os_modules_name_a_platform() {
    let platform = Regex::new(
        r#"\b(nix|libc|procfs_core)::|::(unix|windows|fd)\b|target_os|cfg!?\((not\()?(unix|windows)|"/(proc|dev)/"#,
    )
    .unwrap();
    for package in [
        "conformance",
        "conformance/probe",
        "conformance/stopwatch",
        "reference/config",
        "reference/server",
        "reference/transport",
    ] {
        for (file, module) in sources(package) {
            let named = platform.find(&code_of(&file)).map(|it| it.as_str().to_owned());
            let is_allowed = module.iter().any(|it| it == "os" || it == "tests");
            assert!(is_allowed || named.is_none(), "{file:?} has {named:?}");
        }
    }
}

#[test]
fn checks_reach_a_server_only_through_the_lab() {
    for (file, module) in sources("conformance").iter().filter(|(_, it)| it[0] == "checks") {
        let is_about_the_wire = module.get(1).is_some_and(|it| it == "protocol" || it == "http");
        for import in imports(file, module) {
            let is_allowed = ["lab", "contract", "base"].contains(&&*import)
                || (import == "mcp" && is_about_the_wire);
            assert!(is_allowed, "{file:?} imports {import}");
        }
    }
}

#[test]
fn the_harness_uses_none_of_the_code_that_it_judges() {
    let borrowed = Regex::new(r"shellproof_common::\{?([\w, ]+)").unwrap();
    for (file, module) in sources("conformance") {
        let text = fs::read_to_string(&file).unwrap();
        assert!(module == ["main"] || !text.contains("shellproof_server::"), "{file:?}");
        for names in borrowed.captures_iter(&text) {
            let is_plumbing = |name| ["file", "yaml", "startup"].contains(&name);
            assert!(names[1].split(", ").all(is_plumbing), "{file:?} uses {}", &names[0]);
        }
    }
}

#[test]
fn the_harness_has_few_entries() {
    assert!(fs::read_dir(repository().join("conformance/src")).unwrap().count() <= 17);
}

#[test]
fn the_route_through_the_reference_takes_an_hour() {
    let page = fs::read_to_string(repository().join("ARCHITECTURE.md")).unwrap();
    let stop = Regex::new(r"(?m)^\d+\. \[[^]]+\]\((reference/server/[^)]+)\)").unwrap();
    let length = |found: regex::Captures| {
        fs::read_to_string(repository().join(&found[1])).unwrap().lines().count()
    };
    let lines: usize = stop.captures_iter(&page).map(length).sum();
    assert!((1000..=1400).contains(&lines), "the route has {lines} lines");
}
