//! The wire formats. Each keeps its wire types to itself, and does no I/O.

mod anthropic;
mod chat;
mod gemini;
mod responses;

use folkmoot_core::{Message, ModelError, ModelErrorKind, Request};
use serde_json::Value;
use serde_json::value::RawValue;

use super::draft::Draft;
use super::endpoint::Route;
use super::history::{self, Turn};
use super::prefix_cache::Written;
use super::quirks::Quirks;
use super::{Api, failure};

pub(super) fn of(api: Api) -> &'static dyn Dialect {
    match api {
        Api::OpenAiChat => &chat::Chat,
        Api::OpenAiResponses => &responses::Responses,
        Api::Anthropic => &anthropic::Anthropic,
        Api::Gemini => &gemini::Gemini,
    }
}

pub(super) trait Dialect: Sync {
    fn route(&self, model: &str, stream: bool) -> Route;

    /// The header that carries the key, and what comes before the key in it.
    fn key_header(&self) -> (&'static str, &'static str) {
        ("authorization", "Bearer ")
    }

    /// Other headers that every request needs.
    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    fn encode(&self, call: &Call<'_>, body: &mut Vec<u8>) -> serde_json::Result<()>;

    /// What [`encode`](Self::encode) writes for the call's recent messages, once more have followed.
    fn entries(&self, call: &Call<'_>) -> serde_json::Result<Written>;

    fn decoder(&self, quirks: &Quirks) -> Box<dyn Decoder>;
}

/// All that a request's body is made from.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub request: &'a Request<'a>,
    /// The request's messages: those that are written already, and the rest.
    pub earlier: &'a [Box<RawValue>],
    pub recent: &'a [Message],
    pub model: &'a str,
    /// Whose verbatim data goes back.
    pub origin: &'a str,
    pub quirks: &'a Quirks,
    pub stream: bool,
    pub prompt_caching: bool,
}

impl<'a> Call<'a> {
    fn turns(&self) -> impl Iterator<Item = Turn<'a>> + use<'a> {
        history::turns(self.recent, self.origin)
    }

    fn system(&self) -> Option<&'a str> {
        Some(self.request.system).filter(|system| !system.trim().is_empty())
    }

    /// Groups one agent's requests, since they share their start.
    fn cache_key(&self) -> Option<String> {
        let is_wanted = self.prompt_caching && self.quirks.takes_cache_key;
        is_wanted.then(|| super::wire_name::digest(self.request.agent))
    }
}

/// Reads one reply into a [`Draft`], which is complete once it has a finish.
pub(super) trait Decoder: Send {
    /// Takes a body that is no stream.
    fn whole(&mut self, json: &str, draft: &mut Draft<'_>) -> Result<(), Fault>;

    /// Takes the data of one event.
    fn event(&mut self, json: &str, draft: &mut Draft<'_>) -> Result<Flow, Fault>;

    /// Takes the marker `[DONE]`, which gateways add to any dialect.
    fn done(&mut self, _: &mut Draft<'_>) -> Result<(), Fault> {
        Ok(())
    }
}

/// Whether a stream has more to say.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Flow {
    More,
    Done,
}

/// Why a decoder gave up.
pub(super) enum Fault {
    Json(serde_json::Error),
    /// It lacks what every reply of the dialect has.
    Lacks(&'static str),
    /// The server says that it failed.
    Reported(ModelError),
}

impl Fault {
    fn reported(body: &Value) -> Self {
        Self::Reported(failure::from_body(body))
    }

    pub(super) fn reported_in(data: &str) -> Self {
        Self::reported(&serde_json::from_str(data).unwrap_or_else(|_| Value::from(data)))
    }

    /// The model's output broke its API's own rules. Another sample may not.
    fn bad_sample(reason: &str, draft: &Draft<'_>) -> Self {
        let message = format!("the model made a malformed reply ({reason}). Try again.");
        let error = ModelError::new(ModelErrorKind::InvalidReply, message).with_transient(true);
        Self::Reported(draft.bill(error))
    }

    pub(super) fn into_error(self, data: &str) -> ModelError {
        let problem = match self {
            Self::Reported(error) => return error,
            Self::Json(error) => error.to_string(),
            Self::Lacks(what) => format!("it has no {what}"),
        };
        // Far more than is shown, so that no key is cut in two before it is redacted.
        let start = &data[..data.floor_char_boundary(64 << 10)];
        let message = format!("the reply cannot be read ({problem}): {start}");
        ModelError::new(ModelErrorKind::InvalidReply, message)
    }
}

impl From<serde_json::Error> for Fault {
    fn from(error: serde_json::Error) -> Self {
        Self::Json(error)
    }
}

/// A token count, which some servers write as `7.0`.
fn count(value: &Value) -> Option<u64> {
    value
        .as_u64()
        .or_else(|| value.as_f64().filter(|count| *count >= 0.0).map(|count| count as u64))
}

/// Arguments as JSON text, whether they came as text or as an object.
fn arguments_text(arguments: Value) -> String {
    match arguments {
        Value::String(text) => text,
        Value::Null => String::new(),
        other => other.to_string(),
    }
}
