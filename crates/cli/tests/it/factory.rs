//! `folkmoot factory`.

use std::process::Child;

use folkmoot_testkit::{Answer, FakeRequest, FakeServer};
use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, checkout, wait_until};

const WORDS: &str = "import re
from collections import Counter


def count(text: str) -> dict[str, int]:
    return dict(Counter(re.findall(r'[^\\W\\d_]+', text.lower())))
";
const TABLE: &str = "def lines(counts: dict[str, int]) -> list[str]:
    return [f'{n} {word}' for word, n in sorted(counts.items(), key=lambda it: (-it[1], it[0]))]
";
const COMMAND: &str = "import sys

import table
import words

print('\\n'.join(table.lines(words.count(sys.stdin.read()))))
";

/// `a` needs a rework, `b` has a conflict with it, and `c` is a second wave.
const PLAN: &str = "goal = 'Shop.'
repo = 'repo'
gate.reviewers = ['ana', 'bo']
tasks = [
    { id = 'a', agent = 'coder', description = 'A.', verify = 'grep -q Apples list' },
    { id = 'b', agent = 'coder', description = 'B.' },
    { id = 'c', agent = 'coder', description = 'C.', depends_on = ['b'], verify = 'test -s bag' },
]
agents = [
    { name = 'coder', tools = ['write_file'], max_output_tokens = 64 },
    { name = 'ana', max_output_tokens = 64 },
    { name = 'bo', max_output_tokens = 64 },
]
";

/// Builders and reviewers whose answers follow from their conversation alone.
fn crew(request: &FakeRequest) -> Answer {
    let (asked, all) = (&request.last_user_text, &request.transcript);
    let task = all.split("## Your task: ").nth(1).and_then(|rest| rest.lines().next());
    let (path, content) = match task {
        None if asked.contains("Now vote") => {
            return Answer::text(r#"{"approve": true, "reason": "Sound.", "rework": []}"#);
        }
        None => return Answer::text("It does what was asked.\nConsensus: 0.9"),
        Some(_) if request.after_tool && !request.tool_results[0].contains("unknown") => {
            return Answer::text("Done.");
        }
        Some("words") => ("words.py", WORDS),
        Some("table") => ("table.py", TABLE),
        Some("command") => ("wordfreq.py", COMMAND),
        Some("a") if all.contains("not done yet") => ("list", "Apples\n"),
        Some("a") => ("list", "Ants\n"),
        Some("b") if all.contains("conflicts in") => ("list", "Apples\nBeans\n"),
        Some("b") => ("list", "Beans\n"),
        Some(_) => ("bag", "Paper\n"),
    };
    Answer::call("write_file", json!({"path": path, "content": content}))
}

/// A sandbox with a repository in `repo`.
fn shop(server: &FakeServer) -> Sandbox {
    let sandbox = Sandbox::on(server).var("FOLKMOOT_LEASE_SECONDS", "1");
    sh(
        &sandbox,
        "git init -q repo && cd repo && git -c user.name=u -c user.email=u@localhost commit --allow-empty -m Start",
    );
    sandbox
}

#[track_caller]
fn sh(sandbox: &Sandbox, script: &str) -> String {
    Ran::from(sandbox.program("sh").args(["-c", script]).output().unwrap()).exits(0).stdout
}

fn branch(report: &Value) -> String {
    format!("folkmoot/{}", report["run_id"].as_str().unwrap())
}

#[track_caller]
fn assert_shopped(sandbox: &Sandbox, report: &Value) {
    let branch = branch(report);
    let script =
        format!("cd repo; git show {branch}:list {branch}:bag; git log --format=%s {branch}");
    assert_eq!(sh(sandbox, &script), "Apples\nBeans\nPaper\nWave 2: c\nWave 1: a, b\nStart\n");
    assert_eq!(sh(sandbox, "cd repo; ls; git worktree list | sed 1d"), "");
}

/// A process that does not outlive a failed test.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn the_example_builds_a_program_that_works_and_replays_without_the_repository() {
    let server = FakeServer::start(crew);
    let sandbox = shop(&server);
    if !sandbox.program("sh").args(["-c", "command -v python3"]).output().unwrap().status.success()
    {
        assert_ne!(folkmoot::Env::from_process().get("CI"), Some("true"), "python3 is missing");
        return eprintln!("skipped: python3 is missing");
    }
    let mut factory =
        sandbox.command(&["factory", &checkout("examples/factory/plan.toml"), "--json"]);
    let ran = Ran::from(factory.current_dir(sandbox.path("repo")).output().unwrap());
    let report = ran.exits(0).json();
    assert!(report["output"].as_str().unwrap().starts_with("2 of 2 waves passed."));
    assert_eq!(report["usage"]["total_tokens"], server.bill().total_tokens());

    let try_out =
        format!("cd repo; git switch -q {}; echo b A a | python3 wordfreq.py", branch(&report));
    assert_eq!(sh(&sandbox, &try_out), "2 a\n1 b\n");

    drop(server);
    sh(&sandbox, "rm -rf repo");
    assert_eq!(sandbox.json(&["replay", "last"], 0)["steps"], report["steps"]);
    assert!(!sandbox.path("repo").exists());
}

#[test]
fn killed_all_along_its_way_a_run_resumes_to_the_same_branch() {
    let run = ["factory", "plan.toml", "--trace", "run.jsonl"];
    let whole_server = FakeServer::start(crew);
    let whole = shop(&whole_server);
    let expected = whole.write("plan.toml", PLAN).json(&run, 0);
    assert_shopped(&whole, &expected);
    let records = whole.read("run.jsonl").lines().count();

    // Each run is killed again and again, and between them they are at every third record.
    for first in [3, 6, 9] {
        let server = FakeServer::start(crew);
        let sandbox = shop(&server);
        sandbox.write("plan.toml", PLAN);
        let (mut args, mut kills) = (&run[..], 0);
        for point in (first..records).step_by(9) {
            if sandbox.read("run.jsonl").lines().count() >= point {
                continue;
            }
            let _running = Running(sandbox.command(args).arg("--quiet").spawn().unwrap());
            wait_until(|| {
                let journal = sandbox.read("run.jsonl");
                journal.lines().count() >= point || journal.contains("run_finished")
            });
            (args, kills) = (&["resume", "run.jsonl"], kills + 1);
        }
        let resumed = sandbox.json(&["resume", "run.jsonl"], 0);
        assert_shopped(&sandbox, &resumed);
        assert_eq!(resumed["steps"], expected["steps"]);
        // Two calls can be under way at a kill, and each may cost a write whose outcome is unknown.
        let most = whole_server.requests().len() + 2 * kills;
        assert!(kills > 3 && server.requests().len() <= most, "{kills} kills");
        assert!(resumed["usage"]["total_tokens"].as_u64() >= Some(server.bill().total_tokens()));
        sandbox.run(&["replay", "run.jsonl"]).exits(0);
    }
}

#[test]
fn a_risky_wave_waits_for_approval() {
    let server = FakeServer::start(crew);
    let sandbox = shop(&server);
    sandbox.write("plan.toml", PLAN.replace("'C.',", "'C.', risk = 'HIGH',"));
    let waiting = sandbox.json(&["factory", "plan.toml"], 4);
    assert!(waiting["error"].as_str().unwrap().contains("`c` (high risk)"));
    assert_eq!(
        sh(&sandbox, &format!("git -C repo ls-tree --name-only {}", branch(&waiting))),
        "list\n"
    );

    let calls = server.requests().len();
    assert_shopped(&sandbox, &sandbox.json(&["resume", "last", "--approve"], 0));
    assert_eq!(server.requests().len(), calls);
}

#[test]
fn a_remote_profile_works_in_a_wave_on_files_that_travel() {
    let (near, far) = (FakeServer::start(crew), FakeServer::start(crew));
    let sandbox = shop(&near);
    let provider = format!("\n[providers.there]\nbase_url = '{}'", far.url());
    sandbox
        .write("home/config.toml", sandbox.read("home/config.toml") + &provider)
        .write("home/profiles/far/profile.toml", "model = 'there/m'\ntools = ['write_file']");
    let plan = PLAN
        .replace("'b', agent = 'coder'", "'b', agent = 'away'")
        .replace("agents = [", "agents = [{ name = 'away', model = 'remote/far' },");
    sandbox.run(&["agents", "add", "far"]).exits(0);
    let mut worker = sandbox.command(&["worker", "far", "--quiet"]);
    let worker = Running(worker.env("FOLKMOOT_LEASE_SECONDS", "60").spawn().unwrap());

    let report = sandbox.write("plan.toml", plan).json(&["factory", "plan.toml"], 0);
    assert_shopped(&sandbox, &report);
    assert_eq!(far.requests().len(), 4);
    assert_eq!(
        report["usage"]["total_tokens"],
        near.bill().total_tokens() + far.bill().total_tokens()
    );
    assert!(!sandbox.path("list").exists());

    drop((worker, near, far));
    assert_eq!(sandbox.json(&["replay", "last"], 0)["steps"], report["steps"]);
}

#[test]
fn a_faulty_plan_is_refused_with_its_line_before_any_spend() {
    let server = FakeServer::start(crew);
    let sandbox = shop(&server);
    for (from, to, line, expected) in [
        ("'B.'", "'B.', depends_on = ['c']", 6, "b → c → b"),
        ("['b']", "['bb']", 7, "did you mean `b`?"),
        ("'b', agent = 'coder'", "'b', agent = 'codr'", 6, "did you mean `coder`?"),
        ("repo = 'repo'", "gate.threshold = 70", 2, "use 0 to 1"),
    ] {
        sandbox.write("plan.toml", PLAN.replace(from, to));
        sandbox
            .run(&["factory", "plan.toml"])
            .exits(2)
            .says(&format!("plan.toml:{line}"))
            .says(expected);
    }
    assert!(server.requests().is_empty());
}

#[test]
fn a_mended_plan_goes_on_and_keeps_the_waves_that_passed() {
    let server = FakeServer::start(crew);
    let sandbox = shop(&server);
    sandbox
        .write("plan.toml", PLAN.replace("test -s bag", "test -s bog"))
        .json(&["factory", "plan.toml"], 1);
    let calls = server.requests().len();
    let report =
        sandbox.write("plan.toml", PLAN).json(&["resume", "last", "--team", "plan.toml"], 0);
    assert_shopped(&sandbox, &report);
    let is_of_first_wave = |it: &&std::sync::Arc<FakeRequest>| {
        ["a", "b"].iter().any(|id| it.transcript.contains(&format!("## Your task: {id}")))
    };
    assert_eq!(server.requests()[calls..].iter().filter(is_of_first_wave).count(), 0);
    assert_eq!(sandbox.json(&["replay", "last"], 0), report);
}
