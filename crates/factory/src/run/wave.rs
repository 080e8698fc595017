//! One wave: its tasks side by side, their merge, and its gate, until that passes.

use folkmoot_core::text::excerpt;
use folkmoot_runtime::Session;
use futures::{StreamExt, stream};

use super::gate::ReviewInput;
use super::job::Job;
use super::{FactoryRun, Progress, Stop, prompts};
use crate::text::bullets;
use crate::workspace::{Commit, OperationKey, WorktreeId};

impl FactoryRun<'_> {
    pub(super) async fn wave(
        &self,
        wave: usize,
        mut jobs: Vec<Job>,
        reviewers: &[Session],
        progress: &mut Progress,
    ) -> Result<(), Stop> {
        for at in 0..jobs.len() {
            let prompt = prompts::task(&self.factory.plan, &jobs, at, &progress.passed);
            jobs[at].prompt = Some(prompt);
        }
        let tip = progress.tip.commit.clone();
        let mut merged = tip.clone();
        for attempt in 1.. {
            let built = self.build(&mut jobs, &merged).await;
            progress.steps.extend(jobs.iter_mut().flat_map(|job| job.steps.drain(..)));
            merged = built?;

            let asked = jobs.iter().fold(0, |all: u64, job| all.rotate_left(1) ^ job.at.asked);
            let at = OperationKey { worktree_id: WorktreeId::GATE, wave, attempt, asked };
            let review_input = ReviewInput::new(self, at, &jobs, &mut progress.steps);
            let Some(objection) = review_input.hold(reviewers, &tip, &merged).await? else { break };
            // One task with no rework left does not stop the others from mending the wave.
            let is_blamed = |job: &Job| objection.blames(&job.task.id);
            let can_go_on = jobs.iter().any(|job| is_blamed(job) && job.has_reworks_left(self));
            for job in jobs.iter_mut().filter(|job| is_blamed(job)) {
                if job.has_reworks_left(self) || !can_go_on {
                    job.send_back(self, "rework", &objection.feedback, prompts::answer_gate)?;
                }
            }
        }

        progress.tip = self.workspace.advance(&tip, &merged, &self.message(wave, &jobs)).await?;
        jobs.iter().for_each(|job| job.note(self, "merged", ""));
        progress.passed.push(jobs.into_iter().map(|job| (job.task.id, job.report)).collect());
        Ok(())
    }

    /// Has every job with a prompt work on `base`, and merges what they did.
    ///
    /// One's failure does not cancel the others: a cancelled call costs its whole hold, and
    /// finished work is reused by a resume.
    async fn build(&self, jobs: &mut [Job], base: &str) -> Result<Commit, Stop> {
        let mut due: Vec<&mut Job> = jobs.iter_mut().filter(|job| job.prompt.is_some()).collect();
        // In one folder, a task's verify commands would see the others' half-done work.
        let at_once = if self.workspace.is_git() { self.factory.plan.max_parallel } else { 1 };
        let mut works = Vec::new();
        for (place, job) in due.iter_mut().enumerate() {
            works.push(async move { (place, job.work(self, base).await) });
        }
        let mut results: Vec<_> = stream::iter(works).buffer_unordered(at_once).collect().await;
        // A stop that no resume can lift is the one to tell of.
        results.sort_by_key(|(place, result)| (!matches!(result, Err(Stop::Rejected(_))), *place));
        results.into_iter().try_for_each(|(_, result)| result)?;

        let mut merged = None;
        for job in due {
            merged = Some(job.merge(self, merged).await?);
        }
        Ok(merged.unwrap_or_else(|| base.to_owned()))
    }

    fn message(&self, wave: usize, jobs: &[Job]) -> String {
        let ids: Vec<&str> = jobs.iter().map(|job| job.task.id()).collect();
        let tasks = jobs.iter().map(|job| prompts::headline(&job.task.id, &job.task.description));
        format!(
            "Wave {wave}: {}\n\n{}\n\n{}\n\nFolkmoot-Run: {}\n",
            excerpt(&ids.join(", "), 60),
            excerpt(self.factory.plan.goal.trim(), 1_000),
            bullets(tasks),
            self.workspace.run()
        )
    }
}
