//! The wire formats. Each keeps its wire types to itself, and does no I/O.

mod anthropic;
mod chat;
mod gemini;
mod responses;

use folkmoot_core::{Media, Message, ModelError, ModelErrorKind, Request};
use reqwest::header::HeaderMap;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::draft::Draft;
use super::effort::Effort;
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
    fn route(&self, model: &str, stream: bool, quirks: &Quirks) -> Route;

    /// The route and the body that count the tokens of a request with this `body`.
    fn count(&self, _model: &str, _body: Map<String, Value>, _: &Quirks) -> Option<(Route, Value)> {
        None
    }

    /// The header that carries the key.
    fn key_header(&self) -> &'static str {
        "authorization"
    }

    /// Other headers that every request needs.
    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// Adds the headers that `quirks` call for.
    fn add_headers(&self, _: &Quirks, _: &mut HeaderMap) {}

    fn encode(&self, call: &Call<'_>, body: &mut Vec<u8>) -> serde_json::Result<()>;

    /// What [`encode`](Self::encode) writes for the call's recent messages, once more have followed.
    fn entries(&self, call: &Call<'_>) -> serde_json::Result<Written>;

    fn decoder(&self, quirks: &Quirks) -> Box<dyn Decoder>;
}

/// All that a request's body is made from.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub request: &'a Request<'a>,
    /// What the request's reasoning comes to on this model.
    pub effort: Option<Effort>,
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

    fn service_tier(&self) -> Option<&'static str> {
        self.quirks.has_service_tiers.then_some("default")
    }

    /// Groups one agent's requests, since they share their start.
    fn cache_key(&self) -> Option<String> {
        let is_wanted = self.prompt_caching && self.quirks.takes_cache_key;
        is_wanted.then(|| super::wire_name::digest(self.request.agent))
    }
}

/// A file as a `data:` address, written without a copy.
pub(super) struct DataUrl<'a>(&'a Media);

impl Serialize for DataUrl<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(media) = self;
        let data = media.base64().unwrap_or_default();
        serializer.collect_str(&format_args!("data:{};base64,{data}", media.media_type()))
    }
}

/// OpenAI bills up to twelve times as much at `auto`, and `low` is no smaller on some models.
const IMAGE_DETAIL: &str = "high";

/// The name under which OpenAI gets a PDF. It goes by the ending.
fn pdf_name(media: &Media) -> String {
    let name = media.name().rsplit(['/', '\\']).next().unwrap_or_default();
    format!("{}.pdf", name.strip_suffix(".pdf").unwrap_or(name))
}

/// `body` with only these fields.
fn only(mut body: Map<String, Value>, fields: &[&str]) -> Map<String, Value> {
    body.retain(|name, _| fields.contains(&name.as_str()));
    body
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
