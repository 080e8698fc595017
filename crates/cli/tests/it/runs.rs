//! `run`, `ask`, `init` and `check`.

use std::io::Write;
use std::process::Stdio;

use folkmoot_testkit::{Answer, Endless, FakeServer};
use serde_json::json;

use crate::support::{Ran, Sandbox, checkout, wait_until};

pub(crate) const PIPELINE: &str = "pattern = 'sequential'
[[agents]]
name = 'first'
system = 'first'
max_output_tokens = 500
[[agents]]
name = 'second'
system = 'second'
max_output_tokens = 500
";

/// Answers with the agent's system prompt.
pub(crate) fn echo() -> FakeServer {
    FakeServer::start(|request| Answer::text(format!("{} done", request.system)))
}

#[test]
fn every_template_is_written_checked_and_run() {
    for (pattern, steps) in [("sequential", 2), ("ROUTER", 2), ("parallel", 3), ("debate", 5)] {
        let sandbox = Sandbox::new();
        sandbox.run(&["init", pattern]).exits(0);
        sandbox.run(&["init", pattern]).exits(2).says("team.toml exists");
        assert_eq!(
            sandbox.json(&["check", "team.toml", "--mock"], 0)["most_calls"]["answers"],
            steps
        );
        assert_eq!(
            sandbox.json(&["run", "team.toml", "Ship?", "--mock"], 0)["steps"]
                .as_array()
                .unwrap()
                .len(),
            steps
        );
    }
}

#[test]
fn stdout_has_the_answer_alone_and_stderr_the_models_text_and_spend() {
    let server = echo();
    let sandbox = Sandbox::on(&server);
    sandbox.write("team.toml", PIPELINE);
    let ran = sandbox
        .run(&["run", "team.toml", "Go"])
        .exits(0)
        .says("first: lab/m")
        .says("first | first done");
    assert_eq!(ran.says("so far 507 tokens").stdout, "second done\n");
    assert_eq!(sandbox.run(&["run", "team.toml", "Go", "--quiet"]).stderr, "");
}

#[test]
fn json_is_one_object_with_the_servers_totals() {
    let server = echo();
    let sandbox = Sandbox::on(&server);
    sandbox.write(
        "team.toml",
        format!("{PIPELINE}[providers.lab]\nprice = {{ input = 1, output = 2.0 }}"),
    );
    let (report, bill) =
        (sandbox.json(&["run", "team.toml", "Go", "--trace", "out/t.jsonl"], 0), server.bill());
    let step = |agent: &str| json!({"agent": agent, "status": "completed", "output": format!("{agent} done"), "error": null, "truncated": false});
    let usage = json!({
        "input_tokens": bill.input_tokens, "cached_input_tokens": 0, "output_tokens": 1_000,
        "total_tokens": bill.total_tokens(), "cost_usd": (bill.input_tokens + 2_000) as f64 / 1e6,
        "calls": 2, "estimated": false,
    });
    let (id, trace) = (report["run_id"].as_str().unwrap(), report["trace"].as_str().unwrap());
    let expected = json!({
        "run_id": id, "status": "completed", "output": "second done", "error": null, "trace": trace,
        "steps": [step("first"), step("second")], "usage": usage,
    });
    assert_eq!(report, expected);
    assert!(trace.ends_with("out/t.jsonl") && sandbox.read(trace).contains(id));
    assert_eq!(sandbox.json(&["trace", "pool-replay", "last"], 0)["run_id"], id);
}

#[test]
fn the_members_of_a_round_are_at_the_server_together() {
    for (example, members) in [("debate", 2), ("parallel", 3)] {
        let together = std::sync::Arc::new(tokio::sync::Barrier::new(members));
        let server = FakeServer::start(move |request| {
            match ["is over", "independently"].iter().any(|it| request.last_user_text.contains(it))
            {
                true => Answer::text("verdict"),
                false => {
                    let together = std::sync::Arc::clone(&together);
                    Answer::text("point").after(async move { together.wait().await })
                }
            }
        });
        Sandbox::on(&server)
            .run(&["run", &checkout(&format!("examples/{example}.toml")), "Ship?"])
            .exits(0)
            .prints("verdict");
        assert_eq!(server.peak_in_flight(), members);
    }
}

#[test]
fn a_request_comes_from_stdin_with_attached_files() {
    let server = echo();
    let sandbox = Sandbox::on(&server);
    let utf16: Vec<u8> =
        "\u{feff}naïve ```\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    sandbox.write("notes.txt", utf16).write("photo.png", b"\x89PNG\r\n\x1a\n\0");
    let mut child = sandbox
        .command(&["ask", "-", "--file", "notes.txt"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(b"Read this\n").unwrap();
    Ran::from(child.wait_with_output().unwrap()).exits(0);
    assert_eq!(
        server.requests()[0].last_user_text,
        "Read this\n\nThe file notes.txt:\n````\nnaïve ```\n````"
    );

    sandbox.run(&["ask", "x", "--file", "photo.png"]).exits(2).says("photo.png is not text");
    sandbox.run(&["ask", "x", "--file", "/dev/zero"]).exits(2).says("32 MiB");
    sandbox.run(&["ask", " "]).exits(2).says("the request is empty");
    let endless =
        sandbox.command(&["ask", "-"]).stdin(std::fs::File::open("/dev/zero").unwrap()).output();
    Ran::from(endless.unwrap()).exits(2).says("32 MiB");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn an_exhausted_budget_gives_the_partial_result() {
    let server = echo();
    let sandbox = Sandbox::on(&server);
    sandbox.write("team.toml", PIPELINE);
    let report = sandbox.json(&["run", "team.toml", "Go", "--max-tokens", "450"], 3);
    assert_eq!([&report["status"], &report["output"]], ["budget_exhausted", "first done"]);
    assert!(server.bill().total_tokens() <= 450);

    sandbox
        .run(&["run", "team.toml", "Go", "--max-cost", "1"])
        .exits(2)
        .says("price = ")
        .says("[providers.lab]");
    assert_eq!(
        (server.requests().len(), sandbox.json(&["trace", "list"], 0).as_array().unwrap().len()),
        (1, 1)
    );
}

#[test]
fn ctrl_c_gives_the_partial_result_ends_the_tools_and_can_be_resumed() {
    let server =
        FakeServer::start(|request| match request.tools.is_empty() || request.after_tool {
            true => Answer::text(format!("{} done {:?}", request.system, request.tool_results)),
            false => Answer::call("hang", json!({})),
        });
    let sandbox = Sandbox::on(&server);
    let tool = "[tools.hang]\ncommand = ['sh', '-c', 'sleep 600 & echo $! > pid; wait']";
    sandbox.write("team.toml", format!("{PIPELINE}tools = ['hang']\n{tool}"));
    let child = sandbox.command(&["run", "team.toml", "Go", "--json"]).spawn().unwrap();
    wait_until(|| sandbox.read("pid").ends_with('\n'));
    sandbox.program("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();

    let report = Ran::from(child.wait_with_output().unwrap()).exits(130).json();
    assert_eq!(
        [&report["status"], &report["output"], &report["steps"][1]["status"]],
        ["cancelled", "first done []", "cancelled"]
    );
    wait_until(|| sandbox.has_ended(&sandbox.read("pid")));
    assert_eq!(sandbox.json(&["replay", "last"], 130), report);
    sandbox.run(&["resume", "last"]).exits(0).prints("outcome is unknown");
    assert_eq!(server.requests().len(), 3);
}

#[test]
fn what_goes_wrong_is_named() {
    let server = FakeServer::start(|request| match request.model.as_str() {
        "locked" => {
            Answer::status(401).body(r#"{"error":{"message":"Incorrect API key sk-wrong-123456"}}"#)
        }
        "endless" => Answer::endless(Endless::Text),
        _ => Answer::status(404)
            .body(r#"{"error":{"code":"model_not_found","message":"No such model"}}"#),
    });
    let sandbox = Sandbox::on(&server)
        .var("OPENAI_BASE_URL", server.url())
        .var("OPENAI_API_KEY", "sk-wrong-123456");
    let ask = |model| sandbox.run(&["ask", "Hi", "--quiet", "--model", model]);
    assert!(!ask("openai/locked").exits(1).says("OPENAI_API_KEY").stderr.contains("sk-wrong"));
    ask("openai/gpt-9000").exits(1).says("gpt-9000");
    ask("lab/endless").exits(1).says("limit");
    ask("opnai/x").exits(2).says("did you mean `openai`?");
    ask("anthropic/x").exits(2).says("ANTHROPIC_API_KEY");
    if std::path::Path::new("/dev/full").exists() {
        sandbox.run(&["ask", "Hi", "--trace", "/dev/full"]).exits(1).says("the disk is full");
    }
    assert_eq!(sandbox.json(&["run", "absent.toml", "Hi"], 2)["status"], "failed");

    let address = server.url();
    drop(server);
    ask("lab/m").exits(1).says(address.trim_start_matches("http://"));
}

#[test]
fn a_models_escape_codes_do_not_reach_stderr_and_do_reach_a_pipe() {
    let server = FakeServer::start(|_| Answer::text("a\u{1b}[2Jb"));
    let sandbox = Sandbox::on(&server);
    let ran = sandbox.run(&["ask", "Hi"]).exits(0).says("a\\u{1b}[2Jb");
    assert!(!ran.stderr.contains('\u{1b}') && ran.stdout == "a\u{1b}[2Jb\n");
    sandbox.run(&["trace", "show", "last"]).exits(0).prints("a\\u{1b}[2Jb");
}
