//! Workers and teams on several machines, which here are homes that share nothing but NATS.

#![cfg(feature = "nats")]

use std::collections::BTreeMap;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use folkmoot::nats::NatsBackend;
use folkmoot::tasks::{Hub, NewTask, Task, TaskStatus};
use folkmoot::{ChannelMessage, Draft, Error, Ledger};
use folkmoot_testkit::{Answer, FakeServer, NatsCluster, NatsServer, Relay};
use serde_json::json;
use tokio::sync::watch;
use tokio::task::block_in_place;

use crate::support::{Sandbox, wait_until};

const STREAMS: [&str; 2] = ["KV_folkmoot_default", "folkmoot_mail_default"];

/// A machine with the profile `doer`, whose model is `provider`.
fn machine(provider: &FakeServer, nats: &str) -> Sandbox {
    let sandbox =
        Sandbox::on(provider).var("FOLKMOOT_NATS_URL", nats).var("FOLKMOOT_LEASE_SECONDS", "8");
    sandbox.run(&["profile", "create", "doer", "--model", "lab/m"]).exits(0);
    sandbox
}

/// A `folkmoot worker doer`, which is killed when this is dropped.
struct WorkerProcess(Child);

impl WorkerProcess {
    fn start(machine: &Sandbox, options: &[&str]) -> Self {
        let mut command = machine.command(&["worker", "doer"]);
        Self(command.args(options).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    fn signal(&self, signal: &str) {
        let line = format!("kill -s {signal} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &line]).status().unwrap().success());
    }
}

impl Drop for WorkerProcess {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// A provider that keeps back its answer to request `n` until the gate is over `n`.
fn gated(answer: fn(&str) -> Answer) -> (FakeServer, watch::Sender<usize>) {
    let (gate, open_to) = watch::channel(0);
    let provider = FakeServer::start(move |request| {
        let (index, mut open_to) = (request.index, open_to.clone());
        let turn = async move { drop(open_to.wait_for(|&open_to| index < open_to).await) };
        answer(&request.last_user_text).after(turn)
    });
    (provider, gate)
}

fn delegate(machine: &Sandbox, description: &str, options: &[&str]) -> String {
    let command = [&["task", "delegate", "--from", "lead", "--to", "doer", description], options];
    machine.json(&command.concat(), 0)["id"].as_str().unwrap().to_owned()
}

fn outcome(machine: &Sandbox, id: &str) -> serde_json::Value {
    machine.json(&["task", "wait", id, "--timeout", "180"], 0)
}

/// Sends numbered mail until `stop`, and gives the numbers whose send returned.
async fn keep_mailing(hub: Hub, stop: watch::Receiver<bool>) -> Vec<u64> {
    let (channel, mut acknowledged) = (hub.channel("post"), Vec::new());
    channel.register("reader");
    for number in (0..).take_while(|_| !*stop.borrow()) {
        let draft = Draft::direct("writer", "reader", "mail");
        if channel.send(ChannelMessage::new(draft, format!("{number}"), 0)).await.is_ok() {
            acknowledged.push(number);
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    acknowledged
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_thousand_tasks_end_once_under_one_cap_while_workers_and_leaders_die() {
    const TASKS: usize = 1_000;
    // The provider bills each call its whole output limit of 8,192, so this is about 900 calls.
    const CAP: u64 = 7_500_000;
    let Some(mut cluster) = NatsCluster::start() else { return };
    let (provider, gate) = gated(|task| Answer::text(format!("did {task}")));
    let machines = [(); 4].map(|()| machine(&provider, &cluster.url()));
    machines[0].run(&["budget", "set", "all", "--max-tokens", &CAP.to_string()]).exits(0);

    let hub = Hub::new(Arc::new(NatsBackend::builder(cluster.url()).connect().await.unwrap()));
    let mut ids = Vec::new();
    for number in 0..TASKS {
        let task = NewTask::new("lead", "doer", format!("task {number}.")).budget("all");
        ids.push(hub.delegate(task).await.unwrap().id().to_owned());
    }
    // Each task as it was first seen to end, to be compared with how it stands at last.
    let first_seen = tokio::spawn({
        let hub = hub.clone().patience(Duration::from_secs(300));
        async move {
            let mut ended = BTreeMap::<String, Task>::new();
            for id in ids {
                let task = hub.wait(&id).await.unwrap();
                ended.insert(id, task);
            }
            ended
        }
    });
    let stop = watch::Sender::new(false);
    let mail = tokio::spawn(keep_mailing(hub.clone(), stop.subscribe()));

    let start = |index: usize| WorkerProcess::start(&machines[index], &["--concurrency", "4"]);
    let mut workers = [0, 1, 2, 3].map(start);
    let (mut random, mut dead_node) = (fastrand::Rng::with_seed(7), 0);
    for stage in 1..=12 {
        // The gate paces the work by the faults, however fast or slow the machine is.
        let calls = stage * 60;
        gate.send_replace(calls);
        let reached = tokio::time::timeout(Duration::from_secs(240), provider.received(calls + 1));
        reached.await.expect("the work has stalled");
        let victim = random.usize(..workers.len());
        workers[victim] = start(victim);
        block_in_place(|| match stage {
            2 | 7 => {
                STREAMS.into_iter().for_each(|stream| cluster.wait_until_whole(stream));
                dead_node = cluster.leader(STREAMS[stage % 2]);
                // So that it dies amid writes.
                gate.send_replace(calls + 60);
                wait_until(|| provider.bill().calls > calls as u64 + 30);
                cluster.node(dead_node).kill();
            }
            5 | 10 => cluster.node(dead_node).restart(),
            _ => {}
        });
    }
    gate.send_replace(usize::MAX);
    let first_seen = tokio::time::timeout(Duration::from_secs(300), first_seen).await;
    let first_seen = first_seen.expect("some task never ended").unwrap();
    stop.send_replace(true);
    let acknowledged = mail.await.unwrap();
    drop(workers);

    let tasks = hub.tasks().await.unwrap();
    assert_eq!(tasks.len(), TASKS);
    for task in &tasks {
        assert_eq!(task, &first_seen[task.id()]);
        assert_eq!(task.history().iter().filter(|step| step.status.is_ended()).count(), 1);
        match task.status() {
            TaskStatus::Completed => {
                assert_eq!(task.output(), Some(&*format!("did {}", task.description())));
            }
            _ => assert!(matches!(task.error(), Some(Error::Budget(_))), "{task:?}"),
        }
    }
    let completed = tasks.iter().filter(|task| task.status() == TaskStatus::Completed).count();
    assert!((TASKS / 2..TASKS).contains(&completed), "{completed} completed");
    assert!(tasks.iter().any(|task| task.attempts() > 1), "no task was taken over");

    let (bill, counted) = (provider.bill().total_tokens(), hub.budget("all").await.unwrap());
    assert!(bill <= CAP, "billed {bill}");
    assert!(bill <= (counted.spent() + counted.held()).total_tokens(), "billed {bill}");

    let received = hub.channel("post").receive("reader").await.unwrap();
    let received: Vec<u64> = received.iter().map(|mail| mail.id().parse().unwrap()).collect();
    assert!(received.is_sorted_by(|a, b| a < b), "mail came twice or out of order");
    assert!(acknowledged.len() > 100);
    assert!(acknowledged.iter().all(|number| received.binary_search(number).is_ok()));
}

#[test]
fn a_frozen_worker_cannot_overwrite_the_result_of_its_successor() {
    let Some(cluster) = NatsCluster::start() else { return };
    let (slow, gate) = gated(|_| Answer::text("stale"));
    let quick = FakeServer::start(|_| Answer::text("fresh"));
    let (first, second) = (machine(&slow, &cluster.url()), machine(&quick, &cluster.url()));
    let frozen = WorkerProcess::start(&first, &[]);
    let id = delegate(&first, "Decide.", &[]);
    wait_until(|| slow.bill().calls > 0);
    frozen.signal("STOP");
    // Its answer will be waiting when it wakes.
    gate.send_replace(usize::MAX);

    let successor = WorkerProcess::start(&second, &[]);
    let decided = outcome(&second, &id);
    assert_eq!(decided["output"], "fresh");
    drop(successor);

    // It does one task at a time, so it is through with the first once it has done another.
    frozen.signal("CONT");
    assert_eq!(outcome(&first, &delegate(&first, "Again.", &[]))["output"], "stale");
    assert_eq!(first.json(&["task", "show", &id], 0), decided);
}

#[test]
fn a_worker_that_cannot_reach_the_budget_does_not_spend() {
    let Some(server) = NatsServer::start() else { return };
    let relay = Relay::to(server.address());
    // After this answer, nothing but the budget stands before the next call.
    let (unlucky, gate) = gated(|_| Answer::call("absent", json!({})));
    let lucky = FakeServer::start(|_| Answer::text("done"));
    let far = machine(&unlucky, &format!("nats://{}", relay.address()));
    let near = machine(&lucky, &server.url());
    near.run(&["budget", "set", "all", "--max-tokens", "1000000"]).exits(0);
    let _cut_off = WorkerProcess::start(&far, &[]);
    let id = delegate(&near, "Work.", &["--budget", "all"]);
    wait_until(|| unlucky.bill().calls > 0);
    relay.cut();
    let billed = unlucky.bill();
    gate.send_replace(usize::MAX);

    let _successor = WorkerProcess::start(&near, &[]);
    assert_eq!(outcome(&near, &id)["output"], "done");
    assert_eq!(unlucky.bill(), billed);
}

#[test]
fn a_team_with_a_member_on_another_machine_replays_offline() {
    let Some(nats) = NatsServer::start() else { return };
    let theirs = FakeServer::start(|_| Answer::text("a draft from afar"));
    let ours = FakeServer::start(|request| Answer::text(format!("saw {}", request.last_user_text)));
    let there = machine(&theirs, &nats.url());
    let worker = WorkerProcess::start(&there, &[]);
    let here = Sandbox::on(&ours).var("FOLKMOOT_NATS_URL", nats.url());
    wait_until(|| here.run(&["agents", "check", "doer"]).code == Some(0));
    here.run(&["agents", "list"]).exits(0).prints("doer");

    let team = "pattern = 'sequential'\nbudget.max_tokens = 100000\n\
                [[agents]]\nname = 'writer'\nprofile = 'doer'\n[[agents]]\nname = 'editor'\n";
    here.write("team.toml", team);
    let mut report = here.json(&["run", "team.toml", "Write.", "--trace", "run.jsonl"], 0);
    assert!(report["output"].as_str().unwrap().contains("a draft from afar"), "{report}");
    let bill = theirs.bill().total_tokens() + ours.bill().total_tokens();
    assert_eq!(report["usage"]["total_tokens"], bill);
    let journal = here.read("run.jsonl");
    assert!(journal.contains("writer/doer#"), "the worker's records are missing");

    let url = nats.url();
    drop((worker, nats, theirs, ours));
    let offline = Sandbox::new().var("FOLKMOOT_NATS_URL", url);
    let mut replayed = offline.write("run.jsonl", journal).json(&["replay", "run.jsonl"], 0);
    report["trace"].take();
    replayed["trace"].take();
    assert_eq!(replayed, report);
}
