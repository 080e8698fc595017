//! `folkmoot spend`.

use folkmoot::Money;
use folkmoot::app::{AppError, Config, Grouping, SpendReport, TimeRange, Totals, UsageReport};
use folkmoot::text::grouped;
use serde_json::{Value, json};

use crate::args::Format;
use crate::output::{Out, tell};

pub(super) fn print(
    config: &Config,
    by: Grouping,
    range: TimeRange,
    format: Format,
) -> Result<(), AppError> {
    let SpendReport { total, groups, .. } =
        config.history().spend(std::slice::from_ref(&by), range)?.pop().unwrap_or_default();
    let (name, heading) = match &by {
        Grouping::Day { .. } => ("day".to_owned(), "DAY (UTC)".to_owned()),
        Grouping::Team => ("team".to_owned(), "TEAM".to_owned()),
        Grouping::Model => ("model".to_owned(), "MODEL".to_owned()),
        Grouping::Label(key) => (format!("label:{key}"), key.to_uppercase()),
    };
    if format.json {
        let groups = groups.iter().map(|(key, totals)| as_json(json!({"key": key}), totals));
        let report = json!({"by": name, "groups": Value::from_iter(groups), "total": as_json(json!({}), &total)});
        return Out::with(|out| out.json(&report));
    }
    if total.runs == 0 {
        tell("No spend is recorded for that time.");
        return Ok(());
    }
    let mut rows = vec![[heading.as_str(), "RUNS", "CALLS", "TOKENS", "COST"].map(String::from)];
    let named = groups
        .into_iter()
        .map(|(key, totals)| (key.unwrap_or_else(|| "(none)".to_owned()), totals));
    rows.extend(named.chain([("total".to_owned(), total)]).map(
        |(name, Totals { runs, spent })| {
            let about = if spent.is_estimated() { "~" } else { "" };
            let cost = match spent.cost() {
                Some(cost) => format!("{about}{cost}"),
                None if spent.priced == Money::ZERO => "unknown".to_owned(),
                None => format!("at least {}", spent.priced),
            };
            [
                name,
                grouped(runs),
                grouped(spent.calls),
                format!("{about}{}", grouped(spent.total_tokens())),
                cost,
            ]
        },
    ));
    Out::with(|out| out.table(&rows))?;
    if total.spent.is_estimated() {
        tell("A figure with ~ has calls that reported no usage, which count at their worst case.");
    }
    Ok(())
}

fn as_json(mut object: Value, Totals { runs, spent }: &Totals) -> Value {
    (object["runs"], object["usage"]) = (json!(runs), json!(UsageReport::from(*spent)));
    (object["priced_usd"], object["unpriced_calls"]) =
        (json!(spent.priced.usd()), json!(spent.unpriced_calls));
    object
}
