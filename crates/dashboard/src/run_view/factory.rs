//! A factory's state, from its notes.

use folkmoot::event::Note;
use serde::Serialize;
use serde_json::Value;

#[derive(Debug, Clone, Default, Serialize)]
pub(super) struct Factory {
    plan: Value,
    /// The latest note about each task.
    tasks: Vec<Value>,
    /// The notes that sent a task back, each with the reason.
    reworks: Vec<Value>,
    /// The latest note about each attempt at each wave's gate.
    gates: Vec<Value>,
}

impl Factory {
    pub(super) fn is_told_by(note: &Note) -> bool {
        matches!(note.kind.as_str(), "factory_plan" | "factory_task" | "factory_gate")
    }

    pub(super) fn apply(&mut self, note: &Note) {
        if note.kind == "factory_task"
            && matches!(note.data["status"].as_str(), Some("rework" | "conflict"))
            && !self.reworks.contains(&note.data)
        {
            self.reworks.push(note.data.clone());
        }
        let (notes, identity): (_, &[&str]) = match note.kind.as_str() {
            "factory_task" => (&mut self.tasks, &["id"]),
            "factory_gate" => (&mut self.gates, &["wave", "attempt"]),
            _ => return self.plan.clone_from(&note.data),
        };
        notes.retain(|earlier| identity.iter().any(|key| earlier[key] != note.data[key]));
        notes.push(note.data.clone());
    }
}
