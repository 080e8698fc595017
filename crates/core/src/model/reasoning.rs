//! How hard a model thinks.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

/// How much a model should reason before it answers. Each model is sent the nearest setting that
/// it takes. Only the output limit bounds what reasoning costs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reasoning {
    /// None, or as little as the model allows.
    Off,
    /// A little.
    Low,
    /// A fair amount.
    Medium,
    /// Much.
    High,
    /// As much as the model allows.
    Max,
}

impl Reasoning {
    /// Every setting, from least to most.
    pub const ALL: &[Self] = &[Self::Off, Self::Low, Self::Medium, Self::High, Self::Max];

    /// Its name in a team file.
    pub fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::Max => "max",
        }
    }
}

impl fmt::Display for Reasoning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Reads a [`name`](Reasoning::name) in any letter case.
impl FromStr for Reasoning {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        crate::text::choose(text, "level of reasoning", Self::ALL, Self::name)
    }
}
