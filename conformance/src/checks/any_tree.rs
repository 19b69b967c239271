//! `reaping/any-tree`: generates a process tree, predicts its survivors, and asks the witness.

use proptest::prelude::Just;
use proptest::prop_oneof;
use serde::{Deserialize, Serialize};

use super::prelude::*;
use crate::probe::LEADER;

pub const ROWS: &[Row] = &[ANY_TREE];

const ANY_TREE: Row = Row {
    id: "reaping/any-tree",
    level: Must,
    tags: &[Lengthy, Property],
    requirement: "For generated trees (depth, fan-out, orphaning, ignored signals, detaching; \
                  ended by exit or timeout), exactly the detached processes survive. Nodes keep \
                  their parent's group unless they detach; a child forked before its parent \
                  detached has not.",
    why: "Real trees combine orphans, ignored signals and daemons in ways that no list of \
          examples covers.",
    fix: "Kill every process whose session is the command's, and no other; look below detached \
          processes too.",
    check: any_tree,
};

fn any_tree(lab: &mut Lab) -> Checked {
    let can_time_out = lab.can_time_out();
    // Shrinks towards an exit, which is the quicker ending.
    let case = (vec(node(), 1..4), 0..5u8).prop_map(move |(children, ending)| Case {
        times_out: can_time_out && ending == 4,
        children,
    });
    let forked_then_left = Node {
        detaches: Detaches::AfterForking,
        children: vec![Node::default()],
        ..Node::default()
    };
    let edges = [false, can_time_out]
        .map(|times_out| Case { times_out, children: vec![forked_then_left.clone()] });
    let mut survivors = Vec::new();
    lab.for_all(case, edges, |lab, case| {
        let timeout = match case.times_out {
            true => Some(lab.short_timeout()?),
            false => lab.timeout(timing::long_timeout()).ok(),
        };
        let steps = forks(&case.children, "node").into_iter().chain([Hold]);
        let running = lab.start(Call::new(steps).timeout(timeout))?;
        match timeout.filter(|_| case.times_out) {
            Some(timeout) => lab.expire(&running, timeout)?,
            None => lab.release(&running)?,
        };
        let predicted = predict_survivors(&case.children, "node", false);
        let tree =
            lab.tree(&running).into_iter().filter(|seen| seen.name != LEADER || case.times_out);
        let (living, doomed): (Vec<_>, Vec<_>) =
            tree.partition(|seen| predicted.contains(&seen.name));
        if !doomed.is_empty() {
            lab.gone(&doomed, "the reply")?;
        }
        if !living.is_empty() {
            lab.alive_after(timing::glance(), &living, "the reply, having detached")?;
        }
        // With a timeout that is set at launch, the next case may end this server.
        if lab.tool.arguments.timeout.is_some() || !can_time_out {
            survivors.extend(living);
        }
        Ok(())
    })?;
    // Once for all cases, to catch a kill that comes late.
    if survivors.is_empty() {
        Ok(())
    } else {
        lab.survive(&survivors, "later calls, having detached")
    }
}

#[derive(Debug, Deserialize, Serialize)]
struct Case {
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    times_out: bool,
    children: Vec<Node>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
struct Node {
    /// Its parent exits at once.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    orphaned: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    ignores_term: bool,
    #[serde(skip_serializing_if = "Detaches::is_never")]
    detaches: Detaches,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    children: Vec<Node>,
}

/// When a node calls `setsid`, if at all.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Detaches {
    #[default]
    Never,
    BeforeForking,
    AfterForking,
}

impl Detaches {
    fn is_never(&self) -> bool {
        *self == Self::Never
    }
}

fn node() -> impl Strategy<Value = Node> {
    let leaf = || {
        let detaches = prop_oneof![4 => Just(Detaches::Never), 1 => Just(Detaches::BeforeForking), 1 => Just(Detaches::AfterForking)];
        (proptest::bool::weighted(0.3), proptest::bool::weighted(0.2), detaches).prop_map(
            |(orphaned, ignores_term, detaches)| Node {
                orphaned,
                ignores_term,
                detaches,
                children: Vec::new(),
            },
        )
    };
    leaf().prop_recursive(3, 8, 3, move |child| {
        (vec(child, 0..4), leaf()).prop_map(|(children, node)| Node { children, ..node })
    })
}

/// Names follow the path from the leader: `node.1.2` is its first child's second child.
fn named<'a>(nodes: &'a [Node], parent: &'a str) -> impl Iterator<Item = (String, &'a Node)> {
    (1..).zip(nodes).map(move |(number, node)| (format!("{parent}.{number}"), node))
}

/// The model: a node survives if it left the session, or was born outside it.
fn predict_survivors(nodes: &[Node], parent: &str, born_outside: bool) -> Vec<String> {
    let subtree = |(name, node): (String, &Node)| {
        let mut survivors = predict_survivors(
            &node.children,
            &name,
            born_outside || node.detaches == Detaches::BeforeForking,
        );
        survivors.extend((born_outside || node.detaches != Detaches::Never).then_some(name));
        survivors
    };
    named(nodes, parent).flat_map(subtree).collect()
}

fn forks(nodes: &[Node], parent: &str) -> Vec<Step> {
    let fork = |(name, node): (String, &Node)| {
        let mut steps = vec![Silence];
        steps.extend((node.detaches == Detaches::BeforeForking).then_some(Setsid));
        steps.extend(forks(&node.children, &name));
        steps.extend((node.detaches == Detaches::AfterForking).then_some(Setsid));
        // After forking, since children would inherit it.
        steps.extend(node.ignores_term.then_some(Ignore(libc::SIGTERM)));
        steps.push(Hold);
        if node.orphaned { Orphan(name, steps) } else { Fork(name, steps) }
    };
    named(nodes, parent).map(fork).collect()
}
