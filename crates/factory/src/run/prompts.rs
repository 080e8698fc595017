//! What the agents are told. A recording holds these words, so changing them breaks its replay.

use folkmoot_core::text::excerpt;

use super::job::Job;
use crate::text::{both_ends, bullets};
use crate::{CrewMember, Plan, PlanTask};

/// How much of an agent's report other agents are shown.
const MAX_REPORT_BYTES: usize = 2_000;
/// How many of a wave's other tasks an agent is told of.
const MAX_NEIGHBOURS: usize = 32;

pub(super) const VOTE: &str = "Now vote, by your own judgement and whatever role you had. Approve \
    if the work does what its tasks ask. If it does not, say in `reason` what must change, and \
    list in `rework` the tasks that must change it.";

/// The first prompt of `jobs[own]`.
pub(super) fn task(
    plan: &Plan,
    jobs: &[Job],
    own: usize,
    passed: &[Vec<(String, String)>],
) -> String {
    let task = &jobs[own].task;
    let needed = passed.iter().flatten().filter(|(id, _)| task.depends_on.contains(id));
    let others = jobs.iter().map(|job| &job.task).filter(|other| other.id != task.id);
    sections([
        ("The goal", plan.goal.clone()),
        (&format!("Your task: {}", task.id), task.description.clone()),
        (
            "Done before, and in your files",
            bullets(needed.map(|(id, report)| reported(id, report))),
        ),
        ("Being done by others; leave it to them", outline(others.take(MAX_NEIGHBOURS))),
        ("Commands that must succeed", bullets(task.verify.iter().chain(&plan.verify))),
    ]) + "\n\nDo your task by changing the files in your working folder. Do not commit. End with \
          a short report of what you changed."
}

pub(super) fn mend(problem: &str) -> String {
    format!("Your work is not done yet.\n\n{problem}\n\nMend that in the files, and report.")
}

pub(super) fn resolve(files: &[&str], account: &str) -> String {
    format!(
        "Other tasks changed the same files as you. Their work is now in your files too, with \
         conflicts in:\n{}\n\n{account}\n\nYour lines stand between `<<<<<<<` and `=======`, and \
         theirs between that and `>>>>>>>`. Read each file, make it do what both sides meant, \
         remove the three markers, and report.",
        both_ends(&bullets(files), 4_000)
    )
}

pub(super) fn answer_gate(feedback: &str) -> String {
    format!(
        "The work of all tasks was put together, and is now in your files. It did not \
         pass.\n\n{feedback}\n\nMend what belongs to your task, leave the rest to the others, and \
         report."
    )
}

/// The topic of a gate's roundtable.
pub(super) fn review(plan: &Plan, jobs: &[Job], attempt: u32, diff: Option<&str>) -> String {
    let tasks = jobs.iter().map(|job| format!("{}: {}", job.task.id, job.task.description));
    let commands = jobs.iter().flat_map(|job| &job.task.verify).chain(&plan.verify);
    let changes = match diff {
        Some("") => "No file was changed.".to_owned(),
        Some(diff) => diff.to_owned(),
        None => "There is no diff. Read the files in your working folder.".to_owned(),
    };
    let question = match attempt {
        1 => "Should this work be accepted?",
        _ => "The work was sent back, and has been reworked. Should it be accepted now?",
    };
    let case = sections([
        ("The goal", plan.goal.clone()),
        ("The tasks under review", bullets(tasks)),
        (
            "What their agents report",
            bullets(jobs.iter().map(|it| reported(&it.task.id, &it.report))),
        ),
        ("Commands that succeeded", bullets(commands)),
        ("The changes", changes),
    ]);
    format!("{question} Judge these tasks alone; others may follow. Change no file.\n\n{case}")
}

pub(super) fn draft(plan: &Plan, roster: &[CrewMember]) -> String {
    sections([
        ("The goal", plan.goal.clone()),
        ("The agents", bullets(roster.iter().map(|it| headline(&it.name, &it.description)))),
        ("Commands that must succeed after every wave", bullets(&plan.verify)),
    ]) + "\n\nSplit the goal into as few tasks as it needs, and do none of them yourself. Give \
          each a short id, an agent, and a description that is enough by itself. Tasks run at the \
          same time unless `depends_on` orders them, so give those that do different files. Rate \
          the risk `high` or above where a task touches security, data or deployment."
}

pub(super) fn outline<'a>(tasks: impl IntoIterator<Item = &'a PlanTask>) -> String {
    bullets(tasks.into_iter().map(|task| headline(&task.id, &task.description)))
}

/// `name`, and the first line of `text`.
pub(super) fn headline(name: &str, text: &str) -> String {
    match text.trim().lines().next() {
        Some(line) => format!("{name}: {}", excerpt(line, 200)),
        None => name.to_owned(),
    }
}

fn reported(id: &str, report: &str) -> String {
    format!("{id}: {}", both_ends(report, MAX_REPORT_BYTES))
}

/// Those that have a text, under their headings.
fn sections<const N: usize>(sections: [(&str, String); N]) -> String {
    let filled = sections.into_iter().filter(|(_, text)| !text.is_empty());
    let headed = filled.map(|(heading, text)| format!("## {heading}\n{}", text.trim_end()));
    headed.collect::<Vec<_>>().join("\n\n")
}
