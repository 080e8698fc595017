//! Choosing the next token.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::Fault;
use crate::chat::Vocabulary;

/// With a temperature, the choice is among this many of the likeliest tokens.
const TOP_K: usize = 40;

/// What the score of a word that the reply already has is divided by.
const REPETITION_PENALTY: f32 = 1.15;

/// From this length on, ending grows more attractive by [`ENDING_BONUS`] a token. A model scores
/// an ending highest where a thought is complete, so that is where the reply stops.
const LONG_ENOUGH: usize = 96;
const ENDING_BONUS: f32 = 0.08;

/// The tokens by which a tiny model is kept from looping and rambling.
pub(crate) struct Steering {
    /// By token. Only words are penalised, since punctuation has to repeat.
    is_word: Vec<bool>,
    text_endings: Vec<u32>,
    json_endings: Vec<u32>,
}

impl Steering {
    pub(crate) fn new(vocabulary: &Vocabulary) -> Self {
        let tokens = || (0..).take(vocabulary.len()).map(|id| (id, vocabulary.bytes(id)));
        let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || !byte.is_ascii();
        let closes = |bytes: &[u8]| matches!(bytes, b"\"" | b".\"" | b"\"]" | b"\"}" | b"]" | b"}");
        Self {
            is_word: tokens().map(|(_, bytes)| bytes.iter().any(is_letter)).collect(),
            text_endings: vocabulary.stops().to_vec(),
            json_endings: tokens().filter(|(_, bytes)| closes(bytes)).map(|(id, _)| id).collect(),
        }
    }
}

pub(crate) struct Sampler {
    temperature: Option<f32>,
    steering: Option<Arc<Steering>>,
    is_json: bool,
    picked: BTreeSet<usize>,
    count: usize,
    random: fastrand::Rng,
}

impl Sampler {
    /// Without a positive temperature it always picks the likeliest token.
    pub(crate) fn new(
        temperature: Option<f64>,
        steering: Option<Arc<Steering>>,
        is_json: bool,
    ) -> Self {
        Self {
            temperature: temperature.map(|t| t as f32).filter(|&t| t > 0.0),
            steering,
            is_json,
            picked: BTreeSet::new(),
            count: 0,
            random: fastrand::Rng::new(),
        }
    }

    /// How many tokens have been picked.
    pub(crate) fn count(&self) -> usize {
        self.count
    }

    /// Picks among the tokens whose score is finite.
    pub(crate) fn pick(&mut self, logits: &mut [f32]) -> Result<u32, Fault> {
        self.steer(logits);
        let allowed = logits.iter().copied().enumerate().filter(|(_, score)| score.is_finite());
        let token = match self.temperature {
            None => allowed.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(token, _)| token),
            Some(temperature) => self.draw(allowed.collect(), temperature),
        };
        let token = token.ok_or("no token can come next; the weights may be damaged")?;
        self.picked.insert(token);
        self.count += 1;
        Ok(u32::try_from(token)?)
    }

    fn steer(&self, logits: &mut [f32]) {
        let Some(steering) = &self.steering else { return };
        for &token in self.picked.iter().filter(|&&token| steering.is_word[token]) {
            let score = &mut logits[token];
            *score = (*score / REPETITION_PENALTY).min(*score * REPETITION_PENALTY);
        }
        let bonus = ENDING_BONUS * self.count.saturating_sub(LONG_ENOUGH) as f32;
        let endings = if self.is_json { &steering.json_endings } else { &steering.text_endings };
        for &token in endings {
            logits[token as usize] += bonus;
        }
    }

    fn draw(&mut self, mut candidates: Vec<(usize, f32)>, temperature: f32) -> Option<usize> {
        if candidates.len() > TOP_K {
            candidates.select_nth_unstable_by(TOP_K, |a, b| b.1.total_cmp(&a.1));
            candidates.truncate(TOP_K);
        }
        let best = candidates.iter().map(|&(_, score)| score).reduce(f32::max)?;
        let weight = |score: f32| ((score - best) / temperature).exp();
        let mut left = self.random.f32() * candidates.iter().map(|c| weight(c.1)).sum::<f32>();
        let drawn = candidates.iter().find(|&&(_, score)| {
            left -= weight(score);
            left < 0.0
        });
        drawn.or(candidates.last()).map(|&(token, _)| token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Token 0 is a word, 1 is punctuation and 2 ends the turn.
    fn steering() -> Steering {
        Steering { is_word: vec![true, false, false], text_endings: vec![2], json_endings: vec![] }
    }

    #[test]
    fn a_word_is_penalised_for_repeating_and_punctuation_is_not() {
        let mut sampler = Sampler::new(None, Some(steering().into()), false);
        let picks = [(); 3].map(|()| sampler.pick(&mut [10.0, 9.5, 9.0]).unwrap());
        assert_eq!(picks, [0, 1, 1]);
    }

    #[test]
    fn a_long_reply_comes_to_an_end() {
        let mut sampler = Sampler::new(None, Some(steering().into()), false);
        let length = (0..1000).position(|_| sampler.pick(&mut [0.0, 10.0, 5.0]).unwrap() == 2);
        assert_eq!(length, Some(LONG_ENOUGH + 63));
    }

    #[test]
    fn a_temperature_draws_in_proportion_and_never_a_masked_token() {
        let mut sampler = Sampler::new(Some(1.0), None, false);
        sampler.random.seed(1);
        let mut drawn = [0; 3];
        for _ in 0..4000 {
            drawn[sampler.pick(&mut [3f32.ln(), f32::NEG_INFINITY, 0.0]).unwrap() as usize] += 1;
        }
        assert!((2850..3150).contains(&drawn[0]) && drawn[1] == 0, "{drawn:?}");
    }

    #[test]
    fn scores_that_are_no_numbers_are_an_error() {
        assert!(Sampler::new(None, None, false).pick(&mut [f32::NAN; 3]).is_err());
    }
}
