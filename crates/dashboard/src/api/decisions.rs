//! The decisions of hooks, across the latest runs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use folkmoot::Enforcement;
use folkmoot::app::RunFilter;
use folkmoot::event::Consequence;
use folkmoot::hook::Verdict;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{App, Shared, Window, passes};
use crate::problem::{Params, Result, blocking};
use crate::run_view::{Decision, RunView};

const MAX_RUNS: u64 = 50;
/// No further run is read once the traces so far have this size.
const MAX_BYTES: u64 = 128 << 20;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Filter {
    run: Option<String>,
    team: Option<String>,
    agent: Option<String>,
    hook: Option<String>,
    class: Option<String>,
    outcome: Option<Outcome>,
}

/// What came of a decision, whatever the hook asked for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Pass,
    Flag,
    Ask,
    Block,
}

impl Outcome {
    fn of(decision: &Decision) -> Self {
        match decision.decided.consequence {
            Consequence::Blocked => Self::Block,
            Consequence::Asked => Self::Ask,
            _ if decision.decided.decision.verdict == Verdict::Pass => Self::Pass,
            _ => Self::Flag,
        }
    }
}

#[derive(Serialize)]
struct Found {
    run: Arc<str>,
    run_name: Option<Arc<str>>,
    team: Arc<str>,
    outcome: Outcome,
    #[serde(flatten)]
    decision: Decision,
}

#[derive(Clone, Serialize)]
struct AgentTally {
    /// The mode at its latest decision.
    mode: Enforcement,
    outcomes: BTreeMap<Outcome, u64>,
}

/// The decisions that pass the filter, and counts of all of them.
#[derive(Default, Serialize)]
struct DecisionList {
    #[serde(skip)]
    found: Vec<Found>,
    runs: usize,
    agents: BTreeMap<String, AgentTally>,
    /// The same by team, since two teams may each have an agent of one name.
    teams: BTreeMap<Arc<str>, BTreeMap<String, AgentTally>>,
    hooks: BTreeMap<String, u64>,
    classes: BTreeMap<String, u64>,
}

impl DecisionList {
    fn of(app: &App, filter: &Filter) -> Result<Self> {
        let mut list = Self::default();
        if let Some(id) = &filter.run {
            app.view_cache.read(id, |view, _| list.apply(view, filter))?;
            return Ok(list);
        }
        let mut bytes = 0;
        let latest = RunFilter { is_distinct: true, limit: Some(MAX_RUNS), ..RunFilter::default() };
        for row in app.config().history().runs(&latest)?.rows {
            // A trace that has gone since it was listed has no decisions to show.
            let _ = app.view_cache.read_at(&row.id, &row.path, |view, _| list.apply(view, filter));
            bytes += fs::metadata(&row.path).map_or(0, |file| file.len());
            if bytes > MAX_BYTES {
                break;
            }
        }
        list.found.sort_by_key(|found| Reverse(found.decision.unix_ms));
        Ok(list)
    }

    fn apply(&mut self, view: &RunView, filter: &Filter) {
        self.runs += 1;
        let run: Arc<str> = view.facts.id.as_str().into();
        let run_name: Option<Arc<str>> = view.facts.name.as_deref().map(Arc::from);
        // A worker's run is named after its profile and its task.
        let team: Arc<str> = run_name
            .as_deref()
            .and_then(|it| it.split(": task ").next())
            .unwrap_or_default()
            .into();
        for decision in view.decisions.all.iter().rev() {
            let (decided, outcome) = (&decision.decided, Outcome::of(decision));
            let (agent, class) = (without_calls(decision), decided.decision.class.as_deref());
            let is_wanted = passes(&filter.team, Some(&team))
                && passes(&filter.agent, Some(&agent))
                && passes(&filter.hook, Some(&decided.hook))
                && passes(&filter.class, class)
                && filter.outcome.is_none_or(|wanted| wanted == outcome);
            let latest = AgentTally { mode: decided.mode, outcomes: BTreeMap::new() };
            for agents in [&mut self.agents, self.teams.entry(Arc::clone(&team)).or_default()] {
                *agents
                    .entry(agent.clone())
                    .or_insert_with(|| latest.clone())
                    .outcomes
                    .entry(outcome)
                    .or_default() += 1;
            }
            *self.hooks.entry(decided.hook.clone()).or_default() += 1;
            if let Some(class) = class {
                *self.classes.entry(class.to_owned()).or_default() += 1;
            }
            if is_wanted {
                let (run, run_name) = (Arc::clone(&run), run_name.clone());
                self.found.push(Found {
                    run,
                    run_name,
                    team: Arc::clone(&team),
                    outcome,
                    decision: decision.clone(),
                });
            }
        }
    }
}

/// `lead/reviewer` for `lead/reviewer#1.2.0`, so that the calls of one sub-agent count as one.
fn without_calls(decision: &Decision) -> String {
    let mut names = decision.agent.as_deref().unwrap_or_default().split('/');
    let leader = names.next();
    let below = names.map(|name| name.rsplit_once('#').map_or(name, |(name, _)| name));
    leader.into_iter().chain(below).collect::<Vec<_>>().join("/")
}

pub(super) async fn list(
    State(app): Shared,
    Params(window): Params<Window>,
    Params(filter): Params<Filter>,
) -> Result<Json<Value>> {
    blocking(move || {
        let decisions = DecisionList::of(&app, &filter)?;
        let mut list = window.of(&decisions.found);
        list["counts"] = json!(decisions);
        Ok(Json(list))
    })
    .await
}
