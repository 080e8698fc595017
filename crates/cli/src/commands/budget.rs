//! `folkmoot budget`.

use folkmoot::app::{AppError, Config, UsageReport};
use folkmoot::tasks::{Allowance, Renewal, SharedBudget};
use folkmoot::{Budget, Ledger, Money, Spend};
use serde_json::{Value, json};

use crate::args::{BudgetCommand, Format};
use crate::output::{Out, tell};

pub(super) async fn apply(
    config: &Config,
    command: BudgetCommand,
    format: Format,
) -> Result<(), AppError> {
    let hub = config.hub().await?;
    match command {
        BudgetCommand::Set { name, caps, per, each } => {
            let earlier = hub.budget(&name).await.ok();
            let caps = caps.over(earlier.as_ref().map(Ledger::budget).unwrap_or_default());
            if caps == Budget::unlimited() {
                return Err(AppError::BadInput(
                    "a budget needs a cap; add --max-cost, --max-tokens or --max-calls".into(),
                ));
            }
            let renewal = earlier.map(|it| it.renewal()).unwrap_or_default();
            let renewal =
                each.into_iter().fold(per.into_iter().fold(renewal, Renewal::per), Renewal::each);
            let budget =
                Standing::of(hub.share_renewing_budget(&name, caps, renewal).await?).await?;
            Out::with(
                |out| if format.json { out.json(&budget.as_json()) } else { table(out, &[budget]) },
            )
        }
        BudgetCommand::List => {
            let mut budgets = Vec::new();
            for budget in hub.budgets().await? {
                budgets.push(Standing::of(budget).await?);
            }
            Out::with(|out| match format.json {
                true => out.json(&Value::from_iter(budgets.iter().map(Standing::as_json))),
                false => table(out, &budgets),
            })
        }
        BudgetCommand::Remove { name } => {
            hub.budget(&name).await?;
            hub.remove_budget(&name).await?;
            super::removed(&name, format)
        }
    }
}

fn table(out: &mut Out, budgets: &[Standing]) -> Result<(), AppError> {
    if budgets.is_empty() {
        tell("There are no shared budgets. `folkmoot budget set` makes one.");
        return Ok(());
    }
    let mut rows = vec![["BUDGET", "CAPS", "SPENT", "HELD"].map(String::from)];
    for Standing { budget, spent, held, allowances } in budgets {
        let (renewal, name) = (budget.renewal(), budget.name().to_owned());
        let caps = format!("{} {renewal}", budget.budget()).trim_end().to_owned();
        rows.push([name, caps, spent.to_string(), held.to_string()]);
        rows.extend(allowances.iter().map(|it| {
            let label = format!("{}={}", renewal.label().unwrap_or_default(), it.value);
            [String::new(), label, it.spent.to_string(), it.held.to_string()]
        }));
    }
    out.table(&rows)
}

/// A budget in its present period.
struct Standing {
    budget: SharedBudget,
    spent: Spend,
    held: Spend,
    /// One for each value of its label.
    allowances: Vec<Allowance>,
}

impl Standing {
    async fn of(budget: SharedBudget) -> Result<Self, AppError> {
        if budget.renewal().label().is_none() {
            return Ok(Self {
                spent: budget.spent(),
                held: budget.held(),
                allowances: Vec::new(),
                budget,
            });
        }
        let allowances = budget.allowances().await?;
        let (spent, held) =
            (allowances.iter().map(|it| it.spent).sum(), allowances.iter().map(|it| it.held).sum());
        Ok(Self { budget, spent, held, allowances })
    }

    fn as_json(&self) -> Value {
        let allowance = |it: &Allowance| json!({"value": it.value, "spent": UsageReport::from(it.spent), "held": UsageReport::from(it.held)});
        let renewal = self.budget.renewal();
        json!({
            "name": self.budget.name(),
            "caps": caps_as_json(self.budget.budget()),
            "spent": UsageReport::from(self.spent),
            "held": UsageReport::from(self.held),
            "per": renewal.period(),
            "each": renewal.label(),
            "allowances": Value::from_iter(self.allowances.iter().map(allowance)),
        })
    }
}

pub(super) fn caps_as_json(budget: Budget) -> Value {
    json!({
        "max_tokens": budget.max_tokens(),
        "max_cost_usd": budget.max_cost().map(Money::usd),
        "max_calls": budget.max_calls(),
        "max_seconds": budget.max_time().map(|time| time.as_secs_f64()),
    })
}
