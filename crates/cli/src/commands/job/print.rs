//! A job's report on the terminal.

use console::style;
use folkmoot::Status;
use folkmoot::app::{AppError, JobReport, Preview};
use folkmoot::eval::{Comparison, EvalReport};
use folkmoot::text::grouped;
use serde_json::{Value, json};

use super::outputs::Outputs;
use crate::args::RunFlags;
use crate::exit::Exit;
use crate::output::{self, Out, one_line, tell};

const FLIPS_SHOWN: usize = 10;

/// A line on an arm, before any spend.
pub(super) fn arm(name: &str, preview: &Preview) -> String {
    let mut models: Vec<&str> = preview.seats.iter().map(|seat| seat.model.as_str()).collect();
    models.sort_unstable();
    models.dedup();
    format!(
        "  {} ({}): {}",
        one_line(name, 120),
        crate::commands::check::kind(preview),
        one_line(&models.join(", "), 300)
    )
}

pub(super) fn conclude(
    report: &JobReport,
    outputs: &Outputs,
    flags: &RunFlags,
) -> Result<Exit, AppError> {
    Out::with(|out| {
        if flags.format.json {
            out.json(&as_json(report, outputs))
        } else {
            as_text(out, report, outputs)
        }
    })?;
    let (id, status, error, spend) = match report {
        JobReport::Batch(it) => (&it.batch_id, it.status, &it.error, it.spend),
        JobReport::Eval(it) => (&it.eval_id, it.status, &it.error, it.spend),
        JobReport::Tune(it, _) => (&it.tune_id, it.status, &it.error, it.spend),
    };
    let id = one_line(id, 40);
    error.iter().for_each(|error| output::error(error));
    if !flags.quiet {
        tell(&style(format!("{status}: {spend}; job {id}")).for_stderr().dim().to_string());
        match status {
            Status::BudgetExhausted => tell(&format!(
                "To go on: folkmoot resume {id}, with a higher --max-tokens or --max-cost"
            )),
            Status::Waiting => tell(&format!(
                "To go on: folkmoot resume {id} --yes, or respond in each case's own run first"
            )),
            _ if !report.is_final() => {
                tell(&format!("To do what is missing: folkmoot resume {id}"))
            }
            _ => {}
        }
    }
    let is_worse =
        matches!(report, JobReport::Eval(report) if outputs.fail_if_worse && report.is_worse());
    Ok(if is_worse && status == Status::Completed { Exit::ConditionMet } else { status.into() })
}

fn as_json(report: &JobReport, outputs: &Outputs) -> Value {
    let (mut json, trace) = match report {
        JobReport::Batch(it) => (json!(it), &it.trace),
        JobReport::Eval(it) => (json!(it), &it.trace),
        JobReport::Tune(it, _) => (json!(it), &it.trace),
    };
    json["trace"] = trace.to_string_lossy().into();
    match report {
        JobReport::Batch(it) if outputs.results.is_none() => {
            json["results"] = it.results.iter().map(|it| it.line(false)).collect()
        }
        JobReport::Tune(_, text) => {
            json["out"] = json!(outputs.team.as_ref().filter(|_| text.is_some()))
        }
        _ => {}
    }
    json
}

fn as_text(out: &mut Out, report: &JobReport, outputs: &Outputs) -> Result<(), AppError> {
    match report {
        JobReport::Batch(_) => Ok(()),
        JobReport::Eval(report) => eval(out, report),
        JobReport::Tune(report, text) => {
            let written = match (&outputs.team, text) {
                (Some(path), Some(_)) => format!("\nThe team is in {}.", path.display()),
                (Some(_), None) => "\nNothing was written.".to_owned(),
                (None, _) => String::new(),
            };
            out.line(&format!("{}{written}\n\nIn the search:", report.summary))?;
            out.table(&report.variant_rows())
        }
    }
}

fn eval(out: &mut Out, report: &EvalReport) -> Result<(), AppError> {
    out.line(&format!("{}\n\n", report.summary))?;
    out.table(&report.arm_rows())?;
    if report.judge_spend.calls > 0 {
        out.line(&format!("The judge spent {} besides.", report.judge_spend))?;
    }
    if !report.comparisons.is_empty() {
        out.line("")?;
        out.table(&report.comparison_rows())?;
    }
    report
        .comparisons
        .iter()
        .filter(|it| !it.flipped.is_empty())
        .try_for_each(|it| flipped(out, it))
}

fn flipped(
    out: &mut Out,
    Comparison { arm, against, flipped, .. }: &Comparison,
) -> Result<(), AppError> {
    let rest = if flipped.len() > FLIPS_SHOWN {
        format!(" ({FLIPS_SHOWN} of {}; --json has all)", grouped(flipped.len() as u64))
    } else {
        String::new()
    };
    out.line(&format!("\nCases that flipped against {}{rest}:", one_line(against, 120)))?;
    let head = ["Case", arm, "Run", against, "Run"].map(str::to_owned);
    let rows = flipped.iter().take(FLIPS_SHOWN).map(|it| {
        let id = it.id.as_str().map_or_else(|| it.id.to_string(), |id| one_line(id, 40));
        let [own, other] =
            [it.score, it.against_score].map(|score| format!("{:.0}%", score * 100.0));
        [id, own, it.run_id.clone(), other, it.against_run_id.clone()]
    });
    out.table(&Vec::from_iter([head].into_iter().chain(rows)))
}
