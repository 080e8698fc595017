//! Levels of reasoning, as the APIs name them.

use folkmoot_core::Reasoning;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    ExtraHigh,
    Max,
}

impl Effort {
    const ALL: [Self; 7] = [
        Self::None,
        Self::Minimal,
        Self::Low,
        Self::Medium,
        Self::High,
        Self::ExtraHigh,
        Self::Max,
    ];

    pub(super) fn word(self) -> &'static str {
        ["none", "minimal", "low", "medium", "high", "xhigh", "max"][self as usize]
    }

    /// The tokens to think in, for a model that takes a number. Half of `limit` is left to answer.
    pub(super) fn budget(self, limit: u64) -> u64 {
        [0, 128, 2_048, 8_192, 16_384, 24_576, 24_576][self as usize].min(limit / 2)
    }
}

/// A set of efforts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Efforts(u8);

impl Efforts {
    pub(super) const NONE: Self = Self(0);
    /// `none`, `low`, `medium` and `high`, which nearly every model that reasons takes.
    pub(super) const USUAL: Self = Self(0b1_1101);

    pub(super) fn parse(cell: &str) -> Option<Self> {
        let bit = |word| Effort::ALL.iter().position(|effort| effort.word() == word);
        match cell {
            "-" => Some(Self::NONE),
            "?" => Some(Self::USUAL),
            _ => cell
                .split(',')
                .try_fold(Self::NONE, |set, word| Some(Self(set.0 | 1 << bit(word)?))),
        }
    }

    pub(super) fn has(self, effort: Effort) -> bool {
        self.0 & 1 << effort as u8 != 0
    }

    pub(super) fn without(self, effort: Effort) -> Self {
        Self(self.0 & !(1 << effort as u8))
    }

    /// The nearest to `wanted`, and the higher of two. Only `off` ever turns reasoning off.
    pub(super) fn nearest(self, wanted: Reasoning) -> Option<Effort> {
        let aim = match wanted {
            Reasoning::Off => Effort::None,
            Reasoning::Low => Effort::Low,
            Reasoning::High => Effort::High,
            Reasoning::Max => Effort::Max,
            _ => Effort::Medium,
        };
        let taken = Effort::ALL.into_iter().rev().filter(|it| self.has(*it));
        let allowed = taken.filter(|it| *it != Effort::None || aim == Effort::None);
        allowed.min_by_key(|it| (*it as u8).abs_diff(aim as u8))
    }
}
