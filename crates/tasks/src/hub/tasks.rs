//! Delegating, reading, answering and cancelling tasks.

use std::cmp::Reverse;
use std::sync::Arc;

use folkmoot_core::approval::Response;
use folkmoot_core::clock::unix_ms;
use folkmoot_core::text::excerpt;

use super::{Follower, Hub};
use crate::error::{Result, TaskError};
use crate::folders::{self, ORDERS, TASKS};
use crate::heartbeat::new_id;
use crate::limits::{MAX_RESULT_BYTES, check_name, check_size};
use crate::rows::read_each;
use crate::task::{NewTask, Order, Refusal, State, Step, Task, TaskStatus};

impl Hub {
    /// Stores a task and puts it in its assignee's queue, where it stays `assigned` until a worker
    /// takes it. If a task has that id already, that task is returned.
    ///
    /// A call that fails or is cancelled may leave the task `created`. No worker takes it then,
    /// until the same id is delegated again.
    pub async fn delegate(&self, task: NewTask) -> Result<Task> {
        let mut order = task.into_order()?;
        self.redact(&mut order.description);
        self.redact(&mut order.briefing.system);
        let order = if self.rows.create(ORDERS, &order.id, &order).await? {
            Arc::new(order)
        } else {
            let task = self.find(&order.id).await?.ok_or_else(|| no_such_task(&order.id))?;
            if task.status() != TaskStatus::Created {
                return Ok(task);
            }
            task.order
        };
        self.rows.create(&folders::queue(&order.assignee), &order.ticket(), &()).await?;

        let mut state = State::new(order.created_unix_ms());
        if state.apply(&new_id(), &Step::Assign, unix_ms()).is_ok()
            && self.rows.create(TASKS, &order.id, &state).await?
        {
            return Ok(Task::new(order, Some(state)));
        }
        // An earlier try, another delegation or a cancellation came first.
        self.read(order).await
    }

    /// The task with this id, or else the only one whose id starts so.
    pub async fn task(&self, id: &str) -> Result<Task> {
        self.read(self.resolve(id).await?).await
    }

    /// All tasks, the latest first.
    pub async fn tasks(&self) -> Result<Vec<Task>> {
        let ids = self.rows.names(ORDERS).await?;
        let mut tasks = read_each(ids, |id| async move { self.find(&id).await }).await?;
        tasks.sort_by_key(|task| Reverse(task.order.created_unix_us));
        Ok(tasks)
    }

    /// Waits until the task has ended or is `input-required`.
    pub async fn wait(&self, id: &str) -> Result<Task> {
        let follower = Follower::new(self, self.resolve(id).await?);
        follower.until(|task| task.status() == TaskStatus::InputRequired).await
    }

    /// Responds to the question of a task that is `input-required`, which resumes the work.
    pub async fn answer(&self, id: &str, mut response: Response) -> Result<Task> {
        if let Response::Text(text) | Response::Deny(text) = &mut response {
            self.redact(text);
        }
        check_size("the response", &response, MAX_RESULT_BYTES)?;
        let task = self.task(id).await?;
        // A response is for the question that was open when it was given, and for no later one.
        let to = task.question().map(|question| question.id.clone());
        let answered = self.step(&task.order, &new_id(), &Step::Answer { response, to }).await?;
        answered.map_err(|refusal| refused(&task.order, refusal, "has no open question to answer"))
    }

    /// Cancels a task that has not ended. Its worker stops, and its result is rejected.
    pub async fn cancel(&self, id: &str) -> Result<Task> {
        let order = self.resolve(id).await?;
        let cancelled = self.step(&order, &new_id(), &Step::Cancel).await?;
        cancelled.map_err(|refusal| refused(&order, refusal, "can no longer be cancelled"))
    }

    pub(crate) async fn order(&self, id: &str) -> Result<Option<Arc<Order>>> {
        self.rows.get(ORDERS, id).await
    }

    pub(crate) async fn state(&self, id: &str) -> Result<Option<State>> {
        self.rows.get(TASKS, id).await
    }

    pub(crate) async fn find(&self, id: &str) -> Result<Option<Task>> {
        match self.order(id).await? {
            Some(order) => Ok(Some(self.read(order).await?)),
            None => Ok(None),
        }
    }

    async fn read(&self, order: Arc<Order>) -> Result<Task> {
        let state = self.state(&order.id).await?;
        Ok(Task::new(order, state))
    }

    pub(crate) async fn resolve(&self, typed: &str) -> Result<Arc<Order>> {
        check_name("the task's id", typed)?;
        if let Some(order) = self.order(typed).await? {
            return Ok(order);
        }
        let mut ids = self.rows.names(ORDERS).await?;
        ids.retain(|id| id.starts_with(typed));
        match ids.as_slice() {
            [] => Err(no_such_task(typed)),
            [id] => self.order(id).await?.ok_or_else(|| no_such_task(typed)),
            [first, second, ..] => Err(TaskError::Refused(format!(
                "{} tasks start with `{typed}`, such as `{first}` and `{second}`; give more of the id",
                ids.len()
            ))),
        }
    }

    /// Takes one step of the state machine on the stored task.
    pub(crate) async fn step(
        &self,
        order: &Arc<Order>,
        actor: &str,
        step: &Step,
    ) -> Result<std::result::Result<Task, Refusal>> {
        let change = |row: &mut Option<State>| {
            let mut state = row.clone().unwrap_or_else(|| State::new(order.created_unix_ms()));
            Ok(state.apply(actor, step, unix_ms()).map(|()| row.insert(state).clone()))
        };
        let stepped = self.rows.update(TASKS, &order.id, change).await?;
        if stepped.as_ref().is_ok_and(|state| state.status().is_ended()) {
            // The step stands even if this fails: the next worker to see the ticket removes it.
            let _ = self.rows.remove(&folders::queue(&order.assignee), &order.ticket()).await;
        }
        Ok(stepped.map(|state| Task::new(Arc::clone(order), Some(state))))
    }
}

pub(super) fn no_such_task(id: &str) -> TaskError {
    let id = excerpt(id, 80);
    TaskError::Refused(format!("there is no task `{id}`; `folkmoot task list` shows them all"))
}

fn refused(order: &Order, refusal: Refusal, so: &str) -> TaskError {
    match refusal {
        Refusal::Illegal(TaskStatus::InputRequired) => TaskError::Refused(format!(
            "the task `{}` has gone on to another question; look at it and answer again",
            order.id
        )),
        Refusal::Illegal(status) => {
            TaskError::Refused(format!("the task `{}` is {status}, so it {so}", order.id))
        }
        Refusal::NotHolder => TaskError::LeaseLost,
    }
}
