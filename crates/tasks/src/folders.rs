//! Where the hub keeps what.

/// What each task asks for, by its id. It may be large, so it is kept apart from what changes.
pub(crate) const ORDERS: &str = "orders";

/// Each task's state and lease, by its id. This row alone decides who holds a task.
pub(crate) const TASKS: &str = "tasks";

/// Each registered agent, by its name.
pub(crate) const AGENTS: &str = "agents";

/// Each worker's row, with its heartbeat, by its id.
pub(crate) const WORKERS: &str = "workers";

/// Each shared budget, by its name.
pub(crate) const BUDGETS: &str = "budgets";

/// Who has each lock, by its name.
pub(crate) const LOCKS: &str = "locks";

/// The accounts of a budget that is divided, by period and label.
pub(crate) fn allowances(budget: &str) -> String {
    format!("allowances/{budget}")
}

/// A ticket for each open task of a profile, so that workers never look at ended ones. A ticket
/// is made before the task is assigned and removed after it has ended, so a crash can leave one
/// too many and never one too few.
pub(crate) fn queue(profile: &str) -> String {
    format!("queue/{profile}")
}

/// The numbered batches of one journal.
pub(crate) fn journal(key: &str) -> String {
    format!("journal/{key}")
}

/// The health checks that wait for a profile's workers.
pub(crate) fn checks(profile: &str) -> String {
    format!("checks/{profile}")
}
