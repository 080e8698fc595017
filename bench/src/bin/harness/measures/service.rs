//! A server over many runs, and a home that is full of them.

use std::fs;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result};
use folkmoot_bench::{KEY, QUESTION};
use reqwest::Client;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::task::JoinSet;

use super::command::{SOLO, home};
use crate::report::{Report, figure, median};
use crate::sides::{Bench, output};

const CLIENTS: usize = 20;
const MOST_GROWTH: f64 = 1.2;
const RUNS_IN_A_HOME: u64 = 100_000;

pub async fn memory(bench: &Bench, report: &mut Report) -> Result<()> {
    let home = home(bench, &[("solo.toml", SOLO)])?;
    let command = |arguments: &str| {
        let mut command = bench.command(&home);
        command.current_dir(home.path()).env("TOKEN", KEY.repeat(4)).args(arguments.split(' '));
        command
    };
    output(&mut command("budget set daily --per day --each user --max-calls 1000000")).await?;
    let mut serve = command("serve --port 0 --dir . --api-token-env TOKEN --budget daily");
    let mut server =
        serve.stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn()?;
    let mut lines = BufReader::new(server.stdout.take().context("no stdout")?).lines();
    let line = lines.next_line().await?.context("the server did not start")?;
    let url = format!("{}v1/chat/completions", line.split('?').next().unwrap_or_default());

    let mut sizes = Vec::new();
    for runs in [1_000, 9_000] {
        let mut clients = JoinSet::new();
        for number in 0..CLIENTS {
            let messages = json!([{"role": "user", "content": QUESTION}]);
            let body = json!({"model": "solo", "messages": messages, "user": number.to_string(), "stream": number % 2 == 0});
            let request = Client::new().post(&url).bearer_auth(KEY.repeat(4));
            let request = request.header("content-type", "application/json").body(body.to_string());
            clients.spawn(async move {
                for _ in 0..runs / CLIENTS {
                    request
                        .try_clone()
                        .context("no copy")?
                        .send()
                        .await?
                        .error_for_status()?
                        .bytes()
                        .await?;
                }
                anyhow::Ok(())
            });
        }
        clients.join_all().await.into_iter().collect::<Result<()>>()?;
        let status = fs::read_to_string(format!("/proc/{}/status", server.id().unwrap_or(0)))?;
        let kib = status
            .split("VmRSS:")
            .nth(1)
            .and_then(|it| it.split_whitespace().next()?.parse::<f64>().ok());
        sizes.push(kib.context("the server's memory cannot be read")? / 1_024.0);
    }
    report.target(
        "A server, from 1,000 to 10,000 runs",
        "at most 1.2 times the memory",
        format!("from {} to {} MiB", figure(sizes[0]), figure(sizes[1])),
        sizes[1] <= sizes[0] * MOST_GROWTH,
    );
    Ok(())
}

pub async fn full_home(bench: &Bench, report: &mut Report) -> Result<()> {
    let home = home(bench, &[("solo.toml", SOLO)])?;
    let run = async |arguments: &str| {
        let start = Instant::now();
        let printed =
            output(bench.command(&home).current_dir(home.path()).args(arguments.split(' ')))
                .await?;
        anyhow::Ok((start.elapsed().as_secs_f64(), printed))
    };
    let first: Value =
        serde_json::from_slice(&run("run solo.toml Marker --json --quiet").await?.1)?;
    let (id, trace) = first["run_id"].as_str().zip(first["trace"].as_str()).context("no run")?;
    let trace = fs::read_to_string(trace)?;
    for number in 1..RUNS_IN_A_HOME {
        let (copy, request) = (format!("{number:012x}"), format!("Where is the order {number}?"));
        fs::write(
            home.path().join(format!("traces/{copy}.jsonl")),
            trace.replace(id, &copy).replace("Marker", &request),
        )?;
    }
    let (indexed, _) = run("trace list --limit 1").await?;
    report.target("100,000 runs, making the index", "none", format!("{} s", figure(indexed)), true);
    for arguments in [
        "trace list --limit 50",
        "trace list --search 77777",
        "spend --by model",
        "run solo.toml Hi --quiet",
    ] {
        let mut times = Vec::new();
        for _ in 0..5 {
            times.push(run(arguments).await?.0);
        }
        let time = median(times.into_iter());
        report.target(
            &format!("100,000 runs, `{arguments}`"),
            "under a second",
            format!("{time:.2} s"),
            time < 1.0,
        );
    }
    Ok(())
}
