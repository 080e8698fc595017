//! MCP, with the official Python SDK on the other side.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use folkmoot_testkit::{Answer, FakeServer, require_env};
use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, checkout, wait_until};

const PYTHON: &str = "FOLKMOOT_TEST_MCP_PYTHON";
const SHIPPED: &str = "The tool said: order 7 has shipped";

const DEBATE: &str = r#"
name = "Launch review"
description = "Decides on a launch."
pattern = "debate"
rounds = 1
agents = [{ name = "advocate" }, { name = "critic" }, { name = "judge", role = "synthesizer" }]
"#;
const SOLO: &str = "name = '审稿'\npattern = 'sequential'\nagents = [{ name = 'editor' }]";

/// A process that ends with the test.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn script(name: &str) -> String {
    checkout(&format!("crates/mcp/tests/python/{name}"))
}

/// What the SDK's client saw of each tool of `folkmoot mcp ARGS`.
fn host(sandbox: &Sandbox, python: &str, mode: &str, args: &[&str]) -> Value {
    let mut host = sandbox.program(python);
    host.args([&script("host.py"), mode, "Ship on Friday?", env!("CARGO_BIN_EXE_folkmoot"), "mcp"]);
    Ran::from(host.args(args).output().unwrap()).exits(0).json()
}

#[test]
fn the_sdks_client_calls_two_teams_and_sees_progress() {
    let Some(python) = require_env(PYTHON) else { return };
    let sandbox = Sandbox::new();
    sandbox.write("debate.toml", DEBATE).write("solo.toml", SOLO);
    // The protocol with `server/discover`, and the one with `initialize`.
    for mode in ["auto", "legacy"] {
        let seen = host(&sandbox, &python, mode, &["debate.toml", "solo.toml", "--mock"]);
        let [debate, solo] = &seen.as_array().unwrap()[..] else { panic!("{seen:#}") };
        assert_eq!(debate["tool"]["name"], "Launch_review");
        assert_eq!(debate["tool"]["description"], "Decides on a launch.");
        assert_eq!([&solo["tool"]["name"], &solo["tool"]["title"]], ["team", "审稿"]);
        assert!(solo["result"]["content"][0]["text"].as_str().unwrap().contains("Ship on Friday?"));

        let (result, report) = (&debate["result"], &debate["result"]["structuredContent"]);
        assert_eq!((&result["isError"], &report["status"]), (&json!(false), &json!("completed")));
        let verdict = &report["steps"][2];
        assert_eq!(verdict["agent"], "judge");
        assert_eq!(result["content"][0]["text"], verdict["output"]);

        let progress: Vec<(f64, String)> =
            serde_json::from_value(debate["progress"].clone()).unwrap();
        assert!(progress.is_sorted_by(|a, b| a.0 < b.0), "{progress:?}");
        for agent in ["advocate", "critic", "judge"] {
            assert!(progress.iter().any(|(_, message)| message.contains(agent)), "{progress:?}");
        }

        let replayed = sandbox.json(&["replay", report["run_id"].as_str().unwrap()], 0);
        assert_eq!(replayed["output"], verdict["output"]);
    }
}

#[test]
fn a_run_that_does_not_complete_is_an_error_result() {
    let Some(python) = require_env(PYTHON) else { return };
    let sandbox = Sandbox::new();
    sandbox.write("debate.toml", format!("{DEBATE}[budget]\nmax_calls = 2"));
    let result = host(&sandbox, &python, "auto", &["debate.toml", "--mock"])[0]["result"].take();
    assert_eq!(result["isError"], true);
    assert_eq!(result["structuredContent"]["status"], "budget_exhausted");
}

#[test]
fn a_host_that_goes_away_leaves_a_run_that_resumes() {
    let is_first = Arc::new(AtomicBool::new(true));
    let stalls = is_first.clone();
    let model = FakeServer::start(move |_| match stalls.swap(false, Ordering::SeqCst) {
        true => Answer::stall(),
        false => Answer::text("Yes."),
    });
    let sandbox = Sandbox::on(&model);
    sandbox.write("solo.toml", SOLO);
    let mut command = sandbox.command(&["mcp", "solo.toml"]);
    let mut server = Running(command.stdin(Stdio::piped()).spawn().unwrap());
    let mut input = server.0.stdin.take().unwrap();
    let info = json!({"name": "host", "version": "1"});
    let greeting = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info});
    let call = json!({"name": "team", "arguments": {"request": "Ship?"}});
    for message in [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": greeting}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call}),
    ] {
        writeln!(input, "{message}").unwrap();
    }
    wait_until(|| !is_first.load(Ordering::SeqCst));
    drop(input);
    assert!(server.0.wait().unwrap().success());
    sandbox.run(&["trace", "list"]).exits(0).prints("cancelled");
    assert_eq!(sandbox.json(&["resume", "last"], 0)["output"], "Yes.");
}

/// A model that looks up an order and quotes the result.
fn clerk() -> FakeServer {
    FakeServer::start(|request| match request.tool_results.first() {
        Some(result) => Answer::text(format!("The tool said: {result}")),
        None => Answer::call("look_up", json!({"order": "7"})),
    })
}

/// Runs a team on the server that `place` names, ends that with `remove`, and replays the run.
fn runs_and_replays(sandbox: &Sandbox, model: &FakeServer, place: &str, remove: impl FnOnce()) {
    let team = "pattern = 'sequential'\nagents = [{ name = 'clerk', tools = ['orders'] }]";
    sandbox.write("team.toml", format!("{team}\n[mcp.orders]\n{place}"));
    assert_eq!(sandbox.json(&["run", "team.toml", "Where is order 7?"], 0)["output"], SHIPPED);
    remove();
    for replay in [&["replay", "last"][..], &["replay", "last", "--team", "team.toml"]] {
        assert_eq!(sandbox.json(replay, 0)["output"], SHIPPED);
    }
    sandbox.run(&["run", "team.toml", "Again?"]).exits(2).says("MCP server `orders`");
    assert_eq!((model.requests().len(), model.rejections()), (2, Vec::new()));
}

#[test]
fn an_agent_calls_a_stdio_server_and_the_run_replays_without_it() {
    let Some(python) = require_env(PYTHON) else { return };
    let model = clerk();
    let sandbox = Sandbox::on(&model);
    fs::copy(script("server.py"), sandbox.path("server.py")).unwrap();
    let place = format!("command = ['{python}', 'server.py']");
    runs_and_replays(&sandbox, &model, &place, || {
        fs::remove_file(sandbox.path("server.py")).unwrap()
    });
}

#[test]
fn a_prefix_keeps_two_servers_with_the_same_tools_apart() {
    let Some(python) = require_env(PYTHON) else { return };
    let model = clerk();
    let sandbox = Sandbox::on(&model);
    let command = format!("command = ['{python}', '{}']", script("server.py"));
    let agents = "pattern = 'sequential'\nagents = [{ name = 'clerk', tools = ['orders', 'old'] }]";
    let team = format!("{agents}\n[mcp.orders]\n{command}\n[mcp.old]\n{command}");
    sandbox
        .write("team.toml", &team)
        .run(&["run", "team.toml", "Go"])
        .exits(2)
        .says("both give a tool");
    sandbox
        .write("team.toml", team + "\nprefix = 'old_'")
        .run(&["run", "team.toml", "Go"])
        .exits(0);
    let tools = &model.requests()[0].tools;
    assert_eq!(tools[tools.len() / 2], format!("old_{}", tools[0]));
}

#[test]
fn an_agent_calls_an_http_server_and_the_run_replays_without_it() {
    let Some(python) = require_env(PYTHON) else { return };
    let model = clerk();
    let sandbox = Sandbox::on(&model).var("ORDERS_LOGIN", "Bearer sk-planted-123456");
    let mut command = sandbox.program(python);
    let mut server = Running(command.args([&script("server.py"), "http"]).spawn().unwrap());
    let port = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let headers = "headers_env = { Authorization = 'ORDERS_LOGIN' }";
    let place = format!("url = 'http://127.0.0.1:{port}/mcp'\n{headers}");
    runs_and_replays(&sandbox, &model, &place, || drop(server));
}
