//! The wall clock, for the times that are stored and shown.

use std::time::{Duration, SystemTime};

/// The time since 1970; zero if the clock is set before that.
pub fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// The same in milliseconds.
pub fn unix_ms() -> u64 {
    u64::try_from(since_epoch().as_millis()).unwrap_or(u64::MAX)
}
