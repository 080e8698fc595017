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
use crate::markdown::Markdown;

pub(super) const MAX_ANSWER_CHARS: usize = 100_000;
/// Of inputs, reasoning, arguments and results, which a turn's prompt has whole.
pub(super) const MAX_TEXT_CHARS: usize = 10_000;
/// A longer turn goes on in another entry, so that a page of entries has a bounded size.
const MAX_ITEMS: usize = 60;

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Entry {
    position: usize,
    unix_ms: u64,
    pub(crate) agent: Option<Arc<str>>,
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
}

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item {
    Input { text: String },
    Reasoning { text: String },
    Reply { markdown: Markdown },
    Tool { name: String, arguments: String, result: Option<String>, is_error: bool },
    Message { sender: String, recipient: Option<String>, markdown: Markdown },
    Media(Media),
    Hook(HookDecided),
    Note { kind: String, data: Value },
    Remark { text: String, is_trouble: bool },
}

#[derive(Debug, Default)]
pub(super) struct Feed {
    entries: Vec<Entry>,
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

    /// Gives the position of the entry that `record` belongs to, or else of the latest.
    pub(super) fn apply(&mut self, record: &Record) -> usize {
        if let (Event::TurnStarted(started), Some(agent)) = (&record.event, &record.agent) {
            self.steps += u32::from(record.within.is_none());
            let step = record.within.is_none().then_some(self.steps);
            let turn = Turn { number: started.turn, step, ..Turn::default() };
            let position = self.open(record, Some(turn));
            self.turns.insert(Arc::clone(agent), position);
        }
        for item in items(&record.event) {
            let position = self.entry_with_room(record);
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
            return self.entries.len().saturating_sub(1);
        };
        self.entries[position].keep_figures(record);
        if let (Event::TurnFinished(_), Some(agent)) = (&record.event, &record.agent) {
            self.turns.remove(agent);
        }
        position
    }

    fn turn_of(&self, record: &Record) -> Option<usize> {
        self.turns.get(record.agent.as_ref()?).copied()
    }

    fn open(&mut self, record: &Record, turn: Option<Turn>) -> usize {
        let (position, agent) = (self.entries.len(), record.agent.clone());
        self.entries.push(Entry { position, unix_ms: record.unix_ms, agent, turn, items: vec![] });
        position
    }

    fn entry_with_room(&mut self, record: &Record) -> usize {
        let Some((position, agent)) = self.turn_of(record).zip(record.agent.clone()) else {
            return self.open(record, None);
        };
        let entry = &mut self.entries[position];
        let is_full = entry.items.len() >= MAX_ITEMS;
        let Some(turn) = entry.turn.as_mut().filter(|_| is_full) else { return position };
        turn.continues = true;
        let rest = Turn { number: turn.number, step: turn.step, ..Turn::default() };
        let position = self.open(record, Some(rest));
        self.turns.insert(agent, position);
        position
    }
}

impl Entry {
    fn keep_figures(&mut self, record: &Record) {
        let Some(turn) = &mut self.turn else { return };
        turn.millis = record.unix_ms.saturating_sub(self.unix_ms);
        turn.spent += record.event.charge().unwrap_or_default();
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
                markdown: Markdown(cut(message.content(), MAX_ANSWER_CHARS)),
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
            Some(Item::Reply { markdown: Markdown(cut(text, MAX_ANSWER_CHARS)) })
        }
        Part::Reasoning(text) => Some(Item::Reasoning { text: cut(text, MAX_TEXT_CHARS) }),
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
