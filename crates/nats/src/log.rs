//! One JetStream stream: appending to it, and reading what its leader has.
//!
//! Only the leader is asked, never a replica. That is not enough for a fresh read, since a server
//! answers as leader both before it has caught up with its predecessor and after it was cut off.
//! So a read counts only shortly after a write of ours went through a majority: no other leader
//! can have been elected by then. A client that has not written lately writes a barrier first.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_nats::header::NATS_MESSAGE_ID;
use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::message::StreamMessage;
use async_nats::jetstream::stream::Config;
use async_nats::{HeaderMap, Subject};
use bytes::Bytes;
use folkmoot_core::BackendError;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::link::{Answer, Link, Tries};
use crate::unique_id;

/// A read starts this soon after the write that vouches for it…
const READ_STARTS_WITHIN: Duration = Duration::from_secs(1);
/// …and ends before the 4 s that followers wait until they call an election.
const READ_ENDS_WITHIN: Duration = Duration::from_millis(3500);

/// A message as it is stored.
pub(crate) struct Entry {
    pub subject: Subject,
    pub seq: u64,
    pub headers: HeaderMap,
    pub payload: Bytes,
}

impl Entry {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.as_str())
    }
}

/// How up to date a read has to be.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Read {
    /// It sees every write that was acknowledged before it began.
    Fresh,
    /// It may lag during a failover, and never costs a write.
    Hint,
}

pub(crate) struct Log {
    pub link: Arc<Link>,
    pub name: String,
    barrier: Subject,
    is_replicated: bool,
    keeps_every_message: bool,
    /// When the latest write that went through was sent.
    vouched: Mutex<Option<Instant>>,
    vouching: tokio::sync::Mutex<()>,
    reached: AtomicU64,
}

impl Log {
    pub(crate) fn new(link: Arc<Link>, config: &Config, barrier: String) -> Self {
        Self {
            link,
            name: config.name.clone(),
            barrier: barrier.into(),
            is_replicated: config.num_replicas > 1,
            keeps_every_message: config.max_messages_per_subject <= 0,
            vouched: Mutex::default(),
            vouching: tokio::sync::Mutex::default(),
            reached: AtomicU64::new(0),
        }
    }

    /// A position that the stream is known to have reached.
    pub(crate) fn reached(&self) -> u64 {
        self.reached.load(Ordering::Relaxed)
    }

    /// Publishes until there is an answer, which may be a refusal. It may be stored twice unless
    /// the headers prevent that.
    pub(crate) async fn publish(
        &self,
        subject: &Subject,
        headers: Option<&HeaderMap>,
        payload: &Bytes,
        tries: &mut Tries,
    ) -> Result<Answer, BackendError> {
        let sent = Instant::now();
        let answer = self.link.request(subject, headers, payload, tries).await?;
        if answer.error.is_none() && !answer.duplicate {
            self.reached.fetch_max(answer.seq, Ordering::Relaxed);
            let mut vouched = self.vouched.lock();
            *vouched = vouched.max(Some(sent));
        }
        Ok(answer)
    }

    /// Stores a message once, however often it has to be sent.
    pub(crate) async fn append(
        &self,
        subject: &Subject,
        mut headers: HeaderMap,
        payload: &Bytes,
    ) -> Result<(), BackendError> {
        let mut tries = Tries::new();
        let mut has_settled = false;
        headers.insert(NATS_MESSAGE_ID, unique_id());
        loop {
            let answer = self.publish(subject, Some(&headers), payload, &mut tries).await?;
            // A leader remembers an id from the moment that it proposes the message, and for good
            // if the proposal is then lost. So "duplicate" without a position proves nothing.
            let is_only_proposed = (answer.duplicate && answer.seq == 0)
                || answer.is(ErrorCode::STREAM_DUPLICATE_MESSAGE_CONFLICT);
            if !is_only_proposed {
                return self.link.accepted(answer).map(drop);
            }
            if has_settled {
                headers.insert(NATS_MESSAGE_ID, unique_id());
            } else {
                // Once a later write is through, that proposal is either stored or dead.
                self.write_barrier(&mut tries).await?;
            }
            has_settled = !has_settled;
            self.link.pause(&mut tries, "a message is still being stored").await?;
        }
    }

    /// The latest message on `subject`.
    pub(crate) async fn last(
        &self,
        subject: &str,
        read: Read,
    ) -> Result<Option<Entry>, BackendError> {
        self.entry(&json!({ "last_by_subj": subject }), read).await
    }

    /// The first message after position `after` that `filter` matches.
    pub(crate) async fn next(
        &self,
        filter: &str,
        after: u64,
    ) -> Result<Option<Entry>, BackendError> {
        self.entry(&json!({ "seq": after + 1, "next_by_subj": filter }), Read::Fresh).await
    }

    /// The position of the latest message.
    pub(crate) async fn end(&self, read: Read) -> Result<u64, BackendError> {
        Ok(self.link.accepted(self.read("INFO", &json!({}), read).await?)?.state.last_seq)
    }

    /// The subjects that match `filter` and have a message; the first 100,000 if there are more.
    pub(crate) async fn subjects(&self, filter: &str) -> Result<Vec<String>, BackendError> {
        let answer = self.read("INFO", &json!({ "subjects_filter": filter }), Read::Hint).await?;
        Ok(self.link.accepted(answer)?.state.subjects.unwrap_or_default().into_keys().collect())
    }

    pub(crate) async fn purge(&self, filter: &str) -> Result<(), BackendError> {
        let answer = self.call("PURGE", &json!({ "filter": filter }), &mut Tries::new()).await?;
        self.link.accepted(answer).map(drop)
    }

    /// Whether the leader's word can be taken as it stands, without a barrier.
    pub(crate) fn is_vouched_for(&self) -> bool {
        self.vouched_within(READ_STARTS_WITHIN)
    }

    fn vouched_within(&self, time: Duration) -> bool {
        !self.is_replicated || self.vouched.lock().is_some_and(|at| at.elapsed() < time)
    }

    async fn entry(&self, request: &Value, read: Read) -> Result<Option<Entry>, BackendError> {
        let answer = self.read("MSG.GET", request, read).await?;
        if answer.is(ErrorCode::NO_MESSAGE_FOUND) {
            return Ok(None);
        }
        let raw = self.link.accepted(answer)?.message;
        let Some(Ok(message)) = raw.map(StreamMessage::try_from) else {
            return Err(self.link.error("gave an answer without a readable message"));
        };
        let StreamMessage { subject, sequence, headers, payload, .. } = message;
        self.reached.fetch_max(sequence, Ordering::Relaxed);
        Ok(Some(Entry { subject, seq: sequence, headers, payload }))
    }

    async fn read(&self, verb: &str, request: &Value, read: Read) -> Result<Answer, BackendError> {
        let mut tries = Tries::new();
        if read == Read::Hint {
            return self.call(verb, request, &mut tries).await;
        }
        loop {
            if !self.is_vouched_for() {
                let _alone = self.vouching.lock().await;
                if !self.is_vouched_for() {
                    self.link.check_time(&tries, "no leader with a majority")?;
                    if !self.write_barrier(&mut tries).await? {
                        // A full stream takes no write, and must still be readable.
                        return self.call(verb, request, &mut tries).await;
                    }
                }
            }
            tries.in_doubt = false;
            let answer = self.call(verb, request, &mut tries).await?;
            if self.is_replicated && tries.in_doubt {
                // The leader may have changed, sooner than by an election.
                *self.vouched.lock() = None;
            }
            if self.vouched_within(READ_ENDS_WITHIN) {
                return Ok(answer);
            }
            self.link.pause(&mut tries, "the leader keeps changing").await?;
        }
    }

    /// Says whether the stream took it.
    async fn write_barrier(&self, tries: &mut Tries) -> Result<bool, BackendError> {
        let answer = self.publish(&self.barrier, None, &Bytes::new(), tries).await?;
        if answer.error.is_none() && self.keeps_every_message {
            self.call("MSG.DELETE", &json!({ "seq": answer.seq, "no_erase": true }), tries).await?;
        }
        Ok(answer.error.is_none())
    }

    async fn call(
        &self,
        verb: &str,
        request: &Value,
        tries: &mut Tries,
    ) -> Result<Answer, BackendError> {
        let subject = format!("$JS.API.STREAM.{verb}.{}", self.name).into();
        let payload = request.to_string().into();
        loop {
            let answer = self.link.request(&subject, None, &payload, tries).await?;
            // A node that is starting may say this of a stream that it has yet to load.
            if !(self.is_replicated && answer.is(ErrorCode::STREAM_NOT_FOUND)) {
                return Ok(answer);
            }
            self.link.pause(tries, &format!("the stream {} is gone", self.name)).await?;
        }
    }
}
