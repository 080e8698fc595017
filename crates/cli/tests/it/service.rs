//! Our own routes with an API token, and a server behind a proxy.

use folkmoot_testkit::FakeServer;
use serde_json::{Value, json};

use crate::served::{Gate, OTHER_TOKEN, Reply, TOKEN, chat, clerk, with};
use crate::support::{Sandbox, wait_until};

fn desk(request: &str) -> Value {
    json!({"team": "desk", "request": request})
}

#[test]
fn a_run_takes_a_thread_variables_labels_a_budget_files_and_a_key() {
    let provider = FakeServer::start(clerk);
    let sandbox = Sandbox::with_teams(&provider);
    sandbox.run(&["budget", "set", "month", "--per", "month", "--max-tokens", "50000"]).exits(0);
    let served = sandbox.serve(&[]);
    let files = json!([{"name": "/etc/hostname", "text": "I live in Zurich."}, {"name": "b.txt", "data": "SGVsbG8"}]);
    let body = with(
        desk("Read."),
        json!({"thread": "t", "vars": {"tone": "kind"}, "labels": {"a": "b"}, "budget": "month", "files": files}),
    );
    let keyed = [("Authorization", &*format!("Bearer {TOKEN}")), ("Idempotency-Key", "k")];
    let [one, other] = [(); 2]
        .map(|()| served.open("POST /api/v1/runs", &keyed, &body))
        .map(|it| Reply::read(it).is(202));
    assert_eq!(one, other);
    served.send_with("POST /api/v1/runs", &keyed, &desk("Else.")).is(409);

    let id = one["id"].as_str().unwrap();
    let result = served.result(&served.operator, id);
    assert_eq!(result, sandbox.json(&["replay", id], 0));
    assert_eq!(served.result(TOKEN, id), with(result.clone(), json!({"trace": null})));
    let sent = &provider.requests()[0];
    assert!(sent.system == "Be kind." && sent.last_user_text.contains("Hello"), "{sent:?}");
    assert_eq!(
        sandbox.json(&["budget", "list"], 0)[0]["spent"]["total_tokens"],
        provider.bill().total_tokens()
    );

    let follow_up = with(desk("Where?"), json!({"thread": "t"}));
    for (token, told) in [(TOKEN, "1 Zurich"), (OTHER_TOKEN, "0 Zurich")] {
        let answer = served.result(token, &served.start(token, follow_up.clone()));
        assert!(answer["output"].as_str().unwrap().contains(told), "{answer}");
    }
    assert_eq!(served.get(TOKEN, "/threads/t")["total"], 2);
    assert_eq!(served.get(OTHER_TOKEN, "/threads")["items"][0]["name"], "t");
    assert_eq!(served.get(TOKEN, "/runs?label=a%3Db")["items"][0]["id"], id);

    let description = served.get(TOKEN, "/openapi.json");
    let fits = |schema: &Value, value: &Value| {
        let schema = schema["content"]["application/json"].get("schema").unwrap();
        let schema = json!({"allOf": [schema], "components": description["components"]});
        jsonschema::validate(&schema, value).map_err(|error| error.to_string())
    };
    let paths = &description["paths"];
    fits(&paths["/runs"]["post"]["requestBody"], &body).unwrap();
    fits(&paths["/runs"]["post"]["requestBody"], &json!({"team": 1})).unwrap_err();
    for path in ["/runs", "/runs/{id}", "/runs/{id}/result", "/threads", "/budgets", "/teams"] {
        fits(
            &paths[path]["get"]["responses"]["200"],
            &served.get(&served.operator, &path.replace("{id}", id)),
        )
        .unwrap();
    }
}

#[test]
fn an_api_token_runs_teams_and_reads_its_own_runs_and_nothing_else() {
    let provider = FakeServer::start(clerk);
    let sandbox = Sandbox::with_teams(&provider);
    let served = sandbox.serve(&[]);
    let id = served.start(TOKEN, desk("Run it."));
    assert_eq!(served.result(TOKEN, &id)["status"], "waiting");

    for (path, methods) in served.get(TOKEN, "/openapi.json")["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let route = format!("{} /api/v1{}", method.to_uppercase(), path.replace("{id}", &id));
            served.send("", &route, &json!({})).is(401);
            if operation["security"].as_array().unwrap().len() == 1 {
                served.send(TOKEN, &route, &json!({})).is(403);
            } else if path.starts_with("/runs/") {
                served.send(OTHER_TOKEN, &route, &json!({})).is(404);
            }
        }
    }
    assert_eq!(served.get(OTHER_TOKEN, "/runs")["total"], 0);
    for (more, status) in [
        (json!({"model": "lab/big"}), 403),
        (json!({"max_tokens": 0}), 403),
        (json!({"max_tokens": 90_001}), 403),
        (json!({"team": "panel", "max_tokens": 300_001}), 403),
        (json!({"team": "unready"}), 404),
        (json!({"files": [{"path": "/etc/hostname"}]}), 400),
        (json!({"files": [{"name": "/etc/hostname"}]}), 400),
        (json!({"trace": "out.jsonl"}), 400),
        (json!({"budget": "none"}), 400),
        (json!({"labels": {"a": "b\nc"}}), 400),
    ] {
        served.send(TOKEN, "POST /api/v1/runs", &with(desk("Hi"), more)).is(status);
    }
    assert_eq!(provider.bill().calls, 1);
    let lowered = served.start(TOKEN, with(desk("Hi"), json!({"max_tokens": 10})));
    assert_eq!(served.result(TOKEN, &lowered)["status"], "budget_exhausted");

    let question = &served.get(TOKEN, &format!("/runs/{id}"))["questions"][0]["id"];
    let (route, approval) = (
        format!("POST /api/v1/runs/{id}/respond"),
        json!({"question": question, "response": "approve"}),
    );
    served.send(TOKEN, &route, &approval).is(403);
    served.send(&served.operator, &route, &approval).is(202);
    assert_eq!(served.result(TOKEN, &id)["status"], "completed");
    let environment = sandbox.read("ran");
    assert!(environment.contains("PATH=") && !environment.contains("token-of"), "{environment}");
}

#[test]
fn a_proxy_gets_its_host_name_and_a_health_route() {
    let provider = FakeServer::start(clerk);
    let sandbox = Sandbox::with_teams(&provider);
    let served = sandbox.serve(&["--allow-host", "agents.example"]);
    let bearer = format!("Bearer {TOKEN}");
    let get = |route, host, more| {
        served.send_with(route, &[("Authorization", &bearer), ("Host", host), more], &Value::Null)
    };
    get("GET /v1/models", "Agents.example:443", ("Origin", "https://Agents.example:443")).is(200);
    get("GET /v1/models", "agents.example", ("Origin", "https://other.example")).is(403);
    get("GET /v1/models", "other.example", ("X", "")).is(403);
    assert_eq!(
        served.send_with("GET /health", &[("Host", "10.0.0.7")], &Value::Null).is(200)["status"],
        "ok"
    );
    let card = get(
        "GET /a2a/desk/.well-known/agent-card.json",
        "agents.example",
        ("X-Forwarded-Proto", "https"),
    )
    .is(200);
    assert_eq!(card["supportedInterfaces"][0]["url"], "https://agents.example/a2a/desk");

    sandbox.run(&["serve", "--api-token-env", "sk-typed-here"]).exits(2).says("is not set");
    sandbox.run(&["serve", "--allow-host", "https://agents.example"]).exits(2).says("no scheme");
    sandbox.run(&["serve", "--budget", "none"]).exits(2).says("budget set");
}

#[test]
fn runs_are_bounded_and_sigterm_lets_calls_settle_for_the_next_server_to_go_on_from() {
    let gate = Gate::default();
    let held = gate.clone();
    let provider = FakeServer::start(move |request| held.hold(clerk(request)));
    let sandbox = Sandbox::with_teams(&provider);
    let served = sandbox.serve(&["--max-runs", "2"]);
    let id = served.start(TOKEN, json!({"team": "panel", "request": "Ship?"}));
    let chatting = served.open(
        "POST /v1/chat/completions",
        &[("Authorization", &format!("Bearer {TOKEN}"))],
        &chat("desk", "Hi"),
    );
    wait_until(|| provider.requests().len() == 3);
    let busy = served.send(TOKEN, "POST /v1/chat/completions", &chat("desk", "Hi"));
    assert!(
        busy.is(429)["error"]["code"] == "rate_limit_exceeded" && busy.head.contains("retry-after")
    );
    served.send(TOKEN, &format!("GET /api/v1/runs/{id}/result"), &Value::Null).is(409);

    served.process.signal("TERM");
    wait_until(|| served.send("", "GET /health", &Value::Null).status() == 503);
    served.send(TOKEN, "POST /api/v1/runs", &desk("Hi")).is(503);
    gate.open();
    Reply::read(chatting).is(200);
    served.process.wait().exits(0);
    let usage = &sandbox.json(&["spend"], 0)["total"]["usage"];
    assert_eq!(
        (&usage["total_tokens"], &usage["estimated"]),
        (&json!(provider.bill().total_tokens()), &json!(false))
    );

    assert_eq!(sandbox.serve(&[]).result(TOKEN, &id)["output"], "The panel agrees on all of it.");
    assert_eq!(provider.bill().calls, 4);
}

#[cfg(feature = "nats")]
#[test]
fn two_servers_on_one_hub_share_budgets_threads_and_keys() {
    let Some(nats) = folkmoot_testkit::NatsServer::start() else { return };
    let provider = FakeServer::start(clerk);
    let home = Sandbox::with_teams(&provider);
    home.run(&["run", "teams/desk.toml", "I live in Zurich.", "--thread", "old"]).exits(0);
    let homes =
        [home, Sandbox::with_teams(&provider)].map(|it| it.var("FOLKMOOT_NATS_URL", nats.url()));
    for home in &homes {
        home.run(&["run", "teams/desk.toml", "Where?", "--thread", "old"])
            .exits(0)
            .prints("1 Zurich");
    }
    homes[1].run(&["thread", "show", "old"]).exits(0).prints("I live in Zurich.");

    homes[0].run(&["budget", "set", "calls", "--per", "month", "--max-calls", "7"]).exits(0);
    let servers = homes.each_ref().map(|home| home.serve(&["--budget", "calls"]));
    std::thread::scope(|scope| {
        for server in servers.iter().cycle().take(6) {
            scope.spawn(|| {
                server.result(TOKEN, &server.start(TOKEN, with(desk("Hi"), json!({"thread": "t"}))))
            });
        }
    });
    assert!(servers.iter().all(|server| server.get(TOKEN, "/threads/t")["total"] == 6));
    assert_eq!(provider.requests().last().unwrap().transcript.matches("Re Hi").count(), 5);

    let keyed = [("Authorization", &*format!("Bearer {TOKEN}")), ("Idempotency-Key", "k")];
    let [one, other] = servers
        .each_ref()
        .map(|it| it.send_with("POST /v1/chat/completions", &keyed, &chat("desk", "Hi")).is(200));
    assert_eq!(one["id"], other["id"]);
    servers[1].send(TOKEN, "POST /v1/chat/completions", &chat("desk", "Hi")).is(429);
    homes[0].run(&["thread", "remove", "old"]).exits(0);
    assert_eq!(homes[1].json(&["thread", "list"], 0).as_array().unwrap().len(), 1);
}

#[cfg(unix)]
#[test]
fn a_question_that_is_shown_at_a_terminal_is_answered_through_the_server() {
    let provider = FakeServer::start(clerk);
    let sandbox = Sandbox::with_teams(&provider).var("TERM", "xterm").var("NO_COLOR", "1");
    let served = sandbox.serve(&[]);
    let mut terminal = sandbox.on_terminal(&["run", "teams/desk.toml", "Ask me."]);
    terminal.after("Which colour?");

    let runs = served.get(&served.operator, "/runs");
    let run = format!("/runs/{}", runs["items"][0]["id"].as_str().unwrap());
    let question = &served.get(&served.operator, &run)["questions"][0]["id"];
    let answer = json!({"question": question, "response": {"text": "Teal."}});
    served.send(&served.operator, &format!("POST /api/v1{run}/respond"), &answer).is(202);
    terminal.after("Noted: Teal.");
    assert_eq!(terminal.exit_code(), Some(0));
}
