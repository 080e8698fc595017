//! `folkmoot budget`.

use folkmoot::app::{AppError, Config, UsageReport};
use folkmoot::tasks::SharedBudget;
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
        BudgetCommand::Set { name, caps } => {
            let earlier =
                hub.budgets().await?.iter().find(|it| it.name() == name).map(Ledger::budget);
            let budget = hub
                .share_budget(&name, caps.over(earlier.unwrap_or_default()), Spend::default())
                .await?;
            Out::with(
                |out| if format.json { out.json(&as_json(&budget)) } else { table(out, &[budget]) },
            )
        }
        BudgetCommand::List => {
            let budgets = hub.budgets().await?;
            Out::with(|out| {
                if format.json {
                    out.json(&Value::from_iter(budgets.iter().map(as_json)))
                } else {
                    table(out, &budgets)
                }
            })
        }
        BudgetCommand::Remove { name } => {
            hub.budget(&name).await?;
            hub.remove_budget(&name).await?;
            super::removed(&name, format)
        }
    }
}

fn table(out: &mut Out, budgets: &[SharedBudget]) -> Result<(), AppError> {
    if budgets.is_empty() {
        tell("There are no shared budgets. `folkmoot budget set` makes one.");
        return Ok(());
    }
    let row = |it: &SharedBudget| {
        [
            it.name().to_owned(),
            it.budget().to_string(),
            it.spent().to_string(),
            it.held().to_string(),
        ]
    };
    let header = ["BUDGET", "CAPS", "SPENT", "HELD"].map(String::from);
    out.table(&[header].into_iter().chain(budgets.iter().map(row)).collect::<Vec<_>>())
}

fn as_json(budget: &SharedBudget) -> Value {
    json!({
        "name": budget.name(),
        "caps": caps_as_json(budget.budget()),
        "spent": UsageReport::from(budget.spent()),
        "held": UsageReport::from(budget.held()),
    })
}

pub(super) fn caps_as_json(budget: Budget) -> Value {
    json!({
        "max_tokens": budget.max_tokens(),
        "max_cost_usd": budget.max_cost().map(Money::usd),
        "max_calls": budget.max_calls(),
        "max_seconds": budget.max_time().map(|time| time.as_secs_f64()),
    })
}
