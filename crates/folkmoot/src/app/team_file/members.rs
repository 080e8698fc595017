//! Turning a team file's tables into a team.

use folkmoot_hooks::CommandHook;
use folkmoot_patterns::{Member, MemberRole, Pattern, Team};
use folkmoot_runtime::Agent;

use super::accept::answer_key;
use super::{AgentTable, Assembly};
use crate::app::Seat;
use crate::app::document::Fault;
use crate::app::providers::with;

/// What a nested team's agents take from the member that the team is.
#[derive(Default)]
struct Inherited {
    hooks: Vec<CommandHook>,
    is_sampled: bool,
}

impl Assembly {
    /// Its agents, with those of a nested team as `TEAM/AGENT`.
    pub(in crate::app) fn seats(&self) -> Result<Vec<Seat>, Fault> {
        let mut seats = Vec::new();
        for (position, (entry, role)) in
            self.table.agents.iter().zip(self.table.roles()).enumerate()
        {
            let within =
                |seat: Seat| Seat { agent: format!("{}/{}", entry.name, seat.agent), ..seat };
            match self.in_nested(entry, Self::seats)? {
                Some(inner) => seats.extend(inner.into_iter().map(within)),
                None => seats.push(Seat {
                    agent: entry.name.clone(),
                    role,
                    model: self.model(position, entry)?,
                }),
            }
        }
        Ok(seats)
    }

    pub(in crate::app) fn team(&self) -> Result<Team, Fault> {
        self.team_with(&Inherited::default())
    }

    fn in_nested<T>(
        &self,
        entry: &AgentTable,
        make: impl FnOnce(&Self) -> Result<T, Fault>,
    ) -> Result<Option<T>, Fault> {
        let nested = self.nested.get(&entry.name).zip(self.table.included.teams.get(&entry.name));
        nested
            .map(|(assembly, file)| make(assembly).map_err(|fault| file.outward(fault)))
            .transpose()
    }

    fn team_with(&self, inherited: &Inherited) -> Result<Team, Fault> {
        let table = &self.table;
        // The pool has the cap.
        let mut team =
            Team::new(table.pattern.0).max_tokens(0).pass_full_context(table.pass_full_context);
        team = with(team, table.rounds, Team::rounds);
        team = with(team, table.context_char_budget, Team::context_char_budget);
        team = with(team, table.default_specialist.as_ref(), Team::default_specialist);
        team = with(team, table.classifier_prompt.as_ref(), Team::classifier_prompt);
        team = with(team, table.budget.max_members, Team::max_members);
        team = with(
            team,
            table.answer_pattern.as_deref().map(answer_key).transpose()?,
            Team::answer_key,
        );
        team = table.prompts.iter().fold(team, |team, (name, text)| team.prompt(name, text));
        team =
            table.var_texts().into_iter().fold(team, |team, (name, value)| team.var(name, value));

        team = self.remote_delegates().fold(team, Team::subagent);
        for (position, role) in table.roles().enumerate() {
            team = match role {
                None => team.subagent(self.team_agent(position, inherited)?),
                Some(role) => team.member(self.member(position, role, inherited)?),
            };
        }
        let Some(fault) = team.fault() else { return Ok(team) };
        let position =
            table.agents.iter().position(|entry| Some(&entry.name) == fault.member.as_ref());
        let fault = Fault::along(fault.keys, fault.message);
        Err(with(fault, position, |fault, position| fault.under(position).under("agents")))
    }

    fn team_agent(&self, position: usize, inherited: &Inherited) -> Result<Agent, Fault> {
        let entry = &self.table.agents[position];
        let agent = inherited.hooks.iter().cloned().fold(self.agent(position, None)?, Agent::hook);
        let agent = agent.sampled(inherited.is_sampled && entry.temperature != Some(0.0));
        let subagents =
            self.table.agents.iter().filter(|other| entry.subagents.contains(&other.name));
        Ok(subagents.fold(agent, |agent, it| {
            agent.subagent_named(&it.name, self.description(it).unwrap_or_default())
        }))
    }

    fn description<'a>(&'a self, entry: &'a AgentTable) -> Option<&'a str> {
        let nested = self.nested.get(&entry.name);
        entry.description.as_deref().or(nested.and_then(|it| it.table.description.as_deref()))
    }

    fn member(
        &self,
        position: usize,
        role: MemberRole,
        inherited: &Inherited,
    ) -> Result<Member, Fault> {
        let own = |fault: Fault| fault.under(position).under("agents");
        let (table, entry) = (&self.table, &self.table.agents[position]);
        let takes = |pattern| table.pattern.0 == pattern && role == MemberRole::Participant;
        let samples = entry.samples.or(table.samples.filter(|_| takes(Pattern::Vote)));
        let accept_table =
            entry.accept.as_ref().or(table.accept.as_ref().filter(|_| takes(Pattern::Cascade)));
        let accept = accept_table.map(|accept| {
            let env = self.config.env().without_keys(self.runtime.secrets());
            accept.accept(&self.dir, &env, self.connectivity)
        });
        let accept = accept
            .transpose()
            .map_err(|fault| if entry.accept.is_some() { own(fault) } else { fault })?;

        // An agent is given its hooks when it is made.
        let hooks = if entry.team.is_some() { self.file_hooks(entry)? } else { Vec::new() };
        let nested = self.in_nested(entry, |inner| {
            let hooks = [inherited.hooks.clone(), hooks].concat();
            let is_sampled = inherited.is_sampled
                || samples.is_some_and(|it| it > 1)
                || accept_table.is_some_and(|it| it.agree.is_some());
            Ok((inner.team_with(&Inherited { hooks, is_sampled })?, inner.table.budget.as_member()))
        })?;
        let mut member = match nested {
            Some((team, caps)) => {
                let caps = entry.budget.as_ref().unwrap_or(&caps).caps().map_err(own)?;
                with(Member::team(&entry.name, team, role), caps, Member::budget)
            }
            None => {
                let caps = entry.budget.as_ref().map(|it| it.caps()).transpose().map_err(own)?;
                with(
                    Member::new(self.team_agent(position, inherited)?, role),
                    caps.flatten(),
                    Member::budget,
                )
            }
        };
        member = with(member, self.description(entry), Member::description);
        member = with(member, entry.for_each.as_ref(), Member::for_each);
        member = with(member, entry.max_parallel, Member::max_parallel);
        member = with(with(member, samples, Member::samples), accept, Member::accept);
        Ok(member
            .keywords(entry.keywords.iter())
            .specialties(entry.specialties.iter())
            .handoffs(entry.handoffs.iter())
            .optional(entry.optional)
            .failure_markers(entry.failure_markers.iter()))
    }
}
