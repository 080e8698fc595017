//! `folkmoot doctor`.

use folkmoot::app::{AppError, Config, Finding, FindingKind};
use serde_json::json;

use crate::args::Format;
use crate::output::Out;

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
        Ok(())
    })
}

pub(super) fn row(finding: &Finding) -> [String; 4] {
    let state = if finding.usable { "ready" } else { "not ready" };
    [String::new(), finding.name.clone(), state.to_owned(), finding.detail.clone()]
}
