//! The hard ceiling.
//!
//! Before an attempt is sent it takes a [`Hold`] on its worst case, and afterwards it settles to
//! what was billed. A [`Ledger`] grants holds only while spend plus open holds stay within every
//! cap, so no number of concurrent calls can pass one.

mod book;
mod caps;
mod hold;
mod layered;
mod memory;
mod spend;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::time::Instant;

pub use self::caps::{Budget, BudgetExhausted, Cap};
pub use self::hold::{Ask, Grant, Hold};
pub use self::layered::Layered;
pub use self::memory::MemoryLedger;
pub use self::spend::Spend;
use crate::Error;

/// An account that grants holds against a [`Budget`].
#[async_trait]
pub trait Ledger: Send + Sync + 'static {
    /// Holds the worst case of one attempt.
    ///
    /// A hold that does not fit calls `on_wait` and waits, first come first served, while other
    /// holds are open. With none open its output limit is lowered to what is left, and below
    /// [`Ask::min_output_tokens`] it is refused with [`Error::Budget`].
    ///
    /// Safe to cancel: a hold that was not handed over costs nothing.
    async fn hold(&self, ask: Ask, on_wait: &(dyn Fn() + Sync)) -> Result<Hold, Error>;

    /// Whether `ask` would be granted now, and in full. It is only a hint, since others hold too.
    fn has_room_for(&self, ask: &Ask) -> bool {
        let admitted = self.budget().admit(self.spent(), self.held(), ask);
        matches!(admitted, Ok(Some(grant)) if grant.lowered_by.is_none())
    }

    /// An account with caps of its own, whose holds and spend also count here.
    fn carve(&self, budget: Budget) -> Arc<dyn Ledger>;

    /// Like [`carve`](Self::carve), for an account that has `spent` this much before, and that also
    /// counts in `other`, which was carved from the same ledger.
    #[doc(hidden)]
    fn carve_joined(&self, budget: Budget, spent: Spend, other: &dyn Ledger) -> Arc<dyn Ledger> {
        self.carve(budget.less(spent).tightest(other.budget().less(other.spent())))
    }

    /// This account, if it is kept in this process.
    #[doc(hidden)]
    fn in_memory(&self) -> Option<&MemoryLedger> {
        None
    }

    /// Counts spend from before this process, when a run is resumed or replayed.
    fn restore(&self, spend: Spend);

    /// The tightest caps between this account and those that it was carved from.
    fn budget(&self) -> Budget;

    /// What has been settled.
    fn spent(&self) -> Spend;

    /// What open holds have reserved.
    fn held(&self) -> Spend;

    /// When the wall-time cap runs out, and the error for work that is cut off then.
    fn deadline(&self) -> Option<(Instant, BudgetExhausted)>;

    /// The name by which other processes open an account that keeps this one's caps, if any does.
    fn shared_name(&self) -> Option<&str> {
        None
    }
}
