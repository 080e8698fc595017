//! [Agent Skills](https://agentskills.io): folders of instructions that a model loads when it needs
//! them.
//!
//! ```
//! use folkmoot_cognition::skills::Skills;
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let dir = folder.path();
//! std::fs::create_dir(dir.join("refunds"))?;
//! let text = "---\nname: refunds\ndescription: How to refund an order.\n---\nAsk for its number.";
//! std::fs::write(dir.join("refunds/SKILL.md"), text)?;
//!
//! let skills = Skills::load([dir])?;
//! assert_eq!(skills.names().collect::<Vec<_>>(), ["refunds"]);
//! let tool = skills.tool();
//! # Ok(()) }
//! ```

mod folder;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use folkmoot_core::text::suggest;
use folkmoot_core::{Error, Tool, ToolError, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use self::folder::{MAIN_FILE, Skill};
use crate::knowledge::off_thread;

const MAX_SKILLS: usize = 1_000;
const USAGE: &str = "Load a skill: instructions for one kind of task. When a task fits a skill's \
    description, load that skill before you begin, and follow it. The skills are:";

/// The skills in some folders. The default has none.
#[derive(Debug, Clone, Default)]
pub struct Skills {
    by_name: Arc<BTreeMap<String, Skill>>,
    warnings: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Read {
    /// The skill.
    name: String,
    /// One of the files that its instructions name. Leave it out for the instructions.
    file: Option<String>,
}

impl Skills {
    /// Reads the names and descriptions in `paths`, each of which is a skill or a folder of skills.
    /// Of two with one name, the first is taken. It blocks while it reads.
    ///
    /// # Errors
    /// When a path cannot be read or has no usable skill, and past 1,000 skills.
    pub fn load(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, Error> {
        let (mut by_name, mut warnings) = (BTreeMap::new(), Vec::new());
        for path in paths {
            let (path, mut usable) = (path.as_ref(), 0);
            for folder in folders(path)? {
                let shown = folder.join(MAIN_FILE).display().to_string();
                let skill = match Skill::open(&folder) {
                    Ok(skill) => skill,
                    Err(problem) => {
                        warnings.push(format!("{shown} is left out, since {problem}"));
                        continue;
                    }
                };
                usable += 1;
                warnings.extend(skill.flaw.iter().map(|flaw| format!("{shown}: {flaw}")));
                if by_name.contains_key(&skill.name) {
                    warnings
                        .push(format!("{shown} is left out, since an earlier skill has its name"));
                }
                by_name.entry(skill.name.clone()).or_insert(skill);
                if by_name.len() > MAX_SKILLS {
                    return Err(Error::Invalid(
                        "there are over 1,000 skills; name fewer folders".into(),
                    ));
                }
            }
            if usable == 0 {
                let advice = format!("give each skill a folder with a {MAIN_FILE}");
                let cause = warnings.pop().filter(|it| it.starts_with(&*path.to_string_lossy()));
                let (path, cause) = (path.display(), cause.unwrap_or(advice));
                return Err(Error::Invalid(format!("`{path}` has no usable skill; {cause}")));
            }
        }
        Ok(Self { by_name: Arc::new(by_name), warnings })
    }

    /// Their names, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(String::as_str)
    }

    /// What was left out or breaks the format, and how to mend it.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The tool `read_skill(name, file?)`, whose description lists the skills. It reads only within a
    /// skill's folder, and runs nothing.
    pub fn tool(&self) -> Arc<dyn Tool> {
        let lines = self.by_name.values().map(|it| format!("\n- {}: {}", it.name, it.description));
        let (description, skills) = (format!("{USAGE}{}", String::from_iter(lines)), self.clone());
        let tool = tool::from_fn("read_skill", description, move |call| skills.clone().read(call));
        Arc::new(tool.read_only().built_in())
    }

    async fn read(self, Read { name, file }: Read) -> Result<String, ToolError> {
        let Some(skill) = self.by_name.get(name.trim()).cloned() else {
            let hint = suggest(&name, self.names());
            return Err(ToolError::new(format!("There is no skill `{name}`; {hint}")));
        };
        let read = move || match file.as_deref().map(str::trim).filter(|file| !file.is_empty()) {
            Some(file) => {
                skill.read(file).map_err(|it| format!("`{file}` is not shown, since {it}"))
            }
            None => skill.instructions().map_err(|it| format!("`{name}` is not shown, since {it}")),
        };
        off_thread(move || Ok(read())).await?.map_err(ToolError::new)
    }
}

/// `path` if it is a skill, and else the skills in it.
fn folders(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if path.join(MAIN_FILE).exists() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = path.read_dir().map_err(|error| {
        Error::Invalid(format!(
            "cannot read the skills in `{}`: {error}; name a folder",
            path.display()
        ))
    })?;
    let mut folders: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    folders.retain(|folder| folder.join(MAIN_FILE).exists());
    folders.sort();
    Ok(folders)
}
