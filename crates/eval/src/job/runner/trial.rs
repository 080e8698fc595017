//! One trial: an arm's run on a case under the job's cap, and its score.

use std::sync::Arc;

use folkmoot_core::{Spend, Status};
use folkmoot_runtime::PoolBuilder;
use folkmoot_trace::TraceDir;
use serde_json::json;

use super::Runner;
use crate::job::journal::{self, JUDGE};
use crate::job::recording::{CaseNote, JUDGED, JobRecording, ScoreNote};
use crate::job::watch::Watch;
use crate::job::{Trial, off_thread};
use crate::scorer::Method;
use crate::{Arm, Case, CaseResult, CaseRun, Ending, Scorer, Solution};

/// After so many outages in a row, the rest would most likely fail too.
const MOST_OUTAGES: u32 = 50;

impl Runner {
    pub(super) async fn run_trial(&self, arm: &Arm, trial: Trial) -> Trial {
        let (number, case) = (self.work.number(trial), &self.work.cases[trial.case]);
        let recorded = || self.recording().results.get(&number).cloned();
        let is_final = |it: &CaseResult| {
            it.ending == Ending::Answered || (it.is_scorable() && self.work.scorer.is_some())
        };
        if !recorded().as_ref().is_some_and(is_final)
            && let Some((run_id, solution, ending)) =
                self.solve(arm, case, number.to_string()).await
        {
            let (Solution { status, output, data, error, spend }, blank) =
                (solution, self.work.blank_result(trial));
            let result = CaseResult {
                run_id: Some(run_id),
                status,
                ending,
                output,
                data,
                error,
                spend,
                ..blank
            };
            self.journal.lock().note(
                "case",
                json!(CaseNote { number, result }),
                Some((&arm.name, spend)),
            );
        }
        if let Some((scorer, result)) = self
            .work
            .scorer
            .as_ref()
            .zip(recorded().filter(|it| it.is_scorable() && it.score.is_none()))
        {
            self.score(scorer, number, case, result).await;
        }
        self.flush().await;

        let ending = recorded().map_or(Ending::Unfinished, |it| it.ending);
        self.advance(|progress| {
            progress.done += u64::from(ending != Ending::Unfinished);
            progress.failed += u64::from(!matches!(ending, Ending::Answered | Ending::Unfinished));
        });
        trial
    }

    /// Runs `arm` on `case` under the job's cap, or goes on with that run. Gives its id too.
    async fn solve(
        &self,
        arm: &Arm,
        case: &Case,
        label: String,
    ) -> Option<(String, Solution, Ending)> {
        let solver = arm.solver.as_ref()?;
        let (id, path) = {
            let JobRecording { id, path, .. } = &*self.recording();
            (format!("{id}-{label}"), TraceDir::cases_of(path).join(format!("{label}.jsonl")))
        };
        let spent = self.journal.lock().charged(&id);
        let (budget, outer) = match &self.allotments {
            Some(allotments) => {
                let caps = allotments.take(&*self.ledger, arm.budget, spent).await;
                (caps, caps)
            }
            None => (arm.budget, self.ledger.budget()),
        };
        let watch = Arc::new(Watch::default());
        let solved = async {
            let trace = path.clone();
            let tape = off_thread(move || journal::tape(&trace)).await?;
            let (run_id, observer, ledger) = (
                id.clone(),
                Arc::clone(&watch),
                self.allotments.is_none().then(|| Arc::clone(&self.ledger)),
            );
            let join = move |pool: PoolBuilder| {
                ledger.into_iter().fold(
                    pool.run_id(run_id).budget(budget).tape(tape).observer(observer),
                    PoolBuilder::within_ledger,
                )
            };
            solver
                .solve(
                    case,
                    CaseRun {
                        id: id.clone(),
                        budget,
                        spent,
                        join: Box::new(join),
                        cancelled: self.cancelled.clone(),
                    },
                )
                .await
        };
        let (mut solution, ending) = match solved.await {
            Ok(solution) => {
                let ending = watch.ending(solution.status);
                (solution, ending)
            }
            Err(error) => (
                Solution {
                    status: Status::Failed,
                    error: Some(error.to_string()),
                    ..Solution::default()
                },
                Ending::Outage,
            ),
        };
        // A run that ends while its recording is handed back has not counted all of it.
        if solution.status != Status::Completed {
            solution.spend = off_thread(move || journal::spend_in(&path))
                .await
                .unwrap_or(spent + solution.spend);
        }
        self.allotments
            .iter()
            .for_each(|it| it.give_back(&*self.ledger, budget, solution.spend.since(spent)));

        if let Some(refusal) = watch.refusal_by(outer, arm.budget, &solution) {
            self.halt(Status::BudgetExhausted, format!("for the whole job, {refusal}"));
            if ending != Ending::Answered {
                return Some((
                    id,
                    Solution { status: Status::BudgetExhausted, ..solution },
                    Ending::Unfinished,
                ));
            }
        }
        self.count_outage(solution.error.as_deref().filter(|_| ending == Ending::Outage));
        Some((id, solution, ending))
    }

    fn count_outage(&self, error: Option<&str>) {
        let count = {
            let count = &mut self.state.lock().outages_in_a_row;
            *count = error.map_or(0, |_| *count + 1);
            *count
        };
        if let Some(error) = error.filter(|_| count >= MOST_OUTAGES) {
            self.halt(
                Status::Failed,
                format!(
                    "the job stopped after {MOST_OUTAGES} outages in a row; the last was: {error}"
                ),
            );
        }
    }

    async fn score(&self, scorer: &Scorer, number: u64, case: &Case, result: CaseResult) {
        let (mut run_id, mut spend) = (None, Spend::default());
        let scored = match &scorer.method {
            _ if result.ending == Ending::Failed => Some(Ok(0.0)),
            Method::Rule(rule) => Some(Ok(f64::from(rule.passes(case, &result)))),
            Method::Own(score) => {
                self.cancelled
                    .run_until_cancelled(score(case.clone(), result.output, result.data))
                    .await
            }
            Method::Judge(_) if self.cancelled.is_cancelled() => None,
            Method::Judge(judge) => {
                let (question, label) =
                    (judge.question(case, &result.output), format!("{number}{JUDGED}"));
                let Some((id, solution, ending)) = self.solve(&judge.arm, &question, label).await
                else {
                    return;
                };
                (run_id, spend) = (Some(id), solution.spend);
                let score = solution.data.and_then(|data| data["score"].as_f64());
                (ending != Ending::Unfinished)
                    .then(|| score.ok_or_else(|| solution.error.unwrap_or_default()))
            }
        };
        let (score, error) = match scored {
            Some(Ok(score @ 0.0..=1.0)) => (Some(score), None),
            Some(Ok(other)) => (None, Some(format!("the score {other} is not from 0 to 1"))),
            other => (None, other.and_then(Result::err)),
        };
        let total = run_id.is_some().then_some((JUDGE, spend));
        self.journal.lock().note("score", json!(ScoreNote { number, score, error, run_id }), total);
    }
}
