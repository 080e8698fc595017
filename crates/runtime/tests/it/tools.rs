//! The tool loop.

use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::tool::{self, NoArguments};
use folkmoot_core::{Error, Finish, Message, Part, Role, Secret, Tool, ToolCall, ToolError};
use folkmoot_providers::mock::{Mock, MockReply};
use folkmoot_runtime::{Agent, Runtime};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::{assert_valid, pool_on};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nap {
    seconds: u64,
}

fn nap() -> impl Tool {
    tool::from_fn("nap", "Sleep.", |nap: Nap| async move {
        sleep(Duration::from_secs(nap.seconds)).await;
        Ok(nap.seconds)
    })
    .timeout(Duration::from_secs(60))
}

fn naps(seconds: &[u64]) -> MockReply {
    calls(
        seconds
            .iter()
            .map(|seconds| ToolCall::new("", "nap", json!({"seconds": seconds}).to_string())),
    )
}

fn calls(calls: impl IntoIterator<Item = ToolCall>) -> MockReply {
    MockReply::message(Message::new(Role::Assistant, calls.into_iter().map(Part::ToolCall)))
}

fn results(messages: &[Message]) -> Vec<&str> {
    messages.iter().flat_map(Message::tool_results).map(|result| result.content.as_str()).collect()
}

#[tokio::test(start_paused = true)]
async fn calls_run_at_once_and_results_keep_their_order() {
    let mock = Mock::new().script("a", [naps(&[30, 10, 20]), naps(&[0]), "done".into()]);
    let pool = pool_on(&mock);
    let start = Instant::now();
    pool.add(Agent::new("a").tool(nap())).unwrap().send("go").await.unwrap();
    assert_eq!(start.elapsed().as_secs(), 30);

    let sent = &mock.requests()[2].messages;
    assert_eq!(results(sent), ["30", "10", "20", "0"]);
    assert_valid(sent);
    let ids: std::collections::HashSet<_> =
        sent.iter().flat_map(Message::tool_calls).map(|call| &call.id).collect();
    assert_eq!(ids.len(), 4);
}

#[tokio::test(start_paused = true)]
async fn every_way_that_a_call_goes_wrong_is_a_result_for_the_model() {
    let crash = tool::from_fn("crash", "", |_: NoArguments| async { explode() });
    let fail = tool::from_fn("fail", "", |_: NoArguments| async {
        Err::<(), _>(ToolError::new("no such order"))
    });
    let cases = [
        ("napp", "{}", "no tool called `napp`; did you mean `nap`?"),
        ("nap", r#"{"seconds":"#, "its arguments are cut off"),
        ("nap", "[1]", "not a JSON object"),
        ("nap", r#"{"seconds":"x"}"#, "do not fit the schema"),
        ("nap", r#"{"seconds":99}"#, "time-out of 60s"),
        ("crash", "", "crashed: boom"),
        ("fail", "", "no such order"),
    ];
    let reply = calls(cases.map(|(name, arguments, _)| ToolCall::new("same", name, arguments)));
    let mock = Mock::new().script("a", [reply, "sorry".into()]);
    let pool = pool_on(&mock);
    pool.add(Agent::new("a").tool(nap()).tool(crash).tool(fail)).unwrap().send("go").await.unwrap();

    let sent = &mock.requests()[1].messages;
    assert_valid(sent);
    for (result, (.., expected)) in sent[2].tool_results().zip(cases) {
        assert!(result.is_error && result.content.contains(expected), "{result:?}");
    }
}

#[tokio::test]
async fn a_call_cut_off_after_its_name_does_not_run_as_one_without_arguments() {
    let clock = tool::from_fn("clock", "", |_: NoArguments| async { Ok("noon") });
    let blank = || calls([ToolCall::new("", "clock", "")]);
    let mock = Mock::new().script("a", [blank(), blank().finish(Finish::Truncated), "ok".into()]);
    let pool = pool_on(&mock);
    pool.add(Agent::new("a").tool(clock)).unwrap().send("go").await.unwrap();
    let sent = &mock.requests()[2].messages;
    assert_eq!(
        results(sent),
        [
            "noon",
            "The tool did not run: your reply reached its output limit, and the call was cut off. The same call would be cut again, so do the work in smaller calls."
        ]
    );
}

#[tokio::test]
async fn two_tools_of_one_name_are_refused() {
    let error = pool_on(&Mock::new()).add(Agent::new("a").tool(nap()).tool(nap())).unwrap_err();
    assert_eq!(error.to_string(), "agent `a` has two tools called `nap`; rename or remove one");
}

#[tokio::test(start_paused = true)]
async fn the_step_limit_is_an_error_that_carries_the_work() {
    let mock = Mock::from_fn(|_| naps(&[1]));
    let pool = pool_on(&mock);
    let session = pool.add(Agent::new("a").tool(nap())).unwrap();
    let Err(Error::StepLimit(limit)) = session.send("go").await else { panic!("no step limit") };
    assert_eq!((limit.limit, mock.requests().len(), results(&limit.work).len()), (25, 25, 25));
    assert_valid(&session.history().await);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_send_remembers_the_tools_that_ran() {
    let pool = pool_on(&Mock::new().script("a", [naps(&[50, 1])]));
    let session = pool.add(Agent::new("a").tool(nap())).unwrap();
    timeout(Duration::from_secs(5), session.send("go")).await.unwrap_err();
    let history = session.history().await;
    assert_eq!(
        results(&history),
        ["The call was interrupted. Whether the tool did its work is unknown.", "1"]
    );
}

#[tokio::test]
async fn a_key_in_a_result_is_redacted_and_a_huge_result_is_cut() {
    let leak = tool::from_fn("leak", "", |_: NoArguments| async {
        Ok("sk-planted-1 ".to_owned() + &"é".repeat(1 << 20))
    });
    let mock = Mock::new().script("a", [MockReply::call("leak", json!({})), "ok".into()]);
    let runtime =
        Runtime::builder().model(mock.clone()).secret(Secret::new("sk-planted-1")).build();
    let pool = runtime.collaborate().open().unwrap();
    pool.add(Agent::new("a").tool(leak)).unwrap().send("go").await.unwrap();
    let requests = mock.requests();
    let result = results(&requests[1].messages)[0];
    assert!(result.starts_with("[redacted] é") && result.ends_with("[cut: 1,048,588 more bytes]"));
}

#[tokio::test]
async fn a_tool_that_sends_to_its_own_agent_is_refused_and_does_not_hang() {
    let mock = Mock::new().script("a", [MockReply::call("echo", json!({})), "ok".into()]);
    let pool = Arc::new(pool_on(&mock));
    let weak = Arc::downgrade(&pool);
    let echo = tool::from_fn("echo", "", move |_: NoArguments| {
        let sending = weak.upgrade().unwrap().session("a").unwrap().send("again");
        async { Ok(sending.await?.to_string()) }
    });
    pool.add(Agent::new("a").tool(echo)).unwrap().send("go").await.unwrap();
    assert!(results(&mock.requests()[1].messages)[0].contains("(a → a)"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn history_is_valid_wherever_sends_are_cancelled(
        replies in prop::collection::vec(prop::collection::vec(0..5u64, 0..3), 1..12),
        deadlines in prop::collection::vec(0..12_000u64, 1..8),
    ) {
        let script = replies.iter().map(|seconds| naps(seconds).delay(Duration::from_secs(1)));
        let mock = Mock::new().script("a", script);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let pool = pool_on(&mock);
            let session = pool.add(Agent::new("a").tool(nap()).max_steps(3)).unwrap();
            for millis in deadlines {
                let _ = timeout(Duration::from_millis(millis), session.send("go")).await;
                assert_valid(&session.history().await);
                assert_eq!(pool.account().held().calls, 0);
            }
        });
        mock.requests().iter().for_each(|request| assert_valid(&request.messages));
    }
}

fn explode() -> Result<(), ToolError> {
    panic!("boom")
}
