//! What an agent of a team file keeps in mind: pins, knowledge, skills and notes.

use std::path::PathBuf;

use folkmoot_cognition::knowledge::Knowledge;
use folkmoot_cognition::memory::Memory;
use folkmoot_cognition::skills::Skills;
use folkmoot_runtime::Agent;

use super::agent_table::{MemoryScope, MemorySetting};
use super::{AgentTable, Assembly, Connectivity};
use crate::app::document::Fault;
use crate::app::providers::with;
use crate::app::words::Word;

impl Assembly {
    pub(super) fn with_cognition(
        &self,
        mut agent: Agent,
        entry: &AgentTable,
        is_remote: bool,
    ) -> Result<Agent, Fault> {
        let is_coding_cli = self.models().is_coding_cli(entry);
        let primitives = entry
            .cognition
            .as_ref()
            .or(Some(&self.table.cognition).filter(|_| !is_coding_cli && !is_remote));
        agent = agent.cognition(primitives.into_iter().flatten().map(|primitive| primitive.0));
        agent = with(agent, entry.pin_budget_fraction, Agent::pin_budget_fraction);
        if !entry.knowledge.is_empty() {
            // A replay only describes the tool, and the files may be gone.
            let place = |path: &String| {
                if self.connectivity == Connectivity::Offline {
                    ".".into()
                } else {
                    self.dir.join(path)
                }
            };
            let knowledge = Knowledge::new(entry.knowledge.iter().map(place))
                .map_err(|error| Fault::at("knowledge", error))?;
            agent = agent.tool(knowledge.base_dir(&self.dir).tool());
        }
        if !entry.skills.is_empty() {
            agent = agent.tool(self.skills(entry)?.tool());
        }
        Ok(self.memory(entry).iter().flat_map(Memory::tools).fold(agent, Agent::tool))
    }

    fn skills(&self, entry: &AgentTable) -> Result<Skills, Fault> {
        if self.connectivity == Connectivity::Offline {
            return Ok(Skills::default());
        }
        let home = self.config.env().get("HOME").map(PathBuf::from);
        let place = |path: &String| match home.as_ref().zip(path.strip_prefix("~/")) {
            Some((home, rest)) => home.join(rest),
            None => self.dir.join(path),
        };
        Skills::load(entry.skills.iter().map(place)).map_err(|error| Fault::at("skills", error))
    }

    fn memory(&self, entry: &AgentTable) -> Option<Memory> {
        let name = match &entry.memory {
            MemorySetting::Own(false) if entry.memory_scope.is_none() => return None,
            MemorySetting::Own(_) => {
                format!("{}/{}", self.table.name.as_deref().unwrap_or("team"), entry.name)
            }
            MemorySetting::Named(name) => name.clone(),
        };
        match entry.memory_scope {
            Some(Word(MemoryScope::Thread)) => {
                Some(Memory::new(self.thread_memory.as_ref()?, name))
            }
            _ => Some(self.config.memory(name)),
        }
    }

    /// What its agents, and those of nested teams, will miss of their knowledge, skills and notes.
    pub(in crate::app) async fn warnings(&self) -> Vec<String> {
        let (mut warnings, mut rest) = (Vec::new(), vec![self]);
        while let Some(assembly) = rest.pop() {
            rest.extend(assembly.nested.values());
            warnings.extend(assembly.knowledge_gaps().await);
            for entry in &assembly.table.agents {
                warnings
                    .extend(assembly.skills(entry).unwrap_or_default().warnings().iter().cloned());
                if self.connectivity == Connectivity::Live
                    && entry.memory_scope.is_some()
                    && assembly.memory(entry).is_none()
                {
                    warnings.push(format!("`{}` keeps its notes to a thread, and so has none in this run; add `--thread NAME`", entry.name));
                }
            }
        }
        let mut seen = std::collections::HashSet::new();
        warnings.retain(|warning| seen.insert(warning.clone()));
        warnings
    }

    async fn knowledge_gaps(&self) -> Vec<String> {
        let paths = self.table.agents.iter().flat_map(|entry| entry.knowledge.iter());
        let Ok(knowledge) = Knowledge::new(paths.map(|path| self.dir.join(path))) else {
            return Vec::new();
        };
        knowledge.base_dir(&self.dir).gaps().await.unwrap_or_else(|error| vec![error.to_string()])
    }
}
