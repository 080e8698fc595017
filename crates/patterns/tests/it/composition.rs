//! Hand-offs, threads, items, nested teams, votes and cascades.

use folkmoot_core::model::OutputSchema;
use folkmoot_core::{Budget, Status};
use folkmoot_patterns::{Accept, Member, MemberRole, Pattern, Team, Thread};
use folkmoot_providers::mock::{Mock, MockReply};
use folkmoot_runtime::{Agent, Runtime};
use serde_json::json;

use crate::teams::{counting, last_prompt, run, run_under, statuses, team};

fn member(name: &str) -> Member {
    Agent::new(name).into()
}

fn typed(name: &str) -> Agent {
    Agent::new(name).output_schema(OutputSchema::new("any", json!({"type": "object"})), |_| Ok(()))
}

#[tokio::test]
async fn a_vote_compares_typed_answers_as_data_and_text_without_case_or_outer_space() {
    let cases: [(Agent, [&str; 3], &str); 2] = [
        (Agent::new("a"), ["No", " Yes\n", "YES"], "Yes"),
        (
            typed("a"),
            [r#"{"x": 2}"#, r#"{"x": 1, "y": 2}"#, r#"So: {"y":2,"x":1}"#],
            r#"{"x":1,"y":2}"#,
        ),
    ];
    for (agent, answers, winner) in cases {
        let team = Team::new(Pattern::Vote).member(Member::participant(agent).samples(3));
        let (report, _) = run(&team, &Mock::new().script("a", answers)).await;
        assert_eq!((report.output(), report.agreement()), (winner, Some(2.0 / 3.0)));
    }
}

#[tokio::test]
async fn a_tie_goes_to_a_synthesizer_or_else_to_the_earliest() {
    assert_eq!(run(&team(Pattern::Vote, &["a", "b"]), &counting()).await.0.output(), "a 1");
    assert_eq!(
        run(&team(Pattern::Vote, &["a", "b", "judge"]), &counting()).await.0.output(),
        "judge 1"
    );
    let (report, _) =
        run(&team(Pattern::Vote, &["a", "b", "c", "judge"]), &Mock::from_fn(|_| "Yes".into()))
            .await;
    assert_eq!(statuses(&report), ["a completed", "b completed"]);

    let unfinished = team(Pattern::Vote, &["a", "b", "c", "judge"]);
    let (report, _) = run_under(Budget::calls(3), &unfinished, &counting()).await;
    assert_eq!((report.status(), report.output()), (Status::BudgetExhausted, "a 1"));
}

#[tokio::test]
async fn a_cascade_goes_on_after_samples_that_differ_or_a_failure_and_takes_the_last_answer() {
    let team = Team::new(Pattern::Cascade)
        .member(member("a").accept(Accept::agree(3)))
        .member(member("b").failure_markers(["no idea"]))
        .member(member("c").accept(Accept::check(async |_| Ok(false))));
    let mock = Mock::new().script("a", ["1", "2"]).script("b", ["No idea."]).script("c", ["3"]);
    let (report, _) = run(&team, &mock).await;
    assert_eq!(statuses(&report), ["a/#1 completed", "a/#2 completed", "b failed", "c completed"]);
    let (report, _) = run(&team, &Mock::from_fn(|_| "1".into())).await;
    assert_eq!((report.speaker(), report.steps().len()), (Some("a"), 3));
}

#[tokio::test]
async fn hand_offs_that_go_round_in_a_circle_end_the_run() {
    let mock = Mock::from_fn(|it| {
        MockReply::call(
            "handoff",
            json!({"agent": if it.agent == "a" { "b" } else { "a" }, "reason": "Yours."}),
        )
    });
    let standby = Member::new(Agent::new("b"), MemberRole::Standby).handoffs(["a"]);
    let team = Team::new(Pattern::Sequential).member(member("a").handoffs(["b"])).member(standby);
    let (report, _) = run(&team, &mock).await;
    assert_eq!((report.status(), mock.requests().len()), (Status::Failed, 9));
    assert!(report.error().unwrap().contains("after 8 hand-offs"));
}

#[tokio::test]
async fn a_nested_team_works_on_each_item_and_a_missing_list_fails_the_run() {
    let inner =
        Member::team("pair", team(Pattern::Sequential, &["x", "y"]), MemberRole::Participant);
    let team = Team::new(Pattern::Sequential)
        .member(typed("a"))
        .member(inner.for_each("/parts").max_parallel(1));
    let (report, _) = run(&team, &counting().script("a", [r#"{"parts": ["one", "two"]}"#])).await;
    let names: Vec<&str> = report.steps().iter().map(|step| step.agent.as_str()).collect();
    assert_eq!(names, ["a", "pair/#1/x", "pair/#1/y", "pair/#2/x", "pair/#2/y"]);
    assert_eq!(report.output(), "## pair, item 1 of 2\ny 1\n\n## pair, item 2 of 2\ny 1");

    let (report, _) = run(&team, &counting().script("a", [r#"{"parts": 2}"#])).await;
    assert!(
        report.status() == Status::Failed
            && report.error().unwrap().contains("no list at `/parts`")
    );
}

#[tokio::test]
async fn the_last_of_a_sequence_speaks_when_the_others_have_used_their_share() {
    let mock = counting();
    let (report, _) = run_under(
        Budget::unlimited().with_calls(2),
        &team(Pattern::Sequential, &["a", "b", "c"]),
        &mock,
    )
    .await;
    assert_eq!((report.status(), report.output()), (Status::BudgetExhausted, "c 1"));
    assert!(last_prompt(&mock).contains("The budget ran out"));
}

#[tokio::test]
async fn a_thread_stops_growing_once_its_members_windows_are_full() {
    let mock = Mock::from_fn(|_| "An answer of some length. ".repeat(20).into())
        .context_window(4_000)
        .keep_requests(false);
    let (runtime, mut stored) = (Runtime::new(mock), json!(Thread::new()).to_string());
    let team = Team::new(Pattern::Sequential).member(Agent::new("a").max_output_tokens(500));
    let mut largest = [0; 2];
    for number in 0..600 {
        let (pool, mut thread) =
            (runtime.collaborate().open().unwrap(), serde_json::from_str(&stored).unwrap());
        let report = team.run_in(&pool, &mut thread, format!("Message {number}.")).await.unwrap();
        assert_eq!((report.status(), thread.messages()), (Status::Completed, number + 1));
        stored = serde_json::to_string(&thread).unwrap();
        largest[number as usize / 300] = stored.len().max(largest[number as usize / 300]);
    }
    assert!(largest[1] < largest[0] * 102 / 100, "{largest:?}");
}

#[tokio::test]
async fn a_receiver_in_a_later_round_is_told_the_request() {
    let handoff = MockReply::call("handoff", json!({"agent": "c", "reason": "Yours."}));
    let mock = counting().script("a", [MockReply::text("Yes."), handoff]);
    let standby = Member::new(Agent::new("c"), MemberRole::Standby);
    let team = Team::new(Pattern::Debate)
        .member(member("a").handoffs(["c"]))
        .member(member("b"))
        .member(standby);
    run(&team, &mock).await;
    let handed = mock.requests().into_iter().find(|request| request.agent == "c").unwrap();
    assert!(handed.messages[0].text().starts_with("Do we ship?"));
}
