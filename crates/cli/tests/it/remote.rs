//! Teams with members that workers run.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use folkmoot_testkit::{Answer, FakeRequest, FakeServer};
use serde_json::json;

use crate::support::{Running, Sandbox, obedient, wait_until};

const SOLO: &str = "pattern = 'sequential'\n[[agents]]\nname = 'far one'\nmodel = 'remote/b'";

fn worker(sandbox: &Sandbox, name: &str, flags: &[&str]) -> Running {
    sandbox
        .run(&[&["profile", "create", name, "--model", &format!("lab/{name}")], flags].concat())
        .exits(0);
    sandbox.run(&["agents", "add", name]).exits(0);
    sandbox.spawn(&["worker", name, "--concurrency", "4"])
}

#[test]
fn a_remote_member_keeps_its_conversation_and_the_run_replays_without_it() {
    let server = FakeServer::start(|request| {
        Answer::text(format!("{} says {}", request.model, request.index))
    });
    let sandbox = Sandbox::on(&server);
    let worker = worker(&sandbox, "b", &["--system", "You are far."]);
    let members = "[[agents]]\nname = 'far'\nmodel = 'remote/b'\nsystem = 'Argue.'\n[[agents]]\nname = 'near'";
    sandbox.write("team.toml", format!("pattern = 'debate'\n{members}"));
    let report = sandbox.json(&["run", "team.toml", "Ship?", "--trace", "run.jsonl"], 0);
    assert_eq!(report["usage"]["total_tokens"], server.bill().total_tokens());
    let second = server.requests().into_iter().rfind(|request| request.model == "b").unwrap();
    assert!(
        second.transcript.starts_with("Ship?") && second.transcript.contains("\nb says "),
        "{}",
        second.transcript
    );
    assert_eq!((&*second.system, second.tools.len()), ("You are far.\n\nArgue.", 0));
    assert_eq!(sandbox.json(&["budget", "list"], 0), json!([]));

    drop(worker);
    let elsewhere = Sandbox::new();
    let replayed =
        elsewhere.write("run.jsonl", sandbox.read("run.jsonl")).json(&["replay", "run.jsonl"], 0);
    assert_eq!((&replayed["output"], &replayed["usage"]), (&report["output"], &report["usage"]));
    elsewhere.run(&["trace", "pool-replay", "run.jsonl"]).exits(0).prints("far/b#2.1");
}

#[test]
fn one_cap_binds_local_and_remote_members_and_a_resume_pays_nothing_twice() {
    let server = FakeServer::start(|_| Answer::text("word ".repeat(40)));
    let sandbox = Sandbox::on(&server);
    let _worker = worker(&sandbox, "b", &[]);
    let member = |n| {
        format!(
            "[[agents]]\nname = 'm{n}'\nmax_output_tokens = 300\n{}\n",
            if n < 4 { "model = 'remote/b'" } else { "" }
        )
    };
    sandbox.write(
        "team.toml",
        format!("pattern = 'debate'\n{}", (0..6).map(member).collect::<String>()),
    );
    let stopped = sandbox.json(&["run", "team.toml", "Go", "--max-tokens", "4000"], 3);
    assert!((1_000..=4_000).contains(&server.bill().total_tokens()), "{:?}", server.bill());
    assert_eq!(stopped["usage"]["total_tokens"], server.bill().total_tokens());

    let run = stopped["run_id"].as_str().unwrap();
    let report = sandbox.json(&["resume", run, "--max-tokens", "100000"], 0);
    assert_eq!(
        (&report["usage"]["total_tokens"], server.bill().calls),
        (&server.bill().total_tokens().into(), 12)
    );
    assert_eq!(sandbox.json(&["replay", run], 0)["usage"], report["usage"]);
}

#[test]
fn a_remote_members_approval_is_the_callers_to_give() {
    let server = FakeServer::start(obedient);
    let sandbox = Sandbox::on(&server);
    let _worker = worker(&sandbox, "b", &["--tools", "shell"]);
    sandbox.write("team.toml", SOLO).write("build/file", "x");
    let waiting =
        sandbox.json(&["run", "team.toml", r#"shell {"command": "rm -r build && echo gone"}"#], 4);
    assert!(sandbox.path("build").exists());
    let run = waiting["run_id"].as_str().unwrap();
    let report = sandbox.json(&["resume", run, "--approve"], 0);
    assert!(report["output"].as_str().unwrap().contains("gone"));
    assert_eq!((&report["usage"]["calls"], server.bill().calls), (&json!(2), 2));
    sandbox.run(&["trace", "show", run]).exits(0).prints("far one/b#1.1: tool shell");
    sandbox.run(&["replay", run]).exits(0);
}

#[test]
fn a_caller_that_is_killed_or_cancelled_goes_on_with_the_same_work() {
    for is_killed in [true, false] {
        let is_held_up = Arc::new(AtomicBool::new(true));
        let held_up = Arc::clone(&is_held_up);
        let server = FakeServer::start(move |request: &FakeRequest| {
            let (held_up, is_second) = (Arc::clone(&held_up), request.after_tool);
            obedient(request).after(async move {
                while is_second && held_up.load(Ordering::SeqCst) {
                    tokio::time::sleep(std::time::Duration::from_millis(5)).await;
                }
            })
        });
        let sandbox = Sandbox::on(&server);
        let _worker = worker(&sandbox, "b", &["--tools", "shell"]);
        let request = r#"shell {"command": "echo once >> log; echo done"}"#;
        let caller = sandbox.write("team.toml", SOLO).spawn(&[
            "run",
            "team.toml",
            request,
            "--trace",
            "run.jsonl",
        ]);
        wait_until(|| {
            server.requests().len() == 2
                && sandbox.read("run.jsonl").matches("attempt_started").count() == 2
        });
        if is_killed {
            drop(caller);
        } else {
            caller.interrupt().exits(130);
            assert_eq!(sandbox.json(&["task", "list"], 0)[0]["status"], "cancelled");
        }

        is_held_up.store(false, Ordering::SeqCst);
        let report = sandbox.json(&["resume", "run.jsonl"], 0);
        assert!(report["output"].as_str().unwrap().contains("done"));
        assert_eq!(sandbox.read("log"), "once\n");
        assert_eq!(server.requests().iter().filter(|request| !request.after_tool).count(), 1);
        assert!(report["usage"]["total_tokens"].as_u64().unwrap() >= server.bill().total_tokens());
        assert_eq!(sandbox.json(&["replay", "run.jsonl"], 0)["usage"], report["usage"]);
    }
}

#[test]
fn the_delegate_tool_reaches_workers_and_a_circle_of_them_is_stopped() {
    let server =
        FakeServer::start(|request| match (&*request.model, request.tool_results.last()) {
            (_, Some(result)) => Answer::text(result),
            ("leaf", _) => Answer::text("from the leaf"),
            (model, _) => {
                let next = [("m", &*request.last_user_text), ("b", "leaf"), ("x", "y"), ("y", "x")];
                let agent = next.iter().find(|(from, _)| *from == model).unwrap().1;
                Answer::call("delegate", json!({"agent": agent, "task": "go"}))
            }
        });
    let sandbox = Sandbox::on(&server);
    let _workers =
        ["b", "x", "y", "leaf"].map(|name| worker(&sandbox, name, &["--tools", "delegate"]));
    sandbox.write(
        "team.toml",
        "pattern = 'sequential'\n[[agents]]\nname = 'lead'\ntools = ['delegate']",
    );
    let report = sandbox.json(&["run", "team.toml", "b"], 0);
    assert_eq!(
        (&report["output"], &report["usage"]["calls"]),
        (&json!("from the leaf"), &json!(5))
    );
    sandbox.run(&["replay", report["run_id"].as_str().unwrap()]).exits(0);
    sandbox.run(&["run", "team.toml", "x"]).exits(1).says("x → y → x");
}

#[test]
fn a_remote_member_shares_the_runs_store_and_a_named_one_lasts() {
    let server = FakeServer::start(obedient);
    let sandbox = Sandbox::on(&server);
    let _worker = worker(&sandbox, "b", &["--tools", "shared_set"]);
    let reader = "pattern = 'sequential'\n[[agents]]\nname = 'near'\ntools = ['shared_get']";
    sandbox
        .write("write.toml", format!("share = 'board'\n{SOLO}"))
        .write("read.toml", format!("share = 'board'\n{reader}"));
    sandbox.run(&["run", "write.toml", r#"shared_set {"key": "k", "value": "kept"}"#]).exits(0);
    let read = r#"shared_get {"key": "k"}"#;
    sandbox.run(&["run", "read.toml", read]).exits(0).prints("kept");
    sandbox
        .write("read.toml", reader)
        .run(&["run", "read.toml", read])
        .exits(0)
        .prints("Nothing is stored");
}

#[test]
fn a_remote_member_that_cannot_work_is_refused_before_any_spend() {
    let sandbox = Sandbox::new();
    sandbox
        .write("team.toml", SOLO)
        .run(&["check", "team.toml"])
        .exits(2)
        .says("no remote agent is called `b`");
    assert!(!sandbox.path("home/hub").exists());
    sandbox.run(&["agents", "add", "b"]).exits(0);
    sandbox
        .write("team.toml", SOLO.replace("model = 'remote/b'", "profile = 'b'"))
        .run(&["check", "team.toml"])
        .exits(0)
        .prints("remote/b");
    sandbox
        .write("team.toml", format!("{SOLO}\ntools = ['shell']"))
        .run(&["check", "team.toml"])
        .exits(2)
        .says("team.toml:5:");
}

#[test]
fn a_remote_answer_that_the_cap_cut_names_that_cap_and_is_whole_after_a_resume() {
    let server = FakeServer::start(|request| match (&*request.model, request.max_output_tokens) {
        ("b", Some(..3_000)) => Answer::text("The wh").truncated(),
        _ => Answer::text("The whole answer."),
    });
    let sandbox = Sandbox::on(&server);
    let _worker = worker(&sandbox, "b", &[]);
    let near = "[[agents]]\nname = 'near'\nmax_output_tokens = 100\n[[agents]]";
    sandbox.write("team.toml", SOLO.replace("[[agents]]", near));
    let run = ["run", "team.toml", "Go", "--trace", "run.jsonl", "--max-tokens", "1500"];
    sandbox.run(&run).exits(3).says("the budget of 1,500 tokens");
    let resumed = sandbox.json(&["resume", "run.jsonl", "--max-tokens", "20000"], 0);
    assert_eq!((&resumed["output"], server.bill().calls), (&json!("The whole answer."), 3));
}
