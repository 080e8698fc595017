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

    /// The longest start of `prompt` that has been read: by `agent`, whose history is given up, or
    /// else in a kept or `running` history, which is copied. The prompt's last token is never in
    /// it, since reading that token is what yields the reply's first.
    pub(crate) fn take<'a>(
        &'a mut self,
        agent: &str,
        prompt: &[u32],
        running: impl Iterator<Item = &'a History>,
    ) -> History {
        let prompt = &prompt[..prompt.len().saturating_sub(1)];
        let common = |history: &History| {
            history.tokens().iter().zip(prompt).take_while(|(a, b)| a == b).count()
        };
        let mut own = self.remove(agent).unwrap_or_default();
        own.truncate(common(&own));
        let others = self.histories.iter().map(|(_, history)| history).chain(running);
        match others.map(|other| (other, common(other))).max_by_key(|&(_, length)| length) {
            Some((other, length)) if length > own.tokens().len() => other.copy_start(length),
            _ => own,
        }
    }

    /// Stores `history`, and forgets the oldest others until the total is within the bound.
    pub(crate) fn keep(&mut self, agent: String, mut history: History) {
        if history.tokens().is_empty() {
            return;
        }
        self.remove(&agent);
        history.shrink_to_fit();
        self.histories.push_back((agent, history));
        while self.histories.len() > 1 && self.tokens() > self.max_tokens {
            self.histories.pop_front();
        }
    }

    fn remove(&mut self, agent: &str) -> Option<History> {
        let place = self.histories.iter().position(|(owner, _)| owner == agent)?;
        self.histories.remove(place).map(|(_, history)| history)
    }

    fn tokens(&self) -> usize {
        self.histories.iter().map(|(_, history)| history.tokens().len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(prefixes: &mut Prefixes, agent: &str, prompt: &[u32]) -> Vec<u32> {
        prefixes.take(agent, prompt, [].into_iter()).tokens().to_vec()
    }

    #[test]
    fn any_agent_gets_what_its_prompt_starts_with() {
        let cases: [(&[u32], &[u32]); 4] =
            [(&[1, 2, 3, 4], &[1, 2, 3]), (&[1, 9, 3], &[1]), (&[1, 2, 3], &[1, 2]), (&[9], &[])];
        for (prompt, reused) in cases {
            let mut prefixes = Prefixes::new(10);
            prefixes.keep("a".into(), History::of(&[1, 2, 3]));
            assert_eq!(take(&mut prefixes, "b", prompt), reused);
            assert_eq!(take(&mut prefixes, "a", prompt), reused);
            assert_eq!(prefixes.tokens(), 0);
        }
    }

    #[test]
    fn the_longest_start_wins_wherever_it_is() {
        let mut prefixes = Prefixes::new(10);
        prefixes.keep("a".into(), History::of(&[1, 9]));
        prefixes.keep("b".into(), History::of(&[1, 2, 9]));
        let running = History::of(&[1, 2, 3, 9]);
        assert_eq!(
            prefixes.take("a", &[1, 2, 3, 4, 5], [&running].into_iter()).tokens(),
            [1, 2, 3]
        );
    }

    #[test]
    fn the_oldest_history_goes_first_and_the_newest_always_stays() {
        let mut prefixes = Prefixes::new(4);
        for (agent, token) in [("a", 1), ("b", 2), ("c", 3), ("c", 4)] {
            prefixes.keep(agent.into(), History::of(&[token; 2]));
        }
        let kept = [1, 2, 3, 4].map(|token| take(&mut prefixes, "e", &[token; 3]).len());
        assert_eq!(kept, [0, 2, 0, 2]);
        prefixes.keep("d".into(), History::of(&[7; 9]));
        assert_eq!(prefixes.tokens(), 9);
    }
}
