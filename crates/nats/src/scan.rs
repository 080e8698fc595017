//! Reading many messages of a stream in order.
//!
//! The leader is asked for one message after another, which is always right and costs a round trip
//! each. A long way is covered with a temporary consumer instead. That may sit on a replica, lag or
//! break, so it only shortens the way: the leader is asked again from wherever it stopped.

use std::ops::RangeInclusive;
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use async_nats::jetstream::{self, Context};
use folkmoot_core::BackendError;
use futures::StreamExt;
use tokio::time::timeout;

use crate::log::{Entry, Log};
use crate::unique_id;

/// After this many messages in a row, a consumer is likely to pay for its making.
const SINGLE_READS: usize = 24;
const BATCH_MESSAGES: usize = 4096;
/// Well below the 64 MiB at which a server drops a client as too slow.
const BATCH_BYTES: usize = 8 << 20;
const STALL: Duration = Duration::from_secs(2);

/// How much of each message is needed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    Headers,
    Whole,
}

/// The messages that match `filter` and lie in `range`, oldest first.
pub(crate) async fn scan(
    log: &Log,
    filter: &str,
    range: RangeInclusive<u64>,
    detail: Detail,
) -> Result<Vec<Entry>, BackendError> {
    let mut scan =
        Scan { log, filter, at: range.start() - 1, end: *range.end(), found: Vec::new() };
    let mut single_reads = SINGLE_READS;
    loop {
        for _ in 0..single_reads {
            if !scan.step().await? {
                return Ok(scan.found);
            }
        }
        let before = scan.at;
        if let Err(error) = scan.leap(detail).await {
            tracing::debug!(%error, "reading from NATS without a consumer");
        }
        if scan.at == before {
            single_reads = single_reads.saturating_mul(8);
        }
    }
}

struct Scan<'a> {
    log: &'a Log,
    filter: &'a str,
    at: u64,
    end: u64,
    found: Vec<Entry>,
}

impl Scan<'_> {
    /// Reads one message, and says whether there may be more.
    async fn step(&mut self) -> Result<bool, BackendError> {
        if self.at >= self.end {
            return Ok(false);
        }
        Ok(self.log.next(self.filter, self.at).await?.is_some_and(|entry| self.keep(entry)))
    }

    fn keep(&mut self, entry: Entry) -> bool {
        self.at = entry.seq;
        if entry.seq <= self.end {
            self.found.push(entry);
        }
        self.at < self.end
    }

    async fn leap(&mut self, detail: Detail) -> Result<(), async_nats::Error> {
        let name = unique_id();
        let config = pull::Config {
            name: Some(name.clone()),
            filter_subject: self.filter.to_owned(),
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: self.at + 1 },
            ack_policy: AckPolicy::None,
            headers_only: detail == Detail::Headers,
            num_replicas: 1,
            memory_storage: true,
            inactive_threshold: Duration::from_secs(10),
            ..Default::default()
        };
        let context: Context = jetstream::new(self.log.link.client.clone());
        let consumer =
            timeout(STALL, context.create_consumer_on_stream(config, &self.log.name)).await??;
        self.drain(&consumer).await?;
        timeout(STALL, context.delete_consumer_from_stream(name, &self.log.name)).await??;
        Ok(())
    }

    async fn drain(&mut self, consumer: &PullConsumer) -> Result<(), async_nats::Error> {
        let mut delivered = 0;
        let mut pending = consumer.cached_info().num_pending;
        while pending > 0 {
            let before = delivered;
            let fetch = consumer.fetch().max_messages(BATCH_MESSAGES).max_bytes(BATCH_BYTES);
            let mut batch = timeout(STALL, fetch.messages()).await??;
            while pending > 0
                && let Some(message) = timeout(STALL, batch.next()).await?
            {
                let message = match message {
                    Ok(message) => message,
                    // This is also how a batch ends when it has reached its size.
                    Err(_) if delivered > before => break,
                    Err(error) => return Err(error),
                };
                let info = message.info()?;
                delivered += 1;
                if info.consumer_sequence != delivered {
                    return Err("a delivery was lost".into());
                }
                let seq = info.stream_sequence;
                pending = info.pending;
                let async_nats::Message { subject, headers, payload, .. } = message.message;
                if !self.keep(Entry { subject, seq, headers: headers.unwrap_or_default(), payload })
                {
                    return Ok(());
                }
            }
            if delivered == before {
                break;
            }
        }
        Ok(())
    }
}
