//! Limits on concurrency and rate, shared by all the models of a provider.

use std::collections::HashMap;
use std::fmt;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::model::Permit;
use governor::clock::Clock;
use governor::middleware::NoOpMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::Instant;

/// The limits of the providers that were built with it. Those with the same name, address and
/// limits keep one count, though each was built for another run. A clone is the same.
#[derive(Debug, Clone, Default)]
pub struct SharedLimits(Arc<parking_lot::Mutex<HashMap<LimitsKey, Arc<Limits>>>>);

// The public API promises this, and parking_lot's locks do not imply it.
impl std::panic::UnwindSafe for SharedLimits {}
impl std::panic::RefUnwindSafe for SharedLimits {}

/// A provider's name and address, and its three limits.
pub(super) type LimitsKey = (String, String, [Option<NonZeroU32>; 3]);

impl SharedLimits {
    pub(super) fn of(&self, key: LimitsKey) -> Arc<Limits> {
        let [concurrency, requests, tokens] = key.2;
        Arc::clone(
            self.0
                .lock()
                .entry(key)
                .or_insert_with(|| Arc::new(Limits::new(concurrency, requests, tokens))),
        )
    }
}

impl fmt::Debug for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limits").finish_non_exhaustive()
    }
}

pub(super) struct Limits {
    places: Option<Arc<Semaphore>>,
    requests: Option<Rate>,
    tokens: Option<Rate>,
    /// Whoever waits for a rate holds this, so that small calls cannot starve a large one.
    queue: Mutex<()>,
}

impl Limits {
    pub(super) fn new(
        concurrency: Option<NonZeroU32>,
        requests_per_minute: Option<NonZeroU32>,
        tokens_per_minute: Option<NonZeroU32>,
    ) -> Self {
        let places = concurrency.map(|places| (places.get() as usize).min(Semaphore::MAX_PERMITS));
        Self {
            places: places.map(|places| Arc::new(Semaphore::new(places))),
            requests: requests_per_minute.map(Rate::new),
            tokens: tokens_per_minute.map(Rate::new),
            queue: Mutex::new(()),
        }
    }

    /// Waits for a place, then for the rates, which so are measured at the time of sending.
    /// Safe to cancel.
    pub(super) async fn admit(&self, tokens: u64) -> Permit {
        let place = match &self.places {
            Some(places) => Arc::clone(places).acquire_owned().await.ok(),
            None => None,
        };
        for (rate, amount) in [(&self.tokens, tokens), (&self.requests, 1)] {
            if let Some(rate) = rate {
                let _first_in_line = self.queue.lock().await;
                rate.take(amount).await;
            }
        }
        place.map_or_else(Permit::unlimited, Permit::holding)
    }
}

/// A bucket that holds a minute's allowance and refills evenly.
struct Rate {
    bucket: RateLimiter<NotKeyed, InMemoryState, TokioClock, NoOpMiddleware<Duration>>,
    per_minute: NonZeroU32,
}

impl Rate {
    fn new(per_minute: NonZeroU32) -> Self {
        let clock = TokioClock(Instant::now());
        Self {
            bucket: RateLimiter::direct_with_clock(Quota::per_minute(per_minute), clock),
            per_minute,
        }
    }

    /// A call larger than the bucket takes all of it. Its size is only an upper bound, so the
    /// provider may well accept it.
    async fn take(&self, amount: u64) {
        let Some(amount) = NonZeroU32::new(amount.try_into().unwrap_or(u32::MAX)) else { return };
        while let Ok(Err(not_yet)) = self.bucket.check_n(amount.min(self.per_minute)) {
            tokio::time::sleep(not_yet.wait_time_from(self.bucket.clock().now())).await;
        }
    }
}

/// The clock that the waits run on, as the time since its making.
struct TokioClock(Instant);

impl Clock for TokioClock {
    type Instant = Duration;

    fn now(&self) -> Duration {
        self.0.elapsed()
    }
}
