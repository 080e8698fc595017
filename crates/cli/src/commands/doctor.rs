//! `folkmoot doctor`.

use folkmoot::Money;
use folkmoot::app::{AppError, Check, CheckState, Config, Finding, FindingKind};
use serde_json::json;

use crate::args::Format;
use crate::dotenv;
use crate::exit::Exit;
use crate::output::{Out, one_line, tell};

pub(super) fn print(config: &Config, format: Format) -> Result<(), AppError> {
    let (findings, home, model) =
        (config.diagnose()?, config.home().to_string_lossy(), config.default_model());
    Out::with(|out| {
        if format.json {
            return out.json(&json!({"home": home, "default_model": model, "findings": findings}));
        }
        out.line(&format!("Home: {home}\nDefault model: {model}"))?;
        let groups = [
            ("Providers", FindingKind::Provider),
            ("Programs", FindingKind::Program),
            ("Profiles", FindingKind::Profile),
        ];
        for (title, kind) in groups {
            let rows: Vec<_> =
                findings.iter().filter(|finding| finding.kind == kind).map(row).collect();
            out.line(&format!("\n{title}{}", if rows.is_empty() { ": none" } else { "" }))?;
            out.table(&rows)?;
        }
        dotenv::key_hint().iter().try_for_each(|hint| out.line(&format!("\n{hint}")))
    })
}

pub(super) async fn try_live(
    model: Option<&str>,
    max_cost: Option<Money>,
    format: Format,
) -> Result<Exit, AppError> {
    let trial = super::config()?.trial(model, max_cost).map_err(dotenv::explained)?;
    tell(&format!("Trying {}, budget: {}", one_line(trial.model(), 200), trial.budget()));
    let report = trial.run().await?;
    let row = |check: &Check| {
        let state = json!(check.state).as_str().unwrap_or_default().replace('_', " ");
        [check.name.to_owned(), state, check.detail.clone()]
    };
    Out::with(|out| {
        if format.json {
            return out.json(&report);
        }
        out.table(&report.checks.iter().map(row).collect::<Vec<_>>())?;
        out.line(&format!("Spent {}; run {}", report.usage.spend(), report.run_id))
    })?;
    let has = |state| report.checks.iter().any(|check| check.state == state);
    Ok(match (has(CheckState::Fails), has(CheckState::NotTried)) {
        (true, _) => Exit::Failed,
        (_, true) => Exit::BudgetExhausted,
        _ => Exit::Completed,
    })
}

pub(super) fn row(finding: &Finding) -> [String; 4] {
    let state = if finding.usable { "ready" } else { "not ready" };
    [String::new(), finding.name.clone(), state.to_owned(), finding.detail.clone()]
}
