//! The command on ten times the work.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, ensure};
use folkmoot_bench::{MODEL, QUESTION, cpu_us};
use nix::sys::resource::UsageWho;
use serde_json::json;
use tempfile::TempDir;

use crate::report::{Report, figure, median};
use crate::sides::Bench;

const MOST_GROWTH: f64 = 12.0;
const MOST_MIB: f64 = 200.0;
pub const SOLO: &str = "pattern = 'sequential'\n[[agents]]\nname = 'a'\nmax_output_tokens = 500\n";

/// A home and a folder to work in, with the server as the default model.
pub fn home(bench: &Bench, files: &[(&str, &str)]) -> Result<TempDir> {
    let (home, url) = (TempDir::new()?, bench.url("http"));
    let config = format!(
        "model = 'lab/{MODEL}'\n[providers.lab]\nbase_url = '{url}'\ncontext_window = 4000"
    );
    for (name, text) in [("config.toml", config.as_str())].iter().chain(files) {
        fs::write(home.path().join(name), text)?;
    }
    Ok(home)
}

/// Its CPU in milliseconds, and its peak memory in MiB.
async fn run(bench: &Bench, home: &TempDir, arguments: &str) -> Result<[f64; 2]> {
    let (before, mut command) = (cpu_us(UsageWho::RUSAGE_CHILDREN)?, bench.command(home));
    let mut child = command
        .current_dir(home.path())
        .args(arguments.split(' '))
        .arg("--quiet")
        .stdout(Stdio::null())
        .spawn()?;
    let (status, mut peak_kib) = (format!("/proc/{}/status", child.id().unwrap_or(0)), 0.0);
    while child.try_wait()?.is_none() {
        let text = fs::read_to_string(&status).unwrap_or_default();
        let peak = text
            .split("VmHWM:")
            .nth(1)
            .and_then(|rest| rest.split_whitespace().next()?.parse().ok());
        peak_kib = peak.unwrap_or(peak_kib);
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    ensure!(child.wait().await?.success(), "`folkmoot {arguments}` failed");
    Ok([(cpu_us(UsageWho::RUSAGE_CHILDREN)? - before) / 1_000.0, peak_kib / 1_024.0])
}

async fn medians(bench: &Bench, home: &TempDir, arguments: &str) -> Result<[f64; 2]> {
    let mut runs = Vec::new();
    for _ in 0..bench.repeats {
        runs.push(run(bench, home, arguments).await?);
    }
    Ok([0, 1].map(|figure| median(runs.iter().map(|run| run[figure]))))
}

fn judge_growth(report: &mut Report, measure: &str, small: [f64; 2], large: [f64; 2]) {
    let ([from, to], growth) = ([small[0], large[0]].map(figure), large[0] / small[0]);
    report.target(
        measure,
        &format!("at most {MOST_GROWTH} × the CPU, in under {MOST_MIB} MiB"),
        format!(
            "{growth:.1} × the CPU, from {from} to {to} ms; from {:.0} to {:.0} MiB",
            small[1], large[1]
        ),
        growth <= MOST_GROWTH && large[1] < MOST_MIB,
    );
}

pub async fn cases(bench: &Bench, report: &mut Report) -> Result<()> {
    let cases: String = (0..10_000)
        .map(|id| format!("{}\n", json!({"id": id, "input": QUESTION, "target": "forty two"})))
        .collect();
    let few: String = cases.split_inclusive('\n').take(1_000).collect();
    let home = home(bench, &[("team.toml", SOLO), ("few.jsonl", &few), ("many.jsonl", &cases)])?;
    let small =
        medians(bench, &home, "eval few.jsonl team.toml --score contains --concurrency 16").await?;
    let large =
        medians(bench, &home, "eval many.jsonl team.toml --score contains --concurrency 16")
            .await?;
    judge_growth(report, "From 1,000 to 10,000 cases", small, large);
    Ok(())
}

pub async fn teams(bench: &Bench, report: &mut Report) -> Result<()> {
    let team = |items: usize| {
        let schema = format!(
            "output_schema = {{ type = 'array', examples = [{}] }}",
            json!(Vec::from_iter(0..items))
        );
        let lister = format!(
            "[[agents]]\nname = 'lister'\nmodel = 'mock/mock'\nmax_output_tokens = 60000\n{schema}\n[[agents]]"
        );
        SOLO.replace("[[agents]]", &lister) + "for_each = ''"
    };
    let home = home(
        bench,
        &[("few.toml", &team(1_000)), ("many.toml", &team(10_000)), ("team.toml", SOLO)],
    )?;
    let small = medians(bench, &home, "run few.toml Go --max-tokens 0").await?;
    let large = medians(bench, &home, "run many.toml Go --max-tokens 0").await?;
    judge_growth(report, "From 1,000 to 10,000 items", small, large);

    let mut messages = Vec::new();
    for _ in 0..1_100 {
        messages.push(run(bench, &home, "run team.toml Again --thread t").await?[0]);
    }
    let [early, late] =
        [100, 1_000].map(|start| median(messages[start..start + 100].iter().copied()));
    let measured = format!("{:.1} × the CPU, from {early:.1} to {late:.1} ms", late / early);
    report.target(
        "From a thread's 100th to its 1,000th message",
        "the same, beyond the bytes",
        measured,
        late <= 1.5 * early,
    );
    Ok(())
}
