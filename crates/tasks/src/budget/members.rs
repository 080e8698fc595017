//! Telling which members of shared budgets have gone silent.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::account::Account;
use crate::beat::Sighting;

/// How long a member is remembered after its lease has run out.
const MEMORY: Duration = Duration::from_hours(1);

/// The latest beat of every other process. The hub keeps these, because a worker may open a
/// budget anew for each task, and never keep it for as long as a lease.
#[derive(Default)]
pub(crate) struct Members(Mutex<HashMap<String, Sighting>>);

impl Members {
    /// Expires the members whose lease has run out, and says when the next one will.
    pub(super) fn expire_the_silent(&self, account: &mut Account, me: &str) -> Option<Instant> {
        let mut sightings = self.0.lock();
        let (mut silent, mut expiries) = (Vec::new(), Vec::new());
        for (id, member) in account.members.iter().filter(|(id, _)| *id != me) {
            if !sightings.contains_key(id) {
                sightings.retain(|_, sighting| sighting.expires.elapsed() < MEMORY);
            }
            let first = || Sighting::new(&member.beat);
            let sighting = sightings.entry(id.clone()).or_insert_with(first);
            sighting.see(&member.beat);
            if sighting.has_expired() {
                silent.push(id.clone());
            } else {
                expiries.push(sighting.expires);
            }
        }
        silent.iter().for_each(|id| account.expire(id));
        expiries.into_iter().min()
    }
}
