//! Writing a run's records.

mod origin;
mod writer;

pub(crate) use self::origin::{Origin, on_own_task};
pub(crate) use self::writer::JournalWriter;
