//! Resume and fork of code that the user orchestrates.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use folkmoot::mock::{Mock, MockReply};
use folkmoot::tool::{self, NoArguments};
use folkmoot::trace::{Trace, TraceError};
use folkmoot::{
    Agent, Budget, Error, Event, ModelError, Outcome, Pool, Record, Result, Role, Runtime, Tape,
};
use serde_json::json;

use crate::{recording, replaying};

type Log = Arc<Mutex<Vec<&'static str>>>;

/// The worker calls both tools and then answers; everyone's answer shows what they were sent.
fn model() -> Mock {
    Mock::from_fn(|request| match request.messages.last().unwrap() {
        last if last.role() == Role::Tool => "worked".into(),
        _ if request.agent == "worker" => {
            MockReply::call("pay", json!({})).and_call("look", json!({}))
        }
        last => format!("{} read <{}>", request.agent, last.text()).into(),
    })
}

async fn pipeline(pool: Pool, log: &Log) -> Result<String> {
    let logged = |name: &'static str| {
        let (log, store) = (Arc::clone(log), pool.store());
        tool::from_fn(name, "", move |_: NoArguments| {
            log.lock().unwrap().push(name);
            let store = store.clone();
            async move { Ok(store.set(name, true).await?) }
        })
    };
    let planner = pool.add(Agent::new("planner"))?;
    let worker =
        pool.add(Agent::new("worker").tool(logged("pay")).tool(logged("look").safe_to_repeat()))?;
    let plan = planner.send("Plan.").await?;
    pool.channel().broadcast("planner", plan.text()).await?;
    planner.store().set("plan", plan.text()).await?;

    let late = pool.add(Agent::new("late"))?;
    let (work, aside) = tokio::join!(worker.send(&plan), late.send("Meanwhile."));
    let (work, aside) = (work?, aside?);
    let mail = (
        pool.channel().receive("worker").await?.len(),
        pool.channel().receive("late").await?.len(),
    );
    let stored = (pool.store().get("plan").await?, pool.store().get("look").await?);
    let result = planner.send(format!("{work} {aside} {mail:?} {stored:?}")).await?.to_string();
    pool.finish(Outcome::completed(&result)).await?;
    Ok(result)
}

fn open(mock: &Mock, tape: Tape) -> Pool {
    Runtime::new(mock.clone()).collaborate().tape(tape).open().unwrap()
}

fn resuming(path: &Path) -> Tape {
    Trace::open(path).unwrap().resume().unwrap()
}

fn records(path: &Path) -> Vec<Record> {
    Trace::open(path).unwrap().records().unwrap().map(Result::unwrap).collect()
}

async fn unbroken(path: &Path) -> String {
    pipeline(open(&model(), recording(path)), &Log::default()).await.unwrap()
}

/// Cuts the journal at `path` inside the line after its first `lines`, as a kill would.
fn cut(path: &Path, lines: usize) {
    let text = fs::read_to_string(path).unwrap();
    let kept: usize = text.split_inclusive('\n').take(lines).map(str::len).sum();
    fs::write(path, &text[..text.len().min(kept + 9)]).unwrap();
}

/// Resumes `path`, and checks that nothing which its journal shows as done is done again.
async fn check_resume(path: &Path, expected: &str) {
    let before = records(path);
    let count =
        |is: &dyn Fn(&Event) -> bool| before.iter().filter(|record| is(&record.event)).count();
    let replies = count(&|event| matches!(event, Event::ModelReplied(_)));
    let paid =
        count(&|event| matches!(event, Event::ToolStarted(started) if started.tool.name == "pay"));
    let looked = count(
        &|event| matches!(event, Event::ToolFinished(finished) if finished.result.name == "look"),
    );
    let earlier = Trace::open(path).unwrap().overview().unwrap().spend;

    let (mock, log) = (model(), Log::default());
    let pool = open(&mock, resuming(path));
    let account = pool.account().clone();
    assert_eq!(pipeline(pool, &log).await.unwrap(), expected);
    let runs = |name| log.lock().unwrap().iter().filter(|it| **it == name).count();
    assert_eq!(
        (mock.requests().len(), runs("pay"), runs("look")),
        (5 - replies, 1 - paid, 1 - looked)
    );
    assert_eq!(account.spent().calls, earlier.calls + mock.requests().len() as u64);
    assert_eq!(account.spent(), Trace::open(path).unwrap().overview().unwrap().spend);

    let pool = replaying(path);
    let replayed = pool.account().clone();
    assert_eq!(pipeline(pool, &Log::default()).await.unwrap(), expected);
    assert_eq!(replayed.spent(), account.spent());
}

#[tokio::test]
async fn cut_after_any_record_and_again_during_the_resume_a_run_ends_as_an_unbroken_one() {
    let dir = tempfile::tempdir().unwrap();
    let (whole, path) = (dir.path().join("whole"), dir.path().join("cut"));
    let expected = unbroken(&whole).await;
    assert!(expected.contains("(1, 0)") && expected.contains("Bool(true)"), "{expected}");
    for lines in 2..=records(&whole).len() {
        fs::copy(&whole, &path).unwrap();
        cut(&path, lines);
        check_resume(&path, &expected).await;
        cut(&path, lines + 1 + lines % 5);
        check_resume(&path, &expected).await;
    }
}

#[tokio::test]
async fn a_tool_in_doubt_is_reported_as_unknown() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("run");
    unbroken(&path).await;
    let started = records(&path)
        .iter()
        .position(|record| matches!(record.event, Event::ToolStarted(_)))
        .unwrap();
    cut(&path, started + 2);

    let mock = model();
    pipeline(open(&mock, resuming(&path)), &Log::default()).await.unwrap();
    let request = mock.requests().into_iter().find(|request| request.agent == "worker").unwrap();
    let result = request.messages[2].tool_results().next().unwrap();
    assert!(result.is_error && result.content.contains("outcome is unknown"));
}

#[tokio::test(start_paused = true)]
async fn after_an_outage_a_refusal_or_a_dropped_run_only_what_is_missing_is_asked() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("run");
    let expected = unbroken(&path).await;
    for (mock, calls) in [
        (model().script("late", [ModelError::setup("down")]), None),
        (model().script("late", [MockReply::hang()]), None),
        (model(), Some(2)),
    ] {
        let log = Log::default();
        let budget = Budget::unlimited().with_calls(calls);
        let pool =
            Runtime::new(mock).collaborate().budget(budget).tape(recording(&path)).open().unwrap();
        let stopped = tokio::time::timeout(Duration::from_secs(60), pipeline(pool, &log)).await;
        assert!(!matches!(stopped, Ok(Ok(_))));
        let replies = records(&path)
            .iter()
            .filter(|record| matches!(record.event, Event::ModelReplied(_)))
            .count();

        if calls.is_some() {
            let mock = model();
            assert!(matches!(
                pipeline(open(&mock, resuming(&path)), &log).await,
                Err(Error::Budget(_))
            ));
            assert!(mock.requests().is_empty());
        }
        let mock = model();
        let pool = Runtime::new(mock.clone())
            .collaborate()
            .budget(Budget::unlimited())
            .tape(resuming(&path));
        assert_eq!(pipeline(pool.open().unwrap(), &log).await.unwrap(), expected);
        assert_eq!((mock.requests().len(), log.lock().unwrap().len()), (5 - replies, 2));
        assert_eq!(pipeline(replaying(&path), &log).await.unwrap(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_resume_by_changed_code_stops_and_leaves_the_journal_as_it_was() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("run");
    unbroken(&path).await;
    cut(&path, 12);
    let (before, mock) = (fs::read(&path).unwrap(), model());
    let pool = open(&mock, resuming(&path));
    let sent = pool.add(Agent::new("planner")).unwrap().send("Another plan.").await;
    assert!(matches!(sent, Err(Error::Diverged(_))) && pool.close().await.is_err());
    assert!(fs::read(&path).unwrap() == before && mock.requests().is_empty());
}

#[tokio::test]
async fn a_second_resume_is_refused_while_the_first_is_open() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("run");
    unbroken(&path).await;
    let first = open(&model(), resuming(&path));
    assert!(matches!(Trace::open(&path).unwrap().resume(), Err(TraceError::InUse(_))));
    drop(first);
    Trace::open(&path).unwrap().resume().unwrap();
}

#[tokio::test]
async fn a_fork_reuses_earlier_steps_for_nothing_and_replays_without_its_parent() {
    let dir = tempfile::tempdir().unwrap();
    let (parent, child) = (dir.path().join("parent"), dir.path().join("child"));
    unbroken(&parent).await;
    let trace = Trace::open(&parent).unwrap();
    assert!(trace.fork(6).unwrap_err().to_string().contains("1 to 5"));

    let (other, log) = (
        Mock::from_fn(|request| format!("other {}", request.messages[2].text()).into()),
        Log::default(),
    );
    let tape = trace.fork(4).unwrap().journal(recording(&child).journal.unwrap());
    let result = pipeline(open(&other, tape), &log).await.unwrap();
    assert!(
        result.starts_with("other worked late read") && result.contains("Bool(true)"),
        "{result}"
    );
    let (overview, parent_id) = (
        Trace::open(&child).unwrap().overview().unwrap(),
        trace.overview().unwrap().started.run_id,
    );
    assert_eq!((overview.spend.calls, overview.started.parent.unwrap().run_id), (1, parent_id));

    fs::remove_file(&parent).unwrap();
    assert_eq!(pipeline(replaying(&child), &log).await.unwrap(), result);
    assert!(log.lock().unwrap().is_empty());
}

#[tokio::test]
async fn a_session_that_a_tool_talked_to_has_its_history_after_a_resume() {
    async fn consult(pool: Pool) -> String {
        let expert = pool.add(Agent::new("expert")).unwrap();
        let inner = expert.clone();
        let ask = tool::from_fn("pay", "", move |_: NoArguments| {
            let sending = inner.send("From the tool.");
            async { Ok(sending.await?.to_string()) }
        });
        pool.add(Agent::new("worker").tool(ask)).unwrap().send("Go.").await.unwrap();
        expert.send("From the code.").await.unwrap();
        expert.history().await.iter().map(|message| message.text()).collect()
    }
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("run");
    let expected = consult(open(&model(), recording(&path))).await;
    assert_eq!(consult(replaying(&path)).await, expected);
    cut(&path, records(&path).len() - 4);
    assert_eq!(consult(open(&model(), resuming(&path))).await, expected);
}
