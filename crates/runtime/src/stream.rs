//! The streaming form of a send.

use std::pin::Pin;
use std::task::{Context, Poll};

use folkmoot_core::{Result, Spend, ToolCall, ToolResult};
use futures::{FutureExt, Stream};
use tokio::sync::mpsc;

use crate::{Answer, Sending};

/// Something that happened on the way to an answer.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum StreamEvent {
    /// More text. From a recording, a reply's text comes in one piece.
    Text(String),
    /// More of the model's thinking.
    Reasoning(String),
    /// One line on what a command-line agent is doing.
    Activity(String),
    /// The attempt failed midway and another follows: discard its text and reasoning.
    Restart,
    /// The call waits for room in the budget.
    Waiting,
    /// A tool is about to run.
    ToolCall(ToolCall),
    /// A tool gave its result.
    ToolResult(ToolResult),
    /// This much was charged.
    Usage(Spend),
    /// The answer. It is the last event.
    Done(Answer),
}

/// The events of one send, ending in [`StreamEvent::Done`] or an error. Dropping it cancels the
/// send.
#[derive(Debug)]
#[must_use = "nothing is sent until this is polled"]
pub struct AnswerStream {
    sending: Option<Sending<Answer>>,
    events: mpsc::UnboundedReceiver<StreamEvent>,
    last: Option<Result<StreamEvent>>,
}

impl AnswerStream {
    /// The next event; `None` after the last. Safe to cancel.
    pub async fn next(&mut self) -> Option<Result<StreamEvent>> {
        futures::StreamExt::next(self).await
    }

    pub(crate) fn new(start: impl FnOnce(Listener) -> Sending<Answer>) -> Self {
        let (sender, events) = mpsc::unbounded_channel();
        Self { sending: Some(start(Listener(Some(sender)))), events, last: None }
    }
}

impl Stream for AnswerStream {
    type Item = Result<StreamEvent>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        // Events come only from polling the send, so the queue needs no waker of its own.
        if self.events.is_empty()
            && let Some(Poll::Ready(end)) = self.sending.as_mut().map(|it| it.poll_unpin(context))
        {
            self.sending = None;
            self.last = Some(end.map(StreamEvent::Done));
        }
        match self.events.try_recv() {
            Ok(event) => Poll::Ready(Some(Ok(event))),
            Err(_) if self.sending.is_some() => Poll::Pending,
            Err(_) => Poll::Ready(self.last.take()),
        }
    }
}

/// The stream that a turn reports to, if it has one.
pub(crate) struct Listener(Option<mpsc::UnboundedSender<StreamEvent>>);

impl Listener {
    pub(crate) fn none() -> Self {
        Self(None)
    }

    pub(crate) fn tell(&self, event: impl FnOnce() -> StreamEvent) {
        if let Some(sender) = &self.0 {
            // The stream owns the send, so the receiver goes only when the turn does.
            let _ = sender.send(event());
        }
    }
}
