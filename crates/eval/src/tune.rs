//! A search for a cheaper arm that is as good.

use std::collections::HashSet;
use std::path::PathBuf;

use folkmoot_core::{Error, Result, Spend, Status};
use folkmoot_trace::Trace;
use serde::{Deserialize, Serialize};

use crate::job::{Runner, Work};
use crate::report::{Scores, count, percent, points, span, times};
use crate::result::as_usage;
use crate::{Arm, Cases, Comparison, Job, JobKind, JobRecording, Scorer, stats};

/// The key of a job's decision that has what the search found.
const FINDINGS: &str = "findings";
const LEAST_CASES: usize = 6;
const MOST_SEARCH_CASES: usize = 100;
const LEAST_STAGE_CASES: usize = 8;
/// So many variants are never dropped only for their number.
const LEAST_KEPT: usize = 4;

/// Looks for the cheapest variant that is no worse than a given arm by more than a tolerance.
///
/// It searches on a third of the cases, and at most 100, in up to three stages. After each it drops
/// the variants that cost no less, those that are clearly worse, and then half of the rest. At most two
/// are then tried on the other cases. One is confirmed if it is cheaper there too, and the 95% interval
/// of its difference excludes a loss of more than the tolerance.
#[derive(Debug, Clone)]
#[must_use]
pub struct Tune {
    cases: Cases,
    scorer: Scorer,
    /// The given one comes first.
    arms: Vec<Arm>,
    tolerance: f64,
    seed: u64,
}

/// What a search found.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TuneReport {
    /// The job's id.
    pub tune_id: String,
    /// How it ended. A search that confirmed nothing is `completed` too.
    pub status: Status,
    /// Why it did not complete.
    pub error: Option<String>,
    /// The answer, in plain sentences, each on a line.
    pub summary: String,
    /// All that it was charged.
    #[serde(rename = "usage", serialize_with = "as_usage")]
    pub spend: Spend,
    /// The variant that was confirmed, if any was.
    pub chosen: Option<String>,
    /// The given arm and then each variant, as they did in the search.
    pub variants: Vec<VariantReport>,
    /// The finalists against the given arm, on the cases that were not searched on.
    pub confirmations: Vec<Comparison>,
    /// Its trace.
    #[serde(skip)]
    pub trace: PathBuf,
}

/// How a variant did in the search. These figures led to a choice, and so flatter the chosen one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VariantReport {
    /// Its name.
    pub name: String,
    /// How many cases it was scored on.
    pub cases: usize,
    /// Its mean score on those.
    pub score: Option<f64>,
    /// Its cost over the given arm's.
    pub cost_ratio: Option<f64>,
    /// What became of it, in a few words.
    pub outcome: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Findings {
    tolerance: f64,
    chosen: Option<String>,
    variants: Vec<VariantReport>,
    confirmations: Vec<Comparison>,
}

impl Tune {
    /// A search with no variants yet.
    pub fn new(cases: Cases, scorer: Scorer, given: Arm) -> Self {
        Self { cases, scorer, arms: vec![given], tolerance: 0.05, seed: 0 }
    }

    /// Adds a variant.
    pub fn variant(mut self, arm: Arm) -> Self {
        self.arms.push(arm);
        self
    }

    /// Sets how much score may be lost, from 0 to 1. The default is 0.05.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Sets the seed by which the cases are split. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Runs it as `job`. If this is cancelled, the job is left as a killed one is, and can be resumed.
    ///
    /// # Errors
    /// With no variant, fewer than six cases or a case that the scorer cannot use, before any spend,
    /// and when the job cannot be recorded. Whatever else stops it is in the report.
    pub async fn run(self, job: Job) -> Result<TuneReport> {
        let Self { cases, scorer, arms, tolerance, seed } = self;
        if arms.len() < 2 || cases.len() < LEAST_CASES || !(0.0..=1.0).contains(&tolerance) {
            return Err(Error::Invalid(format!(
                "a search takes a variant, at least {LEAST_CASES} cases, and a tolerance from 0 to 1"
            )));
        }
        let order = cases.shuffled(seed);
        let (searched, held_out) = order.split_at((order.len() / 3).min(MOST_SEARCH_CASES));
        let variants = arms
            .iter()
            .map(|arm| VariantReport { name: arm.name.clone(), ..VariantReport::default() })
            .collect();
        let work =
            Work { kind: JobKind::Tune, cases, arms, scorer: Some(scorer), repeats: 1, seed };
        let runner = Runner::open(job, work).await?;

        let mut findings = Findings { tolerance, variants, ..Findings::default() };
        let finalists = findings.search(&runner, searched).await;
        findings.confirm(&runner, finalists, held_out).await;
        runner.decide(FINDINGS, &findings);
        Ok(TuneReport::of(&runner.finish(|job| TuneReport::of(job).summary).await?))
    }
}

/// Has `arms` and the given one do `new` cases. `None` if the job halts first.
async fn run_cases(runner: &Runner, arms: &[usize], new: &[usize]) -> Option<()> {
    let trials = runner.work.trials(new, &[&[0], arms].concat());
    runner.expect(trials.len());
    runner.run(&runner.work.arms, trials, drop).await;
    (!runner.is_halted()).then_some(())
}

fn scores(runner: &Runner, arm: usize, cases: &[usize]) -> Scores {
    let keys: HashSet<String> = cases.iter().map(|case| runner.work.cases[*case].key()).collect();
    Scores::of(&runner.recording(), arm).among(&keys)
}

fn cost(comparison: &Comparison) -> f64 {
    comparison.cost_ratio.unwrap_or(f64::INFINITY)
}

impl Findings {
    /// Gives the finalists: the cheapest that held up, and the best of the others.
    async fn search(&mut self, runner: &Runner, cases: &[usize]) -> Vec<usize> {
        let (mut alive, mut done, floor) =
            (Vec::from_iter(1..runner.work.arms.len()), 0, -self.tolerance - 1e-9);
        let mut standings: Vec<(usize, Comparison)> = Vec::new();
        for end in
            [4, 2, 1].map(|part| (cases.len() / part).max(LEAST_STAGE_CASES).min(cases.len()))
        {
            if end == done || alive.is_empty() {
                continue;
            }
            if run_cases(runner, &alive, &cases[done..end]).await.is_none() {
                return Vec::new();
            }
            done = end;
            let given = scores(runner, 0, &cases[..end]);
            if given.means().is_empty() {
                runner.halt(
                    Status::Failed,
                    "no case of the given arm could be scored; `folkmoot eval` shows why"
                        .to_owned(),
                );
                return Vec::new();
            }
            self.note(0, &given, &given.compare(&given), "given");
            standings.clear();
            for arm in alive {
                let own = scores(runner, arm, &cases[..end]);
                let comparison = own.compare(&given);
                // Halfway to the end of the interval is about one standard error.
                let hope = if end == cases.len() {
                    comparison.difference
                } else {
                    comparison.difference.midpoint(comparison.interval[1])
                };
                let fault = [
                    (comparison.cases == 0, "gave no scores"),
                    (cost(&comparison) >= 1.0, "costs no less"),
                    (hope < floor, "scores lower"),
                ];
                let fault = fault.iter().find(|(applies, _)| *applies).map(|(_, words)| *words);
                self.note(
                    arm,
                    &own,
                    &comparison,
                    fault.unwrap_or("was outdone by another variant"),
                );
                standings.extend(fault.is_none().then_some((arm, comparison)));
            }
            // Those that hold up come first, the cheapest of them at the head.
            let rank = |it: &Comparison| {
                if it.difference >= floor { cost(it) } else { 1.0 - it.difference }
            };
            standings.sort_by(|one, other| rank(&one.1).total_cmp(&rank(&other.1)));
            // The cheapest are the likeliest to fail later, so half of the places go to the best.
            let kept = standings.len().div_ceil(2).max(LEAST_KEPT);
            if let Some(others) = standings.get_mut(kept.div_ceil(2)..) {
                others.sort_by(|one, other| other.1.difference.total_cmp(&one.1.difference));
            }
            standings.truncate(kept);
            alive = standings.iter().map(|(arm, _)| *arm).collect();
        }
        let best = standings
            .iter()
            .skip(1)
            .min_by(|one, other| other.1.difference.total_cmp(&one.1.difference));
        standings.first().into_iter().chain(best).map(|(arm, _)| *arm).collect()
    }

    fn note(&mut self, arm: usize, scores: &Scores, comparison: &Comparison, outcome: &str) {
        let (variant, means) = (&mut self.variants[arm], scores.means());
        (variant.cases, variant.score, variant.cost_ratio) =
            (means.len(), stats::mean(&means), comparison.cost_ratio);
        variant.outcome = outcome.to_owned();
    }

    /// Each finalist has a chance of 2.5% to pass wrongly, so two keep the level of 5%.
    async fn confirm(&mut self, runner: &Runner, finalists: Vec<usize>, cases: &[usize]) {
        for arm in finalists {
            self.variants[arm].outcome = "was not confirmed".to_owned();
            if run_cases(runner, &[arm], cases).await.is_none() {
                return;
            }
            let comparison = scores(runner, arm, cases).compare(&scores(runner, 0, cases));
            let is_confirmed = comparison.interval[0] >= -self.tolerance && cost(&comparison) < 1.0;
            self.confirmations.push(comparison);
            if is_confirmed {
                self.variants[arm].outcome = "was confirmed".to_owned();
                self.chosen = Some(self.variants[arm].name.clone());
                return;
            }
        }
    }

    fn summary(&self, status: Status) -> String {
        let allowed = points(self.tolerance);
        let figures = |it: &Comparison| {
            let (cases, cost) = (
                count(it.cases, "case"),
                times(it).unwrap_or_else(|| "an unknown cost".to_owned()),
            );
            let gap = match it.difference {
                difference if difference.abs() < 1e-9 => "the same as".to_owned(),
                difference => format!(
                    "{} {}",
                    points(difference),
                    if difference > 0.0 { "above" } else { "below" }
                ),
            };
            format!(
                "On {cases} that the search did not use, `{}` scored {gap} {} (95% interval: {}) at {cost}.",
                it.arm,
                it.against,
                span(it.interval)
            )
        };
        let figures: Vec<String> = self.confirmations.iter().map(figures).collect();
        let head = match (&self.chosen, status) {
            (Some(name), _) => {
                format!("The variant `{name}` is cheaper, and is no worse by more than {allowed}.")
            }
            (_, Status::Completed) if figures.is_empty() => {
                "No variant is confirmed: none was both cheaper and as good in the search."
                    .to_owned()
            }
            (_, Status::Completed) => format!(
                "No variant is confirmed to be cheaper and no worse by more than {allowed}; more cases might confirm one."
            ),
            _ => "No variant is confirmed, since the search stopped early.".to_owned(),
        };
        [vec![head], figures].concat().join("\n")
    }
}

impl TuneReport {
    /// The report of the search in `trace`, at no cost. It blocks while it reads.
    ///
    /// # Errors
    /// When that is no search.
    pub fn read(trace: &Trace) -> Result<Self> {
        Ok(Self::of(&JobRecording::of_kind(trace, JobKind::Tune)?))
    }

    /// A row for each variant, under a row of headings.
    #[doc(hidden)]
    pub fn variant_rows(&self) -> Vec<[String; 5]> {
        let figure = |share: Option<f64>| share.map(percent).unwrap_or_default();
        let row = |it: &VariantReport| {
            [
                it.name.clone(),
                it.cases.to_string(),
                figure(it.score),
                figure(it.cost_ratio),
                it.outcome.clone(),
            ]
        };
        let head = ["Variant", "Cases", "Score", "Cost", "Outcome"].map(str::to_owned);
        [head].into_iter().chain(self.variants.iter().map(row)).collect()
    }

    fn of(job: &JobRecording) -> Self {
        let findings: Findings = job.decision(FINDINGS).unwrap_or_default();
        let summary = findings.summary(job.status);
        let Findings { chosen, variants, confirmations, .. } = findings;
        let (tune_id, error, trace) = (job.id.clone(), job.error.clone(), job.path.clone());
        Self {
            tune_id,
            status: job.status,
            error,
            summary,
            spend: job.spend,
            chosen,
            variants,
            confirmations,
            trace,
        }
    }
}
