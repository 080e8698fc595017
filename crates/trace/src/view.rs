//! What people are shown of a run's records.

mod overview;
mod snapshot;

pub use self::overview::{AgentOverview, Overview};
pub use self::snapshot::Snapshot;
