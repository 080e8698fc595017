//! What is served, and what one call is given.

use std::pin::Pin;
use std::task::{Context, Poll};

use folkmoot_core::async_trait;
use serde_json::Value;
use tokio::sync::mpsc::Sender;
use tokio_util::sync::WaitForCancellationFutureOwned;

/// Whatever answers the calls.
///
/// ```no_run
/// use folkmoot_core::async_trait;
/// use folkmoot_mcp::{Cancelled, Finished, Offer, Progress, Teams};
///
/// struct Echo;
///
/// #[async_trait]
/// impl Teams for Echo {
///     fn offers(&self) -> Vec<Offer> {
///         vec![Offer::new("Echo", "Says it back.")]
///     }
///
///     async fn run(&self, _: usize, request: String, progress: Progress, _: Cancelled) -> Finished {
///         progress.report("listening");
///         Finished::new(request, serde_json::Value::Null, false)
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

    /// Answers one call to the offer at this index.
    ///
    /// The future is not dropped when the caller cancels, so that it can end in good order.
    async fn run(
        &self,
        offer: usize,
        request: String,
        progress: Progress,
        cancelled: Cancelled,
    ) -> Finished;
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

/// Resolves when the caller cancels the call or goes away.
#[derive(Debug)]
pub struct Cancelled(pub(super) Pin<Box<WaitForCancellationFutureOwned>>);

impl Future for Cancelled {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.0.as_mut().poll(context)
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
    /// `text` is for a model and `structured` for a program. Hosts expect an object, so null is
    /// left out and any other value is put under the key `result`.
    pub fn new(text: impl Into<String>, structured: Value, is_error: bool) -> Self {
        Self { text: text.into(), structured, is_error }
    }
}
