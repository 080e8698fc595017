//! The embedded model, as the command runs it, beside llama-server on the same file and threads.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use folkmoot::trace::Trace;
use folkmoot::{Event, Record, Usage};
use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::json;
use tempfile::TempDir;
use tokio::process::Child;

use crate::report::{Report, figure, median};
use crate::sides::{Bench, install, isolated, output};

const LEAST_SHARE: f64 = 0.7;
const MOST_REPEATS: usize = 3;
/// The embedded model's own limit.
const MOST_THREADS: usize = 16;
const SYSTEM: &str = "You tell stories.";
const SHORT_PROMPT: &str = "Write a long story about a ferry.";
/// This pattern adds no words to the prompt.
const ALONE: &str = "pattern = 'sequential'";
const TWO_ROUNDS: &str =
    "pattern = 'debate'\nrounds = 2\n[[agents]]\nname = 'other'\nmodel = 'mock/mock'";
const REPLY_TOKENS: u64 = 96;
/// One for each agent that writes at the same time as the others.
const SUBJECTS: [&str; 4] = ["ferries", "dragons", "miners", "robots"];

pub async fn speed(bench: &Bench, report: &mut Report) -> Result<()> {
    let [server, model]: [PathBuf; 2] =
        install("llama").await?.try_into().map_err(|paths| anyhow!("not two paths: {paths:?}"))?;
    let llama = Llama::start(&server, &model).await?;
    let long_prompt =
        "The ferry leaves the harbour at dawn, and the lighthouse keeper waves. ".repeat(24);

    let (mut reading, mut writing) = (Vec::new(), Vec::new());
    for _ in 0..bench.repeats.min(MOST_REPEATS) {
        let (usage, seconds) = calls(bench, &team(&model, ALONE, 1), &long_prompt).await?[0];
        let theirs = llama.timings(SYSTEM, &long_prompt, 1).await?;
        ensure!(theirs.prompt_n == usage.input_tokens, "the prompts differ: {usage:?}, {theirs:?}");
        reading.push((usage.input_tokens as f64 / seconds, theirs.prompt_per_second));

        let (usage, seconds) =
            calls(bench, &team(&model, ALONE, REPLY_TOKENS), SHORT_PROMPT).await?[0];
        let theirs = llama.timings(SYSTEM, SHORT_PROMPT, usage.output_tokens).await?;
        writing.push((usage.output_tokens as f64 / seconds, theirs.predicted_per_second));
    }
    for (phase, rates) in [("prompt", reading), ("generation", writing)] {
        let ours = median(rates.iter().map(|(ours, _)| *ours));
        let theirs = median(rates.iter().map(|(_, theirs)| *theirs));
        report.target(
            &format!("Embedded model, {phase}"),
            &format!("at least {:.0}% of llama-server", 100.0 * LEAST_SHARE),
            format!("{} tokens/s beside {}", figure(ours), figure(theirs)),
            ours >= LEAST_SHARE * theirs,
        );
    }

    together(bench, report, &model, &llama).await?;

    let [(first, _), (second, _)] =
        calls(bench, &team(&model, TWO_ROUNDS, 16), &long_prompt).await?[..]
    else {
        bail!("two rounds were not two calls");
    };
    let kept = second.cached_input_tokens.min(first.input_tokens);
    report.target(
        "Embedded model, an agent's next turn",
        "does not read its prompt again",
        format!("{kept} of {} tokens kept", first.input_tokens),
        kept == first.input_tokens,
    );
    Ok(())
}

/// Four agents at once, beside one agent and beside the server's four slots.
async fn together(bench: &Bench, report: &mut Report, model: &Path, llama: &Llama) -> Result<()> {
    let mut rates = Vec::new();
    for _ in 0..bench.repeats.min(MOST_REPEATS) {
        let one = parallel(bench, model, &SUBJECTS[..1]).await?;
        let four = parallel(bench, model, &SUBJECTS).await?;
        let started = Instant::now();
        let ask =
            async |subject| llama.timings(&teller_of(subject), SHORT_PROMPT, REPLY_TOKENS).await;
        let timings = try_join_all(SUBJECTS.map(ask)).await?;
        let tokens: u64 = timings.iter().map(|timings| timings.predicted_n).sum();
        rates.push([one, four, tokens as f64 / started.elapsed().as_secs_f64()]);
    }
    let [one, four, theirs] = [0, 1, 2].map(|side| median(rates.iter().map(|rates| rates[side])));
    report.target(
        "Embedded model, four agents at once",
        "at least twice one agent, and at least llama-server with four slots",
        format!("{} tokens/s beside {} and {}", figure(four), figure(one), figure(theirs)),
        four >= 2.0 * one && four >= theirs,
    );
    Ok(())
}

fn teller_of(subject: &str) -> String {
    format!("You tell stories with {subject}.")
}

/// The tokens a second of a parallel team, from the start of its first call to the end of its last.
async fn parallel(bench: &Bench, model: &Path, subjects: &[&str]) -> Result<f64> {
    let mut team = format!("pattern = 'parallel'\nmodel = 'local/{}'\n", model.display());
    for subject in subjects {
        team += &format!(
            "[[agents]]\nname = '{subject}'\nsystem = '{}'\nmax_output_tokens = {REPLY_TOKENS}\n",
            teller_of(subject)
        );
    }
    let (mut tokens, mut first_ms, mut last_ms) = (0, u64::MAX, 0);
    for record in journal_of(bench, &team, SHORT_PROMPT).await? {
        match record.event {
            Event::AttemptStarted(_) => first_ms = first_ms.min(record.unix_ms),
            Event::ModelReplied(replied) => {
                tokens += replied.reported().context("the call has no usage")?.output_tokens;
                last_ms = record.unix_ms;
            }
            _ => {}
        }
    }
    ensure!(last_ms > first_ms, "the journal has no call");
    Ok(1_000.0 * tokens as f64 / (last_ms - first_ms) as f64)
}

async fn journal_of(bench: &Bench, team: &str, prompt: &str) -> Result<Vec<Record>> {
    let home = TempDir::new()?;
    fs::write(home.path().join("team.toml"), team)?;
    output(bench.command(&home).args(["run", "team.toml", prompt, "--trace", "run.jsonl"])).await?;
    Ok(Trace::open(home.path().join("run.jsonl"))?.records()?.collect::<Result<_, _>>()?)
}

/// A team file that starts with `start`, and ends with the agent that is measured.
fn team(model: &Path, start: &str, reply_tokens: u64) -> String {
    format!(
        "{start}\n[[agents]]\nname = 'teller'\nmodel = 'local/{}'\nsystem = '{SYSTEM}'\n\
         max_output_tokens = {reply_tokens}\n",
        model.display()
    )
}

/// The usage and seconds of each call of that agent, from the journal of `folkmoot run`.
async fn calls(bench: &Bench, team: &str, prompt: &str) -> Result<Vec<(Usage, f64)>> {
    let (mut calls, mut started_ms) = (Vec::new(), 0);
    for record in journal_of(bench, team, prompt).await? {
        match record.event {
            _ if record.agent.as_deref() != Some("teller") => {}
            Event::AttemptStarted(_) => started_ms = record.unix_ms,
            Event::ModelReplied(replied) => {
                let seconds = record.unix_ms.saturating_sub(started_ms) as f64 / 1_000.0;
                calls.push((replied.reported().context("the call has no usage")?, seconds));
            }
            _ => {}
        }
    }
    ensure!(!calls.is_empty(), "the journal has no call");
    Ok(calls)
}

/// A llama-server, which ends when this is dropped.
struct Llama {
    url: String,
    client: reqwest::Client,
    _process: Child,
    _home: TempDir,
}

#[derive(Debug, Deserialize)]
struct Timings {
    prompt_n: u64,
    predicted_n: u64,
    prompt_per_second: f64,
    predicted_per_second: f64,
}

impl Llama {
    async fn start(server: &Path, model: &Path) -> Result<Self> {
        let home = TempDir::new()?;
        let log_path = home.path().join("log");
        let log = File::create(&log_path)?;
        let threads = std::thread::available_parallelism()?.get().min(MOST_THREADS).to_string();
        let mut process = isolated(server, &home)
            .args(["--host", "127.0.0.1", "--port", "0", "--threads", &threads])
            .args(["--parallel", &SUBJECTS.len().to_string(), "--model"])
            .arg(model)
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()?;
        let client = reqwest::Client::builder().no_proxy().build()?;
        for _ in 0..1_200 {
            tokio::time::sleep(Duration::from_millis(250)).await;
            let log = String::from_utf8_lossy(&fs::read(&log_path)?).into_owned();
            ensure!(process.try_wait()?.is_none(), "llama-server ended:\n{log}");
            let is_address = |word: &&str| word.starts_with("http://127.0.0.1:");
            if let Some(url) = log.split_whitespace().rfind(is_address)
                && let Ok(health) = client.get(format!("{url}/health")).send().await
                && health.status().is_success()
            {
                return Ok(Self { url: url.to_owned(), client, _process: process, _home: home });
            }
        }
        bail!("llama-server did not become healthy in five minutes")
    }

    /// The server's own account of a call that reads all of its prompt.
    async fn timings(&self, system: &str, prompt: &str, reply_tokens: u64) -> Result<Timings> {
        #[derive(Deserialize)]
        struct Reply {
            timings: Timings,
        }
        let body = json!({
            "messages": [{"role": "system", "content": system}, {"role": "user", "content": prompt}],
            "max_tokens": reply_tokens,
            "temperature": 0,
            "ignore_eos": true,
            "cache_prompt": false,
        });
        let request = self.client.post(format!("{}/v1/chat/completions", self.url)).json(&body);
        Ok(request.send().await?.error_for_status()?.json::<Reply>().await?.timings)
    }
}
