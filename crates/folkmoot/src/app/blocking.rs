//! Keeping work on files off the async threads.

use folkmoot_trace::TraceError;

/// Does `work`, which reads or writes files and so blocks, on a copy of `subject` and another thread.
pub(super) async fn off_thread<S, T, E>(
    subject: &S,
    work: impl FnOnce(&S) -> Result<T, E> + Send + 'static,
) -> Result<T, E>
where
    S: Clone + Send + 'static,
    T: Send + 'static,
    E: From<TraceError> + Send + 'static,
{
    let subject = subject.clone();
    let done = tokio::task::spawn_blocking(move || work(&subject)).await;
    done.unwrap_or_else(|error| {
        Err(TraceError::NotFound(format!("cannot read the file: {error}")).into())
    })
}
