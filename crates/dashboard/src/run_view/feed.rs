//! A run as a list of entries: one for each turn, and one for each thing between turns.

use std::collections::HashMap;
use std::sync::Arc;

use folkmoot::approval::Response;
use folkmoot::event::{Cognition, Consequence, EffectId, HookDecided, SharedOutcome};
use folkmoot::text::grouped;
use folkmoot::{Event, Finish, Media, Part, Record, Spend, Status};
use serde::Serialize;
use serde_json::Value;

use super::{Factory, bounded};
use crate::comparison::Step;
use crate::markdown::Markdown;

/// Of inputs, arguments and results, which a turn's prompt has whole.
pub(super) const MAX_TEXT_CHARS: usize = 10_000;
/// A longer turn goes on in another entry, so that a page of entries has a bounded size.
const MAX_ITEMS: usize = 60;

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Entry {
    position: usize,
    /// Its position among the entries with each group as one.
    place: usize,
    unix_ms: u64,
    /// How far into the run it began, less the pauses before resumes.
    #[serde(skip)]
    began_ms: u64,
    pub(crate) agent: Option<Arc<str>>,
    pub(crate) group: Option<Arc<str>>,
    turn: Option<Turn>,
    items: Vec<Item>,
}

#[derive(Debug, Clone, Default, Serialize)]
struct Turn {
    number: u32,
    /// What a fork calls it; `None` for a turn within a tool call.
    step: Option<u32>,
    continues: bool,
    model: Option<String>,
    status: Option<Status>,
    spent: Spend,
    millis: u64,
    is_reused: bool,
    /// Whether a resume did it again, or found no more use for it.
    is_superseded: bool,
}

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item {
    Input { text: String },
    Reasoning { text: String },
    Reply { markdown: Markdown, text: String },
    Tool { name: String, arguments: String, result: Option<String>, is_error: bool },
    Message { sender: String, recipient: Option<String>, markdown: Markdown, text: String },
    Media(Media),
    Hook(HookDecided),
    Note { kind: String, data: Value },
    Remark { text: String, is_trouble: bool },
}

#[derive(Debug, Default)]
pub(super) struct Feed {
    entries: Vec<Entry>,
    /// The positions of the entries outside groups, and of the first of each group.
    folded: Vec<usize>,
    places_of_groups: HashMap<Arc<str>, usize>,
    /// The entry of each agent's latest turn, which takes its charges.
    latest: HashMap<Arc<str>, usize>,
    charged: Spend,
    steps: u32,
    /// The entry of each agent's turn under way.
    turns: HashMap<Arc<str>, usize>,
    /// The entry and the item of each tool call under way.
    tools: HashMap<Option<EffectId>, (usize, usize)>,
}

impl Feed {
    pub(super) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub(super) fn folded(&self) -> impl Iterator<Item = &Entry> {
        self.folded.iter().map(|position| &self.entries[*position])
    }

    pub(super) fn folded_len(&self) -> usize {
        self.folded.len()
    }

    /// What its turns add up to.
    pub(super) fn charged(&self) -> Spend {
        self.charged
    }

    pub(super) fn charge(&mut self, agent: Option<&Arc<str>>, spend: Spend) {
        let entry = agent.and_then(|agent| self.entries.get_mut(*self.latest.get(agent)?));
        if let Some(turn) = entry.and_then(|entry| entry.turn.as_mut()) {
            turn.spent += spend;
            turn.is_reused &= turn.spent == Spend::default();
            self.charged += spend;
        }
    }

    /// The entry that `record` makes if it no longer stands: what was said or paid for still shows.
    pub(super) fn superseded(record: &Record) -> Option<Entry> {
        record.event.charge().filter(|charge| *charge != Spend::default())?;
        let model =
            if let Event::ModelReplied(it) = &record.event { Some(it.model.clone()) } else { None };
        let turn = Turn { is_superseded: true, model, ..Turn::default() };
        Some(Entry { items: items(&record.event), ..Entry::new(record, 0, Some(turn)) })
    }

    /// Gives the position of `entry`.
    pub(super) fn add(&mut self, entry: Entry, group: Option<&Arc<str>>) -> usize {
        let (position, next) = (self.entries.len(), self.folded.len());
        let place = group
            .map_or(next, |group| *self.places_of_groups.entry(Arc::clone(group)).or_insert(next));
        self.folded.extend((place == next).then_some(position));
        self.latest.extend(
            entry.agent.clone().filter(|_| entry.turn.is_some()).map(|agent| (agent, position)),
        );
        self.entries.push(Entry { position, place, group: group.cloned(), ..entry });
        position
    }

    /// The turns that stand, each whole.
    pub(super) fn steps(&self) -> Vec<Step> {
        let (mut steps, mut positions) = (Vec::<Step>::new(), HashMap::new());
        for entry in &self.entries {
            let (Some(agent), Some(turn @ Turn { is_superseded: false, .. })) =
                (&entry.agent, &entry.turn)
            else {
                continue;
            };
            let position = *positions.entry((agent, turn.number)).or_insert(steps.len());
            if position == steps.len() {
                let (agent, model, (input, said, spent)) =
                    (Arc::clone(agent), turn.model.clone(), Default::default());
                steps.push(Step {
                    agent,
                    turn: turn.number,
                    step: turn.step,
                    model,
                    spent,
                    is_reused: turn.is_reused,
                    input,
                    said,
                });
            }
            let step = &mut steps[position];
            step.spent += turn.spent;
            for item in &entry.items {
                let (all, text) = match item {
                    Item::Input { text } => (&mut step.input, text.clone()),
                    Item::Reply { text, .. } | Item::Remark { text, is_trouble: true } => {
                        (&mut step.said, text.clone())
                    }
                    Item::Tool { name, arguments, result, .. } => (
                        &mut step.said,
                        format!(
                            "{name} {arguments}\n→ {}",
                            result.as_deref().unwrap_or("no result")
                        ),
                    ),
                    _ => continue,
                };
                all.extend([if all.is_empty() { "" } else { "\n\n" }, &text]);
            }
        }
        steps
    }

    /// Gives the place of the entry that `record` belongs to, or else of the latest. `now` is how far
    /// into the run it is.
    pub(super) fn apply(&mut self, record: &Record, now: u64, group: Option<&Arc<str>>) -> usize {
        if let (Event::TurnStarted(started), Some(agent)) = (&record.event, &record.agent) {
            self.steps += u32::from(record.within.is_none());
            let step = record.within.is_none().then_some(self.steps);
            let turn = Turn { number: started.turn, step, ..Turn::default() };
            let position = self.add(Entry::new(record, now, Some(turn)), group);
            self.turns.insert(Arc::clone(agent), position);
        }
        for item in items(&record.event) {
            let position = self.entry_with_room(record, now, group);
            let items = &mut self.entries[position].items;
            if let Event::ToolStarted(_) = &record.event {
                self.tools.insert(record.effect_id(), (position, items.len()));
            }
            items.push(item);
        }
        if let Event::ToolFinished(finished) = &record.event
            && let Some((entry, item)) = self.tools.remove(&record.effect_id())
            && let Item::Tool { result, is_error, .. } = &mut self.entries[entry].items[item]
        {
            *result = Some(cut(&finished.result.content, MAX_TEXT_CHARS));
            *is_error = finished.result.is_error;
        }
        let Some(position) = self.turn_of(record) else {
            return self.folded.len().saturating_sub(1);
        };
        self.entries[position].keep_figures(record, now);
        self.latest.extend(record.agent.clone().map(|agent| (agent, position)));
        if let (Event::TurnFinished(_), Some(agent)) = (&record.event, &record.agent) {
            self.turns.remove(agent);
        }
        self.entries[position].place
    }

    fn turn_of(&self, record: &Record) -> Option<usize> {
        self.turns.get(record.agent.as_ref()?).copied()
    }

    fn entry_with_room(&mut self, record: &Record, now: u64, group: Option<&Arc<str>>) -> usize {
        let Some((position, agent)) = self.turn_of(record).zip(record.agent.clone()) else {
            return self.add(Entry::new(record, now, None), group);
        };
        let entry = &mut self.entries[position];
        let is_full = entry.items.len() >= MAX_ITEMS;
        let Some(turn) = entry.turn.as_mut().filter(|_| is_full) else { return position };
        turn.continues = true;
        let rest = Turn { number: turn.number, step: turn.step, ..Turn::default() };
        let position = self.add(Entry::new(record, now, Some(rest)), group);
        self.turns.insert(agent, position);
        position
    }
}

impl Entry {
    fn new(record: &Record, began_ms: u64, turn: Option<Turn>) -> Self {
        let (unix_ms, agent) = (record.unix_ms, record.agent.clone());
        Self {
            position: 0,
            place: 0,
            unix_ms,
            began_ms,
            agent,
            group: None,
            turn,
            items: Vec::new(),
        }
    }

    fn keep_figures(&mut self, record: &Record, now: u64) {
        let Some(turn) = &mut self.turn else { return };
        turn.millis = now.saturating_sub(self.began_ms);
        match &record.event {
            Event::ModelRequested(request) => turn.model = Some(request.model.clone()),
            Event::ModelReplied(reply) => {
                turn.model = Some(reply.model.clone());
                turn.is_reused = reply.reused.is_some();
            }
            Event::TurnFinished(finished) => turn.status = Some(finished.ending.status()),
            _ => {}
        }
    }
}

fn items(event: &Event) -> Vec<Item> {
    let media = || event.media().map(|media| Item::Media(media.without_data()));
    let item = match event {
        Event::TurnStarted(started) => {
            let input = Item::Input { text: cut(&started.input.text(), MAX_TEXT_CHARS) };
            return [input].into_iter().chain(media()).collect();
        }
        Event::ToolFinished(_) => return media().collect(),
        Event::ModelReplied(reply) => {
            let was_cut = reply.finish == Finish::Truncated;
            let was_cut = was_cut.then(|| problem_item("The output limit cut this reply short."));
            return reply.message.parts().iter().filter_map(said).chain(was_cut).collect();
        }
        Event::AttemptFailed(failed) => {
            let partial = said(&Part::Text(failed.partial.clone()));
            let error =
                failed.error.as_ref().map(|it| problem_item(format!("An attempt failed: {it}")));
            return partial.into_iter().chain(error).collect();
        }
        Event::ToolStarted(started) => Some(Item::Tool {
            name: started.tool.name.clone(),
            arguments: cut(&started.tool.arguments, MAX_TEXT_CHARS),
            result: None,
            is_error: false,
        }),
        Event::SharedFinished(finished) => match &finished.outcome {
            SharedOutcome::Sent(message) => Some(Item::Message {
                sender: message.sender().to_owned(),
                recipient: message.recipient().map(str::to_owned),
                markdown: Markdown(message.content().to_owned()),
                text: message.content().to_owned(),
            }),
            _ => None,
        },
        Event::HookDecided(decided) if decided.consequence != Consequence::Passed => {
            Some(Item::Hook(decided.clone()))
        }
        Event::Note(note) if !Factory::is_told_by(note) => {
            Some(Item::Note { kind: note.kind.clone(), data: bounded(&note.data) })
        }
        Event::TurnFinished(finished) => finished.ending.error().map(problem_item),
        _ => remark(event)
            .map(|text| Item::Remark { text: cut(&text, MAX_TEXT_CHARS), is_trouble: false }),
    };
    item.into_iter().collect()
}

fn said(part: &Part) -> Option<Item> {
    match part {
        Part::Text(text) if !text.trim().is_empty() => {
            Some(Item::Reply { markdown: Markdown(text.clone()), text: text.clone() })
        }
        Part::Reasoning(text) => Some(Item::Reasoning { text: text.clone() }),
        Part::Refusal(text) => Some(problem_item(format!("The model declined: {text}"))),
        _ => None,
    }
}

fn remark(event: &Event) -> Option<String> {
    Some(match event {
        Event::Resumed(_) => "The run was resumed.".to_owned(),
        Event::BudgetWaited(it) => format!("Waited to hold {} tokens.", grouped(it.tokens)),
        Event::RepairAsked(it) => format!("Asked to mend its answer: {}", it.message.text()),
        Event::ToolsChanged(_) => "Its tools changed.".to_owned(),
        Event::Asked(asked) => asked.question.to_string(),
        Event::Responded(responded) => {
            let who = responded.leader.as_deref().unwrap_or("The user");
            match &responded.response {
                Response::Approve => format!("{who} approved."),
                Response::Deny(reason) => format!("{who} denied it. {reason}"),
                Response::Text(text) => format!("{who} answered: {text}"),
                _ => return None,
            }
        }
        Event::Cognition(change) => match change {
            Cognition::Pinned(pin) => format!("Pin {}: {}", pin.id, pin.content),
            Cognition::Unpinned(id) => format!("Pin {id} was removed."),
            Cognition::Expired(id) => format!("Pin {id} expired."),
            Cognition::Recalled(turn) => format!("Recalled turn {turn}."),
            Cognition::Compressed(_) => "The conversation was compressed.".to_owned(),
            _ => return None,
        },
        _ => return None,
    })
}

fn problem_item(text: impl ToString) -> Item {
    Item::Remark { text: cut(&text.to_string(), MAX_TEXT_CHARS), is_trouble: true }
}

/// The start of `text`, and how much is left out.
pub(super) fn cut(text: &str, max_chars: usize) -> String {
    let Some((end, _)) = text.char_indices().nth(max_chars) else { return text.to_owned() };
    let (kept, rest) = text.split_at(end);
    format!(
        "{kept}\n\n… {} more characters are in the trace.",
        grouped(rest.chars().count() as u64)
    )
}
