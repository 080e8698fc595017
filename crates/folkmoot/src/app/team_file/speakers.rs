//! Whose words are a team's answer as they are written.

use folkmoot_patterns::{MemberRole, Pattern};

use super::{AgentTable, TeamTable};

impl TeamTable {
    /// The paths of the members whose reply is the answer, each with whether it has tools and so may
    /// say other things first. One whose reply a check may still refuse is not among them.
    pub(in crate::app) fn answer_speakers(&self) -> Vec<(String, bool)> {
        let seated = || self.agents.iter().zip(self.roles());
        let with_role =
            |role| seated().filter(move |(_, it)| *it == Some(role)).map(|(entry, _)| entry);
        let participants: Vec<&AgentTable> = with_role(MemberRole::Participant).collect();
        let last: Vec<&AgentTable> = match self.pattern.0 {
            Pattern::Sequential if participants.len() > 1 => {
                participants.last().copied().into_iter().collect()
            }
            Pattern::Sequential | Pattern::Router => {
                participants.into_iter().chain(with_role(MemberRole::Standby)).collect()
            }
            Pattern::Parallel | Pattern::Debate => with_role(MemberRole::Synthesizer).collect(),
            _ => Vec::new(),
        };
        let speakers = |entry: &AgentTable| match self.included.teams.get(&entry.name) {
            Some(nested) => {
                let within = nested.table.answer_speakers().into_iter();
                within
                    .map(|(path, has_tools)| (format!("{}/{path}", entry.name), has_tools))
                    .collect()
            }
            None => vec![(entry.name.clone(), entry.has_tools())],
        };
        last.into_iter().filter(|entry| self.goes_unchecked(entry)).flat_map(speakers).collect()
    }

    /// A router's reply is no answer, and is useless when it is cut.
    pub(in crate::app) fn lower_output_limits(&mut self, most: u64) {
        const USUAL_LIMIT: u64 = 8_192;
        let roles = Vec::from_iter(self.roles());
        for (entry, role) in self.agents.iter_mut().zip(roles) {
            if role != Some(MemberRole::Router)
                && most < entry.max_output_tokens.unwrap_or(USUAL_LIMIT)
            {
                entry.max_output_tokens = Some(most);
            }
        }
    }

    fn goes_unchecked(&self, entry: &AgentTable) -> bool {
        let has_hooks = entry.hooks.as_ref().map_or(!self.hooks.is_empty(), |own| !own.is_empty());
        !(has_hooks || entry.optional || entry.guardrails.checks_answers())
            && entry.failure_markers.is_empty()
            && entry.output_schema.is_none()
            && entry.for_each.is_none()
    }
}
