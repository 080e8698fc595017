//! Another prompt, model or window in a fork or a resume.

use folkmoot_testkit::{Answer, FakeRequest, FakeServer};
use serde_json::json;

use super::{RUN, solo, with_team};
use crate::runs::{PIPELINE, echo};
use crate::support::Sandbox;

const DEBATE: &str = "pattern = 'debate'
agents = [
    { name = 'a', system = 'Argue.', max_output_tokens = 64 },
    { name = 'b', system = 'Argue.', max_output_tokens = 64 },
]
";

#[test]
fn a_longer_system_prompt_cannot_take_a_fork_or_a_resume_past_its_cap() {
    let server = FakeServer::start(|_| Answer::text("So."));
    let sandbox = with_team(&server, &format!("{DEBATE}budget.max_calls = 2"));
    sandbox
        .write("long.toml", DEBATE.replace("Argue.", &"Argue well. ".repeat(2_000)))
        .json(RUN, 3);
    for command in [&["fork", "run.jsonl", "--at", "3"][..], &["resume", "run.jsonl"]] {
        sandbox.json(&[command, &["--team", "long.toml", "--max-tokens", "6000"]].concat(), 3);
        assert_eq!(server.bill().calls, 2);
    }
    let resumed = sandbox.run(&["resume", "run.jsonl", "--max-tokens", "60000"]).exits(0);
    assert!(server.bill().total_tokens() <= 60_000 && server.bill().calls == 4, "{resumed:?}");
}

/// Reads a file again and again, and then reports.
fn student(request: &FakeRequest) -> Answer {
    match (&*request.system, request.tools.is_empty()) {
        ("b", _) => Answer::text(format!("b heard: {}", request.last_user_text)),
        (_, true) => Answer::text("A summary."),
        _ if request.index < 8 => Answer::text("Reading on. ".repeat(40)).and_call(
            "read_file",
            json!({"path": if request.index == 0 { "first" } else { "rest" }}),
        ),
        _ => Answer::text("The report."),
    }
}

/// A finished run in which `a` had to summarise.
fn compressed(server: &FakeServer) -> Sandbox {
    let small = format!("[providers.small]\nbase_url = '{}'\ncontext_window = 4000", server.url());
    let a = "model = 'small/m'\ntools = ['read_file']\nmax_output_tokens = 200";
    let sandbox =
        with_team(server, &solo(&format!("{a}\n[[agents]]\nname = 'b'\nsystem = 'b'\n{small}")));
    let filler = "Nothing of note is on this line.\n";
    sandbox
        .write("first", filler.repeat(3) + "The code is 7741.\n")
        .write("rest", filler.repeat(4));
    assert_eq!(sandbox.json(RUN, 0)["steps"][0]["output"], "The report.");
    assert!(sandbox.read("run.jsonl").contains("summariser"));
    sandbox
}

#[test]
fn a_turn_that_was_compressed_keeps_its_answer_under_a_larger_window() {
    let server = FakeServer::start(student);
    let sandbox = compressed(&server);
    let fork = sandbox.json(&["fork", "run.jsonl", "--at", "2", "--model", "lab/large"], 0);
    assert_eq!(
        [&fork["steps"][0]["output"], &fork["usage"]["calls"]],
        [&json!("The report."), &json!(1)]
    );
    assert!(fork["output"].as_str().unwrap().contains("The report."));
}

#[test]
fn the_summariser_reads_results_that_the_agent_sees_cut() {
    let server = FakeServer::start(student);
    compressed(&server);
    let requests = server.requests();
    let summary = requests.iter().find(|request| request.tools.is_empty()).unwrap();
    assert!(summary.last_user_text.contains("The code is 7741."), "{}", summary.last_user_text);
}

#[test]
fn a_reused_step_shows_the_prompt_that_was_sent() {
    let server = echo();
    let sandbox = with_team(&server, PIPELINE);
    sandbox.write("new.toml", PIPELINE.replace("system = '", "system = 'new ")).json(RUN, 0);
    let fork = ["fork", "run.jsonl", "--at", "2", "--team", "new.toml", "--model", "lab/other"];
    sandbox.json(&[&fork[..], &["--trace", "fork.jsonl"]].concat(), 0);
    let prompt = |agent| {
        let mut shown =
            sandbox.json(&["trace", "replay", "fork.jsonl", "--agent", agent, "--turn", "1"], 0);
        [shown["prompts"][0]["system"].take(), shown["prompts"][0]["model"].take()]
    };
    assert_eq!(
        [prompt("first"), prompt("second")],
        [["first", "lab/m"], ["new second", "lab/other"]]
    );
    let diff = sandbox
        .run(&["trace", "diff", "run.jsonl", "fork.jsonl"])
        .exits(0)
        .prints("+system: new second");
    assert!(!diff.stdout.contains("new first"), "{diff:?}");
}

#[test]
fn a_resume_tells_of_a_changed_prompt_and_keeps_the_finished_turns() {
    let server = echo();
    let sandbox = with_team(&server, &format!("{DEBATE}budget.max_calls = 2"));
    sandbox.write("new.toml", DEBATE.replace("Argue.", "Agree.")).json(RUN, 3);
    let resumed = sandbox.run(&["resume", "run.jsonl", "--team", "new.toml", "--json"]);
    let report = resumed.exits(0).says("-Argue.\n+Agree.").json();
    let outputs = report["steps"].as_array().unwrap().iter().map(|step| &step["output"]);
    assert!(
        outputs.eq(["Argue. done", "Argue. done", "Agree. done", "Agree. done"].iter()),
        "{report}"
    );
    assert_eq!((sandbox.json(&["replay", "run.jsonl"], 0), server.bill().calls), (report, 4));
}
