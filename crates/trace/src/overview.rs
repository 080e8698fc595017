//! Who took part in a run, what they did and what it cost.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use folkmoot_core::approval::Question;
use folkmoot_core::budget::Grant;
use folkmoot_core::event::{RunFinished, RunStarted};
use folkmoot_core::{Event, Record, Spend};

use crate::{Trace, TraceError};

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
    pub(crate) fn of(trace: &Trace) -> Result<Self, TraceError> {
        let superseded = trace.superseded()?;
        let mut records = trace.records()?;
        let Some(Record { event: Event::RunStarted(started), unix_ms, .. }) =
            records.next().transpose()?
        else {
            let path = trace.path().display();
            return Err(TraceError::NotFound(format!("{path} holds no run; start a new one")));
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
        let (mut bill, mut positions) = (Bill::default(), HashMap::new());
        for record in records {
            let record = record?;
            bill.take_in(&record);
            overview.updated_unix_ms = record.unix_ms;
            overview.resumes += u64::from(matches!(record.event, Event::Resumed(_)));
            if !superseded.contains(&record) {
                overview.take_in(record, &mut positions);
            }
        }
        for (name, spend) in bill.by_agent() {
            overview.spend += spend;
            if let Some(position) = positions.get(&name) {
                overview.agents[*position].spend = spend;
            }
        }
        Ok(overview)
    }

    fn take_in(&mut self, record: Record, positions: &mut HashMap<Arc<str>, usize>) {
        self.events += 1;
        if let (Event::AgentAdded(_), Some(name)) = (&record.event, &record.agent) {
            positions.entry(Arc::clone(name)).or_insert_with(|| {
                self.agents
                    .push(AgentOverview { name: name.to_string(), ..AgentOverview::default() });
                self.agents.len() - 1
            });
        }
        if let Some(position) = record.agent.and_then(|name| positions.get(&name)) {
            let agent = &mut self.agents[*position];
            agent.events += 1;
            match &record.event {
                Event::AgentAdded(added) => {
                    agent.model = added.models.first().cloned().unwrap_or_default()
                }
                Event::TurnStarted(_) => agent.turns += 1,
                Event::ToolStarted(_) => agent.tool_calls += 1,
                _ => {}
            }
        }
        match record.event {
            Event::Resumed(resumed) => {
                (self.started.budget, self.started.model) = (resumed.budget, resumed.model);
                if !resumed.input.is_null() {
                    self.started.input = resumed.input;
                }
            }
            Event::Asked(asked) if !self.waiting.contains(&asked.question) => {
                self.waiting.push(asked.question)
            }
            Event::Responded(responded) => {
                self.waiting.retain(|question| question.id != responded.id)
            }
            Event::RunFinished(finished) => self.finished = Some(finished),
            _ => {}
        }
    }
}

/// What each agent was charged, over a whole journal.
#[derive(Debug, Default)]
pub(crate) struct Bill {
    charged: BTreeMap<Arc<str>, Spend>,
    open: HashMap<(Arc<str>, u64), Grant>,
}

impl Bill {
    pub(crate) fn take_in(&mut self, record: &Record) {
        match (&record.event, record.agent.clone().zip(record.event.effect())) {
            (Event::Resumed(_), _) => self.charge_open_holds(),
            (Event::AttemptStarted(started), Some(call)) => {
                self.open.insert(call, started.hold);
            }
            (event, Some(call)) => {
                if let Some(charge) = event.charge() {
                    self.open.remove(&call);
                    *self.charged.entry(call.0).or_default() += charge;
                }
            }
            _ => {}
        }
    }

    /// An attempt that was under way when the process died may have been billed in full.
    fn charge_open_holds(&mut self) {
        for ((agent, _), hold) in self.open.drain() {
            *self.charged.entry(agent).or_default() += hold.in_full();
        }
    }

    pub(crate) fn by_agent(mut self) -> BTreeMap<Arc<str>, Spend> {
        self.charge_open_holds();
        self.charged
    }
}
