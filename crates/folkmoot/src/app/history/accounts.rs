//! What each run was charged, in a file that is only ever added to.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use folkmoot_core::Spend;
use folkmoot_trace::{create_private_dir, private_options};
use serde::{Deserialize, Serialize};

use super::TimeRange;
use crate::app::AppError;

const VERSION: u32 = 1;

/// Charges are kept by the quarter of an hour, which is fine enough for the days of every time zone.
pub(super) fn quarter_of(unix_ms: u64) -> u64 {
    unix_ms - unix_ms % 900_000
}

/// One line of the file. It holds nothing that was asked or answered.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Account {
    version: u32,
    pub(super) run_id: String,
    /// The last record that it covers. Of a run's lines, the one with the highest counts.
    pub(super) seq: u64,
    pub(super) started_unix_ms: u64,
    pub(super) team: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) labels: BTreeMap<String, String>,
    /// The run whose account has these charges too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) part_of: Option<String>,
    pub(super) charges: Vec<Charge>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Charge {
    pub(super) unix_ms: u64,
    pub(super) model: Option<String>,
    pub(super) spend: Spend,
}

impl Account {
    pub(super) fn of(row: &super::RunRow, seq: u64, charges: Vec<Charge>) -> Self {
        Self {
            version: VERSION,
            run_id: row.id.clone(),
            seq,
            started_unix_ms: row.started_unix_ms,
            team: row.team.clone(),
            labels: row.labels.clone(),
            part_of: row.part_of.clone(),
            charges,
        }
    }

    pub(super) fn last_unix_ms(&self) -> u64 {
        self.charges.iter().map(|charge| charge.unix_ms).fold(self.started_unix_ms, u64::max)
    }

    /// A run that was charged nothing still counts, where it started.
    pub(super) fn charges_within(&self, range: TimeRange) -> Vec<Charge> {
        let nothing = Charge {
            unix_ms: quarter_of(self.started_unix_ms),
            model: None,
            spend: Spend::default(),
        };
        let charges =
            self.charges.iter().cloned().chain(self.charges.is_empty().then_some(nothing));
        charges.filter(|it| (quarter_of(range.since)..range.until).contains(&it.unix_ms)).collect()
    }
}

#[derive(Debug, Clone)]
pub(super) struct AccountsFile(PathBuf);

impl AccountsFile {
    pub(super) fn new(home: &Path) -> Self {
        Self(home.join("accounts.jsonl"))
    }

    pub(super) fn bytes(&self) -> u64 {
        self.0.metadata().map_or(0, |file| file.len())
    }

    pub(super) fn append(&self, accounts: &[Account]) -> Result<(), AppError> {
        let write = || {
            self.0.parent().map_or(Ok(()), create_private_dir)?;
            let mut file = private_options().read(true).append(true).create(true).open(&self.0)?;
            file.lock()?;
            // A line that a full disk cut short must not spoil the next.
            let mut last = *b"\n";
            if file.seek(SeekFrom::End(-1)).is_ok() {
                file.read_exact(&mut last)?;
            }
            let mut lines = if last == *b"\n" { Vec::new() } else { vec![b'\n'] };
            for account in accounts {
                serde_json::to_writer(&mut lines, account)?;
                lines.push(b'\n');
            }
            let written = file.write_all(&lines);
            file.unlock().and(written)
        };
        if accounts.is_empty() { Ok(()) } else { write().map_err(|error| self.unusable(&error)) }
    }

    /// Makes it survive a power cut, before a trace that it stands for is removed.
    pub(super) fn sync(&self) -> Result<(), AppError> {
        match File::options().append(true).open(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            file => file.and_then(|file| file.sync_data()).map_err(|error| self.unusable(&error)),
        }
    }

    /// Passes on the whole lines from `offset`, and says where they end.
    pub(super) fn read_from<E: From<AppError>>(
        &self,
        mut offset: u64,
        mut take: impl FnMut(Account) -> Result<(), E>,
    ) -> Result<u64, E> {
        let failed = |error| self.unusable(&error);
        let mut lines = BufReader::new(File::open(&self.0).map_err(failed)?);
        lines.seek(SeekFrom::Start(offset)).map_err(failed)?;
        let mut line = Vec::new();
        while lines.read_until(b'\n', &mut line).map_err(failed)? > 0 && line.ends_with(b"\n") {
            match serde_json::from_slice::<Account>(&line) {
                Ok(account) if account.version == VERSION => take(account)?,
                _ if line.trim_ascii().is_empty() => {}
                _ => tracing::warn!(
                    "the line at byte {offset} of {} is damaged or from a later release, and is not counted",
                    self.0.display()
                ),
            }
            offset += std::mem::take(&mut line).len() as u64;
        }
        Ok(offset)
    }

    fn unusable(&self, error: &io::Error) -> AppError {
        let path = self.0.display();
        AppError::System(format!(
            "cannot use {path}: {error}; check its permissions and the free space"
        ))
    }
}
