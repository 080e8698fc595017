//! Playing one recorded turn, or one operation on the channel or store.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use folkmoot_core::event::{Ending, Prompt, SharedOutcome};
use folkmoot_core::{Divergence, Error, Event, Result};

use super::player::Player;
use super::script::{Opening, Scope, Unit, is_gate};
use super::{Actor, Cue, Intent, SharedCue, explain};

/// The most that the gap between two endings is kept up. Spawned sends that ended apart must not
/// end together now, or a `select!` over their handles would pick at random.
const LONGEST_GAP: Duration = Duration::from_millis(50);

/// A unit of the recording that the code has asked for again. Dropping it lets the cursor go on.
pub(crate) struct Claim<'a> {
    player: &'a Player,
    scope: Scope,
    number: usize,
    unit: &'a Unit,
    is_given_up: AtomicBool,
}

/// Something that the code waits to do and the recording does not hold.
struct Stray<'a>(&'a Player, Arc<Divergence>);

impl Drop for Stray<'_> {
    fn drop(&mut self) {
        self.0.state().strays.retain(|stray| !Arc::ptr_eq(stray, &self.1));
    }
}

impl<'a> Claim<'a> {
    /// Takes the actor's earliest unit that opens in the same way, and waits for its moment.
    /// Without one it waits until the run is live, which a replay never is.
    pub(super) async fn find(
        player: &'a Player,
        actor: &Actor,
        opening: Opening<'_>,
    ) -> Result<Option<Self>> {
        let (script, scope) = (&player.script, actor.agent.clone());
        if player.is_live() {
            return Ok(None);
        }
        let opening_of = |number: &usize| Opening::of(script.event(script.units()[*number].start));
        let found = {
            let mut state = player.state();
            let unclaimed = state.unclaimed.entry(scope.clone()).or_default();
            match unclaimed.iter().copied().find(|number| opening_of(number) == Some(opening)) {
                Some(number) => {
                    unclaimed.remove(&number);
                    Ok(number)
                }
                None => Err(unclaimed.first().map(|number| script.units()[*number].start)),
            }
        };
        match found {
            Ok(number) => {
                let unit = &script.units()[number];
                let claim =
                    Self { player, scope, number, unit, is_given_up: AtomicBool::new(false) };
                player.reach(unit.start).await?;
                Ok(Some(claim))
            }
            Err(expected) => {
                let stray =
                    Stray(player, Arc::new(explain::stray(script, &scope, opening, expected)));
                player.state().strays.push(Arc::clone(&stray.1));
                if player.is_replay() {
                    return Err(player.never().await);
                }
                player.reach(player.end()).await.map(|()| None)
            }
        }
    }

    pub(super) fn start(&self) {
        self.player.waive([self.unit.start]);
    }

    pub(super) fn turn(&self) -> Option<u32> {
        match self.player.script.event(self.unit.start) {
            Event::TurnStarted(started) => Some(started.turn),
            _ => None,
        }
    }

    pub(crate) fn context_window(&self) -> Option<u64> {
        match self.player.script.event(self.unit.start) {
            Event::TurnStarted(started) => started.context_window,
            _ => None,
        }
    }

    pub(super) fn ends_by_itself(&self) -> bool {
        matches!(self.player.script.ending(self.unit), Some(Ending::Answered | Ending::Failed(_)))
    }

    pub(super) fn has_calls_left(&self) -> bool {
        let (cursor, records) = (self.player.state().cursor, self.player.script.records());
        let is_due = |position: &usize| {
            *position >= cursor && Some(*position) != self.unit.end && is_gate(&records[*position])
        };
        self.unit.members.iter().any(is_due)
    }

    pub(crate) fn has_end(&self) -> bool {
        self.unit.end.is_some()
    }

    pub(crate) fn is_played(&self) -> bool {
        self.unit.end.is_some_and(|end| self.player.state().cursor > end)
    }

    pub(crate) fn events(&self) -> impl Iterator<Item = &Event> {
        self.player.script.events(self.unit)
    }

    async fn pass(&self, position: usize) -> Result<&'a Event> {
        self.player.reach(position).await?;
        self.player.waive([position]);
        Ok(self.player.script.event(position))
    }

    fn diverge(&self, what: &str, diff: String) -> Error {
        let agent = self.scope.as_deref().map(str::to_owned);
        self.player.diverge(Divergence::new(agent, self.turn(), what.to_owned(), diff))
    }

    /// Waits where the recording has nothing more for this unit: until it is cut off as it was
    /// then, or, if the recording just stops, until the run is live.
    pub(super) async fn run_out(&self) -> Result<()> {
        if self.has_end() {
            return Err(self.player.never().await);
        }
        self.player.reach(self.player.end()).await?;
        if self.player.is_replay() {
            let what = "the recording stops here, before the run's end; resume the run instead";
            return Err(self.diverge(what, String::new()));
        }
        Ok(())
    }

    /// Plays one call of this turn. `None` means that it is new and the run is live.
    pub(super) async fn effect(
        &self,
        intent: Intent<'_>,
        prompt: &(dyn Fn() -> Prompt + Sync),
        show: &(dyn Fn(&str) + Sync),
    ) -> Result<Option<Cue<'a>>> {
        let script = &self.player.script;
        let Some(call) = script.call(&self.scope, intent.place) else {
            if let Some(ending @ (Ending::Answered | Ending::Failed(_))) = script.ending(self.unit)
            {
                let diff = explain::diff(&explain::ending(ending), "the turn goes on");
                return Err(self.diverge("the turn goes on where it had ended", diff));
            }
            return self.run_out().await.map(|()| None);
        };

        self.player.reach(call.intent).await?;
        let recorded = script.event(call.intent);
        let same_prompt = recorded.intent().is_some_and(|(_, digest)| digest == intent.digest);
        if !same_prompt || intent.model.is_some_and(|id| !self.player.knows_model(&self.scope, id))
        {
            let what = if same_prompt { "the model has changed" } else { "the prompt has changed" };
            let diff =
                explain::diff(&script.prompt(call.intent).to_string(), &prompt().to_string());
            return Err(self.diverge(what, diff));
        }
        self.player.waive([call.intent]);

        let Some(outcome) = call.outcome else {
            if self.has_end() {
                show(&call.partial);
            }
            self.run_out().await?;
            return Ok(Some(Cue::Live { effect: recorded.effect(), spare: None }));
        };
        self.player.reach(outcome).await?;
        if let Event::ModelReplied(replied) = script.event(outcome) {
            show(&replied.message.text());
        }
        Ok(Some(Cue::Recorded { outcome: self.pass(outcome).await?, spend: call.spend }))
    }

    /// Resolves when the turn was cut off from outside in the recording, and never otherwise.
    pub(crate) async fn interruption(&self) -> Error {
        match (self.player.script.ending(self.unit), self.unit.end) {
            (Some(Ending::Interrupted(error)), Some(end)) => {
                self.player.reach(end).await.err().unwrap_or_else(|| error.clone())
            }
            _ => std::future::pending().await,
        }
    }

    /// Checks that the turn ends as it did, and waits for the moment at which it did.
    pub(crate) async fn finish_turn(&self, ending: &Ending) -> Result<()> {
        let script = &self.player.script;
        if let Some(error @ Error::Diverged(_)) = ending.error() {
            return Err(error.clone());
        }
        if self.has_calls_left() {
            let diff = explain::diff("the turn goes on", &explain::ending(ending));
            return Err(self.diverge("the turn ends where it had gone on", diff));
        }
        let (Some(recorded), Some(end)) = (script.ending(self.unit), self.unit.end) else {
            return self.run_out().await;
        };
        if recorded.status() != ending.status() {
            let diff = explain::diff(&explain::ending(recorded), &explain::ending(ending));
            return Err(self.diverge("the turn ends differently", diff));
        }

        self.player.reach(end).await?;
        let last_ending = self.player.state().last_ending;
        if let Some((at, recorded_ms)) = last_ending {
            let gap = script.records()[end].unix_ms.saturating_sub(recorded_ms);
            tokio::time::sleep_until(at + Duration::from_millis(gap).min(LONGEST_GAP)).await;
        }
        self.pass(end).await.map(drop)
    }

    pub(super) async fn shared_outcome(self) -> Result<SharedCue<'a>> {
        self.start();
        let script = &self.player.script;
        match self.unit.end.map(|end| (end, script.event(end))) {
            Some((end, Event::SharedFinished(finished)))
                if finished.outcome != SharedOutcome::Abandoned =>
            {
                self.pass(end).await.map(|_| SharedCue::Recorded(&finished.outcome))
            }
            _ => self
                .run_out()
                .await
                .map(|()| SharedCue::Live(script.event(self.unit.start).effect())),
        }
    }

    /// Lets the cursor pass whatever is left of the unit.
    pub(crate) fn give_up(&self) {
        if !self.is_given_up.swap(true, Ordering::Relaxed) {
            self.player.waive(self.unit.members.iter().copied());
        }
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let mut state = self.player.state();
        if state.cursor <= self.unit.start && !self.player.script.was_cut_off(self.unit) {
            // It never started, so the unit belongs to a later call that opens in the same way.
            state.unclaimed.entry(self.scope.clone()).or_default().insert(self.number);
        } else {
            drop(state);
            self.give_up();
        }
    }
}
