//! Bringing the index in line with the traces and the accounts.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use folkmoot_trace::{TraceDir, TraceEntry, TraceError};

use super::accounts::{Account, AccountsFile};
use super::index::{Index, Result, Stamp};
use super::{RunRow, Summary};

/// How long completed runs are trusted not to have changed.
const CHECK_ALL_EVERY: Duration = Duration::from_secs(60);
/// A folder's time does not show a second change within one tick of the file system's clock.
const CLOCK_TICK: Duration = Duration::from_secs(2);
/// How many files are read before other processes get their turn at the index.
const BATCH: usize = 2_000;

#[derive(Debug, Default)]
pub(super) struct Refresher {
    checked_all_at: Option<Instant>,
    /// The time of the folder when its names were last listed.
    listed: Option<SystemTime>,
    /// So that a long run is not read from its start at every look.
    running: HashMap<String, Summary>,
}

impl Refresher {
    pub(super) fn refresh(
        &mut self,
        index: &mut Index,
        traces: &TraceDir,
        accounts: &AccountsFile,
    ) -> Result<()> {
        if accounts.bytes() != index.accounts_read()? {
            index.write(|| self.take_in_accounts(index, accounts))?;
        }
        let changed = self.changed_files(index, traces)?;
        let mut earlier = std::mem::take(&mut self.running);
        for batch in changed.chunks(BATCH) {
            index.write(|| {
                let mut ended = Vec::new();
                for (file, entry) in batch {
                    let Some(entry) = entry else {
                        index.forget_file(file)?;
                        continue;
                    };
                    match self.read(file, entry, earlier.remove(file)) {
                        Ok(Some((row, account))) => {
                            index.put_run(file, entry, &row)?;
                            take_in_run(index, &row, account, &mut ended)?;
                        }
                        other => index.put_problem(
                            file,
                            &Stamp::of(entry),
                            other.err().map(|it| it.to_string()),
                        )?,
                    }
                }
                ended.retain(|_| index.is_on_disk());
                Ok(accounts.append(&ended)?)
            })?;
        }
        Ok(())
    }

    fn take_in_accounts(&mut self, index: &Index, accounts: &AccountsFile) -> Result<()> {
        if accounts.bytes() < index.accounts_read()? {
            *self = Self::default();
            index.forget_all()?;
        }
        if accounts.bytes() == 0 {
            return Ok(());
        }
        index.set_accounts_read(
            accounts.read_from(index.accounts_read()?, |it| index.put_account(&it, true))?,
        )
    }

    /// The files to read again, and with no entry those that are gone.
    fn changed_files(
        &mut self,
        index: &Index,
        traces: &TraceDir,
    ) -> Result<Vec<(String, Option<TraceEntry>)>> {
        let checks_all = self.checked_all_at.is_none_or(|then| then.elapsed() > CHECK_ALL_EVERY);
        let folder_time = traces.path().metadata().and_then(|it| it.modified()).ok();
        let lists = checks_all || folder_time.is_none() || folder_time != self.listed;
        let mut known = index.known_files(lists)?;
        let names = if lists { traces.file_names()? } else { known.keys().cloned().collect() };
        self.listed = folder_time.filter(|time| time.elapsed().is_ok_and(|age| age > CLOCK_TICK));
        self.checked_all_at = checks_all.then(Instant::now).or(self.checked_all_at);

        let mut changed = Vec::new();
        for name in names {
            let before = known.remove(&name);
            if before.as_ref().is_some_and(|it| !it.may_change && !checks_all) {
                continue;
            }
            let entry = traces.entry_in(&name);
            // A process dies without a change to its file.
            let is_running = before.as_ref().is_some_and(|it| it.is_running);
            if is_running || before.map(|it| it.stamp) != entry.as_ref().map(Stamp::of) {
                changed.push((name, entry));
            }
        }
        changed.extend(known.into_keys().map(|gone| (gone, None)));
        Ok(changed)
    }

    fn read(
        &mut self,
        file: &str,
        entry: &TraceEntry,
        earlier: Option<Summary>,
    ) -> std::result::Result<Option<(RunRow, Account)>, TraceError> {
        let read_on = earlier.filter(Summary::is_current);
        let mut summary = read_on.map_or_else(|| Summary::open(entry.path()), Ok)?;
        // A later run may have taken a linked file over.
        let read = summary
            .catch_up()?
            .filter(|(row, _)| !entry.is_elsewhere() || row.id == entry.run_id());
        if read.as_ref().is_some_and(|(row, _)| row.is_running()) {
            self.running.insert(file.to_owned(), summary);
        }
        Ok(read)
    }
}

/// Adds to `ended` the accounts that their own runs did not close: killed ones, and old ones.
fn take_in_run(
    index: &Index,
    row: &RunRow,
    account: Account,
    ended: &mut Vec<Account>,
) -> Result<()> {
    let is_job = row.job.as_deref().is_some_and(|job| job != "exec");
    let accounts = match (row.is_running(), is_job) {
        (true, true) => return Ok(()),
        (true, false) => return index.put_account(&account, false),
        (false, true) => accounts_of_cases(&row.path),
        (false, false) => vec![account],
    };
    for account in accounts {
        if !index.is_in_file(&account)? {
            index.put_account(&account, true)?;
            ended.push(account);
        }
    }
    Ok(())
}

/// A job's own trace does not say which models were called, and those of its cases do.
fn accounts_of_cases(job: &Path) -> Vec<Account> {
    let files =
        TraceDir::cases_of(job).read_dir().into_iter().flatten().flatten().map(|it| it.path());
    let traces = files.filter(|path| path.extension().is_some_and(|it| it == "jsonl"));
    let read = traces.filter_map(|path| Summary::open(&path).ok()?.catch_up().ok()?);
    read.filter(|(row, _)| !row.is_running()).map(|(_, account)| account).collect()
}
