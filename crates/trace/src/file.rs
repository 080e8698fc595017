//! The trace file: writing it, reading it, and following a run through the files beside it.

mod blobs;
mod format;
mod listing;
mod live;
mod private;
mod reader;
mod repeats;
mod writer;

pub use self::listing::{Listing, RunState};
pub use self::live::{LiveText, TextPiece};
pub(crate) use self::live::{remove_files_beside, request_stop};
pub use self::reader::Records;
pub use self::writer::FileJournal;

pub use self::private::{create_private_dir, private_options};
pub(crate) use self::writer::take_lock;
