//! One run on the mock, which is recorded, replayed or resumed. A third of its steps are one long
//! conversation, a third are one long turn of a sub-agent, and a third are agents of one turn each.

use anyhow::{Result, ensure};
use folkmoot::mock::{Mock, MockReply};
use folkmoot::trace::{FileJournal, Trace};
use folkmoot::{Agent, Budget, Pool, Runtime, Status, tool};
use folkmoot_bench::{ANSWER, Job, Meter, QUESTION, TOOL, TOOL_DESCRIPTION, Terms, Work};
use serde_json::json;

const LEADER: &str = "You lead.";
const HELPER: &str = "You help.";

fn model(helpers_steps: usize) -> Mock {
    let mock = Mock::from_fn(move |request| match (request.system, request.messages.len() / 2) {
        (LEADER, 0) => MockReply::call("helper", json!({"task": QUESTION})),
        (HELPER, step) if step + 1 < helpers_steps => {
            MockReply::call(TOOL, json!({"a": 17, "b": step}))
        }
        _ => MockReply::text(ANSWER),
    });
    mock.keep_requests(false).context_window(u64::MAX >> 8)
}

async fn orchestrate(pool: &Pool, steps: usize) -> folkmoot::Result<()> {
    let talker = pool.add(Agent::new("talker"))?;
    for _ in 0..steps / 3 {
        talker.send(QUESTION).await?;
    }
    let add = tool::from_fn(TOOL, TOOL_DESCRIPTION, |Terms { a, b }| async move { Ok(a + b) });
    let helper = Agent::new("helper").system(HELPER).tool(add.safe_to_repeat()).max_steps(u32::MAX);
    pool.add(Agent::new("leader").system(LEADER).subagent(helper))?.send(QUESTION).await?;
    // The leader has taken two steps.
    for number in 2 * (steps / 3) + 2..=steps {
        pool.add(Agent::new(format!("agent {number}")))?.send(QUESTION).await?;
    }
    Ok(())
}

/// The recording is refused the call after its `turns` steps, so a resume has one call to make.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Job { work, turns: steps, trace, .. } = Job::from_args()?;
    if work != Work::Record {
        std::fs::copy(&trace, "copy.jsonl")?;
    }
    let meter = Meter::start()?;
    let (tape, calls, due) = match work {
        Work::Record => (FileJournal::create(&trace)?.tape(), steps, Status::BudgetExhausted),
        Work::Replay => (Trace::open("copy.jsonl")?.replay()?, steps, Status::BudgetExhausted),
        _ => (Trace::open("copy.jsonl")?.resume()?, steps + 1, Status::Completed),
    };
    let pool = Runtime::new(model(steps / 3)).collaborate().budget(Budget::calls(calls as u64));
    let pool = pool.tape(tape).open()?;
    let status = pool
        .drive(orchestrate(&pool, steps))
        .await
        .map_or_else(|it| Status::of(&it), |()| Status::Completed);
    let made = pool.close().await?.spend().calls;
    ensure!((status, made) == (due, calls as u64), "the run ended as {status} after {made} calls");
    meter.report()
}
