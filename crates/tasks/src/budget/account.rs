//! The row of a shared budget and its rules, with no clock and no I/O.
//!
//! A process does not send changes. It states all its claims, and the row is brought in line with
//! them, so a write that is repeated or comes late does nothing twice.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use folkmoot_core::budget::{Ask, Grant};
use folkmoot_core::{Budget, BudgetExhausted, Spend};
use serde::{Deserialize, Serialize};

use super::Renewal;
use crate::heartbeat::Heartbeat;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Account {
    pub(super) caps: Budget,
    pub(super) spent: Spend,
    /// The processes that hold or wait.
    pub(super) members: BTreeMap<String, ProcessHolds>,
    /// Who waits, as a member and the number of its claim.
    queue: Vec<(String, u64)>,
    /// With one, the caps are those of its allowances, and nothing is counted here.
    #[serde(default, skip_serializing_if = "Renewal::is_none")]
    pub(super) renewal: Renewal,
    /// The budgets that whoever draws on this one must draw on too, and with which labels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) within: Option<(Vec<String>, BTreeMap<String, String>)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct ProcessHolds {
    pub(super) beat: Heartbeat,
    holds: BTreeMap<u64, Grant>,
}

/// One process's claims, numbered in the order in which they were made.
pub(super) type Claims = BTreeMap<u64, Claim>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Claim {
    Asking(Ask),
    Open,
    Closed(Spend),
}

/// The answer to a claim that is asking; `None` is to wait.
pub(super) type Verdict = Option<Result<Grant, BudgetExhausted>>;

impl Account {
    pub(super) fn held(&self) -> Spend {
        self.members.values().flat_map(|member| member.holds.values()).map(Grant::in_full).sum()
    }

    /// Charges a silent member's holds in full, since their requests may have gone out.
    pub(super) fn expire(&mut self, member: &str) {
        if let Some(ProcessHolds { holds, .. }) = self.members.remove(member) {
            self.spent += holds.values().map(Grant::in_full).sum();
        }
        self.queue.retain(|(waiter, _)| waiter != member);
    }

    /// Charges the closed claims of `me`, and frees what it no longer claims. A closed claim whose
    /// hold is not here was charged already: by an earlier write, or in full when it expired.
    pub(super) fn close(&mut self, me: &str, claims: &Claims) {
        if let Some(member) = self.members.get_mut(me) {
            member.holds.retain(|number, _| match claims.get(number) {
                Some(Claim::Closed(charge)) => {
                    self.spent += *charge;
                    false
                }
                claim => claim.is_some(),
            });
        }
        self.queue.retain(|(member, number)| member != me || claims.contains_key(number));
    }

    /// Brings the row in line with the claims of `me`, and answers those that ask. Only a process
    /// itself takes a hold, so a waiter that died is never charged.
    pub(super) fn reconcile(
        &mut self,
        me: &str,
        beat: &Heartbeat,
        claims: &Claims,
    ) -> Vec<(u64, Verdict)> {
        self.close(me, claims);
        let mut held = self.held();
        let joining = || ProcessHolds { beat: beat.clone(), holds: BTreeMap::new() };
        let member = self.members.entry(me.to_owned()).or_insert_with(joining);
        let mut verdicts = Vec::new();
        for (&number, claim) in claims {
            let Claim::Asking(ask) = claim else { continue };
            if let Some(grant) = member.holds.get(&number) {
                verdicts.push((number, Some(Ok(*grant))));
                continue;
            }
            let place = self.queue.iter().position(|(who, which)| who == me && *which == number);
            let is_first = place.unwrap_or(self.queue.len()) == 0;
            // Spend only grows, so a refusal need not wait for its turn.
            let verdict = self.caps.admit(self.spent, held, ask).transpose();
            let verdict = verdict.filter(|verdict| is_first || verdict.is_err());
            match (verdict, place) {
                (None, None) => self.queue.push((me.to_owned(), number)),
                (Some(_), Some(place)) => drop(self.queue.remove(place)),
                _ => {}
            }
            if let Some(Ok(grant)) = verdict {
                held += grant.in_full();
                member.holds.insert(number, grant);
            }
            verdicts.push((number, verdict));
        }
        if member.holds.is_empty() && self.queue.iter().all(|(who, _)| who != me) {
            self.members.remove(me);
        }
        verdicts
    }
}
