//! Passing a provider's reply back as it arrives, while reading what it costs.

use std::time::Duration;

use folkmoot_core::model::Delta;
use folkmoot_core::outside::Booking;
use folkmoot_core::{Error, Message, ModelError, ModelErrorKind, Reply, Result, Usage};
use folkmoot_providers::http::Api;
use folkmoot_providers::http::relay::{Relay, Response};
use futures::FutureExt;
use hyper::body::Bytes;
use serde_json::Value;

use super::{Forwarding, Held};
use crate::reply::{Client, WithoutUsage, recorded};
use crate::route::Work;

/// A longer reply is cut off. The longest that a model streams is about half of this.
const MAX_REPLY_BYTES: usize = 96 << 20;
/// What is gathered of a reply before it is passed on, at most.
const MAX_PIECE_BYTES: usize = 64 << 10;
/// How long the usage is waited for, after a program has left with the answer.
const USAGE_WAIT: Duration = Duration::from_secs(5);
/// How long the end of a body is waited for after its last event, to use the connection again.
const DRAIN_WAIT: Duration = Duration::from_millis(100);

pub(super) struct Sent<'a> {
    pub(super) forwarding: &'a Forwarding,
    pub(super) relay: &'a Relay,
    pub(super) held: Held,
    pub(super) booking: Option<&'a dyn Booking>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Whole,
    ProviderLeft,
    ProgramLeft,
}

/// A body in as few pieces as is possible without waiting, since each costs a write to the program.
struct Arriving {
    response: Response,
    end: Option<End>,
}

impl Arriving {
    /// All that has arrived, or how the body ended.
    async fn next(&mut self) -> Result<Bytes, End> {
        let mut piece = Vec::new();
        while self.end.is_none() && piece.len() < MAX_PIECE_BYTES {
            let chunk = if piece.is_empty() {
                self.response.chunk().await
            } else {
                // The connection's task hands over one chunk in each of its turns.
                tokio::task::yield_now().await;
                let Some(chunk) = self.response.chunk().now_or_never() else { break };
                chunk
            };
            match chunk {
                Ok(Some(chunk)) => piece.extend_from_slice(&chunk),
                Ok(None) => self.end = Some(End::Whole),
                Err(_) => self.end = Some(End::ProviderLeft),
            }
        }
        self.end.filter(|_| piece.is_empty()).map_or(Ok(piece.into()), Err)
    }
}

impl Sent<'_> {
    pub(super) async fn pass(self, response: Response, mut client: Client) {
        let Self { forwarding, relay, booking, .. } = self;
        let (status, headers) = (response.status(), response.headers().clone());
        if !status.is_success() {
            let (body, error) = relay.refusal(response).await;
            forwarding
                .finish(booking, Err(error.into()), || recorded(status, &headers, body.clone()));
            client.start(status, headers);
            return client.send(body.into()).await;
        }
        client.start(status, headers.clone());

        let api = if let Work::Generate(api) = forwarding.work { Some(api) } else { None };
        let mut sink = |delta: Delta<'_>| booking.into_iter().for_each(|it| it.stream(delta));
        let mut reader = api.map(|api| relay.reader(api, self.held.output_tokens, &mut sink));
        let mut filter = self.held.hides_usage.then(WithoutUsage::default);
        let is_kept =
            forwarding.recorded_as.is_some() || matches!(api, None | Some(Api::OpenAiResponses));
        let (mut kept, mut length, mut last) = (Vec::new(), 0, Bytes::new());
        let mut body = Arriving { response, end: None };
        let end = loop {
            let has_finish = reader.as_ref().is_some_and(|it| it.has_finish());
            let left = async {
                client.gone().await;
                if has_finish {
                    tokio::time::sleep(USAGE_WAIT).await;
                }
            };
            let chunk = tokio::select! {
                biased;
                () = left => break End::ProgramLeft,
                chunk = body.next() => match chunk {
                    Ok(chunk) if length <= MAX_REPLY_BYTES => chunk,
                    Ok(_) => break End::ProviderLeft,
                    Err(end) => break end,
                },
            };
            length += chunk.len();
            let is_last = reader.as_mut().is_some_and(|it| it.feed(&chunk));
            let passed = filter.as_mut().map_or_else(|| chunk.clone(), |it| it.filter(&chunk));
            kept.extend_from_slice(if is_kept { &passed } else { &[] });
            if is_last {
                last = passed;
                break End::Whole;
            }
            client.send(passed).await;
        };
        let rest = filter.map(|mut it| it.filter(&[])).unwrap_or_default();
        kept.extend_from_slice(&rest);
        let kept = String::from_utf8_lossy(&kept);

        let outcome = match reader {
            Some(reader) => reader.end(self.held.price).map_err(Error::Model),
            None if forwarding.work == Work::Embed => embedded(&kept),
            None => Ok(Reply::new(Message::assistant(""))),
        };
        if let (Some(Api::OpenAiResponses), Ok(Reply { usage: Some(usage), .. })) = (api, &outcome)
        {
            forwarding.state.stored.learn(&kept, *usage);
        }
        let is_cut_off = end == End::ProviderLeft || (end == End::ProgramLeft && outcome.is_err());
        let outcome =
            outcome.map_err(|error| if end == End::ProgramLeft { Error::Cancelled } else { error });
        forwarding.finish(booking, outcome, || {
            let mut reply = recorded(status, &headers, kept.into_owned());
            reply.is_cut_off = is_cut_off;
            reply
        });
        client.send(last).await;
        client.send(rest).await;
        match end {
            End::ProviderLeft => client.cut_off().await,
            End::ProgramLeft => {}
            End::Whole => {
                drop((client, self.held));
                let _ = tokio::time::timeout(DRAIN_WAIT, body.next()).await;
            }
        }
    }
}

fn embedded(body: &str) -> Result<Reply> {
    let unreadable = |error| {
        ModelError::new(
            ModelErrorKind::InvalidReply,
            format!("the embeddings cannot be read: {error}"),
        )
    };
    let body: Value = serde_json::from_str(body).map_err(unreadable)?;
    let input = body["usage"]["prompt_tokens"].as_u64().filter(|tokens| *tokens > 0);
    let said = format!("[{} embeddings]", body["data"].as_array().map_or(0, Vec::len));
    Ok(Reply::new(Message::assistant(said)).usage(input.map(|tokens| Usage::new(tokens, 0))))
}
