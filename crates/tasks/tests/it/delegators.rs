use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::approval::{ApproveAll, Approver, Question, Response};
use folkmoot_core::{Error, async_trait};
use folkmoot_tasks::{Delegator, TaskError, TaskStatus, Worker};
use tokio::time::sleep;

use crate::world::*;

on_every_backend!(
    a_callback_chains_a_further_task,
    a_time_out_leaves_the_task_open,
    a_question_reaches_the_approver,
    a_question_that_the_approver_leaves_is_answered_elsewhere,
);

async fn a_callback_chains_a_further_task(world: &World) {
    let hub = world.hub();
    let worker = start(Worker::new(world.hub(), "coder"), echo);
    let lead = Delegator::new(hub.clone(), "lead");
    let first = lead.delegate("coder", "first").await.unwrap();
    let next = Delegator::new(hub.clone(), "lead");
    lead.on_end(first.id(), LONG, async move |first| {
        let second = next.delegate("coder", format!("after {}", first?.output().unwrap())).await?;
        next.wait(second.id(), LONG).await?;
        Ok(())
    });
    lead.join().await.unwrap();
    assert_eq!(hub.tasks().await.unwrap()[0].output(), Some("after first"));
    worker.stop().await;
}

async fn a_time_out_leaves_the_task_open(world: &World) {
    let lead = Delegator::new(world.hub(), "lead");
    assert_refused(lead.delegate("lead", "Go.").await, "to itself");
    let task = lead.delegate("coder", "Go.").await.unwrap();
    assert_eq!(lead.wait(task.id(), SHORT).await, Err(TaskError::TimedOut));
    lead.on_end(task.id(), SHORT, async |task| Ok(task.map(drop)?));
    assert_eq!(lead.join().await, Err(Error::from(TaskError::TimedOut)));
    assert_eq!(world.hub().task(task.id()).await.unwrap().status(), TaskStatus::Assigned);
}

async fn a_question_reaches_the_approver(world: &World) {
    struct Quoting;

    #[async_trait]
    impl Approver for Quoting {
        async fn ask(&self, question: &Question) -> Option<Response> {
            Some(Response::Text(question.text.clone()))
        }
    }

    let worker = start(Worker::new(world.hub(), "coder"), inquire);
    let lead = Delegator::new(world.hub(), "lead").approver(Quoting);
    let task = lead.delegate("coder", "Go.").await.unwrap();
    let task = lead.wait(task.id(), Duration::MAX).await.unwrap();
    assert_eq!(task.output(), Some(r#"Text("Which branch?")"#));
    worker.stop().await;
}

async fn a_question_that_the_approver_leaves_is_answered_elsewhere(world: &World) {
    let hub = world.hub();
    let worker = start(Worker::new(world.hub(), "coder"), inquire);
    let lead = Delegator::new(world.hub(), "lead").approver(ApproveAll);
    let id = delegate(&hub, "Go.").await;
    let (task, _) = tokio::join!(lead.wait(&id, LONG), async {
        hub.wait(&id).await.unwrap();
        hub.answer(&id, Response::Deny("no".to_owned())).await.unwrap()
    });
    assert_eq!(task.unwrap().output(), Some(r#"Deny("no")"#));
    worker.stop().await;
}

#[tokio::test(start_paused = true)]
async fn listeners_share_one_watch_and_end_with_their_delegator() {
    let (hub, link) = World::memory().process();
    let lead = Delegator::new(hub.clone(), "lead");
    let captured = Arc::new(());
    for _ in 0..50 {
        let captured = Arc::clone(&captured);
        lead.on_end(&delegate(&hub, "Go.").await, LONG, async move |_| {
            drop(captured);
            Ok(())
        });
    }
    hub.cancel(hub.tasks().await.unwrap()[0].id()).await.unwrap();
    sleep(SHORT).await;
    assert_eq!((lead.listeners(), link.open_watches()), (49, 1));

    drop(lead);
    sleep(SHORT).await;
    assert_eq!((Arc::strong_count(&captured), link.open_watches()), (1, 0));
}
