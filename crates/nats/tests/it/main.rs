//! The back end against real servers, which each test starts on loopback.

#![allow(clippy::unwrap_used, reason = "a failed helper fails its test")]

mod cluster;
mod conformance;
mod faults;
mod security;
mod storage;

use std::sync::atomic::{AtomicU64, Ordering};

use folkmoot_core::{ChannelMessage, Draft};
use folkmoot_nats::NatsBackend;

const ROWS: &str = "KV_folkmoot_default";
const MAIL: &str = "folkmoot_mail_default";
const PARTS: &str = "folkmoot_parts_default";

async fn connect(url: impl AsRef<str>) -> NatsBackend {
    NatsBackend::builder(url).connect().await.unwrap()
}

fn to_reader(sender: &str, content: impl Into<String>) -> ChannelMessage {
    static IDS: AtomicU64 = AtomicU64::new(0);
    let id = IDS.fetch_add(1, Ordering::Relaxed).to_string();
    ChannelMessage::new(Draft::direct(sender, "reader", content), id, 0)
}

fn contents(messages: &[ChannelMessage]) -> Vec<&str> {
    messages.iter().map(ChannelMessage::content).collect()
}
