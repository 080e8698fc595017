//! Keeps agents from talking among themselves without cause, or without end.

use std::cmp::Reverse;

use folkmoot_core::hook::{
    Decision, Direction, HookError, HookSpec, Occasion, Passage, Phase, Subject, Verdict,
};
use folkmoot_core::{Hook, async_trait};

/// Checks an agent's messages to other agents. A user's messages are not its concern.
///
/// A message passes if it is addressed to someone, if it @mentions another agent of the pool, or
/// if its sender takes part in a roundtable. Any other is blocked under `enforce` and flagged
/// otherwise. A chain of messages that answer each other is halted past the hop limit.
///
/// A mention is `@` and a whole name, in any letter case and any script: `@Fact Checker`,
/// `请@审稿看看`. An e-mail address is not one.
#[derive(Debug, Clone)]
pub struct RoutingHook {
    max_hops: u32,
}

impl RoutingHook {
    /// The hop limit unless [another](Self::max_hops) is set.
    pub const DEFAULT_MAX_HOPS: u32 = 8;

    /// A hook with the default hop limit.
    pub fn new() -> Self {
        Self { max_hops: Self::DEFAULT_MAX_HOPS }
    }

    /// Sets how many messages a chain may have.
    #[must_use]
    pub fn max_hops(mut self, max_hops: u32) -> Self {
        self.max_hops = max_hops;
        self
    }
}

impl Default for RoutingHook {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Hook for RoutingHook {
    fn spec(&self) -> HookSpec {
        HookSpec::new("interagent-routing").priority(20)
    }

    fn applies_to(&self, occasion: &Occasion<'_>) -> bool {
        to_agents(occasion).is_some()
    }

    async fn check(&self, occasion: &Occasion<'_>) -> Result<Decision, HookError> {
        let Some(passage) = to_agents(occasion) else { return Ok(Decision::pass()) };
        if passage.hops > self.max_hops {
            let reason = format!(
                "this chain of messages has reached its limit of {} hops (`max_hops`); go on \
                 without sending another",
                self.max_hops
            );
            return Ok(Decision::new(Verdict::Halt, reason));
        }
        if passage.recipient.is_some()
            || passage.in_roundtable
            || mentions_another(passage.text, passage.agents, occasion.agent)
        {
            return Ok(Decision::pass());
        }
        let reason = "the message is for nobody in particular; address it, or @mention an agent";
        Ok(Decision::new(Verdict::Block, reason))
    }
}

fn to_agents<'a>(occasion: &Occasion<'a>) -> Option<Passage<'a>> {
    match (occasion.phase, occasion.subject) {
        (Phase::Before, Subject::Message(passage)) if passage.direction == Direction::ToAgents => {
            Some(passage)
        }
        _ => None,
    }
}

fn mentions_another(text: &str, agents: &[String], sender: &str) -> bool {
    let text = text.to_lowercase();
    let mut names: Vec<_> =
        agents.iter().map(|name| (name.to_lowercase(), name != sender)).collect();
    // Longest first, so that `@Ann Lee` is no mention of `Ann`.
    names.sort_by_key(|(name, is_other)| Reverse((name.len(), *is_other)));
    text.match_indices(['@', '＠']).any(|(at, sign)| {
        let rest = &text[at + sign.len()..];
        let named = |(name, _): &&(String, bool)| {
            rest.strip_prefix(name.as_str()).is_some_and(|after| ends_a_name(name, after))
        };
        !text[..at].ends_with(continues_a_word)
            && names.iter().find(named).is_some_and(|(_, is_other)| *is_other)
    })
}

fn ends_a_name(name: &str, after: &str) -> bool {
    // `@ann.com` is a domain and `@ann-2` another name.
    if let Some(joined) = after.strip_prefix(['.', '-', '_']) {
        return !joined.starts_with(continues_a_word);
    }
    !after.starts_with(continues_a_word) || name.ends_with(is_unspaced)
}

fn continues_a_word(c: char) -> bool {
    c.is_alphanumeric() && !is_unspaced(c)
}

/// Scripts in which no space follows a name: those of Southeast Asia, China, Japan and Korea.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{2e80}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7af}' | '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{3ffff}')
}
