//! The file tools, which are confined to a root.

mod edit;
mod list;
mod page;
mod read;
mod root;
mod search;
mod text;
mod walk;
mod write;

use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use folkmoot_core::tool::parse_arguments;
use folkmoot_core::{Error, Secret, Tool, ToolContext, ToolError, ToolSpec, async_trait};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;

use self::edit::EditFile;
use self::list::ListFiles;
use self::read::ReadFile;
use self::root::Root;
use self::search::SearchFiles;
use self::write::WriteFile;
use crate::builtin::spec_of;

/// Changes take turns in the order of their calls, so that none undoes another. Roots can overlap,
/// so there is one queue for all of them.
static CHANGES: Mutex<()> = Mutex::const_new(());

/// The tools that read, list, search, write and edit the files under one folder.
///
/// No path leads out of that folder, whether by `..`, an absolute path or a symbolic link. The
/// rule is applied as each file is opened, so swapping a folder for a link meanwhile gains nothing.
///
/// ```
/// use folkmoot_tools::FileTools;
///
/// let files = FileTools::new(".");
/// files.check()?;
/// let for_a_reviewer = [files.read_file(), files.list_files(), files.search_files()];
/// # Ok::<(), folkmoot_core::Error>(())
/// ```
#[derive(Debug, Clone)]
pub struct FileTools {
    root: Arc<Path>,
    protects_git: bool,
}

impl FileTools {
    /// The names of the tools.
    pub const NAMES: &[&str] =
        &[ReadFile::NAME, ListFiles::NAME, SearchFiles::NAME, WriteFile::NAME, EditFile::NAME];

    /// Tools for the files under `root`. It does not touch the disk.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        let root = root.into();
        let root = if root.as_os_str().is_empty() { Path::new(".").into() } else { root.into() };
        Self { root, protects_git: false }
    }

    /// Sets whether they refuse to change what is in a `.git` folder. Turn it on beside a
    /// [`Sandbox`](crate::Sandbox), since git would run a hook that they wrote outside it.
    #[must_use]
    pub fn protect_git(self, protects_git: bool) -> Self {
        Self { protects_git, ..self }
    }

    /// Checks that the root is a folder that can be opened.
    ///
    /// # Errors
    /// When it is not.
    pub fn check(&self) -> Result<(), Error> {
        Root::open(&self.root).map(drop).map_err(Error::Invalid)
    }

    /// The tool of this name, if it is one of [`NAMES`](Self::NAMES).
    pub fn tool(&self, name: &str) -> Option<Arc<dyn Tool>> {
        Some(match name {
            ReadFile::NAME => self.read_file(),
            ListFiles::NAME => self.list_files(),
            SearchFiles::NAME => self.search_files(),
            WriteFile::NAME => self.write_file(),
            EditFile::NAME => self.edit_file(),
            _ => return None,
        })
    }

    /// `read_file(path, start_line?, end_line?)`: a text file with line numbers, an image or a PDF.
    pub fn read_file(&self) -> Arc<dyn Tool> {
        self.make::<ReadFile>()
    }

    /// `list_files(path?, glob?, depth?, skip?)`: the files that git would not ignore.
    pub fn list_files(&self) -> Arc<dyn Tool> {
        self.make::<ListFiles>()
    }

    /// `search_files(pattern, path?, glob?, skip?)`: the lines that match a regular expression.
    pub fn search_files(&self) -> Arc<dyn Tool> {
        self.make::<SearchFiles>()
    }

    /// `write_file(path, content)`: creates or replaces a file in one step.
    pub fn write_file(&self) -> Arc<dyn Tool> {
        self.make::<WriteFile>()
    }

    /// `edit_file(path, old, new)`: replaces the one place where `old` stands.
    pub fn edit_file(&self) -> Arc<dyn Tool> {
        self.make::<EditFile>()
    }

    fn make<O: Operation>(&self) -> Arc<dyn Tool> {
        Arc::new(FileTool::<O> { tools: self.clone(), operation: PhantomData })
    }
}

/// A tool's arguments, and the blocking work that they ask for.
trait Operation: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    const CHANGES_FILES: bool;

    fn run(self, call: &Call) -> Result<String, ToolError>;
}

/// What an operation works with.
struct Call {
    root: Root,
    context: ToolContext,
    dropped: Arc<AtomicBool>,
}

impl Call {
    fn secrets(&self) -> &[Secret] {
        self.context.secrets()
    }

    /// Fails once nobody waits for the result, since a blocking thread cannot be stopped otherwise.
    fn go_on(&self) -> Result<(), ToolError> {
        if self.dropped.load(Ordering::Relaxed) {
            return Err(ToolError::new("The call was cancelled."));
        }
        Ok(())
    }
}

struct SetOnDrop(Arc<AtomicBool>);

impl Drop for SetOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

struct FileTool<O> {
    tools: FileTools,
    operation: PhantomData<fn(O)>,
}

#[async_trait]
impl<O: Operation> Tool for FileTool<O> {
    fn spec(&self) -> ToolSpec {
        spec_of::<O>(O::NAME, O::DESCRIPTION)
            .safe_to_repeat(!O::CHANGES_FILES)
            .read_only(!O::CHANGES_FILES)
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        let operation: O = parse_arguments(arguments)?;
        let turn = if O::CHANGES_FILES { Some(CHANGES.lock().await) } else { None };
        let guard = SetOnDrop(Arc::default());
        let (tools, context, dropped) = (self.tools.clone(), context.clone(), guard.0.clone());
        tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let mut root = Root::open(&tools.root).map_err(ToolError::new)?;
            root.protects_git = tools.protects_git;
            operation.run(&Call { root, context, dropped })
        })
        .await?
    }
}
