//! Writes that go on after the code that asked for them, and waiting for them.

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::error::Result;

/// A count of writes under way. A clone is the same count.
#[derive(Clone, Default)]
pub(crate) struct Background(watch::Sender<usize>);

/// One write under way, until it is dropped.
pub(crate) struct Pending(Background);

/// A write that starts when this is dropped, unless it was defused.
pub(crate) struct Cleanup {
    background: Background,
    runtime: Handle,
    write: Mutex<Option<BoxFuture<'static, Result<()>>>>,
}

impl Background {
    pub(crate) fn begin(&self) -> Pending {
        self.0.send_modify(|count| *count += 1);
        Pending(self.clone())
    }

    pub(crate) fn on_drop(
        &self,
        write: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Cleanup {
        let write = Mutex::new(Some(Box::pin(write) as _));
        Cleanup { background: self.clone(), runtime: Handle::current(), write }
    }

    pub(crate) async fn settle(&self) {
        // The sender is `self`, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(|count| *count == 0).await;
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.0.0.send_modify(|count| *count -= 1);
    }
}

impl Cleanup {
    pub(crate) fn disarm(&self) {
        self.write.lock().take();
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        let Some(write) = self.write.lock().take() else { return };
        let pending = self.background.begin();
        self.runtime.spawn(async move {
            if let Err(error) = write.await {
                tracing::debug!(%error, "a write in the background was given up");
            }
            drop(pending);
        });
    }
}
