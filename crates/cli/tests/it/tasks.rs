//! `folkmoot task`, `worker`, `budget` and `agents`, with one worker at a time.

use folkmoot_testkit::{Answer, FakeServer};
use serde_json::json;

use crate::support::{Sandbox, obedient, wait_until};

fn with_profile(server: &FakeServer, flags: &[&str]) -> Sandbox {
    let sandbox = Sandbox::on(server);
    sandbox.run(&[&["profile", "create", "b", "--model", "lab/m"], flags].concat()).exits(0);
    sandbox
}

pub(crate) fn delegate(sandbox: &Sandbox, description: &str, flags: &[&str]) -> String {
    let ran = sandbox
        .run(&[&["task", "delegate", "--from", "a", "--to", "b", description], flags].concat());
    ran.exits(0).stdout.trim().to_owned()
}

#[test]
fn a_task_stays_assigned_until_a_worker_starts_and_urgent_ones_go_first() {
    let server =
        FakeServer::start(|request| Answer::text(format!("did {}", request.last_user_text)));
    let sandbox = with_profile(&server, &[]);
    let (first, _) =
        (delegate(&sandbox, "first", &[]), delegate(&sandbox, "second", &["--priority", "URGENT"]));
    let waited = sandbox.json(&["task", "wait", &first, "--timeout", "0.1"], 1);
    assert_eq!((&waited["status"], &waited["output"]), (&json!("assigned"), &json!(null)));

    assert_eq!(
        sandbox.json(&["worker", "b", "--once", "--trace", "latest.jsonl"], 0)["completed"],
        2
    );
    sandbox.run(&["replay", "latest.jsonl"]).exits(0).prints("did first");
    assert_eq!(server.requests()[0].last_user_text, "second");
    assert_eq!(sandbox.run(&["task", "wait", &first[..6]]).exits(0).stdout, "did first\n");
    sandbox.run(&["task", "list", "--status", "completed"]).exits(0).prints(&first);

    let run = sandbox.json(&["task", "show", &first], 0)["run_id"].as_str().unwrap().to_owned();
    assert_eq!(sandbox.json(&["replay", &run], 0)["output"], "did first");
    assert_eq!(sandbox.json(&["task", "prune", "--older-than", "0"], 0)["removed"], 2);
}

#[test]
fn a_worker_says_that_it_has_no_use_for_a_variable() {
    let server = FakeServer::start(|_| Answer::text("done"));
    let ran = with_profile(&server, &[]).run(&["worker", "b", "--once", "--var", "repo=x"]);
    ran.exits(0).says("ignores `--var`");
}

#[test]
fn what_the_state_machine_forbids_is_refused_as_bad_input() {
    let server = FakeServer::start(|_| Answer::text("done"));
    let sandbox = with_profile(&server, &[]);
    sandbox.run(&["task", "delegate", "--from", "b", "--to", "b", "x"]).exits(2);
    sandbox.run(&["task", "delegate", "--from", "a", "--to", "b", " "]).exits(2);
    sandbox
        .run(&["task", "delegate", "--from", "a", "--to", "b", "x", "--budget", "none"])
        .exits(2);
    sandbox.run(&["worker", "bb"]).exits(2).says("did you mean `b`?");
    let id = delegate(&sandbox, "x", &[]);
    sandbox.run(&["task", "answer", &id, "yes"]).exits(2).says("assigned");
    assert_eq!(sandbox.json(&["task", "cancel", &id], 0)["status"], "cancelled");
    assert!(sandbox.json(&["task", "cancel", &id], 2)["error"].is_string());
    sandbox.run(&["task", "wait", &id]).exits(130);
    assert_eq!(sandbox.json(&["worker", "b", "--once"], 0)["completed"], 0);
    assert!(server.requests().is_empty());
}

#[test]
fn a_question_waits_without_a_worker_and_its_answer_resumes_the_work() {
    let server = FakeServer::start(obedient);
    let sandbox = with_profile(&server, &[]);
    let id = delegate(&sandbox, r#"ask_user {"question": "Which colour?"}"#, &[]);
    assert_eq!(sandbox.json(&["worker", "b", "--once"], 0)["asked"], 1);
    sandbox.run(&["task", "wait", &id]).exits(4).says("Which colour?");
    sandbox.run(&["resume", "last", "--answer", "red"]).exits(2).says("only a worker resumes it");

    assert_eq!(sandbox.json(&["task", "answer", &id, "Blue."], 0)["status"], "working");
    sandbox.run(&["worker", "b", "--once"]).exits(0);
    let task = sandbox.json(&["task", "wait", &id], 0);
    assert_eq!((&task["output"], server.bill().calls), (&json!("Blue."), 2));
    assert_eq!(task["usage"]["total_tokens"], server.bill().total_tokens());
}

#[test]
fn a_worker_has_its_profiles_tools_and_takes_approvals_to_the_delegator() {
    let server = FakeServer::start(obedient);
    let sandbox =
        with_profile(&server, &["--tools", "shell", "--root", "site", "--system", "You tidy."]);
    sandbox.write("site/build/file", "x");
    let id = delegate(&sandbox, r#"shell {"command": "rm -r build && echo gone"}"#, &[]);
    let _worker = sandbox.spawn(&["worker", "b"]);
    sandbox.run(&["task", "wait", &id]).exits(4).says("asks to run shell");
    sandbox.run(&["task", "answer", &id, "Yes"]).exits(0);
    sandbox.run(&["task", "wait", &id]).exits(0).prints("gone");
    assert!(!sandbox.path("site/build").exists());
    assert_eq!(
        (&*server.requests()[0].system, &server.requests()[0].tools),
        ("You tidy.", &vec!["shell".to_owned()])
    );
}

#[test]
fn a_tasks_budget_fails_the_task_and_a_workers_puts_it_back() {
    let server = FakeServer::start(|_| Answer::text("done"));
    let sandbox = with_profile(&server, &[]);
    sandbox.run(&["budget", "set", "sprint", "--max-calls", "1"]).exits(0);
    let ids = ["one", "two"].map(|text| delegate(&sandbox, text, &["--budget", "sprint"]));
    let free = delegate(&sandbox, "three", &[]);
    sandbox
        .run(&["worker", "b", "--once", "--max-tokens", "10"])
        .exits(3)
        .says("this worker stops");
    assert!(server.requests().is_empty());

    sandbox.run(&["worker", "b", "--once"]).exits(0);
    sandbox.run(&["task", "wait", &ids[0]]).exits(0);
    sandbox.run(&["task", "wait", &ids[1]]).exits(3).says("1 call");
    sandbox.run(&["task", "wait", &free]).exits(0);
    let raised = sandbox.json(&["budget", "set", "sprint", "--max-tokens", "9000"], 0);
    assert_eq!((&raised["caps"]["max_calls"], &raised["spent"]["calls"]), (&json!(1), &json!(1)));
}

#[test]
fn cancelling_a_task_stops_its_call() {
    let server =
        FakeServer::start(
            |request| if request.index == 0 { Answer::stall() } else { Answer::text("next") },
        );
    let sandbox = with_profile(&server, &[]);
    let (stalled, next) = (delegate(&sandbox, "x", &[]), delegate(&sandbox, "y", &[]));
    let _worker = sandbox.spawn(&["worker", "b"]);
    wait_until(|| !server.requests().is_empty());
    sandbox.run(&["task", "cancel", &stalled]).exits(0);
    sandbox.run(&["task", "wait", &next]).exits(0).prints("next");
}

#[test]
fn agents_are_added_checked_and_removed() {
    let server = FakeServer::start(|_| Answer::text("done"));
    let sandbox = with_profile(&server, &[]);
    sandbox.run(&["agents", "add", "../b"]).exits(2);
    sandbox.run(&["agents", "add", "b", "--description", "Builds."]).exits(0);
    sandbox.run(&["agents", "check", "--timeout", "0.1"]).exits(1).prints("no answer");

    let worker = sandbox.spawn(&["worker", "b"]);
    wait_until(|| sandbox.json(&["agents", "list"], 0)[0]["workers"][0]["is_online"] == true);
    sandbox.run(&["agents", "check", "b", "--timeout", "60"]).exits(0).prints("answered");
    sandbox.run(&["agents", "remove", "b"]).exits(2);
    worker.interrupt().exits(0);
    sandbox.run(&["agents", "remove", "b"]).exits(0);
    assert_eq!(sandbox.json(&["agents", "list"], 0), json!([]));
}
