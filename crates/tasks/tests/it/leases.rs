use std::time::Duration;

use folkmoot_core::event::Note;
use folkmoot_core::{Error, Event, Record, Spend, Usage};
use folkmoot_tasks::{Hub, Lease, MAX_LOST_LEASES, MAX_RESULT_BYTES, TaskError, TaskStatus, Work};
use tokio::time::{Instant, sleep};

use crate::link::Mode;
use crate::world::*;

on_every_backend!(
    a_frozen_worker_can_write_neither_records_nor_a_result,
    a_frozen_worker_cannot_seal_out_its_successor,
    cancelling_stops_the_work_and_keeps_only_its_cost,
    a_dropped_lease_frees_the_task,
    a_journal_keeps_its_order_through_lost_replies,
);

/// Tries again, since a renewal may have been under way as the holder froze.
async fn take_over(hub: &Hub, id: &str) -> Lease {
    loop {
        if let Some(lease) = hub.claim(id).await.unwrap() {
            return lease;
        }
    }
}

async fn a_frozen_worker_can_write_neither_records_nor_a_result(world: &World) {
    let (hub, (frozen, link)) = (world.hub(), world.process());
    let id = delegate(&hub, "Go.").await;
    let late = claim(&frozen.clone().lease(SHORT), &id).await;
    let late_journal = late.journal().await.unwrap();
    late_journal.append(&record(1));
    frozen.settle().await;
    link.set(Mode::Frozen);

    let lease = take_over(&hub, &id).await;
    link.set(Mode::Up);
    late_journal.append(&record(99));
    assert!(late_journal.flush().await.is_err());
    assert_eq!(late.finish(Work::completed("late")).await, Err(TaskError::LeaseLost));
    late.stopped().await;

    assert_eq!(lease.earlier_records().await.unwrap(), [record(1)]);
    lease.journal().await.unwrap().append(&record(2));
    lease.finish(Work::released()).await.unwrap();
    let lease = claim(&hub, &id).await;
    assert_eq!(lease.earlier_records().await.unwrap(), [record(1), record(2)]);
    let task = lease.finish(Work::completed("in time")).await.unwrap();
    assert_eq!((task.output(), task.attempts()), (Some("in time"), 3));
    assert_eq!(history(&task), "created assigned working completed");
}

async fn a_frozen_worker_cannot_seal_out_its_successor(world: &World) {
    let (hub, (frozen, link)) = (world.hub(), world.process());
    let id = delegate(&hub, "Go.").await;
    let late = claim(&frozen.lease(SHORT), &id).await;
    link.set(Mode::Frozen);
    late.stopped().await;
    let lease = take_over(&hub, &id).await;
    link.set(Mode::Up);

    assert_eq!(late.earlier_records().await, Err(TaskError::LeaseLost));
    assert_eq!(late.finish(Work::completed("late")).await, Err(TaskError::LeaseLost));
    let journal = lease.journal().await.unwrap();
    journal.append(&record(1));
    journal.flush().await.unwrap();
}

async fn cancelling_stops_the_work_and_keeps_only_its_cost(world: &World) {
    let hub = world.hub();
    let id = delegate(&hub, "Go.").await;
    let lease = claim(&world.hub(), &id).await;
    hub.cancel(&id).await.unwrap();
    lease.stopped().await;

    let spend = Spend::call(Usage::new(3, 4), None);
    let late = lease.finish(Work::completed("late").spend(spend)).await;
    assert_eq!(late, Err(TaskError::LeaseLost));
    let task = hub.task(&id).await.unwrap();
    assert_eq!((task.status(), task.output(), task.spend()), (TaskStatus::Cancelled, None, spend));
}

async fn a_dropped_lease_frees_the_task(world: &World) {
    let hub = world.hub();
    let id = delegate(&hub, "Go.").await;
    drop(claim(&hub, &id).await);
    hub.settle().await;
    assert_eq!(claim(&world.hub(), &id).await.task().attempts(), 2);
}

async fn a_journal_keeps_its_order_through_lost_replies(world: &World) {
    let (hub, link) = world.process();
    link.set(Mode::Lossy);
    let id = delegate(&hub, "Go.").await;
    let lease = claim(&hub, &id).await;
    let journal = lease.journal().await.unwrap();
    let note = |seq: u64| Note::new("x".repeat(if seq > 30 { 100_000 } else { 1 }), seq.into());
    let records: Vec<Record> =
        (1..=40).map(|seq| Record::new(seq, 0, None, Event::Note(note(seq)))).collect();
    for record in &records {
        journal.append(record);
        if record.seq <= 30 {
            journal.flush().await.unwrap();
        }
    }
    journal.close().unwrap();
    journal.append(&record(99));
    lease.finish(Work::released()).await.unwrap();
    assert!(claim(&hub, &id).await.earlier_records().await.unwrap() == records);
}

#[tokio::test(start_paused = true)]
async fn a_living_lease_is_not_taken_even_across_a_short_outage() {
    let world = World::memory();
    let (hub, link) = world.process();
    let id = delegate(&hub, "Go.").await;
    let lease = claim(&hub.lease(Hub::DEFAULT_LEASE), &id).await;
    sleep(Duration::from_secs(104)).await;
    link.set(Mode::Down);
    sleep(Duration::from_secs(9)).await;
    link.set(Mode::Up);
    sleep(Duration::from_secs(100)).await;

    assert!(world.hub().claim(&id).await.unwrap().is_none());
    assert!(!lease.is_stopped());
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_cannot_renew_stops_when_its_lease_ends() {
    for mode in [Mode::Down, Mode::Frozen] {
        let (hub, link) = World::memory().process();
        let id = delegate(&hub, "Go.").await;
        let lease = claim(&hub.lease(Hub::DEFAULT_LEASE), &id).await;
        let journal = lease.journal().await.unwrap();
        link.set(mode);
        let started = Instant::now();
        lease.stopped().await;
        assert_eq!(started.elapsed(), Hub::DEFAULT_LEASE);
        assert!(journal.flush().await.is_err());

        // The failure that the stop causes is not the task's.
        link.set(Mode::Up);
        let task = lease.finish(Work::failed(Error::Cancelled)).await.unwrap();
        assert_eq!(task.status(), TaskStatus::Working);
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_kills_every_worker_fails_in_the_end() {
    let world = World::memory();
    let id = delegate(&world.hub(), "Go.").await;
    for _ in 0..MAX_LOST_LEASES {
        let (hub, link) = world.process();
        let _lease = claim(&hub.lease(Hub::DEFAULT_LEASE), &id).await;
        link.set(Mode::Frozen);
    }
    assert_eq!(work_once(&world.hub(), echo).await.completed, 0);

    let task = world.hub().task(&id).await.unwrap();
    assert_eq!(history(&task), "created assigned working failed");
    let error = task.error().unwrap();
    assert!(error.is_agents_own() && error.to_string().starts_with("20 workers died"), "{error}");
}

#[tokio::test]
async fn an_output_that_is_too_large_fails_its_task() {
    let hub = World::memory().hub();
    let lease = claim(&hub, &delegate(&hub, "Go.").await).await;
    let task = lease.finish(Work::completed("x".repeat(MAX_RESULT_BYTES))).await.unwrap();
    assert!(task.error().unwrap().to_string().contains("the limit is 16 MiB"));
}

#[tokio::test]
async fn a_record_that_is_too_large_fails_its_task_and_is_not_tried_for_ever() {
    let hub = World::memory().hub();
    let lease = claim(&hub, &delegate(&hub, "Go.").await).await;
    let note = Note::new("x".repeat(60 << 20), 0.into());
    lease.journal().await.unwrap().append(&Record::new(1, 0, None, Event::Note(note)));
    let task = lease.finish(Work::completed("done")).await.unwrap();
    assert!(task.error().unwrap().to_string().contains("the limit is 60 MiB"));
}
