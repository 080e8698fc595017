//! Knowing a request again, also at another server on the same hub.

use std::time::Duration;

use folkmoot_core::clock::unix_ms;
use folkmoot_tasks::{HubLock, Table};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Service;
use crate::app::{AppError, short_digest};

const TABLE: &str = "requests";
const KEPT_FOR: Duration = Duration::from_hours(24);

/// What came of a request.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Remembered {
    /// What stands for its body.
    pub digest: String,
    /// Its run.
    pub run_id: String,
    /// Whatever its protocol needs to answer it again.
    pub reply: Value,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Row {
    unix_ms: u64,
    #[serde(flatten)]
    remembered: Remembered,
}

impl Row {
    fn is_fresh(&self) -> bool {
        u128::from(unix_ms().saturating_sub(self.unix_ms)) < KEPT_FOR.as_millis()
    }
}

/// The right to deal with the requests of one key.
#[derive(Debug)]
pub struct Claim {
    table: Table,
    name: String,
    lock: HubLock,
    /// What came of such a request in the last 24 hours.
    pub earlier: Option<Remembered>,
}

impl Claim {
    /// Notes what has come of it.
    pub async fn remember(&self, remembered: Remembered) -> Result<(), AppError> {
        put(&self.table, &self.name, remembered).await
    }

    /// Lets the next request with its key in.
    pub async fn release(self) {
        self.lock.release().await;
    }
}

impl Service {
    /// Waits until no other request with this key is being dealt with. Safe to cancel.
    pub async fn claim(&self, key: &str) -> Result<Claim, AppError> {
        let (hub, name) = (self.config().hub().await?, short_digest(key));
        let lock = hub.lock(&format!("{TABLE}/{name}")).await?;
        Ok(Claim { table: hub.table(TABLE), name, lock, earlier: self.recall(key).await? })
    }

    /// Notes something under `key` for 24 hours.
    pub async fn remember(&self, key: &str, remembered: Remembered) -> Result<(), AppError> {
        put(&self.config().hub().await?.table(TABLE), &short_digest(key), remembered).await
    }

    /// What is noted under `key`.
    pub async fn recall(&self, key: &str) -> Result<Option<Remembered>, AppError> {
        let Some(hub) = self.config().existing_hub().await? else { return Ok(None) };
        let row = hub.table(TABLE).get(&short_digest(key)).await?;
        Ok(row.filter(Row::is_fresh).map(|row| row.remembered))
    }

    pub(super) async fn forget_old_keys(&self) -> Result<(), AppError> {
        let Some(hub) = self.config().existing_hub().await? else { return Ok(()) };
        let table = hub.table(TABLE);
        for name in table.names().await? {
            if table.get::<Row>(&name).await?.is_some_and(|row| !row.is_fresh()) {
                table.remove(&name).await?;
            }
        }
        Ok(hub.prune_allowances().await?)
    }
}

async fn put(table: &Table, name: &str, remembered: Remembered) -> Result<(), AppError> {
    let new = Row { unix_ms: unix_ms(), remembered };
    Ok(table.update(name, |row| *row = Some(new.clone())).await?)
}
