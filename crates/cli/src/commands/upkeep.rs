//! `folkmoot trace remove`, `trace prune` and `clean`.

use std::time::Duration;

use folkmoot::app::{AppError, Config, Removal};
use folkmoot::text::grouped;
use serde_json::{Value, json};

use crate::args::Format;
use crate::output::{Out, one_line, tell};

/// Past this many, ids are only counted.
const MOST_NAMED: usize = 10;

pub(super) async fn remove(
    config: &Config,
    runs: &[String],
    format: Format,
) -> Result<(), AppError> {
    let mut traces =
        runs.iter().map(|run| config.traces().find(run)).collect::<Result<Vec<_>, _>>()?;
    traces.sort_by(|one, other| one.path().cmp(other.path()));
    traces.dedup_by(|one, other| one.path() == other.path());
    let (mut removal, mut refusal) = (Removal::default(), Ok(()));
    for trace in traces {
        match config.remove_run(&trace).await {
            Ok(id) => removal.removed.push(id),
            Err(error) => {
                refusal = refusal.and(Err(error));
                continue;
            }
        }
        if trace.path().exists() {
            tell(&format!(
                "{} is your own file, and stays.",
                one_line(&trace.path().to_string_lossy(), 500)
            ));
        }
    }
    if removal.removed.is_empty() {
        refusal
    } else {
        report(&removal, "", false, format).and(refusal)
    }
}

pub(super) async fn prune(
    config: &Config,
    older_than: Duration,
    is_dry_run: bool,
    format: Format,
) -> Result<(), AppError> {
    report(&config.prune_runs(older_than, is_dry_run).await?, "", is_dry_run, format)
}

pub(super) async fn clean(
    config: &Config,
    is_dry_run: bool,
    format: Format,
) -> Result<(), AppError> {
    report(&config.clean(is_dry_run).await?, "the working files of ", is_dry_run, format)
}

fn report(
    Removal { removed, kept }: &Removal,
    part: &str,
    is_dry_run: bool,
    format: Format,
) -> Result<(), AppError> {
    if format.json {
        let kept =
            Value::from_iter(kept.iter().map(|(id, why)| json!({"run_id": id, "reason": why})));
        return Out::with(|out| {
            out.json(&json!({"removed": removed, "kept": kept, "dry_run": is_dry_run}))
        });
    }
    let verb = if is_dry_run { "Would remove" } else { "Removed" };
    let line = match removed.len() {
        0 => "There is nothing to remove.".to_owned(),
        1 => format!("{verb} {part}1 run: {}", removed.concat()),
        count @ ..=MOST_NAMED => format!("{verb} {part}{count} runs: {}", removed.join(", ")),
        count => format!("{verb} {part}{} runs.", grouped(count as u64)),
    };
    kept.iter()
        .take(MOST_NAMED)
        .for_each(|(id, why)| tell(&one_line(&format!("Kept {id}, since {why}."), 200)));
    if kept.len() > MOST_NAMED {
        tell(&format!("Kept {} more.", grouped((kept.len() - MOST_NAMED) as u64)));
    }
    Out::with(|out| out.line(&one_line(&line, 500)))
}
