//! The settings of models, the clouds, and `doctor --live`.

use folkmoot_testkit::{Answer, FakeRequest, FakeServer, require_env};
use serde_json::{Value, json};

use crate::support::{Sandbox, checkout};

#[test]
fn reasoning_and_body_come_from_the_nearest_place_and_a_dropped_setting_warns_once() {
    let server = FakeServer::start(|_| Answer::text("ok"));
    let sandbox = Sandbox::on(&server);
    sandbox.run(&["profile", "create", "deep", "--model", "lab/m", "--reasoning", "high"]).exits(0);
    let team = "pattern = 'sequential'
        providers.lab = { body = { seed = 1, top_p = 0.1, top_k = 5 }, models.m.body = { top_p = 0.2 } }
        agents = [
            { name = 'a', reasoning = 'Low', body = { seed = 2 } },
            { name = 'b', profile = 'deep' },
            { name = 'c', model = 'lab/gpt-6.2-sol', temperature = 0.3 },
            { name = 'd', model = 'lab/gpt-6.2-sol', temperature = 0.3 },
        ]";
    let ran = sandbox.write("team.toml", team).run(&["run", "team.toml", "Go", "--quiet"]).exits(0);
    assert_eq!(ran.stderr.matches("takes no `temperature`").count(), 1, "{ran:?}");
    let sent = |at: usize| {
        let json = &server.requests()[at].json;
        json!([json["reasoning_effort"], json["seed"], json["top_p"], json["top_k"]])
    };
    assert_eq!([sent(0), sent(1)], [json!(["low", 2, 0.2, 5]), json!(["high", 1, 0.2, 5])]);
    sandbox.run(&["replay", "last"]).exits(0);
    sandbox.run(&["fork", "last", "--at", "2", "--reasoning", "medium"]).exits(0);
    assert_eq!((server.requests().len(), &sent(4)[0]), (7, &json!("medium")));

    sandbox.write("team.toml", team.replace("seed = 2", "max_tokens = 9"));
    sandbox
        .run(&["check", "team.toml"])
        .exits(2)
        .says("team.toml:4:")
        .says("cannot set `max_tokens`");
}

#[test]
fn the_cloud_recipes_of_the_docs_reach_their_routes_with_their_keys_and_prices() {
    let docs = std::fs::read_to_string(checkout("docs/providers.md")).unwrap();
    let recipes = docs.split("## Clouds").nth(1).unwrap().split("```toml\n").nth(1).unwrap();
    let recipes = recipes.split("```").next().unwrap().replace("https://", "http://");
    let server = FakeServer::start(|_| Answer::text("ok").usage(100, 10));
    let sandbox = Sandbox::new()
        .var("AZURE_OPENAI_API_KEY", "azure-key")
        .var("AWS_BEARER_TOKEN_BEDROCK", "aws-key");
    // The fake server is the proxy, so no cloud is looked up.
    let sandbox = sandbox.var("HTTP_PROXY", server.url());
    sandbox.write(
        "home/config.toml",
        recipes.replace(r#""gcloud", "auth", "print-access-token""#, "'echo', 'token'"),
    );
    for (at, (model, path, header, key)) in [
        (
            "azure/my-deployment",
            "azure.com/openai/v1/responses",
            "authorization",
            "Bearer azure-key",
        ),
        (
            "bedrock/anthropic.claude-opus-5",
            "api.aws/anthropic/v1/messages",
            "x-api-key",
            "aws-key",
        ),
        (
            "vertex/gemini-3.8-flash",
            "google/models/gemini-3.8-flash:streamGenerateContent?alt=sse",
            "authorization",
            "Bearer token",
        ),
        (
            "vertex-claude/claude-opus-5",
            "anthropic/models/claude-opus-5:streamRawPredict",
            "authorization",
            "Bearer token",
        ),
    ]
    .into_iter()
    .enumerate()
    {
        let report = sandbox.json(&["ask", "Hi", "--model", model, "--max-cost", "1"], 0);
        let sent = &server.requests()[at];
        assert!(sent.path.ends_with(path) && sent.headers[header] == key, "{sent:?}");
        assert!(report["usage"]["cost_usd"].as_f64().unwrap() > 0.0);
    }
}

#[test]
fn an_expired_key_is_fetched_again_and_a_proxys_login_stays_out_of_the_trace() {
    let server = FakeServer::start(|request| match request.api_key() {
        Some("secret-number-2") => Answer::text("ok"),
        _ => Answer::status(401),
    });
    let sandbox =
        Sandbox::new().var("LAB_PROXY", server.url().replace("//", "//me:hunter2hunter2@"));
    let team = "pattern = 'sequential'\nagents = [{ name = 'a', model = 'lab/m' }]
        [providers.lab]
        base_url = 'http://lab.invalid'
        proxy_env = 'LAB_PROXY'
        api_key_command = ['sh', '-c', 'echo >> asked; echo secret-number-$(wc -l < asked)']";
    let report = sandbox.write("t/team.toml", team).json(&["run", "t/team.toml", "Go"], 0);
    assert!(server.requests()[1].headers["proxy-authorization"].starts_with("Basic "));
    let trace = sandbox.read(report["trace"].as_str().unwrap());
    assert!(
        !trace.contains("hunter2")
            && !trace.contains("number-2")
            && sandbox.read("t/asked") == "\n\n"
    );

    sandbox
        .write("t/team.toml", team.replace("echo >> asked;", "echo Sign in first. >&2; exit 3;"));
    sandbox
        .run(&["run", "t/team.toml", "Go"])
        .exits(1)
        .says("`api_key_command` failed")
        .says("Sign in first.");
    sandbox.write(
        "t/team.toml",
        team.replace("proxy_env = 'LAB_PROXY'", "proxy = 'http://me:pw@proxy.invalid'"),
    );
    sandbox.run(&["check", "t/team.toml"]).exits(2).says("name that in `proxy_env`");
}

fn states(report: &Value) -> Vec<&str> {
    report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|check| check["state"].as_str().unwrap())
        .collect()
}

fn able(request: &FakeRequest) -> Answer {
    let answer = match (request.after_tool, request.tools.first()) {
        (true, _) => Answer::text(&request.tool_results[0]),
        (_, Some(tool)) => Answer::call(tool, json!({"door": "front"})),
        _ if request.schema.is_some() => Answer::text(r#"{"city": "Paris"}"#),
        _ => Answer::text(if request.media.is_empty() { "Monday and the rest" } else { "Green" }),
    };
    answer.usage(50, 10)
}

#[test]
fn a_live_trial_tells_what_works_from_what_does_not() {
    type Model = fn(&FakeRequest) -> Answer;
    let cases: [(Model, i32, &str); 5] = [
        (able, 0, "works works works works works works"),
        (|it| able(it).without_usage(), 0, "works works works works works missing"),
        (
            |_| Answer::text("No."),
            0,
            "wrong_answer missing wrong_answer wrong_answer wrong_answer works",
        ),
        (
            |it| if it.tools.is_empty() { able(it).usage(9_000, 9) } else { Answer::status(400) },
            1,
            "works works fails works works fails",
        ),
        (|_| Answer::status(401), 1, "fails not_tried not_tried not_tried not_tried not_tried"),
    ];
    for (model, code, expected) in cases {
        let server = FakeServer::start(model);
        let sandbox = Sandbox::on(&server);
        sandbox.run(&["doctor"]).exits(0);
        assert_eq!(server.connections(), 0);
        let report = sandbox.json(&["doctor", "--live"], code);
        assert_eq!(states(&report).join(" "), expected, "{report:#}");
    }
    let server = FakeServer::start(able);
    let sandbox =
        Sandbox::new().var("ANTHROPIC_API_KEY", "k").var("ANTHROPIC_BASE_URL", server.url());
    sandbox
        .run(&["doctor", "--live", "anthropic/claude-haiku-5-5"])
        .exits(0)
        .says("$0.05")
        .prints("typed answer  works");
}

#[test]
fn a_live_trial_of_llama_server_finds_all_but_images() {
    let Some(url) = require_env("FOLKMOOT_TEST_LLAMA_URL") else { return };
    let sandbox = Sandbox::new();
    sandbox.write(
        "home/config.toml",
        format!("[providers.llama]\nbase_url = '{url}'\nmodels.smollm2.max_output_tokens = 96"),
    );
    let report = sandbox.json(&["doctor", "--live", "llama/smollm2"], 0);
    assert_eq!(
        states(&report),
        ["works", "works", "works", "works", "missing", "works"],
        "{report:#}"
    );
}
