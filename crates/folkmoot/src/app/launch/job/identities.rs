//! Who a job's agents are: profiles of this machine, or workers elsewhere.

use std::path::Path;

use folkmoot_core::remote::model_of;
use folkmoot_core::text::suggest;
use folkmoot_tasks::RemoteAgent;
use tokio::sync::OnceCell;

use super::{Job, RunContext};
use crate::app::document::Fault;
use crate::app::plan_file::WorkTable;
use crate::app::team_file::{Models, TeamTable};
use crate::app::words::Word;
use crate::app::{AppError, Config, Profile};

impl Job {
    /// A name that is no profile here may be that of a worker elsewhere.
    pub(super) async fn with_profiles(mut self, config: &Config) -> Result<Self, AppError> {
        let registry = OnceCell::new();
        let tables = self.file.table.tree();
        let names: Vec<String> =
            tables.iter().flat_map(|it| it.profiles()).map(|(_, name)| name.to_owned()).collect();
        for name in &names {
            if self.context.profiles.contains_key(name) {
                continue;
            }
            let profile = match config.profiles().get(name) {
                Ok(profile) => profile,
                Err(error) if config.profiles().has(name) => {
                    return Err(self.at_profile(name, error));
                }
                Err(error) => {
                    let remote = registry.get_or_try_init(|| config.remote_agents()).await?;
                    if remote.iter().all(|agent| agent.name != *name) {
                        let problem = match remote.is_empty() && self.work.is_none() {
                            true => error.to_string(),
                            false => self.unknown(config, name, remote),
                        };
                        return Err(self.at_profile(name, problem));
                    }
                    Profile::new().model(model_of(name))
                }
            };
            self.context.profiles.insert(name.to_owned(), profile);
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

    fn at_profile(&self, name: &str, problem: impl ToString) -> AppError {
        let mention =
            self.work.iter().flat_map(WorkTable::mentions).find(|(other, _)| *other == name);
        let check = |table: &TeamTable| match (
            &mention,
            table.profiles().find(|(_, other)| *other == name),
        ) {
            (Some((_, path)), _) => Err(Fault::along(path.clone(), problem.to_string())),
            (_, Some((position, _))) => {
                Err(Fault::at("profile", problem.to_string()).under(position).under("agents"))
            }
            _ => Ok(()),
        };
        let fault = self.file.table.check_tree(&check).err();
        self.file.locate(fault.unwrap_or_else(|| Fault::at("agents", problem.to_string())))
    }

    /// The file's tables, with their variables filled and what the agents' profiles add.
    pub(in crate::app::launch) fn table(&self, config: &Config) -> Result<TeamTable, AppError> {
        let RunContext { profiles, forced_reasoning, vars, reply_tokens, .. } = &self.context;
        let dirs = profiles
            .keys()
            .map(|name| config.profiles().dir(name))
            .collect::<Result<Vec<_>, _>>()?;
        let finish = |table: &mut TeamTable, dir: &Path| {
            for ((name, profile), dir) in profiles.iter().zip(&dirs) {
                profile.equip(name, dir, table);
            }
            table.providers.values_mut().for_each(|it| it.home = dir.to_owned());
            for entry in &mut table.agents {
                entry.reasoning = forced_reasoning.map(Word).or(entry.reasoning);
            }
            reply_tokens.iter().for_each(|most| table.lower_output_limits(*most));
        };
        let mut table = self.file.table.clone();
        table.resolve(&self.file.dir, vars, &finish).map_err(|fault| self.file.locate(fault))?;
        for position in 0..table.agents.len() {
            let entry = &table.agents[position];
            let is_doer = self.work.as_ref().is_some_and(|work| work.gives_work_to(&entry.name));
            if is_doer && entry.tools.is_empty() && self.models(&table).takes_tools(position) {
                table.agents[position].give_file_tools();
            }
        }
        Ok(table)
    }

    pub(in crate::app::launch) fn models<'a>(&'a self, table: &'a TeamTable) -> Models<'a> {
        let RunContext { forced_model, profiles, default_model, .. } = &self.context;
        Models { forced: forced_model.as_deref(), profiles, table, default: default_model }
    }

    /// The hub's agents that the `delegate` tool can reach. Under a forced model there are none,
    /// since their workers would not use it.
    pub(in crate::app::launch) async fn delegates(
        &self,
        config: &Config,
        table: &TeamTable,
    ) -> Result<Vec<RemoteAgent>, AppError> {
        let tables = table.tree();
        if !tables.iter().any(|it| it.delegates()) || self.context.forced_model.is_some() {
            return Ok(Vec::new());
        }
        let mut agents = config.remote_agents().await?;
        agents.retain(|remote| {
            tables.iter().flat_map(|it| &it.agents).all(|own| own.name != remote.name)
        });
        Ok(agents)
    }
}
