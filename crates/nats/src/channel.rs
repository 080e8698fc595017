//! Mail on a stream.
//!
//! A message is stored once, whoever it is for, and the stream is also the history. An inbox is a
//! row that holds a [`Cursor`]. A durable consumer could keep that too, but it redelivers by a
//! timer, behind later messages, and may not know of a message whose send has returned.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::{BackendError, Channel, ChannelMessage, async_trait};
use futures::StreamExt;
use futures::future::try_join;
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::backend::{Shared, checked_token, decode, encode};
use crate::cursor::Cursor;
use crate::layout::token;
use crate::log::{Entry, Read};
use crate::outbox::{Outbox, place, seq_of};
use crate::scan::{Detail, scan};

/// A sender's message reaches us before it is stored, so the first looks come quickly.
const FIRST_LOOK: Duration = Duration::from_millis(1);
/// The longest that mail lies unnoticed if word of it was lost.
const SLOWEST_LOOK: Duration = Duration::from_secs(2);

/// One reader of a scope's mail.
pub(crate) struct NatsChannel {
    shared: Arc<Shared>,
    scope: String,
    agents: Mutex<Agents>,
    outbox: Arc<Outbox>,
}

#[derive(Default)]
struct Agents {
    /// Registered here, and not yet at the server.
    new: BTreeSet<String>,
    /// Seen to have an inbox.
    known: HashSet<String>,
    inboxes: HashMap<String, Arc<tokio::sync::Mutex<Inbox>>>,
}

/// What this reader has of one inbox.
#[derive(Default)]
struct Inbox {
    /// It has read the stream up to this position.
    at: u64,
    /// Read, and not handed out yet.
    ready: Vec<(u64, ChannelMessage)>,
    /// Handed out, by id.
    lent: HashMap<String, Vec<u64>>,
    /// The places of both.
    held: BTreeSet<u64>,
}

impl NatsChannel {
    pub(crate) fn new(shared: Arc<Shared>, scope: &str) -> Self {
        let outbox = Outbox::new(Arc::clone(&shared), ["mail.", &token(scope)].concat());
        Self { shared, scope: scope.to_owned(), agents: Mutex::default(), outbox }
    }

    /// Removes the scope's inboxes and mail.
    pub(crate) async fn remove(&self) -> Result<(), BackendError> {
        let Shared { rows, mail, parts, .. } = &*self.shared;
        checked_token(&self.scope)?;
        for name in rows.names(&self.folder()).await? {
            let key = self.key(&name)?;
            while let Some((_, revision)) = rows.get(&key).await? {
                rows.write(&key, Some(revision), None).await?;
            }
        }
        mail.log.purge(&self.subject(">")).await?;
        parts.remove_all(&self.outbox.owner).await
    }

    fn folder(&self) -> String {
        format!("inbox.{}", token(&self.scope))
    }

    fn key(&self, name: &str) -> Result<String, BackendError> {
        Ok(format!("{}.{}", self.folder(), checked_token(name)?))
    }

    fn subject(&self, rest: &str) -> String {
        self.shared.mail.subject(&[&token(&self.scope), ".", rest].concat())
    }

    fn subject_for(&self, recipient: Option<&str>) -> String {
        match recipient {
            Some(name) => self.subject(&["to.", &token(name)].concat()),
            None => self.subject("all"),
        }
    }

    /// Makes the inboxes that were registered since the last operation.
    async fn prepare(&self) -> Result<(), BackendError> {
        checked_token(&self.scope)?;
        let Shared { rows, mail, .. } = &*self.shared;
        loop {
            let Some(name) = self.agents.lock().new.first().cloned() else { return Ok(()) };
            let key = self.key(&name).inspect_err(|_| {
                self.agents.lock().new.remove(&name);
            })?;
            if rows.get(&key).await?.is_none() {
                let cursor = Cursor::after(place(mail.log.end(Read::Fresh).await?, u64::MAX));
                rows.write(&key, None, Some(encode(&cursor)?)).await?;
            }
            let mut agents = self.agents.lock();
            agents.new.remove(&name);
            agents.known.insert(name);
        }
    }

    /// The inbox's cursor and its revision.
    async fn cursor(&self, name: &str) -> Result<(Cursor, u64), BackendError> {
        let key = self.key(name)?;
        let Some((cursor, revision)) = self.shared.rows.get(&key).await? else {
            self.agents.lock().known.remove(name);
            let names = self.shared.rows.names(&self.folder()).await?;
            return Err(BackendError::unknown_agent(name, names.iter().map(String::as_str)));
        };
        self.agents.lock().known.insert(name.to_owned());
        Ok((decode(&key, &cursor)?, revision))
    }

    async fn require(&self, name: &str) -> Result<(), BackendError> {
        if !self.agents.lock().known.contains(name) {
            self.cursor(name).await?;
        }
        Ok(())
    }

    async fn inbox(&self, name: &str) -> Result<Arc<tokio::sync::Mutex<Inbox>>, BackendError> {
        self.prepare().await?;
        self.require(name).await?;
        Ok(Arc::clone(self.agents.lock().inboxes.entry(name.to_owned()).or_default()))
    }

    /// The position of the latest message that is for `name` or for all.
    async fn end(&self, name: &str, read: Read) -> Result<u64, BackendError> {
        let log = &self.shared.mail.log;
        let (direct, all) = (self.subject_for(Some(name)), self.subject_for(None));
        let (direct, all) = try_join(log.last(&direct, read), log.last(&all, read)).await?;
        Ok(direct.into_iter().chain(all).map(|entry| entry.seq).max().unwrap_or(0))
    }

    /// Brings `inbox.ready` up to date. It changes nothing until all is read.
    async fn fetch(&self, name: &str, inbox: &mut Inbox) -> Result<(), BackendError> {
        let ((cursor, _), end) = try_join(self.cursor(name), self.end(name, Read::Fresh)).await?;
        // One end for both subjects keeps a sender's direct messages and broadcasts in order.
        let range = seq_of(cursor.first_open()).max(inbox.at + 1)..=end;
        let log = &self.shared.mail.log;
        let (mut entries, broadcasts) = try_join(
            scan(log, &self.subject_for(Some(name)), range.clone(), Detail::Whole),
            scan(log, &self.subject_for(None), range, Detail::Whole),
        )
        .await?;
        entries.extend(broadcasts);
        entries.sort_by_key(|entry| entry.seq);
        let mut arrived = self.open(entries).await?;
        arrived.retain(|(place, message)| {
            cursor.is_open(*place) && (message.recipient().is_some() || message.sender() != name)
        });

        inbox.ready.retain(|(place, _)| cursor.is_open(*place));
        inbox.held.extend(arrived.iter().map(|(place, _)| *place));
        inbox.ready.extend(arrived);
        inbox.at = inbox.at.max(end);
        Ok(())
    }

    /// The messages in `entries`, with their places. One that is damaged is reported, and blocks nothing.
    async fn open(&self, entries: Vec<Entry>) -> Result<Vec<(u64, ChannelMessage)>, BackendError> {
        let mut messages = Vec::with_capacity(entries.len());
        for entry in entries {
            let payload =
                self.shared.parts.unpack(&self.outbox.owner, &entry).await?.unwrap_or_default();
            for (line, json) in (0..).zip(payload.split(|byte| *byte == b'\n')) {
                match decode(&entry.subject, json) {
                    Ok(message) => messages.push((place(entry.seq, line), message)),
                    Err(error) => tracing::warn!("skipping message {}: {error}", entry.seq),
                }
            }
        }
        Ok(messages)
    }
}

#[async_trait]
impl Channel for NatsChannel {
    fn register(&self, name: &str) {
        self.agents.lock().new.insert(name.to_owned());
    }

    async fn send(&self, message: ChannelMessage) -> Result<(), BackendError> {
        self.prepare().await?;
        if let Some(name) = message.recipient() {
            self.require(name).await?;
        }
        self.outbox.send(self.subject_for(message.recipient()), encode(&message)?).await
    }

    async fn receive(&self, name: &str) -> Result<Vec<ChannelMessage>, BackendError> {
        let inbox = self.inbox(name).await?;
        let inbox = &mut *inbox.lock().await;
        self.fetch(name, inbox).await?;
        let lend = |(place, message): (u64, ChannelMessage)| {
            inbox.lent.entry(message.id().to_owned()).or_default().push(place);
            message
        };
        Ok(std::mem::take(&mut inbox.ready).into_iter().map(lend).collect())
    }

    async fn acknowledge(
        &self,
        name: &str,
        messages: &[ChannelMessage],
    ) -> Result<(), BackendError> {
        let inbox = self.inbox(name).await?;
        let inbox = &mut *inbox.lock().await;
        let lent = messages.iter().filter_map(|message| inbox.lent.get(message.id()));
        let done: BTreeSet<u64> = lent.flatten().copied().collect();
        if done.is_empty() {
            return Ok(());
        }
        let key = self.key(name)?;
        loop {
            let (mut cursor, revision) = self.cursor(name).await?;
            cursor.acknowledge(&done, &inbox.held);
            let cursor = Some(encode(&cursor)?);
            if self.shared.rows.write(&key, Some(revision), cursor).await?.is_some() {
                break;
            }
        }
        for message in messages {
            inbox.lent.remove(message.id());
        }
        for place in &done {
            inbox.held.remove(place);
        }
        Ok(())
    }

    async fn readable(&self, name: &str) -> Result<(), BackendError> {
        let inbox = self.inbox(name).await?;
        let link = &self.shared.mail.log.link;
        let (direct, all) = try_join(
            link.client.subscribe(self.subject_for(Some(name))),
            link.client.subscribe(self.subject_for(None)),
        )
        .await
        .map_err(|error| link.error(format!("cannot be listened to: {error}")))?;
        let mut sent = futures::stream::select(direct, all);
        // What was sent just before we listened may not be stored yet either.
        let mut pause = FIRST_LOOK * 16;
        loop {
            let end = self.end(name, Read::Hint).await?;
            {
                let mut inbox = inbox.lock().await;
                if end > inbox.at {
                    self.fetch(name, &mut inbox).await?;
                }
                if !inbox.ready.is_empty() {
                    return Ok(());
                }
            }
            pause = tokio::select! {
                Some(_) = sent.next() => FIRST_LOOK,
                () = sleep(pause) => (pause * 3).min(SLOWEST_LOOK),
            };
        }
    }

    async fn history(&self) -> Result<Vec<ChannelMessage>, BackendError> {
        self.prepare().await?;
        let log = &self.shared.mail.log;
        let range = 1..=log.end(Read::Fresh).await?;
        let entries = scan(log, &self.subject(">"), range, Detail::Whole).await?;
        Ok(self.open(entries).await?.into_iter().map(|(_, message)| message).collect())
    }

    fn is_durable(&self) -> bool {
        true
    }
}
