//! Which runs, and which times, are asked for.

use std::str::FromStr;

use folkmoot_core::text::{excerpt, suggest};
use jiff::Timestamp;

use super::accounts::{Account, Charge};
use crate::app::AppError;

const DAY_MS: u64 = 86_400_000;
const STATES: [&str; 7] =
    ["running", "interrupted", "completed", "failed", "budget_exhausted", "cancelled", "waiting"];

/// Runs pass if they meet all that is set.
#[derive(Debug, Clone, Default)]
pub struct RunFilter {
    /// When they started.
    pub started: TimeRange,
    /// Their states. A run that stands at a question is `waiting`, whether or not its process has left.
    pub states: Vec<String>,
    /// Their team.
    pub team: Option<String>,
    /// Labels that they have.
    pub labels: Vec<(String, String)>,
    /// The start of their id, or words of their name, request or labels.
    pub search: Option<String>,
    /// Their [`kind`](super::RunRow::kind).
    pub kind: Option<String>,
    /// Their [`job`](super::RunRow::job).
    pub job: Option<String>,
    /// The API token that started them.
    pub owner: Option<String>,
    /// Their thread.
    pub thread: Option<String>,
    /// The start of the name of their thread.
    pub thread_prefix: Option<String>,
    /// Whether to leave out those whose records another of this home's runs has too.
    pub is_distinct: bool,
    /// When they were last written to, in milliseconds since 1970, at the latest.
    pub idle_since: Option<u64>,
    /// The same at the earliest.
    pub written_since: Option<u64>,
    /// Whether the latest is the one that was last written to, and not the one that started last.
    pub is_by_last_write: bool,
    /// How many to skip.
    pub offset: u64,
    /// How many to give.
    pub limit: Option<u64>,
}

impl RunFilter {
    /// Refuses a state that no run can have.
    pub fn check_states(&self) -> Result<(), AppError> {
        match self.states.iter().find(|state| !STATES.contains(&state.as_str())) {
            Some(state) => Err(AppError::BadInput(format!(
                "`{}` is not a status; {}",
                excerpt(state, 40),
                suggest(state, STATES)
            ))),
            None => Ok(()),
        }
    }
}

/// A span of time, in milliseconds since 1970.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimeRange {
    /// Its first moment.
    pub since: u64,
    /// The first moment after it.
    pub until: u64,
}

impl Default for TimeRange {
    fn default() -> Self {
        Self { since: 0, until: i64::MAX.unsigned_abs() }
    }
}

impl TimeRange {
    /// From dates in UTC, both of which are within it, or from times with their offsets.
    pub fn parse(since: Option<&str>, until: Option<&str>) -> Result<Self, AppError> {
        let moment = |text: &str, into_day: u64| {
            let text = text.trim();
            let midnight = || format!("{text}T00:00Z").parse().ok();
            let millisecond = |time: Timestamp| u64::try_from(time.as_millisecond()).unwrap_or(0);
            let day = || midnight().map(|it| millisecond(it) + into_day);
            text.parse().ok().map(millisecond).or_else(day).ok_or_else(|| {
                AppError::BadInput(format!(
                    "`{}` is not a date; write one such as 2026-12-31, or 2026-12-31T09:00:00+01:00",
                    excerpt(text, 40)
                ))
            })
        };
        let all = Self::default();
        Ok(Self {
            since: since.map_or(Ok(all.since), |text| moment(text, 0))?,
            until: until.map_or(Ok(all.until), |text| moment(text, DAY_MS))?,
        })
    }
}

/// What spend is added up by.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Grouping {
    /// The day on which each call was made.
    Day {
        /// How far the days are ahead of UTC.
        offset_minutes: i16,
    },
    /// The name of the run's team.
    Team,
    /// The model that was called.
    Model,
    /// The value of this label.
    Label(String),
}

impl Grouping {
    /// The date, such as `2026-12-31`, at this time and offset.
    pub fn date_at(unix_ms: u64, offset_minutes: i16) -> Option<String> {
        let local = i64::try_from(unix_ms).ok()?.checked_add(i64::from(offset_minutes) * 60_000)?;
        Some(Timestamp::from_millisecond(local).ok()?.strftime("%Y-%m-%d").to_string())
    }

    pub(super) fn key(&self, account: &Account, charge: &Charge) -> Option<String> {
        match self {
            Self::Day { offset_minutes } => Self::date_at(charge.unix_ms, *offset_minutes),
            Self::Team => account.team.clone(),
            Self::Model => charge.model.clone(),
            Self::Label(key) => account.labels.get(key).cloned(),
        }
    }
}

impl FromStr for Grouping {
    type Err = AppError;

    fn from_str(typed: &str) -> Result<Self, AppError> {
        let (word, key) = typed.split_once(':').unwrap_or((typed, ""));
        match (word.to_ascii_lowercase().as_str(), key) {
            ("day", "") => Ok(Self::Day { offset_minutes: 0 }),
            ("team", "") => Ok(Self::Team),
            ("model", "") => Ok(Self::Model),
            ("label", key) if !key.is_empty() => Ok(Self::Label(key.to_owned())),
            _ => Err(AppError::BadInput("use day, team, model or label:KEY".to_owned())),
        }
    }
}
