//! A run as text that is the same whenever the run is.

use std::collections::{BTreeMap, HashMap};
use std::fmt::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::event::{Cognition, Consequence, EffectId, Ending, SharedOp, SharedOutcome};
use folkmoot_core::{Error, Event, Finish, Record};
use similar::TextDiff;

/// What each agent was told and did, with agents sorted by name.
///
/// It leaves out what differs between equal runs: times, ids, spend, retries, reads of the store,
/// sends that were dropped, and the order in which concurrent work happened to finish. Collect one
/// from records, and give it to `insta::assert_snapshot!`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Snapshot(String);

impl Snapshot {
    /// A unified diff from this run to `other`; empty if they are the same.
    pub fn diff(&self, other: &Self) -> String {
        let diff =
            TextDiff::configure().timeout(Duration::from_secs(5)).diff_lines(&self.0, &other.0);
        diff.unified_diff().to_string()
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Text for each agent, in slots, so that an effect's outcome lands beside its intent.
#[derive(Default)]
struct Sections {
    slots: BTreeMap<Option<Arc<str>>, Vec<String>>,
    slot_of: HashMap<EffectId, usize>,
    ops: HashMap<Option<EffectId>, SharedOp>,
    /// The slots of each agent's present turn.
    turns: HashMap<Option<Arc<str>>, Vec<usize>>,
    /// Each agent's description until it is used, since a fork or a resume may replace it before that.
    descriptions: HashMap<Option<Arc<str>>, String>,
    end: String,
}

impl FromIterator<Record> for Snapshot {
    fn from_iter<I: IntoIterator<Item = Record>>(records: I) -> Self {
        let mut sections = Sections::default();
        records.into_iter().for_each(|record| sections.apply(&record));
        // An agent that was never asked anything is shown all the same.
        for (agent, text) in sections.descriptions {
            let section = sections.slots.entry(agent).or_default();
            section.extend(section.is_empty().then_some(text));
        }
        let mut text = String::new();
        for (agent, slots) in
            sections.slots.iter().filter(|(_, slots)| slots.iter().any(|it| !it.is_empty()))
        {
            let _ = writeln!(
                text,
                "## {}\n{}",
                agent.as_deref().unwrap_or("(orchestrator)"),
                slots.concat()
            );
        }
        Self(text + &sections.end)
    }
}

impl Sections {
    fn apply(&mut self, record: &Record) {
        match &record.event {
            Event::AgentAdded(agent) => {
                let mut text = field("model", &agent.models.join(", "));
                if !agent.system.is_empty() {
                    text += &field("system", &agent.system);
                }
                text.extend(agent.tools.iter().map(|tool| field("tool", &tool.name)));
                self.descriptions.insert(record.agent.clone(), text);
            }
            Event::ModelRequested(_) => self.show_description(record),
            Event::TurnStarted(started) => {
                // Release 0.1.0 started an interrupted sub-agent again, which is told once.
                if let (Some(_), 1, Some(earlier)) =
                    (&record.within, started.turn, self.slots.get_mut(&record.agent))
                {
                    earlier.iter_mut().for_each(String::clear);
                }
                self.turns.remove(&record.agent);
                self.show_description(record);
                self.add_to_turn(record, field("user", &started.input.described()));
            }
            Event::RepairAsked(repair) => {
                self.add_to_turn(record, field("repair", &repair.message.text()));
            }
            Event::ModelReplied(replied) => {
                let (label, text) = match (replied.finish, replied.message.refusal()) {
                    (Finish::Refused, reason) => ("refusal", reason.unwrap_or_default().into()),
                    (Finish::Truncated, _) => ("assistant (truncated)", replied.message.text()),
                    _ => ("assistant", replied.message.text()),
                };
                if !text.is_empty() || replied.message.tool_calls().next().is_none() {
                    self.add_to_turn(record, field(label, &text));
                }
            }
            Event::ToolStarted(started) => {
                let call = field(&format!("call {}", started.tool.name), &started.tool.arguments);
                let slot = self.add_to_turn(record, call);
                self.slot_of.extend(record.effect_id().map(|id| (id, slot)));
            }
            Event::ToolFinished(finished) => {
                let label = if finished.result.is_error { "  error" } else { "  result" };
                self.append(
                    record.effect_id().as_ref(),
                    &field(label, &finished.result.described()),
                );
            }
            Event::Cognition(Cognition::Pinned(pin)) => {
                self.add(record, field(&format!("pin {}", pin.id), &pin.content));
            }
            Event::HookDecided(hook) if hook.consequence == Consequence::Blocked => {
                self.add(
                    record,
                    field(&format!("blocked by {}", hook.hook), &hook.decision.reason),
                );
            }
            Event::TurnFinished(finished) => self.end_turn(record, &finished.ending),
            Event::SharedRequested(requested) => {
                drop(self.ops.insert(record.effect_id(), requested.op.clone()))
            }
            Event::SharedFinished(finished) => {
                let op = self.ops.remove(&record.effect_id());
                match (op.and_then(|op| shared(&op, &finished.outcome)), &record.within) {
                    (Some(text), Some(tool)) => self.append(Some(tool), &format!("  {text}")),
                    (Some(text), None) => drop(self.add(record, text)),
                    (None, _) => {}
                }
            }
            Event::Note(note) => drop(
                self.add(record, field(&format!("note {}", note.kind), &note.data.to_string())),
            ),
            Event::RunFinished(finished) => {
                self.end = format!("## (end)\n{}", field("status", &finished.status.to_string()));
                self.end.extend(finished.output.iter().map(|output| field("output", output)));
            }
            _ => {}
        }
    }

    fn show_description(&mut self, record: &Record) {
        if let Some(text) = self.descriptions.remove(&record.agent) {
            self.add(record, text);
        }
    }

    fn end_turn(&mut self, record: &Record, ending: &Ending) {
        let slots = self.turns.remove(&record.agent).unwrap_or_default();
        let cause = match ending.error() {
            None if *ending == Ending::Answered => return,
            None | Some(Error::Cancelled) => {
                let section = self.slots.entry(record.agent.clone()).or_default();
                return slots.into_iter().for_each(|slot| section[slot].clear());
            }
            // Their messages hold addresses and amounts.
            Some(Error::Model(error)) => format!("{:?}", error.kind()),
            Some(Error::Budget(error)) => format!("out of {:?}", error.cap),
            Some(other) => other.to_string(),
        };
        self.add(record, field("failed", &cause));
    }

    fn add(&mut self, record: &Record, text: String) -> usize {
        let section = self.slots.entry(record.agent.clone()).or_default();
        section.push(text);
        section.len() - 1
    }

    fn add_to_turn(&mut self, record: &Record, text: String) -> usize {
        let slot = self.add(record, text);
        self.turns.entry(record.agent.clone()).or_default().push(slot);
        slot
    }

    fn append(&mut self, tool: Option<&EffectId>, text: &str) {
        let slot =
            tool.and_then(|id| self.slots.get_mut(&id.agent)?.get_mut(*self.slot_of.get(id)?));
        if let Some(slot) = slot {
            slot.push_str(text);
        }
    }
}

fn shared(op: &SharedOp, outcome: &SharedOutcome) -> Option<String> {
    match (op, outcome) {
        (_, SharedOutcome::Sent(sent)) => {
            Some(field(&format!("to {}", sent.recipient().unwrap_or("everyone")), sent.content()))
        }
        (SharedOp::Receive { .. }, SharedOutcome::Messages(messages)) => {
            let mut messages: Vec<_> = messages.iter().collect();
            messages.sort_by_key(|message| message.sender());
            Some(
                messages
                    .iter()
                    .map(|it| field(&format!("from {}", it.sender()), it.content()))
                    .collect(),
            )
        }
        (
            SharedOp::Set { key, value } | SharedOp::CompareAndSwap { key, value, .. },
            SharedOutcome::Changed(true),
        ) => Some(field(&format!("set {key}"), &value.to_string())),
        (SharedOp::Effect { name, input }, SharedOutcome::Found(_)) => {
            Some(field(&format!("effect {name}"), &input.to_string()))
        }
        (SharedOp::Delete { key }, SharedOutcome::Changed(true)) => Some(field("delete", key)),
        _ => None,
    }
}

/// `label: text`, with further lines indented so that no text can pass for a label or a heading.
fn field(label: &str, text: &str) -> String {
    let lines =
        text.trim().lines().enumerate().map(|(number, line)| match (number, line.trim_end()) {
            (0, line) => format!(" {line}"),
            (_, "") => "\n".to_owned(),
            (_, line) => format!("\n    {line}"),
        });
    format!("{label}:{}\n", lines.collect::<String>())
}
