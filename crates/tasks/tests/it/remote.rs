use std::sync::Mutex;

use folkmoot_core::approval::{Question, Response};
use folkmoot_core::remote::{Caller, Errand};
use folkmoot_core::{
    Budget, Error, Finish, Message, Provider, Record, Reply, Request, Result, ToolSpec, async_trait,
};
use folkmoot_tasks::{Hub, Lease, MAX_CHAIN, RemoteProvider, TaskStatus, Work, Worker};
use serde_json::json;
use tokio::sync::Notify;

use crate::world::*;

on_every_backend!(
    a_call_becomes_a_task_and_is_not_done_twice,
    records_arrive_live_and_a_dropped_call_is_cancelled_and_carried_on,
    a_question_is_answered_at_once_or_after_a_resume,
    a_failure_comes_back_and_the_next_try_has_its_journal,
);

#[derive(Default)]
struct Pool {
    records: Mutex<Vec<u64>>,
    has_record: Notify,
    response: Option<Response>,
}

#[async_trait]
impl Caller for Pool {
    fn record(&self, record: Record) {
        self.records.lock().unwrap().push(record.seq);
        self.has_record.notify_one();
    }

    async fn ask(&self, question: &Question) -> Result<Response> {
        self.response.clone().ok_or_else(|| Error::Waiting(Box::new(question.clone())))
    }
}

impl Pool {
    async fn send(&self, provider: &RemoteProvider, request: Request<'_>) -> Result<Reply> {
        let data = json!({ "wave": 1 });
        let errand = Errand::new("key", "r1", request, Budget::tokens(9), Some("team"), &data);
        provider.model("coder")?.remote().unwrap().run(&errand, self).await
    }

    async fn call(&self, hub: &Hub) -> Result<Reply> {
        self.send(&hub.remote(), Request::new(&[Message::user("Go.")])).await
    }

    fn records(&self) -> Vec<u64> {
        self.records.lock().unwrap().clone()
    }
}

async fn hub_with_coder(world: &World) -> Hub {
    let hub = world.hub();
    hub.add_agent("coder", "").await.unwrap();
    hub
}

/// Adds the next record to the journal without a flush, and gives its number.
async fn add_record(lease: &Lease) -> u64 {
    let seq = lease.earlier_records().await.unwrap().len() as u64 + 1;
    lease.journal().await.unwrap().append(&record(seq));
    seq
}

async fn a_call_becomes_a_task_and_is_not_done_twice(world: &World) {
    let hub = hub_with_coder(world).await;
    let worker = start(Worker::new(world.hub(), "coder"), async |lease| {
        add_record(&lease).await;
        echo(lease).await.finish(Finish::Truncated)
    });
    let messages = [Message::user("Hello."), Message::assistant("Yes?"), Message::user("Go.")];
    let request = Request::new(&messages).agent("coder").system("Be brief.").temperature(0.5);
    let provider = hub.remote().scope("room").chain(vec!["boss".to_owned()]);
    for pool in [Pool::default(), Pool::default()] {
        let reply = pool.send(&provider, request).await.unwrap();
        assert_eq!((reply.message, reply.finish), (Message::assistant("Go."), Finish::Truncated));
        assert_eq!(pool.records(), [1]);
    }
    assert_eq!(worker.stop().await.completed, 1);

    let [task] = &hub.tasks().await.unwrap()[..] else { panic!() };
    let briefing = task.briefing();
    assert_eq!((&*briefing.system, &*briefing.history), ("Be brief.", &messages[..2]));
    assert_eq!((briefing.agent.as_deref(), briefing.temperature), (Some("coder"), Some(0.5)));
    assert_eq!((task.budget(), task.caps()), (Some("team"), Budget::tokens(9)));
    assert_eq!((task.scope(), &briefing.data), (Some("room"), &json!({ "wave": 1 })));
    assert_eq!(task.chain(), ["boss", "coder"]);
}

async fn records_arrive_live_and_a_dropped_call_is_cancelled_and_carried_on(world: &World) {
    let hub = hub_with_coder(world).await;
    let worker = start(Worker::new(world.hub(), "coder"), async |lease| {
        if add_record(&lease).await < 3 {
            lease.stopped().await;
        }
        echo(lease).await
    });
    for (records, settles) in [(1, true), (2, false)] {
        let pool = Pool::default();
        let has_them = async {
            while pool.records().len() < records {
                pool.has_record.notified().await;
            }
        };
        tokio::select! {
            reply = pool.call(&hub) => panic!("{reply:?}"),
            () = has_them => {}
        }
        if settles {
            hub.settle().await;
            assert_eq!(hub.tasks().await.unwrap()[0].status(), TaskStatus::Cancelled);
        }
    }
    let pool = Pool::default();
    pool.call(&hub).await.unwrap();
    assert_eq!((pool.records(), hub.tasks().await.unwrap().len()), (vec![1, 2, 3], 3));
    worker.stop().await;
}

async fn a_question_is_answered_at_once_or_after_a_resume(world: &World) {
    let hub = hub_with_coder(world).await;
    let worker = start(Worker::new(world.hub(), "coder"), async |lease| {
        add_record(&lease).await;
        inquire(lease).await
    });
    let pool = Pool::default();
    assert_eq!(pool.call(&hub).await, Err(Error::Waiting(Box::new(question("which")))));
    assert_eq!(pool.records(), [1]);
    hub.settle().await;
    assert_eq!(hub.tasks().await.unwrap()[0].status(), TaskStatus::InputRequired);

    let pool = Pool { response: Some(Response::Approve), ..Pool::default() };
    assert_eq!(pool.call(&hub).await.unwrap().message.text(), "Approve");
    assert_eq!((pool.records(), hub.tasks().await.unwrap().len()), (vec![1, 2], 1));
    worker.stop().await;
}

async fn a_failure_comes_back_and_the_next_try_has_its_journal(world: &World) {
    let hub = hub_with_coder(world).await;
    let runaway = || Error::Runaway("too deep".to_owned());
    let worker = start(Worker::new(world.hub(), "coder"), move |lease| async move {
        match add_record(&lease).await {
            1 => Work::failed(runaway()),
            _ => Work::failed(Error::Invalid("no key".to_owned())),
        }
    });
    assert_eq!(Pool::default().call(&hub).await, Err(runaway()));

    let pool = Pool::default();
    let error = pool.call(&hub).await.unwrap_err();
    assert!(error.is_agents_own());
    assert_eq!(error.to_string(), "the worker of `coder` is not set up for this task: no key");
    assert_eq!(pool.records(), [1, 2]);
    worker.stop().await;
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_for_an_offline_agent_and_ends_with_its_task() {
    let hub = hub_with_coder(&World::memory()).await;
    let pool = Pool::default();
    let (reply, _) = tokio::join!(pool.call(&hub), async {
        tokio::time::sleep(LONG).await;
        hub.cancel(hub.tasks().await.unwrap()[0].id()).await.unwrap()
    });
    assert_eq!(reply, Err(Error::Cancelled));
}

#[tokio::test]
async fn what_cannot_work_is_refused_and_makes_no_task() {
    let hub = World::memory().hub();
    hub.add_agent("coders", "").await.unwrap();
    let messages = [Message::user("Go.")];
    let refusal = async |chain: Vec<String>, tools: &[ToolSpec]| {
        let request = Request::new(&messages).tools(tools);
        Pool::default().send(&hub.remote().chain(chain), request).await.unwrap_err()
    };

    let unknown = refusal(vec![], &[]).await.to_string();
    assert!(unknown.ends_with("did you mean `coders`?"), "{unknown}");
    let tools = [ToolSpec::new("look", "Looks.", json!({ "type": "object" }))];
    let with_tools = refusal(vec![], &tools).await.to_string();
    assert!(with_tools.contains("uses those of its profile"), "{with_tools}");
    let Error::Runaway(circle) = refusal(vec!["coder".into(), "b".into()], &[]).await else {
        panic!()
    };
    assert!(circle.contains("coder → b → coder would come back"), "{circle}");
    let chain = (0..MAX_CHAIN).map(|link| link.to_string()).collect();
    let Error::Runaway(deep) = refusal(chain, &[]).await else { panic!() };
    assert!(deep.contains("6 → 7 → coder would pass the limit of 8"), "{deep}");
    assert_eq!(hub.tasks().await.unwrap(), []);
}
