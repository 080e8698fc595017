//! Finding runs.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use folkmoot::Spend;
use folkmoot::app::{RunFilter, RunRow, TimeRange};
use folkmoot::event::Parent;
use folkmoot::text::excerpt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{List, Shared, Window};
use crate::caller::Caller;
use crate::problem::{Params, Problem, Result, blocking};
use crate::run_view::Kind;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Filter {
    /// One state, or several with commas between them.
    state: Option<String>,
    kind: Option<Kind>,
    /// `batch`, `eval`, `tune` or `exec`.
    job: Option<String>,
    /// The start of an id, or words of a name, a request or a label.
    search: Option<String>,
    team: Option<String>,
    thread: Option<String>,
    /// `KEY=VALUE`.
    label: Option<String>,
    /// A date in UTC, or a time with its offset.
    since: Option<String>,
    /// The same. A date is within the span.
    until: Option<String>,
    #[serde(default)]
    offset: usize,
    limit: Option<usize>,
    #[serde(rename = "token")]
    #[schemars(skip)]
    _token: Option<String>,
}

/// A run as a list shows it.
#[derive(Serialize, JsonSchema)]
pub(super) struct Row {
    id: String,
    name: Option<String>,
    kind: String,
    job: Option<String>,
    request: Option<String>,
    parent: Option<Parent>,
    started_unix_ms: u64,
    state: String,
    /// Whether it is running, and stands at a question.
    is_asking: bool,
    spent: Spend,
    labels: BTreeMap<String, String>,
    thread: Option<String>,
    /// The run that a worker did this for, whose trace has the same records.
    part_of: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Runs {
    #[serde(flatten)]
    list: List<Row>,
    /// What is wrong with each trace that cannot be read.
    unreadable: Vec<String>,
}

pub(super) async fn runs(
    State(app): Shared,
    caller: Caller,
    Params(filter): Params<Filter>,
) -> Result<Json<Runs>> {
    let label = |text: &String| {
        let pair = text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned()));
        pair.ok_or_else(|| Problem::bad_input("write `label` as KEY=VALUE"))
    };
    let window = Window { offset: filter.offset, limit: filter.limit };
    let filter = RunFilter {
        started: TimeRange::parse(filter.since.as_deref(), filter.until.as_deref())?,
        states: filter
            .state
            .iter()
            .flat_map(|states| states.split(','))
            .map(str::to_owned)
            .collect(),
        labels: filter.label.iter().map(label).collect::<Result<_>>()?,
        kind: filter.kind.map(|kind| kind.name().to_owned()),
        job: filter.job,
        team: filter.team,
        thread: filter.thread.map(|name| caller.scoped(&name)),
        search: filter.search,
        owner: caller.owner().map(str::to_owned),
        offset: window.offset as u64,
        limit: Some(window.limit() as u64),
        ..RunFilter::default()
    };
    filter.check_states()?;
    let page = blocking(move || Ok(app.config().history().runs(&filter)?)).await?;
    let prefix = caller.scoped("");
    let row = |run: RunRow| Row {
        is_asking: run.is_running() && !run.questions.is_empty(),
        request: run.request.map(|request| excerpt(&request, 200).into_owned()),
        thread: run.thread.and_then(|name| Some(name.strip_prefix(&prefix)?.to_owned())),
        id: run.id,
        name: run.name,
        kind: run.kind,
        job: run.job,
        parent: run.parent,
        started_unix_ms: run.started_unix_ms,
        state: run.state,
        spent: run.spent,
        labels: run.labels,
        part_of: run.part_of,
    };
    let unreadable =
        page.unreadable.into_iter().filter(|_| caller.owner().is_none()).take(Window::USUAL);
    let list = List { items: page.rows.into_iter().map(row).collect(), total: page.total };
    Ok(Json(Runs { list, unreadable: unreadable.collect() }))
}
