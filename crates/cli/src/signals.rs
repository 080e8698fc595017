//! Ctrl-C, a terminal that closes, and requests to terminate.

use crate::exit::Exit;

/// Resolves at the first Ctrl-C or request to terminate. A second one exits at once.
pub(crate) fn interruption() -> impl Future<Output = ()> {
    let mut signals = Signals::listen();
    async {
        signals.next().await;
        tokio::spawn(async move {
            signals.next().await;
            std::process::exit(Exit::Cancelled as i32);
        });
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signal {
    Interrupt,
    #[cfg_attr(windows, expect(dead_code, reason = "only Ctrl-C is heard there"))]
    Terminate,
}

/// A signal that cannot be listened for keeps its default action.
#[cfg(unix)]
pub(crate) struct Signals(Vec<(tokio::signal::unix::Signal, Signal)>);

#[cfg(unix)]
impl Signals {
    pub(crate) fn listen() -> Self {
        use tokio::signal::unix::{SignalKind, signal};
        let hangup = (!is_hangup_ignored()).then(SignalKind::hangup);
        let endings = [SignalKind::terminate(), SignalKind::quit()].into_iter().chain(hangup);
        let kinds = endings
            .map(|kind| (kind, Signal::Terminate))
            .chain([(SignalKind::interrupt(), Signal::Interrupt)]);
        Self(kinds.filter_map(|(kind, meaning)| Some((signal(kind).ok()?, meaning))).collect())
    }

    pub(crate) async fn next(&mut self) -> Signal {
        use std::task::Poll;
        std::future::poll_fn(|context| {
            let come = self
                .0
                .iter_mut()
                .find_map(|(it, meaning)| it.poll_recv(context).is_ready().then_some(*meaning));
            come.map_or(Poll::Pending, Poll::Ready)
        })
        .await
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
pub(crate) struct Signals(Option<tokio::signal::windows::CtrlC>);

#[cfg(windows)]
impl Signals {
    pub(crate) fn listen() -> Self {
        Self(tokio::signal::windows::ctrl_c().ok())
    }

    pub(crate) async fn next(&mut self) -> Signal {
        let Some(ctrl_c) = &mut self.0 else { return std::future::pending().await };
        ctrl_c.recv().await;
        Signal::Interrupt
    }
}
