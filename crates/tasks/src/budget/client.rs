//! One process's side of a shared budget. All its claims go to the row together, in rounds.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::budget::{Ask, Grant, Hold};
use folkmoot_core::{Error, Spend};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until};

use super::account::{Account, Claim, Claims, Verdict};
use super::no_such_budget;
use crate::Hub;
use crate::background::{Background, Pending};
use crate::error::Result;
use crate::feeds::Listener;
use crate::heartbeat::{Heartbeat, new_id};

/// The pause after a round that the back end failed.
const AFTER_OUTAGE: Duration = Duration::from_secs(1);

/// What a hold is told: any number of `None`s while it waits, and then the outcome.
type Answer = Option<std::result::Result<Grant, Error>>;

pub(super) struct BudgetClient {
    pub(super) hub: Hub,
    pub(super) folder: String,
    pub(super) name: String,
    member: String,
    pending: Mutex<PendingHolds>,
    wake_up: Notify,
    /// Locked for the length of a round.
    rounds: tokio::sync::Mutex<Rounds>,
    pub(super) writes: Background,
}

#[derive(Default)]
struct PendingHolds {
    /// The row after the last round.
    account: Account,
    claims: Claims,
    askers: HashMap<u64, watch::Sender<Answer>>,
    /// Counts the changes to `claims`, and so also numbers them.
    changes: u64,
    /// How many of those the row has.
    saved: u64,
    unsaved: Option<[Pending; 2]>,
    is_running: bool,
}

struct Rounds {
    /// When the lease of another member next runs out.
    next_expiry: Option<Instant>,
    renew_at: Instant,
}

struct Round {
    account: Account,
    claims: Claims,
    changes: u64,
    verdicts: Vec<(u64, Verdict)>,
}

/// A claim that was not handed over. Dropped, it is withdrawn at no cost.
struct Ticket<'a> {
    client: &'a BudgetClient,
    number: Option<u64>,
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        if let Some(number) = self.number {
            self.client.close(number, None);
        }
    }
}

impl BudgetClient {
    pub(super) fn new(hub: &Hub, folder: &str, name: &str) -> Self {
        Self {
            hub: hub.clone(),
            folder: folder.to_owned(),
            name: name.to_owned(),
            member: new_id(),
            pending: Mutex::default(),
            wake_up: Notify::new(),
            rounds: Rounds { next_expiry: None, renew_at: Instant::now() }.into(),
            writes: Background::default(),
        }
    }

    /// The row as last seen, with what this process has settled since.
    pub(super) fn account(&self) -> Account {
        let pending = self.pending.lock();
        let mut account = pending.account.clone();
        account.close(&self.member, &pending.claims);
        account
    }

    pub(super) async fn hold(
        self: &Arc<Self>,
        ask: Ask,
        on_wait: &(dyn Fn() + Sync),
    ) -> folkmoot_core::Result<Hold> {
        let (number, mut answer) = self.ask(ask);
        let mut ticket = Ticket { client: self, number: Some(number) };
        let mut on_wait = Some(on_wait);
        let grant = loop {
            answer.changed().await.map_err(|_| Error::Cancelled)?;
            let answer = answer.borrow_and_update().clone();
            match answer {
                Some(verdict) => break verdict?,
                None => on_wait.take().into_iter().for_each(|on_wait| on_wait()),
            }
        };
        ticket.number = None;
        let client = Arc::clone(self);
        Ok(Hold::new(&ask, grant, move |charge| client.close(number, Some(charge))))
    }

    /// Makes a claim, which lasts until it is [closed](Self::close).
    fn ask(self: &Arc<Self>, ask: Ask) -> (u64, watch::Receiver<Answer>) {
        let (asker, answer) = watch::channel(None);
        let mut pending = self.pending.lock();
        let number = pending.changes;
        pending.claims.insert(number, Claim::Asking(ask));
        pending.askers.insert(number, asker);
        self.changed(&mut pending);
        if !std::mem::replace(&mut pending.is_running, true) {
            tokio::spawn(Arc::clone(self).serve());
        }
        (number, answer)
    }

    /// Ends a claim with its charge, or withdraws it at no cost.
    fn close(&self, number: u64, charge: Option<Spend>) {
        let mut pending = self.pending.lock();
        pending.askers.remove(&number);
        if pending.claims.remove(&number).is_some() {
            pending.claims.extend(charge.map(|charge| (number, Claim::Closed(charge))));
            self.changed(&mut pending);
        }
    }

    fn changed(&self, pending: &mut PendingHolds) {
        pending.changes += 1;
        let begin = || [self.writes.begin(), self.hub.shared.background.begin()];
        pending.unsaved.get_or_insert_with(begin);
        self.wake_up.notify_one();
    }

    /// Runs rounds for as long as this process has claims.
    async fn serve(self: Arc<Self>) {
        let mut row: Option<Listener> = None;
        loop {
            if let Err(error) = self.round().await {
                self.pending.lock().fail_waiting_claims(&error.into());
                sleep(AFTER_OUTAGE).await;
                continue;
            }
            let (renew_at, expiry) = {
                let rounds = self.rounds.lock().await;
                (rounds.renew_at, rounds.next_expiry)
            };
            let is_waiting = {
                let mut pending = self.pending.lock();
                if pending.saved != pending.changes {
                    continue;
                }
                if pending.claims.is_empty() {
                    pending.is_running = false;
                    return;
                }
                !pending.askers.is_empty()
            };
            match &row {
                None if is_waiting => row = Some(self.hub.listen(&self.folder, Some(&self.name))),
                Some(row) if is_waiting => tokio::select! {
                    () = self.wake_up.notified() => {}
                    () = row.changed() => {}
                    () = sleep_until(expiry.map_or(renew_at, |expiry| expiry.min(renew_at))) => {}
                },
                _ => tokio::select! {
                    () = self.wake_up.notified() => {}
                    () = sleep_until(renew_at) => {}
                },
            }
        }
    }

    /// Brings the row in line with this process's claims, and says whether there is one.
    /// Safe to cancel.
    pub(super) async fn round(&self) -> Result<bool> {
        let mut rounds = self.rounds.lock().await;
        let started = Instant::now();
        let must_renew = rounds.renew_at <= started;
        let reconcile = |row: &mut Option<Account>| {
            let (claims, changes) = {
                let pending = self.pending.lock();
                (pending.claims.clone(), pending.changes)
            };
            let Some(account) = row else { return Ok(Err((claims, changes))) };
            rounds.next_expiry =
                self.hub.shared.members.expire_silent_members(account, &self.member);
            let beat = Heartbeat::new(self.hub.lease);
            let verdicts = account.reconcile(&self.member, &beat, &claims);
            if must_renew && let Some(member) = account.members.get_mut(&self.member) {
                member.beat = beat;
            }
            Ok(Ok(Round { account: account.clone(), claims, changes, verdicts }))
        };
        let round = self.hub.rows.update(&self.folder, &self.name, reconcile).await?;
        if must_renew {
            rounds.renew_at = started + self.hub.renewal_interval();
        }
        let exists = round.is_ok();
        let mut pending = self.pending.lock();
        let round = round.unwrap_or_else(|(claims, changes)| {
            pending.fail_waiting_claims(&no_such_budget(&self.name, None).into());
            Round { account: pending.account.clone(), claims, changes, verdicts: Vec::new() }
        });
        pending.conclude(round);
        Ok(exists)
    }
}

impl PendingHolds {
    fn conclude(&mut self, round: Round) {
        for (number, claim) in round.claims {
            if matches!(claim, Claim::Closed(_)) {
                self.claims.remove(&number);
            }
        }
        for (number, verdict) in round.verdicts {
            let Some(asker) = self.askers.get(&number) else { continue };
            asker.send_replace(verdict.map(|verdict| verdict.map_err(Error::Budget)));
            match verdict {
                Some(Ok(_)) => self.claims.insert(number, Claim::Open),
                Some(Err(_)) => self.claims.remove(&number),
                None => continue,
            };
            self.askers.remove(&number);
        }
        (self.account, self.saved) = (round.account, round.changes);
        if self.saved == self.changes {
            self.unsaved = None;
        }
    }

    /// Fails every claim that asks. Nobody is kept waiting for the writes either.
    fn fail_waiting_claims(&mut self, error: &Error) {
        for (number, asker) in self.askers.drain() {
            self.claims.remove(&number);
            asker.send_replace(Some(Err(error.clone())));
        }
        self.unsaved = None;
    }
}
