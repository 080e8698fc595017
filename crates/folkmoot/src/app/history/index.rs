//! The database that makes lists and sums quick.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use folkmoot_trace::{TraceEntry, TraceError, create_private_dir, private_options};
use rusqlite::types::Value;
use rusqlite::{Connection, ErrorCode, OptionalExtension, params, params_from_iter};

use super::accounts::Account;
use super::{RunFilter, RunPage, RunRow, TimeRange};
use crate::app::AppError;

/// Another layout takes another name, so that releases which share a home leave each other alone.
const FILE: &str = "index/runs-1.sqlite";
const BUSY_TIMEOUT: Duration = Duration::from_secs(120);

const LAYOUT: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS files (
        file TEXT PRIMARY KEY, written INTEGER, bytes INTEGER, may_change INTEGER, problem TEXT, id TEXT,
        state TEXT, is_asking INTEGER, started INTEGER, idle_since INTEGER, team TEXT, kind TEXT, job TEXT,
        owner TEXT, thread TEXT, part_of TEXT, labels TEXT, words TEXT, path TEXT, row TEXT);
    CREATE INDEX IF NOT EXISTS files_by_stamp ON files (may_change, file, written, bytes, state);
    CREATE INDEX IF NOT EXISTS files_by_id ON files (id);
    CREATE INDEX IF NOT EXISTS files_by_start ON files (started);
    CREATE INDEX IF NOT EXISTS files_by_write ON files (written);
    CREATE INDEX IF NOT EXISTS files_with_problems ON files (problem) WHERE problem IS NOT NULL;
    CREATE TABLE IF NOT EXISTS accounts (
        id TEXT PRIMARY KEY, seq INTEGER, is_in_file INTEGER, last INTEGER, part_of TEXT, line TEXT);
    CREATE TABLE IF NOT EXISTS accounts_read (only INTEGER PRIMARY KEY, bytes INTEGER);";

pub(super) type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Database(#[from] rusqlite::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Other(#[from] AppError),
}

impl From<TraceError> for Failure {
    fn from(error: TraceError) -> Self {
        Self::Other(error.into())
    }
}

impl Failure {
    pub(super) fn is_damage(&self) -> bool {
        match self {
            Self::Database(error) => {
                matches!(
                    error.sqlite_error_code(),
                    Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
                )
            }
            other => matches!(other, Self::Json(_)),
        }
    }

    pub(super) fn explained(self, home: &Path) -> AppError {
        let Self::Other(error) = self else {
            let path = home.join(FILE);
            return AppError::System(format!(
                "cannot use {}: {self}; check the free space, or remove its folder, which is made anew",
                path.display()
            ));
        };
        error
    }
}

/// What a file was like when it was last read.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    written_nanos: i64,
    bytes: i64,
}

impl Stamp {
    pub(super) fn of(entry: &TraceEntry) -> Self {
        let written = entry.modified().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self {
            written_nanos: written.as_nanos().try_into().unwrap_or(i64::MAX),
            bytes: signed(entry.bytes()),
        }
    }
}

#[derive(Debug)]
pub(super) struct KnownFile {
    pub(super) stamp: Stamp,
    /// Only a program's own code adds to a run that has completed.
    pub(super) may_change: bool,
    pub(super) is_running: bool,
}

#[derive(Debug)]
pub(super) struct Index {
    database: Connection,
    /// `None` if it is in memory.
    path: Option<PathBuf>,
}

impl Index {
    /// A home that is missing or cannot be written to gets an index in memory.
    pub(super) fn open(home: &Path) -> Result<Self> {
        let path = home.join(FILE);
        let make = || {
            path.parent().map_or(Ok(()), create_private_dir)?;
            // Closing a second descriptor would drop the locks of this process's other connections.
            private_options().create_new(true).open(&path).map(drop)
        };
        let is_there = home.exists() && (make().is_ok() || path.exists());
        let database = is_there.then(|| Connection::open(&path)).transpose()?;
        let database = database.filter(|it| it.is_readonly("main").is_ok_and(|is| !is));
        let path = database.as_ref().map(|_| path);
        let database = database.map_or_else(Connection::open_in_memory, Ok)?;
        database.busy_timeout(BUSY_TIMEOUT)?;
        // The change to a write-ahead log does not wait for another process that is making it too.
        let lock = path
            .as_ref()
            .and_then(|it| private_options().create(true).open(it.with_extension("lock")).ok());
        lock.iter().for_each(|file| drop(file.lock()));
        let laid_out = database.execute_batch(LAYOUT);
        lock.iter().for_each(|file| drop(file.unlock()));
        Ok(laid_out.map(|()| Self { database, path })?)
    }

    pub(super) fn exists(&self) -> bool {
        self.path.as_ref().is_some_and(|path| path.exists())
    }

    pub(super) fn is_on_disk(&self) -> bool {
        self.path.is_some()
    }

    pub(super) fn remove(home: &Path) {
        for suffix in ["", "-wal", "-shm"] {
            let _ = std::fs::remove_file(home.join(format!("{FILE}{suffix}")));
        }
    }

    /// Does `work` as one change, while no other process writes.
    pub(super) fn write(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let change = rusqlite::Transaction::new_unchecked(
            &self.database,
            rusqlite::TransactionBehavior::Immediate,
        )?;
        work()?;
        Ok(change.commit()?)
    }

    /// Has what was removed leave the write-ahead log too.
    pub(super) fn scrub(&self) -> Result<()> {
        Ok(self.database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }

    pub(super) fn known_files(&self, are_all_wanted: bool) -> Result<HashMap<String, KnownFile>> {
        let sql = "SELECT file, written, bytes, may_change, state IS 'running' FROM files WHERE may_change >= ?";
        let mut query = self.database.prepare_cached(sql)?;
        let files = query.query_map([!are_all_wanted], |row| {
            let stamp = Stamp { written_nanos: row.get(1)?, bytes: row.get(2)? };
            Ok((row.get(0)?, KnownFile { stamp, may_change: row.get(3)?, is_running: row.get(4)? }))
        })?;
        Ok(files.collect::<rusqlite::Result<_>>()?)
    }

    pub(super) fn forget_file(&self, file: &str) -> Result<()> {
        self.database.prepare_cached("DELETE FROM files WHERE file = ?")?.execute([file])?;
        Ok(())
    }

    /// Notes a file that holds no run, or one that cannot be read.
    pub(super) fn put_problem(
        &self,
        file: &str,
        stamp: &Stamp,
        problem: Option<String>,
    ) -> Result<()> {
        let sql =
            "REPLACE INTO files (file, written, bytes, may_change, problem) VALUES (?, ?, ?, 1, ?)";
        self.database.prepare_cached(sql)?.execute(params![
            file,
            stamp.written_nanos,
            stamp.bytes,
            problem
        ])?;
        Ok(())
    }

    pub(super) fn put_run(&self, file: &str, entry: &TraceEntry, run: &RunRow) -> Result<()> {
        let stamp = Stamp::of(entry);
        let labels: String = run.labels.iter().map(|(key, value)| label_line(key, value)).collect();
        let words = [&run.name, &run.request]
            .into_iter()
            .flatten()
            .fold(labels.clone(), |all, it| all + "\n" + it);
        let sql = "REPLACE INTO files VALUES (?, ?, ?, ?, NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        self.database.prepare_cached(sql)?.execute(params![
            file,
            stamp.written_nanos,
            stamp.bytes,
            run.state != "completed" || entry.is_elsewhere(),
            run.id,
            run.state,
            run.is_running() && !run.questions.is_empty(),
            signed(run.started_unix_ms),
            // A copy of a home has new files, and old runs in them.
            signed(run.updated_unix_ms).min(stamp.written_nanos / 1_000_000),
            run.team,
            run.kind,
            run.job,
            run.owner,
            run.thread,
            run.part_of,
            labels,
            words.to_lowercase(),
            run.path.to_string_lossy(),
            serde_json::to_string(run)?,
        ])?;
        Ok(())
    }

    pub(super) fn runs(&self, filter: &RunFilter) -> Result<RunPage> {
        let (conditions, values) = conditions(filter);
        let order = if filter.is_by_last_write {
            "written DESC, id DESC"
        } else {
            "started DESC, written DESC"
        };
        let (limit, offset) = (filter.limit.map_or(-1, signed), signed(filter.offset));
        let sql = format!(
            "SELECT path, row FROM files WHERE {conditions} ORDER BY {order} LIMIT {limit} OFFSET {offset}"
        );
        let (mut query, mut page) = (self.database.prepare(&sql)?, RunPage::default());
        for found in
            query.query_map(params_from_iter(&values), |it| Ok((it.get(0)?, it.get(1)?)))?
        {
            let (path, row): (String, String) = found?;
            page.rows.push(RunRow { path: path.into(), ..serde_json::from_str(&row)? });
        }
        page.total = page.rows.len() as u64;
        if offset > 0 || Some(page.total) == filter.limit {
            let sql = format!("SELECT count(*) FROM files WHERE {conditions}");
            let total: i64 =
                self.database.query_row(&sql, params_from_iter(&values), |it| it.get(0))?;
            page.total = total.unsigned_abs();
        }
        let mut problems =
            self.database.prepare_cached("SELECT problem FROM files WHERE problem IS NOT NULL")?;
        page.unreadable =
            problems.query_map([], |it| it.get(0))?.collect::<rusqlite::Result<_>>()?;
        Ok(page)
    }

    /// How much of the accounts' file it has taken in.
    pub(super) fn accounts_read(&self) -> Result<u64> {
        let bytes = self
            .database
            .query_row("SELECT bytes FROM accounts_read", [], |it| it.get(0))
            .optional()?;
        Ok(bytes.map_or(0, i64::unsigned_abs))
    }

    pub(super) fn set_accounts_read(&self, bytes: u64) -> Result<()> {
        self.database.execute("REPLACE INTO accounts_read VALUES (1, ?)", [signed(bytes)])?;
        Ok(())
    }

    /// Forgets the accounts, and so also the files, from which some of them are made again.
    pub(super) fn forget_all(&self) -> Result<()> {
        Ok(self
            .database
            .execute_batch("DELETE FROM accounts; DELETE FROM accounts_read; DELETE FROM files;")?)
    }

    /// Whether the accounts' file has this very account, or a later one of its run.
    pub(super) fn is_in_file(&self, account: &Account) -> Result<bool> {
        let sql = "SELECT 1 FROM accounts WHERE id = ? AND is_in_file AND (seq > ? OR line = ?)";
        let values = params![account.run_id, signed(account.seq), serde_json::to_string(account)?];
        Ok(self.database.prepare_cached(sql)?.exists(values)?)
    }

    pub(super) fn put_account(&self, account: &Account, is_in_file: bool) -> Result<()> {
        let sql = "INSERT INTO accounts VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE
            SET seq = ?2, is_in_file = ?3, last = ?4, part_of = ?5, line = ?6 WHERE (?2, ?3) >= (seq, is_in_file)";
        let (last, line) = (signed(account.last_unix_ms()), serde_json::to_string(account)?);
        let values =
            params![account.run_id, signed(account.seq), is_in_file, last, account.part_of, line];
        self.database.prepare_cached(sql)?.execute(values)?;
        Ok(())
    }

    /// Leaves out a worker's run if its caller's account, which has the same charges, is here too.
    pub(super) fn for_each_account(
        &self,
        range: TimeRange,
        mut take: impl FnMut(Account),
    ) -> Result<()> {
        let sql = "SELECT line FROM accounts WHERE last >= ? AND (part_of IS NULL OR part_of NOT IN (SELECT id FROM accounts))";
        let mut query = self.database.prepare_cached(sql)?;
        for line in query.query_map([signed(super::accounts::quarter_of(range.since))], |it| {
            it.get::<_, String>(0)
        })? {
            take(serde_json::from_str(&line?)?);
        }
        Ok(())
    }
}

/// The SQL that `filter` stands for, and the values of its parameters.
fn conditions(filter: &RunFilter) -> (String, Vec<Value>) {
    let mut sql = vec!["started >= ? AND started < ?".to_owned()];
    let mut values =
        vec![Value::from(signed(filter.started.since)), signed(filter.started.until).into()];
    let mut add = |condition: &str, value: Value| {
        values.extend(std::iter::repeat_n(value, condition.matches('?').count()));
        sql.push(condition.to_owned());
    };
    let texts = [
        ("team = ? COLLATE NOCASE", filter.team.clone()),
        ("kind = ?", filter.kind.clone()),
        ("job = ?", filter.job.clone()),
        ("owner = ?", filter.owner.clone()),
        ("thread = ?", filter.thread.clone()),
        ("instr(thread, ?) = 1", filter.thread_prefix.clone()),
        (
            "(instr(id, ?) = 1 OR instr(words, ?))",
            filter.search.as_ref().map(|it| it.trim().to_lowercase()),
        ),
        (
            "(instr(?, ',' || state || ',') OR (is_asking AND instr(?, ',waiting,')))",
            (!filter.states.is_empty()).then(|| format!(",{},", filter.states.join(","))),
        ),
    ];
    let labels =
        filter.labels.iter().map(|(key, value)| ("instr(labels, ?)", Some(label_line(key, value))));
    for (condition, text) in texts.into_iter().chain(labels) {
        text.into_iter().for_each(|text| add(condition, text.into()));
    }
    filter.idle_since.into_iter().for_each(|time| add("idle_since <= ?", signed(time).into()));
    filter.written_since.into_iter().for_each(|time| add("idle_since >= ?", signed(time).into()));
    if filter.is_distinct {
        add(
            "(part_of IS NULL OR NOT EXISTS (SELECT 1 FROM files AS whole WHERE whole.id = files.part_of))",
            Value::Null,
        );
    }
    (sql.join(" AND "), values)
}

/// A label has no line break, and its key no `=`.
fn label_line(key: &str, value: &str) -> String {
    format!("\n{key}={value}\n")
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
