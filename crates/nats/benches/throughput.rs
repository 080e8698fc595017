//! Messages and tasks per second on each back end, beside the bare NATS client.
//!
//! ```sh
//! source .ci/nats.sh && cargo bench -p folkmoot-nats --bench throughput
//! ```
//!
//! It prints a Markdown table, and fails if our channel sends at under 70% of the bare client's
//! rate. The two take turns on the same servers, so that a busy machine slows both alike.

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use async_nats::jetstream::consumer::pull;
use async_nats::jetstream::{self, stream};
use bytes::Bytes;
use folkmoot_channel::{FileBackend, MemoryBackend};
use folkmoot_core::backend::Backend;
use folkmoot_core::text::grouped;
use folkmoot_core::{ChannelMessage, Draft};
use folkmoot_nats::NatsBackend;
use folkmoot_tasks::{Hub, Lease, NewTask, Work, Worker};
use folkmoot_testkit::{NatsCluster, NatsServer};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::watch;

const ROUNDS: usize = 7;
const CONTENT_BYTES: usize = 256;
const MANY_SENDERS: usize = 64;
/// Sending stops at whichever of these comes first.
const MOST_MESSAGES: usize = 20_000;
const SENDING_TIME: Duration = Duration::from_secs(1);
const TASKS: usize = 500;
const WORKERS: usize = 4;
const TASKS_PER_WORKER: usize = 4;
const LEAST_SHARE: f64 = 0.7;

type Result<T> = std::result::Result<T, async_nats::Error>;

/// Per second: sent by one sender, sent by many, received and acknowledged, and tasks.
type Rates = [f64; 4];

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let server = NatsServer::start().ok_or("run `source .ci/nats.sh` first")?;
    println!("| back end | sent, 1 sender | sent, {MANY_SENDERS} senders | received | tasks |");
    println!("|---|--:|--:|--:|--:|");

    let (mut memory, mut files) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        memory.push(ours(Arc::new(MemoryBackend::new())).await?);
        let dir = tempfile::tempdir()?;
        files.push(ours(Arc::new(FileBackend::open(dir.path())?)).await?);
    }
    print_row("memory", &memory, per_second);
    print_row("files", &files, per_second);

    let mut share = compare("NATS, 1 server", &server.url(), 1).await?;
    drop(server);
    let cluster = NatsCluster::start().ok_or("no cluster")?;
    share = share.min(compare("NATS, 3 servers", &cluster.url(), 3).await?);
    if share < LEAST_SHARE {
        eprintln!("the channel sends at only {} of the bare client's rate", percent(share));
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints three rows, and gives the lower of our shares of the bare client's sending rates.
async fn compare(title: &str, urls: &str, replicas: usize) -> Result<f64> {
    let (mut our_rates, mut bare_rates, mut shares) = (Vec::new(), Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        // New streams each round, since it matters which node leads them.
        let name = format!("round{round}");
        let url = urls.split(',').cycle().nth(round).unwrap_or(urls);
        let backend = NatsBackend::builder(url).namespace(&name).connect().await?;
        let ours = ours(Arc::new(backend)).await?;
        let bare = bare(url, &name, replicas).await?;
        shares.push(std::array::from_fn(|column| ours[column] / bare[column]));
        our_rates.push(ours);
        bare_rates.push(bare);
    }
    print_row(title, &our_rates, per_second);
    print_row("bare client", &bare_rates, per_second);
    print_row("share of the bare client", &shares, percent);
    Ok(median(&shares, 0).min(median(&shares, 1)))
}

async fn ours(backend: Arc<dyn Backend>) -> Result<Rates> {
    let mut rates = [0.0; 4];
    for (column, senders) in [1, MANY_SENDERS].into_iter().enumerate() {
        let channel = backend.channel(&senders.to_string());
        channel.register("reader");
        channel.receive("reader").await?;
        let sender = Arc::clone(&channel);
        let send = move |number| {
            let sender = Arc::clone(&sender);
            async move { Ok(sender.send(message(number)).await?) }
        };
        let sent;
        (sent, rates[column]) = keep_sending(senders, send).await?;

        let (started, mut received) = (Instant::now(), 0);
        while received < sent {
            let messages = channel.receive("reader").await?;
            channel.acknowledge("reader", &messages).await?;
            received += messages.len();
        }
        rates[2] = rate(received, started);
    }
    rates[3] = tasks(backend).await?;
    Ok(rates)
}

/// The same bytes through `async-nats` alone: each publish awaits its acknowledgement, and a
/// durable consumer acknowledges each message.
async fn bare(url: &str, name: &str, replicas: usize) -> Result<Rates> {
    let context = jetstream::new(async_nats::connect(url).await?);
    let subjects = vec![format!("{name}.*")];
    let config = stream::Config {
        name: name.into(),
        subjects,
        num_replicas: replicas,
        ..Default::default()
    };
    let stream = context.create_stream(config).await?;
    let payload = Bytes::from(serde_json::to_vec(&message(0))?);
    let mut rates = [f64::NAN; 4];
    for (column, senders) in [1, MANY_SENDERS].into_iter().enumerate() {
        let subject = async_nats::Subject::from(format!("{name}.{senders}"));
        let filter_subject = subject.to_string();
        let shared = Arc::new((context.clone(), subject, payload.clone()));
        let send = move |_| {
            let shared = Arc::clone(&shared);
            async move {
                let (context, subject, payload) = &*shared;
                context.publish(subject.clone(), payload.clone()).await?.await?;
                Ok(())
            }
        };
        let sent;
        (sent, rates[column]) = keep_sending(senders, send).await?;

        let durable_name = Some(format!("reader{senders}"));
        let config = pull::Config { durable_name, filter_subject, ..Default::default() };
        let consumer = stream.create_consumer(config).await?;
        let started = Instant::now();
        let mut messages = consumer.messages().await?.take(sent);
        while let Some(message) = messages.try_next().await? {
            message.ack().await?;
        }
        rates[2] = rate(sent, started);
    }
    Ok(rates)
}

fn message(number: usize) -> ChannelMessage {
    let draft = Draft::direct("writer", "reader", "x".repeat(CONTENT_BYTES));
    ChannelMessage::new(draft, format!("{number:08}"), 0)
}

/// How many messages were sent, and at what rate.
async fn keep_sending<F>(
    senders: usize,
    send: impl Fn(usize) -> F + Clone + Send + 'static,
) -> Result<(usize, f64)>
where
    F: Future<Output = Result<()>> + Send,
{
    let (started, count) = (Instant::now(), Arc::new(AtomicUsize::new(0)));
    let senders = (0..senders).map(|_| {
        let (send, count) = (send.clone(), Arc::clone(&count));
        tokio::spawn(async move {
            while started.elapsed() < SENDING_TIME && count.load(Ordering::Relaxed) < MOST_MESSAGES
            {
                send(count.fetch_add(1, Ordering::Relaxed)).await?;
            }
            Result::Ok(())
        })
    });
    try_join_all(senders).await?.into_iter().collect::<Result<()>>()?;
    let sent = count.load(Ordering::Relaxed);
    Ok((sent, rate(sent, started)))
}

/// Tasks that do nothing, from being delegated until their sender has seen them end.
async fn tasks(backend: Arc<dyn Backend>) -> Result<f64> {
    let stop = watch::Sender::new(false);
    let workers = (0..WORKERS).map(|_| {
        let worker = Worker::new(Hub::new(Arc::clone(&backend)), "doer");
        let mut stop = stop.subscribe();
        let stopped = async move { drop(stop.changed().await) };
        let work = |_: Lease| async { Work::completed("done") };
        tokio::spawn(worker.concurrency(TASKS_PER_WORKER).run(work, stopped))
    });
    let workers: Vec<_> = workers.collect();
    let (hub, started) = (Hub::new(backend), Instant::now());
    let one_task = async |_| {
        let task = hub.delegate(NewTask::new("lead", "doer", "nothing")).await?;
        hub.wait(task.id()).await?.output().ok_or("a task failed")?;
        Result::Ok(())
    };
    let all = futures::stream::iter(0..TASKS).map(one_task).buffer_unordered(MANY_SENDERS);
    all.try_collect::<()>().await?;
    let rate = rate(TASKS, started);
    stop.send_replace(true);
    for worker in workers {
        worker.await??;
    }
    Ok(rate)
}

fn rate(count: usize, started: Instant) -> f64 {
    count as f64 / started.elapsed().as_secs_f64()
}

fn median(rounds: &[Rates], column: usize) -> f64 {
    let mut values: Vec<_> = rounds.iter().map(|rates| rates[column]).collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn print_row(title: &str, rounds: &[Rates], show: fn(f64) -> String) {
    let cells = [0, 1, 2, 3].map(|column| median(rounds, column));
    let cells = cells.map(|cell| if cell.is_nan() { String::new() } else { show(cell) });
    println!("| {title} | {} |", cells.join(" | "));
}

/// Two significant digits, which is as far as runs agree.
fn per_second(rate: f64) -> String {
    let unit = 10_f64.powf((rate.log10().floor() - 1.0).max(0.0));
    grouped(((rate / unit).round() * unit) as u64)
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
