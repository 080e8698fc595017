//! Payloads that are too large for one message.
//!
//! The parts are stored first, and then a message that points to them, so a reader sees all or
//! nothing.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use async_nats::HeaderMap;
use bytes::{Bytes, BytesMut};
use folkmoot_core::BackendError;
use folkmoot_core::clock::since_epoch;
use futures::{StreamExt, TryStreamExt, stream};

use crate::layout::Space;
use crate::link::Tries;
use crate::log::{Entry, Read};
use crate::unique_id;

const HEADER: &str = "Folkmoot-Parts";
/// Small enough to leave room for others on a slow link.
const PART_BYTES: usize = 256 << 10;
const ROOM_FOR_HEADERS: usize = 512;
const PARTS_IN_FLIGHT: usize = 4;
/// Far beyond any write in progress, and any difference between two clocks.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// Which parts make up a payload.
pub(crate) struct Pointer {
    /// The time of writing in Unix seconds, a `-`, and something unique.
    pub id: String,
    count: usize,
}

impl Pointer {
    pub(crate) fn of(entry: &Entry) -> Option<Self> {
        let (id, count) = entry.header(HEADER)?.split_once(' ')?;
        crate::layout::is_plain(id).then_some(())?;
        Some(Self { id: id.to_owned(), count: count.parse().ok()? })
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.id, self.count)
    }
}

/// What is left to publish of a payload.
#[derive(Default)]
pub(crate) struct Packed {
    pub headers: HeaderMap,
    pub payload: Bytes,
    pub pointer: Option<Pointer>,
}

/// The parts of all large payloads, each under the key of its owner.
#[derive(Clone)]
pub(crate) struct Parts(pub Space);

impl Parts {
    /// Stores `payload` in parts, if it is too large to stay whole.
    pub(crate) async fn pack(&self, owner: &str, payload: Bytes) -> Result<Packed, BackendError> {
        let log = &self.0.log;
        let room = log.link.client.max_payload().saturating_sub(ROOM_FOR_HEADERS);
        let size = room.clamp(ROOM_FOR_HEADERS, PART_BYTES);
        if payload.len() <= size {
            return Ok(Packed { payload, ..Packed::default() });
        }
        let id = format!("{}-{}", since_epoch().as_secs(), unique_id());
        let pointer = Pointer { id, count: payload.len().div_ceil(size) };
        let stored = stream::iter(0..pointer.count)
            .map(|index| {
                let subject = self.subject(owner, &pointer.id, index).into();
                let part = payload.slice(index * size..payload.len().min((index + 1) * size));
                async move {
                    let answer = log.publish(&subject, None, &part, &mut Tries::new()).await?;
                    Ok(log.link.accepted(answer).map(drop))
                }
            })
            .buffer_unordered(PARTS_IN_FLIGHT)
            .try_collect::<Vec<_>>()
            .await?;
        // A server that refuses, as a full one does, can be told to drop the rest.
        if let Err(refusal) = stored.into_iter().collect::<Result<(), _>>() {
            self.discard(owner, &pointer.id).await;
            return Err(refusal);
        }
        let mut headers = HeaderMap::new();
        headers.insert(HEADER, pointer.to_string());
        Ok(Packed { headers, payload: Bytes::new(), pointer: Some(pointer) })
    }

    /// The whole payload of `entry`; `None` if a part of it is gone.
    pub(crate) async fn unpack(
        &self,
        owner: &str,
        entry: &Entry,
    ) -> Result<Option<Bytes>, BackendError> {
        let Some(pointer) = Pointer::of(entry) else { return Ok(Some(entry.payload.clone())) };
        let mut parts = stream::iter(0..pointer.count)
            .map(|index| self.part(self.subject(owner, &pointer.id, index)))
            .buffered(PARTS_IN_FLIGHT);
        let mut whole = BytesMut::new();
        while let Some(part) = parts.try_next().await? {
            let Some(part) = part else { return Ok(None) };
            whole.extend_from_slice(&part.payload);
        }
        Ok(Some(whole.freeze()))
    }

    /// Removes one payload's parts. A failure leaves them to be found as [`old`](Self::old).
    pub(crate) async fn discard(&self, owner: &str, id: &str) {
        if let Err(error) = self.remove_all(&format!("{owner}.{id}")).await {
            tracing::debug!(%error, "the parts of a large value stay for now");
        }
    }

    pub(crate) async fn remove_all(&self, owner: &str) -> Result<(), BackendError> {
        self.0.log.purge(&self.0.subject(&format!("{owner}.>"))).await
    }

    /// The owner and id of each payload under `prefix` that nobody can still be writing.
    pub(crate) async fn old(
        &self,
        prefix: &str,
    ) -> Result<BTreeSet<(String, String)>, BackendError> {
        let subjects = self.0.log.subjects(&self.0.subject(&format!("{prefix}.>"))).await?;
        let limit = since_epoch().saturating_sub(ABANDONED_AFTER).as_secs();
        let if_old = |subject: &String| {
            let (payload, _index) = self.0.key(subject).rsplit_once('.')?;
            let (owner, id) = payload.rsplit_once('.')?;
            let written: u64 = id.split_once('-')?.0.parse().ok()?;
            (written < limit).then(|| (owner.to_owned(), id.to_owned()))
        };
        Ok(subjects.iter().filter_map(if_old).collect())
    }

    /// A part never changes, so only its absence needs a fresh read.
    async fn part(&self, subject: String) -> Result<Option<Entry>, BackendError> {
        match self.0.log.last(&subject, Read::Hint).await? {
            None => self.0.log.last(&subject, Read::Fresh).await,
            found => Ok(found),
        }
    }

    fn subject(&self, owner: &str, id: &str, index: usize) -> String {
        self.0.subject(&format!("{owner}.{id}.{index}"))
    }
}
