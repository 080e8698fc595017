//! Ctrl-C, a terminal that closes, and requests to terminate.

use crate::exit::Exit;

/// Resolves at the first Ctrl-C or request to terminate. A second one exits at once.
pub(crate) fn interruption() -> impl Future<Output = ()> {
    let signals = Signals::listen();
    async {
        let Ok(mut signals) = signals else { return std::future::pending().await };
        signals.next().await;
        tokio::spawn(async move {
            signals.next().await;
            std::process::exit(Exit::Cancelled as i32);
        });
    }
}

#[cfg(unix)]
struct Signals(Vec<tokio::signal::unix::Signal>);

#[cfg(unix)]
impl Signals {
    fn listen() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let hangup = (!is_hangup_ignored()).then(SignalKind::hangup);
        let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::quit()];
        kinds.into_iter().chain(hangup).map(signal).collect::<Result<_, _>>().map(Self)
    }

    async fn next(&mut self) {
        use std::task::{Context, Poll};
        let mut has_come = |context: &mut Context<'_>| {
            self.0.iter_mut().any(|it| it.poll_recv(context).is_ready())
        };
        std::future::poll_fn(
            |context| if has_come(context) { Poll::Ready(()) } else { Poll::Pending },
        )
        .await;
    }
}

/// Whether the run is meant to outlive its terminal, as under `nohup`.
#[cfg(unix)]
#[expect(unsafe_code, reason = "no safe interface reads a signal's disposition")]
fn is_hangup_ignored() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only writes to it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn listen() -> std::io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
