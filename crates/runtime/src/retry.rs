//! Whether and when to try a failed call again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use folkmoot_core::{ModelError, ModelErrorKind};

/// With 30% of attempts failing, one call in 50,000 runs out of these.
const RETRIES: u32 = 8;
const RETRIES_BEFORE_FALLBACK: u32 = 2;
/// A wrong address or a hung server seldom mends, and each try of it is slow.
const RETRIES_WITHOUT_ANSWER: u32 = 3;
/// A provider that asks for a longer wait is treated as down.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// The first and the longest wait between attempts, before jitter.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Backoff {
    pub(crate) first: Duration,
    pub(crate) longest: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { first: Duration::from_millis(200), longest: Duration::from_secs(2) }
    }
}

/// The retries that one call has left on one model.
pub(crate) struct Retries {
    left: u32,
    left_without_answer: u32,
    waits: ExponentialBackoff,
}

impl Retries {
    pub(crate) fn new(asked: Option<u32>, has_fallback: bool, backoff: Backoff) -> Self {
        let waits = ExponentialBuilder::new()
            .with_min_delay(backoff.first)
            .with_max_delay(backoff.longest)
            .without_max_times()
            .with_jitter();
        Self {
            left: allowed(asked, has_fallback),
            left_without_answer: asked.unwrap_or(RETRIES_WITHOUT_ANSWER),
            waits: waits.build(),
        }
    }

    /// How long to wait before trying again after `error`, or `None` to give up on this model.
    pub(crate) fn after(&mut self, error: &ModelError) -> Option<Duration> {
        if !error.is_transient() || error.retry_after().is_some_and(|wait| wait > LONGEST_WAIT) {
            return None;
        }
        self.left = self.left.checked_sub(1)?;
        if matches!(error.kind(), ModelErrorKind::Unreachable | ModelErrorKind::Timeout) {
            self.left_without_answer = self.left_without_answer.checked_sub(1)?;
        }
        error.retry_after().or_else(|| self.waits.next())
    }
}

fn allowed(asked: Option<u32>, has_fallback: bool) -> u32 {
    asked.unwrap_or(if has_fallback { RETRIES_BEFORE_FALLBACK } else { RETRIES })
}

/// The most attempts of one call, over a model and its fallbacks.
pub(crate) fn most_attempts(asked: Option<u32>, fallbacks: usize) -> u64 {
    (0..=fallbacks).map(|position| 1 + u64::from(allowed(asked, position < fallbacks))).sum()
}

/// `error` as the call's last word, with what was tried.
pub(crate) fn given_up(error: ModelError, attempts: u32) -> ModelError {
    let remark = match error.retry_after().filter(|wait| *wait > LONGEST_WAIT) {
        Some(wait) => format!("the provider asks for a wait of {} s", wait.as_secs()),
        None if attempts > 1 => format!("gave up after {attempts} attempts"),
        None => return error,
    };
    let message = format!("{error} ({remark})");
    error.with_message(message)
}
