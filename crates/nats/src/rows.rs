//! Rows with revisions, in a key-value bucket.
//!
//! Every write names the message that it replaces, so sending it again cannot apply it twice. A
//! removed row leaves its marker for good: without one, a late copy of the write that made the row
//! would make it again, and a server that is killed may bring back the value that the marker hid.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_nats::header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE;
use async_nats::jetstream::ErrorCode;
use bytes::Bytes;
use folkmoot_core::BackendError;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::layout::{self, Space};
use crate::link::Tries;
use crate::log::{Entry, Read};
use crate::parts::{Packed, Parts, Pointer};
use crate::scan::{Detail, scan};
use crate::unique_id;

/// The position of the message that a write replaced, a space, and the write's own id.
const WRITE: &str = "Folkmoot-Write";
/// The mark of a removed key, as every client of NATS buckets knows it.
const OPERATION: &str = "KV-Operation";
const LISTINGS_KEPT: usize = 256;
const SWEEP_EVERY: Duration = Duration::from_secs(60 * 60);

/// A message's position in the bucket. Its lowest bit says whether the value is in parts, so that
/// replacing a small value needs no read.
fn revision(seq: u64, is_in_parts: bool) -> u64 {
    seq << 1 | u64::from(is_in_parts)
}

fn revision_of(entry: &Entry) -> u64 {
    revision(entry.seq, Pointer::of(entry).is_some())
}

fn is_live(entry: &Entry) -> bool {
    entry.header(OPERATION).is_none()
}

/// Values by key, where a key is `KIND.FOLDER.NAME` in [tokens](layout::token).
pub(crate) struct Rows {
    space: Space,
    parts: Parts,
    listings: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Listing>>>>,
    swept: Mutex<Option<Instant>>,
}

/// A folder's names as of a position in the bucket. Listing it again reads only what came since.
#[derive(Default)]
struct Listing {
    names: BTreeSet<String>,
    at: u64,
}

impl Rows {
    pub(crate) fn new(space: Space, parts: Parts) -> Self {
        Self { space, parts, listings: Mutex::default(), swept: Mutex::default() }
    }

    /// The value and its revision.
    pub(crate) async fn get(&self, key: &str) -> Result<Option<(Bytes, u64)>, BackendError> {
        let mut incomplete = None;
        loop {
            let Some(entry) = self.latest(key).await?.filter(is_live) else { return Ok(None) };
            if let Some(value) = self.parts.unpack(key, &entry).await? {
                return Ok(Some((value, revision_of(&entry))));
            }
            // Parts go when their value is replaced, and otherwise by someone's hand.
            if incomplete.replace(entry.seq) == Some(entry.seq) {
                let problem = format!("has lost a part of the value at {}", entry.subject);
                return Err(self.space.log.link.error(problem));
            }
        }
    }

    /// Writes `value`, or removes the row if there is none. Gives `None` on a conflict.
    pub(crate) async fn write(
        &self,
        key: &str,
        expected: Option<u64>,
        value: Option<Bytes>,
    ) -> Result<Option<u64>, BackendError> {
        let (base, replaced) = match expected {
            Some(0) => return Ok(None),
            Some(expected) if expected & 1 == 0 => (expected >> 1, None),
            Some(expected) => match self.latest(key).await? {
                Some(entry) if revision_of(&entry) == expected => (entry.seq, Pointer::of(&entry)),
                _ => return Ok(None),
            },
            // A new row replaces the marker of an old one. Found only after a lost answer, that
            // marker could as well be the end of the row that we made.
            None => match self.latest(key).await? {
                Some(entry) if is_live(&entry) => return Ok(None),
                marker => (marker.map_or(0, |entry| entry.seq), None),
            },
        };
        let mut packed = match value {
            Some(value) => self.parts.pack(key, value).await?,
            None => {
                let mut marker = Packed::default();
                marker.headers.insert(OPERATION, "DEL");
                marker
            }
        };
        let seq = self.swap(key, base, expected.is_none(), &mut packed).await?;
        if let Some(unused) = if seq.is_some() { &replaced } else { &packed.pointer } {
            self.parts.discard(key, &unused.id).await;
        }
        if packed.pointer.is_some()
            && let Err(error) = self.sweep().await
        {
            tracing::debug!(%error, "abandoned parts stay for now");
        }
        Ok(seq.map(|seq| revision(seq, packed.pointer.is_some())))
    }

    /// The sorted names of the rows whose keys are `folder` and one more token.
    pub(crate) async fn names(&self, folder: &str) -> Result<Vec<String>, BackendError> {
        let listing = {
            let mut listings = self.listings.lock();
            if listings.len() >= LISTINGS_KEPT {
                listings.clear();
            }
            Arc::clone(listings.entry(folder.to_owned()).or_default())
        };
        let (log, asked) = (&self.space.log, Tries::new());
        let mut listing = listing.lock().await;
        log.link.check_time(&asked, "no answer")?;
        let reached = log.reached();
        // No end is fixed beforehand, since a row that is written meanwhile would move past it.
        let filter = self.space.subject(&format!("{folder}.*"));
        for entry in scan(log, &filter, listing.at + 1..=u64::MAX, Detail::Headers).await? {
            listing.at = entry.seq;
            match entry.subject.rsplit('.').next().and_then(layout::text) {
                Some(name) if is_live(&entry) => listing.names.insert(name),
                Some(name) => listing.names.remove(&name),
                None => continue,
            };
        }
        listing.at = listing.at.max(reached);
        Ok(listing.names.iter().cloned().collect())
    }

    async fn latest(&self, key: &str) -> Result<Option<Entry>, BackendError> {
        self.space.log.last(&self.space.subject(key), Read::Fresh).await
    }

    /// Stores `packed` in place of the message at `base`, or, if it `is_new`, of any later marker.
    async fn swap(
        &self,
        key: &str,
        mut base: u64,
        is_new: bool,
        packed: &mut Packed,
    ) -> Result<Option<u64>, BackendError> {
        let log = &self.space.log;
        let subject = self.space.subject(key).into();
        let id = unique_id();
        let mut tries = Tries::new();
        loop {
            let write = format!("{base} {id}");
            packed.headers.insert(NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, base.to_string());
            packed.headers.insert(WRITE, write.as_str());
            let answer =
                log.publish(&subject, Some(&packed.headers), &packed.payload, &mut tries).await?;
            if !answer.is(ErrorCode::STREAM_WRONG_LAST_SEQUENCE) {
                return Ok(Some(log.link.accepted(answer)?.seq));
            }
            if !is_new && !tries.in_doubt && log.is_vouched_for() {
                return Ok(None);
            }

            let latest = self.latest(key).await?;
            let seq = latest.as_ref().map_or(0, |entry| entry.seq);
            let winner = latest.as_ref().and_then(|entry| entry.header(WRITE));
            if winner == Some(&write) {
                return Ok(Some(seq));
            }
            if seq == base {
                log.link.pause(&mut tries, "the leader has not caught up").await?;
                continue;
            }
            let took_our_place = winner.is_some_and(|other| other.starts_with(&format!("{base} ")));
            if tries.in_doubt && !took_our_place && seq > base {
                return Err(log.link.error(
                    "lost the answer to a write, and others have written the row since, so it \
                     may or may not have been applied; read the row again",
                ));
            }
            if !is_new || latest.as_ref().is_some_and(is_live) {
                return Ok(None);
            }
            // The row was removed, so its marker is what a new one replaces.
            (base, tries.in_doubt) = (seq, false);
        }
    }

    /// Now and then, removes the parts that writers left behind when they died.
    async fn sweep(&self) -> Result<(), BackendError> {
        {
            let mut swept = self.swept.lock();
            if swept.is_some_and(|at| at.elapsed() < SWEEP_EVERY) {
                return Ok(());
            }
            *swept = Some(Instant::now());
        }
        for (key, id) in self.parts.old("row").await? {
            let in_use = self.latest(&key).await?.as_ref().and_then(Pointer::of);
            if in_use.is_none_or(|pointer| pointer.id != id) {
                self.parts.discard(&key, &id).await;
            }
        }
        Ok(())
    }
}
