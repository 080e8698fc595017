//! A planner breaks a goal into steps, and an executor carries them out.

use folkmoot_core::Result;
use folkmoot_core::model::OutputSchema;
use folkmoot_runtime::{Answer, Session};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Reviewed, critic};

const MAX_STEPS: usize = 12;

#[derive(Deserialize, JsonSchema)]
struct Plan {
    /// What to do, in order, one instruction each.
    #[schemars(length(min = 1, max = MAX_STEPS))]
    steps: Vec<String>,
}

/// A plan, and what came of it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Executed {
    /// Each step of the plan, with the executor's answer to it.
    pub steps: Vec<(String, Answer)>,
    /// The executor's final result.
    pub result: Answer,
}

/// Has `planner` break `goal` into at most 12 steps, and `executor` carry them out one by one and
/// then give the result. Safe to cancel.
pub async fn plan_and_execute(
    planner: &Session,
    executor: &Session,
    goal: &str,
) -> Result<Executed> {
    let read =
        |json| match serde_json::from_value::<Plan>(json).map_err(|error| error.to_string())? {
            plan if (1..=MAX_STEPS).contains(&plan.steps.len()) => Ok(plan.steps),
            _ => Err(format!("a plan has 1 to {MAX_STEPS} steps")),
        };
    let question = format!("Break this goal into a few steps:\n{goal}");
    let plan = planner
        .keyed("planner/plan", goal)
        .extract_with(question, OutputSchema::of::<Plan>(), read)
        .await?;

    let outline: String =
        (1..).zip(&plan).map(|(number, step)| format!("\n{number}. {step}")).collect();
    let mut briefing = format!("The goal:\n{goal}\n\nThe plan:{outline}\n\n");
    let mut steps = Vec::new();
    for (number, step) in (1..).zip(plan) {
        let briefing = std::mem::take(&mut briefing);
        let answer = executor
            .keyed("planner/step", &(goal, &step))
            .send(format!("{briefing}Do step {number}: {step}"))
            .await?;
        steps.push((step, answer));
    }
    let result = executor
        .keyed("planner/result", goal)
        .send("All steps are done. Give the final result, whole.")
        .await?;
    Ok(Executed { steps, result })
}

/// [`plan_and_execute`], after which the executor revises its result up to `max_revisions` times
/// until `critic` approves. Safe to cancel.
pub async fn plan_execute_critique(
    planner: &Session,
    executor: &Session,
    critic: &Session,
    goal: &str,
    max_revisions: u32,
) -> Result<(Executed, Reviewed)> {
    let executed = plan_and_execute(planner, executor, goal).await?;
    let reviewed =
        critic::revise(executor, critic, goal, executed.result.clone(), max_revisions).await?;
    Ok((executed, reviewed))
}
