//! Signs of life, and telling when they have stopped.
//!
//! Clocks decide only when a silent holder is given up on. What keeps its late writes out is a
//! compare-and-swap.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::Duration;

use folkmoot_core::clock::unix_ms;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

static HOST: LazyLock<String> =
    LazyLock::new(|| gethostname::gethostname().to_string_lossy().into_owned());

/// One renewal of a lease. No two are equal.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Heartbeat {
    pub(crate) host: String,
    pub(crate) unix_ms: u64,
    lease_ms: u32,
    nonce: u32,
}

impl Heartbeat {
    pub(crate) fn new(lease: Duration) -> Self {
        let lease_ms = u32::try_from(lease.as_millis()).unwrap_or(u32::MAX);
        Self { host: HOST.clone(), unix_ms: unix_ms(), lease_ms, nonce: random() as u32 }
    }

    /// What is left of the lease, if this machine's clock agrees with the holder's.
    pub(crate) fn time_left_by_clock(&self) -> Duration {
        self.lease().saturating_sub(age(self.unix_ms))
    }

    fn lease(&self) -> Duration {
        Duration::from_millis(self.lease_ms.into())
    }
}

/// A heartbeat of somebody else, and when it runs out unless another follows.
#[derive(Debug)]
pub(crate) struct SeenHeartbeat {
    pub(crate) beat: Heartbeat,
    pub(crate) expires: Instant,
}

impl SeenHeartbeat {
    /// Another machine's clock may be wrong by any amount, so its lease is timed from now.
    pub(crate) fn new(beat: &Heartbeat) -> Self {
        let left = if beat.host == *HOST { beat.time_left_by_clock() } else { beat.lease() };
        Self { beat: beat.clone(), expires: Instant::now() + left }
    }

    /// Takes note of the latest heartbeat, and says whether it is a new one.
    pub(crate) fn see(&mut self, beat: &Heartbeat) -> bool {
        let is_new = self.beat != *beat;
        if is_new {
            *self = Self::new(beat);
        }
        is_new
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.expires <= Instant::now()
    }
}

pub(crate) fn age(then_unix_ms: u64) -> Duration {
    Duration::from_millis(unix_ms().saturating_sub(then_unix_ms))
}

/// Seeded by the operating system, so that processes that start together do not collide.
pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(())
}

pub(crate) fn new_id() -> String {
    format!("{:016x}", random())
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEASE: Duration = Duration::from_secs(15);

    #[tokio::test(start_paused = true)]
    async fn another_machines_clock_is_never_trusted() {
        for unix_ms in [0, u64::MAX] {
            let beat =
                Heartbeat { host: format!("not {}", *HOST), unix_ms, ..Heartbeat::new(LEASE) };
            assert_eq!(SeenHeartbeat::new(&beat).expires, Instant::now() + LEASE);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_lease_of_this_machine_that_ran_out_long_ago_is_not_waited_for() {
        assert!(
            SeenHeartbeat::new(&Heartbeat { unix_ms: 0, ..Heartbeat::new(LEASE) }).has_expired()
        );
    }
}
