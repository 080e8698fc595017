//! One skill: a folder with a `SKILL.md`, which is YAML front matter and then Markdown.

use std::path::{Path, PathBuf};

use folkmoot_core::text::excerpt;
use ignore::WalkBuilder;
use serde::Deserialize;

use crate::knowledge::text;

pub(super) const MAIN_FILE: &str = "SKILL.md";
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_DESCRIPTION_CHARS: usize = 1_024;
const FILES_SHOWN: usize = 100;

#[derive(Debug, Clone)]
pub(super) struct Skill {
    pub(super) name: String,
    pub(super) description: String,
    /// A breach of the format that does not keep it from working.
    pub(super) flaw: Option<String>,
    dir: PathBuf,
}

/// Other keys are not read. In particular, `allowed-tools` allows nothing.
#[derive(Default, Deserialize)]
#[serde(default)]
struct FrontMatter {
    name: String,
    description: String,
}

impl Skill {
    pub(super) fn open(folder: &Path) -> Result<Self, String> {
        let dir = folder.canonicalize().map_err(unreadable)?;
        let own_name = folder.file_name().or(dir.file_name()).unwrap_or_default().to_string_lossy();
        let (name, description, flaw) = (one_line(&own_name), String::new(), None);
        let skill = Self { name, description, flaw, dir: dir.clone() };
        let FrontMatter { name, description } = front_matter(split(&skill.read(MAIN_FILE)?)?.0)?;
        let description = one_line(&description);
        let is_word = |it: &str| {
            !it.is_empty() && it.chars().all(|c| c.is_alphanumeric() && !c.is_uppercase())
        };
        let flaw = if description.is_empty() {
            return Err("it has no `description`; say what it does and when to use it".into());
        } else if name != skill.name {
            Some(format!(
                "its `name` is not that of its folder, which is used; write `name: {}`",
                skill.name
            ))
        } else if name.chars().count() > 64 || !name.split('-').all(is_word) {
            Some(
                "its `name` should be up to 64 lower-case letters, digits and single hyphens"
                    .into(),
            )
        } else {
            let is_long = description.chars().count() > MAX_DESCRIPTION_CHARS;
            is_long.then(|| "its `description` is cut at 1,024 characters; shorten it".into())
        };
        Ok(Self {
            description: excerpt(&description, MAX_DESCRIPTION_CHARS).into_owned(),
            flaw,
            ..skill
        })
    }

    /// Its Markdown, and the names of its other files.
    pub(super) fn instructions(&self) -> Result<String, String> {
        let text = self.read(MAIN_FILE)?;
        let walk = WalkBuilder::new(&self.dir).parents(false).sort_by_file_name(Ord::cmp).build();
        let files = walk.flatten().filter(|entry| entry.file_type().is_some_and(|it| it.is_file()));
        let names = files
            .filter_map(|it| Some(it.path().strip_prefix(&self.dir).ok()?.display().to_string()));
        let names: Vec<String> = names.filter(|name| name != MAIN_FILE).take(FILES_SHOWN).collect();
        let body = split(&text)?.1.trim();
        Ok(match &names[..] {
            [] => body.to_owned(),
            _ => format!(
                "{body}\n\nThe skill is in {}. Its other files are:\n{}",
                self.dir.display(),
                names.join("\n")
            ),
        })
    }

    /// A skill may come from a stranger, so no path or link leads out of its folder.
    pub(super) fn read(&self, file: &str) -> Result<String, String> {
        let path = self
            .dir
            .join(file)
            .canonicalize()
            .ok()
            .filter(|it| it.starts_with(&self.dir) && it.is_file());
        let path = path.ok_or("it is no file in the skill's folder")?;
        if path.metadata().map_err(unreadable)?.len() > MAX_FILE_BYTES {
            return Err("it is over 1 MiB; split it".into());
        }
        let bytes = std::fs::read(path).map_err(unreadable)?;
        if text::is_binary(&bytes) {
            return Err("it is not text".into());
        }
        Ok(text::decode(bytes)
            .unwrap_or_else(|guess| guess)
            .replace("\r\n", "\n")
            .replace('\r', "\n"))
    }
}

/// The front matter and the Markdown.
fn split(text: &str) -> Result<(&str, &str), String> {
    let is_fence = |line: &&str| line.trim() == "---";
    let (_, rest) =
        text.trim_start().split_once('\n').filter(|(first, _)| is_fence(first)).unwrap_or_default();
    let end = rest.split_inclusive('\n').take_while(|line| !is_fence(line)).map(str::len).sum();
    let (front, rest) = rest.split_at(end);
    let problem = "it has no front matter; start it with `name:` and `description:` between two lines of `---`";
    Ok((front, rest.trim_start().strip_prefix("---").ok_or(problem)?))
}

fn front_matter(yaml: &str) -> Result<FrontMatter, String> {
    // Many published skills have an unquoted colon in their description, which is not YAML.
    let as_block = || format!("\n{yaml}").replacen("\ndescription:", "\ndescription: |-\n ", 1);
    serde_saphyr::from_str(yaml).or_else(|error| {
        serde_saphyr::from_str(&as_block()).map_err(|_| {
            let line = error.location().map_or(1, |place| place.line()) + 1;
            format!("line {line} of it is not YAML that gives `name` and `description` as text; mend that line")
        })
    })
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn unreadable(error: std::io::Error) -> String {
    format!("it cannot be read ({error}); check its permissions")
}
