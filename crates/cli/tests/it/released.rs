//! What each release stored opens, replays, resumes and forks in this one.
//!
//! `tests/released/VERSION` has a folder for each case, as that release's command left it.

mod record;
mod reword;
mod world;

use std::fs;
use std::path::{Path, PathBuf};

use folkmoot_testkit::FakeServer;
use serde_json::{Value, json};

use self::world::{answer, gist, restore};
use crate::support::{Running, Sandbox};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released")
}

fn folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir())
}

/// Each kept run, with what its own release made of it.
fn runs() -> impl Iterator<Item = (PathBuf, Value)> {
    folders_in(&folder()).flat_map(|release| folders_in(&release)).filter_map(|case| {
        let expected = fs::read(case.join("expected.json")).ok()?;
        println!("{}", case.display());
        Some((case, serde_json::from_slice(&expected).unwrap()))
    })
}

/// The worker of the case's remote member, if it has one.
fn worker_of(sandbox: &Sandbox) -> Option<Running> {
    sandbox.read("team.toml").contains("remote/").then(|| sandbox.spawn(&["worker", "far"]))
}

#[track_caller]
fn check_replay_and_resume(sandbox: &Sandbox, server: &FakeServer, expected: &Value) {
    let replayed = sandbox.run(&["replay", "run.jsonl", "--json"]).json();
    assert_eq!(gist(&replayed), expected["replay"], "{replayed:#}");
    assert_eq!((&replayed["usage"], server.bill().calls), (&expected["usage"], 0));

    let _worker = worker_of(sandbox);
    let flags = expected["resume_flags"].as_array().unwrap().iter().filter_map(Value::as_str);
    let resumed =
        sandbox.json(&["resume", "run.jsonl"].into_iter().chain(flags).collect::<Vec<_>>(), 0);
    assert_eq!(gist(&resumed), expected["resume"]);
    assert_eq!(server.bill().calls, expected["resume_calls"]);
    assert_eq!(sandbox.read("paid"), expected["paid"]);

    let again = sandbox.json(&["replay", "run.jsonl"], 0);
    assert_eq!((gist(&again), &again["usage"]), (gist(&resumed), &resumed["usage"]));
}

#[test]
fn every_kept_run_opens_replays_and_resumes_as_in_its_own_release() {
    for (case, expected) in runs() {
        let server = FakeServer::start(answer);
        let sandbox = restore(&case, &server);
        for command in ["show", "pool-replay"] {
            sandbox.run(&["trace", command, "run.jsonl"]).exits(0);
        }
        check_replay_and_resume(&sandbox, &server, &expected);
    }
}

#[test]
fn every_kept_run_replays_and_resumes_though_all_built_in_wording_differs() {
    for (case, expected) in runs() {
        let server = FakeServer::start(answer);
        let sandbox = restore(&case, &server);
        sandbox.write("run.jsonl", reword::trace(&sandbox.read("run.jsonl")));
        check_replay_and_resume(&sandbox, &server, &expected);
    }
}

#[test]
fn a_change_to_what_the_user_wrote_is_still_reported_with_a_diff() {
    let changes = [
        ("debate", "Argue against it.", "Agree.", "-Argue against it.\n+Agree."),
        ("subagent", "'Pay.'", "'Wait.'", "-Pay.\n+Wait."),
        ("tools", "Pay a bill.", "Pay it.", "+[tool pay] Pay it."),
    ];
    for release in folders_in(&folder()) {
        for (case, recorded, now, diff) in changes {
            let sandbox = restore(&release.join(case), &FakeServer::start(answer));
            sandbox.write("run.jsonl", reword::trace(&sandbox.read("run.jsonl")));
            let replay = ["replay", "run.jsonl", "--team", "team.toml"];
            sandbox.run(&replay).exits(0);
            sandbox.write("team.toml", sandbox.read("team.toml").replace(recorded, now));
            sandbox.run(&replay).exits(1).says(diff);
        }
    }
}

#[test]
fn every_kept_run_of_a_team_forks_at_each_step_and_pays_only_for_the_rest() {
    let is_done = |(case, expected): &(PathBuf, Value)| {
        case.join("team.toml").exists() && expected["replay"]["status"] == "completed"
    };
    for (case, expected) in runs().filter(is_done) {
        let server = FakeServer::start(answer);
        let sandbox = restore(&case, &server);
        let _worker = worker_of(&sandbox);
        let steps = sandbox.json(&["replay", "run.jsonl"], 0)["steps"].as_array().unwrap().len();
        let calls: Vec<u64> = (1..=steps + 1)
            .map(|step| {
                let fork = sandbox.json(&["fork", "run.jsonl", "--at", &step.to_string()], 0);
                assert_eq!(gist(&fork), expected["replay"], "at step {step}");
                let id = fork["run_id"].as_str().unwrap();
                assert_eq!(gist(&sandbox.json(&["replay", id], 0)), gist(&fork));
                fork["usage"]["calls"].as_u64().unwrap()
            })
            .collect();
        assert!(calls.is_sorted_by(|one, next| one > next) && calls[steps] == 0, "{calls:?}");
    }
}

#[test]
fn the_open_tasks_profiles_and_memory_of_a_release_go_on() {
    for release in folders_in(&folder()) {
        let server = FakeServer::start(answer);
        let sandbox = restore(&release.join("hub"), &server);
        let task_of = |profile: &str| sandbox.json(&["task", "list", "--to", profile], 0)[0].take();
        sandbox
            .run(&["task", "answer", task_of("asker")["id"].as_str().unwrap(), "Friday"])
            .exits(0);
        for profile in ["writer", "asker", "coder"] {
            sandbox.run(&["worker", profile, "--once"]).exits(0);
            assert_eq!(task_of(profile)["status"], "completed");
        }
        assert_eq!(
            (task_of("asker")["output"].take(), server.bill().calls),
            (json!("On Friday."), 3)
        );
        assert_eq!(server.requests()[0].system, "You write.");
        let tokens = task_of("coder")["usage"]["total_tokens"].as_u64().unwrap();
        assert!(tokens > 8_192, "the hold of the call in doubt counts too");
        sandbox.run(&["budget", "list"]).exits(0).prints("90,000");

        restore(&release.join("tools"), &server).run(&["memory", "list"]).exits(0).prints("launch");
    }
}

#[test]
fn the_threads_and_jobs_of_a_release_go_on() {
    let releases: Vec<PathBuf> =
        folders_in(&folder()).filter(|it| it.join("jobs").exists()).collect();
    assert!(!releases.is_empty());
    for release in releases {
        let server = FakeServer::start(answer);
        let talk = restore(&release.join("thread"), &server);
        talk.run(&["run", "team.toml", "And?", "--thread", "launch"]).exits(0).prints("in turn 3");
        assert_eq!(
            talk.json(&["thread", "show", "launch"], 0)["messages"].as_array().unwrap().len(),
            3
        );

        let jobs = restore(&release.join("jobs"), &server);
        jobs.run(&["replay", "eval.jsonl"]).exits(0).prints("scored 67% on 3 cases");
        jobs.run(&[
            "eval",
            "--rescore",
            "eval.jsonl",
            "--score",
            "contains",
            "--against",
            "eval.jsonl",
        ])
        .exits(2)
        .says("scored by `number`");
        jobs.run(&[
            "eval",
            "cases.csv",
            "team.toml",
            "--score",
            "number",
            "--against",
            "eval.jsonl",
        ])
        .exits(0)
        .prints("the same as eval");
        assert_eq!(jobs.json(&["resume", "batch.jsonl", "--max-tokens", "0"], 0)["completed"], 3);
    }
}
