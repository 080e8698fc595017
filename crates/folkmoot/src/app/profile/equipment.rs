//! What a profile gives its agents beside a model: a prompt, tools and limits.

use std::path::Path;

use super::Profile;
use crate::app::Config;
use crate::app::document::Fault;
use crate::app::providers::{above_zero, extra_body};
use crate::app::sandbox::{Confinement, SandboxKeys};
use crate::app::team_file::{TeamTable, built_in_names, check_list};

impl Profile {
    fn sandbox_keys(&self) -> SandboxKeys {
        let (read, write) = (self.sandbox_read.clone(), self.sandbox_write.clone());
        SandboxKeys { mode: self.sandbox, read, write, network: self.sandbox_network }
    }

    /// Its sandbox, if it has one. It is called `name`.
    pub(in crate::app) fn confinement(&self, name: &str, config: &Config) -> Option<Confinement> {
        self.sandbox_keys().confinement(&config.profiles().dir(name).unwrap_or_default(), config)
    }

    pub(super) fn validate_equipment(&self) -> Result<(), Fault> {
        above_zero("max_steps", self.max_steps)?;
        above_zero("max_output_tokens", self.max_output_tokens)?;
        self.sandbox_keys().validate()?;
        extra_body(self.body.as_ref())?;
        let listed = self.tools.as_deref().unwrap_or_default();
        if self.is_tool() && !listed.is_empty() {
            return Err(Fault::at(
                "tools",
                "a coding CLI brings its own tools and cannot call others; give it none",
            ));
        }
        let mut known: Vec<&str> = built_in_names().collect();
        known.extend(self.commands.keys().chain(self.mcp.keys()).map(String::as_str));
        check_list("tools", "tool", listed, &known)
    }

    /// Adds to the agents of `table` that have this profile, which is called `name` and kept in
    /// `dir`. What an agent or its file says itself stands.
    pub(in crate::app) fn equip(&self, name: &str, dir: &Path, table: &mut TeamTable) {
        if table.profiles().all(|(_, used)| used != name) {
            return;
        }
        for entry in table.agents.iter_mut().filter(|it| it.profile.as_deref() == Some(name)) {
            let prompts = self.system.iter().chain(&entry.system).map(|prompt| prompt.trim());
            entry.system = Some(prompts.collect::<Vec<_>>().join("\n\n"));
            entry.max_steps = entry.max_steps.or(self.max_steps);
            entry.max_output_tokens = entry.max_output_tokens.or(self.max_output_tokens);
            entry.reasoning = entry.reasoning.or(self.reasoning);
            entry.body = entry.body.take().or_else(|| self.body.clone());
            if entry.tools.is_empty() {
                entry.tools = self.tools.clone().unwrap_or_default();
            }
            for tool in self.ask_before.iter().flat_map(|it| it.iter()) {
                if entry.tools.contains(tool) || self.tools.as_deref() == Some(&entry.tools) {
                    entry.ask_before.add(tool);
                }
            }
        }
        for (name, tool) in &self.commands {
            table.tools.entry(name.clone()).or_insert_with(|| tool.clone().kept_in(dir));
        }
        for (name, server) in &self.mcp {
            table.mcp.entry(name.clone()).or_insert_with(|| server.clone().kept_in(dir));
        }
        // In a team these would hold for the other members too.
        if table.agents.len() == 1 {
            let root = self.root.as_ref().map(|root| dir.join(root).to_string_lossy().into_owned());
            table.root = table.root.take().or(root);
            self.allow_hosts
                .iter()
                .flat_map(|it| it.iter())
                .for_each(|host| table.allow_hosts.add(host));
        }
    }
}
