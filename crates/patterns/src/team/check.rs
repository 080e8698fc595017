//! What can be known of a team before it runs: its faults, and the shape of its answer.

use std::collections::HashSet;

use folkmoot_core::text::suggest;
use folkmoot_core::{Error, Result};
use serde_json::{Value, json};

use super::{Pattern, Team};
use crate::accept::Test;
use crate::member::Performer;
use crate::pointer::{allows, moved_to, schemas_at};
use crate::roundtable::check_speakers;
use crate::{Member, MemberRole, Prompt, Roundtable};

/// What is wrong with a team, and where, for a team file to point at.
#[doc(hidden)]
#[derive(Debug)]
pub struct TeamFault {
    /// The member that it is in, if any.
    pub member: Option<String>,
    /// The keys that lead to the setting.
    pub keys: Vec<String>,
    /// The cause, and how to mend it.
    pub message: String,
}

impl TeamFault {
    fn at(key: &str, message: String) -> Self {
        Self { member: None, keys: vec![key.to_owned()], message }
    }
}

impl Team {
    /// Checks the members and settings against the pattern.
    ///
    /// # Errors
    /// With the first fault, and how to mend it.
    pub fn validate(&self) -> Result<()> {
        self.fault().map_or(Ok(()), |fault| Err(Error::Invalid(fault.message)))
    }

    /// The first fault, if there is any.
    #[doc(hidden)]
    pub fn fault(&self) -> Option<TeamFault> {
        let of_member = |member: &Member| {
            let (key, problem) = self.member_fault(member)?;
            let fault = TeamFault::at(key, format!("`{}` {problem}", member.name()));
            Some(TeamFault { member: Some(member.name().to_owned()), ..fault })
        };
        let of_cast = self.cast_fault().map(|message| TeamFault::at("agents", message));
        of_cast.or_else(|| self.prompt_fault()).or_else(|| self.members.iter().find_map(of_member))
    }

    /// The schema of its answer, if each member who may give that has one.
    pub fn answer_schema(&self) -> Option<Value> {
        let synthesizer = self.with_role(MemberRole::Synthesizer).next();
        let mut last: Vec<&Member> = match self.pattern {
            Pattern::Sequential => self.line_up().last().into_iter().collect(),
            Pattern::Parallel | Pattern::Debate => vec![synthesizer?],
            Pattern::Roundtable => {
                vec![synthesizer.or(self.with_role(MemberRole::Participant).last())?]
            }
            _ => self.with_role(MemberRole::Participant).chain(synthesizer).collect(),
        };
        let mut visited = 0;
        while let Some(member) = last.get(visited) {
            let receivers = self
                .members
                .iter()
                .filter(|it| member.handoffs.iter().any(|name| name == it.name()));
            let new: Vec<_> =
                receivers.filter(|it| last.iter().all(|known| known.name() != it.name())).collect();
            last.extend(new);
            visited += 1;
        }
        let mut schemas =
            last.into_iter().map(Member::answer_schema).collect::<Option<Vec<_>>>()?;
        schemas.dedup();
        if schemas.len() == 1 {
            return schemas.pop();
        }
        let moved = schemas
            .into_iter()
            .enumerate()
            .map(|(at, schema)| moved_to(schema, &format!("/anyOf/{at}")));
        Some(json!({"anyOf": Value::from_iter(moved)}))
    }

    fn cast_fault(&self) -> Option<String> {
        let (pattern, size) = (self.pattern, self.members.len());
        let count = |role| self.with_role(role).count();
        let specialists = || self.with_role(MemberRole::Participant).map(Member::name);
        let mut names = HashSet::new();
        let max_rounds =
            if pattern == Pattern::Roundtable { Roundtable::MAX_ROUNDS } else { Self::MAX_ROUNDS };
        Some(if size > self.max_members {
            let max = self.max_members;
            format!(
                "the team has {size} members and `max_members` is {max}; remove some, or raise it"
            )
        } else if count(MemberRole::Participant) == 0 {
            "the team has no participant; add an agent with the role `participant`".to_owned()
        } else if let Some(name) =
            self.members.iter().map(Member::name).find(|name| !names.insert(*name))
        {
            format!("two agents are called `{name}`; rename one")
        } else if !(1..=max_rounds).contains(&self.rounds) {
            format!("`rounds` is {}; use 1 to {max_rounds}", self.rounds)
        } else if pattern == Pattern::Roundtable
            && let Err(fault) = check_speakers(count(MemberRole::Participant))
        {
            fault
        } else if pattern == Pattern::Router && count(MemberRole::Router) != 1 {
            let routers = count(MemberRole::Router);
            format!(
                "a router team has {routers} agents with the role `router`; give it exactly one"
            )
        } else if pattern != Pattern::Router && count(MemberRole::Router) > 0 {
            format!(
                "a {pattern} team has no use for the role `router`; change the role or the pattern"
            )
        } else if matches!(pattern, Pattern::Router | Pattern::Cascade)
            && count(MemberRole::Synthesizer) > 0
        {
            format!(
                "a {pattern} team has no use for the role `synthesizer`; change the role or the pattern"
            )
        } else if count(MemberRole::Synthesizer) > 1 {
            "the team has several agents with the role `synthesizer`; keep one".to_owned()
        } else {
            let name = self.default_specialist.as_deref()?;
            if specialists().any(|specialist| specialist == name) {
                return None;
            }
            format!(
                "`default_specialist` is `{name}`, which is no specialist; {}",
                suggest(name, specialists())
            )
        })
    }

    fn prompt_fault(&self) -> Option<TeamFault> {
        let known = || Prompt::of(self.pattern).map(Prompt::name);
        let name = self.wording.texts.keys().find(|name| known().all(|it| it != *name))?;
        let message =
            format!("a {} team has no prompt `{name}`; {}", self.pattern, suggest(name, known()));
        Some(TeamFault { member: None, keys: vec!["prompts".to_owned(), name.clone()], message })
    }

    /// The key at fault, and words that follow the member's name.
    fn member_fault(&self, member: &Member) -> Option<(&'static str, String)> {
        let (pattern, role) = (self.pattern, member.role);
        let is_router = role == MemberRole::Router;
        // These are each one session, whose every answer the pattern reads itself.
        let is_bound =
            is_router || (pattern == Pattern::Roundtable && role == MemberRole::Participant);
        let bound_as = if is_router { "a router" } else { "a speaker at a roundtable" };
        let others = || {
            self.members
                .iter()
                .filter(|it| it.name() != member.name() && it.role != MemberRole::Router)
                .map(Member::name)
        };
        let only_in = |key: &str, home: &str| {
            format!("has `{key}`, which only a participant of a {home} team takes; remove it")
        };
        let takes = |home| pattern == home && role == MemberRole::Participant;

        Some(if member.failure_markers.iter().any(|it| it.trim().is_empty()) {
            (
                "failure_markers",
                "has a blank failure marker, which every answer holds; remove it".to_owned(),
            )
        } else if let Performer::Team { team, .. } = &member.performer
            && let Some(fault) = team.fault()
        {
            ("team", format!("is a team that cannot run: {}", fault.message))
        } else if member.agent().is_none() && is_bound {
            ("team", format!("is {bound_as}, and so cannot be a team; make it an agent"))
        } else if is_router && member.answer_schema().is_some() {
            (
                "output_schema",
                "is a router, whose answer has a schema of its own; remove this one".to_owned(),
            )
        } else if !member.handoffs.is_empty() && (is_bound || member.agent().is_none()) {
            let what = if is_bound { bound_as } else { "a team" };
            ("handoffs", format!("is {what}, and so cannot hand over; remove its `handoffs`"))
        } else if let Some(name) =
            member.handoffs.iter().find(|name| others().all(|it| it != *name))
        {
            (
                "handoffs",
                format!(
                    "cannot hand over to `{name}`, which is no other member; {}",
                    suggest(name, others())
                ),
            )
        } else if member.samples.is_some() && !takes(Pattern::Vote) {
            ("samples", only_in("samples", "vote"))
        } else if member.accept.is_some() && !takes(Pattern::Cascade) {
            ("accept", only_in("accept", "cascade"))
        } else if !(1..=Self::MAX_SAMPLES).contains(&self.samples_of(member)) {
            let key = if member.accept.is_some() { "accept" } else { "samples" };
            (
                key,
                format!(
                    "would answer {} times; use 1 to {}",
                    self.samples_of(member),
                    Self::MAX_SAMPLES
                ),
            )
        } else if member.max_parallel == 0 {
            ("max_parallel", "has `max_parallel` 0; allow at least 1".to_owned())
        } else {
            ("for_each", self.list_fault(member, member.for_each.as_deref()?)?)
        })
    }

    fn list_fault(&self, member: &Member, pointer: &str) -> Option<String> {
        let before = self.line_up().take_while(|it| it.name() != member.name()).last();
        let is_in_sequence =
            self.pattern == Pattern::Sequential && member.role != MemberRole::Standby;
        let Some(before) = before.filter(|_| is_in_sequence) else {
            return Some(
                "has `for_each`, which needs a member before it in a sequential team".to_owned(),
            );
        };
        let name = before.name();
        let Some(schema) = before.answer_schema() else {
            return Some(format!(
                "takes its items from `{name}`, whose answer is not typed; give that an `output_schema`"
            ));
        };
        match schemas_at(&schema, pointer) {
            Ok(found) if found.iter().any(|schema| allows(schema, "array")) => None,
            Ok(_) => Some(format!(
                "finds no list at `{pointer}` in the answer of `{name}`; point at an array"
            )),
            Err(problem) => Some(format!("finds no list in the answer of `{name}`: {problem}")),
        }
    }

    /// How often `member` answers one request.
    pub(super) fn samples_of(&self, member: &Member) -> u32 {
        let is_last = self.line_up().last().is_some_and(|last| last.name() == member.name());
        match member.accept.as_ref().map(|accept| &accept.0) {
            Some(Test::Agree(samples)) if !is_last => *samples,
            _ => member.samples.unwrap_or(1),
        }
    }
}
