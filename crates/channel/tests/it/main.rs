//! The back ends, through their public API.

#[cfg(feature = "files")]
mod files;
mod memory;
#[cfg(all(feature = "files", unix))]
mod processes;

use folkmoot_core::shared::Draft;
use folkmoot_core::{Channel, ChannelMessage};

fn to_critic(content: impl Into<String>) -> ChannelMessage {
    let content = content.into();
    ChannelMessage::new(Draft::direct("planner", "critic", &content), content, 0)
}

fn contents(messages: &[ChannelMessage]) -> Vec<&str> {
    messages.iter().map(ChannelMessage::content).collect()
}

async fn the_history_limit_never_affects_delivery<C: Channel>(with_limit: impl Fn(usize) -> C) {
    for (limit, kept) in [(0, &[][..]), (2, &["b", "c"])] {
        let channel = with_limit(limit);
        channel.register("critic");
        for text in ["a", "b", "c"] {
            channel.send(to_critic(text)).await.unwrap();
        }
        assert_eq!(contents(&channel.history().await.unwrap()), kept);
        assert_eq!(contents(&channel.receive("critic").await.unwrap()), ["a", "b", "c"]);
    }
}
