//! What the meter adds to a request, beside the same request sent directly.

use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use folkmoot_bench::{KEY, MODEL, QUESTION, cpu_us};
use nix::sys::resource::UsageWho;
use reqwest::Client;
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::report::{Report, median};
use crate::sides::Bench;

const REQUESTS: usize = 1_000;
/// Says where the meter is, and waits for the end of its input.
const PROGRAM: &str = "echo $OPENAI_BASE_URL $OPENAI_API_KEY; read line; true";

/// The milliseconds until the first byte of the reply's body.
async fn first_byte(client: &Client, (url, key): (&str, &str), body: &str) -> Result<f64> {
    let request = client.post(format!("{url}/chat/completions")).bearer_auth(key);
    let (request, start) = (request.body(body.to_owned()), Instant::now());
    let mut response = request.send().await?.error_for_status()?;
    response.chunk().await?.context("the reply is empty")?;
    let time = start.elapsed();
    response.bytes().await?;
    Ok(time.as_secs_f64() * 1e3)
}

pub async fn overhead(bench: &Bench, report: &mut Report) -> Result<()> {
    for (name, history_bytes) in [("a short request", 0), ("a request of 50 KB", 50_000)] {
        let (home, direct, client) = (TempDir::new()?, bench.url("http"), Client::new());
        let (before, mut command) = (cpu_us(UsageWho::RUSAGE_CHILDREN)?, bench.command(&home));
        command.env("OPENAI_BASE_URL", &direct).env("OPENAI_API_KEY", KEY);
        command.args(["exec", "--quiet", "--max-tokens", "1000000000", "/bin/sh", "-c", PROGRAM]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut lines = BufReader::new(child.stdout.take().context("no stdout")?).lines();
        let line = lines.next_line().await?.context("the program did not start")?;
        let metered = line.split_once(' ').context("the program got no address")?;

        let said = |role: &str, text: String| json!({"role": role, "content": text});
        let (mut plain, mut through) = (Vec::new(), Vec::new());
        for number in 0..REQUESTS {
            let history = (0..history_bytes / 1_000)
                .map(|turn| said(["user", "assistant"][turn % 2], "word ".repeat(200)));
            let messages: Vec<_> =
                history.chain([said("user", format!("{QUESTION} {number}"))]).collect();
            let body = json!({"model": MODEL, "stream": true, "messages": messages}).to_string();
            plain.push(first_byte(&client, (&direct, KEY), &body).await?);
            through.push(first_byte(&client, metered, &body).await?);
        }
        ensure!(child.wait().await?.success(), "`folkmoot exec` failed");

        let cpu = (cpu_us(UsageWho::RUSAGE_CHILDREN)? - before) / 1e3 / REQUESTS as f64;
        let [plain, through] = [plain, through].map(|times| median(times.into_iter()));
        report.target(
            &format!("The meter, {name}"),
            "adds under 1 ms of CPU, and under 2 ms to the first byte",
            format!("{cpu:.2} ms of CPU; first byte in {through:.2} ms beside {plain:.2}"),
            cpu < 1.0 && through - plain < 2.0,
        );
    }
    Ok(())
}
