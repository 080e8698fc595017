//! Hooks and approvals.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use folkmoot::approval::Response;
use folkmoot::hook::{Decision, HookError, HookSpec, Occasion, Phase, Subject, Verdict};
use folkmoot::hooks::{Guardrail, Risk, RiskHook};
use folkmoot::mock::{Mock, MockReply};
use folkmoot::tool::{self, NoArguments};
use folkmoot::trace::{MemoryJournal, Trace};
use folkmoot::{
    Agent, Enforcement, Error, Hook, Pool, PoolTool, Result, Role, Runtime, Tool, async_trait,
};
use futures::StreamExt;
use serde_json::json;

use crate::{recording, replaying};

type Log = Arc<Mutex<Vec<String>>>;

/// Logs what it sees, and gives its verdict on tool calls. With none it hangs.
struct Watcher(HookSpec, Option<Verdict>, Log);

#[async_trait]
impl Hook for Watcher {
    fn spec(&self) -> HookSpec {
        self.0.clone()
    }

    async fn check(&self, occasion: &Occasion<'_>) -> Result<Decision, HookError> {
        let seen = json!(occasion);
        self.2
            .lock()
            .unwrap()
            .push(format!("{} {} {}", self.0.name, seen["phase"], seen["on"]).replace('"', ""));
        match (occasion.subject, self.1) {
            (_, None) => std::future::pending().await,
            (Subject::Tool(_), Some(verdict)) if occasion.phase == Phase::Before => {
                Ok(Decision::new(verdict, "no"))
            }
            (_, _) if occasion.phase == Phase::After && self.0.name == "late" => {
                Ok(Decision::new(Verdict::Block, "too late"))
            }
            _ => Ok(Decision::pass()),
        }
    }
}

fn wipe(log: &Log) -> impl Tool + use<> {
    let log = Arc::clone(log);
    tool::from_fn("wipe", "", move |_: NoArguments| {
        log.lock().unwrap().push("wiped".to_owned());
        async { Ok("done") }
    })
}

/// Calls its first tool, and then repeats the result.
fn caller() -> Mock {
    Mock::from_fn(|request| match (request.messages.last().unwrap(), request.tools.first()) {
        (last, _) if last.role() == Role::Tool => {
            last.tool_results().next().unwrap().content.as_str().into()
        }
        (_, Some(tool)) => MockReply::call(
            &tool.name,
            json!({"task": "Wipe.", "question": "Which?", "action": "wipe"}),
        ),
        (last, None) if last.text().contains("leave it to the user") => request.system.into(),
        (last, None) => last.text().into_owned().into(),
    })
}

async fn answer_of(agent: Agent) -> Result<String> {
    let pool = Runtime::new(caller()).collaborate().open()?;
    Ok(pool.add(agent)?.send("Go.").await?.to_string())
}

#[tokio::test]
async fn hooks_run_in_priority_order_around_the_start_messages_and_tools() {
    let log = Log::default();
    let hook = |name, priority| {
        Watcher(HookSpec::new(name).priority(priority), Some(Verdict::Pass), Arc::clone(&log))
    };
    let agent = Agent::new("a")
        .tool(wipe(&log))
        .hook(hook("late", 2))
        .hook(hook("early", 1))
        .enforcement(Enforcement::Enforce);
    assert_eq!(answer_of(agent).await.unwrap(), "done\n[warning from `late`: too late]");

    let around = |phase, on| [format!("early {phase} {on}"), format!("late {phase} {on}")];
    let mut expected: Vec<String> = ["start", "message", "tool", "message"]
        .iter()
        .flat_map(|on| [around("before", on), around("after", on)])
        .flatten()
        .collect();
    expected.insert(10, "wiped".to_owned());
    assert_eq!(*log.lock().unwrap(), expected);
}

#[tokio::test]
async fn the_mode_decides_what_a_block_does() {
    for (mode, checks, expected) in [
        (Enforcement::Off, 0, "done"),
        (Enforcement::Log, 8, "done"),
        (Enforcement::Advise, 8, "done\n[warning from `h`: no]"),
        (Enforcement::Enforce, 7, "the hook `h` blocked the tool wipe of `a`: no"),
    ] {
        let (seen, ran) = (Log::default(), Log::default());
        let hook = Watcher(HookSpec::new("h"), Some(Verdict::Block), Arc::clone(&seen));
        assert_eq!(
            answer_of(Agent::new("a").tool(wipe(&ran)).hook(hook).enforcement(mode)).await.unwrap(),
            expected
        );
        assert_eq!(
            (seen.lock().unwrap().len(), ran.lock().unwrap().is_empty()),
            (checks, mode == Enforcement::Enforce)
        );
    }
}

#[tokio::test]
async fn a_leaders_hook_guards_its_workers_tools() {
    let log = Log::default();
    let guard = RiskHook::new().tool("wipe", Risk::Destructive);
    let leader = Agent::new("leader").hook(guard).subagent(Agent::new("worker").tool(wipe(&log)));
    assert!(
        matches!(answer_of(leader).await, Err(Error::Waiting(_))) && log.lock().unwrap().is_empty()
    );
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_hangs_blocks_under_enforce_and_otherwise_rests_after_three_failures() {
    let log = Log::default();
    let agent = || Agent::new("a").hook(Watcher(HookSpec::new("h"), None, Arc::clone(&log)));
    let error = answer_of(agent().enforcement(Enforcement::Enforce)).await.unwrap_err();
    assert_eq!(
        error.to_string(),
        "the hook `h` blocked the start of `a`: the hook failed: it took over 5s"
    );

    let pool = Runtime::new(caller()).collaborate().open().unwrap();
    let session = pool.add(agent()).unwrap();
    for (pause, checks) in [(0, 3), (290, 0), (20, 3)] {
        log.lock().unwrap().clear();
        tokio::time::sleep(Duration::from_secs(pause)).await;
        session.send("Go.").await.unwrap();
        assert_eq!(log.lock().unwrap().len(), checks);
    }
}

#[tokio::test]
async fn a_guardrail_blocks_under_log_leaks_nothing_to_a_stream_and_replays() {
    async fn guarded(pool: Pool) -> Vec<String> {
        let agent = Agent::new("a")
            .hook(Guardrail::input().max_chars(9))
            .hook(Guardrail::output().deny("secret").unwrap());
        let (session, mut seen) = (pool.add(agent).unwrap(), Vec::new());
        for input in ["far too long", "a secret", "fine"] {
            let texts = session.stream(input).filter_map(async |event| match event {
                Ok(folkmoot::StreamEvent::Text(text)) => Some(text),
                Err(Error::Blocked(blocked)) => Some(blocked.subject),
                _ => None,
            });
            seen.push(texts.collect().await);
        }
        pool.close().await.unwrap();
        seen
    }
    let (mock, journal) = (caller(), MemoryJournal::new());
    let seen =
        guarded(Runtime::new(mock.clone()).collaborate().tape(journal.tape()).open().unwrap())
            .await;
    assert_eq!(
        (&seen[..], mock.requests().len()),
        (&["input", "answer", "fine"].map(String::from)[..], 2)
    );
    assert_eq!(
        guarded(Runtime::builder().build().collaborate().tape(journal.replay()).open().unwrap())
            .await,
        seen
    );
}

#[tokio::test]
async fn a_question_that_nobody_answers_waits_in_the_trace_until_a_resume_brings_the_response() {
    let dir = tempfile::tempdir().unwrap();
    let (path, log) = (dir.path().join("run"), Log::default());
    let careful = || Agent::new("worker").tool(wipe(&log)).ask_before("wipe");
    let unsure =
        |worker| Agent::new("leader").system(r#"{"decision":"ask_user"}"#).subagent(worker);
    for (agent, response, expected, calls) in [
        (careful(), Response::Approve, "done", 2),
        (
            careful(),
            Response::Deny("Not today.".into()),
            "The tool did not run. Permission was denied. Not today.",
            2,
        ),
        (
            Agent::new("a").pool_tool(PoolTool::AskUser),
            Response::Text("This one.".into()),
            "This one.",
            2,
        ),
        (unsure(careful().asks_leader(true)), Response::Approve, "done", 5),
        (
            unsure(Agent::new("worker").pool_tool(PoolTool::PermissionRequest)),
            Response::Approve,
            "Permission was granted.",
            5,
        ),
    ] {
        let run = async |pool: Pool| {
            let result = pool.add(agent.clone()).unwrap().send("Go.").await;
            pool.close().await.unwrap();
            result
        };
        let mock = caller();
        let open = |tape| Runtime::new(mock.clone()).collaborate().tape(tape);
        let Err(Error::Waiting(question)) = run(open(recording(&path)).open().unwrap()).await
        else {
            panic!("{expected}")
        };
        let trace = Trace::open(&path).unwrap();
        for pool in [replaying(&path), open(trace.resume().unwrap()).open().unwrap()] {
            assert_eq!(run(pool).await, Err(Error::Waiting(question.clone())));
        }
        assert_eq!(trace.overview().unwrap().waiting, [*question.clone()]);
        assert!(log.lock().unwrap().is_empty());

        let answer =
            run(open(trace.resume().unwrap()).respond(&question, response).open().unwrap())
                .await
                .unwrap();
        assert_eq!(run(replaying(&path)).await.unwrap().text(), expected);
        let wipes = log.lock().unwrap().drain(..).count();
        assert_eq!(
            (answer.text(), mock.requests().len(), wipes),
            (expected, calls, usize::from(expected == "done"))
        );
    }
}

#[tokio::test]
async fn a_leader_rules_on_its_workers_request() {
    for (ruling, expected) in
        [("approve", "done"), ("deny", "The tool did not run. Permission was denied. Because.")]
    {
        let worker =
            Agent::new("worker").tool(wipe(&Log::default())).ask_before("wipe").asks_leader(true);
        let leader = Agent::new("leader")
            .system(json!({"decision": ruling, "reason": "Because."}).to_string());
        assert_eq!(answer_of(leader.subagent(worker)).await.unwrap(), expected);
    }
}
