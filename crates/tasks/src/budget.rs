//! One budget for many processes.

mod account;
mod client;
mod liveness;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Weak};

use folkmoot_core::budget::{Ask, Hold, Layered, MemoryLedger};
use folkmoot_core::text::suggest;
use folkmoot_core::{Budget, BudgetExhausted, Error, Ledger, Spend, async_trait};
use parking_lot::Mutex;
use tokio::time::Instant;

use self::account::Account;
use self::client::BudgetClient;
pub(crate) use self::liveness::Liveness;
use crate::Hub;
use crate::error::{Result, TaskError};
use crate::folders::BUDGETS;
use crate::limits::check_name;
use crate::rows::read_each;

/// A [`Ledger`] that any process on the hub can open by its name. A clone is the same account.
///
/// A hold is granted only by a write to the back end. It is renewed while its process lives, and
/// charged in full when its lease runs out. [`spent`](Ledger::spent), [`held`](Ledger::held) and
/// [`budget`](Ledger::budget) are as of this process's last write or [`refresh`](Self::refresh).
/// Wall time is not shared, and [`restore`](Ledger::restore) does nothing.
#[derive(Clone)]
pub struct SharedBudget(Arc<BudgetClient>);

/// The budgets that this process has open, so that each has one writer.
#[derive(Default)]
pub(crate) struct OpenBudgets(Mutex<HashMap<String, Weak<BudgetClient>>>);

impl Hub {
    /// Makes a shared budget, or changes the caps of the one with this name. If it has counted
    /// less than `spent_at_least`, with its open holds, the rest is charged.
    pub async fn share_budget(
        &self,
        name: &str,
        caps: Budget,
        spent_at_least: Spend,
    ) -> Result<SharedBudget> {
        check_name("the budget's name", name)?;
        let share = |row: &mut Option<Account>| {
            let account = row.get_or_insert_default();
            account.caps = caps.with_time(None);
            account.spent += spent_at_least.since(account.spent + account.held());
            Ok(())
        };
        self.rows.update(BUDGETS, name, share).await?;
        self.budget(name).await
    }

    /// Opens the shared budget with this name.
    pub async fn budget(&self, name: &str) -> Result<SharedBudget> {
        check_name("the budget's name", name)?;
        match self.find_budget(name).await? {
            Some(budget) => Ok(budget),
            None => Err(no_such_budget(name, Some(self.rows.names(BUDGETS).await?))),
        }
    }

    /// Every shared budget, by name.
    pub async fn budgets(&self) -> Result<Vec<SharedBudget>> {
        let names = self.rows.names(BUDGETS).await?;
        read_each(names, |name| async move { self.find_budget(&name).await }).await
    }

    /// Removes a shared budget. Whoever still has it open is granted no more holds.
    pub async fn remove_budget(&self, name: &str) -> Result<()> {
        check_name("the budget's name", name)?;
        if !self.rows.exists(BUDGETS, name).await? {
            return Err(no_such_budget(name, Some(self.rows.names(BUDGETS).await?)));
        }
        self.rows.remove(BUDGETS, name).await
    }

    async fn find_budget(&self, name: &str) -> Result<Option<SharedBudget>> {
        let client = {
            let mut open = self.shared.budgets.0.lock();
            open.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
                let client = Arc::new(BudgetClient::new(self, name));
                open.retain(|_, client| client.strong_count() > 0);
                open.insert(name.to_owned(), Arc::downgrade(&client));
                client
            })
        };
        Ok(client.round().await?.then_some(SharedBudget(client)))
    }
}

fn no_such_budget(name: &str, known: Option<Vec<String>>) -> TaskError {
    let hint = known.filter(|known| !known.is_empty()).map_or_else(
        || "`folkmoot budget set` makes one".to_owned(),
        |known| suggest(name, known.iter().map(String::as_str)),
    );
    TaskError::Refused(format!("no shared budget is called `{name}`; {hint}"))
}

impl SharedBudget {
    /// The name by which other processes open it.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Reads what all processes have spent and hold. Safe to cancel.
    pub async fn refresh(&self) -> Result<()> {
        self.0.round().await?.then_some(()).ok_or_else(|| no_such_budget(self.name(), None))
    }

    /// Waits until the holds that this process has settled are stored, or the back end has been
    /// given up on. If the process exits before, they are charged in full. Safe to cancel.
    pub async fn settle(&self) {
        self.0.writes.settle().await;
    }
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

#[async_trait]
impl Ledger for SharedBudget {
    async fn hold(&self, ask: Ask, on_wait: &(dyn Fn() + Sync)) -> folkmoot_core::Result<Hold> {
        let (number, mut answer) = self.0.ask(ask);
        let mut ticket = Ticket { client: &self.0, number: Some(number) };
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
        let client = Arc::clone(&self.0);
        Ok(Hold::new(&ask, grant, move |charge| client.close(number, Some(charge))))
    }

    fn carve(&self, budget: Budget) -> Arc<dyn Ledger> {
        Arc::new(Layered::new(Arc::new(MemoryLedger::new(budget)), Arc::new(self.clone())))
    }

    fn restore(&self, _: Spend) {}

    fn budget(&self) -> Budget {
        self.0.account().caps
    }

    fn spent(&self) -> Spend {
        self.0.account().spent
    }

    fn held(&self) -> Spend {
        self.0.account().held()
    }

    fn deadline(&self) -> Option<(Instant, BudgetExhausted)> {
        None
    }

    fn shared_name(&self) -> Option<&str> {
        Some(self.name())
    }
}

impl fmt::Debug for SharedBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SharedBudget").field(&self.name()).finish()
    }
}
