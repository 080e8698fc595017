//! Replay of code that the user orchestrates, and how it reports a change.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use folkmoot::mock::{Mock, MockReply};
use folkmoot::tool::{self, NoArguments};
use folkmoot::trace::{Cassette, MemoryJournal, Trace};
use folkmoot::{Agent, Env, Error, Outcome, Pool, Result, Runtime, StreamEvent};
use folkmoot_testkit::{Answer, FakeServer};
use serde_json::json;

use crate::{recording, runtime_on};

/// Tools, channel traffic, store writes, a race, a time-out, and two sends that share a session.
async fn busy_run(pool: Pool, tool_runs: Arc<AtomicUsize>) -> Result<String> {
    let store = pool.store();
    let draw = tool::from_fn("draw", "Draw a number.", move |_: NoArguments| {
        let (store, number) = (store.clone(), fastrand::u32(..));
        tool_runs.fetch_add(1, Ordering::Relaxed);
        async move { Ok(store.set("drawn", number).await.map(|()| number)?) }
    });
    let scout = pool.add(Agent::new("scout").tool(draw))?;
    let [hare, tortoise, scribe] =
        ["hare", "tortoise", "scribe"].map(|name| pool.add(Agent::new(name).system(name)));
    let (hare, tortoise, scribe) = (hare?, tortoise?, scribe?);

    let reporters = [scout, hare.clone()].map(|session| {
        tokio::spawn(async move {
            let answer = session.send("Report.").await?;
            session.store().set("last", session.name()).await?;
            session.channel().broadcast(session.name(), answer.text()).await
        })
    });
    let mut heard = Vec::new();
    while heard.len() < reporters.len() {
        heard.extend(
            pool.channel().wait("scribe").await?.iter().map(|message| message.content().to_owned()),
        );
    }
    let winner = tokio::select! {
        answer = tortoise.send("Race.") => answer?,
        answer = hare.send("Race.") => answer?,
    };
    let timed_out =
        tokio::time::timeout(Duration::from_millis(20), tortoise.send("Race.")).await.is_err();
    let (first, second) =
        tokio::join!(tokio::spawn(scribe.send("One.")), tokio::spawn(scribe.send("Two.")));
    let values = (pool.store().get("last").await?, pool.store().get("drawn").await?);
    let result = format!(
        "{heard:?} {winner} {timed_out} {} {} {values:?}",
        first.unwrap()?,
        second.unwrap()?
    );
    pool.finish(Outcome::completed(&result)).await?;
    Ok(result)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_busy_run_replays_200_times_to_the_same_snapshot_with_the_server_gone() {
    let server = FakeServer::start(|request| match request.system.as_str() {
        _ if request.index < 2 => Answer::status(503),
        "tortoise" => Answer::stall(),
        "" if !request.after_tool => Answer::call("draw", json!({})).and_call("draw", json!({})),
        name => Answer::text(format!("{name} {} {:?}", request.index, request.tool_results)),
    });
    let (dir, tool_runs) = (tempfile::tempdir().unwrap(), Arc::new(AtomicUsize::new(0)));
    let path = dir.path().join("run.jsonl");
    let pool = runtime_on(&server).collaborate().tape(recording(&path)).open().unwrap();
    let result = busy_run(pool, Arc::clone(&tool_runs)).await.unwrap();
    drop(server);

    let trace = Trace::open(&path).unwrap();
    for _ in 0..200 {
        let copy = MemoryJournal::new();
        let tape = trace.replay().unwrap().journal(Arc::new(copy.clone()));
        let pool = Runtime::builder().build().collaborate().tape(tape).open().unwrap();
        let account = pool.account().clone();
        assert_eq!(busy_run(pool, Arc::clone(&tool_runs)).await.unwrap(), result);
        assert_eq!(copy.snapshot(), trace.snapshot().unwrap());
        assert_eq!(account.spent(), trace.overview().unwrap().spend);
    }
    assert_eq!(tool_runs.load(Ordering::Relaxed), 2);
}

#[tokio::test]
async fn a_race_of_spawned_sends_that_both_finish_has_the_same_winner() {
    async fn race(pool: Pool) -> &'static str {
        let [mut slow, mut quick] = ["slow", "quick"]
            .map(|name| tokio::spawn(pool.add(Agent::new(name)).unwrap().send("Go.")));
        let (winner, loser) = tokio::select! {
            _ = &mut slow => ("slow", quick),
            _ = &mut quick => ("quick", slow),
        };
        loser.await.unwrap().unwrap();
        pool.close().await.unwrap();
        winner
    }
    let mock =
        Mock::new().script("slow", [MockReply::text("late").delay(Duration::from_millis(300))]);
    let journal = MemoryJournal::new();
    let winner = race(Runtime::new(mock).collaborate().tape(journal.tape()).open().unwrap()).await;
    tokio::time::pause();
    for _ in 0..20 {
        assert_eq!(
            race(Runtime::builder().build().collaborate().tape(journal.replay()).open().unwrap())
                .await,
            winner
        );
    }
}

#[tokio::test]
async fn a_stream_that_was_dropped_at_its_first_words_replays() {
    async fn peek(pool: Pool) -> Option<Result<StreamEvent>> {
        let first = pool.add(Agent::new("a")).unwrap().stream("Go.").next().await;
        pool.close().await.unwrap();
        first
    }
    let server = FakeServer::start(|_| Answer::text("Once").then_stall());
    let journal = MemoryJournal::new();
    let first = peek(runtime_on(&server).collaborate().tape(journal.tape()).open().unwrap()).await;
    assert!(matches!(first, Some(Ok(StreamEvent::Text(_)))));
    let again =
        peek(Runtime::builder().build().collaborate().tape(journal.replay()).open().unwrap()).await;
    assert!(matches!(again, Some(Ok(StreamEvent::Text(text))) if "Once".starts_with(&text)));
}

async fn chat(pool: Pool, system: &str, inputs: &[&str], result: &str) -> Result<()> {
    let session = pool.add(Agent::new("writer").system(system))?;
    for input in inputs {
        session.send(*input).await?;
    }
    pool.finish(Outcome::completed(result)).await.map(drop)
}

#[tokio::test(start_paused = true)]
async fn each_kind_of_change_stops_the_replay_with_the_agent_the_turn_and_a_diff() {
    let journal = MemoryJournal::new();
    let pool = Runtime::new(Mock::new()).collaborate().tape(journal.tape()).open().unwrap();
    chat(pool, "Be brief.", &["one", "two"], "done").await.unwrap();

    for (system, inputs, result, turn, diff) in [
        ("Be long.", &["one", "two"][..], "done", Some(1), "-Be brief.\n+Be long."),
        ("Be brief.", &["one", "deux"], "done", Some(2), "-two\n+deux"),
        ("Be brief.", &["one", "two", "three"], "done", Some(3), "+three"),
        ("Be brief.", &["one"], "done", Some(2), "-two"),
        ("Be brief.", &["two"], "done", Some(1), "-one"),
        ("Be brief.", &["one", "two"], "other", None, "-done\n+other"),
    ] {
        let pool = Runtime::builder().build().collaborate().tape(journal.replay()).open().unwrap();
        let Err(Error::Diverged(divergence)) = chat(pool, system, inputs, result).await else {
            panic!("{diff}")
        };
        assert_eq!((divergence.agent.as_deref(), divergence.turn), (turn.map(|_| "writer"), turn));
        assert!(divergence.diff.contains(diff), "{divergence}");
    }
}

#[tokio::test]
async fn a_cassette_records_once_and_never_in_ci() {
    let dir = tempfile::tempdir().unwrap();
    let cassette = |env: &[(&str, &str)]| {
        Cassette::new(dir.path().join("c/chat.jsonl")).env(Env::from_iter(env.to_vec()))
    };
    assert!(cassette(&[("CI", "true")]).tape().unwrap_err().to_string().contains("missing"));

    let mock = Mock::new();
    for (env, requests) in
        [(&[][..], 1), (&[], 1), (&[("CI", "true")], 1), (&[("FOLKMOOT_RECORD", "1")], 2)]
    {
        let pool = Runtime::new(mock.clone())
            .collaborate()
            .tape(cassette(env).tape().unwrap())
            .open()
            .unwrap();
        chat(pool, "", &["one"], "done").await.unwrap();
        assert_eq!(mock.requests().len(), requests);
    }
    assert!(cassette(&[]).snapshot().unwrap().to_string().contains("user: one"));
}
