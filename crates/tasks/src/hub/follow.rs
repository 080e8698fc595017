//! Waiting on one task.

use std::sync::Arc;

use folkmoot_core::approval::{Question, Response};

use super::Hub;
use super::tasks::no_such_task;
use crate::error::Result;
use crate::feeds::Listener;
use crate::folders::TASKS;
use crate::heartbeat::new_id;
use crate::limits::{MAX_RESULT_BYTES, check_size};
use crate::task::{Order, Step, Task, TaskStatus};

pub(crate) struct Follower<'a> {
    hub: &'a Hub,
    order: Arc<Order>,
    listener: Listener,
}

impl<'a> Follower<'a> {
    pub(crate) fn new(hub: &'a Hub, order: Arc<Order>) -> Self {
        Self { hub, listener: hub.listen(TASKS, Some(&order.id)), order }
    }

    /// Waits until the task has ended or is `wanted`.
    pub(crate) async fn until(&self, wanted: impl Fn(&Task) -> bool) -> Result<Task> {
        let id = &self.order.id;
        loop {
            let state = self.hub.state(id).await?;
            if state.is_none() && self.hub.order(id).await?.is_none() {
                return Err(no_such_task(id));
            }
            let task = Task::new(Arc::clone(&self.order), state);
            if task.status().is_ended() || wanted(&task) {
                return Ok(task);
            }
            self.listener.changed().await;
        }
    }

    /// Waits for the next open question, or else gives the ended task.
    pub(crate) async fn next(&self) -> Result<(Task, Option<Question>)> {
        let task = self.until(|task| open_question(task).is_some()).await?;
        let question = open_question(&task).cloned();
        Ok((task, question))
    }

    /// Waits until somebody else has answered the question that `asking` has open, or the task
    /// has ended.
    pub(crate) async fn question_closed(&self, asking: &Task) -> Result<()> {
        self.until(|task| task.history().len() != asking.history().len()).await.map(drop)
    }

    /// Responds to `question`, unless it is no longer open.
    pub(crate) async fn respond(&self, question: &Question, response: Response) -> Result<()> {
        check_size("the response", &response, MAX_RESULT_BYTES)?;
        let step = Step::Answer { response, to: Some(question.id.clone()) };
        self.hub.step(&self.order, &new_id(), &step).await.map(drop)
    }
}

fn open_question(task: &Task) -> Option<&Question> {
    task.question().filter(|_| task.status() == TaskStatus::InputRequired)
}
