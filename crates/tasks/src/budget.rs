//! One budget for many processes.

mod account;
mod allowance;
mod client;
mod liveness;
mod renewal;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, Weak};

use folkmoot_core::budget::{Ask, Hold, Layered, MemoryLedger};
use folkmoot_core::text::suggest;
use folkmoot_core::{Budget, BudgetExhausted, Ledger, Spend, async_trait};
use parking_lot::Mutex;
use tokio::time::Instant;

use self::account::Account;
pub use self::allowance::Allowance;
use self::client::BudgetClient;
pub(crate) use self::liveness::Liveness;
pub use self::renewal::{Period, Renewal};
use crate::Hub;
use crate::error::{Result, TaskError};
use crate::folders::{BUDGETS, allowances};
use crate::limits::check_name;
use crate::rows::read_each;

/// A [`Ledger`] that any process on the hub can open by its name. A clone is the same account.
///
/// A hold is granted only by a write to the back end. It is renewed while its process lives, and
/// charged in full when its lease runs out. [`spent`](Ledger::spent), [`held`](Ledger::held) and
/// [`budget`](Ledger::budget) are as of this process's last write or [`refresh`](Self::refresh).
/// Wall time is not shared, and [`restore`](Ledger::restore) does nothing.
///
/// One with a [`Renewal`] takes each hold in the allowance of that moment, and gives its figures.
#[derive(Clone)]
pub struct SharedBudget {
    client: Arc<BudgetClient>,
    labels: Arc<BTreeMap<String, String>>,
    /// The allowances that it has lately drawn on.
    allowances: Arc<Mutex<Vec<Arc<BudgetClient>>>>,
}

/// The budgets that this process has open, so that each has one writer.
#[derive(Default)]
pub(crate) struct OpenBudgets(Mutex<HashMap<(String, String), Weak<BudgetClient>>>);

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

    /// Makes a shared budget that is divided into allowances, or changes the one with this name. Under
    /// another `renewal` than before, the count starts again.
    pub async fn share_renewing_budget(
        &self,
        name: &str,
        caps: Budget,
        renewal: Renewal,
    ) -> Result<SharedBudget> {
        check_name("the budget's name", name)?;
        renewal.label().into_iter().try_for_each(|label| check_name("the label", label))?;
        let share = |row: &mut Option<Account>| {
            let account = row.get_or_insert_default();
            (account.caps, account.renewal) = (caps.with_time(None), renewal.clone());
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
        self.rows.remove(BUDGETS, name).await?;
        self.rows.clear(&allowances(name)).await
    }

    /// Removes the allowances of periods that ended more than two days ago.
    #[doc(hidden)]
    pub async fn prune_allowances(&self) -> Result<()> {
        const MARGIN_MS: u64 = 2 * 86_400_000;
        let period = |name: &str| name.split('/').next().unwrap_or_default().to_owned();
        for budget in self.budgets().await?.iter().filter(|it| it.renewal().period().is_some()) {
            let folder = allowances(budget.name());
            let oldest = period(&budget.renewal().prefix_at(self.now().saturating_sub(MARGIN_MS)));
            for name in self.rows.names(&folder).await?.iter().filter(|it| period(it) < oldest) {
                self.rows.remove(&folder, name).await?;
            }
        }
        Ok(())
    }

    async fn find_budget(&self, name: &str) -> Result<Option<SharedBudget>> {
        let client = self.budget_client(BUDGETS, name);
        if !client.round().await? {
            return Ok(None);
        }
        let budget = SharedBudget { client, labels: Arc::default(), allowances: Arc::default() };
        if budget.renewal().label().is_none() {
            budget.read_allowance().await?;
        }
        Ok(Some(budget))
    }

    fn budget_client(&self, folder: &str, name: &str) -> Arc<BudgetClient> {
        let (mut open, key) = (self.shared.budgets.0.lock(), (folder.to_owned(), name.to_owned()));
        open.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let client = Arc::new(BudgetClient::new(self, folder, name));
            open.retain(|_, client| client.strong_count() > 0);
            open.insert(key, Arc::downgrade(&client));
            client
        })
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
        &self.client.name
    }

    /// Reads what all processes have spent and hold. Safe to cancel.
    pub async fn refresh(&self) -> Result<()> {
        self.read_caps().await?;
        let lacks_label = self.renewal().label().is_some_and(|it| !self.labels.contains_key(it));
        if lacks_label { Ok(()) } else { self.read_allowance().await }
    }

    async fn read_caps(&self) -> Result<()> {
        self.client.round().await?.then_some(()).ok_or_else(|| no_such_budget(self.name(), None))
    }

    /// Notes that workers which draw on this budget must draw on those called `names` too, as a run
    /// with these labels.
    #[doc(hidden)]
    pub async fn set_outer(
        &self,
        names: &[String],
        labels: &BTreeMap<String, String>,
    ) -> Result<()> {
        let within = (!names.is_empty()).then(|| (names.to_vec(), labels.clone()));
        let note = |row: &mut Option<Account>| {
            row.iter_mut().for_each(|account| account.within.clone_from(&within));
            Ok(())
        };
        self.client.hub.rows.update(BUDGETS, self.name(), note).await
    }

    /// What [`set_outer`](Self::set_outer) noted.
    #[doc(hidden)]
    pub fn outer(&self) -> (Vec<String>, BTreeMap<String, String>) {
        self.client.account().within.unwrap_or_default()
    }

    /// Waits until the holds that this process has settled are stored, or the back end has been
    /// given up on. If the process exits before, they are charged in full. Safe to cancel.
    pub async fn settle(&self) {
        let allowances = self.allowances.lock().clone();
        for client in allowances.iter().chain([&self.client]) {
            client.writes.settle().await;
        }
    }
}

#[async_trait]
impl Ledger for SharedBudget {
    async fn hold(&self, ask: Ask, on_wait: &(dyn Fn() + Sync)) -> folkmoot_core::Result<Hold> {
        if !self.renewal().is_none() {
            self.read_caps().await?;
        }
        match self.renewal().is_none() {
            true => self.client.hold(ask, on_wait).await,
            false => self.hold_in_allowance(ask, on_wait).await,
        }
    }

    fn carve(&self, budget: Budget) -> Arc<dyn Ledger> {
        Arc::new(Layered::new(Arc::new(MemoryLedger::new(budget)), Arc::new(self.clone())))
    }

    fn restore(&self, _: Spend) {}

    fn budget(&self) -> Budget {
        self.client.account().caps
    }

    fn spent(&self) -> Spend {
        self.counted().spent
    }

    fn held(&self) -> Spend {
        self.counted().held()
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
