//! `folkmoot cancel`.

use folkmoot::app::{AppError, Config, UsageReport};
use serde_json::json;

use crate::args::Format;
use crate::output::{Out, one_line};

pub(super) async fn cancel(
    config: &Config,
    run: &str,
    drain: bool,
    format: Format,
) -> Result<(), AppError> {
    let run = config.cancel_run(&config.traces().find(run)?, drain).await?;
    Out::with(|out| match format.json {
        true => out.json(&json!({
            "run_id": run.run_id,
            "status": run.state.to_string(),
            "usage": run.spend.map(UsageReport::from),
        })),
        false => {
            let spent = run.spend.map(|spend| format!(", after {spend}")).unwrap_or_default();
            out.line(&format!("The run {} is {}{spent}.", one_line(&run.run_id, 40), run.state))
        }
    })
}
