//! Every run is a recording. This crate writes it, and reads it back.
//!
//! | to | use |
//! |---|---|
//! | record every run of a runtime | [`TraceDir`] |
//! | record one run | [`FileJournal`], [`MemoryJournal`] |
//! | inspect, replay, resume or fork a run | [`Trace`] |
//! | record once and replay in tests | [`Cassette`], [`Snapshot`] |
//!
//! Reading blocks, so in async code call it before the work starts or on a blocking thread.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod cassette;
mod dir;
mod error;
mod file;
mod memory_journal;
mod trace;
mod view;

pub use cassette::Cassette;
pub use dir::{TraceDir, TraceEntry};
pub use error::TraceError;
pub use file::{FileJournal, Listing, LiveText, Records, RunState, TextPiece};
#[doc(hidden)]
pub use file::{create_private_dir, private_options};
pub use memory_journal::MemoryJournal;
pub use trace::Trace;
pub use view::{AgentOverview, Overview, Snapshot};
