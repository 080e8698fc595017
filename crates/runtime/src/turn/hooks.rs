//! Running an agent's hooks.

use folkmoot_core::event::{Consequence, HookDecided};
use folkmoot_core::hook::{Direction, Occasion, Passage, Phase, Subject};
use folkmoot_core::{Blocked, Event, Result};

use super::context::TurnContext;
use crate::instance::AgentInstance;

/// What the hooks made of something that none of them blocked.
#[derive(Default)]
pub(super) struct Screened {
    /// Why it needs approval.
    pub(super) asks: Vec<String>,
    pub(super) warnings: Vec<String>,
}

/// Whether a hook may yet stop the answer, which must then not be streamed beforehand.
pub(super) fn guards_output(instance: &AgentInstance) -> bool {
    let answer = Subject::Message(Passage::new(Direction::Output, ""));
    let occasion = Occasion::new(&instance.agent.name, Phase::Before, answer);
    instance.hooks.iter().any(|bound| {
        bound.is_strict(instance.enforcement) && bound.applies(&occasion, instance.enforcement)
    })
}

impl TurnContext<'_> {
    /// Runs the hooks in order, until one blocks.
    pub(super) async fn screen(
        &self,
        phase: Phase,
        subject: Subject<'_>,
    ) -> Result<Screened, Blocked> {
        let (instance, mode) = (self.instance, self.instance.enforcement);
        let runtime = &self.run.runtime;
        let mut occasion = Occasion::new(&instance.agent.name, phase, subject);
        occasion.secrets = &runtime.0.secrets;
        let mut screened = Screened::default();
        for bound in &instance.hooks {
            if !bound.applies(&occasion, mode) {
                continue;
            }
            let (mut decision, consequence) = bound.decide(&occasion, mode).await;
            decision.reason = runtime.redact(&decision.reason).into_owned();
            let (hook, reason) = (bound.spec.name.clone(), decision.reason.clone());
            let mut decided =
                HookDecided::new(hook.clone(), phase, label(subject), decision, mode, consequence);
            if let Subject::Tool(tool) = subject {
                decided.call_id = Some(tool.call.id.clone());
            }
            self.record(Event::HookDecided(decided));
            match consequence {
                Consequence::Blocked => {
                    return Err(Blocked::new(
                        instance.agent.name.to_string(),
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

    /// Runs the hooks around the agent's start, if this is its first turn.
    pub(super) async fn screen_start(&self, is_first_turn: bool) -> Result<()> {
        if is_first_turn { self.screen_around(Subject::Start).await } else { Ok(()) }
    }

    pub(super) async fn screen_message(&self, direction: Direction, text: &str) -> Result<()> {
        self.screen_around(Subject::Message(Passage::new(direction, text))).await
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
