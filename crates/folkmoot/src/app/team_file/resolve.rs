//! Filling in what a team's tables leave open: prompts from files, variables, and what a nested
//! team takes from the one around it.

use std::collections::BTreeMap;
use std::path::Path;

use folkmoot_core::text::suggest;
use folkmoot_patterns::fill;
use serde_json::{Value, json};

use super::TeamTable;
use crate::app::AppError;
use crate::app::document::Fault;

/// The values of variables, by their names.
pub(in crate::app) type Vars = BTreeMap<String, String>;

impl TeamTable {
    /// Its variables, with the values of its file.
    pub(super) fn var_texts(&self) -> Vars {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        self.vars.iter().map(|(name, value)| (name.clone(), text(value))).collect()
    }

    pub(super) fn check_vars(&self) -> Result<(), Fault> {
        for (name, value) in &self.vars {
            let problem = if name.is_empty()
                || !name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
            {
                format!(
                    "`{name}` cannot be a variable; name it with letters, digits, `_`, `-` and `.`"
                )
            } else if value.is_array() || value.is_object() {
                format!("the variable `{name}` takes text in quotes, a number, true or false")
            } else {
                continue;
            };
            return Err(Fault::at(name, problem).under("vars"));
        }
        Ok(())
    }

    /// Refuses a value for a variable that none of `teams`, nor a team within them, declares.
    pub(in crate::app) fn check_declared<'a>(
        teams: impl IntoIterator<Item = &'a Self>,
        given: &Vars,
    ) -> Result<(), AppError> {
        let declared: Vec<&str> = teams
            .into_iter()
            .flat_map(Self::tree)
            .flat_map(|it| it.vars.keys())
            .map(String::as_str)
            .collect();
        let Some(name) = given.keys().find(|name| !declared.contains(&name.as_str())) else {
            return Ok(());
        };
        let hint = if declared.is_empty() {
            "declare it under [vars]".to_owned()
        } else {
            suggest(name, declared)
        };
        Err(AppError::BadInput(format!("the team has no variable `{name}`; {hint}")))
    }

    /// Resolves it and all teams within it, once. `given` go before its own variables, and `finish`
    /// has the last word on each table, with its folder.
    pub(in crate::app) fn resolve(
        &mut self,
        dir: &Path,
        given: &Vars,
        finish: &impl Fn(&mut Self, &Path),
    ) -> Result<(), Fault> {
        self.vars
            .iter_mut()
            .filter_map(|(name, value)| Some((value, given.get(name)?)))
            .for_each(|(value, text)| *value = json!(text));
        let vars = self.var_texts();
        let filled = |text: &String| fill(text, |name| vars.get(name).map(String::as_str));
        self.classifier_prompt = self.classifier_prompt.as_ref().map(filled);
        for entry in &mut self.agents {
            let from_file =
                entry.system_file.as_ref().and_then(|path| self.included.texts.get(path));
            entry.system = from_file
                .map(|text| filled(text).trim().to_owned())
                .or(entry.system.as_ref().map(filled));
        }
        finish(self, dir);

        let passed = vars.into_iter().chain(given.clone()).collect();
        for entry in &self.agents {
            let Some(nested) = self.included.teams.get_mut(&entry.name) else { continue };
            let inner = &mut nested.table;
            inner.model = entry.model.clone().or(inner.model.take()).or(self.model.clone());
            inner.enforcement = entry.enforcement.or(inner.enforcement).or(self.enforcement);
            let root = self.root.as_ref().map(|root| dir.join(root).to_string_lossy().into_owned());
            inner.root = inner.root.take().or(root);
            inner
                .resolve(nested.dir.as_ref(), &passed, finish)
                .map_err(|fault| nested.outward(fault))?;
            // A run has one provider of each name.
            for (name, provider) in &nested.table.providers {
                if json!(self.providers.entry(name.clone()).or_insert_with(|| provider.clone()))
                    != json!(provider)
                {
                    let problem = format!(
                        "another file of the team sets up the provider `{name}` differently; rename one, or make them the same"
                    );
                    return Err(nested.outward(Fault::at(name, problem).under("providers")));
                }
            }
        }
        Ok(())
    }
}
