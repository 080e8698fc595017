//! Teams that use files, the shell, workers, hooks, knowledge and memory.

use folkmoot_testkit::{Answer, FakeServer};
use serde_json::json;

use crate::support::{Sandbox, checkout, obedient};

fn solo(server: &FakeServer, settings: &str) -> Sandbox {
    let sandbox = Sandbox::on(server);
    sandbox
        .write("team.toml", format!("pattern = 'sequential'\n[[agents]]\nname = 'a'\n{settings}"));
    sandbox
}

#[test]
fn a_destructive_command_waits_until_it_is_approved_denied_or_waved_through() {
    let server = FakeServer::start(obedient);
    let sandbox = solo(&server, "tools = ['shell']\nenforcement = 'off'");
    let remove = ["run", "team.toml", r#"shell {"command": "echo hi && rm -r build"}"#];
    for (verdict, is_removed) in [("--deny", false), ("--approve", true)] {
        sandbox
            .write("build/file", "x")
            .run(&remove)
            .exits(4)
            .says("asks to run shell")
            .says("--approve");
        assert_eq!(sandbox.json(&["resume", "last"], 4)["status"], "waiting");
        assert!(sandbox.path("build").exists());
        let report = sandbox.json(&["resume", "last", verdict], 0);
        assert_eq!(
            (sandbox.path("build").exists(), &report["usage"]["calls"]),
            (!is_removed, &json!(2))
        );
        sandbox.run(&["resume", "last", verdict]).exits(2).says("waits for no such response");
    }
    sandbox.write("build/file", "x").run(&["replay", "last"]).exits(0);
    sandbox
        .run(&["run", "team.toml", r#"shell {"command": "ls build | wc -l"}"#])
        .exits(0)
        .prints("1");
    sandbox.run(&[&remove[..], &["--yes"]].concat()).exits(0);
    assert!(!sandbox.path("build").exists());
}

#[test]
fn a_question_is_answered_by_a_later_resume() {
    let server = FakeServer::start(obedient);
    let sandbox = solo(&server, "tools = ['ask_user']");
    sandbox
        .run(&["run", "team.toml", r#"ask_user {"question": "Which day?"}"#, "--yes"])
        .exits(4)
        .says("Which day?");
    assert_eq!(sandbox.run(&["resume", "last", "--answer", "Friday"]).exits(0).stdout, "Friday\n");
}

#[test]
fn an_external_hook_and_a_guardrail_block_as_the_mode_says() {
    let server = FakeServer::start(obedient);
    let hook = r#"hooks.freeze = { command = ['echo', '{"verdict":"block","reason":"frozen"}'], on = ['before_tool'] }"#;
    let write = ["run", "team.toml", r#"write_file {"path": "f", "content": "x"}"#];
    for (settings, code, is_written, said) in [
        ("enforcement = 'enforce'", 0, false, "freeze blocked its tool write_file: frozen"),
        ("enforcement = 'advise'", 0, true, "freeze warns about"),
        ("guardrails.input.deny = '(?i)WRITE_'", 1, false, "blocked the input"),
        ("guardrails.output.max_chars = 1", 1, true, "blocked the answer"),
    ] {
        let sandbox = solo(&server, &format!("tools = ['write_file']\n{settings}"));
        sandbox.write("team.toml", format!("{hook}\n{}", sandbox.read("team.toml")));
        sandbox.run(&write).exits(code).says(said);
        assert_eq!(sandbox.path("f").exists(), is_written);
        sandbox.run(&["replay", "last"]).exits(code).says(said);
    }
}

#[test]
fn knowledge_is_cited_and_memory_lasts_until_it_is_erased() {
    let server = FakeServer::start(obedient);
    let sandbox = solo(&server, "knowledge = ['docs']\nmemory = true");
    sandbox.write("docs/policy.md", "# Refunds\n\nRefunds take nine days.\n");
    let run = |request| sandbox.run(&["run", "team.toml", request]).exits(0);
    run(r#"remember {"text": "The user likes tea."}"#);
    run("search_memory {}").prints("likes tea");
    run(r#"search_knowledge {"query": "refund"}"#).prints("docs/policy.md:1").prints("nine days");
    std::fs::remove_dir_all(sandbox.path("docs")).unwrap();
    sandbox.run(&["replay", "last"]).exits(0).prints("nine days");

    sandbox.run(&["memory", "list"]).exits(0).prints("team/a").prints("likes tea");
    sandbox.run(&["memory", "erase", "team/b"]).exits(2).says("did you mean `team/a`?");
    sandbox.run(&["memory", "erase", "team/a"]).exits(0);
    assert_eq!(sandbox.json(&["memory", "list"], 0), json!([]));
}

#[test]
fn the_trace_shows_pins_as_they_were() {
    let server = FakeServer::start(|request| match request.index {
        0 => Answer::call("pin", json!({"content": "Use u128 ids.", "label": "spec"})),
        3 => Answer::call("unpin", json!({"id": 1})),
        _ => Answer::text("ok"),
    });
    let sandbox = Sandbox::on(&server);
    sandbox.write(
        "team.toml",
        "pattern = 'debate'\nrounds = 4\n[[agents]]\nname = 'a'\ncognition = ['pin']",
    );
    sandbox.run(&["run", "team.toml", "Go"]).exits(0);
    let shown = sandbox
        .run(&["trace", "show", "last", "--cognitive"])
        .exits(0)
        .prints("pinned 1 (spec)")
        .prints("unpinned 1");
    assert_eq!(shown.stdout.lines().count(), 3);
    let pins = |turn| {
        sandbox.json(&["trace", "replay", "last", "--agent", "a", "--turn", turn], 0)["prompts"][0]
            ["pins"]
            .take()
    };
    assert_eq!(
        ["1", "2", "4"].map(pins),
        [json!([]), json!([{"id": 1, "content": "Use u128 ids.", "label": "spec"}]), json!([])]
    );
}

#[test]
fn agents_that_list_each_other_as_sub_agents_are_stopped() {
    let server =
        FakeServer::start(|request| Answer::call(&request.tools[0], json!({"task": "You do it."})));
    let sandbox =
        solo(&server, "subagents = ['审稿']\n[[agents]]\nname = '审稿'\nsubagents = ['a']");
    sandbox
        .run(&["run", "team.toml", "Go"])
        .exits(1)
        .says("depth limit of 4 (a → 审稿 → a → 审稿 → a → 审稿)");
    assert!(server.requests().len() == 5 && server.rejections().is_empty());
}

#[test]
fn the_review_example_fans_out_over_a_git_repository_and_cites_file_and_line() {
    // The model is scripted, but knows nothing of the repository that its tools do not tell it.
    let server = FakeServer::start(|request| {
        match (request.tools.iter().any(|tool| tool == "reviewer"), &request.tool_results[..]) {
            (true, []) => Answer::call("list_files", json!({})),
            (true, [listing]) => {
                let files = listing.split_whitespace().filter(|word| word.ends_with(".rs"));
                files.fold(Answer::text("Reviewing."), |answer, file| {
                    answer.and_call("reviewer", json!({"task": file}))
                })
            }
            (true, findings) => Answer::text(
                findings.iter().filter(|it| it.contains("unwrap")).cloned().collect::<String>(),
            ),
            (false, []) => Answer::call("read_file", json!({"path": request.last_user_text})),
            (false, [content, ..]) => match content.lines().find(|line| line.contains("unwrap")) {
                Some(line) => Answer::text(format!("{}:{}", request.last_user_text, line.trim())),
                None => Answer::text("Nothing found."),
            },
        }
    });
    let sandbox = Sandbox::on(&server);
    sandbox
        .write("repo/src/ok.rs", "fn ok() {}\n")
        .write("repo/src/bad.rs", "fn bad() {\n    None::<u8>.unwrap();\n}\n");
    sandbox.write("repo/.gitignore", "target\n").write("repo/target/made.rs", "unwrap");
    assert!(sandbox.program("git").args(["init", "--quiet", "repo"]).status().unwrap().success());

    let mut review =
        sandbox.command(&["run", &checkout("examples/review.toml"), "Review this repository."]);
    let ran = crate::support::Ran::from(review.current_dir(sandbox.path("repo")).output().unwrap())
        .exits(0);
    assert!(ran.stdout.starts_with("src/bad.rs:2") && !ran.stdout.contains("made.rs"), "{ran:?}");
    assert_eq!(
        sandbox.json(&["trace", "pool-replay", "last"], 0)["agents"].as_array().unwrap().len(),
        3
    );
}
