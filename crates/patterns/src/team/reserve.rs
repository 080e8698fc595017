//! Setting part of the budget aside, so that the last member still gets to speak.

use folkmoot_core::{Budget, Money};
use folkmoot_runtime::Account;

/// Room for its instructions, some of the transcript and a short verdict.
const LEAST_TOKENS: u64 = 1_024;

/// The part of a team's caps that only its synthesizer, or the last of its sequence, may use.
pub(super) struct Reserve<'a> {
    pub(super) member: &'a str,
    pub(super) whole: Budget,
    /// What the other members may use.
    pub(super) share: Budget,
}

/// What the other members may use of what the `accounts` have left within the team's `own` caps: all
/// but a fifth of each cap and one call. Small token caps give up more, but never over half.
pub(super) fn members_share<'a>(
    accounts: impl Iterator<Item = &'a Account>,
    own: Budget,
    request: &str,
) -> Budget {
    let left =
        accounts.map(|account| account.budget().less(account.spent())).fold(own, Budget::tightest);
    let tokens = left.max_tokens().map(|left| {
        let least = LEAST_TOKENS + request.len() as u64;
        left - (left / 5).max(least).min(left / 2)
    });
    let (nanos, calls) = (left.max_cost().map(Money::nanos), left.max_calls());
    Budget::unlimited()
        .with_tokens(tokens)
        .with_cost(nanos.map(|left| Money::from_nanos(left - left / 5)))
        .with_calls(calls.map(|left| if left > 1 { left - 1 } else { left }))
        .with_time(left.max_time().map(|time| time - time / 5))
}
