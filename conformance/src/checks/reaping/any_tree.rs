//! `reaping/any-tree`: generates a process tree, predicts its survivors, and asks the witness.

use proptest::prelude::Just;
use proptest::prop_oneof;
use serde::{Deserialize, Serialize};

use crate::checks::detach::kills_detached;
use crate::checks::prelude::*;

pub const ROWS: &[Row] = &[ANY_TREE];

const ANY_TREE: Row = Row {
    id: "reaping/any-tree",
    level: Must,
    tags: &[Lengthy, Parts(26), Property],
    needs: &[Need::ClearingUp],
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
    let can_time_out = lab.timeout_control() != Control::Nowhere;
    let can_detach = lab.tool().handle.iter().all(|handle| !handle.holds_detached)
        && (IS_POSIX || kills_detached(lab));
    // Shrinks towards an exit, which is the quicker ending.
    let case = (vec(node(can_detach), 1..4), 0..5u8).prop_map(move |(children, ending)| TreeCase {
        times_out: can_time_out && ending == 4,
        children,
    });
    let forked_then_left = Node {
        detaches: Detaches::AfterForking,
        children: vec![Node::default()],
        ..Node::default()
    };
    let edges = [false, can_time_out]
        .map(|times_out| TreeCase { times_out, children: vec![forked_then_left.clone()] });
    let edges = edges.into_iter().filter(|_| can_detach);
    let mut survivors = Tree::default();
    lab.for_all(case, edges, |lab, case| {
        let timeout = if case.times_out {
            Some(lab.switch_timeout(timing::short_timeout())?)
        } else {
            lab.switch_timeout(timing::long_timeout()).ok()
        };
        let steps = forks(&case.children, "node").into_iter().chain([Hold]);
        let running = lab.start(Call::new(steps).timeout(timeout))?;
        if case.times_out {
            running.expire()?;
        } else {
            running.release()?;
        }
        let mut predicted = predict_survivors(&case.children, "node", false);
        predicted.retain(|_| !kills_detached(lab));
        let tree =
            running.tree().into_iter().filter(|probe| probe.name != LEADER || case.times_out);
        let (living, doomed): (Tree, Tree) =
            tree.partition(|probe| predicted.contains(&probe.name));
        if !doomed.is_empty() {
            doomed.gone("the reply")?;
        }
        if !living.is_empty() {
            living.alive_after(timing::short_pause(), "the reply, having detached")?;
        }
        // With a timeout that is set at launch, the next case may end this server.
        if lab.timeout_control() != Control::AtLaunch {
            survivors.extend(living);
        }
        Ok(())
    })?;
    // Once for all cases, to catch a kill that comes late.
    if survivors.is_empty() { Ok(()) } else { survivors.survives("later calls, having detached") }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct TreeCase {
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

fn node(can_detach: bool) -> impl Strategy<Value = Node> {
    let leaf = move || {
        let detaches = prop_oneof![
            4 => Just(Detaches::Never),
            1 => Just(Detaches::BeforeForking),
            1 => Just(Detaches::AfterForking),
        ];
        (proptest::bool::weighted(0.3), proptest::bool::weighted(0.2), detaches).prop_map(
            move |(orphaned, ignores_term, detaches)| Node {
                orphaned,
                ignores_term,
                detaches: if can_detach { detaches } else { Detaches::Never },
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
        let mut steps = vec![LeaveStdio];
        steps.extend((node.detaches == Detaches::BeforeForking).then_some(Setsid));
        steps.extend(forks(&node.children, &name));
        steps.extend((node.detaches == Detaches::AfterForking).then_some(Setsid));
        // After forking, since children would inherit it.
        steps.extend(node.ignores_term.then_some(Ignore(SIGTERM)));
        steps.push(Hold);
        if node.orphaned { Orphan(name, steps) } else { Fork(name, steps) }
    };
    named(nodes, parent).map(fork).collect()
}
