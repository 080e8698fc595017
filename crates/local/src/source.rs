//! What a model's name points at.

use std::fmt;
use std::path::{Path, PathBuf};

use folkmoot_core::{Env, ModelError, ModelErrorKind};

use crate::DEFAULT_MODEL;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Path(PathBuf),
    Hub(Repository),
}

/// Every part has passed [`is_plain_path`], so it is safe in a URL and under the cache folder.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Repository {
    /// `owner/name`.
    pub(crate) id: String,
    pub(crate) revision: Option<String>,
    pub(crate) gguf: Option<String>,
}

impl Source {
    /// A path that exists wins over a repository of the same spelling, except for the default.
    pub(crate) fn parse(name: &str, base_dir: &Path, env: &Env) -> Result<Self, ModelError> {
        let name = if name.eq_ignore_ascii_case("default") { DEFAULT_MODEL } else { name };
        let path = base_dir.join(expand_home(name, env));
        if !name.is_empty() && name != DEFAULT_MODEL && path.exists() {
            return Ok(Self::Path(path.canonicalize().unwrap_or(path)));
        }
        Repository::parse(name).map(Self::Hub).ok_or_else(|| {
            let message = format!(
                "there is no local model {name:?}: nothing is at {path:?}, and it is not the name \
                 of a Hugging Face repository. Use local/default, local/OWNER/REPOSITORY, \
                 local/OWNER/REPOSITORY/FILE.gguf, or the path of a folder or a .gguf file"
            );
            ModelError::new(ModelErrorKind::NotFound, message).unbilled()
        })
    }

    pub(crate) fn is_default(&self) -> bool {
        matches!(self, Self::Hub(repository) if repository.id == DEFAULT_MODEL)
    }
}

impl Repository {
    fn parse(name: &str) -> Option<Self> {
        let (location, revision) = name.split_once('@').map_or((name, None), |(l, r)| (l, Some(r)));
        if !is_plain_path(location) || !revision.is_none_or(is_plain_path) {
            return None;
        }
        let mut parts = location.splitn(3, '/');
        let (owner, repository, gguf) = (parts.next()?, parts.next()?, parts.next());
        // `models/tiny.gguf` is a mistyped path, not a repository.
        let is_valid = gguf.map_or(!is_gguf(repository), is_gguf);
        is_valid.then(|| Self {
            id: format!("{owner}/{repository}"),
            revision: revision.map(str::to_owned),
            gguf: gguf.map(str::to_owned),
        })
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Hub(Repository { id, revision, gguf }) => {
                f.write_str(id)?;
                gguf.iter().try_for_each(|file| write!(f, "/{file}"))?;
                revision.iter().try_for_each(|revision| write!(f, "@{revision}"))
            }
        }
    }
}

/// Whether `path` is relative, stays below its folder, and needs no escaping in a URL.
pub(crate) fn is_plain_path(path: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.+".contains(&byte);
    path.split('/')
        .all(|part| !part.is_empty() && !part.starts_with('.') && part.bytes().all(is_plain))
}

fn is_gguf(file: &str) -> bool {
    file.to_ascii_lowercase().ends_with(".gguf")
}

pub(crate) fn home(env: &Env) -> Option<&Path> {
    env.get("HOME").or_else(|| env.get("USERPROFILE")).map(Path::new)
}

/// No shell has expanded a `~` that follows `local/` or stands in a file.
pub(crate) fn expand_home(path: &str, env: &Env) -> PathBuf {
    match (path.strip_prefix("~/"), home(env)) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(name: &str, base_dir: &Path) -> Result<Source, ModelError> {
        Source::parse(name, base_dir, &Env::empty().with("HOME", base_dir.to_str().unwrap()))
    }

    #[test]
    fn repository_names_keep_their_file_and_revision() {
        let empty = tempfile::tempdir().unwrap();
        for name in ["a/b", "a/b@v1.0", "a/b@refs/pr/2", "a/b/c.gguf", "a/b/q4/c.GGUF@main"] {
            let source = parse(name, empty.path()).unwrap();
            assert!(matches!(&source, Source::Hub(repository) if repository.id == "a/b"));
            assert_eq!(source.to_string(), name);
        }
        assert_eq!(parse("Default", empty.path()), parse(DEFAULT_MODEL, empty.path()));
    }

    #[test]
    fn what_is_neither_a_path_nor_a_repository_is_refused() {
        let empty = tempfile::tempdir().unwrap();
        let names = ["", "tiny", "./a/b", "a/b.gguf", "a/b/c", "a/b@", "a/b@../c", "a/b?c", "a//b"];
        for name in names {
            let error = parse(name, empty.path()).unwrap_err();
            assert_eq!(error.kind(), ModelErrorKind::NotFound, "{name}");
        }
    }

    #[test]
    fn a_path_that_exists_wins_however_it_is_spelled() {
        let base = tempfile::tempdir().unwrap();
        let folder = base.path().canonicalize().unwrap().join("a/b");
        std::fs::create_dir_all(&folder).unwrap();
        for name in ["a/b", "./a/b/", "~/a/b", folder.to_str().unwrap()] {
            assert_eq!(parse(name, base.path()), Ok(Source::Path(folder.clone())));
        }
    }
}
