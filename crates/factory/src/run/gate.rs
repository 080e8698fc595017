//! A wave before its gate: verify commands, the reviewers, and then a person.

use std::collections::HashSet;

use folkmoot_core::approval::Response;
use folkmoot_core::model::OutputSchema;
use folkmoot_core::text::excerpt;
use folkmoot_core::{Error, Result};
use folkmoot_patterns::{Roundtable, Step};
use folkmoot_runtime::Session;
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::job::Job;
use super::{FactoryRun, prompts};
use crate::text::{both_ends, bullets};
use crate::workspace::OperationKey;

/// Why a wave did not pass.
pub(super) struct Objection {
    pub(super) feedback: String,
    /// The tasks to rework; empty for all.
    tasks: Vec<String>,
}

impl Objection {
    fn to_all(feedback: String) -> Self {
        Self { feedback, tasks: Vec::new() }
    }

    pub(super) fn blames(&self, id: &str) -> bool {
        self.tasks.is_empty() || self.tasks.iter().any(|task| task == id)
    }
}

#[derive(Serialize, Deserialize)]
struct Vote {
    approve: bool,
    #[serde(default)]
    reason: String,
    #[serde(default)]
    rework: Vec<String>,
}

pub(super) struct ReviewInput<'a> {
    run: &'a FactoryRun<'a>,
    at: OperationKey,
    jobs: &'a [Job],
    steps: &'a mut Vec<Step>,
    consensus: Option<f64>,
    /// In the order of the reviewers.
    votes: Vec<Vote>,
    /// Whether the user, and no check or reviewer, sent the wave back.
    is_denied: bool,
}

impl<'a> ReviewInput<'a> {
    pub(super) fn new(
        run: &'a FactoryRun<'a>,
        at: OperationKey,
        jobs: &'a [Job],
        steps: &'a mut Vec<Step>,
    ) -> Self {
        Self { run, at, jobs, steps, consensus: None, votes: Vec::new(), is_denied: false }
    }

    /// Judges the changes from `tip` to `merged`.
    pub(super) async fn hold(
        mut self,
        reviewers: &[Session],
        tip: &str,
        merged: &str,
    ) -> Result<Option<Objection>> {
        let mut objection = self.verify(merged).await?;
        if objection.is_none() && !reviewers.is_empty() {
            objection = self.review(reviewers, tip, merged).await?;
        }
        if objection.is_none() {
            objection = self.approve(tip, merged).await?;
            self.is_denied = objection.is_some();
        }
        match &objection {
            Some(objection) => self.note("failed", &objection.feedback),
            None => self.note("passed", ""),
        }
        Ok(objection)
    }

    async fn verify(&self, merged: &str) -> Result<Option<Objection>> {
        self.note("verifying", "");
        // Tasks that pass alone may break each other without any conflict.
        let of_tasks = self.jobs.iter().filter(|_| self.jobs.len() > 1).map(|job| &job.task.verify);
        let (all, mut seen) =
            (of_tasks.flatten().chain(&self.run.factory.plan.verify), HashSet::new());
        let commands: Vec<String> = all.filter(|command| seen.insert(*command)).cloned().collect();
        let problem = self.run.workspace.verify(self.at, merged, &commands).await?;
        Ok(problem.map(Objection::to_all))
    }

    async fn review(
        &mut self,
        reviewers: &[Session],
        tip: &str,
        merged: &str,
    ) -> Result<Option<Objection>> {
        let FactoryRun { workspace, factory, .. } = self.run;
        self.note("reviewing", "");
        workspace.check_out(self.at, merged).await?;
        let diff = workspace.diff(tip, merged).await?;
        let topic = prompts::review(&factory.plan, self.jobs, self.at.attempt, diff.as_deref());

        let work = json!([self.at, tip, merged]);
        let mut summary = String::new();
        if reviewers.len() == 1 {
            self.vote(reviewers, &work, &format!("{topic}\n\n{}", prompts::VOTE)).await?;
            self.consensus = Some(1.0);
        } else {
            summary = self.discuss(reviewers, topic, &work).await?;
            let heard = both_ends(&summary, 4_000);
            self.vote(
                reviewers,
                &json!([work, summary]),
                &format!("## The summing-up\n{heard}\n\n{}", prompts::VOTE),
            )
            .await?;
        }
        Ok(self.objection(&summary))
    }

    /// Holds the roundtable, and gives its summary.
    async fn discuss(
        &mut self,
        reviewers: &[Session],
        topic: String,
        work: &Value,
    ) -> Result<String> {
        let rounds = self.run.factory.plan.gate.rounds;
        let table = Roundtable::new(topic, reviewers.iter().cloned())
            .rounds(rounds)
            .topic_arguments(work.clone());
        let mut meeting = table.open(self.run.pool).await?;
        while let Some(speaker) = meeting.expected().map(str::to_owned) {
            if let Some(answer) = meeting.next_turn().await.transpose() {
                self.steps.push(Step::of(speaker, &answer));
                answer?;
            }
        }
        let last = reviewers.last().map_or("", Session::name);
        let minutes = meeting
            .close()
            .await
            .inspect_err(|error| self.steps.push(Step::stopped(last, error)))?;
        self.steps.push(Step::completed(minutes.synthesizer(), minutes.summary()));
        self.consensus = minutes.consensus();
        Ok(minutes.summary().to_owned())
    }

    async fn vote(&mut self, reviewers: &[Session], arguments: &Value, prompt: &str) -> Result<()> {
        let ids: Vec<&str> = self.jobs.iter().map(|job| job.task.id()).collect();
        let schema = json!({
            "type": "object",
            "properties": {
                "approve": {"type": "boolean"},
                "reason": {"type": "string"},
                "rework": {"type": "array", "items": {"type": "string", "enum": ids}},
            },
            "required": ["approve", "reason", "rework"],
            "additionalProperties": false,
        });
        let read = |json| serde_json::from_value::<Vote>(json).map_err(|error| error.to_string());
        let ask = |reviewer: &Session| {
            reviewer.keyed("factory/vote", arguments).extract_with(
                prompt,
                OutputSchema::new("vote", schema.clone()),
                read,
            )
        };
        let ballots = join_all(reviewers.iter().map(ask)).await;
        self.steps.extend(reviewers.iter().zip(&ballots).map(|(reviewer, ballot)| match ballot {
            Ok(vote) => Step::completed(reviewer.name(), json!(vote).to_string()),
            Err(error) => Step::stopped(reviewer.name(), error),
        }));
        for ballot in ballots {
            let mut vote = match ballot {
                Err(Error::Malformed(unread)) => {
                    let reason = format!("(no readable vote) {}", excerpt(&unread.reply, 1_000));
                    Vote { approve: false, reason, rework: Vec::new() }
                }
                ballot => ballot?,
            };
            vote.rework.retain(|id| ids.contains(&id.as_str()));
            self.votes.push(vote);
        }
        Ok(())
    }

    /// The score alone cannot pass a wave, since reviewers may fully agree that it is bad.
    fn objection(&self, summary: &str) -> Option<Objection> {
        let gate = &self.run.factory.plan.gate;
        let (threshold, all) = (gate.threshold, self.votes.len());
        let ayes = self.votes.iter().filter(|vote| vote.approve).count();
        let verdict = match self.consensus {
            _ if 2 * ayes <= all => {
                format!("The reviewers rejected the work: {ayes} of {all} approve.")
            }
            None => "The reviewers gave no consensus score that could be read.".to_owned(),
            Some(score) if score < threshold => {
                format!("The reviewers' consensus is {score}, below the threshold of {threshold}.")
            }
            Some(_) => return None,
        };
        let noes = || gate.reviewers.iter().zip(&self.votes).filter(|(_, vote)| !vote.approve);
        let reasons =
            noes().map(|(name, vote)| format!("{name}: {}", both_ends(&vote.reason, 4_000)));
        let parts = [verdict, bullets(reasons), both_ends(summary, 4_000)];
        let feedback =
            parts.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join("\n\n");
        let tasks = match noes().any(|(_, vote)| vote.rework.is_empty()) {
            true => Vec::new(),
            false => noes().flat_map(|(_, vote)| vote.rework.clone()).collect(),
        };
        Some(Objection { feedback, tasks })
    }

    async fn approve(&self, tip: &str, merged: &str) -> Result<Option<Objection>> {
        let OperationKey { wave, attempt, .. } = self.at;
        let from = self.run.factory.plan.gate.approval_from;
        let risky = self.jobs.iter().map(|job| &job.task).filter(|task| task.risk >= from);
        let risky: Vec<String> =
            risky.map(|task| format!("`{}` ({} risk)", task.id, task.risk)).collect();
        if risky.is_empty() {
            return Ok(None);
        }
        self.note("awaiting-approval", "");
        let mut question = format!("accept wave {wave}, with {}?", risky.join(", "));
        if self.run.workspace.is_git() {
            let [from, to] = [tip, merged].map(|commit| commit.get(..12).unwrap_or(commit));
            question += &format!(" `git diff {from} {to}` shows it.");
        }
        let id = format!("factory-wave-{wave}-{attempt}");
        let reason = match self.run.pool.ask_approval(&id, question).await? {
            Response::Approve => return Ok(None),
            Response::Deny(reason) | Response::Text(reason) => reason,
            _ => String::new(),
        };
        let feedback = format!("The person who must approve the work refused. {reason}");
        Ok(Some(Objection::to_all(feedback.trim_end().to_owned())))
    }

    fn note(&self, status: &str, feedback: &str) {
        let gate = &self.run.factory.plan.gate;
        let describe = |(name, vote): (&String, &Vote)| json!({"reviewer": name, "approve": vote.approve, "reason": vote.reason});
        let votes: Value = gate.reviewers.iter().zip(&self.votes).map(describe).collect();
        let note = json!({
            "wave": self.at.wave, "attempt": self.at.attempt, "status": status,
            "consensus": self.consensus, "threshold": gate.threshold, "votes": votes,
            "feedback": feedback, "is_denied": self.is_denied,
        });
        self.run.pool.note("factory_gate", note);
    }
}
