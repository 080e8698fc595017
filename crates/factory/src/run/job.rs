//! One task, from its first attempt to its last.

use folkmoot_core::{Error, Result};
use folkmoot_patterns::Step;
use folkmoot_runtime::Session;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use super::{Run, Stop, prompts};
use crate::PlanTask;
use crate::site::{Bench, Commit, Conflict, Merge, Occasion};

pub(super) struct Job {
    pub(super) task: PlanTask,
    session: Session,
    /// Its latest attempt; 0 before the first.
    pub(super) at: Occasion,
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
    pub(super) fn seat(run: &Run<'_>, task: &PlanTask, wave: usize, bench: Bench) -> Result<Self> {
        let PlanTask { id, agent: name, .. } = task;
        let agent = run.agent(name, bench)?;
        let agent = agent.renamed(format!("{name} [{id}]")).errand_data(run.site.waybill(bench));
        let session = run.pool.add(agent)?;
        if session.is_remote() && !run.site.is_git() {
            return Err(Error::Invalid(format!(
                "task `{id}` is for the remote agent `{name}`, and files travel only from a git \
                 repository; run `git init` and commit them, or choose a local agent"
            )));
        }
        Ok(Self {
            task: task.clone(),
            session,
            at: Occasion { bench, wave, attempt: 0, asked: 0 },
            prompt: None,
            commit: Commit::new(),
            conflict: None,
            report: String::new(),
            steps: Vec::new(),
        })
    }

    /// Makes attempts, starting from `base`, until one passes the task's own checks.
    pub(super) async fn work(&mut self, run: &Run<'_>, base: &str) -> Result<(), Stop> {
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
                Ok(Some(complaint)) => self.send_back(run, "rework", &complaint, prompts::mend)?,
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
        run: &Run<'_>,
        others: Option<Commit>,
    ) -> Result<Commit, Stop> {
        if let Some(others) = others.filter(|_| run.site.is_git()) {
            match run.site.merge(self.at, &self.commit, &others).await? {
                Merge::Clean(merged) => return Ok(merged),
                Merge::Conflict(conflict) => {
                    let files = run.site.files_of(&conflict);
                    let resolve = |account: &str| prompts::resolve(&files, account);
                    self.send_back(run, "conflict", &conflict.account, resolve)?;
                    let marked = self.conflict.insert(conflict).commit.clone();
                    self.work(run, &marked).await?;
                }
            }
        }
        Ok(self.commit.clone())
    }

    pub(super) fn has_reworks_left(&self, run: &Run<'_>) -> bool {
        self.at.attempt <= run.factory.plan.max_reworks
    }

    /// Sets up another attempt, if one is left.
    pub(super) fn send_back(
        &mut self,
        run: &Run<'_>,
        status: &str,
        complaint: &str,
        prompt: impl FnOnce(&str) -> String,
    ) -> Result<(), Stop> {
        if !self.has_reworks_left(run) {
            self.note(run, "failed", complaint);
            return Err(Stop::Rejected(format!(
                "task `{}` has no reworks left (`max_reworks` is {}); raise that or change the \
                 task, and resume with `--team PLAN`. What was wrong last:\n{complaint}",
                self.task.id, run.factory.plan.max_reworks
            )));
        }
        self.note(run, status, complaint);
        self.prompt = Some(prompt(complaint));
        Ok(())
    }

    pub(super) fn note(&self, run: &Run<'_>, status: &str, detail: &str) {
        let Occasion { wave, attempt, .. } = self.at;
        let note = json!({
            "id": self.task.id, "wave": wave, "attempt": attempt, "status": status, "detail": detail,
        });
        run.pool.note("factory_task", note);
    }

    /// What is wrong with the attempt, if anything.
    async fn attempt(&mut self, run: &Run<'_>, prompt: String) -> Result<Option<String>> {
        let (site, at, is_remote) = (&run.site, self.at, self.session.is_remote());
        let session =
            self.session.keyed(format!("factory/attempt/{}", json!([at, self.commit])), &());
        let answer = if is_remote {
            site.ship(at, &self.commit).await?;
            session.send(prompt).await
        } else {
            site.check_out(at, &self.commit).await?;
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
            false => site.commit(at, &self.commit, &self.report).await?,
            true => match site.collect(at, &self.commit, &self.report).await? {
                Ok(commit) => commit,
                Err(complaint) => return Ok(Some(complaint)),
            },
        };
        if unfinished.is_some() {
            return Ok(unfinished);
        }
        self.note(run, "verifying", "");
        if let Some(conflict) = &self.conflict
            && site.has_markers(conflict, &self.commit).await?
        {
            let files = site.files_of(conflict).join(", ");
            return Ok(Some(format!("Conflict markers are left. Look again at: {files}")));
        }
        self.conflict = None;
        site.verify(at, &self.commit, &self.task.verify).await
    }
}
