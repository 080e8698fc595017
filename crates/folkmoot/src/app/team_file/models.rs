//! Which model each of a file's agents gets.

use std::collections::BTreeMap;

use folkmoot_core::remote;

use super::TeamTable;
use super::agent_table::AgentTable;
use crate::app::Profile;

/// All that can name an agent's model.
#[derive(Clone, Copy)]
pub(in crate::app) struct Models<'a> {
    /// The model that takes the place of all others.
    pub(in crate::app) forced: Option<&'a str>,
    pub(in crate::app) profiles: &'a BTreeMap<String, Profile>,
    pub(in crate::app) table: &'a TeamTable,
    pub(in crate::app) default: &'a str,
}

/// Where a model is named.
pub(super) enum Source {
    Agent,
    Profile,
    Team,
    /// A flag, the environment or the user's configuration.
    Outside,
}

impl<'a> Models<'a> {
    pub(super) fn profile(self, entry: &'a AgentTable) -> Option<(&'a str, &'a Profile)> {
        entry.profile.as_deref().and_then(|name| Some((name, self.profiles.get(name)?)))
    }

    pub(super) fn first(self, entry: &AgentTable) -> (String, Source) {
        let own = entry.foreign_model().or_else(|| entry.model.clone());
        match (self.forced, own, self.profile(entry), &self.table.model) {
            (Some(model), ..) => (model.to_owned(), Source::Outside),
            (_, Some(model), ..) => (model, Source::Agent),
            (_, _, Some((name, profile)), _) => (profile.model_id(name), Source::Profile),
            (.., Some(model)) => (model.clone(), Source::Team),
            _ => (self.default.to_owned(), Source::Outside),
        }
    }

    pub(super) fn fallbacks(self, entry: &'a AgentTable) -> impl Iterator<Item = &'a String> {
        entry.fallback.iter().filter(move |_| self.forced.is_none())
    }

    pub(super) fn is_coding_cli(self, entry: &AgentTable) -> bool {
        self.profile(entry).is_some_and(|(_, profile)| profile.is_tool())
    }

    /// A coding CLI and a remote or foreign agent bring their own, and get none under a forced model either.
    pub(in crate::app) fn takes_tools(self, position: usize) -> bool {
        let entry = &self.table.agents[position];
        let (own, _) = Self { forced: None, ..self }.first(entry);
        !self.is_coding_cli(entry) && entry.a2a.is_none() && remote::profile_of(&own).is_none()
    }

    /// The profiles of other machines that the agents stand for, or fall back on.
    pub(in crate::app) fn remote_profiles(self) -> Vec<String> {
        let mut models = Vec::new();
        for table in self.table.tree() {
            let within = Self { table, ..self };
            for entry in table.agents.iter().filter(|entry| entry.team.is_none()) {
                models.extend(
                    [within.first(entry).0].into_iter().chain(within.fallbacks(entry).cloned()),
                );
            }
        }
        models.iter().filter_map(|model| remote::profile_of(model).map(str::to_owned)).collect()
    }
}
