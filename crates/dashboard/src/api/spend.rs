//! Where the money went, from the same accounts as `folkmoot spend`.

use axum::Json;
use axum::extract::State;
use folkmoot::app::{Grouping, SpendReport, TimeRange, Totals};
use folkmoot::tasks::Period;
use folkmoot::{Budget, Ledger, Spend};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{List, Shared, Window};
use crate::problem::{Params, Problem, Result, blocking};

const DAY_MS: i64 = 86_400_000;
const MAX_GROUPS: usize = 20;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Span {
    /// How many days, up to today. The default is 30.
    days: Option<u16>,
    /// How far the client's days are ahead of UTC.
    #[serde(default)]
    utc_offset_minutes: i16,
    /// The key of a label to add up by.
    label: Option<String>,
}

pub(super) async fn show(State(app): Shared, Params(span): Params<Span>) -> Result<Json<Value>> {
    let Span { days, utc_offset_minutes: offset_minutes, label } = span;
    let count = days.unwrap_or(30);
    if !(1..=366).contains(&count) {
        return Err(Problem::bad_input("`days` must be from 1 to 366"));
    }
    let offset = i64::from(offset_minutes) * 60_000;
    let today = (folkmoot::clock::unix_ms().cast_signed() + offset) / DAY_MS;
    let starts = (today - i64::from(count) + 1..=today)
        .map(move |day| (day * DAY_MS - offset).unsigned_abs());
    let since = starts.clone().next().unwrap_or_default();
    let range = TimeRange { since, until: since + u64::from(count) * DAY_MS.unsigned_abs() };

    let groupings = [Grouping::Day { offset_minutes }, Grouping::Team, Grouping::Model];
    let groupings = Vec::from_iter(groupings.into_iter().chain(label.map(Grouping::Label)));
    let mut reports =
        blocking(move || Ok(app.config().history().spend(&groupings, range)?)).await?.into_iter();
    let SpendReport { total, groups: by_day, label_keys } = reports.next().unwrap_or_default();
    let days = starts.map(|unix_ms| {
        let date = Grouping::date_at(unix_ms, offset_minutes);
        let day = by_day.iter().find(|(it, _)| *it == date).map(|(_, it)| *it).unwrap_or_default();
        json!({"unix_ms": unix_ms, "runs": day.runs, "spent": day.spent})
    });
    let mut reply = json!({"runs": total.runs, "spent": total.spent, "days": Value::from_iter(days), "label_keys": label_keys});
    for (key, SpendReport { mut groups, .. }) in
        ["names", "models", "labels"].into_iter().zip(reports)
    {
        // A group without a price may still be the largest by tokens.
        let mut rest = groups.split_off(groups.len().min(MAX_GROUPS));
        rest.sort_by_key(|(_, it)| std::cmp::Reverse(it.spent.total_tokens()));
        let least = groups.iter().map(|(_, it)| it.spent.total_tokens()).min().unwrap_or(0);
        let larger = rest
            .iter()
            .take(MAX_GROUPS)
            .take_while(|(_, it)| it.spent.total_tokens() > least)
            .count();
        groups.extend(rest.drain(..larger));
        let row = |(name, it): &(Option<String>, Totals)| json!({"name": name, "runs": it.runs, "spent": it.spent});
        reply[key] = groups.iter().map(row).collect();
        reply["others"][key] = json!({"count": rest.len(), "spent": rest.iter().map(|(_, it)| it.spent).sum::<Spend>()});
    }
    Ok(Json(reply))
}

/// A shared budget, in its present period.
#[derive(Serialize, JsonSchema)]
pub(super) struct SharedBudget {
    name: String,
    #[schemars(with = "Value")]
    caps: Budget,
    #[schemars(with = "Option<String>")]
    per: Option<Period>,
    /// The label for each of whose values the caps hold.
    each: Option<String>,
    /// The 20 that have used the most.
    allowances: Vec<Allowance>,
    /// How many there are.
    allowance_count: usize,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Allowance {
    value: String,
    spent: Spend,
    held: Spend,
}

pub(super) async fn budgets(
    State(app): Shared,
    Params(window): Params<Window>,
) -> Result<Json<List<SharedBudget>>> {
    let mut budgets = Vec::new();
    for budget in app.hub().await?.budgets().await? {
        let renewal = budget.renewal();
        let mut allowances =
            vec![Allowance { value: String::new(), spent: budget.spent(), held: budget.held() }];
        if renewal.label().is_some() {
            let own = budget.allowances().await?.into_iter();
            allowances = own
                .map(|it| Allowance { value: it.value, spent: it.spent, held: it.held })
                .collect();
            allowances
                .sort_by_key(|it| std::cmp::Reverse((it.spent.priced, it.spent.total_tokens())));
        }
        let allowance_count = allowances.len();
        allowances.truncate(MAX_GROUPS);
        budgets.push(SharedBudget {
            name: budget.name().to_owned(),
            caps: budget.budget(),
            per: renewal.period(),
            each: renewal.label().map(str::to_owned),
            allowances,
            allowance_count,
        });
    }
    Ok(Json(window.list(budgets)))
}
