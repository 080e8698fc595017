//! The books of model requests that another program makes on a run's account.
//!
//! The runtime keeps them, and the meter fills them in. Such a program is recorded as agents whose
//! turns are only for reading.

use std::fmt;
use std::panic::RefUnwindSafe;

use async_trait::async_trait;

use crate::budget::{Ask, Grant};
use crate::event::{Exchanged, Prompt};
use crate::model::Delta;
use crate::{Budget, Reply, Result};

/// The account and the journal of one turn, tool call or run of a program.
pub trait Books: fmt::Debug + RefUnwindSafe + Send + Sync {
    /// The caps that its requests are held to.
    fn caps(&self) -> Budget;

    /// Records that a request with this prompt has come.
    fn begin(&self, prompt: Prompt) -> Box<dyn Booking>;

    /// Records a reply as the program got it.
    fn record(&self, exchanged: Exchanged);
}

/// One request. Dropped unfinished, it is charged all that it holds.
#[async_trait]
pub trait Booking: Send + Sync {
    /// How many of its first messages an earlier request had too, with the same model, system
    /// prompt and tools, and the input tokens that were reported for all of that request.
    fn reported_start(&self) -> Option<(usize, u64)>;

    /// Whether `ask` would be granted now, and in full.
    fn has_room_for(&self, ask: &Ask) -> bool;

    /// Holds the worst case, and waits until the journal has that. The request may then be sent.
    async fn hold(&self, ask: Ask) -> Result<Grant>;

    /// Takes output as it arrives.
    fn stream(&self, delta: Delta<'_>);

    /// Records the outcome, after the reply as the program gets it, and settles the hold.
    fn finish(&self, outcome: Result<Reply>, exchanged: Option<Exchanged>);
}
