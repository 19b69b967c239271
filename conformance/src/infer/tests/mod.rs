//! Replays `fixtures/transcripts`, whose README explains them.

mod replies;

use serde_json::{Map, Value, json};

use super::ids::{self, Making};
use super::locate::Replies;
use super::search::Goal;
use super::toolbox::Toolbox;
use super::{choose, fields, hazard};
use crate::adapter::Parts;
use crate::mcp::Answer;

fn transcripts() -> impl Iterator<Item = (String, Value)> {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/transcripts"));
    let paths = folder.unwrap().map(|entry| entry.unwrap().path().display().to_string());
    paths.filter(|path| path.ends_with(".yaml")).map(|path| {
        let facts = shellproof_common::yaml::parse(&std::fs::read_to_string(&path).unwrap(), &path);
        (path, facts.unwrap())
    })
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn is_hazardous(tools: &[Value]) -> bool {
    hazard::require_none("a", tools, &tools[0], &Map::new()).is_err()
}

#[track_caller]
fn assert_has(found: impl serde::Serialize, expected: &Value, path: &str) {
    for (key, value) in expected.as_object().into_iter().flatten() {
        assert_eq!(json!(found)[key], *value, "{path}: {key}");
    }
}

#[test]
fn published_servers_are_understood() {
    for (path, facts) in transcripts().filter(|(_, facts)| facts["tools"].is_array()) {
        let toolbox = Toolbox::of(list(&facts["tools"]));
        assert_eq!(is_hazardous(list(&facts["tools"])), facts["hazard"] == true, "{path}");
        if facts["hazard"] == true {
            continue;
        }
        let runners = choose::runners(&toolbox);
        let named =
            |name: &Value| runners.iter().find(|it| it.1.listed["name"] == *name).expect(&path).1;
        assert_eq!(runners[0].1.listed["name"], facts["runners"][0], "{path}");
        assert_has(fields::at_a_guess(runners[0].1.listed), &facts["arguments"], &path);

        let runner = named(list(&facts["runners"]).last().unwrap());
        for goal in [Goal::Open, Goal::Read, Goal::Status, Goal::Input, Goal::Stop, Goal::Close] {
            let Some(tool) = facts["calls"].get(format!("{goal:?}").to_lowercase()) else {
                continue;
            };
            let akin = toolbox.ranked(goal, runner).into_iter().filter(|it| it.is_akin_to(runner));
            assert!(akin.take(3).any(|it| it.listed["name"] == *tool), "{path}: {goal:?}");
        }
        let reply = |result: &Value| Parts::of(Answer::Result(result.clone()));
        if let [success, first, second] = list(&facts["ends"]) {
            let (success, failures) = (reply(success), [first, second].map(reply));
            assert_has(
                Replies { success, failures, ..Replies::default() }.result_map(),
                &facts["result"],
                &path,
            );
        }
        if let [first, second] = list(&facts["starts"]) {
            let twins =
                [first, second].map(|it| Making { reply: reply(it), said_before: String::new() });
            let owned = ids::owned(twins.each_ref(), runner, &[]);
            assert!(owned.iter().any(|id| json!(id.source) == facts["id"]), "{path}");
        }
    }
}

#[test]
fn a_tool_is_called_only_if_it_says_that_it_runs_commands_here() {
    let (_, cases) = transcripts().find(|(path, _)| path.ends_with("made-up.yaml")).unwrap();
    for kind in ["runners", "left_alone", "hazards"] {
        for case in list(&cases[kind]) {
            let argument = case["argument"].as_str().unwrap_or("command");
            let mut tool = case.clone();
            tool["inputSchema"] = json!({"properties": case["others"], "required": [argument]});
            tool["inputSchema"]["properties"][argument] = json!({"type": "string"});
            let tools = [tool];
            let is_a_runner = !choose::runners(&Toolbox::of(&tools)).is_empty();
            let found = if is_hazardous(&tools) {
                "hazards"
            } else if is_a_runner {
                "runners"
            } else {
                "left_alone"
            };
            assert_eq!(found, kind, "{case}");
        }
    }
}
