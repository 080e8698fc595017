//! Blocking work that stops when its future is dropped.

use folkmoot_core::{ModelError, ModelErrorKind};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

/// Runs `work` on a thread of its own, and cancels its token if this future is dropped.
///
/// It is not `spawn_blocking`, because a runtime that shuts down waits for those threads, and so
/// Ctrl-C would wait for a download.
pub(crate) async fn run<T: Send + 'static>(
    work: impl FnOnce(&CancellationToken) -> Result<T, ModelError> + Send + 'static,
) -> Result<T, ModelError> {
    let cancel = CancellationToken::new();
    let _cancel_on_drop = cancel.clone().drop_guard();
    let (done, outcome) = oneshot::channel();
    std::thread::Builder::new()
        .name("folkmoot-local".into())
        .spawn(move || drop(done.send(work(&cancel))))
        .map_err(|error| {
            ModelError::setup(format!("cannot start a thread for the local model: {error}"))
        })?;
    outcome.await.unwrap_or_else(|_| Err(panicked()))
}

/// What work that ended without an outcome returns.
pub(crate) fn panicked() -> ModelError {
    let message = "the local model's thread panicked; check that the model's files are whole";
    ModelError::new(ModelErrorKind::Other, message)
}

/// What cancelled work returns. Nobody is left to read it.
pub(crate) fn cancelled() -> ModelError {
    ModelError::new(ModelErrorKind::Other, "cancelled")
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn dropping_the_future_cancels_the_work() {
        let (stopped, has_stopped) = std::sync::mpsc::channel();
        let work = run(move |cancel| {
            while !cancel.is_cancelled() {
                std::thread::yield_now();
            }
            stopped.send(()).map_err(|_| cancelled())
        });
        assert!(work.now_or_never().is_none());
        has_stopped.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
    }

    #[tokio::test]
    async fn a_panic_becomes_an_error() {
        let error = run::<()>(|_| panic!("on purpose")).await.unwrap_err();
        assert!(error.message().contains("panicked"));
    }
}
