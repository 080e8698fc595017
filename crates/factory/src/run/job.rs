//! One task, from its first attempt to its last.

use folkmoot_core::{Error, Result};
use folkmoot_patterns::Step;
use folkmoot_runtime::Session;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::{FactoryRun, Stop, prompts};
use crate::PlanTask;
use crate::workspace::{Commit, Conflict, Merge, OperationKey, WorktreeId};

pub(super) struct Job {
    pub(super) task: PlanTask,
    session: Session,
    /// Its latest attempt; 0 before the first.
    pub(super) at: OperationKey,
    /// What its next attempt is to be sent; `None` while its work stands.
    pub(super) prompt: Option<String>,
    /// Its work so far, which the next attempt starts from.
    commit: Commit,
    /// A conflict that it has yet to resolve.
    conflict: Option<Conflict>,
    /// What its agent said last.
    pub(super) report: String,
    pub(super) steps: Vec<Step>,
}

impl Job {
    pub(super) fn add_agents(
        run: &FactoryRun<'_>,
        task: &PlanTask,
        wave: usize,
        worktree_id: WorktreeId,
    ) -> Result<Self> {
        let PlanTask { id, agent: name, .. } = task;
        let agent = run.agent(name, worktree_id)?;
        let agent =
            agent.renamed(format!("{name} [{id}]")).errand_data(run.workspace.pointer(worktree_id));
        let session = run.pool.add(agent)?;
        if session.is_remote() && !run.workspace.is_git() {
            return Err(Error::Invalid(format!(
                "task `{id}` is for the remote agent `{name}`, and files travel only from a git \
                 repository; run `git init` and commit them, or choose a local agent"
            )));
        }
        Ok(Self {
            task: task.clone(),
            session,
            at: OperationKey { worktree_id, wave, attempt: 0, asked: 0 },
            prompt: None,
            commit: Commit::new(),
            conflict: None,
            report: String::new(),
            steps: Vec::new(),
        })
    }

    /// Makes attempts, starting from `base`, until one passes the task's own checks.
    pub(super) async fn work(&mut self, run: &FactoryRun<'_>, base: &str) -> Result<(), Stop> {
        base.clone_into(&mut self.commit);
        while let Some(prompt) = self.prompt.take() {
            self.at.attempt += 1;
            // A rework answers the task's checks, and so is another when they are.
            let PlanTask { agent, description, verify, .. } = &self.task;
            let asked = json!([agent, description, (self.at.attempt > 1).then_some(verify)]);
            self.at.asked = xxh3_64(asked.to_string().as_bytes());
            self.note(run, "working", "");
            match self.attempt(run, prompt).await {
                Ok(None) => self.note(run, "passed", ""),
                Ok(Some(problem)) => self.send_back(run, "rework", &problem, prompts::mend)?,
                Err(error) => {
                    if error.is_agents_own() {
                        self.session.reject_last_turn(&error.to_string());
                        self.note(run, "failed", &error.to_string());
                        return Err(Stop::Rejected(format!(
                            "task `{}` failed: {error}",
                            self.task.id
                        )));
                    }
                    return Err(error.into());
                }
            }
        }
        Ok(())
    }

    /// Its work on top of `others`, after any rework that a conflict takes.
    pub(super) async fn merge(
        &mut self,
        run: &FactoryRun<'_>,
        others: Option<Commit>,
    ) -> Result<Commit, Stop> {
        if let Some(others) = others.filter(|_| run.workspace.is_git()) {
            match run.workspace.merge(self.at, &self.commit, &others).await? {
                Merge::Clean(merged) => return Ok(merged),
                Merge::Conflict(conflict) => {
                    let files = run.workspace.files_of(&conflict);
                    let resolve = |account: &str| prompts::resolve(&files, account);
                    self.send_back(run, "conflict", &conflict.account, resolve)?;
                    let marked = self.conflict.insert(conflict).commit.clone();
                    self.work(run, &marked).await?;
                }
            }
        }
        Ok(self.commit.clone())
    }

    pub(super) fn has_reworks_left(&self, run: &FactoryRun<'_>) -> bool {
        self.at.attempt <= run.factory.plan.max_reworks
    }

    /// Sets up another attempt, if one is left.
    pub(super) fn send_back(
        &mut self,
        run: &FactoryRun<'_>,
        status: &str,
        problem: &str,
        prompt: impl FnOnce(&str) -> String,
    ) -> Result<(), Stop> {
        if !self.has_reworks_left(run) {
            self.note(run, "failed", problem);
            return Err(Stop::Rejected(format!(
                "task `{}` has no reworks left (`max_reworks` is {}); raise that or change the \
                 task, and resume with `--team PLAN`. What was wrong last:\n{problem}",
                self.task.id, run.factory.plan.max_reworks
            )));
        }
        self.note(run, status, problem);
        self.prompt = Some(prompt(problem));
        Ok(())
    }

    pub(super) fn note(&self, run: &FactoryRun<'_>, status: &str, detail: &str) {
        let OperationKey { wave, attempt, .. } = self.at;
        let note = json!({
            "id": self.task.id, "wave": wave, "attempt": attempt, "status": status, "detail": detail,
        });
        run.pool.note("factory_task", note);
    }

    /// What is wrong with the attempt, if anything.
    async fn attempt(&mut self, run: &FactoryRun<'_>, prompt: String) -> Result<Option<String>> {
        let (workspace, at, is_remote) = (&run.workspace, self.at, self.session.is_remote());
        let session =
            self.session.keyed(format!("factory/attempt/{}", json!([at, self.commit])), &());
        let answer = if is_remote {
            workspace.ship(at, &self.commit).await?;
            session.send(prompt).await
        } else {
            workspace.check_out(at, &self.commit).await?;
            run.listed(&self.task, at, session.send(prompt)).await
        };
        self.steps.push(Step::of(self.session.name(), &answer));
        let unfinished = match answer {
            Ok(answer) if let Some(cap) = answer.cut_by() => return Err(cap.into()),
            Ok(answer) => {
                answer.text().clone_into(&mut self.report);
                answer.refusal().map(|reason| format!("You declined the task: {reason}"))
            }
            // What it wrote is kept, and the next attempt has all its steps again.
            Err(Error::StepLimit(_)) if !is_remote => {
                Some("You reached your step limit before you were done.".to_owned())
            }
            Err(error) => return Err(error),
        };

        self.commit = match is_remote {
            false => workspace.commit(at, &self.commit, &self.report).await?,
            true => match workspace.collect(at, &self.commit, &self.report).await? {
                Ok(commit) => commit,
                Err(problem) => return Ok(Some(problem)),
            },
        };
        if unfinished.is_some() {
            return Ok(unfinished);
        }
        self.note(run, "verifying", "");
        if let Some(conflict) = &self.conflict
            && workspace.has_markers(conflict, &self.commit).await?
        {
            let files = workspace.files_of(conflict).join(", ");
            return Ok(Some(format!("Conflict markers are left. Look again at: {files}")));
        }
        self.conflict = None;
        workspace.verify(at, &self.commit, &self.task.verify).await
    }
}
