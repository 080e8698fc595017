//! Reads a server's messages, so that one which cannot be read costs no more than its own call.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use folkmoot_core::text::{excerpt, whole_characters};
use rmcp::model::{ErrorData, JsonRpcMessage, RequestId, ServerJsonRpcMessage, ServerNotification};

/// The most bytes in one message.
pub(super) const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// How far from either end of a reply its id is looked for.
const END_BYTES: usize = 200;

#[derive(Clone, Default)]
pub(super) struct Inbox {
    tool_changes: Arc<AtomicU64>,
}

impl Inbox {
    /// The message in `text`, or an error in its place if it is a reply that cannot be read.
    pub(super) fn read(&self, text: &str) -> Option<ServerJsonRpcMessage> {
        let message = serde_json::from_str(&whole_characters(text));
        // Counted here, and not in a handler, so that it is known before a later reply is.
        if let Ok(JsonRpcMessage::Notification(notice)) = &message
            && let ServerNotification::ToolListChangedNotification(_) = notice.notification
        {
            self.tool_changes.fetch_add(1, Ordering::SeqCst);
        }
        message.map(Some).unwrap_or_else(|error| {
            failure(
                text,
                format!("its reply cannot be read ({})", excerpt(&error.to_string(), 200)),
            )
        })
    }

    /// How often the server has said that its tools changed.
    pub(super) fn tool_changes(&self) -> u64 {
        self.tool_changes.load(Ordering::SeqCst)
    }
}

/// The error that stands for a reply of which only the `ends` were kept.
pub(super) fn too_long(ends: &str) -> Option<ServerJsonRpcMessage> {
    let limit = MAX_MESSAGE_BYTES >> 20;
    failure(ends, format!("its reply is over the limit of {limit} MiB; ask for less at a time"))
}

fn failure(reply: &str, problem: String) -> Option<ServerJsonRpcMessage> {
    let id = RequestId::Number(id_of(reply)?);
    Some(JsonRpcMessage::error(ErrorData::internal_error(problem, None), Some(id)))
}

/// SDKs write a reply's id before its result or after it, and so near one of its ends.
fn id_of(reply: &str) -> Option<i64> {
    let head = &reply[..reply.floor_char_boundary(END_BYTES)];
    let tail = &reply[reply.ceil_char_boundary(reply.len().saturating_sub(END_BYTES))..];
    let body = ["\"result\"", "\"error\""].iter().filter_map(|key| head.find(key)).min()?;
    let after_body = tail.trim_end_matches('}').rsplit('}').next().unwrap_or_default();
    let envelope = format!("{}{after_body}", &head[..body]);
    let is_rpc = reply.starts_with('{') && envelope.contains("\"jsonrpc\"");
    let (_, value) = envelope.split_once("\"id\"").filter(|_| is_rpc)?;
    let value = value.trim_start_matches([':', ' ', '"']);
    value.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::id_of;

    #[test]
    fn only_the_id_of_a_reply_counts() {
        for (line, id) in [
            (r#"{"jsonrpc":"2.0","id":7,"result":{"id":1,"x":NaN}}"#, Some(7)),
            (r#"{"result":{"id":1,"x":NaN},"jsonrpc":"2.0","id":17}"#, Some(17)),
            (r#"{"id": 3, "result": {"a": {"id": 1}}, "jsonrpc": "2.0"}"#, Some(3)),
            (r#"{"level":"info","id":3,"error":"no port"}"#, None),
            (r#"sent {"jsonrpc":"2.0","id":7,"result":{}}"#, None),
            (r#"{"jsonrpc":"2.0","id":7,"method":"ping""#, None),
        ] {
            assert_eq!(id_of(line), id, "{line}");
        }
    }
}
