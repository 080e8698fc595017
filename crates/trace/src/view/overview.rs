//! Who took part in a run, what they did and what it cost.

use std::sync::Arc;

use folkmoot_core::approval::Question;
use folkmoot_core::event::{RunFinished, RunStarted};
use folkmoot_core::journal::{Revisions, Tally};
use folkmoot_core::{Event, Record, Spend};
use indexmap::IndexMap;

use crate::error::TraceError;

/// A run in figures.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Overview {
    /// How it started, with the caps, model and input of its latest resume.
    pub started: RunStarted,
    /// How it ended; `None` if it was killed or is still going.
    pub finished: Option<RunFinished>,
    /// When its first record was made, in milliseconds since the Unix epoch.
    pub started_unix_ms: u64,
    /// When its last record was made.
    pub updated_unix_ms: u64,
    /// How often it was resumed.
    pub resumes: u64,
    /// Its records, less those that a resume took back.
    pub events: u64,
    /// All that it was charged. A call with no outcome counts as its whole hold.
    pub spend: Spend,
    /// The questions that it has no response to.
    pub waiting: Vec<Question>,
    /// Its agents, in the order in which they joined.
    pub agents: Vec<AgentOverview>,
}

/// One agent's part in a run.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AgentOverview {
    /// Its name.
    pub name: String,
    /// The model that it had last.
    pub model: String,
    /// Its records.
    pub events: u64,
    /// The messages that it was sent.
    pub turns: u64,
    /// The tools that it called.
    pub tool_calls: u64,
    /// What it was charged.
    pub spend: Spend,
}

impl Overview {
    /// `records` is the whole journal; `None` if it holds no run.
    pub(crate) fn of(
        mut records: impl Iterator<Item = Result<Record, TraceError>>,
        revisions: &Revisions,
    ) -> Result<Option<Self>, TraceError> {
        let Some(Record { event: Event::RunStarted(started), unix_ms, .. }) =
            records.next().transpose()?
        else {
            return Ok(None);
        };
        let mut overview = Self {
            started,
            finished: None,
            started_unix_ms: unix_ms,
            updated_unix_ms: unix_ms,
            resumes: 0,
            events: 1,
            spend: Spend::default(),
            waiting: Vec::new(),
            agents: Vec::new(),
        };
        let (mut tally, mut agents) = (Tally::default(), IndexMap::new());
        for record in records {
            let record = record?;
            tally.apply(&record);
            overview.started.apply(&record.event);
            overview.updated_unix_ms = record.unix_ms;
            overview.resumes += u64::from(matches!(record.event, Event::Resumed(_)));
            revisions
                .standing(record)
                .into_iter()
                .for_each(|record| overview.apply(record, &mut agents));
        }
        tally.charge_open_holds();
        (overview.spend, overview.waiting) = (tally.spent(), tally.questions().to_vec());
        let charged = |(name, agent): (Arc<str>, AgentOverview)| {
            let spend = tally.by_agent().get(&name).copied().unwrap_or_default();
            AgentOverview { name: name.to_string(), spend, ..agent }
        };
        overview.agents = agents.into_iter().map(charged).collect();
        Ok(Some(overview))
    }

    fn apply(&mut self, record: Record, agents: &mut IndexMap<Arc<str>, AgentOverview>) {
        self.events += 1;
        if let (Event::AgentAdded(added), Some(name)) = (&record.event, &record.agent) {
            agents.entry(Arc::clone(name)).or_default().model =
                added.models.first().cloned().unwrap_or_default();
        }
        if let Some(agent) = record.agent.and_then(|name| agents.get_mut(&name)) {
            agent.events += 1;
            agent.turns += u64::from(matches!(record.event, Event::TurnStarted(_)));
            agent.tool_calls += u64::from(matches!(record.event, Event::ToolStarted(_)));
        }
        if let Event::RunFinished(finished) = record.event {
            self.finished = Some(finished);
        }
    }
}
