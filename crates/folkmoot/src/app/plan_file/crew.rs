//! Turning a plan file's tables into a factory.

use std::path::Path;

use folkmoot_core::{BackendError, Error, Result};
use folkmoot_factory::{Crew, CrewMember, Factory};
use folkmoot_runtime::Agent;

use super::WorkTable;
use crate::app::document::Fault;
use crate::app::providers::with;
use crate::app::team_file::Assembly;

struct FileCrew {
    assembly: Assembly,
    roster: Vec<CrewMember>,
}

impl WorkTable {
    /// `workdir` is where the command was started.
    pub(in crate::app) fn factory(
        &self,
        assembly: &Assembly,
        workdir: &Path,
    ) -> Result<Factory, Fault> {
        let doers = assembly.table.agents.iter().filter(|agent| self.gives_work_to(&agent.name));
        let roster = doers
            .map(|it| CrewMember::new(&it.name, it.description.clone().unwrap_or_default()))
            .collect();
        let factory = Factory::new(self.plan()?, FileCrew { assembly: assembly.clone(), roster })
            .dir(
                self.repo
                    .as_ref()
                    .map_or_else(|| workdir.to_owned(), |repo| assembly.dir.join(repo)),
            )
            .state_dir(assembly.config.home().join("factory"))
            .env(assembly.config.env().clone())
            .secrets(assembly.runtime.secrets().iter().cloned());
        let sandbox = assembly
            .sandbox(assembly.confinement.as_ref().filter(|_| self.may_verify()), workdir)?;
        let factory = with(factory, sandbox, Factory::sandbox);
        Ok(with(factory, self.planner.as_ref(), Factory::planner))
    }
}

impl Crew for FileCrew {
    fn agent(&self, name: &str, workdir: &Path) -> Result<Agent> {
        let names = || self.assembly.table.agents.iter().map(|agent| agent.name.as_str());
        let position = names().position(|known| known == name);
        let position = position.ok_or_else(|| BackendError::unknown_agent(name, names()))?;
        let agent = self.assembly.standalone(position, Some(workdir));
        agent.map_err(|fault| Error::Invalid(fault.to_string()))
    }

    fn roster(&self) -> Vec<CrewMember> {
        self.roster.clone()
    }
}
