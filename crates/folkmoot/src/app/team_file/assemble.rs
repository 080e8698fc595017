//! Turning a team file's tables into agents.

use std::collections::BTreeMap;
use std::path::Path;

use folkmoot_core::{Env, ToolSpec};
use folkmoot_patterns::{Member, Team};
use folkmoot_runtime::{Agent, Runtime};
use folkmoot_tools::CommandTool;
use serde_json::json;

use super::tables::{AgentTable, TeamTable};
use crate::app::document::Fault;
use crate::app::providers::{seconds, with};
use crate::app::{Profile, Seat};

/// All that decides what a team file's agents are.
pub(in crate::app) struct Assembly<'a> {
    pub(in crate::app) table: &'a TeamTable,
    pub(in crate::app) dir: &'a Path,
    pub(in crate::app) env: &'a Env,
    pub(in crate::app) profiles: &'a BTreeMap<String, Profile>,
    /// The model that takes the place of all others.
    pub(in crate::app) forced_model: Option<&'a str>,
    pub(in crate::app) default_model: &'a str,
    /// Where models must exist; `None` in a replay, which needs neither them nor any program.
    pub(in crate::app) runtime: Option<&'a Runtime>,
}

impl Assembly<'_> {
    pub(in crate::app) fn team(&self) -> Result<(Team, Vec<Seat>), Fault> {
        let table = self.table;
        // The pool has the cap.
        let mut team =
            Team::new(table.pattern.0).max_tokens(0).pass_full_context(table.pass_full_context);
        team = with(team, table.rounds, Team::rounds);
        team = with(team, table.context_char_budget, Team::context_char_budget);
        team = with(team, table.default_specialist.as_ref(), Team::default_specialist);
        team = with(team, table.classifier_prompt.as_ref(), Team::classifier_prompt);
        team = with(team, table.budget.max_members, Team::max_members);

        let mut seats = Vec::new();
        for (position, entry) in table.agents.iter().enumerate() {
            let (agent, model) = self.agent(position, entry)?;
            seats.push(Seat { agent: entry.name.clone(), role: entry.role.0, model });
            team = team.member(
                Member::new(agent, entry.role.0)
                    .keywords(entry.keywords.iter())
                    .specialties(entry.specialties.iter())
                    .optional(entry.optional)
                    .failure_markers(entry.failure_markers.iter()),
            );
        }
        team.validate().map_err(|error| Fault::at("agents", error))?;
        Ok((team, seats))
    }

    fn agent(&self, position: usize, entry: &AgentTable) -> Result<(Agent, String), Fault> {
        let own =
            |key: &str, message: String| Fault::at(key, message).under(position).under("agents");
        let profile =
            entry.profile.as_ref().and_then(|name| Some((name, self.profiles.get(name)?)));
        let in_file = match (&entry.model, profile, &self.table.model) {
            _ if self.forced_model.is_some() => None,
            (Some(model), ..) => Some((model.clone(), "model")),
            (_, Some((name, profile)), _) => Some((profile.model_id(name), "profile")),
            (.., Some(model)) => Some((model.clone(), "")),
            _ => None,
        };
        if let Some((model, key)) = &in_file {
            self.check_model(model).map_err(|error| {
                if key.is_empty() { Fault::at("model", error) } else { own(key, error) }
            })?;
            if *key == "profile"
                && profile.is_some_and(|(_, it)| it.is_tool())
                && !entry.tools.is_empty()
            {
                return Err(own(
                    "tools",
                    "a coding CLI brings its own tools and cannot call others; remove these".into(),
                ));
            }
        }
        let model = in_file.map_or_else(
            || self.forced_model.unwrap_or(self.default_model).to_owned(),
            |(model, _)| model,
        );

        let mut agent = Agent::new(&entry.name).model(&model);
        agent = with(agent, entry.system.as_ref(), Agent::system);
        agent = with(agent, entry.temperature, Agent::temperature);
        agent = with(agent, entry.max_output_tokens, Agent::max_output_tokens);
        agent = with(agent, entry.max_steps, Agent::max_steps);
        agent = with(agent, entry.retries, Agent::retries);
        for fallback in entry.fallback.iter().filter(|_| self.forced_model.is_none()) {
            self.check_model(fallback).map_err(|error| own("fallback", error))?;
            agent = agent.fallback(fallback);
        }
        for name in entry.tools.iter() {
            agent = agent
                .tool(self.command_tool(name).map_err(|fault| fault.under(name).under("tools"))?);
        }
        Ok((agent, model))
    }

    fn check_model(&self, id: &str) -> Result<(), String> {
        self.runtime.map_or(Ok(()), |runtime| {
            runtime.model(id).map(drop).map_err(|error| error.to_string())
        })
    }

    fn command_tool(&self, name: &str) -> Result<CommandTool, Fault> {
        let table = self
            .table
            .tools
            .get(name)
            .ok_or_else(|| Fault::at("command", format!("there is no tool `{name}`")))?;
        let parameters =
            table.parameters.clone().unwrap_or_else(|| json!({"type": "object", "properties": {}}));
        let spec = ToolSpec::new(name, &table.description, parameters)
            .safe_to_repeat(table.safe_to_repeat);
        let spec =
            with(spec, seconds("timeout_seconds", table.timeout_seconds)?, ToolSpec::timeout);
        let key = if table.command.is_empty() { "command" } else { "parameters" };
        let tool = CommandTool::new(spec, &table.command).map_err(|error| Fault::at(key, error))?;
        let passed =
            table.pass_env.iter().filter_map(|name| Some((name.as_str(), self.env.get(name)?)));
        let variables =
            table.env.iter().map(|(name, value)| (name.as_str(), value.as_str())).chain(passed);
        let tool = variables
            .fold(tool.dir(self.dir).env(self.env.clone()), |tool, (name, value)| {
                tool.var(name, value)
            });
        if self.runtime.is_some() {
            tool.check().map_err(|error| Fault::at("command", error))?;
        }
        Ok(tool)
    }
}
