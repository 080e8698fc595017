use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use folkmoot_core::Error;
use folkmoot_core::approval::Response;
use folkmoot_tasks::{Hub, Lease, NewTask, Priority, TaskStatus, Work, Worker};
use tokio::sync::Barrier;
use tokio::time::{Instant, sleep};

use crate::link::Mode;
use crate::world::*;

on_every_backend!(
    a_task_waits_for_a_worker_and_a_worker_for_tasks,
    tasks_are_taken_by_priority_and_then_by_age,
    a_question_holds_no_slot_and_its_answer_resumes_the_work,
    once_finishes_the_task_of_a_dead_worker,
    a_stop_releases_what_is_unfinished_and_unregisters,
    a_panic_fails_one_task,
    a_worker_retires,
    every_task_ends_once_though_replies_are_lost,
);

async fn a_task_waits_for_a_worker_and_a_worker_for_tasks(world: &World) {
    let hub = world.hub();
    let early = delegate(&hub, "early").await;
    let other = hub.delegate(NewTask::new("lead", "critic", "Go.")).await.unwrap();
    let worker = start(Worker::new(world.hub(), "coder"), echo);
    assert_eq!(hub.wait(&early).await.unwrap().output(), Some("early"));
    let late = delegate(&hub, "late").await;
    assert_eq!(hub.wait(&late).await.unwrap().output(), Some("late"));

    assert_eq!(worker.stop().await.completed, 2);
    assert_eq!(hub.task(other.id()).await.unwrap().status(), TaskStatus::Assigned);
}

async fn tasks_are_taken_by_priority_and_then_by_age(world: &World) {
    use Priority::{High, Low, Normal, Urgent};
    let hub = world.hub();
    for (text, priority) in
        [("f", Low), ("c", Normal), ("b", High), ("d", Normal), ("a", Urgent), ("e", Normal)]
    {
        hub.delegate(NewTask::new("lead", "coder", text).priority(priority)).await.unwrap();
    }
    let order = Mutex::new(String::new());
    work_once(&hub, |lease| {
        order.lock().unwrap().push_str(lease.task().description());
        echo(lease)
    })
    .await;
    assert_eq!(*order.lock().unwrap(), "abcdef");
}

async fn a_question_holds_no_slot_and_its_answer_resumes_the_work(world: &World) {
    let hub = world.hub();
    let ids = [delegate(&hub, "a").await, delegate(&hub, "b").await];
    assert_eq!(work_once(&hub, inquire).await.asked, 2);

    let worker = start(Worker::new(world.hub(), "coder"), inquire);
    for id in ids.iter().rev() {
        assert_eq!(hub.wait(id).await.unwrap().question(), Some(&question("which")));
        let answered = hub.answer(id, Response::Text("main".to_owned())).await.unwrap();
        assert_eq!(answered.status(), TaskStatus::Working);
        let task = hub.wait(id).await.unwrap();
        assert_eq!(task.output(), Some(r#"Text("main")"#));
        assert_eq!(history(&task), "created assigned working input-required working completed");
    }
    worker.stop().await;
}

async fn once_finishes_the_task_of_a_dead_worker(world: &World) {
    let (hub, (dead, link)) = (world.hub(), world.process());
    let id = delegate(&hub, "Go.").await;
    let lease = claim(&dead.lease(Duration::from_secs(1)), &id).await;
    link.set(Mode::Frozen);
    drop(lease);
    // A renewal that was under way as the process died passes for a sign of life.
    while work_once(&hub, echo).await.completed == 0 {
        assert!(world.backend.is_durable());
    }
    assert_eq!(hub.task(&id).await.unwrap().attempts(), 2);
}

async fn a_stop_releases_what_is_unfinished_and_unregisters(world: &World) {
    let hub = world.hub();
    for _ in 0..4 {
        delegate(&hub, "Go.").await;
    }
    let all_busy = Arc::new(Barrier::new(4));
    let worker = start(Worker::new(world.hub(), "coder").concurrency(3), {
        let all_busy = Arc::clone(&all_busy);
        move |lease: Lease| {
            let all_busy = Arc::clone(&all_busy);
            async move {
                all_busy.wait().await;
                lease.stopped().await;
                Work::failed(Error::Cancelled)
            }
        }
    });
    all_busy.wait().await;
    let summary = worker.stop().await;
    assert_eq!((summary.released, summary.failed), (3, 0));
    assert_eq!(hub.agents().await.unwrap()[0].workers, []);
    assert_eq!(work_once(&hub, echo).await.completed, 4);
}

async fn a_panic_fails_one_task(world: &World) {
    let hub = world.hub();
    let (bad, _) = (delegate(&hub, "bad").await, delegate(&hub, "good").await);
    let summary = work_once(&hub, |lease| {
        assert!(lease.task().description() != "bad", "no such luck");
        echo(lease)
    })
    .await;
    assert_eq!((summary.completed, summary.failed), (1, 1));
    let error = hub.task(&bad).await.unwrap().error().unwrap().to_string();
    assert_eq!(error, "the worker's handler panicked: no such luck");
}

async fn a_worker_retires(world: &World) {
    let hub = world.hub();
    delegate(&hub, "a").await;
    delegate(&hub, "b").await;
    let worker = Worker::new(hub.clone(), "coder").run(async |_| Work::retire(), pending());
    let summary = worker.await.unwrap();
    assert_eq!((summary.retired, summary.released), (true, 1));
    assert_eq!(work_once(&hub, echo).await.completed, 2);
}

async fn every_task_ends_once_though_replies_are_lost(world: &World) {
    let lossy = || {
        let (hub, link) = world.process();
        link.set(Mode::Lossy);
        hub
    };
    let workers: Vec<Running> =
        (0..4).map(|_| start(Worker::new(lossy(), "coder").concurrency(2), inquire)).collect();
    let hub = lossy();
    let see_through = async |_| {
        let id = delegate(&hub, "Go.").await;
        hub.wait(&id).await.unwrap();
        hub.answer(&id, Response::Approve).await.unwrap();
        hub.wait(&id).await.unwrap()
    };
    for task in futures::future::join_all((0..24).map(see_through)).await {
        assert_eq!(history(&task), "created assigned working input-required working completed");
        assert_eq!(task.attempts(), 2);
    }
    let mut tally = (0, 0, 0);
    for worker in workers {
        let summary = worker.stop().await;
        tally = (tally.0 + summary.asked, tally.1 + summary.completed, tally.2 + summary.lost);
    }
    assert_eq!(tally, (24, 24, 0));
}

#[tokio::test(start_paused = true)]
async fn every_task_ends_once_though_workers_freeze_and_wake() {
    let world = World::memory();
    let hub = world.hub();
    for number in 0..200 {
        delegate(&hub, &number.to_string()).await;
    }
    let slowly = async |lease: Lease| {
        sleep(Duration::from_secs(2)).await;
        Work::completed(lease.task().worker().unwrap())
    };
    let (workers, links): (Vec<_>, Vec<_>) = (0..4)
        .map(|_| world.process())
        .map(|(hub, link)| (Worker::new(hub.lease(Hub::DEFAULT_LEASE), "coder"), link))
        .map(|(worker, link)| (start(worker, slowly), link))
        .unzip();
    for (turn, link) in (0..16).zip(links.iter().cycle()) {
        sleep(Duration::from_millis(700)).await;
        link.set(if turn % 3 == 0 { Mode::Down } else { Mode::Frozen });
        sleep(Duration::from_secs(5 + 3 * turn)).await;
        link.set(Mode::Lossy);
    }
    let mut taken_over = 0;
    for task in hub.tasks().await.unwrap() {
        let task = hub.wait(task.id()).await.unwrap();
        assert_eq!(history(&task), "created assigned working completed");
        assert_eq!(task.output(), task.worker());
        taken_over += task.attempts() - 1;
    }
    assert!(taken_over > 0);
    let mut completed = 0;
    for worker in workers {
        completed += worker.stop().await.completed;
    }
    assert_eq!(completed, 200);
}

#[tokio::test(start_paused = true)]
async fn once_leaves_a_living_workers_task_to_it() {
    let world = World::memory();
    let id = delegate(&world.hub(), "Go.").await;
    let lease = claim(&world.hub().lease(Hub::DEFAULT_LEASE), &id).await;
    let started = Instant::now();
    assert_eq!(work_once(&world.hub(), echo).await.completed, 0);
    assert_eq!((started.elapsed().as_secs(), lease.is_stopped()), (5, false));
}

#[tokio::test(start_paused = true)]
async fn ended_tasks_cost_a_worker_nothing() {
    let mut costs = Vec::new();
    for ended in [1, 300] {
        let world = World::memory();
        for _ in 0..ended {
            delegate(&world.hub(), "Go.").await;
        }
        work_once(&world.hub(), echo).await;
        delegate(&world.hub(), "Go.").await;
        let (hub, link) = world.process();
        assert_eq!(work_once(&hub, echo).await.completed, 1);
        costs.push(link.operations());
    }
    // The few that differ come from the order in which notices arrive.
    assert!(costs[0].abs_diff(costs[1]) < 10, "{costs:?}");
}

#[tokio::test(start_paused = true)]
async fn an_idle_worker_does_not_poll() {
    let (hub, link) = World::memory().process();
    let _worker = start(Worker::new(hub, "coder"), echo);
    sleep(Duration::from_secs(1)).await;
    let before = link.operations();
    sleep(Duration::from_secs(50)).await;
    assert_eq!(link.operations(), before);
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_releases_everything_does_not_spin() {
    let hub = World::memory().hub();
    delegate(&hub, "Go.").await;
    let worker = start(Worker::new(hub, "coder"), async |_| Work::released());
    sleep(Duration::from_millis(9_500)).await;
    assert_eq!(worker.stop().await.released, 10);
}

#[tokio::test(start_paused = true)]
async fn a_worker_outlasts_a_long_outage() {
    let world = World::memory();
    let (hub, link) = world.process();
    let _worker = start(Worker::new(hub, "coder"), echo);
    sleep(Duration::from_secs(1)).await;
    link.set(Mode::Down);
    let id = delegate(&world.hub(), "Go.").await;
    sleep(Duration::from_secs(200)).await;
    link.set(Mode::Up);
    sleep(Duration::from_secs(2)).await;
    assert_eq!(world.hub().task(&id).await.unwrap().output(), Some("Go."));
}

#[tokio::test(start_paused = true)]
async fn a_deaf_handler_or_a_dropped_worker_still_releases_its_task() {
    for is_dropped in [false, true] {
        let hub = World::memory().hub();
        delegate(&hub, "Go.").await;
        let worker = start(Worker::new(hub.clone(), "coder"), |_| pending());
        sleep(Duration::from_secs(1)).await;
        let started = Instant::now();
        if is_dropped {
            worker.abort();
        } else {
            assert_eq!(worker.stop().await.released, 1);
        }
        assert_eq!(work_once(&hub, echo).await.completed, 1);
        assert_eq!(started.elapsed().as_secs(), if is_dropped { 0 } else { 5 });
        assert_eq!(hub.agents().await.unwrap()[0].workers, []);
    }
}
