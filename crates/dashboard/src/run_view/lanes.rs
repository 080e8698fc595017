//! The timeline: for each agent, when it called a model, ran a tool or waited.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use folkmoot::{Enforcement, Event, Record, Spend};
use serde::Serialize;

const MAX_LANES: usize = 100;
/// Spans are merged until a lane has about this many at most.
const MAX_SPANS: u64 = 120;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Activity {
    Model,
    Tool,
    Wait,
    Failure,
}

/// Its times are milliseconds into the run.
#[derive(Debug, Clone, Copy, Serialize)]
struct Span {
    activity: Activity,
    start: u64,
    end: Option<u64>,
    /// The place of its entry.
    entry: usize,
}

#[derive(Debug, Clone, Serialize)]
pub(super) struct Lane {
    agent: Arc<str>,
    model: String,
    #[serde(skip)]
    system: Arc<str>,
    /// As its hooks last saw it.
    enforcement: Option<Enforcement>,
    spent: Spend,
    spans: Vec<Span>,
}

/// What ends a span.
#[derive(Debug, PartialEq, Eq, Hash)]
enum Cause {
    Effect(u64),
    Question(String),
}

/// The positions of the spans that have not ended, by agent. A group has one lane for all of its agents.
type OpenSpans = HashMap<(Arc<str>, Cause), usize>;

#[derive(Debug, Default)]
pub(super) struct Lanes {
    lanes: Vec<(Lane, OpenSpans)>,
    positions: HashMap<Arc<str>, usize>,
}

impl Lanes {
    pub(super) fn len(&self) -> usize {
        self.lanes.len()
    }

    pub(super) fn charge(&mut self, lane: Option<&Arc<str>>, spend: Spend) {
        let lane = lane.and_then(|name| self.lanes.get_mut(*self.positions.get(name)?));
        lane.into_iter().for_each(|(lane, _)| lane.spent += spend);
    }

    /// Each lane's model and system prompt.
    pub(super) fn setups(&self) -> BTreeMap<Arc<str>, (String, Arc<str>)> {
        let lanes = self.lanes.iter().take(MAX_LANES);
        lanes
            .map(|(it, _)| (Arc::clone(&it.agent), (it.model.clone(), Arc::clone(&it.system))))
            .collect()
    }

    pub(super) fn apply(
        &mut self,
        record: &Record,
        now: u64,
        entry: usize,
        group: Option<&Arc<str>>,
    ) {
        if let Event::Resumed(_) | Event::RunFinished(_) = record.event {
            for (lane, open) in &mut self.lanes {
                open.drain().for_each(|(_, span)| lane.spans[span].end = Some(now));
            }
        }
        let Some(agent) = &record.agent else { return };
        let name = group.unwrap_or(agent);
        let position = *self.positions.entry(Arc::clone(name)).or_insert_with(|| {
            let (agent, (model, system, spent)) = (Arc::clone(name), Default::default());
            let lane = Lane { agent, model, system, enforcement: None, spent, spans: Vec::new() };
            self.lanes.push((lane, HashMap::new()));
            self.lanes.len() - 1
        });
        let (lane, open) = &mut self.lanes[position];
        let effect = Cause::Effect(record.event.effect().unwrap_or_default());
        let (cause, starts, has_failed) = match &record.event {
            Event::AgentAdded(added) => {
                lane.system = Arc::clone(&added.system);
                return lane.model = added.models.first().cloned().unwrap_or_default();
            }
            Event::HookDecided(decided) => return lane.enforcement = Some(decided.mode),
            Event::TurnFinished(_) => {
                let own = open.extract_if(|(owner, _), _| owner == agent);
                return own.for_each(|(_, span)| lane.spans[span].end = Some(now));
            }
            Event::ModelRequested(_) | Event::AttemptStarted(_) => {
                (effect, Some(Activity::Model), false)
            }
            Event::BudgetWaited(_) => (effect, Some(Activity::Wait), false),
            Event::ToolStarted(_) => (effect, Some(Activity::Tool), false),
            Event::ModelReplied(_) => (effect, None, false),
            Event::AttemptFailed(_) | Event::ModelFailed(_) => (effect, None, true),
            Event::ToolFinished(finished) => (effect, None, finished.result.is_error),
            Event::Asked(it) => {
                (Cause::Question(it.question.id.clone()), Some(Activity::Wait), false)
            }
            Event::Responded(it) => (Cause::Question(it.id.clone()), None, false),
            _ => return,
        };
        let cause = (Arc::clone(agent), cause);
        if let Some(span) = open.get(&cause).map(|span| &mut lane.spans[*span]) {
            if let Event::BudgetWaited(_) = record.event {
                return span.activity = Activity::Wait;
            }
            if starts == Some(span.activity) {
                return;
            }
            span.end = Some(now);
            if has_failed {
                span.activity = Activity::Failure;
            }
            open.remove(&cause);
        }
        if let Some(activity) = starts {
            open.insert(cause, lane.spans.len());
            lane.spans.push(Span { activity, start: now, end: None, entry });
        }
    }

    /// The lanes as they are drawn, in a size that does not grow with the run.
    pub(super) fn drawn(&self, elapsed_ms: u64) -> Vec<Lane> {
        let draw = |(lane, _): &(Lane, _)| Lane {
            agent: Arc::clone(&lane.agent),
            model: lane.model.clone(),
            enforcement: lane.enforcement,
            system: Arc::clone(&lane.system),
            spent: lane.spent,
            spans: merged(&lane.spans, elapsed_ms / MAX_SPANS + 1),
        };
        self.lanes.iter().take(MAX_LANES).map(draw).collect()
    }
}

/// Of many spans, one for all that start within the same `grain`. A failure among them shows.
fn merged(spans: &[Span], grain: u64) -> Vec<Span> {
    if spans.len() as u64 <= MAX_SPANS {
        return spans.to_vec();
    }
    let join = |one: Span, next: Span| Span {
        end: one.end.zip(next.end).map(|(one, next)| one.max(next)),
        start: one.start,
        ..if next.activity == Activity::Failure { next } else { one }
    };
    let groups = spans.chunk_by(|one, next| one.start / grain == next.start / grain);
    groups.filter_map(|group| group.iter().copied().reduce(join)).collect()
}
