use std::time::Duration;

use folkmoot_tasks::Worker;

use crate::link::Mode;
use crate::world::*;

on_every_backend!(
    a_worker_registers_and_answers_checks,
    a_frozen_worker_fails_its_check_and_is_pruned,
    agents_are_added_and_removed,
);

async fn a_worker_registers_and_answers_checks(world: &World) {
    let hub = world.hub();
    hub.add_agent("coder", "Writes code.").await.unwrap();
    let worker = Worker::new(world.hub(), "coder").detail("mock/echo");
    let id = worker.id().to_owned();
    let worker = start(worker, echo);

    let health = hub.check_agent("coder", LONG).await.unwrap();
    assert!(health.is_healthy && health.round_trip_ms.is_some());
    assert_eq!(health.worker.unwrap().id, id);
    assert!(world.rows("checks/coder").await.is_empty());

    let [agent] = &hub.agents().await.unwrap()[..] else { panic!() };
    let [seen] = &agent.workers[..] else { panic!() };
    assert_eq!((&*agent.description, agent.is_online()), ("Writes code.", true));
    assert_eq!((&seen.id, seen.pid, &*seen.detail), (&id, std::process::id(), "mock/echo"));
    assert_refused(hub.remove_agent("coder").await, "has a worker online");
    hub.prune(Duration::ZERO).await.unwrap();
    assert_eq!(world.rows("workers").await, [id]);
    worker.stop().await;
}

async fn a_frozen_worker_fails_its_check_and_is_pruned(world: &World) {
    let (hub, (frozen, link)) = (world.hub(), world.process());
    let _worker = start(Worker::new(frozen.lease(SHORT), "coder"), echo);
    eventually(async || !hub.agents().await.unwrap().is_empty()).await;
    link.set(Mode::Frozen);

    let health = hub.check_agent("coder", SHORT).await.unwrap();
    assert_eq!((health.is_healthy, health.worker), (false, None));
    // Whether a worker is online goes by the wall clock, which paused time does not move.
    tokio::task::spawn_blocking(|| std::thread::sleep(SHORT)).await.unwrap();
    eventually(async || {
        hub.prune(Duration::ZERO).await.unwrap();
        hub.agents().await.unwrap()[0].workers.is_empty()
    })
    .await;
}

async fn agents_are_added_and_removed(world: &World) {
    let hub = world.hub();
    hub.add_agent("coder", "old").await.unwrap();
    hub.add_agent("coder", "new").await.unwrap();
    assert_eq!(hub.agents().await.unwrap()[0].description, "new");
    assert_refused(hub.remove_agent("codr").await, "did you mean `coder`?");
    assert_refused(hub.check_agent("codr", LONG).await, "did you mean `coder`?");
    hub.remove_agent("coder").await.unwrap();
    assert_eq!(hub.agents().await.unwrap(), []);
}
