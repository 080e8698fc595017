//! `folkmoot trace list`.

use folkmoot::app::{AppError, History, RunFilter, RunRow, TimeRange, UsageReport};
use folkmoot::text::grouped;
use serde_json::{Value, json};

use crate::args::{Format, RunSearch};
use crate::output::{self, Out, local_time, one_line, tell, timestamp};

pub(super) fn print(
    out: &mut Out,
    history: &History,
    search: RunSearch,
    format: Format,
) -> Result<(), AppError> {
    let filter = RunFilter {
        started: TimeRange::parse(search.since.as_deref(), search.until.as_deref())?,
        states: search.status.iter().map(|it| it.trim().to_lowercase().replace('-', "_")).collect(),
        team: search.team,
        labels: search.label,
        search: search.search,
        limit: search.limit,
        is_by_last_write: true,
        ..RunFilter::default()
    };
    filter.check_states()?;
    let page = history.runs(&filter)?;
    page.unreadable.iter().for_each(|problem| output::error(problem));
    if format.json {
        return out.json(&Value::from_iter(page.rows.iter().map(as_json)));
    }
    if page.rows.is_empty() {
        let any = history.runs(&RunFilter { limit: Some(1), ..RunFilter::default() })?;
        tell(if any.total == 0 { "No run is recorded yet." } else { "No run matches." });
        return Ok(());
    }
    let mut rows =
        vec![["RUN", "STARTED", "STATUS", "TOKENS", "COST", "NAME", "REQUEST"].map(String::from)];
    rows.extend(page.rows.into_iter().map(|run| {
        let fork = run
            .parent
            .map(|parent| format!(" (fork of {} at step {})", parent.run_id, parent.step));
        [
            run.id,
            local_time(run.started_unix_ms),
            run.state,
            grouped(run.spent.total_tokens()),
            super::cost(run.spent),
            run.name.unwrap_or_default() + &fork.unwrap_or_default(),
            one_line(run.request.as_deref().unwrap_or_default(), 60),
        ]
    }));
    out.table(&rows)
}

fn as_json(run: &RunRow) -> Value {
    json!({
        "run_id": run.id,
        "name": run.name,
        "status": run.state,
        "started": timestamp(run.started_unix_ms).to_string(),
        "parent": run.parent,
        "usage": UsageReport::from(run.spent),
        "trace": run.path.to_string_lossy(),
        "request": run.request,
        "labels": run.labels,
        "thread": run.thread,
    })
}
