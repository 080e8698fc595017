//! However and however often a team is stopped, it replays as it went and resumes to the same end.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use folkmoot::mock::{Mock, MockReply};
use folkmoot::patterns::{Member, Pattern, Report, Team};
use folkmoot::trace::Trace;
use folkmoot::{
    Agent, Budget, ModelError, Pool, PoolTool, Role, Runtime, Spend, Status, Tape, tool,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::{recording, replaying};

#[derive(Debug, Clone, Copy)]
enum Stop {
    CancelledAfter(u64),
    OutOfTimeAfter(u64),
    OutOfCalls(u64),
    OutageFor(&'static str),
    KilledAt(prop::sample::Index),
}

fn stop() -> impl Strategy<Value = Stop> {
    prop_oneof![
        (0..60u64).prop_map(Stop::CancelledAfter),
        (1..60u64).prop_map(Stop::OutOfTimeAfter),
        (2..14u64).prop_map(Stop::OutOfCalls),
        prop::sample::select(&["a", "b", "judge"][..]).prop_map(Stop::OutageFor),
        any::<prop::sample::Index>().prop_map(Stop::KilledAt),
    ]
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Payment {
    id: String,
}

/// Its answers depend on what it was told, but not on the results of tools, which may be unknown.
fn model(seed: u64, down: Option<&'static str>) -> Mock {
    let dice = Mutex::new(fastrand::Rng::with_seed(seed));
    Mock::from_fn(move |request| {
        let told: usize = request.messages.iter().map(|message| message.text().len()).sum();
        let id = format!("{} {told}", request.agent);
        let reply = match (request.agent, request.messages.last().unwrap().role()) {
            (agent, _) if down == Some(agent) => return ModelError::setup("down").into(),
            ("a", Role::User) => {
                MockReply::call("worker", json!({"task": id})).and_call("pay", json!({"id": id}))
            }
            ("b", Role::User) => MockReply::call("shared_set", json!({"key": id, "value": "x"})),
            ("worker", Role::User) => {
                MockReply::call("pay", json!({"id": request.messages[0].text() + " below"}))
            }
            _ => id.into(),
        };
        reply.delay(Duration::from_secs(dice.lock().unwrap().u64(..8)))
    })
}

fn team(payments: &Arc<Mutex<Vec<String>>>) -> Team {
    let pay = || {
        let payments = Arc::clone(payments);
        tool::from_fn("pay", "", move |payment: Payment| {
            payments.lock().unwrap().push(payment.id);
            async {
                tokio::time::sleep(Duration::from_secs(3)).await;
                Ok(())
            }
        })
    };
    Team::new(Pattern::Debate)
        .member(Agent::new("a").tool(pay()).subagent(Agent::new("worker").tool(pay())))
        .member(Agent::new("b").pool_tool(PoolTool::SharedSet))
        .member(Member::synthesizer(Agent::new("judge")))
}

async fn play(team: &Team, pool: Pool, cancel_after: u64) -> (Report, Spend) {
    let cancel = async {
        tokio::time::sleep(Duration::from_secs(cancel_after)).await;
        pool.cancel();
        std::future::pending().await
    };
    let report = tokio::select! {
        report = team.run(&pool, "Ship?") => report.unwrap(),
        () = cancel => unreachable!(),
    };
    let spend = pool.finish(report.outcome()).await.unwrap().spend();
    (report, spend)
}

async fn run_until(team: &Team, path: &Path, tape: Tape, seed: u64, stop: Option<Stop>) -> Report {
    let (mut budget, mut down, mut cancel_after) = (Budget::unlimited(), None, 9_999);
    match stop {
        Some(Stop::CancelledAfter(seconds)) => cancel_after = seconds,
        Some(Stop::OutOfTimeAfter(seconds)) => {
            budget = budget.with_time(Duration::from_secs(seconds))
        }
        Some(Stop::OutOfCalls(calls)) => budget = budget.with_calls(calls),
        Some(Stop::OutageFor(agent)) => down = Some(agent),
        Some(Stop::KilledAt(_)) | None => {}
    }
    let lines_before = std::fs::read_to_string(path).unwrap().lines().count().max(2);
    let pool =
        Runtime::new(model(seed, down)).collaborate().budget(budget).tape(tape).open().unwrap();
    let (report, spend) = play(team, pool, cancel_after).await;
    assert_eq!(Trace::open(path).unwrap().overview().unwrap().spend, spend);
    assert_eq!(play(team, replaying(path), 9_999).await, (report.clone(), spend));

    if let Some(Stop::KilledAt(point)) = stop {
        let text = std::fs::read_to_string(path).unwrap();
        let lines = lines_before + point.index(text.lines().count() - lines_before + 1);
        std::fs::write(path, text.split_inclusive('\n').take(lines).collect::<String>()).unwrap();
    }
    report
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 60,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_sequence_of_stops_ends_as_an_unbroken_run(seed: u64, stops in prop::collection::vec(stop(), 1..4)) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let dir = tempfile::tempdir().unwrap();
            let (path, payments) = (dir.path().join("run"), Arc::default());
            let expected = run_until(&team(&Arc::default()), &path, recording(&path), seed, None).await;
            assert_eq!(expected.status(), Status::Completed);

            let (team, mut tape) = (team(&payments), recording(&path));
            for stop in stops {
                run_until(&team, &path, tape, seed, Some(stop)).await;
                // Cutting the file afterwards does not undo the payments that it loses.
                let journal = std::fs::read_to_string(&path).unwrap();
                let started: Vec<_> = journal.lines().filter(|line| line.contains(r#""type":"tool_started""#) && line.contains(r#""name":"pay""#)).collect();
                payments.lock().unwrap().retain(|id| started.iter().any(|line| line.contains(&format!("{id}\\\""))));
                tape = Trace::open(&path).unwrap().resume().unwrap();
            }
            assert_eq!(run_until(&team, &path, tape, seed, None).await, expected);
            let payments = payments.lock().unwrap();
            assert!(payments.iter().all(|id| payments.iter().filter(|other| *other == id).count() == 1), "{payments:?}");
        });
    }
}
