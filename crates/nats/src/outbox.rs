//! Small messages that are sent at the same time share one write.
//!
//! A stream entry is then a batch, with one message a line. A message's place is its entry's
//! position and its line, so that each can still be acknowledged alone.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use folkmoot_core::BackendError;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::backend::Shared;

/// The most messages in one entry. Stored cursors count in it, so it must not change.
const BATCH: u64 = 256;
/// A larger message gains nothing from company.
const SMALL_BYTES: usize = 4 << 10;

/// The place of the message on `line`, from 0, of the entry at `seq`.
pub(crate) fn place(seq: u64, line: u64) -> u64 {
    seq * BATCH + line.min(BATCH - 1)
}

/// The position of the entry that holds `place`.
pub(crate) fn seq_of(place: u64) -> u64 {
    place / BATCH
}

type Receipt = Result<(), BackendError>;

/// The sending side of a channel.
pub(crate) struct Outbox {
    shared: Arc<Shared>,
    /// Whose the parts of its large payloads are.
    pub owner: String,
    /// By subject; `Some` while a write is under way that others can gather behind.
    waiting: Mutex<Option<Letters>>,
}

type Letters = HashMap<String, Vec<Letter>>;

struct Letter {
    payload: Bytes,
    receipt: oneshot::Sender<Receipt>,
}

/// Held by the sender that others gather behind. It may be cancelled, and they must not be.
struct FirstInLine<'a>(&'a Arc<Outbox>, Handle);

impl Outbox {
    pub(crate) fn new(shared: Arc<Shared>, owner: String) -> Arc<Self> {
        Arc::new(Self { shared, owner, waiting: Mutex::default() })
    }

    /// A sender that is alone writes at once, and so waits for nobody.
    pub(crate) async fn send(self: &Arc<Self>, subject: String, payload: Bytes) -> Receipt {
        if payload.len() > SMALL_BYTES {
            return self.write(&subject, payload).await;
        }
        match self.queue(&subject, &payload) {
            Some(receipt) => receipt.await.unwrap_or_else(|_| {
                Err(self.shared.mail.log.link.error("was left before the message was stored"))
            }),
            None => {
                let _first = FirstInLine(self, Handle::current());
                self.write(&subject, payload).await
            }
        }
    }

    /// `None` if no write is under way, which makes the caller first in line.
    fn queue(&self, subject: &str, payload: &Bytes) -> Option<oneshot::Receiver<Receipt>> {
        let mut waiting = self.waiting.lock();
        let Some(letters) = &mut *waiting else {
            *waiting = Some(Letters::new());
            return None;
        };
        let (receipt, awaited) = oneshot::channel();
        letters
            .entry(subject.to_owned())
            .or_default()
            .push(Letter { payload: payload.clone(), receipt });
        Some(awaited)
    }

    /// The letters that have gathered. With none, the next sender is first in line.
    fn gathered(&self) -> Option<Letters> {
        let mut waiting = self.waiting.lock();
        let letters = waiting.take().filter(|letters| !letters.is_empty())?;
        *waiting = Some(Letters::new());
        Some(letters)
    }

    async fn post_all(self: Arc<Self>, first: Letters) {
        let mut next = Some(first);
        while let Some(letters) = next {
            join_all(letters.into_iter().map(|(subject, letters)| self.post(subject, letters)))
                .await;
            next = self.gathered();
        }
    }

    async fn post(&self, subject: String, mut letters: Vec<Letter>) {
        letters.retain(|letter| !letter.receipt.is_closed());
        while !letters.is_empty() {
            let batch: Vec<Letter> = letters.drain(..letters.len().min(BATCH as usize)).collect();
            let lines: Vec<&[u8]> = batch.iter().map(|letter| &*letter.payload).collect();
            let written = self.write(&subject, lines.join(&b'\n').into()).await;
            batch.into_iter().for_each(|letter| drop(letter.receipt.send(written.clone())));
        }
    }

    async fn write(&self, subject: &str, payload: Bytes) -> Receipt {
        let packed = self.shared.parts.pack(&self.owner, payload).await?;
        self.shared.mail.log.append(&subject.into(), packed.headers, &packed.payload).await
    }
}

impl Drop for FirstInLine<'_> {
    fn drop(&mut self) {
        if let Some(letters) = self.0.gathered() {
            self.1.spawn(Arc::clone(self.0).post_all(letters));
        }
    }
}
