//! The plot of score against cost, as SVG.

use folkmoot_core::text::{excerpt, grouped};

use super::escaped;
use crate::ArmReport;
use crate::report::percent;

const LEFT: f64 = 56.0;
const RIGHT: f64 = 550.0;
const TOP: f64 = 16.0;
const BOTTOM: f64 = 316.0;
const LINE_HEIGHT: f64 = 19.0;

pub(super) fn score_against_cost(arms: &[ArmReport]) -> String {
    let arms: Vec<(&ArmReport, f64, [f64; 2])> =
        arms.iter().filter_map(|arm| Some((arm, arm.score?, arm.interval?))).collect();
    let dollars = arms.iter().map(|(arm, ..)| arm.usd_per_run).collect::<Option<Vec<f64>>>();
    let dollars = dollars.filter(|costs| costs.iter().any(|cost| *cost > 0.0));
    let unit = if dollars.is_some() { "US dollars" } else { "Tokens" };
    let costs = dollars.clone().unwrap_or_else(|| {
        arms.iter().map(|(arm, ..)| arm.tokens_per_run.unwrap_or(0.0)).collect()
    });
    let step = round_step(
        costs.iter().copied().fold(if dollars.is_some() { 0.0 } else { 4.0 }, f64::max) / 4.0,
    );
    let (x, y) = (
        |cost: f64| LEFT + (RIGHT - LEFT) * cost / (4.0 * step),
        |score: f64| BOTTOM - (BOTTOM - TOP) * score,
    );

    let mut shapes = String::new();
    for tick in (0..=4).map(f64::from) {
        let (cost, decimals) = (tick * step, (-step.log10().floor()).max(0.0) as usize);
        let label =
            if dollars.is_some() { format!("${cost:.decimals$}") } else { grouped(cost as u64) };
        let (across, up, score) = (x(cost), y(tick / 4.0), percent(tick / 4.0));
        shapes += &format!(
            "<path class=\"grid\" d=\"M{LEFT} {up}H{RIGHT}M{across:.1} {TOP}V{BOTTOM}\"/>\
             <text x=\"48\" y=\"{up}\" dy=\"4\" text-anchor=\"end\">{score}</text>\
             <text x=\"{across:.1}\" y=\"336\" text-anchor=\"middle\">{label}</text>\n"
        );
    }
    // Points often lie close together, so they have numbers, and the names stand beside the plot.
    let mut points = String::new();
    for (number, ((arm, score, [low, high]), cost)) in (1..).zip(arms.iter().zip(costs)) {
        let (across, up, from, to) = (x(cost), y(*score), y(*low), y(*high));
        let (class, name) =
            (if number == 1 { "arm first" } else { "arm" }, escaped(&excerpt(&arm.name, 20)));
        let row = TOP + f64::from(number) * LINE_HEIGHT;
        shapes += &format!(
            "<g class=\"{class}\"><path d=\"M{across:.1} {from:.1}m-4 0h8m-4 0V{to:.1}m-4 0h8\"/>\
             <text x=\"570\" y=\"{row}\">{number}. {name}</text></g>\n"
        );
        points += &format!(
            "<g class=\"{class}\"><circle cx=\"{across:.1}\" cy=\"{up:.1}\" r=\"7\"/>\
             <text class=\"number\" x=\"{across:.1}\" y=\"{up:.1}\" dy=\"3.5\">{number}</text></g>\n"
        );
    }
    format!(
        "<svg viewBox=\"0 0 730 364\" role=\"img\" aria-label=\"The score of each arm, with its 95% interval, against its cost\">\n\
         {shapes}{points}<text x=\"303\" y=\"358\" text-anchor=\"middle\">{unit} per run</text>\n</svg>\n"
    )
}

/// The least round number that is at least `size`.
fn round_step(size: f64) -> f64 {
    let power = 10_f64.powf(size.log10().floor());
    (size / power).ceil() * power
}
