//! A team: members, a pattern, and guards.

mod debate;
mod parallel;
mod reserve;
mod roundtable;
mod router;
mod run;
mod sequential;
mod synthesis;

use std::collections::HashSet;
use std::fmt;

use folkmoot_core::text::suggest;
use folkmoot_core::{Error, Media, Message, Result};
use folkmoot_runtime::{Agent, Pool};
use futures::future::BoxFuture;

use self::run::TeamRun;
use crate::roundtable::check_speakers;
use crate::{Member, MemberRole, Report, Roundtable};

/// How a [`Team`] works.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pattern {
    /// Members run in order, each with the request and the output before.
    Sequential,
    /// A router picks one specialist, and only that one runs.
    Router,
    /// All participants run at once; a synthesizer, if any, blends their answers.
    Parallel,
    /// Participants answer at once, for some rounds, each seeing the others' last answers; a
    /// synthesizer, if any, gives the verdict.
    Debate,
    /// 2 to 10 participants speak in turn, for some rounds; a synthesizer, or else the last of
    /// them, sums up and gives a consensus score. See [`Roundtable`].
    Roundtable,
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sequential => "sequential",
            Self::Router => "router",
            Self::Parallel => "parallel",
            Self::Debate => "debate",
            Self::Roundtable => "roundtable",
        })
    }
}

/// Members, and the pattern in which they work.
#[derive(Debug, Clone)]
#[must_use]
pub struct Team {
    pattern: Pattern,
    members: Vec<Member>,
    subagents: Vec<Agent>,
    rounds: u32,
    pass_full_context: bool,
    context_char_budget: usize,
    default_specialist: Option<String>,
    classifier_prompt: Option<String>,
    max_tokens: Option<u64>,
    max_members: usize,
}

/// The most model calls that a team's members can make. Summaries and sub-agents come on top.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MostCalls {
    /// When every member answers at once.
    pub answers: u64,
    /// When every member also uses all its tool steps and repairs.
    pub with_steps: u64,
    /// When every call also uses all its retries and fallbacks.
    pub with_retries: u64,
}

impl Team {
    /// The token cap of a team whose pool has none.
    pub const DEFAULT_MAX_TOKENS: u64 = 300_000;
    /// The most rounds of a debate.
    pub const MAX_ROUNDS: u32 = 5;

    /// A team with no members yet.
    pub fn new(pattern: Pattern) -> Self {
        Self {
            pattern,
            members: Vec::new(),
            subagents: Vec::new(),
            rounds: 2,
            pass_full_context: false,
            context_char_budget: 100_000,
            default_specialist: None,
            classifier_prompt: None,
            max_tokens: None,
            max_members: 12,
        }
    }

    /// Adds a member. Their order is that of a sequence, and of joined answers.
    pub fn member(mut self, member: impl Into<Member>) -> Self {
        self.members.push(member.into());
        self
    }

    /// Adds an agent that is no member, and runs only when a member calls it
    /// [by name](Agent::subagent_named) or delegates to it.
    pub fn subagent(mut self, agent: Agent) -> Self {
        self.subagents.push(agent);
        self
    }

    /// Sets the rounds: 1 to 5 of a debate, 1 to 50 of a roundtable. The default is 2.
    pub fn rounds(self, rounds: u32) -> Self {
        Self { rounds, ..self }
    }

    /// Gives each member of a sequence all outputs so far, and not only the last.
    pub fn pass_full_context(self, pass_full_context: bool) -> Self {
        Self { pass_full_context, ..self }
    }

    /// Sets how many characters of those outputs are passed on. The oldest are cut first. The
    /// default is 100,000.
    pub fn context_char_budget(self, context_char_budget: usize) -> Self {
        Self { context_char_budget, ..self }
    }

    /// Names the specialist who runs when the router names none.
    pub fn default_specialist(self, name: impl Into<String>) -> Self {
        Self { default_specialist: Some(name.into()), ..self }
    }

    /// Guides the router with this text, in place of the specialists' keywords and specialties.
    pub fn classifier_prompt(self, prompt: impl Into<String>) -> Self {
        Self { classifier_prompt: Some(prompt.into()), ..self }
    }

    /// Caps the team's tokens, within its pool's budget; 0 adds no cap. The default is 300,000 if
    /// the pool has no token cap.
    pub fn max_tokens(self, max_tokens: u64) -> Self {
        Self { max_tokens: Some(max_tokens), ..self }
    }

    /// Sets how many members the team may have. The default is 12.
    pub fn max_members(self, max_members: usize) -> Self {
        Self { max_members, ..self }
    }

    /// Its pattern.
    pub fn pattern(&self) -> Pattern {
        self.pattern
    }

    /// Its members.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// Adds the members to `pool` and runs them on `request`. A member's failure, the budget's end
    /// and a cancellation are in the report, with the partial result.
    ///
    /// Safe to cancel, though [`Pool::cancel`] also gives the partial result.
    ///
    /// # Errors
    /// When the team is not valid, or a member cannot be added. Nothing has been spent then.
    pub async fn run(&self, pool: &Pool, request: &str) -> Result<Report> {
        self.play(pool, request, &[]).await
    }

    /// The same for a request with images or PDFs. Each member is given them with its first turn.
    ///
    /// # Errors
    /// Also when a member's model does not take one of them.
    pub async fn run_with(&self, pool: &Pool, request: impl Into<Message>) -> Result<Report> {
        let request = request.into();
        self.play(pool, &request.text(), &request.media().cloned().collect::<Vec<_>>()).await
    }

    fn play<'a>(
        &'a self,
        pool: &'a Pool,
        request: &'a str,
        attachments: &'a [Media],
    ) -> BoxFuture<'a, Result<Report>> {
        Box::pin(async move {
            let mut run = TeamRun::new(self, pool, request, attachments)?;
            let output = match self.pattern {
                Pattern::Sequential => sequential::run(&mut run).await,
                Pattern::Router => router::run(&mut run).await,
                Pattern::Parallel => parallel::run(&mut run).await,
                Pattern::Debate => debate::run(&mut run).await,
                Pattern::Roundtable => roundtable::run(&mut run).await,
            };
            Ok(run.report(output))
        })
    }

    /// Checks all that [`run`](Self::run) checks before it spends, by adding the members to `pool`.
    pub fn check(&self, pool: &Pool) -> Result<()> {
        self.check_with(pool, &[])
    }

    /// The same for a request with these images or PDFs.
    pub fn check_with(&self, pool: &Pool, attachments: &[Media]) -> Result<()> {
        TeamRun::new(self, pool, "", attachments).map(drop)
    }

    /// The most model calls that a run can make, whatever its budget.
    pub fn most_calls(&self) -> MostCalls {
        let of = |member: &Member| {
            let (with_steps, with_retries) = match member.role {
                MemberRole::Router => member.agent.most_calls_per_extract(),
                _ => member.agent.most_calls_per_send(),
            };
            let has_rounds = matches!(self.pattern, Pattern::Debate | Pattern::Roundtable)
                && member.role == MemberRole::Participant;
            let turns = if has_rounds { u64::from(self.rounds) } else { 1 };
            [1, with_steps, with_retries].map(|calls| calls.saturating_mul(turns))
        };
        let total = |figure: usize| {
            let participants =
                self.with_role(MemberRole::Participant).map(|member| of(member)[figure]);
            let participants = match self.pattern {
                Pattern::Router => participants.max().unwrap_or(0),
                // Whichever of them is the last to answer also sums up.
                Pattern::Roundtable if self.with_role(MemberRole::Synthesizer).count() == 0 => {
                    let calls: Vec<u64> = participants.collect();
                    let busiest = calls.iter().max().copied().unwrap_or(0);
                    let summary = busiest / u64::from(self.rounds.max(1));
                    calls.into_iter().fold(summary, u64::saturating_add)
                }
                _ => participants.fold(0, u64::saturating_add),
            };
            let others =
                self.members.iter().filter(|member| member.role != MemberRole::Participant);
            others.map(|member| of(member)[figure]).fold(participants, u64::saturating_add)
        };
        MostCalls { answers: total(0), with_steps: total(1), with_retries: total(2) }
    }

    /// Checks the members and settings against the pattern.
    ///
    /// # Errors
    /// With the first fault, and how to mend it.
    pub fn validate(&self) -> Result<()> {
        self.fault().map_or(Ok(()), |fault| Err(Error::Invalid(fault)))
    }

    fn fault(&self) -> Option<String> {
        let (pattern, size) = (self.pattern, self.members.len());
        let count = |role| self.with_role(role).count();
        let specialists = || self.with_role(MemberRole::Participant).map(Member::name);
        let mut names = HashSet::new();
        let max_rounds =
            if pattern == Pattern::Roundtable { Roundtable::MAX_ROUNDS } else { Self::MAX_ROUNDS };
        let has_blank_marker =
            |member: &&Member| member.failure_markers.iter().any(|it| it.trim().is_empty());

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
        } else if pattern == Pattern::Router && count(MemberRole::Synthesizer) > 0 {
            "a router team has no use for the role `synthesizer`; change the role or the pattern"
                .to_owned()
        } else if count(MemberRole::Synthesizer) > 1 {
            "the team has several agents with the role `synthesizer`; keep one".to_owned()
        } else if let Some(member) = self.members.iter().find(has_blank_marker) {
            format!(
                "`{}` has a blank failure marker, which every answer holds; remove it",
                member.name()
            )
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

    fn with_role(&self, role: MemberRole) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(move |member| member.role == role)
    }
}
