//! What a wave must pass.

use folkmoot_core::approval::{Question, Response};
use folkmoot_core::{Event, Status};
use folkmoot_factory::{Gate, Plan, TaskRisk};
use folkmoot_providers::mock::Mock;
use serde_json::json;

use crate::support::{Scratch, heard, task, vote, writes};

/// One hearing of two reviewers, who cast the same vote.
pub(crate) fn hearing(mock: Mock, summary: &str, vote: &str) -> Mock {
    mock.script("ana (gate 1)", ["For.", vote]).script("bo (gate 1)", ["Against.", summary, vote])
}

#[tokio::test]
async fn a_gate_fails_and_the_rework_of_the_task_that_it_blames_passes() {
    let scratch = Scratch::new();
    let mock = Mock::new()
        .script("coder [a]", writes("a", &["fine\n"]))
        .script("coder [b]", writes("b", &["sloppy\n", "tidy\n"]));
    let mock = hearing(mock, "Consensus: 0.9", &vote(false, "Tidy it.", &["b"]));
    let mock = hearing(mock, "Consensus: 70%", &vote(true, "Good.", &[]));
    let plan = Plan::new("Go.").task(task("a")).task(task("b")).gate(Gate::new(["ana", "bo"]));
    let report = scratch.run(&scratch.factory(plan), &mock).await;

    assert_eq!((report.status(), report.steps().len()), (Status::Completed, 13), "{report:?}");
    assert_eq!([scratch.built(&report, "a"), scratch.built(&report, "b")], ["fine", "tidy"]);
    assert_eq!(scratch.log(&report).len(), 1);
    assert!(heard(&mock, "ana (gate 1)").contains("+sloppy"));
    assert!(heard(&mock, "coder [b]").contains("0 of 2 approve.\n\n- ana: Tidy it."));
    assert_eq!(scratch.story("a"), "working verifying passed merged");
    let votes = ["ana", "bo"].map(|it| json!({"reviewer": it, "approve": true, "reason": "Good."}));
    let last = json!({
        "wave": 1, "attempt": 2, "status": "passed", "consensus": 0.7, "threshold": 0.7,
        "votes": votes, "feedback": "", "is_denied": false,
    });
    assert_eq!(scratch.notes("factory_gate").last(), Some(&last));
}

#[tokio::test]
async fn approving_votes_do_not_pass_a_score_that_is_low_or_unreadable() {
    for (summary, expected) in [
        ("Consensus: 0.69", "consensus is 0.69, below the threshold of 0.7"),
        ("We all agree.", "no consensus score that could be read"),
    ] {
        let scratch = Scratch::new();
        let mock = Mock::new().script("coder [a]", writes("a", &["1", "2"]));
        let mock = (0..2).fold(mock, |mock, _| hearing(mock, summary, &vote(true, "", &[])));
        let plan = Plan::new("Go.").task(task("a")).gate(Gate::new(["ana", "bo"])).max_reworks(1);
        let report = scratch.run(&scratch.factory(plan), &mock).await;
        assert_eq!((report.status(), scratch.log(&report).len()), (Status::Failed, 0));
        assert!(report.error().unwrap().contains(expected), "{report:?}");
    }
}

#[tokio::test]
async fn a_lone_reviewer_only_votes_and_an_unreadable_vote_is_a_no() {
    let scratch = Scratch::new();
    let mock = Mock::new().script("ana (gate 1)", ["Hm.", "Hm.", "Hm.", &vote(true, "", &[])]);
    let plan = Plan::new("Go.").task(task("a")).gate(Gate::new(["ana"]));
    let report = scratch.run(&scratch.factory(plan), &mock).await;
    assert_eq!(report.status(), Status::Completed);
    assert!(heard(&mock, "coder [a]").contains("ana: (no readable vote) Hm."));
}

#[tokio::test]
async fn work_that_fails_only_when_merged_is_mended_on_the_merged_files() {
    let scratch = Scratch::new();
    let read = folkmoot_providers::mock::MockReply::call("read_file", json!({"path": "a"}));
    let mock = Mock::new()
        .script("coder [a]", writes("a", &["left"]))
        .script("coder [a]", ["Mine is right."])
        .script("coder [b]", writes("b", &["right"]))
        .script("coder [b]", [read])
        .script("coder [b]", writes("b", &["left"]));
    let plan = Plan::new("Agree.").task(task("a")).task(task("b")).verify("cmp a b");
    let report = scratch.run(&scratch.factory(plan), &mock).await;
    assert_eq!(scratch.built(&report, "b"), "left");
    assert!(heard(&mock, "coder [b]").contains("`cmp a b` failed"));
}

#[tokio::test]
async fn a_risky_wave_waits_for_a_person_whose_denial_is_feedback() {
    let scratch = Scratch::new();
    let plan = Plan::new("Go.")
        .task(task("a").risk(TaskRisk::Low))
        .task(task("b").risk(TaskRisk::Medium).depends_on(["a"]))
        .gate(Gate::default().approval_from(TaskRisk::Medium));
    let factory = scratch.factory(plan);
    let mock = Mock::new()
        .script("coder [a]", writes("a", &["1"]))
        .script("coder [b]", writes("b", &["rash", "careful"]));
    let question = || -> Question {
        let asked =
            |event| if let Event::Asked(asked) = event { Some(asked.question) } else { None };
        scratch.events().into_iter().rev().find_map(asked).unwrap()
    };

    let report = scratch.run(&factory, &mock).await;
    assert_eq!((report.status(), scratch.log(&report).len()), (Status::Waiting, 1));
    let text = question().text;
    assert!(text.contains("`b` (medium risk)"));
    let diff = text.split("`git ").nth(1).unwrap().split('`').next().unwrap();
    assert!(scratch.git(diff).contains("+rash"));

    let denial = Response::Deny("Take care.".to_owned());
    let report =
        scratch.run_in(scratch.resuming(&mock).respond(&question(), denial), &factory).await;
    assert_eq!((report.status(), scratch.log(&report).len()), (Status::Waiting, 1));
    assert!(heard(&mock, "coder [b]").contains("refused. Take care."));

    let approved = scratch.resuming(&mock).respond(&question(), Response::Approve);
    let report = scratch.run_in(approved, &factory).await;
    assert_eq!(
        (report.status(), scratch.built(&report, "b")),
        (Status::Completed, "careful".into())
    );
    assert_eq!(mock.requests().len(), 6);
}
