//! A model that needs no key and spends nothing, for tests and dry runs.
//!
//! ```
//! use folkmoot_core::{Message, Model, Request};
//! use folkmoot_providers::mock::{Mock, MockReply};
//! use serde_json::json;
//!
//! # tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
//! let mock = Mock::new()
//!     .script("critic", ["Too long.", "Approved."])
//!     .script("clerk", [MockReply::call("add", json!({"terms": [1, 2]})), "It is 3.".into()]);
//!
//! let messages = [Message::user("Review this.")];
//! let reply = mock.generate(&Request::new(&messages).agent("critic"), &mut |_| {}).await.unwrap();
//! assert_eq!(reply.message.text(), "Too long.");
//! assert_eq!(mock.requests()[0].messages, messages);
//! # });
//! ```

mod example;
mod reply;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::Arc;

use folkmoot_core::model::{ModelInfo, OutputSchema, Sink};
use folkmoot_core::text::{excerpt, json_len};
use folkmoot_core::{
    Media, Message, Model, ModelError, ModelErrorKind, Price, Provider, Reasoning, Reply, Request,
    Role, ToolSpec, async_trait,
};
use parking_lot::{Mutex, MutexGuard};

pub use self::reply::MockReply;

const BYTES_PER_TOKEN: usize = 4;

type Responder = dyn Fn(&Request<'_>) -> MockReply + Send + Sync;

/// A scriptable [`Model`], and a [`Provider`] of such models under any name.
///
/// An agent's reply comes from its [script](Self::script) if it has one, and otherwise from the
/// [function](Self::from_fn). Without either it is a line that names the agent and quotes the
/// request, or a value that fits the request's schema.
///
/// The mock counts a token for every four bytes. Clones share their scripts and their record of
/// requests.
#[derive(Clone)]
pub struct Mock {
    info: ModelInfo,
    responder: Arc<Responder>,
    keeps_requests: bool,
    takes_media: bool,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    scripts: HashMap<String, VecDeque<MockReply>>,
    requests: Vec<MockRequest>,
}

impl Mock {
    /// A mock that makes up its answers.
    pub fn new() -> Self {
        Self::from_fn(made_up_reply)
    }

    /// A mock that calls `respond` for every agent without a script.
    pub fn from_fn(respond: impl Fn(&Request<'_>) -> MockReply + Send + Sync + 'static) -> Self {
        Self {
            info: ModelInfo::new("mock/mock").price(Price::FREE),
            responder: Arc::new(respond),
            keeps_requests: true,
            takes_media: true,
            state: Arc::default(),
        }
    }

    /// Adds `replies` to the script of `agent`. Each attempt takes the next one, and an attempt
    /// past the end fails.
    #[must_use]
    pub fn script(
        self,
        agent: impl Into<String>,
        replies: impl IntoIterator<Item = impl Into<MockReply>>,
    ) -> Self {
        let replies: Vec<MockReply> = replies.into_iter().map(Into::into).collect();
        self.state().scripts.entry(agent.into()).or_default().extend(replies);
        self
    }

    /// Sets the price, which is otherwise [`Price::FREE`].
    #[must_use]
    pub fn price(self, price: Price) -> Self {
        Self { info: self.info.price(price), ..self }
    }

    /// Makes the price unknown.
    #[must_use]
    pub fn unpriced(self) -> Self {
        Self { info: self.info.price(None), ..self }
    }

    /// Sets the context window. A longer prompt is refused.
    #[must_use]
    pub fn context_window(self, tokens: u64) -> Self {
        Self { info: self.info.context_window(tokens), ..self }
    }

    /// Makes it refuse images and PDFs, which it otherwise takes.
    #[must_use]
    pub fn text_only(self) -> Self {
        Self { takes_media: false, ..self }
    }

    /// Sets whether [`requests`](Self::requests) are kept. Turn it off for a long run, whose
    /// memory would otherwise grow with every call.
    #[must_use]
    pub fn keep_requests(self, keeps_requests: bool) -> Self {
        Self { keeps_requests, ..self }
    }

    /// Every request so far, in order of arrival, failed attempts included.
    pub fn requests(&self) -> Vec<MockRequest> {
        self.state().requests.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    fn next_reply(&self, request: &Request<'_>) -> MockReply {
        let scripted = self.state().scripts.get_mut(request.agent).map(VecDeque::pop_front);
        match scripted {
            Some(Some(reply)) => reply,
            Some(None) => {
                let message = format!(
                    "the mock's script for `{}` has run out; add a reply to it for: {}",
                    request.agent,
                    quote(request)
                );
                ModelError::setup(message).into()
            }
            None => (self.responder)(request),
        }
    }
}

impl Default for Mock {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Mock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mock").field("info", &self.info).finish_non_exhaustive()
    }
}

#[async_trait]
impl Model for Mock {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn media_tokens(&self, media: &Media) -> Result<u64, String> {
        if self.takes_media {
            Ok(media.typical_tokens())
        } else {
            Err("takes no images or PDFs".to_owned())
        }
    }

    async fn generate(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        if self.keeps_requests {
            self.state().requests.push(MockRequest::copy_of(request));
        }
        let input_tokens = input_tokens(request);
        if let Some(window) = self.info.context_window.filter(|window| input_tokens > *window) {
            let message = format!(
                "the prompt has {input_tokens} tokens and the context window of `{}` holds \
                 {window}; shorten the prompt",
                self.info.id
            );
            return Err(ModelError::new(ModelErrorKind::ContextOverflow, message).unbilled());
        }
        self.next_reply(request).play(input_tokens, request.max_output_tokens, sink).await
    }
}

impl Provider for Mock {
    fn model(&self, name: &str) -> Result<Arc<dyn Model>, ModelError> {
        let mut model = self.clone();
        model.info.id = format!("mock/{name}");
        Ok(Arc::new(model))
    }
}

/// An owned copy of a [`Request`] that a [`Mock`] was given.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct MockRequest {
    /// The agent that asked.
    pub agent: String,
    /// The system prompt.
    pub system: String,
    /// The conversation.
    pub messages: Vec<Message>,
    /// The tools on offer.
    pub tools: Vec<ToolSpec>,
    /// The shape that the answer had to have.
    pub schema: Option<OutputSchema>,
    /// The output limit.
    pub max_output_tokens: u64,
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// How much it was to reason.
    pub reasoning: Option<Reasoning>,
}

impl MockRequest {
    fn copy_of(request: &Request<'_>) -> Self {
        Self {
            agent: request.agent.to_owned(),
            system: request.system.to_owned(),
            messages: request.messages.to_vec(),
            tools: request.tools.to_vec(),
            schema: request.schema.cloned(),
            max_output_tokens: request.max_output_tokens,
            temperature: request.sampling_temperature(),
            reasoning: request.reasoning,
        }
    }
}

fn tokens(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

fn input_tokens(request: &Request<'_>) -> u64 {
    let messages: usize = request.messages.iter().map(Message::byte_len).sum();
    let tools = request.tools.iter();
    let tools: usize = tools
        .map(|tool| tool.name.len() + tool.description.len() + json_len(&tool.parameters))
        .sum();
    let media = request.messages.iter().flat_map(Message::media).map(Media::typical_tokens);
    tokens(request.system.len() + messages + tools) + media.sum::<u64>()
}

fn made_up_reply(request: &Request<'_>) -> MockReply {
    match request.schema.or(request.wanted_schema) {
        Some(shape) => MockReply::json(&example::fitting(&shape.schema, request.agent)),
        None => format!("Mock answer from {} to: {}", request.agent, quote(request)).into(),
    }
}

/// The start of the latest user message, on one line.
fn quote(request: &Request<'_>) -> String {
    const QUOTED_CHARS: usize = 60;
    let latest = request.messages.iter().rfind(|message| message.role() == Role::User);
    let text = latest.map(Message::text).unwrap_or_default();
    excerpt(text.trim_start(), QUOTED_CHARS).split_whitespace().collect::<Vec<_>>().join(" ")
}
