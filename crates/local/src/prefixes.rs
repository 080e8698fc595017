//! What each agent has already had the model read.

use std::collections::VecDeque;

use crate::net::History;

/// One history for each agent, least recently used first.
pub(crate) struct Prefixes {
    histories: VecDeque<(String, History)>,
    max_tokens: usize,
}

impl Prefixes {
    pub(crate) fn new(max_tokens: usize) -> Self {
        Self { histories: VecDeque::new(), max_tokens }
    }

    /// The part of `agent`'s history that `prompt` starts with. The prompt's last token is never in
    /// it, since reading that token is what yields the reply's first.
    pub(crate) fn take(&mut self, agent: &str, prompt: &[u32]) -> History {
        let place = self.histories.iter().position(|(owner, _)| owner == agent);
        let (_, mut history) = place.and_then(|at| self.histories.remove(at)).unwrap_or_default();
        let common = history.tokens().iter().zip(prompt).take_while(|(a, b)| a == b).count();
        history.truncate(common.min(prompt.len().saturating_sub(1)));
        history
    }

    /// Stores `history`, and forgets the oldest others until the total is within the bound.
    pub(crate) fn keep(&mut self, agent: &str, mut history: History) {
        if history.tokens().is_empty() {
            return;
        }
        history.shrink_to_fit();
        self.histories.push_back((agent.to_owned(), history));
        while self.histories.len() > 1 && self.tokens() > self.max_tokens {
            self.histories.pop_front();
        }
    }

    fn tokens(&self) -> usize {
        self.histories.iter().map(|(_, history)| history.tokens().len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_gets_back_what_its_prompt_starts_with() {
        let cases: [(&[u32], &[u32]); 4] =
            [(&[1, 2, 3, 4], &[1, 2, 3]), (&[1, 9, 3], &[1]), (&[1, 2, 3], &[1, 2]), (&[9], &[])];
        for (prompt, reused) in cases {
            let mut prefixes = Prefixes::new(10);
            prefixes.keep("a", History::of(&[1, 2, 3]));
            assert!(prefixes.take("b", prompt).tokens().is_empty());
            assert_eq!(prefixes.take("a", prompt).tokens(), reused);
        }
    }

    #[test]
    fn the_oldest_history_goes_first_and_the_newest_always_stays() {
        let mut prefixes = Prefixes::new(4);
        for agent in ["a", "b", "c"] {
            prefixes.keep(agent, History::of(&[1, 2]));
        }
        assert!(prefixes.take("a", &[1, 2, 3]).tokens().is_empty());
        assert_eq!(prefixes.tokens(), 4);
        prefixes.keep("d", History::of(&[7; 9]));
        assert_eq!(prefixes.tokens(), 9);
    }
}
