//! A send as a future, and as a stream.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use folkmoot_core::{Event, Result, Spend, ToolCall, ToolResult};
use futures::future::BoxFuture;
use futures::task::AtomicWaker;
use futures::{FutureExt, Stream};
use parking_lot::Mutex;

use crate::answer::Answer;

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
    /// The reply starts again, as after a failed attempt: discard its text and reasoning so far.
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
    inbox: Arc<Inbox>,
    /// Wakes through the inbox.
    waker: Waker,
    last: Option<Result<StreamEvent>>,
}

/// What passes from a send to its stream.
#[derive(Debug, Default)]
struct Inbox {
    events: Mutex<VecDeque<StreamEvent>>,
    /// Whether the send waits and has not been woken. A reader asks again after every event, and
    /// would otherwise poll the whole turn a second time for each word.
    is_asleep: AtomicBool,
    reader: AtomicWaker,
}

impl Wake for Inbox {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_asleep.store(false, Ordering::SeqCst);
        self.reader.wake();
    }
}

impl AnswerStream {
    /// The next event; `None` after the last. Safe to cancel.
    pub async fn next(&mut self) -> Option<Result<StreamEvent>> {
        futures::StreamExt::next(self).await
    }

    pub(crate) fn new(start: impl FnOnce(Listener) -> Sending<Answer>) -> Self {
        let inbox = Arc::<Inbox>::default();
        let sending = Some(start(Listener(Some(Arc::clone(&inbox)))));
        Self { sending, waker: Arc::clone(&inbox).into(), inbox, last: None }
    }
}

impl Stream for AnswerStream {
    type Item = Result<StreamEvent>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { sending, inbox, waker, last } = self.get_mut();
        let next_event = || inbox.events.lock().pop_front();
        if let Some(event) = next_event() {
            return Poll::Ready(Some(Ok(event)));
        }
        // Events come only from polling the send, so its wake-ups are all that the reader needs.
        inbox.reader.register(context.waker());
        if let Some(send) = sending
            && !inbox.is_asleep.swap(true, Ordering::SeqCst)
            && let Poll::Ready(end) = send.poll_unpin(&mut Context::from_waker(waker))
        {
            (*sending, *last) = (None, Some(end.map(StreamEvent::Done)));
        }
        match next_event() {
            Some(event) => Poll::Ready(Some(Ok(event))),
            None if sending.is_some() => Poll::Pending,
            None => Poll::Ready(last.take()),
        }
    }
}

/// The stream that a turn reports to, if it has one.
pub(crate) struct Listener(Option<Arc<Inbox>>);

impl Listener {
    pub(crate) fn none() -> Self {
        Self(None)
    }

    pub(crate) fn tell(&self, event: impl FnOnce() -> StreamEvent) {
        if let Some(inbox) = &self.0 {
            inbox.events.lock().push_back(event());
        }
    }

    /// Tells what `event` means for a stream, whether it has just happened or is recorded.
    pub(crate) fn follow(&self, event: &Event) {
        if let Some(charge) = event.charge().filter(|charge| charge.calls > 0) {
            self.tell(|| StreamEvent::Usage(charge));
        }
        match event {
            Event::BudgetWaited(_) => self.tell(|| StreamEvent::Waiting),
            Event::ModelReplied(replied) => {
                replied
                    .message
                    .tool_calls()
                    .for_each(|call| self.tell(|| StreamEvent::ToolCall(call.clone())));
            }
            Event::ToolFinished(finished) => {
                self.tell(|| StreamEvent::ToolResult(finished.result.clone()))
            }
            _ => {}
        }
    }
}

/// A send. It borrows nothing, so it can be spawned, joined or raced as it is.
#[must_use = "nothing is sent until this is awaited"]
pub struct Sending<T>(pub(crate) BoxFuture<'static, Result<T>>);

impl<T> Future for Sending<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.as_mut().poll(context)
    }
}

impl<T> fmt::Debug for Sending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sending").finish_non_exhaustive()
    }
}
