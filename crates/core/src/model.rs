//! One attempt at one model call.
//!
//! A [`Model`] neither retries nor looks at the budget. The runtime wraps it, and for every
//! attempt goes through the same steps: [`measure`](Model::measure) the request, wait to be
//! [admitted](Model::admit), take a hold, [`generate`](Model::generate), and settle.

mod error;
mod extra_body;
mod info;
mod memo;
mod reasoning;
mod request;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

pub use self::error::{ModelError, ModelErrorKind};
pub use self::extra_body::ExtraBody;
pub use self::info::{Measure, ModelInfo};
#[doc(hidden)]
pub use self::memo::Memo;
pub use self::reasoning::Reasoning;
pub use self::request::{MAX_REQUEST_BYTES, OutputSchema, Request};
use crate::remote::Remote;
use crate::{Media, Message, Money, Secret, Usage};

/// Something that answers a conversation.
///
/// ```
/// use folkmoot_core::model::{Delta, ModelInfo, Sink};
/// use folkmoot_core::{Message, Model, ModelError, Reply, Request, Usage, async_trait};
///
/// struct Parrot(ModelInfo);
///
/// #[async_trait]
/// impl Model for Parrot {
///     fn info(&self) -> &ModelInfo {
///         &self.0
///     }
///
///     async fn generate(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
///         let text = request.messages.last().map(Message::text).unwrap_or_default();
///         sink(Delta::Text(&text));
///         Ok(Reply::new(Message::assistant(text)).usage(Usage::new(1, 1)))
///     }
/// }
/// ```
#[async_trait]
pub trait Model: Send + Sync + 'static {
    /// What is known about the model without asking it.
    fn info(&self) -> &ModelInfo;

    /// The exact size of `request`, from a model that has its tokenizer. Without it the runtime
    /// bounds the input by its bytes. This is also the place to load what the model needs.
    ///
    /// Safe to cancel; it must spend nothing.
    async fn measure(&self, request: &Request<'_>) -> Result<Option<Measure>, ModelError> {
        let _ = request;
        Ok(None)
    }

    /// A bound on the input tokens of `request`, from a provider that counts them free of charge.
    /// The runtime asks only when the bound by bytes does not fit the budget.
    ///
    /// Safe to cancel; it must spend nothing.
    async fn count_tokens(&self, request: &Request<'_>) -> Option<u64> {
        let _ = request;
        None
    }

    /// The most input tokens that `media` can cost. A model is never sent one that it refuses here.
    ///
    /// # Errors
    /// Why the model does not take it, as words that follow its name, such as `takes no PDFs`.
    fn media_tokens(&self, media: &Media) -> Result<u64, String> {
        let _ = media;
        Err("takes no images or PDFs".to_owned())
    }

    /// Waits until the provider's limits allow a call of about `tokens`. The permit is kept until
    /// the attempt ends. Waiting here and not in [`generate`](Self::generate) means that a call
    /// cancelled in the queue is charged nothing.
    ///
    /// Safe to cancel; it must spend nothing.
    async fn admit(&self, tokens: u64) -> Result<Permit, ModelError> {
        let _ = tokens;
        Ok(Permit::unlimited())
    }

    /// Makes one attempt, and passes output to `sink` as it arrives. It must keep to
    /// [`Request::max_output_tokens`].
    ///
    /// Dropping the future must stop the work. The runtime then charges the whole hold.
    async fn generate(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError>;

    /// What runs its calls, if it stands for an agent of another process. The runtime then uses
    /// that in place of all the steps above.
    fn remote(&self) -> Option<&dyn Remote> {
        None
    }
}

/// A family of models: the part before the slash in `provider/model`.
pub trait Provider: Send + Sync + 'static {
    /// The model called `name`. This is quick and sends nothing; the runtime keeps the result.
    ///
    /// # Errors
    /// When the provider cannot be used as it is set up, for lack of a key, say.
    fn model(&self, name: &str) -> Result<Arc<dyn Model>, ModelError>;

    /// The keys that this provider holds, so that the runtime can keep them out of tool results,
    /// tool environments and the trace.
    fn secrets(&self) -> Vec<Secret> {
        Vec::new()
    }
}

/// Where a model passes its output while it is being made.
pub type Sink<'a> = &'a mut (dyn FnMut(Delta<'_>) + Send);

/// A piece of a reply that is still being made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delta<'a> {
    /// More of the visible text.
    Text(&'a str),
    /// More of the model's thinking.
    Reasoning(&'a str),
    /// One line on what a command-line agent is doing.
    Activity(&'a str),
    /// What has been passed on so far is void, and the reply starts again.
    Restart,
}

/// A place within a provider's limits, given back on drop.
pub struct Permit {
    _guard: Option<Box<dyn Any + Send + Sync>>,
}

impl Permit {
    /// The permit of a model that has no limits.
    pub fn unlimited() -> Self {
        Self { _guard: None }
    }

    /// A permit that drops `guard` when the attempt ends.
    pub fn holding(guard: impl Any + Send + Sync) -> Self {
        Self { _guard: Some(Box::new(guard)) }
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").finish_non_exhaustive()
    }
}

/// A model's whole reply.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Reply {
    /// The assistant's message.
    pub message: Message,
    /// Why it ended.
    pub finish: Finish,
    /// What the provider says was used. `None` is unknown, not zero: the whole hold is charged.
    pub usage: Option<Usage>,
    /// What the provider says it cost. It takes the place of the model's price.
    pub cost: Option<Money>,
}

impl Reply {
    /// A complete reply with unknown usage.
    pub fn new(message: Message) -> Self {
        Self { message, finish: Finish::Complete, usage: None, cost: None }
    }

    /// Sets why the reply ended.
    #[must_use]
    pub fn finish(self, finish: Finish) -> Self {
        Self { finish, ..self }
    }

    /// Sets the reported usage.
    #[must_use]
    pub fn usage(self, usage: impl Into<Option<Usage>>) -> Self {
        Self { usage: usage.into(), ..self }
    }

    /// Sets the reported cost.
    #[must_use]
    pub fn cost(self, cost: impl Into<Option<Money>>) -> Self {
        Self { cost: cost.into(), ..self }
    }
}

/// Why a reply ended. Whether tools run depends on the calls in the message, not on this.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// The model said what it had to say.
    #[default]
    Complete,
    /// The output limit or the context window cut it short.
    Truncated,
    /// The model declined, or a filter stopped it. Its tool calls do not run.
    Refused,
    /// A reason that only a later release knows.
    #[serde(other)]
    Other,
}
