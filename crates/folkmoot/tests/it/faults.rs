//! Teams on a server that fails often, in every dialect.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use folkmoot::http::{Api, HttpProvider};
use folkmoot::patterns::{Member, Pattern, Team};
use folkmoot::{Agent, Budget, Runtime, Status};
use folkmoot_testkit::{Answer, FakeServer};
use futures::{StreamExt, stream};

const CAP: u64 = 20_000;

async fn debate_on_a_failing_server(seed: u64) -> usize {
    // Each agent has a sequence of its own, so that scheduling cannot change who gets which fault.
    let dice = Mutex::new(HashMap::new());
    let server = FakeServer::start(move |request| {
        let own = u64::from(request.system.as_bytes()[0]);
        let mut dice = dice.lock().unwrap();
        match dice.entry(own).or_insert_with(|| fastrand::Rng::with_seed(seed << 8 | own)).u8(..20)
        {
            0 => Answer::status(429).header("retry-after", "0"),
            1 => Answer::status(500),
            2 => Answer::status(529),
            3 => Answer::text("par").then_error("overloaded"),
            4 => Answer::text("par").then_stall(),
            5 => Answer::text("par").then_cut(),
            _ => Answer::text("whole"),
        }
    });
    let api = Api::ALL[seed as usize % Api::ALL.len()];
    let provider =
        HttpProvider::builder("lab", api, server.url()).idle_timeout(Duration::from_secs(2));
    let wait = Duration::from_millis(1);
    let runtime =
        Runtime::builder().provider("lab", provider.build().unwrap()).backoff(wait, wait).build();
    let pool = runtime.collaborate().model("lab/m").budget(Budget::tokens(CAP)).open().unwrap();

    let agent = |name: &str| Agent::new(name).system(name).max_output_tokens(200);
    let team = Team::new(Pattern::Debate)
        .member(agent("a"))
        .member(agent("b"))
        .member(Member::synthesizer(agent("judge")));
    let report = team.run(&pool, "Ship?").await.unwrap();
    assert_eq!(report.status(), Status::Completed, "{api}: {report:?}");
    assert!(report.steps().iter().all(|step| step.output == "whole"));
    assert!(
        server.bill().total_tokens() <= pool.spent().total_tokens()
            && pool.spent().total_tokens() <= CAP
    );
    server.requests().len() - report.steps().len()
}

#[tokio::test(flavor = "multi_thread")]
async fn with_30_percent_of_attempts_failing_100_runs_of_100_complete_within_their_cap() {
    let failures: Vec<usize> =
        stream::iter(0..100).map(debate_on_a_failing_server).buffer_unordered(25).collect().await;
    assert!(failures.iter().sum::<usize>() > 150, "{failures:?}");
}
