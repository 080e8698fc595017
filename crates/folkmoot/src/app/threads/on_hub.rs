//! A thread in a hub that several machines share.
//!
//! Replacing its row is the one step that adds a message. The row says how many of the numbered
//! messages count, so one that a killed process left is written over.

use folkmoot_patterns::Thread;
use folkmoot_tasks::{Hub, HubLock, Table};
use serde::{Deserialize, Serialize};

use super::{ThreadMessage, ThreadSummary};
use crate::app::AppError;

const THREADS: &str = "threads";

#[derive(Debug, Clone)]
pub(super) struct HubThread {
    hub: Hub,
    name: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Stored {
    summary: ThreadSummary,
    thread: Thread,
}

#[derive(Deserialize)]
struct Header {
    summary: ThreadSummary,
}

impl HubThread {
    pub(super) fn new(hub: Hub, name: &str) -> Self {
        Self { hub, name: name.to_owned() }
    }

    pub(super) async fn summaries(hub: &Hub) -> Result<Vec<ThreadSummary>, AppError> {
        let mut summaries = Vec::new();
        for name in hub.table(THREADS).names().await? {
            let summary = Self::new(hub.clone(), &name).summary().await;
            summaries.extend(summary.inspect_err(|error| tracing::warn!("{error}")).ok().flatten());
        }
        Ok(summaries)
    }

    pub(super) async fn summary(&self) -> Result<Option<ThreadSummary>, AppError> {
        Ok(self.hub.table(THREADS).get(&self.name).await?.map(|Header { summary }| summary))
    }

    pub(super) async fn lock(&self) -> Result<HubLock, AppError> {
        Ok(self.hub.lock(&format!("thread/{}", self.name)).await?)
    }

    pub(super) async fn read(&self) -> Result<Option<Thread>, AppError> {
        Ok(self.hub.table(THREADS).get(&self.name).await?.map(|Stored { thread, .. }| thread))
    }

    pub(super) async fn messages(&self, count: u64) -> Result<Vec<ThreadMessage>, AppError> {
        let mut messages = Vec::new();
        for number in 1..=count {
            messages.extend(self.message_rows().get(&number.to_string()).await?);
        }
        Ok(messages)
    }

    /// Stores `thread`, whose latest `messages` are new, unless the stored one has moved on meanwhile.
    /// Says whether the stored one now ends with them.
    pub(super) async fn add(
        &self,
        summary: ThreadSummary,
        messages: Vec<ThreadMessage>,
        thread: Thread,
    ) -> Result<bool, AppError> {
        let earlier = summary.messages.saturating_sub(messages.len() as u64);
        let count = |summary: Option<&ThreadSummary>| summary.map_or(0, |it| it.messages);
        if count(self.summary().await?.as_ref()) == earlier {
            for (message, number) in messages.into_iter().zip(earlier + 1..) {
                self.message_rows()
                    .update(&number.to_string(), |row| *row = Some(message.clone()))
                    .await?;
            }
        }
        let new = Stored { summary, thread };
        let replace = |row: &mut Option<Stored>| {
            if count(row.as_ref().map(|it| &it.summary)) == earlier {
                *row = Some(new.clone());
            }
            row.as_ref().is_some_and(|it| it.summary.run_id == new.summary.run_id)
        };
        Ok(self.hub.table(THREADS).update(&self.name, replace).await?)
    }

    pub(super) async fn remove(&self) -> Result<(), AppError> {
        self.hub.table(THREADS).remove(&self.name).await?;
        Ok(self.message_rows().clear().await?)
    }

    fn message_rows(&self) -> Table {
        self.hub.table(&format!("thread-messages/{}", self.name))
    }
}
