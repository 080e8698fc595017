//! Tasks, their reworks and their merges.

use std::time::Duration;

use folkmoot_core::{Secret, Status};
use folkmoot_factory::{Gate, Plan, PlanTask};
use folkmoot_providers::mock::{Mock, MockReply};
use serde_json::json;

use crate::support::{Scratch, heard, task, write, writes};

#[tokio::test]
async fn a_program_is_built_in_two_waves() {
    let scratch = Scratch::new();
    let plan = Plan::new("Greet.")
        .task(
            task("main")
                .depends_on(["hello", "name"])
                .verify("[ \"$(sh main.sh)\" = 'Hello Ada' ]"),
        )
        .task(task("hello").verify("test -e hello.sh && touch litter"))
        .task(task("name").verify("ls >> \"$HOME/seen\""))
        .verify("test -e hello.sh -a -e name.sh");
    let mock = Mock::new()
        .script("coder [hello]", writes("hello.sh", &["echo Hello"]))
        .script("coder [name]", writes("name.sh", &["echo Ada"]))
        .script("coder [main]", writes("main.sh", &["echo $(sh hello.sh) $(sh name.sh)"]));
    let report = scratch.run(&scratch.factory(plan), &mock).await;

    assert_eq!((report.status(), report.steps().len()), (Status::Completed, 3), "{report:?}");
    assert_eq!(scratch.log(&report), ["Wave 1: hello, name", "Wave 2: main"]);
    let branch = report.branch().unwrap();
    let files = scratch.git(&format!("ls-tree --name-only {branch}"));
    assert_eq!(files, "README\nhello.sh\nmain.sh\nname.sh");
    assert!(
        report
            .output()
            .starts_with(&format!("2 of 2 waves passed. The work is on the branch {branch}."))
    );
    assert!(report.output().contains("3 files changed"));
    assert!(heard(&mock, "coder [main]").contains("- hello: Wrote hello.sh."));
    let seen = std::fs::read_to_string(scratch.root.path().join("seen")).unwrap();
    assert!(seen.starts_with("README\nname.sh\nREADME\nhello.sh\n"), "alone, then merged: {seen}");
    assert_eq!(scratch.story("main"), "working verifying passed merged");

    assert_eq!(scratch.git("worktree list").lines().count(), 1);
    assert_eq!(scratch.state().read_dir().unwrap().count(), 0);
    let listed = scratch.hub.tasks().await.unwrap();
    let listed: Vec<_> =
        listed.iter().map(|it| format!("{} {}", it.sender(), it.status())).collect();
    assert_eq!(listed, ["factory completed"; 3]);
    let root = scratch.root.path().to_str().unwrap();
    assert!(!std::fs::read_to_string(scratch.trace()).unwrap().contains(root));
}

#[tokio::test]
async fn a_failed_verify_goes_back_with_its_output_and_only_the_rework_is_merged() {
    let scratch = Scratch::new();
    let check = "touch litter; grep -q good a || { echo \"$PWD/a is bad\" >&2; exit 3; }";
    let mock = Mock::new().script("coder [a]", writes("a", &["bad", "good"]));
    let report =
        scratch.run(&scratch.factory(Plan::new("Go.").task(task("a").verify(check))), &mock).await;

    assert!(heard(&mock, "coder [a]").contains("failed (exit status: 3):\n./a is bad"));
    assert_eq!(scratch.story("a"), "working verifying rework working verifying passed merged");
    assert_eq!((scratch.built(&report, "a"), scratch.log(&report).len()), ("good".into(), 1));
    assert!(!report.output().contains("litter"));
}

#[tokio::test]
async fn the_run_stops_when_reworks_run_out_and_keeps_the_waves_that_passed() {
    let scratch = Scratch::new();
    let plan = Plan::new("Go.")
        .task(task("a"))
        .task(task("b").depends_on(["a"]).verify("false"))
        .task(task("c").depends_on(["b"]))
        .max_reworks(1);
    let mock = Mock::new()
        .script("coder [a]", writes("a", &["1"]))
        .script("coder [b]", writes("b", &["1", "2"]));
    let report = scratch.run(&scratch.factory(plan), &mock).await;

    assert_eq!((report.status(), report.steps().len()), (Status::Failed, 3));
    assert!(
        report.error().unwrap().starts_with("task `b` has no reworks left (`max_reworks` is 1)")
    );
    assert_eq!(
        (scratch.log(&report), scratch.story("c")),
        (vec!["Wave 1: a".into()], String::new())
    );
    assert!(report.output().starts_with("1 of 3 waves passed."));
}

#[tokio::test]
async fn a_conflict_goes_back_until_its_markers_are_gone() {
    let scratch = Scratch::new();
    let read = MockReply::call("read_file", json!({"path": "README"}));
    let mock = Mock::new()
        .script("coder [a]", writes("README", &["Apples\n"]))
        .script("coder [b]", writes("README", &["Beans\n"]))
        .script("coder [b]", [read, "Looks fine.".into()])
        .script("coder [b]", writes("README", &["Apples\nBeans\n"]))
        .script("coder [c]", writes("c", &["Corn"]));
    let plan = Plan::new("Shop.").task(task("a")).task(task("b")).task(task("c"));
    let report = scratch.run(&scratch.factory(plan), &mock).await;

    assert_eq!(scratch.built(&report, "README"), "Apples\nBeans", "{report:?}");
    assert_eq!(scratch.built(&report, "c"), "Corn");
    let heard = heard(&mock, "coder [b]");
    assert!(heard.contains("conflicts in:\n- README") && heard.contains("<<<<<<< HEAD"));
    assert!(heard.contains("Conflict markers are left"));
    assert!(scratch.story("b").contains("passed conflict working verifying rework working"));
}

#[tokio::test]
async fn an_agent_that_ran_out_of_steps_goes_on_from_its_files() {
    let scratch = Scratch::new();
    let steps = ["1", "2", "3", "4"].map(|name| write(name, name));
    let mock = Mock::new().script("coder [a]", steps).script("coder [a]", ["Done."]);
    let report = scratch.run(&scratch.factory(Plan::new("Go.").task(task("a"))), &mock).await;
    assert_eq!((report.status(), scratch.built(&report, "4")), (Status::Completed, "4".into()));
}

#[tokio::test]
async fn a_verify_command_has_a_time_out_bounded_output_and_no_keys() {
    let key = "sk-0123456789";
    for (command, seconds, expected) in [
        ("sleep 600", 1, "time-out of 1s"),
        ("yes", 600, "bytes left out"),
        ("echo \"[$LAB$OTHER_API_KEY]\"; cat README; false", 600, "[]\n[redacted]"),
        ("if", 600, "yntax error"),
    ] {
        let scratch = Scratch::new();
        scratch.put("README", key);
        scratch.commit();
        let plan = Plan::new("Go.").task(task("a").verify(command)).max_reworks(0);
        let factory = scratch.factory(plan.verify_timeout(Duration::from_secs(seconds)));
        let env = scratch.env().with("LAB", key).with("OTHER_API_KEY", "x");
        let report = scratch.run(&factory.env(env).secrets([Secret::new(key)]), &Mock::new()).await;
        let error = report.error().unwrap();
        assert!(error.contains(expected) && error.len() < 9_000, "{error}");
    }
}

#[tokio::test]
async fn a_plan_that_cannot_work_is_refused_before_any_spend_or_branch() {
    let plan = || Plan::new("Go.").task(task("a"));
    for (plan, expected) in [
        (plan().task(task("b").depends_on(["c"])).task(task("c").depends_on(["b"])), "b → c → b"),
        (plan().task(PlanTask::new("b", "nobody", "Do.").depends_on(["a"])), "`nobody`"),
        (plan().gate(Gate::new(["nobody"])), "`nobody`"),
        (Plan::new("Go."), "name a `planner`"),
    ] {
        let (scratch, mock) = (Scratch::new(), Mock::new());
        let pool = scratch.recording(&mock).open().unwrap();
        let error = scratch.factory(plan).run(&pool).await.unwrap_err();
        assert!(error.to_string().contains(expected) && mock.requests().is_empty(), "{error}");
        assert_eq!(scratch.git("branch"), "* main");
    }
}

#[tokio::test]
async fn a_check_changes_nothing() {
    let (scratch, mock) = (Scratch::new(), Mock::new());
    let pool = scratch.recording(&mock).open().unwrap();
    let factory = scratch.factory(Plan::new("Go.").task(task("a")));
    factory.check(&pool).await.unwrap();
    assert!(mock.requests().is_empty() && !scratch.state().exists());
    assert_eq!(scratch.git("branch"), "* main");
}

#[tokio::test]
async fn a_drafted_plan_is_repaired_and_brings_no_commands() {
    let scratch = Scratch::new();
    let draft = |needs: &str| {
        let a = json!({"id": "a", "agent": "coder", "description": "A.", "verify": "false"});
        let b = json!({"id": "b", "agent": "coder", "description": "B.", "depends_on": [needs]});
        json!({"tasks": [a, b]}).to_string()
    };
    let mock = Mock::new().script("lead (plan)", [draft("b"), draft("a")]);
    let report = scratch.run(&scratch.factory(Plan::new("Go.")).planner("lead"), &mock).await;

    assert_eq!((report.status(), report.steps().len()), (Status::Completed, 3));
    assert!(heard(&mock, "lead (plan)").contains("makes a cycle (b → b)"));
    let b = json!({"id": "b", "agent": "coder", "description": "B.", "depends_on": ["a"], "risk": "low"});
    assert_eq!(scratch.notes("factory_plan")[0]["waves"][1], json!([b]));
    assert!(report.output().contains("has no changes") && scratch.log(&report).is_empty());
}

#[tokio::test]
async fn a_run_can_be_spawned() {
    let scratch = Scratch::new();
    let pool = scratch.recording(&Mock::new()).open().unwrap();
    let factory = scratch.factory(Plan::new("Go.").task(task("a")));
    let report = tokio::spawn(async move { factory.run(&pool).await }).await.unwrap();
    assert_eq!(report.unwrap().status(), Status::Completed);
}
