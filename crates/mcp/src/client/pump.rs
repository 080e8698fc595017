//! A task whose work ends in the very moment that its handle is dropped.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use parking_lot::Mutex;
use tokio::task::JoinHandle;

type Work = Option<Pin<Box<dyn Future<Output = ()> + Send>>>;

/// An aborted task is only dropped when the runtime next gets to it, which a program that is about
/// to exit does not wait for. The work here owns a child process, so that would be too late.
pub(super) struct Pump {
    work: Arc<Mutex<Work>>,
    task: JoinHandle<()>,
}

impl Pump {
    pub(super) fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        let work: Arc<Mutex<Work>> = Arc::new(Mutex::new(Some(Box::pin(work))));
        let shared = work.clone();
        let task = tokio::spawn(poll_fn(move |context| match &mut *shared.lock() {
            Some(work) => work.as_mut().poll(context),
            None => Poll::Ready(()),
        }));
        Self { work, task }
    }

    /// Safe to cancel. Not to be called again once it has returned.
    pub(super) async fn finished(&mut self) {
        let _ = (&mut self.task).await;
    }
}

impl Drop for Pump {
    fn drop(&mut self) {
        self.task.abort();
        *self.work.lock() = None;
    }
}
