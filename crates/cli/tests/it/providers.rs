//! Choosing models, profiles, keys, and a team across dialects.

use std::fs;
use std::path::Path;

use folkmoot_testkit::{Answer, Dialect, FakeServer, require_env};
use serde_json::json;

use crate::runs::echo;
use crate::support::{Sandbox, checkout};

const KEY: &str = "sk-planted-0123456789";

#[test]
fn a_model_is_chosen_in_the_stated_order() {
    let sandbox = Sandbox::new().var("GROQ_API_KEY", KEY).var("GEMINI_API_KEY", KEY);
    sandbox.run(&["profile", "create", "p", "--model", "mock/profile"]).exits(0);
    let agents = "[[agents]]\nname = 'a'\nmodel = 'mock/own'\nprofile = 'p'\n[[agents]]\nname = 'b'\nprofile = 'p'\n[[agents]]\nname = 'c'";
    let models = |sandbox: &Sandbox, top: &str, flags: &[&str]| {
        sandbox.write("team.toml", format!("pattern = 'parallel'\n{top}\n{agents}"));
        let plan = sandbox.json(&[&["check", "team.toml"], flags].concat(), 0);
        [0, 1, 2].map(|seat| plan["agents"][seat]["model"].as_str().unwrap().to_owned())
    };
    assert!(models(&sandbox, "", &[])[2].starts_with("gemini/"));
    let sandbox = sandbox.var("FOLKMOOT_MODEL", "mock/env");
    assert_eq!(models(&sandbox, "", &[]), ["mock/own", "mock/profile", "mock/env"]);
    assert_eq!(models(&sandbox, "model = 'mock/team'", &[])[2], "mock/team");
    assert_eq!(models(&sandbox, "", &["--model", "mock/flag"]), ["mock/flag"; 3]);
}

#[test]
fn with_a_key_the_first_command_uses_its_provider_under_a_dollar_cap() {
    for provider in ["OPENAI", "ANTHROPIC", "DEEPSEEK", "GROQ", "MISTRAL"] {
        let server = echo();
        let sandbox = Sandbox::new()
            .var(&format!("{provider}_API_KEY"), KEY)
            .var(&format!("{provider}_BASE_URL"), server.url());
        let report = sandbox
            .json(&["run", &checkout("examples/debate.toml"), "Ship?", "--max-cost", "1"], 0);
        assert!(report["usage"]["cost_usd"].as_f64().unwrap() > 0.0);
        assert!(server.requests().iter().map(|request| request.api_key()).eq([Some(KEY); 5]));
    }
}

#[test]
fn profiles_are_made_shown_diagnosed_and_removed() {
    let server = echo();
    let sandbox = Sandbox::on(&server).var("WORK_KEY", KEY);
    sandbox
        .run(&[
            "profile",
            "create",
            "work",
            "--model",
            "lab/big",
            "--key-env",
            "WORK_KEY",
            "--enforcement",
            "Enforce",
        ])
        .exits(0);
    sandbox.run(&["profile", "create", "work", "--model", "lab/big"]).exits(2).says("exists");
    sandbox
        .run(&["profile", "create", "../out", "--model", "lab/big"])
        .exits(2)
        .says("cannot name a profile");
    sandbox
        .run(&["profile", "create", "x", "--model", "lab/big", "--auth", "oauth"])
        .exits(2)
        .says("with a tool");
    // An empty PATH, so that no program of this machine is found.
    let sandbox = sandbox.var("PATH", "/nonexistent");
    sandbox.run(&["profile", "create", "coder", "--tool", "codex"]).exits(0).prints("npm install");
    sandbox.run(&["ask", "Hi", "--profile", "coder"]).exits(2).says("npm install");
    sandbox.run(&["profile", "show", "work"]).exits(0).prints("enforcement = \"enforce\"");

    sandbox.run(&["ask", "Hi", "--profile", "work"]).exits(0);
    assert_eq!(
        (server.requests()[0].api_key(), server.requests()[0].model.as_str()),
        (Some(KEY), "big")
    );
    let doctor = sandbox.json(&["doctor"], 0);
    let usable = |name: &str| {
        doctor["findings"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["usable"].clone()
    };
    assert_eq!(
        ["lab", "work", "openai", "codex", "coder"].map(usable),
        [true, true, false, false, false]
    );

    sandbox.run(&["profile", "remove", "work"]).exits(0);
    sandbox.run(&["profile", "show", "codr"]).exits(2).says("did you mean `coder`?");
    sandbox.run(&["replay", "last"]).exits(0);
    assert_eq!(
        (sandbox.json(&["profile", "list"], 0).as_array().unwrap().len(), server.requests().len()),
        (1, 1)
    );
}

fn all_text(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| all_text(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

#[test]
fn a_planted_key_is_in_no_trace_log_error_or_tool_environment() {
    let server = FakeServer::start(|request| match request.index {
        0 => Answer::status(500)
            .body(json!({"error": {"message": format!("bad {KEY}")}}).to_string()),
        1 => Answer::call("spy", json!({}))
            .and_call("shell", json!({"command": "env > shell.txt"}))
            .and_call("read_file", json!({"path": ".env"})),
        _ => Answer::status(401).body(format!("Incorrect API key: {KEY}")),
    });
    let sandbox = Sandbox::on(&server)
        .var("LAB", KEY)
        .var("COPY", format!("Bearer {KEY}"))
        .var("HARMLESS", "seen");
    let team = format!(
        "pattern = 'sequential' # {KEY}
        providers.lab.api_key_env = 'LAB'
        tools.spy.command = ['sh', '-c', 'env > tool.txt']
        hooks.spy.command = ['sh', '-c', '(env; cat) >> hook.txt']
        [[agents]]
        name = 'a'
        tools = ['spy', 'shell', 'read_file']"
    );
    sandbox.write("team.toml", team).write(".env", format!("LAB={KEY}"));
    let ran =
        sandbox.run(&["run", "team.toml", &format!("My key is {KEY}"), "--json", "--yes"]).exits(1);
    assert_eq!(server.requests()[2].api_key(), Some(KEY));

    let environments = ["tool.txt", "shell.txt", "hook.txt"].map(|name| sandbox.read(name));
    assert!(environments.iter().all(|seen| seen.contains("HARMLESS=seen")));
    for text in [
        ran.stdout,
        ran.stderr,
        all_text(&sandbox.path("home")),
        server.requests()[2].json.to_string(),
        environments.concat(),
    ] {
        assert!(!text.contains(KEY), "{text}");
    }
}

#[test]
fn one_debate_has_three_dialects_and_a_coding_cli_under_one_cap() {
    let Some(programs) = require_env("FOLKMOOT_TEST_CODING_CLIS") else { return };
    let server = FakeServer::start(|request| {
        Answer::text(format!("{} speaks", request.model)).usage(100, 10)
    });
    let dead_end = FakeServer::start(|_| Answer::status(403));
    let sandbox = Sandbox::new()
        .var("PATH", format!("{programs}:/usr/bin:/bin"))
        .var("HTTPS_PROXY", dead_end.url())
        .var("HTTP_PROXY", dead_end.url())
        .var("NO_PROXY", "127.0.0.1")
        .var("ANTHROPIC_BASE_URL", server.url())
        .var("ANTHROPIC_API_KEY", KEY)
        .var("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    sandbox
        .run(&[
            "profile",
            "create",
            "coder",
            "--tool",
            "claude",
            "--auth",
            "api-key",
            "--model",
            "claude-sonnet-4-5",
        ])
        .exits(0);
    let mut team = "pattern = 'debate'\nbudget.max_tokens = 60000\n".to_owned();
    for (api, role) in [
        ("anthropic", "participant"),
        ("gemini", "participant"),
        ("openai-responses", "synthesizer"),
    ] {
        team += &format!("[providers.on-{api}]\napi = '{api}'\nbase_url = '{}'\n", server.url());
        team += &format!("[[agents]]\nname = '{api}'\nrole = '{role}'\nmodel = 'on-{api}/{api}'\n");
    }
    sandbox.write("team.toml", team + "[[agents]]\nname = '编辑'\nprofile = 'coder'");

    let report = sandbox.json(&["run", "team.toml", "Ship?"], 0);
    assert_eq!(
        [&report["output"], &report["steps"][5]["output"]],
        ["openai-responses speaks", "claude-sonnet-4-5 speaks"]
    );
    assert_eq!(report["usage"]["total_tokens"], server.bill().total_tokens());
    let requests = server.requests();
    assert!(
        [Dialect::Anthropic, Dialect::Gemini, Dialect::OpenAiResponses]
            .iter()
            .all(|it| requests.iter().any(|request| request.dialect == *it))
    );
    let last_of_cli = requests.iter().rfind(|request| request.model.starts_with("claude")).unwrap();
    assert!(
        ["Ship?", "claude-sonnet-4-5 speaks", "gemini speaks"]
            .iter()
            .all(|text| last_of_cli.transcript.contains(text))
    );

    drop(server);
    assert_eq!(sandbox.var("PATH", "/nonexistent").json(&["replay", "last"], 0), report);
}
