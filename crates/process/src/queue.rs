//! Keeps short-lived programs from using up this process's file descriptors.

use tokio::sync::{Semaphore, SemaphorePermit};

/// Three pipes and a handle.
const DESCRIPTORS_EACH: u64 = 4;
const MOST_AT_ONCE: u64 = 512;

/// A bound on how many programs run at once. The others wait, in the order of their arrival.
#[derive(Debug)]
pub struct Queue(Semaphore);

/// The right to run one program. Dropping it lets the next one start.
#[derive(Debug)]
#[must_use = "dropping it gives up the place"]
pub struct Place<'a> {
    _permit: Option<SemaphorePermit<'a>>,
}

impl Queue {
    /// A queue whose programs use at most `percent` of the descriptors that this process may open.
    /// It runs from 1 to 512 of them at once.
    pub fn with_share(percent: u64) -> Self {
        #[cfg(unix)]
        let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        #[cfg(not(unix))]
        let limit = None;
        let share = limit.unwrap_or(u64::MAX).saturating_mul(percent) / 100;
        Self(Semaphore::new((share / DESCRIPTORS_EACH).clamp(1, MOST_AT_ONCE) as usize))
    }

    /// Waits for a place. Safe to cancel.
    pub async fn enter(&self) -> Place<'_> {
        Place { _permit: self.0.acquire().await.ok() }
    }
}
