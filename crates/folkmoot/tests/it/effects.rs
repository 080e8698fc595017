//! The orchestrating code's own effects, and a run that another process watches.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use folkmoot::approval::Response;
use folkmoot::mock::Mock;
use folkmoot::trace::Trace;
use folkmoot::{
    Agent, BackendError, Error, Event, Message, Outcome, Pool, Result, Runtime, Secret, Status,
};
use folkmoot_testkit::{Answer, FakeServer};
use serde_json::json;

use crate::{recording, replaying, runtime_on};

async fn build_and_ship(pool: &Pool, builds: &AtomicU32) -> Result<String> {
    let build =
        async { Ok(format!("build {} sk-planted-123", builds.fetch_add(1, Ordering::SeqCst))) };
    let built: String = pool.effect("build", json!({"target": "all"}), build).await?;
    Ok(format!("{built}: {:?}", pool.ask_approval("ship", "Ship it?").await?))
}

#[tokio::test]
async fn an_effect_is_done_once_across_a_wait_a_resume_and_a_replay() {
    let (dir, builds) = (tempfile::tempdir().unwrap(), AtomicU32::new(0));
    let path = dir.path().join("run.jsonl");
    let runtime = Runtime::builder().secret(Secret::new("sk-planted-123")).build();

    let pool = runtime.collaborate().tape(recording(&path)).open().unwrap();
    let error = build_and_ship(&pool, &builds).await.unwrap_err();
    assert_eq!(pool.close().await.unwrap().status(), Status::Waiting);
    let trace = Trace::open(&path).unwrap();
    let question = trace.overview().unwrap().waiting.remove(0);
    assert_eq!(error, Error::Waiting(Box::new(question.clone())));

    let resumed = runtime.collaborate().tape(trace.resume().unwrap());
    let pool = resumed.respond(&question, Response::Approve).open().unwrap();
    assert_eq!(build_and_ship(&pool, &builds).await.unwrap(), "build 0 [redacted]: Approve");
    pool.close().await.unwrap();

    let pool = replaying(&path);
    assert_eq!(build_and_ship(&pool, &builds).await.unwrap(), "build 0 [redacted]: Approve");
    pool.close().await.unwrap();
    assert_eq!(builds.into_inner(), 1);
}

#[tokio::test]
async fn the_effect_that_sank_a_run_is_tried_again_though_other_work_went_on() {
    let (dir, mock) = (tempfile::tempdir().unwrap(), Mock::new());
    let path = dir.path().join("run.jsonl");
    let run = async |tape, disk: Result<()>| {
        let pool = Runtime::new(mock.clone()).collaborate().tape(tape).open().unwrap();
        let saved = pool.effect("save", json!(null), async { disk }).await;
        pool.add(Agent::new("other")).unwrap().send("Go on").await.unwrap();
        let outcome =
            saved.map_or_else(|error| Outcome::stopped(&error), |()| Outcome::completed("saved"));
        pool.finish(outcome).await.unwrap().status()
    };
    let full = BackendError::Failed("the disk is full".to_owned());
    assert_eq!(run(recording(&path), Err(full.into())).await, Status::Failed);
    assert_eq!(run(Trace::open(&path).unwrap().resume().unwrap(), Ok(())).await, Status::Completed);
    assert_eq!(mock.requests().len(), 1);
}

#[tokio::test]
async fn an_earlier_conversation_is_put_in_the_shape_that_every_api_takes() {
    let mock = Mock::new();
    let pool = Runtime::new(mock.clone()).collaborate().open().unwrap();
    let (user, assistant) = (Message::user, Message::assistant);
    let history =
        [assistant("stray"), user("a"), user("b"), assistant(" "), assistant("c"), user("d")];
    pool.add(Agent::new("x").history(history)).unwrap().send("e").await.unwrap();
    let sent: Vec<_> =
        mock.requests()[0].messages.iter().map(|it| it.text().into_owned()).collect();
    assert_eq!(sent, ["a\n\nb", "c", "d", "(interrupted before an answer)", "e"]);
}

#[tokio::test]
async fn a_run_is_followed_and_cancelled_through_its_trace_alone() {
    let server = FakeServer::start(|_| Answer::text("word ".repeat(50)).then_stall());
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("run.jsonl");
    let pool = runtime_on(&server).collaborate().tape(recording(&path)).open().unwrap();
    let trace = Trace::open(&path).unwrap();
    let (mut records, mut live) = (trace.records().unwrap(), trace.live_text());
    let pause = || tokio::time::sleep(Duration::from_millis(10));
    while !live.read().unwrap().is_empty() || !path.with_added_extension("live").exists() {
        pause().await;
    }
    pause().await;

    let sending = tokio::spawn(pool.add(Agent::new("talker")).unwrap().send("Go"));
    let mut text = String::new();
    while !text.contains("word word") {
        text.extend(live.read().unwrap().into_iter().map(|piece| piece.text));
        pause().await;
    }
    let mut seen: Vec<_> = std::iter::from_fn(|| records.poll().unwrap()).collect();
    assert!(matches!(seen.last().unwrap().event, Event::AttemptStarted(_)));

    trace.request_cancel().unwrap();
    assert_eq!(sending.await.unwrap(), Err(Error::Cancelled));
    pool.close().await.unwrap();
    seen.extend(std::iter::from_fn(|| records.poll().unwrap()));
    assert_eq!(seen, trace.records().unwrap().map(Result::unwrap).collect::<Vec<_>>());
    assert!(trace.request_cancel().is_err());
    drop(live);
    assert_eq!(dir.path().read_dir().unwrap().count(), 1);
}
