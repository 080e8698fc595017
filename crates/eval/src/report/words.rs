//! An eval's answer in plain sentences, and its tables.

use folkmoot_core::Status;
use folkmoot_core::text::grouped;

use super::{ArmReport, Comparison, EvalReport, Verdict};

pub(crate) fn percent(score: f64) -> String {
    format!("{:.0}%", score * 100.0)
}

/// The size of a difference. Under one point it has a decimal, so that it does not read as none.
pub(crate) fn points(difference: f64) -> String {
    match difference.abs() * 100.0 {
        size if size > 0.0 && size < 0.95 => format!("{size:.1} points"),
        size => count(size.round() as usize, "point"),
    }
}

pub(crate) fn span([low, high]: [f64; 2]) -> String {
    format!("{:+.0} to {:+.0}", low * 100.0, high * 100.0)
}

pub(crate) fn count(count: usize, thing: &str) -> String {
    format!("{} {thing}{}", grouped(count as u64), if count == 1 { "" } else { "s" })
}

/// What the arm cost beside the other, as in "5.2 times the cost".
pub(crate) fn times(comparison: &Comparison) -> Option<String> {
    let unit = if comparison.is_in_dollars { "cost" } else { "tokens" };
    Some(match comparison.cost_ratio? {
        ratio if ratio >= 1.05 => format!("{ratio:.1} times the {unit}"),
        ratio if ratio > 0.95 => format!("about the same {unit}"),
        ratio => format!("{} of the {unit}", percent(ratio)),
    })
}

pub(super) fn summary(report: &EvalReport, planned: usize) -> String {
    let Some((first, (score, [low, high]))) =
        report.arms.first().and_then(|arm| Some((arm, arm.score.zip(arm.interval)?)))
    else {
        return "The first arm has no scored case.".to_owned();
    };
    let (name, cases) = (&first.name, count(first.cases, "case"));
    let mut sentences = vec![format!(
        "{name} scored {} on {cases} (95% interval: {} to {}).",
        percent(score),
        percent(low),
        percent(high)
    )];
    for (position, comparison) in report.comparisons.iter().enumerate() {
        let member = report.arms.get(position + 1).and_then(|arm| arm.without.as_deref());
        sentences.push(match member {
            _ if comparison.cases == 0 => {
                format!("It has no scored case in common with {}.", comparison.against)
            }
            Some(member) => format!("{}, {}", of_member(member, comparison), certainty(comparison)),
            None => format!("{}, {}", of_arm(comparison), certainty(comparison)),
        });
    }
    sentences.extend(advice(report));
    let total = |of: fn(&ArmReport) -> usize| report.arms.iter().map(of).sum::<usize>();
    for (runs, thing) in [
        (total(|arm| arm.outages), "an outage"),
        (total(|arm| arm.scorer_failures), "a failure of the scorer"),
    ] {
        sentences.extend(
            (runs > 0)
                .then(|| format!("The scores leave out {} with {thing}.", count(runs, "run"))),
        );
    }
    if report.status != Status::Completed && report.arms.iter().any(|arm| arm.cases < planned) {
        sentences
            .push(format!("The eval stopped before all {} were done.", count(planned, "case")));
    }
    sentences.join("\n")
}

fn of_arm(comparison: &Comparison) -> String {
    let (other, size) = (&comparison.against, points(comparison.difference));
    let cost = times(comparison).map(|cost| format!(" at {cost}")).unwrap_or_default();
    match comparison.difference {
        difference if difference.abs() < 1e-9 => format!("It scored the same as {other}{cost}"),
        difference => format!(
            "It scored {size} {} {other}{cost}",
            if difference > 0.0 { "above" } else { "below" }
        ),
    }
}

fn of_member(member: &str, comparison: &Comparison) -> String {
    let unit = if comparison.is_in_dollars { "cost" } else { "tokens" };
    let cost = comparison.cost_ratio.map(|ratio| match 1.0 - 1.0 / ratio {
        share if share >= 0.0 => format!(" and accounts for {} of the {unit}", percent(share)),
        _ => format!(" and saves {} of the {unit}", percent(1.0 - ratio)),
    });
    let verb = if comparison.difference < -1e-9 { "loses" } else { "adds" };
    format!(
        "The member {member} {verb} {}{}",
        points(comparison.difference),
        cost.unwrap_or_default()
    )
}

fn certainty(comparison: &Comparison) -> String {
    match (comparison.verdict, comparison.cases_needed) {
        (Verdict::Undecided, Some(needed)) if needed > comparison.cases as u64 => {
            format!(
                "which could be chance; about {} cases would be needed to be sure.",
                grouped(needed)
            )
        }
        (Verdict::Undecided, Some(_)) => {
            "which could be chance; somewhat more cases would tell.".to_owned()
        }
        (Verdict::Undecided, None) => {
            format!("though the true gap could be from {} points.", span(comparison.interval))
        }
        _ => "which is more than chance explains.".to_owned(),
    }
}

/// Names a cheaper arm that the first was not shown to beat.
fn advice(report: &EvalReport) -> Option<String> {
    let others = report.comparisons.iter().take(report.arms.len() - 1).filter(|it| it.cases > 0);
    let is_cheaper = |it: &&Comparison| it.cost_ratio.is_some_and(|ratio| ratio >= 1.05);
    let unbeaten = others.filter(is_cheaper).filter(|it| it.verdict != Verdict::Better);
    let rank = |it: &Comparison| (it.verdict == Verdict::Worse, it.cost_ratio.unwrap_or(0.0));
    let best = unbeaten.max_by(|one, other| {
        rank(one).partial_cmp(&rank(other)).unwrap_or(std::cmp::Ordering::Equal)
    })?;
    let member = report
        .arms
        .iter()
        .find(|arm| arm.name == best.against)
        .and_then(|arm| arm.without.as_ref());
    Some(match (best.verdict, member) {
        (Verdict::Worse, Some(member)) => {
            format!("Leave {member} out, which is better and cheaper.")
        }
        (Verdict::Worse, None) => format!("Use {}, which is better and cheaper.", best.against),
        (_, Some(member)) => {
            format!("These cases do not show that the member {member} is worth its cost.")
        }
        _ => format!(
            "These cases do not show that {} is worth its cost over {}.",
            best.arm, best.against
        ),
    })
}

impl EvalReport {
    /// A row for each arm, under a row of headings.
    #[doc(hidden)]
    pub fn arm_rows(&self) -> Vec<[String; 7]> {
        let row = |arm: &ArmReport| {
            let troubles = [
                (arm.failures, "failed"),
                (arm.capped, "capped"),
                (arm.outages, "lost to outages"),
                (arm.scorer_failures, "not scored"),
            ];
            let troubles = troubles
                .iter()
                .filter(|(runs, _)| *runs > 0)
                .map(|(runs, what)| format!("{runs} {what}"));
            let remarks: Vec<String> = arm
                .samples
                .map(|it| format!("up to {}", count(it as usize, "sample")))
                .into_iter()
                .chain(troubles)
                .collect();
            [
                arm.name.clone(),
                grouped(arm.cases as u64),
                arm.score.map(percent).unwrap_or_default(),
                arm.interval.map(|ends| ends.map(percent).join(" to ")).unwrap_or_default(),
                arm.tokens_per_run.map(|tokens| grouped(tokens.round() as u64)).unwrap_or_default(),
                arm.usd_per_run
                    .filter(|usd| *usd > 0.0)
                    .map(|usd| format!("${usd:.5}"))
                    .unwrap_or_default(),
                remarks.join(", "),
            ]
        };
        let head =
            ["Arm", "Cases", "Score", "95% interval", "Tokens per run", "Cost per run", "Remarks"]
                .map(str::to_owned);
        [head].into_iter().chain(self.arms.iter().map(row)).collect()
    }

    /// A row for each comparison, under a row of headings.
    #[doc(hidden)]
    pub fn comparison_rows(&self) -> Vec<[String; 6]> {
        let row = |it: &Comparison| {
            let (cases, points) =
                (grouped(it.cases as u64), format!("{:+.1}", it.difference * 100.0));
            [
                it.against.clone(),
                cases,
                points,
                span(it.interval),
                format!("{:.3}", it.p_value),
                it.verdict.to_string(),
            ]
        };
        let head =
            ["Against", "Cases", "Points", "95% interval", "p", "Verdict"].map(str::to_owned);
        [head].into_iter().chain(self.comparisons.iter().map(row)).collect()
    }
}
