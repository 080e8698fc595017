//! Removing runs, and what they have left behind.

use std::path::{Path, PathBuf};
use std::time::Duration;

use folkmoot_core::clock::unix_ms;
use folkmoot_trace::{Trace, TraceError, private_options};

use super::{History, RunFilter, RunRow};
use crate::app::blocking::off_thread;
use crate::app::launch::RUN_PREFIX;
use crate::app::{AppError, Config};

/// From this many runs on, looking for old ones after every run would be felt.
const MANY_RUNS: u64 = 1_000;
const TIDY_MANY_EVERY: Duration = Duration::from_hours(1);

/// What was removed, or would be.
#[derive(Debug, Default)]
pub struct Removal {
    /// The ids of the runs.
    pub removed: Vec<String>,
    /// The ids of those that were left, each with the reason.
    pub kept: Vec<(String, String)>,
}

#[doc(hidden)]
impl Config {
    /// Removes one run's trace and what it has in the hub, and gives its id. Its spend stays counted.
    ///
    /// # Errors
    /// When it is going, or a thread or a task waits with it.
    pub async fn remove_run(&self, trace: &Trace) -> Result<String, AppError> {
        let row = off_thread(trace, |trace| History::row_at(trace.path())).await?;
        let is_here = |row: &RunRow| {
            self.traces().entry(&row.id).is_some_and(|it| same_file(it.path(), &row.path))
        };
        let row = row.filter(is_here).ok_or_else(|| {
            AppError::BadInput(format!(
                "{} is not among the runs that `folkmoot trace list` shows; a case goes with its job, and another file is yours to remove",
                trace.path().display()
            ))
        })?;
        let id = row.id.clone();
        let is_needed = row.is_waiting() && (row.thread.is_some() || row.task.is_some());
        let mut removal = match is_needed {
            true => Removal {
                kept: vec![(id, "its thread or task waits with it".to_owned())],
                ..Removal::default()
            },
            false => self.remove_runs(vec![row]).await?,
        };
        match removal.kept.pop() {
            Some((id, why)) => Err(AppError::BadInput(format!(
                "the run {id} is not removed, since {why}; `folkmoot cancel {id}` ends it"
            ))),
            None => Ok(removal.removed.concat()),
        }
    }

    /// Removes the runs that have not been written to for this long, but none that is going or waits.
    pub async fn prune_runs(
        &self,
        older_than: Duration,
        is_dry_run: bool,
    ) -> Result<Removal, AppError> {
        let age = u64::try_from(older_than.as_millis()).unwrap_or(u64::MAX);
        let filter =
            RunFilter { idle_since: Some(unix_ms().saturating_sub(age)), ..RunFilter::default() };
        let old = off_thread(&self.history(), move |history| history.runs(&filter)).await?.rows;
        let (kept, due): (Vec<_>, Vec<_>) =
            old.into_iter().partition(|it| it.is_running() || it.is_waiting());
        let mut removal = match is_dry_run || due.is_empty() {
            true => Removal {
                removed: due.into_iter().map(|row| row.id).collect(),
                ..Removal::default()
            },
            false => self.remove_runs(due).await?,
        };
        removal.kept.extend(kept.into_iter().map(|row| (row.id, format!("it is {}", row.state))));
        Ok(removal)
    }

    /// Applies `keep_days`, if it is set.
    pub(in crate::app) async fn tidy(&self) {
        let Some(keep) = self.keep_traces_for() else { return };
        let stamp = self.home().join("index/tidied");
        let age = || stamp.metadata().ok()?.modified().ok()?.elapsed().ok();
        if age().is_some_and(|age| age < TIDY_MANY_EVERY) {
            return;
        }
        let tidy = async {
            self.prune_runs(keep, false).await?;
            let count = RunFilter { limit: Some(0), ..RunFilter::default() };
            off_thread(&self.history(), move |history| history.runs(&count)).await
        };
        match tidy.await {
            Ok(left) if left.total < MANY_RUNS => {}
            Ok(_) => drop(private_options().create(true).truncate(true).open(&stamp)),
            Err(error) => tracing::warn!(%error, "old runs were not removed"),
        }
    }

    async fn remove_runs(&self, rows: Vec<RunRow>) -> Result<Removal, AppError> {
        let unfinished: Vec<String> =
            rows.iter().filter(|row| row.state != "completed").map(|row| row.id.clone()).collect();
        let removal = off_thread(&self.history(), move |history| history.remove(rows)).await?;
        let is_gone = |id: &&String| removal.kept.iter().all(|(kept, _)| kept != *id);
        for id in unfinished.iter().filter(is_gone) {
            let Some(hub) = self.existing_hub().await? else { break };
            let name = format!("{RUN_PREFIX}{id}");
            hub.remove_scope(&name).await?;
            if hub.budget(&name).await.is_ok() {
                hub.remove_budget(&name).await?;
            }
        }
        Ok(removal)
    }

    /// Removes the worktrees of factory runs that are neither going nor waiting, and workers' copies of
    /// the files of tasks that have ended. Branches stay.
    pub async fn clean(&self, is_dry_run: bool) -> Result<Removal, AppError> {
        let (hub, mut removal) = (self.existing_hub().await?, Removal::default());
        let tasks = match &hub {
            Some(hub) => hub.tasks().await?,
            None => Vec::new(),
        };
        let open_tasks: Vec<&str> =
            tasks.iter().filter(|it| !it.status().is_ended()).map(|it| it.id()).collect();
        for (kind, id, dir) in
            ["factory", "work"].into_iter().flat_map(|kind| folders(self.home(), kind))
        {
            let read = |(config, id): &(Self, String)| {
                config.traces().entry(id).map_or(Ok(None), |entry| History::row_at(entry.path()))
            };
            let row = off_thread(&(self.clone(), id.clone()), read).await?;
            let task = row.as_ref().and_then(|row| row.task.as_deref());
            if let Some(row) = row.as_ref().filter(|row| row.is_running() || row.is_waiting()) {
                removal.kept.push((id, format!("it is {}", row.state)));
            } else if kind == "work"
                && open_tasks.iter().any(|open| task.is_none_or(|task| task == *open))
            {
                removal.kept.push((id, "a task that is open may need it".to_owned()));
            } else {
                if !is_dry_run {
                    folkmoot_factory::remove_leftovers(&dir, hub.as_ref()).await?;
                }
                removal.removed.push(id);
            }
        }
        Ok(removal)
    }
}

impl History {
    fn remove(&self, rows: Vec<RunRow>) -> Result<Removal, AppError> {
        // This closes the accounts that are not closed yet.
        self.read(|_| Ok(()))?;
        self.accounts().sync()?;
        let mut removal = Removal::default();
        for RunRow { id, .. } in rows {
            match self.traces.entry(&id).map(|entry| self.traces.remove(&entry)) {
                Some(Err(TraceError::InUse(_))) => {
                    removal.kept.push((id, "it is running".to_owned()))
                }
                Some(done) => done.map(|()| removal.removed.push(id))?,
                None => {}
            }
        }
        self.read(super::Index::scrub).map(|()| removal)
    }
}

fn folders(
    home: &Path,
    kind: &'static str,
) -> impl Iterator<Item = (&'static str, String, PathBuf)> + use<> {
    let entries = home.join(kind).read_dir().into_iter().flatten().flatten();
    let folders = entries.filter(|it| it.file_type().is_ok_and(|it| it.is_dir()));
    folders.filter_map(move |it| Some((kind, it.file_name().into_string().ok()?, it.path())))
}

fn same_file(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}
