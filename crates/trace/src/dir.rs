//! The folder in which a user's traces are kept.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use folkmoot_core::journal::Recorder;
use folkmoot_core::{BackendError, Journal};

use crate::error::TraceError;
use crate::file::{
    FileJournal, Listing, create_private_dir, private_options, remove_files_beside, take_lock,
};
use crate::trace::Trace;

/// A folder of traces, one `<run id>.jsonl` for each run. As a runtime's [`Recorder`] it records
/// every pool.
#[derive(Debug, Clone)]
pub struct TraceDir {
    path: PathBuf,
}

/// A run in a [`TraceDir`], whose trace has not been read.
#[derive(Debug, Clone)]
pub struct TraceEntry {
    run_id: String,
    trace: PathBuf,
    modified: SystemTime,
    bytes: u64,
    is_elsewhere: bool,
}

impl TraceDir {
    /// The folder at `path`, which is made when the first run is recorded.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// Notes that the trace of `run_id` is at `trace`, outside the folder, so that its id and
    /// `last` find it.
    pub fn link(&self, run_id: &str, trace: &Path) -> Result<(), TraceError> {
        let link = self.file(run_id, "link")?;
        let write = || {
            create_private_dir(&self.path)?;
            let target = std::path::absolute(trace)?;
            let mut file = private_options().create(true).truncate(true).open(&link)?;
            file.write_all(target.to_string_lossy().as_bytes())
        };
        write().map_err(TraceError::io("write", &link))
    }

    /// The runs, latest first. A file that cannot be read is an error in its place.
    pub fn list(&self) -> Result<Vec<Result<Listing, TraceError>>, TraceError> {
        let entries = self.entries()?;
        Ok(entries.iter().filter_map(|entry| entry.listing().transpose()).collect())
    }

    /// The trace that `run` names: a run's id, a unique prefix of one, `last`, or a file's path.
    /// The last run is the one that was written to last. A case of a job is `JOB-NUMBER`.
    pub fn find(&self, run: &str) -> Result<Trace, TraceError> {
        let is_id = !run.is_empty() && run.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_last = run.eq_ignore_ascii_case("last");
        if !is_last && (!is_id || Path::new(run).is_file()) && Path::new(run).exists() {
            return Trace::open(run);
        }
        if let Some((job, case)) = run
            .rsplit_once('-')
            .filter(|(_, case)| case.trim_end_matches('j').parse::<u64>().is_ok())
            && let Ok(job) = self.find(job)
        {
            let path = Self::cases_of(job.path()).join(format!("{case}.jsonl"));
            let missing = || {
                TraceError::NotFound(format!(
                    "the job has no run `{run}`; its report names those that it has"
                ))
            };
            return if path.exists() { Trace::open(path) } else { Err(missing()) };
        }
        let prefix = run.to_ascii_lowercase();
        let entries = match self.entry(&prefix) {
            Some(whole_id) if !is_last => vec![whole_id],
            _ => self.entries_where(|name| is_last || (is_id && name.starts_with(&prefix)))?,
        };
        let mut matches = entries
            .iter()
            .filter(|entry| is_last || (is_id && entry.run_id.starts_with(&prefix)))
            .filter(|entry| !matches!(entry.listing(), Ok(None)));
        let problem = match (matches.next(), if is_last { None } else { matches.next() }) {
            (Some(entry), None) => return Trace::open(&entry.trace),
            (Some(one), Some(other)) => format!(
                "`{run}` is the start of several runs ({}, {}); give more of the id",
                one.run_id, other.run_id
            ),
            (None, _) if is_last => format!("no run is recorded in {} yet", self.path.display()),
            (None, _) => format!(
                "no run or trace file is called `{run}`; `folkmoot trace list` shows the runs in {}",
                self.path.display()
            ),
        };
        Err(TraceError::NotFound(problem))
    }

    /// The folder with the runs of the job whose trace is at `job`.
    #[doc(hidden)]
    pub fn cases_of(job: &Path) -> PathBuf {
        job.with_extension("cases")
    }

    fn file(&self, run_id: &str, extension: &str) -> Result<PathBuf, TraceError> {
        if run_id.is_empty() || !run_id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Err(TraceError::NotFound(format!("`{run_id}` is not a run's id")));
        }
        Ok(self.path.join(format!("{run_id}.{extension}")))
    }

    /// The runs, the one written to last first, without reading their traces.
    pub fn entries(&self) -> Result<Vec<TraceEntry>, TraceError> {
        self.entries_where(|_| true)
    }

    /// The run with exactly this id.
    #[doc(hidden)]
    pub fn entry(&self, run_id: &str) -> Option<TraceEntry> {
        ["jsonl", "link"].iter().find_map(|it| TraceEntry::at(self.file(run_id, it).ok()?))
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The names of the files that stand for runs, which is quicker to learn than their entries.
    #[doc(hidden)]
    pub fn file_names(&self) -> Result<Vec<String>, TraceError> {
        let files = match fs::read_dir(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            other => other.map_err(TraceError::io("list the traces in", &self.path))?,
        };
        let names = files.filter_map(|file| file.ok()?.file_name().into_string().ok());
        Ok(names.filter(|name| name.ends_with(".jsonl") || name.ends_with(".link")).collect())
    }

    /// The run of one of the [`file_names`](Self::file_names).
    #[doc(hidden)]
    pub fn entry_in(&self, file_name: &str) -> Option<TraceEntry> {
        TraceEntry::at(self.path.join(file_name))
    }

    /// Removes the run of `entry`, with its images and PDFs and the runs of its cases. A trace that is
    /// outside the folder is left where it is, and only forgotten.
    ///
    /// # Errors
    /// [`TraceError::InUse`] while the run is going.
    pub fn remove(&self, entry: &TraceEntry) -> Result<(), TraceError> {
        let failed = TraceError::io("remove", &entry.trace);
        // Held to the end, so that no resume starts on a trace that is about to go.
        let file = fs::File::open(&entry.trace).map_err(&failed)?;
        take_lock(&file, &entry.trace)?;
        if entry.is_elsewhere {
            return fs::remove_file(self.file(&entry.run_id, "link")?).map_err(&failed);
        }
        let cases = Self::cases_of(&entry.trace);
        if cases.is_dir() {
            fs::remove_dir_all(&cases).map_err(TraceError::io("remove", &cases))?;
        }
        remove_files_beside(&entry.trace);
        fs::remove_file(&entry.trace).map_err(&failed)
    }

    fn entries_where(&self, wanted: impl Fn(&str) -> bool) -> Result<Vec<TraceEntry>, TraceError> {
        let names = self.file_names()?.into_iter().filter(|name| wanted(name));
        let mut entries: Vec<TraceEntry> = names.filter_map(|name| self.entry_in(&name)).collect();
        entries.sort_by(|one, other| {
            (other.modified, &other.run_id).cmp(&(one.modified, &one.run_id))
        });
        Ok(entries)
    }
}

impl TraceEntry {
    fn at(path: PathBuf) -> Option<Self> {
        let run_id = path.file_stem()?.to_str()?.to_owned();
        let (trace, is_elsewhere) = match path.extension()?.to_str()? {
            "jsonl" => (path, false),
            "link" => (fs::read_to_string(&path).ok()?.into(), true),
            _ => return None,
        };
        let file = fs::metadata(&trace).ok().filter(fs::Metadata::is_file)?;
        Some(Self {
            run_id,
            trace,
            modified: file.modified().ok()?,
            bytes: file.len(),
            is_elsewhere,
        })
    }

    /// The size of its trace.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Whether its trace is outside the folder.
    pub fn is_elsewhere(&self) -> bool {
        self.is_elsewhere
    }

    /// The run's id.
    pub fn run_id(&self) -> &str {
        &self.run_id
    }

    /// Its trace.
    pub fn path(&self) -> &Path {
        &self.trace
    }

    /// When that was last written to.
    pub fn modified(&self) -> SystemTime {
        self.modified
    }

    /// Reads the two ends of the trace. `None` if the file holds no run, or a later run has taken the linked file over.
    pub fn listing(&self) -> Result<Option<Listing>, TraceError> {
        let is_same_run = |listing: &Listing| !self.is_elsewhere || listing.run_id == self.run_id;
        Ok(Listing::of(&self.trace)?.filter(is_same_run))
    }
}

impl Recorder for TraceDir {
    fn start(&self, run_id: &str) -> Result<Arc<dyn Journal>, BackendError> {
        Ok(Arc::new(FileJournal::create(self.file(run_id, "jsonl")?)?))
    }
}
