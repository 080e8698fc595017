//! What is served, and what one call is given.

use folkmoot_core::async_trait;
use serde_json::Value;
use tokio::sync::mpsc::Sender;
use tokio_util::sync::CancellationToken;

/// Whatever answers the calls.
///
/// ```no_run
/// use folkmoot_core::async_trait;
/// use folkmoot_mcp::{Call, Finished, Offer, Teams};
///
/// struct Echo;
///
/// #[async_trait]
/// impl Teams for Echo {
///     fn offers(&self) -> Vec<Offer> {
///         vec![Offer::new("Echo", "Says it back.")]
///     }
///
///     async fn run(&self, call: Call) -> Finished {
///         call.progress().report("listening");
///         Finished::ok(call.request())
///     }
/// }
///
/// # async fn example() -> Result<(), folkmoot_core::Error> {
/// folkmoot_mcp::serve_stdio(Echo).await
/// # }
/// ```
#[async_trait]
pub trait Teams: Send + Sync + 'static {
    /// What is on offer. It is asked once.
    fn offers(&self) -> Vec<Offer>;

    /// Answers one call.
    ///
    /// The future is not dropped when the caller cancels, so that it can end in good order.
    async fn run(&self, call: Call) -> Finished;
}

/// One tool of the server.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Offer {
    pub(super) name: String,
    pub(super) description: String,
}

impl Offer {
    /// `name` is free text. It becomes the tool's title, and a valid tool name is made from it.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self { name: name.into(), description: description.into() }
    }
}

/// One call of an [`Offer`].
#[derive(Debug)]
pub struct Call {
    pub(super) offer: usize,
    pub(super) request: String,
    pub(super) progress: Progress,
    pub(super) cancel: CancellationToken,
}

impl Call {
    /// Which offer is called, as an index into [`Teams::offers`].
    pub fn offer(&self) -> usize {
        self.offer
    }

    /// What the team is to do. It is never blank.
    pub fn request(&self) -> &str {
        &self.request
    }

    /// Where to say how the call is going.
    pub fn progress(&self) -> Progress {
        self.progress.clone()
    }

    /// Waits until the caller cancels the call or goes away. Safe to cancel.
    pub async fn cancelled(&self) {
        self.cancel.cancelled().await;
    }
}

/// Tells the caller how a call is going, if the caller has asked to be told.
#[derive(Debug, Clone)]
pub struct Progress(pub(super) Sender<String>);

impl Progress {
    /// Sends `message` after the earlier ones and before the result. It never waits: a caller that
    /// is 1,024 messages behind misses this one.
    pub fn report(&self, message: impl Into<String>) {
        let _ = self.0.try_send(message.into());
    }
}

/// The result of a call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finished {
    pub(super) text: String,
    pub(super) structured: Value,
    pub(super) is_error: bool,
}

impl Finished {
    /// An answer, as text for a model.
    pub fn ok(text: impl Into<String>) -> Self {
        Self { text: text.into(), structured: Value::Null, is_error: false }
    }

    /// A failure, in words that a model can act on.
    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::ok(text) }
    }

    /// Adds the result as data for a program. Hosts expect an object, so null is left out and any
    /// other value is put under the key `result`.
    #[must_use]
    pub fn structured(self, structured: Value) -> Self {
        Self { structured, ..self }
    }
}
