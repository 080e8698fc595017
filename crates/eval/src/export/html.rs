//! An eval as one page, which has no script and loads nothing.

use std::collections::HashMap;

use folkmoot_core::text::excerpt;

use super::{escaped, plot};
use crate::cases::text_of;
use crate::report::{count, percent};
use crate::{Comparison, EvalReport, Flip};

const FLIPS_SHOWN: usize = 200;
const OUTPUT_CHARS: usize = 4_000;

impl EvalReport {
    /// The report as a page that opens offline, with a plot of score against cost and the answers to
    /// the cases that flipped.
    pub fn to_html(&self) -> String {
        let outputs: HashMap<&str, &str> = self
            .results
            .iter()
            .filter_map(|it| Some((it.run_id.as_deref()?, it.output.as_str())))
            .collect();
        let comparisons = match self.comparisons.first() {
            Some(first) => format!(
                "<h2>{} against the others</h2>\n{}",
                escaped(&first.arm),
                table(&self.comparison_rows())
            ),
            None => String::new(),
        };
        let flipped: String = self
            .comparisons
            .iter()
            .filter(|it| !it.flipped.is_empty())
            .map(|it| flips(it, &outputs))
            .collect();
        let (id, scorer, style) =
            (escaped(&self.eval_id), escaped(&self.scorer), include_str!("report.css"));
        format!(
            "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <title>Eval {id}</title>\n<style>\n{style}</style>\n</head>\n<body>\n<main>\n<h1>Eval {id}</h1>\n\
             <p class=\"summary\">{}</p>\n<p>It ended as {}, was scored by <code>{scorer}</code>, and spent {}.</p>\n\
             <h2>Score against cost</h2>\n{}{}{comparisons}{flipped}</main>\n</body>\n</html>\n",
            escaped(&self.summary),
            self.status,
            self.spend,
            plot::score_against_cost(&self.arms),
            table(&self.arm_rows()),
        )
    }
}

fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let row = |(position, cells): (usize, &[String; N])| {
        let element = if position == 0 { "th" } else { "td" };
        format!(
            "<tr>{}</tr>\n",
            String::from_iter(
                cells.iter().map(|cell| format!("<{element}>{}</{element}>", escaped(cell)))
            )
        )
    };
    format!(
        "<div class=\"wide\"><table>\n{}</table></div>\n",
        String::from_iter(rows.iter().enumerate().map(row))
    )
}

fn flips(comparison: &Comparison, outputs: &HashMap<&str, &str>) -> String {
    let (arm, against) = (escaped(&comparison.arm), escaped(&comparison.against));
    let answer = |name: &str, run_id: &str| {
        let output = outputs
            .get(run_id)
            .map(|text| format!("<pre>{}</pre>", escaped(&excerpt(text, OUTPUT_CHARS))));
        format!(
            "<p>{name}, in the run <code>{}</code></p>{}",
            escaped(run_id),
            output.unwrap_or_default()
        )
    };
    let flip = |it: &Flip| {
        let (id, own, other) =
            (escaped(&text_of(&it.id)), percent(it.score), percent(it.against_score));
        let answers = answer(&arm, &it.run_id) + &answer(&against, &it.against_run_id);
        format!(
            "<details><summary>Case {id}: {arm} {own}, {against} {other}</summary>{answers}</details>\n"
        )
    };
    let total = comparison.flipped.len();
    let rest = if total > FLIPS_SHOWN {
        format!("<p>Only the first {FLIPS_SHOWN} are shown.</p>\n")
    } else {
        String::new()
    };
    let shown: String = comparison.flipped.iter().take(FLIPS_SHOWN).map(flip).collect();
    format!("<h2>{} flipped against {against}</h2>\n{shown}{rest}", count(total, "case"))
}
