//! Runs that stop, and their resumes.

use std::fs;
use std::time::Duration;

use folkmoot_core::{Budget, ModelError, Status};
use folkmoot_factory::{Gate, Plan};
use folkmoot_providers::mock::{Mock, MockReply};
use folkmoot_tasks::TaskStatus;

use crate::gates::hearing;
use crate::support::{Scratch, task, vote, write, writes};

const CALLS: usize = 20;

/// A rework, a conflict, a gate and a second wave, in [`CALLS`] calls.
fn eventful() -> (Plan, Mock) {
    let plan = Plan::new("Shop.")
        .task(task("a").verify("grep -q Apples README"))
        .task(task("b"))
        .task(task("c").depends_on(["b"]))
        .gate(Gate::new(["ana", "bo"]));
    let yes = vote(true, "", &[]);
    let mock = Mock::new()
        .script("coder [a]", writes("README", &["Ants\n", "Apples\n"]))
        .script("coder [b]", writes("README", &["Beans\n", "Apples\nBeans\n"]))
        .script("coder [c]", writes("c", &["Corn"]))
        .script("ana (gate 2)", ["For.", &yes])
        .script("bo (gate 2)", ["Against.", "Consensus: 1", &yes]);
    (plan, hearing(mock, "Consensus: 1", &yes))
}

#[tokio::test]
async fn wherever_the_budget_ends_a_resume_builds_the_same_and_pays_nothing_twice() {
    for calls in 1..CALLS {
        let (scratch, (plan, mock)) = (Scratch::new(), eventful());
        let factory = scratch.factory(plan);
        let capped = scratch.recording(&mock).budget(Budget::unlimited().with_calls(calls as u64));
        let report = scratch.run_in(capped, &factory).await;
        assert_eq!((report.status(), mock.requests().len()), (Status::BudgetExhausted, calls));

        let report = scratch.run_in(scratch.resuming(&mock), &factory).await;
        assert_eq!(report.status(), Status::Completed, "{calls}: {report:?}");
        assert_eq!(scratch.built(&report, "README"), "Apples\nBeans");
        assert_eq!((mock.requests().len(), scratch.log(&report).len()), (CALLS, 2));
        let listed = scratch.hub.tasks().await.unwrap();
        assert!(listed.iter().map(|task| task.status()).eq([TaskStatus::Completed; 5]));
    }
}

#[tokio::test]
async fn work_that_went_on_beside_a_failure_is_not_wiped_by_the_resume() {
    let scratch = Scratch::new();
    let plan = Plan::new("Go.").task(task("a")).task(task("b").verify("grep -q 2 b"));
    let factory = scratch.factory(plan.max_parallel(1));
    let mock = Mock::new()
        .script("coder [a]", [write("a", "1"), ModelError::setup("no key").into(), "Done.".into()])
        .script("coder [b]", writes("b", &["1", "2"]));
    let report = scratch.run(&factory, &mock).await;
    assert!(report.error().unwrap().starts_with("task `a` failed: no key"));

    let report = scratch.run_in(scratch.resuming(&mock), &factory).await;
    assert_eq!([scratch.built(&report, "a"), scratch.built(&report, "b")], ["1", "2"]);
}

#[tokio::test]
async fn cancelling_an_attempt_on_the_hub_stops_the_run_until_it_is_resumed() {
    let scratch = Scratch::new();
    let factory = scratch.factory(Plan::new("Go.").task(task("a")));
    let stuck = MockReply::text("Late.").delay(Duration::from_secs(600));
    let mock = Mock::new().script("coder [a]", [write("a", "1"), stuck, "Done.".into()]);
    let cancel = async {
        loop {
            tokio::time::sleep(Duration::from_millis(10)).await;
            if let ([task], 2) = (&scratch.hub.tasks().await.unwrap()[..], mock.requests().len()) {
                break scratch.hub.cancel(task.id()).await.unwrap();
            }
        }
    };
    let (report, _) = tokio::join!(scratch.run(&factory, &mock), cancel);
    assert_eq!(report.status(), Status::Cancelled);

    let report = scratch.run_in(scratch.resuming(&mock), &factory).await;
    assert_eq!((report.status(), scratch.built(&report, "a")), (Status::Completed, "1".into()));
}

#[tokio::test]
async fn a_worktree_that_was_removed_meanwhile_is_not_taken_for_deleted_files() {
    let scratch = Scratch::new();
    let factory = scratch.factory(Plan::new("Go.").task(task("a")));
    let mock = Mock::new().script("coder [a]", writes("a", &["1"]));
    scratch
        .run_in(scratch.recording(&mock).budget(Budget::unlimited().with_calls(1)), &factory)
        .await;
    fs::remove_dir_all(scratch.state()).unwrap();

    let report = scratch.run_in(scratch.resuming(&mock), &factory).await;
    assert!(report.error().unwrap().contains("is gone") && scratch.log(&report).is_empty());
}

#[tokio::test]
async fn a_branch_that_the_user_has_checked_out_is_not_moved_under_them() {
    let scratch = Scratch::new();
    let factory = scratch.factory(Plan::new("Go.").task(task("a")));
    let mock = Mock::new().script("coder [a]", writes("a", &["1"]));
    let capped = scratch.recording(&mock).budget(Budget::unlimited().with_calls(1));
    let report = scratch.run_in(capped, &factory).await;
    scratch.git(&format!("switch -q {}", report.branch().unwrap()));

    let report = scratch.run_in(scratch.resuming(&mock), &factory).await;
    assert!(report.error().unwrap().contains("switch away") && scratch.log(&report).is_empty());
    scratch.git("switch -q main");
    let report = scratch.run_in(scratch.resuming(&mock), &factory).await;
    assert_eq!(scratch.built(&report, "a"), "1");
}
