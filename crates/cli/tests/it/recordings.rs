//! `trace`, `replay`, `resume` and `fork`.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use folkmoot_testkit::{Answer, FakeServer};
use serde_json::{Value, json};

use crate::runs::{PIPELINE, echo};
use crate::support::{Sandbox, checkout, wait_until};

fn recorded(server: &FakeServer) -> (Sandbox, Value) {
    let sandbox = Sandbox::on(server);
    let report = sandbox.write("team.toml", PIPELINE).json(&["run", "team.toml", "Go"], 0);
    (sandbox, report)
}

#[test]
fn a_trace_alone_replays_on_another_machine() {
    let (sandbox, mut report) = recorded(&echo());
    let elsewhere = Sandbox::new();
    elsewhere.write("run.jsonl", sandbox.read(report["trace"].take().as_str().unwrap()));
    let mut replayed = elsewhere.json(&["replay", "run.jsonl"], 0);
    replayed["trace"].take();
    assert_eq!(replayed, report);
}

#[test]
fn a_changed_team_diverges_with_the_agent_the_turn_and_a_diff() {
    let (sandbox, _) = recorded(&echo());
    sandbox.run(&["replay", "last", "--team", "team.toml"]).exits(0);
    for (changed, expected) in [
        (PIPELINE.replace("system = 'second'", "system = 'terse'"), "-second\n+terse"),
        (format!("{PIPELINE}model = 'lab/other'"), "+[model] lab/other"),
        (PIPELINE.split("[[agents]]").take(2).collect::<Vec<_>>().join("[[agents]]"), "no longer"),
    ] {
        sandbox.write("new.toml", changed);
        let ran = sandbox.run(&["replay", "last", "--team", "new.toml"]).exits(1);
        assert!(!ran.stderr.contains("[context_char_budget]"), "it is not set: {}", ran.stderr);
        ran.says("agent `second`, turn 1").says(expected);
    }
    sandbox.write("new.toml", format!("pass_full_context = true\n{PIPELINE}"));
    let ran = sandbox.run(&["replay", "last", "--team", "new.toml"]);
    ran.exits(1).says("+[context_char_budget]\n+100000");
}

#[test]
fn an_exhausted_debate_goes_on_under_a_higher_cap_without_its_file() {
    let server = FakeServer::start(|request| {
        Answer::text(format!("{} {}", request.system, request.transcript.len()))
    });
    let sandbox = Sandbox::on(&server);
    sandbox.write("team.toml", fs::read(checkout("examples/debate.toml")).unwrap());
    let unbroken = sandbox.json(&["run", "team.toml", "Ship?"], 0);
    let earlier = server.bill();
    let stopped = sandbox.json(&["run", "team.toml", "Ship?", "--max-tokens", "5300"], 3);
    fs::remove_file(sandbox.path("team.toml")).unwrap();
    assert_eq!(sandbox.json(&["replay", "last"], 3), stopped);
    assert_eq!(sandbox.json(&["resume", "last"], 3), stopped);

    let resumed = sandbox.json(&["resume", "last", "--max-tokens", "50000"], 0);
    assert_eq!([&resumed["steps"], &resumed["run_id"]], [&unbroken["steps"], &stopped["run_id"]]);
    assert_eq!(
        resumed["usage"]["total_tokens"],
        server.bill().total_tokens() - earlier.total_tokens()
    );
    // Five calls again, and the verdict on the unfinished debate.
    assert_eq!(server.bill().calls - earlier.calls, 6);
    assert_eq!(
        [sandbox.json(&["replay", "last"], 0), sandbox.json(&["resume", "last"], 0)],
        [resumed.clone(), resumed]
    );
}

#[test]
fn after_an_outage_one_resume_goes_on_and_a_second_is_refused() {
    let (is_down, gate) = (Arc::new(AtomicBool::new(true)), Arc::new(tokio::sync::Notify::new()));
    let (down, opened) = (Arc::clone(&is_down), Arc::clone(&gate));
    let server = FakeServer::start(move |request| match request.system.as_str() {
        "first" => Answer::text("one"),
        _ if down.load(Ordering::Relaxed) => Answer::status(503),
        _ => Answer::text("two").after(Arc::clone(&opened).notified_owned()),
    });
    let sandbox = Sandbox::on(&server);
    sandbox
        .write("team.toml", format!("{PIPELINE}retries = 1"))
        .run(&["run", "team.toml", "Go"])
        .exits(1)
        .prints("one");
    is_down.store(false, Ordering::Relaxed);

    let first = sandbox.command(&["resume", "last"]).spawn().unwrap();
    wait_until(|| server.requests().len() == 4);
    sandbox.run(&["resume", "last"]).exits(2).says("in use");
    assert_eq!(sandbox.json(&["trace", "list"], 0)[0]["status"], "running");
    gate.notify_one();
    assert_eq!(
        (first.wait_with_output().unwrap().stdout, server.requests().len()),
        (b"two\n".to_vec(), 4)
    );
}

#[test]
fn a_fork_keeps_the_earlier_steps_and_names_its_parent() {
    let server = echo();
    let (sandbox, parent) = recorded(&server);
    let id = parent["run_id"].as_str().unwrap();
    let fork = sandbox.json(&["fork", &id[..6], "--at", "2", "--model", "lab/other"], 0);
    assert_eq!(
        (&fork["steps"], &fork["usage"]["calls"], server.requests()[2].model.as_str()),
        (&parent["steps"], &json!(1), "other")
    );
    assert_eq!(sandbox.json(&["trace", "list"], 0)[0]["parent"], json!({"run_id": id, "step": 2}));

    sandbox.write("new.toml", PIPELINE.replace("system = '", "system = 'new "));
    let fork = sandbox.json(&["fork", id, "--at", "2", "--team", "new.toml"], 0);
    assert_eq!([&fork["steps"][0]["output"], &fork["output"]], ["first done", "new second done"]);
    assert_eq!(sandbox.json(&["replay", "last"], 0), fork);
    sandbox
        .run(&["trace", "diff", id, "last"])
        .exits(0)
        .prints("-assistant: second done\n+assistant: new second done");
    assert_eq!(sandbox.json(&["trace", "diff", id, id], 0)["same"], true);
    sandbox.run(&["fork", id, "--at", "9"]).exits(2).says("1 to 3");
    sandbox
        .run(&["fork", id, "--at", "1", "--trace", parent["trace"].as_str().unwrap()])
        .exits(2)
        .says("the recording itself");
}

#[test]
fn a_run_is_inspected_by_agent_and_turn() {
    let server = echo();
    let (sandbox, report) = recorded(&server);
    let pool = sandbox.json(&["trace", "pool-replay", "last"], 0);
    assert_eq!(
        [&pool["usage"], &pool["agents"][1]["name"], &pool["agents"][1]["turns"]],
        [&report["usage"], &json!("second"), &json!(1)]
    );
    let events = sandbox.json(&["trace", "show", "last", "--agent", "second"], 0);
    assert!(
        events.as_array().unwrap().iter().map(|event| &event["agent"]).eq(["second"; 6].iter())
    );

    let prompt = &sandbox.json(&["trace", "replay", "last", "--agent", "second", "--turn", "1"], 0)
        ["prompts"][0];
    assert_eq!(prompt["messages"][0]["parts"][0]["text"], server.requests()[1].last_user_text);
    sandbox
        .run(&["trace", "replay", "last", "--agent", "second", "--turn", "2"])
        .exits(2)
        .says("1 to 1");
    sandbox
        .run(&["trace", "show", "last", "--agent", "secnd"])
        .exits(2)
        .says("did you mean `second`?");
    sandbox.run(&["trace", "show", "ffffffffffff0"]).exits(2).says("trace list");

    let path = report["trace"].as_str().unwrap();
    sandbox.write(path, sandbox.read(path).replacen("turn_started", "turn_started\"", 1));
    sandbox.run(&["trace", "show", "last"]).exits(2).says("line 5 is damaged");
    sandbox.run(&["resume", "last"]).exits(2).says("line 5 is damaged");
}

/// These files are what users have on their disks. Never record them again.
#[test]
fn a_trace_of_the_first_format_is_shown_replayed_and_resumed() {
    let folder = format!("{}/tests/traces", env!("CARGO_MANIFEST_DIR"));
    for file in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let (sandbox, text) = (Sandbox::new(), fs::read_to_string(&file).unwrap());
        sandbox.write("run.jsonl", &text);
        let name = file.file_stem().unwrap().to_str().unwrap();
        insta::assert_snapshot!(name, sandbox.run(&["trace", "show", "run.jsonl"]).exits(0).stdout);
        let last: Value = serde_json::from_str(text.lines().last().unwrap()).unwrap();
        assert_eq!(sandbox.json(&["replay", "run.jsonl"], 0)["output"], last["output"]);

        sandbox.write("run.jsonl", &text[..text.rfind("model_replied").unwrap()]);
        sandbox.run(&["resume", "run.jsonl", "--mock"]).exits(0).prints("Mock answer");
    }
}
