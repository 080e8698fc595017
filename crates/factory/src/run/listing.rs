//! A local agent's attempt as a task on the hub, where it can be seen and cancelled.

use std::pin::pin;

use folkmoot_core::{Error, Result};
use folkmoot_runtime::{Answer, Sending};
use folkmoot_tasks::{Hub, NewTask, TaskError, TaskStatus, Work};
use serde_json::json;
use tokio::sync::oneshot;

use super::FactoryRun;
use crate::PlanTask;
use crate::workspace::OperationKey;

const SENDER: &str = "factory";

impl FactoryRun<'_> {
    /// Takes `turn` while its task is held.
    ///
    /// The holding is one effect that lasts as long as the turn. So a resume in mid-turn claims the
    /// task again, and a replay never comes near the hub.
    pub(super) async fn listed(
        &self,
        task: &PlanTask,
        at: OperationKey,
        turn: Sending<Answer>,
    ) -> Result<Answer> {
        let run = self.workspace.run();
        // No worker has a profile of this name, so none takes the task.
        let assignee = format!("{}@{run}", task.agent);
        let description = format!("{}, attempt {}: {}", task.id, at.attempt, task.description);
        let listing = NewTask::new(SENDER, assignee, description);
        let id = format!("{run}-{}-{}", at.worktree_id.0, at.attempt);

        let mut turn = pin!(turn);
        let (answer, tell, held) = loop {
            let (tell, ending) = oneshot::channel();
            let hold = Box::pin(hold(&self.factory.hub, listing.clone(), &id, ending));
            let mut held = Box::pin(self.pool.effect("factory.attempt", json!({"at": at}), hold));
            tokio::select! {
                biased;
                // The recorded holding has ended, and the turn that a resume goes on with needs another.
                held = &mut held => held?,
                answer = &mut turn => break (answer, tell, held),
            }
        };
        let work = match &answer {
            Ok(answer) if answer.cut_by().is_some() => Work::released(),
            Ok(answer) => Work::completed(answer.text()).spend(answer.spend()),
            Err(error) if error.is_agents_own() => Work::failed(error.clone()),
            // A resume goes on with this same attempt.
            Err(_) => Work::released(),
        };
        let _ = tell.send(work.run_id(run));
        let held = held.await;
        answer.and_then(|answer| held.map(|()| answer))
    }
}

/// Holds the task until it is told how the work ended, or the task is cancelled.
async fn hold(
    hub: &Hub,
    listing: NewTask,
    first_id: &str,
    mut ending: oneshot::Receiver<Work>,
) -> Result<()> {
    // A resume is meant to get past a failure or a cancellation, and lists the attempt anew.
    let (mut task, mut tries) = (hub.delegate(listing.clone().id(first_id)).await?, 1);
    while matches!(task.status(), TaskStatus::Cancelled | TaskStatus::Failed) {
        tries += 1;
        task = hub.delegate(listing.clone().id(format!("{first_id}.{tries}"))).await?;
    }
    // A lease that ran out, as while the machine slept, is taken again.
    while let Some(lease) = hub.claim(task.id()).await? {
        tokio::select! {
            biased;
            work = &mut ending => {
                return match lease.finish(work.unwrap_or_else(|_| Work::released())).await {
                    Ok(_) | Err(TaskError::LeaseLost) => Ok(()),
                    Err(error) => Err(error.into()),
                };
            }
            () = lease.stopped() => {}
        }
    }
    if hub.task(task.id()).await?.status() == TaskStatus::Cancelled {
        return Err(Error::Cancelled);
    }
    // It was completed before a resume took that back.
    let _ = ending.await;
    Ok(())
}
