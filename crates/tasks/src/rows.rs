//! Typed, versioned rows over a back end that may be away for a while.

use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::BackendError;
use folkmoot_core::backend::Backend;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio::time::{Instant, sleep};

use crate::error::{Result, TaskError};
use crate::heartbeat::random;

/// The format of every row. A reader refuses any other.
const VERSION: u64 = 1;

/// How many rows a listing reads at once.
const READS_AT_ONCE: usize = 16;

#[derive(Clone)]
pub(crate) struct Rows {
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) patience: Duration,
}

impl Rows {
    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        folder: &str,
        name: &str,
    ) -> Result<Option<T>> {
        let row = self.with_retries(|| self.backend.get(folder, name)).await?;
        row.map(|row| decode(folder, name, row.value)).transpose()
    }

    pub(crate) async fn exists(&self, folder: &str, name: &str) -> Result<bool> {
        Ok(self.with_retries(|| self.backend.get(folder, name)).await?.is_some())
    }

    pub(crate) async fn names(&self, folder: &str) -> Result<Vec<String>> {
        self.with_retries(|| self.backend.names(folder)).await
    }

    /// Makes a row. `false` means that one was there, perhaps from an earlier try of this call.
    pub(crate) async fn create(
        &self,
        folder: &str,
        name: &str,
        data: &(impl Serialize + Sync),
    ) -> Result<bool> {
        let value = encode(data)?;
        Ok(self.with_retries(|| self.backend.put(folder, name, None, &value)).await?.is_some())
    }

    /// Changes a row by compare-and-swap, and writes nothing if `change` leaves it as it is.
    ///
    /// A write that failed may have been applied, so `change` may be shown its own work and must
    /// not do it twice.
    pub(crate) async fn update<T, R>(
        &self,
        folder: &str,
        name: &str,
        mut change: impl FnMut(&mut Option<T>) -> Result<R>,
    ) -> Result<R>
    where
        T: Serialize + DeserializeOwned + Clone + PartialEq,
    {
        let mut retries = Retries::new(self.patience);
        loop {
            let row = match self.backend.get(folder, name).await {
                Ok(row) => row,
                Err(error) => {
                    retries.after_failure(error).await?;
                    continue;
                }
            };
            let revision = row.as_ref().map(|row| row.revision);
            let stored = row.map(|row| row.value);
            let before: Option<T> =
                stored.clone().map(|it| decode(folder, name, it)).transpose()?;
            let mut after = before.clone();
            let result = change(&mut after)?;
            let mut value = match &after {
                Some(data) if after != before => encode(data)?,
                _ => return Ok(result),
            };
            if let Some((stored, before)) = stored.zip(before) {
                keep_unknown_fields(&stored, &encode(&before)?, &mut value);
            }
            match self.backend.put(folder, name, revision, &value).await {
                Ok(Some(_)) => return Ok(result),
                Ok(None) => retries.after_conflict().await,
                Err(error) => retries.after_failure(error).await?,
            }
        }
    }

    /// Removes a row, whatever it holds.
    pub(crate) async fn remove(&self, folder: &str, name: &str) -> Result<()> {
        self.with_retries(|| async {
            while let Some(row) = self.backend.get(folder, name).await? {
                if self.backend.remove(folder, name, row.revision).await? {
                    break;
                }
            }
            Ok(())
        })
        .await
    }

    /// Removes a folder's rows, the last name first.
    pub(crate) async fn clear(&self, folder: &str) -> Result<()> {
        for name in self.names(folder).await?.iter().rev() {
            self.remove(folder, name).await?;
        }
        Ok(())
    }

    pub(crate) async fn with_retries<T, F>(&self, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = std::result::Result<T, BackendError>>,
    {
        let mut retries = Retries::new(self.patience);
        loop {
            match attempt().await {
                Ok(done) => return Ok(done),
                Err(error) => retries.after_failure(error).await?,
            }
        }
    }
}

/// Reads a row for each name, some at once and in order. One that cannot be understood is
/// reported and left out, so that it hides no other.
pub(crate) async fn read_each<T, F>(
    names: Vec<String>,
    read: impl Fn(String) -> F,
) -> Result<Vec<T>>
where
    F: Future<Output = Result<Option<T>>>,
{
    let mut found = Vec::with_capacity(names.len());
    for names in names.chunks(READS_AT_ONCE) {
        let reads: Vec<F> = names.iter().cloned().map(&read).collect();
        for row in futures::future::join_all(reads).await {
            found.extend(unless_unreadable(row)?);
        }
    }
    Ok(found)
}

pub(crate) fn unless_unreadable<T>(row: Result<Option<T>>) -> Result<Option<T>> {
    match row {
        Err(TaskError::Unreadable(problem)) => {
            tracing::warn!("{problem}");
            Ok(None)
        }
        other => other,
    }
}

struct Retries {
    patience: Duration,
    started: Instant,
    pause: Duration,
    conflicts: u32,
}

impl Retries {
    fn new(patience: Duration) -> Self {
        Self { patience, started: Instant::now(), pause: Duration::from_millis(10), conflicts: 0 }
    }

    async fn after_failure(&mut self, error: BackendError) -> Result<()> {
        if self.started.elapsed() >= self.patience {
            return Err(error.into());
        }
        tracing::debug!(%error, "the back end failed; trying again");
        sleep(self.pause).await;
        self.pause = (self.pause * 2).min(Duration::from_millis(500));
        Ok(())
    }

    /// Writers that keep meeting step apart by a random few milliseconds.
    async fn after_conflict(&mut self) {
        self.conflicts += 1;
        if self.conflicts > 2 {
            sleep(Duration::from_millis(random() % (1 << self.conflicts.min(5)))).await;
        }
    }
}

fn encode(data: &impl Serialize) -> Result<Value> {
    let data = serde_json::to_value(data)
        .map_err(|error| TaskError::Refused(format!("this cannot be stored as JSON: {error}")))?;
    let fields = [("version".to_owned(), VERSION.into()), ("data".to_owned(), data)];
    Ok(Value::Object(Map::from_iter(fields)))
}

/// Copies into `new` the fields of `stored` that a later release wrote, which are those that were
/// lost when it was read as `known`.
fn keep_unknown_fields(stored: &Value, known: &Value, new: &mut Value) {
    match (stored, known, new) {
        (Value::Object(stored), Value::Object(known), Value::Object(new)) => {
            for (name, field) in stored {
                match (known.get(name), new.get_mut(name)) {
                    (Some(known), Some(new)) => keep_unknown_fields(field, known, new),
                    (None, None) => drop(new.insert(name.clone(), field.clone())),
                    _ => {}
                }
            }
        }
        // An item is known again by being unchanged, since a list may have lost others.
        (Value::Array(stored), Value::Array(known), Value::Array(new)) => {
            for (stored, known) in
                stored.iter().zip(known).filter(|(stored, known)| stored != known)
            {
                new.iter_mut()
                    .find(|new| *new == known)
                    .into_iter()
                    .for_each(|new| new.clone_from(stored));
            }
        }
        _ => {}
    }
}

fn decode<T: DeserializeOwned>(folder: &str, name: &str, mut value: Value) -> Result<T> {
    let problem = match value.get("version").and_then(Value::as_u64) {
        Some(VERSION) => {
            let data = value.get_mut("data").map(Value::take).unwrap_or_default();
            match serde_json::from_value(data) {
                Ok(data) => return Ok(data),
                Err(error) => format!("cannot be read ({error}); upgrade folkmoot, or remove it"),
            }
        }
        Some(other) => {
            format!("has format {other}, and this is format {VERSION}; upgrade folkmoot")
        }
        None => "was not written by folkmoot; remove it".to_owned(),
    };
    Err(TaskError::Unreadable(format!("the row `{name}` in `{folder}` {problem}")))
}
