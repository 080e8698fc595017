//! Running code whose every wait is on the pool, so that it is known when it can go no further.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

#[derive(Default)]
struct WakeFlag(AtomicBool);

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::SeqCst);
    }
}

/// Polls `code` until nothing wakes it, and then calls `on_idle`, for as long as `is_playing`.
pub(super) async fn drive<F: Future>(
    code: F,
    is_playing: impl Fn() -> bool,
    on_idle: impl Fn(),
) -> F::Output {
    let (mut code, flag) = (pin!(code), Arc::<WakeFlag>::default());
    let waker = Waker::from(Arc::clone(&flag));
    while is_playing() {
        flag.0.store(false, Ordering::SeqCst);
        if let Poll::Ready(output) = code.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        // Tokio puts some wake-ups off until a task yields, and other tasks get their turn too.
        tokio::task::yield_now().await;
        if !flag.0.load(Ordering::SeqCst) {
            on_idle();
        }
    }
    code.await
}
