//! `folkmoot check`.

use std::path::Path;

use folkmoot::app::{AppError, PlanFile, Preview, Seat, TeamFile};
use serde_json::{Value, json};

use crate::args::{Choice, Format};
use crate::output::{Out, warning};

pub(super) async fn print(file: &Path, choice: &Choice, format: Format) -> Result<(), AppError> {
    let checked = check(file, choice).await.map_err(crate::dotenv::explained);
    Out::with(|out| match checked {
        Ok(preview) if format.json => out.json(&as_json(&preview)),
        Ok(preview) => as_text(out, &preview),
        Err(error) if format.json => {
            out.json(&json!({"valid": false, "error": error.to_string()})).and(Err(error))
        }
        Err(error) => Err(error),
    })
}

async fn check(file: &Path, choice: &Choice) -> Result<Preview, AppError> {
    let launcher = super::launcher(&super::config()?, choice);
    match TeamFile::load(file) {
        Err(_) if PlanFile::is_at(file) => launcher.check_factory(PlanFile::load(file)?).await,
        team => launcher.check(team?).await,
    }
}

pub(super) fn kind(preview: &Preview) -> String {
    preview.pattern.map_or_else(|| "factory".to_owned(), |pattern| pattern.to_string())
}

fn as_text(out: &mut Out, preview: &Preview) -> Result<(), AppError> {
    preview.warnings.iter().for_each(|text| warning(text));
    let noun = if preview.pattern.is_some() { "team" } else { "plan" };
    out.line(&format!("{} is a valid {} {noun}.", preview.name, kind(preview)))?;
    let row = |seat: &Seat| {
        [
            String::new(),
            seat.agent.clone(),
            role(preview, seat).unwrap_or_default(),
            seat.model.clone(),
        ]
    };
    out.table(&preview.seats.iter().map(row).collect::<Vec<_>>())?;
    for (number, wave) in (1..).zip(&preview.waves) {
        out.line(&format!("Wave {number}: {}", wave.join(", ")))?;
    }
    out.line(&format!("Budget: {}", preview.budget))?;
    let Some(calls) = preview.most_calls else { return Ok(()) };
    let items = if calls.has_items { ", the items of a list after its first," } else { "" };
    out.line(&format!(
        "Most calls: {} if every member answers at once; {} with every tool step and repair; {} with every retry.\n\
         Summaries{items} and sub-agents come on top, within the budget.",
        calls.answers, calls.with_steps, calls.with_retries
    ))
}

fn as_json(preview: &Preview) -> Value {
    let agent =
        |seat: &Seat| json!({"name": seat.agent, "role": role(preview, seat), "model": seat.model});
    let mut json = json!({
        "valid": true,
        "name": preview.name,
        "pattern": kind(preview),
        "agents": Value::from_iter(preview.seats.iter().map(agent)),
        "budget": super::budget::caps_as_json(preview.budget),
        "warnings": preview.warnings,
    });
    match preview.most_calls {
        Some(calls) => {
            json["most_calls"] = json!({"answers": calls.answers, "with_steps": calls.with_steps, "with_retries": calls.with_retries});
            if calls.has_items {
                json["most_calls"]["has_items"] = true.into();
            }
        }
        None => json["waves"] = json!(preview.waves),
    }
    json
}

/// A factory's agents have none.
fn role(preview: &Preview, seat: &Seat) -> Option<String> {
    preview
        .pattern
        .map(|_| seat.role.map_or_else(|| "subagent".to_owned(), |role| role.to_string()))
}
