//! The limits of size and depth, and their checks.

use folkmoot_core::text::{excerpt, grouped, json_len};
use serde::Serialize;

use crate::error::{Result, TaskError};

/// The most bytes in a task's id, a journal's key, or the name of an agent or a budget.
pub const MAX_ID_BYTES: usize = 512;

/// The most bytes of a task's description and briefing together, as JSON: 48 MiB.
pub const MAX_TASK_BYTES: usize = 48 << 20;

/// The most bytes of an output, an error, a question or a response, as JSON: 16 MiB.
pub const MAX_RESULT_BYTES: usize = 16 << 20;

/// The most bytes of one batch of a journal, and so of one record. It leaves room within a row.
pub(crate) const MAX_BATCH_BYTES: usize = 60 << 20;

/// A task fails when this many workers have died or gone silent while they held it.
pub const MAX_LOST_LEASES: u32 = 20;

/// The most remote agents that may be waiting on each other in one chain.
pub const MAX_CHAIN: usize = 8;

pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    if name.trim().is_empty() {
        return Err(TaskError::Refused(format!("{what} is blank; give one")));
    }
    if name.len() > MAX_ID_BYTES {
        return Err(TaskError::Refused(format!(
            "{what} `{}` has more than {MAX_ID_BYTES} bytes; shorten it",
            excerpt(name, 40)
        )));
    }
    Ok(())
}

pub(crate) fn check_size(what: &str, value: &impl Serialize, max: usize) -> Result<()> {
    match json_len(value) {
        bytes if bytes <= max => Ok(()),
        bytes => Err(TaskError::Refused(format!(
            "{what} has {} bytes, and the limit is {} MiB; shorten it, or name a file that holds it",
            grouped(bytes as u64),
            max >> 20
        ))),
    }
}
