//! `folkmoot check`.

use std::path::Path;

use folkmoot::Money;
use folkmoot::app::{AppError, Plan, Seat, TeamFile};
use serde_json::{Value, json};

use crate::args::{Choice, Format};
use crate::output::Out;

pub(super) async fn print(team: &Path, choice: &Choice, format: Format) -> Result<(), AppError> {
    let plan =
        async { super::launcher(&super::config()?, choice).check(TeamFile::load(team)?).await }
            .await;
    Out::with(|out| match plan {
        Ok(plan) if format.json => out.json(&as_json(&plan)),
        Ok(plan) => as_text(out, &plan),
        Err(error) if format.json => {
            out.json(&json!({"valid": false, "error": error.to_string()})).and(Err(error))
        }
        Err(error) => Err(error),
    })
}

fn as_text(out: &mut Out, plan: &Plan) -> Result<(), AppError> {
    out.line(&format!("{} is a valid {} team.", plan.name, plan.pattern))?;
    let seats = plan
        .seats
        .iter()
        .map(|seat| [String::new(), seat.agent.clone(), role(seat), seat.model.clone()]);
    out.table(&seats.collect::<Vec<_>>())?;
    let calls = plan.most_calls;
    out.line(&format!("Budget: {}", plan.budget))?;
    out.line(&format!(
        "Most calls: {} if every member answers at once; {} with every tool step and repair; {} with every retry.\n\
 Summaries and sub-agents come on top, within the budget.",
        calls.answers, calls.with_steps, calls.with_retries
    ))
}

fn as_json(plan: &Plan) -> Value {
    let agents = plan
        .seats
        .iter()
        .map(|seat| json!({"name": seat.agent, "role": role(seat), "model": seat.model}));
    let (budget, calls) = (plan.budget, plan.most_calls);
    json!({
        "valid": true,
        "name": plan.name,
        "pattern": plan.pattern.to_string(),
        "agents": Value::from_iter(agents),
        "budget": {
            "max_tokens": budget.max_tokens(),
            "max_cost_usd": budget.max_cost().map(Money::usd),
            "max_calls": budget.max_calls(),
            "max_seconds": budget.max_time().map(|time| time.as_secs_f64()),
        },
        "most_calls": {"answers": calls.answers, "with_steps": calls.with_steps, "with_retries": calls.with_retries},
    })
}

fn role(seat: &Seat) -> String {
    seat.role.map_or_else(|| "subagent".to_owned(), |role| role.to_string())
}
