//! Removing what is no longer needed.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use super::{Check, Hub, WorkerRow};
use crate::error::Result;
use crate::folders::{self, AGENTS, BUDGETS, ORDERS, TASKS, WORKERS};
use crate::heartbeat::age;
use crate::rows::{read_each, unless_unreadable};
use crate::task::{Order, Task, TaskStatus};

/// After this long, a delegation or a health check that was left half done is not coming back.
const ABANDONED: Duration = Duration::from_hours(1);

/// What pruning needs of a task, without the briefing and the output.
struct TaskOutline {
    id: String,
    queue: String,
    ticket: String,
    journal: String,
    budget: String,
    is_due: bool,
}

impl Hub {
    /// Removes the tasks that ended at least `older_than` ago, with their journals, and the
    /// workers that have been silent for as long. Returns the number of tasks removed.
    ///
    /// Tasks that share a journal go together, when the last of them is due.
    pub async fn prune(&self, older_than: Duration) -> Result<usize> {
        let remains_of = |id: String| async move {
            Ok(self.find(&id).await?.map(|task| TaskOutline::of(&task, older_than)))
        };
        let mut by_journal: BTreeMap<String, Vec<TaskOutline>> = BTreeMap::new();
        for task in read_each(self.rows.names(ORDERS).await?, remains_of).await? {
            by_journal.entry(task.journal.clone()).or_default().push(task);
        }
        by_journal.retain(|_, tasks| tasks.iter().all(|task| task.is_due));

        let mut removed = 0;
        for (journal, tasks) in by_journal {
            self.rows.clear(&journal).await?;
            for task in tasks {
                // The order goes last, since it is how the next prune finds what this one left.
                self.rows.remove(&task.queue, &task.ticket).await?;
                self.rows.remove(BUDGETS, &task.budget).await?;
                self.rows.remove(TASKS, &task.id).await?;
                self.rows.remove(ORDERS, &task.id).await?;
                removed += 1;
            }
        }
        self.prune_orphans().await?;
        self.prune_allowances().await?;
        self.prune_workers(older_than).await?;
        Ok(removed)
    }

    /// Removes what is left of tasks whose order was damaged and set aside. An order is written
    /// before the rest, so listing it after the rest mistakes no new task for one of those.
    async fn prune_orphans(&self) -> Result<()> {
        let states = self.rows.names(TASKS).await?;
        let mut tickets = Vec::new();
        for queue in self.rows.names(AGENTS).await?.iter().map(|agent| folders::queue(agent)) {
            tickets.push((self.rows.names(&queue).await?, queue));
        }
        let orders: HashSet<String> = self.rows.names(ORDERS).await?.into_iter().collect();
        for (tickets, queue) in tickets {
            let is_orphan =
                |ticket: &&String| Order::id_on(ticket).is_none_or(|id| !orders.contains(id));
            for ticket in tickets.iter().filter(is_orphan) {
                self.rows.remove(&queue, ticket).await?;
            }
        }
        for id in states.iter().filter(|id| !orders.contains(*id)) {
            self.rows.remove(TASKS, id).await?;
        }
        Ok(())
    }

    async fn prune_workers(&self, older_than: Duration) -> Result<()> {
        for (id, WorkerRow { beat, .. }) in self.worker_rows().await? {
            if beat.time_left_by_clock().is_zero() && age(beat.unix_ms) >= older_than {
                self.rows.remove(WORKERS, &id).await?;
            }
        }
        for agent in self.rows.names(AGENTS).await? {
            let folder = folders::checks(&agent);
            for name in self.rows.names(&folder).await? {
                let check = unless_unreadable(self.rows.get::<Check>(&folder, &name).await)?;
                if check.is_some_and(|check| age(check.unix_ms) >= ABANDONED) {
                    self.rows.remove(&folder, &name).await?;
                }
            }
        }
        Ok(())
    }
}

impl TaskOutline {
    fn of(task: &Task, older_than: Duration) -> Self {
        let age = age(task.updated_unix_ms());
        let is_abandoned = task.status() == TaskStatus::Created && age >= ABANDONED;
        Self {
            id: task.id().to_owned(),
            queue: folders::queue(task.assignee()),
            ticket: task.order.ticket(),
            journal: folders::journal(task.order.journal_key()),
            budget: task.own_budget_name(),
            is_due: age >= older_than && (task.status().is_ended() || is_abandoned),
        }
    }
}
