//! Telling which members of shared budgets have gone silent.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::account::Account;
use crate::heartbeat::SeenHeartbeat;

/// How long a member is remembered after its lease has run out.
const MEMORY: Duration = Duration::from_hours(1);

/// The latest heartbeat of every other process. The hub keeps these, because a worker may open a
/// budget anew for each task, and never keep it for as long as a lease.
#[derive(Default)]
pub(crate) struct Liveness(Mutex<HashMap<String, SeenHeartbeat>>);

impl Liveness {
    /// Expires the members whose lease has run out, and says when the next one will.
    pub(super) fn expire_silent_members(&self, account: &mut Account, me: &str) -> Option<Instant> {
        let mut seen_heartbeats = self.0.lock();
        let (mut silent, mut expiries) = (Vec::new(), Vec::new());
        for (id, member) in account.members.iter().filter(|(id, _)| *id != me) {
            if !seen_heartbeats.contains_key(id) {
                seen_heartbeats.retain(|_, seen| seen.expires.elapsed() < MEMORY);
            }
            let first = || SeenHeartbeat::new(&member.beat);
            let seen = seen_heartbeats.entry(id.clone()).or_insert_with(first);
            seen.see(&member.beat);
            if seen.has_expired() {
                silent.push(id.clone());
            } else {
                expiries.push(seen.expires);
            }
        }
        silent.iter().for_each(|id| account.expire(id));
        expiries.into_iter().min()
    }
}
