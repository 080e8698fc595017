//! Past runs: finding them, what they cost, and removing them.
//!
//! The traces and `accounts.jsonl` are the truth. The index only repeats them, and is made anew
//! whenever it is missing or damaged.

mod accounts;
mod filter;
mod index;
mod refresh;
mod summary;
mod upkeep;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use folkmoot_core::Spend;
use folkmoot_trace::TraceDir;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::accounts::AccountsFile;
pub use self::filter::{Grouping, RunFilter, TimeRange};
use self::index::Index;
use self::refresh::Refresher;
pub use self::summary::RunRow;
use self::summary::Summary;
pub use self::upkeep::Removal;
use super::AppError;
use super::blocking::off_thread;

/// The runs of one home. A clone shares its index. Its methods block, unless they are async.
#[derive(Debug, Clone)]
pub struct History {
    home: PathBuf,
    traces: TraceDir,
    open: Arc<Mutex<Option<(Index, Refresher)>>>,
}

/// One page of the runs that pass a filter.
#[derive(Debug, Default)]
pub struct RunPage {
    /// The runs.
    pub rows: Vec<RunRow>,
    /// How many pass, on all pages.
    pub total: u64,
    /// What is wrong with each trace that cannot be read.
    pub unreadable: Vec<String>,
}

/// What some runs were charged.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    /// How many they are.
    pub runs: u64,
    /// What they were charged.
    pub spent: Spend,
}

/// Spend, in all and by group. A run counts in each group in which it was charged.
#[derive(Debug, Default)]
pub struct SpendReport {
    /// In all.
    pub total: Totals,
    /// Days in their order, and other groups with the dearest first. `None` stands for runs without
    /// a name, or without the label.
    pub groups: Vec<(Option<String>, Totals)>,
    /// The keys of the labels that these runs have.
    pub label_keys: BTreeSet<String>,
}

impl History {
    pub(super) fn new(home: &Path) -> Self {
        Self {
            home: home.to_owned(),
            traces: TraceDir::new(home.join("traces")),
            open: Arc::default(),
        }
    }

    /// The runs that pass `filter`.
    pub fn runs(&self, filter: &RunFilter) -> Result<RunPage, AppError> {
        self.read(|index| index.runs(filter))
    }

    /// What was charged within `range`, once for each of `groupings`.
    pub fn spend(
        &self,
        groupings: &[Grouping],
        range: TimeRange,
    ) -> Result<Vec<SpendReport>, AppError> {
        self.read(|index| {
            let (mut total, mut label_keys) = (Totals::default(), BTreeSet::new());
            let mut tallies = vec![BTreeMap::<Option<String>, Totals>::new(); groupings.len()];
            index.for_each_account(range, |account| {
                let charges = account.charges_within(range);
                total.runs += u64::from(!charges.is_empty());
                total.spent += charges.iter().map(|charge| charge.spend).sum();
                label_keys.extend(account.labels.keys().filter(|_| !charges.is_empty()).cloned());
                for (grouping, tally) in groupings.iter().zip(&mut tallies) {
                    let mut own = BTreeMap::<_, Spend>::new();
                    for charge in charges
                        .iter()
                        .filter(|it| *grouping != Grouping::Model || it.model.is_some())
                    {
                        *own.entry(grouping.key(&account, charge)).or_default() += charge.spend;
                    }
                    for (key, spent) in own {
                        let group = tally.entry(key).or_default();
                        (group.runs, group.spent) = (group.runs + 1, group.spent + spent);
                    }
                }
            })?;
            let report = |(grouping, tally): (&Grouping, BTreeMap<_, Totals>)| {
                let mut groups = Vec::from_iter(tally);
                if !matches!(grouping, Grouping::Day { .. }) {
                    groups.sort_by_key(|(_, it)| {
                        std::cmp::Reverse((it.spent.priced, it.spent.total_tokens()))
                    });
                }
                SpendReport { total, groups, label_keys: label_keys.clone() }
            };
            Ok(groupings.iter().zip(tallies).map(report).collect())
        })
    }

    /// The labels in the input of a team's run, a program's or a job's.
    pub fn labels_of(input: &Value) -> BTreeMap<String, String> {
        let places =
            [&input["team_run"], &input["exec"], &input["caller"]["arms"][0]["input"]["team_run"]];
        places
            .into_iter()
            .find_map(|it| Deserialize::deserialize(it.get("labels")?).ok())
            .unwrap_or_default()
    }

    /// The run whose trace is at `path`, read from that alone.
    pub fn row_at(path: &Path) -> Result<Option<RunRow>, AppError> {
        Ok(Summary::open(path)?.catch_up()?.map(|(row, _)| row))
    }

    /// Puts what the run at `path` was charged in the accounts, where it outlives its trace.
    pub(super) async fn close_account(&self, path: Option<PathBuf>) {
        // A pipe or a device cannot be read back.
        let Some(path) = path.filter(|path| path.is_file()) else { return };
        let close = move |accounts: &AccountsFile| match Summary::open(&path)?.catch_up()? {
            Some((_, account)) => accounts.append(&[account]),
            None => Ok(()),
        };
        if let Err(error) = off_thread(&self.accounts(), close).await {
            tracing::warn!(%error, "the run's spend is only in its trace for now");
        }
    }

    fn accounts(&self) -> AccountsFile {
        AccountsFile::new(&self.home)
    }

    /// Brings the index up to date, and lets `look` see it. One that fails is made anew, once.
    fn read<T>(&self, look: impl Fn(&Index) -> index::Result<T>) -> Result<T, AppError> {
        let mut open = self.open.lock();
        let mut attempt = || {
            let (mut index, mut refresher) = match open.take().filter(|(index, _)| index.exists()) {
                Some(known) => known,
                None => (Index::open(&self.home)?, Refresher::default()),
            };
            refresher.refresh(&mut index, &self.traces, &self.accounts())?;
            let seen = look(&index)?;
            *open = Some((index, refresher));
            Ok(seen)
        };
        let seen = attempt().or_else(|error: index::Failure| {
            if error.is_damage() {
                Index::remove(&self.home);
                return attempt();
            }
            Err(error)
        });
        seen.map_err(|error| error.explained(&self.home))
    }
}
