//! A command gets the variables that it should, and no others.

use std::collections::BTreeMap;

use super::attributes;
use crate::base::os::Process;
use crate::checks::prelude::*;

const CONFIGURED: &str = "ZQ_CONFIGURED";
const SECRET: &str = "zq-private";

pub const ROWS: &[Row] = &[ENV_GIVEN, ENV_PRIVATE, INHERITS_BASICS];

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

const INHERITS_BASICS: Row = Row {
    id: "confinement/inherits-basics",
    level: Should,
    tags: &[Since(2)],
    needs: &[Need::OwnServer],
    requirement: "The command has a PATH, and what the user's own shell would pass on: the \
                  server's HOME, umask, priority and limits.",
    why: "git loses its config without HOME, and a build fails under a lower limit, only in the agent.",
    fix: "Start from PATH and HOME, add the call's variables, and leave the rest of the process alone.",
    check: inherits_basics,
};

fn inherits_basics(lab: &mut Lab) -> Checked {
    let server = match lab.find_server_process() {
        Err(Stop::Skip(..)) => None,
        found => Some(found?),
    };
    let mut calls = vec![(Call::new([Hold]), "")];
    if lab.tool().arguments.env.is_some() {
        let call = Call::new([Hold]).env([("ZQ_GIVEN".into(), "1".into())]);
        calls.push((call, " beside a variable of the call's"));
    }
    for (call, when) in calls {
        let running = lab.start(call)?;
        let env = &running.leader.facts.env;
        let has_path = env.get("PATH").is_some_and(|path| !path.is_empty());
        require(has_path, format!("a PATH{when}"), "none")?;
        match server.as_ref().zip(running.leader.pid.and_then(Process::find)) {
            Some((server, command)) if command.is_beside(server) => {
                if let Some(home) = server.variable("HOME") {
                    let observed = env.get("HOME").map_or("none".into(), |other| quote(other));
                    require(
                        env.get("HOME") == Some(&home),
                        format!("the server's HOME{when}"),
                        observed,
                    )?;
                }
                attributes::are_inherited(&command, server, &lab.target().command[0])?;
            }
            _ if !IS_POSIX => lab.note("the rest needs POSIX, so only PATH was judged"),
            _ => lab.note("commands run elsewhere, or as another user, so only PATH was judged"),
        }
        running.let_end()?;
    }
    Ok(())
}
