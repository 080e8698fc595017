//! Coding CLIs, other programs and tools whose own requests are held to a team's budget.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use folkmoot_testkit::{Answer, Dialect, FakeRequest, FakeServer, require_env};
use serde_json::json;

use crate::exec::{KEY, echo};
use crate::support::{Sandbox, obedient, wait_until};

const PROGRAMS: [(&str, &str); 3] =
    [("claude", "claude-sonnet-4-5"), ("codex", "gpt-5.4"), ("gemini", "gemini-2.5-pro")];

/// The real programs, each with a profile of its name, that can reach nothing but `server`.
fn real_programs(server: &FakeServer, dead_end: &FakeServer) -> Option<Sandbox> {
    let path = format!("{}:/usr/bin:/bin", require_env("FOLKMOOT_TEST_CODING_CLIS")?);
    let sandbox = Sandbox::with_vendors(server)
        .var("PATH", path)
        .var("CODEX_API_KEY", KEY)
        .var("NO_PROXY", "127.0.0.1");
    let sandbox = sandbox
        .var("HTTP_PROXY", dead_end.url())
        .var("HTTPS_PROXY", dead_end.url())
        .var("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    let codex =
        "check_for_update_on_startup = false\nanalytics.enabled = false\nfeatures.plugins = false";
    let gemini = json!({"privacy": {"usageStatisticsEnabled": false}, "general": {"enableAutoUpdate": false}}).to_string();
    for (program, model) in PROGRAMS {
        sandbox
            .run(&[
                "profile", "create", program, "--tool", program, "--model", model, "--auth",
                "api-key",
            ])
            .exits(0);
    }
    sandbox
        .write("home/profiles/codex/config/config.toml", codex)
        .write("home/.codex/config.toml", codex);
    sandbox
        .write("home/profiles/gemini/config/.gemini/settings.json", &gemini)
        .write("home/.gemini/settings.json", gemini);
    Some(sandbox)
}

/// Each call differs from the last, or the programs would stop by themselves.
fn endless(request: &FakeRequest) -> Answer {
    let pattern = format!("*.{}", request.index);
    match request.dialect {
        Dialect::Anthropic => Answer::call("Glob", json!({"pattern": pattern})),
        Dialect::Gemini => Answer::call("glob", json!({"pattern": pattern})),
        _ => Answer::call("exec_command", json!({"cmd": format!("echo '{pattern}'")})),
    }
}

fn team_of(programs: &[&str]) -> String {
    let agents =
        programs.iter().map(|name| format!("[[agents]]\nname = '{name}'\nprofile = '{name}'\n"));
    format!(
        "pattern = '{}'\n{}",
        if programs.len() > 1 { "parallel" } else { "sequential" },
        agents.collect::<String>()
    )
}

/// What the server has billed at the listed prices.
fn dollars(server: &FakeServer) -> f64 {
    let cost = |request: &Arc<FakeRequest>| {
        let info = |name| {
            folkmoot::Provider::model(
                &folkmoot::http::HttpProvider::named(name, &folkmoot::Env::empty())
                    .unwrap()
                    .api_key(folkmoot::Secret::new("k"))
                    .build()
                    .unwrap(),
                &request.model,
            )
        };
        let price = ["anthropic", "openai", "gemini"]
            .into_iter()
            .find_map(|name| info(name).unwrap().info().price)
            .unwrap();
        price
            .cost(&folkmoot::Usage::new(request.prompt_bytes, request.max_output_tokens.unwrap()))
            .usd()
    };
    server.requests().iter().map(cost).sum()
}

#[test]
fn real_programs_in_an_endless_loop_stop_within_the_cap_and_use_most_of_it() {
    for (programs, cap) in [
        (&["claude"][..], 3.0),
        (&["codex"], 3.0),
        (&["gemini"], 3.0),
        (&["claude", "codex", "gemini"], 12.0),
    ] {
        let (server, dead_end) =
            (FakeServer::start(endless).lenient(), FakeServer::start(|_| Answer::status(403)));
        let Some(sandbox) = real_programs(&server, &dead_end) else { return };
        sandbox.write("team.toml", team_of(programs));
        let report = sandbox.json(
            &["run", "team.toml", "Go on.", "--max-tokens", "0", "--max-cost", &cap.to_string()],
            3,
        );
        let billed = dollars(&server);
        println!("{programs:?}: {billed} of {cap} in {} requests", server.bill().calls);
        assert!((0.8 * cap..=cap).contains(&billed), "{programs:?}: {billed} {report}");
        assert!((report["usage"]["cost_usd"].as_f64().unwrap() - billed).abs() < 1e-6, "{report}");
        assert!(server.requests().iter().all(|it| it.api_key() == Some(KEY)));
        assert_eq!(sandbox.json(&["replay", "last"], 3)["usage"], report["usage"]);
    }
}

#[test]
fn three_real_programs_run_at_once_under_one_dollar_cap_and_then_replay_and_fork() {
    let all_three = Arc::new(tokio::sync::Barrier::new(3));
    let together = move |request: &FakeRequest| {
        let all_three = Arc::clone(&all_three);
        let answer = Answer::text("Yes.").usage(900, 5);
        if request.index < 3 { answer.after(async move { all_three.wait().await }) } else { answer }
    };
    let (server, dead_end) =
        (FakeServer::start(together).lenient(), FakeServer::start(|_| Answer::status(403)));
    let Some(sandbox) = real_programs(&server, &dead_end) else { return };
    sandbox.write("team.toml", team_of(&["claude", "codex", "gemini"]));
    let report =
        sandbox.json(&["run", "team.toml", "Ship?", "--max-tokens", "0", "--max-cost", "5"], 0);
    assert_eq!(report["usage"]["total_tokens"], server.bill().total_tokens());
    assert_eq!(sandbox.json(&["replay", "last"], 0)["output"], report["output"]);
    assert_eq!(sandbox.json(&["fork", "last", "--at", "3"], 0)["usage"]["total_tokens"], 905);
}

#[test]
fn a_cancelled_program_is_charged_what_it_used_and_resumes() {
    let may_end = Arc::new(AtomicBool::new(false));
    let ends = Arc::clone(&may_end);
    let answer = move |request: &FakeRequest| match request.index {
        _ if ends.load(Ordering::Relaxed) => Answer::text("Done.").usage(1_000, 10),
        0 | 1 => endless(request).usage(1_000, 10),
        _ => Answer::stall(),
    };
    let (server, dead_end) =
        (FakeServer::start(answer).lenient(), FakeServer::start(|_| Answer::status(403)));
    let Some(sandbox) = real_programs(&server, &dead_end) else { return };
    let running = sandbox.spawn(&["ask", "--profile", "claude", "Go on.", "--max-cost", "5"]);
    wait_until(|| server.bill().calls == 3);
    running.interrupt().exits(130);
    // Two requests at their real cost, and the hold of the third, which rests on what the second reported.
    let charged = sandbox.last_tokens();
    assert!((2_020 + 32_000..2_020 + 36_000).contains(&charged), "{charged}");
    may_end.store(true, Ordering::Relaxed);
    assert_eq!(sandbox.json(&["resume", "last"], 0)["usage"]["total_tokens"], charged + 1_010);
    assert_eq!(sandbox.json(&["replay", "last"], 0)["output"], "Done.");
}

#[test]
fn real_programs_stop_at_the_cap_of_exec() {
    let lines = [
        "claude --print --model claude-sonnet-4-5 Go",
        "codex exec --skip-git-repo-check --model gpt-5.4 Go",
        "gemini --skip-trust --model gemini-2.5-pro --prompt Go",
    ];
    for line in lines {
        let (server, dead_end) =
            (FakeServer::start(endless).lenient(), FakeServer::start(|_| Answer::status(403)));
        let Some(sandbox) = real_programs(&server, &dead_end) else { return };
        let ran = sandbox.shell(&format!("folkmoot exec --max-cost 3 -- {line}")).exits(3);
        assert!((2.4..=3.0).contains(&dollars(&server)), "{line}: {} {ran:?}", dollars(&server));
    }
}

const FAKE_CLAUDE: &str = r#"#!/bin/sh
echo '{"type":"result","subtype":"success","result":"at '"$ANTHROPIC_BASE_URL"'","modelUsage":{"m":{"inputTokens":700,"outputTokens":7}}}'"#;

#[test]
fn a_login_never_goes_through_the_meter_and_a_program_that_passes_it_is_still_charged() {
    let server = FakeServer::start(echo);
    let sandbox = Sandbox::with_vendors(&server);
    sandbox
        .write("bin/claude", FAKE_CLAUDE)
        .write("home/profiles/own/config/.credentials.json", "{}")
        .shell("chmod +x bin/claude")
        .exits(0);
    sandbox.write("home/profiles/own/profile.toml", "tool = 'claude'\nauth = 'oauth'");
    sandbox.write("home/profiles/keyed/profile.toml", "tool = 'claude'\nauth = 'api-key'");
    let path = format!("{}:/usr/bin:/bin", sandbox.path("bin").display());
    let sandbox = sandbox.var("PATH", path);
    assert_eq!(
        sandbox.json(&["ask", "--profile", "own", "Hi"], 0)["output"],
        format!("at {}", server.url())
    );
    sandbox
        .run(&["ask", "--profile", "keyed", "Hi"])
        .exits(0)
        .prints("/anthropic")
        .says("past the meter")
        .says("707 tokens");
}

#[test]
fn any_program_is_an_agent_that_is_capped_replayed_and_resumed() {
    let server = FakeServer::start(echo);
    let sandbox = Sandbox::with_vendors(&server);
    sandbox.run(&["profile", "create", "piped", "--command", "python3 asker.py"]).exits(0);
    sandbox
        .run(&["profile", "create", "busy", "--command", "python3 asker.py 'first step' {prompt}"])
        .exits(0);
    sandbox.run(&["profile", "create", "gone", "--command", "no-such-program"]);
    sandbox.run(&["ask", "--profile", "gone", "Hi"]).exits(2).says("not found on PATH");
    assert_eq!(
        sandbox.json(&["ask", "--profile", "piped", "Ship?", "--max-cost", "1"], 0)["output"],
        "Re Ship?"
    );

    sandbox.run(&["ask", "--profile", "busy", "$(ls) 'x'", "--max-tokens", "1100"]).exits(3);
    assert_eq!(server.bill().calls, 2);
    let report = sandbox.json(&["resume", "last", "--max-tokens", "9000"], 0);
    assert_eq!(
        (&report["output"], &report["usage"]["calls"]),
        (&json!("Re first step\nRe $(ls) 'x'"), &json!(3))
    );
    drop(server);
    assert_eq!(sandbox.json(&["replay", "last"], 0)["usage"], report["usage"]);
}

#[test]
fn a_metered_tool_spends_from_its_callers_budget() {
    let server =
        FakeServer::start(|it| if it.model == "m" { obedient(it).usage(10, 10) } else { echo(it) });
    let sandbox = Sandbox::with_vendors(&server);
    let team = |budget: &str| {
        format!(
            "pattern = 'sequential'\nmodel = 'openai/m'\n[tools.research]\ncommand = ['python3', 'asker.py', 'a', 'b', 'c']\n\
             metered = true\nsafe_to_repeat = true\n[[agents]]\nname = 'a'\ntools = ['research']\n{budget}"
        )
    };
    sandbox.write("team.toml", team("")).write("tight.toml", team("budget.max_tokens = 2500"));
    sandbox.run(&["run", "team.toml", "research {}", "--max-tokens", "2200"]).exits(3);
    assert!(server.bill().total_tokens() <= 2_200);
    let report = sandbox.json(&["resume", "last", "--max-tokens", "9000"], 0);
    assert_eq!(
        (&report["output"], &report["usage"]["total_tokens"]),
        (&json!("Re a\nRe b\nRe c"), &json!(server.bill().total_tokens()))
    );
    assert_eq!(sandbox.json(&["replay", "last"], 0)["usage"], report["usage"]);

    let before = server.bill().total_tokens();
    sandbox.run(&["run", "tight.toml", "research {}"]);
    assert!(server.bill().total_tokens() - before <= 2_500);
}

#[test]
fn a_team_nested_over_mcp_keeps_the_outer_cap() {
    let server =
        FakeServer::start(
            |it| if it.tools.is_empty() { echo(it) } else { obedient(it).usage(10, 10) },
        );
    let sandbox = Sandbox::on(&server);
    let agents: String =
        ["a", "b", "c"].map(|name| format!("[[agents]]\nname = '{name}'\n")).concat();
    sandbox.write("inner.toml", format!("pattern = 'sequential'\n{agents}"));
    let outer = |server: &str| {
        format!(
            "pattern = 'sequential'\n[mcp.inner]\n{server}\nmetered = true\n[[agents]]\nname = 'lead'\ntools = ['inner']"
        )
    };
    sandbox.write(
        "team.toml",
        outer(&format!("command = ['{}', 'mcp', 'inner.toml']", env!("CARGO_BIN_EXE_folkmoot"))),
    );
    let request = r#"inner {"request": "Ship?"}"#;
    let report = sandbox.json(&["run", "team.toml", request, "--max-tokens", "5000"], 3);
    assert!((4_000..=5_000).contains(&server.bill().total_tokens()), "{:?}", server.bill());
    assert_eq!(report["usage"]["total_tokens"], server.bill().total_tokens());

    let report = sandbox.json(&["run", "team.toml", request], 0);
    assert_eq!(
        (&report["usage"]["calls"], &sandbox.json(&["replay", "last"], 0)["usage"]),
        (&json!(5), &report["usage"])
    );
    sandbox
        .write("far.toml", outer("url = 'http://127.0.0.1:1/mcp'"))
        .run(&["check", "far.toml"])
        .exits(2)
        .says("only a server that folkmoot starts");
}
