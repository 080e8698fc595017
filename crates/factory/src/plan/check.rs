//! Finding a plan's faults, and its waves.

use std::collections::{HashMap, HashSet};

use folkmoot_core::Error;
use folkmoot_core::text::{excerpt, grouped, suggest};
use folkmoot_patterns::Roundtable;

use crate::{Gate, Plan, PlanTask};

const MAX_ID_CHARS: usize = 100;

/// A fault in a plan, and where it is.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct PlanError {
    task: Option<usize>,
    key: &'static str,
    message: String,
}

impl PlanError {
    /// The place among the plan's tasks, from 0, of the one at fault.
    pub fn task_index(&self) -> Option<usize> {
        self.task
    }

    /// The setting at fault: one of the [task](Self::task_index)'s, such as `depends_on`, or else one of
    /// the plan's or its gate's, such as `goal` or `threshold`.
    pub fn key(&self) -> &'static str {
        self.key
    }
}

impl From<PlanError> for Error {
    fn from(error: PlanError) -> Self {
        Self::Invalid(error.message)
    }
}

pub(super) fn settings(plan: &Plan) -> Result<(), PlanError> {
    let Gate { reviewers, threshold, rounds, .. } = &plan.gate;
    let (most_reviewers, mut seen) = (*Roundtable::SPEAKERS.end(), HashSet::new());
    let (key, problem) = if plan.goal.trim().is_empty() {
        ("goal", "is blank; say what is to be built".to_owned())
    } else if plan.tasks.len() > Plan::MAX_TASKS {
        let most = grouped(Plan::MAX_TASKS as u64);
        ("tasks", format!("has more than {most} entries; split the plan"))
    } else if let Some(problem) = command_fault(&plan.verify) {
        ("verify", problem.to_owned())
    } else if plan.verify_timeout.is_zero() {
        ("verify_timeout", "is 0, so no command could pass; allow more time".to_owned())
    } else if plan.max_reworks > Plan::MAX_REWORKS {
        ("max_reworks", format!("is {}; use 0 to {}", plan.max_reworks, Plan::MAX_REWORKS))
    } else if plan.max_parallel == 0 {
        ("max_parallel", "is 0; allow at least 1".to_owned())
    } else if reviewers.len() > most_reviewers {
        ("gate.reviewers", format!("has {} names; keep up to {most_reviewers}", reviewers.len()))
    } else if reviewers.iter().any(|name| name.trim().is_empty()) {
        ("gate.reviewers", "has a blank name; remove it".to_owned())
    } else if let Some(name) = reviewers.iter().find(|name| !seen.insert(*name)) {
        ("gate.reviewers", format!("has `{name}` twice; remove one"))
    } else if !(0.0..=1.0).contains(threshold) {
        ("gate.threshold", format!("is {threshold}; use 0 to 1, such as 0.7"))
    } else if !(1..=Roundtable::MAX_ROUNDS).contains(rounds) {
        ("gate.rounds", format!("is {rounds}; use 1 to {}", Roundtable::MAX_ROUNDS))
    } else {
        return Ok(());
    };
    let message = format!("`{key}` {problem}");
    Err(PlanError { task: None, key: key.trim_start_matches("gate."), message })
}

pub(super) fn waves(tasks: &[PlanTask]) -> Result<Vec<Vec<&PlanTask>>, PlanError> {
    let needs = dependencies(tasks)?;
    let mut is_placed = vec![false; tasks.len()];
    let mut waves = Vec::new();
    while let Some(waiting) = is_placed.iter().position(|placed| !placed) {
        let is_ready = |at: &usize| !is_placed[*at] && needs[*at].iter().all(|it| is_placed[*it]);
        let ready: Vec<usize> = (0..tasks.len()).filter(is_ready).collect();
        if ready.is_empty() {
            return Err(cycle(tasks, &needs, &is_placed, waiting));
        }
        ready.iter().for_each(|at| is_placed[*at] = true);
        waves.push(ready.into_iter().map(|at| &tasks[at]).collect());
    }
    Ok(waves)
}

/// Checks each task, and gives the places of those that it depends on.
fn dependencies(tasks: &[PlanTask]) -> Result<Vec<Vec<usize>>, PlanError> {
    let mut places = HashMap::new();
    for (at, task) in tasks.iter().enumerate() {
        let id = &task.id;
        let (key, problem) = if id.trim().is_empty() {
            ("id", "is blank; give it one")
        } else if id.chars().count() > MAX_ID_CHARS || id.contains(char::is_control) {
            ("id", "is not one line of up to 100 characters; shorten it")
        } else if places.insert(id.as_str(), at).is_some() {
            ("id", "is that of an earlier task too; rename one")
        } else if task.agent.trim().is_empty() {
            ("agent", "is blank; name who does it")
        } else if task.description.trim().is_empty() {
            ("description", "is blank; say what is to be done")
        } else if let Some(problem) = command_fault(&task.verify) {
            ("verify", problem)
        } else {
            continue;
        };
        return Err(fault(tasks, at, key, problem));
    }
    let place = |at: usize, id: &String| {
        places.get(id.as_str()).copied().ok_or_else(|| {
            let others = tasks.iter().map(PlanTask::id).filter(|other| *other != tasks[at].id);
            let (id, hint) = (excerpt(id, MAX_ID_CHARS), suggest(id, others));
            fault(tasks, at, "depends_on", &format!("names `{id}`, which is no task; {hint}"))
        })
    };
    let of_task = |at: usize| tasks[at].depends_on.iter().map(|id| place(at, id)).collect();
    (0..tasks.len()).map(of_task).collect()
}

/// Every task that is left waits for another that is, so following them must come round.
fn cycle(tasks: &[PlanTask], needs: &[Vec<usize>], is_placed: &[bool], from: usize) -> PlanError {
    let (mut path, mut at) = (Vec::new(), from);
    while !path.contains(&at) {
        path.push(at);
        at = needs[at].iter().copied().find(|next| !is_placed[*next]).unwrap_or(at);
    }
    let ring = path.into_iter().skip_while(|step| *step != at).chain([at]);
    let ring = ring.map(|step| tasks[step].id()).collect::<Vec<_>>().join(" → ");
    let problem = format!("makes a cycle ({}); remove one of its links", excerpt(&ring, 500));
    fault(tasks, at, "depends_on", &problem)
}

fn command_fault(commands: &[String]) -> Option<&'static str> {
    commands.iter().find_map(|command| match command {
        _ if command.trim().is_empty() => Some("has a blank command; remove it"),
        _ if command.contains('\0') => Some("has a command with a NUL character; remove it"),
        _ => None,
    })
}

fn fault(tasks: &[PlanTask], at: usize, key: &'static str, problem: &str) -> PlanError {
    let task = match key {
        "id" => format!("task {} ({:?})", at + 1, excerpt(&tasks[at].id, 40)),
        _ => format!("task `{}`", tasks[at].id),
    };
    PlanError { task: Some(at), key, message: format!("the `{key}` of {task} {problem}") }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn task(id: &str, needs: &[&str]) -> PlanTask {
        PlanTask::new(id, "coder", "Do it.").depends_on(needs.iter().copied())
    }

    #[test]
    fn a_fault_names_its_task_and_key() {
        let plan = || Plan::new("Build.").task(task("lexer", &[]));
        let ring = plan().task(task("x", &["a"])).task(task("a", &["b"])).task(task("b", &["a"]));
        for (plan, at, key, words) in [
            (ring, Some(2), "depends_on", "(a → b → a)"),
            (plan().task(task("a", &["a"])), Some(1), "depends_on", "(a → a)"),
            (plan().task(task("a", &["lexr"])), Some(1), "depends_on", "did you mean `lexer`?"),
            (plan().task(task("lexer", &[])), Some(1), "id", "earlier task"),
            (plan().task(task("a\nb", &[])), Some(1), "id", "one line"),
            (plan().task(task("a", &[]).verify(" ")), Some(1), "verify", "blank"),
            (plan().task(PlanTask::new("a", "coder", "")), Some(1), "description", "blank"),
            (Plan::new(" "), None, "goal", "blank"),
            (plan().max_parallel(0), None, "max_parallel", "at least 1"),
            (plan().gate(Gate::new(["a", "a"])), None, "reviewers", "twice"),
            (plan().gate(Gate::default().threshold(f64::NAN)), None, "threshold", "0 to 1"),
            (plan().gate(Gate::default().rounds(0)), None, "rounds", "1 to 50"),
        ] {
            let error = plan.waves().unwrap_err();
            assert_eq!((error.task_index(), error.key()), (at, key));
            assert!(error.to_string().contains(words), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn each_task_is_in_the_earliest_wave_or_a_real_cycle_is_named(
            links in prop::collection::vec((0..8_usize, 0..8_usize), 0..10),
        ) {
            let needs = |at| links.iter().filter(move |it| it.0 == at).map(|it| it.1.to_string());
            let tasks: Vec<_> =
                (0..8).map(|at| task(&at.to_string(), &[]).depends_on(needs(at))).collect();
            match waves(&tasks) {
                Ok(waves) => {
                    let wave_of = |id: &String| {
                        waves.iter().position(|wave| wave.iter().any(|task| task.id == *id))
                    };
                    prop_assert_eq!(waves.concat().len(), tasks.len());
                    for task in &tasks {
                        let latest = task.depends_on.iter().filter_map(wave_of).max();
                        prop_assert_eq!(wave_of(&task.id), Some(latest.map_or(0, |it| it + 1)));
                    }
                }
                Err(error) => {
                    let ring = error.message.split(['(', ')']).nth(1).unwrap().split(" → ");
                    let ring: Vec<usize> = ring.map(|id| id.parse().unwrap()).collect();
                    prop_assert!(ring.len() > 1 && ring.first() == ring.last());
                    prop_assert!(ring.windows(2).all(|pair| links.contains(&(pair[0], pair[1]))));
                }
            }
        }
    }
}
