//! What an eval found.

mod scores;
mod words;

use std::fmt;
use std::path::PathBuf;

use folkmoot_core::{Result, Spend, Status};
use folkmoot_trace::Trace;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::scores::Scores;
pub(crate) use self::words::{count, percent, points, span, times};
use crate::result::as_usage;
use crate::{CaseResult, Ending, JobKind, JobRecording, stats};

/// The keys of a job's decisions: an earlier eval's scores, and the vote's position and samples.
pub(crate) const EARLIER: &str = "earlier";
pub(crate) const SAMPLES: &str = "samples";

/// The result of an eval, whole or partial. As JSON, it is what `folkmoot eval --json` prints.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct EvalReport {
    /// The job's id.
    pub eval_id: String,
    /// How it ended.
    pub status: Status,
    /// Why it did not complete.
    pub error: Option<String>,
    /// The answer, in plain sentences, each on a line.
    pub summary: String,
    /// The scorer's name.
    pub scorer: String,
    /// All that it was charged.
    #[serde(rename = "usage", serialize_with = "as_usage")]
    pub spend: Spend,
    /// The part of that which went to a judge.
    #[serde(rename = "judge_usage", serialize_with = "as_usage")]
    pub judge_spend: Spend,
    /// Its arms.
    pub arms: Vec<ArmReport>,
    /// The first arm against each other one, and then against an earlier eval.
    pub comparisons: Vec<Comparison>,
    /// Its trace.
    #[serde(skip)]
    pub trace: PathBuf,
    /// Each run, in the order of the cases.
    #[serde(skip)]
    pub results: Vec<CaseResult>,
}

/// How one arm did.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ArmReport {
    /// Its name.
    pub name: String,
    /// How many cases have a score.
    pub cases: usize,
    /// Their mean, from 0 to 1.
    pub score: Option<f64>,
    /// The 95% interval of that.
    pub interval: Option<[f64; 2]>,
    /// All that its runs were charged.
    #[serde(rename = "usage", serialize_with = "as_usage")]
    pub spend: Spend,
    /// The mean of a scored run.
    pub tokens_per_run: Option<f64>,
    /// The same in dollars, if every call had a price.
    pub usd_per_run: Option<f64>,
    /// The runs in which it failed by itself, which score 0.
    pub failures: usize,
    /// The runs that used up a cap of their own.
    pub capped: usize,
    /// The runs that a provider or the system spoiled, which have no score.
    pub outages: usize,
    /// The runs that the scorer failed on, which have none either.
    pub scorer_failures: usize,
    /// The most samples, for a vote at matched spend.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub samples: Option<u32>,
    /// The member of the first arm that it is without.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub without: Option<String>,
}

/// One arm against another, on the cases that both have a score for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The arm.
    pub arm: String,
    /// The other one.
    pub against: String,
    /// How many such cases there are.
    pub cases: usize,
    /// The arm's mean score less the other's.
    pub difference: f64,
    /// The 95% interval of that, for this comparison alone.
    pub interval: [f64; 2],
    /// The p-value, after the correction for the number of comparisons.
    pub p_value: f64,
    /// What can be said of the arm.
    pub verdict: Verdict,
    /// The arm's cost over the other's: in dollars if both have one, and else in tokens.
    pub cost_ratio: Option<f64>,
    /// Whether that ratio is of dollars.
    pub is_in_dollars: bool,
    /// For an undecided one, about how many cases would show a gap of this size.
    pub cases_needed: Option<u64>,
    /// The cases on which their scores differ.
    pub flipped: Vec<Flip>,
}

/// What a comparison shows, at the 5% level.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The arm scores higher.
    Better,
    /// It scores lower.
    Worse,
    /// The difference could be chance. That does not show that there is none.
    Undecided,
}

/// A case on which two arms' scores differ.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Flip {
    /// The case's id.
    pub id: Value,
    /// The arm's score.
    pub score: f64,
    /// Its run. Of repeats, it is the one that differs most from the other arm.
    pub run_id: String,
    /// The other arm's score.
    pub against_score: f64,
    /// Its run.
    pub against_run_id: String,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Better => "better",
            Self::Worse => "worse",
            Self::Undecided => "undecided",
        })
    }
}

impl EvalReport {
    /// The report of the eval in `trace`, at no cost. It blocks while it reads.
    ///
    /// # Errors
    /// When that is no eval.
    pub fn read(trace: &Trace) -> Result<Self> {
        Ok(Self::of(&JobRecording::of_kind(trace, JobKind::Eval)?))
    }

    /// Whether the first arm is worse than the earlier eval, or without one, than any other arm.
    pub fn is_worse(&self) -> bool {
        let with_earlier = self
            .comparisons
            .get(self.arms.len().saturating_sub(1)..)
            .filter(|rest| !rest.is_empty());
        with_earlier.unwrap_or(&self.comparisons).iter().any(|it| it.verdict == Verdict::Worse)
    }

    pub(crate) fn of(job: &JobRecording) -> Self {
        let scores: Vec<Scores> =
            (0..job.plan.arms.len()).map(|arm| Scores::of(job, arm)).collect();
        let earlier = job.decision::<Scores>(EARLIER);
        let mut comparisons: Vec<Comparison> =
            scores.iter().skip(1).chain(&earlier).map(|other| scores[0].compare(other)).collect();
        let corrected = stats::holm(&comparisons.iter().map(|it| it.p_value).collect::<Vec<_>>());
        comparisons
            .iter_mut()
            .zip(corrected)
            .for_each(|(comparison, p_value)| comparison.decide(p_value));

        let mut report = Self {
            eval_id: job.id.clone(),
            status: job.status,
            error: job.error.clone(),
            summary: String::new(),
            scorer: job.plan.scorer.clone().unwrap_or_default(),
            spend: job.spend,
            judge_spend: job.judge_spend(),
            arms: scores
                .iter()
                .enumerate()
                .map(|(arm, scores)| ArmReport::of(job, arm, scores))
                .collect(),
            comparisons,
            trace: job.path.clone(),
            results: job.results.values().cloned().collect(),
        };
        report.summary = words::summary(&report, job.plan.cases);
        report
    }
}

impl ArmReport {
    fn of(job: &JobRecording, position: usize, scores: &Scores) -> Self {
        let plan = &job.plan.arms[position];
        let results = || job.results.values().filter(|result| result.arm == plan.name);
        let count = |ending| results().filter(|result| result.ending == ending).count();
        let (means, (tokens_per_run, usd_per_run)) = (scores.means(), scores.cost_per_run());
        Self {
            name: plan.name.clone(),
            cases: means.len(),
            score: stats::mean(&means),
            interval: stats::score_interval(&means),
            spend: results().map(|result| result.spend).sum(),
            tokens_per_run,
            usd_per_run,
            failures: count(Ending::Failed),
            capped: count(Ending::Capped),
            outages: count(Ending::Outage),
            scorer_failures: results().filter(|result| result.score_error.is_some()).count(),
            samples: job
                .decision::<(usize, u32)>(SAMPLES)
                .filter(|(arm, _)| *arm == position)
                .map(|(_, samples)| samples),
            without: plan.without.clone(),
        }
    }
}

impl Comparison {
    fn decide(&mut self, p_value: f64) {
        self.p_value = p_value;
        if p_value <= stats::LEVEL {
            self.verdict = if self.difference > 0.0 { Verdict::Better } else { Verdict::Worse };
            self.cases_needed = None;
        }
    }
}
