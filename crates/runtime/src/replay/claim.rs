//! Finding a recorded operation for the code, and handing it back step by step.

use std::sync::Arc;

use folkmoot_core::event::{AgentAdded, Ending, SharedOp};
use folkmoot_core::{Divergence, Error, Event, Record, Result};

use super::cursor::{Cursor, Progress};
use super::diff;
use super::matching::{self, Request};
use super::replayer::Replayer;
use crate::answer::Answer;
use crate::conversation::Conversation;
use crate::journal::Origin;

/// A recorded operation that the code has asked for again. Dropping it lets the cursor go on.
pub(crate) struct Claim<'a> {
    replayer: &'a Replayer,
    operation: usize,
    /// Its records, each after its position.
    steps: Vec<(usize, Arc<Record>)>,
    /// How it ended, if the recording has that.
    pub(crate) ending: Option<Ending>,
}

impl Replayer {
    /// Finds what `origin` asks for in the recording, and waits for its moment. Without that it waits
    /// until the run is live, which a replay never is. Safe to cancel.
    pub(crate) async fn claim(
        &self,
        origin: &Origin,
        request: Request<'_>,
    ) -> Result<Option<Claim<'_>>> {
        let (found, end) = self.find(origin, request);
        match found {
            Ok(claim) => {
                self.reach(claim.steps[0].0).await?;
                if self.state.lock().playback.cursor.progress[claim.operation] != Progress::SetAside
                {
                    return Ok(Some(claim));
                }
                self.reach(end).await?;
            }
            Err(Some(unmatched)) => {
                let _waiting = scopeguard::guard(unmatched, |unmatched| {
                    self.state.lock().unmatched.retain(|other| !Arc::ptr_eq(other, &unmatched));
                });
                self.reach(if self.is_replay() { usize::MAX } else { end }).await?;
            }
            Err(None) => {}
        }
        Ok(None)
    }

    /// The claim, or else how the request differs if the run is not live; and the recording's end.
    fn find(
        &self,
        origin: &Origin,
        request: Request<'_>,
    ) -> (Result<Claim<'_>, Option<Arc<Divergence>>>, usize) {
        let mut state = self.state.lock();
        let (cursor, caller) =
            (&mut state.playback.cursor, (origin.agent.clone(), origin.within()));
        let end = cursor.index.entries.len();
        let found = match cursor.find(&caller, request) {
            Ok(operation) => {
                cursor.set(operation, Progress::Claimed(0));
                Ok(self.claim_of(cursor, operation))
            }
            Err(_) if self.is_live() => Err(None),
            Err(mismatch) => {
                let expected = cursor.unclaimed(&caller).next();
                let unmatched =
                    diff::unmatched(&cursor.index, &origin.agent, (request, mismatch), expected);
                Err(Some(Arc::clone(state.unmatched.push_mut(Arc::new(unmatched)))))
            }
        };
        // The cursor waits for the first request, so that earlier spend finds the agents' accounts.
        self.advance(state);
        (found, end)
    }

    fn claim_of(&self, cursor: &Cursor, operation: usize) -> Claim<'_> {
        let steps = cursor.index.operations[operation].steps.iter();
        let steps = steps.map(|at| (*at, Arc::clone(cursor.index.record(*at)))).collect();
        Claim { replayer: self, operation, steps, ending: cursor.index.ending(operation) }
    }

    /// Makes set-aside work stand again, if it is what `origin` asks for. A turn must also follow on
    /// `conversation`. What reads or overwrites shared state is done anew.
    pub(crate) fn restore(
        &self,
        origin: &Origin,
        request: Request<'_>,
        conversation: Option<&Conversation>,
    ) -> Option<Claim<'_>> {
        let mut state = self.state.lock();
        let playback = &mut state.playback;
        let index = &playback.set_aside.index;
        let can_stand = |operation: &usize| match (request, conversation) {
            (Request::Turn(..), Some(conversation)) => {
                let mut effects = index.steps(*operation).filter_map(|it| it.event.effect());
                index.turn(*operation).is_some_and(|it| it.turn == conversation.turns + 1)
                    && effects.next().is_some_and(|first| first > conversation.last_reply_effect)
                    // Its tools' work may have been on files that an amended run has laid out anew.
                    && !(index.operations[*operation].is_legacy && playback.cursor.optional_from == 0)
            }
            // What it approved may have been done anew since.
            (Request::Shared(SharedOp::Effect { name, .. }), _) if name == "approval" => false,
            (Request::Shared(SharedOp::Send { .. } | SharedOp::Effect { .. }), _) => {
                index.ending(*operation) == Some(Ending::Answered)
            }
            _ => false,
        };
        let caller = (origin.agent.clone(), None);
        let candidates = playback.set_aside.unclaimed(&caller).filter(|_| !origin.is_nested());
        let found = candidates
            .filter(can_stand)
            .find(|it| matching::check(index, *it, request, false).is_ok())?;
        let (operation, shown) = playback.restore_operation(&self.writer, found);
        let claim = self.claim_of(&playback.cursor, operation);
        drop(state);
        shown.iter().for_each(|record| self.writer.show(record));
        Some(claim)
    }
}

impl Claim<'_> {
    pub(crate) fn opening(&self) -> &Record {
        &self.steps[0].1
    }

    pub(crate) fn records(&self) -> impl DoubleEndedIterator<Item = &Record> {
        self.steps.iter().map(|(_, record)| &**record)
    }

    /// The last reply of a turn, with what the turn cost.
    pub(crate) fn answer(&self) -> Option<Answer> {
        matching::answer(self.records())
    }

    /// Whether its first step has been taken.
    pub(crate) fn has_started(&self) -> bool {
        self.replayer.state.lock().playback.cursor.progress[self.operation] != Progress::Claimed(0)
    }

    /// Takes each step when its moment has come, and gives it to `each`. If the recording stops in
    /// the operation, this returns when the run is live. If the caller dropped the operation, it
    /// waits to be dropped again. Safe to cancel.
    pub(crate) async fn play(&self, mut each: impl FnMut(&Event)) -> Result<()> {
        let replayer = self.replayer;
        for (position, record) in &self.steps {
            let is_end = matches!(record.event, Event::TurnFinished(_) | Event::SharedFinished(_));
            if is_end && self.ending == Some(Ending::Abandoned) && !replayer.is_live() {
                replayer.reach(usize::MAX).await?;
            }
            replayer.reach(*position).await?;
            let due = replayer.state.lock().watchdog.ending_due(record.unix_ms);
            if let (Event::TurnFinished(_), Some(due), false) =
                (&record.event, due, replayer.is_driven())
            {
                tokio::time::sleep_until(due).await;
            }
            each(&record.event);
            let mut state = replayer.state.lock();
            if let Progress::Claimed(_) = state.playback.cursor.progress[self.operation] {
                state.playback.cursor.set(self.operation, Progress::Claimed(position + 1));
                replayer.advance(state);
            }
        }
        if self.ending.is_none() {
            let end = replayer.state.lock().playback.cursor.index.entries.len();
            replayer.reach(end).await?;
            if replayer.is_replay() {
                return Err(self.diverge(
                    "the recording stops here, before the run's end; resume the run instead",
                    String::new(),
                ));
            }
        }
        Ok(())
    }

    /// In a replay, checks that what the user owns of `agent` is as it was in this turn, or as a
    /// resume or a fork changed it later.
    pub(crate) fn check_agent(&self, name: &Arc<str>, agent: &AgentAdded) -> Result<()> {
        let diff = {
            let index = &self.replayer.state.lock().playback.cursor.index;
            let all = index.descriptions.get(name).map_or(&[][..], Vec::as_slice);
            let in_force = all.partition_point(|at| *at < self.steps[0].0).saturating_sub(1);
            let diffs = all[in_force..].iter().map(|at| match &index.record(*at).event {
                Event::AgentAdded(recorded) => diff::of_agents(recorded, agent),
                _ => None,
            });
            diffs.collect::<Option<Vec<_>>>().and_then(|diffs| diffs.into_iter().next())
        };
        let what = if self.opening().agent.as_ref() == Some(name) {
            "its set-up has changed".to_owned()
        } else {
            format!("the set-up of `{name}` has changed")
        };
        diff.map_or(Ok(()), |diff| Err(self.diverge(&what, diff)))
    }

    /// The names of the sub-agents in this turn, unless a resume or a fork may have changed them.
    pub(crate) fn subagents(&self) -> Vec<Arc<str>> {
        let playback = &self.replayer.state.lock().playback;
        let index = &playback.cursor.index;
        let is_current = self.steps[0].0 > index.last_revision;
        let entries = index.operations[self.operation].nested.iter().map(|at| &index.entries[*at]);
        let added = entries.filter(|it| {
            is_current && !it.is_remote && matches!(it.record.event, Event::AgentAdded(_))
        });
        added.filter_map(|entry| entry.record.agent.clone()).collect()
    }

    fn diverge(&self, what: &str, diff: String) -> Error {
        let divergence =
            diff::at(&self.replayer.state.lock().playback.cursor.index, self.operation, what, diff);
        self.replayer.diverge(divergence)
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let mut state = self.replayer.state.lock();
        let cursor = &mut state.playback.cursor;
        match cursor.progress[self.operation] {
            // It never started, so the operation belongs to a later request that is the same.
            Progress::Claimed(0) if !cursor.index.was_cut_off(self.operation) => {
                cursor.set(self.operation, Progress::Unclaimed);
            }
            Progress::Claimed(_) => {
                cursor.set(self.operation, Progress::Released);
                self.replayer.advance(state);
            }
            _ => {}
        }
    }
}
