//! The measures of folkmoot against itself.

use anyhow::{Result, ensure};
use folkmoot_bench::{Cost, Job, Work};

use super::one_turn;
use crate::report::{Report, figure, median};
use crate::server::Script;
use crate::sides::{Bench, Side};

const IDLE_AGENTS: usize = 10_000;
const MOST_IDLE_BYTES: f64 = 4_000.0;
const MOST_GROWTH: f64 = 12.0;

pub async fn idle(bench: &Bench, report: &mut Report) -> Result<()> {
    let kinds = [(Work::Idle, "that share a tool"), (Work::IdleApart, "with a tool each")];
    for (work, kind) in kinds {
        let job = Job { work, agents: IDLE_AGENTS, ..one_turn(bench) };
        let [(_, kib)] = medians(bench, [(Side::Folkmoot, &job)]).await?;
        let bytes = kib * 1_024.0 / IDLE_AGENTS as f64;
        let (measure, measured) =
            (format!("10,000 idle agents {kind}"), format!("{} bytes each", figure(bytes)));
        report.target(&measure, "under 4 KB each", measured, bytes < MOST_IDLE_BYTES);
    }
    Ok(())
}

pub async fn growth(bench: &Bench, report: &mut Report) -> Result<()> {
    let ours = Side::Folkmoot;
    let mut judge = |measure, small: (f64, f64), large: (f64, f64), aside: &str| {
        let (cpu, memory) = (large.0 / small.0, large.1 / small.1);
        report.target(
            measure,
            &format!("at most {MOST_GROWTH} × the CPU and memory"),
            format!("{cpu:.1} × the CPU{aside}, {memory:.1} × the memory"),
            cpu.max(memory) <= MOST_GROWTH,
        );
    };

    let few = Job { agents: 1_000, at_once: 50, warm_up: true, ..one_turn(bench) };
    let many = Job { agents: 10_000, ..few.clone() };
    let [small, large] = medians(bench, [(ours, &few), (ours, &many)]).await?;
    judge("From 1,000 to 10,000 agents", small, large, "");

    // Every request holds the whole history, so ten times the turns send a hundred times the bytes.
    // What the floor takes beyond ten times its own CPU is the price of those bytes.
    let few = Job { agents: 20, at_once: 20, turns: 20, ..one_turn(bench) };
    let many = Job { turns: 200, ..few.clone() };
    let runs = [(ours, &few), (ours, &many), (Side::Floor, &few), (Side::Floor, &many)];
    let [small, large, floor_small, floor_large] = medians(bench, runs).await?;
    let for_bytes = (floor_large.0 - 10.0 * floor_small.0).max(0.0);
    let (whole, floors) = (large.0 / small.0, floor_large.0 / floor_small.0);
    let aside = format!(" ({whole:.0} × with the bytes, and the floor {floors:.0} ×)");
    let beyond = ((large.0 - for_bytes).max(0.0), large.1);
    judge("From 20 to 200 turns, beyond the bytes sent", small, beyond, &aside);

    let few = Job { work: Work::Messages, turns: 10_000, ..one_turn(bench) };
    let many = Job { turns: 100_000, ..few.clone() };
    let [small, large] = medians(bench, [(ours, &few), (ours, &many)]).await?;
    judge("From 10,000 to 100,000 channel messages", small, large, "");
    Ok(())
}

pub async fn recordings(bench: &Bench, report: &mut Report) -> Result<()> {
    let (ours, folder) = (Side::Folkmoot, tempfile::tempdir()?);
    let job = |work, turns: usize| {
        let trace = folder.path().join(format!("{turns}.jsonl")).display().to_string();
        Job { work, turns, trace, ..Job::default() }
    };
    let (target, mut mib) = (format!("at most {MOST_GROWTH} ×"), Vec::new());
    for recording in [2_000, 20_000].map(|steps| job(Work::Record, steps)) {
        bench.run(ours, &recording, Script::default()).await?;
        mib.push(std::fs::metadata(&recording.trace)?.len() as f64 / f64::from(1 << 20));
    }
    let growth = mib[1] / mib[0];
    let measured = format!("{growth:.1} ×, from {:.1} to {:.1} MiB", mib[0], mib[1]);
    report.target(
        "From 2,000 to 20,000 steps, the trace",
        &target,
        measured,
        growth <= MOST_GROWTH,
    );

    for (work, name) in [(Work::Replay, "a replay"), (Work::Resume, "a resume")] {
        let [small, large] =
            medians(bench, [(ours, &job(work, 2_000)), (ours, &job(work, 20_000))]).await?;
        let (cpu, memory) = (large.0 / small.0, large.1 / small.1);
        let [from, to] = [small.0, large.0].map(|micros| figure(micros / 1_000.0));
        report.target(
            &format!("From 2,000 to 20,000 steps, {name}"),
            &format!("{target} the CPU and memory"),
            format!("{cpu:.1} × the CPU, from {from} to {to} ms; {memory:.1} × the memory"),
            cpu.max(memory) <= MOST_GROWTH,
        );
    }
    Ok(())
}

pub async fn prefix(bench: &Bench, report: &mut Report) -> Result<()> {
    let debate = Job { work: Work::Debate, agents: 3, turns: 5, ..one_turn(bench) };
    let tool_loop = Job { turns: 50, ..one_turn(bench) };
    let script = Script { compares_prompts: true, ..Script::default() };
    for (name, job) in [("5-round debate", debate), ("50-turn tool loop", tool_loop)] {
        let seen = bench.run(Side::Folkmoot, &job, script).await?.counters;
        let (repeated, earlier) = (seen.repeated_bytes, seen.earlier_bytes);
        ensure!(earlier > 0, "no prompt of the {name} followed another");
        report.target(
            &format!("Previous prompt repeated, {name}"),
            "all of it",
            format!("{} of {} bytes", figure(repeated as f64), figure(earlier as f64)),
            repeated == earlier,
        );
    }
    Ok(())
}

/// The CPU time in µs of each job, and the KiB by which it grew the process.
async fn medians<const N: usize>(
    bench: &Bench,
    jobs: [(Side, &Job); N],
) -> Result<[(f64, f64); N]> {
    let mut costs = [const { Vec::<Cost>::new() }; N];
    for _ in 0..bench.repeats {
        for ((side, job), costs) in jobs.iter().zip(&mut costs) {
            costs.push(bench.run(*side, job, Script::default()).await?.cost()?);
        }
    }
    Ok(costs.map(|costs| {
        let growth = costs.iter().map(|cost| cost.peak_kib - cost.before_kib);
        (median(costs.iter().map(|cost| cost.cpu_us)), median(growth))
    }))
}
