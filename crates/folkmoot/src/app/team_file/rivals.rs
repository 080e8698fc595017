//! The teams of one agent that an eval adds: the rivals of a team, and a judge.

use folkmoot_core::Usage;
use folkmoot_patterns::Pattern;
use folkmoot_runtime::PoolTool;
use serde_json::Value;

use super::typed::SchemaSource;
use super::{AgentTable, Assembly, TeamFile, TeamTable};
use crate::app::words::Word;

/// Tools that no list names, and that a rival does not get.
const OTHER_TOOLS: [&str; 7] =
    ["remember", "search_memory", "forget", "pin", "unpin", "recall", "handoff"];
const SCHEMA_FILE: &str = "answer.json";

impl TeamFile {
    /// A team of only `agent`, with this one's providers, caps and folder.
    fn of_one(&self, mut agent: AgentTable, schema: Option<Value>) -> Self {
        let mut table = TeamTable::new(Word(Pattern::Sequential), Vec::new());
        (table.name, table.budget) = (Some(agent.name.clone()), self.table.budget.clone());
        table.providers =
            self.table.tree().into_iter().flat_map(|it| it.providers.clone()).collect();
        if let Some(schema) = schema {
            table.included.texts.insert(SCHEMA_FILE.to_owned(), schema.to_string());
            agent.output_schema = Some(SchemaSource::File(SCHEMA_FILE.to_owned()));
        }
        table.agents.push(agent);
        Self::recorded(table, self.dir.clone())
    }

    /// A judge, whose answers have this `schema`.
    pub(in crate::app) fn judge(&self, model: Option<String>, schema: Value) -> Self {
        self.of_one(
            AgentTable { name: "judge".to_owned(), model, ..AgentTable::default() },
            Some(schema),
        )
    }

    /// One agent with the dearest model of this team, of which `assembly` is made, and with all its
    /// members' tools under their hooks. It answers in the team's `schema`.
    pub(in crate::app) fn solo_rival(&self, assembly: &Assembly, schema: Option<Value>) -> Self {
        let mut assemblies = vec![assembly];
        for position in 0.. {
            let Some(outer) = assemblies.get(position).copied() else { break };
            assemblies.extend(outer.nested.values());
        }
        let agents = || {
            assemblies.iter().flat_map(|it| {
                it.table
                    .agents
                    .iter()
                    .filter(|entry| entry.team.is_none())
                    .map(move |entry| (*it, entry))
            })
        };
        let price = |(within, entry): &(&Assembly, &AgentTable)| {
            let model = within.runtime.model(&within.models().first(entry).0).ok()?;
            Some(model.info().price?.cost(&Usage::new(10_000, 10_000)))
        };
        let Some((within, dearest)) = agents().max_by_key(price) else { return self.clone() };
        let mut solo = AgentTable {
            name: "solo".to_owned(),
            model: Some(within.models().first(dearest).0)
                .filter(|_| dearest.profile.is_none())
                .or(dearest.model.clone()),
            profile: dearest.profile.clone(),
            reasoning: dearest.reasoning,
            body: dearest.body.clone(),
            retries: dearest.retries,
            enforcement: agents()
                .filter_map(|(within, it)| it.enforcement.or(within.table.enforcement))
                .max_by_key(|it| it.0 as u8),
            // Unless one has the default, which is then the largest as a rule.
            max_output_tokens: agents()
                .map(|(_, it)| it.max_output_tokens)
                .collect::<Option<Vec<_>>>()
                .and_then(|all| all.into_iter().max()),
            ..AgentTable::default()
        };
        let position =
            within.table.agents.iter().position(|it| it.name == dearest.name).unwrap_or(0);
        for (within, entry) in agents().filter(|_| within.models().takes_tools(position)) {
            let needs_others = |tool: &String| {
                PoolTool::ALL.iter().any(|it| it.name() == tool && *it != PoolTool::AskUser)
            };
            let place = |path: &String| {
                if path.starts_with("~/") {
                    path.clone()
                } else {
                    within.dir.join(path).to_string_lossy().into_owned()
                }
            };
            entry
                .tools
                .iter()
                .filter(|tool| !needs_others(tool))
                .for_each(|tool| solo.tools.add(tool));
            entry
                .ask_before
                .iter()
                .filter(|tool| {
                    !needs_others(tool)
                        && !entry.subagents.contains(tool)
                        && !OTHER_TOOLS.contains(&tool.as_str())
                })
                .for_each(|tool| solo.ask_before.add(tool));
            entry.knowledge.iter().for_each(|path| solo.knowledge.add(&place(path)));
            entry.skills.iter().for_each(|path| solo.skills.add(&place(path)));
        }

        let mut rival = self.of_one(solo, schema);
        let table = &mut rival.table;
        for Assembly { table: own, dir, .. } in assemblies.iter().rev() {
            table.tools.extend(
                own.tools.iter().map(|(name, tool)| (name.clone(), tool.clone().kept_in(dir))),
            );
            table.mcp.extend(
                own.mcp.iter().map(|(name, server)| (name.clone(), server.clone().kept_in(dir))),
            );
            table.hooks.extend(
                own.hooks.iter().map(|(name, hook)| (name.clone(), hook.clone().kept_in(dir))),
            );
            own.allow_hosts.iter().for_each(|host| table.allow_hosts.add(host));
        }
        table.root.clone_from(&assembly.table.root);
        rival
    }

    /// This team of one as a vote, which compares answers by `answer_pattern`.
    pub(in crate::app) fn as_vote(&self, answer_pattern: Option<String>) -> Self {
        let table = TeamTable {
            name: Some("vote".to_owned()),
            pattern: Word(Pattern::Vote),
            answer_pattern,
            ..self.table.clone()
        };
        Self::recorded(table, self.dir.clone())
    }
}
