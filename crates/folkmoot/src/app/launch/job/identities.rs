//! Who a job's agents are: profiles of this machine, or workers elsewhere.

use folkmoot_core::text::suggest;
use folkmoot_tasks::RemoteAgent;

use super::{Job, Setting};
use crate::app::document::Fault;
use crate::app::plan_file::WorkTable;
use crate::app::team_file::{REMOTE, TeamTable};
use crate::app::{AppError, Config, Profile};

impl Job {
    /// A name that is no profile here may be that of a worker elsewhere.
    pub(super) async fn with_profiles(mut self, config: &Config) -> Result<Self, AppError> {
        for (position, name) in self.file.table.profiles() {
            if self.setting.profiles.contains_key(name) {
                continue;
            }
            let profile = match config.profiles().get(name) {
                Ok(profile) => profile,
                Err(error) if config.profiles().has(name) => {
                    return Err(self.at_profile(position, name, error));
                }
                Err(error) => match config.remote_agents().await? {
                    remote if remote.iter().any(|agent| agent.name == name) => {
                        Profile::new().model(format!("{REMOTE}{name}"))
                    }
                    remote if remote.is_empty() && self.work.is_none() => {
                        return Err(self.at_profile(position, name, error));
                    }
                    remote => {
                        return Err(self.at_profile(
                            position,
                            name,
                            self.unknown(config, name, &remote),
                        ));
                    }
                },
            };
            self.setting.profiles.insert(name.to_owned(), profile);
        }
        Ok(self)
    }

    fn unknown(&self, config: &Config, name: &str, remote: &[RemoteAgent]) -> String {
        let profiles = config.profiles().names().unwrap_or_default();
        let own = self
            .file
            .table
            .agents
            .iter()
            .filter(|it| self.work.is_some() && it.profile.as_deref() != Some(&it.name));
        let known = own.map(|it| &it.name).chain(&profiles).chain(remote.iter().map(|it| &it.name));
        let what = if self.work.is_some() { "agent of the plan, profile" } else { "profile" };
        format!(
            "no {what} or remote agent is called `{name}`; {}",
            suggest(name, known.map(String::as_str))
        )
    }

    fn at_profile(&self, position: usize, name: &str, problem: impl ToString) -> AppError {
        let mention =
            self.work.iter().flat_map(WorkTable::mentions).find(|(other, _)| *other == name);
        self.file.locate(match mention {
            Some((_, path)) => Fault::along(path, problem),
            None => Fault::at("profile", problem).under(position).under("agents"),
        })
    }

    /// The file's tables, with what the agents' profiles add.
    pub(in crate::app::launch) fn table(&self, config: &Config) -> Result<TeamTable, AppError> {
        let mut table = self.file.table.clone();
        for (name, profile) in &self.setting.profiles {
            profile.equip(name, &config.profiles().dir(name)?, &mut table);
        }
        for position in 0..table.agents.len() {
            let entry = &table.agents[position];
            let is_doer = self.work.as_ref().is_some_and(|work| work.gives_work_to(&entry.name));
            if is_doer && entry.tools.is_empty() && self.takes_tools(&table, position) {
                table.agents[position].give_file_tools();
            }
        }
        Ok(table)
    }

    /// A coding CLI and a remote agent bring their own.
    pub(in crate::app::launch) fn takes_tools(&self, table: &TeamTable, position: usize) -> bool {
        let entry = &table.agents[position];
        let profile = entry.profile.as_ref().and_then(|name| self.setting.profiles.get(name));
        let own_model = entry
            .model
            .as_deref()
            .or(profile.and_then(Profile::named_model))
            .or(table.model.as_deref());
        !profile.is_some_and(Profile::is_tool)
            && !own_model.unwrap_or(&self.setting.default_model).starts_with(REMOTE)
    }

    /// The profiles of other machines that the run's agents stand for.
    pub(in crate::app::launch) fn remote_profiles<'a>(
        &'a self,
        table: &'a TeamTable,
    ) -> Vec<&'a str> {
        let Setting { forced_model, default_model, profiles, .. } = &self.setting;
        let models = table.agents.iter().flat_map(|entry| {
            let of_profile = entry
                .profile
                .as_ref()
                .and_then(|name| profiles.get(name))
                .map(|it| it.named_model().unwrap_or_default());
            let first = forced_model
                .as_deref()
                .or(entry.model.as_deref())
                .or(of_profile)
                .or(table.model.as_deref());
            let fallbacks = entry.fallback.iter().filter(|_| forced_model.is_none());
            [first.unwrap_or(default_model)].into_iter().chain(fallbacks.map(String::as_str))
        });
        models.filter_map(|model| model.strip_prefix(REMOTE)).collect()
    }

    /// The hub's agents that the `delegate` tool can reach. Under a forced model there are none,
    /// since their workers would not use it.
    pub(in crate::app::launch) async fn delegates(
        &self,
        config: &Config,
        table: &TeamTable,
    ) -> Result<Vec<RemoteAgent>, AppError> {
        if !table.delegates() || self.setting.forced_model.is_some() {
            return Ok(Vec::new());
        }
        let mut agents = config.remote_agents().await?;
        agents.retain(|remote| table.agents.iter().all(|own| own.name != remote.name));
        Ok(agents)
    }
}
