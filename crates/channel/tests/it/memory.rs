//! The channel and store contracts, on the memory back end.

use std::sync::Arc;

use folkmoot_channel::{MemoryChannel, MemoryStore};
use folkmoot_core::shared::Draft;
use folkmoot_core::{Channel, ChannelMessage, Store};
use futures::FutureExt;
use serde_json::json;

fn with_agents(channel: MemoryChannel) -> Arc<MemoryChannel> {
    ["planner", "critic", "审稿"].iter().for_each(|name| channel.register(name));
    Arc::new(channel)
}

fn sealed(draft: Draft) -> ChannelMessage {
    ChannelMessage::new(draft, "id", 0)
}

fn contents(messages: &[ChannelMessage]) -> Vec<&str> {
    messages.iter().map(ChannelMessage::content).collect()
}

#[tokio::test]
async fn a_broadcast_is_one_instance_and_skips_the_sender() {
    let channel = with_agents(MemoryChannel::new());
    let message = sealed(Draft::broadcast("planner", "hi"));
    channel.send(message.clone()).await.unwrap();

    assert!(channel.receive("planner").await.unwrap().is_empty());
    for name in ["critic", "审稿"] {
        assert!(channel.receive(name).await.unwrap()[0].is_same_instance(&message));
        assert!(channel.receive(name).await.unwrap().is_empty());
    }
    assert!(channel.history().await.unwrap()[0].is_same_instance(&message));
}

#[tokio::test]
async fn an_unknown_recipient_is_refused_with_the_nearest_name() {
    let channel = with_agents(MemoryChannel::new());
    let error = channel.send(sealed(Draft::direct("planner", "critc", "hi"))).await.unwrap_err();
    assert_eq!(error.to_string(), "no agent is called `critc`; did you mean `critic`?");
    assert!(channel.history().await.unwrap().is_empty());
}

#[tokio::test]
async fn the_history_limit_never_affects_delivery() {
    for (limit, kept) in [(0, &[][..]), (2, &["b", "c"])] {
        let channel = with_agents(MemoryChannel::new().history_limit(limit));
        for text in ["a", "b", "c"] {
            channel.send(sealed(Draft::direct("planner", "critic", text))).await.unwrap();
        }
        assert_eq!(contents(&channel.history().await.unwrap()), kept);
        assert_eq!(contents(&channel.receive("critic").await.unwrap()), ["a", "b", "c"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_waiting_reader_gets_every_senders_messages_in_order() {
    let channel = with_agents(MemoryChannel::new());
    assert!(channel.readable("critic").now_or_never().is_none());
    for sender in ["planner", "审稿"] {
        let channel = Arc::clone(&channel);
        tokio::spawn(async move {
            for n in 0..500 {
                channel.send(sealed(Draft::direct(sender, "critic", n.to_string()))).await.unwrap();
                tokio::task::yield_now().await;
            }
        });
    }
    let mut received = Vec::new();
    while received.len() < 1_000 {
        channel.readable("critic").await.unwrap();
        received.extend(channel.receive("critic").await.unwrap());
    }
    for sender in ["planner", "审稿"] {
        let theirs = received.iter().filter(|message| message.sender() == sender);
        assert!(theirs.map(|message| message.content().parse::<u32>().unwrap()).eq(0..500));
    }
}

#[tokio::test]
async fn the_store_tells_null_from_absent() {
    let store = MemoryStore::new();
    assert!(!store.compare_and_swap("k", Some(&json!(null)), json!(1)).await.unwrap());
    assert!(store.compare_and_swap("k", None, json!(null)).await.unwrap());
    assert!(!store.compare_and_swap("k", None, json!(2)).await.unwrap());
    store.set("a", json!([1])).await.unwrap();
    assert_eq!(store.keys().await.unwrap(), ["a", "k"]);
    assert!(store.delete("k").await.unwrap() && !store.delete("k").await.unwrap());
    assert_eq!(store.get("k").await.unwrap(), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn compare_and_swap_loses_no_increment() {
    let store = Arc::new(MemoryStore::new());
    let tasks = (0..200).map(|_| {
        let store = Arc::clone(&store);
        tokio::spawn(async move {
            loop {
                let seen = store.get("n").await.unwrap();
                let next = json!(seen.as_ref().map_or(0, |n| n.as_u64().unwrap()) + 1);
                tokio::task::yield_now().await;
                if store.compare_and_swap("n", seen.as_ref(), next).await.unwrap() {
                    break;
                }
            }
        })
    });
    futures::future::try_join_all(tasks).await.unwrap();
    assert_eq!(store.get("n").await.unwrap(), Some(json!(200)));
}
