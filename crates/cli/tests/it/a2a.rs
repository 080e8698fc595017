//! Teams as A2A agents, and A2A agents as members.

use folkmoot_testkit::{FakeServer, require_env};
use serde_json::{Value, json};

use crate::served::{Gate, OTHER_TOKEN, Served, TOKEN, clerk, with};
use crate::support::{Ran, Sandbox, checkout, wait_until};

fn call(served: &Served, token: &str, team: &str, method: &str, params: Value) -> Value {
    let request = json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params});
    served.send(token, &format!("POST /a2a/{team}"), &request).is(200)
}

fn message(text: &str, more: Value) -> Value {
    json!({"message": with(json!({"messageId": "m", "role": "ROLE_USER", "parts": [{"text": text}]}), more)})
}

#[test]
fn the_sdks_client_streams_follows_up_answers_a_question_and_cancels() {
    let Some(python) = require_env("FOLKMOOT_TEST_CLIENTS") else { return };
    let provider = FakeServer::start(clerk);
    let sandbox = Sandbox::with_teams(&provider);
    let served = sandbox.serve(&[]);
    let script = checkout("crates/cli/tests/python/a2a_client.py");
    let ran =
        Ran::from(sandbox.program(python).args([&script, &served.url(), TOKEN]).output().unwrap())
            .exits(0);
    let conversation = "TASK_STATE_COMPLETED Re I live in Zurich. (1 Zurich, 0 files)\n\
        TASK_STATE_COMPLETED Re Where? (1 Zurich, 0 files)\n\
        TASK_STATE_INPUT_REQUIRED Which colour?\nTASK_STATE_COMPLETED Noted: Blue\n2 of 3\n";
    assert_eq!(ran.stdout, conversation.repeat(2) + "True TASK_STATE_CANCELED\n");
}

#[test]
fn the_sdks_agent_is_a_member_that_follows_up_asks_fails_and_is_cancelled() {
    let Some(python) = require_env("FOLKMOOT_TEST_CLIENTS") else { return };
    for manner in ["streaming", "polled"] {
        let sandbox = Sandbox::new().var("GUIDE_KEY", "key-0123456789");
        let script = checkout("crates/cli/tests/python/a2a_agent.py");
        let (agent, url) =
            sandbox.spawn_and_read_line(sandbox.program(&python).args([&script, manner]));
        let member =
            format!("{{ name = 'guide', a2a = '{url}', headers_env = {{ X-Key = 'GUIDE_KEY' }} }}");
        sandbox.write("team.toml", format!("pattern = 'sequential'\nagents = [{member}]"));

        let first = sandbox.run(&[
            "run",
            "team.toml",
            "Hello.",
            "--thread",
            "t",
            "--max-cost",
            "1",
            "--json",
        ]);
        let report = first.exits(0).says("its cost is unknown").json();
        assert_eq!(
            (&report["output"], &report["usage"]["cost_usd"]),
            (&json!("Re Hello. (turn 1)"), &Value::Null)
        );
        sandbox
            .run(&["run", "team.toml", "Again.", "--thread", "t"])
            .exits(0)
            .prints("Re Again. (turn 2)");
        sandbox.run(&["run", "team.toml", "Fail."]).exits(1).says("its task failed. No seats");
        sandbox.run(&["run", "team.toml", "Ask me."]).exits(4).says("Which city?");
        let answered = sandbox.json(&["resume", "last", "--answer", "Bern"], 0);
        assert_eq!(answered["output"], "Re Bern (turn 2)");

        let endless = sandbox.spawn(&["run", "team.toml", "Never finish."]);
        wait_until(|| {
            sandbox
                .path("home/foreign-tasks")
                .read_dir()
                .unwrap()
                .any(|it| it.unwrap().metadata().unwrap().len() > 0)
        });
        endless.interrupt().exits(130);
        let calls = ["Hello.", "Again.", "Fail.", "Ask me.", "Bern", "Never finish."]
            .map(|it| format!("{it} key-0123456789\n"));
        assert_eq!(sandbox.read("calls"), calls.concat() + "cancelled\n");

        drop(agent);
        assert_eq!(sandbox.json(&["replay", answered["run_id"].as_str().unwrap()], 0), answered);
        sandbox.shell("grep -r key-0123456789 home").exits(1);
        sandbox.run(&["run", "team.toml", "Hello."]).exits(1).says("its card");
    }
}

#[test]
fn a_served_team_is_a_member_of_another_whose_cap_on_calls_counts_it() {
    let provider = FakeServer::start(clerk);
    let sandbox = Sandbox::with_teams(&provider).var("AUTH", format!("Bearer {TOKEN}"));
    let served = sandbox.serve(&[]);
    let team = |keys: &str| {
        let member =
            format!("[[agents]]\nname = 'far'\na2a = '{}/a2a/panel'\n{keys}", served.url());
        sandbox.write(
            "team.toml",
            format!(
                "pattern = 'debate'\nbudget.max_calls = 3\n{member}\n[[agents]]\nname = 'near'"
            ),
        );
        sandbox.run(&["run", "team.toml", "Ship?"])
    };
    team("headers_env.Authorization = 'AUTH'").exits(3).prints("The panel agrees");
    team("").exits(1).says("check its `headers_env`");
    team("headers_env.Authorization = 'UNSET'").exits(2).says("set that variable");
    team("model = 'lab/m'").exits(2).says("team.toml:6:").says("foreign agent");
    sandbox.write("team.toml", "pattern = 'sequential'\nagents = [{ name = 'far', a2a = 'https://ana:hunter2@x.example' }]");
    assert!(
        !sandbox
            .run(&["check", "team.toml"])
            .exits(2)
            .says("not an agent's address")
            .stderr
            .contains("hunter2")
    );
}

#[test]
fn tasks_outlive_a_killed_server() {
    let gate = Gate::default();
    let held = gate.clone();
    let provider =
        FakeServer::start(
            move |it| if it.system == "Chair." { held.hold(clerk(it)) } else { clerk(it) },
        );
    let sandbox = Sandbox::with_teams(&provider);
    let served = sandbox.serve(&[]);
    let asking = call(&served, TOKEN, "desk", "SendMessage", message("Ask me.", json!({})))["result"]["task"].clone();
    let at_once =
        with(message("Ship?", json!({})), json!({"configuration": {"returnImmediately": true}}));
    let working = call(&served, TOKEN, "panel", "SendMessage", at_once)["result"]["task"].clone();
    assert_eq!(working["status"]["state"], "TASK_STATE_WORKING");
    wait_until(|| provider.requests().len() == 4);
    drop(served);

    let served = sandbox.serve(&[]);
    assert_eq!(
        call(&served, TOKEN, "desk", "GetTask", json!({"id": asking["id"]}))["result"],
        asking
    );
    let answered = call(
        &served,
        TOKEN,
        "desk",
        "SendMessage",
        message("Blue", json!({"taskId": asking["id"]})),
    );
    assert_eq!(answered["result"]["task"]["artifacts"][0]["parts"][0]["text"], "Noted: Blue");

    let subscribe = json!({"jsonrpc": "2.0", "id": 1, "method": "SubscribeToTask", "params": {"id": working["id"]}});
    let stream = served.open(
        "POST /a2a/panel",
        &[("Authorization", &format!("Bearer {TOKEN}")), ("A2A-Version", "1.0")],
        &subscribe,
    );
    stream.peek(&mut [0]).unwrap();
    gate.open();
    let events = crate::served::Reply::read(stream).events();
    assert_eq!(
        events.last().unwrap()["result"]["statusUpdate"]["status"]["state"],
        "TASK_STATE_COMPLETED"
    );
    let texts = events
        .iter()
        .filter_map(|it| it["result"]["artifactUpdate"]["artifact"]["parts"][0]["text"].as_str());
    assert_eq!(texts.collect::<String>(), "The panel agrees on all of it.");
    assert_eq!(provider.requests().len(), 6);
}

#[test]
fn each_refusal_has_the_protocols_code() {
    let provider = FakeServer::start(clerk);
    let sandbox = Sandbox::with_teams(&provider);
    let served = sandbox.serve(&[]);
    let send = |text| {
        call(&served, TOKEN, "desk", "SendMessage", message(text, json!({})))["result"]["task"]["id"].clone()
    };
    let (done, waiting) = (send("Hi"), send("Run it."));
    for (token, team, method, params, code) in [
        (OTHER_TOKEN, "desk", "GetTask", json!({"id": done}), -32001),
        (TOKEN, "panel", "GetTask", json!({"id": done}), -32001),
        (TOKEN, "desk", "GetTask", json!({"id": "../../x"}), -32001),
        (TOKEN, "desk", "CancelTask", json!({"id": done}), -32002),
        (TOKEN, "desk", "CreateTaskPushNotificationConfig", json!({}), -32003),
        (TOKEN, "desk", "SubscribeToTask", json!({"id": done}), -32004),
        (TOKEN, "desk", "SendMessage", message("More", json!({"taskId": done})), -32004),
        (TOKEN, "desk", "SendMessage", message("yes", json!({"taskId": waiting})), -32004),
        (
            TOKEN,
            "desk",
            "SendMessage",
            message("", json!({"parts": [{"url": "file:///etc/hostname"}]})),
            -32005,
        ),
        (TOKEN, "desk", "SendMessage", message(" ", json!({})), -32602),
        (TOKEN, "desk", "SendMessage", json!({}), -32602),
        (TOKEN, "desk", "message/send", json!({}), -32601),
    ] {
        assert_eq!(
            call(&served, token, team, method, params.clone())["error"]["code"],
            code,
            "{method} {params}"
        );
    }
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "GetTask"});
    let unversioned = served.send_with(
        "POST /a2a/desk",
        &[("Authorization", &format!("Bearer {TOKEN}"))],
        &request,
    );
    assert_eq!(unversioned.is(200)["error"]["code"], -32009);
    assert_eq!(served.send(TOKEN, "POST /a2a/desk", &json!([1])).is(200)["error"]["code"], -32600);
    served.send("", "POST /a2a/desk", &request).is(401);
    assert_eq!(
        call(&served, OTHER_TOKEN, "desk", "ListTasks", json!({}))["result"]["totalSize"],
        0
    );
    let cancelled = call(&served, TOKEN, "desk", "CancelTask", json!({"id": waiting}));
    assert_eq!(cancelled["result"]["status"]["state"], "TASK_STATE_CANCELED");
    assert!(!sandbox.path("ran").exists());
}
