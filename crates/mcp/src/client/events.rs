//! An HTTP client whose streams of events pass through the [`Inbox`].

use std::collections::HashMap;
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::ClientJsonRpcMessage;
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse as Response,
    StreamableHttpResponseLimits,
};
use sse_stream::Sse;

use super::inbox::{Inbox, MAX_MESSAGE_BYTES};

type Events = BoxStream<'static, Result<Sse, SseError>>;
type Headers = HashMap<HeaderName, HeaderValue>;
type Outcome<T> = Result<T, StreamableHttpError<reqwest::Error>>;

#[derive(Clone)]
pub(super) struct EventClient {
    pub client: reqwest::Client,
    pub inbox: Inbox,
}

impl EventClient {
    fn read(&self, events: Events) -> Events {
        let inbox = self.inbox.clone();
        let read = move |event: Sse| {
            let message = event.data.as_deref().and_then(|data| inbox.read(data));
            Sse { data: message.and_then(|it| serde_json::to_string(&it).ok()), ..event }
        };
        events.map_ok(read).boxed()
    }
}

impl StreamableHttpClient for EventClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        auth: Option<String>,
        headers: Headers,
    ) -> Outcome<Response> {
        let mut limits = StreamableHttpResponseLimits::default();
        limits.max_sse_event_size = MAX_MESSAGE_BYTES;
        limits.max_json_response_size = MAX_MESSAGE_BYTES;
        let posted = self
            .client
            .post_message_with_response_limits(uri, message, session, auth, headers, limits);
        Ok(match posted.await? {
            Response::Sse(events, session) => Response::Sse(self.read(events), session),
            other => other,
        })
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        auth: Option<String>,
        headers: Headers,
    ) -> Outcome<()> {
        self.client.delete_session(uri, session, auth, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        auth: Option<String>,
        headers: Headers,
    ) -> Outcome<Events> {
        let limit = MAX_MESSAGE_BYTES;
        let events = self
            .client
            .get_stream_with_max_sse_event_size(uri, session, last_event, auth, headers, limit);
        Ok(self.read(events.await?))
    }
}
