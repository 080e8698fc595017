//! Concurrency and rates.

use futures::FutureExt;
use futures::future::join_all;
use tokio::sync::Barrier;
use tokio::time::Instant;

use super::*;

/// Two models of one provider. Admission sends nothing, so no server is behind them.
fn models(set: fn(HttpProviderBuilder) -> HttpProviderBuilder) -> [Arc<dyn Model>; 2] {
    let builder = HttpProvider::builder("lab", Api::OpenAiChat, "http://unused.invalid");
    let provider = set(builder).build().unwrap();
    [provider.model("a").unwrap(), provider.clone().model("b").unwrap()]
}

#[tokio::test]
async fn places_are_shared_and_come_back_on_drop() {
    let [a, b] = models(|builder| builder.max_concurrency(2));
    let (first, _second) = (a.admit(1).await.unwrap(), b.admit(1).await.unwrap());
    assert!(a.admit(1).now_or_never().is_none());
    drop(first);
    assert!(b.admit(1).now_or_never().is_some());
}

#[tokio::test(start_paused = true)]
async fn requests_are_spread_once_a_minutes_allowance_is_used() {
    let models = models(|builder| builder.requests_per_minute(3));
    let (start, mut times) = (Instant::now(), Vec::new());
    for model in models.iter().cycle().take(5) {
        model.admit(1).await.unwrap();
        times.push(start.elapsed().as_secs());
    }
    assert_eq!(times, [0, 0, 0, 20, 40]);
}

#[tokio::test(start_paused = true)]
async fn a_large_call_waits_for_a_full_bucket_and_is_not_overtaken() {
    let [a, b] = models(|builder| builder.tokens_per_minute(600));
    let start = Instant::now();
    let admitted = [(&a, 300), (&b, u64::MAX), (&a, 100)].map(async |(model, tokens)| {
        model.admit(tokens).await.unwrap();
        start.elapsed().as_secs()
    });
    assert_eq!(join_all(admitted).await, [0, 30, 40]);
}

#[tokio::test]
async fn two_hundred_calls_overlap_and_add_up_to_the_servers_bill() {
    let all = Arc::new(Barrier::new(200));
    let server = FakeServer::start(move |_| {
        let all = Arc::clone(&all);
        Answer::text("ok").after(async move { all.wait().await })
    });
    let models: Vec<_> = Api::ALL.iter().map(|&api| model(provider(&server, api))).collect();
    let replies = join_all(models.iter().cycle().take(200).map(|model| greet(&**model))).await;
    let used = replies.into_iter().map(|reply| reply.unwrap().usage.unwrap().total_tokens());
    assert_eq!((used.sum::<u64>(), server.peak_in_flight()), (server.bill().total_tokens(), 200));
    assert_eq!(server.bill().total_tokens(), 200 * (2 + Request::DEFAULT_MAX_OUTPUT_TOKENS));
}
