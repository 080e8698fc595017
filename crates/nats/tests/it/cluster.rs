//! Three servers, of which the leading one dies.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use folkmoot_core::backend::Backend;
use folkmoot_nats::NatsBackend;
use folkmoot_testkit::{NatsCluster, NatsServer};
use futures::future::join_all;
use serde_json::json;
use tokio::sync::watch;
use tokio::task::block_in_place;

use crate::{MAIL, PARTS, ROWS, connect, to_reader};

/// Twice kills and restarts the leader of `stream`, and lets `progress` grow at every stage.
async fn kill_leaders(cluster: &mut NatsCluster, stream: &str, progress: &watch::Sender<u64>) {
    let advance = async || {
        let goal = *progress.borrow() + 200;
        progress.subscribe().wait_for(|done| *done >= goal).await.unwrap();
    };
    for _ in 0..2 {
        advance().await;
        let leader = block_in_place(|| {
            [ROWS, MAIL].into_iter().for_each(|stream| cluster.wait_until_whole(stream));
            cluster.leader(stream)
        });
        cluster.node(leader).kill();
        advance().await;
        block_in_place(|| cluster.node(leader).restart());
    }
    advance().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_write_is_lost_doubled_or_read_late_while_leaders_die() {
    let Some(mut cluster) = NatsCluster::start() else { return };
    let progress = watch::Sender::new(0);
    let mut writers = Vec::new();
    for name in ["a", "b", "c", "d"] {
        let (here, there) = (connect(cluster.url()).await, connect(cluster.url()).await);
        let progress = progress.clone();
        writers.push(tokio::spawn(async move {
            let mut revision = None;
            for count in 0_u64.. {
                // Nobody else writes this row, so every lost answer can be resolved.
                revision = here.put("f", name, revision, &json!(count)).await.unwrap();
                let seen = there.get("f", name).await.unwrap().unwrap();
                assert_eq!((seen.value, Some(seen.revision)), (json!(count), revision));
                if count % 7 == 0 {
                    assert!(here.remove("f", name, revision.take().unwrap()).await.unwrap());
                    assert!(!there.names("f").await.unwrap().iter().any(|other| other == name));
                }
                progress.send_modify(|done| *done += 1);
            }
        }));
    }
    tokio::select! {
        (ended, ..) = futures::future::select_all(&mut writers) => panic!("{ended:?}"),
        () = kill_leaders(&mut cluster, ROWS, &progress) => {}
    }
    writers.iter().for_each(|writer| writer.abort());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn mail_comes_once_and_in_order_while_leaders_die() {
    static STOP: AtomicBool = AtomicBool::new(false);
    let Some(mut cluster) = NatsCluster::start() else { return };
    let backend = connect(cluster.url()).await;
    let first = backend.channel("s");
    first.register("reader");
    first.receive("reader").await.unwrap();

    let progress = watch::Sender::new(0);
    let mut senders = Vec::new();
    for name in ["a", "b", "c", "d"] {
        let (channel, progress) = (connect(cluster.url()).await.channel("s"), progress.clone());
        senders.push(tokio::spawn(async move {
            let mut sent = 0_u64;
            while !STOP.load(Ordering::Relaxed) {
                channel.send(to_reader(name, sent.to_string())).await.unwrap();
                sent += 1;
                progress.send_modify(|done| *done += 1);
                tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            }
            (name.to_owned(), sent)
        }));
    }
    let mut reader = tokio::spawn(async move {
        let mut counts = BTreeMap::<String, u64>::new();
        loop {
            // Each reader leaves half of what it got to the next.
            let channel = backend.channel("s");
            channel.readable("reader").await.unwrap();
            let mut lent = channel.receive("reader").await.unwrap();
            lent.truncate(lent.len().div_ceil(2));
            for message in &lent {
                if message.content() == "end" {
                    return counts;
                }
                let count = counts.entry(message.sender().to_owned()).or_default();
                assert_eq!(message.content(), count.to_string(), "from {}", message.sender());
                *count += 1;
            }
            channel.acknowledge("reader", &lent).await.unwrap();
        }
    });
    tokio::select! {
        (ended, ..) = futures::future::select_all(&mut senders) => panic!("{ended:?}"),
        ended = &mut reader => panic!("{ended:?}"),
        () = kill_leaders(&mut cluster, MAIL, &progress) => STOP.store(true, Ordering::Relaxed),
    }
    let sent: BTreeMap<_, _> = join_all(senders).await.into_iter().map(Result::unwrap).collect();
    first.send(to_reader("test", "end")).await.unwrap();
    assert_eq!(reader.await.unwrap(), sent);
}

#[tokio::test]
async fn replicas_follow_the_cluster_or_the_setting() {
    let (Some(mut cluster), Some(single)) = (NatsCluster::start(), NatsServer::start()) else {
        return;
    };
    // Processes that start together all find the streams missing.
    join_all([cluster.url(), cluster.url(), cluster.url(), single.url()].map(connect)).await;
    for stream in [ROWS, MAIL, PARTS] {
        assert_eq!(cluster.node(0).stream(stream)["config"]["num_replicas"], 3);
        assert_eq!(single.stream(stream)["config"]["num_replicas"], 1);
    }
    let two = |url| NatsBackend::builder(url).namespace("two").replicas(2).connect();
    two(cluster.url()).await.unwrap();
    assert_eq!(cluster.node(0).stream("KV_folkmoot_two")["config"]["num_replicas"], 2);
    let error = two(single.url()).await.unwrap_err().to_string();
    assert!(error.contains("lower FOLKMOOT_NATS_REPLICAS"), "{error}");
}
