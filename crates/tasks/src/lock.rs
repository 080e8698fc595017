//! Taking turns across processes.

use std::fmt;

use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::Hub;
use crate::background::Cleanup;
use crate::error::Result;
use crate::folders::LOCKS;
use crate::heartbeat::{Heartbeat, SeenHeartbeat, new_id};

/// A name that one process has to itself, until this is dropped or its lease runs out. A holder that
/// stalls may so lose it, and what it guards must still be written by compare-and-swap.
pub struct HubLock {
    claim: Claim,
    renewal: AbortOnDropHandle<()>,
    on_drop: Cleanup,
}

impl HubLock {
    /// Gives it up, and waits until that is stored. Safe to cancel.
    pub async fn release(self) {
        drop(self.renewal);
        if self.claim.release().await.is_ok() {
            self.on_drop.disarm();
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Holder {
    id: String,
    beat: Heartbeat,
}

#[derive(Clone)]
struct Claim {
    hub: Hub,
    name: String,
    id: String,
}

impl Hub {
    /// Waits until nobody else has the lock called `name`, and takes it. Safe to cancel.
    #[doc(hidden)]
    pub async fn lock(&self, name: &str) -> Result<HubLock> {
        let claim = Claim { hub: self.clone(), name: name.to_owned(), id: new_id() };
        // Armed first, since a write that fails or is dropped may still have been applied.
        let on_drop = self.shared.background.on_drop(claim.clone().release());
        let mut watch: Option<(_, SeenHeartbeat)> = None;
        loop {
            let expired = watch.as_ref().map(|(_, seen)| seen).filter(|seen| seen.has_expired());
            let is_free = |row: Option<&Holder>| {
                row.is_none_or(|it| expired.is_some_and(|seen| seen.beat == it.beat))
            };
            let Some(beat) = claim.write(is_free).await? else { break };
            let (listener, seen) = watch
                .get_or_insert_with(|| (self.listen(LOCKS, Some(name)), SeenHeartbeat::new(&beat)));
            seen.see(&beat);
            let _ = timeout_at(seen.expires, listener.changed()).await;
        }
        let kept = claim.clone();
        let renewal = AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                sleep(kept.hub.renewal_interval()).await;
                let _ = kept.write(|_| false).await;
            }
        }));
        Ok(HubLock { claim, renewal, on_drop })
    }
}

impl Claim {
    /// Writes a new heartbeat if the row is ours or `is_free`, and else gives its holder's.
    async fn write(&self, is_free: impl Fn(Option<&Holder>) -> bool) -> Result<Option<Heartbeat>> {
        let take = |row: &mut Option<Holder>| {
            if !is_free(row.as_ref()) && row.as_ref().is_none_or(|it| it.id != self.id) {
                return Ok(row.as_ref().map(|it| it.beat.clone()));
            }
            *row = Some(Holder { id: self.id.clone(), beat: Heartbeat::new(self.hub.lease) });
            Ok(None)
        };
        self.hub.rows.update(LOCKS, &self.name, take).await
    }

    async fn release(self) -> Result<()> {
        let (rows, name) = (&self.hub.rows, &self.name);
        rows.with_retries(|| async {
            while let Some(row) = rows.backend.get(LOCKS, name).await?
                && row.value["data"]["id"] == self.id
                && !rows.backend.remove(LOCKS, name, row.revision).await?
            {}
            Ok(())
        })
        .await
    }
}

impl fmt::Debug for HubLock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HubLock").finish_non_exhaustive()
    }
}
