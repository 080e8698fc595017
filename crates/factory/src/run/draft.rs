//! Having a planner draft the tasks.

use folkmoot_core::model::OutputSchema;
use folkmoot_core::text::suggest;
use folkmoot_core::{Error, Result};
use folkmoot_patterns::Step;
use folkmoot_runtime::Session;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{FactoryRun, prompts};
use crate::workspace::{OperationKey, WorktreeId};
use crate::{CrewMember, Plan, PlanTask, TaskRisk};

const MAX_TASKS: usize = 32;

#[derive(Deserialize)]
struct Draft {
    tasks: Vec<DraftTask>,
}

/// It has no `verify`: a command runs unconfined, so only the user may write one.
#[derive(Deserialize)]
struct DraftTask {
    id: String,
    agent: String,
    description: String,
    #[serde(default)]
    depends_on: Vec<String>,
    #[serde(default)]
    risk: TaskRisk,
}

impl FactoryRun<'_> {
    pub(super) async fn draft(&self, planner: &Session, steps: &mut Vec<Step>) -> Result<Plan> {
        // The crew may be another by the time of a replay.
        let look = async {
            Some(self.factory.crew.roster()).filter(|roster| !roster.is_empty()).ok_or_else(|| {
                Error::Invalid("the planner has no agent to give tasks to; add one".to_owned())
            })
        };
        let roster: Vec<CrewMember> = self.pool.effect("factory.roster", json!({}), look).await?;
        let at = OperationKey { worktree_id: WorktreeId::GATE, wave: 0, attempt: 1, asked: 0 };
        self.workspace.check_out(at, self.workspace.start()).await?;

        let plan = self.factory.plan.clone();
        let prompt = prompts::draft(&plan, &roster);
        let agents: Vec<String> = roster.into_iter().map(|member| member.name).collect();
        let schema = OutputSchema::new("plan", schema(&agents));
        let drafted = planner
            .keyed("factory/draft", &self.factory.plan.goal)
            .extract_with(prompt, schema, move |json| read(json, &plan, &agents))
            .await;
        steps.push(match &drafted {
            Ok(plan) => Step::completed(planner.name(), prompts::outline(&plan.tasks)),
            Err(error) => Step::stopped(planner.name(), error),
        });
        drafted
    }
}

fn schema(agents: &[String]) -> Value {
    let task = json!({
        "type": "object",
        "properties": {
            "id": {"type": "string"},
            "agent": {"type": "string", "enum": agents},
            "description": {"type": "string"},
            "depends_on": {"type": "array", "items": {"type": "string"}},
            "risk": {"type": "string", "enum": TaskRisk::ALL},
        },
        "required": ["id", "agent", "description", "depends_on", "risk"],
        "additionalProperties": false,
    });
    let tasks = json!({"type": "array", "items": task, "minItems": 1, "maxItems": MAX_TASKS});
    json!({
        "type": "object",
        "properties": {"tasks": tasks},
        "required": ["tasks"],
        "additionalProperties": false,
    })
}

fn read(json: Value, empty: &Plan, agents: &[String]) -> Result<Plan, String> {
    let Draft { tasks } = serde_json::from_value(json).map_err(|error| error.to_string())?;
    if !(1..=MAX_TASKS).contains(&tasks.len()) {
        return Err(format!("give 1 to {MAX_TASKS} tasks"));
    }
    let mut plan = empty.clone();
    for DraftTask { id, agent, description, depends_on, risk } in tasks {
        if !agents.contains(&agent) {
            let hint = suggest(&agent, agents.iter().map(String::as_str));
            return Err(format!("`{agent}` is no agent; {hint}"));
        }
        plan = plan.task(PlanTask::new(id, agent, description).depends_on(depends_on).risk(risk));
    }
    plan.waves().map_err(|error| error.to_string())?;
    Ok(plan)
}
