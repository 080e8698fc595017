//! The [`Backend`] itself: names and JSON, put onto rows and mail.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use folkmoot_core::backend::{Backend, Changes, Row, check_name, check_size};
use folkmoot_core::{BackendError, Channel, Env, async_trait};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::channel::NatsChannel;
use crate::feed::Feed;
use crate::layout::{Layout, Space, token};
use crate::parts::Parts;
use crate::rows::Rows;
use crate::{NatsBackendBuilder, failed};

/// As deep as `serde_json` reads.
const MAX_DEPTH: usize = 127;

/// A [`Backend`] on NATS JetStream. Clones share one connection.
///
/// A write whose answer is lost is never applied twice. It returns an error only if its outcome
/// can no longer be told, because others have written the row since, or if the servers stay away.
#[derive(Clone)]
pub struct NatsBackend(Arc<Shared>);

pub(crate) struct Shared {
    pub rows: Rows,
    pub mail: Space,
    pub parts: Parts,
    feed: Arc<Feed>,
    location: String,
}

impl NatsBackend {
    /// Starts the settings for the servers at `urls`: one or more `nats://HOST:PORT` or
    /// `tls://HOST:PORT`, with commas between them. `USER:PASSWORD@` or `TOKEN@` may come before
    /// the host.
    pub fn builder(urls: impl AsRef<str>) -> NatsBackendBuilder {
        NatsBackendBuilder::new(urls.as_ref())
    }

    /// Connects to `FOLKMOOT_NATS_URL`; `None` if that is not set. Safe to cancel.
    ///
    /// The other variables are `FOLKMOOT_NATS_` and `NAMESPACE`, `REPLICAS`, `CREDS`, `NKEY`,
    /// `TOKEN`, `USER`, `PASSWORD`, `CA`, `CERT`, `KEY` or `TLS_FIRST`; see [`NatsBackendBuilder`]. One
    /// that names a file may hold the file's content instead.
    pub async fn from_env(env: &Env) -> Result<Option<Self>, BackendError> {
        match NatsBackendBuilder::from_env(env)? {
            Some(builder) => builder.connect().await.map(Some),
            None => Ok(None),
        }
    }

    pub(crate) fn new(layout: Layout, location: String) -> Self {
        let parts = Parts(layout.parts);
        Self(Arc::new(Shared {
            feed: Arc::new(Feed::new(Arc::clone(&layout.rows.log), layout.changes)),
            rows: Rows::new(layout.rows, parts.clone()),
            mail: layout.mail,
            parts,
            location,
        }))
    }
}

#[async_trait]
impl Backend for NatsBackend {
    fn location(&self) -> String {
        self.0.location.clone()
    }

    fn is_durable(&self) -> bool {
        true
    }

    async fn get(&self, folder: &str, name: &str) -> Result<Option<Row>, BackendError> {
        let key = row_key(folder, name)?;
        let Some((value, revision)) = self.0.rows.get(&key).await? else { return Ok(None) };
        Ok(Some(Row::new(decode(&key, &value)?, revision)))
    }

    async fn put(
        &self,
        folder: &str,
        name: &str,
        expected: Option<u64>,
        value: &Value,
    ) -> Result<Option<u64>, BackendError> {
        if !is_within(value, MAX_DEPTH) {
            return Err(failed(format!("a value is nested over {MAX_DEPTH} deep; flatten it")));
        }
        self.0.rows.write(&row_key(folder, name)?, expected, Some(encode(value)?)).await
    }

    async fn remove(&self, folder: &str, name: &str, expected: u64) -> Result<bool, BackendError> {
        Ok(self.0.rows.write(&row_key(folder, name)?, Some(expected), None).await?.is_some())
    }

    async fn names(&self, folder: &str) -> Result<Vec<String>, BackendError> {
        self.0.rows.names(&folder_key(folder)?).await
    }

    async fn watch(&self, folder: &str) -> Result<Changes, BackendError> {
        self.0.feed.watch(folder_key(folder)?).await
    }

    fn channel(&self, scope: &str) -> Arc<dyn Channel> {
        Arc::new(NatsChannel::new(Arc::clone(&self.0), scope))
    }

    async fn remove_channel(&self, scope: &str) -> Result<(), BackendError> {
        NatsChannel::new(Arc::clone(&self.0), scope).remove().await
    }
}

impl fmt::Debug for NatsBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("NatsBackend").field(&self.0.location).finish()
    }
}

fn folder_key(folder: &str) -> Result<String, BackendError> {
    Ok(format!("row.{}", checked_token(folder)?))
}

fn row_key(folder: &str, name: &str) -> Result<String, BackendError> {
    Ok(format!("{}.{}", folder_key(folder)?, checked_token(name)?))
}

pub(crate) fn checked_token(name: &str) -> Result<Cow<'_, str>, BackendError> {
    check_name(name).map(|()| token(name))
}

fn is_within(value: &Value, depth: usize) -> bool {
    match value {
        Value::Array(items) => depth > 0 && items.iter().all(|item| is_within(item, depth - 1)),
        Value::Object(map) => depth > 0 && map.values().all(|item| is_within(item, depth - 1)),
        _ => true,
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Result<Bytes, BackendError> {
    let mut json = Vec::with_capacity(512);
    serde_json::to_writer(&mut json, value).map_err(|error| failed(error.to_string()))?;
    check_size(json.len())?;
    Ok(json.into())
}

pub(crate) fn decode<T: DeserializeOwned>(place: &str, json: &[u8]) -> Result<T, BackendError> {
    serde_json::from_slice(json).map_err(|error| {
        failed(format!("NATS holds something at {place} that folkmoot did not write ({error})"))
    })
}
