//! Carrying out an operation on the channel or the store, and recording it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use folkmoot_core::clock::unix_ms;
use folkmoot_core::event::{SharedFinished, SharedOp, SharedOutcome, SharedRequested};
use folkmoot_core::{Channel, ChannelMessage, Event, Journal, Record, Result, Store};
use tokio::sync::OnceCell;
use tokio_util::task::TaskTracker;

use crate::commons::Commons;
use crate::lock;
use crate::seam::{Actor, Seam, SharedCue, damaged};

pub(crate) struct Backends {
    channel: Arc<dyn Channel>,
    store: Arc<dyn Store>,
    /// Held over an operation on a back end in memory and its record, so that the journal's order
    /// is the true one and the content can be rebuilt from it.
    order: tokio::sync::Mutex<()>,
    /// Agents that wait to be registered until the channel has been refilled.
    unregistered: Mutex<Option<Vec<String>>>,
    refilled: OnceCell<()>,
    /// For each agent, the longest chain behind the messages that it read last.
    hops: Mutex<HashMap<String, u32>>,
    /// The readers and ids of messages that the timeline has. A durable channel lends them again
    /// if the run died before it could acknowledge them.
    received_before: Mutex<HashSet<(String, String)>>,
    acknowledgements: TaskTracker,
}

impl Backends {
    pub(crate) fn new(
        channel: Arc<dyn Channel>,
        store: Arc<dyn Store>,
        needs_refill: bool,
    ) -> Self {
        let unregistered = Mutex::new((needs_refill && !channel.is_durable()).then(Vec::new));
        Self {
            channel,
            store,
            order: Default::default(),
            unregistered,
            refilled: OnceCell::new(),
            hops: Mutex::default(),
            received_before: Mutex::default(),
            acknowledgements: TaskTracker::new(),
        }
    }

    pub(crate) fn register(&self, name: &str) {
        match &mut *lock(&self.unregistered) {
            Some(later) => later.push(name.to_owned()),
            None => self.channel.register(name),
        }
    }

    pub(crate) async fn hops_heard(&self, timeline: &[Record], name: &str) -> Result<u32> {
        self.refilled.get_or_try_init(|| self.refill(timeline)).await?;
        Ok(lock(&self.hops).get(name).copied().unwrap_or(0))
    }

    /// Acknowledges `messages` once the journal has them. The reader does not wait for that, so
    /// that a receive stays safe to cancel.
    fn acknowledge(
        &self,
        journal: Option<Arc<dyn Journal>>,
        name: &str,
        messages: Vec<ChannelMessage>,
    ) {
        if messages.is_empty() || !self.channel.is_durable() {
            return;
        }
        let (channel, name) = (Arc::clone(&self.channel), name.to_owned());
        self.acknowledgements.spawn(async move {
            let acknowledge = async {
                if let Some(journal) = journal {
                    journal.flush().await?;
                }
                channel.acknowledge(&name, &messages).await
            };
            if let Err(error) = acknowledge.await {
                tracing::warn!(%error, "messages were not acknowledged, and will come again");
            }
        });
    }

    pub(crate) async fn acknowledged(&self) {
        self.acknowledgements.close();
        self.acknowledgements.wait().await;
    }

    fn is_durable(&self, op: &SharedOp) -> bool {
        match op {
            SharedOp::Send { .. } | SharedOp::Receive { .. } | SharedOp::History => {
                self.channel.is_durable()
            }
            SharedOp::Effect { .. } => true,
            _ => self.store.is_durable(),
        }
    }

    /// Brings back ends in memory to where `timeline` left them.
    async fn refill(&self, timeline: &[Record]) -> Result<()> {
        let (mut ops, mut model_calls, mut remote) =
            (HashMap::new(), HashSet::new(), HashSet::new());
        for record in timeline {
            // What a remote agent did, it did to its worker's channel and store.
            if record
                .within
                .as_ref()
                .is_some_and(|it| model_calls.contains(it) || remote.contains(&it.agent))
            {
                remote.insert(record.agent.clone());
                continue;
            }
            match (&record.event, &record.agent) {
                (Event::ModelRequested(_), _) => model_calls.extend(record.effect_id()),
                (Event::AgentAdded(_), Some(name)) if record.within.is_none() => {
                    self.channel.register(name)
                }
                (
                    Event::SharedFinished(SharedFinished {
                        outcome: SharedOutcome::Messages(messages),
                        ..
                    }),
                    Some(name),
                ) if self.channel.is_durable() => {
                    let ids = messages.iter().map(|it| (name.to_string(), it.id().to_owned()));
                    lock(&self.received_before).extend(ids);
                }
                (Event::SharedRequested(requested), _) if !self.is_durable(&requested.op) => {
                    ops.insert(record.effect_id(), &requested.op);
                }
                (Event::SharedFinished(finished), _) => {
                    match (ops.remove(&record.effect_id()), &finished.outcome) {
                        (None, _) | (_, SharedOutcome::Failed(_) | SharedOutcome::Abandoned) => {}
                        (_, SharedOutcome::Sent(sent)) => self.channel.send(sent.clone()).await?,
                        (Some(op), _) => drop(self.apply(op, String::new).await?),
                    }
                }
                _ => {}
            }
        }
        let later = lock(&self.unregistered).take();
        later.iter().flatten().for_each(|name| self.channel.register(name));
        Ok(())
    }

    async fn apply(
        &self,
        op: &SharedOp,
        message_id: impl FnOnce() -> String,
    ) -> Result<SharedOutcome> {
        let Self { channel, store, .. } = self;
        Ok(match op {
            SharedOp::Send { draft } => {
                let message = ChannelMessage::new(draft.clone(), message_id(), unix_ms());
                channel.send(message.clone()).await?;
                SharedOutcome::Sent(message)
            }
            SharedOp::Receive { name, .. } => {
                let is_repeated = |it: &ChannelMessage| {
                    let received = lock(&self.received_before);
                    !received.is_empty() && received.contains(&(name.clone(), it.id().to_owned()))
                };
                let (repeated, messages): (_, Vec<_>) =
                    channel.receive(name).await?.into_iter().partition(is_repeated);
                self.acknowledge(None, name, repeated);
                let longest = messages.iter().map(ChannelMessage::hops).max();
                lock(&self.hops).extend(longest.map(|hops| (name.clone(), hops)));
                SharedOutcome::Messages(messages)
            }
            SharedOp::History => SharedOutcome::Messages(channel.history().await?),
            SharedOp::Get { key } => {
                store.get(key).await?.map_or(SharedOutcome::Missing, SharedOutcome::Found)
            }
            SharedOp::Set { key, value } => {
                store.set(key, value.clone()).await?;
                SharedOutcome::Changed(true)
            }
            SharedOp::Delete { key } => SharedOutcome::Changed(store.delete(key).await?),
            SharedOp::Keys => SharedOutcome::Keys(store.keys().await?),
            SharedOp::CompareAndSwap { key, expected, value } => SharedOutcome::Changed(
                store.compare_and_swap(key, expected.as_ref(), value.clone()).await?,
            ),
            _ => return Err(damaged()),
        })
    }
}

/// An operation whose intent is recorded. Dropped unfinished, it is recorded as abandoned.
pub(super) struct Pending<'a> {
    seam: &'a Seam,
    actor: &'a Actor,
    effect: Option<u64>,
}

impl<'a> Pending<'a> {
    pub(super) fn start(
        seam: &'a Seam,
        actor: &'a Actor,
        op: &SharedOp,
        recorded: Option<u64>,
    ) -> Self {
        let intent = |effect| Event::SharedRequested(SharedRequested::new(effect, op.clone()));
        Self { seam, actor, effect: Some(recorded.unwrap_or_else(|| seam.intend(actor, intent))) }
    }

    pub(super) fn finish(&mut self, outcome: &SharedOutcome) {
        if let Some(effect) = self.effect.take() {
            let finished = SharedFinished::new(effect, outcome.clone());
            self.seam.record(self.actor, Event::SharedFinished(finished));
        }
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.finish(&SharedOutcome::Abandoned);
    }
}

pub(super) async fn perform(
    commons: &Commons,
    agent: Option<Arc<str>>,
    op: SharedOp,
) -> Result<SharedOutcome> {
    let seam = &commons.seam;
    let actor = seam.actor(agent.as_ref());
    let outcome = match seam.until(&commons.cancel, seam.claim_shared(&actor, &op)).await? {
        SharedCue::Recorded(outcome) => outcome.clone(),
        SharedCue::Live(effect) => perform_live(commons, &actor, &op, effect).await?,
    };
    match outcome {
        SharedOutcome::Failed(error) => Err(error),
        outcome => Ok(outcome),
    }
}

async fn perform_live(
    commons: &Commons,
    actor: &Actor,
    op: &SharedOp,
    recorded_effect: Option<u64>,
) -> Result<SharedOutcome> {
    let Commons { seam, backends, .. } = commons;
    backends.refilled.get_or_try_init(|| backends.refill(seam.timeline())).await?;
    let mut pending = Pending::start(seam, actor, op, recorded_effect);
    let is_durable = backends.is_durable(op);
    if is_durable {
        seam.flush().await?;
    }
    loop {
        let in_order = if is_durable { None } else { Some(backends.order.lock().await) };
        let applied = backends.apply(op, || seam.unique_id()).await;
        let mut outcome = applied.unwrap_or_else(SharedOutcome::Failed);
        if let SharedOp::Receive { name, wait: true } = op
            && matches!(&outcome, SharedOutcome::Messages(messages) if messages.is_empty())
        {
            drop(in_order);
            outcome = SharedOutcome::Failed(tokio::select! {
                biased;
                error = commons.interruption(&*commons.account.ledger) => error,
                readable = backends.channel.readable(name) => match readable {
                    Ok(()) => continue,
                    Err(error) => error.into(),
                },
            });
        }
        pending.finish(&outcome);
        if let (SharedOp::Receive { name, .. }, SharedOutcome::Messages(messages), true) =
            (op, &outcome, is_durable)
        {
            backends.acknowledge(seam.journal(), name, messages.clone());
        }
        return Ok(outcome);
    }
}

/// Repeats what a tool did, when its result is reused and it does not run. A durable back end has
/// it already, unless this is a fork, which is a new run.
pub(crate) async fn redo(commons: &Commons, ops: Vec<(Option<Arc<str>>, SharedOp)>) -> Result<()> {
    let is_lacking = |op: &SharedOp| {
        !matches!(op, SharedOp::Effect { .. })
            && (commons.seam.is_fork() || !commons.backends.is_durable(op))
    };
    for (agent, mut op) in ops.into_iter().filter(|(_, op)| is_lacking(op)) {
        if let SharedOp::Receive { wait, .. } = &mut op {
            *wait = false;
        }
        perform_live(commons, &commons.seam.actor(agent.as_ref()), &op, None).await?;
    }
    Ok(())
}
