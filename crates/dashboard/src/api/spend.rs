//! Where the money went: by day, and by the name of the run.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use folkmoot::Spend;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Shared;
use crate::problem::{Params, Problem, Result, blocking};

const DAY_MS: i64 = 86_400_000;
const MAX_NAMES: usize = 20;

#[derive(Deserialize)]
pub(super) struct Period {
    days: Option<u16>,
    /// How far the client's days are ahead of UTC.
    #[serde(default)]
    utc_offset_minutes: i16,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Totals {
    runs: u64,
    spent: Spend,
}

pub(super) async fn show(
    State(app): Shared,
    Params(period): Params<Period>,
) -> Result<Json<Value>> {
    let count = period.days.unwrap_or(30);
    if !(1..=366).contains(&count) {
        return Err(Problem::bad_input("`days` must be from 1 to 366"));
    }
    let offset = i64::from(period.utc_offset_minutes) * 60_000;
    let day_of =
        |unix_ms: u128| i64::try_from(unix_ms).unwrap_or(0).saturating_add(offset) / DAY_MS;
    let first = day_of(folkmoot::clock::since_epoch().as_millis()) - i64::from(count) + 1;

    let runs = blocking(move || app.catalog.runs(&app.view_cache)).await?;
    let (mut total, mut days) = (Totals::default(), vec![Totals::default(); count.into()]);
    let mut names = BTreeMap::<Option<&str>, Totals>::new();
    for row in runs.distinct() {
        let day = usize::try_from(day_of(row.started_unix_ms.into()) - first).ok();
        let Some(day) = day.and_then(|day| days.get_mut(day)) else { continue };
        for tally in [&mut total, day, names.entry(row.name.as_deref()).or_default()] {
            tally.runs += 1;
            tally.spent += row.spent;
        }
    }
    let mut names: Vec<_> = names.into_iter().collect();
    names.sort_by_key(|(_, it)| Reverse((it.spent.priced, it.spent.total_tokens())));
    let names = names.iter().take(MAX_NAMES);
    let names = names.map(|(name, it)| json!({"name": name, "runs": it.runs, "spent": it.spent}));
    let days = days.iter().zip(first..).map(
        |(it, day)| json!({"unix_ms": day * DAY_MS - offset, "runs": it.runs, "spent": it.spent}),
    );
    let (days, names): (Value, Value) = (days.collect(), names.collect());
    Ok(Json(json!({"runs": total.runs, "spent": total.spent, "days": days, "names": names})))
}
