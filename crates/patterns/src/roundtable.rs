//! Agents speak in turn, and one of them sums up with a consensus score.

mod consensus;
mod floor;
mod meeting;
mod minutes;
mod trigger;

use std::collections::HashSet;
use std::ops::RangeInclusive;

use folkmoot_core::{Error, Result};
use folkmoot_runtime::{Pool, Session};
use serde_json::Value;

pub use self::meeting::Meeting;
pub use self::minutes::{Minutes, Remark, RemarkKind};
pub use self::trigger::Trigger;
use crate::prompts::Wording;
use crate::transcript;

/// A discussion among sessions that you already have. The first advocates, the second criticises,
/// and the rest are neutral.
///
/// ```
/// use folkmoot_patterns::Roundtable;
/// use folkmoot_providers::mock::Mock;
/// use folkmoot_runtime::{Agent, Runtime};
///
/// # #[tokio::main] async fn main() -> folkmoot_core::Result<()> {
/// let mock = Mock::new().script("bo", ["Builds get slow.", "One repository.\nConsensus: 80%"]);
/// let pool = Runtime::new(mock).collaborate().open()?;
/// let speakers = [pool.add(Agent::new("ana"))?, pool.add(Agent::new("bo"))?];
///
/// let minutes = Roundtable::new("Monorepo or polyrepo?", speakers).rounds(1).run(&pool).await?;
/// assert_eq!((minutes.remarks().len(), minutes.consensus()), (2, Some(0.8)));
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Roundtable {
    topic: String,
    /// What stands for the topic in a recording.
    arguments: Value,
    wording: Wording,
    speakers: Vec<Session>,
    rounds: u32,
    synthesizer: Option<Session>,
}

impl Roundtable {
    /// How many agents may speak.
    pub const SPEAKERS: RangeInclusive<usize> = 2..=10;
    /// The rounds, unless [others](Self::rounds) are set.
    pub const DEFAULT_ROUNDS: u32 = 2;
    /// The most rounds.
    pub const MAX_ROUNDS: u32 = 50;

    /// A roundtable at which `speakers` take their turns in this order.
    pub fn new(topic: impl Into<String>, speakers: impl IntoIterator<Item = Session>) -> Self {
        let topic = topic.into();
        Self::of_team(&transcript::inert(&topic), speakers, Wording::default())
            .topic_arguments(topic.into())
    }

    /// The same for a topic that is safe to put in a prompt as it is.
    pub(crate) fn of_team(
        topic: &str,
        speakers: impl IntoIterator<Item = Session>,
        wording: Wording,
    ) -> Self {
        Self {
            topic: topic.to_owned(),
            arguments: Value::Null,
            wording,
            speakers: speakers.into_iter().collect(),
            rounds: Self::DEFAULT_ROUNDS,
            synthesizer: None,
        }
    }

    /// Sets how often each agent speaks.
    pub fn rounds(self, rounds: u32) -> Self {
        Self { rounds, ..self }
    }

    /// Sets who sums up. The default is the last speaker.
    pub fn synthesizer(self, synthesizer: Session) -> Self {
        Self { synthesizer: Some(synthesizer), ..self }
    }

    /// Says what the topic was made from, so that it can be reworded and a recording still
    /// replays. See [`Session::keyed`].
    pub fn topic_arguments(self, arguments: Value) -> Self {
        Self { arguments, ..self }
    }

    /// Holds the whole discussion. Safe to cancel.
    ///
    /// # Errors
    /// As for [`open`](Self::open), and when a turn fails. To go on after that, use a [`Meeting`].
    pub async fn run(self, pool: &Pool) -> Result<Minutes> {
        let mut meeting = self.open(pool).await?;
        while meeting.next_turn().await?.is_some() {}
        meeting.close().await
    }

    /// Seats the speakers, who must be of `pool`, and leaves it to you to call each turn.
    /// Safe to cancel.
    ///
    /// # Errors
    /// When there are too few or too many speakers or rounds, or one speaker is there twice.
    /// Nothing has been spent then.
    pub async fn open(self, pool: &Pool) -> Result<Meeting<'_>> {
        check_speakers(self.speakers.len())
            .and(check_rounds(self.rounds))
            .map_err(Error::Invalid)?;
        let mut names = HashSet::new();
        if let Some(name) = self.speakers.iter().map(Session::name).find(|it| !names.insert(*it)) {
            return Err(Error::Invalid(format!("`{name}` has two seats at the table; remove one")));
        }
        Meeting::open(self, pool).await
    }
}

pub(crate) fn check_speakers(count: usize) -> Result<(), String> {
    let (least, most) = Roundtable::SPEAKERS.into_inner();
    match Roundtable::SPEAKERS.contains(&count) {
        true => Ok(()),
        false => Err(format!(
            "a roundtable has {least} to {most} speakers, and this one has {count}; {}",
            if count < least { "add another" } else { "remove some" }
        )),
    }
}

fn check_rounds(rounds: u32) -> Result<(), String> {
    match rounds {
        1..=Roundtable::MAX_ROUNDS => Ok(()),
        _ => Err(format!("`rounds` is {rounds}; use 1 to {}", Roundtable::MAX_ROUNDS)),
    }
}

#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
