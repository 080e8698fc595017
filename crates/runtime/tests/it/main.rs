//! The pool and the agent loop, on the mock.

mod calls;
mod pool;
mod tools;
mod typed;

use folkmoot_core::{Message, Role};
use folkmoot_providers::mock::Mock;
use folkmoot_runtime::{Pool, Runtime};

fn pool_on(mock: &Mock) -> Pool {
    Runtime::new(mock.clone()).collaborate().open().unwrap()
}

/// Panics unless the strictest API would take `messages`.
fn assert_valid(messages: &[Message]) {
    assert!(messages.first().is_none_or(|first| first.role() == Role::User));
    for (position, message) in messages.iter().enumerate() {
        let next = messages.get(position + 1);
        let calls: Vec<_> = message.tool_calls().map(|call| &call.id).collect();
        let results: Vec<_> =
            next.into_iter().flat_map(Message::tool_results).map(|it| &it.call_id).collect();
        assert_eq!(calls, results, "calls and results differ in {messages:#?}");
        assert!(
            message.role() == Role::Tool || !calls.is_empty() || !message.text().trim().is_empty()
        );
        let takes_turns = |next: &Message| {
            (message.role() == Role::Assistant) != (next.role() == Role::Assistant)
        };
        assert!(next.is_none_or(takes_turns), "roles do not alternate in {messages:#?}");
    }
}
