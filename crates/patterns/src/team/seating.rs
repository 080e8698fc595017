//! Adding a team's members to a pool.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use folkmoot_core::{Budget, Error, Media, Result, Status};
use folkmoot_runtime::{Account, Agent, Pool, Scope, Session};
use serde_json::json;

use super::handoff::{self, HandoffTool};
use super::{Pattern, Team};
use crate::member::Performer;
use crate::{Member, MemberRole, Report};

pub(super) struct ActiveMember<'a> {
    pub(super) definition: &'a Member,
    pub(super) seat: Seat<'a>,
    /// What stopped a turn that it was handed. Hand-offs to it queue on this.
    pub(super) interruption: futures::lock::Mutex<Option<Error>>,
}

pub(super) enum Seat<'a> {
    Agent(Session),
    /// With how often it has been asked.
    Team(&'a Team, Scope, AtomicUsize),
}

impl<'a> ActiveMember<'a> {
    /// `prepare` has the last word on the agent of a member that is one.
    pub(super) fn seat(
        (team, member): (&'a Team, &'a Member),
        (pool, account): (&Pool, &Account),
        attachments: &[Media],
        prepare: impl FnOnce(Agent) -> Agent,
    ) -> Result<Self> {
        let seat = match &member.performer {
            Performer::Agent(agent) => {
                let session =
                    pool.add(prepare(team.equip(member, agent)).within(account.clone()))?;
                session.check_attachments(attachments)?;
                Seat::Agent(session)
            }
            Performer::Team { name, team: inner, .. } => {
                let budget = member.budget.unwrap_or(Budget::unlimited());
                let scope = pool.scope_within(name, account, budget)?;
                inner.check_members(&scope, attachments)?;
                let (inner_name, routine) = (name.clone(), Arc::clone(inner));
                pool.define_routine(name, budget, move |scope, task| {
                    let (name, team) = (inner_name.clone(), Arc::clone(&routine));
                    async move { answer_of(&name, team.start(&scope, &task, None, true).await?) }
                })?;
                Seat::Team(inner, scope, AtomicUsize::new(0))
            }
        };
        Ok(Self { definition: member, seat, interruption: Default::default() })
    }

    pub(super) fn name(&self) -> &'a str {
        self.definition.name()
    }

    /// `None` for a team.
    pub(super) fn session(&self) -> Option<&Session> {
        match &self.seat {
            Seat::Agent(session) => Some(session),
            Seat::Team(..) => None,
        }
    }
}

/// What a team that was called as a sub-agent gives its leader.
fn answer_of(name: &str, report: Report) -> Result<String> {
    match (report.status, report.cause) {
        (Status::Completed, _) => Ok(report.output),
        (_, Some(cause)) => Err(cause),
        _ => Err(Error::Invalid(format!(
            "the team `{name}` failed: {}",
            report.error.unwrap_or_default()
        ))),
    }
}

impl Team {
    /// Finds now what would keep a nested team from starting later.
    fn check_members(&self, pool: &Pool, attachments: &[Media]) -> Result<()> {
        self.subagents.iter().try_for_each(|agent| pool.check(agent.clone(), &[]))?;
        self.members.iter().try_for_each(|member| match &member.performer {
            Performer::Agent(agent) => pool.check(self.equip(member, agent), attachments),
            Performer::Team { name, team, .. } => {
                let budget = member.budget.unwrap_or(Budget::unlimited());
                let scope = pool.scope_within(&format!("#check {name}"), pool.account(), budget)?;
                team.check_members(&scope, attachments)
            }
        })
    }

    /// The member's agent, with what the team gives it, and the settings that shape its prompts.
    fn equip(&self, member: &Member, agent: &Agent) -> Agent {
        let mut agent = agent.clone().setting("prompts", self.wording.own_texts());
        agent = member.budget.into_iter().fold(agent, Agent::budget);
        if self.samples_of(member) > 1 {
            agent = agent.sampled(true);
        }
        if !member.handoffs.is_empty() {
            agent = agent.tool(HandoffTool::new(self, member)).stop_after(handoff::NAME);
        }
        match (self.pattern, member.role) {
            (Pattern::Sequential, _) => {
                let passed = self.pass_full_context.then_some(self.context_char_budget);
                agent.setting(
                    "context_char_budget",
                    passed.map(|it| it.to_string()).unwrap_or_default(),
                )
            }
            (_, MemberRole::Router) => {
                let list = |describe: fn(&Member) -> String| {
                    self.with_role(MemberRole::Participant)
                        .map(describe)
                        .collect::<Vec<_>>()
                        .join("\n")
                };
                agent
                    .setting(
                        "classifier_prompt",
                        self.classifier_prompt.as_deref().unwrap_or_default(),
                    )
                    .setting(
                        "specialists",
                        list(|it| json!([it.name(), it.specialties, it.keywords]).to_string()),
                    )
                    .setting("descriptions", list(|it| it.about().to_owned()))
            }
            _ => agent,
        }
    }
}
