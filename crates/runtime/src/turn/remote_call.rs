//! A model call that is a whole turn of an agent in another process.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use folkmoot_core::approval::{Question, Response};
use folkmoot_core::budget::Grant;
use folkmoot_core::event::{AttemptFailed, EffectId, Ending, ModelReplied, ModelRequested};
use folkmoot_core::remote::{Caller, Errand, Remote};
use folkmoot_core::{Error, Event, Record, Result, Spend, async_trait};

use super::Setting;
use super::model_call::ModelCall;
use crate::conversation::mix_all;
use crate::lock;

impl Setting<'_> {
    pub(super) async fn call_remote(
        &self,
        effect: u64,
        call: &ModelCall<'_>,
        (id, remote): (&str, &dyn Remote),
    ) -> Result<ModelReplied> {
        let (member, ledger) = (self.member, &self.member.account.ledger);
        let ModelRequested { place, digest, .. } = &call.intent;
        let profile = id.split_once('/').map_or(id, |(_, profile)| profile);
        let scope = format!("{}/{profile}#{}.{}", member.scope, place.turn, place.step);
        let key = format!("{}-{:016x}", self.seam.run_id(), mix_all(0, &[&scope, digest]));

        let (records_to_skip, charged) = self.seam.recorded_under(&scope);
        // The worker counts the errand's earlier tries itself.
        let caps = ledger.budget().with_time(None).less(ledger.spent().since(charged));
        let data = &member.agent.errand_data;
        let errand =
            Errand::new(&key, self.seam.run_id(), call.request, caps, ledger.shared_name(), data);
        let state = Joined { records_to_skip, charged, ..Joined::default() };
        let call_id = EffectId::new(Some(Arc::clone(&member.scope)), effect);
        let joiner = Joiner { setting: self, scope, call_id, state: Mutex::new(state) };

        self.seam.flush().await?;
        let reply = remote.run(&errand, &joiner).await?;
        drop(joiner);
        self.show(&reply.message.text(), call.is_quiet);
        // The joined records carry the charges.
        let replied =
            ModelReplied::new(effect, id.into(), reply.message, reply.finish, Spend::default());
        self.record(Event::ModelReplied(replied.clone()));
        Ok(replied)
    }
}

/// Puts a worker's records into this run's journal, as those of a sub-agent.
struct Joiner<'a> {
    setting: &'a Setting<'a>,
    /// What the worker's agent is called here.
    scope: String,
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
    open_holds: HashMap<EffectId, Grant>,
}

impl Joiner<'_> {
    fn rename(&self, agent: &str) -> Arc<str> {
        match agent.strip_prefix(&*self.setting.member.agent.name) {
            Some(path) if path.is_empty() || path.starts_with('/') => {
                format!("{}{path}", self.scope)
            }
            _ => format!("{}/{agent}", self.scope),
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
            self.setting.member.account.ledger.restore(*charge);
        }
        let within =
            within.and_then(|it| Some(EffectId::new(Some(self.rename(&it.agent?)), it.effect)));
        self.setting.seam.join(
            self.rename(agent),
            within.unwrap_or_else(|| self.call_id.clone()),
            event,
        );
    }

    /// An attempt whose end was not recorded may have been billed in full.
    fn charge_open_holds(&self, state: &mut Joined) {
        for (EffectId { agent, effect, .. }, hold) in std::mem::take(&mut state.open_holds) {
            let failed = AttemptFailed::new(effect, None, hold.in_full(), String::new(), None);
            self.join(state, &agent.unwrap_or_default(), None, Event::AttemptFailed(failed));
        }
    }
}

#[async_trait]
impl Caller for Joiner<'_> {
    fn record(&self, record: Record) {
        let mut state = lock(&self.state);
        match (&record.event, record.effect_id()) {
            (Event::RunStarted(_) | Event::Resumed(_), _) => self.charge_open_holds(&mut state),
            (Event::AttemptStarted(started), Some(id)) => {
                state.open_holds.insert(id, started.hold);
            }
            (event, Some(id)) if event.charge().is_some() => {
                state.open_holds.remove(&id);
            }
            // A question is recorded where it is put to the approver, and its turn goes on after it.
            (Event::Asked(_) | Event::Responded(_), _) => return,
            (Event::TurnFinished(it), _)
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

    async fn ask(&self, question: &Question) -> Result<Response> {
        let mut question = question.clone();
        question.id = format!("{}:{}", self.scope, question.id);
        self.setting.member.commons.consult(&self.setting.actor, question, async { Ok(None) }).await
    }
}

impl Drop for Joiner<'_> {
    fn drop(&mut self) {
        self.charge_open_holds(&mut lock(&self.state));
    }
}
