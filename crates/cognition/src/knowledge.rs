//! Files and folders that an agent can search, with file and line cited.
//!
//! ```
//! use folkmoot_cognition::knowledge::Knowledge;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let docs = folder.path();
//! std::fs::write(docs.join("policy.md"), "# Refunds\nWe refund within 30 days.\n")?;
//! let knowledge = Knowledge::new([docs])?.base_dir(docs);
//!
//! let found = knowledge.search("refund", 5).await?;
//! assert_eq!(found[0].citation(), "policy.md:1-2");
//! # Ok(()) }
//! ```
//!
//! # What is read
//! Every text file of up to 8 MiB, in UTF-8, in UTF-16 with a byte order mark, or else as Latin-1,
//! and the text of every PDF of up to 20 MiB. [`Knowledge::gaps`] names the other files. Inside a
//! folder these are left out on purpose: what `.gitignore` or `.ignore` files exclude (in a git
//! repository or not), hidden files and folders, and symbolic links. A file that is named itself is
//! read even if it is hidden or ignored.
//!
//! # How it is ranked
//! By BM25, over passages of up to 40 lines and 1,500 bytes. It matches words, not meaning: in any
//! letter case, with English endings removed, identifiers also by their parts (`parseConfig`,
//! `parse_config`), and Chinese, Japanese, Korean and Thai by characters and pairs of them. A
//! file's name counts as part of each passage. Equal scores are in the order of path and line.
//!
//! # Limits
//! The index is in memory. The first search builds it, and later ones reindex the files that have
//! changed. A search fails on more than 100,000 files or 64 MiB of text. The first 1,000
//! characters of a query count.

mod contents;
mod files;
mod index;
mod passages;
pub(crate) mod ranking;
pub(crate) mod text;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{self, Path, PathBuf};
use std::sync::{Arc, Mutex};

use folkmoot_core::{BackendError, Error, Tool, ToolError, tool};
use schemars::JsonSchema;
use serde::Deserialize;

use self::contents::Gap;
use self::index::Index;

const DEFAULT_RESULTS: usize = 5;
const MAX_RESULTS: usize = 20;

/// Some files and folders, and an index of them that its clones share.
#[derive(Clone)]
pub struct Knowledge {
    roots: Arc<[PathBuf]>,
    base_dir: PathBuf,
    index: Arc<Mutex<Index>>,
}

impl Knowledge {
    /// The knowledge in these files and folders. It looks at each path, and indexes nothing yet.
    ///
    /// # Errors
    /// When there is no path, when one is missing, and when one is a file that is too large or is
    /// neither text nor a PDF.
    pub fn new(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, Error> {
        let roots = paths.into_iter().map(|path| files::root(path.as_ref()));
        let roots: Arc<[PathBuf]> = roots.collect::<Result<_, _>>()?;
        if roots.is_empty() {
            return Err(Error::Invalid("`knowledge` is empty; name a file or a folder".to_owned()));
        }
        Ok(Self { roots, base_dir: PathBuf::new(), index: Arc::default() }.base_dir("."))
    }

    /// Sets the folder that citations are relative to, which is otherwise the current one. A file
    /// outside it is cited from the name of the file or folder that was given.
    #[must_use]
    pub fn base_dir(self, dir: impl AsRef<Path>) -> Self {
        let dir = Path::new(".").join(dir);
        let base_dir = dir.canonicalize().or_else(|_| path::absolute(&dir)).unwrap_or(dir);
        Self { base_dir, ..self }
    }

    /// The `limit` passages that fit `query` best, best first.
    ///
    /// It is safe to cancel: indexing goes on, and serves the next search.
    ///
    /// # Errors
    /// When a path has gone, or the files are past the [limits](self#limits).
    pub async fn search(
        &self,
        query: impl AsRef<str>,
        limit: usize,
    ) -> Result<Vec<Passage>, Error> {
        let (this, query) = (self.clone(), query.as_ref().to_owned());
        off_thread(move || {
            let mut index = this.index.lock().map_err(|_| failed("indexing failed earlier"))?;
            index.refresh(&this.roots)?;
            let found = index.search(&query, limit).map(|(path, contents, span)| Passage {
                page: span.page,
                header: contents.header.clone().filter(|_| span.first_line > 1),
                file: this.shown(path),
                first_line: span.first_line,
                last_line: span.last_line,
                text: span.text.clone(),
            });
            Ok(found.collect())
        })
        .await
    }

    /// What a search will miss or may misread, as one sentence for each cause, with the files.
    /// It reads them all, off this thread, and is safe to cancel.
    ///
    /// # Errors
    /// When a path has gone, or there are too many files.
    pub async fn gaps(&self) -> Result<Vec<String>, Error> {
        let this = self.clone();
        off_thread(move || {
            let files = files::list(&this.roots)?;
            Ok(this.report(files.keys().filter_map(|it| Some((&**it, contents::gap(it)?)))))
        })
        .await
    }

    fn report<'a>(&self, gaps: impl Iterator<Item = (&'a Path, Gap)>) -> Vec<String> {
        let mut files: BTreeMap<Gap, Vec<String>> = BTreeMap::new();
        gaps.for_each(|(path, gap)| files.entry(gap).or_default().push(self.shown(path)));
        files.iter().map(|(gap, names)| gap.sentence(names)).collect()
    }

    /// The tool `search_knowledge(query, limit?)`, which only reads. It gives 5 passages
    /// unless asked for another number, and 20 at most.
    pub fn tool(&self) -> impl Tool + use<> {
        let this = self.clone();
        let description = "Search the documents and source files that you were given. Use it \
            before answering anything that they may cover. It matches keywords, so try other \
            words if nothing fits. Each passage comes with its file and lines: cite those.";
        tool::from_fn("search_knowledge", description, move |search: Search| {
            let this = this.clone();
            async move { this.answer(search).await }
        })
        .read_only()
        .built_in()
    }

    async fn answer(&self, search: Search) -> Result<String, ToolError> {
        let limit = search.limit.unwrap_or(DEFAULT_RESULTS).clamp(1, MAX_RESULTS);
        let passages = self.search(search.query, limit).await?;
        if passages.is_empty() {
            let this = self.clone();
            let report = move || {
                Ok(this.index.lock().map(|index| this.report(index.gaps())).unwrap_or_default())
            };
            let gaps: String =
                off_thread(report).await?.iter().map(|gap| format!("\nNote that {gap}.")).collect();
            return Ok(format!("No passage matches. Try other keywords.{gaps}"));
        }
        Ok(passages.iter().map(Passage::to_string).collect::<Vec<_>>().join("\n\n"))
    }

    fn shown(&self, file: &Path) -> String {
        let relative = file.strip_prefix(&self.base_dir);
        let relative = relative.unwrap_or_else(|_| files::from_root(file, &self.roots));
        relative.to_string_lossy().replace(path::MAIN_SEPARATOR, "/")
    }
}

impl fmt::Debug for Knowledge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Knowledge").field(&self.roots).finish()
    }
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// Keywords that the passage would contain.
    query: String,
    /// How many passages to return: 5 unless given, 20 at most.
    limit: Option<usize>,
}

/// Some lines of a file. Its `Display` form is what a model reads: the citation, and then each
/// line after its number.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Passage {
    /// The file, relative to the [base folder](Knowledge::base_dir), with `/` between its parts.
    pub file: String,
    /// The first line, counted from 1.
    pub first_line: usize,
    /// The last line.
    pub last_line: usize,
    /// The lines, joined by `\n`; or a part of one very long line.
    pub text: String,
    /// The page of a PDF, counted from 1. Its lines are counted from the top of that page.
    pub page: Option<usize>,
    /// The first line of a CSV or TSV file, which names its columns, unless `text` has it.
    pub header: Option<String>,
}

impl Passage {
    /// `file:first-last`, `file:line`, or `file, page N`.
    pub fn citation(&self) -> String {
        let Self { file, first_line, last_line, .. } = self;
        if let Some(page) = self.page {
            format!("{file}, page {page}")
        } else if first_line == last_line {
            format!("{file}:{first_line}")
        } else {
            format!("{file}:{first_line}-{last_line}")
        }
    }
}

impl fmt::Display for Passage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}]", self.citation())?;
        self.header.iter().try_for_each(|header| write!(f, "\n1| {header}"))?;
        let mut lines = (self.first_line..).zip(self.text.lines());
        lines.try_for_each(|(number, line)| write!(f, "\n{number}| {line}"))
    }
}

/// Runs blocking work where it holds up no async task.
pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| failed(error.to_string()))?
}

pub(crate) fn failed(message: impl Into<String>) -> Error {
    BackendError::Failed(message.into()).into()
}
