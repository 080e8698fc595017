//! Showing a recorded turn to those who listen, and checking it against the agent.

use std::sync::Arc;

use folkmoot_core::event::Ending;
use folkmoot_core::{Event, Result};

use super::context::TurnContext;
use crate::instance::{AgentInstance, Callee};
use crate::replay::Claim;

/// Which of its agent's turns the claim is.
pub(super) fn number(claim: &Claim<'_>) -> u32 {
    match &claim.opening().event {
        Event::TurnStarted(started) => started.turn,
        _ => 0,
    }
}

impl TurnContext<'_> {
    /// Streams the turn as it went, each reply in one piece.
    pub(super) async fn play(&self, claim: &Claim<'_>) -> Result<()> {
        if self.run.is_replay() {
            check(claim, self.instance, &claim.subagents())?;
        }
        // Its caller may have dropped it on seeing these words, which the record of them follows.
        let last_words = claim.records().rev().take(2).find_map(|record| match &record.event {
            Event::AttemptFailed(failed) => Some((failed.effect, failed.partial.as_str())),
            _ => None,
        });
        let mut is_quiet = false;
        let show = |event: &Event| {
            match event {
                Event::ModelRequested(request) => {
                    is_quiet = self.guards_output || request.is_summary();
                    let words =
                        last_words.filter(|(effect, _)| *effect == request.effect && !is_quiet);
                    self.show(words.map_or("", |it| it.1));
                }
                Event::ModelReplied(replied) if !is_quiet => self.show(&replied.message.text()),
                Event::TurnFinished(it) if it.ending == Ending::Answered && self.guards_output => {
                    claim.answer().iter().for_each(|answer| self.show(answer.text()));
                }
                _ => {}
            }
            self.listener.follow(event);
        };
        claim.play(show).await
    }
}

/// Checks `instance`, and those of the turn's `subagents` that are under it.
fn check(claim: &Claim<'_>, instance: &Arc<AgentInstance>, subagents: &[Arc<str>]) -> Result<()> {
    claim.check_agent(&instance.path, &instance.chain().description.agent)?;
    for path in subagents {
        let call = path
            .strip_prefix(&*instance.path)
            .and_then(|it| it.strip_prefix('/')?.rsplit_once('#'));
        // A leader's ruling has a word in its label, and is no agent of the user's.
        if let Some((name, label)) = call.filter(|(_, label)| !label.contains(char::is_alphabetic))
            && let Ok(Callee::Agent(agent)) = instance.subagent(name)
        {
            check(claim, &instance.child(&agent, label)?, subagents)?;
        }
    }
    Ok(())
}
