//! The channel and the store of a run, brought to where its recording left them.

use std::collections::HashMap;
use std::sync::Arc;

use folkmoot_core::event::{EffectId, SharedOp, SharedOutcome};
use folkmoot_core::{Channel, ChannelMessage, Error, Event, Record, Result, Store};
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use super::inboxes::Inboxes;
use crate::run::RunState;

pub(crate) struct Shared {
    pub(crate) run: Arc<RunState>,
    pub(super) channel: Arc<dyn Channel>,
    store: Arc<dyn Store>,
    /// Whether lasting back ends are this run's own and still empty, and so need its recorded work.
    is_blank: bool,
    /// Held over an operation on a back end in memory and its record, so that the journal's order
    /// is the true one and the content can be rebuilt from it.
    pub(super) order: tokio::sync::Mutex<Applied>,
    /// Agents that get their inboxes once the recorded messages are in the channel.
    unregistered: Mutex<Option<Vec<String>>>,
    pub(super) inboxes: Mutex<Inboxes>,
    acknowledgements: TaskTracker,
}

/// How much of the recording the back ends have.
#[derive(Default)]
pub(super) struct Applied {
    records: usize,
    open: HashMap<Option<EffectId>, SharedOp>,
}

pub(super) fn wrong_outcome() -> Error {
    Error::Invalid(
        "the recording holds an operation that this release cannot read; upgrade folkmoot".into(),
    )
}

impl Shared {
    /// What a run needs to know of its journal's `records` to go on with this channel.
    pub(crate) fn prepare(
        (channel, store): (Arc<dyn Channel>, Arc<dyn Store>),
        is_blank: bool,
        (run_id, records): (&str, &[Record]),
    ) -> impl FnOnce(Arc<RunState>) -> Self + use<> {
        let is_kept = channel.is_durable() && !is_blank;
        let inboxes = if is_kept { Inboxes::after(records, run_id) } else { Inboxes::default() };
        move |run| Self {
            unregistered: Mutex::new((run.replayer.is_some() && !is_kept).then(Vec::new)),
            run,
            channel,
            store,
            is_blank,
            order: Default::default(),
            inboxes: Mutex::new(inboxes),
            acknowledgements: TaskTracker::new(),
        }
    }

    pub(crate) fn register(&self, name: &str) {
        match &mut *self.unregistered.lock() {
            Some(later) => later.push(name.to_owned()),
            None => self.channel.register(name),
        }
    }

    /// The longest chain behind the messages that `name` read last.
    pub(crate) fn hops_heard(&self, name: &str) -> u32 {
        self.inboxes.lock().hops(name)
    }

    pub(super) fn is_durable(&self, op: &SharedOp) -> bool {
        match op {
            SharedOp::Send { .. } | SharedOp::Receive { .. } | SharedOp::History => {
                self.channel.is_durable()
            }
            _ => self.store.is_durable(),
        }
    }

    /// Takes in the recorded work that has come to stand since the last call, in its order.
    pub(crate) async fn catch_up(&self) -> Result<()> {
        let Some(replayer) = &self.run.replayer else { return Ok(()) };
        let Applied { records, open } = &mut *self.order.lock().await;
        for (record, is_remote) in replayer.passed(records) {
            match (&record.event, &record.agent) {
                (Event::AgentAdded(agent), Some(path))
                    if record.within.is_none() && self.unregistered.lock().is_some() =>
                {
                    self.channel.register(agent.name.as_ref().unwrap_or(path));
                }
                // What a remote agent did to a channel or store in memory, it did to its worker's.
                (Event::SharedRequested(it), _) if !is_remote || self.is_durable(&it.op) => {
                    open.insert(record.effect_id(), it.op.clone());
                }
                (Event::SharedFinished(finished), _) => {
                    if let Some(op) = open.remove(&record.effect_id()) {
                        self.apply_recorded(&op, &finished.outcome).await?;
                    }
                }
                _ => {}
            }
        }
        let later = self.unregistered.lock().take();
        later.iter().flatten().for_each(|name| self.channel.register(name));
        Ok(())
    }

    /// A lasting back end has the operation already, and is left alone.
    pub(super) async fn apply_recorded(
        &self,
        op: &SharedOp,
        outcome: &SharedOutcome,
    ) -> Result<()> {
        let is_lacking = self.is_blank || !self.is_durable(op);
        match (op, outcome) {
            (_, SharedOutcome::Sent(message)) => {
                self.inboxes.lock().sent(message.id());
                if is_lacking {
                    // Its recipient may be no part of a fork.
                    drop(self.channel.send(message.clone()).await);
                }
            }
            (SharedOp::Receive { name, .. }, SharedOutcome::Messages(messages)) => {
                self.inboxes.lock().was_read(name, messages);
                if is_lacking && let Ok(taken) = self.channel.receive(name).await {
                    self.channel.acknowledge(name, &taken).await?;
                    self.inboxes.lock().owe(name, taken);
                }
            }
            (
                SharedOp::Set { key, value } | SharedOp::CompareAndSwap { key, value, .. },
                SharedOutcome::Changed(true),
            ) if is_lacking => {
                self.store.set(key, value.clone()).await?;
            }
            (SharedOp::Delete { key }, SharedOutcome::Changed(true)) if is_lacking => {
                self.store.delete(key).await?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Carries `op` out. A message is `message`, if the operation sends one.
    pub(super) async fn apply(
        &self,
        op: &SharedOp,
        message: Option<ChannelMessage>,
    ) -> Result<SharedOutcome> {
        let Self { channel, store, .. } = self;
        Ok(match (op, message) {
            (_, Some(message)) => {
                channel.send(message.clone()).await?;
                SharedOutcome::Sent(message)
            }
            (SharedOp::Receive { name, .. }, _) => {
                let delivered = channel.receive(name).await?;
                let (messages, repeated) = self.inboxes.lock().receive(name, delivered);
                self.acknowledge(name, repeated);
                SharedOutcome::Messages(messages)
            }
            (SharedOp::History, _) => SharedOutcome::Messages(channel.history().await?),
            (SharedOp::Get { key }, _) => {
                store.get(key).await?.map_or(SharedOutcome::Missing, SharedOutcome::Found)
            }
            (SharedOp::Set { key, value }, _) => {
                store.set(key, value.clone()).await?;
                SharedOutcome::Changed(true)
            }
            (SharedOp::Delete { key }, _) => SharedOutcome::Changed(store.delete(key).await?),
            (SharedOp::Keys, _) => SharedOutcome::Keys(store.keys().await?),
            (SharedOp::CompareAndSwap { key, expected, value }, _) => SharedOutcome::Changed(
                store.compare_and_swap(key, expected.as_ref(), value.clone()).await?,
            ),
            _ => return Err(wrong_outcome()),
        })
    }

    /// Acknowledges `messages` once the journal has them. The reader does not wait for that, so
    /// that a receive stays safe to cancel.
    pub(super) fn acknowledge(&self, name: &str, messages: Vec<ChannelMessage>) {
        if messages.is_empty() || !self.channel.is_durable() {
            return;
        }
        let (channel, journal, name) =
            (Arc::clone(&self.channel), Arc::clone(&self.run.journal), name.to_owned());
        self.acknowledgements.spawn(async move {
            let acknowledge = async {
                journal.flush().await?;
                Ok::<_, Error>(channel.acknowledge(&name, &messages).await?)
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
}
