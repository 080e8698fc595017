//! One arm's scores case by case, and their comparison with another's.

use std::collections::{HashMap, HashSet};

use folkmoot_core::Spend;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Comparison, Flip, Verdict};
use crate::{JobRecording, stats};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Scores {
    name: String,
    /// In the order of the cases.
    cases: Vec<CaseScores>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct CaseScores {
    key: String,
    id: Value,
    /// Each repeat's score and run.
    runs: Vec<(f64, String)>,
    spend: Spend,
}

impl CaseScores {
    fn mean(&self) -> f64 {
        self.runs.iter().map(|(score, _)| score).sum::<f64>() / self.runs.len() as f64
    }

    /// Its best run if `sign` is positive, and else its worst.
    fn run(&self, sign: f64) -> String {
        self.runs
            .iter()
            .max_by(|one, other| (one.0 * sign).total_cmp(&(other.0 * sign)))
            .map(|(_, id)| id.clone())
            .unwrap_or_default()
    }
}

impl Scores {
    pub(crate) fn of(job: &JobRecording, arm: usize) -> Self {
        let name = job.plan.arms.get(arm).map(|arm| arm.name.clone()).unwrap_or_default();
        let mut cases: Vec<CaseScores> = Vec::new();
        for (result, score) in
            job.results.values().filter(|it| it.arm == name).filter_map(|it| Some((it, it.score?)))
        {
            let run = (score, result.run_id.clone().unwrap_or_default());
            match cases.last_mut().filter(|case| case.key == result.key) {
                Some(case) => {
                    case.runs.push(run);
                    case.spend += result.spend;
                }
                None => cases.push(CaseScores {
                    key: result.key.clone(),
                    id: result.id.clone(),
                    runs: vec![run],
                    spend: result.spend,
                }),
            }
        }
        Self { name, cases }
    }

    pub(crate) fn named(self, name: String) -> Self {
        Self { name, ..self }
    }

    /// Those of the cases with these keys.
    pub(crate) fn among(mut self, keys: &HashSet<String>) -> Self {
        self.cases.retain(|case| keys.contains(&case.key));
        self
    }

    pub(crate) fn keys(&self) -> HashSet<String> {
        self.cases.iter().map(|case| case.key.clone()).collect()
    }

    pub(crate) fn means(&self) -> Vec<f64> {
        self.cases.iter().map(CaseScores::mean).collect()
    }

    /// In tokens and in dollars.
    pub(super) fn cost_per_run(&self) -> (Option<f64>, Option<f64>) {
        cost_per_run(self.cases.iter())
    }

    /// Its p-value is not corrected, and it has no verdict yet.
    pub(crate) fn compare(&self, other: &Self) -> Comparison {
        let others: HashMap<&str, &CaseScores> =
            other.cases.iter().map(|case| (case.key.as_str(), case)).collect();
        let pairs: Vec<_> = self
            .cases
            .iter()
            .filter_map(|case| Some((case, *others.get(case.key.as_str())?)))
            .collect();
        let differences: Vec<f64> =
            pairs.iter().map(|(own, other)| own.mean() - other.mean()).collect();
        let flip = |((own, other), difference): (&(&CaseScores, &CaseScores), &f64)| {
            (difference.abs() > 1e-9).then(|| Flip {
                id: own.id.clone(),
                score: own.mean(),
                run_id: own.run(*difference),
                against_score: other.mean(),
                against_run_id: other.run(-difference),
            })
        };
        let (own, others) = (
            cost_per_run(pairs.iter().map(|pair| pair.0)),
            cost_per_run(pairs.iter().map(|pair| pair.1)),
        );
        let ratio =
            |own: Option<f64>, other: Option<f64>| Some(own? / other.filter(|cost| *cost > 0.0)?);
        Comparison {
            arm: self.name.clone(),
            against: other.name.clone(),
            cases: pairs.len(),
            difference: stats::mean(&differences).unwrap_or(0.0),
            interval: stats::difference_interval(&differences).unwrap_or([-1.0, 1.0]),
            p_value: stats::p_value(&differences),
            verdict: Verdict::Undecided,
            cost_ratio: ratio(own.1, others.1).or(ratio(own.0, others.0)),
            is_in_dollars: ratio(own.1, others.1).is_some(),
            cases_needed: stats::cases_needed(&differences),
            flipped: pairs.iter().zip(&differences).filter_map(flip).collect(),
        }
    }
}

fn cost_per_run<'a>(cases: impl Iterator<Item = &'a CaseScores>) -> (Option<f64>, Option<f64>) {
    let (runs, spend) = cases.fold((0, Spend::default()), |(runs, spend), case| {
        (runs + case.runs.len(), spend + case.spend)
    });
    let runs = Some(runs as f64).filter(|runs| *runs > 0.0);
    (
        runs.map(|runs| spend.total_tokens() as f64 / runs),
        runs.zip(spend.cost()).map(|(runs, cost)| cost.usd() / runs),
    )
}
