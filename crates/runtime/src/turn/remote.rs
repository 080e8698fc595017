//! A model call that is a whole turn of an agent in another process.

use std::sync::Arc;

use folkmoot_core::approval::{Question, Response};
use folkmoot_core::budget::{Ask, Hold};
use folkmoot_core::event::{AttemptFailed, EffectId, Ending, ModelReplied};
use folkmoot_core::journal::Tally;
use folkmoot_core::model::Delta;
use folkmoot_core::remote::{Caller, Errand, Remote};
use folkmoot_core::{Error, Event, Price, Record, Result, Spend, Usage, async_trait};
use parking_lot::Mutex;

use super::context::TurnContext;
use super::sizing::ModelCall;
use crate::digest;
use crate::journal::Origin;

impl TurnContext<'_> {
    pub(super) async fn call_remote(
        &self,
        call: &ModelCall<'_>,
        id: &str,
        remote: &dyn Remote,
    ) -> Result<()> {
        let (instance, ledger) = (self.instance, &self.instance.account.ledger);
        let ModelCall { effect, place, ref digest, .. } = *call;
        let profile = id.split_once('/').map_or(id, |(_, profile)| profile);
        let worker_path = format!("{}/{profile}#{}.{}", instance.path, place.turn, place.step);
        let key = format!("{}-{:016x}", self.run.id, digest::mix(0, &[&worker_path, digest]));

        let (records_to_skip, charged) = self
            .run
            .replayer
            .as_ref()
            .map(|it| (it.remote_records(&worker_path), it.spent_under(&worker_path)))
            .unwrap_or_default();
        // The worker counts the errand's earlier tries itself.
        let caps = ledger.budget().with_time(None).less(ledger.spent().since(charged));
        let data = &instance.agent.errand_data;
        let errand =
            Errand::new(&key, &self.run.id, call.request, caps, ledger.shared_name(), data);
        let state =
            Joined { records_to_skip, charged, is_quiet: call.is_quiet, ..Joined::default() };
        let call_id = EffectId::new(Some(Arc::clone(&instance.path)), effect);
        let joiner = Joiner { context: self, worker_path, call_id, state: Mutex::new(state) };

        let mut hold = UnpricedCall(None);
        if remote.is_foreign() {
            hold.0 = Some(ledger.hold(Ask::new(0, 0).price(Price::FREE), &|| ()).await?);
        }
        self.run.journal.flush().await?;
        let reply = remote.run(&errand, &joiner).await.map_err(|error| match error {
            Error::Budget(it) => Error::Budget(it.in_whole(caps, ledger.budget()).unwrap_or(it)),
            other => other,
        })?;
        let has_streamed = joiner.state.lock().has_streamed;
        drop(joiner);
        if !call.is_quiet && !has_streamed {
            self.show(&reply.message.text());
        }
        // A worker's charges are in its joined records.
        let replied =
            ModelReplied::new(effect, id.into(), reply.message, reply.finish, hold.settle());
        self.record(Event::ModelReplied(replied));
        Ok(())
    }
}

/// The hold of a foreign agent's turn. Only an answer is recorded, so only that is charged.
struct UnpricedCall(Option<Hold>);

impl UnpricedCall {
    fn settle(mut self) -> Spend {
        let Some(hold) = self.0.take() else { return Spend::default() };
        let charge = Spend::call(Usage::default(), None);
        hold.settle(charge);
        charge
    }
}

impl Drop for UnpricedCall {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Hold::release);
    }
}

/// Puts a worker's records into this run's journal, as those of a sub-agent.
struct Joiner<'a> {
    context: &'a TurnContext<'a>,
    /// What the worker's agent is called here.
    worker_path: String,
    call_id: EffectId,
    state: Mutex<Joined>,
}

#[derive(Default)]
struct Joined {
    /// How many of the records this run has from before a resume.
    records_to_skip: usize,
    /// What the worker's records add up to so far.
    reported: Spend,
    /// What this run has been charged for them. A resume may have charged more, for calls in doubt.
    charged: Spend,
    tally: Tally,
    is_quiet: bool,
    has_streamed: bool,
}

impl Joiner<'_> {
    fn rename(&self, agent: &str) -> Arc<str> {
        match agent.strip_prefix(&*self.context.instance.agent.name) {
            Some(path) if path.is_empty() || path.starts_with('/') => {
                format!("{}{path}", self.worker_path)
            }
            _ => format!("{}/{agent}", self.worker_path),
        }
        .into()
    }

    fn join(&self, state: &mut Joined, agent: &str, within: Option<EffectId>, mut event: Event) {
        state.reported += event.charge().unwrap_or_default();
        if let Some(fewer) = state.records_to_skip.checked_sub(1) {
            state.records_to_skip = fewer;
            return;
        }
        if let Event::ModelReplied(ModelReplied { charge, .. })
        | Event::AttemptFailed(AttemptFailed { charge, .. }) = &mut event
        {
            *charge = state.reported.since(state.charged);
            state.charged += *charge;
            self.context.instance.account.ledger.restore(*charge);
        }
        let within =
            within.and_then(|it| Some(EffectId::new(Some(self.rename(&it.agent?)), it.effect)));
        let (run, within) = (self.context.run, within.unwrap_or_else(|| self.call_id.clone()));
        run.journal.write(&Origin::within_effect(&run.id, self.rename(agent), within), event);
    }

    /// An attempt whose end was not recorded may have been billed in full.
    fn charge_open_holds(&self, state: &mut Joined) {
        for (EffectId { agent, effect, .. }, hold) in state.tally.charge_open_holds() {
            let failed = AttemptFailed::new(effect, None, hold.in_full(), String::new(), None);
            self.join(state, &agent.unwrap_or_default(), None, Event::AttemptFailed(failed));
        }
    }
}

#[async_trait]
impl Caller for Joiner<'_> {
    fn record(&self, record: Record) {
        let mut state = self.state.lock();
        if matches!(record.event, Event::RunStarted(_) | Event::Resumed(_)) {
            self.charge_open_holds(&mut state);
        }
        state.tally.apply(&record);
        match &record.event {
            // A question is recorded where it is put to the approver, and its turn goes on after it.
            Event::Asked(_) | Event::Responded(_) | Event::Unknown => return,
            Event::TurnFinished(it)
                if matches!(it.ending, Ending::Interrupted(Error::Waiting(_))) =>
            {
                return;
            }
            _ => {}
        }
        if let Some(agent) = record.agent {
            self.join(&mut state, &agent, record.within, record.event);
        }
    }

    fn stream(&self, delta: Delta<'_>) {
        let mut state = self.state.lock();
        if !state.is_quiet {
            state.has_streamed |= matches!(delta, Delta::Text(_));
            self.context.stream(delta);
        }
    }

    async fn ask(&self, question: &Question) -> Result<Response> {
        let mut question = question.clone();
        question.id = format!("{}:{}", self.worker_path, question.id);
        self.context
            .run
            .consult(|event| self.context.record(event), question, async { Ok(None) })
            .await
    }
}

impl Drop for Joiner<'_> {
    fn drop(&mut self) {
        self.charge_open_holds(&mut self.state.lock());
    }
}
