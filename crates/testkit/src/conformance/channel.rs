//! Sending and receiving.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use folkmoot_core::shared::Draft;
use folkmoot_core::{BackendError, Channel, ChannelMessage};
use futures::future::join_all;

use super::{Subject, cut_short, large_text, odd_names};

pub(super) const TEAM: [&str; 3] = ["planner", "critic", "审稿"];

/// The channel `scope` on a new connection, once others can see that `agents` have registered.
pub(super) async fn open(subject: &Subject, scope: &str, agents: &[&str]) -> Arc<dyn Channel> {
    let channel = subject.connect().await.channel(scope);
    agents.iter().for_each(|name| channel.register(name));
    channel.history().await.unwrap();
    channel
}

fn sealed(draft: Draft) -> ChannelMessage {
    static SENT: AtomicU64 = AtomicU64::new(0);
    ChannelMessage::new(draft, SENT.fetch_add(1, Ordering::Relaxed).to_string(), 1_234)
}

pub(super) fn to_critic(content: impl Into<String>) -> ChannelMessage {
    sealed(Draft::direct("planner", "critic", content))
}

pub(super) fn from_planner(content: &str) -> ChannelMessage {
    sealed(Draft::broadcast("planner", content))
}

pub(super) fn contents(messages: &[ChannelMessage]) -> Vec<&str> {
    messages.iter().map(ChannelMessage::content).collect()
}

/// Waits for mail until `count` messages have come.
pub(super) async fn take(channel: &dyn Channel, name: &str, count: usize) -> Vec<ChannelMessage> {
    let mut received = Vec::new();
    while received.len() < count {
        channel.readable(name).await.unwrap();
        received.extend(channel.receive(name).await.unwrap());
    }
    received
}

pub async fn a_message_arrives_as_it_was_sent(subject: &Subject) {
    let (there, here) = (open(subject, "s", &TEAM).await, open(subject, "s", &[]).await);
    assert_eq!(here.is_durable(), subject.connect().await.is_durable());
    let mut draft = Draft::direct("no agent", "critic", "\"é\"\r\n\0").kind("review");
    draft.hops = 3;
    let sent = [sealed(draft), to_critic(""), sealed(Draft::direct("critic", "critic", "to self"))];
    for message in &sent {
        here.send(message.clone()).await.unwrap();
    }
    there.register("critic");
    there.readable("critic").await.unwrap();
    assert_eq!(there.receive("critic").await.unwrap(), sent);
    assert!(there.receive("critic").await.unwrap().is_empty());
    assert!(there.receive("planner").await.unwrap().is_empty());
    there.acknowledge("critic", &sent).await.unwrap();
    assert_eq!(there.history().await.unwrap(), sent);
}

pub async fn a_broadcast_reaches_all_but_the_sender(subject: &Subject) {
    let there = open(subject, "s", &TEAM[1..]).await;
    let here = open(subject, "s", &TEAM[..1]).await;
    for message in [to_critic("a"), from_planner("b"), to_critic("c")] {
        here.send(message).await.unwrap();
    }
    assert!(here.receive("planner").await.unwrap().is_empty());
    assert_eq!(contents(&there.receive("critic").await.unwrap()), ["a", "b", "c"]);
    assert_eq!(contents(&there.receive("审稿").await.unwrap()), ["b"]);
    assert_eq!(contents(&there.history().await.unwrap()), ["a", "b", "c"]);

    there.register("late");
    assert!(there.receive("late").await.unwrap().is_empty());
    here.send(from_planner("d")).await.unwrap();
    assert_eq!(contents(&there.receive("late").await.unwrap()), ["d"]);
}

pub async fn an_unknown_agent_is_refused_with_the_nearest_name(subject: &Subject) {
    let (_there, here) = (open(subject, "s", &TEAM).await, open(subject, "s", &[]).await);
    let errors = [
        here.send(sealed(Draft::direct("planner", "critc", "hi"))).await.unwrap_err(),
        here.receive("critc").await.unwrap_err(),
        here.readable("critc").await.unwrap_err(),
    ];
    for error in errors {
        assert!(matches!(error, BackendError::UnknownAgent { .. }), "{error}");
        assert_eq!(error.to_string(), "no agent is called `critc`; did you mean `critic`?");
    }
    assert!(here.send(sealed(Draft::direct("planner", "", "hi"))).await.is_err());
    assert!(here.history().await.unwrap().is_empty());
}

pub async fn any_text_is_an_agent(subject: &Subject) {
    let names = odd_names();
    let agents: Vec<_> = names.iter().map(String::as_str).collect();
    let (there, here) = (open(subject, "s", &agents).await, open(subject, "s", &[]).await);
    let speaker = agents[agents.len() - 1];
    for name in &agents {
        here.send(sealed(Draft::direct(speaker, *name, *name))).await.unwrap();
    }
    here.send(sealed(Draft::broadcast(speaker, "all"))).await.unwrap();
    for name in agents {
        let expected = if name == speaker { vec![name] } else { vec![name, "all"] };
        assert_eq!(contents(&there.receive(name).await.unwrap()), expected);
    }
}

pub async fn scopes_are_apart(subject: &Subject) {
    let backend = subject.connect().await;
    let scopes = odd_names();
    let channels: Vec<_> = scopes.iter().map(|scope| backend.channel(scope)).collect();
    for (scope, channel) in scopes.iter().zip(&channels) {
        channel.register("critic");
        channel.send(from_planner(scope)).await.unwrap();
    }
    for (scope, channel) in scopes.iter().zip(&channels) {
        assert_eq!(contents(&channel.receive("critic").await.unwrap()), [scope]);
        assert_eq!(contents(&channel.history().await.unwrap()), [scope]);
    }
    assert!(backend.channel("other").send(to_critic("hi")).await.is_err());
}

pub async fn large_messages_keep_their_place(subject: &Subject) {
    let (there, here) = (open(subject, "s", &TEAM).await, open(subject, "s", &[]).await);
    let sent = [to_critic(large_text(1)), to_critic("small"), from_planner(&large_text(2))];
    for message in &sent {
        here.send(message.clone()).await.unwrap();
    }
    let received = there.receive("critic").await.unwrap();
    assert!(received == sent);
    there.acknowledge("critic", &received).await.unwrap();
    assert!(there.receive("审稿").await.unwrap() == sent[2..]);
    assert!(there.history().await.unwrap() == sent);
}

pub async fn a_waiting_reader_gets_each_senders_messages_in_order(subject: &Subject) {
    let reader = open(subject, "s", &TEAM).await;
    // It may wake for nothing now and then, but an empty inbox must come to rest.
    while tokio::time::timeout(Duration::from_millis(50), reader.readable("critic")).await.is_ok() {
        assert!(reader.receive("critic").await.unwrap().is_empty());
        tokio::task::yield_now().await;
    }
    let senders = ["a", "b", "c"];
    let send = senders.map(async |sender| {
        let channel = open(subject, "s", &[]).await;
        for n in 0..300 {
            channel.send(sealed(Draft::direct(sender, "critic", n.to_string()))).await.unwrap();
            tokio::task::yield_now().await;
        }
    });
    let (received, _) = tokio::join!(take(&*reader, "critic", 900), join_all(send));
    for messages in [received, reader.history().await.unwrap()] {
        for sender in senders {
            let theirs = messages.iter().filter(|message| message.sender() == sender);
            assert!(theirs.map(|message| message.content().parse::<u32>().unwrap()).eq(0..300));
        }
    }
}

pub async fn a_cancelled_receive_loses_nothing(subject: &Subject) {
    let channel = open(subject, "s", &TEAM).await;
    let (mut sent, mut received) = (Vec::new(), Vec::new());
    for step in 0..60 {
        sent.push(to_critic(step.to_string()));
        channel.send(sent[sent.len() - 1].clone()).await.unwrap();
        cut_short(step / 2, channel.readable("critic")).await.transpose().unwrap();
        let batch = cut_short(step, channel.receive("critic")).await;
        received.extend(batch.into_iter().flat_map(Result::unwrap));
    }
    received.extend(channel.receive("critic").await.unwrap());
    assert_eq!(received, sent);
}

pub async fn a_cancelled_send_is_whole_or_absent(subject: &Subject) {
    let channel = open(subject, "s", &TEAM).await;
    let mut returned = Vec::new();
    for step in 0..60 {
        let message = from_planner(&step.to_string());
        if cut_short(step, channel.send(message.clone())).await.transpose().unwrap().is_some() {
            returned.push(message);
        }
    }
    returned.push(from_planner("last"));
    channel.send(returned[returned.len() - 1].clone()).await.unwrap();

    // A send that was cancelled may still be on its way.
    let mut inboxes = [Vec::new(), Vec::new()];
    loop {
        for (name, inbox) in TEAM[1..].iter().zip(&mut inboxes) {
            inbox.extend(channel.receive(name).await.unwrap());
            assert!(inbox.iter().filter(|message| returned.contains(message)).eq(&returned));
        }
        let [mut first, mut second] = inboxes.each_ref().map(|inbox| contents(inbox));
        first.sort_unstable();
        second.sort_unstable();
        assert!(first.is_sorted_by(|a, b| a < b), "a message came twice");
        if first == second {
            break;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub async fn a_removed_channel_starts_empty(subject: &Subject) {
    let backend = subject.connect().await;
    for scope in ["s", "s/t", "s.t"] {
        open(subject, scope, &TEAM).await.send(to_critic("old")).await.unwrap();
    }
    let row = backend.put("s", "n", None, &1.into()).await.unwrap();
    for scope in ["s", "s", "never used"] {
        backend.remove_channel(scope).await.unwrap();
    }
    let anew = open(subject, "s", &["critic"]).await;
    assert!(anew.receive("planner").await.is_err());
    anew.send(to_critic("new")).await.unwrap();
    assert_eq!(contents(&anew.receive("critic").await.unwrap()), ["new"]);
    assert_eq!(contents(&anew.history().await.unwrap()), ["new"]);
    for scope in ["s/t", "s.t"] {
        assert_eq!(contents(&backend.channel(scope).receive("critic").await.unwrap()), ["old"]);
    }
    assert_eq!(backend.get("s", "n").await.unwrap().map(|row| row.revision), row);
}
