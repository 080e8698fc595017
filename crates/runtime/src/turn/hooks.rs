//! Running an agent's hooks.

use folkmoot_core::event::{Consequence, HookDecided};
use folkmoot_core::hook::{Direction, Occasion, Passage, Phase, Subject};
use folkmoot_core::{Blocked, Event, Result};

use super::Setting;
use crate::member::Member;

/// What the hooks made of something that none of them blocked.
#[derive(Default)]
pub(super) struct Screened {
    /// Why it needs approval.
    pub(super) asks: Vec<String>,
    pub(super) warnings: Vec<String>,
}

/// Whether a hook may yet stop the answer, which must then not be streamed beforehand.
pub(super) fn guards_output(member: &Member) -> bool {
    let answer = Subject::Message(Passage::new(Direction::Output, ""));
    let occasion = Occasion::new(&member.agent.name, Phase::Before, answer);
    member.gates.iter().any(|gate| {
        gate.is_strict(member.enforcement) && gate.applies(&occasion, member.enforcement)
    })
}

impl Setting<'_> {
    /// Runs the hooks in order, until one blocks.
    pub(super) async fn screen(
        &self,
        phase: Phase,
        subject: Subject<'_>,
    ) -> Result<Screened, Blocked> {
        let (member, mode) = (self.member, self.member.enforcement);
        let runtime = &member.commons.runtime;
        let mut occasion = Occasion::new(&member.agent.name, phase, subject);
        occasion.secrets = &runtime.0.secrets;
        let mut screened = Screened::default();
        for gate in &member.gates {
            if !gate.applies(&occasion, mode) {
                continue;
            }
            let (mut decision, consequence) = gate.decide(&occasion, mode).await;
            decision.reason = runtime.redact(&decision.reason).into_owned();
            let (hook, reason) = (gate.spec.name.clone(), decision.reason.clone());
            self.record(Event::HookDecided(HookDecided::new(
                hook.clone(),
                phase,
                label(subject),
                decision,
                mode,
                consequence,
            )));
            match consequence {
                Consequence::Blocked => {
                    return Err(Blocked::new(
                        member.agent.name.to_string(),
                        hook,
                        label(subject),
                        reason,
                    ));
                }
                Consequence::Asked => screened.asks.push(reason),
                Consequence::Warned => {
                    screened.warnings.push(format!("[warning from `{hook}`: {reason}]"))
                }
                _ => {}
            }
        }
        Ok(screened)
    }

    /// Runs the hooks around the agent's start, if this is its first turn, and around its input.
    pub(super) async fn screen_input(&self, is_first_turn: bool, text: &str) -> Result<()> {
        if self.member.gates.is_empty() || !self.seam.is_live_at_start(self.claim.as_ref()).await? {
            return Ok(());
        }
        let input = Subject::Message(Passage::new(Direction::Input, text));
        for subject in is_first_turn.then_some(Subject::Start).into_iter().chain([input]) {
            self.screen_around(subject).await?;
        }
        Ok(())
    }

    pub(super) async fn screen_answer(&self, text: &str) -> Result<()> {
        if !self.seam.is_live_at_end(self.claim.as_ref()).await? {
            return Ok(());
        }
        self.screen_around(Subject::Message(Passage::new(Direction::Output, text))).await
    }

    async fn screen_around(&self, subject: Subject<'_>) -> Result<()> {
        self.screen(Phase::Before, subject).await.map_err(Box::new)?;
        self.screen(Phase::After, subject).await.map_err(Box::new)?;
        Ok(())
    }
}

fn label(subject: Subject<'_>) -> String {
    match subject {
        Subject::Tool(tool) => format!("tool {}", tool.call.name),
        Subject::Message(Passage { direction: Direction::Input, .. }) => "input".to_owned(),
        Subject::Message(Passage { direction: Direction::Output, .. }) => "answer".to_owned(),
        Subject::Message(_) => "message".to_owned(),
        _ => "start".to_owned(),
    }
}
