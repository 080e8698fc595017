//! Teams behind OpenAI's API.

use std::io::{BufRead, BufReader};

use folkmoot_testkit::{Answer, FakeServer, require_env};
use serde_json::{Value, json};

use crate::served::{Gate, OTHER_TOKEN, Reply, TOKEN, chat, clerk, with};
use crate::support::{Ran, Sandbox, checkout, wait_until};

const COMPLETE: &str = "POST /v1/chat/completions";
const CONVERSATION: &str = "Re I live in Zurich. (1 Zurich, 0 files)\nRe Where? (1 Zurich, 0 files)\nWhich colour?\nNoted: Blue\n";

fn streamed_text(reply: &Reply) -> String {
    reply.events().iter().filter_map(|it| it["choices"][0]["delta"]["content"].as_str()).collect()
}

/// Runs a script that ends by hanging up on an answer that never ends.
fn run_client(program: &str, script: &str) -> String {
    let provider = FakeServer::start(clerk);
    let sandbox = Sandbox::with_teams(&provider);
    let served = sandbox.serve(&[]);
    let ran =
        sandbox.program(program).args([&checkout(script), &(served.url() + "/v1"), TOKEN]).output();
    let ran = Ran::from(ran.unwrap()).exits(0);
    wait_until(|| served.get(TOKEN, "/runs?state=cancelled")["total"] == 1);
    assert_eq!(served.get(TOKEN, "/runs?state=running,waiting")["total"], 0);
    ran.stdout
}

#[test]
fn the_python_client_streams_follows_up_answers_a_question_and_hangs_up() {
    let Some(python) = require_env("FOLKMOOT_TEST_CLIENTS") else { return };
    let printed = run_client(&python, "crates/cli/tests/python/openai_client.py");
    assert!(
        printed.starts_with(&format!("['desk', 'panel']\n{CONVERSATION}Re The file")),
        "{printed}"
    );
    let end = "1 files)\nThe panel agrees on all of it. True\ntools unsupported_parameter\nOn\n";
    assert!(printed.ends_with(end), "{printed}");
}

#[test]
fn the_node_client_streams_follows_up_answers_a_question_and_hangs_up() {
    let Some(node) = require_env("FOLKMOOT_TEST_NODE") else { return };
    assert_eq!(
        run_client(&node, "crates/dashboard/tests/clients/openai.js"),
        format!("desk,panel\n{CONVERSATION}On\n")
    );
}

#[test]
fn a_completion_has_the_whole_teams_usage_and_its_run_replays_and_forks() {
    let provider = FakeServer::start(clerk);
    let sandbox = Sandbox::with_teams(&provider);
    let served = sandbox.serve(&["--label", "site=eu"]);
    let messages = json!([
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "I live in Zurich."},
        {"role": "assistant", "content": "Nice."},
        {"role": "user", "content": "Where?"},
    ]);
    let request = json!({"model": "panel", "messages": messages, "user": "ana", "metadata": {"site": "us", "plan": "pro"},
        "temperature": 0.2, "max_tokens": 32, "tools": [], "n": 1, "stop": null});
    let reply = served.send(TOKEN, COMPLETE, &request).is(200);
    assert_eq!(reply["usage"]["total_tokens"], provider.bill().total_tokens());
    let first = &provider.requests()[0];
    assert!(
        ["Zurich", "Nice.", "Be brief."].iter().all(|it| first.transcript.contains(it)),
        "{}",
        first.transcript
    );
    assert_eq!(first.max_output_tokens, Some(32));
    assert_eq!(
        sandbox.json(&["trace", "list"], 0)[0]["labels"],
        json!({"plan": "pro", "site": "eu", "user": "ana"})
    );
    assert_eq!(
        sandbox.json(&["replay", "last"], 0)["output"],
        reply["choices"][0]["message"]["content"]
    );
    sandbox.run(&["fork", "last", "--at", "2"]).exits(0);
    assert!(provider.requests()[3].transcript.contains("Zurich"));
    assert_eq!(served.get(TOKEN, "/runs")["total"], 1);
}

#[test]
fn refusals_have_openais_shape_and_cost_nothing() {
    let provider = FakeServer::start(clerk);
    let sandbox = Sandbox::with_teams(&provider);
    let served = sandbox.serve(&[]);
    let content = |part: Value| json!({"messages": [{"role": "user", "content": [part]}]});
    for (change, status, param) in [
        (json!({"model": "unready"}), 404, "model"),
        (json!({"model": "broken"}), 404, "model"),
        (json!({"model": "../teams/desk"}), 404, "model"),
        (json!({"model": "lab/m"}), 404, "model"),
        (json!({"n": 2}), 400, "n"),
        (json!({"tool_choice": "required"}), 400, "tool_choice"),
        (json!({"response_format": {"type": "json_object"}}), 400, "response_format"),
        (json!({"messages": []}), 400, "messages"),
        (json!({"messages": "Hi"}), 400, "messages"),
        (
            json!({"messages": [{"role": "tool", "content": "1"}, {"role": "user", "content": "Hi"}]}),
            400,
            "messages[0]",
        ),
        (
            content(json!({"type": "image_url", "image_url": {"url": "file:///etc/hostname"}})),
            400,
            "messages[0]",
        ),
        (content(json!({"type": "input_audio"})), 400, "messages[0]"),
    ] {
        let refusal = served.send(TOKEN, COMPLETE, &with(chat("desk", "Hi"), change)).is(status);
        assert_eq!(refusal["error"]["param"], param, "{refusal}");
        assert!(!refusal.to_string().contains(".toml"), "{refusal}");
    }
    assert_eq!(
        served.send("wrong", "GET /v1/models", &Value::Null).is(401)["error"]["code"],
        "invalid_api_key"
    );
    assert!(
        served.send(TOKEN, "POST /v1/embeddings", &json!({})).is(404)["error"]["message"]
            .is_string()
    );
    assert_eq!(provider.bill().calls, 0);

    let waiting = served.send(TOKEN, COMPLETE, &chat("desk", "Run it."));
    assert_eq!(waiting.is(409)["error"]["code"], "approval_required");
    assert!(waiting.head.contains("x-should-retry: false") && !sandbox.path("ran").exists());
}

#[test]
fn a_stream_is_kept_alive_while_members_work_and_has_nothing_but_the_answer() {
    let gate = Gate::default();
    let held = gate.clone();
    let provider = FakeServer::start(move |request| held.hold(clerk(request)));
    let sandbox = Sandbox::with_teams(&provider);
    let served = sandbox.serve(&[]);
    let request = with(chat("panel", "Ship?"), json!({"stream": true}));
    let stream = served.open(COMPLETE, &[("Authorization", &format!("Bearer {TOKEN}"))], &request);
    let mut lines = BufReader::new(stream).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with(':')));
    gate.open();
    let reply = Reply { head: String::new(), body: lines.collect::<Vec<_>>().join("\n") };
    assert_eq!(streamed_text(&reply), "The panel agrees on all of it.");
    assert!(reply.body.trim_end().ends_with("data: [DONE]"));
}

#[test]
fn a_stream_has_no_preamble_of_a_tool_call_and_nothing_that_a_guardrail_blocks() {
    let provider =
        FakeServer::start(|request| match (request.tools.is_empty(), request.after_tool) {
            (true, _) => Answer::text("The code is 1234."),
            (_, false) => Answer::text("Let me look.").and_call("list_files", json!({})),
            (_, true) => Answer::text("Nothing there."),
        });
    let sandbox = Sandbox::with_teams(&provider);
    sandbox.write(
        "teams/guarded.toml",
        "pattern = 'sequential'\nagents = [{ name = 'a', guardrails.output.deny = ['\\d{4}'] }]",
    );
    sandbox.write(
        "teams/looker.toml",
        "pattern = 'sequential'\nagents = [{ name = 'a', tools = ['list_files'] }]",
    );
    let served = sandbox.serve(&[]);
    let stream =
        |team| served.send(TOKEN, COMPLETE, &with(chat(team, "Hi"), json!({"stream": true})));
    assert_eq!(streamed_text(&stream("looker")), "Nothing there.");
    let blocked = stream("guarded");
    assert!(
        !blocked.body.contains("code is") && blocked.body.contains("run_failed"),
        "{blocked:?}"
    );
}

#[test]
fn a_retry_with_the_same_key_is_not_paid_twice_even_after_a_hang_up_or_a_restart() {
    let gate = Gate::default();
    let held = gate.clone();
    let provider = FakeServer::start(move |request| held.hold(clerk(request)));
    let sandbox = Sandbox::with_teams(&provider);
    let served = sandbox.serve(&[]);
    let (bearer, request) = (format!("Bearer {TOKEN}"), chat("panel", "Ship?"));
    let keyed = [("Authorization", &*bearer), ("Idempotency-Key", "order-7")];
    let first = served.open(COMPLETE, &keyed, &request);
    wait_until(|| provider.requests().len() == 2);
    drop(first);
    let retries =
        [served.open(COMPLETE, &keyed, &request), served.open(COMPLETE, &keyed, &request)];
    gate.open();
    let [one, other] = retries.map(|stream| Reply::read(stream).is(200));
    assert_eq!((&one["id"], &one["usage"]), (&other["id"], &other["usage"]));
    assert_eq!(
        (provider.bill().calls, &one["usage"]["total_tokens"]),
        (3, &json!(provider.bill().total_tokens()))
    );

    drop(served);
    let served = sandbox.serve(&[]);
    assert_eq!(served.send_with(COMPLETE, &keyed, &request).is(200)["id"], one["id"]);
    served.send_with(COMPLETE, &keyed, &chat("panel", "Other?")).is(409);
    assert_eq!(provider.bill().calls, 3);
    let others = [("Authorization", &*format!("Bearer {OTHER_TOKEN}")), keyed[1]];
    assert_ne!(served.send_with(COMPLETE, &others, &request).is(200)["id"], one["id"]);
}

#[test]
fn five_hundred_requests_of_fifty_customers_keep_every_daily_cap() {
    const CAP: u64 = 1_500;
    let provider = FakeServer::start(|request| {
        Answer::text("Fine.").usage(request.prompt_bytes / 4, request.max_output_tokens.unwrap())
    });
    let sandbox = Sandbox::with_teams(&provider);
    sandbox
        .run(&["budget", "set", "daily", "--per", "day", "--each", "user", "--max-tokens", "1500"])
        .exits(0);
    let today = || sandbox.shell("date -u +%F").stdout;
    let (day, servers) =
        (today(), [(); 2].map(|()| sandbox.serve(&["--budget", "daily", "--max-runs", "250"])));
    let bearer = format!("Bearer {TOKEN}");
    let send = |number: usize| {
        let request = with(
            chat("panel", "Ship?"),
            json!({"user": format!("c{}", number / 10), "stream": number.is_multiple_of(3)}),
        );
        servers[number % 2].open(COMPLETE, &[("Authorization", &bearer)], &request)
    };
    let replies: Vec<Reply> =
        Vec::from_iter((0..500).map(send)).into_iter().map(Reply::read).collect();
    assert!(
        replies
            .iter()
            .all(|it| it.status() == 200 || it.is(429)["error"]["code"] == "insufficient_quota")
    );
    if today() != day {
        return eprintln!("midnight passed, so the caps started again");
    }

    let spend = sandbox.json(&["spend", "--by", "label:user"], 0);
    assert_eq!(spend["total"]["usage"]["total_tokens"], provider.bill().total_tokens());
    assert_eq!(spend["total"]["runs"], 500);
    let used = Vec::from_iter(
        spend["groups"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["usage"]["total_tokens"].as_u64().unwrap()),
    );
    assert!(
        used.len() == 50 && used.iter().all(|tokens| (CAP / 2..=CAP).contains(tokens)),
        "{used:?}"
    );
    assert_eq!(
        sandbox.json(&["budget", "list"], 0)[0]["spent"]["total_tokens"],
        provider.bill().total_tokens()
    );

    let late = with(chat("panel", &"Ship? ".repeat(900)), json!({"user": "c0", "stream": true}));
    let refusal = servers[0].send(TOKEN, COMPLETE, &late).is(429);
    assert!(
        refusal["error"]["message"]
            .as_str()
            .unwrap()
            .contains("`daily`, which starts again each day"),
        "{refusal}"
    );
    servers[0].send(TOKEN, COMPLETE, &chat("panel", "With no user.")).is(400);
}
