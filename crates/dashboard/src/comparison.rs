//! Two runs, with their steps aligned and the words that differ marked.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use folkmoot::Spend;
use serde::Serialize;
use similar::{Algorithm, ChangeTag, DiffOp, TextDiff};

/// Past this, what is left of a text or of the steps is taken as different throughout.
const PATIENCE: Duration = Duration::from_millis(200);
/// How many of the equal steps in one fold can be read there.
const STEPS_IN_A_FOLD: usize = 10;

/// What is compared of one run.
#[derive(Debug, Default)]
pub(crate) struct Side {
    pub(crate) request: String,
    pub(crate) result: String,
    /// Each agent's model and system prompt.
    pub(crate) agents: BTreeMap<Arc<str>, (String, Arc<str>)>,
    pub(crate) steps: Vec<Step>,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Step {
    pub(crate) agent: Arc<str>,
    pub(crate) turn: u32,
    pub(crate) step: Option<u32>,
    pub(crate) model: Option<String>,
    pub(crate) spent: Spend,
    pub(crate) is_reused: bool,
    #[serde(skip)]
    pub(crate) input: String,
    /// Its replies, calls and results.
    #[serde(skip)]
    pub(crate) said: String,
}

/// Two texts in pieces, each of which is in both (`same`), on the `left` or on the `right`.
#[derive(Debug, Serialize)]
pub(crate) struct Marked(Vec<(&'static str, String)>);

/// Something that the runs were given, and that differs.
#[derive(Debug, Serialize)]
pub(crate) struct Change {
    /// `request`, `model`, `prompt` or `members`.
    what: &'static str,
    agents: Vec<Arc<str>>,
    text: Marked,
}

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Row<'a> {
    Equal { count: usize, steps: Vec<(&'a Step, &'a str)> },
    Different { left: Option<&'a Step>, right: Option<&'a Step>, input: Marked, said: Marked },
}

/// Steps that are shown in one row.
pub(crate) enum Aligned<'a> {
    Equal(Vec<&'a Step>),
    Different(Option<&'a Step>, Option<&'a Step>),
}

impl Marked {
    pub(crate) fn of(left: &str, right: &str) -> Self {
        let diff = TextDiff::configure().timeout(PATIENCE).diff_words(left, right);
        let mut pieces: Vec<(&str, String)> = Vec::new();
        for change in diff.iter_all_changes() {
            let side = match change.tag() {
                ChangeTag::Equal => "same",
                ChangeTag::Delete => "left",
                ChangeTag::Insert => "right",
            };
            match pieces.last_mut().filter(|(last, _)| *last == side) {
                Some((_, text)) => text.push_str(change.value()),
                None => pieces.push((side, change.value().to_owned())),
            }
        }
        Self(pieces)
    }
}

impl Side {
    /// Agents that changed in the same way share one entry.
    pub(crate) fn changes(&self, right: &Self) -> Vec<Change> {
        let names = |side: &Self| side.agents.keys().cloned().collect::<Vec<_>>().join(", ");
        let (own_names, other_names) = (names(self), names(right));
        let whole =
            [("request", &*self.request, &*right.request), ("members", &*own_names, &*other_names)];
        let mut found = Vec::from_iter(whole.map(|change| (change, Vec::new())));
        for (agent, (model, prompt)) in &self.agents {
            let Some((other_model, other_prompt)) = right.agents.get(agent) else { continue };
            for change in [("model", &**model, &**other_model), ("prompt", prompt, other_prompt)] {
                match found.iter_mut().find(|(known, _)| *known == change) {
                    Some((_, agents)) => agents.push(Arc::clone(agent)),
                    None => found.push((change, vec![Arc::clone(agent)])),
                }
            }
        }
        let differing = found.into_iter().filter(|((_, left, right), _)| left != right);
        differing
            .map(|((what, left, right), agents)| Change {
                what,
                agents,
                text: Marked::of(left, right),
            })
            .collect()
    }

    /// Steps pair up by agent and turn, since agents that run at once may start in any order. Those
    /// that are left pair up by their places.
    pub(crate) fn align<'a>(&'a self, right: &'a Self) -> Vec<Aligned<'a>> {
        let key = |step: &'a Step| (&*step.agent, step.turn);
        let places = BTreeMap::from_iter(self.steps.iter().map(key).zip(0_usize..));
        let mut others = Vec::from_iter(&right.steps);
        let mut shared =
            Vec::from_iter(others.iter().copied().filter(|it| places.contains_key(&key(it))));
        shared.sort_by_key(|it| places.get(&key(it)));
        let slots = others.iter_mut().filter(|it| places.contains_key(&key(it)));
        slots.zip(shared).for_each(|(slot, step)| *slot = step);

        let (own_keys, other_keys) = (
            Vec::from_iter(self.steps.iter().map(key)),
            Vec::from_iter(others.iter().copied().map(key)),
        );
        let deadline = Some(Instant::now() + PATIENCE);
        let operations = similar::capture_diff_slices_deadline(
            Algorithm::Patience,
            &own_keys,
            &other_keys,
            deadline,
        );
        let mut rows = Vec::new();
        for (_, own, other) in operations.iter().map(DiffOp::as_tag_tuple) {
            for at in 0..own.len().max(other.len()) {
                let (left, right) =
                    (self.steps[own.clone()].get(at), others[other.clone()].get(at).copied());
                let equal =
                    left.zip(right).filter(|(one, other)| one.is_like(other)).map(|(step, _)| step);
                match (equal, rows.last_mut()) {
                    (Some(step), Some(Aligned::Equal(steps))) => steps.push(step),
                    (Some(step), _) => rows.push(Aligned::Equal(vec![step])),
                    (None, _) => rows.push(Aligned::Different(left, right)),
                }
            }
        }
        rows
    }
}

impl Step {
    fn is_like(&self, other: &Self) -> bool {
        (&self.agent, &self.input, &self.said) == (&other.agent, &other.input, &other.said)
    }
}

impl<'a> Aligned<'a> {
    pub(crate) fn marked(self) -> Row<'a> {
        match self {
            Self::Equal(steps) => {
                let shown =
                    steps.iter().take(STEPS_IN_A_FOLD).map(|step| (*step, &*step.said)).collect();
                Row::Equal { count: steps.len(), steps: shown }
            }
            Self::Different(left, right) => {
                let mark = |text: fn(&Step) -> &str| {
                    Marked::of(left.map_or("", text), right.map_or("", text))
                };
                Row::Different {
                    left,
                    right,
                    input: mark(|it| &it.input),
                    said: mark(|it| &it.said),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn side(agents: &[u8]) -> Side {
        let step = |agent: &u8| Step {
            agent: agent.to_string().into(),
            turn: 1,
            step: None,
            model: None,
            spent: Spend::default(),
            is_reused: false,
            input: String::new(),
            said: String::new(),
        };
        Side { steps: agents.iter().map(step).collect(), ..Side::default() }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn each_side_of_a_marked_text_is_whole(left in "[ab é\n]{0,40}", right in "[ab é\n]{0,40}") {
            let Marked(pieces) = Marked::of(&left, &right);
            let without = |other| pieces.iter().filter(|(side, _)| *side != other).map(|(_, text)| &**text).collect::<String>();
            prop_assert_eq!((without("right"), without("left")), (left, right));
        }

        #[test]
        fn equal_steps_pair_up_in_any_order_and_none_is_lost(
            left in proptest::sample::subsequence(Vec::from_iter(0..8_u8), 0..=8).prop_shuffle(),
            right in proptest::sample::subsequence(Vec::from_iter(0..8_u8), 0..=8).prop_shuffle(),
        ) {
            let (one, other, mut counts) = (side(&left), side(&right), [0; 3]);
            for row in one.align(&other) {
                match row {
                    Aligned::Equal(steps) => counts[0] += steps.len(),
                    Aligned::Different(own, other) => {
                        counts[1] += usize::from(own.is_some());
                        counts[2] += usize::from(other.is_some());
                    }
                }
            }
            let shared = left.iter().filter(|it| right.contains(it)).count();
            prop_assert_eq!(counts, [shared, left.len() - shared, right.len() - shared]);
        }
    }
}
