//! Setting part of the budget aside, so that a synthesizer still gets to speak.

use folkmoot_core::{Budget, Money};
use folkmoot_runtime::Account;

/// Room for the synthesizer's instructions, some of the transcript and a short verdict.
const LEAST_TOKENS: u64 = 1_024;

/// The part of a team's caps that only its synthesizer may use.
pub(super) struct Reserve<'a> {
    pub(super) synthesizer: &'a str,
    pub(super) whole: Budget,
    /// What the other members may use.
    pub(super) share: Budget,
}

/// What the other members may use of what `pool` has left within the team's `own` caps: all but a
/// fifth of each cap and one call. Small token caps give up more, but never over half.
pub(super) fn members_share(pool: &Account, own: Budget, request: &str) -> Budget {
    let (caps, spent) = (pool.budget(), pool.spent());
    let left = caps
        .with_tokens(caps.max_tokens().map(|max| max.saturating_sub(spent.total_tokens())))
        .tightest(own);
    let tokens = left.max_tokens().map(|left| {
        let least = LEAST_TOKENS + request.len() as u64;
        left - (left / 5).max(least).min(left / 2)
    });
    let nanos = left.max_cost().map(|max| max.nanos().saturating_sub(spent.priced.nanos()));
    let calls = left.max_calls().map(|max| max.saturating_sub(spent.calls));
    Budget::unlimited()
        .with_tokens(tokens)
        .with_cost(nanos.map(|left| Money::from_nanos(left - left / 5)))
        .with_calls(calls.map(|left| if left > 1 { left - 1 } else { left }))
        .with_time(left.max_time().map(|time| time - time / 5))
}
