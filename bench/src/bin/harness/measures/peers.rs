//! The measures that every side takes part in.

use anyhow::Result;
use folkmoot_bench::Job;

use super::one_turn;
use crate::report::{Column, Report};
use crate::server::Script;
use crate::sides::{Bench, Run, Side};

const MOST_TIMES_THE_FLOOR: f64 = 1.5;
const IN_FLIGHT: usize = 1_000;
/// A start is short, and so varies more than the other measures do.
const STARTS_PER_REPEAT: usize = 5;

pub async fn calls(bench: &Bench, report: &mut Report, stream: bool) -> Result<()> {
    let sample = async |side: Side| {
        let agents = if side.script().is_some() { 200 } else { 5_000 };
        let job = Job { agents, at_once: 50, stream, warm_up: true, ..one_turn(bench) };
        let cost = bench.run(side, &job, Script::default()).await?.cost()?;
        Ok(cost.cpu_us / (2 * agents) as f64)
    };
    let (heading, measure) = match stream {
        false => ("call, µs", "CPU for a model call"),
        true => ("streamed call, µs", "CPU for a streamed model call"),
    };
    let column = in_turn(bench, heading, libraries(bench), bench.repeats, sample).await?;
    judge(report, measure, &column, Side::Folkmoot);
    report.columns.push(column);
    Ok(())
}

pub async fn flight(bench: &Bench, report: &mut Report) -> Result<()> {
    let job = Job { agents: IN_FLIGHT, at_once: IN_FLIGHT, ..one_turn(bench) };
    let script = Script { gather: Some(IN_FLIGHT), ..Script::default() };
    let sample = async |side| Ok(bench.run(side, &job, script).await?.cost()?.peak_kib / 1_024.0);
    let heading = "1,000 in flight, MiB";
    let column = in_turn(bench, heading, libraries(bench), bench.repeats, sample).await?;
    judge(report, "Peak memory with 1,000 agents in flight", &column, Side::Folkmoot);
    report.columns.push(column);
    Ok(())
}

pub async fn start(bench: &Bench, report: &mut Report) -> Result<()> {
    for scheme in ["http", "https"] {
        let job = Job { url: bench.url(scheme), stream: true, tool: false, ..one_turn(bench) };
        let milliseconds = |run: Run| run.whole_cpu_us / 1_000.0;
        let sample = async |side| bench.run(side, &job, Script::default()).await.map(milliseconds);
        let (name, repeats) = (scheme.to_uppercase(), STARTS_PER_REPEAT * bench.repeats);
        let heading = format!("start, {name}, ms");
        let column = in_turn(bench, &heading, bench.sides.clone(), repeats, sample).await?;
        let measure = format!("CPU from the command's start through one call, {name}");
        judge(report, &measure, &column, Side::Command);
        report.columns.push(column);
    }
    Ok(())
}

fn libraries(bench: &Bench) -> Vec<Side> {
    bench.sides.iter().copied().filter(|side| *side != Side::Command).collect()
}

/// The sides take turns, so that a change in the machine's load meets them all.
async fn in_turn(
    bench: &Bench,
    heading: &str,
    sides: Vec<Side>,
    rust_repeats: usize,
    sample: impl AsyncFn(Side) -> Result<f64>,
) -> Result<Column> {
    let mut column = Column::new(heading);
    for repeat in 0..rust_repeats.max(bench.python_repeats) {
        for &side in &sides {
            if repeat < if side.script().is_some() { bench.python_repeats } else { rust_repeats } {
                column.add(side, sample(side).await?);
            }
        }
    }
    Ok(column)
}

fn judge(report: &mut Report, measure: &str, column: &Column, ours: Side) {
    let [Some(ours), Some(floor), Some(rig)] =
        [ours, Side::Floor, Side::Rig].map(|side| column.median(side))
    else {
        return;
    };
    report.target(
        measure,
        &format!("at most {MOST_TIMES_THE_FLOOR} × the floor, and below rig"),
        format!("{:.2} × the floor, {:.2} × rig", ours / floor, ours / rig),
        ours <= MOST_TIMES_THE_FLOOR * floor && ours < rig,
    );
}
