//! Holds, retries, fallbacks and streaming.

use std::time::Duration;

use folkmoot_core::{Budget, Error, ModelError, ModelErrorKind, Usage};
use folkmoot_providers::mock::{Mock, MockReply};
use folkmoot_runtime::{Agent, Runtime, StreamEvent};
use futures::TryStreamExt;
use tokio::time::Instant;

use crate::pool_on;

fn refused(kind: ModelErrorKind, status: u16) -> ModelError {
    ModelError::new(kind, format!("status {status}")).with_status(status)
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_obeyed_and_a_refused_request_costs_nothing() {
    let busy = refused(ModelErrorKind::RateLimited, 429).with_retry_after(Duration::from_secs(30));
    let pool = pool_on(
        &Mock::new().script("a", [busy.into(), MockReply::text("ok").usage(Usage::new(5, 2))]),
    );
    let start = Instant::now();
    let answer = pool.add(Agent::new("a")).unwrap().send("hi").await.unwrap();
    assert_eq!(start.elapsed().as_secs(), 30);
    assert_eq!((answer.spend().total_tokens(), pool.spent().calls), (7, 1));
}

#[tokio::test(start_paused = true)]
async fn retries_are_bounded_and_only_for_what_may_mend() {
    let distant =
        refused(ModelErrorKind::RateLimited, 429).with_retry_after(Duration::from_secs(3_600));
    for (error, retries, attempts) in [
        (refused(ModelErrorKind::Server, 500), None, 9),
        (refused(ModelErrorKind::Server, 500), Some(1), 2),
        (ModelError::new(ModelErrorKind::Unreachable, "down").unbilled(), None, 4),
        (refused(ModelErrorKind::QuotaExhausted, 429), None, 1),
        (distant, None, 1),
    ] {
        let kind = error.kind();
        let mock = Mock::from_fn(move |_| error.clone().into());
        let pool = pool_on(&mock);
        let agent = retries.into_iter().fold(Agent::new("a"), Agent::retries);
        let failure = pool.add(agent).unwrap().send("hi").await.unwrap_err();
        assert!(matches!(failure, Error::Model(error) if error.kind() == kind));
        assert_eq!(mock.requests().len(), attempts, "{kind:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_fails_midway_restarts_on_the_fallback() {
    let cut = ModelError::new(ModelErrorKind::Interrupted, "cut");
    let runtime = Runtime::builder()
        .provider("first", Mock::new().script("a", [MockReply::text("par").then_fail(cut)]))
        .provider("second", Mock::new().script("a", ["whole"]))
        .build();
    let pool = runtime.collaborate().open().unwrap();
    let session =
        pool.add(Agent::new("a").model("first/m").fallback("second/m").retries(0)).unwrap();

    let events: Vec<StreamEvent> = session.stream("hi").try_collect().await.unwrap();
    use StreamEvent::{Done, Restart, Text, Usage};
    let [Text(lost), Usage(forfeit), Restart, Text(text), Usage(charge), Done(answer)] =
        &events[..]
    else {
        panic!("{events:#?}");
    };
    assert_eq!([lost, text, answer.text()], ["par", "whole", "whole"]);
    assert!(forfeit.is_estimated() && forfeit.usage.output_tokens == 8_192);
    assert_eq!(pool.spent(), *forfeit + *charge);
}

#[tokio::test]
async fn a_session_moves_to_another_provider_with_its_history() {
    let second = Mock::new();
    let runtime = Runtime::builder()
        .provider("first", Mock::new())
        .provider("second", second.clone())
        .build();
    let pool = runtime.collaborate().model("first/m").open().unwrap();
    let session = pool.add(Agent::new("a")).unwrap();
    session.send("one").await.unwrap();
    session.set_model("second/m").unwrap();
    session.send("two").await.unwrap();
    assert_eq!(second.requests()[0].messages.len(), 3);
}

#[tokio::test]
async fn without_reported_usage_the_budget_still_runs_out() {
    let mock = Mock::from_fn(|_| MockReply::text("ok").usage(None));
    let pool =
        Runtime::new(mock.clone()).collaborate().budget(Budget::tokens(1_000)).open().unwrap();
    let session = pool.add(Agent::new("a").max_output_tokens(300)).unwrap();
    while let Ok(answer) = session.send("hi").await {
        assert_eq!(answer.text(), "ok");
    }
    assert_eq!(mock.requests().len(), 2);
    assert_eq!(pool.spent().estimated_tokens, pool.spent().total_tokens());
}

#[tokio::test]
async fn the_output_limit_is_lowered_to_the_budget_and_a_cut_reply_is_kept() {
    let mock = Mock::from_fn(|_| "word ".repeat(5_000).into());
    let pool = Runtime::new(mock.clone()).collaborate().budget(Budget::tokens(500)).open().unwrap();
    let answer = pool.add(Agent::new("a")).unwrap().send("hi").await.unwrap();
    assert!(answer.is_truncated() && answer.text().starts_with("word"));
    assert!(mock.requests()[0].max_output_tokens < 500 && pool.spent().total_tokens() <= 500);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_for_the_budget_says_so() {
    let mock = Mock::from_fn(|_| MockReply::text("ok").delay(Duration::from_secs(1)));
    let pool = Runtime::new(mock).collaborate().budget(Budget::tokens(10_000)).open().unwrap();
    let [a, b] = ["a", "b"].map(|name| pool.add(Agent::new(name)).unwrap());
    let (_, events) =
        futures::future::join(a.send("hi"), b.stream("hi").try_collect::<Vec<_>>()).await;
    assert_eq!(events.unwrap()[0], StreamEvent::Waiting);
}
