//! Variants of a team file, for `--ablate` and `tune`. They are made by editing its text, so that
//! the one which is written out keeps its comments and its layout.

use folkmoot_patterns::{MemberRole, Pattern};
use toml_edit::{DocumentMut, Item, TableLike, Value};

use super::{Reader, TeamFile};
use crate::app::document::Document;

/// The keys that a team of one has no use for, at the top and in an agent.
const PATTERN_KEYS: [&str; 7] = [
    "rounds",
    "samples",
    "accept",
    "answer_pattern",
    "prompts",
    "default_specialist",
    "classifier_prompt",
];
const MEMBER_KEYS: [&str; 5] = ["role", "samples", "accept", "for_each", "max_parallel"];

/// One change to a team.
#[derive(Debug, Clone, PartialEq)]
pub(in crate::app) enum Change {
    Without(String),
    /// That member by itself, or with `Some` as a vote of three that compares by this pattern.
    Alone(String, Option<Option<String>>),
    OneRound,
    HalfTheSamples,
    /// That model for all agents, but for this one, which keeps its own.
    Model(String, Option<(String, String)>),
}

impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Without(member) => write!(f, "without {member}"),
            Self::Alone(member, None) => write!(f, "{member} alone"),
            Self::Alone(member, Some(_)) => write!(f, "a vote of three of {member}"),
            Self::OneRound => f.write_str("one round"),
            Self::HalfTheSamples => f.write_str("half the samples"),
            Self::Model(model, None) => write!(f, "on {model}"),
            Self::Model(model, Some((member, _))) => write!(f, "on {model} but for {member}"),
        }
    }
}

impl TeamFile {
    /// Its members, each with its role.
    pub(in crate::app) fn members(&self) -> impl Iterator<Item = (&str, MemberRole)> {
        self.table
            .agents
            .iter()
            .zip(self.table.roles())
            .filter_map(|(entry, role)| Some((entry.name.as_str(), role?)))
    }

    /// The changes of its shape that may make it cheaper, the boldest first.
    pub(in crate::app) fn cheaper_shapes(&self, answer_pattern: Option<&str>) -> Vec<Change> {
        let (table, members) = (&self.table, Vec::from_iter(self.members()));
        let speakers = || {
            members.iter().filter(|(_, role)| {
                matches!(role, MemberRole::Participant | MemberRole::Synthesizer)
            })
        };
        let mut ends: Vec<String> = speakers()
            .take(1)
            .chain(speakers().next_back())
            .map(|(name, _)| (*name).to_owned())
            .collect();
        ends.dedup();
        let has_samples = table
            .samples
            .into_iter()
            .chain(table.agents.iter().filter_map(|it| it.samples))
            .any(|it| it > 1);
        let has_rounds = matches!(table.pattern.0, Pattern::Debate | Pattern::Roundtable)
            && table.rounds != Some(1);
        let pattern = table.answer_pattern.as_deref().or(answer_pattern).map(str::to_owned);

        let mut shapes = Vec::new();
        shapes.extend(
            ends.iter()
                .filter(|_| members.len() > 1 || has_samples)
                .map(|name| Change::Alone(name.clone(), None)),
        );
        shapes.extend(
            has_rounds
                .then_some(Change::OneRound)
                .into_iter()
                .chain(has_samples.then_some(Change::HalfTheSamples)),
        );
        shapes.extend(ends.first().map(|name| Change::Alone(name.clone(), Some(pattern))));
        shapes.extend(
            members
                .iter()
                .filter(|_| members.len() > 2)
                .map(|(name, _)| Change::Without((*name).to_owned())),
        );
        shapes
    }

    /// The team after `changes`, with its text; `None` if that is no valid team.
    pub(in crate::app) fn changed(&self, changes: &[Change]) -> Option<(Self, String)> {
        let original = self.document.as_ref()?.text();
        let mut document: DocumentMut = original.parse().ok()?;
        changes.iter().for_each(|change| self.apply(change, &mut document));
        let text = with_lost_lines(original, document.to_string());
        let team = Self::from_document(
            Document::new("a variant".to_owned(), text.clone()),
            &self.dir,
            &mut Reader::default(),
        );
        let mut team = team.ok()?;
        team.table.name.clone_from(&self.table.name);
        Some((team, text))
    }

    fn apply(&self, change: &Change, document: &mut DocumentMut) {
        match change {
            Change::Without(member) => self.remove(document, &[member]),
            Change::Alone(member, vote) => {
                let is_called = |name: &str| {
                    self.table
                        .agents
                        .iter()
                        .any(|it| it.subagents.iter().any(|called| called == name))
                };
                let others = self.members().filter(|(name, role)| {
                    name != member && !(*role == MemberRole::Standby && is_called(name))
                });
                self.remove(document, &others.map(|(name, _)| name).collect::<Vec<_>>());
                PATTERN_KEYS.iter().for_each(|key| drop(document.remove(key)));
                for agent in agents(document).into_iter().filter(|agent| name_of(*agent) == member)
                {
                    MEMBER_KEYS.iter().for_each(|key| drop(agent.remove(key)));
                }
                set(
                    document.as_table_mut(),
                    "pattern",
                    if vote.is_some() { "vote" } else { "sequential" },
                );
                if let Some(pattern) = vote {
                    set(document.as_table_mut(), "samples", 3);
                    pattern.iter().for_each(|pattern| {
                        set(document.as_table_mut(), "answer_pattern", pattern)
                    });
                }
            }
            Change::OneRound => set(document.as_table_mut(), "rounds", 1),
            Change::HalfTheSamples => {
                let halve = |table: &mut dyn TableLike| {
                    let samples = table.get("samples").and_then(Item::as_integer);
                    // An odd number ties less often.
                    samples
                        .into_iter()
                        .for_each(|samples| set(table, "samples", (samples / 2) | 1));
                };
                halve(document.as_table_mut());
                agents(document).into_iter().for_each(halve);
            }
            Change::Model(model, kept) => {
                set(document.as_table_mut(), "model", model);
                for agent in agents(document) {
                    match kept.as_ref().filter(|(member, _)| member == name_of(agent)) {
                        Some((_, own)) if !agent.contains_key("profile") => {
                            set(agent, "model", own)
                        }
                        None if ["model", "profile", "team"]
                            .iter()
                            .any(|key| agent.contains_key(key)) =>
                        {
                            set(agent, "model", model)
                        }
                        _ => {}
                    }
                }
            }
        }
    }

    /// Takes `members` out, and every mention of them. The others keep their roles.
    fn remove(&self, document: &mut DocumentMut, members: &[&str]) {
        let is_removed = |value: &Value| value.as_str().is_some_and(|name| members.contains(&name));
        match document.get_mut("agents") {
            Some(Item::ArrayOfTables(tables)) => {
                tables.retain(|table| !members.contains(&name_of(table)))
            }
            Some(Item::Value(Value::Array(tables))) => tables
                .retain(|it| it.as_inline_table().is_none_or(|it| !members.contains(&name_of(it)))),
            _ => {}
        }
        let forget = |table: &mut dyn TableLike, key: &str| match table
            .get_mut(key)
            .and_then(Item::as_value_mut)
        {
            Some(Value::Array(names)) => names.retain(|name| !is_removed(name)),
            Some(name) if is_removed(name) => drop(table.remove(key)),
            _ => {}
        };
        forget(document.as_table_mut(), "default_specialist");
        for agent in agents(document) {
            ["subagents", "handoffs"].into_iter().for_each(|key| forget(agent, key));
            let role = self
                .table
                .agents
                .iter()
                .zip(self.table.roles())
                .find(|(entry, _)| entry.name == name_of(agent));
            if let Some((_, role @ (None | Some(MemberRole::Standby)))) =
                role.filter(|_| !agent.contains_key("role"))
            {
                set(agent, "role", if role.is_some() { "standby" } else { "subagent" });
            }
        }
    }

    /// Whether it names anything by a path, which would be lost if it were moved to another folder.
    pub(in crate::app) fn has_paths(&self) -> bool {
        let table = &self.table;
        let of_agent = |it: &super::AgentTable| {
            !(it.knowledge.is_empty() && it.skills.is_empty() && it.accept.is_none())
        };
        let has_programs = !(table.tools.is_empty()
            && table.mcp.is_empty()
            && table.hooks.is_empty()
            && table.accept.is_none());
        let has_files = !(table.included.texts.is_empty()
            && table.included.teams.is_empty()
            && table.root.is_none());
        has_programs || has_files || table.agents.iter().any(of_agent)
    }
}

fn agents(document: &mut DocumentMut) -> Vec<&mut dyn TableLike> {
    match document.get_mut("agents") {
        Some(Item::ArrayOfTables(tables)) => {
            tables.iter_mut().map(|table| table as &mut dyn TableLike).collect()
        }
        Some(Item::Value(Value::Array(tables))) => tables
            .iter_mut()
            .filter_map(|it| Some(it.as_inline_table_mut()? as &mut dyn TableLike))
            .collect(),
        _ => Vec::new(),
    }
}

fn name_of(agent: &dyn TableLike) -> &str {
    agent.get("name").and_then(Item::as_str).unwrap_or_default()
}

/// Sets `key`, and keeps the comments around it.
fn set(table: &mut dyn TableLike, key: &str, value: impl Into<Value>) {
    let mut value = value.into();
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) if old.as_str().is_some() && old.as_str() == value.as_str() => {}
        Some(old) => {
            *value.decor_mut() = old.decor().clone();
            *old = value;
        }
        None => drop(table.insert(key, value.into())),
    }
}

/// `text` with the lines of `original` that it lacks as comments at its end, so that nothing is lost.
fn with_lost_lines(original: &str, text: String) -> String {
    let (before, after) = (Vec::from_iter(original.lines()), Vec::from_iter(text.lines()));
    let changes = similar::capture_diff_slices(similar::Algorithm::Patience, &before, &after);
    let changed = changes.iter().filter(|change| change.tag() != similar::DiffTag::Equal);
    let lines = changed
        .flat_map(|change| &before[change.old_range()])
        .filter(|line| !line.trim().is_empty());
    let lost: String = lines.map(|line| format!("# {line}\n")).collect();
    if lost.is_empty() {
        text
    } else {
        format!("{}\n\n# Before it was tuned, the file had these lines:\n{lost}", text.trim_end())
    }
}
