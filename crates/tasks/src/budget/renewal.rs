//! Caps that start again in each period, or that hold for each value of a label.

use std::fmt;
use std::str::FromStr;

use folkmoot_core::Error;
use folkmoot_core::text::choose;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A stretch of the calendar, in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Period {
    /// From midnight to midnight.
    Day,
    /// From the first of one month to the first of the next.
    Month,
}

/// How a [`SharedBudget`](super::SharedBudget) is divided into allowances, each of which has all of
/// its caps. The default is one allowance for good.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct Renewal {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    per: Option<Period>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    each: Option<String>,
}

impl Renewal {
    /// Has the caps start again in each period.
    pub fn per(self, period: Period) -> Self {
        Self { per: Some(period), ..self }
    }

    /// Has the caps hold for each value of this label by itself.
    pub fn each(self, label: impl Into<String>) -> Self {
        Self { each: Some(label.into()), ..self }
    }

    /// The period, if there is one.
    pub fn period(&self) -> Option<Period> {
        self.per
    }

    /// The label, if there is one.
    pub fn label(&self) -> Option<&str> {
        self.each.as_deref()
    }

    pub(super) fn is_none(&self) -> bool {
        *self == Self::default()
    }

    /// What the names of the allowances at this time start with, such as `2026-12-31/user=`.
    pub(super) fn prefix_at(&self, unix_ms: u64) -> String {
        let time = i64::try_from(unix_ms).ok().and_then(|it| Timestamp::from_millisecond(it).ok());
        let period = match (self.per, time.unwrap_or(Timestamp::MAX)) {
            (None, _) => "always".to_owned(),
            (Some(Period::Day), time) => time.strftime("%Y-%m-%d").to_string(),
            (Some(Period::Month), time) => time.strftime("%Y-%m").to_string(),
        };
        format!("{period}/{}=", self.label().unwrap_or_default())
    }
}

/// As in "a day for each user"; empty for the default.
impl fmt::Display for Renewal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let per = self.per.map(|period| format!("a {period}"));
        let each = self.label().map(|label| format!("for each {label}"));
        f.write_str(&per.into_iter().chain(each).collect::<Vec<_>>().join(" "))
    }
}

impl Period {
    fn name(self) -> &'static str {
        if self == Self::Day { "day" } else { "month" }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Period {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self, Error> {
        choose(typed, "period", &[Self::Day, Self::Month], Self::name)
    }
}
