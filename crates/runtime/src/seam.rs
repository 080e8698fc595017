//! The one place that every effect passes.
//!
//! Live, the seam writes an effect's intent and outcome to the journal. On a recording it hands
//! the outcomes back instead, in the order in which they happened, and a resumed run goes live
//! when they are used up.

mod actor;
mod claim;
mod explain;
mod player;
mod script;
mod writer;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use folkmoot_core::event::{Carried, EffectId, Place, Prompt, SharedOp, SharedOutcome};
use folkmoot_core::journal::{Mode, Spare};
use folkmoot_core::model::Delta;
use folkmoot_core::{
    Error, Event, Journal, Ledger, Message, Observer, Record, Result, Spend, Tape,
};
use tokio_util::sync::CancellationToken;

pub(crate) use self::actor::{Actor, on_own_task};
pub(crate) use self::claim::Claim;
use self::player::Player;
use self::script::Opening;
use self::writer::Writer;
use crate::conversation::Conversation;
use crate::{Outcome, lock};

pub(crate) struct Seam {
    run_id: Arc<str>,
    writer: Arc<Writer>,
    player: Option<Player>,
    spares: Mutex<HashMap<(Arc<str>, Place), Spare>>,
    /// The spend that a resume takes over and its timeline does not show.
    carried: Vec<Carried>,
    is_fork: bool,
}

/// What identifies a model call or tool call, and shows whether it is still the same.
#[derive(Clone, Copy)]
pub(crate) struct Intent<'a> {
    pub(crate) place: Place,
    pub(crate) digest: &'a str,
    pub(crate) model: Option<&'a str>,
}

/// What to do about a model call or a tool call.
pub(crate) enum Cue<'a> {
    /// Take this outcome, which cost `spend` over all its attempts.
    Recorded { outcome: &'a Event, spend: Spend },
    /// Carry it out, unless the spare makes that needless; under this counter, if its intent is
    /// recorded already.
    Live { effect: Option<u64>, spare: Option<Box<Spare>> },
}

/// What to do about an operation on the channel or the store.
pub(crate) enum SharedCue<'a> {
    Recorded(&'a SharedOutcome),
    /// Carry it out; under this counter, if its intent is recorded already.
    Live(Option<u64>),
}

pub(crate) fn damaged() -> Error {
    Error::Invalid("the recording pairs an effect with the wrong outcome; record it again".into())
}

impl Seam {
    pub(crate) fn new(
        run_id: String,
        tape: Tape,
        observers: Vec<Arc<dyn Observer>>,
        ledger: &Arc<dyn Ledger>,
        opening: Option<Event>,
    ) -> Self {
        let writer = Arc::new(Writer::new(&tape, observers));
        let is_fork = matches!(tape.mode, Mode::Fork(_));
        let carried = match &tape.mode {
            Mode::Resume(from) => from.carried.clone(),
            _ => Vec::new(),
        };
        let player = matches!(tape.mode, Mode::Replay | Mode::Resume(_)).then(|| {
            Player::new(tape.timeline, tape.mode, Arc::clone(ledger), Arc::clone(&writer))
        });
        let by_place = |spare: Spare| ((Arc::clone(&spare.agent), spare.place), spare);
        let spares = Mutex::new(tape.spares.into_iter().map(by_place).collect());
        let seam = Self { run_id: run_id.into(), writer, player, spares, carried, is_fork };
        if let Some(opening) = opening {
            seam.remark(&Actor::default(), opening);
        }
        seam
    }

    pub(crate) fn run_id(&self) -> &str {
        &self.run_id
    }

    pub(crate) fn path(&self) -> Option<&Path> {
        self.writer.journal()?.path()
    }

    pub(crate) fn is_replay(&self) -> bool {
        self.player.as_ref().is_some_and(Player::is_replay)
    }

    pub(crate) fn is_fork(&self) -> bool {
        self.is_fork
    }

    pub(crate) fn journal(&self) -> Option<Arc<dyn Journal>> {
        self.writer.journal().cloned()
    }

    /// Lets other processes watch and cancel the run, if its journal is a file.
    pub(crate) fn attend(&self, cancel: &CancellationToken) {
        let journal = self.journal().filter(|journal| journal.path().is_some());
        if let (Some(journal), Ok(runtime)) = (journal, tokio::runtime::Handle::try_current()) {
            let cancel = cancel.clone();
            runtime.spawn(async move {
                cancel.run_until_cancelled(journal.attend()).await;
                cancel.cancel();
            });
        }
    }

    /// How many records the timeline has of `scope` and its sub-agents, and what they were charged.
    pub(crate) fn recorded_under(&self, scope: &str) -> (usize, Spend) {
        let is_under = |agent: &str| {
            agent.strip_prefix(scope).is_some_and(|path| path.is_empty() || path.starts_with('/'))
        };
        let own = || self.timeline().iter().filter(|it| it.agent.as_deref().is_some_and(is_under));
        let earlier = self.timeline().iter().flat_map(|record| match &record.event {
            Event::Resumed(resumed) => resumed.carried.as_slice(),
            _ => &[],
        });
        let carried =
            earlier.chain(&self.carried).filter(|it| is_under(&it.agent)).map(|it| it.spend);
        (own().count(), own().filter_map(|it| it.event.charge()).chain(carried).sum())
    }

    pub(crate) fn has_timeline(&self) -> bool {
        self.player.is_some()
    }

    pub(crate) fn timeline(&self) -> &[Record] {
        self.player.as_ref().map_or(&[], |player| player.script.records())
    }

    fn is_live(&self) -> bool {
        self.player.as_ref().is_none_or(Player::is_live)
    }

    /// The player, unless `actor` is inside a tool: a tool that runs is live, and so is its work.
    fn player_for(&self, actor: &Actor) -> Option<&Player> {
        self.player.as_ref().filter(|_| !actor.is_nested())
    }

    pub(crate) fn actor(&self, agent: Option<&Arc<str>>) -> Actor {
        Actor::here(&self.run_id, agent)
    }

    /// Runs a tool's `work`, so that its use of the pool is recorded as part of `effect`.
    pub(crate) fn inside<F: Future>(
        &self,
        actor: &Actor,
        effect: u64,
        work: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        actor.enter(&self.run_id, effect, work)
    }

    /// Waits for the recording, unless the pool is cancelled first.
    pub(crate) async fn until<T>(
        &self,
        cancel: &CancellationToken,
        wait: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tokio::select! {
            biased;
            result = wait => result,
            () = cancel.cancelled() => Err(Error::Cancelled),
        }
    }

    /// Says where a recording's charges to `agent` go.
    pub(crate) fn enrol(&self, agent: &Arc<str>, ledger: &Arc<dyn Ledger>) {
        if let Some(player) = &self.player {
            player.enrol(agent, ledger);
        }
    }

    /// Records part of a live effect.
    pub(crate) fn record(&self, actor: &Actor, event: Event) {
        if self.is_live() {
            self.writer.write(actor, event);
        }
    }

    /// Records what a remote agent did.
    pub(crate) fn join(&self, agent: Arc<str>, within: EffectId, event: Event) {
        self.record(&Actor::within_effect(&self.run_id, agent, within), event);
    }

    /// Records an intent under the actor's next counter, and returns that.
    pub(crate) fn intend(&self, actor: &Actor, event: impl FnOnce(u64) -> Event) -> u64 {
        let effect = self.writer.next_effect(actor);
        self.record(actor, event(effect));
        effect
    }

    /// Records something that is no effect, unless the recording has it already.
    pub(crate) fn remark(&self, actor: &Actor, event: Event) {
        match self.player_for(actor) {
            Some(player) if player.has_remark(actor, &event) || player.is_replay() => {}
            Some(player) if !player.is_live() => self.writer.hold_back(actor, event),
            _ => self.writer.write(actor, event),
        }
    }

    pub(crate) fn delta(&self, agent: &str, delta: Delta<'_>) {
        self.writer.delta(agent, delta);
    }

    pub(crate) fn streamed(&self, agent: &str, text: &str) {
        self.writer.journal().into_iter().for_each(|journal| journal.streamed(agent, text));
    }

    /// An id that nothing else in this run has or had.
    pub(crate) fn unique_id(&self) -> String {
        format!("{}-{}", self.run_id, self.writer.unique_number())
    }

    /// Finds the turn in the recording and waits for its moment. `None` means that it is live.
    pub(crate) async fn claim_turn(
        &self,
        actor: &Actor,
        input: &Message,
    ) -> Result<Option<Claim<'_>>> {
        if self.writer.is_closed() {
            return Err(Error::Cancelled);
        }
        match self.player_for(actor) {
            Some(player) => Claim::find(player, actor, Opening::Turn(input)).await,
            None => Ok(None),
        }
    }

    /// Numbers a turn, after giving `conversation` any earlier ones that the recording holds and
    /// the code did not repeat, such as those that a tool sent.
    pub(crate) fn start_turn(
        &self,
        actor: &Actor,
        claim: Option<&Claim<'_>>,
        conversation: &mut Conversation,
    ) -> u32 {
        let recorded = claim.and_then(Claim::turn);
        if let Some(player) = &self.player {
            let missed = conversation.turns() + 1..recorded.unwrap_or(u32::MAX);
            for unit in missed.map_while(|turn| player.script.turn(&actor.agent, turn)) {
                conversation.absorb(player.script.events(unit));
            }
        }
        claim.inspect(|claim| claim.start());
        recorded.unwrap_or(conversation.turns() + 1)
    }

    /// Says what to do about a model call or a tool call. `prompt` is the request, for the diff if it has
    /// changed; `show` is given the text of a recorded reply.
    pub(crate) async fn cue<'a>(
        &'a self,
        actor: &Actor,
        claim: Option<&Claim<'a>>,
        intent: Intent<'_>,
        prompt: &(dyn Fn() -> Prompt + Sync),
        show: &(dyn Fn(&str) + Sync),
    ) -> Result<Cue<'a>> {
        let recorded = match claim {
            Some(claim) => claim.effect(intent, prompt, show).await?,
            None => None,
        };
        let effect = match recorded {
            Some(Cue::Live { effect, .. }) => effect,
            Some(recorded) => return Ok(recorded),
            None => None,
        };
        let is_same = |spare: &Spare| spare.digest.as_ref().is_none_or(|it| it == intent.digest);
        let spare =
            actor.agent.clone().and_then(|agent| lock(&self.spares).remove(&(agent, intent.place)));
        Ok(Cue::Live { effect, spare: spare.filter(is_same).map(Box::new) })
    }

    /// Whether the hooks at a turn's start must run, which they need not if it is recorded.
    pub(crate) async fn is_live_at_start(&self, claim: Option<&Claim<'_>>) -> Result<bool> {
        match claim {
            Some(claim)
                if claim.has_end() || claim.events().any(|event| event.intent().is_some()) =>
            {
                Ok(false)
            }
            Some(claim) => claim.run_out().await.map(|()| true),
            None => Ok(true),
        }
    }

    /// The same for the hooks on its answer. A turn that was stopped here waits to be stopped again.
    pub(crate) async fn is_live_at_end(&self, claim: Option<&Claim<'_>>) -> Result<bool> {
        match claim {
            Some(claim) if claim.ends_by_itself() || claim.has_calls_left() => Ok(false),
            Some(claim) => claim.run_out().await.map(|()| true),
            None => Ok(true),
        }
    }

    /// The window that the recording of a replay gives for `agent`.
    pub(crate) fn recorded_window(&self, agent: &Arc<str>) -> Option<u64> {
        self.player.as_ref().filter(|player| player.is_replay())?.window_of(agent)
    }

    pub(crate) async fn claim_shared(&self, actor: &Actor, op: &SharedOp) -> Result<SharedCue<'_>> {
        let Some(player) = self.player_for(actor) else { return Ok(SharedCue::Live(None)) };
        match Claim::find(player, actor, Opening::Shared(op)).await? {
            Some(claim) => claim.shared_outcome().await,
            None => Ok(SharedCue::Live(None)),
        }
    }

    /// Checks that a run that ends in `outcome` has done all that its recording holds.
    pub(crate) fn verify_end(&self, outcome: &Outcome) -> Result<()> {
        self.player.as_ref().map_or(Ok(()), |player| player.verify_end(outcome))
    }

    /// Records the end. A resume that never went live leaves its journal as it found it.
    pub(crate) fn conclude(&self, finished: Event) {
        if self.is_live() || self.is_replay() {
            self.writer.write(&Actor::default(), finished);
        }
    }

    pub(crate) async fn flush(&self) -> Result<()> {
        match self.writer.journal() {
            Some(journal) => Ok(journal.flush().await?),
            None => Ok(()),
        }
    }

    pub(crate) async fn sync(&self) -> Result<()> {
        match self.writer.journal() {
            Some(journal) => Ok(journal.sync().await?),
            None => Ok(()),
        }
    }

    pub(crate) fn close(&self) -> Result<()> {
        Ok(self.writer.close()?)
    }
}
