//! Keeping work on trace files off the async threads.

use folkmoot_trace::TraceError;

/// Does `work`, which reads or writes traces and so blocks, on a copy of `subject` and another thread.
pub(super) async fn off_thread<S: Clone + Send + 'static, T: Send + 'static>(
    subject: &S,
    work: impl FnOnce(&S) -> Result<T, TraceError> + Send + 'static,
) -> Result<T, TraceError> {
    let subject = subject.clone();
    let done = tokio::task::spawn_blocking(move || work(&subject)).await;
    done.unwrap_or_else(|error| {
        Err(TraceError::NotFound(format!("cannot read the trace: {error}")))
    })
}
