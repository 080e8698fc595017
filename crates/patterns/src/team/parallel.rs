//! All participants run at once.

use super::ask::Task;
use super::run::{Output, TeamRun};
use super::synthesis;
use crate::transcript::Entry;
use crate::{MemberRole, prompts};

pub(super) async fn run(run: &TeamRun<'_>) -> Option<Output> {
    let task = Task::new("parallel", run.request.key.clone(), &*run.request.text);
    let tasks =
        run.with_role(MemberRole::Participant).into_iter().map(|member| (member, task.clone()));
    let answers: Vec<Entry> =
        run.ask_all(tasks.collect()).await.iter().flatten().map(Output::entry).collect();
    synthesis::run(run, &answers, prompts::SYNTHESIS).await.or_else(|| Output::joined(&answers))
}
