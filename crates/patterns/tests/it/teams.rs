//! Each pattern as a snapshot of its run, and the guards.

use std::time::Duration;

use folkmoot_core::{Budget, ModelError, ModelErrorKind, Status, Usage};
use folkmoot_patterns::{Member, Pattern, Report, Team, lead_workers, plan_execute_critique};
use folkmoot_providers::mock::{Mock, MockReply};
use folkmoot_runtime::{Agent, Runtime};
use folkmoot_trace::MemoryJournal;
use insta::assert_snapshot;
use tokio::time::Instant;

pub(crate) const REQUEST: &str = "Do we ship?";

/// Answers with the agent's name and the number of its turn.
pub(crate) fn counting() -> Mock {
    Mock::from_fn(|request| {
        format!("{} {}", request.agent, request.messages.len().div_ceil(2)).into()
    })
}

pub(crate) fn team(pattern: Pattern, names: &[&str]) -> Team {
    names.iter().fold(Team::new(pattern), |team, name| match *name {
        "judge" => team.member(Member::synthesizer(Agent::new(*name).max_steps(3))),
        _ => team.member(Agent::new(*name).max_steps(3)),
    })
}

/// Runs the team, checks that its recording replays to the same report, and gives the snapshot.
pub(crate) async fn run_under(budget: Budget, team: &Team, mock: &Mock) -> (Report, String) {
    let journal = MemoryJournal::new();
    let pool = Runtime::new(mock.clone())
        .collaborate()
        .budget(budget)
        .tape(journal.tape())
        .open()
        .unwrap();
    let report = team.run(&pool, REQUEST).await.unwrap();
    let spend = pool.finish(report.outcome()).await.unwrap().spend();
    assert!(budget.max_tokens().is_none_or(|cap| spend.total_tokens() <= cap));

    let pool = Runtime::builder().build().collaborate().tape(journal.replay()).open().unwrap();
    assert_eq!(team.run(&pool, REQUEST).await.unwrap(), report);
    assert_eq!(pool.finish(report.outcome()).await.unwrap().spend(), spend);
    (report, journal.snapshot().to_string())
}

pub(crate) async fn run(team: &Team, mock: &Mock) -> (Report, String) {
    run_under(Budget::unlimited(), team, mock).await
}

pub(crate) fn last_prompt(mock: &Mock) -> String {
    mock.requests().last().unwrap().messages.last().unwrap().text().into_owned()
}

pub(crate) fn statuses(report: &Report) -> Vec<String> {
    report.steps().iter().map(|step| format!("{} {}", step.agent, step.status)).collect()
}

fn support() -> Team {
    Team::new(Pattern::Router)
        .member(Member::router(Agent::new("triage")))
        .member(
            Member::participant(Agent::new("billing"))
                .keywords(["refund"])
                .specialties(["invoices"]),
        )
        .member(Agent::new("general"))
}

#[tokio::test]
async fn sequential() {
    assert_snapshot!(run(&team(Pattern::Sequential, &["a", "b", "c"]), &counting()).await.1);
}

#[tokio::test]
async fn router() {
    let fenced = "Here you go:\n```\n{\"specialist\":\"Billing\",\"reason\":\"refund\"}\n```";
    assert_snapshot!(run(&support(), &counting().script("triage", [fenced])).await.1);
}

#[tokio::test]
async fn parallel() {
    assert_snapshot!(run(&team(Pattern::Parallel, &["a", "b", "judge"]), &counting()).await.1);
}

#[tokio::test]
async fn debate() {
    assert_snapshot!(run(&team(Pattern::Debate, &["a", "b", "judge"]), &counting()).await.1);
}

#[tokio::test]
async fn full_context_is_cut_oldest_first_by_characters() {
    let mock = counting().script("a", ["ääää"]).script("b", ["öööö"]).script("c", ["üüüü"]);
    let team = team(Pattern::Sequential, &["a", "b", "c", "d"])
        .pass_full_context(true)
        .context_char_budget(6);
    run(&team, &mock).await;
    assert!(
        last_prompt(&mock)
            .contains("?\n\n<said by=\"b (start cut)\">\nöö\n</said>\n\n<said by=\"c\">\nüüüü\n")
    );
}

#[tokio::test]
async fn an_unresolved_route_goes_to_the_default_or_fails() {
    let lost = || counting().script("triage", [r#"{"specialist":"sales"}"#; 3]);
    let (report, _) = run(&support().default_specialist("general"), &lost()).await;
    assert_eq!((report.status(), report.output()), (Status::Completed, "general 1"));

    let (report, _) = run(&support(), &lost()).await;
    assert_eq!(statuses(&report), ["triage failed"]);
    assert!(
        report.error().unwrap().contains("sales")
            && report.error().unwrap().contains("default_specialist")
    );
}

#[tokio::test]
async fn a_classifier_prompt_comes_before_the_keywords() {
    let mock = Mock::new();
    run(&support().classifier_prompt("Money goes to billing."), &mock).await;
    let prompt = mock.requests()[0].messages[0].text().into_owned();
    assert!(prompt.starts_with("Money goes to billing.") && prompt.contains("refund"));
}

#[tokio::test(start_paused = true)]
async fn members_overlap_and_are_joined_in_their_own_order() {
    for (pattern, seconds) in [(Pattern::Parallel, 30), (Pattern::Debate, 60)] {
        let delay = |agent: &str| Duration::from_secs(if agent == "slow" { 30 } else { 20 });
        let mock = Mock::from_fn(move |request| MockReply::text("yes").delay(delay(request.agent)));
        let (pool, start) = (Runtime::new(mock).collaborate().open().unwrap(), Instant::now());
        let report = team(pattern, &["slow", "quick"]).run(&pool, REQUEST).await.unwrap();
        assert_eq!(
            (report.output(), start.elapsed().as_secs()),
            ("## slow\nyes\n\n## quick\nyes", seconds)
        );
    }
}

#[tokio::test]
async fn a_failure_marker_halts_a_required_member_and_not_an_optional_one() {
    for (is_optional, status, output) in
        [(false, Status::Failed, "a 1"), (true, Status::Completed, "c 1")]
    {
        let mock = counting().script("b", ["Sorry, I CAN’T help."]);
        let wary =
            Member::participant(Agent::new("b")).failure_markers(["i can't"]).optional(is_optional);
        let team = team(Pattern::Sequential, &["a"]).member(wary).member(Agent::new("c"));
        let (report, _) = run(&team, &mock).await;
        assert_eq!((report.status(), report.output()), (status, output));
        assert_eq!(report.steps()[1].status, Status::Failed);
        assert!(last_prompt(&mock).contains("<said by=\"a\">\na 1"));
        assert!(
            report.error().is_none_or(|error| error.contains("`b`") && error.contains("i can't"))
        );
    }
}

#[tokio::test]
async fn an_optional_debater_that_failed_is_told_the_request_again() {
    let down = ModelError::new(ModelErrorKind::Auth, "bad key").unbilled();
    let mock = counting().script("b", [MockReply::error(down), "late".into()]);
    let team =
        team(Pattern::Debate, &["a"]).member(Member::participant(Agent::new("b")).optional(true));
    let (report, _) = run(&team, &mock).await;
    assert_eq!(statuses(&report), ["a completed", "b failed", "a completed", "b completed"]);
    assert!(last_prompt(&mock).starts_with(REQUEST));
}

#[tokio::test]
async fn the_synthesizer_speaks_after_the_members_have_used_up_their_share() {
    let budgets = [
        Budget::tokens(1_500),
        Budget::tokens(6_000),
        Budget::tokens(40_000),
        Budget::unlimited().with_calls(4),
    ];
    for budget in budgets {
        let greedy = Mock::from_fn(|request| {
            let input: usize = request.messages.iter().map(|message| message.byte_len()).sum();
            let text = if request.agent == "judge" {
                "Ship.".into()
            } else {
                "x".repeat(request.max_output_tokens as usize)
            };
            MockReply::text(text).usage(Usage::new(input as u64, request.max_output_tokens))
        });
        let (report, _) =
            run_under(budget, &team(Pattern::Debate, &["a", "b", "judge"]).rounds(5), &greedy)
                .await;
        assert_eq!(
            (report.status(), report.output()),
            (Status::BudgetExhausted, "Ship."),
            "{budget}"
        );
    }
}

#[tokio::test]
async fn the_token_guard_ends_a_run_with_its_partial_result() {
    let mock = Mock::from_fn(|request| MockReply::text(request.agent).usage(Usage::new(100, 800)));
    let (report, _) =
        run(&team(Pattern::Sequential, &["a", "b", "c"]).max_tokens(1_000), &mock).await;
    assert_eq!((report.status(), report.output()), (Status::BudgetExhausted, "a"));
    assert_eq!(statuses(&report), ["a completed", "b budget_exhausted", "c budget_exhausted"]);
}

#[tokio::test]
async fn a_team_that_cannot_work_is_refused_before_any_spend() {
    for (team, expected) in [
        (team(Pattern::Parallel, &["a", "b", "c"]).max_members(2), "`max_members` is 2"),
        (team(Pattern::Debate, &["a", "b"]).rounds(6), "use 1 to 5"),
        (team(Pattern::Debate, &["judge"]), "no participant"),
        (team(Pattern::Debate, &["a", "a"]), "two agents"),
        (team(Pattern::Router, &["a"]), "exactly one"),
        (support().default_specialist("genral"), "did you mean `general`?"),
    ] {
        let mock = Mock::new();
        let error = team
            .run(&Runtime::new(mock.clone()).collaborate().open().unwrap(), REQUEST)
            .await
            .unwrap_err();
        assert!(error.to_string().contains(expected) && mock.requests().is_empty(), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_most_calls_are_reached_and_not_passed() {
    let team = team(Pattern::Debate, &["a", "b", "judge"]).rounds(3);
    let (attempts, most) = (std::sync::atomic::AtomicU64::new(1), team.most_calls());
    let worst = Mock::from_fn(move |request| {
        match attempts.fetch_add(1, std::sync::atomic::Ordering::Relaxed) % 9 {
            0 if request.messages.iter().rev().take_while(|it| it.text().is_empty()).count()
                == 4 =>
            {
                "at last".into()
            }
            0 => MockReply::call("missing", serde_json::json!({})),
            _ => ModelError::new(ModelErrorKind::Server, "busy").with_status(500).into(),
        }
    });
    let alone = self::team(Pattern::Debate, &["a", "judge"]).rounds(3);
    let (report, _) = run(&alone, &worst).await;
    assert_eq!(
        (report.status(), worst.requests().len() as u64),
        (Status::Completed, alone.most_calls().with_retries)
    );
    assert_eq!((most.answers, most.with_steps, most.with_retries), (7, 21, 189));
}

#[tokio::test]
async fn planner_executor_and_critic() {
    let reviews = [r#"{"approved":false,"feedback":"Shorter."}"#, r#"{"approved":true}"#];
    let mock =
        counting().script("planner", [r#"{"steps":["draft","polish"]}"#]).script("critic", reviews);
    let journal = MemoryJournal::new();
    let pool = Runtime::new(mock).collaborate().tape(journal.tape()).open().unwrap();
    let [planner, executor, critic] =
        ["planner", "executor", "critic"].map(|name| pool.add(Agent::new(name)).unwrap());
    let (executed, reviewed) =
        plan_execute_critique(&planner, &executor, &critic, REQUEST, 3).await.unwrap();
    assert_eq!(
        (executed.steps.len(), reviewed.is_approved(), reviewed.draft.text()),
        (2, true, "executor 4")
    );
    assert_snapshot!(journal.snapshot());
}

#[tokio::test]
async fn a_critic_that_never_approves_ends_the_loop_at_its_limit() {
    let mock = counting().script("critic", [r#"{"approved":false,"feedback":"No."}"#; 3]);
    let pool = Runtime::new(mock).collaborate().open().unwrap();
    let [worker, critic] = ["worker", "critic"].map(|name| pool.add(Agent::new(name)).unwrap());
    let reviewed = folkmoot_patterns::critic_loop(&worker, &critic, REQUEST, 2).await.unwrap();
    assert_eq!((reviewed.is_approved(), reviewed.draft.text()), (false, "worker 3"));
}

#[tokio::test]
async fn a_leader_hears_from_every_worker_even_one_that_failed() {
    let tasks = r#"{"tasks":[{"worker":"a","task":"left"},{"worker":"b","task":"right"}]}"#;
    let mock =
        counting().script("lead", [tasks, "joined"]).script("b", [ModelError::setup("no key")]);
    let pool = Runtime::new(mock.clone()).collaborate().open().unwrap();
    let [leader, a, b] = ["lead", "a", "b"].map(|name| pool.add(Agent::new(name)).unwrap());
    assert_eq!(lead_workers(&leader, &[a, b], REQUEST).await.unwrap().answer.text(), "joined");
    assert!(
        last_prompt(&mock).contains(
            "a, on: left\">\na 1\n</said>\n\n<said by=\"b, on: right\">\nIt failed: no key"
        )
    );
}
