//! What a later release may have stored beside this one's fields and variants.

use std::fs;
use std::path::PathBuf;

use folkmoot_testkit::{Answer, FakeServer};
use serde_json::{Value, json};

use super::{RUN, solo, with_team};
use crate::runs::{PIPELINE, echo};
use crate::support::Sandbox;

#[test]
fn unknown_parts_errors_and_operations_are_no_damage() {
    let server = FakeServer::start(|request| match request.index {
        0 => Answer::status(503).header("retry-after", "0"),
        1 => Answer::call("shared_set", json!({"key": "day", "value": "Friday"})),
        _ => Answer::text("Done."),
    });
    let sandbox = with_team(&server, &solo("tools = ['shared_set']"));
    let report = sandbox.json(RUN, 0);
    let (mut later, trace) = (String::new(), sandbox.read("run.jsonl"));
    for mut record in trace.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        match record["type"].as_str() {
            Some("model_replied") => {
                record["message"]["parts"]
                    .as_array_mut()
                    .unwrap()
                    .push(json!({"hologram": {"id": 1}}));
                record["finish"] = "paused".into();
            }
            Some("attempt_failed") => {
                record["error"] = json!({"kind": "eclipse", "message": "Dark."})
            }
            Some("shared_requested") => record["op"] = "merge".into(),
            Some("shared_finished") => record["outcome"] = json!({"merged": 2}),
            _ => {}
        }
        later += &format!("{record}\n");
    }
    assert!(["hologram", "eclipse", "merged"].iter().all(|word| later.contains(word)));
    sandbox.write("run.jsonl", later).run(&["trace", "show", "run.jsonl"]).exits(0).prints("Done.");
    let replayed = sandbox.json(&["replay", "run.jsonl"], 0);
    assert_eq!([&replayed["output"], &replayed["usage"]], [&report["output"], &report["usage"]]);
}

#[test]
fn a_trace_names_its_release_and_leaves_out_the_keys_that_a_team_did_not_set() {
    let sandbox = with_team(&echo(), PIPELINE);
    sandbox.run(&[RUN, &["--mock"]].concat()).exits(0);
    let started: Value =
        serde_json::from_str(sandbox.read("run.jsonl").lines().nth(1).unwrap()).unwrap();
    assert_eq!(started["release"], env!("CARGO_PKG_VERSION"));
    let agent = json!({"name": "first", "system": "first", "max_output_tokens": 500});
    assert_eq!(started["input"]["team_run"]["team"]["agents"][0], agent);
}

/// The file of the one row of the hub's `folder`.
fn row_in(sandbox: &Sandbox, folder: &str) -> PathBuf {
    let entries = |folder: PathBuf| fs::read_dir(folder).unwrap().map(|it| it.unwrap().path());
    let files = entries(sandbox.path("home/hub/rows").join(folder))
        .filter(|it| it.is_dir())
        .flat_map(entries);
    files.filter(|file| file.extension().is_some_and(|it| it == "json")).max().unwrap()
}

#[test]
fn a_row_that_is_rewritten_keeps_the_fields_that_this_release_does_not_know() {
    let sandbox = Sandbox::new();
    sandbox.run(&["budget", "set", "month", "--max-calls", "1"]).exits(0);
    let row = row_in(&sandbox, "budgets");
    fs::write(&row, sandbox.read(&row).replacen("\"spent\"", "\"period\":\"May\",\"spent\"", 1))
        .unwrap();
    sandbox.run(&["budget", "set", "month", "--max-calls", "777"]).exits(0);
    let rewritten = sandbox.read(row_in(&sandbox, "budgets"));
    assert!(rewritten.contains("777") && rewritten.contains("\"period\":\"May\""), "{rewritten}");
}
