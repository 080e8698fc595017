//! Sessions, and the life of a pool.

use std::time::Duration;

use folkmoot_core::budget::Cap;
use folkmoot_core::{Budget, Error, Status};
use folkmoot_providers::mock::{Mock, MockReply};
use folkmoot_runtime::{Agent, Runtime};
use serde_json::json;

use crate::{assert_valid, pool_on};

#[tokio::test]
async fn each_session_has_its_own_prompt_and_history() {
    let mock = Mock::new().script("审稿", ["one", "two"]);
    let pool = pool_on(&mock);
    let reviewer = pool.add(Agent::new("审稿").system("Review.")).unwrap();
    let other = pool.add(Agent::new("Fact Checker")).unwrap();
    assert!(mock.requests().is_empty());

    let first = reviewer.send("a").await.unwrap();
    other.send(&first).await.unwrap();
    reviewer.send("b").await.unwrap();

    let requests = mock.requests();
    let texts =
        |n: usize| requests[n].messages.iter().map(|it| it.text().into_owned()).collect::<Vec<_>>();
    assert_eq!((requests[1].system.as_str(), texts(1)), ("", vec!["one".to_owned()]));
    assert_eq!(requests[2].system, "Review.");
    assert_eq!(texts(2), ["a", "one", "b"]);
}

#[tokio::test]
async fn what_cannot_work_is_refused_at_add() {
    let runtime =
        Runtime::builder().provider("lab", Mock::new().unpriced()).default_model("lab/m").build();
    let pool = runtime.collaborate().open().unwrap();
    pool.add(Agent::new("a")).unwrap();
    let refusal = |agent| pool.add(agent).unwrap_err().to_string();
    assert_eq!(refusal(Agent::new("a")), "two agents are called `a`; rename one");
    assert!(refusal(Agent::new("b").model("labb/m")).ends_with("did you mean `lab`?"));
    assert!(refusal(Agent::new("b").model("gpt")).contains("provider/model"));
    assert!(refusal(Agent::new("b").budget(Budget::usd(1.0))).contains("[providers.lab]"));
    let elsewhere = runtime.collaborate().open().unwrap();
    assert!(refusal(Agent::new("b").account(elsewhere.account().clone())).contains("another pool"));
}

#[tokio::test(start_paused = true)]
async fn two_sends_on_one_session_queue() {
    let mock = Mock::new()
        .script("a", [MockReply::text("slow").delay(Duration::from_secs(9)), "quick".into()]);
    let pool = pool_on(&mock);
    let session = pool.add(Agent::new("a")).unwrap();
    let (first, second) =
        tokio::join!(tokio::spawn(session.send("1")), tokio::spawn(session.send("2")));
    assert_eq!(
        [first.unwrap().unwrap().text(), second.unwrap().unwrap().text()],
        ["slow", "quick"]
    );
    assert_eq!(mock.requests()[1].messages.len(), 3);
}

#[tokio::test]
async fn blank_turns_never_reach_a_request() {
    let mock = Mock::new().script("a", ["", " \n", "ok"]);
    let pool = pool_on(&mock);
    let session = pool.add(Agent::new("a")).unwrap();
    let nothing = session.send("hi").await.unwrap();
    assert_eq!(nothing.text(), "");
    session.send(nothing).await.unwrap();
    session.send("  ").await.unwrap();
    assert_valid(&mock.requests()[2].messages);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_pool_cancels_its_work_and_charges_the_hold() {
    let pool = pool_on(&Mock::new().script("a", [MockReply::hang()]));
    let (session, account) = (pool.add(Agent::new("a")).unwrap(), pool.account().clone());
    let sending = tokio::spawn(session.send("hi"));
    tokio::time::sleep(Duration::from_secs(1)).await;
    let held = account.held();
    drop(pool);
    assert_eq!(sending.await.unwrap(), Err(Error::Cancelled));
    assert_eq!((account.spent(), held.calls), (held, 1));
    assert_eq!(session.send("again").await, Err(Error::Cancelled));
    assert!(session.history().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn wall_time_cuts_off_calls_and_waits() {
    let runtime = Runtime::new(Mock::new().script("a", [MockReply::hang()]));
    let pool = runtime
        .collaborate()
        .budget(Budget::unlimited().with_time(Duration::from_secs(5)))
        .open()
        .unwrap();
    let (session, channel) = (pool.add(Agent::new("a")).unwrap(), pool.channel());
    let (sent, waited) = tokio::join!(session.send("hi"), channel.wait("a"));
    for error in [sent.unwrap_err(), waited.unwrap_err()] {
        assert!(matches!(error, Error::Budget(exhausted) if exhausted.cap == Cap::Time));
    }
    assert_eq!(pool.close().await.unwrap().status(), Status::BudgetExhausted);
}

#[tokio::test]
async fn a_child_pool_spends_its_parents_budget() {
    let runtime = Runtime::new(Mock::new());
    let parent = runtime.collaborate().budget(Budget::unlimited().with_calls(1)).open().unwrap();
    let child = runtime.collaborate().within(parent.account()).open().unwrap();
    child.add(Agent::new("a")).unwrap().send("hi").await.unwrap();
    let error = parent.add(Agent::new("b")).unwrap().send("hi").await.unwrap_err();
    assert_eq!(error.to_string(), "the budget of 1 call is used up; raise `max_calls` to go on");
}

#[tokio::test]
async fn a_request_over_32_mib_is_refused_unsent() {
    let mock = Mock::new();
    let pool = pool_on(&mock);
    let error =
        pool.add(Agent::new("a")).unwrap().send("x".repeat((32 << 20) + 1)).await.unwrap_err();
    assert!(error.to_string().contains("32 MiB") && mock.requests().is_empty());
}

#[tokio::test]
async fn agents_share_a_channel_and_a_store() {
    let pool = pool_on(&Mock::new());
    let [a, b] = ["a", "b"].map(|name| pool.add(Agent::new(name)).unwrap());
    let channel = pool.channel();
    let (received, sent) = tokio::join!(channel.wait("b"), channel.broadcast("a", "hello"));
    assert!(received.unwrap()[0].is_same_instance(&sent.unwrap()));

    assert!(a.store().compare_and_swap("k", None, 1).await.unwrap());
    assert_eq!(b.store().get("k").await.unwrap(), Some(json!(1)));
    let deep = (0..101).fold(json!(0), |inner, _| json!([inner]));
    assert!(pool.store().set("k", deep).await.unwrap_err().to_string().contains("100 levels"));
}
