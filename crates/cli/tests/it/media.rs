//! Images and PDFs, through the command.

use folkmoot_testkit::samples::{noisy_png, pdf, png};
use folkmoot_testkit::{Answer, Dialect, FakeServer};
use serde_json::json;

use crate::support::{Sandbox, obedient};

/// A sandbox whose default model has this name, and speaks `dialect` at `server`.
fn on_model(server: &FakeServer, dialect: Dialect, model: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let provider = format!("base_url = '{}'\napi = '{}'", server.url(), dialect.name());
    sandbox
        .write("home/config.toml", format!("model = 'lab/{model}'\n[providers.lab]\n{provider}"));
    sandbox
}

#[test]
fn every_member_sees_a_file_that_is_stored_once_and_a_moved_trace_replays_and_forks() {
    let (image, document) = (noisy_png(300), pdf(&["Terms."]));
    for pattern in ["sequential", "parallel", "debate", "roundtable", "router"] {
        let server =
            FakeServer::start(|_| Answer::text(r#"{"specialist": "a", "reason": "It fits."}"#));
        let sandbox = Sandbox::on(&server);
        let role = if pattern == "router" { "router" } else { "synthesizer" };
        let agents =
            format!("[{{ name = 'a' }}, {{ name = 'b' }}, {{ name = 'c', role = '{role}' }}]");
        sandbox.write("team.toml", format!("pattern = '{pattern}'\nagents = {agents}"));
        sandbox.write("a.png", &image).write("b.pdf", &document);
        let line =
            "folkmoot run team.toml Look --file - --file b.pdf --trace run.jsonl --json < a.png";
        let report = sandbox.shell(line).exits(0).json();
        let trace = sandbox.read("run.jsonl");
        assert!(trace.len() < image.len() * 2, "{pattern}: {} bytes", trace.len());

        let elsewhere = Sandbox::on(&server);
        elsewhere.write("moved.jsonl", trace);
        let calls = server.requests().len();
        assert_eq!(elsewhere.json(&["replay", "moved.jsonl"], 0)["steps"], report["steps"]);
        assert_eq!(server.requests().len(), calls);
        elsewhere.json(&["fork", "moved.jsonl", "--at", "2"], 0);
        elsewhere.run(&["trace", "show", "moved.jsonl"]).exits(0).prints("b.pdf (a PDF of 1 page)");
        for request in server.requests() {
            let files: Vec<&Vec<u8>> = request.media.iter().map(|it| &it.bytes).collect();
            assert!(files == [&image, &document], "{pattern}: {} files", files.len());
        }
    }
}

#[test]
fn fifty_agents_with_images_stay_under_the_cap_and_resume() {
    for (dialect, model) in
        Dialect::ALL.into_iter().zip(["gpt-5.6", "gpt-5.6", "claude-haiku-5-5", "gemini-3.8-flash"])
    {
        let server = FakeServer::start(|_| {
            Answer::text("A grey square.").delay(std::time::Duration::from_millis(20))
        });
        let sandbox = on_model(&server, dialect, model);
        let agents: String = (0..50)
            .map(|n| format!("[[agents]]\nname = 'a{n}'\nmax_output_tokens = 1100\n"))
            .collect();
        sandbox
            .write("team.toml", format!("pattern = 'parallel'\nbudget.max_members = 50\n{agents}"));
        sandbox.write("big.png", png(2_400, 2_400, 90));
        let stopped = sandbox
            .json(&["run", "team.toml", "Look", "--file", "big.png", "--max-tokens", "60000"], 3);
        let billed = server.bill().total_tokens();
        assert!((45_000..=60_000).contains(&billed), "{dialect:?}: {billed}");
        assert_eq!(stopped["usage"]["total_tokens"], billed);

        std::fs::remove_file(sandbox.path("big.png")).unwrap();
        sandbox.json(&["resume", "last", "--max-tokens", "400000"], 0);
        assert!(
            server.bill().calls == 50 && server.requests().iter().all(|it| it.media.len() == 1)
        );
    }
}

#[test]
fn a_file_that_cannot_be_used_is_refused_by_name_before_any_spend() {
    let server = FakeServer::start(|_| Answer::text("ok"));
    let sandbox = Sandbox::on(&server);
    sandbox
        .write("ok.png", png(9, 9, 0))
        .write("cut.png", &noisy_png(50)[..900])
        .write("a.docx", b"PK\x03\x04\0\0\xff");
    sandbox.run(&["ask", "Look", "--file", "cut.png"]).exits(2).says("cut.png is damaged");
    sandbox.run(&["ask", "Look", "--file", "a.docx"]).exits(2).says("a.docx is not text, a PNG");
    sandbox.write("team.toml", "pattern = 'sequential'\nagents = [{ name = 'a' }, { name = 'b', model = 'lab/gpt-3.5-turbo' }]");
    let refused = sandbox.run(&["run", "team.toml", "Look", "--file", "ok.png"]).exits(2);
    refused.says(
        "ok.png (an image of 9 by 9 pixels) cannot be sent: `lab/gpt-3.5-turbo` takes no images",
    );
    assert_eq!(server.requests().len(), 0);
}

#[test]
fn a_tools_image_is_shown_to_a_model_that_takes_it_and_told_to_one_that_does_not() {
    for dialect in Dialect::ALL {
        let server = FakeServer::start(obedient);
        let sandbox = on_model(&server, dialect, "m");
        sandbox.write("a.png", png(40, 30, 1));
        sandbox.write(
            "team.toml",
            "pattern = 'sequential'\nagents = [{ name = 'a', tools = 'read_file' }]",
        );
        let run = ["run", "team.toml", r#"read_file {"path": "a.png"}"#];
        let report = sandbox.json(&run, 0);
        assert_eq!(server.requests()[1].media[0].bytes, png(40, 30, 1), "{dialect:?}");
        assert_eq!(sandbox.json(&["replay", "last"], 0), report);

        let blind = sandbox.run(&[&run[..], &["--model", "lab/gpt-3.5-turbo"]].concat()).exits(0);
        blind
            .prints("is not shown: this model takes no images")
            .says("so it is only told of a.png");
    }
}

#[test]
fn sub_agents_and_remote_members_see_the_attachments() {
    let server = FakeServer::start(|request| {
        match request.tools.contains(&"helper".to_owned()) && !request.after_tool {
            true => Answer::call("helper", json!({"task": "Describe it."})),
            false => Answer::text("Grey."),
        }
    });
    let sandbox = Sandbox::on(&server);
    sandbox.run(&["profile", "create", "far", "--model", "lab/far"]).exits(0);
    sandbox.run(&["agents", "add", "far"]).exits(0);
    let _worker = sandbox.spawn(&["worker", "far"]);
    let agents = "[{ name = 'lead', subagents = 'helper' }, { name = 'helper' }, { name = 'b', model = 'remote/far', reasoning = 'high' }]";
    sandbox
        .write("team.toml", format!("pattern = 'debate'\nagents = {agents}"))
        .write("a.png", noisy_png(200));
    let report = sandbox.json(&["run", "team.toml", "Look", "--file", "a.png"], 0);
    assert_eq!(sandbox.json(&["replay", report["run_id"].as_str().unwrap()], 0), report);
    assert!(sandbox.read(report["trace"].as_str().unwrap()).len() < 100_000);
    let far: Vec<_> = server.requests().into_iter().filter(|it| it.model == "far").collect();
    assert!(far.len() == 2 && far.iter().all(|it| it.effort.as_deref() == Some("high")));

    let task = sandbox
        .json(&["task", "delegate", "--from", "me", "--to", "far", "Look", "--file", "a.png"], 0);
    sandbox.run(&["task", "wait", task["id"].as_str().unwrap()]).exits(0);
    assert!(server.requests().iter().all(|request| request.media.len() == 1));
}

#[test]
fn a_large_diff_starts_under_a_cap_that_only_its_count_fits() {
    for dialect in Dialect::ALL {
        let server = FakeServer::start(|_| Answer::text("Fine.")).count_tokens(4);
        let sandbox = on_model(&server, dialect, "m");
        sandbox.write("d.diff", "+ let total = price * count;\n".repeat(5_200));
        let code = if dialect == Dialect::OpenAiChat { 3 } else { 0 };
        let report =
            sandbox.json(&["ask", "Review", "--file", "d.diff", "--max-tokens", "60000"], code);
        assert!(server.bill().total_tokens() <= 60_000);
        assert_eq!(sandbox.json(&["replay", "last"], code), report);
    }
}
