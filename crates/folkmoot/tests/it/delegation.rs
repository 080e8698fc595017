//! Sub-agents, and agents that talk among themselves.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use folkmoot::hooks::RoutingHook;
use folkmoot::mock::{Mock, MockReply};
use folkmoot::tool::{self, NoArguments};
use folkmoot::trace::Trace;
use folkmoot::{
    Agent, Budget, Enforcement, Error, Event, Pool, PoolTool, Result, Role, Runtime, Tool,
};
use serde_json::json;

use crate::{recording, replaying, results};

fn counted(name: &str, runs: &Arc<AtomicUsize>) -> impl Tool + use<> {
    let runs = Arc::clone(runs);
    tool::from_fn(name, "", move |_: NoArguments| {
        runs.fetch_add(1, Ordering::Relaxed);
        async { Ok("ran") }
    })
}

/// The leader fans out two tasks. Each worker calls `own`, and `secret`, which is not its to call.
fn crew() -> Mock {
    Mock::from_fn(|request| {
        let last = request.messages.last().unwrap();
        let reply = match (request.agent, last.role()) {
            ("leader", Role::User) => MockReply::call("worker", json!({"task": "left"}))
                .and_call("worker", json!({"task": "right"})),
            ("leader", _) => {
                last.tool_results().map(|result| result.content.as_str()).collect::<String>().into()
            }
            (_, Role::User) => MockReply::call("own", json!({})).and_call("secret", json!({})),
            _ => format!("<{}>", request.messages[0].text()).into(),
        };
        reply.delay(Duration::from_secs(1))
    })
}

async fn lead(pool: Pool, [own, secret]: &[Arc<AtomicUsize>; 2]) -> Result<String> {
    let worker = Agent::new("worker").tool(counted("own", own));
    let answer = pool
        .add(Agent::new("leader").tool(counted("secret", secret)).subagent(worker))?
        .send("Go.")
        .await?;
    pool.close().await?;
    Ok(answer.to_string())
}

#[tokio::test(start_paused = true)]
async fn workers_run_at_once_with_their_own_transcript_and_tools() {
    let (mock, runs, start) = (crew(), Default::default(), tokio::time::Instant::now());
    let pool = Runtime::new(mock.clone()).collaborate().open().unwrap();
    let account = pool.account().clone();
    assert_eq!(lead(pool, &runs).await.unwrap(), "<left><right>");
    assert_eq!((start.elapsed().as_secs(), account.spent().calls), (4, 6));
    assert_eq!(runs.map(|count| count.load(Ordering::Relaxed)), [2, 0]);

    let requests = mock.requests();
    assert_eq!(
        results(&requests[3]),
        ["ran", "You have no tool called `secret`; use one of `own`"]
    );
    assert_eq!((requests[3].messages.len(), results(&requests[5])), (3, vec!["<left>", "<right>"]));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_stops_anywhere_inside_its_workers_resumes_without_doing_anything_twice() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("run");
    lead(
        Runtime::new(crew()).collaborate().tape(recording(&path)).open().unwrap(),
        &Default::default(),
    )
    .await
    .unwrap();
    let text = fs::read_to_string(&path).unwrap();
    for lines in 2..text.lines().count() {
        fs::write(&path, text.split_inclusive('\n').take(lines).collect::<String>()).unwrap();
        let trace = Trace::open(&path).unwrap();
        let events: Vec<Event> =
            trace.records().unwrap().map(|record| record.unwrap().event).collect();
        let replies = events.iter().filter(|event| matches!(event, Event::ModelReplied(_))).count();
        let started = events
            .iter()
            .filter(|event| matches!(event, Event::ToolStarted(it) if it.tool.name == "own"))
            .count();

        let (mock, runs) = (crew(), Default::default());
        let pool =
            Runtime::new(mock.clone()).collaborate().tape(trace.resume().unwrap()).open().unwrap();
        assert_eq!(lead(pool, &runs).await.unwrap(), "<left><right>");
        assert_eq!(
            (mock.requests().len(), runs[0].load(Ordering::Relaxed)),
            (6 - replies, 2 - started),
            "at {lines}"
        );
        assert_eq!(lead(replaying(&path), &runs).await.unwrap(), "<left><right>");
    }
}

#[tokio::test(start_paused = true)]
async fn a_budget_that_runs_out_in_a_worker_stops_the_leader_and_can_be_raised() {
    let dir = tempfile::tempdir().unwrap();
    let (path, mock, runs) = (dir.path().join("run"), crew(), Default::default());
    let open = |calls, tape| {
        Runtime::new(mock.clone())
            .collaborate()
            .budget(Budget::unlimited().with_calls(calls))
            .tape(tape)
            .open()
            .unwrap()
    };
    assert!(matches!(lead(open(4, recording(&path)), &runs).await, Err(Error::Budget(_))));
    assert!(matches!(lead(replaying(&path), &runs).await, Err(Error::Budget(_))));
    assert_eq!(
        lead(open(6, Trace::open(&path).unwrap().resume().unwrap()), &runs).await.unwrap(),
        "<left><right>"
    );
    assert_eq!((mock.requests().len(), runs[0].load(Ordering::Relaxed)), (6, 2));
}

#[tokio::test]
async fn agents_that_delegate_to_each_other_for_ever_are_stopped_with_the_chain() {
    let mock = Mock::from_fn(|request| {
        MockReply::call(
            "delegate",
            json!({"agent": if request.agent == "a" { "b" } else { "a" }, "task": "You do it."}),
        )
    });
    for depth in [5, 40] {
        let pool = Runtime::new(mock.clone()).collaborate().max_depth(depth).open().unwrap();
        let [a, _] = ["a", "b"]
            .map(|name| pool.add(Agent::new(name).pool_tool(PoolTool::Delegate)).unwrap());
        let error = a.send("Go.").await.unwrap_err().to_string();
        assert!(
            error.contains(&format!("depth limit of {depth} (a → b → a → b → a → b")),
            "{error}"
        );
        assert_eq!(pool.spent().calls, u64::from(depth) + 1);
    }
}

fn talker(name: &str) -> Agent {
    [PoolTool::SendMessage, PoolTool::ReadMessages, PoolTool::SharedGet, PoolTool::SharedSet]
        .into_iter()
        .fold(Agent::new(name), Agent::pool_tool)
}

#[tokio::test]
async fn agents_that_mention_each_other_for_ever_are_stopped_at_the_hop_limit() {
    let mock =
        Mock::from_fn(|request| match request.messages.last().unwrap().tool_results().next() {
            Some(result) => result.content.as_str().into(),
            None => MockReply::call(
                "send_message",
                json!({"content": if request.agent == "a" { "@b, you" } else { "@a, no you" }}),
            ),
        });
    let pool = Runtime::new(mock).collaborate().hook(RoutingHook::new()).open().unwrap();
    let sessions = ["a", "b"].map(|name| pool.add(talker(name)).unwrap());
    let mut said = vec![sessions[0].send("Start.").await.unwrap()];
    while let Some(message) =
        pool.channel().receive(sessions[said.len() % 2].name()).await.unwrap().pop()
    {
        said.push(sessions[said.len() % 2].send(message.content()).await.unwrap());
    }
    assert!(
        said.len() == 9
            && said[8].text().contains("`interagent-routing` blocked")
            && said[8].text().contains('8'),
        "{said:#?}"
    );
}

#[tokio::test]
async fn agents_share_messages_and_values_and_chatter_is_blocked_under_enforce() {
    let tell = MockReply::call("send_message", json!({"to": "b", "content": "look"}))
        .and_call("send_message", json!({"content": "thinking aloud"}))
        .and_call("send_message", json!({"to": "c", "content": "lost"}))
        .and_call("shared_set", json!({"key": "plan", "value": "ship"}));
    let look = MockReply::call("read_messages", json!({}))
        .and_call("shared_get", json!({"key": "plan"}))
        .and_call("shared_get", json!({}));
    let mock = Mock::new().script("a", [tell, "ok".into()]).script("b", [look, "ok".into()]);
    let pool = Runtime::new(mock.clone())
        .collaborate()
        .hook(RoutingHook::new())
        .enforcement(Enforcement::Enforce)
        .open()
        .unwrap();
    for session in ["a", "b"].map(|name| pool.add(talker(name)).unwrap()) {
        session.send("Go.").await.unwrap();
    }
    let requests = mock.requests();
    let sent = results(&requests[1]);
    assert!(
        sent[0] == "Sent."
            && sent[1].contains("blocked")
            && sent[2].contains("no agent is called `c`"),
        "{sent:?}"
    );
    assert_eq!(
        results(&requests[3]),
        [r#"[{"from":"a","content":"look"}]"#, "ship", r#"["plan"]"#]
    );
}
