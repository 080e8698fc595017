use std::time::Duration;

use folkmoot_core::approval::Response;
use folkmoot_core::{Budget, Message, Money, Spend, Usage};
use folkmoot_tasks::{
    Briefing, MAX_ID_BYTES, MAX_RESULT_BYTES, MAX_TASK_BYTES, NewTask, Priority, Task, TaskError,
    TaskStatus, Work,
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::link::Mode;
use crate::world::*;

on_every_backend!(
    a_task_keeps_all_that_it_was_given,
    an_id_is_delegated_once,
    illegal_steps_are_refused,
    a_unique_prefix_finds_a_task,
    a_delegation_that_was_cut_short_is_finished_by_the_next,
    pruning_removes_ended_tasks_and_their_journals,
    a_row_of_a_later_version_hides_no_other,
    what_is_left_of_a_damaged_task_can_be_pruned,
    a_scope_is_removed,
);

async fn a_task_keeps_all_that_it_was_given(world: &World) {
    let mut briefing = Briefing::default();
    briefing.history = vec![Message::user("Hello."), Message::assistant("Yes?")];
    briefing.data = json!({ "files": [1, 2] });
    let (name, caps) = ("../审 稿/*.>", Budget::usd(1.5));
    let id = "é".repeat(MAX_ID_BYTES / 2);
    let task = NewTask::new("lead", name, "Review.\n").id(&id).priority(Priority::High);
    let task = task.budget("team").caps(caps).scope("run").briefing(briefing.clone());
    let delegated = world.hub().delegate(task).await.unwrap();

    let task = world.hub().task(&id).await.unwrap();
    assert_eq!(task, delegated);
    assert_eq!((task.sender(), task.assignee(), task.description()), ("lead", name, "Review.\n"));
    assert_eq!((task.budget(), task.scope(), task.caps()), (Some("team"), Some("run"), caps));
    assert_eq!((task.priority(), task.briefing()), (Priority::High, &briefing));
    assert_eq!(history(&task), "created assigned");
}

async fn an_id_is_delegated_once(world: &World) {
    let delegate = async |text: &str| {
        world.hub().delegate(NewTask::new("lead", "coder", text).id("one")).await.unwrap()
    };
    let (first, second) = tokio::join!(delegate("a"), delegate("b"));
    assert_eq!(first, second);
    assert_eq!(work_once(&world.hub(), echo).await.completed, 1);

    assert_eq!(delegate("c").await.output(), Some(first.description()));
    assert!(world.rows("queue/coder").await.is_empty());
}

async fn illegal_steps_are_refused(world: &World) {
    let hub = world.hub();
    let id = delegate(&hub, "Go.").await;
    assert_refused(hub.answer(&id, Response::Approve).await, "is assigned, so it has no open");
    let lease = claim(&hub, &id).await;
    assert_refused(hub.answer(&id, Response::Approve).await, "is working, so it has no open");
    lease.finish(Work::completed("done")).await.unwrap();
    assert_refused(hub.cancel(&id).await, "is completed, so it can no longer be cancelled");
    assert!(hub.claim(&id).await.unwrap().is_none());
    assert_eq!(history(&hub.task(&id).await.unwrap()), "created assigned working completed");

    let id = delegate(&hub, "Go.").await;
    assert_eq!(history(&hub.cancel(&id).await.unwrap()), "created assigned cancelled");
    assert_refused(hub.cancel(&id).await, "is cancelled");
    assert!(hub.claim(&id).await.unwrap().is_none());
}

async fn a_unique_prefix_finds_a_task(world: &World) {
    let hub = world.hub();
    for id in ["abc", "abcd", "xyz"] {
        hub.delegate(NewTask::new("lead", "coder", "Go.").id(id)).await.unwrap();
    }
    assert_eq!(hub.task("abc").await.unwrap().id(), "abc");
    assert_eq!(hub.task("x").await.unwrap().id(), "xyz");
    assert_refused(hub.task("ab").await, "2 tasks start with `ab`");
    assert_refused(hub.wait("q").await, "there is no task `q`");
    assert_refused(hub.cancel("").await, "blank");
    let tasks = hub.tasks().await.unwrap();
    assert_eq!(tasks.iter().map(Task::id).collect::<Vec<_>>(), ["xyz", "abcd", "abc"]);
}

async fn a_delegation_that_was_cut_short_is_finished_by_the_next(world: &World) {
    let (hub, task) = (world.hub(), NewTask::new("lead", "coder", "Go.").id("half"));
    hub.delegate(task.clone()).await.unwrap();
    let last_write = world.backend.get("tasks", "half").await.unwrap().unwrap();
    world.backend.remove("tasks", "half", last_write.revision).await.unwrap();

    assert_eq!(work_once(&hub, echo).await.completed, 0);
    assert_eq!(hub.task("half").await.unwrap().status(), TaskStatus::Created);
    assert_eq!(hub.delegate(task).await.unwrap().status(), TaskStatus::Assigned);
    assert_eq!(work_once(&hub, echo).await.completed, 1);
}

async fn pruning_removes_ended_tasks_and_their_journals(world: &World) {
    let hub = world.hub();
    for (id, journal) in [("alone", "own"), ("earlier", "shared")] {
        hub.delegate(NewTask::new("lead", "coder", "Go.").id(id).journal(journal)).await.unwrap();
        let lease = claim(&hub, id).await;
        lease.journal().await.unwrap().append(&record(1));
        let own = lease.task().own_budget_name();
        hub.share_budget(&own, Budget::tokens(1), Spend::default()).await.unwrap();
        lease.finish(Work::completed("done")).await.unwrap();
    }
    hub.delegate(NewTask::new("lead", "coder", "Go.").id("open").journal("shared")).await.unwrap();

    assert_eq!(hub.prune(LONG).await.unwrap(), 0);
    assert_eq!(hub.prune(Duration::ZERO).await.unwrap(), 1);
    assert!(world.rows("journal/own").await.is_empty());
    assert_eq!(claim(&hub, "open").await.earlier_records().await.unwrap(), [record(1)]);

    hub.cancel("open").await.unwrap();
    hub.settle().await;
    assert_eq!(hub.prune(Duration::ZERO).await.unwrap(), 2);
    for folder in ["orders", "tasks", "budgets", "queue/coder", "journal/shared"] {
        assert_eq!(world.rows(folder).await, [""; 0], "{folder}");
    }
}

async fn a_row_of_a_later_version_hides_no_other(world: &World) {
    let hub = world.hub();
    let (newer, plain) = (delegate(&hub, "a").await, delegate(&hub, "b").await);
    let mut row = world.backend.get("tasks", &newer).await.unwrap().unwrap();
    row.value["version"] = json!(2);
    world.backend.put("tasks", &newer, Some(row.revision), &row.value).await.unwrap();

    let Err(TaskError::Unreadable(problem)) = hub.task(&newer).await else { panic!() };
    assert!(problem.ends_with("has format 2, and this is format 1; upgrade folkmoot"), "{problem}");
    assert_eq!(work_once(&hub, echo).await.completed, 1);
    assert_eq!(hub.tasks().await.unwrap().iter().map(Task::id).collect::<Vec<_>>(), [plain]);
}

async fn what_is_left_of_a_damaged_task_can_be_pruned(world: &World) {
    let hub = world.hub();
    let [no_order, no_state] = [delegate(&hub, "a").await, delegate(&hub, "b").await];
    for (folder, id) in [("orders", &no_order), ("tasks", &no_state)] {
        let row = world.backend.get(folder, id).await.unwrap().unwrap();
        world.backend.remove(folder, id, row.revision).await.unwrap();
    }
    assert_eq!(work_once(&hub, echo).await.completed, 0);

    hub.cancel(&no_state).await.unwrap();
    let sound = delegate(&hub, "c").await;
    hub.prune(Duration::ZERO).await.unwrap();
    for folder in ["orders", "tasks", "queue/coder"] {
        let rows = world.rows(folder).await;
        assert!(matches!(&rows[..], [row] if row.ends_with(&sound)), "{folder}: {rows:?}");
    }
}

async fn a_scope_is_removed(world: &World) {
    let hub = world.hub();
    for scope in ["gone", "kept"] {
        hub.store(scope).set("key", json!(1)).await.unwrap();
    }
    hub.remove_scope("gone").await.unwrap();
    assert_eq!(hub.store("gone").get("key").await.unwrap(), None);
    assert_eq!(hub.store("kept").get("key").await.unwrap(), Some(json!(1)));
}

#[tokio::test]
async fn bad_input_is_refused_before_anything_is_written() {
    let (hub, link) = World::memory().process();
    let long = "x".repeat(MAX_ID_BYTES + 1);
    for (task, part) in [
        (NewTask::new("a", "a", "Go."), "`a` cannot delegate a task to itself"),
        (NewTask::new("a", " ", "Go."), "the assignee's name is blank"),
        (NewTask::new("", "b", "Go."), "the sender's name is blank"),
        (NewTask::new("a", "b", " \n"), "the task is blank"),
        (NewTask::new("a", "b", "Go.").id(&long), "more than 512 bytes"),
        (NewTask::new("a", "b", "Go.").journal(&long), "more than 512 bytes"),
        (NewTask::new("a", "b", "x".repeat(MAX_TASK_BYTES)), "the limit is 48 MiB"),
    ] {
        assert_refused(hub.delegate(task).await, part);
    }
    let response = Response::Text("x".repeat(MAX_RESULT_BYTES));
    assert_refused(hub.answer("any", response).await, "the limit is 16 MiB");
    assert_eq!(link.operations(), 0);
}

#[test]
fn statuses_and_priorities_are_read_in_any_case() {
    assert_eq!("URGENT".parse(), Ok(Priority::Urgent));
    assert_eq!("Input_Required".parse(), Ok(TaskStatus::InputRequired));
    assert_refused("hihg".parse::<Priority>(), "did you mean `high`?");
}

#[tokio::test]
async fn the_json_of_a_task_has_what_scripts_need() {
    let hub = World::memory().hub();
    hub.delegate(NewTask::new("lead", "coder", "Go.").id("one")).await.unwrap();
    let spend = Spend::call(Usage::new(3, 4), Some(Money::from_nanos(500_000_000)));
    let work = Work::completed("done").spend(spend).run_id("run");
    let task = claim(&hub, "one").await.finish(work).await.unwrap();

    let mut shown = serde_json::to_value(&task).unwrap();
    let steps = shown.as_object_mut().unwrap().shift_remove("history").unwrap();
    let completed = json!({ "status": "completed", "unix_ms": task.updated_unix_ms(), "worker": task.worker() });
    assert_eq!(steps[3], completed);
    let expected = json!({
        "id": "one", "status": "completed", "output": "done", "error": null,
        "from": "lead", "to": "coder", "description": "Go.", "priority": "normal",
        "question": null, "response": null, "worker": task.worker(), "attempts": 1,
        "run_id": "run", "budget": null,
        "usage": {
            "input_tokens": 3, "cached_input_tokens": 0, "output_tokens": 4, "total_tokens": 7,
            "cost_usd": 0.5,
        },
        "created_unix_ms": task.created_unix_ms(), "updated_unix_ms": task.updated_unix_ms(),
    });
    assert_eq!(shown, expected);
}

#[tokio::test(start_paused = true)]
async fn a_short_outage_is_ridden_out_and_a_long_one_reported() {
    let (hub, link) = World::memory().process();
    link.set(Mode::Down);
    let (id, ()) = tokio::join!(delegate(&hub, "Go."), async {
        sleep(Duration::from_secs(20)).await;
        link.set(Mode::Up);
    });
    assert_eq!(hub.task(&id).await.unwrap().status(), TaskStatus::Assigned);

    link.set(Mode::Down);
    let started = Instant::now();
    assert!(matches!(hub.cancel(&id).await, Err(TaskError::Backend(_))));
    assert_eq!(started.elapsed().as_secs(), 30);
}
