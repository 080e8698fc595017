//! The back end in memory.

use std::future::ready;
use std::sync::Arc;

use folkmoot_channel::{MemoryBackend, MemoryChannel, MemoryStore};
use folkmoot_core::shared::Draft;
use folkmoot_core::{Channel, ChannelMessage};
use folkmoot_testkit::conformance::{Subject, store};

async fn fresh() -> Option<Subject> {
    let backend = MemoryBackend::new();
    Some(Subject::new(move || ready(Arc::new(backend.clone()) as _)))
}

folkmoot_testkit::conformance_suite!(fresh());

#[tokio::test]
async fn a_broadcast_is_one_instance() {
    let channel = MemoryChannel::new();
    let agents = ["critic", "审稿"];
    agents.iter().for_each(|name| channel.register(name));
    let message = ChannelMessage::new(Draft::broadcast("planner", "hi"), "id", 0);
    channel.send(message.clone()).await.unwrap();

    for name in agents {
        assert!(channel.receive(name).await.unwrap()[0].is_same_instance(&message));
    }
    assert!(channel.history().await.unwrap()[0].is_same_instance(&message));
}

#[tokio::test]
async fn the_history_limit_never_affects_delivery() {
    let with_limit = |limit| MemoryChannel::new().history_limit(limit);
    crate::the_history_limit_never_affects_delivery(with_limit).await;
}

#[tokio::test]
async fn a_pools_own_store_behaves_like_that_of_a_back_end() {
    store::tells_null_from_absent(&MemoryStore::new()).await;
    let shared = Arc::new(MemoryStore::new());
    store::loses_no_increment(&vec![shared; 4]).await;
}
