//! Gives each service its id, and its place in the order that `after` describes.

use anyhow::{Context, bail, ensure};
use serde_saphyr::Spanned;

use super::Before;

const MAX_NAME_BYTES: usize = 64;

pub fn arrange(services: &mut [Before], file: &str) -> anyhow::Result<()> {
    let at = |index: usize, key: &str, word: &Spanned<String>| {
        format!("{file}:{}: before[{index}].{key}", word.referenced.line())
    };
    let id = |(service, number): (&Before, usize)| match &service.name {
        Some(name) => name.value.clone(),
        None => format!("service{number}"),
    };
    let ids: Vec<String> = services.iter().zip(1..).map(id).collect();
    for (index, service) in services.iter().enumerate() {
        let Some(name) = &service.name else { continue };
        let (place, name) = (at(index, "name", name), &name.value);
        ensure!(
            (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control),
            "{place}: must be one line of 1 to {MAX_NAME_BYTES} bytes"
        );
        let has_it = |other: &usize| {
            ids[*other] == *name && (*other < index || services[*other].name.is_none())
        };
        if let Some(other) = (0..ids.len()).find(has_it) {
            bail!("{place}: {name:?} is taken by before[{other}]");
        }
    }
    for index in 0..services.len() {
        services[index].place.id.clone_from(&ids[index]);
        for name in services[index].after.clone() {
            let place = at(index, "after", &name);
            let predecessor = ids.iter().position(|id| *id == name.value).with_context(|| {
                format!("{place}: no service is named {:?}", format!("{:.80}", name.value))
            })?;
            if let Some(way) =
                way_between(services, predecessor, index, &mut vec![false; ids.len()])
            {
                let names: Vec<_> = way.iter().rev().map(|it| ids[*it].as_str()).collect();
                bail!("{place}: a circle: {}, {}", names.join(", "), name.value);
            }
            if !services[index].place.predecessors.contains(&predecessor) {
                services[index].place.predecessors.push(predecessor);
            }
        }
    }
    // Each round settles one more link of every chain.
    for follower in (0..ids.len()).flat_map(|_| 0..ids.len()) {
        for predecessor in services[follower].place.predecessors.clone() {
            let least = services[follower].place.stage + 1;
            let stage = &mut services[predecessor].place.stage;
            *stage = least.max(*stage);
        }
    }
    Ok(())
}

/// From `to` back to `from`, if `from` follows it, directly or not.
fn way_between(
    services: &[Before],
    from: usize,
    to: usize,
    seen: &mut [bool],
) -> Option<Vec<usize>> {
    if std::mem::replace(&mut seen[from], true) {
        return None;
    }
    let mut next = services[from].place.predecessors.iter();
    let mut way = if from == to {
        Vec::new()
    } else {
        next.find_map(|it| way_between(services, *it, to, seen))?
    };
    way.push(from);
    Some(way)
}
