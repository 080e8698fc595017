//! What ends a run, and how the run goes on from there.

use std::sync::Arc;

use folkmoot_testkit::{Answer, FakeServer};
use serde_json::json;
use tokio::sync::Notify;

use super::{RUN, solo, with_team};
use crate::runs::{PIPELINE, echo};
use crate::support::{Ran, obedient, wait_until};

#[test]
fn an_answer_that_the_cap_cut_exhausts_the_budget_and_is_whole_after_a_resume() {
    let server = FakeServer::start(|request| match request.max_output_tokens {
        Some(3_000..) => Answer::text("The whole answer."),
        _ => Answer::text("The wh").truncated(),
    });
    let sandbox = with_team(&server, &solo(""));
    let cut = sandbox.json(&[RUN, &["--max-tokens", "1000"]].concat(), 3);
    assert_eq!([&cut["status"], &cut["output"]], ["budget_exhausted", "The wh"]);
    for command in ["replay", "resume"] {
        assert_eq!(sandbox.json(&[command, "run.jsonl"], 3), cut);
    }
    let whole = sandbox.json(&["resume", "run.jsonl", "--max-tokens", "20000"], 0);
    assert_eq!(whole["output"], "The whole answer.");
    assert_eq!(whole["usage"]["total_tokens"], server.bill().total_tokens());
}

#[test]
fn an_answer_that_the_output_limit_cut_is_warned_of_and_an_empty_one_fails() {
    let server =
        FakeServer::start(|request| match (&*request.last_user_text, request.max_output_tokens) {
            (_, Some(5_000)) => Answer::text("All."),
            ("Half", _) => Answer::text("Ha").truncated(),
            _ => Answer::text("").truncated(),
        });
    let sandbox = with_team(&server, &solo("max_output_tokens = 100"));
    sandbox
        .run(&["run", "team.toml", "Half", "--quiet"])
        .exits(0)
        .prints("Ha")
        .says("`max_output_tokens`");
    sandbox.run(RUN).exits(1).says("`max_output_tokens`");
    sandbox.write("team.toml", solo("max_output_tokens = 5000"));
    sandbox.run(&["resume", "run.jsonl", "--team", "team.toml"]).exits(0).prints("All.");
}

#[test]
fn a_step_that_a_marker_or_a_guardrail_failed_is_asked_again_and_no_other() {
    for rule in [
        "failure_markers = ['no way']",
        "enforcement = 'enforce'\nguardrails.output.deny = 'No way'",
    ] {
        let server = FakeServer::start(|request| match (&*request.system, &*request.model) {
            ("second", "m") => Answer::text("No way."),
            _ => Answer::text("Yes."),
        });
        let sandbox = with_team(&server, &format!("{PIPELINE}{rule}"));
        sandbox.json(RUN, 1);
        sandbox.json(&["resume", "run.jsonl"], 1);
        assert_eq!(server.bill().calls, 3, "{rule}");
        let resumed = sandbox.json(&["resume", "run.jsonl", "--model", "lab/other"], 0);
        assert_eq!((&resumed["output"], server.bill().calls), (&json!("Yes."), 4), "{rule}");
        assert!(!server.requests()[3].transcript.contains("No way."));
        assert_eq!(sandbox.json(&["replay", "run.jsonl"], 0), resumed);
    }
}

#[test]
fn under_a_dollar_cap_the_default_token_cap_is_announced_and_named_whole() {
    let server = echo();
    let team = "pattern = 'parallel'
        providers.lab.price = { input = 0.1, output = 0.1 }
        agents = [{ name = 'a' }, { name = 'b' }, { name = 'c' }, { name = 'judge', role = 'synthesizer' }]";
    let sandbox = with_team(&server, team);
    sandbox.write("diff", "A line of it.\n".repeat(9_000));
    let stopped = sandbox.run(&[RUN, &["--file", "diff", "--max-cost", "5", "--json"]].concat());
    let report =
        stopped.exits(3).says("default cap of 300,000 tokens holds beside the dollar cap").json();
    for words in ["300,000 tokens", "default", "--max-tokens 0"] {
        assert!(report["error"].as_str().unwrap().contains(words), "{}", report["error"]);
    }
    sandbox.json(&["resume", "run.jsonl", "--max-tokens", "0"], 0);
}

#[test]
fn a_resume_raises_the_caps_on_calls_and_time() {
    let server = echo();
    let sandbox = with_team(&server, &format!("budget.max_calls = 1\n{PIPELINE}"));
    sandbox.run(RUN).exits(3).says("--max-calls");
    sandbox.run(&["resume", "run.jsonl", "--max-calls", "0"]).exits(2);
    sandbox.run(&["resume", "run.jsonl", "--max-calls", "2"]).exits(0).prints("second done");

    let server = FakeServer::start(|request| {
        if request.model == "m" { Answer::stall() } else { Answer::text("Late.") }
    });
    let sandbox = with_team(&server, &format!("budget.max_seconds = 0.001\n{PIPELINE}"));
    sandbox.json(RUN, 3);
    sandbox
        .run(&["resume", "run.jsonl", "--max-seconds", "600", "--model", "lab/quick"])
        .exits(0)
        .prints("Late.");
}

#[test]
fn the_model_is_told_the_reason_of_a_denial() {
    let server = FakeServer::start(obedient);
    let sandbox = with_team(&server, &solo("tools = ['list_files']\nask_before = ['list_files']"));
    sandbox.run(&["run", "team.toml", "list_files {}"]).exits(4);
    sandbox.run(&["resume", "last", "--reason", "Why not."]).exits(2).says("--deny");
    sandbox
        .run(&["resume", "last", "--deny", "--reason", "It is private."])
        .exits(0)
        .prints("It is private.");
}

#[test]
fn a_drain_lets_the_call_in_flight_finish_and_a_cancel_does_not() {
    for (flags, output, is_estimated) in [(&["--drain"][..], "first done", false), (&[], "", true)]
    {
        let gate = Arc::new(Notify::new());
        let opened = Arc::clone(&gate);
        let server = FakeServer::start(move |request| {
            let answer = Answer::text(format!("{} done", request.system));
            if request.index == 0 {
                answer.after(Arc::clone(&opened).notified_owned())
            } else {
                answer
            }
        });
        let sandbox = with_team(&server, PIPELINE);
        let run = sandbox.command(&[RUN, &["--json"]].concat()).spawn().unwrap();
        wait_until(|| server.bill().calls == 1);
        let mut cancel =
            sandbox.command(&[&["cancel", "run.jsonl"], flags].concat()).spawn().unwrap();
        if !flags.is_empty() {
            // The run removes the file when it takes the request.
            wait_until(|| sandbox.path("run.jsonl.drain").exists());
            wait_until(|| !sandbox.path("run.jsonl.drain").exists());
            // It does that on another thread, just before it acts on it.
            std::thread::sleep(std::time::Duration::from_millis(500));
            assert_eq!(cancel.try_wait().unwrap(), None);
            gate.notify_one();
        }
        Ran::from(cancel.wait_with_output().unwrap()).exits(0).prints("is cancelled");
        let report = Ran::from(run.wait_with_output().unwrap()).exits(130).json();
        assert_eq!(
            (
                report["output"].as_str().unwrap_or_default(),
                &report["usage"]["estimated"],
                server.bill().calls
            ),
            (output, &json!(is_estimated), 1)
        );
        sandbox.run(&["cancel", "run.jsonl"]).exits(2).says("nothing to cancel");
        sandbox.run(&["resume", "run.jsonl"]).exits(0).prints("second done");
        assert_eq!(server.bill().calls, 2 + u64::from(is_estimated));
    }
}

#[test]
fn a_run_that_waits_can_be_cancelled() {
    let server = FakeServer::start(obedient);
    let sandbox = with_team(&server, &solo("tools = ['ask_user']"));
    sandbox.run(&["run", "team.toml", r#"ask_user {"question": "When?"}"#]).exits(4);
    assert_eq!(sandbox.json(&["cancel", "last"], 0)["status"], "cancelled");
    assert_eq!(sandbox.json(&["trace", "list"], 0)[0]["status"], "cancelled");
}

#[test]
fn every_signal_that_asks_for_an_end_also_ends_the_tools() {
    let server = FakeServer::start(obedient);
    for signal in ["TERM", "HUP", "QUIT"] {
        let tool = "[tools.hang]\ncommand = ['sh', '-c', 'sleep 600 & echo $! > pid; wait']";
        let sandbox = with_team(&server, &solo(&format!("tools = ['hang']\n{tool}")));
        // The tests may have been started with these signals ignored, as by `nohup`.
        let mut run = sandbox.program("perl");
        run.args([
            "-e",
            "$SIG{HUP} = $SIG{QUIT} = 'DEFAULT'; exec @ARGV",
            env!("CARGO_BIN_EXE_folkmoot"),
        ]);
        let run = run.args(["run", "team.toml", "hang {}"]).spawn().unwrap();
        wait_until(|| sandbox.read("pid").ends_with('\n'));
        sandbox
            .program("sh")
            .args(["-c", &format!("kill -{signal} {}", run.id())])
            .status()
            .unwrap();
        Ran::from(run.wait_with_output().unwrap()).exits(130);
        wait_until(|| sandbox.has_ended(&sandbox.read("pid")));
    }
}
