//! What a recording that is being played does to its run: the spend that it restores, and what it
//! writes when it goes live.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use folkmoot_core::event::{AgentAdded, Carried, Resumed, Revised};
use folkmoot_core::journal::{Mode, Revisions, Tally};
use folkmoot_core::{Event, Ledger, Record, Spend};
use indexmap::IndexMap;

use super::cursor::{Cursor, Progress};
use super::diff;
use super::index::Index;
use super::resume_plan::{ResumePlan, reused_by_fork};
use crate::conversation::is_same_agent;
use crate::journal::{JournalWriter, Origin};

pub(crate) struct Playback {
    pub(super) cursor: Cursor,
    /// The work that was set aside, which is restored if it is asked for.
    pub(super) set_aside: Cursor,
    withdrawn: Vec<u64>,
    /// What a resume records when it goes live.
    resumed: Option<Resumed>,
    /// What the code has recorded before that.
    pub(super) deferred: Vec<(Origin, Event)>,
    /// The latest description of each agent that the code has added before that, in order.
    pub(super) agents: IndexMap<Arc<str>, AgentAdded>,
    /// The usage that was reported before this position may be another provider's.
    pub(super) changed_at: usize,
    /// The last step that each turn has or had, so that no place is used twice.
    pub(super) last_steps: HashMap<(Arc<str>, u32), u32>,
    /// All that each agent was charged.
    total: Tally,
    /// How much of that has been restored.
    restored: BTreeMap<Arc<str>, Spend>,
    pub(super) accounts: HashMap<Arc<str>, Arc<dyn Ledger>>,
    root: Arc<dyn Ledger>,
}

impl Playback {
    /// The records of a fork's parent that the fork starts with, after its own first.
    pub(crate) fn reused_by_fork(parent: Vec<Record>, step: u32) -> Vec<Record> {
        let (standing, _) = Revisions::of(&parent).split(parent);
        reused_by_fork(&Index::new(standing, 0), step)
    }

    /// `records` is the whole journal. `has_other_caps` says that a resume's caps are new.
    pub(crate) fn new(
        records: Vec<Record>,
        mode: &Mode,
        resumed: Option<Resumed>,
        has_other_caps: bool,
        root: Arc<dyn Ledger>,
    ) -> Self {
        let (total, mut last_steps) = (Tally::of(&records), HashMap::new());
        for record in &records {
            if let (Some(agent), Event::ModelRequested(request)) = (&record.agent, &record.event) {
                let last = last_steps.entry((Arc::clone(agent), request.place.turn)).or_default();
                *last = request.place.step.max(*last);
            }
        }
        let names_release = |record: &&Record| match &record.event {
            Event::RunStarted(started) => started.release.is_some(),
            Event::Resumed(resumed) => resumed.release.is_some(),
            _ => false,
        };
        let legacy_until = records.iter().find(names_release).map_or(u64::MAX, |record| record.seq);
        let (standing, set_aside) = Revisions::of(&records).split(records);
        let mut index = Index::new(standing, legacy_until);
        let plan = resumed
            .as_ref()
            .map(|_| ResumePlan::new(&index, root.budget(), has_other_caps))
            .unwrap_or_default();
        let withdrawn = plan.withdrawn.iter().map(|at| index.record(*at).seq).collect();
        if !plan.withdrawn.is_empty() {
            let entries = std::mem::take(&mut index).entries.into_iter().enumerate();
            index = Index::new(
                entries.filter(|(at, _)| !plan.withdrawn.contains(at)).map(|it| it.1.record),
                legacy_until,
            );
        }

        let last =
            |is: fn(&Event) -> bool| index.entries.iter().rposition(|it| is(&it.record.event));
        // A fork that never went live has not yet decided which of its parent's steps it keeps.
        let is_undecided = last(|it| matches!(it, Event::TurnStarted(turn) if turn.reused))
            > last(|it| matches!(it, Event::Revised(_)));
        let optional_from = match (mode, plan.stop) {
            (Mode::Replay, _) => usize::MAX,
            (Mode::Resume, stop) if !is_undecided => {
                stop.map_or(usize::MAX, |stop| stop - plan.withdrawn.range(..stop).count())
            }
            _ => 0,
        };
        let changed_at = match &resumed {
            Some(resumed) if !resumed.input.is_null() => index.entries.len(),
            _ => last(|it| matches!(it, Event::Resumed(it) if !it.input.is_null())).unwrap_or(0),
        };
        Self {
            cursor: Cursor::new(index, optional_from),
            set_aside: Cursor::new(Index::new(set_aside, legacy_until), 0),
            withdrawn,
            resumed,
            deferred: Vec::new(),
            agents: IndexMap::new(),
            changed_at,
            last_steps,
            total,
            restored: BTreeMap::new(),
            accounts: HashMap::new(),
            root,
        }
    }

    /// Counts what `record` was charged, so that the code sees the spend that it saw then.
    pub(super) fn charge(&mut self, record: &Record) {
        match (&record.event, &record.agent) {
            (Event::Resumed(resumed), _) => {
                resumed.carried.iter().for_each(|it| self.restore(&it.agent, it.spend))
            }
            (event, Some(agent)) => {
                event.charge().into_iter().for_each(|it| self.restore(agent, it))
            }
            _ => {}
        }
    }

    fn restore(&mut self, agent: &Arc<str>, spend: Spend) {
        *self.restored.entry(Arc::clone(agent)).or_default() += spend;
        // A sub-agent's name starts with its leader's.
        let mut names =
            [&**agent].into_iter().chain(agent.rmatch_indices('/').map(|(at, _)| &agent[..at]));
        names.find_map(|name| self.accounts.get(name)).unwrap_or(&self.root).restore(spend);
    }

    /// What has been restored for `agent` and its sub-agents.
    pub(super) fn restored_under(&self, agent: &str) -> Spend {
        under(&self.restored, agent).sum()
    }

    /// Records what no longer stands, and all that waited for that. Gives the new records.
    pub(super) fn go_live(&mut self, writer: &JournalWriter) -> Vec<Record> {
        let (cursor, agents) = (&mut self.cursor, std::mem::take(&mut self.agents));
        let mut withdrawn = std::mem::take(&mut self.withdrawn);
        let mut unmade: Vec<usize> = Vec::new();
        for ((_, within), remarks) in &mut cursor.remarks {
            unmade.extend(
                within
                    .is_none()
                    .then(|| remarks.split_off(&cursor.optional_from))
                    .into_iter()
                    .flatten(),
            );
        }
        for (_, positions) in
            cursor.index.descriptions.iter_mut().filter(|(it, _)| !agents.contains_key(*it))
        {
            let is_gone = |at: &mut usize| {
                *at >= cursor.optional_from && cursor.index.entries[*at].record.within.is_none()
            };
            unmade.extend(positions.extract_if(.., is_gone));
        }
        withdrawn.extend(unmade.into_iter().map(|at| cursor.index.record(at).seq));

        let set_aside = (0..cursor.position).filter(|at| cursor.is_set_aside(*at));
        let set_aside: Vec<_> = set_aside.map(|at| Arc::clone(cursor.index.record(at))).collect();
        let mut revised = Revised::default();
        (revised.withdrawn, revised.set_aside) =
            (spans(withdrawn), spans(set_aside.iter().map(|it| it.seq).collect()));
        self.set_aside.append(set_aside.into_iter());

        let mut written = vec![writer.append(&Origin::default(), Event::Revised(revised)).0];
        if let Some(mut resumed) = self.resumed.take() {
            let unrestored = |(agent, total): (&Arc<str>, &Spend)| {
                let spend = total.since(self.restored.get(agent).copied().unwrap_or_default());
                (spend != Spend::default()).then(|| Carried::new(Arc::clone(agent), spend))
            };
            resumed.carried = self.total.by_agent().iter().filter_map(unrestored).collect();
            resumed.kept = writer.last_seq();
            self.charge(
                written.push_mut(writer.append(&Origin::default(), Event::Resumed(resumed)).0),
            );
        }
        for (name, agent) in agents {
            written.extend(self.describe(writer, &Origin::of(name), agent));
        }
        written
            .extend(self.deferred.drain(..).map(|(origin, event)| writer.append(&origin, event).0));
        written
    }

    /// Records `agent`, unless that is how the journal already describes it.
    pub(super) fn describe(
        &mut self,
        writer: &JournalWriter,
        origin: &Origin,
        agent: AgentAdded,
    ) -> Option<Record> {
        let (index, name) = (&mut self.cursor.index, origin.agent.as_ref()?);
        // From now on the agent speaks for itself.
        let last = index.descriptions.remove(name).and_then(|it| it.last().copied());
        if let Some(Event::AgentAdded(recorded)) = last.map(|at| &index.record(at).event) {
            if is_same_agent(recorded, &agent) {
                return None;
            }
            let mut recorded = recorded.clone();
            recorded.models.clone_from(&agent.models);
            let mut history = index.histories.get(name).into_iter().flatten();
            let has_own_turn = history
                .any(|at| matches!(&index.record(*at).event, Event::TurnStarted(it) if !it.reused));
            if let Some(diff) = diff::of_agents(&recorded, &agent).filter(|_| has_own_turn) {
                tracing::warn!(
                    "`{name}` has changed, and its finished work stays as it is:\n{diff}"
                );
            }
        }
        Some(writer.append(origin, Event::AgentAdded(agent)).0)
    }

    /// Makes the set-aside `operation` stand again. Gives its new number, and the records to show.
    pub(super) fn restore_operation(
        &mut self,
        writer: &JournalWriter,
        operation: usize,
    ) -> (usize, Vec<Arc<Record>>) {
        self.set_aside.set(operation, Progress::Released);
        let index = &self.set_aside.index;
        let records = || index.positions(operation).into_iter().map(|at| index.record(at));
        let mut revised = Revised::default();
        revised.restored = spans(records().map(|record| record.seq).collect());
        let restored =
            self.cursor.append(records().map(|record| Arc::new(Record::clone(record).reused())));
        self.cursor.set(restored, Progress::Released);
        let revised = Arc::new(writer.append(&Origin::default(), Event::Revised(revised)).0);
        (restored, self.cursor.advance().into_iter().chain([revised]).collect())
    }
}

/// The values of `agent` and of its sub-agents.
pub(super) fn under<'a, T: Copy>(
    by_agent: &'a BTreeMap<Arc<str>, T>,
    agent: &'a str,
) -> impl Iterator<Item = T> + 'a {
    let from = by_agent.range::<str, _>((Bound::Included(agent), Bound::Unbounded));
    let paths = from.map_while(move |(name, value)| Some((name.strip_prefix(agent)?, *value)));
    paths.filter(|(path, _)| path.is_empty() || path.starts_with('/')).map(|(_, value)| value)
}

/// The first and the last of each run of consecutive numbers.
fn spans(mut numbers: Vec<u64>) -> Vec<(u64, u64)> {
    numbers.sort_unstable();
    let runs = numbers.chunk_by(|one, next| one + 1 == *next);
    runs.filter_map(|run| Some((*run.first()?, *run.last()?))).collect()
}
