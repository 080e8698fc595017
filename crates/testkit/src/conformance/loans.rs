//! What only a durable channel promises: acknowledgement and redelivery.

use std::collections::BTreeSet;

use folkmoot_core::backend::MAX_VALUE_BYTES;
use futures::future::join_all;
use tokio::sync::watch;

use super::Subject;
use super::channel::{TEAM, contents, from_planner, open, take, to_critic};

pub async fn what_is_not_acknowledged_goes_to_the_next_reader_in_order(subject: &Subject) {
    let (first, sender) = (open(subject, "s", &TEAM).await, open(subject, "s", &[]).await);
    for text in ["a", "b", "c", "d"] {
        sender.send(to_critic(text)).await.unwrap();
    }
    let lent = first.receive("critic").await.unwrap();
    first.acknowledge("critic", &[lent[2].clone(), lent[0].clone()]).await.unwrap();
    assert!(first.receive("critic").await.unwrap().is_empty());
    sender.send(to_critic("e")).await.unwrap();
    drop(first);

    let left: &[_] = if sender.is_durable() { &["b", "d", "e"] } else { &["e"] };
    let second = open(subject, "s", &TEAM).await;
    let lent = take(&*second, "critic", left.len()).await;
    assert_eq!(contents(&lent), left);
    second.acknowledge("critic", &lent).await.unwrap();
    drop(second);

    sender.send(to_critic("f")).await.unwrap();
    assert_eq!(contents(&take(&*open(subject, "s", &[]).await, "critic", 1).await), ["f"]);
}

pub async fn acknowledging_can_be_repeated_and_is_for_one_inbox(subject: &Subject) {
    let first = open(subject, "s", &TEAM).await;
    first.send(from_planner("all")).await.unwrap();
    let lent = first.receive("critic").await.unwrap();
    assert_eq!(first.receive("审稿").await.unwrap(), lent);
    first.send(to_critic("later")).await.unwrap();
    for messages in [&lent[..], &lent, &[], &[to_critic("never sent")]] {
        first.acknowledge("critic", messages).await.unwrap();
    }
    drop(first);

    let second = open(subject, "s", &[]).await;
    // A resumed run may acknowledge again what an earlier process did.
    second.acknowledge("critic", &lent).await.unwrap();
    assert_eq!(contents(&take(&*second, "critic", 1).await), ["later"]);
    if second.is_durable() {
        assert_eq!(take(&*second, "审稿", 1).await, lent);
    }
}

pub async fn mail_outlives_every_connection(subject: &Subject) {
    drop(open(subject, "s", &TEAM).await);
    for message in [to_critic("a"), from_planner("b")] {
        open(subject, "s", &[]).await.send(message).await.unwrap();
    }
    let reader = open(subject, "s", &["critic"]).await;
    assert_eq!(contents(&reader.receive("critic").await.unwrap()), ["a", "b"]);
}

pub async fn two_readers_lose_nothing_between_them(subject: &Subject) {
    let sender = open(subject, "s", &TEAM).await;
    let seen = watch::Sender::new(BTreeSet::new());
    let read = [0, 1].map(async |_| {
        let reader = open(subject, "s", &[]).await;
        loop {
            let batch = take(&*reader, "critic", 1).await;
            reader.acknowledge("critic", &batch).await.unwrap();
            seen.send_modify(|seen| seen.extend(contents(&batch).into_iter().map(str::to_owned)));
        }
    });
    let send = async {
        for n in 0..100 {
            sender.send(to_critic(n.to_string())).await.unwrap();
            tokio::task::yield_now().await;
        }
        seen.subscribe().wait_for(|seen| seen.len() == 100).await.unwrap();
    };
    tokio::select! {
        _ = join_all(read) => {}
        () = send => {}
    }
}

pub async fn a_message_past_the_limit_is_refused(subject: &Subject) {
    let channel = open(subject, "s", &TEAM).await;
    if channel.is_durable() {
        let error = channel.send(to_critic("x".repeat(MAX_VALUE_BYTES))).await.unwrap_err();
        assert!(error.to_string().contains("64 MiB"), "{error}");
    }
    channel.send(to_critic("a")).await.unwrap();
    assert_eq!(contents(&channel.receive("critic").await.unwrap()), ["a"]);
}
