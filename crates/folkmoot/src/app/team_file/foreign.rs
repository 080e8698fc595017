//! Members that are somebody else's agents.

use std::collections::BTreeMap;

use folkmoot_a2a::{A2aAgent, PROVIDER};
use folkmoot_core::{ModelError, Secret};
use folkmoot_runtime::RuntimeBuilder;

use super::{AgentTable, TeamTable};
use crate::app::Config;
use crate::app::document::Fault;
use crate::app::providers::variable_name;

impl AgentTable {
    pub(super) fn foreign_model(&self) -> Option<String> {
        self.a2a.as_ref().map(|address| format!("{PROVIDER}/{address}"))
    }

    pub(super) fn check_foreign(&self) -> Result<(), Fault> {
        self.headers_env.values().try_for_each(|name| variable_name("headers_env", name))?;
        let check =
            |address: &String| A2aAgent::new(address, &folkmoot_core::Env::empty()).map(drop);
        self.a2a.iter().try_for_each(check).map_err(|error| Fault::at("a2a", error.to_string()))
    }

    fn foreign_agent(&self, address: &str, config: &Config) -> Result<A2aAgent, ModelError> {
        let agent = A2aAgent::new(address, config.env())?
            .task_dir(config.home().join("foreign-tasks"))
            .cancellations(config.foreign_cancellations().clone());
        self.headers_env.iter().try_fold(agent, |agent, (header, variable)| {
            let value = config.env().get(variable).ok_or_else(|| {
                ModelError::setup(format!(
                    "`{}` takes a header from {variable}; set that variable",
                    self.name
                ))
            })?;
            agent.secret_header(header, Secret::new(value))
        })
    }
}

impl TeamTable {
    /// Gives `runtime` the foreign agents of this team and of those within it.
    pub(in crate::app) fn install_foreign_agents(
        &self,
        config: &Config,
        mut runtime: RuntimeBuilder,
    ) -> Result<RuntimeBuilder, ModelError> {
        let mut headers = BTreeMap::new();
        for entry in self.tree().into_iter().flat_map(|table| &table.agents) {
            let Some(address) = &entry.a2a else { continue };
            if *headers.entry(address).or_insert(&entry.headers_env) != &entry.headers_env {
                return Err(ModelError::setup(format!(
                    "two members have the address of `{}` and other `headers_env`; give them the same",
                    entry.name
                )));
            }
            runtime = runtime.model(entry.foreign_agent(address, config)?);
        }
        Ok(runtime)
    }

    pub(in crate::app) fn foreign_cost_warnings(&self) -> Vec<String> {
        let foreign =
            self.tree().into_iter().flat_map(|table| &table.agents).filter(|it| it.a2a.is_some());
        let warn = |entry: &AgentTable| {
            format!(
                "`{}` is a foreign agent, so its cost is unknown and no cap on tokens or dollars covers it",
                entry.name
            )
        };
        foreign.map(warn).collect()
    }
}
