//! Handing a recording back to the code that orchestrates.
//!
//! Only that code runs again. A recorded turn is data: it is matched to the send that asks for it,
//! and its answer is returned. A resume or a fork goes live when the recording is used up.

mod claim;
mod cursor;
mod diff;
mod driver;
mod earlier_try;
mod index;
mod matching;
mod playback;
mod replayer;
mod resume_plan;
mod watchdog;

pub(crate) use self::claim::Claim;
pub(crate) use self::earlier_try::{EarlierCall, EarlierTries};
pub(crate) use self::matching::{OutputParser, Request};
pub(crate) use self::playback::Playback;
pub(crate) use self::replayer::Replayer;
