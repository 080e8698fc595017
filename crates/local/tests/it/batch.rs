//! Replies that are made together, on the toy model.

use std::sync::Arc;

use folkmoot_core::model::Delta;
use folkmoot_core::{Message, Model, Request};
use futures::future::join_all;
use tokio::sync::Notify;

use crate::{generate, model_at, toy};

/// So long that a reply which fills it is still being made when the test acts.
const WINDOW: u64 = 32_768;

fn roomy_model() -> tempfile::TempDir {
    let mut files = toy::files(1);
    toy::edit(&mut files, "config.json", &format!(": {}", toy::WINDOW), &format!(": {WINDOW}"));
    toy::folder(&files)
}

#[tokio::test]
async fn a_reply_is_the_same_in_any_company() {
    let folder = roomy_model();
    let model = model_at(folder.path());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20 {
        // Two letters, so that prompts often start alike.
        let calls: Vec<_> = (0..random.usize(2..12))
            .map(|_| {
                let text: String =
                    (0..random.usize(1..80)).map(|_| random.char('a'..='b')).collect();
                (random.u8(..3).to_string(), [Message::user(text)], random.u64(0..40))
            })
            .collect();
        let ask = async |model: Arc<dyn Model>,
                         (agent, messages, limit): &(String, [_; 1], u64)| {
            let request = Request::new(messages).agent(agent).max_output_tokens(*limit);
            let reply = generate(&*model, request).await.unwrap();
            assert_eq!(reply.usage.unwrap().output_tokens, *limit);
            reply.message
        };
        let together = join_all(calls.iter().map(|call| ask(Arc::clone(&model), call))).await;
        for (call, message) in calls.iter().zip(together) {
            assert_eq!(message, ask(model_at(folder.path()), call).await);
        }
    }
}

#[tokio::test]
async fn a_reply_joins_one_that_is_being_made_and_a_cancelled_one_leaves() {
    let folder = roomy_model();
    let model = model_at(folder.path());
    let (prompt, started) = ([Message::user("Go")], Notify::new());
    let mut sink = |_: Delta<'_>| started.notify_one();
    let long = Request::new(&prompt).agent("long").max_output_tokens(WINDOW);
    let short = async {
        started.notified().await;
        generate(&*model, Request::new(&prompt).agent("short").max_output_tokens(3)).await
    };
    let short = tokio::select! {
        _ = model.generate(&long, &mut sink) => panic!("the short reply waited for the long one"),
        short = short => short.unwrap().usage.unwrap(),
    };
    assert_eq!(short.cached_input_tokens, short.input_tokens - 1);

    // Once both agents have moved on, only a reply still in the batch could have read "Go".
    let ask = async |agent: &str, text: &str| {
        let messages = [Message::user(text)];
        let request = Request::new(&messages).agent(agent).max_output_tokens(1);
        generate(&*model, request).await.unwrap().usage.unwrap().cached_input_tokens
    };
    ask("other", "Stop").await;
    let shared_start = ask("long", "Halt").await;
    ask("short", "Wait").await;
    assert_eq!(ask("last", "Go").await, shared_start, "the cancelled reply is still being made");
}
