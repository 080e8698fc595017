//! How long a server may be silent.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep_until};

/// A deadline that output pushes back. One timer serves a whole call, and is moved only when it
/// fires, since a stream would otherwise set and clear one for every word.
pub(super) struct IdleTimeout {
    idle: Duration,
    deadline: Instant,
    timer: Pin<Box<Sleep>>,
}

impl IdleTimeout {
    pub(super) fn new(idle: Duration) -> Self {
        let deadline = Instant::now() + idle;
        Self { idle, deadline, timer: Box::pin(sleep_until(deadline)) }
    }

    pub(super) fn idle(&self) -> Duration {
        self.idle
    }

    pub(super) fn deadline(&self) -> Instant {
        self.deadline
    }

    pub(super) fn renew(&mut self) {
        self.deadline = Instant::now() + self.idle;
    }

    /// What `work` gives, unless the deadline comes first. As safe to cancel as `work` is.
    pub(super) fn wait<F: Future + Unpin>(
        &mut self,
        mut work: F,
    ) -> impl Future<Output = Option<F::Output>> {
        poll_fn(move |context| {
            if let Poll::Ready(output) = Pin::new(&mut work).poll(context) {
                return Poll::Ready(Some(output));
            }
            loop {
                ready!(self.timer.as_mut().poll(context));
                if self.timer.deadline() >= self.deadline {
                    return Poll::Ready(None);
                }
                self.timer.as_mut().reset(self.deadline);
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn silence_counts_from_the_last_output() {
        let (started, seconds) = (Instant::now(), Duration::from_secs);
        let mut idle_timeout = IdleTimeout::new(seconds(10));
        for _ in 0..3 {
            assert_eq!(idle_timeout.wait(Box::pin(sleep(seconds(7)))).await, Some(()));
            idle_timeout.renew();
        }
        assert_eq!(idle_timeout.wait(pending::<()>()).await, None);
        assert_eq!(started.elapsed(), seconds(31));
    }
}
