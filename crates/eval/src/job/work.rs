//! What a job is to do, and the order in which it does it.

use folkmoot_core::{Budget, Error, Money, Result, Spend, Status};

use super::JobKind;
use crate::scorer::Method;
use crate::{Arm, CaseResult, Cases, Ending, Scorer};

/// What a job is to do.
pub(crate) struct Work {
    pub(crate) kind: JobKind,
    pub(crate) cases: Cases,
    pub(crate) arms: Vec<Arm>,
    pub(crate) scorer: Option<Scorer>,
    pub(crate) repeats: u32,
    pub(crate) seed: u64,
}

/// One run of one arm on one case, each by its position.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Trial {
    pub(crate) case: usize,
    pub(crate) repeat: u32,
    pub(crate) arm: usize,
}

impl Work {
    pub(super) fn judge(&self) -> Option<&Arm> {
        match &self.scorer.as_ref()?.method {
            Method::Judge(judge) => Some(&judge.arm),
            _ => None,
        }
    }

    /// The sum of the caps of all its runs.
    pub(super) fn default_budget(&self) -> Budget {
        let answering = self.arms.iter().filter(|arm| arm.solver.is_some());
        let budgets: Vec<Budget> = answering
            .chain(self.arms.iter().filter_map(|_| self.judge()))
            .map(|arm| arm.budget)
            .collect();
        let runs = self.cases.len() as u64 * u64::from(self.repeats);
        let sum = |cap: fn(&Budget) -> Option<u64>| {
            let each = budgets
                .iter()
                .try_fold(0_u64, |sum, budget| Some(sum.saturating_add(cap(budget)?)))?;
            Some(each.saturating_mul(runs)).filter(|_| !budgets.is_empty())
        };
        let cost = sum(|budget| budget.max_cost().map(Money::nanos)).map(Money::from_nanos);
        Budget::unlimited()
            .with_tokens(sum(Budget::max_tokens))
            .with_cost(cost)
            .with_calls(sum(Budget::max_calls))
    }

    pub(super) fn check(&self) -> Result<()> {
        let is_twin = |(position, arm): &(usize, &Arm)| {
            self.arms[..*position].iter().any(|other| other.name == arm.name)
        };
        if let Some((_, arm)) = self.arms.iter().enumerate().find(is_twin) {
            return Err(Error::Invalid(format!("two arms are called `{}`; rename one", arm.name)));
        }
        if self.arms.is_empty() || !(1..=100).contains(&self.repeats) {
            return Err(Error::Invalid(
                "a job takes at least one arm, and 1 to 100 repeats".to_owned(),
            ));
        }
        self.scorer.iter().try_for_each(|scorer| scorer.check(&self.cases))
    }

    pub(crate) fn number(&self, Trial { case, repeat, arm }: Trial) -> u64 {
        (case as u64 * u64::from(self.repeats) + u64::from(repeat)) * self.arms.len() as u64
            + arm as u64
            + 1
    }

    /// The trials of `arms` on `cases`, case by case, so that a job which is cut short has pairs. The
    /// arms take turns to go first.
    pub(crate) fn trials(&self, cases: &[usize], arms: &[usize]) -> Vec<Trial> {
        let repeats =
            cases.iter().flat_map(|case| (0..self.repeats).map(move |repeat| (*case, repeat)));
        let in_turn = |(turn, (case, repeat))| {
            (0..arms.len()).map(move |at| Trial {
                case,
                repeat,
                arm: arms[(at + turn) % arms.len()],
            })
        };
        repeats.enumerate().flat_map(in_turn).collect()
    }

    /// A result for `trial` before its run has started.
    pub(crate) fn blank_result(&self, trial: Trial) -> CaseResult {
        let case = &self.cases[trial.case];
        CaseResult {
            id: case.id().clone(),
            key: case.key(),
            arm: self.arms[trial.arm].name.clone(),
            repeat: trial.repeat + 1,
            run_id: None,
            status: Status::Cancelled,
            ending: Ending::Unfinished,
            output: String::new(),
            data: None,
            error: None,
            spend: Spend::default(),
            score: None,
            score_error: None,
        }
    }
}
